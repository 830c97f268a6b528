//! Passes over a lowered function that make it smaller.

use crate::emulator::code::{Instruction, Op};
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
        if let Instruction { op: Op::Copy, guard: None, sources, results, .. } = instruction {
            let (forwarded, kept): (Vec<(Slot, Slot)>, Vec<_>) = (sources.iter().copied().zip(results.iter().copied()))
                .partition(|(source, result)| source.is_constant() && writes[result.0 as usize] == 1);
            forwarded.into_iter().for_each(|(source, result)| alias[result.0 as usize] = source);
            let (kept_sources, kept_results): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
            (*sources, *results) = (kept_sources.into(), kept_results.into());
        }
    }
    code.iter_mut().flat_map(reads).for_each(|slot| *slot = alias[slot.0 as usize]);
}

/// Takes the results from atomics whose results nothing reads, so that they can be put off.
pub fn drop_unread_results(code: &mut [Instruction], rows: usize) {
    let mut is_read = vec![false; rows];
    code.iter_mut().flat_map(reads).for_each(|slot| is_read[slot.0 as usize] = true);
    for atomic in code.iter_mut().filter(|instruction| instruction.memory().is_some_and(|op| op.update.is_some())) {
        if !atomic.results.iter().any(|slot| is_read[slot.0 as usize]) {
            atomic.results = [].into();
        }
    }
}

/// Drops empty copies. Returns each instruction's new address.
pub fn drop_empty_copies(code: &mut Vec<Instruction>) -> Vec<u32> {
    let is_kept = |instruction: &Instruction| !(matches!(instruction.op, Op::Copy) && instruction.results.is_empty());
    let mut addresses = vec![0];
    code.iter()
        .for_each(|instruction| addresses.push(addresses[addresses.len() - 1] + u32::from(is_kept(instruction))));
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| *target = addresses[*target as usize]);
    code.retain(is_kept);
    addresses
}
