//! Reductions and running sums.

use super::fuse::{Destination, Formula};
use super::graph::Recipe;
use super::layout::Layout;
use super::layout::Shape;
use super::op::Op;
use super::promote::{self, accumulated, widened};
use super::reduction::Reduction::{self, *};
use super::{Array, Term, shape};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use smallvec::smallvec;

impl Array {
    /// Reduces all elements, and waits for the result. It is no narrower than `f32`, and `f64` for integers' mean.
    pub fn reduce_all(self, reduction: Reduction) -> Result<Scalar> {
        let dtype = match reduction.result_type(self.dtype) {
            DType::F32 if !self.dtype.is_float() => DType::F64,
            dtype => widened(dtype),
        };
        let (backend, rank) = (self.backend().clone(), self.rank());
        if self.size() == 0 {
            backend.wait()?;
            return Ok(Scalar::from_bits(promote::fit(reduction.of_nothing(|| self.summary())?, dtype)?, dtype));
        }
        let source = self.prepared_for(reduction, rank)?;
        let formula = Formula::of(&source)?;
        let bits = backend
            .runtime()
            .read_scalar(|mailbox| formula.reduce(reduction, rank, dtype, Destination::Host(mailbox)))?;
        backend.checks.verify(backend.runtime())?;
        Ok(Scalar::from_bits(bits, dtype))
    }

    /// Reduces the given axes, or all. With `keep_axes` they stay in the result, with length 1.
    pub fn reduce(self, reduction: Reduction, axes: Option<&[i64]>, keep_axes: bool) -> Result<Self> {
        let mut axes = axes.map_or_else(|| Ok((0..self.rank()).collect()), |axes| shape::axes(axes, self.rank()))?;
        axes.sort_unstable();
        let dtype = reduction.result_type(self.dtype);
        let length = axes.iter().map(|axis| self.shape()[*axis]).product();
        let mut result = self.with_axes_last(&axes).reduce_last(reduction, axes.len(), dtype)?;
        if keep_axes {
            axes.iter().for_each(|axis| result.layout.insert_axis(*axis, 1, 0));
        }
        Ok(if reduction.is_positional() { result.known_to_index(length) } else { result })
    }

    fn reduce_last(self, reduction: Reduction, axes: usize, dtype: DType) -> Result<Self> {
        let backend = self.backend().clone();
        let (kept, reduced) = self.shape().split_at(self.rank() - axes);
        if reduced.contains(&0) {
            return backend.full(kept, reduction.of_nothing(|| self.summary())?, dtype);
        }
        let shape = Shape::from_slice(kept);
        let source = self.prepared_for(reduction, axes)?;
        backend.defer(Recipe::new(Op::Reduce(reduction, axes), dtype, Layout::dense(&shape), smallvec![source.into()])?)
    }

    /// The elements that the reducer takes.
    fn prepared_for(self, reduction: Reduction, axes: usize) -> Result<Self> {
        match reduction {
            Any | All => self.into_type(DType::Bool),
            Variance | Deviation => self.centred(axes),
            _ => Ok(self),
        }
    }

    /// The elements' distances in `f64` from a value near their mean. For types with digits to spare in `f64`,
    /// the first element is near enough, and that saves a pass over memory.
    fn centred(self, axes: usize) -> Result<Self> {
        let kept = self.rank() - axes;
        let mut centre = match self.dtype.size() {
            8 => self.clone().reduce_last(Mean, axes, DType::F64)?,
            _ => self.clone().with_axes(0..kept),
        };
        (0..axes).for_each(|_| centre.layout.insert_axis(kept, 1, 0));
        self.backend().clone().apply(Op::Code("f64($0) - f64($1)"), DType::F64, smallvec![self.into(), centre.into()])
    }

    /// The products that `dot` sums. They neither overflow nor round to 16 bits.
    pub fn products(self, other: Self, may_broadcast: bool) -> Result<Self> {
        if !may_broadcast && self.shape() != other.shape() {
            let headline = format!("dot needs equal shapes, not {:?} and {:?}", self.shape(), other.shape());
            return Err(Error::new(ErrorKind::Shape, headline).note("matmul(a, b) multiplies matrices"));
        }
        let dtype = widened(accumulated(promote::promote(self.dtype, other.dtype)?));
        let backend = self.backend().clone();
        backend.call("*", [Term::Array(self.into_type(dtype)?), Term::Array(other.into_type(dtype)?)])
    }

    /// Running sums along an axis, or else of all elements in order.
    pub fn cumsum(self, axis: Option<i64>) -> Result<Self> {
        let source = if axis.is_some() { self } else { self.flatten()? };
        source.running_sums(shape::axis(axis.unwrap_or(0), source.rank())?, accumulated(source.dtype))
    }

    pub(super) fn running_sums(&self, axis: usize, dtype: DType) -> Result<Self> {
        let result = self.backend().uninitialized(dtype, self.shape())?;
        if self.size() > 0 {
            let formula = Formula::of(self)?;
            formula.scan(axis, result.storage.compute()?, result.as_output())?;
            self.backend().checks.doubt(&result.storage, formula.doubts);
        }
        Ok(result)
    }
}
