//! The rules for shapes and axis numbers.

use super::layout::Shape;
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::fail;

pub const MOST_AXES: usize = 32;

/// The number of elements, if an array can have this shape.
pub fn checked_size(shape: &[usize]) -> Result<usize> {
    if shape.len() > MOST_AXES {
        fail!(Shape, "an array can have {MOST_AXES} axes, not {}", shape.len());
    }
    // Lengths of 0 are left out, so that strides and byte counts cannot overflow either.
    let nonzero = shape.iter().try_fold(1usize, |size, length| size.checked_mul(*length.max(&1)));
    if nonzero.is_none_or(|size| size > 1 << 59) {
        fail!(OutOfMemory, "the shape {shape:?} has more elements than any memory holds");
    }
    Ok(shape.iter().product())
}

/// The shape that two arrays broadcast to.
pub fn broadcast(left: &[usize], right: &[usize]) -> Result<Shape> {
    let (long, short) = if left.len() >= right.len() { (left, right) } else { (right, left) };
    let mut shape = Shape::from_slice(long);
    for (length, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *length == 1 {
            *length = other;
        } else if other != 1 && other != *length {
            return Err(Error::new(ErrorKind::Shape, format!("the shapes {left:?} and {right:?} do not match"))
                .note("counted from the last axis, two lengths must be equal, or one of them 1"));
        }
    }
    Ok(shape)
}

/// An axis number, where negative ones count from the end.
pub fn axis(number: i64, rank: usize) -> Result<usize> {
    position(number, rank).ok_or_else(|| {
        let axes = if rank == 1 { "1 axis".into() } else { format!("{rank} axes") };
        Error::new(ErrorKind::Shape, format!("there is no axis {number} in an array with {axes}"))
    })
}

/// Axis numbers, none of which may occur twice.
pub fn axes(numbers: &[i64], rank: usize) -> Result<Shape> {
    let mut axes = Shape::new();
    for &number in numbers {
        let axis = axis(number, rank)?;
        if axes.contains(&axis) {
            fail!(Shape, "axis {axis} occurs twice in {numbers:?}");
        }
        axes.push(axis);
    }
    Ok(axes)
}

/// A place among `length`, where negative numbers count from the end.
pub fn position(index: i64, length: usize) -> Option<usize> {
    let from_start = if index < 0 { index + length as i64 } else { index };
    usize::try_from(from_start).ok().filter(|position| *position < length)
}

pub fn out_of_range(what: impl std::fmt::Display, axis: usize, shape: &[usize]) -> Error {
    let place = match shape {
        [length] => format!("an array of {}", count(*length as u64, "element")),
        _ => format!("axis {axis} of the shape {shape:?}"),
    };
    Error::new(ErrorKind::Index, format!("{what} is out of range for {place}"))
}
