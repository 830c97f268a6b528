//! Which guards a function needs, and where.

use super::access::{Access, accesses};
use super::alignment::Alignment;
use super::{Bounds, Touch};
use crate::base::{AccessKind, Space};
use crate::ptx::{Body, Function, Instruction, Module, Operand, Provenance, Root, Variable};
use rustc_hash::FxHashSet;

/// The driver's time to load a function grows faster than its guards do. Past this many, accesses share a guard across
/// plain stores too, so a thread that is stopped may not have made the stores just ahead of its fault.
const MANY_CHECKS: usize = 128;

/// How many earlier checks an access may try to share.
const MOST_OPEN: usize = 64;

/// One test, for one or more accesses at constant distances from the same register.
pub struct Check {
    /// The instruction that it precedes.
    pub before: usize,
    /// The first access, with the lowest offset among them.
    pub access: Access,
    /// The accesses must lie within any one of these. With none, only their alignment is tested.
    pub bounds: Vec<Bounds>,
    /// False if the accesses are aligned whenever their array is.
    pub tests_alignment: bool,
    /// In program order, with offsets from that of `access`.
    pub touches: Vec<Touch>,
}

impl Check {
    /// From the first byte touched to the last.
    pub fn extent(&self) -> u64 {
        self.touches.iter().map(|touch| touch.offset + u64::from(touch.bytes)).max().unwrap_or(0)
    }

    fn can_cover(&self, access: &Access) -> bool {
        let own = &self.access;
        is_unconditional(access)
            && (&own.base, own.space, own.align) == (&access.base, access.space, access.align)
            && own.offset.abs_diff(access.offset).is_multiple_of(own.align.into())
            && own.offset.abs_diff(access.offset) < 1 << 28
    }

    fn cover(&mut self, access: &Access, instruction: &Instruction) {
        let lowest = self.access.offset.min(access.offset);
        for touch in &mut self.touches {
            touch.offset += self.access.offset.abs_diff(lowest);
        }
        self.access.offset = lowest;
        let (offset, line) = (access.offset.abs_diff(lowest), instruction.line.clone());
        self.touches.push(Touch { kind: access.kind, offset, bytes: access.bytes, line });
    }
}

fn is_unconditional(access: &Access) -> bool {
    access.conditions.is_empty() && access.scaled.is_none()
}

/// Accesses share a check as long as nothing between them could skip the later one, or leave a result behind.
/// That keeps unrolled loops cheap, and leaves the driver free to merge neighbouring loads.
pub fn checks(module: &Module, function: &Function, body: &Body) -> Vec<Check> {
    let scope = Scope { module, body, provenance: Provenance::of(function, body) };
    let alignment = Alignment::of(module, body, &scope.provenance);
    let branch_targets: FxHashSet<usize> = body.instructions.iter().flat_map(Instruction::labels).collect();
    let mut checks: Vec<Check> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    for (position, instruction) in body.instructions.iter().enumerate() {
        if branch_targets.contains(&position) {
            open.clear();
        }
        let accesses = accesses(instruction, body);
        for access in accesses.iter().filter(|access| !scope.is_plainly_right(access)) {
            let index = open.iter().copied().find(|&index| checks[index].can_cover(access)).unwrap_or_else(|| {
                open.extend(is_unconditional(access).then_some(checks.len()));
                let bounds = scope.bounds(access, instruction);
                let (access, tests_alignment) = (access.clone(), !alignment.holds_for(access, &bounds));
                checks.push(Check { before: position, access, bounds, tests_alignment, touches: Vec::new() });
                checks.len() - 1
            });
            checks[index].cover(access, instruction);
        }
        let may_be_skipped = checks.len() > MANY_CHECKS && instruction.is_plain_access();
        if transfers_control(instruction) || accesses.iter().any(leaves_a_result) && !may_be_skipped {
            open.clear();
        }
        open.drain(..open.len().saturating_sub(MOST_OPEN));
        for written in instruction.destinations().flatten() {
            open.retain(|&index| checks[index].access.base != Operand::Register(written));
        }
    }
    checks.retain(|check| !check.bounds.is_empty() || check.tests_alignment);
    checks
}

fn transfers_control(instruction: &Instruction) -> bool {
    instruction.ends_block() || ["call", "trap", "bar", "barrier", "mbarrier"].contains(&instruction.opcode.as_str())
}

fn leaves_a_result(access: &Access) -> bool {
    access.kind != AccessKind::Load && !matches!(access.space, Space::Shared | Space::Local)
}

struct Scope<'a> {
    module: &'a Module,
    body: &'a Body,
    provenance: Provenance,
}

impl Scope<'_> {
    /// Whether it is at a fixed, fitting place in a variable.
    fn is_plainly_right(&self, access: &Access) -> bool {
        let (Operand::Symbol(symbol, 0), None) = (&access.base, &access.scaled) else { return false };
        let fits = |variable: &Variable| {
            let offset = u64::try_from(access.offset).ok().filter(|offset| offset.is_multiple_of(access.align.into()));
            offset.zip(variable.bytes).is_some_and(|(offset, bytes)| offset + u64::from(access.bytes) <= bytes)
        };
        self.module.variable(self.body, *symbol).is_none_or(fits)
    }

    fn bounds(&self, access: &Access, instruction: &Instruction) -> Vec<Bounds> {
        let roots = self.provenance.roots(&access.base);
        let known: Option<Vec<Bounds>> = roots.iter().map(|root| self.bounds_of(*root, access.space)).collect();
        match (known, access.space) {
            (Some(known), _) if !known.is_empty() => known,
            (_, Space::Generic | Space::Global) => vec![Bounds::Reachable],
            // A cluster's address may be in another block's memory.
            (_, Space::Shared) if !instruction.has("shared::cluster") => vec![Bounds::AllShared],
            _ => Vec::new(),
        }
    }

    fn bounds_of(&self, root: Root, accessed: Space) -> Option<Bounds> {
        let (bounds, space) = match root {
            Root::Param(offset) => (Bounds::Argument(offset), Space::Global),
            Root::Variable(symbol) => {
                let Variable { name, space, bytes, .. } = self.module.variable(self.body, symbol)?;
                let is_sized = bytes.is_some() || *space == Space::Shared;
                (is_sized.then(|| Bounds::Variable { name: name.clone(), space: *space, bytes: *bytes })?, *space)
            }
        };
        (space != Space::Param && [space, Space::Generic].contains(&accessed)).then_some(bounds)
    }
}
