//! Stops a script whose strings, lists and maps are about to fill the host's memory.
//!
//! Rhai's own size limits walk a whole list after each operation on it, and a failed allocation ends the process. So a
//! thread watches the process's size, which costs a script nothing.

use crate::base::text::byte_size;
use crate::base::{Error, ErrorKind, Result};
use rustix::process::{Resource, getrlimit};
use std::fs::read_to_string;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::thread::Thread;
use std::time::Duration;

const VARIABLE: &str = "RHAI_CUDA_HOST_GIB";
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// One operation can briefly take four times the size of its operand, as `text += text` does.
const SHARE_OF_MEMORY: u64 = 5;
/// `ulimit` also counts what the allocator has only reserved.
const SHARE_OF_ADDRESSES: u64 = 16;
const PAGE_BYTES: u64 = 4096;

/// How many bytes a session may hold.
static LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let gibibytes = std::env::var(VARIABLE).ok().and_then(|text| text.parse::<f64>().ok()).filter(|size| *size > 0.0);
    gibibytes.map_or_else(default_limit, |size| (size * f64::from(1 << 30)) as u64)
});

/// The least that the machine, the container and `ulimit` allow.
fn default_limit() -> u64 {
    let machine = numbers_in("/proc/meminfo").first().map(|kibibytes| kibibytes << 10);
    let container = numbers_in("/sys/fs/cgroup/memory.max").pop();
    let memory = [machine, container].into_iter().flatten().map(|bytes| bytes / SHARE_OF_MEMORY);
    let addresses = [Resource::Data, Resource::As].into_iter().filter_map(|resource| getrlimit(resource).current);
    memory.chain(addresses.map(|bytes| bytes / SHARE_OF_ADDRESSES)).min().unwrap_or(u64::MAX)
}

fn numbers_in(path: &str) -> Vec<u64> {
    read_to_string(path).unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// It leaves out what is shared with the worker, such as the emulator's arrays.
fn resident() -> u64 {
    match numbers_in("/proc/self/statm")[..] {
        [_, resident, shared, ..] => resident.saturating_sub(shared) * PAGE_BYTES,
        _ => 0,
    }
}

/// As [`resident`], without what the allocator was keeping for later.
fn held() -> u64 {
    mimalloc::collect(true);
    resident()
}

/// Refuses one value that would be past the limit by itself.
pub fn check_size(what: &str, count: u64, each: usize) -> Result<()> {
    if count.saturating_mul(each as u64) <= *LIMIT {
        return Ok(());
    }
    Err(refusal(format!("{what} of length {count} does not fit in")).note("zeros(n) makes an array on the device"))
}

fn refusal(subject: String) -> Error {
    let headline = format!("{subject} the {} of host memory that a script may use", byte_size(*LIMIT));
    Error::new(ErrorKind::OutOfMemory, headline).note(format!("{VARIABLE} sets that limit"))
}

#[derive(Clone)]
pub struct MemoryWatch {
    state: Arc<State>,
    watcher: Thread,
}

#[derive(Default)]
struct State {
    is_running: AtomicBool,
    /// Whether the watcher has seen the process past the ceiling.
    is_suspected: AtomicBool,
    was_refused: AtomicBool,
    /// Room beyond the limit, so that entries still run while variables hold too much.
    raised_ceiling: AtomicU64,
}

impl State {
    fn ceiling(&self) -> u64 {
        self.raised_ceiling.load(Relaxed).max(*LIMIT)
    }
}

impl MemoryWatch {
    /// `alarm` makes the engine ask [`MemoryWatch::check`] at once.
    pub fn start(alarm: Arc<AtomicBool>) -> Self {
        let state = Arc::new(State::default());
        let watched = Arc::downgrade(&state);
        Self { state, watcher: std::thread::spawn(move || watch(&watched, &alarm)).thread().clone() }
    }

    /// Watches while `work` runs. An idle prompt is not watched, and so uses no CPU.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        let state = &self.state;
        if state.was_refused.swap(false, Relaxed) || state.raised_ceiling.load(Relaxed) > 0 {
            let wanted = held() + *LIMIT / 8;
            state.raised_ceiling.store(if wanted > *LIMIT { wanted } else { 0 }, Relaxed);
        }
        state.is_running.store(true, Relaxed);
        self.watcher.unpark();
        let result = work();
        state.is_running.store(false, Relaxed);
        result
    }

    pub fn check(&self) -> Result<()> {
        let state = &self.state;
        if state.is_suspected.swap(false, Relaxed) && held() > state.ceiling() {
            state.was_refused.store(true, Relaxed);
        }
        if !state.was_refused.load(Relaxed) {
            return Ok(());
        }
        Err(refusal("strings, lists and maps have outgrown".into())
            .note("is a loop or a recursion endless? `x = ();` frees what x holds"))
    }
}

fn watch(state: &Weak<State>, alarm: &AtomicBool) {
    loop {
        std::thread::sleep(BETWEEN_LOOKS);
        let Some(state) = state.upgrade() else { return };
        if !state.is_running.load(Relaxed) {
            drop(state);
            std::thread::park();
        } else if resident() > state.ceiling() {
            state.is_suspected.store(true, Relaxed);
            alarm.store(true, Relaxed);
        }
    }
}
