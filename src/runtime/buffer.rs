//! A piece of device memory, and what is known of its contents.

use super::caller::{Argument, Caller};
use super::pool::Block;
use crate::base::{Error, ErrorKind, Result, ScriptLine};
use crate::device::Span;
use parking_lot::{Mutex, MutexGuard};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// A shared handle. The memory is freed with the last one, and work that is queued may still use it.
#[derive(Clone)]
pub struct Buffer(Arc<Allocation>);

#[derive(Clone)]
pub(super) struct WeakBuffer(Weak<Allocation>);

struct Allocation {
    span: Span,
    serial: u64,
    condition: Mutex<Condition>,
    last_launch: Mutex<Option<LastLaunch>>,
    origin: Origin,
}

/// The latest of the user's launches that could write a buffer.
#[derive(Clone)]
pub struct LastLaunch {
    pub line: ScriptLine,
    pub parameter: Arc<str>,
}

/// What happens to a buffer's memory when its last handle goes.
#[expect(dead_code, reason = "the fields are there to be dropped")]
pub(super) enum Origin {
    Pool(Block),
    Recording(Loan),
    Elsewhere,
}

/// The memory of a recording's temporaries. It is reused within the recording, and by nothing else while that lives.
#[derive(Clone, Default)]
pub(super) struct Lender(Arc<Mutex<Vec<Buffer>>>);

pub(super) struct Loan {
    block: Buffer,
    lender: Lender,
}

impl Lender {
    pub fn lend(&self, bytes: u64, allocate: impl FnOnce() -> Result<Buffer>) -> Result<Buffer> {
        let spare = self.0.lock().extract_if(.., |block| block.bytes() == bytes).next();
        let block = spare.map_or_else(allocate, Ok)?;
        Ok(Buffer::new(block.span(), Origin::Recording(Loan { block, lender: self.clone() })))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lender.0.lock().push(self.block.clone());
    }
}

#[derive(Clone, Default)]
pub(super) enum Condition {
    #[default]
    Sound,
    /// Nothing has touched it since it was filled with this pattern, of this width.
    Blank(u32, u8),
    /// It was blank before this launch had it, which may have left gaps.
    WrittenBy(Box<Writer>),
    Lost(Arc<str>),
}

#[derive(Clone)]
pub(super) struct Writer {
    pub caller: Caller,
    pub argument: Argument,
    pub span: Span,
    /// The byte that the buffer was filled with.
    pub filler: u8,
    /// The buffer only holds elements of the one that was written, in places that are not known.
    pub is_copied: bool,
}

impl Writer {
    /// The filler and the size of an element, unless a value is too likely to be the same by chance.
    pub fn telling_filler(&self) -> Option<(u8, usize)> {
        let width = self.argument.item_bytes as usize;
        let is_telling = self.filler == 0xFF && width >= 2 || self.filler != 0 && width >= 4;
        (is_telling && width.is_power_of_two()).then_some((self.filler, width.min(8)))
    }
}

static SERIAL: AtomicU64 = AtomicU64::new(0);

/// Buffers made from now on have at least this serial number.
pub(super) fn next_serial() -> u64 {
    SERIAL.load(Relaxed)
}

impl Buffer {
    pub(super) fn new(span: Span, origin: Origin) -> Self {
        let serial = SERIAL.fetch_add(1, Relaxed);
        Self(Arc::new(Allocation { span, serial, condition: Mutex::default(), last_launch: Mutex::default(), origin }))
    }

    /// No bytes, at address 0.
    pub fn null() -> Self {
        Self::foreign(Span::default())
    }

    /// Memory that the runtime did not allocate, and will not free.
    pub fn foreign(span: Span) -> Self {
        Self::new(span, Origin::Elsewhere)
    }

    pub fn address(&self) -> u64 {
        self.0.span.address
    }

    pub fn bytes(&self) -> u64 {
        self.0.span.bytes
    }

    pub fn span(&self) -> Span {
        self.0.span
    }

    /// Unlike its address, never used again.
    pub fn serial(&self) -> u64 {
        self.0.serial
    }

    /// Using it raises `lost` with `reason`, such as "its computation was cut off", until all of it is overwritten.
    pub fn mark_lost(&self, reason: impl Into<Arc<str>>) {
        *self.condition() = Condition::Lost(reason.into());
    }

    pub fn check_not_lost(&self) -> Result<()> {
        self.loss().map_or(Ok(()), |reason| Err(lost(&reason)))
    }

    pub fn last_launch(&self) -> Option<LastLaunch> {
        self.0.last_launch.lock().clone()
    }

    pub(super) fn note_launch(&self, line: &ScriptLine, parameter: &Arc<str>) {
        let mut last = self.0.last_launch.lock();
        if last.as_ref().is_none_or(|last| last.line != *line || last.parameter != *parameter) {
            *last = Some(LastLaunch { line: line.clone(), parameter: parameter.clone() });
        }
    }

    pub(super) fn is_on_loan(&self) -> bool {
        matches!(self.0.origin, Origin::Recording(_))
    }

    pub(super) fn loss(&self) -> Option<Arc<str>> {
        if let Condition::Lost(reason) = &*self.condition() { Some(reason.clone()) } else { None }
    }

    pub(super) fn condition(&self) -> MutexGuard<'_, Condition> {
        self.0.condition.lock()
    }

    pub(super) fn downgrade(&self) -> WeakBuffer {
        WeakBuffer(Arc::downgrade(&self.0))
    }
}

pub(super) fn lost(reason: &str) -> Error {
    Error::new(ErrorKind::Lost, format!("this array has no values: {reason}")).note("compute it again")
}

impl WeakBuffer {
    pub fn upgrade(&self) -> Option<Buffer> {
        self.0.upgrade().map(Buffer)
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.span.fmt(f)
    }
}
