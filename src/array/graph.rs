//! The pending graph. A storage is the memory that views share, or the recipe for it, whose operands are storages.

use super::layout::Layout;
use super::op::Op;
use super::{Array, Backend};
use crate::base::{DType, Error, Result, Scalar};
use crate::runtime::Buffer;
use parking_lot::Mutex;
use smallvec::SmallVec;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

/// Starts the work that gives a storage its values. The graph leaves that to the code that fuses it.
pub type Run = fn(&Arc<Storage>, &Recipe) -> Result<Buffer>;

pub struct Storage {
    pub backend: Arc<Backend>,
    /// Set once the recipe has run, or has failed.
    computed: OnceLock<Result<Buffer>>,
    /// Locks are taken from a result towards its operands, so they cannot form a circle.
    recipe: Mutex<Option<Recipe>>,
    /// The recipe's cost, kept where reading it takes no lock. The paths fall as its operands are computed.
    weight: usize,
    paths: AtomicUsize,
    /// How many operands of recipes refer to it.
    readers: AtomicUsize,
    /// The pending storages among those that [`super::pending`] has indexed.
    pub indexed_readers: Mutex<Vec<Reader>>,
    /// The checks that its values depend on and that nobody has looked at yet. See [`super::checks`].
    pub doubts: AtomicU64,
    /// A hash of the last check that it passed as an index array, or 0 if it has been written since.
    pub checked_as_indices: AtomicU64,
    /// The byte that `empty` filled it with, or 0.
    pub filler: AtomicU8,
}

/// A pending storage that has another among its operands.
pub struct Reader {
    pub serial: u64,
    pub storage: Weak<Storage>,
}

