//! The kinds of reduction: their names, their types and their C++.

use super::cpp;
use super::promote::{accumulated, floating};
use crate::base::{DType, Result, Scalar};
use crate::fail;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Variance,
    Deviation,
    Norm,
    Any,
    All,
}

use Reduction::*;

impl Reduction {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "sum" => Sum,
            "prod" => Product,
            "mean" => Mean,
            "min" => Min,
            "max" => Max,
            "argmin" => ArgMin,
            "argmax" => ArgMax,
            "variance" => Variance,
            "std" => Deviation,
            "norm" => Norm,
            "any" => Any,
            "all" => All,
            _ => fail!(Argument, "there is no reduction {name}"),
        })
    }

    /// Whether the result depends on the order of the elements.
    pub(super) fn is_positional(self) -> bool {
        matches!(self, ArgMin | ArgMax)
    }

    pub fn result_type(self, dtype: DType) -> DType {
        match self {
            Sum | Product => accumulated(dtype),
            Mean | Variance | Deviation | Norm => floating(dtype),
            Min | Max => dtype,
            ArgMin | ArgMax => DType::I64,
            Any | All => DType::Bool,
        }
    }

    /// The result for no elements at all. `summary` describes the array, for the error where there is none.
    pub(super) fn of_nothing(self, summary: impl Fn() -> String) -> Result<Scalar> {
        Ok(match self {
            Sum | Norm | Any => Scalar::Int(0),
            Product | All => Scalar::Int(1),
            Mean | Variance | Deviation => Scalar::Float(f64::NAN),
            Min | ArgMin => fail!(Shape, "there is no smallest of no elements: the array is {}", summary()),
            Max | ArgMax => fail!(Shape, "there is no largest of no elements: the array is {}", summary()),
        })
    }

    /// Its type in `reducers.cuh`, for elements of `dtype`.
    pub(super) fn reducer(self, dtype: DType) -> String {
        let total = if dtype == DType::F64 { "Compensated" } else { "f64" };
        let exact = if dtype.is_float() { "f64" } else { "u64" };
        let ordered = if dtype == DType::Bool { "u8" } else { cpp::computed(dtype) };
        match self {
            Sum => format!("Sum<{}, {exact}>", if dtype.is_float() { total } else { exact }),
            Product => format!("Product<{exact}>"),
            Mean => format!("Mean<{total}>"),
            Norm => format!("Norm<{total}>"),
            Variance | Deviation => format!("Spread<{total}, {}>", self == Deviation),
            Min | Max | Any | All => format!("Extreme<{ordered}, {}>", matches!(self, Max | Any)),
            ArgMin | ArgMax => format!("PlaceOfExtreme<{ordered}, {}>", self == ArgMax),
        }
    }
}
