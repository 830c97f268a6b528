//! Runs a launch's unoptimised build for its faults alone, and then undoes what that wrote.
//!
//! Its cost is counted as the interpreter counts time, in loop passes and calls of one warp, so runs repeat exactly.

use super::parallel::{Journal, Saved};
use super::{Core, Findings, Job, Request, ordered};
use crate::device::Launch;
use crate::emulator::lanes::WARP;
use crate::emulator::memory::Memory;
use crate::emulator::memory::addresses::HEAP;

/// What a launch may spend from its first block on, and again from its last if that did not end.
const PASSES_PER_LAUNCH: u64 = 1 << 15;

/// What the first block may spend for each block of the grid, and at most. A block stores its results last, so it must
/// end for an unset sum to show, and in a large grid it is a small part of the work.
const FIRST_BLOCK_PASSES_PER_BLOCK: u64 = 1 << 12;
const MOST_FIRST_BLOCK_PASSES: u64 = 1 << 20;

/// What a kernel's launches may spend together before they must earn more.
const PASSES_PER_KERNEL: i64 = 1 << 18;

/// A launch earns one pass for so many of its warps, and one besides.
const WARPS_PER_PASS: u64 = 64;

/// Setting up takes about as long as so many passes.
const SETTING_UP: u64 = 64;

/// Straight code counts as one pass for so many instructions.
const INSTRUCTIONS_PER_PASS: u64 = 32;

/// What a kernel may still spend. It keeps a loop of many launches as fast as it was.
pub struct Allowance(i64);

impl Default for Allowance {
    fn default() -> Self {
        Self(PASSES_PER_KERNEL)
    }
}

impl Allowance {
    /// Adds what a launch earns, and says whether it is to be rehearsed.
    pub fn admits(&mut self, launch: &Launch) -> bool {
        let warps = launch.grid.volume().saturating_mul(launch.block.volume().div_ceil(WARP as u64));
        self.0 = (self.0 + 1 + (warps / WARPS_PER_PASS) as i64).min(PASSES_PER_KERNEL);
        self.0 > 0
    }

    pub fn spend(&mut self, passes: u64) {
        self.0 -= passes.min(1 << 32) as i64;
    }
}

#[derive(Clone, Copy)]
enum Order {
    AsUsual,
    /// Edges are where kernels go wrong.
    LastSecond,
    Backwards,
}

pub struct Rehearsal {
    journal: Journal,
    saved: Saved,
    order: Order,
    /// How many blocks have started.
    started: u64,
    /// The part of the budget that is the first block's alone.
    bonus: u64,
}

/// Returns what it cost. With `is_whole` it runs all blocks to their end.
pub fn rehearse(job: Job, memory: &mut Memory, findings: &mut Findings, is_whole: bool) -> u64 {
    let passes = if is_whole { u64::MAX } else { PASSES_PER_LAUNCH };
    let is_together = job.kernel.uses_grid_workspace || job.launch.cluster.volume() > 1;
    let order = if is_whole || is_together { Order::AsUsual } else { Order::LastSecond };
    let for_first_block = job.launch.grid.volume().saturating_mul(FIRST_BLOCK_PASSES_PER_BLOCK);
    let bonus = for_first_block.min(MOST_FIRST_BLOCK_PASSES).saturating_sub(passes);
    let mut spent = SETTING_UP;
    findings.begin_rehearsal();
    for order in [order, Order::Backwards] {
        let mut core = Core::new(job, None);
        let (journal, saved) = Default::default();
        (core.rehearsal, core.last_jump) =
            (Some(Box::new(Rehearsal { journal, saved, order, started: 0, bonus })), passes + bonus);
        core.footprint = None;
        let is_done = super::with_workspace(job.kernel, memory, |memory| {
            let core = ordered::run(core, None, memory, findings);
            core.rehearsal.is_none_or(|rehearsal| {
                spent = spent.saturating_add(core.jumps).saturating_add(passes + rehearsal.bonus - core.last_jump);
                rehearsal.journal.undo(memory);
                // The last block is the second to start.
                core.jumps < core.last_jump || rehearsal.started > 2
            })
        });
        if is_done || is_whole || is_together || job.launch.grid.volume() == 1 {
            break;
        }
    }
    findings.end_rehearsal();
    spent
}

impl Rehearsal {
    /// Prepares for a write to global memory. False if that could not be undone.
    #[inline(never)]
    pub fn admits(&mut self, memory: &Memory, request: &Request) -> bool {
        if request.span.end() > HEAP {
            return false;
        }
        if !self.journal.save_if_small(memory, request.span, &mut self.saved) {
            request.for_each_span(|span| self.journal.save(memory, span, &mut self.saved));
        }
        true
    }
}

impl Core<'_> {
    /// The block that takes this place in the order.
    pub(super) fn rehearsed_block(&mut self, place: u64) -> u64 {
        let Some(rehearsal) = &mut self.rehearsal else { return place };
        let last = self.launch.grid.volume() - 1;
        let number = match (rehearsal.order, place) {
            (Order::AsUsual, _) | (Order::LastSecond, 0) => place,
            (Order::LastSecond, 1) => last,
            (Order::LastSecond, _) => place - 1,
            (Order::Backwards, _) => last - place,
        };
        if place > 0 {
            self.last_jump = self.last_jump.saturating_sub(std::mem::take(&mut rehearsal.bonus));
        }
        rehearsal.started = place + 1;
        let length = self.kernel.functions.get(1).map_or(self.kernel.code.len() as u64, |next| next.entry.into());
        let frame = u64::from(self.kernel.functions[0].local_bytes / 4);
        self.charge(self.launch.block.volume().div_ceil(WARP as u64) * (1 + (length + frame) / INSTRUCTIONS_PER_PASS));
        number
    }

    /// After an error even a whole rehearsal gets a budget, since an unset counter can make a loop all but endless.
    pub(super) fn hurry_rehearsal(&mut self) {
        if self.rehearsal.is_some() {
            self.last_jump = self.last_jump.min(self.jumps + PASSES_PER_KERNEL as u64);
        }
    }

    /// Counts work that is no loop pass against a rehearsal's budget.
    pub(super) fn charge(&mut self, passes: u64) {
        if self.rehearsal.is_some() {
            self.last_jump = self.last_jump.saturating_sub(passes);
        }
    }
}
