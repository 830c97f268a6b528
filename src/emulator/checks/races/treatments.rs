//! Settles, for each access of a kernel, how the race check sees it.

use super::hoisting::Hoisting;
use super::idioms::Idioms;
use super::polls;
use super::uses::Uses;
use crate::base::{AccessKind, Space};
use crate::emulator::code::{Instruction, Kernel, Op, Site, Strength};
use crate::emulator::decode::Probe;
use crate::ptx::{self, Provenance};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Treatment {
    Plain,
    /// A load whose uses are probed in its place.
    Probed,
    /// A store that may put back what its thread has read.
    WriteBack,
    /// A load that only decides whether an atomic at its own address is needed.
    Peek,
    /// One that only steers atomics elsewhere in its array.
    Steering,
    /// A load that a compare-and-swap validates.
    Validated,
    /// A load that tests an element which others may be marking.
    Marking,
    Volatile,
    /// An atomic, or an access with a memory order.
    Atomic,
    /// An atomic whose result nothing reads, so that its thread learns nothing.
    Blind,
    /// An atomic or a volatile load that is repeated until it gives what its thread waits for.
    Poll,
}

impl Treatment {
    /// Whether some unordered pairs with it are no errors.
    pub fn is_soft(self) -> bool {
        self > Self::WriteBack
    }

    pub fn is_atomic(self) -> bool {
        self >= Self::Atomic
    }
}

/// The treatments that follow from the PTX around an access.
#[derive(Default)]
pub struct Treatments {
    sites: FxHashMap<Site, Treatment>,
}

impl Treatments {
    /// Notes those of a function, and returns the probes that stand in for its hoisted loads.
    pub fn study(
        &mut self,
        module: &ptx::Module,
        function: u32,
        body: &ptx::Body,
        provenance: &Provenance,
    ) -> Vec<Probe> {
        let (is_kernel, uses) = (module.functions[function as usize].is_kernel, &Uses::of(body));
        let (idioms, hoisting) = (Idioms::new(module, is_kernel, body, uses, provenance), Hoisting::new(uses));
        let (polls, mut probes) = (polls::find(is_kernel, body, uses), vec![]);
        for (at, instruction) in body.instructions.iter().enumerate() {
            let space = instruction.modifiers.iter().find_map(|word| ptx::space_named(word));
            let treatment = match (instruction.opcode.as_str(), &instruction.operands[..]) {
                _ if !matches!(space, None | Some(Space::Shared | Space::Global)) => continue,
                _ if polls.contains(&at) => Treatment::Poll,
                ("ld", [_, address, ..])
                    if (instruction.is_plain_access() || instruction.has("volatile"))
                        && idioms.is_validated(at, address) =>
                {
                    Treatment::Validated
                }
                _ if !instruction.is_plain_access() => continue,
                ("st", [address, value, ..]) if idioms.writes_back(address, value) => Treatment::WriteBack,
                ("ld", [_, address, ..]) if idioms.peeks_before_atomic(at, address) => {
                    if idioms.has_atomic_at(address) { Treatment::Peek } else { Treatment::Steering }
                }
                ("ld", [_, address, ..]) if idioms.probes_marks(at, address) => Treatment::Marking,
                ("ld", _) if let Some(found) = hoisting.probes(at) => {
                    probes.extend(found);
                    Treatment::Probed
                }
                _ => continue,
            };
            self.sites.insert(Site { function, at }, treatment);
        }
        probes
    }

    /// By instruction.
    pub fn of(&self, kernel: &Kernel) -> Vec<Treatment> {
        let treatment = |instruction: &Instruction| match &instruction.op {
            Op::Memory(_) if let Some(found) = self.sites.get(&instruction.site) => *found,
            Op::Memory(op) if op.kind == AccessKind::Atomic && instruction.results.is_empty() => Treatment::Blind,
            Op::Memory(op) if op.strength == Strength::Atomic => Treatment::Atomic,
            Op::Memory(op) if op.strength == Strength::Volatile => Treatment::Volatile,
            _ => Treatment::Plain,
        };
        kernel.code.iter().map(treatment).collect()
    }
}
