//! Runs a launch's blocks on one core, in a fixed order.
//!
//! A block runs to its end unless it waits for another. Only then do further blocks start beside it. The blocks of a
//! cluster start together and take turns, and count as one here.

use super::cluster::rotate;
use super::stalls::Stalls;
use super::{
    Actor, BLOCKS_PER_MULTIPROCESSOR, Block, Core, Findings, MULTIPROCESSORS, MemoryHandle, Round,
    SHARED_PER_MULTIPROCESSOR, State, THREADS_PER_MULTIPROCESSOR,
};
use crate::emulator::lanes::WARP;
use crate::emulator::memory::Memory;
use rustc_hash::{FxHashSet, FxHasher};
use std::hash::Hasher;
use std::ops::Range;

/// Jumps and calls that a block may make before the other blocks get a turn.
const JUMPS_PER_BLOCK_TURN: u64 = 1 << 20;

/// After a fault has ended a thread, the launch is given up once so many passes go by in which no block ends.
const PASSES_AFTER_A_FAULT: u32 = 16;

/// A block that spins around a barrier gives way after so many rounds that change nothing outside it.
const ROUNDS_AROUND_A_BARRIER: u32 = 8;

struct Grid<'a, 'launch> {
    core: Core<'launch>,
    memory: MemoryHandle<'a>,
    findings: &'a mut Findings,
}

/// All blocks, or of a launch without clusters only some.
pub fn run<'a>(core: Core<'a>, blocks: Option<Range<u64>>, memory: &mut Memory, findings: &mut Findings) -> Core<'a> {
    let blocks = blocks.unwrap_or(0..core.launch.grid.volume());
    let mut grid = Grid { core, memory: MemoryHandle::Exclusive(memory), findings };
    grid.run(blocks);
    grid.core
}

impl Grid<'_, '_> {
    /// How many of the launch's blocks an H100 holds at once.
    fn seats(&self) -> usize {
        let Core { kernel, launch, .. } = self.core;
        let threads = launch.block.volume().max(1).next_multiple_of(WARP as u64) as u32;
        let by_memory = SHARED_PER_MULTIPROCESSOR / (kernel.dynamic_shared + launch.dynamic_smem);
        ((THREADS_PER_MULTIPROCESSOR / threads).min(by_memory).clamp(1, BLOCKS_PER_MULTIPROCESSOR) * MULTIPROCESSORS)
            as usize
    }

    fn run(&mut self, blocks: Range<u64>) {
        let size = self.core.launch.cluster.volume();
        let (seats, mut waiting) = (self.seats() / size as usize, blocks.start / size..blocks.end / size);
        let (mut running, mut vacant) = (Vec::<Box<Block>>::new(), vec![]);
        let (mut wanted, mut fruitless, mut states) = (1, 0, FxHashSet::default());
        while fruitless < PASSES_AFTER_A_FAULT {
            for number in waiting.by_ref().take(wanted.min(seats).saturating_sub(running.len())) {
                let mut block = vacant.pop().unwrap_or_else(|| self.core.new_cluster(running.len()));
                self.core.start_cluster(&mut block, number);
                running.push(block);
            }
            let (before, changes, mut worst) = (running.len(), self.core.changes, Round::Over);
            vacant.extend(running.extract_if(.., |block| {
                let turn = if worst == Round::Aborted { worst } else { self.run_cluster(block) };
                worst = worst.max(turn);
                turn == Round::Over
            }));
            if before == 0 || worst == Round::Aborted {
                return;
            }
            let stalled = running.len() == before;
            if !stalled || changes != self.core.changes {
                states.clear();
            } else if before == seats && !waiting.is_empty() && !states.insert(digest(&running)) {
                return self.report_deadlock(&mut running[0], seats * size as usize);
            }
            fruitless = if stalled && self.findings.threads_ended { fruitless + 1 } else { 0 };
            wanted = match worst {
                _ if !stalled => 1,
                Round::Spinning => 2 * before,
                _ => before + 1,
            };
        }
    }

