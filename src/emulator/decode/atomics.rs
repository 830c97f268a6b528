//! Atomics and fences.

use super::lowering::Lowering;
use super::operands::Value;
use crate::base::{AccessKind, Space};
use crate::emulator::arithmetic::{Format, Type, Update};
use crate::emulator::code::{MemoryOp, Op, Strength};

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
        let op = MemoryOp {
            strength: Strength::Atomic,
            update: Some(update(name, ty, space)?),
            ..order.applied_to(place.access(AccessKind::Atomic, ty.bytes(), count))
        };
        self.emit_release(order);
        self.emit_access(&place, op, results.as_flattened(), data.as_flattened())
    }

    pub fn fence(&mut self) -> Option<()> {
        // The emulator has one path to memory, and only stores to shared memory are checked for their proxy fence.
        if self.take("proxy") || self.take("mbarrier_init") {
            if self.words.iter().any(|word| word.starts_with("async")) && !self.take("global") {
                self.emit(Op::ProxyFence, &[], &[]);
            }
            self.words.clear();
            return Some(());
        }
        self.take_any(&["sc", "acq_rel", "acquire", "release"]);
        let scope = self.take_scope()?;
        self.emit(Op::Fence(scope), &[], &[]);
        Some(())
    }
}

pub fn update(name: &str, ty: Type, space: Space) -> Option<Update> {
    Some(match (name, ty.format()) {
        ("exch", _) => Update::Exchange,
        ("add", Some(Format::F32)) if space != Space::Shared => Update::FlushingAdd,
        ("add", _) => Update::Add(ty),
        ("min", _) => Update::Min(ty),
        ("max", _) => Update::Max(ty),
        ("and", None) => Update::And,
        ("or", None) => Update::Or,
        ("xor", None) => Update::Xor,
        ("inc", None) => Update::Increment(ty),
        ("dec", None) => Update::Decrement(ty),
        ("cas", None) => Update::CompareAndSwap(ty),
        _ => return None,
    })
}
