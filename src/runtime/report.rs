//! A device's fault in the user's names and numbers. Both devices' faults read the same.

use super::blame::{Blame, Named};
use super::buffer::{Condition, Writer};
use super::caller::{Argument, Caller, Passed};
use super::findings::Finding;
use super::work::{Effect, Entry};
use crate::base::Result;
use crate::base::text::{count, listing};
use crate::base::{
    AccessKind, Error, ErrorKind, Fault, FaultOrigin, Owner, Severity, Snippet, SourceLine, Space, Witness,
};
use crate::compile::SourceFile;
use std::sync::Arc;

/// Something that went wrong, as data. Putting it into words may compile, so that waits until the lock is released.
pub enum Incident {
    /// `log` has the steps that were unfinished then. After a `fatal` fault, those behind it did not run.
    Fault { fault: Box<Fault>, log: Arc<[Entry]>, fatal: bool },
    /// The device had to be replaced, at the cost that the notes tell.
    Restart { cause: Option<Box<Incident>>, notes: Vec<String> },
    /// A whole program's fault, which is in words already.
    Relayed(Error),
}

impl Incident {
    pub fn finding(&self) -> Finding {
        let mut finding = Finding { error: self.describe(), address: None, meant: None, launched_at: None };
        if let Self::Fault { fault, log, .. } = self {
            let entry = culprit(fault, log);
            finding.launched_at = entry.and_then(|entry| Some(entry.caller.as_ref()?.line.clone()));
            if let Some(access) = fault.access.as_ref().filter(|access| access.space == Space::Global) {
                let region = |index: u32| Some(entry?.touches.get(index as usize)?.span.address);
                (finding.meant, finding.address) = match access.owner {
                    Owner::Region(index) => {
                        let start = region(index);
                        (start.filter(|_| !access.is_guess), start.map(|at| at.wrapping_add_signed(access.offset)))
                    }
                    Owner::Unknown => (None, Some(access.offset as u64)),
                    _ => (None, None),
                };
            }
        }
        finding
    }

    pub fn describe(&self) -> Error {
        match self {
            Self::Fault { fault, log, fatal } => describe(fault, log, !fatal),
            Self::Relayed(error) => error.clone(),
            Self::Restart { cause, notes } => {
                let unknown = || Error::new(ErrorKind::DeviceFault, "the device stopped working");
                cause.as_ref().map_or_else(unknown, |cause| cause.describe()).notes(notes.iter().cloned())
            }
        }
    }
}

/// The first incident as an error, which mentions the rest.
pub fn raise(incidents: Vec<Incident>) -> Result<()> {
    let errors = incidents.iter().map(Incident::describe);
    errors.reduce(|first, then| first.note(format!("after that: {then}"))).map_or(Ok(()), Err)
}

/// The logged step with this id, among those of replays too.
pub fn find_step(log: &[Entry], id: u64) -> Option<&Entry> {
    let replayed = log.iter().filter_map(|entry| entry.replayed.as_deref()).flatten();
    log.iter().chain(replayed.map(|work| &work.entry)).find(|entry| entry.id == id)
}

/// Of a fault that the driver reports, only the first unfinished step is known. Our own kernels do not fault.
fn culprit<'a>(fault: &Fault, log: &'a [Entry]) -> Option<&'a Entry> {
    let exact = find_step(log, fault.step);
    if fault.kind != ErrorKind::DeviceFault || exact.is_some_and(|entry| entry.caller.is_some()) {
        return exact;
    }
    let unfinished = log.iter().filter(|entry| entry.id >= fault.step);
    let inside = |entry: &'a Entry| entry.replayed.iter().flat_map(|steps| steps.iter().map(|each| &each.entry));
    unfinished.flat_map(|entry| std::iter::once(entry).chain(inside(entry))).find(|entry| entry.caller.is_some())
}

/// `went_on` says that the steps behind the fault were run.
fn describe(fault: &Fault, log: &[Entry], went_on: bool) -> Error {
    let entry = culprit(fault, log);
    let blame = fault.access.as_ref().map(|access| Blame::of(access, entry));
    let Some((entry, caller)) = entry.and_then(|entry| Some((entry, entry.caller.as_ref()?))) else {
        return outside_launch(fault, entry);
    };
    let mut error = Error::new(fault.kind, headline(fault, &caller.kernel.name, blame.as_ref()));
    for witness in fault.other.iter().chain(&fault.witness) {
        let label = label(witness, fault.kind == ErrorKind::Race);
        error = match witness.line.as_ref().and_then(|line| snippet_at(caller.kernel.code.files(), line, &label)) {
            Some(snippet) => error.snippet(snippet),
            None => error.note(label),
        };
    }
    if fault.severity == Severity::Warning {
        error = error.warning().note(format!("launched at {}", caller.line));
    } else if went_on {
        let partial = written_names(entry).map(|names| format!("; {names} may hold partial results"));
        error = error.note(format!("launched at {}{}", caller.line, partial.unwrap_or_default()));
        error = error.notes(later_launches(log, entry.id));
    }
    error = error.notes(blame.as_ref().and_then(|blame| note_on_view(fault.kind, blame, caller)));
    let witness = fault.witness.as_ref();
    error.notes(hint(fault, caller, blame.as_ref())).origin(FaultOrigin {
        kernel: caller.kernel.name.clone(),
        line: witness.and_then(|witness| Some(witness.line.as_ref()?.line)),
        thread: witness.map(|witness| witness.thread),
        block: witness.map(|witness| witness.block),
    })
}

