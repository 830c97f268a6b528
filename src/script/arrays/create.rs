//! New arrays.

use super::convert::{ArrayLike, Lengths};
use crate::array::{Array, Backend, Distribution, list_type};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use crate::script::{Call, FromScript};
use rhai::Dynamic;
use std::sync::Arc;

/// What `zeros`, `ones` and `empty` make, and their `_like` twins.
fn blank(name: &str, backend: &Arc<Backend>, shape: &[usize], dtype: DType) -> Result<Array> {
    match name.trim_end_matches("_like") {
        "empty" => backend.empty(shape, dtype),
        kind => backend.full(shape, Scalar::Int((kind == "ones").into()), dtype),
    }
}

fn distribution(name: &str) -> Distribution {
    if name.starts_with("randn") { Distribution::Normal } else { Distribution::Uniform }
}

/// Splits arguments into those that are given and a type at their end.
fn with_type_last<T: FromScript>(
    arguments: impl IntoIterator<Item = Option<Dynamic>>,
) -> Result<(Vec<T>, Option<DType>)> {
    let mut given: Vec<Dynamic> = arguments.into_iter().flatten().collect();
    let dtype = given.pop_if(|last| last.is_string()).map(DType::from_script).transpose()?;
    Ok((given.into_iter().map(T::from_script).collect::<Result<_>>()?, dtype))
}

