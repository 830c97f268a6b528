//! Stops a script whose strings, lists and maps are about to fill the host's memory.
//!
//! Rhai's own size limits walk a whole list after each operation on it, and a failed allocation ends the process. So a
//! thread watches the process's size, which costs a script nothing.

use crate::base::Result;
use crate::base::host_memory::{LIMIT, numbers_in, refusal};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::thread::Thread;
use std::time::Duration;

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// It leaves out what is shared with the worker, such as the emulator's arrays.
fn resident() -> u64 {
    match numbers_in("/proc/self/statm")[..] {
        [_, resident, shared, ..] => resident.saturating_sub(shared) * rustix::param::page_size() as u64,
        _ => 0,
    }
}

/// As [`resident`], without what the allocator was keeping for later.
fn held() -> u64 {
    mimalloc::collect(true);
    resident()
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
        let _end = scopeguard::guard((), |()| state.is_running.store(false, Relaxed));
        work()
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
