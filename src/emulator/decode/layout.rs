//! Lets a function's values share rows, and notes which are live where.
//!
//! PTX has a register for nearly every instruction. Sharing keeps a block's registers in the CPU's cache. Knowing what
//! waiting threads still need lets the others overwrite whole rows.

use crate::emulator::code::{Instruction, Layout, Op};
use crate::emulator::lanes::Slot;
use std::ops::Range;

/// From the first to the last moment at which a value is needed. Instruction `n` reads at `2n` and writes at `2n + 1`.
#[derive(Clone, Copy)]
struct Life {
    start: usize,
    end: usize,
}

/// Renumbers the rows of code whose jumps count from its start. Rows from `temporaries` on hold nothing between PTX
/// instructions.
pub fn share_rows(code: &mut [Instruction], rows: usize, temporaries: u32) -> Layout {
    let (lives, unset) = lives(code, rows, temporaries);
    let (mut starting, mut ending) = (vec![], vec![]);
    for (value, life) in lives.iter().enumerate().filter_map(|(value, life)| Some((value, (*life)?))) {
        starting.push((life.start, value));
        ending.push((life.end, value));
    }
    starting.sort_unstable();
    ending.sort_unstable();
    let (mut places, mut free, mut count) = (vec![0u32; rows], vec![], 0);
    let mut ended = ending.iter().peekable();
    for &(start, value) in &starting {
        while let Some((_, old)) = ended.next_if(|(end, _)| *end < start) {
            free.push(places[*old]);
        }
        places[value] = free.pop().unwrap_or(count);
        count = count.max(places[value] + 1);
    }

    let words = count.div_ceil(64) as usize;
    let mut live = vec![0; code.len() * words];
    for (life, place) in lives.iter().zip(&places).filter_map(|(life, place)| Some(((*life)?, *place as usize))) {
        (life.start.div_ceil(2)..=life.end / 2).for_each(|at| live[at * words + place / 64] |= 1 << (place % 64));
    }
    for instruction in code {
        instruction.names = instruction.sources.iter().chain(&instruction.results).copied().collect();
        let guard = instruction.guard.as_mut().map(|(predicate, _)| predicate);
        let slots = instruction.sources.iter_mut().chain(&mut instruction.results).chain(guard);
        slots.filter(|slot| !slot.is_constant()).for_each(|slot| *slot = Slot(places[slot.0 as usize]));
    }
    Layout { rows: count, unset: unset.into_iter().map(|value| Slot(places[value])).collect(), live }
}

/// The basic blocks, each with the places of those that lead to it.
fn basic_blocks(code: &mut [Instruction]) -> Vec<(Range<usize>, Vec<usize>)> {
    let leaves = |op: &Op| matches!(op, Op::Jump(_) | Op::JumpTable(_) | Op::Return | Op::Exit);
    let mut starts = vec![0, code.len()];
    for (instruction, next) in code.iter_mut().zip(1..).filter(|(instruction, _)| leaves(&instruction.op)) {
        starts.extend(instruction.targets_mut().iter().map(|target| *target as usize).chain([next]));
    }
    starts.sort_unstable();
    starts.dedup();
    let mut blocks: Vec<_> = starts.windows(2).map(|pair| (pair[0]..pair[1], vec![])).collect();
    for (block, &end) in starts[1..].iter().enumerate() {
        let last = &mut code[end - 1];
        let next = (last.guard.is_some() || !leaves(&last.op)).then_some(end);
        for target in last.targets_mut().iter().map(|target| *target as usize).chain(next) {
            if let Some(successor) = starts.binary_search(&target).ok().and_then(|place| blocks.get_mut(place)) {
                successor.1.push(block);
            }
        }
    }
    blocks
}

/// Each value's life, and the values that are live where the function starts.
fn lives(code: &mut [Instruction], rows: usize, temporaries: u32) -> (Vec<Option<Life>>, Vec<usize>) {
    let blocks = basic_blocks(code);
    let mut lives: Vec<Option<Life>> = vec![None; rows];
    let mut cover = |value: usize, moment: usize| {
        let life = lives[value].get_or_insert(Life { start: moment, end: moment });
        *life = Life { start: life.start.min(moment), end: life.end.max(moment) };
    };
    // For each value, the blocks that set it, and those that read it before they do.
    let (mut setters, mut needers) = (vec![Vec::new(); rows], vec![Vec::new(); rows]);
    for (block, (range, _)) in blocks.iter().enumerate() {
        for (at, instruction) in range.clone().zip(&code[range.clone()]) {
            // Only a routine that makes words lane by lane has read all its sources before it writes.
            let reads_first = matches!(&instruction.op, Op::Compute(work) if work.routine.result_rows > 0 && !work.routine.gives_predicate);
            let guard = instruction.guard.map(|(predicate, _)| predicate);
            let kept = instruction.results.iter().filter(|slot| guard.is_some() && slot.0 < temporaries);
            for slot in instruction.sources.iter().chain(&guard).chain(kept).filter(|slot| !slot.is_constant()) {
                let value = slot.0 as usize;
                cover(value, 2 * at);
                cover(value, 2 * at + usize::from(!reads_first));
                if setters[value].last() != Some(&block) && needers[value].last() != Some(&block) {
                    needers[value].push(block);
                }
            }
            for slot in &instruction.results {
                cover(slot.0 as usize, 2 * at + 1);
                setters[slot.0 as usize].push(block);
            }
        }
    }
    let (mut visitor, mut unset) = (vec![usize::MAX; blocks.len()], vec![]);
    for (value, (mut pending, setters)) in needers.into_iter().zip(setters).enumerate() {
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut visitor[block], value) == value {
                continue;
            }
            cover(value, 2 * blocks[block].0.start);
            unset.extend((block == 0).then_some(value));
            for &earlier in &blocks[block].1 {
                cover(value, 2 * blocks[earlier].0.end - 1);
                pending.extend(setters.binary_search(&earlier).is_err().then_some(earlier));
            }
        }
    }
    (lives, unset)
}
