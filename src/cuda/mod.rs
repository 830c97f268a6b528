//! The device that is a real GPU, through the CUDA driver.

mod blas;
mod context;
mod discovery;
mod driver;
mod guards;
mod memory;
mod module;
mod timing;

pub use discovery::{Discovery, describe, discover};

use crate::base::{ErrorKind, Fault, Result};
use crate::device::{
    Action, Attachments, Checks, Device, FunctionInfo, HostMemory, Image, Launch, Outcome, Span, Step, Trial,
};
use crate::fail;
use blas::Blas;
use context::{Context, Graph};
use guards::Guards;
use memory::Memory;
use module::{Function, Module};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// Unstamped work is stamped after about this many threads, a launch counting as at least [`LAUNCH_WEIGHT`].
/// Stamping every step would double the cost of a small launch.
const STAMP_WEIGHT: u64 = 1 << 27;
const LAUNCH_WEIGHT: u64 = STAMP_WEIGHT / 512;

/// A launch that is still running this long after one of its threads was ended is waiting for that thread.
const STALL: Duration = Duration::from_millis(150);

/// Room for [`crate::device::PRINTF_CALL_LIMIT`] calls.
const PRINTF_BUFFER: usize = 128 << 20;

pub struct Gpu {
    // Dropped in this order: all that lives in the context goes before it.
    graphs: FxHashMap<u32, Graph>,
    functions: FxHashMap<u32, Function>,
    modules: FxHashMap<u32, Module>,
    blas: Option<Blas>,
    guards: Guards,
    memory: Memory,
    context: Context,
    attachments: Attachments,
    board_address: u64,
    last_step: u64,
    unstamped_weight: u64,
    printf_buffer_is_set: bool,
    has_printed: bool,
}

impl Gpu {
    pub fn open(ordinal: u32, attachments: Attachments) -> Result<Self> {
        let context = Context::open(ordinal)?;
        let mut memory = Memory::new(&context)?;
        let board_address = memory.attach(attachments.board.clone())?;
        Ok(Self {
            graphs: FxHashMap::default(),
            functions: FxHashMap::default(),
            modules: FxHashMap::default(),
            blas: None,
            guards: Guards::new(board_address),
            memory,
            context,
            attachments,
            board_address,
            last_step: 0,
            unstamped_weight: 0,
            printf_buffer_is_set: false,
            has_printed: false,
        })
    }

    /// Queues a note on the board that every step up to `id` has finished.
    fn stamp(&mut self, id: u64) -> Result<()> {
        self.unstamped_weight = 0;
        self.context.write_word(self.board_address + std::mem::offset_of!(crate::device::Board, finished) as u64, id)
    }

