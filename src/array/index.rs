//! Reading and writing by position, range, mask and index array.

use super::fuse::Formula;
use super::graph::Operand;
use super::layout::{Layout, Shape};
use super::op::Op;
use super::promote::{category, fit};
use super::shape::{self, out_of_range};
use super::{Array, Reduction, Term};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::fail;
use crate::runtime::is_refused_read_back;
use rustc_hash::FxBuildHasher;
use smallvec::smallvec;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;

/// What to take along one axis. Negative numbers count from the end.
#[derive(Clone)]
pub enum Subscript {
    /// One position, and the axis goes.
    At(i64),
    /// From `start` up to but not including `end`, or to the end of the axis.
    Range { start: i64, end: Option<i64> },
    /// Integers, which are positions, or a mask, which spans as many axes as it has.
    Array(Array),
}

/// A view, and the arrays that index some of its axes.
struct Selection {
    view: Array,
    arrays: Vec<(usize, Array)>,
}

impl Array {
    /// A view, unless an array is among the subscripts.
    pub fn get(&self, subscripts: &[Subscript]) -> Result<Self> {
        let selection = self.select(subscripts)?;
        match selection.leading_mask() {
            _ if selection.arrays.is_empty() => Ok(selection.view),
            Some(mask) => selection.view.compress(mask),
            None => selection.view.take(selection.offsets()?),
        }
    }

    /// Where an index occurs twice, either of its values may be kept.
    pub fn set(&self, subscripts: &[Subscript], value: Term) -> Result<()> {
        let selection = self.select(subscripts)?;
        let view = &selection.view;
        if selection.arrays.is_empty() {
            return match value {
                Term::Scalar(value) if view.size() == 1 => view.set_item(value),
                _ => view.fill(value),
            };
        }
        // A mask that was made from this array is computed now, and not later as part of the far larger offsets.
        self.storage.prepare_write()?;
        let values = view.as_values(value)?.into_type(view.dtype)?;
        match selection.leading_mask() {
            Some(mask) => view.set_masked(mask, values),
            None => view.put(selection.offsets()?, values),
        }
    }

    /// As `+=` on the selected elements, but an index that occurs twice gets both values.
    pub fn add_at(&self, subscripts: &[Subscript], value: Term) -> Result<()> {
        if self.dtype.size() < 4 {
            fail!(DType, "add_at needs an array of 32-bit or 64-bit numbers, not {}", self.dtype);
        }
        let selection = self.select(subscripts)?;
        if selection.arrays.is_empty() || selection.leading_mask().is_some() {
            let selected = self.get(subscripts)?;
            selected.update("+", value)?;
            return self.set(subscripts, selected.into());
        }
        self.storage.prepare_write()?;
        let values = self.as_values(value)?;
        if category(values.dtype) > category(self.dtype) {
            fail!(DType, "add_at cannot add {} values to an array of {}", values.dtype, self.dtype);
        }
        selection.view.scatter(Op::Code("op::add_at($0, $1, $2)"), selection.offsets()?, values.into_type(self.dtype)?)
    }

    fn set_item(&self, value: Scalar) -> Result<()> {
        let (bytes, size) = (fit(value, self.dtype)?.to_le_bytes(), self.dtype.size());
        self.backend().runtime().upload(
            self.storage.prepare_write()?,
            (self.layout.offset * size) as u64,
            &bytes[..size],
        )
    }

    fn select(&self, subscripts: &[Subscript]) -> Result<Selection> {
        let (mut view, mut arrays) = (self.clone(), Vec::new());
        // The next axis, as the view numbers it and as the array does.
        let (mut axis, mut own_axis) = (0, 0);
        for subscript in subscripts {
            let spanned = match subscript {
                Subscript::Array(mask) if mask.dtype == DType::Bool => mask.rank(),
                _ => 1,
            };
            let Some(lengths) = self.shape().get(own_axis..own_axis + spanned) else {
                return Err(Error::new(
                    ErrorKind::Index,
                    format!("there are more indices than {} has axes", self.summary()),
                )
                .note(
                    "a list holds one index for each axis; for several positions on one axis, write a[gpu([0, 2])]",
                ));
            };
            match *subscript {
                Subscript::At(index) => {
                    let refusal = || out_of_range(format_args!("index {index}"), own_axis, self.shape());
                    view.layout.select(axis, shape::position(index, lengths[0]).ok_or_else(refusal)?);
                }
                Subscript::Range { start, end } => {
                    let edge = |at: i64| {
                        if at == lengths[0] as i64 { Some(lengths[0]) } else { shape::position(at, lengths[0]) }
                    };
                    let Some((from, to)) = edge(start).zip(end.map_or(Some(lengths[0]), edge)) else {
                        let end = end.map(|end| end.to_string()).unwrap_or_default();
                        return Err(out_of_range(format_args!("the range {start}..{end}"), own_axis, self.shape()));
                    };
                    view.layout.slice(axis, from, to.saturating_sub(from), 1);
                }
                Subscript::Array(ref array) => {
                    self.backend().check_owns(array)?;
                    array.check_indexes(own_axis, lengths, self.shape())?;
                    arrays.push((axis, array.clone()));
                }
            }
            axis += if matches!(subscript, Subscript::At(_)) { 0 } else { spanned };
            own_axis += spanned;
        }
        Ok(Selection { view, arrays })
    }

