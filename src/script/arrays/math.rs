//! Elementwise functions, under the names of the Python array API.

use super::convert::{ArrayLike, Company};
use super::operators::{binary, unary};
use crate::array::Array;
use crate::base::{DType, Result};
use crate::script::{Call, FromScript};
use rhai::{Dynamic, ImmutableString, Map};

functions!(
    /// Roots, exponentials and logarithms of each element. Integers give `f32`, and `log` is the natural one.
    ///
    /// ```rhai
    /// assert_eq(sqrt(gpu([4, 9])), [2.0, 3.0]);
    /// assert_close(log(exp(gpu([0.5]))), [0.5]);
    /// ```
    #[script(
        "sqrt",
        "rsqrt",
        "cbrt",
        "reciprocal",
        "exp",
        "exp2",
        "expm1",
        "log",
        "ln",
        "log1p",
        "log2",
        "log10",
        "erf",
        "sigmoid"
    )]
    fn exponential(call: &Call, x: ArrayLike) -> Result<Dynamic> {
        unary(call, x)
    }

    /// Trigonometric and hyperbolic functions of each element, in radians. Integers give `f32`.
    ///
    /// ```rhai
    /// let x = linspace(0, 6, 50);
    /// assert_close(sin(x) ** 2 + cos(x) ** 2, 1);
    /// ```
    #[script("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")]
    fn trigonometric(call: &Call, x: ArrayLike) -> Result<Dynamic> {
        unary(call, x)
    }

    /// Functions of each element that keep its type. `round` takes halves to the even neighbour.
    ///
    /// ```rhai
    /// assert_eq(abs(gpu([-2, 3])), [2, 3]);
    /// assert_eq(round(gpu([0.5, 1.5])), [0.0, 2.0]);
    /// ```
    #[script(
        "abs",
        "sign",
        "square",
        "negative",
        "positive",
        "floor",
        "ceil",
        "ceiling",
        "trunc",
        "round",
        "bitwise_invert"
    )]
    fn keeping_type(call: &Call, x: ArrayLike) -> Result<Dynamic> {
        unary(call, x)
    }

    /// A mask of the elements that pass a test.
    ///
    /// ```rhai
    /// assert_eq(isnan(sqrt(gpu([1.0, -1.0]))), [false, true]);
    /// ```
    #[script("isnan", "isinf", "isfinite", "signbit", "logical_not")]
    fn test(call: &Call, x: ArrayLike) -> Result<Dynamic> {
        unary(call, x)
    }

    #[script(".is_nan", ".is_infinite", ".is_finite", "is_nan", "is_infinite", "is_finite")]
    fn test_as_rhai_spells_it(call: &Call, x: Array) -> Result<Array> {
        x.backend().clone().call(call.name().trim_start_matches('.'), [x.into()])
    }

    /// The larger or the smaller of each pair of elements. NaN wins.
    ///
    /// ```rhai
    /// assert_eq(maximum(gpu([-1, 2]), 0), [0, 2]);
    /// ```
    #[script("maximum", "minimum")]
    fn maximum(call: &Call, x: ArrayLike, y: ArrayLike) -> Result<Dynamic> {
        binary(call, x, y)
    }

    /// Functions of pairs of elements. `floor_divide` and `remainder` round down as Python does, and `fmod` is `%`.
    ///
    /// ```rhai
    /// assert_eq(remainder(gpu([-1, 4]), 3), [2, 1]);
    /// assert_eq(hypot(gpu([3.0]), 4), [5.0]);
    /// ```
    #[script("pow", "floor_divide", "remainder", "fmod", "atan2", "hypot", "copysign", "logaddexp", "nextafter")]
    fn of_two(call: &Call, x: ArrayLike, y: ArrayLike) -> Result<Dynamic> {
        binary(call, x, y)
    }

    /// The operators as functions. The `logical_` ones take any type, and count all but zero as true.
    ///
    /// ```rhai
    /// assert_eq(logical_and(gpu([0.5, 0.0]), true), [true, false]);
    /// assert_eq(less([1, 2], 2), [true, false]);
    /// ```
    #[script(
        "add",
        "subtract",
        "multiply",
        "divide",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "logical_and",
        "logical_or",
        "logical_xor",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "bitwise_left_shift",
        "bitwise_right_shift"
    )]
    fn named_operator(call: &Call, x: ArrayLike, y: ArrayLike) -> Result<Dynamic> {
        binary(call, x, y)
    }

    /// `chosen` where the condition holds, and `other` elsewhere. All three broadcast.
    ///
    /// ```rhai
    /// let a = gpu([-1, 2]);
    /// assert_eq(where(a > 0, a, 0), [0, 2]);
    /// ```
    #[script("where")]
    fn select(call: &Call, condition: ArrayLike, chosen: ArrayLike, other: ArrayLike) -> Result<Dynamic> {
        let company = Company::of(call, [&condition, &chosen, &other])?;
        company.result(company.backend.select(company.term(condition)?, company.term(chosen)?, company.term(other)?)?)
    }

    /// Each element, moved into the range from `low` to `high`. Either may be `()` for no limit.
    ///
    /// ```rhai
    /// assert_eq(clip(arange(5), 1, 3), [1, 1, 2, 3, 3]);
    /// ```
    fn clip(call: &Call, x: ArrayLike, low: Option<ArrayLike>, high: Option<ArrayLike>) -> Result<Dynamic> {
        let company = Company::of(call, [&x].into_iter().chain(&low).chain(&high))?;
        let mut result = company.array(x)?.copy()?;
        for (function, limit) in [("maximum", low), ("minimum", high)] {
            if let Some(limit) = limit {
                result = company.backend.call(function, [result.into(), company.term(limit)?])?;
            }
        }
        company.result(result)
    }

    /// A new array with the values converted. Floats truncate to integers, and integers that do not fit wrap.
    ///
    /// ```rhai
    /// assert_eq(gpu([1.9, -1.9]).astype("i32"), [1, -1]);
    /// ```
    fn astype(call: &Call, array: ArrayLike, dtype: DType) -> Result<Array> {
        array.into_exact_array(call)?.astype(dtype)
    }

    /// Any CUDA expression, for each element of the arrays that the map names. They broadcast, and numbers may be
    /// among them. It fuses with the arithmetic around it.
    ///
    /// The result has the variables' promoted type, unless a type is given or the expression is of another kind, as a
    /// comparison is. Floats of 8 and 16 bits arrive as `float`.
    ///
    /// ```rhai
    /// let x = linspace(0, 1, 5);
    /// assert_close(elementwise("a * b + sinf(a)", #{a: x, b: 2}), x * 2 + sin(x));
    /// assert_eq(elementwise("__popc(n)", #{n: gpu([7, 8])}), [3, 1]);
    /// ```
    fn elementwise(call: &Call, expression: ImmutableString, variables: Map, dtype: Option<DType>) -> Result<Dynamic> {
        let names: Vec<String> = variables.keys().map(ToString::to_string).collect();
        let operands =
            variables.into_values().map(|value| ArrayLike::from_script(value.flatten())).collect::<Result<Vec<_>>>()?;
        let company = Company::of(call, &operands)?;
        let terms = operands.into_iter().map(|operand| company.term(operand)).collect::<Result<Vec<_>>>()?;
        let result = company.backend.elementwise(&expression, names.into_iter().zip(terms).collect(), dtype)?;
        company.backend.place_latest_check(|| call.line());
        company.result(result)
    }
);