/// The user's source at `line`, if it lies in one of their files.
pub fn snippet_at(files: &[SourceFile], line: &SourceLine, label: &str) -> Option<Snippet> {
    let file = files.iter().find(|file| file.ptx_name == line.file)?;
    let text = file.text.lines().nth(line.line.checked_sub(1)? as usize)?.trim_end().into();
    Some(Snippet { file: file.display_name.clone(), line: line.line, column: line.column, text, label: label.into() })
}

/// The arguments that a user's launch could write.
pub fn written_names(entry: &Entry) -> Option<String> {
    let arguments = entry.caller.iter().flat_map(|caller| &caller.arguments).zip(&entry.touches);
    let written = arguments.filter(|(_, touch)| touch.effect != Effect::Read && touch.span.bytes > 0);
    // The rows of a list go by the list's name.
    let mut names: Vec<_> = written.filter_map(|(argument, _)| argument.name.split('[').next()).collect();
    names.dedup();
    (!names.is_empty()).then(|| listing(&names))
}

fn later_launches(log: &[Entry], faulty: u64) -> Option<String> {
    let mut outputs = vec![];
    for entry in log.iter().filter(|entry| entry.id > faulty) {
        if let (Some(caller), Some(names)) = (&entry.caller, written_names(entry)) {
            let output = format!("{names} of {} ({})", caller.kernel.name, caller.line);
            if !outputs.contains(&output) && outputs.len() < 5 {
                outputs.push(output);
            }
        }
    }
    (!outputs.is_empty()).then(|| format!("later launches still ran, so doubt {} too", listing(&outputs)))
}

fn verb(action: Option<AccessKind>) -> &'static str {
    match action {
        Some(AccessKind::Load) => "read",
        Some(AccessKind::Store) => "wrote",
        Some(AccessKind::Atomic) => "updated",
        None => "reached",
    }
}

fn label(witness: &Witness, with_action: bool) -> String {
    let action = if with_action { format!(" {} it", verb(witness.action)) } else { String::new() };
    format!("thread {} of block {}{action}", witness.thread, witness.block)
}

fn headline(fault: &Fault, kernel: &str, blame: Option<&Blame>) -> String {
    let did = verb(fault.witness.as_ref().and_then(|witness| witness.action));
    let detail = &fault.detail;
    match (fault.kind, blame) {
        (ErrorKind::OutOfBounds, Some(blame)) => format!("{kernel} {did} {}", blame.overrun()),
        (ErrorKind::Misaligned, Some(blame)) => {
            let (bytes, element) = (blame.access.bytes, blame.spelt(blame.index()));
            format!("{kernel} {did} {bytes} bytes at once at {element}, whose address is not a multiple of {bytes}")
        }
        (ErrorKind::Race, Some(blame)) => {
            format!("{kernel} has a race on {}: nothing orders two threads' accesses", blame.spelt(blame.index()))
        }
        (ErrorKind::Unwritten, Some(blame)) => {
            format!("{kernel} used {}, which nothing has written", blame.spelt(blame.index()))
        }
        (ErrorKind::DeviceAssert, _) => format!("{kernel} failed an assertion: {detail}"),
        (ErrorKind::Unsupported, _) => format!("the emulator cannot run {kernel}: {detail}"),
        (ErrorKind::DeviceFault, _) if detail == crate::base::WATCHDOG => format!("{kernel} was stopped: {detail}"),
        (ErrorKind::DeviceFault, _) if fault.witness.is_none() => format!("{kernel} crashed the device: {detail}"),
        _ => format!("{kernel} failed: {detail}"),
    }
}

