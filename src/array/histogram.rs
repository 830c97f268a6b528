//! Counting elements in bins of equal width, with NumPy's edges.

use super::fuse::Formula;
use super::graph::Operand;
use super::op::Op;
use super::{Array, Reduction};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::fail;
use smallvec::smallvec;

const MOST_BINS: usize = 1 << 24;

impl Array {
    /// The ends of the bins: those given, or else the smallest and the largest element, moved apart if they are equal.
    pub fn histogram_range(&self, low: Option<f64>, high: Option<f64>) -> Result<(f64, f64)> {
        let end = |given: Option<f64>, reduction, of_nothing| match given {
            Some(end) => Ok(end),
            None if self.size() == 0 => Ok(of_nothing),
            None => self.clone().reduce_all(reduction).map(Scalar::to_f64),
        };
        let (low, high) = (end(low, Reduction::Min, 0.0)?, end(high, Reduction::Max, 1.0)?);
        if !(low <= high && (high - low).is_finite()) {
            return Err(Error::new(ErrorKind::Argument, format!("a histogram cannot range from {low} to {high}"))
                .note("give finite ends, as in histogram(a, bins, low, high); elements outside them are not counted"));
        }
        // Half a unit would not move a huge value.
        let margin = if low == high { (low.abs() * f64::EPSILON.sqrt()).max(0.5) } else { 0.0 };
        Ok(((low - margin).max(f64::MIN), (high + margin).min(f64::MAX)))
    }

    /// How many elements lie in each bin, as `i64`. A bin includes its lower edge, and the last one its upper edge too.
    pub fn histogram(self, bins: usize, low: Option<f64>, high: Option<f64>) -> Result<Self> {
        if !(1..=MOST_BINS).contains(&bins) {
            fail!(Argument, "a histogram can have from 1 to {MOST_BINS} bins, not {bins}");
        }
        let backend = self.backend().clone();
        let from_elements = low.is_none() && high.is_none();
        let (low, high) = self.histogram_range(low, high)?;
        // NumPy compares in the elements' type, and finds the edges in that too if the ends came from the elements.
        let is_single = self.dtype.is_float() && self.dtype != DType::F64 && are_edges_distinct_in_f32(low, high, bins);
        let compared = if is_single { DType::F32 } else { DType::F64 };
        let edge = if from_elements { compared } else { DType::F64 };
        let number = |value: f64, dtype| super::Term::Scalar(Scalar::Float(value)).into_operand(dtype);
        let range = if edge == DType::F32 { f64::from(high as f32 - low as f32) } else { high - low };
        let operands = smallvec![
            self.into_type(compared)?.into(),
            number(low, edge)?,
            number(high, edge)?,
            number(range / bins as f64, edge)?,
            number(bins as f64 / range, compared)?,
            Operand::constant(Scalar::Int(bins as i128), DType::I32),
        ];
        backend.apply(Op::Code("op::bin_of($0, $1, $2, $3, $4, $5)"), DType::I32, operands)?.count_numbers(bins)
    }

    /// How often each number below `bins` occurs among these `i32`, as `i64`. Negative ones are left out.
    pub(super) fn count_numbers(&self, bins: usize) -> Result<Self> {
        let backend = self.backend();
        let counts = Self::from_buffer(backend, backend.allocate_zeroed(8 * bins)?, DType::I64, &[bins]);
        if self.size() > 0 {
            let formula = Formula::of(self)?;
            formula.count_bins(counts.storage.compute()?, bins)?;
            backend.checks.doubt(&counts.storage, formula.doubts);
        }
        Ok(counts)
    }
}

fn are_edges_distinct_in_f32(low: f64, high: f64, bins: usize) -> bool {
    let (low, high) = (low as f32, high as f32);
    let width = (high - low) / bins as f32;
    width.is_normal() && width >= low.abs().max(high.abs()) * f32::EPSILON
}
