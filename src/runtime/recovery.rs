//! What a restart cost: marking what was lost, and saying so.

use super::buffer::{Buffer, WeakBuffer};
use super::module::{Module, Variable};
use super::report::written_names;
use super::work::{Effect, Entry};
use crate::base::text::count;
use std::sync::{Arc, Weak};

const CUT_OFF: &str = "its computation was cut off when the device restarted";
const NOT_EXPORTABLE: &str = "the device restarted, and it cannot keep memory across a restart";
const NOT_SAVED: &str = "kernels wrote it after the last wait, and then the device restarted";
const LAUNCHES_NAMED: usize = 3;

/// A module's variable that kernels may have written since it was last saved. Its memory ends with the worker.
pub struct Unsaved {
    pub module: Weak<Module>,
    pub variable: Variable,
    /// The id of the first step that may have.
    pub first_writer: u64,
}

impl Unsaved {
    pub fn is(&self, module: &Arc<Module>, name: &str) -> bool {
        self.module.as_ptr() == Arc::as_ptr(module) && *self.variable.name == *name
    }
}

pub fn lose_variables(written: impl Iterator<Item = Unsaved>) -> Vec<String> {
    let lose = |Unsaved { module, variable, .. }| {
        let value = Buffer::null();
        value.mark_lost(NOT_SAVED);
        module.upgrade()?.save(&variable.name, value);
        Some(format!("the variable {} will raise `lost` until it is set", variable.source_name()))
    };
    written.filter_map(lose).collect()
}

/// What unfinished steps were making is lost, and what they were changing is reported.
pub fn lose_arrays(unfinished: &[Entry], perished: &[WeakBuffer]) -> Vec<String> {
    let mut notes = describe_unfinished(unfinished);
    let lose = |buffers: &mut dyn Iterator<Item = &WeakBuffer>, reason| {
        let sound = buffers.filter_map(WeakBuffer::upgrade).filter(|buffer| buffer.loss().is_none());
        sound.map(|buffer| buffer.mark_lost(reason)).fold(0u64, |lost, ()| lost + 1)
    };
    let made = unfinished.iter().flat_map(|entry| &entry.touches).filter(|touch| touch.effect == Effect::Fresh);
    let lost = lose(&mut made.map(|touch| &touch.buffer), CUT_OFF);
    let has_lost_all = lose(&mut perished.iter(), NOT_EXPORTABLE) > 0;
    notes.push(match lost {
        _ if has_lost_all => {
            "the device was restarted, and this GPU cannot keep memory across that: its arrays will raise `lost`".into()
        }
        0 if notes.is_empty() => "the device was restarted, and every array is intact".into(),
        0 => "the device was restarted, and all other arrays are intact".into(),
        _ => format!("the device was restarted: {} still being computed will raise `lost`", count(lost, "array")),
    });
    notes
}

fn describe_unfinished(unfinished: &[Entry]) -> Vec<String> {
    let replayed = unfinished.iter().filter_map(|entry| entry.replayed.as_deref()).flatten();
    let entries = unfinished.iter().chain(replayed.map(|work| &work.entry));
    let launches: Vec<_> = entries.filter_map(|entry| Some((entry, entry.caller.as_ref()?))).collect();
    let mut notes: Vec<String> = launches
        .iter()
        .map(|(entry, caller)| {
            let partial = written_names(entry).map(|names| format!("; {names} may hold partial results"));
            format!(
                "{} (launched at {}) did not finish{}",
                caller.kernel.name,
                caller.line,
                partial.unwrap_or_default()
            )
        })
        .take(LAUNCHES_NAMED)
        .collect();
    notes.dedup();
    if launches.len() > LAUNCHES_NAMED {
        notes.push(format!("nor did {} more", launches.len() - LAUNCHES_NAMED));
    }
    let builtins = unfinished.iter().filter(|entry| entry.caller.is_none() && entry.replayed.is_none());
    if builtins
        .flat_map(|entry| &entry.touches)
        .any(|touch| touch.effect == Effect::Update && touch.buffer.upgrade().is_some())
    {
        notes.push("array operations did not finish: what they were changing in place may hold partial results".into());
    }
    notes
}
