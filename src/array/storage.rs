//! The memory that views share, or the recipe for it.

use super::pending::Reader;
use super::recipe::{Cost, Recipe};
use super::{Backend, fuse};
use crate::base::{Error, Result};
use crate::runtime::Buffer;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct Storage {
    pub backend: Arc<Backend>,
    /// Set once the recipe has run, or has failed.
    outcome: OnceLock<Result<Buffer>>,
    /// Locks are taken from a result towards its operands, so they cannot form a circle.
    recipe: Mutex<Option<Recipe>>,
    /// The recipe's, kept where reading it takes no lock.
    pending_cost: Cost,
    /// How many operands of recipes refer to it.
    readers: AtomicUsize,
    /// The pending storages among those that [`super::pending`] has indexed.
    pub indexed_readers: Mutex<Vec<Reader>>,
    /// The checks that its values depend on and that nobody has looked at yet. See [`super::checks`].
    pub doubts: AtomicU64,
    /// A hash of the last check that it passed as an index array, or 0 if it has been written since.
    pub checked_as_indices: AtomicU64,
}

impl Storage {
    #[inline(always)]
    fn new(backend: &Arc<Backend>, outcome: OnceLock<Result<Buffer>>, recipe: Option<Recipe>) -> Arc<Self> {
        Arc::new(Self {
            backend: backend.clone(),
            outcome,
            pending_cost: recipe.as_ref().map_or(Cost::ONE, |recipe| recipe.cost),
            recipe: Mutex::new(recipe),
            readers: 0.into(),
            indexed_readers: Mutex::default(),
            doubts: 0.into(),
            checked_as_indices: 0.into(),
        })
    }

    pub fn ready(backend: &Arc<Backend>, buffer: Buffer) -> Arc<Self> {
        Self::new(backend, Ok(buffer).into(), None)
    }

    #[inline(always)]
    pub fn pending(backend: &Arc<Backend>, recipe: Recipe) -> Arc<Self> {
        let storage = Self::new(backend, OnceLock::new(), Some(recipe));
        backend.pending.add(&storage);
        storage
    }

    pub fn is_pending(&self) -> bool {
        self.outcome.get().is_none()
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        self.outcome.get()?.as_ref().ok()
    }

    /// Calls `look` if it is still pending.
    pub fn with_recipe<T>(&self, look: impl FnOnce(&mut Recipe) -> T) -> Option<T> {
        if self.is_pending() { self.recipe.lock().as_mut().map(look) } else { None }
    }

    /// What it adds to a formula. Memory counts for more the larger it is, as a recipe keeps it from being freed.
    pub fn cost(&self) -> Cost {
        match self.buffer() {
            Some(buffer) => Cost { weight: 1 + (buffer.bytes() >> self.backend.heavy_bytes_log2) as usize, paths: 1 },
            None => self.pending_cost,
        }
    }

    /// Starts the work if it is pending. A failure is for good, as if the array had never been made.
    pub fn compute(self: &Arc<Self>) -> Result<&Buffer> {
        if self.is_pending() {
            let mut slot = self.recipe.lock();
            if let Some(recipe) = slot.as_ref() {
                let outcome = fuse::run(self, recipe);
                if let Some(error) = outcome.as_ref().err().filter(|error| error.kind.is_stop()) {
                    return Err(error.clone());
                }
                self.outcome.get_or_init(|| outcome);
                *slot = None;
            }
        }
        self.outcome.get().expect("a storage without a recipe has an outcome").as_ref().map_err(Error::clone)
    }

    pub fn add_reader(&self) {
        self.readers.fetch_add(1, Relaxed);
    }

    pub fn remove_reader(&self) {
        self.readers.fetch_sub(1, Relaxed);
    }

    /// The one hook before memory changes: computes it, and every pending array that needs its present values.
    pub fn prepare_write(self: &Arc<Self>) -> Result<&Buffer> {
        self.prepare_write_sparing(|| 0)
    }

    /// `spared` counts the readers that belong to the writer, which sees to them itself.
    pub fn prepare_write_sparing(self: &Arc<Self>, spared: impl Fn() -> usize) -> Result<&Buffer> {
        let buffer = self.compute()?;
        self.checked_as_indices.store(0, Relaxed);
        let has_readers = || self.readers.load(Relaxed) > 0 && self.readers.load(Relaxed) > spared();
        if has_readers() {
            self.backend.compute_each(self.backend.pending.readers_of(self), has_readers)?;
        }
        Ok(buffer)
    }

    /// How many of `target`'s readers can be reached through this one handle alone.
    pub fn private_reads(self: &Arc<Self>, target: &Arc<Self>) -> usize {
        let reads = |operand: &Arc<Self>| if Arc::ptr_eq(operand, target) { 1 } else { operand.private_reads(target) };
        let is_private = Arc::strong_count(self) == 1;
        is_private.then(|| self.with_recipe(|recipe| recipe.storages().map(reads).sum())).flatten().unwrap_or(0)
    }
}
