//! Other arrangements of an array's elements.

use super::convert::{ArrayLike, Axis, Lengths, OneOrMore, stored_in};
use crate::array::Array;
use crate::base::{DType, Result};
use crate::script::{Call, FromScript, Registry};
use rhai::Dynamic;

/// Rhai needs a setter for `m.T += x`.
fn register_setter(registry: &mut Registry) {
    registry.module().set_setter_fn("T", |array: &mut Array, value: Dynamic| {
        Ok(array.clone().transposed().fill(stored_in(array, ArrayLike::from_script(value.flatten())?)?)?)
    });
}

functions!(
    also(register_setter);

    /// A view with the axes reversed.
    ///
    /// ```rhai
    /// assert_eq(gpu([[1, 2, 3]]).T, [[1], [2], [3]]);
    /// ```
    #[script(".T")]
    fn transposed(_: &Call, array: Array) -> Result<Array> {
        Ok(array.transposed())
    }

    /// A view with the axes in the given order, or else reversed.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 3, 4]).transpose([1, 0, 2]).shape, [3, 2, 4]);
    /// ```
    fn transpose(call: &Call, array: ArrayLike, axes: Option<Vec<i64>>) -> Result<Array> {
        let array = array.into_array(call)?;
        match axes {
            Some(axes) => array.transpose(&axes),
            None => Ok(array.transposed()),
        }
    }

    /// A view with two axes swapped.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 3, 4]).transpose(-1, -2).shape, [2, 4, 3]);
    /// ```
    #[script("transpose")]
    fn swap_axes(call: &Call, array: ArrayLike, first: Axis, second: Axis) -> Result<Array> {
        array.into_array(call)?.swap_axes(first.0, second.0)
    }

    /// The same elements in another shape, in which one length may be -1 for whatever is left over.
    ///
    /// As in NumPy it is a view where the strides allow, and otherwise a copy.
    ///
    /// ```rhai
    /// assert_eq(arange(4).reshape([2, -1]), [[0, 1], [2, 3]]);
    /// ```
    fn reshape(call: &Call, array: ArrayLike, shape: OneOrMore<i64>) -> Result<Array> {
        array.into_array(call)?.reshape(&shape.0)
    }

    #[script("reshape")]
    fn reshape_as_in_numpy(_: &Call, array: Array, first: i64, second: i64, third: Option<i64>) -> Result<Array> {
        array.reshape(&[first, second].into_iter().chain(third).collect::<Vec<_>>())
    }

    /// The elements along one axis, as `reshape(-1)` gives them: a view where the strides allow.
    ///
    /// ```rhai
    /// assert_eq(eye(2).flatten(), [1, 0, 0, 1]);
    /// ```
    fn flatten(call: &Call, array: ArrayLike) -> Result<Array> {
        array.into_array(call)?.flatten()
    }

    /// A view with a new axis of length 1, for broadcasting.
    ///
    /// ```rhai
    /// let a = arange(2);
    /// assert_eq(a.expand_dims(1) * 10 + a, [[0, 1], [10, 11]]);
    /// ```
    fn expand_dims(call: &Call, array: ArrayLike, axis: Axis) -> Result<Array> {
        array.into_array(call)?.expand_dims(axis.0)
    }

    /// A view without one axis of length 1, or without all of them.
    ///
    /// ```rhai
    /// assert_eq(zeros([1, 3, 1]).squeeze().shape, [3]);
    /// ```
    fn squeeze(call: &Call, array: ArrayLike, axis: Option<Axis>) -> Result<Array> {
        array.into_array(call)?.squeeze(axis.map(|axis| axis.0))
    }

    /// A view that repeats the elements to fill a shape. It cannot be written to.
    ///
    /// ```rhai
    /// assert_eq(arange(2).broadcast_to([2, 2]), [[0, 1], [0, 1]]);
    /// ```
    fn broadcast_to(call: &Call, array: ArrayLike, shape: Lengths) -> Result<Array> {
        array.into_array(call)?.broadcast_to(&shape.0)
    }

    /// A view of every `step`-th position along an axis (the first by default). A negative step starts from the end.
    ///
    /// ```rhai
    /// assert_eq(arange(5).every(2), [0, 2, 4]);
    /// assert_eq(arange(3).every(-1), [2, 1, 0]);
    /// ```
    fn every(_: &Call, array: Array, step: i64, axis: Option<Axis>) -> Result<Array> {
        array.every(step, axis.map_or(0, |axis| axis.0))
    }

    /// A view of the same bytes as another type. If its size differs, so does the length of the last axis.
    ///
    /// ```rhai
    /// assert_eq(ones(1).view("u32"), [0x3f800000]);
    /// assert_eq(gpu([258], "u16").view("u8"), [2, 1]);
    /// ```
    fn view(_: &Call, array: Array, dtype: DType) -> Result<Array> {
        array.view(dtype)
    }

    /// A dense array with the same values and memory of its own. `let b = a` and slices share theirs.
    ///
    /// ```rhai
    /// let a = zeros(2);
    /// let b = a.copy();
    /// a[0] = 1;
    /// assert_eq(b, [0, 0]);
    /// ```
    fn copy(_: &Call, array: Array) -> Result<Array> {
        array.copy()
    }
);
