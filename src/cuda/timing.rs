//! Timing between events, with the stream held until a whole sample is queued, so that the host's pace plays no part.

use super::Gpu;
use super::context::{Event, Graph};
use crate::base::Result;
use crate::device::{Board, Trial};
use crate::fail;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// A held stream takes only so many steps before the driver blocks. Longer segments go in as one graph.
const HELD_STEPS: usize = 64;

/// Set, it makes each launch wait for its kernel, which on a held stream never starts.
pub const LAUNCH_BLOCKING: &str = "CUDA_LAUNCH_BLOCKING";

pub fn time(gpu: &mut Gpu, trial: &Trial) -> Result<Vec<f64>> {
    let graphs = trial.segments.iter().map(|segment| {
        (segment.steps.len() * trial.segments.len() > HELD_STEPS).then(|| gpu.capture(&segment.steps)).transpose()
    });
    let graphs = graphs.collect::<Result<Vec<_>>>()?;
    let samples = (0..trial.samples).map(|_| held(gpu, trial, &graphs)).collect::<Result<Vec<_>>>()?;
    if !gpu.drain()? {
        fail!(Device, "the timed work did not finish");
    }
    samples.iter().map(|marks| marks.iter().map(|(start, end)| end.seconds_since(start)).sum()).collect()
}

fn held(gpu: &mut Gpu, trial: &Trial, graphs: &[Option<Graph>]) -> Result<Vec<(Event, Event)>> {
    let board = gpu.attachments.board.clone();
    let gate = &board.board().gate;
    let opening = gate.load(Relaxed).wrapping_add(1);
    // A worker process is started without the variable, but a thread shares its host's.
    let launches_block = std::env::var_os(LAUNCH_BLOCKING).is_some_and(|value| value != "0");
    if trial.segments.len() <= HELD_STEPS && !launches_block {
        gpu.context.hold_until(gpu.board_address + std::mem::offset_of!(Board, gate) as u64, opening)?;
    }
    let marks = queue_sample(gpu, trial, graphs);
    gate.store(opening, Release);
    marks
}

fn queue_sample(gpu: &mut Gpu, trial: &Trial, graphs: &[Option<Graph>]) -> Result<Vec<(Event, Event)>> {
    let mut marks = vec![];
    for (segment, graph) in trial.segments.iter().zip(graphs) {
        let start = segment.timed.then(|| gpu.context.mark()).transpose()?;
        match graph {
            Some(graph) => gpu.context.replay(graph)?,
            None => segment.steps.iter().try_for_each(|step| gpu.enqueue(step, false))?,
        }
        if let Some(start) = start {
            marks.push((start, gpu.context.mark()?));
        }
    }
    Ok(marks)
}

/// The events of [`crate::device::Action::Mark`] steps.
#[derive(Default)]
pub struct Marks {
    pub queued: Vec<(u64, Event)>,
    /// The last one that was read, with its time. Each is measured from the one before, since the driver gives floats.
    last: Option<(Event, f64)>,
}

impl Marks {
    /// The stream is idle.
    pub fn take(&mut self) -> Result<Vec<(u64, f64)>> {
        let time = |(step, event): (u64, Event)| {
            let since_last = self.last.as_ref().map(|(last, at)| event.seconds_since(last).map(|seconds| at + seconds));
            Ok((step, self.last.insert((event, since_last.transpose()?.unwrap_or(0.0))).1))
        };
        self.queued.drain(..).map(time).collect()
    }
}
