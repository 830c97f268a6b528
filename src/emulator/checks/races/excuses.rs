//! Settles, for each access of a kernel, how the race check sees it.

use super::hoisting::Hoisting;
use super::idioms::{Idioms, PEEKED_AT};
use super::uses::Uses;
use crate::base::{AccessKind, Space};
use crate::emulator::code::{Instruction, Kernel, Op, Site, Strength};
use crate::emulator::decode::Probe;
use crate::ptx::{self, Provenance};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Plain,
    /// A load that cannot do harm, or whose uses are probed in its place.
    Excused,
    /// A store that counts only where it changes memory, since it may put back what its thread has read.
    WriteBack,
    Volatile,
    /// An atomic, an access with a memory order, or the plain load that decides whether an atomic is needed.
    Atomic,
    /// An atomic whose result nothing reads, so that its thread learns nothing.
    Blind,
    /// A compare-and-swap, which is there to validate what a plain load has read.
    Validating,
}

impl Treatment {
    /// Whether other threads see it without a fence.
    pub fn is_strong(self) -> bool {
        !matches!(self, Self::Plain | Self::Excused | Self::WriteBack)
    }
}

/// The treatments that follow from the PTX around an access.
#[derive(Default)]
pub struct Excuses {
    sites: FxHashMap<Site, Treatment>,
}

impl Excuses {
    /// Notes a function's excuses, and returns the probes that stand in for its hoisted loads.
    pub fn study(
        &mut self,
        module: &ptx::Module,
        function: u32,
        body: &ptx::Body,
        provenance: &Provenance,
    ) -> Vec<Probe> {
        let (is_kernel, uses) = (module.functions[function as usize].is_kernel, &Uses::of(body));
        let (idioms, hoisting) = (Idioms::new(is_kernel, body, uses, provenance), Hoisting::new(uses));
        let mut probes = vec![];
        for (at, instruction) in body.instructions.iter().enumerate() {
            let space = instruction.modifiers.iter().find_map(|word| ptx::space_named(word));
            let is_plain = instruction.is_plain_access() && matches!(space, None | Some(Space::Shared | Space::Global));
            // Without optimisation an atomic is a function of its own, so no load can be seen to peek before it.
            let is_apart = !is_kernel && instruction.line.is_none();
            let validates = || instruction.has("cas") || is_apart && PEEKED_AT.iter().any(|word| instruction.has(word));
            let treatment = match (instruction.opcode.as_str(), &instruction.operands[..]) {
                ("atom" | "red", _) if validates() => Treatment::Validating,
                _ if !is_plain => continue,
                ("st", [address, value, ..]) if idioms.writes_back(address, value) => Treatment::WriteBack,
                ("ld", [_, address, ..]) if idioms.peeks_before_atomic(at, address) => Treatment::Atomic,
                ("ld", [_, address, ..]) if idioms.probes_marks(at, address) => Treatment::Excused,
                ("ld", _) if let Some(found) = hoisting.probes(at) => {
                    probes.extend(found);
                    Treatment::Excused
                }
                _ => continue,
            };
            self.sites.insert(Site { function, at }, treatment);
        }
        probes
    }

    /// By instruction.
    pub fn treatments(&self, kernel: &Kernel) -> Vec<Treatment> {
        let treatment = |instruction: &Instruction| match &instruction.op {
            Op::Memory(_) if let Some(excuse) = self.sites.get(&instruction.site) => *excuse,
            Op::Memory(op) if op.kind == AccessKind::Atomic && instruction.results.is_empty() => Treatment::Blind,
            Op::Memory(op) if op.strength == Strength::Atomic => Treatment::Atomic,
            Op::Memory(op) if op.strength == Strength::Volatile => Treatment::Volatile,
            _ => Treatment::Plain,
        };
        kernel.code.iter().map(treatment).collect()
    }
}
