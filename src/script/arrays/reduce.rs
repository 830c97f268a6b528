//! Operations along axes: reductions, running sums, sorting, histograms and matrix products.

use super::convert::{ArrayLike, Axis, Company, OneOrMore, from_scalar, number_or_array};
use crate::array::{Array, Reduction};
use crate::base::{DType, Result};
use crate::script::argument::Options;
use crate::script::{Call, FromScript};
use rhai::Dynamic;

/// An axis, a list of axes, or `#{axis, keepdims}`.
#[derive(Default)]
struct Over {
    axes: Option<Vec<i64>>,
    keep_axes: bool,
}

impl FromScript for Over {
    fn from_script(value: Dynamic) -> Result<Self> {
        let numbers = |axes: OneOrMore<Axis>| axes.0.into_iter().map(|axis| axis.0).collect();
        if !value.is_map() {
            let axes = OneOrMore::from_script(value)
                .map_err(|error| error.note("to compare element by element, use maximum(a, b) or minimum(a, b)"))?;
            return Ok(Self { axes: Some(numbers(axes)), keep_axes: false });
        }
        let mut options = Options::from_script(value)?;
        let over =
            Self { axes: options.take("axis")?.map(numbers), keep_axes: options.take("keepdims")?.unwrap_or(false) };
        options.finish().map(|()| over)
    }
}

/// An axis, or `#{axis}`.
pub struct Along(Option<i64>);

impl FromScript for Along {
    fn from_script(value: Dynamic) -> Result<Self> {
        if !value.is_map() {
            return Ok(Self(Some(Axis::from_script(value)?.0)));
        }
        let mut options = Options::from_script(value)?;
        let axis = options.take::<Axis>("axis")?;
        options.finish().map(|()| Self(axis.map(|axis| axis.0)))
    }
}

pub fn number_of(axis: Option<Along>) -> Option<i64> {
    axis?.0
}

fn reduced(array: Array, reduction: Reduction, over: Option<Over>) -> Result<Dynamic> {
    match over.unwrap_or_default() {
        Over { axes: None, keep_axes: false } => array.reduce_all(reduction).map(from_scalar),
        Over { axes, keep_axes } => array.reduce(reduction, axes.as_deref(), keep_axes).map(Dynamic::from),
    }
}

fn reduce(call: &Call, array: ArrayLike, over: Option<Over>) -> Result<Dynamic> {
    let (reduction, is_list) = (Reduction::named(call.name())?, array.as_array().is_none());
    let mut array = array.into_exact_array(call)?;
    if is_list && over.is_some() && array.dtype().is_integer() && reduction.result_type(array.dtype()).is_float() {
        array = array.astype(DType::F64)?;
    }
    reduced(array, reduction, over)
}

