//! One operation that has not run yet: a node of the pending graph.

use super::Array;
use super::layout::{Layout, Shape};
use super::reduce::Reduction;
use super::storage::Storage;
use crate::base::{DType, Scalar};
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

    pub fn broadcast_to(&mut self, shape: &[usize]) {
        if let Self::Array(Array { layout, .. }) | Self::Position(layout) = self
            && *layout.shape != *shape
        {
            *layout = layout.broadcast_to(shape);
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
    pub shape: Shape,
    operands: Operands,
    /// At least the size of the formula that computes it.
    pub weight: usize,
    /// How many kernels have computed it on their way, without keeping it.
    pub repeats: u8,
}

/// Bounds a kernel's size, and with it the depth of every walk over the graph.
const HEAVIEST: usize = 80;

impl Recipe {
    /// Computes operands as need be, to keep the formula small.
    pub fn new(op: Op, dtype: DType, shape: Shape, operands: Operands) -> crate::base::Result<Self> {
        operands.iter().filter_map(Operand::storage).for_each(|storage| storage.add_reader());
        let mut recipe = Self { op, dtype, shape, operands, weight: 0, repeats: 0 };
        recipe.weight = 1 + recipe.storages().map(|storage| storage.weight()).sum::<usize>();
        while recipe.weight > HEAVIEST {
            recipe.weight = recipe.measure(&mut Vec::new());
            let heaviest =
                recipe.storages().filter(|storage| storage.is_pending()).max_by_key(|storage| storage.weight());
            match heaviest {
                Some(storage) if recipe.weight > HEAVIEST => storage.compute().map(drop)?,
                _ => break,
            }
        }
        Ok(recipe)
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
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
            weight += measured.unwrap_or_else(|| if is_whole && is_known { 0 } else { storage.weight() });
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
