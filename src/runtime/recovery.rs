//! Replacing a worker, and telling what that cost.

use super::command::{Entry, Role};
use super::report::written_names;
use super::stream::Stream;
use crate::base::text::count;
use crate::base::{Error, Result};
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

const CUT_OFF: &str = "its computation was cut off when the device restarted";
const NOT_EXPORTABLE: &str = "the device restarted, and it cannot keep memory across a restart";
const LAUNCHES_NAMED: usize = 3;

impl Stream {
    /// If `cause` took the worker down, starts another and adds what that cost.
    pub fn recover_from(&mut self, cause: Error) -> Error {
        if !self.worker.is_down() {
            return cause;
        }
        let earlier = self.report.take().map(|fault| format!("before that: {fault}"));
        match self.replace_worker() {
            Ok(losses) => cause.notes(losses),
            Err(failure) => cause.note(failure.to_string()),
        }
        .notes(earlier)
    }

    pub fn stop(&mut self) -> Vec<String> {
        let _now = self.environment.interrupt.limit(Duration::ZERO);
        match self.settle() {
            Ok(()) => self.report.take().map(|fault| format!("before that: {fault}")).into_iter().collect(),
            Err(stopped) => stopped.notes.clone(),
        }
    }

    /// Nothing is run again. What unfinished steps were making is lost, and what they were changing is reported.
    pub fn replace_worker(&mut self) -> Result<Vec<String>> {
        let restarted = self.worker.restart();
        let board = self.worker.board();
        let finished = board.finished.load(Acquire);
        board.reset(self.last_id);
        let unfinished: Vec<Entry> = self.log.drain(..).filter(|entry| entry.id > finished).collect();
        self.forget_work();
        self.restarts += 1;
        self.active_variants.clear();

        let mut notes = describe_unfinished(&unfinished);
        let mut lost = 0u64;
        let made = unfinished.iter().flat_map(|entry| &entry.touches).filter(|touch| touch.role == Role::Fresh);
        let perished = std::mem::take(&mut self.perishable);
        let losses =
            made.map(|touch| (&touch.buffer, CUT_OFF)).chain(perished.iter().map(|each| (each, NOT_EXPORTABLE)));
        for (buffer, reason) in losses {
            if let Some(buffer) = buffer.upgrade().filter(|buffer| buffer.loss().is_none()) {
                buffer.mark_lost(reason);
                lost += 1;
            }
        }
        notes.push(match lost {
            0 if notes.is_empty() => "the device was restarted, and every array is intact".into(),
            0 => "the device was restarted, and all other arrays are intact".into(),
            _ => format!("the device was restarted: {} still being computed will raise `lost`", count(lost, "array")),
        });
        restarted.map(|()| notes)
    }
}

fn describe_unfinished(unfinished: &[Entry]) -> Vec<String> {
    let replayed = unfinished.iter().filter_map(|entry| entry.replayed.as_deref()).flatten();
    let entries = unfinished.iter().chain(replayed.map(|command| &command.entry));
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
        .any(|touch| touch.role == Role::Update && touch.buffer.upgrade().is_some())
    {
        notes.push("array operations did not finish: what they were changing in place may hold partial results".into());
    }
    notes
}
