//! Other arrangements of the same elements.

use super::layout::{Layout, Shape};
use super::{Array, shape};
use crate::base::{DType, Error, ErrorKind, Result};
use crate::fail;

impl Array {
    /// With the axes in reverse order.
    pub fn transposed(self) -> Self {
        let rank = self.rank();
        self.with_axes((0..rank).rev())
    }

    /// With the axes in the given order.
    pub fn transpose(self, order: &[i64]) -> Result<Self> {
        if order.len() != self.rank() {
            fail!(Shape, "{order:?} must list each axis of {} once", self.summary());
        }
        let axes = shape::axes(order, self.rank())?;
        Ok(self.with_axes(axes))
    }

    pub fn swap_axes(self, first: i64, second: i64) -> Result<Self> {
        let mut order: Shape = (0..self.rank()).collect();
        order.swap(shape::axis(first, self.rank())?, shape::axis(second, self.rank())?);
        Ok(self.with_axes(order))
    }

    pub(super) fn with_axes(self, axes: impl IntoIterator<Item = usize>) -> Self {
        Self { layout: self.layout.with_axes(axes), ..self }
    }

    /// With the given axes last, and all others in order before them.
    pub(super) fn with_axes_last(self, last: &[usize]) -> Self {
        let others = (0..self.rank()).filter(|axis| !last.contains(axis));
        self.with_axes(others.chain(last.iter().copied()))
    }

    /// Undoes [`Array::with_axes_last`] for one axis.
    pub(super) fn with_last_axis_at(self, axis: usize) -> Self {
        let last = self.rank() - 1;
        self.with_axes((0..axis).chain([last]).chain(axis..last))
    }

    /// One length may be -1, for whatever is left over. As in NumPy, the result is a copy only where no view will do.
    pub fn reshape(self, lengths: &[i64]) -> Result<Self> {
        let refusal =
            || format!("cannot reshape {}, which has {} elements, to {lengths:?}", self.summary(), self.size());
        let unknown = lengths.iter().position(|length| *length == -1);
        let known =
            |(axis, length): (usize, &i64)| if Some(axis) == unknown { Some(1) } else { usize::try_from(*length).ok() };
        let Some(mut shape) = lengths.iter().enumerate().map(known).collect::<Option<Shape>>() else {
            return Err(Error::new(ErrorKind::Shape, refusal()).note("only one length may be -1, and no other below 0"));
        };
        let rest = shape.iter().fold(1usize, |size, length| size.saturating_mul(*length));
        match unknown {
            Some(axis) if rest > 0 && self.size().is_multiple_of(rest) => shape[axis] = self.size() / rest,
            None if rest == self.size() => {}
            _ => fail!(Shape, "{}", refusal()),
        }
        shape::checked_size(&shape)?;
        self.with_shape(&shape)
    }

    /// `shape` has as many elements as the array.
    pub(super) fn with_shape(self, shape: &[usize]) -> Result<Self> {
        let dense = Layout::dense(shape);
        match if self.size() == 0 { Some(dense.clone()) } else { dense.through(&self.layout) } {
            Some(layout) => Ok(Self { layout, ..self }),
            None => Ok(Self { layout: dense, ..self.copy()? }),
        }
    }

    pub fn flatten(self) -> Result<Self> {
        let size = self.size();
        self.with_shape(&[size])
    }

    /// With a new axis of length 1, which has the given number in the result.
    pub fn expand_dims(mut self, axis: i64) -> Result<Self> {
        self.layout.insert_axis(shape::axis(axis, self.rank() + 1)?, 1, 0);
        shape::checked_size(self.shape())?;
        Ok(self)
    }

    /// Without the given axis of length 1, or without all such axes.
    pub fn squeeze(self, axis: Option<i64>) -> Result<Self> {
        let axis = axis.map(|axis| shape::axis(axis, self.rank())).transpose()?;
        if let Some(axis) = axis.filter(|axis| self.shape()[*axis] != 1) {
            fail!(Shape, "cannot squeeze axis {axis} of {}, as its length is not 1", self.summary());
        }
        let stays = |other: &usize| axis.map_or(self.shape()[*other] != 1, |axis| axis != *other);
        let kept: Shape = (0..self.rank()).filter(stays).collect();
        Ok(self.with_axes(kept))
    }

    pub fn broadcast_to(self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self);
        }
        if shape::broadcast(self.shape(), shape).ok().is_none_or(|joint| *joint != *shape) {
            fail!(Shape, "cannot broadcast the shape {:?} to {shape:?}", self.shape());
        }
        self.backend().checked_bytes(self.dtype, shape)?;
        Ok(Self { layout: self.layout.broadcast_to(shape), ..self })
    }

    /// Every `step`-th position along an axis, from the end if `step` is negative.
    pub fn every(mut self, step: i64, axis: i64) -> Result<Self> {
        let axis = shape::axis(axis, self.rank())?;
        if step == 0 {
            fail!(Argument, "the step must not be 0");
        }
        let length = self.shape()[axis];
        let start = if step < 0 { length.saturating_sub(1) } else { 0 };
        self.layout.slice(axis, start, length.div_ceil(step.unsigned_abs() as usize), step as isize);
        Ok(self)
    }

    /// The same bytes as elements of another type. If their size differs, so does the length of the last axis.
    pub fn view(mut self, dtype: DType) -> Result<Self> {
        let (old, new) = (self.dtype.size(), dtype.size());
        if old != new {
            let Some(layout) = resized(&self.layout, old, new) else {
                return Err(Error::new(ErrorKind::Shape, format!("cannot view {} as {dtype}", self.summary()))
                    .note(format!(
                        "each run along the last axis must be dense, and start and end at a multiple of {new} bytes"
                    ))
                    .note("a .copy() is dense, and .astype(type) converts values instead"));
            };
            self.layout = layout;
        }
        // A formula knows values, not bytes.
        self.compute()?;
        Ok(Self { dtype, ..self })
    }
}

fn resized(layout: &Layout, old: usize, new: usize) -> Option<Layout> {
    let last = layout.rank().checked_sub(1).filter(|last| layout.strides[*last] == 1 || layout.shape[*last] <= 1)?;
    let convert = |count: usize| (count * old).is_multiple_of(new).then(|| count * old / new);
    let mut resized = layout.clone().starting_at(convert(layout.offset)?);
    (resized.shape[last], resized.strides[last]) = (convert(layout.shape[last])?, 1);
    for axis in (0..last).filter(|axis| layout.shape[*axis] > 1) {
        resized.strides[axis] = convert(layout.strides[axis].unsigned_abs())? as isize * layout.strides[axis].signum();
    }
    Some(resized)
}
