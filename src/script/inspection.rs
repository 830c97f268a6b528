//! `sanitize` and `traffic`: the emulator's view of work, from any device.

use super::argument::Options;
use super::captured::Captured;
use super::value::map_of;
use super::{Call, ScriptResult, Value, error};
use crate::base::{Result, Severity, Table};
use crate::device::Checks;
use crate::measure::{rows_by_line, traffic_listing};
use crate::runtime::{Findings, TrafficLine};
use rhai::{Dynamic, FnPtr, Map};

impl Value for TrafficLine {
    const NAME: &'static str = "Traffic";

    fn text(&self) -> Result<String> {
        Ok(traffic_listing(std::slice::from_ref(self)).to_string())
    }

    fn list_table(items: &[Self]) -> Option<Table> {
        Some(traffic_listing(items))
    }
}

functions!(
    types(TrafficLine);

    /// Runs `work` on the emulator with all its checks, on copies of the arrays, and returns the faults that it found.
    ///
    /// Each is a map, as `catch` gets. It finds races, unwritten memory and barrier faults, which a GPU hides.
    /// With `#{warnings: true}` it lists the warnings too. The work may be a `run`.
    ///
    /// ```rhai
    /// let count = kernel("__global__ void count(int* n) { *n += 1; }");
    /// let n = zeros(1, "i32");
    /// assert_eq(sanitize(|| count<<<4, 1>>>(n))[0].kind, "race");
    /// ```
    fn sanitize(call: &Call, work: FnPtr, options: Options) -> ScriptResult<rhai::Array> {
        let with_warnings = options.take("warnings")?.unwrap_or(false);
        options.finish()?;
        let mut faults = on_emulator(call, &work, Checks::On)?.faults;
        faults.retain(|fault| with_warnings || fault.severity == Severity::Error);
        Ok(faults.iter().map(|fault| error::to_map(fault).into()).collect())
    }

    /// Runs `work` as `sanitize` does, and returns a row for each source line and kind of global or shared access.
    ///
    /// The list prints beside the source lines, with uncoalesced accesses and bank conflicts marked, and `save`
    /// writes it as CSV.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(const float* x, float* y) { y[threadIdx.x] = x[32 * threadIdx.x]; }");
    /// let x = ones(1024);
    /// let y = zeros(32);
    /// assert_eq(traffic(|| k<<<1, 32>>>(x, y)).map(|row| row.sectors), [32, 4]);
    /// ```
    fn traffic(call: &Call, work: FnPtr) -> ScriptResult<rhai::Array> {
        let Findings { faults, traffic } = on_emulator(call, &work, Checks::Traffic)?;
        if let Some(fault) = faults.iter().find(|fault| fault.severity == Severity::Error) {
            call.workspace.environment().console.notice(format!("warning: the counts are of a faulty run: {fault}"));
        }
        Ok(rows_by_line(traffic).into_iter().map(Dynamic::from).collect())
    }

    /// A row of `traffic`. `space` is `"global"` or `"shared"`, and `op` is `"load"`, `"store"` or `"atomic"`.
    ///
    /// A request is one instruction of one warp. `sectors` counts the 32-byte pieces of global memory that the requests
    /// touched, and `bank_conflicts` the extra passes that shared memory needed. A function's line has a row for each
    /// place that calls it, and `called_from` lists the lines of those calls, innermost first.
    #[script(".line", ".space", ".op", ".requests", ".sectors", ".bank_conflicts", ".kernel", ".source", ".called_from")]
    fn column(call: &Call, row: TrafficLine) -> Result<Dynamic> {
        Ok(fields(&row).remove(&call.name()[1..]).unwrap_or_default())
    }
);

pub fn fields(line: &TrafficLine) -> Map {
    let row = &line.row;
    map_of([
        ("line", row.line.as_ref().map_or(Dynamic::UNIT, |line| i64::from(line.line).into())),
        ("space", line.space().into()),
        ("op", line.operation().into()),
        ("requests", (row.requests as i64).into()),
        ("sectors", (row.sectors as i64).into()),
        ("bank_conflicts", (row.bank_conflicts as i64).into()),
        ("kernel", line.kernel.name.clone().into()),
        ("source", line.source().into()),
        (
            "called_from",
            line.lines().skip(1).map(|line| Dynamic::from(i64::from(line))).collect::<rhai::Array>().into(),
        ),
    ])
}

fn on_emulator(call: &Call, work: &FnPtr, checks: Checks) -> ScriptResult<Findings> {
    on_emulator_with(call, work, checks, || call.invoke(work, ()))
}

/// `invoke` calls `work`.
pub fn on_emulator_with(
    call: &Call,
    work: &FnPtr,
    checks: Checks,
    invoke: impl FnOnce() -> ScriptResult<Dynamic>,
) -> ScriptResult<Findings> {
    let backend = call.workspace.backend()?;
    backend.compute_pending()?;
    backend.wait()?;
    let _restore = scopeguard::guard(Captured::by(call, work), |before| before.restore_arrays());
    backend.runtime().sandboxed(checks, || {
        let result = invoke();
        // Arrays that are still pending must read the copies, whether or not the work failed.
        let finished = backend.compute_pending().and(backend.wait());
        result.and(finished.map_err(Into::into))
    })
}
