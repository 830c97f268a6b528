//! Passes over a lowered function that make it smaller: PTX has a register for nearly every instruction.

use crate::emulator::code::{Flow, Instruction, Op};
use crate::emulator::lanes::Slot;

fn reads(instruction: &mut Instruction) -> impl Iterator<Item = &mut Slot> {
    let guard = instruction.guard.as_mut().map(|(predicate, _)| predicate);
    instruction.sources.iter_mut().chain(guard).filter(|slot| !slot.is_constant())
}

/// Reads a constant wherever the code reads a row that only ever gets a copy of it, and empties those copies.
pub fn forward_constants(code: &mut [Instruction], rows: usize) {
    let mut writes = vec![0u32; rows];
    code.iter().flat_map(|instruction| &instruction.results).for_each(|slot| writes[slot.0 as usize] += 1);
    let mut alias: Vec<Slot> = (0..rows as u32).map(Slot).collect();
    for instruction in code.iter_mut() {
        reads(instruction).for_each(|slot| *slot = alias[slot.0 as usize]);
        if let Instruction { op: Op::Compute(_, Flow::Copy), guard: None, sources, results, .. } = instruction {
            let (forwarded, kept): (Vec<(Slot, Slot)>, Vec<_>) = (sources.iter().copied().zip(results.iter().copied()))
                .partition(|(source, result)| source.is_constant() && writes[result.0 as usize] == 1);
            forwarded.into_iter().for_each(|(source, result)| alias[result.0 as usize] = source);
            let (kept_sources, kept_results): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
            (*sources, *results) = (kept_sources.into(), kept_results.into());
        }
    }
    code.iter_mut().flat_map(reads).for_each(|slot| *slot = alias[slot.0 as usize]);
}

/// Drops computations without results, and moves the code to `start`. Returns each instruction's new address.
pub fn relocate(code: &mut Vec<Instruction>, start: u32) -> Vec<u32> {
    let is_kept =
        |instruction: &Instruction| !(matches!(instruction.op, Op::Compute(..)) && instruction.results.is_empty());
    let mut addresses = vec![start];
    code.iter()
        .for_each(|instruction| addresses.push(addresses[addresses.len() - 1] + u32::from(is_kept(instruction))));
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| *target = addresses[*target as usize]);
    code.retain(is_kept);
    addresses
}

/// Where a row is used.
#[derive(Clone, Copy)]
struct Life {
    last: usize,
    /// The stretch of code that it never leaves, if it is surely written there before it is read.
    stretch: Option<usize>,
}

/// Renumbers rows so that those which are no longer needed are used again. Returns how many remain.
///
/// It keeps a warp's registers in the CPU's cache. Rows from `temporaries` on hold nothing between PTX instructions.
pub fn recycle(code: &mut [Instruction], rows: usize, temporaries: u32) -> u32 {
    let lives = lives(code, rows, temporaries);
    let mut places: Vec<Option<Slot>> = vec![None; rows];
    let (mut free, mut count) = (vec![], 0);
    for (at, instruction) in code.iter_mut().enumerate() {
        let mut ended = vec![];
        let mut place = |slot: &mut Slot| {
            let row = slot.0 as usize;
            let passing = lives[row].filter(|life| life.stretch.is_some());
            *slot = *places[row].get_or_insert_with(|| {
                passing.and_then(|_| free.pop()).unwrap_or_else(|| {
                    count += 1;
                    Slot(count - 1)
                })
            });
            if passing.is_some_and(|life| life.last == at) && !ended.contains(slot) {
                ended.push(*slot);
            }
        };
        reads(instruction).for_each(&mut place);
        instruction.results.iter_mut().for_each(&mut place);
        free.extend(ended);
    }
    count
}

fn lives(code: &mut [Instruction], rows: usize, temporaries: u32) -> Vec<Option<Life>> {
    // A stretch can be entered only at its start. It may be left anywhere.
    let mut entered = vec![false; code.len() + 1];
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| entered[*target as usize] = true);
    let mut lives: Vec<Option<Life>> = vec![None; rows];
    let mut stretch = 0;
    for (at, instruction) in code.iter_mut().enumerate() {
        stretch += usize::from(entered[at]);
        let mut note = |slot: Slot, starts_life: bool| {
            let life = lives[slot.0 as usize].get_or_insert(Life { last: at, stretch: starts_life.then_some(stretch) });
            *life = Life { last: at, stretch: life.stretch.filter(|known| *known == stretch) };
        };
        reads(instruction).for_each(|slot| note(*slot, false));
        instruction.results.iter().for_each(|&slot| note(slot, instruction.guard.is_none() || slot.0 >= temporaries));
    }
    lives
}
