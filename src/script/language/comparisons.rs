//! Rhai compares floats with a tolerance, and values of different types as always unequal and unordered.

use crate::fail;
use crate::script::ScriptResult;
use crate::script::catalog::Catalog;
use rhai::{Dynamic, Engine, EvalAltResult, FnPtr, FuncRegistration, ImmutableString, Map, Module};
use rhai::{NativeCallContext, Position, RhaiFunc, Shared};
use std::any::TypeId;
use std::ops::Range;

macro_rules! exact {
    ($module:ident: $($operator:tt)*) => {$(
        let name = stringify!($operator);
        FuncRegistration::new(name).set_into_module($module, |x: f64, y: f64| x $operator y);
        FuncRegistration::new(name).set_into_module($module, |x: i64, y: f64| (x as f64) $operator y);
        FuncRegistration::new(name).set_into_module($module, |x: f64, y: i64| x $operator (y as f64));
    )*};
}

pub fn make_comparisons_exact(engine: &mut Engine, catalog: &Catalog) {
    let mut module = Module::new();
    refuse_mixed_types(&mut module, catalog);
    let exact = &mut module;
    exact!(exact: == != < <= > >=);
    FuncRegistration::new("==").set_into_module(&mut module, lists_equal);
    FuncRegistration::new("!=").set_into_module(&mut module, |context: NativeCallContext, left, right| {
        lists_equal(context, left, right).map(|equal| !equal)
    });
    engine.set_fast_operators(false).register_global_module(module.into());
}

/// Rhai's own takes the mask that two arrays give for "unequal".
fn lists_equal(context: NativeCallContext, left: rhai::Array, right: rhai::Array) -> ScriptResult<bool> {
    if left.len() != right.len() {
        return Ok(false);
    }
    for (mut left, mut right) in left.into_iter().zip(right) {
        let types_differ = left.type_id() != right.type_id();
        match context.call_native_fn_raw("==", false, &mut [&mut left, &mut right]).map(|equal| equal.as_bool()) {
            Ok(Ok(true)) => {}
            Ok(Ok(false)) => return Ok(false),
            Ok(Err(_)) => fail!(Argument, "lists that hold arrays cannot be compared: use all(a == b) on each pair"),
            Err(error) if types_differ && matches!(*error, EvalAltResult::ErrorFunctionNotFound(..)) => {
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

/// Only `x == ()` and `x != ()` keep their meaning across types.
fn refuse_mixed_types(module: &mut Module, catalog: &Catalog) {
    let unit = TypeId::of::<()>();
    let mut families = vec![
        vec![TypeId::of::<i64>(), TypeId::of::<f64>()],
        vec![TypeId::of::<ImmutableString>(), TypeId::of::<char>()],
    ];
    let rhai_types = [
        unit,
        TypeId::of::<bool>(),
        TypeId::of::<rhai::Array>(),
        TypeId::of::<Map>(),
        TypeId::of::<FnPtr>(),
        TypeId::of::<Range<i64>>(),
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

/// Rhai's `contains` and its kin read this very error as "unequal", so they go on working with mixed lists.
fn refuse(context: Option<NativeCallContext>, operands: &mut [&mut Dynamic]) -> ScriptResult<Dynamic> {
    let context = context.expect("the function is registered with a context");
    let name = |operand: &Dynamic| context.engine().map_type_name(operand.type_name());
    let signature = format!("{} ({}, {})", context.fn_name(), name(operands[0]), name(operands[1]));
    Err(EvalAltResult::ErrorFunctionNotFound(signature, Position::NONE).into())
}
