//! A device's fault in the user's names and numbers. Both devices' faults read the same.

use super::blame::{Blame, Named};
use super::buffer::{Condition, Writer};
use super::caller::{Argument, Caller, Passed};
use super::findings::Finding;
use super::hints;
use super::work::{Effect, Entry};
use crate::base::Result;
use crate::base::text::listing;
use crate::base::{
    AccessKind, Error, ErrorKind, Fault, FaultOrigin, Owner, ScriptLine, Severity, Snippet, SourceLine, Space, Witness,
};
use crate::compile::SourceFile;
use std::sync::Arc;

/// Something that went wrong, as data. It is put into words once the lock is released.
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
        let (error, verb, (address, meant, element, launched_at)) = (self.describe(), verb(None), Default::default());
        let mut finding = Finding { error, address, meant, verb, element, launched_at };
        if let Self::Fault { fault, log, .. } = self {
            let entry = culprit(fault, log);
            finding.launched_at = entry.and_then(|entry| Some(entry.caller.as_ref()?.line.clone()));
            if let Some(access) = fault.access.as_ref().filter(|access| access.space == Space::Global) {
                let blame = Blame::of(access, entry);
                finding.verb = self::verb(fault.witness.as_ref().and_then(|witness| witness.action));
                finding.element = blame.spelt(blame.first_index_outside());
                let region = |index: u32| Some(entry?.touches.get(index as usize)?.span.address);
                (finding.meant, finding.address) = match access.owner {
                    Owner::Region(index) => {
                        let start = region(index);
                        (start, start.map(|at| at.wrapping_add_signed(access.offset)))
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

/// What a device that had to be ended had posted: the fault that it had `found`, and where its threads stood.
pub fn last_words(found: &[Fault], whereabouts: &[Fault], log: &[Entry], finished: u64) -> Vec<String> {
    let mut notes: Vec<_> = found.iter().map(|fault| format!("before that: {}", describe(fault, log, false))).collect();
    let running = log.iter().find(|entry| entry.id > finished).and_then(|entry| entry.caller.as_ref());
    for Fault { witness, detail, .. } in whereabouts {
        let shown = witness.as_ref().zip(running).and_then(|(witness, caller)| {
            let Snippet { file, line, text, .. } = snippet_at(caller.kernel.code.files(), witness.line.as_ref()?, "")?;
            let line = ScriptLine { source: file.as_deref().map(Into::into), line };
            Some(format!("{} {detail} at {line}: {}", label(witness, false), text.trim()))
        });
        notes.extend(shown);
    }
    notes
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
        let calls = witness.line.iter().flat_map(|line| line.chain().skip(1));
        error = calls
            .filter_map(|call| snippet_at(caller.kernel.code.files(), call, "called from here"))
            .fold(error, Error::snippet);
    }
    if fault.severity == Severity::Warning {
        error = error.warning().note(format!("launched at {}", caller.line));
    } else if went_on {
        let partial = written_names(entry).map(|names| format!("; {names} may hold partial results"));
        error = error.note(format!("launched at {}{}", caller.line, partial.unwrap_or_default()));
        error = error.notes(later_launches(log, entry.id));
    }
    error = error.notes(blame.as_ref().and_then(|blame| note_on_view(fault.kind, blame, caller)));
    error = error.notes(blame.as_ref().and_then(|blame| blame.in_shape(fault.kind, caller)));
    error = error.notes(
        (fault.kind == ErrorKind::Unwritten && !fault.detail.is_empty()).then(|| format!("the value {}", fault.detail)),
    );
    // Zeros would only hide the gaps that an earlier launch left.
    let is_earlier = |(writer, _): &(Writer, _)| {
        !Arc::ptr_eq(&writer.caller.kernel, &caller.kernel) || writer.caller.line != caller.line
    };
    let advice =
        match blame.as_ref().filter(|_| fault.kind == ErrorKind::Unwritten).and_then(|blame| writer_of(blame, entry)) {
            Some(gap) if is_earlier(&gap) => hints::gap(&gap.0, gap.1),
            _ => hints::of(fault, caller, blame.as_ref()).into_iter().collect(),
        };
    let witness = fault.witness.as_ref();
    error.notes(advice).origin(FaultOrigin {
        kernel: caller.kernel.name.clone(),
        line: witness.and_then(|witness| Some(witness.line.as_ref()?.line)),
        thread: witness.map(|witness| witness.thread),
        block: witness.map(|witness| witness.block),
    })
}

/// The user's source at `line`, if it lies in one of their files.
pub fn snippet_at(files: &[SourceFile], line: &SourceLine, label: &str) -> Option<Snippet> {
    files.iter().find(|file| file.ptx_name == line.file)?.snippet(line, label)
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
    match witness.is_anonymous {
        true => format!("a thread of an earlier block{action}"),
        false => format!("thread {} of block {}{action}", witness.thread, witness.block),
    }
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
        (ErrorKind::Race, None) if fault.severity == Severity::Warning => format!("{kernel} has a race: {detail}"),
        (ErrorKind::Unwritten, Some(blame)) => {
            format!("{kernel} used {}, which nothing has written", blame.spelt_to_the_member())
        }
        (ErrorKind::DivisionByZero, _) => format!("{kernel} divided an integer by zero"),
        (ErrorKind::Undefined, _) => format!("{kernel} {detail}"),
        (ErrorKind::Barrier, _) if fault.severity == Severity::Warning => format!("{kernel} {detail}"),
        (ErrorKind::DeviceAssert, _) => format!("{kernel} failed an assertion: {detail}"),
        (ErrorKind::Unsupported, _) => format!("the emulator cannot run {kernel}: {detail}"),
        (ErrorKind::DeviceFault, _) if detail == crate::base::WATCHDOG => format!("{kernel} was stopped: {detail}"),
        (ErrorKind::DeviceFault, _) if fault.witness.is_none() => format!("{kernel} crashed the device: {detail}"),
        _ => format!("{kernel} failed: {detail}"),
    }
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

/// A fault of a download or of one of our own kernels. All but a use of unwritten memory are our fault.
fn outside_launch(fault: &Fault, entry: Option<&Entry>) -> Error {
    let (ErrorKind::Unwritten, Some(access)) = (fault.kind, &fault.access) else {
        let blame = fault.access.as_ref().map(|access| Blame::of(access, entry));
        return Error::new(fault.kind, headline(fault, "an array operation", blame.as_ref()));
    };
    let Some((writer, index)) = entry.and_then(|entry| writer_of(&Blame::of(access, Some(entry)), entry)) else {
        return Error::new(ErrorKind::Unwritten, "an array was read where nothing has written it")
            .note("`empty` leaves an array unwritten, and `unwritten(a)` shows where");
    };
    let Writer { argument, .. } = &writer;
    let element = match index {
        Some(index) => argument.in_shape(index).unwrap_or_else(|| Named::of(argument).spell(index as i64)),
        None => format!("an element of {}", argument.name),
    };
    Error::new(ErrorKind::Unwritten, format!("{element} was read, but nothing has written it"))
        .notes(hints::gap(&writer, index))
}

/// The launch that left a gap where an access fell, and the index there unless the array has been copied since.
fn writer_of(blame: &Blame, entry: &Entry) -> Option<(Writer, Option<u64>)> {
    let Owner::Region(region) = blame.access.owner else { return None };
    let touch = entry.touches.get(region as usize)?;
    let address = touch.span.address.wrapping_add_signed(blame.access.offset);
    let Condition::WrittenBy(writer) = touch.buffer.upgrade()?.condition().clone() else { return None };
    let index = (!writer.is_copied && writer.span.contains(address))
        .then(|| (address - writer.span.address) / u64::from(writer.argument.item_bytes.max(1)));
    (index.is_some() || writer.is_copied).then_some((*writer, index))
}
