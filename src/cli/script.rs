//! Running a script, or code from the command line itself.

use super::arguments::{CommandLine, Options, ScriptCall};
use super::{BAD_USAGE, FAILED, INTERRUPTED};
use crate::base::text::near_names;
use crate::script::catalog::suggestion;
use crate::session::{Ending, Style, read_script, terminal};
use anyhow::Result;
use clap::CommandFactory;

pub fn evaluate(code: &str, options: Options) -> Result<u8> {
    Ok(conclude(&options.session(terminal::console(), Style::Printed)?.enter(code)))
}

pub fn run(call: ScriptCall) -> Result<u8> {
    let text = match read_script(&call.file) {
        Ok(text) => text,
        Err(error) => {
            let commands = CommandLine::command();
            let near = near_names(&call.file.to_string_lossy(), commands.get_subcommands().map(|c| c.get_name()));
            terminal::print_failure(&error.notes(suggestion(&near)).into());
            return Ok(BAD_USAGE);
        }
    };
    let session = call.options.session(terminal::console(), Style::Silent)?;
    if call.watch {
        return Ok(super::watch::run(session, &call));
    }
    Ok(conclude(&session.run_script(&call.file.to_string_lossy(), &text, &call.arguments)))
}

/// Prints how a script ended, and returns its exit status.
pub fn conclude(outcome: &Ending) -> u8 {
    terminal::print_ending(outcome);
    match outcome {
        Ending::Done(_) => 0,
        Ending::Failed(failure) if failure.is_interrupt() => INTERRUPTED,
        Ending::Failed(_) => FAILED,
        Ending::Exit(status) => status.unwrap_or(0),
    }
}
