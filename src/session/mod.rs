//! The one evaluator behind scripts, the prompt and notebooks.

mod commands;
mod completeness;
mod completion;
mod cuda_entries;
mod exit;
mod habits;
mod history;
mod interpreter;
pub mod lexer;
mod limits;
mod magics;
mod memory;
mod mixed;
mod programs;
mod quotes;
mod report;
mod saving;
mod shell_lines;
mod shown;
mod sizes;
mod sources;
pub mod terminal;
pub mod words;

pub use completeness::Completeness;
pub use limits::STACK_BYTES;
use magics::{CellMagic, Groups};
pub use mixed::is_cuda;
use programs::{InputSource, ProgramOptions};
pub use report::Failure;
use shell_lines::Builds;
pub use shown::{Shown, Style};
pub use sources::{MAX_SCRIPT_BYTES, read_script};

use crate::base::{Error, ErrorKind, Result};
use crate::cpp::entries::Author;
use crate::cpp::source::blank;
use crate::package::CudaPackage;
use crate::script::file_log::FileLog;
use crate::script::{Image, ScriptResult, Workspace, error};
use cuda_entries::Definitions;
use history::History;
use interpreter::Interpreter;
use report::Reporter;
use rhai::Dynamic;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
    cuda: Definitions,
    history: History,
    builds: Builds,
    groups: Groups,
    input: InputSource,
}

/// An entry that is about to run.
#[derive(Clone, Copy)]
struct Typed<'a> {
    /// What messages call it.
    name: &'a str,
    /// The text that messages show, which has `code` on the same lines.
    shown: &'a str,
    code: &'a str,
    author: &'a Author,
}

impl Session {
    /// `timeout` limits each entry. The thread needs a stack of [`STACK_BYTES`].
    pub fn new(workspace: Arc<Workspace>, style: Style, timeout: Option<Duration>) -> Self {
        let package = CudaPackage::on(workspace);
        let (interpreter, interrupt) = (Interpreter::new(&package), package.interrupt());
        Self {
            interpreter,
            package,
            style,
            timeout,
            entries: 0,
            cuda: Definitions::default(),
            history: History::default(),
            builds: Builds::new(),
            groups: Groups::new(),
            input: Box::new(move || terminal::read_input(&interrupt)),
        }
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
        (self.cuda, self.history, self.builds, self.groups) = Default::default();
    }

    /// Runs the text of a script, whose path is `name`, with `ARGS` set.
    pub fn run_script(&mut self, name: &str, text: &str, arguments: &[String]) -> Ending {
        self.interpreter.define("ARGS", Dynamic::from_iter(arguments.iter().cloned()).into_read_only());
        self.run_file(name, &sources::normalize(text))
    }

    fn run_file(&mut self, name: &str, text: &str) -> Ending {
        if let Some(entries) = history::read(text) {
            return self.replay(name, text, entries);
        }
        self.interpreter.sources.add(name, text);
        self.run_rhai(name, text)
    }

    /// Runs what was typed: Rhai, CUDA C++ or a command.
    pub fn enter(&mut self, text: &str) -> Ending {
        self.entries += 1;
        self.enter_as(&format!("entry {}", self.entries), text, &Author::Prompt)
    }

    /// The same for a notebook's cell. Running a cell with the same `id` replaces all the CUDA C++ that it defined.
    pub fn enter_cell(&mut self, text: &str, number: usize, id: Option<&str>) -> Ending {
        self.enter_as(&format!("cell [{number}]"), text, &Author::Cell(id.map(String::from)))
    }

    fn enter_as(&mut self, name: &str, text: &str, author: &Author) -> Ending {
        let text = sources::normalize(text);
        self.workspace().end_pause();
        let ending = self.run_typed(Typed { name, shown: &text, code: &text, author });
        if self.is_for_a_person() {
            self.workspace().begin_pause();
        }
        ending
    }

    fn is_for_a_person(&self) -> bool {
        matches!(self.style, Style::Prompt | Style::Notebook)
    }

    fn run_typed(&mut self, typed: Typed) -> Ending {
        self.interpreter.sources.add(typed.name, typed.shown);
        if let Some(magic) = CellMagic::of(typed.code) {
            return self.run_cell_magic(typed, &magic);
        }
        if let length @ 1.. = self.magic_lines_length(typed.code) {
            let mut rest = typed.code.to_owned();
            blank(&mut rest, 0..length);
            return match self.run_lines(typed, typed.code[..length].lines().map(String::from)) {
                Ending::Done(_) => self.run_typed(Typed { code: &rest, ..typed }),
                ending => ending,
            };
        }
        let is_command = typed.code.trim_start().starts_with(':');
        if !is_command && self.holds_cuda(typed.code) {
            return self.run_cuda_entry(typed, "", &ProgramOptions::default());
        }
        self.forget_cell(typed.author);
        if is_command { self.command(typed.code.trim()) } else { self.run_rhai(typed.name, typed.code) }
    }

    fn run_rhai(&mut self, name: &str, code: &str) -> Ending {
        let (is_for_a_person, start) = (self.is_for_a_person(), Instant::now());
        let ending = self.supervise(name, |session| {
            let value = session.interpreter.run(name, code)?;
            // Rhai may have swallowed either in the last statement.
            session.interpreter.exit.check().and_then(|()| session.interpreter.memory.check())?;
            session.package.finish()?;
            let is_hushed = is_for_a_person && lexer::code(code).last().is_some_and(|last| last.text == ";");
            Ok(if is_hushed { None } else { session.show(&value)? })
        });
        if is_for_a_person {
            self.remember(name, code, &ending, start.elapsed());
        }
        ending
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
