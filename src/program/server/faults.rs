//! What has been found wrong in a run, in order.
//!
//! A call that CUDA refuses is an error, or only a warning once the program has asked about it. So it is held back for
//! a moment, with all that follows it.

use crate::base::{Error, ErrorKind, Severity};
use crate::program::protocol::Status;
use std::time::{Duration, Instant};

const MOST_FAULTS: usize = 100;
const LONGEST_HOLD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Faults {
    found: Vec<Found>,
    /// How many of them have been handed out to be shown.
    shown: usize,
}

struct Found {
    error: Error,
    /// The status that the call returned, and when.
    refusal: Option<(Status, Instant)>,
}

impl Found {
    fn is_open_refusal(&self) -> bool {
        self.refusal.is_some() && self.error.severity == Severity::Error
    }

    fn in_words(&self) -> Error {
        let Some((status, _)) = self.refusal else { return self.error.clone() };
        let asked = if self.is_open_refusal() { ", and the program did not ask" } else { "" };
        self.error.clone().first_note(format!("CUDA returned {}{asked}", status.name_and_text()[0].to_string_lossy()))
    }
}

impl Faults {
    pub fn add(&mut self, error: Error) {
        self.push(Found { error, refusal: None });
    }

    pub fn add_refusal(&mut self, status: Status, error: Error) {
        self.push(Found { error, refusal: Some((status, Instant::now())) });
    }

    /// A loop makes the same mistake again and again, and it is told once.
    fn push(&mut self, new: Found) {
        let place =
            |error: &Error| (error.kind, error.host_line, error.origin.as_ref().map(|it| (it.kernel.clone(), it.line)));
        let is_repeat =
            |known: &Found| place(&known.error) == place(&new.error) && known.error.severity == new.error.severity;
        let is_asked_repeat = |known: &Found| new.refusal.is_some() && place(&known.error) == place(&new.error);
        // However many warnings there are, the first error and the end of the run are never dropped.
        let has_room = self.found.len() < MOST_FAULTS
            || matches!(new.error.kind, ErrorKind::Crash | ErrorKind::Timeout)
            || new.error.severity == Severity::Error && !self.has_error();
        if has_room && !self.found.iter().any(|known| is_repeat(known) || is_asked_repeat(known)) {
            self.found.push(new);
        }
    }

    /// The program has fetched this status, or its text.
    pub fn note_asked(&mut self, status: Status) {
        let is_it = |found: &&mut Found| found.refusal.is_some_and(|(refused, _)| refused == status);
        if let Some(found) = self.found.iter_mut().rev().find(is_it) {
            found.error = found.error.clone().warning();
        }
    }

    pub fn has_error(&self) -> bool {
        self.found.iter().any(|found| found.error.severity == Severity::Error)
    }

    /// Whether something has gone wrong that explains memory being left unwritten.
    pub fn has_cause(&self) -> bool {
        self.has_error() || self.found.iter().any(|found| found.refusal.is_some())
    }

    /// Those that have not been shown yet and can be now.
    pub fn take_ready(&mut self, has_ended: bool) -> Vec<Error> {
        let is_held = |found: &Found| {
            !has_ended && found.is_open_refusal() && found.refusal.is_some_and(|(_, at)| at.elapsed() < LONGEST_HOLD)
        };
        let ready: Vec<Error> =
            self.found[self.shown..].iter().take_while(|it| !is_held(it)).map(Found::in_words).collect();
        self.shown += ready.len();
        ready
    }

    pub fn all(&self) -> Vec<Error> {
        self.found.iter().map(Found::in_words).collect()
    }
}
