//! Putting one candidate through a case: on the device, under the emulator's checks, and against the clock.

use super::problem::{Case, Problem};
use crate::array::Backend;
use crate::base::{Error, ErrorKind, Severity, Stream, Utterance};
use crate::device::Checks;
use crate::measure::{Bench, Effort, Expectation, Measurement, Shortfall, Workload};
use crate::script::captured::Captured;
use crate::script::waiting::run_to_end;
use crate::script::{Call, ScriptResult, error, inspection};
use rhai::{Dynamic, EvalAltResult, FnPtr, Map};
use std::sync::Arc;
use std::time::Duration;

/// A time limit leaves out compiling, which gets this long.
const COMPILE_TIME: Duration = Duration::from_secs(120);

/// The emulator's strictest checks are many times slower than a launch, and timing repeats it.
const LEAST_TIME_FOR_MORE: Duration = Duration::from_secs(10);
const RUNS_FOR_MORE: u32 = 5;

/// The draws of these two runs are no trial's.
const TIMED_DRAW: u64 = u64::MAX;
const SANITIZED_DRAW: u64 = u64::MAX - 1;

const MOST_OUTPUT: usize = 4096;

/// What keeps the emulator from checking work that may well be right.
const OBSTACLES: [ErrorKind; 4] =
    [ErrorKind::Unsupported, ErrorKind::Timeout, ErrorKind::OutOfMemory, ErrorKind::Launch];

pub enum Rejection {
    /// The candidate's fault, as `catch` would get it.
    Flaw(Map),
    /// Not its fault, so there is no verdict: a mistake in the problem, an interrupt, a missing compiler.
    Abort(Box<EvalAltResult>),
}

impl Rejection {
    /// For an error of the candidate's own run.
    fn of(failure: Box<EvalAltResult>) -> Self {
        let mut fields = error::fields(&failure);
        // A script can throw any kind.
        if fields["kind"].to_string() == "ok" {
            fields.insert("kind".into(), error::RHAI_KIND.into());
        }
        if !error::is_catchable(&failure) || is_of_kind(&fields, &[ErrorKind::Device]) {
            return Self::Abort(failure);
        }
        Self::Flaw(fields)
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::of(error.into())
    }
}

impl From<Shortfall> for Rejection {
    fn from(shortfall: Shortfall) -> Self {
        let (kind, error) = match shortfall {
            Shortfall::Fault(fault) => return fault.into(),
            Shortfall::Wrong(error) => ("wrong", error),
            Shortfall::ChangedInput(error) => ("changed_input", error),
        };
        Self::Flaw(error::to_map(&error).into_iter().chain([("kind".into(), kind.into())]).collect())
    }
}

pub fn is_of_kind(fields: &Map, kinds: &[ErrorKind]) -> bool {
    fields.get("kind").is_some_and(|kind| kinds.iter().any(|it| kind.to_string() == it.name()))
}

pub struct Examiner<'a> {
    call: &'a Call<'a>,
    backend: Arc<Backend>,
    problem: &'a Problem<'a>,
    candidate: FnPtr,
    pub warnings: Vec<Error>,
    /// The start of what the latest trial printed.
    pub output: String,
    /// Why the emulator's checks were given up, if they were.
    pub obstacle: Option<String>,
}

impl<'a> Examiner<'a> {
    pub fn new(call: &'a Call, problem: &'a Problem, candidate: FnPtr) -> Result<Self, Error> {
        let (warnings, output, obstacle) = Default::default();
        Ok(Self { call, backend: call.workspace.backend()?, problem, candidate, warnings, output, obstacle })
    }

    /// Runs all trials. If it `sanitizes`, the emulator's checks follow, and also look for the cause of a wrong result.
    pub fn examine(&mut self, case: &Case, sanitizes: bool) -> Result<(), Rejection> {
        for &draw in &case.draws {
            let (arrays, expectation) = self.problem.pose(case, draw).map_err(Rejection::Abort)?;
            drop(self.watched(|this| this.invoke(&arrays, case))?);
            if let Err(shortfall) = expectation.check() {
                if sanitizes && matches!(shortfall, Shortfall::Wrong(_)) {
                    self.sanitize(case, draw)?;
                }
                return Err(shortfall.into());
            }
        }
        if sanitizes { self.sanitize(case, SANITIZED_DRAW) } else { Ok(()) }
    }

    /// One more trial, on inputs that the candidate has not seen. Its results are checked before and after the timing.
    pub fn time(&mut self, case: &Case) -> Result<Measurement, Rejection> {
        let (arrays, expectation) = self.problem.pose(case, TIMED_DRAW).map_err(Rejection::Abort)?;
        let (call, backend) = (self.call, self.backend.clone());
        let before = Captured::by(call, &self.candidate);
        let restore = || before.restore();
        let bench = Bench::new(&backend, Effort::QUICK)?.with_host(&restore);
        let recording = self.watched(|this| bench.run(|| this.invoke(&arrays, case)))?;
        expectation.check()?;
        let (measurement, _) = self.limited(self.time_for_more(), || {
            bench.time(&recording, &Workload::default(), || call.workspace.unchecked(|| self.invoke(&arrays, case)))
        });
        let measurement = measurement.map_err(Rejection::of)?;
        check_after_timing(&expectation).map(|()| measurement)
    }

