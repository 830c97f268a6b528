//! Exit statuses.

use crate::session::{Ending, terminal};

pub const FAILED: u8 = 1;
pub const BAD_USAGE: u8 = 2;
pub const INTERRUPTED: u8 = 130;

/// Prints how a script ended, and returns its exit status.
pub fn conclude(outcome: &Ending) -> u8 {
    terminal::print_ending(outcome);
    status_of(outcome)
}

pub fn status_of(outcome: &Ending) -> u8 {
    match outcome {
        Ending::Done(_) => 0,
        Ending::Failed(failure) if failure.is_interrupt() => INTERRUPTED,
        Ending::Failed(_) => FAILED,
        Ending::Exit(status) => status.unwrap_or(0),
    }
}
