//! The one evaluator behind scripts, the prompt and notebooks.

mod commands;
mod cuda_entries;
mod editing;
mod exit;
mod habits;
mod history;
mod interpreter;
pub mod lexer;
mod limits;
mod memory;
mod pasted;
mod report;
mod shown;
mod sizes;
mod sources;
pub mod terminal;

pub use editing::{Completeness, KEYWORDS};
pub use limits::STACK_BYTES;
pub use pasted::is_cuda;
pub use report::Failure;
pub use shown::{Shown, Style};
pub use sources::{MAX_SCRIPT_BYTES, read_script};

use crate::base::{Error, ErrorKind, Result, ScriptLine};
use crate::package::CudaPackage;
use crate::script::file_log::FileLog;
use crate::script::{Image, ScriptResult, Workspace, error};
use interpreter::Interpreter;
use pasted::Preamble;
use report::Reporter;
use rhai::Dynamic;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How an entry or a script ended. What it printed has gone to the console by then.
#[derive(Debug)]
pub enum Ending {
    Done(Option<Shown>),
    Failed(Failure),
    /// `exit(status)`, or `:quit`.
    Exit(Option<u8>),
}

impl From<Result<Option<Shown>>> for Ending {
    fn from(result: Result<Option<Shown>>) -> Self {
        result.map_or_else(|error| Self::Failed(error.into()), Self::Done)
    }
}

pub struct Session {
    interpreter: Interpreter,
    package: CudaPackage,
    style: Style,
    timeout: Option<Duration>,
    entries: usize,
    preamble: Preamble,
    /// The entries that succeeded, as Rhai, for `:save`.
    history: Vec<String>,
}

impl Session {
    /// `timeout` limits each entry. The thread needs a stack of [`STACK_BYTES`].
    pub fn new(workspace: Arc<Workspace>, style: Style, timeout: Option<Duration>) -> Self {
        let package = CudaPackage::on(workspace);
        let interpreter = Interpreter::new(&package);
        Self { interpreter, package, style, timeout, entries: 0, preamble: Preamble::default(), history: Vec::new() }
    }

    pub fn workspace(&self) -> &Workspace {
        &self.package.context.workspace
    }

    /// Has `print` hand pictures, with their text, to `viewer`.
    pub fn view_images(&self, viewer: impl Fn(Image, &str) + Send + Sync + 'static) {
        self.package.context.image_viewer.get_or_init(|| Box::new(viewer));
    }

    /// Starts to keep track of the data files that scripts use. Call it before any runs.
    pub fn log_files(&mut self) -> FileLog {
        let log = FileLog::default();
        self.interpreter.engine.set_default_tag(Dynamic::from(log.clone()));
        self.reset();
        log
    }

    /// The scripts and CUDA files that scripts have imported or loaded.
    pub fn loaded_paths(&self) -> Vec<PathBuf> {
        [self.interpreter.sources.imported(), self.workspace().loaded_paths()].concat()
    }

    /// Forgets all that entries have defined. The device stays warm.
    pub fn reset(&mut self) {
        self.interpreter.reset();
        self.preamble = Preamble::default();
        self.history.clear();
    }

    /// Runs the text of a script, whose path is `name`, with `ARGS` set.
    pub fn run_script(&mut self, name: &str, text: &str, arguments: &[String]) -> Ending {
        self.interpreter.define("ARGS", Dynamic::from_iter(arguments.iter().cloned()).into_read_only());
        self.run_entry(name, &sources::normalize(text))
    }

    /// Runs what was typed: Rhai, CUDA C++ or a command.
    pub fn enter(&mut self, text: &str) -> Ending {
        let text = sources::normalize(text);
        self.entries += 1;
        if text.trim_start().starts_with(':') {
            return self.command(text.trim());
        }
        let name = self.entry_name();
        if is_cuda(&text) { self.run_cuda_entry(&name, &text) } else { self.run_entry(&name, &text) }
    }

    fn entry_name(&self) -> String {
        format!("{}{}", ScriptLine::ENTRY_PREFIX, self.entries)
    }

    fn run_entry(&mut self, name: &str, code: &str) -> Ending {
        self.supervise(name, |session| {
            let value = session.interpreter.run(name, code)?;
            // Rhai may have swallowed either in the last statement.
            session.interpreter.exit.check().and_then(|()| session.interpreter.memory.check())?;
            session.package.finish()?;
            let is_for_a_person = matches!(session.style, Style::Prompt | Style::Notebook);
            let is_hushed = is_for_a_person && lexer::code(code).last().is_some_and(|last| last.text == ";");
            let shown = if is_hushed { None } else { session.show(&value)? };
            session.history.push(code.into());
            Ok(shown)
        })
    }

    /// Runs `work` under the time limit, and leaves the device idle and usable however it ends.
    fn supervise(&mut self, name: &str, work: impl FnOnce(&mut Self) -> ScriptResult<Option<Shown>>) -> Ending {
        let interrupt = self.package.interrupt();
        self.workspace().begin_entry();
        self.interpreter.sources.begin_entry();
        let deadline = self.timeout.map(|allowed| interrupt.limit(allowed));
        let memory = self.interpreter.memory.clone();
        let result = memory.during(|| catch_unwind(AssertUnwindSafe(|| work(self)))).unwrap_or_else(|_| {
            Err(Error::new(ErrorKind::Device, "an internal error ended this code; the variables are kept").into())
        });
        let cut_short = match (self.interpreter.exit.take(), result) {
            (None, Ok(shown)) => return Ending::Done(shown),
            (None, Err(error)) => Err(error),
            (Some(status), _) => Ok(status),
        };
        let was_stopped = cut_short.as_ref().is_err_and(|error| error::stop_reason(error).is_some());
        // Work that was launched before the error must not blame the next entry.
        let later = if was_stopped { None } else { self.package.finish().err() };
        drop(deadline);
        let needs_recovery = was_stopped || later.as_ref().is_some_and(|error| error.kind.is_stop());
        let lost = if needs_recovery { self.package.recover() } else { Vec::new() };
        let mut failure = match (cut_short, later) {
            (Ok(status), None) => return Ending::Exit(Some(status)),
            (Ok(_), Some(fault)) => fault.into(),
            (Err(error), later) => {
                let catalog = &self.package.context.catalog;
                let mut failure = Reporter { interpreter: &self.interpreter, catalog, source: name }.explain(&error);
                failure.report.extend(later.map(|fault| format!("\nalso, the work before it failed: {fault}")));
                failure
            }
        };
        failure.report.extend(lost.iter().map(|note| format!("\n  = {note}")));
        Ending::Failed(failure)
    }
}
