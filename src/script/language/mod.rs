//! Changes to Rhai's own functions, so that none of its traps reaches a user. `configure` opts into them.

mod collections;
mod comparisons;
mod numbers;
mod printing;
mod time;

use super::Register;
use crate::base::Result;
use rhai::{Dynamic, Engine};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use comparisons::make_comparisons_exact;

pub const TOPICS: &[(&str, Register)] =
    &[("Printing", printing::register), ("Time", time::register), ("Plain numbers", numbers::register)];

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
        let is_alarmed = alarm.load(Relaxed);
        if operations % OPERATIONS_PER_CHECK != 0 && !is_alarmed {
            return None;
        }
        let reason = check(is_alarmed).err();
        // Rhai's `map` and its kin make even these errors catchable, so once one is raised, every operation checks.
        if reason.is_some() != is_alarmed {
            alarm.store(reason.is_some(), Relaxed);
        }
        reason.map(Dynamic::from)
    });
}
