//! `print` and `debug`, which wait for the device.

use crate::base::Result;
use crate::script::registry::{Function, Parameter};
use crate::script::{Call, Registry, show};
use rhai::{Dynamic, FnPtr, ImmutableString, Map};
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
);

/// An overload for an exact type wins over one for any type, so each of Rhai's needs its own replacement.
fn replace_rhai_overloads(registry: &mut Registry) {
    // Rhai's own `to_string` of a whole number counts as changing it, so `a[0].to_string()` would write to `a`.
    for id in [TypeId::of::<rhai::Array>(), TypeId::of::<Map>(), TypeId::of::<i64>()] {
        registry.function(show::printing_of(id));
    }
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
