//! Asynchronous copies and `mbarrier`, built from ordinary accesses so that every check applies to them.
//!
//! A copy happens when it is issued, which is one of the orders that a GPU allows. The race check allows for the others.

use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use crate::base::AccessKind;
use crate::emulator::arithmetic::{Integer, Logic, Operation, Relation, Type, Update};
use crate::emulator::code::{MemoryOp, Op, Queue, Scope, Strength, WaitNote};
use crate::emulator::lanes::Slot;
use crate::ptx::Operand;

const NEGATE: Operation = Operation::Integer(Integer::Negate, Type::B32);

impl Lowering<'_, '_> {
    pub fn copy_async(&mut self) -> Option<()> {
        self.take_any(&["async"])?;
        let bulk = self.take("bulk");
        if let Some(step) = self.take_any(&["commit_group", "wait_group", "wait_all"]) {
            self.take("read");
            let queue = if bulk { Queue::Bulk } else { Queue::Copy };
            if step != "wait_group" {
                self.emit(Op::Commit(queue), &[], &[]);
            }
            if step != "commit_group" {
                let &Operand::Integer(pending) = self.operand(0).unwrap_or(&Operand::Integer(0)) else { return None };
                self.emit(Op::Await(queue, pending as u32), &[], &[]);
            }
            return Some(());
        }
        if bulk {
            return self.bulk_copy();
        }
        if self.take("mbarrier") && self.take("arrive") {
            let (arrivals, space) = (self.take("noinc").into(), self.take_space());
            self.take_type()?;
            let (barrier, counts) =
                (self.place(self.operand(0)?, space)?, [arrivals, 0].map(|count| self.literal(count)));
            return self.signal(&barrier, &[], counts, false, Some(Queue::Copy));
        }
        let spaces = [self.take_space(), self.take_space()];
        let (to, from) = (self.place(self.operand(0)?, spaces[0])?, self.place(self.operand(1)?, spaces[1])?);
        let has_policy = self.words.contains(&"L2::cache_hint");
        self.take_order();
        let &Operand::Integer(bytes @ (4 | 8 | 16)) = self.operand(2)? else { return None };
        let limit = self.instruction().operands[3..].iter().rev().nth(has_policy.into());
        let words: Vec<Slot> = (0..bytes / 4).map(|_| self.new_row()).collect();
        match limit {
            Some(limit) if *limit != Operand::Integer(bytes) => self.load_part(&from, &words, limit)?,
            _ => self.emit_access(&from, from.access(AccessKind::Load, 4, words.len() as u32), &words, &[])?,
        }
        let store = MemoryOp { queue: Some(Queue::Copy), ..to.access(AccessKind::Store, 4, words.len() as u32) };
        self.emit_access(&to, store, &[], &words)
    }

    /// Loads as many bytes as `limit` says, and zeroes the rest. A true predicate stands for no bytes.
    fn load_part(&mut self, from: &Location, words: &[Slot], limit: &Operand) -> Option<()> {
        let (zero, whole) = (self.literal(0), self.literal(4 * words.len() as u64));
        let mut bytes = self.read(limit, Type::B32)?;
        if matches!(*limit, Operand::Register(index) | Operand::Not(index) if self.body.registers[index as usize].ty == "pred")
        {
            bytes = self.derive(Operation::Select, &[zero, whole, bytes])?;
        }
        let is_part = self.test(bytes, Relation::LESS, whole)?;
        for (&word, start) in words.iter().zip((0u32..).step_by(4)) {
            let mut parts = vec![];
            for byte in start..start + 4 {
                let (part, index) = (self.temporary(), self.literal(byte.into()));
                self.copy(&part[..1], &zero[..1]);
                let is_given = self.test(index, Relation::LESS, bytes)?;
                let wanted = self.derive(Operation::Logic(Logic::And, Type::PREDICATE), &[is_given, is_part])?;
                let place = Location { offset: from.offset.wrapping_add(byte.into()), ..from.clone() };
                self.only_where(wanted, |this| {
                    this.emit_access(&place, place.access(AccessKind::Load, 1, 1), &part[..1], &[])
                })?;
                parts.push(part);
            }
            let joined = self.join_parts(&parts, 8)?;
            self.copy(&[word], &[joined]);
        }
        let is_whole = self.predicate(is_part[0], true)?;
        self.only_where(is_whole, |this| {
            this.emit_access(from, from.access(AccessKind::Load, 4, words.len() as u32), words, &[])
        })
    }

    /// Counts arrivals and announced bytes at an `mbarrier`, and gives its state from before.
    pub fn signal(
        &mut self,
        barrier: &Location,
        results: &[Slot],
        counts: [Value; 2],
        leaves: bool,
        queue: Option<Queue>,
    ) -> Option<()> {
        let (access, update) = (barrier.access(AccessKind::Atomic, 8, 1), Some(Update::Signal { leaves }));
        let op = MemoryOp { strength: Strength::Atomic, update, queue, internal: true, ..access };
        self.emit(Op::Fence(Scope::Block), &[], &[]);
        self.emit_access(barrier, op, results, counts.as_flattened())
    }

    pub fn memory_barrier(&mut self) -> Option<()> {
        let (space, _, _) = (self.take_space(), self.take_order(), self.take_type()?);
        let action = self.take_by(Some)?;
        if action == "pending_count" {
            return self.apply(Operation::PendingCount, &[Type::B64]);
        }
        let at = usize::from(!matches!(self.operand(0)?, Operand::Address(..)));
        let barrier = self.place(self.operand(at)?, space)?;
        let operand = self.read(self.operand(at + 1).unwrap_or(&Operand::Integer(1)), Type::B64)?;
        let [zero, one] = [0, 1].map(|count| self.literal(count));
        let whole = |kind| MemoryOp { strength: Strength::Atomic, internal: true, ..barrier.access(kind, 8, 1) };
        if action == "expect_tx" || self.words.contains(&"expect_tx") {
            let address = self.offset_address(&barrier)?;
            self.emit(Op::Wait(WaitNote::Announced), &[], &address[..1]);
        }
        match action {
            "init" => {
                let state = self.derive(Operation::StartPhase, &[operand])?;
                self.emit_access(&barrier, whole(AccessKind::Store), &[], &state)
            }
            "inval" => Some(()),
            "arrive" | "arrive_drop" => {
                self.take("noComplete");
                let (counts, state) =
                    (if self.take("expect_tx") { [one, operand] } else { [operand, zero] }, self.result()?);
                self.signal(&barrier, &state, counts, action == "arrive_drop", None)
            }
            "expect_tx" => self.signal(&barrier, &[], [zero, operand], false, None),
            "complete_tx" => {
                let landed = self.derive(NEGATE, &[operand])?;
                self.signal(&barrier, &[], [zero, landed], false, None)
            }
            "test_wait" | "try_wait" => {
                let (by_parity, state, result) = (self.take("parity"), self.temporary(), self.result()?);
                self.emit_access(&barrier, whole(AccessKind::Load), &state, &[])?;
                self.compute(Operation::PhaseIsOver { by_parity }, result, &[state, operand])?;
                let (has_failed, address) = (self.predicate(result[0], true)?, self.offset_address(&barrier)?);
                self.only_where(has_failed, |this| {
                    this.emit(Op::Wait(WaitNote::Failed), &[], &address[..1]);
                    Some(())
                })
            }
            _ => None,
        }
    }
}
