//! What one core notes of its blocks' use of global memory.

use super::Attempt;
use super::journal::Saved;
use super::ledger::Deferred;
use crate::base::AccessKind;
use crate::device::Span;
use crate::emulator::arithmetic::Update;
use crate::emulator::code::{Instruction, Pc, Scope, Strength};
use crate::emulator::host::vectorized;
use crate::emulator::memory::addresses::{contains, overlap};
use crate::emulator::run::Request;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// The most atomics that one block may put off.
const MOST_DEFERRED: usize = 1 << 22;

/// A set of bytes.
#[derive(Default)]
struct Spans {
    spans: Vec<Span>,
    /// False while they rise, with gaps between them.
    is_untidy: bool,
    /// How many there were when they were last tidied.
    tidied: usize,
}

impl Spans {
    #[inline(always)]
    fn add(&mut self, span: Span) {
        match self.spans.last_mut() {
            Some(last) if (last.address..=last.end()).contains(&span.address) => {
                last.bytes = last.bytes.max(span.end() - last.address);
            }
            last => {
                self.is_untidy |= last.is_some_and(|last| span.address < last.address);
                self.spans.push(span);
            }
        }
    }

    #[inline(always)]
    fn tidy(&mut self) {
        if std::mem::take(&mut self.is_untidy) {
            // They come in long rising runs, which this sort finds.
            self.spans.sort_by_key(|span| span.address);
            self.spans.dedup_by(|span, last| {
                let touches = span.address <= last.end();
                last.bytes = if touches { last.bytes.max(span.end() - last.address) } else { last.bytes };
                touches
            });
            self.tidied = self.spans.len();
        }
    }
}

pub struct Speculation<'a> {
    attempt: &'a Attempt<'a>,
    saved: Saved,
    /// What the running block has read of writable memory, and what it has written.
    reads: Spans,
    writes: Spans,
    /// Room for its reads of what it has not written itself.
    foreign_reads: Vec<Span>,
    /// Those reads, and the writes, of each finished block of the batch.
    batch_reads: Vec<Span>,
    batch_writes: Vec<Span>,
    deferred: Vec<Deferred>,
    deferred_before_block: usize,
}

/// Moves a block's spans to a batch's. Where each goes on from one of the block before, as the rows of tiles do, they
/// are joined. Spans that overlap never are, since an overlap is a conflict.
#[inline(always)]
fn append(batch: &mut Vec<Span>, block: &mut Vec<Span>) {
    let earlier = batch.len().checked_sub(block.len()).map(|start| &mut batch[start..]);
    match earlier.filter(|earlier| earlier.iter().zip(&*block).all(|(old, new)| old.end() == new.address)) {
        Some(earlier) => earlier.iter_mut().zip(block.drain(..)).for_each(|(old, new)| old.bytes += new.bytes),
        None => batch.append(block),
    }
}

impl<'a> Speculation<'a> {
    pub(super) fn new(attempt: &'a Attempt<'a>) -> Self {
        let (saved, reads, writes, foreign_reads, batch_reads, batch_writes, deferred) = Default::default();
        Self {
            attempt,
            saved,
            reads,
            writes,
            foreign_reads,
            batch_reads,
            batch_writes,
            deferred,
            deferred_before_block: 0,
        }
    }

    pub fn writable(&self) -> &[Span] {
        self.attempt.writable
    }

    pub fn has_read(&self) -> bool {
        !self.reads.spans.is_empty()
    }

    /// Prepares for a request to global memory. False if that needs the blocks to run in order.
    #[inline(always)]
    pub fn admits(&mut self, request: &Request, instruction: &Instruction) -> bool {
        let is_plain_load = request.op.kind == AccessKind::Load && request.op.strength == Strength::Plain;
        is_plain_load && !self.attempt.writable.iter().any(|span| overlap(*span, request.span))
            || self.note(request, instruction)
    }

    #[inline(never)]
    fn note(&mut self, request: &Request, instruction: &Instruction) -> bool {
        let (attempt, op) = (self.attempt, request.op);
        let can_wait = instruction.results.is_empty()
            && op.scope == Scope::Device
            && !matches!(op.update, None | Some(Update::Exchange | Update::CompareAndSwap(_)))
            && self.deferred.len() - self.deferred_before_block < MOST_DEFERRED;
        if op.strength != Strength::Plain && !can_wait || op.kind != AccessKind::Store && attempt.journal.is_none() {
            return false;
        }
        let is_writable = |span: Span| attempt.writable.iter().any(|writable| contains(*writable, span));
        if op.kind != AccessKind::Load && !is_writable(request.span) {
            // The span may reach further than the accesses, or over several arrays.
            let mut stray = None;
            request.for_each_span(|span| stray = stray.or(Some(span).filter(|span| !is_writable(*span))));
            if stray.is_some() {
                *attempt.stray.lock() = stray;
                return false;
            }
        }
        let journal = attempt.journal.as_ref().filter(|_| op.kind != AccessKind::Load);
        let is_saved =
            journal.is_none_or(|journal| journal.save_if_small(attempt.memory, request.span, &mut self.saved));
        if op.kind == AccessKind::Atomic && is_saved {
            return true;
        }
        let spans = if op.kind == AccessKind::Load { &mut self.reads } else { &mut self.writes };
        vectorized(
            #[inline(always)]
            || {
                request.for_each_span(
                    #[inline(always)]
                    |span| {
                        if let Some(journal) = journal.filter(|_| !is_saved) {
                            journal.save(attempt.memory, span, &mut self.saved);
                        }
                        if op.kind != AccessKind::Atomic {
                            spans.add(span);
                        }
                    },
                );
            },
        );
        if spans.spans.len() > 2 * spans.tidied + 4096 {
            spans.tidy();
        }
        true
    }

    /// Puts off the atomic of one thread.
    #[inline(always)]
    pub fn defer(&mut self, pc: Pc, address: u64, operand: u64) {
        self.deferred.push(Deferred { pc, address, operand });
    }

    pub fn end_block(&mut self) {
        self.reads.tidy();
        self.writes.tidy();
        let mut writes = &self.writes.spans[..];
        for read in self.reads.spans.drain(..) {
            let mut address = read.address;
            while address < read.end() {
                while writes.first().is_some_and(|write| write.end() <= address) {
                    writes = &writes[1..];
                }
                let (end, next) = writes.first().map_or((u64::MAX, u64::MAX), |write| (write.address, write.end()));
                if address < end {
                    self.foreign_reads.push(Span { address, bytes: end.min(read.end()) - address });
                }
                address = next;
            }
        }
        append(&mut self.batch_reads, &mut self.foreign_reads);
        append(&mut self.batch_writes, &mut self.writes.spans);
        (self.reads.tidied, self.writes.tidied, self.deferred_before_block) = (0, 0, self.deferred.len());
    }

    /// Enters a finished batch of blocks in the ledger. False if they conflict with others or each other.
    pub fn hand_in(&mut self, blocks: Range<u64>) -> bool {
        let Attempt { ledger, job, memory, has_failed, .. } = self.attempt;
        let is_apart = ledger.enter(AccessKind::Store, self.batch_writes.drain(..))
            && ledger.enter(AccessKind::Load, self.batch_reads.drain(..))
            && ledger.apply_in_order(blocks, &mut self.deferred, job.kernel, memory);
        self.deferred_before_block = 0;
        ledger.wait_for_room(|| has_failed.load(Relaxed) || job.attachments.abandoned.load(Relaxed));
        is_apart
    }
}
