//! The prompt, for a person at a terminal or for entries from a pipe.

mod editor;
mod highlight;
mod piped;

use crate::session::{Ending, Session, terminal};
use anyhow::Result;
use std::io::IsTerminal;

/// Returns the exit status.
pub fn run(session: &mut Session) -> Result<u8> {
    if std::io::stdin().is_terminal() { editor::run(session) } else { piped::run(session) }
}

/// Runs one entry and prints how it ended. A Ctrl-C from before it does not count.
fn enter(session: &mut Session, entry: &str) -> Ending {
    session.workspace().environment().interrupt.clear();
    let ending = session.enter(entry);
    terminal::print_ending(&ending);
    ending
}
