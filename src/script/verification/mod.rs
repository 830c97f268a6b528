//! `verify`: one verdict on a candidate, whatever it does.

mod examiner;
mod problem;

use super::argument::Options;
use super::{Call, ScriptResult, error};
use crate::base::ErrorKind;
use crate::base::text::count;
use examiner::{Examiner, Rejection, is_of_kind};
use problem::{Case, Problem};
use rhai::{Dynamic, FnPtr, Map};
use std::sync::atomic::Ordering::Relaxed;

/// A case whose arrays have up to so many elements also runs under the emulator's checks.
const SMALL: usize = 1 << 16;
/// The smallest case does up to here.
const LARGEST_SANITIZED: usize = 1 << 22;

/// After one of these the larger cases would only take time.
const FINAL: [ErrorKind; 3] = [ErrorKind::Compile, ErrorKind::Timeout, ErrorKind::DeviceFault];

functions!(
    /// Judges `candidate(arrays, case)` against a problem, and returns a verdict.
    ///
    /// The problem has `cases`, a list; `make(case)`, which gives a map of arrays; and `want(arrays, case)`, which gives
    /// a map of what the outputs among them must hold. The other arrays must stay as they are, unless they are `empty`.
    /// It may also have `rtol` and `atol` as for `assert_close`, `trials` for each case (3), `timeout`, the seconds
    /// for each trial without compiling (10, or 60 on the emulator), and `intended_races`, whether a candidate's comments
    /// may excuse its races. A problem that zeros would pass is refused.
    ///
    /// The verdict has `ok`, a `kind` (`"ok"`, `"wrong"`, `"changed_input"` or an error's), a `message`, the smallest
    /// failing `case`, a fault's fields such as `line`, the `warnings`, and what the candidate printed as `output`. Its
    /// `rows` have each `case`, the smallest first, with its `ok`, `kind`, `message`, `sanitized` and `time`.
    ///
    /// ```rhai
    /// let twice = kernel("__global__ void twice(float* y, const float* x) { y[threadIdx.x] = 2 * x[threadIdx.x]; }");
    /// let problem = #{cases: [1, 100], make: |n| #{x: randn(n), y: empty(n)}, want: |arrays| #{y: 2 * arrays.x}};
    /// assert(verify(problem, |arrays, n| twice<<<1, n>>>(arrays.y, arrays.x)).ok);
    /// assert_eq(verify(problem, |arrays, n| twice<<<1, 128>>>(arrays.y, arrays.x)).kind, "out_of_bounds");
    /// ```
    fn verify(call: &Call, problem: Options, candidate: FnPtr) -> ScriptResult<Map> {
        call.workspace.finish()?;
        let (backend, random) = (call.workspace.backend()?, &call.workspace.random);
        let origin = scopeguard::guard(random.state(), |origin| random.rewind(origin.branch(u64::MAX)));
        let runtime = backend.runtime();
        let (journal, heap_was_in_use) = (runtime.journal(), runtime.has_heap_users());
        let verdict = Problem::new(call, problem, *origin).and_then(|problem| judge(call, &problem, candidate));
        // The next candidate must find the arrays, the symbols and the heap of `malloc` as this one did.
        let tidied = backend.compute_pending().and(journal.restore());
        let verdict = verdict?;
        tidied?;
        if runtime.has_heap_users() && !heap_was_in_use {
            runtime.reset()?;
        }
        Ok(verdict)
    }
);

struct Row<'a> {
    case: &'a Case,
    /// `None` until it has been tried.
    result: Option<Result<(), Map>>,
    is_sanitized: bool,
    time: Option<f64>,
}

fn flaw_of<T>(result: Result<T, Rejection>) -> ScriptResult<Result<T, Map>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Rejection::Flaw(fields)) => Ok(Err(fields)),
        Err(Rejection::Abort(cause)) => Err(cause),
    }
}

fn judge(call: &Call, problem: &Problem, candidate: FnPtr) -> ScriptResult<Map> {
    let (mut examiner, programs) = (Examiner::new(call, problem, candidate)?, call.workspace.programs_run());
    let ignores_marks = &call.workspace.environment().ignores_race_marks;
    let before = ignores_marks.swap(!problem.has_intended_races, Relaxed);
    let _restore = scopeguard::guard(before, |before| ignores_marks.store(before, Relaxed));
    let untried = |case| Row { case, result: None, is_sanitized: false, time: None };
    let (mut rows, mut output) = (problem.cases.iter().map(untried).collect::<Vec<_>>(), None);
    for (number, row) in rows.iter_mut().enumerate() {
        let is_small = row.case.elements <= if number == 0 { LARGEST_SANITIZED } else { SMALL };
        let sanitizes = is_small && examiner.obstacle.is_none();
        let result = row.result.insert(flaw_of(examiner.examine(row.case, sanitizes))?);
        row.is_sanitized = sanitizes && examiner.obstacle.is_none() && result.is_ok();
        if let Err(flaw) = result {
            output.get_or_insert_with(|| examiner.output.clone());
            if is_of_kind(flaw, &FINAL) {
                break;
            }
        }
    }
    // A whole program cannot be recorded, so it cannot be timed.
    let is_timed = output.is_none() && call.workspace.programs_run() == programs;
    for row in rows.iter_mut().filter(|_| is_timed) {
        match flaw_of(examiner.time(row.case))? {
            Ok(measurement) => row.time = Some(measurement.median),
            Err(flaw) => {
                row.result = Some(Err(flaw));
                break;
            }
        }
    }
    let mut verdict = summary(&rows, examiner.obstacle.as_deref());
    let warnings = examiner.warnings.iter().map(error::to_map);
    verdict.extend([
        ("warnings".into(), warnings.collect()),
        ("output".into(), output.unwrap_or(examiner.output.clone()).into()),
        ("rows".into(), rows.iter().map(Row::to_map).collect()),
    ]);
    Ok(verdict)
}

/// The fields of the first flaw, or those of a pass.
fn summary(rows: &[Row], obstacle: Option<&str>) -> Map {
    let first = rows.iter().find_map(|row| Some((row.case, row.result.as_ref()?.as_ref().err()?)));
    let Some((case, flaw)) = first else {
        let unchecked = match obstacle {
            _ if rows.iter().any(|row| row.is_sanitized) => String::new(),
            why => format!(", but none ran under the emulator's checks: {}", why.unwrap_or("all are too large")),
        };
        return outcome("ok", format!("right in {}{unchecked}", count(rows.len() as u64, "case")));
    };
    let message = match is_of_kind(flaw, &[ErrorKind::Compile]) {
        true => flaw["message"].to_string(),
        false => format!("in the case {}: {}", case.name, flaw["message"]),
    };
    let own = [("ok".into(), Dynamic::FALSE), ("message".into(), message.into()), ("case".into(), case.value.clone())];
    flaw.clone().into_iter().chain(own).collect()
}

fn outcome(kind: &str, message: String) -> Map {
    [("ok".into(), (kind == "ok").into()), ("kind".into(), kind.into()), ("message".into(), message.into())].into()
}

impl Row<'_> {
    fn to_map(&self) -> Map {
        let mut row = match &self.result {
            None => outcome("skipped", String::new()),
            Some(Ok(())) => outcome("ok", String::new()),
            Some(Err(flaw)) => outcome(&flaw["kind"].to_string(), flaw["message"].to_string()),
        };
        row.extend([
            ("case".into(), self.case.value.clone()),
            ("sanitized".into(), self.is_sanitized.into()),
            ("time".into(), self.time.map_or(Dynamic::UNIT, Into::into)),
        ]);
        row
    }
}
