//! Getting memory from the device, and handing it back.

use super::buffer::{Buffer, Origin};
use super::pool::{Block, Shared};
use super::queue::Queue;
use crate::base::text::byte_size;
use crate::base::{Error, ErrorKind, Result};
use crate::device::{DeviceInfo, PAGE, Span};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

/// Large free slabs go back to the device once none has been freed for this long.
const QUIET: Duration = Duration::from_secs(1);
const SLAB_WORTH_RETURNING: u64 = 16 << 20;

/// Free slabs are kept for reuse up to the size of what is in use, or this part of the device's memory if that is more.
const CACHE_SHARE: u64 = 4;

const SMALLEST_ARENA: u64 = 64 << 20;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryInfo {
    /// By this session's arrays.
    pub used: u64,
    pub free: u64,
    pub total: u64,
}

pub struct Heap {
    shared: Arc<Shared>,
    arena: Option<Span>,
    device_name: String,
    total: u64,
}

impl Heap {
    /// The receiver hears when a large block is freed.
    pub(super) fn new(info: &DeviceInfo) -> (Self, Receiver<()>) {
        let (freed_large, signals) = sync_channel(1);
        let shared = Arc::new(Shared { pool: Mutex::default(), freed_large });
        (Self { shared, arena: None, device_name: info.name.clone(), total: info.total_memory }, signals)
    }

    pub(super) fn allocate(&mut self, queue: &mut Queue, bytes: u64) -> Result<Buffer> {
        if bytes == 0 {
            return Ok(Buffer::null());
        }
        loop {
            if let Some(address) = (bytes <= self.total).then(|| self.shared.pool.lock().take(bytes)).flatten() {
                let span = Span { address, bytes };
                let buffer = Buffer::new(span, Origin::Pool(Block { span, shared: self.shared.clone() }));
                queue.link.track(&buffer);
                return Ok(buffer);
            }
            if bytes > self.total || !queue.retrying(|queue| self.grow(queue, bytes))? {
                return Err(self.out_of_memory(queue, bytes));
            }
        }
    }

    pub(super) fn holds(&self, span: Span) -> bool {
        self.arena.is_some_and(|arena| (arena.address..arena.end()).contains(&span.address))
    }

    /// Whether a slab for `bytes` could be added.
    fn grow(&mut self, queue: &mut Queue, bytes: u64) -> Result<bool> {
        let pool = self.shared.pool.lock();
        let is_hoarding = pool.idle() > pool.used().max(self.total / CACHE_SHARE);
        drop(pool);
        if !is_hoarding && self.add_slab(queue, bytes, false)? {
            return Ok(true);
        }
        self.trim(queue, 0)?;
        self.add_slab(queue, bytes, true)
    }

    fn add_slab(&mut self, queue: &mut Queue, bytes: u64, snug: bool) -> Result<bool> {
        let arena = match self.arena {
            Some(arena) => arena,
            None => *self.arena.insert(queue.link.worker.reserve(arena_sizes(self.total))?),
        };
        let Some(slab) = self.shared.pool.lock().place_slab(arena, bytes, snug) else { return Ok(false) };
        match queue.link.worker.create_memory(slab) {
            Ok(()) => self.shared.pool.lock().add_slab(slab, bytes),
            Err(error) if error.kind == ErrorKind::OutOfMemory => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    fn trim(&mut self, queue: &mut Queue, least: u64) -> Result<()> {
        let slabs = self.shared.pool.lock().remove_idle_slabs(least);
        // Each is forgotten even if the worker is gone, so none stops at the first error.
        slabs.into_iter().map(|slab| queue.link.worker.release_memory(slab)).fold(Ok(()), Result::and)
    }

    /// Hands large free slabs back, unless the device is busy. Says whether it was idle.
    pub(super) fn return_idle_slabs(&mut self, queue: &mut Queue) -> bool {
        let is_idle = queue.is_idle();
        if is_idle {
            // A worker that is gone is noticed by the next call of the script's.
            let _ = self.trim(queue, SLAB_WORTH_RETURNING);
        }
        is_idle
    }

    pub(super) fn info(&self, queue: &mut Queue) -> Result<MemoryInfo> {
        let unmapped = queue.retrying(|queue| queue.link.worker.free_memory())?;
        let pool = self.shared.pool.lock();
        Ok(MemoryInfo { used: pool.used(), free: unmapped + pool.mapped() - pool.used(), total: self.total })
    }

    fn out_of_memory(&self, queue: &mut Queue, bytes: u64) -> Error {
        let headline = format!("no room for {} on {}", byte_size(bytes), self.device_name);
        let sizes = self.info(queue).map(|MemoryInfo { used, free, total }| {
            let [used, free, total] = [used, free, total].map(byte_size);
            format!("{free} of {total} is free, and this session's arrays use {used}")
        });
        match sizes {
            Ok(sizes) => {
                Error::new(ErrorKind::OutOfMemory, headline)
                    .note(sizes)
                    .notes(self.arena.filter(|arena| arena.bytes <= self.total).map(|arena| {
                        format!("the driver gave addresses for only {} of arrays", byte_size(arena.bytes))
                    }))
                    .note("use a smaller shape or type, or free an array: a = ()")
            }
            Err(error) => error,
        }
    }
}

/// Plenty of addresses keeps gaps from mattering, but the drivers of Jetsons and of WSL2 may have few to give.
fn arena_sizes(total: u64) -> impl Iterator<Item = u64> {
    let smaller = |bytes: &u64| Some(bytes / 4 * 3).filter(|&bytes| bytes >= SMALLEST_ARENA);
    std::iter::successors(Some(4 * total), smaller).map(|bytes| bytes.next_multiple_of(PAGE))
}

/// Starts a thread that calls `tidy` once no large block has been freed for a while, until that returns true.
/// It ends with the last buffer.
pub(super) fn when_quiet(large_frees: Receiver<()>, tidy: impl Fn() -> bool + Send + 'static) {
    // Without this thread memory merely stays cached.
    let _ = std::thread::Builder::new().spawn(move || {
        while large_frees.recv().is_ok() {
            std::thread::sleep(QUIET);
            while large_frees.try_recv().is_ok() || !tidy() {
                std::thread::sleep(QUIET);
            }
        }
    });
}
