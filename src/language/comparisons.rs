//! Rhai compares floats with a tolerance, and values of different types as always unequal and unordered.

use crate::base::{Error, ErrorKind};
use crate::script::ScriptResult;
use crate::script::catalog::Catalog;
use rhai::{Dynamic, EvalAltResult, FnPtr, FuncRegistration, ImmutableString, Map, Module};
use rhai::{NativeCallContext, Position, RhaiFunc, Shared, Variant};
use std::any::TypeId;
use std::ops::{Range, RangeInclusive};

macro_rules! exact {
    ($module:ident: $($operator:tt)*) => {$(
        let name = stringify!($operator);
        FuncRegistration::new(name).set_into_module($module, |x: f64, y: f64| x $operator y);
        FuncRegistration::new(name).set_into_module($module, |x: i64, y: f64| (x as f64) $operator y);
        FuncRegistration::new(name).set_into_module($module, |x: f64, y: i64| x $operator (y as f64));
    )*};
}

pub fn register(module: &mut Module, catalog: &Catalog) {
    refuse_mixed_types(module, catalog);
    exact!(module: == != < <= > >=);
    compare_by_items::<rhai::Array>(module);
    compare_by_items::<Map>(module);
}

fn compare_by_items<T: Variant + Clone>(module: &mut Module) {
    for (name, when_equal) in [("==", true), ("!=", false)] {
        FuncRegistration::new(name).set_into_module(module, move |context: NativeCallContext, left: T, right: T| {
            equal(&context, &Dynamic::from(left), &Dynamic::from(right)).map(|equal| equal == when_equal)
        });
    }
}

/// Equality of the items of lists and maps, where values of different types are simply unequal.
///
/// Rhai's own takes the mask that two arrays give for "unequal".
pub fn equal(context: &NativeCallContext, left: &Dynamic, right: &Dynamic) -> ScriptResult<bool> {
    let all_equal = |pairs: &mut dyn Iterator<Item = (&Dynamic, &Dynamic)>| {
        let mut answers = pairs.map(|(left, right)| equal(context, left, right));
        answers.find(|answer| !matches!(answer, Ok(true))).unwrap_or(Ok(true))
    };
    if let (Ok(left), Ok(right)) = (left.as_array_ref(), right.as_array_ref()) {
        return Ok(left.len() == right.len() && all_equal(&mut left.iter().zip(right.iter()))?);
    }
    if let (Ok(left), Ok(right)) = (left.as_map_ref(), right.as_map_ref()) {
        return Ok(left.keys().eq(right.keys()) && all_equal(&mut left.values().zip(right.values()))?);
    }
    let answer = context.call_native_fn_raw("==", false, &mut [&mut left.flatten_clone(), &mut right.flatten_clone()]);
    match answer.map(|answer| answer.as_bool()) {
        Ok(Ok(equal)) => Ok(equal),
        Ok(Err(_)) => Err(Error::new(ErrorKind::Argument, "arrays in a list or a map cannot be compared as wholes")
            .note("== gives a mask: write all(a == b) for each pair, as in list.some(|b| all(a == b))")
            .into()),
        Err(error)
            if left.type_id() != right.type_id() && matches!(*error, EvalAltResult::ErrorFunctionNotFound(..)) =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// Only `x == ()` and `x != ()` keep their meaning across types.
fn refuse_mixed_types(module: &mut Module, catalog: &Catalog) {
    let unit = TypeId::of::<()>();
    let mut families = vec![
        vec![TypeId::of::<i64>(), TypeId::of::<f64>()],
        vec![TypeId::of::<ImmutableString>(), TypeId::of::<char>()],
        vec![TypeId::of::<Range<i64>>(), TypeId::of::<RangeInclusive<i64>>()],
    ];
    let rhai_types = [
        unit,
        TypeId::of::<bool>(),
        TypeId::of::<rhai::Array>(),
        TypeId::of::<Map>(),
        TypeId::of::<FnPtr>(),
        TypeId::of::<rhai::Blob>(),
        TypeId::of::<rhai::Instant>(),
    ];
    let own_types = catalog.types.iter().map(|own| own.id).filter(|id| !catalog.is_defined_for("==", *id));
    families.extend(rhai_types.into_iter().chain(own_types).map(|id| vec![id]));

    let refusal = RhaiFunc::Pure { func: Shared::new(refuse), has_context: true, is_pure: true, is_volatile: true };
    for family in &families {
        let strangers = || families.iter().filter(|other| *other != family).flatten();
        for pair in family.iter().flat_map(|left| strangers().map(|right| [*left, *right])) {
            let equalities: &[&str] = if pair.contains(&unit) { &[] } else { &["==", "!="] };
            for name in equalities.iter().chain(&["<", "<=", ">", ">="]) {
                FuncRegistration::new(*name).set_into_module_raw(module, pair, refusal.clone());
            }
        }
    }
}

/// [`equal`] reads this very error as "unequal", so that mixed lists can be searched.
fn refuse(context: Option<NativeCallContext>, operands: &mut [&mut Dynamic]) -> ScriptResult<Dynamic> {
    let context = context.expect("the function is registered with a context");
    let name = |operand: &Dynamic| context.engine().map_type_name(operand.type_name());
    let signature = format!("{} ({}, {})", context.fn_name(), name(operands[0]), name(operands[1]));
    Err(EvalAltResult::ErrorFunctionNotFound(signature, Position::NONE).into())
}
