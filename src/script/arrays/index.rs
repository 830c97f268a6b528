//! `a[...]`.

use super::convert::{ArrayLike, number_or_array, stored_in};
use crate::array::{Array, Subscript};
use crate::base::{DType, Error, ErrorKind, Result};
use crate::script::argument::describe;
use crate::script::{Call, FromScript};
use rhai::Dynamic;
use smallvec::{SmallVec, smallvec};
use std::ops::{Range, RangeInclusive};

/// One subscript, or a list with one for each axis. Within that, a list stands for an index array.
fn subscripts(array: &Array, index: Dynamic) -> Result<SmallVec<[Subscript; 2]>> {
    let is_mask = index.as_array_ref().is_ok_and(|items| items.first().is_some_and(Dynamic::is_bool));
    if !index.is_array() || is_mask {
        return Ok(smallvec![subscript(array, index)?]);
    }
    index.cast::<rhai::Array>().into_iter().map(|item| subscript(array, item.flatten())).collect()
}

fn subscript(array: &Array, item: Dynamic) -> Result<Subscript> {
    if let Ok(position) = item.as_int() {
        return Ok(Subscript::At(position));
    }
    if let Some(range) = item.read_lock::<Range<i64>>() {
        // An open range arrives with the largest end there is.
        return Ok(Subscript::Range { start: range.start, end: Some(range.end).filter(|end| *end != i64::MAX) });
    }
    if let Some(range) = item.read_lock::<RangeInclusive<i64>>() {
        return Ok(Subscript::Range { start: *range.start(), end: range.end().checked_add(1).filter(|end| *end != 0) });
    }
    if item.is::<Array>() || item.is_array() {
        let choose = |values: &[_]| if values.is_empty() { DType::I32 } else { crate::array::list_type(values) };
        return ArrayLike::from_script(item)?.upload(array.backend(), choose).map(Subscript::Array);
    }
    i64::from_script(item.clone()).map(Subscript::At).map_err(|_| {
        Error::new(ErrorKind::Index, format!("an array cannot be indexed by {}", describe(&item)))
            .note("use a whole number, a range such as 2..5, a mask, an index array, or a list with one for each axis")
            .note("for steps, use a.every(n)")
    })
}

functions!(
    /// An element as a Rhai value, or a view, which shares the array's memory.
    ///
    /// An index is a position (-1 is the last), a range, or a list with one of those for each axis. A mask or an
    /// array of positions picks elements into a new array. An index out of range is an error.
    ///
    /// ```rhai
    /// let m = arange(12).reshape([3, 4]);
    /// assert_eq([m[1][2], m[[1, 2]], m[-1][-1]], [6, 6, 11]);
    /// assert_eq(m[[1..-1, 2..]], [[6, 7]]);
    /// assert_eq(m[[.., 0]], [0, 4, 8]);
    /// assert_eq(m[m > 9], [10, 11]);
    /// assert_eq(m[0][gpu([3, 0])], [3, 0]);
    /// ```
    #[script("[]")]
    fn get(call: &Call, array: Array, index: Dynamic) -> Result<Dynamic> {
        let subscripts = subscripts(&array, index)?;
        let selected = array.get(&subscripts)?;
        array.backend().place_latest_check(|| call.line());
        let are_positions = subscripts.iter().all(|subscript| matches!(subscript, Subscript::At(_)));
        if are_positions { number_or_array(selected) } else { Ok(Dynamic::from(selected)) }
    }

    /// Stores a number, a list or an array, which is broadcast. The two sides may overlap.
    ///
    /// Numbers must fit the array's type, and arrays are converted to it. Where a position occurs twice in an index
    /// array, either of its values may be kept.
    ///
    /// ```rhai
    /// let a = arange(5);
    /// a[1..] = a[..4];
    /// a[a > 2] = -1;
    /// a[gpu([0])] = 9;
    /// assert_eq(a, [9, 0, 1, 2, -1]);
    /// ```
    #[script("[]=")]
    fn set(call: &Call, array: Array, index: Dynamic, value: ArrayLike) -> Result<()> {
        array.set(&subscripts(&array, index)?, stored_in(&array, value)?)?;
        array.backend().place_latest_check(|| call.line());
        Ok(())
    }

    /// As `array[index] += value`, but a position that occurs several times gets all its values. It returns the array.
    ///
    /// The array has 32-bit or 64-bit elements. Floats are added in any order, so their last digits may vary.
    ///
    /// ```rhai
    /// assert_eq(zeros(3, "i32").add_at(gpu([0, 2, 0]), 1), [2, 0, 1]);
    /// ```
    fn add_at(call: &Call, array: Array, index: Dynamic, value: ArrayLike) -> Result<Array> {
        array.add_at(&subscripts(&array, index)?, stored_in(&array, value)?)?;
        array.backend().place_latest_check(|| call.line());
        Ok(array)
    }

    /// Stores a value in every element, as `array[..] = value` does, and returns the array.
    ///
    /// ```rhai
    /// let m = zeros([2, 2]);
    /// m[0].fill(7);
    /// assert_eq(m, [[7, 7], [0, 0]]);
    /// ```
    fn fill(_: &Call, array: Array, value: ArrayLike) -> Result<Array> {
        array.fill(stored_in(&array, value)?).map(|()| array)
    }

    /// The flat positions, as `i64`, of the elements that are not zero.
    ///
    /// ```rhai
    /// assert_eq(nonzero(gpu([0, 5, 0, 7])), [1, 3]);
    /// ```
    fn nonzero(call: &Call, array: ArrayLike) -> Result<Array> {
        array.into_exact_array(call)?.nonzero()
    }
);
