//! What the arrays of one device share: the list of pending ones, and the loaded kernels.

use super::checks::Checks;
use super::fuse::{self, Evaluators, Kernels};
use super::graph::{Run, Storage};
use super::op::Custom;
use super::pending::PendingList;
use super::standalone::Variant;
use crate::base::{Error, Result};
use crate::runtime::{Buffer, Function, Recording, Runtime};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

pub struct Backend {
    runtime: Arc<Runtime>,
    pub(super) pending: PendingList,
    pub(super) run: Run,
    pub(super) fused: Kernels,
    pub(super) evaluators: Evaluators,
    pub(super) standalone: Cache<Variant, Function>,
    /// Of the users' expressions, by their C++ function.
    pub(super) expressions: Cache<Arc<str>, Custom>,
    pub(super) checks: Checks,
    /// See [`Storage::cost`].
    pub(super) heavy_bytes_log2: u32,
    /// Rises whenever memory may change with no word to its storage: before a replay, or a journal's restoring it.
    pub(super) epoch: AtomicU64,
    fuses: bool,
    /// Whether the work in hand will be replayed or timed, which is worth a kernel for each formula.
    will_repeat: AtomicBool,
}

impl Backend {
    /// With `RHAI_CUDA_FUSION=0` in the environment, every operation runs at once and by itself.
    pub fn new(runtime: Arc<Runtime>) -> Arc<Self> {
        Arc::new(Self {
            heavy_bytes_log2: (runtime.info().total_memory / 64).max(1).ilog2(),
            evaluators: Evaluators::new(runtime.info()),
            runtime,
            pending: PendingList::default(),
            run: fuse::run,
            fused: Kernels::default(),
            epoch: 0.into(),
            will_repeat: false.into(),
            standalone: Cache(Mutex::default()),
            expressions: Cache(Mutex::default()),
            checks: Checks::default(),
            fuses: std::env::var_os("RHAI_CUDA_FUSION").is_none_or(|value| value != "0"),
        })
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// How many threads the device runs at once.
    pub(super) fn resident_threads(&self) -> usize {
        let info = self.runtime.info();
        info.sm_count as usize * info.max_threads_per_sm as usize
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.runtime.allocate(bytes as u64)
    }

    pub(super) fn allocate_zeroed(&self, bytes: usize) -> Result<Buffer> {
        let buffer = self.allocate(bytes)?;
        self.runtime.fill(&buffer, 0, buffer.bytes(), 0, 1, false)?;
        Ok(buffer)
    }

    pub(super) fn fuses(&self) -> bool {
        self.fuses
    }

    pub(super) fn will_repeat(&self) -> bool {
        self.will_repeat.load(Relaxed)
    }

    /// As [`Runtime::record`], with every formula compiled.
    pub fn record<T, E: From<Error>>(
        &self,
        runs: bool,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<(T, Recording), E> {
        let _restore =
            scopeguard::guard(self.will_repeat.swap(true, Relaxed), |was| self.will_repeat.store(was, Relaxed));
        self.runtime.record(runs, work)
    }

    /// Starts the work of every pending array, and waits for none.
    pub fn compute_pending(&self) -> Result<()> {
        self.epoch.fetch_add(1, Relaxed);
        self.compute_each(self.pending.all(), || true)
    }

    /// Compiles the formulas that have run once without a kernel, so that their next run compiles nothing.
    pub fn compile_put_off(&self) -> Result<()> {
        self.fused.catch_up(&self.runtime)
    }

    /// Called before recorded steps run.
    pub fn prepare_replay(&self, recording: &Recording) -> Result<()> {
        self.checks.expect_replay(recording);
        self.compute_pending()
    }

    /// Waits for all that was started, and raises what went wrong in it.
    pub fn wait(&self) -> Result<()> {
        self.runtime.wait()?;
        self.checks.verify(&self.runtime)
    }

    /// The bytes of the runtime's memory that belong to no array.
    pub fn scratch_bytes(&self) -> u64 {
        self.checks.scratch_bytes()
    }

    /// The newest go first: that fuses them with the older steps of their own expressions, which then vanish.
    /// One failure does not hold up the others.
    pub(super) fn compute_each(&self, oldest_first: Vec<Weak<Storage>>, is_needed: impl Fn() -> bool) -> Result<()> {
        let mut result = Ok(());
        for storage in oldest_first.iter().rev().filter_map(Weak::upgrade) {
            if storage.is_pending() && is_needed() {
                result = result.and(storage.compute().map(drop));
                self.runtime.environment().interrupt.check()?;
            }
        }
        result
    }
}

pub(super) struct Cache<Key, Value>(Mutex<FxHashMap<Key, Value>>);

impl<Key: Hash + Eq + Clone, Value: Clone> Cache<Key, Value> {
    pub fn has(&self, key: &Key) -> bool {
        self.0.lock().contains_key(key)
    }

    pub fn get(&self, key: &Key, build: impl FnOnce() -> Result<Value>) -> Result<Value> {
        if let Some(value) = self.0.lock().get(key) {
            return Ok(value.clone());
        }
        let value = build()?;
        self.0.lock().insert(key.clone(), value.clone());
        Ok(value)
    }
}
