//! Getting memory from the device, and handing it back.

use super::pool::{Pool, is_large};
use super::recording::Loan;
use super::stream::Stream;
use super::{Buffer, Runtime, State};
use crate::base::text::byte_size;
use crate::base::{Error, ErrorKind, Result};
use crate::device::{DeviceInfo, PAGE, Span};
use parking_lot::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Large free slabs go back to the device once none has been freed for this long.
const QUIET: Duration = Duration::from_secs(1);
const SLAB_WORTH_RETURNING: u64 = 16 << 20;

/// Free slabs are kept for reuse up to the size of what is in use, or this part of the device's memory if that is more.
const CACHE_SHARE: u64 = 4;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryInfo {
    /// By this session's arrays.
    pub used: u64,
    pub free: u64,
    pub total: u64,
}

/// What happens to a buffer's memory when its last handle goes.
#[expect(dead_code, reason = "the fields are there to be dropped")]
pub enum Origin {
    Pool(Block),
    Recording(Loan),
    Elsewhere,
}

pub struct Block {
    span: Span,
    shared: Arc<Shared>,
}

struct Shared {
    pool: Mutex<Pool>,
    freed_large: SyncSender<()>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.shared.pool.lock().put_back(self.span);
        if is_large(self.span.bytes) {
            let _ = self.shared.freed_large.try_send(());
        }
    }
}

pub struct Heap {
    shared: Arc<Shared>,
    arena: Option<Span>,
    device_name: String,
    total: u64,
}

impl Heap {
    pub(super) fn new(info: &DeviceInfo, state: Weak<Mutex<State>>) -> Self {
        let (freed_large, signals) = sync_channel(1);
        // Without this thread memory merely stays cached.
        let _ = std::thread::Builder::new().spawn(move || return_idle_memory(&signals, &state));
        let shared = Arc::new(Shared { pool: Mutex::default(), freed_large });
        Self { shared, arena: None, device_name: info.name.clone(), total: info.total_memory }
    }

    pub(super) fn allocate(&mut self, stream: &mut Stream, bytes: u64) -> Result<Buffer> {
        if bytes == 0 {
            return Ok(Buffer::null());
        }
        loop {
            if let Some(address) = (bytes <= self.total).then(|| self.shared.pool.lock().take(bytes)).flatten() {
                let span = Span { address, bytes };
                let buffer = Buffer::new(span, Origin::Pool(Block { span, shared: self.shared.clone() }));
                stream.track(&buffer);
                return Ok(buffer);
            }
            if bytes > self.total || !stream.retrying(|stream| self.grow(stream, bytes))? {
                return Err(self.out_of_memory(stream, bytes));
            }
        }
    }

    pub(super) fn holds(&self, span: Span) -> bool {
        self.arena.is_some_and(|arena| (arena.address..arena.end()).contains(&span.address))
    }

    /// Whether a slab for `bytes` could be added.
    fn grow(&mut self, stream: &mut Stream, bytes: u64) -> Result<bool> {
        let pool = self.shared.pool.lock();
        let is_hoarding = pool.idle() > pool.used().max(self.total / CACHE_SHARE);
        drop(pool);
        if !is_hoarding && self.add_slab(stream, bytes, false)? {
            return Ok(true);
        }
        self.trim(stream, 0)?;
        self.add_slab(stream, bytes, true)
    }

    fn add_slab(&mut self, stream: &mut Stream, bytes: u64, snug: bool) -> Result<bool> {
        let arena = match self.arena {
            Some(arena) => arena,
            // Addresses cost nothing, and plenty of them keeps gaps from mattering.
            None => *self.arena.insert(stream.worker.reserve((4 * self.total).next_multiple_of(PAGE))?),
        };
        let Some(slab) = self.shared.pool.lock().place_slab(arena, bytes, snug) else { return Ok(false) };
        match stream.worker.create_memory(slab) {
            Ok(()) => self.shared.pool.lock().add_slab(slab, bytes),
            Err(error) if error.kind == ErrorKind::OutOfMemory => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    fn trim(&mut self, stream: &mut Stream, least: u64) -> Result<()> {
        let slabs = self.shared.pool.lock().remove_idle_slabs(least);
        // Each is forgotten even if the worker is gone, so none stops at the first error.
        slabs.into_iter().map(|slab| stream.worker.release_memory(slab)).fold(Ok(()), Result::and)
    }

    fn info(&self, stream: &mut Stream) -> Result<MemoryInfo> {
        let unmapped = stream.retrying(|stream| stream.worker.free_memory())?;
        let pool = self.shared.pool.lock();
        Ok(MemoryInfo { used: pool.used(), free: unmapped + pool.mapped() - pool.used(), total: self.total })
    }

    fn out_of_memory(&self, stream: &mut Stream, bytes: u64) -> Error {
        let headline = format!("no room for {} on {}", byte_size(bytes), self.device_name);
        let sizes = self.info(stream).map(|MemoryInfo { used, free, total }| {
            let [used, free, total] = [used, free, total].map(byte_size);
            format!("{free} of {total} is free, and this session's arrays use {used}")
        });
        match sizes {
            Ok(sizes) => Error::new(ErrorKind::OutOfMemory, headline)
                .note(sizes)
                .note("use a smaller shape or type, or free an array: a = ()"),
            Err(error) => error,
        }
    }
}

/// Sleeps until a large block is freed, and ends with the last buffer.
fn return_idle_memory(signals: &Receiver<()>, state: &Weak<Mutex<State>>) {
    while signals.recv().is_ok() {
        loop {
            std::thread::sleep(QUIET);
            let Some(state) = state.upgrade() else { return };
            if signals.try_recv().is_err()
                && let Some(mut state) = state.try_lock()
                && state.sandbox.is_none()
                && state.stream.is_idle()
            {
                let State { heap, stream, .. } = &mut *state;
                // A worker that is gone is noticed by the next call of the script's.
                let _ = heap.trim(stream, SLAB_WORTH_RETURNING);
                break;
            }
        }
    }
}

impl State {
    /// The heap, with the stream of the device that holds it.
    fn home(&mut self) -> (&mut Heap, &mut Stream) {
        (&mut self.heap, self.sandbox.as_mut().map_or(&mut self.stream, |sandbox| &mut sandbox.home))
    }

    /// Memory that no recording lends.
    pub(super) fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        let (heap, stream) = self.home();
        heap.allocate(stream, bytes)
    }
}

impl Runtime {
    /// Memory at a multiple of 256, with any contents.
    pub fn allocate(&self, bytes: u64) -> Result<Buffer> {
        let mut state = self.state.lock();
        match state.recorder.as_ref().map(|recorder| recorder.lender()) {
            Some(lender) if bytes > 0 => lender.lend(bytes, || state.allocate(bytes)),
            _ => state.allocate(bytes),
        }
    }

    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let mut state = self.state.lock();
        let (heap, stream) = state.home();
        heap.info(stream)
    }
}
