//! Script values as Rust parameters.

use super::Value;
use crate::base::text::{listing, near_names};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use rhai::{Dynamic, FnPtr, ImmutableString, Map, Variant};
use std::any::TypeId;
use std::time::Duration;

/// A type that a script function can take.
pub trait FromScript: Sized {
    fn from_script(value: Dynamic) -> Result<Self>;

    /// For a first argument, which must stay where it is.
    fn from_receiver(value: &Dynamic) -> Result<Self> {
        Self::from_script(value.flatten_clone())
    }

    /// The type by which Rhai selects the overload. `Dynamic` matches any.
    fn dispatch() -> TypeId {
        TypeId::of::<Dynamic>()
    }

    /// What stands in for an argument that is left out, if it may be.
    fn missing() -> Option<Self> {
        None
    }
}

/// The `argument` error "expected WANTED, but got ...".
pub fn expected(wanted: &str, got: &Dynamic) -> Error {
    Error::new(ErrorKind::Argument, format!("expected {wanted}, but got {}", describe(got)))
}

/// A value in a few words: `the number 2.5`, `a list of 3 items`.
pub fn describe(value: &Dynamic) -> String {
    const LONGEST_QUOTE: usize = 40;
    if let Ok(list) = value.as_array_ref() {
        return format!("a list of {}", crate::base::text::count(list.len() as u64, "item"));
    }
    match value.as_immutable_string_ref() {
        Ok(text) if text.len() <= LONGEST_QUOTE => format!("the string {:?}", text.as_str()),
        _ if value.is_int() || value.is_float() => format!("the number {value}"),
        _ if value.is_bool() || value.is_unit() => format!("{value:?}"),
        _ => kind_of(value.type_name()),
    }
}

/// A type, as Rhai or Rust names it, with its article: `a map`, `an Array`.
pub fn kind_of(type_name: &str) -> String {
    let name = match type_name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(type_name) {
        "()" => return "()".into(),
        "i64" => "whole number",
        "f64" => "float",
        "array" => "list",
        "Fn" => "closure",
        "BoundKernel" => "Kernel",
        "TrafficLine" => "row of Traffic",
        "StepRange" => "range",
        other => other,
    };
    format!("{} {name}", if name.starts_with(['a', 'e', 'i', 'o', 'A', 'E', 'I', 'O']) { "an" } else { "a" })
}

fn cast<T: Variant + Clone>(value: Dynamic, wanted: impl FnOnce() -> String) -> Result<T> {
    value.try_cast_result().map_err(|value| expected(&wanted(), &value))
}

/// A copy of a handle, without the boxes that copying its `Dynamic` would make.
pub fn borrowed<T: Value>(value: &Dynamic) -> Option<T> {
    value.read_lock::<T>().as_deref().cloned()
}

/// A parameter of one of Rhai's own types that selects the overload, as a [`Value`] does.
pub struct Exactly<T>(pub T);

impl<T: Variant + Clone> FromScript for Exactly<T> {
    fn from_script(value: Dynamic) -> Result<Self> {
        cast(value, || kind_of(std::any::type_name::<T>())).map(Self)
    }

    fn dispatch() -> TypeId {
        TypeId::of::<T>()
    }
}

impl<T: Value> FromScript for T {
    fn from_script(value: Dynamic) -> Result<Self> {
        cast(value, || kind_of(T::NAME))
    }

    fn from_receiver(value: &Dynamic) -> Result<Self> {
        borrowed(value).ok_or_else(|| expected(&kind_of(T::NAME), value))
    }

    fn dispatch() -> TypeId {
        TypeId::of::<T>()
    }
}

impl<T: FromScript> FromScript for Option<T> {
    fn from_script(value: Dynamic) -> Result<Self> {
        if value.is_unit() { Ok(None) } else { T::from_script(value).map(Some) }
    }

    fn dispatch() -> TypeId {
        T::dispatch()
    }

    fn missing() -> Option<Self> {
        Some(None)
    }
}

impl FromScript for Dynamic {
    fn from_script(value: Dynamic) -> Result<Self> {
        Ok(value)
    }
}

