//! One operation that has not run yet: a node of the pending graph.

use super::Array;
use super::layout::Layout;
use super::reduce::Reduction;
use super::storage::Storage;
use crate::base::{DType, Result, Scalar};
use smallvec::SmallVec;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A C++ expression, whose value is cast to the result's type. `$0`, `$1`… are the operands. `$T` is the type
    /// that the result is computed in, and `$U` is the same but unsigned, so that overflow wraps.
    Code(&'static str),
    /// As `Code`, but too slow to repeat for each element of a broadcast.
    Costly(&'static str),
    /// A user's expression, as the parameters and body of a C++ function.
    Custom(Arc<str>),
    /// Over this many axes at the end of the one operand.
    Reduce(Reduction, usize),
}

impl Op {
    pub const CAST: Self = Self::Code("$0");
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
        while !self.weigh() {
            let pending = self.storages().filter(|storage| storage.is_pending());
            let Some(heaviest) = pending.max_by_key(|storage| storage.cost().weight) else { break };
            heaviest.compute()?;
        }
        Ok(())
    }

    /// Works out the cost, and says whether it is within the bounds.
    fn weigh(&mut self) -> bool {
        let add = |sum: Cost, part: Cost| Cost { weight: sum.weight + part.weight, paths: sum.paths + part.paths };
        self.cost = self.storages().map(|storage| storage.cost()).fold(Cost::ONE, add);
        if self.cost.weight > MOST.weight {
            self.cost.weight = self.measure(&mut Vec::new());
        }
        self.cost.weight <= MOST.weight && self.cost.paths <= MOST.paths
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

    /// The weight, with a value that is used twice counted once. Each slice of a value is computed by itself, though.
    fn measure(&self, seen: &mut Vec<*const Storage>) -> usize {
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
            weight += measured.unwrap_or_else(|| if is_whole && is_known { 0 } else { storage.cost().weight });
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
