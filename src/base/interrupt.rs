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
    clocks: Arc<Mutex<Clocks>>,
}

#[derive(Debug, Default)]
struct Clocks {
    limits: Vec<Limit>,
    /// How many compiles are running, and since when any has been.
    compiles: Option<(usize, Instant)>,
    /// All the time that compiles took before that.
    compiled_for: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Limit {
    start: Instant,
    allowed: Duration,
    /// For a limit that leaves compiling out, the time spent on that before its start.
    compiled_before: Option<Duration>,
}

impl Clocks {
    fn compile_time(&self) -> Duration {
        self.compiled_for + self.compiles.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }

    fn has_passed(&self, limit: &Limit) -> bool {
        let elapsed = limit.start.elapsed();
        let excused = limit.compiled_before.map_or(Duration::ZERO, |before| self.compile_time().saturating_sub(before));
        elapsed.saturating_sub(excused) >= limit.allowed
    }
}

/// A time limit, in force until it is dropped.
#[must_use]
pub struct Deadline {
    interrupt: Interrupt,
    limit: Limit,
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
        self.impose(Limit { start: Instant::now(), allowed, compiled_before: None })
    }

    /// A limit whose clock stands still while anything is being compiled.
    pub(crate) fn limit_without_compiling(&self, allowed: Duration) -> Deadline {
        let compiled_before = Some(self.clocks.lock().compile_time());
        self.impose(Limit { start: Instant::now(), allowed, compiled_before })
    }

    fn impose(&self, limit: Limit) -> Deadline {
        self.clocks.lock().limits.push(limit);
        Deadline { interrupt: self.clone(), limit }
    }

    /// Counts the time until the guard is dropped as compiling.
    pub(crate) fn compiling(&self) -> impl Drop + use<> {
        self.clocks.lock().compiles.get_or_insert_with(|| (0, Instant::now())).0 += 1;
        scopeguard::guard(self.clocks.clone(), |clocks| {
            let mut clocks = clocks.lock();
            match clocks.compiles.take() {
                Some((1, since)) => clocks.compiled_for += since.elapsed(),
                others => clocks.compiles = others.map(|(count, since)| (count - 1, since)),
            }
        })
    }

    pub fn check(&self) -> Result<()> {
        if self.raised.load(Relaxed) {
            return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
        }
        let clocks = self.clocks.lock();
        match clocks.limits.iter().find(|limit| clocks.has_passed(limit)) {
            Some(limit) => crate::fail!(Timeout, "stopped at the time limit of {} s", limit.allowed.as_secs_f64()),
            None => Ok(()),
        }
    }
}

impl Deadline {
    pub fn has_passed(&self) -> bool {
        self.interrupt.clocks.lock().has_passed(&self.limit)
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.interrupt.clocks.lock().limits.retain(|limit| *limit != self.limit);
    }
}
