//! Clocks that count the device's work, and a sleep that can be interrupted.

use crate::base::Result;
use crate::script::Call;
use crate::script::argument::Exactly;
use std::time::{Duration, Instant};

functions!(
    /// The present moment, once all pending and launched work is done.
    ///
    /// It also finishes the compiles that earlier expressions have put off, so one run is enough of a warm-up.
    ///
    /// ```rhai
    /// let start = timestamp();
    /// let doubled = ones(1000) * 2;
    /// print(`took ${start.elapsed} s`);
    /// ```
    fn timestamp(call: &Call) -> Result<Instant> {
        call.workspace.prepare_timing()?;
        Ok(Instant::now())
    }

    /// The seconds since a `timestamp()`, once all pending and launched work is done.
    #[script(".elapsed", "elapsed")]
    fn elapsed(call: &Call, start: Exactly<Instant>) -> Result<f64> {
        call.workspace.finish()?;
        Ok(start.0.elapsed().as_secs_f64())
    }

    /// Pauses the script. Launched work goes on meanwhile, and Ctrl-C and time limits still act.
    ///
    /// ```rhai
    /// sleep(0.01);
    /// ```
    fn sleep(call: &Call, seconds: Exactly<f64>) -> Result<()> {
        const BETWEEN_CHECKS: Duration = Duration::from_millis(20);
        let length = Duration::try_from_secs_f64(seconds.0.max(0.0)).unwrap_or(Duration::MAX);
        let start = Instant::now();
        while let Some(left) = length.checked_sub(start.elapsed()) {
            call.workspace.environment().interrupt.check()?;
            std::thread::sleep(left.min(BETWEEN_CHECKS));
        }
        Ok(())
    }

    #[script("sleep")]
    fn sleep_whole_seconds(call: &Call, seconds: Exactly<i64>) -> Result<()> {
        sleep(call, Exactly(seconds.0 as f64))
    }
);
