//! What the finished blocks of all cores have touched, and their atomics that wait for their turn.

use crate::base::AccessKind;
use crate::device::Span;
use crate::emulator::code::{Kernel, Pc};
use crate::emulator::memory::Memory;
use crate::emulator::run::footprint::{Touched, for_each_page};
use crate::emulator::run::transfer::apply_atomic;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const SHARDS: usize = 16;

/// While more atomics than this wait for earlier blocks, no core takes new ones.
const LONGEST_BACKLOG: usize = 1 << 22;

/// One thread's atomic, whose result nothing reads.
pub struct Deferred {
    pub address: u64,
    pub operand: u64,
    pub pc: Pc,
}

#[derive(Default)]
struct Queue {
    /// The first block whose atomics have not been applied.
    next: u64,
    /// By its first block: where a batch ends, and its atomics.
    waiting: BTreeMap<u64, (u64, Vec<Deferred>)>,
}

#[derive(Default)]
pub struct Ledger {
    /// Each has every so many pages.
    shards: [Mutex<Touched>; SHARDS],
    queue: Mutex<Queue>,
    backlog: AtomicUsize,
}

impl Ledger {
    /// False if any of the spans conflicts with an earlier one.
    pub fn enter(&self, kind: AccessKind, spans: impl Iterator<Item = Span>) -> bool {
        let (mut held, mut conflicts): (Option<(usize, MutexGuard<Touched>)>, _) = (None, false);
        for span in spans {
            for_each_page(span, |page, part| {
                let shard = page as usize % SHARDS;
                held.take_if(|held| held.0 != shard);
                conflicts |= held.get_or_insert_with(|| (shard, self.shards[shard].lock())).1.mark(kind, part);
            });
        }
        !conflicts
    }

    /// Takes a batch's atomics, and applies all whose turn has come. False if one conflicts with a plain access.
    pub fn apply_in_order(
        &self,
        blocks: Range<u64>,
        own: &mut Vec<Deferred>,
        kernel: &Kernel,
        memory: &Memory,
    ) -> bool {
        if blocks.is_empty() {
            return true;
        }
        let op = |atomic: &Deferred| kernel.code[atomic.pc as usize].memory().expect("an atomic is an access");
        // Most atomics go to a few addresses.
        let mut seen = [Span::default(); 512];
        let spans = own.iter().map(|atomic| Span { address: atomic.address, bytes: op(atomic).element.into() });
        let is_new = |span: &Span| std::mem::replace(&mut seen[span.address as usize / 4 % 512], *span) != *span;
        if !self.enter(AccessKind::Atomic, spans.filter(is_new)) {
            return false;
        }
        self.backlog.fetch_add(own.len(), Relaxed);
        let Queue { next, waiting } = &mut *self.queue.lock();
        waiting.insert(blocks.start, (blocks.end, std::mem::replace(own, Vec::with_capacity(own.len()))));
        while let Some((end, atomics)) = waiting.remove(next) {
            for atomics in atomics.chunk_by(|a, b| a.pc == b.pc) {
                let (op, mut mapping, mut bytes) = (op(&atomics[0]), Span::default(), Default::default());
                let Some(update) = op.update else { continue };
                for &Deferred { address, operand, .. } in atomics {
                    if !mapping.contains(address) {
                        mapping = memory.span_at(address).unwrap_or_default();
                        bytes = memory.view(address).unwrap_or_default().bytes;
                    }
                    apply_atomic(update, bytes, (address - mapping.address) as usize, op.element, [operand, 0]);
                }
            }
            self.backlog.fetch_sub(atomics.len(), Relaxed);
            *next = end;
        }
        true
    }

    /// Waits for the cores that have earlier blocks, if this one is far ahead.
    pub fn wait_for_room(&self, is_over: impl Fn() -> bool) {
        while self.backlog.load(Relaxed) > LONGEST_BACKLOG && !is_over() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    }
}
