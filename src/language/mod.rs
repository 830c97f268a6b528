//! Changes to Rhai's syntax and to its own functions, so that none of its traps reaches a user. `configure` opts into them.

mod collections;
mod comparisons;
mod interpolation;
mod numbers;
mod printing;
mod switch;
mod time;
mod tokens;

use crate::base::Result;
use crate::script::Registry;
use crate::script::catalog::Catalog;
use crate::script::value::ValueType;
use rhai::{Dynamic, Engine, Module};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use switch::compile;

/// The replacements that need the workspace. `types` are those of the package's own functions.
pub fn functions(types: &[ValueType]) -> Registry {
    let mut registry = Registry::of(&[
        ("Printing", printing::register),
        ("Time", time::register),
        ("Plain numbers", numbers::register),
    ]);
    printing::raise_errors_of(types, &mut registry);
    registry
}

/// Makes all the other changes.
pub fn install(engine: &mut Engine, catalog: &Catalog) {
    tokens::install(engine);
    interpolation::install(engine);
    switch::install(engine);
    let mut module = Module::new();
    comparisons::register(&mut module, catalog);
    collections::register(&mut module);
    engine.set_fast_operators(false).register_global_module(module.into());
}

/// Ends any script, whatever `catch` is in the way, soon after `check` starts to fail.
///
/// Setting `alarm` has the very next operation check, and `check` is told whether that is why it runs.
pub fn make_stoppable(
    engine: &mut Engine,
    alarm: Arc<AtomicBool>,
    check: impl Fn(bool) -> Result<()> + Send + Sync + 'static,
) {
    const OPERATIONS_PER_CHECK: u64 = 64;
    engine.on_progress(move |operations| {
        (operations % OPERATIONS_PER_CHECK == 0 || alarm.load(Relaxed)).then(|| reason_to_stop(&alarm, &check))?
    });
}

#[cold]
#[inline(never)]
fn reason_to_stop(alarm: &AtomicBool, check: &impl Fn(bool) -> Result<()>) -> Option<Dynamic> {
    let is_alarmed = alarm.load(Relaxed);
    let reason = check(is_alarmed).err();
    // Rhai's `map` and its kin make even these errors catchable, so once one is raised, every operation checks.
    if reason.is_some() != is_alarmed {
        alarm.store(reason.is_some(), Relaxed);
    }
    reason.map(Dynamic::from)
}
