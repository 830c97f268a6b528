//! The functions that reference results for attention and image kernels need.

use super::convert::{ArrayLike, Company, OneOrMore};
use super::reduce::{Along, number_of};
use crate::array::{Array, Triangle};
use crate::base::{Result, Scalar};
use crate::fail;
use crate::script::{Call, FromScript, Registry};
use rhai::{Dynamic, Map};

pub const CONSTANTS: [(&str, f64); 2] = [("inf", f64::INFINITY), ("nan", f64::NAN)];

fn register_constants(registry: &mut Registry) {
    for (name, value) in CONSTANTS {
        registry.module().set_var(name, value);
    }
}

/// The elements to add before and after one axis: a number for both, or a list of the two.
struct Widths([usize; 2]);

impl FromScript for Widths {
    fn from_script(value: Dynamic) -> Result<Self> {
        match OneOrMore::from_script(value)?.0[..] {
            [both] => Ok(Self([both; 2])),
            [before, after] => Ok(Self([before, after])),
            ref other => fail!(Argument, "the widths of an axis are one number or [before, after], not {other:?}"),
        }
    }
}

functions!(
    also(register_constants);

    /// `exp(array)` divided by its sum along an axis, the last by default. Large values do not overflow.
    ///
    /// The constants `inf` and `nan` are there for masks: an element of `-inf` gets no weight.
    ///
    /// ```rhai
    /// assert_close(softmax(gpu([1000, 1000, -inf])), [0.5, 0.5, 0]);
    /// ```
    fn softmax(call: &Call, array: ArrayLike, axis: Option<Along>) -> Result<Array> {
        array.into_exact_array(call)?.softmax(number_of(axis).unwrap_or(-1))
    }

    /// The lower or the upper triangle of the last two axes, with zeros elsewhere.
    ///
    /// It reaches to `diagonal`: 0 is the main one, 1 the one above it, and -1 the one below.
    ///
    /// ```rhai
    /// assert_eq(tril(ones([2, 2])), [[1, 0], [1, 1]]);
    /// assert_eq(triu(ones([2, 2], "bool"), 1), [[false, true], [false, false]]);
    /// ```
    #[script("tril", "triu")]
    fn triangle(call: &Call, array: ArrayLike, diagonal: Option<i64>) -> Result<Array> {
        let kept = if call.name() == "tril" { Triangle::Lower } else { Triangle::Upper };
        array.into_exact_array(call)?.triangle(kept, diagonal.unwrap_or(0))
    }

    /// The `k` largest elements along an axis (the last by default), as a map of their `values` and `indices`.
    ///
    /// The largest comes first, NaN counts as largest, and equal elements keep their order.
    ///
    /// ```rhai
    /// assert_eq(topk(gpu([3, 9, 1, 7]), 2), #{values: [9, 7], indices: [1, 3]});
    /// ```
    fn topk(call: &Call, array: ArrayLike, k: usize, axis: Option<Along>) -> Result<Map> {
        let (values, indices) = array.into_exact_array(call)?.largest(k, number_of(axis).unwrap_or(-1))?;
        Ok(Map::from([("values".into(), Dynamic::from(values)), ("indices".into(), Dynamic::from(indices))]))
    }

    /// A new array with zeros, or `value`, around the elements.
    ///
    /// `widths` is one number for all sides, or a list with a number or `[before, after]` for each axis. For a vector
    /// it may be just `[before, after]`. On a list, `pad` is Rhai's own.
    ///
    /// ```rhai
    /// assert_eq(pad(ones(2), 1), [0, 1, 1, 0]);
    /// assert_eq(pad(ones([1, 1]), [0, [0, 2]], 7), [[1, 7, 7]]);
    /// ```
    fn pad(_: &Call, array: Array, widths: Dynamic, value: Option<Scalar>) -> Result<Array> {
        let is_for_all = widths.as_array_ref().map_or(true, |list| array.rank() == 1 && list.len() == 2);
        let widths = match is_for_all {
            true => vec![Widths::from_script(widths)?.0; array.rank()],
            false => Vec::<Widths>::from_script(widths)?.into_iter().map(|widths| widths.0).collect(),
        };
        array.pad(&widths, value.unwrap_or(Scalar::Int(0)))
    }

    /// A new array with the elements moved `shift` places along an axis, or else in flat order.
    ///
    /// Those that leave one end enter at the other, as with periodic boundaries.
    ///
    /// ```rhai
    /// assert_eq(roll(arange(4), 1), [3, 0, 1, 2]);
    /// assert_eq(roll(eye(2), -1, 0), [[0, 1], [1, 0]]);
    /// ```
    fn roll(call: &Call, array: ArrayLike, shift: i64, axis: Option<Along>) -> Result<Array> {
        array.into_array(call)?.roll(shift, number_of(axis))
    }

    /// Each element's neighbours times `mask`, summed: a stencil, a blur, or what a neural network calls convolution.
    ///
    /// Both have one to three axes. The result has the array's shape, and outside the array are zeros. The mask is not
    /// flipped, and its element `length / 2` is the middle. Floats are summed in `f64`; narrow integers give `i32`.
    ///
    /// ```rhai
    /// assert_eq(correlate(arange(4), [1, 0, -1]), [-1, -2, -2, 2]);
    /// ```
    fn correlate(call: &Call, array: ArrayLike, mask: ArrayLike) -> Result<Array> {
        let company = Company::of(call, [&array, &mask])?;
        company.array(array)?.correlate(company.array(mask)?)
    }
);
