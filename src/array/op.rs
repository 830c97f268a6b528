//! What a step of a formula computes.

use super::reduction::Reduction;
use crate::base::DType;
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

/// What compiling a user's expression has shown.
#[derive(Clone)]
pub struct Custom {
    pub dtype: DType,
    /// The function that tests its divisors, if it has any that need it. It takes a check's operands last.
    pub checked: Option<Arc<str>>,
}