    /// Checks that this array can index the axes of `shape` from `axis` on, which have the given lengths.
    fn check_indexes(&self, axis: usize, lengths: &[usize], shape: &[usize]) -> Result<()> {
        if self.dtype.is_float() {
            fail!(
                DType,
                "an index array must hold integers or bool, not {}: convert it with .astype(\"i32\")",
                self.dtype
            );
        }
        if self.dtype == DType::Bool {
            if self.shape() != lengths {
                fail!(
                    Shape,
                    "a mask of the shape {:?} does not fit the lengths {lengths:?} of {shape:?}",
                    self.shape()
                );
            }
            return Ok(());
        }
        self.check_range(axis, shape)
    }

    /// For positions that we made ourselves, which need no check to index an axis of this length.
    pub(super) fn known_to_index(self, length: usize) -> Self {
        self.storage.checked_as_indices.store(self.range_check(length), Relaxed);
        self
    }

    fn range_check(&self, length: usize) -> u64 {
        let view = (self.dtype, self.layout.offset, &self.layout.shape, &self.layout.strides);
        FxBuildHasher.hash_one((view, length, self.backend().epoch.load(Relaxed))) | 1
    }

    /// Checking waits for the device, so indices that passed are not checked again until they change.
    fn check_range(&self, axis: usize, shape: &[usize]) -> Result<()> {
        let (backend, length) = (self.backend(), shape[axis]);
        let check = self.range_check(length);
        let has_every_value = matches!((self.dtype, length), (DType::U8, 0x100..) | (DType::U16, 0x10000..));
        if has_every_value || self.storage.checked_as_indices.load(Relaxed) == check {
            return Ok(());
        }
        let is_inside = Op::Code("$0 < 0 ? i64($0) >= -$1 : u64($0) < $1");
        let inside = backend.apply(is_inside, DType::Bool, smallvec![self.clone().into(), Operand::i64(length)])?;
        let all_inside = inside.clone().reduce_all(Reduction::All);
        if all_inside.as_ref().is_err_and(is_refused_read_back) {
            // There are no values to look at yet, so the check goes along with the work.
            let checked = backend.nonzero(inside.into(), DType::Bool, out_of_range("an index", axis, shape))?;
            return checked.reduce(Reduction::All, None, false)?.compute();
        }
        if all_inside? == Scalar::Bool(true) {
            self.storage.checked_as_indices.store(check, Relaxed);
            return Ok(());
        }
        let place = inside.reduce_all(Reduction::ArgMin)?.to_f64() as i64;
        let index = self.clone().flatten()?.get(&[Subscript::At(place)])?.item()?;
        Err(out_of_range(format_args!("index {index}"), axis, shape)
            .note(format!("it is element {place} of the index array")))
    }

    /// The elements at the given offsets in the storage, and 0 for negative ones.
    pub(super) fn take(&self, offsets: Self) -> Result<Self> {
        self.backend().apply(
            Op::Costly("op::take($0, $1)"),
            self.dtype,
            smallvec![Operand::Table(self.clone()), offsets.into()],
        )
    }

    /// Stores `values` at the given offsets in the storage, passing over negative ones.
    fn put(&self, offsets: Self, values: Self) -> Result<()> {
        self.scatter(Op::Code("op::put($0, $1, $2)"), offsets, values)
    }

    fn scatter(&self, store: Op, offsets: Self, values: Self) -> Result<()> {
        let (backend, shape) = (self.backend(), offsets.layout.shape.clone());
        self.check_writable()?;
        let values = if values.shares_storage(self) { values.copy()? } else { values }.stretched_to(&shape)?;
        if offsets.size() == 0 || self.size() == 0 {
            return Ok(());
        }
        self.storage.prepare_write()?;
        let operands = smallvec![Operand::Target(self.clone()), offsets.into(), values.into()];
        let mut formula = Formula::new(backend, &shape);
        formula.set_recipe(&backend.recipe(store, DType::Bool, Layout::dense(&shape), operands)?, false)?;
        formula.scatter()?;
        backend.checks.doubt(&self.storage, formula.doubts);
        Ok(())
    }