/// The usual cause, where the fault has one.
fn hint(fault: &Fault, caller: &Caller, blame: Option<&Blame>) -> Option<String> {
    let same_block = fault.witness.as_ref().map(|one| one.block) == fault.other.as_ref().map(|other| other.block);
    Some(match (fault.kind, blame) {
        (ErrorKind::OutOfBounds, Some(blame)) => return overrun_hint(blame, caller.threads),
        (ErrorKind::Misaligned, _) => "a float4 or another wide type must start at a multiple of its size".into(),
        (ErrorKind::Race, _) if !fault.detail.is_empty() => fault.detail.clone(),
        (ErrorKind::Race, Some(blame)) if same_block && blame.access.space == Space::Shared => {
            "is a __syncthreads() missing between the two, or a __syncwarp() within one warp?".into()
        }
        (ErrorKind::Race, _) if same_block => {
            "use an atomic such as atomicAdd, or put a __syncthreads() between".into()
        }
        (ErrorKind::Race, _) => "blocks run in any order: use an atomic such as atomicAdd, or a second launch".into(),
        (ErrorKind::Unwritten, Some(blame)) if blame.access.space == Space::Shared => {
            "shared memory starts out undefined: is a store missing, or a __syncthreads() after it?".into()
        }
        (ErrorKind::Unwritten, _) => caller.kernel.code.advice_on_unwritten().into(),
        (ErrorKind::Unsupported, _) => "a GPU runs it: --device gpu".into(),
        (ErrorKind::DeviceFault, _) if fault.detail == crate::base::WATCHDOG => {
            "unless it is endless, split its work into shorter launches, or use a GPU with no display".into()
        }
        (ErrorKind::DeviceFault, _) if fault.witness.is_none() => {
            "a checked launch, or sanitize(|| …), can name the thread and the line".into()
        }
        _ => return None,
    })
}

/// What the user must know of an argument that was not a whole array, to make sense of a fault in it.
fn note_on_view(kind: ErrorKind, blame: &Blame, caller: &Caller) -> Option<String> {
    let Owner::Region(index) = blame.access.owner else { return None };
    let Argument { name, passed, .. } = caller.arguments.get(index as usize)?;
    Some(match (passed, kind) {
        (Passed::Pointer { item: item @ 1.. }, _) => {
            format!("indices count from the start of the whole array, and {name} points to its element {item}")
        }
        (Passed::Part, ErrorKind::OutOfBounds) => {
            format!("{name} is a view of a part of an array: with pointer(view) the kernel may reach all of that")
        }
        (Passed::Packed, ErrorKind::OutOfBounds) => {
            format!(
                "{name} is a dense copy of a strided view: pointer(view) passes it where it lies, with view.strides"
            )
        }
        _ => return None,
    })
}

fn overrun_hint(blame: &Blame, threads: u64) -> Option<String> {
    let (index, length) = (blame.first_index_outside(), blame.length());
    Some(match blame.access.owner {
        Owner::DynamicShared { bytes, .. } => {
            format!("the launch gave it {}: set that in k<<<grid, block, bytes>>>", count(bytes, "byte"))
        }
        _ if !blame.is_near_named_memory() => return None,
        _ if index < 0 => "the index is negative: does a thread at the edge look before the start?".into(),
        Owner::Region(_) if threads > length && (index as u64) < threads => {
            format!("{} cover {}: is a bounds check missing?", count(threads, "thread"), count(length, "element"))
        }
        _ if index as u64 == length => "that is one past the end: should a <= be a <?".into(),
        _ => return None,
    })
}

/// A fault of a download or of one of our own kernels. All but a use of unwritten memory are our fault.
fn outside_launch(fault: &Fault, entry: Option<&Entry>) -> Error {
    let (ErrorKind::Unwritten, Some(access)) = (fault.kind, &fault.access) else {
        let blame = fault.access.as_ref().map(|access| Blame::of(access, entry));
        return Error::new(fault.kind, headline(fault, "an array operation", blame.as_ref()));
    };
    let blame = Blame::of(access, entry);
    let touch = match blame.access.owner {
        Owner::Region(index) => entry.and_then(|entry| entry.touches.get(index as usize)),
        _ => None,
    };
    let condition = touch.and_then(|touch| Some(touch.buffer.upgrade()?.condition().clone()));
    let address = touch.map_or(0, |touch| touch.span.address.wrapping_add_signed(blame.access.offset));
    match condition {
        Some(Condition::WrittenBy(writer)) if (writer.span.address..writer.span.end()).contains(&address) => {
            left_unwritten(&writer, address)
        }
        _ => Error::new(ErrorKind::Unwritten, "an array was read where nothing has written it")
            .note("`empty` leaves an array unwritten, and `zeros` does not"),
    }
}

fn left_unwritten(Writer { caller, argument, span }: &Writer, address: u64) -> Error {
    let item_bytes = u64::from(argument.item_bytes.max(1));
    let (index, length) = ((address - span.address) / item_bytes, span.bytes / item_bytes);
    let too_few = (caller.threads < length && index >= caller.threads).then(|| {
        let (threads, elements) = (count(caller.threads, "thread"), count(length, "element"));
        format!("{threads} ran for {elements}: does the grid round down? cdiv(n, block) rounds up")
    });
    let (name, element) = (&argument.name, Named::of(argument).spell(index as i64));
    Error::new(ErrorKind::Unwritten, format!("{element} was read, but nothing has written it"))
        .note(format!("{name} came from `empty`, and went to {} at {}", caller.kernel.name, caller.line))
        .notes(too_few)
}
