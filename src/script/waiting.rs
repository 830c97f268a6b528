//! Waiting for the device, with a limit or with its output kept.

use super::{Call, ScriptResult};
use crate::base::Result;
use rhai::{Dynamic, FnPtr};
use std::time::Duration;

functions!(
    /// Waits for all launched work, and raises its first fault.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* x) { x[2] = 1; }");
    /// k<<<1, 1>>>(zeros(2, "i32"));
    /// try { synchronize(); } catch (e) { assert_eq(e.kind, "out_of_bounds"); }
    /// ```
    #[script("synchronize", "sync")]
    fn synchronize(call: &Call) -> Result<()> {
        call.workspace.wait()
    }

    /// Runs `work` and waits for it. After `seconds` it is stopped as by Ctrl-C, and `timeout` is raised.
    ///
    /// It waits however the work ends, so the work's faults are raised here and not later. It returns the work's value.
    ///
    /// ```rhai
    /// let spin = kernel("__global__ void spin(volatile int* go) { while (!*go) {} }");
    /// let go = zeros(1, "i32");
    /// try { with_timeout(0.2, || spin<<<1, 1>>>(go)); } catch (e) { assert_eq(e.kind, "timeout"); }
    /// ```
    fn with_timeout(call: &Call, seconds: Duration, work: FnPtr) -> ScriptResult<Dynamic> {
        call.workspace.finish()?;
        call.within(seconds, || run_to_end(call, || call.invoke(&work, ())))
    }

    /// What `work` prints, its kernels included, as a string.
    ///
    /// ```rhai
    /// let say = kernel(#"__global__ void say(int n) { printf("%d\n", n); }"#);
    /// assert_eq(capture(|| say<<<1, 1>>>(7)), "7\n");
    /// ```
    fn capture(call: &Call, work: FnPtr) -> ScriptResult<String> {
        call.workspace.wait()?;
        let (result, printed) =
            call.workspace.environment().console.capture(|| run_to_end(call, || call.invoke(&work, ())));
        result.map(|_| printed)
    }
);

/// Leaves nothing running, whatever happens. The work's own error comes first, unless the wait had to be stopped.
pub fn run_to_end<T>(call: &Call, work: impl FnOnce() -> ScriptResult<T>) -> ScriptResult<T> {
    let result = work();
    match call.workspace.finish() {
        Err(error) if result.is_ok() || error.kind.is_stop() && !error.notes.is_empty() => Err(error.into()),
        _ => result,
    }
}
