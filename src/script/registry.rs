//! How functions, with their documentation, and value types get into the package.

use super::argument::describe;
use super::call::Context;
use super::value::{Value, ValueType};
use super::{Call, FromScript, ScriptResult};
use crate::base::Error;
use rhai::{Dynamic, EvalAltResult, FuncRegistration, ImmutableString, Module, Position, RhaiFunc, Shared};
use std::any::TypeId;
use std::sync::Arc;

/// Defines functions as they are written, and a `register` that gives them to scripts.
///
/// ```text
/// functions!(
///     types(Array, Graph);   // optional: the `Value` types that this file introduces
///     also(register_more);   // optional: a `fn(&mut Registry)` for whatever the macro cannot say
///
///     /// An array of zeros.
///     ///
///     /// ```rhai
///     /// assert_eq(zeros(2), [0, 0]);
///     /// ```
///     fn zeros(call: &Call, shape: Dynamic, dtype: Option<DType>) -> Result<Array> { .. }
///
///     /// The length of each axis.
///     #[script(".shape")]
///     fn shape(_: &Call, array: Array) -> Result<rhai::Array> { .. }
///
///     #[script("+", "-")]
///     fn operator(call: &Call, left: Dynamic, right: Array) -> Result<Array> { match call.name() { .. } }
/// );
/// ```
///
/// - Parameters are of any [`FromScript`] type, and trailing `Option`s may be left out. A [`Value`] type or an
///   [`Exactly`](super::argument::Exactly) selects among overloads; any other takes all values and refuses the wrong ones.
/// - All parameters are `mut`.
/// - The result is a `base::Result` or, where a closure is called, a [`ScriptResult`].
/// - `#[script(..)]` gives the names where they differ from Rust's: `".name"` is a property, `"[]"` and `"[]="` are
///   indexers, and operators are spelt out. The names share one entry of the reference.
/// - The doc comment is the help text, and its `rhai` blocks run as tests. An overload without one is not listed.
macro_rules! functions {
    (
        $(types($($value:ty),*);)?
        $(also($more:path);)?
        $(
            $(#[doc = $doc:literal])*
            $(#[script($($name:literal),+ $(,)?)])?
            fn $function:ident($call:tt: &Call $(, $parameter:ident: $type:ty)* $(,)?) -> $result:ty $body:block
        )*
    ) => {
        $(
            $(#[doc = $doc])*
            #[allow(unused_mut)]
            fn $function($call: &Call $(, mut $parameter: $type)*) -> $result $body
        )*

        pub fn register(registry: &mut $crate::script::Registry) {
            $($(registry.value::<$value>();)*)?
            $({
                registry.function($crate::script::registry::Function {
                    names: [$(&[$($name),+][..],)? &[stringify!($function)][..]][0].to_vec(),
                    doc: concat!($($doc, "\n"),*),
                    parameters: vec![$($crate::script::registry::Parameter::of::<$type>(stringify!($parameter))),*],
                    body: |call, _arguments| {
                        let result = $function(call $(, _arguments.convert::<$type>(call)?)*)?;
                        Ok(rhai::Dynamic::from(result))
                    },
                });
            })*
            $($more(registry);)?
        }
    };
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub dispatch: TypeId,
    pub optional: bool,
}

impl Parameter {
    pub fn of<T: FromScript>(name: &'static str) -> Self {
        Self { name, dispatch: T::dispatch(), optional: T::missing().is_some() }
    }
}

/// One body, under one or more names.
pub struct Function {
    pub names: Vec<&'static str>,
    pub doc: &'static str,
    pub parameters: Vec<Parameter>,
    pub body: fn(&Call, &mut Arguments) -> ScriptResult<Dynamic>,
}

impl Function {
    /// How a script writes the call: `zeros(shape, dtype?)`, `array.shape`, `left + right`.
    pub fn usage(&self, name: &str) -> String {
        let spell = |Parameter { name, optional, .. }: &Parameter| {
            format!("{}{}", name.trim_matches('_'), if *optional { "?" } else { "" })
        };
        let parameters: Vec<String> = self.parameters.iter().map(spell).collect();
        match (name, &parameters[..]) {
            (_, all) if name.starts_with(char::is_alphabetic) => format!("{name}({})", all.join(", ")),
            ("[]", [target, index]) => format!("{target}[{index}]"),
            ("[]=", [target, index, value]) => format!("{target}[{index}] = {value}"),
            (_, [target]) if name.starts_with('.') => format!("{target}{name}"),
            (_, [left, right]) => format!("{left} {name} {right}"),
            (_, all) => format!("{name}{}", all.concat()),
        }
    }
}

/// The values of one call, handed out in order.
pub struct Arguments<'a, 'b> {
    function: &'a Function,
    values: &'a mut [&'b mut Dynamic],
    next: usize,
    /// Rhai may write a receiver back, as in `m[i][j] = v`, so it must still be there afterwards.
    has_receiver: bool,
}

impl Arguments<'_, '_> {
    pub fn take_all(&mut self) -> Vec<Dynamic> {
        self.values.iter_mut().map(|value| value.take().flatten()).collect()
    }

    pub fn convert<T: FromScript>(&mut self, call: &Call) -> Result<T, Error> {
        let index = self.next;
        self.next += 1;
        let Some(value) = self.values.get_mut(index) else {
            return Ok(T::missing().expect("only optional parameters are registered as left out"));
        };
        let converted = match index == 0 && self.has_receiver && value.is_variant() {
            true => T::from_receiver(value),
            false => T::from_script(value.take().flatten()),
        };
        converted.map_err(|error| {
            let parameter = self.function.parameters[index].name.trim_matches('_');
            error.note(format!("that is `{parameter}` in {}", self.function.usage(call.name())))
        })
    }
}

/// The functions and types of some topics.
#[derive(Default)]
pub struct Registry {
    topic: &'static str,
    /// Each with its topic.
    pub functions: Vec<(&'static str, Arc<Function>)>,
    pub types: Vec<ValueType>,
    module: Module,
}

impl Registry {
    pub fn of(topics: &[(&'static str, super::Register)]) -> Self {
        let mut registry = Self::default();
        for (topic, register) in topics {
            registry.topic = topic;
            register(&mut registry);
        }
        registry
    }

    pub fn function(&mut self, function: Function) {
        self.functions.push((self.topic, Arc::new(function)));
    }

    pub fn value<T: Value>(&mut self) {
        self.module.set_custom_type::<T>(T::NAME);
        self.types.push(ValueType::of::<T>());
        self.function(super::show::printing_of(TypeId::of::<T>()));
        // Rhai tries a property that it cannot find as a string index, and goes on rightly only after this error.
        let refusal = || Err(EvalAltResult::ErrorIndexingType(format!("{} [string]", T::NAME), Position::NONE).into());
        self.module.set_indexer_get_set_fn(
            move |_: &mut T, _: ImmutableString| -> ScriptResult<Dynamic> { refusal() },
            move |_: &mut T, _: ImmutableString, _: Dynamic| refusal().map(drop),
        );
    }

    /// For iterators, which have no name to document.
    pub fn module(&mut self) -> &mut Module {
        &mut self.module
    }

    /// Ties every function to one workspace.
    pub fn bind(self, context: &Arc<Context>) -> Module {
        let mut module = self.module;
        // Refusals come first, so that a real overload of the same types replaces them.
        let refusals: Vec<_> =
            self.functions.iter().filter_map(|(_, function)| refusal_for(function, &context.catalog)).collect();
        for function in refusals.iter().chain(self.functions.iter().map(|(_, function)| function)) {
            let types: Vec<TypeId> = function.parameters.iter().map(|parameter| parameter.dispatch).collect();
            let required = function.parameters.iter().rposition(|parameter| !parameter.optional).map_or(0, |i| i + 1);
            for name in &function.names {
                let native = native(name, function.clone(), context.clone());
                for count in required..=types.len() {
                    registration(name).set_into_module_raw(&mut module, &types[..count], native.clone());
                }
            }
        }
        module.build_index();
        module
    }
}

/// An overload for all the types that `function` does not take, which raises an `argument` error.
fn refusal_for(function: &Function, catalog: &super::catalog::Catalog) -> Option<Arc<Function>> {
    let any = TypeId::of::<Dynamic>();
    if function.doc.is_empty() || function.parameters.iter().all(|parameter| parameter.dispatch == any) {
        return None;
    }
    // A refusal must not hide another module's function that takes any type.
    let needs_one = |name: &&str| name.starts_with(char::is_alphabetic) && !catalog.is_defined_for(name, any);
    Some(Arc::new(Function {
        names: function.names.iter().copied().filter(needs_one).collect(),
        doc: "",
        parameters: function.parameters.iter().map(|parameter| Parameter { dispatch: any, ..*parameter }).collect(),
        body: |call, arguments| {
            let given: Vec<String> = arguments.take_all().iter().map(describe).collect();
            Err(call.context.catalog.wrong_arguments(call.name(), &given).into())
        },
    }))
}

/// Every function also works as a method, so under a namespace they all stay visible without it.
fn registration(name: &str) -> FuncRegistration {
    let registration = match name {
        "[]" => FuncRegistration::new("index$get$"),
        "[]=" => FuncRegistration::new("index$set$"),
        _ => name.strip_prefix('.').map_or_else(|| FuncRegistration::new(name), FuncRegistration::new_getter),
    };
    registration.in_global_namespace()
}

/// Rhai gives a `Pure` function copies of its arguments, and writes nothing back: our values are shared handles.
fn native(name: &'static str, function: Arc<Function>, context: Arc<Context>) -> RhaiFunc {
    let has_receiver = !matches!(name, "+" | "-" | "*" | "/" | "%" | "**" | "<<");
    let func = Shared::new(move |rhai: Option<rhai::NativeCallContext>, values: &mut [&mut Dynamic]| {
        let call = Call::new(&context, name, rhai.expect("the function is registered with a context"));
        context.raise_deferred()?;
        (function.body)(&call, &mut Arguments { function: &function, values, next: 0, has_receiver })
    });
    RhaiFunc::Pure { func, has_context: true, is_pure: true, is_volatile: true }
}
