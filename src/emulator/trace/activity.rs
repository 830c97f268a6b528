//! For each source line: how often warps ran it, how often they parted there, and which lanes were active.

use super::requests::Selection;
use super::rerun::{Listener, Rerun};
use crate::base::Result;
use crate::emulator::code::{Instruction, Op, Pc};
use crate::emulator::lanes::{ALL_LANES, Threads, WARP, each, first};
use crate::emulator::run::{Block, Scene};
use rustc_hash::FxHashMap;

/// What to count. Branches alone are quicker.
#[derive(Clone, Copy, PartialEq)]
pub enum Counted {
    Branches,
    Lanes,
}

#[derive(Clone, Default)]
pub struct Activity {
    /// An instruction of the line.
    pub pc: Pc,
    /// By warps.
    pub executions: u64,
    /// The executions in which a warp's lanes went different ways.
    pub divergent: u64,
    /// The line's instructions, counted for each warp.
    pub instructions: u64,
    /// For each lane, how many of those it was active in.
    pub lanes: [u64; WARP],
}

impl Activity {
    pub fn add(&mut self, other: &Self) {
        self.executions += other.executions;
        self.divergent += other.divergent;
        self.instructions += other.instructions;
        self.lanes.iter_mut().zip(other.lanes).for_each(|(own, other)| *own += other);
    }
}

fn is_branch(instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Jump(_) | Op::Return | Op::Exit => instruction.guard.is_some(),
        Op::JumpTable(_) => true,
        _ => false,
    }
}

impl Rerun<'_> {
    /// Of the lines that ran.
    pub fn activity(&self, selection: Selection, counted: Counted) -> Result<Vec<Activity>> {
        let (mut numbers, mut totals, mut lines) = (FxHashMap::default(), vec![], vec![]);
        for (instruction, pc) in self.code.kernel.code.iter().zip(0..) {
            // The compiler's own jumps and moves stand under whichever line came before them.
            let is_work = counted == Counted::Lanes && !matches!(instruction.op, Op::Jump(_) | Op::Copy | Op::Return);
            lines.push(instruction.line.as_ref().filter(|_| is_work || is_branch(instruction)).map(|line| {
                *numbers.entry((&line.file, line.line, &line.called_from)).or_insert_with(|| {
                    totals.push(Activity { pc, ..Activity::default() });
                    totals.len() - 1
                })
            }));
        }
        let make = || Counter { selection, counted, lines: &lines, totals: totals.clone(), seats: vec![] };
        let counters = match selection.block {
            Some(block) => vec![self.listen_to_block(block, &make)?.0],
            None => {
                let memory = &mut self.before.duplicate();
                self.machine.run(self.code, self.launch, memory, None, None, &make)?.listeners
            }
        };
        let mut sums = totals.clone();
        for counter in counters {
            sums.iter_mut().zip(&counter.totals).for_each(|(sum, part)| sum.add(part));
        }
        sums.retain(|line| line.executions > 0);
        Ok(sums)
    }
}

/// A warp's latest execution of a line.
#[derive(Clone, Copy)]
struct Execution {
    /// How far it has come. An instruction that is no further begins the next execution.
    pc: Pc,
    has_diverged: bool,
}

struct Counter<'a> {
    selection: Selection,
    counted: Counted,
    /// For each instruction that counts, its line's place among the totals.
    lines: &'a [Option<usize>],
    totals: Vec<Activity>,
    /// By seat, line and warp.
    seats: Vec<Vec<[Execution; WARP]>>,
}

impl Listener for Counter<'_> {
    fn block_starts(&mut self, block: &Block) {
        self.seats.resize(self.seats.len().max(block.seat + 1), vec![]);
        self.seats[block.seat].clear();
        self.seats[block.seat].resize(self.totals.len(), [Execution { pc: Pc::MAX, has_diverged: false }; WARP]);
    }

    fn follows(&self, block: &Block) -> bool {
        self.selection.has_block(block.number)
    }

    #[inline(always)]
    fn instruction(&mut self, scene: &Scene, active: Option<&Threads>) {
        if let Some(line) = self.lines[scene.group.pc as usize] {
            self.count(scene, line, active);
        }
    }
}

impl Counter<'_> {
    fn count(&mut self, scene: &Scene, line: usize, active: Option<&Threads>) {
        let (instruction, pc, total) = (scene.instruction(), scene.group.pc, &mut self.totals[line]);
        let (latest, is_branch, mut full_warps) = (&mut self.seats[scene.block.seat][line], is_branch(instruction), 0);
        for (warp, lanes) in scene.group.threads.parts().filter(|(warp, _)| self.selection.has_warp(*warp)) {
            let execution = &mut latest[warp];
            if std::mem::replace(&mut execution.pc, pc) >= pc {
                (total.executions, execution.has_diverged) = (total.executions + 1, false);
            }
            let parts = match instruction.op {
                Op::JumpTable(_) => {
                    let cases = scene.row(instruction.sources[0], warp);
                    lanes & cases.select(|case| case != cases[first(lanes)]) != 0
                }
                _ => is_branch && active.is_some_and(|active| ![0, lanes].contains(&active.lanes(warp))),
            };
            total.divergent += u64::from(parts && !std::mem::replace(&mut execution.has_diverged, true));
            total.instructions += 1;
            match lanes {
                _ if self.counted == Counted::Branches => {}
                ALL_LANES => full_warps += 1,
                _ => each(lanes).for_each(|lane| total.lanes[lane] += 1),
            }
        }
        if full_warps > 0 {
            total.lanes.iter_mut().for_each(|count| *count += full_warps);
        }
    }
}
