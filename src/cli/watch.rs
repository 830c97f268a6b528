//! Running a script or a program again on every edit.

use super::arguments::ScriptCall;
use super::status::{INTERRUPTED, conclude};
use crate::base::text::count;
use crate::base::{Environment, FileStamp};
use crate::script::file_log::FileLog;
use crate::session::{Ending, Session, read_script};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// The files that a run depends on, each as the run found or left it.
pub type Seen = BTreeMap<PathBuf, Option<FileStamp>>;

pub fn run(session: &mut Session, call: &ScriptCall) -> u8 {
    let (environment, log) = (session.workspace().environment().clone(), session.log_files());
    repeat(&environment, || run_once(session, call, &log).inspect(|_| session.reset()))
}

/// Calls `run` again whenever one of its files changes. It ends only on Ctrl-C.
pub fn repeat(environment: &Environment, mut run: impl FnMut() -> Option<Seen>) -> u8 {
    while let Some(seen) = run().filter(|_| environment.interrupt.check().is_ok()) {
        environment.console.notice(format!("watching {}; Ctrl-C ends this", count(seen.len() as u64, "file")));
        let changed = loop {
            if environment.interrupt.check().is_err() {
                return INTERRUPTED;
            }
            let changed = seen.iter().find(|(path, old)| FileStamp::of(path) != **old);
            // After a change, this pause lets an editor finish writing.
            std::thread::sleep(BETWEEN_LOOKS);
            if let Some((path, _)) = changed {
                break path;
            }
        };
        environment.console.notice(format!("{} changed", changed.display()));
    }
    INTERRUPTED
}

/// Each file that the run depends on, as it was used or as the run itself left it. `None` after Ctrl-C.
fn run_once(session: &mut Session, call: &ScriptCall, log: &FileLog) -> Option<Seen> {
    let code = |session: &Session| session.loaded_paths().into_iter().chain([call.file.clone()]);
    let before: Vec<_> = code(session).map(|path| (FileStamp::of(&path), path)).collect();
    let start = SystemTime::now();
    let run = |text: String| session.run_script(&call.file.to_string_lossy(), &text, &call.arguments);
    let outcome = read_script(&call.file).map_or_else(|error| Ending::Failed(error.into()), run);
    if conclude(&outcome) == INTERRUPTED && matches!(outcome, Ending::Failed(_)) {
        return None;
    }
    // Of code that this run was the first to read, only the time can tell whether it was edited meanwhile.
    let is_newer = |path: &Path| {
        path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time > start && time <= SystemTime::now())
    };
    let mut seen: BTreeMap<_, _> =
        code(session).map(|path| (path.clone(), FileStamp::of(&path).filter(|_| !is_newer(&path)))).collect();
    seen.extend(before.into_iter().map(|(stamp, path)| (path, stamp)));
    let used = log.take();
    seen.extend(used.read);
    for (path, stamp) in &mut seen {
        if let Some(written) = path.canonicalize().ok().and_then(|path| used.written.get(&path)) {
            *stamp = *written;
        }
    }
    Some(seen)
}
