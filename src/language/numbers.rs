//! Math on plain numbers under the names, and with the meanings, that arrays have.

use crate::base::Result;
use crate::script::argument::Exactly;
use crate::script::{Call, FromScript, Registry, ScriptResult};
use rhai::{Dynamic, FuncRegistration, Module, Variant};

fn apply(name: &str, x: f64) -> f64 {
    let function = match name {
        "sqrt" => f64::sqrt,
        "exp" => f64::exp,
        "expm1" => f64::exp_m1,
        "log" | "ln" => f64::ln,
        "log1p" => f64::ln_1p,
        "log2" => f64::log2,
        "log10" => f64::log10,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        "sinh" => f64::sinh,
        "cosh" => f64::cosh,
        "tanh" => f64::tanh,
        "asinh" => f64::asinh,
        "acosh" => f64::acosh,
        "atanh" => f64::atanh,
        "ceil" => f64::ceil,
        "trunc" => f64::trunc,
        _ => unreachable!("{name} is not registered"),
    };
    function(x)
}

functions!(
    also(register_ranges);

    /// Math takes whole numbers as well as floats. `log` is the natural logarithm, as it is for arrays.
    ///
    /// ```rhai
    /// assert_eq(sqrt(4), 2.0);
    /// assert_close(log(exp(2)), 2.0);
    /// ```
    #[script(
        "sqrt", "exp", "expm1", "log", "ln", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan",
        "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"
    )]
    fn of_integer(call: &Call, number: Exactly<i64>) -> Result<f64> {
        Ok(apply(call.name(), number.0 as f64))
    }

    #[script("expm1", "log", "log1p", "log2", "log10", "ceil", "trunc")]
    fn of_float(call: &Call, number: Exactly<f64>) -> Result<f64> {
        Ok(apply(call.name(), number.0))
    }

    #[script("floor", "ceil", "ceiling", "round", "trunc")]
    fn round_integer(_: &Call, number: Exactly<i64>) -> Result<i64> {
        Ok(number.0)
    }
);

/// The ends of a range may be floats such as `1e6`, if they are whole.
fn register_ranges(registry: &mut Registry) {
    fn between<Start: Variant + Clone, End: Variant + Clone>(module: &mut Module) {
        let ends = |start: Start, end: End| -> ScriptResult<_> {
            Ok((i64::from_script(Dynamic::from(start))?, i64::from_script(Dynamic::from(end))?))
        };
        FuncRegistration::new("..").set_into_module(module, move |a: Start, b: End| ends(a, b).map(|(a, b)| a..b));
        FuncRegistration::new("..=").set_into_module(module, move |a: Start, b: End| ends(a, b).map(|(a, b)| a..=b));
    }
    between::<i64, f64>(registry.module());
    between::<f64, i64>(registry.module());
    between::<f64, f64>(registry.module());
}
