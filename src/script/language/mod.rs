//! Changes to Rhai's own functions, so that none of its traps reaches a user. `configure` opts into them.

mod comparisons;
mod numbers;
mod printing;
mod time;

use super::Register;
use crate::base::Result;
use rhai::{Dynamic, Engine};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use comparisons::make_comparisons_exact;

pub const TOPICS: &[(&str, Register)] =
    &[("Printing", printing::register), ("Time", time::register), ("Plain numbers", numbers::register)];

/// Ends any script, whatever `catch` is in the way, soon after `check` starts to fail.
pub fn make_stoppable(engine: &mut Engine, check: impl Fn() -> Result<()> + Send + Sync + 'static) {
    const OPERATIONS_PER_CHECK: u64 = 64;
    // Rhai's `map` and its kin make even these errors catchable, so once one is raised, every operation checks.
    let stopping = AtomicBool::new(false);
    engine.on_progress(move |operations| {
        if operations % OPERATIONS_PER_CHECK != 0 && !stopping.load(Relaxed) {
            return None;
        }
        let reason = check().err();
        stopping.store(reason.is_some(), Relaxed);
        reason.map(Dynamic::from)
    });
}