functions!(
    /// The sum, product or mean: of all elements as a Rhai value, or along an axis as an array.
    ///
    /// `axis` is a number (-1 is the last), a list of them, or `#{axis: 1, keepdims: true}`, which leaves the axis in
    /// the result with length 1. All reductions take it. Integers are summed in 64 bits, and floats in `f64` or
    /// better.
    ///
    /// ```rhai
    /// let m = gpu([[1, 2], [3, 4]]);
    /// assert_eq([sum(m), prod(m), mean(m)], [10, 24, 2.5]);
    /// assert_eq(sum(m, 0), [4, 6]);
    /// assert_eq(sum(m, #{axis: 1, keepdims: true}), [[3], [7]]);
    /// ```
    #[script("sum", "prod", "mean")]
    fn sum(call: &Call, array: ArrayLike, axis: Option<Over>) -> Result<Dynamic> {
        reduce(call, array, axis)
    }

    /// The smallest or largest element, or with `arg` the first position of it. NaN wins. `axis` is as for `sum`.
    ///
    /// ```rhai
    /// let m = gpu([[1, 9], [3, 4]]);
    /// assert_eq([max(m), argmax(m)], [9, 1]);
    /// assert_eq(min(m, -1), [1, 3]);
    /// ```
    #[script("min", "max", "argmin", "argmax")]
    fn extreme(call: &Call, array: ArrayLike, axis: Option<Over>) -> Result<Dynamic> {
        reduce(call, array, axis)
    }

    /// The variance or standard deviation (both divide by n), or the Euclidean norm. `axis` is as for `sum`.
    ///
    /// ```rhai
    /// assert_eq([variance([1, 5]), std([1, 5]), norm([3, 4])], [4, 2, 5]);
    /// ```
    #[script("variance", "std", "norm")]
    fn spread(call: &Call, array: ArrayLike, axis: Option<Over>) -> Result<Dynamic> {
        reduce(call, array, axis)
    }

    /// Whether any element, or every element, is other than zero. `axis` is as for `sum`.
    ///
    /// ```rhai
    /// let a = arange(3);
    /// assert(any(a == 2) && all(a < 3));
    /// ```
    #[script("any", "all")]
    fn any(call: &Call, array: ArrayLike, axis: Option<Over>) -> Result<Dynamic> {
        reduce(call, array, axis)
    }

    /// The sum of the products of two arrays of one shape. With an `axis`, as for `sum`, they broadcast.
    ///
    /// ```rhai
    /// assert_eq(dot([1, 2, 3], [4, 5, 6]), 32);
    /// ```
    fn dot(call: &Call, left: ArrayLike, right: ArrayLike, axis: Option<Over>) -> Result<Dynamic> {
        let company = Company::of(call, [&left, &right])?;
        reduced(company.array(left)?.products(company.array(right)?, axis.is_some())?, Reduction::Sum, axis)
    }

    /// Running sums along an axis, or of all elements in order. Integers are summed in 64 bits.
    ///
    /// ```rhai
    /// assert_eq(cumsum([1, 2, 3]), [1, 3, 6]);
    /// assert_eq(cumsum(ones([2, 2]), 0), [[1, 1], [2, 2]]);
    /// ```
    #[script("cumsum", "cumulative_sum")]
    fn cumsum(call: &Call, array: ArrayLike, axis: Option<Along>) -> Result<Array> {
        array.into_exact_array(call)?.cumsum(number_of(axis))
    }

    /// A new array with the elements in rising order along an axis (the last by default), and NaN at the end.
    ///
    /// The array itself is unchanged. On a list, `sort` is Rhai's own, which sorts in place.
    ///
    /// ```rhai
    /// assert_eq(sort(gpu([3, 1, 2])), [1, 2, 3]);
    /// ```
    fn sort(_: &Call, array: Array, axis: Option<Along>) -> Result<Array> {
        array.sort(number_of(axis).unwrap_or(-1))
    }

    /// The positions, as `i64`, that would sort an array. Equal elements keep their order.
    ///
    /// ```rhai
    /// assert_eq(argsort([30, 10, 10]), [1, 2, 0]);
    /// ```
    fn argsort(call: &Call, array: ArrayLike, axis: Option<Along>) -> Result<Array> {
        array.into_exact_array(call)?.argsort(number_of(axis).unwrap_or(-1))
    }

    /// How many elements lie in each of `bins` equal bins from `low` to `high`, which default to the extremes.
    ///
    /// A bin includes its lower edge, and the last one its upper edge too. NaN and whatever lies outside are left out.
    ///
    /// ```rhai
    /// assert_eq(histogram([0, 1, 1, 4], 2), [3, 1]);
    /// assert_eq(histogram([0, 1, 1, 4], 2, 0, 2), [1, 2]);
    /// ```
    fn histogram(call: &Call, array: ArrayLike, bins: usize, low: Option<f64>, high: Option<f64>) -> Result<Array> {
        array.into_exact_array(call)?.histogram(bins, low, high)
    }

    /// The matrix product, as in NumPy: a vector counts as a row or a column, and leading axes broadcast.
    ///
    /// Floats go through cuBLAS where it is installed, at their full precision. Two vectors give a number.
    ///
    /// `dtype` is the result's type, to which the sums are rounded once. By default it is the operands', and `f32` for
    /// 8-bit floats.
    ///
    /// ```rhai
    /// let m = gpu([[1, 2], [3, 4]]);
    /// assert_eq(matmul(m, m.T), [[5, 11], [11, 25]]);
    /// assert_eq(matmul(m, [1, 1]), [3, 7]);
    /// assert_eq(matmul(full([1, 2], 100, "i8"), full([2, 1], 100, "i8"), "i32"), [[20000]]);
    /// ```
    fn matmul(call: &Call, left: ArrayLike, right: ArrayLike, dtype: Option<DType>) -> Result<Dynamic> {
        let company = Company::of(call, [&left, &right])?;
        number_or_array(company.array(left)?.matmul_as(company.array(right)?, dtype)?)
    }

    /// Joins a list of arrays: `concat` along one of their axes, and `stack` along a new one. The default is axis 0.
    ///
    /// ```rhai
    /// let a = arange(2);
    /// assert_eq(concat([a, a + 2]), [0, 1, 2, 3]);
    /// assert_eq(stack([a, a + 2], 1), [[0, 2], [1, 3]]);
    /// ```
    #[script("concat", "stack")]
    fn join(call: &Call, arrays: Vec<ArrayLike>, axis: Option<Along>) -> Result<Array> {
        let (company, axis) = (Company::as_gpu_does(call, &arrays)?, number_of(axis).unwrap_or(0));
        let parts = arrays.into_iter().map(|part| company.array(part)).collect::<Result<_>>()?;
        if call.name() == "stack" { Array::stack(parts, axis) } else { Array::concat(parts, axis) }
    }
);
