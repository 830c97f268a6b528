//! Busy waiting, which answers soonest on an idle core and holds the other side up on a shared one.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Most answers come within this time. After it the spin yields between looks.
const TIGHT_SPIN: Duration = Duration::from_micros(30);

/// A yield returns within a microsecond or two unless another thread was waiting for the core.
const SLOW_YIELD: Duration = Duration::from_micros(25);

/// After a slow yield a thread does not spin for a while, which grows each time that the core is still contended.
const SHORTEST_REST: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_millis(200);

thread_local! {
    /// When this thread last found its core contended, and how long it rests from then.
    static REST: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// Whether `done` came true within `limit`. On a contended core it gives up at once, so that the caller sleeps: the
/// scheduler runs a thread that wakes at once, but one that yielded only after the others' time slices.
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
            continue;
        }
        std::thread::yield_now();
        let now = Instant::now();
        if now - start - waited > SLOW_YIELD {
            let ongoing = last_rest.filter(|(since, length)| start - *since < *length + LONGEST_REST / 20);
            REST.set(Some((now, ongoing.map_or(SHORTEST_REST, |(_, length)| LONGEST_REST.min(4 * length)))));
            return done();
        }
    }
    true
}
