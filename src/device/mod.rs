//! What a device is: a few calls that take plain data, so that any device can run in another process.

mod bulletin;
pub mod guarded;
mod host_memory;
mod info;
mod step;
mod tensor_map;
mod texture;
mod trial;

pub use bulletin::Bulletin;
pub use host_memory::{Board, HostMemory};
pub use info::{DeviceId, DeviceInfo, DeviceKind, FunctionInfo};
pub use step::{Action, Checks, Gemm, GemmOperand, Launch, Region, Span, Step};
pub use tensor_map::{Descriptor, MOST_TENSOR_AXES, TensorAxis, TensorField, TensorFormat, TensorMap};
pub use texture::{Edge, PITCH_ALIGNMENT, Sampling, TEXTURE_ALIGNMENT, Texture, TextureArgument};
pub use trial::{Segment, Trial};

use crate::base::{AccessKind, Fault, Result, SourceLine, Space};
use crate::ptx::unoptimised::Unoptimised;
use crate::ptx::{self, Facts};
use serde::{Deserialize, Serialize};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Memory is mapped in multiples of this, at multiples of this.
pub const PAGE: u64 = 2 << 20;

/// A cluster of more blocks must be asked for, since not every GPU has room for it.
pub const PORTABLE_CLUSTER: u64 = 8;

/// A launch keeps the output of this many `printf` calls. The rest are counted.
pub const PRINTF_CALL_LIMIT: u64 = 1 << 18;

/// A backlog of steps is offered to a device this many at a time.
pub const BATCH: usize = 16;

/// A wait for a GPU spins this long before it sleeps, since waking up would add visibly to a shorter one.
pub const BUSY_WAIT: std::time::Duration = std::time::Duration::from_millis(25);

/// What a device is opened with.
pub struct Attachments {
    /// Starts with a [`Board`].
    pub board: Arc<HostMemory>,
    /// Takes what kernels print.
    pub output: std::fs::File,
    /// Set when the device is to be given up: long work ends early, and its results no longer matter.
    pub abandoned: Arc<AtomicBool>,
}

/// A PTX module to load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub ptx: Arc<str>,
    pub facts: Facts,
    /// Whether a device that does not check by itself adds guards.
    pub guarded: bool,
    /// Which of them, if not all.
    pub kept: Option<ptx::guard::Kept>,
    pub max_registers: Option<u32>,
    /// The same source compiled with `-G`. Only an emulator gets it.
    pub unoptimised: Option<Arc<Unoptimised>>,
}

impl Image {
    /// Parses `ptx` for its facts.
    pub fn new(ptx: Arc<str>, guarded: bool) -> Self {
        let facts = ptx::parse(&ptx).map_or_else(|_| Facts::unknown(), |module| Facts::of(&module));
        Self { ptx, facts, guarded, kept: None, max_registers: None, unoptimised: None }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Limit {
    /// For each thread.
    Stack,
    /// For kernels' `malloc`.
    Heap,
    /// On how much of a launch an emulator also runs unoptimised. Raising it lifts it.
    Rehearsal,
}

/// What happened since the last wait.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observations {
    /// In order of discovery. A GPU knows only the first.
    pub faults: Vec<Fault>,
    /// The device ran nothing after the fault, and must be replaced.
    pub fatal: bool,
    /// `printf` calls past [`PRINTF_CALL_LIMIT`].
    pub dropped_prints: u64,
    /// From launches with [`Checks::Traffic`], in order of first execution.
    pub traffic: Vec<TrafficRow>,
    /// From launches that asked for one, on a device that can tell.
    pub footprints: Vec<Footprint>,
    /// The `id` of each [`Action::Mark`], with the device's clock in seconds.
    pub marks: Vec<(u64, f64)>,
}

/// The bytes of global memory that a launch touched, as sorted and merged spans.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub step: u64,
    pub reads: Vec<Span>,
    pub writes: Vec<Span>,
    pub atomics: Vec<Span>,
}

