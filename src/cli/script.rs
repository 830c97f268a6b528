//! Running a script once, again on every edit, or from the command line itself.

use super::arguments::{CommandLine, Options, ScriptCall};
use super::{BAD_USAGE, FAILED, INTERRUPTED};
use crate::base::text::{count, near_names};
use crate::script::catalog::suggestion;
use crate::session::{Outcome, Session, Style, read_script, terminal};
use anyhow::Result;
use clap::CommandFactory;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub fn evaluate(code: &str, options: Options) -> Result<u8> {
    Ok(conclude(&options.session(terminal::console(), Style::Printed)?.enter(code)))
}

pub fn run(call: ScriptCall) -> Result<u8> {
    let text = match read_script(&call.file) {
        Ok(text) => text,
        Err(error) => {
            let commands = CommandLine::command();
            let near = near_names(&call.file.to_string_lossy(), commands.get_subcommands().map(|c| c.get_name()));
            terminal::print_error(error.notes(suggestion(&near)));
            return Ok(BAD_USAGE);
        }
    };
    let session = call.options.session(terminal::console(), Style::Silent)?;
    if call.watch {
        return Ok(watch(session, &call));
    }
    Ok(conclude(&session.run_script(&call.file.to_string_lossy(), &text, &call.arguments)))
}

/// Prints how a script ended, and returns its exit status.
fn conclude(outcome: &Outcome) -> u8 {
    terminal::print_outcome(outcome);
    match outcome {
        Outcome::Done(_) => 0,
        Outcome::Failed(failure) if failure.is_interrupt() => INTERRUPTED,
        Outcome::Failed(_) => FAILED,
        Outcome::Exit(status) => status.unwrap_or(0),
    }
}

/// Ends only on Ctrl-C.
fn watch(session: &mut Session, call: &ScriptCall) -> u8 {
    let (console, interrupt) = {
        let environment = session.workspace().environment();
        (environment.console.clone(), environment.interrupt.clone())
    };
    let watched = |session: &Session| session.loaded_paths().into_iter().chain([call.file.clone()]);
    loop {
        // Code that is edited during a run counts as changed. Data does not, since the script may be what wrote it.
        let code_before = stamps(watched(session).filter(|path| *path == call.file || is_code(path)));
        let start = SystemTime::now();
        let run = |text: String| session.run_script(&call.file.to_string_lossy(), &text, &call.arguments);
        let outcome = read_script(&call.file).map_or_else(|error| Outcome::Failed(error.into()), run);
        if conclude(&outcome) == INTERRUPTED && matches!(outcome, Outcome::Failed(_)) {
            return INTERRUPTED;
        }
        let mut seen = stamps(watched(session));
        // Of code that this run was the first to read, only the time can tell.
        let is_newer = |path: &Path| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time > start && time <= SystemTime::now())
        };
        seen.iter_mut().filter(|(path, _)| is_code(path) && is_newer(path)).for_each(|(_, stamp)| *stamp = None);
        seen.extend(code_before);
        session.reset();
        console.notice(format!("watching {}; Ctrl-C ends this", count(seen.len() as u64, "file")));
        let changed = loop {
            if interrupt.check().is_err() {
                return INTERRUPTED;
            }
            let changed = seen.iter().find(|(path, old)| stamp(path) != **old);
            // After a change, this pause lets an editor finish writing.
            std::thread::sleep(BETWEEN_LOOKS);
            if let Some((path, _)) = changed {
                break path;
            }
        };
        console.notice(format!("{} changed", changed.display()));
    }
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["rhai", "cu", "cuh", "h", "hpp"].iter().any(|code| extension == *code))
}

/// Differs after an edit, a replacement or a deletion.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
}

fn stamps(paths: impl Iterator<Item = PathBuf>) -> BTreeMap<PathBuf, Stamp> {
    paths.map(|path| (path.clone(), stamp(&path))).collect()
}