impl<T: FromScript> FromScript for Vec<T> {
    fn from_script(value: Dynamic) -> Result<Self> {
        cast::<rhai::Array>(value, || "a list".into())?.into_iter().map(T::from_script).collect()
    }
}

macro_rules! from_script_by_cast {
    ($($type:ty: $wanted:literal),*) => {$(
        impl FromScript for $type {
            fn from_script(value: Dynamic) -> Result<Self> {
                cast(value, || $wanted.into())
            }
        }
    )*};
}

from_script_by_cast!(
    bool: "true or false",
    String: "a string",
    ImmutableString: "a string",
    Map: "a map such as #{name: value}",
    FnPtr: "a closure such as || work()"
);

/// A Rhai number or `bool`, if the value is one.
pub fn scalar(value: &Dynamic) -> Option<Scalar> {
    let integer = value.as_int().map(|integer| Scalar::Int(integer.into()));
    integer.or_else(|_| value.as_float().map(Scalar::Float)).or_else(|_| value.as_bool().map(Scalar::Bool)).ok()
}

impl FromScript for Scalar {
    fn from_script(value: Dynamic) -> Result<Self> {
        scalar(&value).ok_or_else(|| expected("a number", &value))
    }
}

impl FromScript for f64 {
    fn from_script(value: Dynamic) -> Result<Self> {
        scalar(&value).filter(|_| !value.is_bool()).map(Scalar::to_f64).ok_or_else(|| expected("a number", &value))
    }
}

/// Floats such as `1e6` count as whole.
macro_rules! from_script_whole {
    ($($type:ty: $wanted:literal),*) => {$(
        impl FromScript for $type {
            fn from_script(value: Dynamic) -> Result<Self> {
                let whole = scalar(&value).filter(|_| !value.is_bool()).and_then(Scalar::whole);
                whole.and_then(|whole| whole.try_into().ok()).ok_or_else(|| expected($wanted, &value))
            }
        }
    )*};
}

from_script_whole!(
    i64: "a whole number",
    u32: "a whole number from 0 to 4294967295",
    u64: "a whole number, 0 or more",
    usize: "a whole number, 0 or more"
);

impl FromScript for Duration {
    fn from_script(value: Dynamic) -> Result<Self> {
        let seconds = f64::from_script(value.clone()).ok().filter(|seconds| *seconds > 0.0);
        let seconds = seconds.ok_or_else(|| expected("a number of seconds above 0", &value))?;
        Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    }
}

impl FromScript for DType {
    fn from_script(value: Dynamic) -> Result<Self> {
        cast::<ImmutableString>(value, || "an element type such as \"f32\"".into())?.parse()
    }
}

/// A map of options, which may be left out. Take each with [`Options::take`], then call [`Options::finish`].
#[derive(Default)]
pub struct Options {
    given: Map,
    known: Vec<&'static str>,
}

impl Options {
    pub fn take<T: FromScript>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let value = self.given.remove(name).unwrap_or_default();
        Option::from_script(value).map_err(|error| error.note(format!("that is the option `{name}`")))
    }

    /// An option that is one of some words. The first is the default.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<T> {
        let given: Option<String> = self.take(name)?;
        let Some((_, chosen)) = choices.iter().find(|(word, _)| given.as_ref().is_none_or(|given| given == word))
        else {
            let words: Vec<String> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
            crate::fail!(
                Argument,
                "{name} cannot be {:?}: the choices are {}",
                given.unwrap_or_default(),
                listing(&words)
            );
        };
        Ok(*chosen)
    }

    #[cfg(feature = "plot")]
    pub fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    /// Refuses the options that nobody took, so that a slip is never silently ignored.
    pub fn finish(self) -> Result<()> {
        let Some(name) = self.given.keys().next() else { return Ok(()) };
        let near = near_names(name, self.known.iter().copied());
        Err(Error::new(ErrorKind::Argument, format!("there is no option `{name}`"))
            .notes(near.first().map(|near| format!("did you mean `{near}`?")))
            .note(format!("the options are {}", listing(&self.known))))
    }
}

impl FromScript for Options {
    fn from_script(value: Dynamic) -> Result<Self> {
        Ok(Self { given: Map::from_script(value)?, known: Vec::new() })
    }

    fn missing() -> Option<Self> {
        Some(Self::default())
    }
}
