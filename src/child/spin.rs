//! Busy waiting, which answers soonest on an idle machine and holds the other side up on a busy one.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Most answers come within this time. After it the spin yields between looks.
const TIGHT_SPIN: Duration = Duration::from_micros(30);

/// A yield returns within a microsecond or two unless another thread was waiting for the core.
const SLOW_YIELD: Duration = Duration::from_micros(25);

/// The machine's load is read at most this often.
const BETWEEN_READINGS: Duration = Duration::from_millis(2);

/// On a busy machine a thread does not spin for a while, which grows each time that it finds the machine still busy.
const SHORTEST_REST: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_millis(200);

thread_local! {
    /// When this thread last found the machine busy, and how long it rests from then.
    static REST: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
    static LAST_READING: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Whether `done` came true within `limit`. On a busy machine it gives up at once, so that the caller sleeps: the
/// scheduler runs a thread that wakes at once, but one that has spun away its share only after the others.
pub fn spin_until(limit: Duration, mut done: impl FnMut() -> bool) -> bool {
    let (start, last_rest) = (Instant::now(), REST.get());
    if last_rest.is_some_and(|(since, length)| start - since < length) {
        return done();
    }
    while !done() {
        let waited = start.elapsed();
        if waited > limit {
            return false;
        }
        if waited < TIGHT_SPIN {
            std::hint::spin_loop();
        } else if is_busy(start + waited) {
            let ongoing = last_rest.filter(|(since, length)| start - *since < *length + LONGEST_REST / 10);
            REST.set(Some((Instant::now(), ongoing.map_or(SHORTEST_REST, |(_, length)| LONGEST_REST.min(4 * length)))));
            LAST_READING.set(None);
            return done();
        }
    }
    true
}

/// Whether threads are waiting for a core: for any, by the load, or between readings for this one, by a yield.
fn is_busy(now: Instant) -> bool {
    if LAST_READING.get().is_none_or(|last| now - last > BETWEEN_READINGS) {
        LAST_READING.set(Some(now));
        return has_more_threads_than_cores().unwrap_or(false);
    }
    std::thread::yield_now();
    now.elapsed() > SLOW_YIELD
}

fn has_more_threads_than_cores() -> Option<bool> {
    static CORES: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
    // The load is the whole machine's, so the cores are too, whatever share of them this process has.
    let count =
        || Some(std::fs::read_to_string("/proc/stat").ok()?.lines().filter(|it| it.starts_with("cpu")).count() - 1);
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;
    let runnable: usize = load.split([' ', '/']).nth(3)?.parse().ok()?;
    Some(runnable > (*CORES.get_or_init(count))?)
}