impl Storage {
    #[inline(always)]
    fn new(backend: &Arc<Backend>, computed: OnceLock<Result<Buffer>>, recipe: Option<Recipe>) -> Arc<Self> {
        let Cost { weight, paths } = recipe.as_ref().map_or(Cost::ONE, |recipe| recipe.cost);
        Arc::new(Self {
            backend: backend.clone(),
            computed,
            weight,
            paths: paths.into(),
            recipe: Mutex::new(recipe),
            readers: 0.into(),
            indexed_readers: Mutex::default(),
            doubts: 0.into(),
            checked_as_indices: 0.into(),
            filler: 0.into(),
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
        self.computed.get().is_none()
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        self.computed.get()?.as_ref().ok()
    }

    /// Calls `look` if it is still pending.
    pub fn with_recipe<T>(&self, look: impl FnOnce(&mut Recipe) -> T) -> Option<T> {
        if self.is_pending() { self.recipe.lock().as_mut().map(look) } else { None }
    }

    /// What it adds to a formula. Memory counts for more the larger it is, as a recipe keeps it from being freed.
    pub fn cost(&self) -> Cost {
        match self.buffer() {
            Some(buffer) => Cost { weight: 1 + (buffer.bytes() >> self.backend.heavy_bytes_log2) as usize, paths: 1 },
            None => Cost { weight: self.weight, paths: self.paths.load(Relaxed) },
        }
    }

    /// Starts the work if it is pending. A failure is for good, as if the array had never been made.
    pub fn compute(self: &Arc<Self>) -> Result<&Buffer> {
        if self.is_pending() {
            let mut slot = self.recipe.lock();
            if let Some(recipe) = slot.as_ref() {
                let computed = (self.backend.run)(self, recipe);
                if let Some(error) = computed.as_ref().err().filter(|error| error.kind.is_stop()) {
                    return Err(error.clone());
                }
                self.computed.get_or_init(|| computed);
                *slot = None;
            }
        }
        self.computed.get().expect("a storage without a recipe has been computed").as_ref().map_err(Error::clone)
    }

    /// How many of its handles are not in recipes, but in variables and the like.
    pub fn holders(self: &Arc<Self>) -> usize {
        Arc::strong_count(self).saturating_sub(self.readers.load(Relaxed))
    }

    pub fn add_reader(&self) {
        self.readers.fetch_add(1, Relaxed);
    }

    pub fn remove_reader(&self) {
        self.readers.fetch_sub(1, Relaxed);
    }

    /// The one hook before memory changes: computes it, and every pending array that needs its present values.
    pub fn prepare_write(self: &Arc<Self>) -> Result<&Buffer> {
        self.prepare_write_sparing(None)
    }

    /// `source` is what will be written. The writer sees to those parts of it that no other handle reaches.
    pub fn prepare_write_sparing(self: &Arc<Self>, source: Option<&Arc<Self>>) -> Result<&Buffer> {
        let buffer = self.compute()?;
        self.checked_as_indices.store(0, Relaxed);
        if self.readers.load(Relaxed) > 0 {
            let mut spared = PrivateParts::default();
            source.inspect(|source| spared.reach(source, self));
            let has_readers = || self.readers.load(Relaxed) > spared.reads;
            if has_readers() {
                let mut readers = self.backend.pending.readers_of(self);
                readers.retain(|reader| !spared.storages.contains(&reader.as_ptr()));
                self.backend.compute_each(readers, has_readers)?;
            }
        }
        Ok(buffer)
    }
}

/// The storages that can be reached through one handle alone, and so vanish with it.
#[derive(Default)]
struct PrivateParts {
    storages: SmallVec<[*const Storage; 8]>,
    /// How many of their operands are the target.
    reads: usize,
    /// A storage for each handle of it that was met.
    met: SmallVec<[*const Storage; 8]>,
}

impl PrivateParts {
    fn reach(&mut self, storage: &Arc<Storage>, target: &Arc<Storage>) {
        let address = Arc::as_ptr(storage);
        self.met.push(address);
        if self.met.iter().filter(|met| **met == address).count() < Arc::strong_count(storage) {
            return;
        }
        self.storages.push(address);
        storage.with_recipe(|recipe| {
            for operand in recipe.storages() {
                if Arc::ptr_eq(operand, target) {
                    self.reads += 1;
                } else if operand.is_pending() {
                    self.reach(operand, target);
                }
            }
        });
    }
}

#[derive(Clone)]
pub enum Operand {
    Array(Array),
    /// The offset that the layout gives each element, as `i64`.
    Position(Layout),
    Constant {
        bits: u64,
        dtype: DType,
    },
    /// A pointer to the start of the array's storage, for the operation to read anywhere in the view.
    Table(Array),
    /// As `Table`, to write through.
    Target(Array),
}

impl Operand {
    /// A number that is known to fit the type.
    pub fn constant(value: Scalar, dtype: DType) -> Self {
        Self::Constant { bits: value.to_bits(dtype).expect("the constant fits its type"), dtype }
    }

    pub fn i64(value: impl TryInto<i64>) -> Self {
        Self::Constant { bits: value.try_into().unwrap_or(i64::MAX) as u64, dtype: DType::I64 }
    }

    pub fn storage(&self) -> Option<&Arc<Storage>> {
        match self {
            Self::Array(array) | Self::Table(array) | Self::Target(array) => Some(&array.storage),
            Self::Position(_) | Self::Constant { .. } => None,
        }
    }

    /// Where each element comes from, unless the operand is the same for all.
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Array(Array { layout, .. }) | Self::Position(layout) => Some(layout),
            _ => None,
        }
    }

    pub fn broadcast_to(&mut self, result: &Layout) {
        if let Self::Array(Array { layout, .. }) | Self::Position(layout) = self
            && !layout.has_shape_of(result)
        {
            *layout = layout.broadcast_to(&result.shape);
        }
    }
}

impl From<Array> for Operand {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

pub type Operands = SmallVec<[Operand; 2]>;

/// Its result is dense. The operands of an elementwise operation have the result's shape.
pub struct Recipe {
    pub op: Op,
    pub dtype: DType,
    pub layout: Layout,
    operands: Operands,
    pub cost: Cost,
    /// How many kernels have computed it on their way, without keeping it.
    pub repeats: u8,
}

/// Upper bounds on the formula that computes a value.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Its steps, which also bound the depth of every walk over the graph.
    pub weight: usize,
    /// Its steps if no value were shared. NVRTC's time grows with this too, so exponentially with the steps.
    pub paths: usize,
}

impl Cost {
    pub const ONE: Self = Self { weight: 1, paths: 1 };
}

