//! `record` and `replay`.

use super::captured::Captured;
use super::{Call, ScriptResult, Value};
use crate::array::{Array, Backend};
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::runtime::Recording;
use rhai::{Dynamic, FnPtr};
use std::sync::Arc;

#[derive(Clone)]
pub struct Graph {
    backend: Arc<Backend>,
    recording: Arc<Recording>,
    result: Option<Array>,
}

impl Value for Graph {
    const NAME: &'static str = "Graph";

    fn text(&self) -> Result<String> {
        Ok(self.summary())
    }

    fn summary(&self) -> String {
        format!("a recording of {}", count(self.recording.steps() as u64, "step"))
    }
}

functions!(
    types(Graph);

    /// Records launches and array work as a CUDA graph, and runs nothing. It keeps its arrays alive.
    ///
    /// Work that reads back to the host is refused. So is work that leaves an outer variable holding another array,
    /// as an odd number of swaps does, since a replay repeats only what the device did.
    ///
    /// ```rhai
    /// let x = zeros(2);
    /// let step = record(|| { x += 1; });
    /// step.replay(5);
    /// assert_eq(x, [5, 5]);
    /// ```
    fn record(call: &Call, work: FnPtr) -> ScriptResult<Graph> {
        let backend = call.workspace.backend()?;
        backend.compute_pending()?;
        let before = Captured::by(call, &work);
        let recorded = backend.record(false, || {
            let result = call.invoke(&work, ())?;
            if before.has_other_arrays() {
                return Err(rebinding().into());
            }
            backend.compute_pending()?;
            Ok(result.try_cast::<Array>())
        });
        if recorded.is_err() {
            // Nothing ran, so the variables go back to the arrays that hold the real values.
            before.restore_arrays();
        }
        recorded.map(|(result, recording)| Graph { backend, recording: Arc::new(recording), result })
    }

    /// Runs a recording once, or `times` times, without waiting for it.
    fn replay(_: &Call, graph: Graph, times: Option<u64>) -> Result<()> {
        graph.backend.prepare_replay(&graph.recording)?;
        graph.backend.runtime().replay(&graph.recording, times.unwrap_or(1))
    }

    /// The array that the recorded work returned, which each replay computes again; `()` if it returned none.
    #[script(".result")]
    fn result(_: &Call, graph: Graph) -> Result<Dynamic> {
        Ok(graph.result.map_or(Dynamic::UNIT, Dynamic::from))
    }
);

fn rebinding() -> Error {
    Error::new(ErrorKind::Argument, "the recorded work leaves an outer variable holding another array")
        .note("a replay repeats the device's work on the same arrays, and assigns no variable")
        .note("swap an even number of times, or change the array in place: x += 1, or x[0..] = y")
}
