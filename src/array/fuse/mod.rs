//! From the pending graph to kernel launches.
//!
//! A [`Formula`] is the part of the graph that one kernel computes. A `Space` arranges its elements as rows and
//! columns. Together with an algorithm from `kernels/builtin/` they give a `Blueprint`, which is both the key of
//! the kernel cache and all that the source is written from. A small formula of the usual functions needs none: it
//! goes as data to a kernel that can evaluate them all. So does a larger one, the first time that it runs.

mod blueprint;
mod evaluate;
mod formula;
mod histogram;
mod kernels;
mod map;
mod reduce;
mod scan;
mod source;
mod space;
mod stages;
mod vocabulary;

pub use evaluate::Evaluators;
pub use formula::{Formula, LARGEST_SMALL};
pub use kernels::Kernels;
pub use reduce::Destination;
pub use space::Output;

use super::graph::{Operand, Recipe, Storage};
use super::op::Op;
use crate::base::Result;
use crate::runtime::{Buffer, Effect};
use std::sync::Arc;

/// Starts the work that gives `storage` its values.
pub fn run(storage: &Arc<Storage>, recipe: &Recipe) -> Result<Buffer> {
    let backend = &*storage.backend;
    let allocate = || backend.allocate(recipe.size() * recipe.dtype.size());
    if recipe.size() == 0 {
        return allocate();
    }
    if let (Op::Reduce(reduction, axes), [Operand::Array(source)]) = (&recipe.op, recipe.operands()) {
        let (formula, buffer) = (Formula::of(source)?, allocate()?);
        formula.reduce(*reduction, *axes, recipe.dtype, Destination::Buffer(&buffer))?;
        backend.checks.doubt(storage, formula.doubts);
        return Ok(buffer);
    }
    let layout = &recipe.layout;
    let mut formula = Formula::new(backend, &layout.shape);
    formula.set_recipe(recipe, true)?;
    let buffer = allocate()?;
    formula.store(&buffer, Output { dtype: recipe.dtype, layout }, Effect::Fresh)?;
    backend.checks.doubt(storage, formula.doubts);
    Ok(buffer)
}