    /// Queues one step. Only a `live` one, outside any graph or trial, may stamp the board.
    fn enqueue(&mut self, step: &Step, live: bool) -> Result<()> {
        match &step.action {
            Action::Launch(launch) => self.launch(step.id, launch, live),
            &Action::Copy { to, from, bytes } | &Action::Download { to, from, bytes } => {
                self.context.copy(to, from, bytes)
            }
            Action::Write { to, data } => self.context.write(*to, data),
            &Action::Fill { span, pattern, width, .. } => self.context.fill(span, pattern, width),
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
        self.has_printed |= function.prints;
        let params = self.guards.parameters(self.attachments.board.board(), id, launch, live)?;
        function.launch(&self.context, launch, params)
    }

    fn capture(&mut self, steps: &[Step]) -> Result<Graph> {
        let printed_before = std::mem::take(&mut self.has_printed);
        self.context.begin_capture()?;
        let captured = steps.iter().try_for_each(|step| self.enqueue(step, false));
        let graph = self.context.end_capture(std::mem::replace(&mut self.has_printed, printed_before));
        captured.and(graph)
    }

    /// Waits for the stream, and says whether it finished. It does not if it stalls after a fault, or is given up.
    fn drain(&self) -> Result<bool> {
        let board = self.attachments.board.board();
        let start = Instant::now();
        let mut stalled_since = None;
        while !self.context.is_idle()? {
            // Sleeping a fiftieth of the time so far keeps long waits cheap and short ones exact.
            let waited = start.elapsed();
            if waited < Duration::from_millis(5) {
                continue;
            }
            std::thread::sleep((waited / 50).min(Duration::from_millis(2)));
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
    fn flush_prints(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_printed) {
            driver::printing_to(&self.attachments.output, || self.context.synchronize())?;
            self.guards.count_prints()?;
        }
        Ok(())
    }

    /// Readies the context for an image, and gives the PTX to load.
    fn adapt(&mut self, module: u32, image: &Image) -> Result<Arc<str>> {
        if image.prints() && !std::mem::replace(&mut self.printf_buffer_is_set, true) {
            self.context.set_printf_buffer(PRINTF_BUFFER)?;
        }
        self.guards.instrument(&self.context, module, image)
    }

    fn module(&self, id: u32) -> Result<&Module> {
        match self.modules.get(&id) {
            Some(module) => Ok(module),
            None => fail!(Device, "module {id} was never loaded"),
        }
    }
}

impl Device for Gpu {
    fn reserve(&mut self, wanted: Option<u64>, bytes: u64) -> Result<u64> {
        let address = self.memory.reserve(wanted, bytes)?;
        self.guards.arena = Some(Span { address, bytes });
        Ok(address)
    }

    fn create_memory(&mut self, span: Span) -> Result<Option<OwnedFd>> {
        self.memory.create(span)
    }

    fn adopt_memory(&mut self, span: Span, memory: OwnedFd) -> Result<()> {
        self.memory.adopt(span, memory)
    }

    fn release_memory(&mut self, span: Span) -> Result<()> {
        self.drain()?;
        self.memory.release(span)
    }

    fn free_memory(&mut self) -> Result<u64> {
        self.memory.free_bytes()
    }

    fn attach(&mut self, memory: Arc<HostMemory>) -> Result<u64> {
        if Arc::ptr_eq(&memory, &self.attachments.board) { Ok(self.board_address) } else { self.memory.attach(memory) }
    }

    fn load(&mut self, module: u32, image: Image) -> Result<()> {
        let loaded = Module::load(&self.adapt(module, &image)?, &image);
        self.modules
            .insert(module, loaded.map_err(|error| error.notes(image.guarded.then(|| guards::UNCHECKED_HINT.into())))?);
        Ok(())
    }

    fn load_many(&mut self, images: Vec<(u32, Image)>) -> Vec<u32> {
        let adapted = images.into_iter().filter_map(|(id, image)| Some((id, self.adapt(id, &image).ok()?, image)));
        let (adapted, make_current) = (adapted.collect::<Vec<_>>(), self.context.lender());
        let load = |(id, ptx, image): (u32, Arc<str>, Image)| {
            Some((id, make_current().and_then(|()| Module::load(&ptx, &image)).ok()?))
        };
        let loaded: Vec<(u32, Module)> = adapted.into_par_iter().filter_map(load).collect();
        let ids = loaded.iter().map(|(id, _)| *id).collect();
        self.modules.extend(loaded);
        ids
    }

    fn unload(&mut self, module: u32) -> Result<()> {
        self.functions.retain(|_, function| function.module != module);
        self.guards.forget(module);
        self.modules.remove(&module);
        Ok(())
    }

    fn bind(&mut self, module: u32, entry: &str, id: u32) -> Result<FunctionInfo> {
        let function = self.module(module)?.function(module, entry)?;
        self.guards.bind(module, entry, id);
        Ok(self.functions.entry(id).insert_entry(function).get().info)
    }

    fn symbol(&mut self, module: u32, name: &str) -> Result<Span> {
        self.module(module)?.symbol(name)
    }

    fn submit(&mut self, step: &Step) -> Result<()> {
        // If a user's kernel hangs or faults, all before it must be known to have finished. Guarded ones stamp themselves.
        let (stamps_before, weight) = match &step.action {
            Action::Launch(launch) => match launch.checks {
                Checks::On | Checks::Traffic => (false, 0),
                Checks::Off => (true, 0),
                Checks::Builtin | Checks::BuiltinCopy => (false, launch.grid.volume() * launch.block.volume()),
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
        self.last_step = step.id;
        self.enqueue(step, true)?;
        self.unstamped_weight += weight.max(LAUNCH_WEIGHT);
        if self.unstamped_weight >= STAMP_WEIGHT {
            self.stamp(step.id)?;
        }
        // Each launch gets the whole `printf` buffer, which the driver would otherwise overwrite.
        if self.has_printed && self.drain()? {
            self.flush_prints()?;
        }
        Ok(())
    }

    fn record(&mut self, id: u32, steps: Vec<Step>) -> Result<()> {
        self.graphs.remove(&id);
        if !steps.is_empty() {
            let graph = self.capture(&steps)?;
            self.graphs.insert(id, graph);
        }
        self.guards.record(id, &steps);
        Ok(())
    }

    fn wait(&mut self) -> Result<Outcome> {
        let finished =
            self.drain().and_then(|finished| if finished { self.flush_prints().map(|()| true) } else { Ok(false) });
        let board = self.attachments.board.board();
        let mut outcome = self.guards.collect(&self.context, board);
        outcome.fatal = finished != Ok(true);
        match finished {
            Ok(true) => {
                self.unstamped_weight = 0;
                board.finished.store(self.last_step, Release);
            }
            Ok(false) => {}
            Err(error) => {
                let step = board.finished.load(Acquire) + 1;
                outcome.faults.push(Fault::of_step(ErrorKind::DeviceFault, step, error.headline.clone()));
            }
        }
        board.faulted.store(0, Release);
        Ok(outcome)
    }

    fn time(&mut self, trial: &Trial) -> Result<Vec<f64>> {
        timing::time(self, trial)
    }

    fn load_matrix_library(&mut self, path: &std::path::Path) -> Result<()> {
        self.blas = Some(Blas::open(path, &self.context)?);
        Ok(())
    }

    fn idle(&mut self) {
        if self.unstamped_weight > 0 {
            // A failure here is sticky, and comes out of the next wait.
            let _ = self.stamp(self.last_step);
        }
    }
}
