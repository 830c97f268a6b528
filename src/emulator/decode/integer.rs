//! Integer arithmetic.

use super::lowering::Lowering;
use crate::emulator::arithmetic::{Integer, Operation, Part, Type, VideoOp};

const PARTS: [(&str, Part); 3] = [("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)];

impl Lowering<'_, '_> {
    pub fn integer_arithmetic(&mut self, opcode: &str) -> Option<()> {
        let op = match opcode {
            "add" => Integer::Add,
            "sub" => Integer::Subtract,
            "neg" => Integer::Negate,
            "abs" => Integer::Absolute,
            "min" => Integer::Min,
            "max" => Integer::Max,
            "div" => Integer::Divide,
            "rem" => Integer::Remainder,
            _ => Integer::AddDistance,
        };
        let (ty, saturate, relu) = (self.take_type()?, self.take("sat"), self.take("relu"));
        match saturate || relu || ty.packed {
            true => self.apply(Operation::Clamped { op, ty, saturate, relu }, &[ty; 3]),
            false => self.apply(Operation::Integer(op, ty), &[ty; 3]),
        }
    }

    pub fn multiply(&mut self, opcode: &str) -> Option<()> {
        let (part, ty, saturate) = (self.take_one_of(&PARTS)?, self.take_type()?, self.take("sat"));
        let operation = match opcode {
            "mul24" | "mad24" => Operation::RareMultiply { part, ty, factor_bits: 24, saturate },
            _ if saturate => Operation::RareMultiply { part, ty, factor_bits: ty.bits, saturate },
            _ => Operation::Multiply { part, ty, adds: opcode == "mad" },
        };
        self.apply(operation, &[ty; 3])
    }

    /// `add.cc`, `addc` and their kin.
    pub fn with_carry(&mut self, opcode: &str) -> Option<()> {
        let (part, ty, carries_out) = (self.take_one_of(&PARTS[..2]), self.take_type()?, self.take("cc"));
        let mut operands = self.all_sources(&[ty; 3])?;
        operands.resize(3, self.literal(0));

        let (subtracts, carries_in) = (matches!(opcode, "sub" | "subc"), matches!(opcode, "addc" | "subc" | "madc"));
        // The hardware subtracts by adding the complement, so its flag is set for no borrow. 128-bit division uses that.
        operands.push(if carries_in { self.narrow(self.carry) } else { self.literal(subtracts.into()) });
        let operation = |gives_carry| Operation::WithCarry { part, ty, subtracts, gives_carry };
        let carry = if carries_out { Some(self.derive(operation(true), &operands)?) } else { None };
        let result = self.result()?;
        self.compute(operation(false), result, &operands)?;
        carry.into_iter().for_each(|carry| self.copy(&[self.carry], &carry));
        Some(())
    }

    /// `dp4a`, or `dp2a`.
    pub fn dot_product(&mut self, four_way: bool) -> Option<()> {
        let skipped = if four_way { 0 } else { self.take_one_of(&[("lo", 0), ("hi", 16)])? };
        let left = Type { bits: if four_way { 8 } else { 16 }, ..self.take_type()? };
        let right = Type { bits: 8, ..self.take_type()? };
        self.apply(Operation::Dot { left, right, skipped }, &[Type::B32; 3])
    }

    /// The SIMD video instructions, on two halves or four bytes of a word, in their forms without selectors.
    pub fn video(&mut self, opcode: &str) -> Option<()> {
        let (name, count) = opcode.split_at(opcode.len() - 1);
        let bits = if count == "2" { 16 } else { 8 };
        let result = if name == "vset" { Type::B32 } else { self.take_type()? };
        let types = [result, self.take_type()?, self.take_type()?].map(|ty| Type { bits, ..ty });
        let op = match name {
            "vadd" => VideoOp::Add,
            "vsub" => VideoOp::Subtract,
            "vavrg" => VideoOp::Average,
            "vabsdiff" => VideoOp::Distance,
            "vmin" => VideoOp::Min,
            "vmax" => VideoOp::Max,
            _ => VideoOp::Compare(self.take_relation()?),
        };
        let (saturate, accumulate) = (self.take("sat"), self.take("add"));
        self.apply(Operation::Video { op, types, saturate, accumulate }, &[Type::B32; 3])
    }
}