functions!(
    /// An array on the current device, from a number or nested lists. Each value must fit the type.
    ///
    /// Without a type, lists become `bool`, `i32` (`i64` if a value needs it) or `f32`. The types are `bool i8 u8 i16
    /// u16 i32 u32 i64 u64 f16 bf16 f32 f64 f8e4m3 f8e5m2`. An array is passed through, or converted if it has another type.
    /// A string gives its UTF-8 bytes as `u8`, with no 0 at the end, and a blob gives its bytes.
    ///
    /// ```rhai
    /// let m = gpu([[1, 2, 3], [4, 5, 6]]);
    /// assert_eq([m.dtype, m.shape], ["i32", [2, 3]]);
    /// assert_eq(gpu([1, 2], "f64").dtype, "f64");
    /// ```
    fn gpu(call: &Call, values: Dynamic, dtype: Option<DType>) -> Result<Array> {
        let backend = call.workspace.backend()?;
        let of_bytes = |bytes: &[u8]| Array::from_bytes(&backend, DType::U8, &[bytes.len()], bytes);
        let text = values.as_immutable_string_ref().map(|text| of_bytes(text.as_bytes()));
        let array = match text.or_else(|_| values.as_blob_ref().map(|blob| of_bytes(&blob))) {
            Ok(bytes) => bytes?,
            Err(_) => {
                ArrayLike::from_script(values)?.upload(&backend, |values| dtype.unwrap_or_else(|| list_type(values)))?
            }
        };
        let dtype = dtype.unwrap_or(array.dtype());
        array.into_type(dtype)
    }

    /// An array of zeros or ones, `f32` unless a type is given. A shape is a number or a list.
    ///
    /// `empty` is for a kernel's results: it is filled with NaN, or bytes 0xCD, so that an element which nothing wrote
    /// never looks right. The emulator reports any use of one.
    ///
    /// ```rhai
    /// assert_eq(zeros([2, 2], "i32"), [[0, 0], [0, 0]]);
    /// assert_eq(ones(1e3).size, 1000);
    /// ```
    #[script("zeros", "ones", "empty")]
    fn zeros(call: &Call, shape: Lengths, dtype: Option<DType>) -> Result<Array> {
        blank(call.name(), &call.workspace.backend()?, &shape.0, dtype.unwrap_or(DType::F32))
    }

    /// As `zeros`, `ones` and `empty`, with the shape, type and device of another array.
    ///
    /// ```rhai
    /// assert_eq(ones_like(arange(3)), [1, 1, 1]);
    /// ```
    #[script("zeros_like", "ones_like", "empty_like")]
    fn zeros_like(call: &Call, model: ArrayLike, dtype: Option<DType>) -> Result<Array> {
        let model = model.into_array(call)?;
        blank(call.name(), model.backend(), model.shape(), dtype.unwrap_or(model.dtype()))
    }

    /// An array with one value everywhere: `f32` unless the value is a `bool` or a type is given.
    ///
    /// ```rhai
    /// assert_eq(full(2, 7, "u8"), [7, 7]);
    /// ```
    fn full(call: &Call, shape: Lengths, value: Scalar, dtype: Option<DType>) -> Result<Array> {
        let usual = if matches!(value, Scalar::Bool(_)) { DType::Bool } else { DType::F32 };
        call.workspace.backend()?.full(&shape.0, value, dtype.unwrap_or(usual))
    }

    /// As `full`, with the shape, type and device of another array.
    ///
    /// ```rhai
    /// assert_eq(full_like(arange(2), 7), [7, 7]);
    /// ```
    fn full_like(call: &Call, model: ArrayLike, value: Scalar, dtype: Option<DType>) -> Result<Array> {
        let model = model.into_array(call)?;
        model.backend().full(model.shape(), value, dtype.unwrap_or(model.dtype()))
    }

    /// Numbers from `start` (or 0) up to but not including `stop`, in steps of `step` (or 1).
    ///
    /// They are `i32` if all arguments are integers, and otherwise `f32`. A type may follow any form.
    ///
    /// ```rhai
    /// assert_eq(arange(3), [0, 1, 2]);
    /// assert_eq(arange(1, 2, 0.25), [1.0, 1.25, 1.5, 1.75]);
    /// assert_eq(arange(3, "f64").dtype, "f64");
    /// ```
    fn arange(
        call: &Call,
        start: Dynamic,
        stop: Option<Dynamic>,
        step: Option<Dynamic>,
        dtype: Option<Dynamic>,
    ) -> Result<Array> {
        let (numbers, dtype) = with_type_last([Some(start), stop, step, dtype])?;
        let numbers = match numbers[..] {
            [stop] => [Scalar::Int(0), stop, Scalar::Int(1)],
            [start, stop] => [start, stop, Scalar::Int(1)],
            [start, stop, step] => [start, stop, step],
            _ => fail!(Argument, "arange takes one to three numbers, and then perhaps a type"),
        };
        call.workspace.backend()?.arange(numbers, dtype)
    }

    /// `count` evenly spaced numbers from `start` to `stop`, both included.
    ///
    /// ```rhai
    /// assert_eq(linspace(0, 1, 3), [0.0, 0.5, 1.0]);
    /// ```
    fn linspace(call: &Call, start: f64, stop: f64, count: usize, dtype: Option<DType>) -> Result<Array> {
        call.workspace.backend()?.linspace(start, stop, count, dtype.unwrap_or(DType::F32))
    }

    /// A matrix with ones on its diagonal, square unless `columns` is given. A type may follow either form.
    ///
    /// ```rhai
    /// assert_eq(eye(2, "i32"), [[1, 0], [0, 1]]);
    /// ```
    fn eye(call: &Call, rows: usize, columns: Option<Dynamic>, dtype: Option<Dynamic>) -> Result<Array> {
        let (more, dtype) = with_type_last([columns, dtype])?;
        let columns = match more[..] {
            [] => rows,
            [columns] => columns,
            _ => fail!(Argument, "eye takes one or two lengths, and then perhaps a type"),
        };
        call.workspace.backend()?.eye(rows, columns, dtype.unwrap_or(DType::F32))
    }

    /// Random floats: `rand` from 0 up to but not including 1, and `randn` normal with mean 0 and variance 1.
    ///
    /// ```rhai
    /// assert_close(mean(rand(10_000)), 0.5, #{atol: 0.02});
    /// assert_close(std(randn(10_000)), 1, #{atol: 0.05});
    /// ```
    #[script("rand", "randn")]
    fn rand(call: &Call, shape: Lengths, dtype: Option<DType>) -> Result<Array> {
        call.workspace.random.draw(&call.workspace.backend()?, distribution(call.name()), &shape.0, dtype)
    }

    /// As `rand` and `randn`, with the shape, type and device of another array.
    ///
    /// ```rhai
    /// assert_eq(rand_like(zeros([2, 3])).shape, [2, 3]);
    /// ```
    #[script("rand_like", "randn_like")]
    fn rand_like(call: &Call, model: ArrayLike, dtype: Option<DType>) -> Result<Array> {
        let model = model.into_array(call)?;
        call.workspace.random.draw(
            model.backend(),
            distribution(call.name()),
            model.shape(),
            dtype.or(Some(model.dtype())),
        )
    }

    /// Random integers from `low` up to but not including `high`: `i32` if that holds them and no type is given.
    ///
    /// ```rhai
    /// let dice = randint(1, 7, 1000);
    /// assert_eq([min(dice), max(dice)], [1, 6]);
    /// ```
    fn randint(call: &Call, low: i64, high: i64, shape: Lengths, dtype: Option<DType>) -> Result<Array> {
        call.workspace.random.draw(&call.workspace.backend()?, Distribution::Integers { low, high }, &shape.0, dtype)
    }

    /// Starts the random numbers afresh. A session begins as if with `seed(0)`.
    ///
    /// ```rhai
    /// seed(7);
    /// let first = rand(4);
    /// seed(7);
    /// assert_eq(rand(4), first);
    /// ```
    fn seed(call: &Call, number: i64) -> Result<()> {
        call.workspace.random.seed(number);
        Ok(())
    }
);
