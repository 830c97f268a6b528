//! `cvt`: conversions between types.

use super::lowering::Lowering;
use super::operands::Value;
use crate::emulator::arithmetic::{Kind, Operation, Rounding, Type};

const WHOLE_ROUNDINGS: [(&str, Rounding); 4] =
    [("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

impl Lowering<'_, '_> {
    pub fn convert(&mut self) -> Option<()> {
        let (packs, to, from) = (self.take("pack"), self.take_type()?, self.take_type()?);
        let operation = match (to.format(), from.format()) {
            _ if packs => {
                self.take_any(&["sat"])?;
                self.take("b32");
                return self.apply(Operation::PackSaturated { to, from }, &[Type::B32; 3]);
            }
            (None, None) if self.take("sat") => Operation::Saturate { to, from },
            (None, None) => {
                let source = self.source(1, from)?;
                let value = if to.bits > from.bits { self.extend(source, from, to.bits)? } else { source };
                return self.fill_register(value, to);
            }
            (Some(format), None) => Operation::ToFloat { from, mode: self.take_mode(format) },
            (None, Some(format)) => {
                let (rounding, flush) = (self.take_one_of(&WHOLE_ROUNDINGS)?, self.take_mode(format).flush);
                let operation = Operation::ToInteger { to, from, rounding, flush };
                if self.register_bits(self.operand(0)?) == Some(64) && to.bits < 64 {
                    let source = self.source(1, from)?;
                    let value = self.derive(operation, &[source])?;
                    return self.fill_register(value, to);
                }
                operation
            }
            (Some(format), Some(_)) => {
                let whole = self.take_one_of(&WHOLE_ROUNDINGS);
                Operation::BetweenFloats { to, from, mode: self.take_mode(format), whole }
            }
        };
        self.apply(operation, &[from; 2])
    }

    /// Puts an integer into the instruction's result, which may be wider.
    fn fill_register(&mut self, value: Value, ty: Type) -> Option<()> {
        let register = self.register_bits(self.operand(0)?)?;
        let (value, result) = (self.extend(value, ty, register)?, self.result()?);
        self.copy(&result[..register.div_ceil(32) as usize], &value);
        Some(())
    }

    /// An integer with its upper bits made good, up to `bits`.
    pub fn extend(&mut self, mut value: Value, ty: Type, bits: u32) -> Option<Value> {
        if ty.bits < bits.min(32) {
            value = self.derive(Operation::Extend(ty), &[value])?;
        }
        if ty.bits < 64 && bits == 64 {
            let sign = Operation::ShiftRight(Type::of(Kind::Signed, 32));
            value[1] = if ty.is_signed() { self.derive_with(sign, value, 31)? } else { self.literal(0) }[0];
        }
        Some(value)
    }
}
