//! Putting steps into the GPU's stream, keeping the board up to date with them, and waiting for them.

use super::batch::Batch;
use super::context::Graph;
use super::{Gpu, printing};
use crate::base::Result;
use crate::device::{Action, BATCH, BUSY_WAIT, Checks, Launch, Step};
use crate::fail;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

/// Unstamped work is stamped after about this many threads, a launch counting as at least [`LAUNCH_WEIGHT`].
/// Stamping every step would double the cost of a small launch.
const STAMP_WEIGHT: u64 = 1 << 27;
const LAUNCH_WEIGHT: u64 = STAMP_WEIGHT / 512;

/// A launch that is still running this long after one of its threads was ended is waiting for that thread.
const STALL: Duration = Duration::from_millis(150);

/// A launch with more threads outlasts the call that makes it, so batching gains nothing.
const MOST_BATCHED_THREADS: u64 = 1 << 19;
const MOST_BATCHES: usize = 64;

/// A kernel gets a graph of its own once it has been launched this often, which pays for making one.
const LAUNCHES_WITHOUT_GRAPH: u32 = 16;

fn threads(launch: &Launch) -> u64 {
    launch.grid.volume().saturating_mul(launch.block.volume())
}

impl Gpu {
    pub(super) fn queue(&mut self, step: &Step) -> Result<()> {
        // If a user's kernel hangs or faults, all before it must be known to have finished. Guarded ones stamp themselves.
        let (stamps_before, weight) = match &step.action {
            Action::Launch(launch) => match launch.checks {
                Checks::On | Checks::Traffic => (false, 0),
                Checks::Off => (true, 0),
                Checks::Builtin | Checks::BuiltinCopy => (false, threads(launch)),
            },
            Action::Replay { .. } => (true, 0),
            // Transfers reuse their staging memory as soon as the board allows.
            Action::Copy { bytes, .. } | Action::Download { bytes, .. } if *bytes >= 1 << 20 => (false, STAMP_WEIGHT),
            Action::Matmul(gemm) => (false, gemm.m * gemm.n * gemm.k / 256),
            _ => (false, 0),
        };
        if stamps_before && self.unstamped_weight > 0 {
            self.stamp(step.id - 1)?;
        }
        if !self.queue_as_graph(step)? {
            self.enqueue(step, true)?;
        }
        self.note_queued(step.id, weight.max(LAUNCH_WEIGHT))?;
        // Each launch gets the whole `printf` buffer, which the driver would otherwise overwrite.
        if self.has_printed && self.drain()? {
            self.flush_prints()?;
        }
        Ok(())
    }

    fn note_queued(&mut self, id: u64, weight: u64) -> Result<()> {
        self.last_step = id;
        self.unstamped_weight += weight;
        if self.unstamped_weight >= STAMP_WEIGHT { self.stamp(id) } else { Ok(()) }
    }

