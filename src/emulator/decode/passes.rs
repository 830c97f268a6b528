//! Passes over a lowered function that make it smaller.

use crate::emulator::arithmetic::{Integer, Operation, Part, routine};
use crate::emulator::code::{Computation, Instruction, Op};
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

/// Makes one `mad.wide` of an index's scaling and its addition to a pointer, and empties scalings that are then unread.
pub fn fuse_addresses(code: &mut [Instruction], rows: usize) {
    const FURTHEST: usize = 32;
    let mut is_entered = vec![false; code.len() + 1];
    code.iter_mut().flat_map(Instruction::targets_mut).for_each(|target| is_entered[*target as usize] = true);
    let mut fused = vec![];
    for at in 0..code.len() {
        let (earlier, [sum, ..]) = code.split_at_mut(at) else { continue };
        if !matches!(&sum.op, Op::Compute(Computation { operation: Operation::Integer(Integer::Add, ty), .. }) if ty.bits == 64)
        {
            continue;
        }
        let (pointer, offset) = sum.sources.split_at(2);
        let stretch = (at.saturating_sub(FURTHEST)..at).rev().take_while(|place| !is_entered[place + 1]);
        let writes = |place: usize, slots: &[Slot]| earlier[place].results.iter().any(|slot| slots.contains(slot));
        let Some(place) = stretch.into_iter().find(|&place| writes(place, offset)) else { continue };
        let Instruction { op: Op::Compute(product), guard: None, sources, results, .. } = &earlier[place] else {
            continue;
        };
        let Operation::Multiply { part: Part::Wide, ty, adds: false } = product.operation else { continue };
        let is_intact = **results == *offset && !(place..at).any(|place| writes(place, sources));
        let operation = Operation::Multiply { part: Part::Wide, ty, adds: true };
        if let Some(routine) = routine(&operation).filter(|_| ty.bits == 32 && sources[1].is_constant() && is_intact) {
            sum.sources = [sources, pointer].concat().into();
            sum.op = Op::Compute(Computation { operation, routine });
            fused.push(place);
        }
    }
    let is_read = read_rows(code, rows);
    for place in fused {
        if !code[place].results.iter().any(|slot| is_read[slot.0 as usize]) {
            (code[place].op, code[place].sources, code[place].results) = (Op::Copy, [].into(), [].into());
        }
    }
}

fn read_rows(code: &mut [Instruction], rows: usize) -> Vec<bool> {
    let mut is_read = vec![false; rows];
    code.iter_mut().flat_map(reads).for_each(|slot| is_read[slot.0 as usize] = true);
    is_read
}

/// Takes the results from atomics whose results nothing reads, so that they can be put off.
pub fn drop_unread_results(code: &mut [Instruction], rows: usize) {
    let is_read = read_rows(code, rows);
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
