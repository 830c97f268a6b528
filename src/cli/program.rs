//! Running a whole CUDA program from the command line.

use super::arguments::{Options, Program};
use super::status::{BAD_USAGE, FAILED, INTERRUPTED};
use super::watch::{self, Seen};
use crate::base::{ErrorKind, FileStamp};
use crate::nvcc::Input;
use crate::program::{Invocation, Streams};
use crate::script::Workspace;
use crate::session::terminal;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// Whether a file that is given in a script's place is a program. People save those under any name.
pub fn is_program(file: &Path) -> bool {
    match file.extension().and_then(|extension| extension.to_str()).map(str::to_lowercase).as_deref() {
        Some("cu" | "cpp" | "cc" | "cxx" | "c") => true,
        Some("rhai") => false,
        _ => file.is_file() && crate::cpp::source::read(file).is_ok_and(|text| has_main(&text)),
    }
}

/// In a script, C++ would stand within a string of several lines.
fn has_main(text: &str) -> bool {
    let starts_main =
        |line: &str| line.split(['(', ' ', '\t']).filter(|word| !word.is_empty()).take(2).eq(["int", "main"]);
    text.lines().any(starts_main) && !text.contains('`') && !text.contains("#\"")
}

impl Program {
    pub fn run(self, options: Options) -> Result<u8> {
        let workspace = options.workspace(terminal::console())?;
        let define =
            |text: &String| text.split_once('=').map_or((text.clone(), "1".into()), |(a, b)| (a.into(), b.into()));
        let invocation = Invocation {
            inputs: self.files.iter().cloned().map(Input::File).collect(),
            define: self.define.iter().map(define).collect(),
            include: self.include,
            libraries: self.libraries,
            flags: self.flags,
            arguments: self.arguments,
            timeout: options.timeout,
            is_unchecked: options.no_check,
            is_confined: false,
            keeps_results: false,
        };
        let mut files = self.files;
        let status = match self.watch {
            false => run_once(&workspace, &invocation, &mut files),
            true => watch::repeat(workspace.environment(), || {
                let mut seen: Seen = files.iter().map(|file| (file.clone(), FileStamp::of(file))).collect();
                run_once(&workspace, &invocation, &mut files);
                files.iter().for_each(|file| _ = seen.entry(file.clone()).or_insert_with(|| FileStamp::of(file)));
                Some(seen)
            }),
        };
        // The worker ends with this process, and nothing waits for it to.
        std::mem::forget(workspace);
        Ok(status)
    }
}

/// Returns the exit status, and adds the headers that were used to `files`.
fn run_once(workspace: &Workspace, invocation: &Invocation, files: &mut Vec<PathBuf>) -> u8 {
    let (status, used) = match workspace.run_program(invocation, Streams::Inherited) {
        Ok(run) => (run.exit_status() as u8, run.files),
        Err(error) => {
            terminal::print_failure(&error.clone().into());
            let status = match error.kind {
                ErrorKind::Interrupted => INTERRUPTED,
                ErrorKind::File => BAD_USAGE,
                _ => FAILED,
            };
            (status, error.snippets.iter().filter_map(|snippet| snippet.file.as_ref().map(PathBuf::from)).collect())
        }
    };
    files.extend(used.into_iter().filter(|file| !files.contains(file)).collect::<Vec<_>>());
    status
}