/// The memory requests of one kind that one source line made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrafficRow {
    /// The `id` of the first step that ran it.
    pub step: u64,
    pub line: Option<SourceLine>,
    pub space: Space,
    pub kind: AccessKind,
    pub requests: u64,
    pub sectors: u64,
    /// The fewest sectors, or passes of shared memory, that could have carried the same bytes.
    pub ideal: u64,
    pub bank_conflicts: u64,
}

impl TrafficRow {
    /// Whether it is of this line through the same calls, in whatever columns.
    pub fn is_at(&self, line: Option<&SourceLine>) -> bool {
        let [own, other] = [self.line.as_ref(), line].map(|line| line.into_iter().flat_map(SourceLine::chain));
        own.map(|it| (&it.file, it.line)).eq(other.map(|it| (&it.file, it.line)))
    }
}

/// One device with one stream. Callers choose all addresses and ids, so a replacement can be given the same ones.
pub trait Device {
    /// Sets aside addresses for [`Device::create_memory`]: at `wanted` or not at all, if that is given.
    fn reserve(&mut self, wanted: Option<u64>, bytes: u64) -> Result<u64>;

    /// Maps new memory. The descriptor, where the device can export one, keeps it alive beyond this process.
    fn create_memory(&mut self, span: Span) -> Result<Option<OwnedFd>>;

    /// Maps memory that an earlier device exported.
    fn adopt_memory(&mut self, span: Span, memory: OwnedFd) -> Result<()>;

    /// Unmaps one whole earlier span. No queued step uses it.
    fn release_memory(&mut self, span: Span) -> Result<()>;

    fn free_memory(&mut self) -> Result<u64>;

    /// Lets copies and kernels reach host memory, at the address returned. The board is attached this way too.
    fn attach(&mut self, memory: Arc<HostMemory>) -> Result<u64>;

    fn load(&mut self, module: u32, image: Image) -> Result<()>;

    /// Loads modules ahead of need, if doing several at once is quicker. Returns the ids of those that it loaded.
    fn load_many(&mut self, _images: Vec<(u32, Image)>) -> Vec<u32> {
        Vec::new()
    }

    /// Drops a module and its functions. No queued step uses them.
    fn unload(&mut self, module: u32) -> Result<()>;

    /// Makes the kernel `entry` launchable as `function`.
    fn bind(&mut self, module: u32, entry: &str, function: u32) -> Result<FunctionInfo>;

    /// Where a `__device__` or `__constant__` variable lives. Copies can reach it there.
    fn symbol(&mut self, module: u32, name: &str) -> Result<Span>;

    /// Queues a step. A fault is not an error here: it raises [`Board::faulted`] and comes out of the next wait.
    fn submit(&mut self, step: &Step) -> Result<()>;

    /// Queues all of `steps` if that is quicker than one by one, and says whether it did.
    fn submit_batch(&mut self, _steps: &[Step; BATCH]) -> Result<bool> {
        Ok(false)
    }

    /// Prepares steps for [`Action::Replay`], running nothing. An empty list drops the graph.
    fn record(&mut self, graph: u32, steps: Vec<Step>) -> Result<()>;

    /// Finishes all steps, with their output written, and lowers [`Board::faulted`].
    fn wait(&mut self) -> Result<Observations>;

    /// The seconds that each sample took.
    fn time(&mut self, trial: &Trial) -> Result<Vec<f64>> {
        trial.time_by_clock(self)
    }

    /// Loads the matrix library at `path`, for [`Action::Matmul`].
    fn load_matrix_library(&mut self, path: &std::path::Path) -> Result<()> {
        crate::fail!(Device, "this device cannot use {}", path.display())
    }

    /// The driver's attributes of a GPU, indexed by their numbers. Another device has none.
    fn attributes(&mut self) -> Vec<i32> {
        Vec::new()
    }

    /// The bytes by which kernels know a tensor map that has passed its check.
    fn encode_tensor_map(&mut self, map: &TensorMap) -> Result<Descriptor> {
        Ok(map.encode())
    }

    /// Gives kernels at least so many bytes of the stack or the heap, if there is room.
    fn raise_limit(&mut self, _limit: Limit, _bytes: u64) {}

    /// No step will come for a while, so [`Board::finished`] should catch up without one.
    fn idle(&mut self) {}
}