    /// A small launch that needs nothing queued before or after it.
    fn batchable<'a>(&self, step: &'a Step) -> Option<&'a Launch> {
        let Action::Launch(launch) = &step.action else { return None };
        let function = self.functions.get(&launch.function)?;
        let is_plain = launch.checks != Checks::Off && !function.prints && !function.info.cooperative;
        let is_plain = is_plain && !function.is_clustered(launch);
        (is_plain && launch.textures.is_empty() && threads(launch) <= MOST_BATCHED_THREADS).then_some(launch)
    }

    pub(super) fn queue_batch(&mut self, steps: &[Step; BATCH]) -> Result<bool> {
        let Some(launches) = steps.iter().map(|step| self.batchable(step)).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        if self.batches.len() > MOST_BATCHES {
            self.batches.clear();
        }
        let kernels = std::array::from_fn(|index| launches[index].function);
        let Some(known) = self.batches.insert(kernels, None) else { return Ok(false) };
        let batch = self.run_batch(known, steps.iter().zip(launches))?;
        self.batches.insert(kernels, Some(batch));
        self.note_queued(steps[BATCH - 1].id, BATCH as u64 * LAUNCH_WEIGHT).map(|()| true)
    }

    /// Even by itself, a launch reaches the GPU a microsecond sooner as a graph. Says whether it went that way.
    fn queue_as_graph(&mut self, step: &Step) -> Result<bool> {
        let Some(launch) = self.batchable(step) else { return Ok(false) };
        let (launches, known) = self.single_graphs.entry(launch.function).or_default();
        if *launches < LAUNCHES_WITHOUT_GRAPH {
            *launches += 1;
            return Ok(false);
        }
        let known = known.take();
        let batch = self.run_batch(known, [(step, launch)].into_iter())?;
        self.single_graphs.insert(launch.function, (LAUNCHES_WITHOUT_GRAPH, Some(batch)));
        Ok(true)
    }

    fn run_batch<'a>(
        &mut self,
        known: Option<Batch>,
        launches: impl Iterator<Item = (&'a Step, &'a Launch)>,
    ) -> Result<Batch> {
        let mut batch = known.map_or_else(Batch::new, Ok)?;
        for (index, (step, launch)) in launches.enumerate() {
            let function = self.functions.get_mut(&launch.function).expect("a batchable launch's function is bound");
            let params = self.guards.parameters(self.attachments.board.board(), step.id, launch, true)?;
            batch.set(index, function, launch, params)?;
        }
        batch.run(&self.context).map(|()| batch)
    }

    /// Queues a note on the board that every step up to `id` has finished.
    pub(super) fn stamp(&mut self, id: u64) -> Result<()> {
        self.unstamped_weight = 0;
        self.context
            .advance_counter(self.board_address + std::mem::offset_of!(crate::device::Board, finished) as u64, id)
    }

    /// Queues one step. Only a `live` one, outside any graph or trial, may stamp the board.
    pub(super) fn enqueue(&mut self, step: &Step, live: bool) -> Result<()> {
        match &step.action {
            Action::Launch(launch) => self.launch(step.id, launch, live),
            &Action::Copy { to, from, bytes } | &Action::Download { to, from, bytes } => {
                self.context.copy(to, from, bytes)
            }
            Action::Write { to, data } => self.context.write(*to, data),
            &Action::Fill { span, pattern, width, .. } => self.context.fill(span, pattern, width),
            Action::Mark => self.context.mark().map(|event| self.marks.queued.push((step.id, event))),
            &Action::FindUnwritten { to, from, width } => {
                self.context.fill(crate::device::Span { address: to, bytes: from.bytes / u64::from(width) }, 0, 1)
            }
            Action::Matmul(gemm) => match &self.blas {
                Some(blas) => blas.multiply(gemm),
                None => fail!(Device, "cuBLAS is not loaded"),
            },
            Action::Replay { graph, times } => {
                let Some(recorded) = self.graphs.get(graph) else { fail!(Device, "graph {graph} was never recorded") };
                self.has_printed |= recorded.prints;
                self.guards.note_replay(*graph, step.id);
                (0..*times).try_for_each(|_| self.context.replay(recorded))
            }
        }
    }

    fn launch(&mut self, id: u64, launch: &Launch, live: bool) -> Result<()> {
        let Some(function) = self.functions.get_mut(&launch.function) else {
            fail!(Device, "function {} was never bound", launch.function)
        };
        let launch = &*self.textures.bind(launch)?;
        self.has_printed |= function.prints;
        let overlaps = !live && self.can_overlap_in_graphs && self.guards.awaits_predecessor(launch.function);
        let params = self.guards.parameters(self.attachments.board.board(), id, launch, live)?;
        function.launch(&self.context, launch, params, overlaps)
    }

    pub(super) fn capture(&mut self, steps: &[Step]) -> Result<Graph> {
        let printed_before = std::mem::take(&mut self.has_printed);
        self.context.begin_capture()?;
        let captured = steps.iter().try_for_each(|step| self.enqueue(step, false));
        let graph = self.context.end_capture(std::mem::replace(&mut self.has_printed, printed_before));
        captured.and(graph)
    }

    /// Waits for the stream, and says whether it finished. It does not if it stalls after a fault, or is given up.
    pub(super) fn drain(&self) -> Result<bool> {
        let board = self.attachments.board.board();
        let start = Instant::now();
        let mut stalled_since = None;
        while !self.context.is_idle()? {
            // Sleeps are a tiny share of the time so far, so that long waits are cheap and every wait ends on time.
            let waited = start.elapsed();
            if waited < BUSY_WAIT {
                continue;
            }
            std::thread::sleep((waited / 500).min(Duration::from_millis(2)));
            let faulty_step_runs = self.guards.faulty_step(board).is_some_and(|id| board.finished.load(Acquire) < id);
            if self.attachments.abandoned.load(Relaxed)
                || faulty_step_runs && stalled_since.get_or_insert_with(Instant::now).elapsed() > STALL
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The driver hands over its `printf` buffer only in a real wait.
    pub(super) fn flush_prints(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_printed) {
            printing::divert(&self.attachments.output, || self.context.synchronize())?;
            self.guards.count_prints()?;
        }
        Ok(())
    }
}