const MOST: Cost = Cost { weight: 80, paths: 4096 };
/// A value with fewer is cheaper to compute again than to keep.
const FEWEST_PATHS_OF_A_VARIABLE: usize = 16;
/// Enough for the steps of several formulas.
const RECENT_VALUES: usize = 4 * MOST.weight;

impl Recipe {
    /// Computes operands as need be, to keep the formula small.
    #[inline(always)]
    pub fn new(op: Op, dtype: DType, layout: Layout, operands: Operands) -> Result<Self> {
        operands.iter().filter_map(Operand::storage).for_each(|storage| storage.add_reader());
        let mut recipe = Self { op, dtype, layout, operands, cost: Cost::ONE, repeats: 0 };
        recipe.keep_small()?;
        Ok(recipe)
    }

    fn keep_small(&mut self) -> Result<()> {
        if self.weigh() {
            return Ok(());
        }
        self.compute_variables()?;
        while !self.weigh() {
            let pending = self.storages().filter(|storage| storage.is_pending());
            let Some(heaviest) = pending.max_by_key(|storage| storage.cost().weight) else { break };
            heaviest.compute()?;
        }
        Ok(())
    }

    /// Computes the recent values that are held and have long formulas, as a loop's variables are. One that stayed
    /// pending would keep the steps that they share alive, and each later kernel would compute those again.
    fn compute_variables(&self) -> Result<()> {
        let Some(operand) = self.storages().next() else { return Ok(()) };
        for entry in operand.backend.pending.newest(RECENT_VALUES) {
            let Some(storage) = entry.upgrade() else { continue };
            let Some((cost, size)) = storage.with_recipe(|it| (it.rough_cost(), it.size())) else { continue };
            storage.paths.store(cost.paths, Relaxed);
            // One handle is this loop's own. A far larger value may be there only to be reduced, and fit no memory.
            let is_held = storage.holders() > 1;
            if is_held && cost.paths >= FEWEST_PATHS_OF_A_VARIABLE && size <= 2 * self.size() {
                storage.compute()?;
            }
        }
        Ok(())
    }

    /// Works out the cost, and says whether it is within the bounds.
    fn weigh(&mut self) -> bool {
        self.cost = self.rough_cost();
        if self.cost.weight > MOST.weight {
            self.cost.weight = self.measure(&mut Vec::new());
        }
        self.cost.weight <= MOST.weight && self.cost.paths <= MOST.paths
    }

    fn rough_cost(&self) -> Cost {
        let add = |sum: Cost, part: Cost| Cost { weight: sum.weight + part.weight, paths: sum.paths + part.paths };
        self.storages().map(|storage| storage.cost()).fold(Cost::ONE, add)
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    pub fn operands(&self) -> &[Operand] {
        &self.operands
    }

    pub fn storages(&self) -> impl Iterator<Item = &Arc<Storage>> {
        self.operands.iter().filter_map(Operand::storage)
    }

    /// The weight, with a value that is used twice counted once. Each slice of a pending one is computed by itself, though.
    fn measure(&self, seen: &mut Vec<*const Storage>) -> usize {
        // With more, the slices' strides could overflow a kernel's parameters.
        const MOST_AXES_OF_FREE_SLICES: usize = 4;
        let mut weight = 1;
        for operand in &self.operands {
            let Some(storage) = operand.storage() else { continue };
            let is_whole = operand.layout().is_some_and(|layout| layout.is_dense() && layout.size() == self.size());
            let is_known = seen.contains(&Arc::as_ptr(storage));
            let measured = storage.with_recipe(|recipe| match (is_whole && recipe.size() == self.size(), is_known) {
                (true, true) => 0,
                (true, false) => recipe.measure(seen),
                (false, _) => recipe.measure(&mut Vec::new()),
            });
            let is_free = is_known && (is_whole || self.layout.rank() <= MOST_AXES_OF_FREE_SLICES);
            weight += measured.unwrap_or_else(|| if is_free { 0 } else { storage.cost().weight });
            seen.push(Arc::as_ptr(storage));
        }
        weight
    }
}

impl Drop for Recipe {
    fn drop(&mut self) {
        self.storages().for_each(|storage| storage.remove_reader());
    }
}
