//! `mov`, which also packs values into a wider one and takes them apart.

use super::lowering::Lowering;
use super::operands::Value;
use crate::emulator::arithmetic::{Kind, Operation, Type};
use crate::emulator::lanes::Slot;
use crate::ptx::Operand;

impl Lowering<'_, '_> {
    pub fn move_value(&mut self) -> Option<()> {
        let ty = self.take_type()?;
        match (self.operand(0)?, self.operand(1)?) {
            (result, Operand::List(parts)) => self.pack(result, parts, ty),
            (Operand::List(parts), source) => self.unpack(parts, source, ty),
            _ => {
                let (result, source) = (self.result()?, self.source(1, ty)?);
                self.copy(&result[..ty.rows()], &source[..ty.rows()]);
                Some(())
            }
        }
    }

    fn pack(&mut self, result: &Operand, parts: &[Operand], ty: Type) -> Option<()> {
        let part = Type::of(Kind::Unsigned, (ty.bytes() * 8).checked_div(parts.len() as u32)?);
        let parts: Vec<Value> = parts.iter().map(|operand| self.read(operand, part)).collect::<Option<_>>()?;
        let rows: Vec<Slot> = match part.bits {
            64 => parts[0].into(),
            8 | 16 | 32 => parts
                .chunks(32 / part.bits as usize)
                .map(|parts| self.join_parts(parts, part.bits))
                .collect::<Option<_>>()?,
            _ => return None,
        };
        let result = self.target(result)?;
        self.copy(&result[..ty.rows()], &rows);
        Some(())
    }

    /// One word from values of `bits` each, the first lowest.
    pub fn join_parts(&mut self, parts: &[Value], bits: u32) -> Option<Slot> {
        let mut word = parts[0];
        for (&part, index) in parts[1..].iter().zip(1..) {
            word = self.derive(Operation::Join { shift: index * bits }, &[word, part])?;
        }
        Some(word[0])
    }

    fn unpack(&mut self, parts: &[Operand], source: &Operand, ty: Type) -> Option<()> {
        let bits = (ty.bytes() * 8).checked_div(parts.len() as u32).filter(|bits| [8, 16, 32].contains(bits))?;
        let source = self.read(source, ty)?;
        for (part, index) in parts.iter().zip(0..) {
            let (word, result) =
                (self.part_of(source[(index * bits / 32) as usize], index * bits % 32)?, self.target(part)?);
            self.copy(&result[..1], &word[..1]);
        }
        Some(())
    }

    /// What starts `shift` bits up in a row.
    pub fn part_of(&mut self, row: Slot, shift: u32) -> Option<Value> {
        let word = self.narrow(row);
        if shift == 0 { Some(word) } else { self.derive_with(Operation::ShiftRight(Type::B32), word, shift.into()) }
    }
}