    /// The shape of what a mask of the leading axes selects, and for each element its offset in that, or -1.
    fn packing(&self, mask: &Self) -> Result<(Shape, Self)> {
        let counter = if u32::try_from(mask.size()).is_ok() { DType::U32 } else { DType::I64 };
        let ranks = mask.clone().flatten()?.running_sums(0, counter)?;
        let count = if mask.size() == 0 { 0 } else { ranks.get(&[Subscript::At(-1)])?.item()?.to_f64() as usize };
        let rest = Layout::dense(&self.shape()[mask.rank()..]);
        let shape = [count].into_iter().chain(rest.shape.iter().copied()).collect();
        let (ranks, stride) = (self.aligned(ranks.with_shape(mask.shape())?), Operand::i64(rest.size()));
        let operands = smallvec![self.aligned(mask.clone()), ranks, stride, Operand::Position(rest)];
        Ok((shape, self.backend().apply(Op::Code("$0 ? ($1 - 1ll) * $2 + $3 : -1"), DType::I64, operands)?))
    }

    /// `leading`, with axes added so that it broadcasts against this array's first ones.
    fn aligned(&self, mut leading: Self) -> Operand {
        (leading.rank()..self.rank()).for_each(|axis| leading.layout.insert_axis(axis, 1, 0));
        leading.into()
    }

    fn compress(&self, mask: &Self) -> Result<Self> {
        let (shape, offsets) = self.packing(mask)?;
        let result = self.backend().uninitialized(self.dtype, &shape)?;
        result.put(offsets, self.clone())?;
        Ok(result)
    }

    fn set_masked(&self, mask: &Self, values: Self) -> Result<()> {
        let rest = &self.shape()[mask.rank()..];
        let is_same_for_all = values.shape().iter().rev().skip(rest.len()).all(|length| *length == 1);
        let values = if is_same_for_all {
            values.stretched_to(rest)?
        } else {
            let (shape, offsets) = self.packing(mask)?;
            values.stretched_to(&shape)?.copy()?.take(offsets)?
        };
        let operands = smallvec![self.aligned(mask.clone()), Operand::Position(self.layout.clone())];
        self.put(self.backend().apply(Op::Code("$0 ? $1 : -1"), DType::I64, operands)?, values)
    }
}

impl Selection {
    fn leading_mask(&self) -> Option<&Array> {
        match &self.arrays[..] {
            [(0, mask)] if mask.dtype == DType::Bool => Some(mask),
            _ => None,
        }
    }

    /// The offset in the storage of each selected element. The index arrays broadcast together, and their shape takes
    /// the place of their axes, or comes first if those are not neighbours.
    fn offsets(&self) -> Result<Array> {
        let (backend, layout) = (self.view.backend(), &self.view.layout);
        let indices =
            self.arrays.iter().map(|(axis, array)| Ok((*axis, array.as_indices()?))).collect::<Result<Vec<_>>>()?;
        let joint =
            indices.iter().try_fold(Shape::new(), |joint, (_, array)| shape::broadcast(&joint, array.shape()))?;
        let are_neighbours = indices.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0);
        let place = if are_neighbours { indices[0].0 } else { 0 };
        let mut rest =
            layout.with_axes((0..layout.rank()).filter(|axis| indices.iter().all(|(indexed, _)| indexed != axis)));
        let after = rest.rank() - place;
        joint.iter().rev().for_each(|length| rest.insert_axis(place, *length, 0));
        shape::checked_size(&rest.shape)?;
        let mut offsets = backend.apply(Op::CAST, DType::I64, smallvec![Operand::Position(rest)])?;
        for (axis, mut index) in indices {
            (0..after).for_each(|_| index.layout.insert_axis(index.rank(), 1, 0));
            let operands = smallvec![
                offsets.into(),
                index.into(),
                Operand::i64(layout.shape[axis]),
                Operand::i64(layout.strides[axis])
            ];
            offsets = backend.apply(Op::Code("op::advance($0, $1, $2, $3)"), DType::I64, operands)?;
        }
        Ok(offsets)
    }
}

impl Array {
    /// The flat positions of the elements that are not zero, as `i64`.
    pub fn nonzero(self) -> Result<Self> {
        let (positions, size) = (Operand::Position(Layout::dense(self.shape())), self.size());
        let positions = self.backend().apply(Op::CAST, DType::I64, smallvec![positions])?;
        Ok(positions.compress(&self.into_type(DType::Bool)?)?.known_to_index(size))
    }

    fn as_indices(&self) -> Result<Self> {
        match self.dtype {
            DType::Bool if self.rank() == 1 => self.clone().nonzero(),
            DType::Bool => fail!(
                Index,
                "a mask of the shape {:?} must be the only array among the indices, and the first",
                self.shape()
            ),
            _ => Ok(self.clone()),
        }
    }
}
