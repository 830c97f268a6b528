//! Whole programs that entries run.

use super::Session;
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result, Severity, Stream};
use crate::nvcc::Input;
use crate::program::{Invocation, Streams};
use crate::script::programs::Finished;
use rhai::Dynamic;
use std::sync::Arc;

/// The variable that gets what `run` would have returned.
const VARIABLE: &str = "last_run";

/// The flags that change a kernel's code, as far as they must be spelled. NVRTC would refuse many of the others.
const KERNEL_FLAGS: [&str; 10] =
    ["D", "I", "include", "std", "G", "use_fast_math", "maxrregcount", "fmad", "ftz", "prec-"];

/// Gives more of a program's input, or nothing at its end.
pub type InputSource = Box<dyn FnMut() -> Result<Vec<u8>>>;

#[derive(Clone, Default)]
pub struct ProgramOptions {
    pub inputs: Vec<Input>,
    /// For nvcc, one word each.
    pub flags: Vec<String>,
    pub arguments: Vec<String>,
    pub shows_profile: bool,
}

impl ProgramOptions {
    /// Those of the flags that the kernels' variables are compiled with, each with its value.
    pub fn kernel_flags(&self) -> Vec<String> {
        let is_for_kernels =
            |flag: &str| KERNEL_FLAGS.iter().any(|name| flag.trim_start_matches('-').starts_with(name));
        let with_values = self.flags.chunk_by(|_, next| !next.starts_with('-'));
        with_values.filter(|words| is_for_kernels(&words[0])).flatten().cloned().collect()
    }
}

impl Session {
    /// Has programs read from `source`, and not from this process's stdin.
    pub fn give_input(&mut self, source: impl FnMut() -> Result<Vec<u8>> + 'static) {
        self.input = Box::new(source);
    }

    /// The program's output and faults go to the console as they come. An exit status other than 0 is an error.
    pub(super) fn run_program(&mut self, options: &ProgramOptions) -> Result<()> {
        let ProgramOptions { inputs, flags, arguments, shows_profile } = options.clone();
        let workspace = &self.package.context.workspace;
        let is_unchecked = !workspace.checks_launches();
        let invocation =
            Invocation { inputs, flags, arguments, is_unchecked, keeps_results: true, ..Invocation::default() };
        let run = Arc::new(workspace.run_program(&invocation, Streams::Console(&mut *self.input))?);
        let finished = Finished(run.clone());
        if shows_profile && !run.launches.is_empty() {
            self.say(&self.printer().text(&finished.launches())?);
        }
        self.interpreter.define(VARIABLE, Dynamic::from(finished));
        let errors: Vec<_> = run.faults.iter().filter(|fault| fault.severity == Severity::Error).collect();
        let failure = match errors.first() {
            Some(first) => Error::new(first.kind, format!("the program had {}", count(errors.len() as u64, "error"))),
            None if run.status != 0 => {
                Error::new(ErrorKind::Crash, format!("the program ended with status {}", run.status))
            }
            None => return Ok(()),
        };
        Err(failure.notes((!run.arrays.is_empty()).then(|| format!("{VARIABLE}.arrays has its arrays"))))
    }

    /// Prints a line among the output.
    pub(super) fn say(&self, line: &str) {
        self.workspace().environment().console.write(Stream::Out, &format!("{line}\n"));
    }
}
