//! Proves that guards cannot miss in one launch, so that it can do without them.
//!
//! It is an abstract interpretation of the kernel, with the launch's own sizes and parameters. Each register holds a
//! linear form of the thread's indices, the loops' counters and other unknowns. Branches add linear facts, and a linear
//! program bounds each address. Whatever is loaded from memory, or is not understood, may have any value.

mod algebra;
mod arithmetic;
mod claim;
mod flow;
mod form;
mod loops;
mod machine;
mod simplex;
mod slice;
mod walk;

use super::Bounds;
use super::plan::{self, Check};
use crate::base::{Dim3, Space};
use crate::ptx::{Function, Module};
use algebra::Referent;
use machine::Machine;
use slice::Slice;
use smallvec::SmallVec;
use std::ops::Range;
use walk::{Visit, Walk};

/// Where arrays may lie. A pointer to anywhere else counts as a number.
const ADDRESSES: Range<u64> = 1 << 20..1 << 60;

/// A proof is given up at this effort, which keeps it to a fraction of the driver's time to compile the kernel.
const BASIC_EFFORT: u64 = 300_000;
const EFFORT_FOR_EACH_INSTRUCTION: u64 = 400;

const LEAST_EFFORT: u64 = 100;

pub struct Prover {
    checks: Vec<Check>,
    slice: Slice,
    most_effort: u64,
}

/// All that a proof knows of a launch. Launches that differ only in other ways, as in where their arrays lie, share it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Situation {
    grid: [u32; 3],
    block: [u32; 3],
    cluster: [u32; 3],
    dynamic_smem: u32,
    params: SmallVec<[Param; 8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Param {
    Number(u64),
    /// It points `offset` bytes into an array of so many `bytes`, whose address ends in `low_byte`.
    Pointer {
        offset: i64,
        bytes: u64,
        low_byte: u8,
    },
}

pub struct Proof {
    /// The kernel's guards that may miss, by their numbers.
    pub needed: Vec<u32>,
    /// About how often the launch's threads would have run the others, in all.
    pub saving: f64,
    /// What the proof took, in units of some tens of nanoseconds.
    pub effort: u64,
}

impl Prover {
    /// `None` for code that it cannot follow.
    pub fn new(module: &Module, kernel: &Function) -> Option<Self> {
        let body = kernel.body.as_ref()?;
        let checks = plan::checks(module, kernel, body);
        let most_effort = BASIC_EFFORT + EFFORT_FOR_EACH_INSTRUCTION * body.instructions.len() as u64;
        Some(Self { slice: Slice::of(module, kernel, body, &checks)?, checks, most_effort })
    }

    /// How many guards the kernel's own code has.
    pub fn guards(&self) -> usize {
        self.checks.len()
    }

    /// `array_at` gives the addresses of the array whose pointer is at an offset of `params`. `None` if those are short.
    pub fn situation(
        &self,
        [grid, block, cluster]: [Dim3; 3],
        dynamic_smem: u32,
        params: &[u8],
        array_at: impl Fn(u32) -> Option<Range<u64>>,
    ) -> Option<Situation> {
        let read = |&(offset, bytes): &(u32, u32)| {
            let field = params.get(offset as usize..)?.get(..bytes as usize)?;
            let value = field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            let array = (bytes == 8).then(|| array_at(offset)).flatten().filter(|it| ADDRESSES.contains(&it.start));
            Some(array.map_or(Param::Number(value), |Range { start, end }| Param::Pointer {
                offset: value.wrapping_sub(start) as i64,
                bytes: end - start,
                low_byte: start as u8,
            }))
        };
        let params = self.slice.params.iter().map(read).collect::<Option<_>>()?;
        Some(Situation { grid: grid.0, block: block.0, cluster: cluster.0, dynamic_smem, params })
    }

    pub fn prove(&self, situation: &Situation) -> Proof {
        let Some(mut walk) = Walk::run(Machine::new(&self.slice, situation), &self.checks, self.most_effort) else {
            return Proof { needed: (0..self.checks.len() as u32).collect(), saving: 0.0, effort: self.most_effort };
        };
        let (mut needed, mut turns) = (vec![], 0.0);
        for (index, (check, visit)) in (0..).zip(self.checks.iter().zip(std::mem::take(&mut walk.visits))) {
            let Some(visit) = visit else { continue };
            if walk.has_effort_left() && passes(&mut walk.machine, check, &visit) {
                turns += visit.turns;
            } else {
                needed.push(index);
            }
        }
        let threads: f64 = situation.grid.iter().chain(&situation.block).map(|&side| f64::from(side)).product();
        Proof { needed, saving: turns * threads, effort: LEAST_EFFORT + walk.machine.algebra.effort() }
    }
}

fn passes(machine: &mut Machine, check: &Check, Visit { address, bits, facts, .. }: &Visit) -> bool {
    let (align, space) = (i128::from(check.access.align), check.access.space);
    let is_aligned = address.stride() % align == 0 && address.constant % align == 0;
    if !is_aligned || check.bounds.is_empty() {
        return is_aligned;
    }
    let Some(referent) = machine.algebra.referent(address) else { return false };
    let (bounds, bytes, is_in_space) = match referent {
        Referent::Argument(index) => {
            let Param::Pointer { bytes, .. } = machine.situation.params[index] else { return false };
            (Bounds::Argument(machine.slice.params[index].0), bytes, matches!(space, Space::Global | Space::Generic))
        }
        Referent::Variable { index, is_generic } => {
            let it = &machine.slice.variables[index];
            let dynamic = (it.space == Space::Shared).then_some(machine.situation.dynamic_smem.into());
            let is_in_space = if space == Space::Generic {
                is_generic
            } else {
                space == it.space && is_generic == (space == Space::Global)
            };
            let bounds = Bounds::Variable { name: it.name.clone(), space: it.space, bytes: it.bytes };
            (bounds, it.bytes.or(dynamic).unwrap_or(0), is_in_space)
        }
    };
    let is_allowed =
        check.bounds.contains(&bounds) || matches!(check.bounds[..], [Bounds::Reachable | Bounds::AllShared]);
    let (offset, last) =
        ((address - &machine.start(referent)).wrapped(*bits), i128::from(bytes) - i128::from(check.extent()));
    is_in_space && is_allowed && machine.algebra.is_within(&offset, [0, last], facts)
}
