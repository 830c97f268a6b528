//! The operators of arrays.

use super::convert::{ArrayLike, Company};
use crate::array::Array;
use crate::base::Result;
use crate::script::Call;
use crate::script::argument::Exactly;
use rhai::{Dynamic, ImmutableString};

/// Applies the called operator or function.
pub fn unary(call: &Call, operand: ArrayLike) -> Result<Dynamic> {
    let company = Company::of(call, [&operand])?;
    company.result(company.backend.call(call.name(), [company.term(operand)?])?)
}

/// As [`unary`].
pub fn binary(call: &Call, left: ArrayLike, right: ArrayLike) -> Result<Dynamic> {
    binary_in(&Company::of(call, [&left, &right])?, call, left, right)
}

fn binary_in(company: &Company, call: &Call, left: ArrayLike, right: ArrayLike) -> Result<Dynamic> {
    let result = company.backend.call(call.name(), [company.term(left)?, company.term(right)?])?;
    company.backend.place_latest_check(|| call.line());
    company.result(result)
}

functions!(
    /// Arithmetic, comparisons and bit operations, element by element. Either side may be a list or a number.
    ///
    /// Shapes broadcast as in NumPy, and types are promoted as in PyTorch. A number must fit the array's type. Integer
    /// `/` and `%` truncate, and a zero divisor raises `division_by_zero` at the next wait. Comparisons give masks.
    ///
    /// ```rhai
    /// let a = gpu([1, 2, 3]);
    /// assert_eq(a * a + 1, [2, 5, 10]);
    /// assert_eq(a / 2, [0, 1, 1]);
    /// assert_eq((a > 1) & (a != 3), [false, true, false]);
    /// ```
    #[script("+", "-", "*", "/", "%", "**", "==", "!=", "<", "<=", ">", ">=", "&", "|", "^", "<<", ">>")]
    fn operate(call: &Call, left: Array, right: ArrayLike) -> Result<Dynamic> {
        binary(call, ArrayLike::Array(left), right)
    }

    #[script("+", "-", "*", "/", "%", "**", "==", "!=", "<", "<=", ">", ">=", "&", "|", "^", "<<", ">>")]
    fn operate_from_the_right(call: &Call, left: ArrayLike, right: Array) -> Result<Dynamic> {
        binary(call, left, ArrayLike::Array(right))
    }

    // The commonest case, spared all conversions.
    #[script("+", "-", "*", "/", "%", "**", "==", "!=", "<", "<=", ">", ">=", "&", "|", "^", "<<", ">>")]
    fn operate_on_two(call: &Call, left: Array, right: Array) -> Result<Array> {
        let backend = left.backend().clone();
        backend.call(call.name(), [left.into(), right.into()]).inspect(|_| backend.place_latest_check(|| call.line()))
    }

    #[script("==", "!=")]
    fn compare_with_unit(call: &Call, _array: Array, _unit: Exactly<()>) -> Result<bool> {
        Ok(call.name() == "!=")
    }

    #[script("==", "!=")]
    fn compare_unit_with(call: &Call, _unit: Exactly<()>, _array: Array) -> Result<bool> {
        Ok(call.name() == "!=")
    }

    #[script("+")]
    fn prepend_to_text(_: &Call, array: Array, text: Exactly<ImmutableString>) -> Result<String> {
        Ok(format!("{}{}", array.to_text()?, text.0))
    }

    /// `-` negates each element. `!` inverts a mask, or each bit of an integer.
    ///
    /// ```rhai
    /// assert_eq(-arange(3), [0, -1, -2]);
    /// assert_eq(!gpu([true, false]), [false, true]);
    /// ```
    #[script("-", "+", "!")]
    fn operate_on_one(call: &Call, array: Array) -> Result<Dynamic> {
        unary(call, ArrayLike::Array(array))
    }

    /// Changes an array in place, so that all its views see the result. Its shape and type stay.
    ///
    /// ```rhai
    /// let a = zeros(3);
    /// let tail = a[1..];
    /// tail += 2;
    /// assert_eq(a, [0, 2, 2]);
    /// ```
    #[script("+=", "-=", "*=", "/=", "%=", "**=", "&=", "|=", "^=", "<<=", ">>=")]
    fn update(call: &Call, array: Array, operand: ArrayLike) -> Result<()> {
        let company = Company::of(call, [&ArrayLike::Array(array.clone()), &operand])?;
        array.update(call.name().trim_end_matches('='), company.term(operand)?)?;
        company.backend.place_latest_check(|| call.line());
        Ok(())
    }

    /// `+`, `-`, `*` and `/` on the device, for arrays, lists or numbers. Two numbers give a number.
    ///
    /// ```rhai
    /// assert_eq(gpu_add([1, 2, 3], [10, 20, 30]), [11, 22, 33]);
    /// assert_eq(gpu_mul([0.5, 1.5], 2), [1.0, 3.0]);
    /// ```
    #[script("gpu_add", "gpu_sub", "gpu_mul", "gpu_div")]
    fn gpu_add(call: &Call, left: ArrayLike, right: ArrayLike) -> Result<Dynamic> {
        binary_in(&Company::as_gpu_does(call, [&left, &right])?, call, left, right)
    }
);
