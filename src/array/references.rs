//! What the reference results of attention and image kernels need. All but `topk` fuse as arithmetic does.

use super::graph::Operand;
use super::layout::{Layout, Shape};
use super::op::Op;
use super::promote::{self, floating, widened};
use super::sort::LONGEST_SHORT_ROW;
use super::{Array, Reduction, Term, shape};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use smallvec::smallvec;

/// As in `op::correlate`.
const MOST_CORRELATED_AXES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Triangle {
    Lower,
    Upper,
}

/// Each element's position along one axis of `shape`.
fn coordinates(shape: &[usize], axis: usize) -> Operand {
    let mut layout = Layout::dense(shape);
    layout.strides = (0..shape.len()).map(|other| isize::from(other == axis)).collect();
    Operand::Position(layout)
}

impl Array {
    /// 16-bit floats are computed in `f32`, and rounded once.
    pub fn softmax(self, axis: i64) -> Result<Self> {
        let (backend, dtype) = (self.backend().clone(), floating(self.dtype));
        shape::axis(axis, self.rank())?;
        if self.size() == 0 {
            return self.astype(dtype);
        }
        let scores = self.into_type(widened(dtype))?;
        let highest = scores.clone().reduce(Reduction::Max, Some(&[axis]), true)?;
        let weights = backend.call("exp", [backend.call("-", [scores.into(), highest.into()])?.into()])?;
        let total = weights.clone().reduce(Reduction::Sum, Some(&[axis]), true)?;
        backend.call("/", [weights.into(), total.into()])?.into_type(dtype)
    }

    /// Zeros on the other side of a diagonal of the last two axes. Diagonal 1 is the one above the main one.
    pub fn triangle(self, kept: Triangle, diagonal: i64) -> Result<Self> {
        let Some(rows) = self.rank().checked_sub(2) else {
            fail!(Shape, "a triangle is part of a matrix or of a stack of them, not of {}", self.summary());
        };
        let backend = self.backend().clone();
        let test = Op::Code(if kept == Triangle::Lower { "$1 - $0 <= $2" } else { "$1 - $0 >= $2" });
        let [row, column] = [rows, rows + 1].map(|axis| coordinates(self.shape(), axis));
        let is_kept = backend.apply(test, DType::Bool, smallvec![row, column, Operand::i64(diagonal)])?;
        backend.select(is_kept.into(), self.into(), Term::Scalar(Scalar::Bool(false)))
    }

    /// The `count` largest elements along an axis, the largest first, and their positions. NaN counts as largest.
    pub fn largest(self, count: usize, axis: i64) -> Result<(Self, Self)> {
        let number = shape::axis(axis, self.rank())?;
        let length = self.shape()[number];
        if count > length {
            fail!(Shape, "cannot take the {count} largest along axis {number} of {}", self.summary());
        }
        let rows = self.with_axes_last(&[number]);
        let positions = rows.places_of_largest(count)?;
        let values = rows.along_rows(positions.clone())?.with_last_axis_at(number).packed()?;
        let positions = positions.with_last_axis_at(number).packed()?;
        // Left pending, they would keep the whole array and its order in memory.
        positions.compute().and_then(|()| values.compute())?;
        Ok((values, positions.known_to_index(length)))
    }

    /// The same positions, along the last axis.
    fn places_of_largest(&self, count: usize) -> Result<Self> {
        let length = self.row_length();
        if length > LONGEST_SHORT_ROW && (1..=length / 64).contains(&count) {
            let candidates = self.candidates(count)?;
            return candidates.along_rows(self.along_rows(candidates.clone())?.places_of_largest(count)?);
        }
        // Sorting is stable, so reversing both before and after it puts the first of equals first.
        let from_end = self.clone().every(-1, -1)?.argsort(-1)?.every(-1, -1)?.first_columns(count);
        self.backend().call("-", [Term::Scalar(Scalar::Int(length as i128 - 1)), from_end.into()])
    }

    /// Rising positions that include those of the `count` largest: those lie in the `count` pieces of a row whose
    /// maxima are largest, or in what is left over after the last piece.
    fn candidates(&self, count: usize) -> Result<Self> {
        let (backend, length) = (self.backend(), self.row_length());
        let piece = (length / count).isqrt().next_power_of_two();
        let covered = length - length % piece;
        let shape = |last: &[usize]| [&self.shape()[..self.rank() - 1], last].concat();
        let pieces = self.clone().first_columns(covered).with_shape(&shape(&[length / piece, piece]))?;
        let best = pieces.reduce(Reduction::Max, Some(&[-1]), false)?.places_of_largest(count)?.sort(-1)?;
        let operands = smallvec![best.expand_dims(-1)?.into(), Operand::i64(piece), coordinates(&[piece], 0)];
        let within = backend.apply(Op::Code("$0 * $1 + $2"), DType::I64, operands)?;
        let within = within.with_shape(&shape(&[count * piece]))?;
        if covered == length {
            return Ok(within);
        }
        let rest = backend.arange([covered, length, 1].map(|it| Scalar::Int(it as i128)), Some(DType::I64))?;
        Self::concat(vec![within, rest.broadcast_to(&shape(&[length - covered]))?], -1)
    }

    fn first_columns(mut self, count: usize) -> Self {
        let last = self.rank() - 1;
        self.layout.slice(last, 0, count, 1);
        self
    }

