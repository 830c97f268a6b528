//! Logic, shifts and bit fields.

use super::lowering::Lowering;
use super::operands::Value;
use crate::emulator::arithmetic::{BitCount, Logic, Operation, Type};

const B32: Type = Type::B32;

pub const LOGIC: [(&str, Logic); 3] = [("and", Logic::And), ("or", Logic::Or), ("xor", Logic::Xor)];

impl Lowering<'_, '_> {
    pub fn logic(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        let logic = match opcode {
            "shl" => return self.apply(Operation::ShiftLeft(ty), &[ty, B32]),
            "shr" => return self.apply(Operation::ShiftRight(ty), &[ty, B32]),
            "cnot" => return self.apply(Operation::IsZero(ty), &[ty]),
            _ => LOGIC.iter().find(|logic| logic.0 == opcode).map_or(Logic::Not, |logic| logic.1),
        };
        let (operands, result) = (self.all_sources(&[ty; 2])?, self.result()?);
        for half in 0..ty.rows() {
            let operands: Vec<Value> = operands.iter().map(|value| [value[half]; 2]).collect();
            let word = if ty == Type::PREDICATE { ty } else { B32 };
            self.compute(Operation::Logic(logic, word), [result[half]; 2], &operands)?;
        }
        Some(())
    }

    pub fn count_bits(&mut self, opcode: &str) -> Option<()> {
        let count = match opcode {
            "popc" => BitCount::Ones,
            "clz" => BitCount::LeadingZeros,
            "brev" => BitCount::Reverse,
            "bfind" => BitCount::Highest { as_shift: self.take("shiftamt") },
            _ => BitCount::Nth,
        };
        let ty = self.take_type()?;
        self.apply(Operation::Count(count, ty), &[ty, B32, B32])
    }

    pub fn bit_field(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        let operation = match opcode {
            "bfe" => Operation::ExtractField(ty),
            "bfi" => Operation::InsertField,
            "bmsk" => Operation::FieldMask { clamps: self.take_clamp()? },
            _ => Operation::ExtendField { ty, clamps: self.take_clamp()? },
        };
        self.apply(operation, &[ty; 4])
    }

    fn take_clamp(&mut self) -> Option<bool> {
        self.take_one_of(&[("clamp", true), ("wrap", false)])
    }

    pub fn funnel_shift(&mut self) -> Option<()> {
        let (left, clamps) = (self.take_one_of(&[("l", true), ("r", false)])?, self.take_clamp()?);
        self.take_type()?;
        self.apply(Operation::FunnelShift { left, clamps }, &[B32; 3])
    }

    pub fn lookup_table(&mut self) -> Option<()> {
        self.take_type()?;
        self.apply(Operation::LookUp, &[B32; 4])
    }

    pub fn permute_bytes(&mut self) -> Option<()> {
        let modes: [(&str, [u32; 4]); 6] = [
            ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
            ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
            ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
            ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
            ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
            ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
        ];
        let selectors = self.take_one_of(&modes);
        self.take_type()?;
        self.apply(Operation::Permute(selectors), &[B32; 3])
    }
}