    fn invoke(&self, arrays: &Dynamic, case: &Case) -> ScriptResult<Dynamic> {
        self.call.invoke_flexibly(&self.candidate, arrays.clone(), case.value.clone())
    }

    fn time_for_more(&self) -> Duration {
        self.problem.timeout.saturating_mul(RUNS_FOR_MORE).max(LEAST_TIME_FOR_MORE)
    }

    /// Runs `work` to its end within a time limit, and keeps back what it says.
    fn limited<T>(
        &self,
        allowed: Duration,
        work: impl FnOnce() -> ScriptResult<T>,
    ) -> (ScriptResult<T>, Vec<Utterance<'static>>) {
        let environment = self.call.workspace.environment();
        let interrupt = &environment.interrupt;
        let deadlines =
            (interrupt.limit_without_compiling(allowed), interrupt.limit(allowed.saturating_add(COMPILE_TIME)));
        environment.console.capture_all(|| self.call.until(deadlines, || run_to_end(self.call, work)))
    }

    /// One checked run. Its faults are collected, so that no `catch` in the candidate can hide them.
    fn watched<T>(&mut self, work: impl FnOnce(&Self) -> ScriptResult<T>) -> Result<T, Rejection> {
        let runtime = self.backend.runtime().clone();
        let nested = |_| Error::new(ErrorKind::Argument, "verify cannot be used inside record, bench or tune's work");
        let _collecting = runtime.start_collecting().map_err(|refusal| Rejection::Abort(nested(refusal).into()))?;
        let restarts = runtime.restarts();
        let (result, said) = self.limited(self.problem.timeout, || self.call.workspace.checking(true, || work(self)));
        self.output.clear();
        said.into_iter().for_each(|utterance| self.hear(utterance));
        let result = match result.map_err(Rejection::of) {
            Err(Rejection::Abort(cause)) => return Err(Rejection::Abort(cause)),
            result => result,
        };
        self.sift(runtime.collect()?.findings.into_iter().map(|finding| finding.error))?;
        if result.is_ok() && runtime.restarts() != restarts {
            crate::fail!(DeviceFault, "the device had to be restarted while the candidate ran");
        }
        result
    }

    fn hear(&mut self, utterance: Utterance) {
        match utterance {
            Utterance::Text(Stream::Out, text) => {
                self.output.push_str(&text[..text.floor_char_boundary(MOST_OUTPUT - self.output.len())]);
            }
            Utterance::Report(warning) => self.note(warning),
            other => self.call.workspace.environment().console.utter(other),
        }
    }

    /// Each trial would give it again, with other indices.
    fn note(&mut self, warning: Error) {
        let place = |it: &Error| it.snippets.last().map(|snippet| (snippet.file.clone(), snippet.line, snippet.column));
        let is_same = |known: &Error| {
            known.kind == warning.kind
                && place(known) == place(&warning)
                && (place(known).is_some() || *known == warning)
        };
        if !self.warnings.iter().any(is_same) {
            self.warnings.push(warning);
        }
    }

    /// Keeps the warnings, and fails with the first error.
    fn sift(&mut self, faults: impl Iterator<Item = Error>) -> Result<(), Rejection> {
        let (errors, warnings): (Vec<_>, Vec<_>) = faults.partition(|fault| fault.severity == Severity::Error);
        warnings.into_iter().for_each(|warning| self.note(warning));
        errors.first().map_or(Ok(()), |first| Err(Rejection::Flaw(error::to_map(first))))
    }

    fn sanitize(&mut self, case: &Case, draw: u64) -> Result<(), Rejection> {
        let arrays = self.problem.arrays(case, draw).map_err(Rejection::Abort)?;
        let (findings, _) = self.limited(self.time_for_more(), || {
            inspection::on_emulator_with(self.call, &self.candidate, Checks::On, || self.invoke(&arrays, case))
        });
        let sifted = findings.map_err(Rejection::of).and_then(|mut findings| {
            // An obstacle must not hide a fault that was found beside it.
            findings.faults.sort_by_key(|fault| OBSTACLES.contains(&fault.kind));
            self.sift(findings.faults.into_iter())
        });
        match sifted {
            Err(Rejection::Flaw(fields)) if is_of_kind(&fields, &OBSTACLES) => {
                self.obstacle = fields["message"].to_string().lines().next().map(String::from);
                Ok(())
            }
            sifted => sifted,
        }
    }
}

fn check_after_timing(expectation: &Expectation) -> Result<(), Rejection> {
    const NOTE: &str = "it was right at first, and this is what it gave when it was timed, without checks";
    Ok(expectation.check().map_err(|shortfall| match shortfall {
        Shortfall::Wrong(error) => Shortfall::Wrong(error.note(NOTE)),
        Shortfall::ChangedInput(error) => Shortfall::ChangedInput(error.note(NOTE)),
        Shortfall::Fault(error) => Shortfall::Fault(error.note(NOTE)),
    })?)
}
