//! Trying many configurations of one piece of work, and outliving those that go wrong.

use super::{Bench, Effort, Measurement, Workload};
use crate::array::Backend;
use crate::base::{Error, ErrorKind, Progress, Result};
use crate::kernel::Loader;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// The script's side of a search.
pub trait Candidates {
    /// What the work returns.
    type Output;

    /// Puts back what a run has changed outside the device.
    fn restore(&self);
    fn run(&self, index: usize, checked: bool) -> Result<Self::Output, Setback>;
    fn verify(&self, index: usize) -> Result<(), Setback>;
}

pub enum Setback {
    /// An interrupt or a time limit.
    Stopped(Error),
    Failed {
        kind: String,
        message: String,
    },
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error.kind {
            kind if kind.is_stop() => Self::Stopped(error),
            kind => Self::Failed { kind: kind.name().into(), message: error.to_string() },
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Verdict {
    Timed(Measurement),
    Failed { kind: String, message: String },
}

/// A verdict for each of these configurations, but for those that Ctrl-C left untried. Arrays are put back as they were.
pub fn tune(
    backend: &Arc<Backend>,
    loader: &Loader,
    candidates: &impl Candidates,
    configurations: Range<usize>,
    workload: &Workload,
    time_limit: Duration,
) -> Result<Vec<Option<Verdict>>> {
    let environment = backend.runtime().environment();
    let restore_host = || candidates.restore();
    let bench = Bench::new(backend, Effort::QUICK)?.with_host(&restore_host);
    let search = Search { backend, bench, candidates, workload, time_limit };
    let mut verdicts = vec![None; configurations.len()];
    let progress = Progress::steps(environment, "tuning", verdicts.len() as u64);
    // The first round only starts the compiles that are needed, so that they all run at once.
    let searched = [true, false].into_iter().try_for_each(|defers| {
        for (index, verdict) in configurations.clone().zip(&mut verdicts).filter(|(_, verdict)| verdict.is_none()) {
            let (judged, was_deferred) = loader.deferring(defers, || search.judge(index));
            *verdict = Some(judged?).filter(|_| !was_deferred);
            progress.advance(verdict.is_some().into());
        }
        loader.catch_up(backend.runtime())
    });
    drop(progress);
    if searched.as_ref().is_err_and(|stop| stop.kind == ErrorKind::Interrupted) {
        environment.interrupt.clear();
        let tried = verdicts.iter().flatten().count();
        environment.console.notice(format!("tune was interrupted after {tried} of {} configurations", verdicts.len()));
        return search.bench.restore().map(|()| verdicts);
    }
    searched.and(search.bench.restore()).map(|()| verdicts)
}

struct Search<'a, C> {
    backend: &'a Arc<Backend>,
    bench: Bench<'a>,
    candidates: &'a C,
    workload: &'a Workload,
    time_limit: Duration,
}

impl<C: Candidates> Search<'_, C> {
    fn judge(&self, index: usize) -> Result<Verdict> {
        let runtime = self.backend.runtime();
        let interrupt = &runtime.environment().interrupt;
        let deadline = interrupt.limit(self.time_limit);
        let attempt = self.attempt(index).inspect_err(|_| {
            // Whatever this configuration still has queued, and any fault in it, must not be laid on the next.
            let _ = self.backend.wait();
            runtime.stop();
        });
        drop(deadline);
        match attempt {
            Ok(measurement) => Ok(Verdict::Timed(measurement)),
            Err(Setback::Failed { kind, message }) => Ok(Verdict::Failed { kind, message }),
            Err(Setback::Stopped(stop)) if stop.kind == ErrorKind::Timeout && interrupt.check().is_ok() => {
                Ok(Verdict::Failed { kind: stop.kind.name().into(), message: stop.to_string() })
            }
            Err(Setback::Stopped(stop)) => Err(interrupt.check().err().unwrap_or(stop)),
        }
    }

    fn attempt(&self, index: usize) -> Result<Measurement, Setback> {
        self.bench.restore()?;
        let recording = self.bench.run(|| self.candidates.run(index, true))?;
        self.candidates.verify(index)?;
        self.bench.time(&recording, self.workload, || self.candidates.run(index, false))
    }
}
