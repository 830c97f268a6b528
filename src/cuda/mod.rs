//! The device that is a real GPU, through the CUDA driver.

mod batch;
mod blas;
mod context;
mod discovery;
mod driver;
mod guards;
mod library;
mod memory;
mod module;
mod printing;
mod queue;
mod sharing;
mod tensor_maps;
mod textures;
mod timing;

pub use discovery::{Discovery, describe, discover, missing_support};
pub use sharing::{Sharing, leave_mps};
pub use timing::LAUNCH_BLOCKING;

use crate::base::{ErrorKind, Fault, Result};
use crate::device::{
    Attachments, BATCH, Descriptor, Device, FunctionInfo, HostMemory, Image, Limit, Observations, Span, Step,
    TensorMap, Trial,
};
use crate::fail;
use batch::Batch;
use blas::Blas;
use context::{Context, Graph};
use guards::Guards;
use memory::Memory;
use module::{Function, Module};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use textures::Textures;
use timing::Marks;

/// Room for [`crate::device::PRINTF_CALL_LIMIT`] calls.
const PRINTF_BUFFER: usize = 128 << 20;

pub struct Gpu {
    // Dropped in this order: all that lives in the context goes before it.
    graphs: FxHashMap<u32, Graph>,
    /// By their kernels. A run of kernels gets a batch when it comes a second time.
    batches: FxHashMap<[u32; BATCH], Option<Batch>>,
    /// By kernel: how often it was launched without one, and its graph.
    single_graphs: FxHashMap<u32, (u32, Option<Batch>)>,
    functions: FxHashMap<u32, Function>,
    modules: FxHashMap<u32, Module>,
    textures: Textures,
    marks: Marks,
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
    can_overlap_in_graphs: bool,
}

impl Gpu {
    pub fn open(ordinal: u32, attachments: Attachments) -> Result<Self> {
        let context = Context::open(ordinal)?;
        let mut memory = Memory::new(&context)?;
        let board_address = memory.attach(attachments.board.clone())?;
        Ok(Self {
            graphs: FxHashMap::default(),
            batches: FxHashMap::default(),
            single_graphs: FxHashMap::default(),
            functions: FxHashMap::default(),
            modules: FxHashMap::default(),
            textures: Textures::default(),
            marks: Marks::default(),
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
            can_overlap_in_graphs: discovery::driver_version()? >= (12, 4),
        })
    }

    /// Readies the context for an image, and gives the PTX to load.
    fn adapt(&mut self, module: u32, image: &Image) -> Result<Arc<str>> {
        if image.facts.prints && !std::mem::replace(&mut self.printf_buffer_is_set, true) {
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
        self.textures.forget_within(span);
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
        // The linker treats calls differently, and what is timed must be what would run.
        let images = images.into_iter().filter(|(_, image)| !image.facts.makes_calls);
        let adapted = images.filter_map(|(id, image)| Some((id, self.adapt(id, &image).ok()?, image)));
        let (adapted, make_current) = (adapted.collect::<Vec<_>>(), self.context.lender());
        let load = |(id, ptx, image): (u32, Arc<str>, Image)| {
            Some((id, make_current().and_then(|()| Module::link(&ptx, &image)).ok()?))
        };
        let loaded: Vec<(u32, Module)> = adapted.into_par_iter().filter_map(load).collect();
        let ids = loaded.iter().map(|(id, _)| *id).collect();
        self.modules.extend(loaded);
        ids
    }

    fn unload(&mut self, module: u32) -> Result<()> {
        self.batches.clear();
        self.single_graphs.retain(|function, _| self.functions[function].module != module);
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
        self.queue(step)
    }

    fn submit_batch(&mut self, steps: &[Step; BATCH]) -> Result<bool> {
        self.queue_batch(steps)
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

    fn wait(&mut self) -> Result<Observations> {
        let finished =
            self.drain().and_then(|finished| if finished { self.flush_prints().map(|()| true) } else { Ok(false) });
        let board = self.attachments.board.board();
        let mut outcome = self.guards.collect(&self.context, board);
        outcome.fatal = finished != Ok(true);
        match finished {
            Ok(true) => {
                self.unstamped_weight = 0;
                outcome.marks = self.marks.take()?;
                if self.graphs.is_empty() {
                    self.textures.trim();
                }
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

    fn attributes(&mut self) -> Vec<i32> {
        discovery::attributes(self.context.device)
    }

    fn encode_tensor_map(&mut self, map: &TensorMap) -> Result<Descriptor> {
        tensor_maps::encode(map)
    }

    fn raise_limit(&mut self, limit: Limit, bytes: u64) {
        // The driver refuses a new heap once a kernel has used the old one, and `malloc` then fails as it would have.
        let _ = self.context.raise_limit(limit, bytes as usize);
    }

    fn idle(&mut self) {
        if self.unstamped_weight > 0 {
            // A failure here is sticky, and comes out of the next wait.
            let _ = self.stamp(self.last_step);
        }
    }
}