    /// Gives its blocks turns for as long as they signal to each other, or wait for such signals alone.
    fn run_cluster(&mut self, block: &mut Box<Block>) -> Round {
        let deadline = self.core.jumps + JUMPS_PER_BLOCK_TURN;
        loop {
            let (signals, mut worst) = (self.core.signals, Round::Over);
            for _ in 0..=block.cluster.peers.len() {
                if !block.alive.is_empty() && worst != Round::Aborted {
                    worst = worst.max(self.run_block(block));
                    if block.alive.is_empty() && !block.cluster.peers.is_empty() {
                        self.core.interpreter(block, self.memory.reborrow(), self.findings).leave_cluster();
                    }
                }
                rotate(block);
            }
            if worst != Round::Spinning {
                return worst;
            }
            let stalls = || block.members().filter(|member| !member.alive.is_empty()).map(|member| &member.stalls);
            if stalls().all(Stalls::is_hopeless) {
                self.core.interpreter(block, self.memory.reborrow(), self.findings).report_stall();
                return Round::Aborted;
            }
            if self.core.signals == signals && !stalls().all(Stalls::is_stuck) || self.core.jumps > deadline {
                return worst;
            }
        }
    }

    fn run_block(&mut self, block: &mut Block) -> Round {
        let deadline = self.core.jumps + JUMPS_PER_BLOCK_TURN;
        // A thread that spins may be released by a later one of its block, so one idle round proves nothing.
        let (mut idle_rounds, mut inward_rounds) = (0, 0);
        loop {
            let (progress, changes, alive) = (block.progress, self.core.changes, block.alive);
            let mut interpreter = self.core.interpreter(block, self.memory.reborrow(), self.findings);
            let round = interpreter.run_round();
            if round == Round::Over && !interpreter.scene.block.alive.is_empty() {
                interpreter.report_deadlock();
            }
            drop(interpreter);
            if self.findings.has_errors() {
                self.core.hurry_rehearsal();
            }
            if round == Round::Aborted || self.findings.outcome.fatal || self.core.is_given_up() {
                return Round::Aborted;
            }
            if round == Round::Over || block.alive.is_empty() {
                return Round::Over;
            }
            let is_spinning = round == Round::Spinning;
            idle_rounds = if is_spinning && block.progress == progress { idle_rounds + 1 } else { 0 };
            let is_inward = is_spinning && self.core.changes == changes && block.alive == alive;
            inward_rounds = if is_inward { inward_rounds + 1 } else { 0 };
            if idle_rounds > 1 || inward_rounds >= ROUNDS_AROUND_A_BARRIER || self.core.jumps > deadline {
                return round;
            }
        }
    }

    /// The resident blocks have come back to an earlier state with nothing changed, so no seat will ever be free.
    fn report_deadlock(&mut self, block: &mut Block, seats: usize) {
        let blocks = self.core.launch.grid.volume();
        let Some(group) = block.groups.iter().min_by_key(|group| group.state != State::Yielded).cloned() else {
            return;
        };
        let detail = format!(
            "deadlock: the first {seats} of its {blocks} blocks wait in a loop, and no more fit on the device until one \
             ends; if blocks wait for each other, launch at most {seats}"
        );
        let stuck = Actor { block: block.number, thread: group.threads.first(), pc: group.pc };
        let mut interpreter = self.core.interpreter(block, self.memory.reborrow(), self.findings);
        interpreter.scene.group = group;
        interpreter.scene.report_deadlock(stuck, None, detail);
    }
}

fn digest(blocks: &[Box<Block>]) -> u64 {
    let mut hasher = FxHasher::default();
    blocks.iter().flat_map(|block| block.members()).for_each(|block| block.hash_state(&mut hasher));
    hasher.finish()
}
