//! Atomics and fences.

use super::float::Mode;
use super::idioms::PEEKED_AT;
use super::lowering::Lowering;
use super::operands::Value;
use super::real::{Exact, Format};
use super::types::{Operands, Type};
use crate::base::{AccessKind, Space};
use crate::emulator::code::{MemoryOp, Op, Strength, Update};

impl Lowering<'_, '_> {
    /// `atom`, or `red`, which has no result.
    pub fn atomic(&mut self, returns: bool) -> Option<()> {
        let (space, order, count, ty) = (self.take_space(), self.take_order(), self.take_vector(), self.take_type()?);
        self.take("noftz");
        let name = self.take_by(Some)?;
        let first = usize::from(returns);
        let place = self.place(self.operand(first)?, space)?;
        let mut data: Vec<Value> = vec![];
        for operand in self.operand(first + 1)?.elements() {
            data.push(self.read(operand, ty)?);
            data.push(if name == "cas" { self.source(first + 2, ty)? } else { self.literal(0) });
        }
        let targets = if returns { self.operand(0)?.elements() } else { &[] };
        let results: Vec<Value> = targets.iter().map(|operand| self.target(operand)).collect::<Option<_>>()?;
        if data.len() != 2 * count as usize || ty.bytes() < 2 {
            return None;
        }
        // Without optimisation an atomic is a function of its own, so no load can be seen to peek before it.
        let is_apart = !self.function.is_kernel && self.instruction().line.is_none();
        let validates = name == "cas" || is_apart && PEEKED_AT.contains(&name);
        let op = MemoryOp {
            strength: if validates { Strength::Validating } else { Strength::Atomic },
            update: Some(update(name, ty, space)?),
            overwrites: name == "exch",
            ..place.access(AccessKind::Atomic, ty.bytes(), count)
        };
        self.emit_release(order);
        self.emit_access(&place, op, results.as_flattened(), data.as_flattened())
    }

    pub fn fence(&mut self) -> Option<()> {
        // These order the hardware's different paths to memory, and the emulator has only one.
        if self.take("proxy") || self.take("mbarrier_init") {
            self.words.clear();
            return Some(());
        }
        self.take_any(&["sc", "acq_rel", "acquire", "release"]);
        let scope = self.take_scope()?;
        self.emit(Op::Fence(scope), &[], &[]);
        Some(())
    }
}

fn update(name: &str, ty: Type, space: Space) -> Option<Update> {
    let mask = ty.mask();
    Some(match (name, ty.format()) {
        ("exch", _) => Box::new(|_, new, _| new),
        ("add", Some(Format::F64)) => Box::new(|old, b, _| (f64::from_bits(old) + f64::from_bits(b)).to_bits()),
        ("add" | "min" | "max", Some(format)) => {
            // The unit that adds floats in global memory has no subnormal numbers.
            let mode = Mode { flush: format == Format::F32 && space != Space::Shared, ..Mode::plain(format) };
            let extreme =
                [("min", f64::min as fn(f64, f64) -> f64), ("max", f64::max)].into_iter().find(|pair| pair.0 == name);
            let element = ty.for_each_element(move |[a, b, ..]: Operands| {
                let (a, b) = (mode.read(a), mode.read(b));
                mode.finish(
                    extreme.map_or_else(|| Exact::Add.apply(format, mode.rounding, [a, b, 0.0]), |pair| pair.1(a, b)),
                )
            });
            Box::new(move |old, b, _| element([old, b, 0, 0]))
        }
        ("add", None) => Box::new(|old, b, _| old.wrapping_add(b)),
        ("and", None) => Box::new(|old, b, _| old & b),
        ("or", None) => Box::new(|old, b, _| old | b),
        ("xor", None) => Box::new(|old, b, _| old ^ b),
        ("min", None) => Box::new(move |old, b, _| ty.integer(old).min(ty.integer(b)) as u64),
        ("max", None) => Box::new(move |old, b, _| ty.integer(old).max(ty.integer(b)) as u64),
        ("inc", None) => Box::new(move |old, b, _| if old >= b & mask { 0 } else { old + 1 }),
        ("dec", None) => Box::new(move |old, b, _| if old == 0 || old > b & mask { b } else { old - 1 }),
        ("cas", None) => Box::new(move |old, expected, new| if old == expected & mask { new } else { old }),
        _ => return None,
    })
}
