use super::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How often a wait looks for Ctrl-C.
pub const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Ctrl-C and time limits. Anything that can take long polls [`Interrupt::check`].
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    raised: Arc<AtomicBool>,
    limits: Arc<Mutex<Vec<(Instant, Duration)>>>,
}

/// A time limit, in force until it is dropped.
#[must_use]
pub struct Deadline {
    interrupt: Interrupt,
    limit: (Instant, Duration),
}

impl Interrupt {
    /// Stops the running work. It stays raised until [`Interrupt::clear`].
    pub fn raise(&self) {
        self.raised.store(true, Relaxed);
    }

    pub fn clear(&self) {
        self.raised.store(false, Relaxed);
    }

    /// For a signal handler to set.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.raised.clone()
    }

    pub fn limit(&self, allowed: Duration) -> Deadline {
        let limit = (Instant::now(), allowed);
        self.limits.lock().push(limit);
        Deadline { interrupt: self.clone(), limit }
    }

    pub fn check(&self) -> Result<()> {
        if self.raised.load(Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
        }
        match self.limits.lock().iter().find(|(start, allowed)| start.elapsed() >= *allowed) {
            Some((_, allowed)) => crate::fail!(Timeout, "stopped at the time limit of {} s", allowed.as_secs_f64()),
            None => Ok(()),
        }
    }
}

impl Deadline {
    pub fn has_passed(&self) -> bool {
        self.limit.0.elapsed() >= self.limit.1
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.interrupt.limits.lock().retain(|limit| *limit != self.limit);
    }
}
