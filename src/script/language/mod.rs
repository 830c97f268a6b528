//! Changes to Rhai's own functions, so that none of its traps reaches a user. `configure` opts into them.

mod comparisons;
mod numbers;
mod printing;
mod time;

use super::{Register, ScriptResult};
use crate::base::Interrupt;
use crate::fail;
use rhai::{Dynamic, Engine, FuncRegistration};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use comparisons::make_comparisons_exact;

pub const TOPICS: &[(&str, Register)] =
    &[("Printing", printing::register), ("Time", time::register), ("Plain numbers", numbers::register)];

/// Rhai's own `pad` aborts the process when the list cannot be allocated.
pub fn make_padding_safe(engine: &mut Engine) {
    let pad = |list: &mut rhai::Array, length: i64, item: Dynamic| -> ScriptResult<()> {
        let length = usize::try_from(length).unwrap_or(0).max(list.len());
        if list.try_reserve(length - list.len()).is_err() {
            fail!(
                OutOfMemory,
                "a list of {length} items does not fit in memory; zeros(n) makes an array on the device"
            );
        }
        list.resize(length, item);
        Ok(())
    };
    FuncRegistration::new("pad").with_purity(false).register_into_engine(engine, pad);
}

/// Lets an interrupt or a time limit stop a script's loops.
pub fn make_interruptible(engine: &mut Engine, interrupt: Interrupt) {
    const OPERATIONS_PER_CHECK: u64 = 64;
    // Rhai's `map` and its kin make even these errors catchable, so once one is raised, every operation checks.
    let stopping = AtomicBool::new(false);
    engine.on_progress(move |operations| {
        if operations % OPERATIONS_PER_CHECK != 0 && !stopping.load(Relaxed) {
            return None;
        }
        let reason = interrupt.check().err();
        stopping.store(reason.is_some(), Relaxed);
        reason.map(Dynamic::from)
    });
}
