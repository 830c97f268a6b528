//! Errors that only a kernel can find, such as a zero divisor.
//!
//! Each check gets one bit of a word in device memory, which its kernel raises on failure. Until the next wait reads
//! the word, whatever is computed from the kernel's result carries that bit as a doubt, so that a failure can take
//! exactly those arrays out of use.

use super::graph::Storage;
use super::pending::push_pruning;
use crate::base::{Error, Result, ScriptLine};
use crate::runtime::{Buffer, Recording, Runtime};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Checks {
    /// Whether a check may have run since the word was last read.
    is_due: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    word: Option<Buffer>,
    /// What each bit means. The bits are used in turn.
    failures: Vec<(Error, Option<ScriptLine>)>,
    count: usize,
    doubted: Vec<Weak<Storage>>,
}

impl Checks {
    /// The word, which is made on first need.
    pub fn word(&self, runtime: &Runtime) -> Result<Buffer> {
        let mut state = self.state.lock();
        match state.word.as_ref().filter(|word| word.check_not_lost().is_ok()) {
            Some(word) => Ok(word.clone()),
            None => Ok(state.word.insert(runtime.constant(&[0; 8])?).clone()),
        }
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.state.lock().word.as_ref().map_or(0, Buffer::bytes)
    }

    /// Called before a replay, which may run checks again.
    pub fn expect_replay(&self, recording: &Recording) {
        let word = self.state.lock().word.clone();
        self.is_due.fetch_or(recording.uses().iter().any(|usage| Some(&usage.buffer) == word.as_ref()), Relaxed);
    }

    pub fn next_bit(&self, failure: Error) -> u64 {
        let mut state = self.state.lock();
        let index = state.count % 64;
        state.count += 1;
        match state.failures.get_mut(index) {
            Some(old) => *old = (failure, None),
            None => state.failures.push((failure, None)),
        }
        self.is_due.store(true, Relaxed);
        1 << index
    }

    /// Says where in a script the latest check was asked for, unless that is known.
    pub fn place_latest(&self, line: impl FnOnce() -> ScriptLine) {
        if !self.is_due.load(Relaxed) {
            return;
        }
        let mut state = self.state.lock();
        let index = state.count.wrapping_sub(1) % 64;
        if let Some((_, place)) = state.failures.get_mut(index) {
            place.get_or_insert_with(line);
        }
    }

    pub fn doubt(&self, storage: &Arc<Storage>, bits: u64) {
        if bits != 0 && storage.doubts.fetch_or(bits, Relaxed) == 0 {
            push_pruning(&mut self.state.lock().doubted, Arc::downgrade(storage), |entry| entry.strong_count() > 0);
        }
    }

    /// Raises a failed check, and marks its results as lost.
    pub fn verify(&self, runtime: &Runtime) -> Result<()> {
        if !self.is_due.load(Relaxed) {
            return Ok(());
        }
        let word = self.word(runtime)?;
        let failed: u64 = bytemuck::pod_read_unaligned(&runtime.peek(&word)?);
        self.is_due.store(false, Relaxed);
        let mut state = self.state.lock();
        let oldest_first = (0..64).map(|age| (state.count + age) % 64);
        let first =
            oldest_first.into_iter().find(|index| failed >> index & 1 == 1).map(|index| state.failures[index].clone());
        for storage in state.doubted.drain(..).filter_map(|entry| entry.upgrade()) {
            let is_spoilt = storage.doubts.swap(0, Relaxed) & failed != 0;
            if let (true, Some(buffer), Some((failure, _))) = (is_spoilt, storage.buffer(), &first) {
                buffer.mark_lost(format!("computing it failed: {}", failure.headline));
            }
        }
        let Some((failure, place)) = first else { return Ok(()) };
        runtime.poke(&word, &[0; 8])?;
        Err(failure.notes(place.map(|place| format!("computed at {place}"))))
    }
}
