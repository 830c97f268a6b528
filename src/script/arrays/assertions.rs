//! Assertions on arrays, lists, numbers and any other values.

use super::convert::flatten;
use crate::array::{Array, Comparand, Deviation, Tolerance, compare_with_hint};
use crate::base::{Error, ErrorKind, Result};
use crate::fail;
use crate::script::argument::{Options, expected};
use crate::script::value::map_of;
use crate::script::{Call, FromScript, tracing};
use rhai::{Dynamic, Map};

pub fn comparand(value: &Dynamic) -> Option<Comparand> {
    match value.read_lock::<Array>() {
        Some(array) => Some(Comparand::Array(array.clone())),
        None => flatten(value).ok().map(|(shape, values)| Comparand::Values { shape, values }),
    }
}

/// Numbers in any arrangement are compared as arrays. Other lists and maps are compared item by item.
fn check(call: &Call, got: &Dynamic, want: &Dynamic, tolerance: Tolerance, label: &str) -> Result<()> {
    if let Some((got, want)) = comparand(got).zip(comparand(want)) {
        let array = if let Comparand::Array(array) = &got { Some(array) } else { None };
        return compare_with_hint(&got, &want, tolerance, label, &|index| tracing::hint(call, array?, index));
    }
    if let (Ok(got), Ok(want)) = (got.as_array_ref(), want.as_array_ref())
        && got.len() == want.len()
    {
        let mut pairs = got.iter().zip(want.iter()).enumerate();
        return pairs
            .try_for_each(|(index, (got, want))| check(call, got, want, tolerance, &format!("{label}, item {index}")));
    }
    if let (Some(got), Some(want)) = (got.read_lock::<Map>(), want.read_lock::<Map>())
        && got.keys().eq(want.keys())
    {
        let mut pairs = got.iter().zip(want.values());
        return pairs
            .try_for_each(|((key, got), want)| check(call, got, want, tolerance, &format!("{label}, field {key}")));
    }
    let printer = call.printer().eliding_beyond(100);
    let is_comparable = got.type_id() == want.type_id() && !got.is_array() && !got.is_map();
    if is_comparable && call.rhai.call_native_fn("==", (got.clone(), want.clone())).unwrap_or(false) {
        return Ok(());
    }
    fail!(Assert, "{label}: got {}, want {}", printer.literal(got)?, printer.literal(want)?)
}

/// From the options `rtol` and `atol`.
pub fn tolerance(options: &mut Options) -> Result<Tolerance> {
    Ok(Tolerance::Close { rtol: tolerance_option(options, "rtol")?, atol: tolerance_option(options, "atol")? })
}

fn tolerance_option(options: &mut Options, name: &'static str) -> Result<Option<f64>> {
    match options.take::<f64>(name)? {
        Some(value) if value.is_nan() || value < 0.0 => fail!(Argument, "{name} must be 0 or more, not {value}"),
        value => Ok(value),
    }
}

functions!(
    /// Raises an `assert` error unless `ok` is true.
    ///
    /// ```rhai
    /// assert(all(arange(3) < 3), "an element is too large");
    /// ```
    fn assert(call: &Call, ok: Dynamic, message: Option<Dynamic>) -> Result<()> {
        if ok.is::<Array>() {
            return Err(
                expected("true or false", &ok).note("write assert(all(mask)), assert(any(mask)) or assert_eq(a, b)")
            );
        }
        match (bool::from_script(ok)?, message) {
            (true, _) => Ok(()),
            (false, None) => Err(Error::new(ErrorKind::Assert, "assertion failed")),
            (false, Some(message)) => fail!(Assert, "assertion failed: {}", call.printer().text(&message)?),
        }
    }

    /// Raises an `assert` error unless two arrays, lists, numbers or other values are equal.
    ///
    /// Types may differ, but shapes may not, except that a number is compared with every element. NaN equals NaN.
    /// Floats typed in the script are first rounded to the array's type. A failure says how many elements differ, and
    /// where.
    ///
    /// ```rhai
    /// assert_eq(arange(3), [0.0, 1.0, 2.0]);
    /// assert_eq(gpu([0.1, 0.1]), 0.1, "tenths");
    /// ```
    fn assert_eq(call: &Call, got: Dynamic, want: Dynamic, label: Option<String>) -> Result<()> {
        check(call, &got, &want, Tolerance::Exact, label.as_deref().unwrap_or("assert_eq failed"))
    }

    /// As `assert_eq`, but each element may be off by `atol + rtol * |want|`. The options are `rtol`, `atol` and
    /// `label`.
    ///
    /// By default `rtol` suits the coarser type: 1e-12 for `f64`, 1e-5 for `f32` and for floats in the script, 2e-3
    /// for `f16`, and 1.6e-2 for `bf16`. `atol` is `rtol` times the typical size of `want` around the element, so
    /// that a right result which was summed in another order passes. Outliers, such as a mask of -1e9, do not count.
    ///
    /// ```rhai
    /// assert_close(sqrt(gpu([2.0])), [1.41421356]);
    /// assert_close(3.14, PI(), #{atol: 0.01, label: "pi"});
    /// ```
    fn assert_close(call: &Call, got: Dynamic, want: Dynamic, options: Options) -> Result<()> {
        let tolerance = tolerance(&mut options)?;
        let label: Option<String> = options.take("label")?;
        options.finish()?;
        check(call, &got, &want, tolerance, label.as_deref().unwrap_or("assert_close failed"))
    }

    /// How far `got` is from `want`: `max_abs`, `max_rel`, `max_ulp` and `mean_abs`, how many elements are `differing`
    /// at all, and the index of the `first` that does, or `()`.
    ///
    /// `max_ulp` counts steps between neighbouring values of the coarser type. NaN equals NaN, and is infinitely far
    /// from any number.
    ///
    /// ```rhai
    /// let errors = compare(gpu([1.0, 2.5]), [1.0, 2.0]);
    /// assert_eq([errors.max_abs, errors.max_rel, errors.differing], [0.5, 0.25, 1]);
    /// assert_eq(errors.first, [1]);
    /// ```
    #[script("compare")]
    fn deviation(_: &Call, got: Dynamic, want: Dynamic) -> Result<Map> {
        let numbers =
            |value| comparand(value).ok_or_else(|| expected("an array, a number or a list of numbers", value));
        let Deviation { max_abs, max_rel, max_ulp, mean_abs, differing, first } =
            Deviation::of(&numbers(&got)?, &numbers(&want)?)?;
        let fields = [
            ("max_abs", max_abs.into()),
            ("max_rel", max_rel.into()),
            ("max_ulp", max_ulp.into()),
            ("mean_abs", mean_abs.into()),
            ("differing", (differing as i64).into()),
            ("first", first.map_or(Dynamic::UNIT, |index| index.iter().map(|at| *at as i64).collect())),
        ];
        Ok(map_of(fields))
    }
);
