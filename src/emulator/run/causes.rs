//! Puts a step's faults in order, so that the first is a cause and no consequence.

use crate::base::{Access, AccessKind, ErrorKind, Fault, Owner, Severity, SourceLine, Space};
use std::ops::Range;

/// What the unoptimised build showed of a launch.
#[derive(Default)]
pub struct Rehearsed {
    /// In order of discovery.
    pub faults: Vec<Fault>,
    pub pointers: Vec<SharedPointer>,
}

/// A named pointer through which a line reached dynamic shared memory. Offsets count from the start of that.
pub struct SharedPointer {
    pub name: String,
    pub item_bytes: u32,
    pub start: i64,
    pub line: u32,
    pub action: AccessKind,
    pub reached: Range<i64>,
}

fn line(fault: &Fault) -> Option<u32> {
    fault.witness.as_ref()?.line.as_ref().map(|line: &SourceLine| line.line)
}

fn owner(fault: &Fault) -> Option<&Owner> {
    fault.access.as_ref().map(|access| &access.owner)
}

/// Whether it is about something that the optimised build has no name for.
fn is_about_source(fault: &Fault) -> bool {
    fault.access.as_ref().is_some_and(|it| it.space == Space::Local || matches!(it.owner, Owner::Part { .. }))
}

impl Rehearsed {
    /// `found` are the optimised build's faults, in order of discovery.
    pub fn causes_first(&self, mut found: Vec<Fault>) -> Vec<Fault> {
        let mut faults: Vec<Fault> = Vec::new();
        for fault in &self.faults {
            let is_alike = |other: &Fault| (other.kind, other.severity) == (fault.kind, fault.severity);
            let has_its_line = |other: &Fault| is_alike(other) && line(other) == line(fault);
            let has_its_owner =
                |other: &Fault| is_alike(other) && owner(other).is_some() && owner(other) == owner(fault);
            if is_about_source(fault) {
                let is_row = fault.access.as_ref().is_some_and(|access| access.space == Space::Global);
                found.retain(|other| !has_its_line(other) || !is_row && matches!(owner(other), Some(Owner::Region(_))));
                faults.push(fault.clone());
            } else if let Some(twin) =
                found.iter().position(has_its_owner).or_else(|| found.iter().position(has_its_line))
            {
                faults.push(found.remove(twin));
            } else if !faults.iter().any(|known| has_its_owner(known) || has_its_line(known)) {
                faults.push(fault.clone());
            }
        }
        faults.append(&mut found);
        faults.iter_mut().for_each(|fault| self.name_pointer(fault));
        // An overrun into a neighbour's place is no race of its own.
        let overruns: Vec<_> = faults.iter().filter(|fault| fault.kind == ErrorKind::OutOfBounds).map(line).collect();
        faults.retain(|fault| {
            let other = fault.other.as_ref().and_then(|other| Some(other.line.as_ref()?.line));
            (fault.kind, fault.severity) != (ErrorKind::Race, Severity::Warning)
                || !overruns.contains(&line(fault)) && !overruns.contains(&other)
        });
        // An unwritten value that steered its thread explains an overrun after it, and a barrier or a race explains that.
        let is_direct = |fault: &Fault| fault.severity == Severity::Error && remoteness(fault) == DIRECT;
        let steered = |fault: &Fault| remoteness(fault) == UNWRITTEN && !fault.detail.is_empty();
        let is_led_astray = faults.iter().take_while(|fault| !is_direct(fault)).any(steered);
        faults.sort_by_key(|fault| {
            let rank = remoteness(fault);
            (fault.severity == Severity::Warning, if is_led_astray && rank == DIRECT { UNWRITTEN } else { rank })
        });
        faults
    }

    fn name_pointer(&self, fault: &mut Fault) {
        let (line, action) = (line(fault), fault.witness.as_ref().and_then(|witness| witness.action));
        let Some(access @ &mut Access { owner: Owner::DynamicShared { bytes, .. }, .. }) = fault.access.as_mut() else {
            return;
        };
        let is_it = |it: &&SharedPointer| {
            (Some(it.line), Some(it.action)) == (line, action) && it.reached.contains(&access.offset)
        };
        if let Some(SharedPointer { name, item_bytes, start, .. }) = self.pointers.iter().find(is_it) {
            access.owner = Owner::Pointer { name: name.clone(), item_bytes: *item_bytes, start: *start as u64, bytes };
            access.offset -= start;
        }
    }
}

const DIRECT: u8 = 0;
const UNWRITTEN: u8 = 3;

/// First what is wrong in one thread by itself, last what is often the result of other faults.
fn remoteness(fault: &Fault) -> u8 {
    match fault.kind {
        ErrorKind::Barrier => 1,
        ErrorKind::Race => 2,
        ErrorKind::Unwritten if !is_about_source(fault) => UNWRITTEN,
        _ => DIRECT,
    }
}