    /// Each row's elements at that row's `positions`.
    fn along_rows(&self, positions: Self) -> Result<Self> {
        let (mut firsts, last) = (self.layout.clone(), self.rank() - 1);
        (firsts.shape[last], firsts.strides[last]) = (positions.row_length(), 0);
        let operands = smallvec![Operand::Position(firsts), positions.into(), Operand::i64(self.strides()[last])];
        self.take(self.backend().apply(Op::Code("$0 + $1 * $2"), DType::I64, operands)?)
    }

    /// Moves the elements `shift` places along an axis, or else in flat order. Those that leave one end enter at the other.
    pub fn roll(self, shift: i64, axis: Option<i64>) -> Result<Self> {
        let Some(axis) = axis else {
            let shape = self.layout.shape.clone();
            return self.flatten()?.roll(shift, Some(0))?.with_shape(&shape);
        };
        let axis = shape::axis(axis, self.rank())?;
        let (length, stride) = (self.shape()[axis].max(1) as i64, self.strides()[axis] as i64);
        let shift = shift.rem_euclid(length);
        let operands = [Operand::Position(self.layout.clone()), coordinates(self.shape(), axis)];
        let operands =
            operands.into_iter().chain([shift, (length - shift) * stride, -shift * stride].map(Operand::i64));
        self.take(self.backend().apply(Op::Code("$0 + ($1 < $2 ? $3 : $4)"), DType::I64, operands.collect())?)
    }

    /// `widths` has the number of new elements before and after each axis.
    pub fn pad(self, widths: &[[usize; 2]], value: Scalar) -> Result<Self> {
        let (backend, dtype) = (self.backend().clone(), self.dtype);
        if widths.len() != self.rank() {
            fail!(Shape, "{} needs a width for each of its axes, not {}", self.summary(), widths.len());
        }
        let padded =
            |(length, [before, after]): (&usize, &[usize; 2])| length.saturating_add(*before).saturating_add(*after);
        let shape: Shape = self.shape().iter().zip(widths).map(padded).collect();
        backend.checked_bytes(dtype, &shape)?;
        if self.size() == 0 {
            return backend.full(&shape, value, dtype);
        }
        let mut offsets = backend.full(&shape, Scalar::Int(self.layout.offset as i128), DType::I64)?;
        for (axis, [before, _]) in widths.iter().enumerate() {
            let [length, stride] = [self.shape()[axis] as isize, self.strides()[axis]].map(Operand::i64);
            let operands = smallvec![offsets.into(), coordinates(&shape, axis), Operand::i64(*before), length, stride];
            let advance = Op::Code("$0 >= 0 && u64($1 - $2) < u64($3) ? $0 + ($1 - $2) * $4 : -1");
            offsets = backend.apply(advance, DType::I64, operands)?;
        }
        let operands = smallvec![Operand::Table(self), offsets.into(), Term::Scalar(value).into_operand(dtype)?];
        backend.apply(Op::Costly("$1 >= 0 ? $T(op::widened($0[$1])) : $2"), dtype, operands)
    }

    /// For each element, the sum of its neighbours times `mask`, whose middle lies on it. Outside the array are zeros.
    pub fn correlate(self, mask: Self) -> Result<Self> {
        let (backend, rank) = (self.backend().clone(), self.rank());
        backend.check_owns(&mask)?;
        if !(1..=MOST_CORRELATED_AXES).contains(&rank) || mask.rank() != rank || mask.size() == 0 {
            let (array, mask) = (self.summary(), mask.summary());
            fail!(
                Shape,
                "correlate takes 1 to 3 axes, and a mask with as many and some elements, not {array} and {mask}"
            );
        }
        let dtype = match promote::promote(self.dtype, mask.dtype)? {
            narrow if !narrow.is_float() && narrow.size() < 4 => DType::I32,
            dtype => promote::for_arithmetic(dtype),
        };
        let widths: Vec<[usize; 2]> = mask.shape().iter().map(|length| [length / 2, (length - 1) / 2]).collect();
        let shape = self.layout.shape.clone();
        let padded = self.into_type(widened(dtype))?.pad(&widths, Scalar::Int(0))?;
        let mut corners = padded.layout.clone();
        corners.shape = shape;
        // Missing axes count as leading ones of length 1.
        let from_end = |values: &[isize], axis: usize, missing| rank.checked_sub(axis).map_or(missing, |at| values[at]);
        let lengths: Vec<isize> = mask.shape().iter().map(|length| *length as isize).collect();
        let sizes = [3, 2, 1].map(|axis| from_end(&lengths, axis, 1));
        let strides = [3, 2].map(|axis| from_end(padded.strides(), axis, 0));
        let weights = mask.astype(widened(dtype))?;
        let operands = [Operand::Table(padded), Operand::Position(corners), Operand::Table(weights)];
        let operands = operands.into_iter().chain(sizes.into_iter().chain(strides).map(Operand::i64)).collect();
        let code = match dtype.is_float() {
            true => "op::correlate<f64>($0 + $1, $2, $3, $4, $5, $6, $7)",
            false => "op::correlate<$U>($0 + $1, $2, $3, $4, $5, $6, $7)",
        };
        backend.apply(Op::Costly(code), dtype, operands)
    }
}
