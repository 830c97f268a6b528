//! `print` and `debug`, which wait for the device, and the other ways to make text, which must raise its faults.

use crate::base::Result;
use crate::script::argument::Exactly;
use crate::script::registry::{Function, Parameter};
use crate::script::value::ValueType;
use crate::script::{Call, Registry, ScriptResult, json, show};
use rhai::{Dynamic, FnPtr, FuncRegistration, ImmutableString, Map, NativeCallContext, RhaiFunc, Shared};
use std::any::TypeId;

/// How many values one `print` takes.
const MOST_VALUES: usize = 10;

functions!(
    also(replace_rhai_overloads);

    /// Waits for the device, so that its kernels' `printf` comes first, and prints a line to stdout.
    ///
    /// Up to ten values are joined by spaces. `debug` puts strings in quotes and prints to stderr.
    ///
    /// ```rhai
    /// assert_eq(capture(|| print("n =", 3)), "n = 3\n");
    /// ```
    #[script("print", "debug")]
    fn print(call: &Call, value: Option<Dynamic>) -> Result<String> {
        show::printed(call, value.as_slice())
    }

    /// Data as JSON text. Arrays become nested lists, benchmarks become maps, and NaN and the infinities `null`.
    ///
    /// ```rhai
    /// assert_eq(#{a: arange(3)}.to_json(), `{"a":[0,1,2]}`);
    /// ```
    fn to_json(_: &Call, value: Dynamic) -> Result<String> {
        json::text(&value)
    }

    #[script("to_json")]
    fn map_to_json(_: &Call, map: Exactly<Map>) -> Result<String> {
        json::text(&map.0.into())
    }
);

/// An overload for an exact type wins over one for any type, so each of Rhai's needs its own replacement.
fn replace_rhai_overloads(registry: &mut Registry) {
    let single = [
        TypeId::of::<ImmutableString>(),
        TypeId::of::<char>(),
        TypeId::of::<bool>(),
        TypeId::of::<f64>(),
        TypeId::of::<()>(),
        TypeId::of::<FnPtr>(),
    ];
    let several = (2..=MOST_VALUES).map(|count| vec![TypeId::of::<Dynamic>(); count]);
    for types in single.map(|only| vec![only]).into_iter().chain(several) {
        registry.function(Function {
            names: vec!["print", "debug"],
            doc: "",
            parameters: types.into_iter().map(|dispatch| Parameter { name: "", dispatch, optional: false }).collect(),
            body: |call, arguments| Ok(show::printed(call, &arguments.take_all())?.into()),
        });
    }
}

/// Rhai drops the errors of `to_string` where it joins a value to a string, so those operators are replaced too.
pub fn raise_errors_of(own: &[ValueType], registry: &mut Registry) {
    let holders = own.iter().map(|own| own.id).chain([TypeId::of::<rhai::Array>(), TypeId::of::<Map>()]);
    // Rhai's own `to_string` of a whole number counts as changing it, so `a[0].to_string()` would write to `a`.
    for id in holders.clone().chain([TypeId::of::<i64>()]) {
        registry.function(Function {
            body: |call, arguments| Ok(show::spelt(call, arguments.convert(call)?)?.into()),
            ..show::printing_of(id)
        });
    }
    let text = TypeId::of::<ImmutableString>();
    let join = RhaiFunc::Pure { func: Shared::new(join), has_context: true, is_pure: true, is_volatile: true };
    let append = RhaiFunc::Method { func: Shared::new(append), has_context: true, is_pure: false, is_volatile: true };
    for id in holders {
        let forms = [
            ("+", [text, id], &join),
            ("+", [id, text], &join),
            ("+=", [text, id], &append),
            ("append", [text, id], &append),
        ];
        for (name, types, function) in forms {
            FuncRegistration::new(name).set_into_module_raw(registry.module(), types, function.clone());
        }
    }
}

fn join(context: Option<NativeCallContext>, operands: &mut [&mut Dynamic]) -> ScriptResult<Dynamic> {
    let context = context.expect("the function is registered with a context");
    let spell = |operand: &Dynamic| match operand.is_string() {
        true => Ok(operand.clone()),
        false => context.call_native_fn_raw(rhai::FUNC_TO_STRING, false, &mut [&mut operand.flatten_clone()]),
    };
    Ok(format!("{}{}", spell(operands[0])?, spell(operands[1])?).into())
}

fn append(context: Option<NativeCallContext>, operands: &mut [&mut Dynamic]) -> ScriptResult<Dynamic> {
    let tail = join(context, &mut [&mut "".into(), &mut *operands[1]])?.cast::<ImmutableString>();
    *operands[0].write_lock::<ImmutableString>().expect("the function is registered for strings") += tail;
    Ok(Dynamic::UNIT)
}
