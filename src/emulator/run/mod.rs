//! The interpreter.
//!
//! It runs each instruction for a whole block. Blocks run on all cores while they share no data and nothing goes wrong
//! (`parallel`). Otherwise one core runs them in a fixed order (`ordered`). Either way, runs repeat exactly.

mod addresses;
mod barriers;
mod causes;
mod cluster;
mod compute;
mod exchange;
mod findings;
mod footprint;
mod interpreter;
mod locals;
mod misuses;
mod observer;
mod ordered;
mod parallel;
mod patterns;
mod printf;
mod registers;
mod rehearsal;
mod requests;
mod services;
mod stalls;
mod state;
mod tensor_copies;
mod textures;
mod transfer;

pub use addresses::{Addresses, Request, WarpRequest};
pub use causes::SharedPointer;
pub use cluster::{gone_owner, needs_owner};
pub use findings::Findings;
pub use interpreter::STACK_BYTES;
pub use observer::{Actor, Meeting, Observer, Party, Scene};
pub use parallel::{Helpers, Reach};
pub use patterns::Pattern;
pub use rehearsal::{Allowance, rehearse};
pub use state::{Arrival, Block, Frame, position};

use super::code::Kernel;
use super::lanes::{Row, Threads};
use super::memory::addresses::GRID_WORKSPACE;
use super::memory::{Mapping, Memory};
use crate::device::{Attachments, Checks, Launch, Span};
use footprint::Touched;
use interpreter::Interpreter;
use observer::MemoryHandle;
use parallel::Speculation;
use patterns::{Habit, Patterns};
use rehearsal::Rehearsal;
use state::{Group, State};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

pub const MULTIPROCESSORS: u32 = 132;
pub const THREADS_PER_MULTIPROCESSOR: u32 = 2048;
pub const BLOCKS_PER_MULTIPROCESSOR: u32 = 32;
pub const SHARED_PER_MULTIPROCESSOR: u32 = 228 << 10;

/// Watches a launch, with an observer on each core.
pub trait Watcher: Sync {
    /// What the kernel is expected to do to global memory. `None` if one observer must see all blocks.
    fn reach(&self) -> Option<Reach>;

    /// With `writable`, the interpreter sees to it that nothing else is written, and that blocks share no data.
    fn observer(&self, writable: Option<&[Span]>) -> Box<dyn Observer + '_>;
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    pub attachments: &'a Attachments,
    pub watcher: &'a dyn Watcher,
    pub helpers: &'a Helpers,
}

pub fn launch(job: Job, memory: &mut Memory, findings: &mut Findings) {
    launch_blocks(job, None, memory, findings);
}

/// With `blocks`, only those run, and in order.
pub fn launch_blocks(job: Job, blocks: Option<Range<u64>>, memory: &mut Memory, findings: &mut Findings) {
    let touched = with_workspace(job.kernel, memory, |memory| {
        let in_parallel = if blocks.is_none() { parallel::run(job, memory, findings) } else { None };
        in_parallel.unwrap_or_else(|| ordered::run(Core::new(job, None), blocks, memory, findings).footprint)
    });
    findings.outcome.footprints.extend(touched.map(|touched| touched.footprint(findings.step)));
}

fn with_workspace<T>(kernel: &Kernel, memory: &mut Memory, run: impl FnOnce(&mut Memory) -> T) -> T {
    let has_workspace = kernel.uses_grid_workspace && memory.map(Mapping::private(GRID_WORKSPACE));
    let result = run(memory);
    if has_workspace {
        memory.unmap(GRID_WORKSPACE.address);
    }
    result
}

/// How a block's round ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Round {
    /// Each of its threads has exited or stands at a barrier.
    Over,
    /// It polls memory that only another can change.
    Spinning,
    /// Its time was up.
    Busy,
    /// The launch must end.
    Aborted,
}

/// What the blocks that run on one core share, and observers do not see.
pub struct Core<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    attachments: &'a Attachments,
    observer: Box<dyn Observer + 'a>,
    is_checked: bool,
    /// While other cores may be running blocks too.
    speculation: Option<Speculation<'a>>,
    rehearsal: Option<Box<Rehearsal>>,
    footprint: Option<Touched>,
    frame: Rc<Frame>,
    /// The launch's parameters, as memory that a kernel can address.
    params: Vec<u8>,
    patterns: Patterns,
    /// By access.
    habits: Vec<Habit>,
    /// Room for [`Interpreter::kept`].
    kept: Vec<u64>,
    /// Room for a request's addresses.
    addresses: Vec<Row>,
    /// Backward jumps and calls so far, counted for each warp: the measure of time.
    jumps: u64,
    /// The count at which a rehearsal is given up.
    last_jump: u64,
    /// When it last said where its threads stand.
    last_post: Option<Instant>,
    /// What reading the clock has added to that.
    clock: u64,
    prints: u64,
    /// Rises whenever something outside the blocks changes.
    changes: u64,
    /// Rises whenever an `mbarrier` or a cluster's barrier changes.
    signals: u64,
}

impl<'a> Core<'a> {
    fn new(Job { kernel, launch, attachments, watcher, .. }: Job<'a>, speculation: Option<Speculation<'a>>) -> Self {
        Self {
            kernel,
            launch,
            attachments,
            observer: watcher.observer(speculation.as_ref().map(Speculation::writable)),
            is_checked: launch.checks != Checks::Off,
            speculation,
            footprint: launch.footprint.then(Touched::default),
            frame: Rc::new(Frame::of_kernel(kernel)),
            params: launch.params.to_vec(),
            patterns: Patterns::default(),
            habits: vec![Habit::default(); kernel.accesses],
            kept: vec![],
            addresses: vec![],
            jumps: 0,
            last_jump: u64::MAX,
            last_post: None,
            rehearsal: None,
            clock: 0,
            prints: 0,
            changes: 0,
            signals: 0,
        }
    }

    fn new_block(&self, seat: usize) -> Box<Block> {
        Box::new(Block::new(seat, self.kernel, self.launch, &self.frame))
    }

    #[inline(always)]
    fn is_given_up(&self) -> bool {
        self.jumps >= self.last_jump || self.attachments.abandoned.load(Relaxed)
    }

    fn start(&mut self, block: &mut Block, place: u64) {
        let number = self.rehearsed_block(place);
        super::host::vectorized(
            #[inline(always)]
            || block.start(number, self.kernel, self.launch, &self.frame),
        );
        self.observer.block_starts(block);
        block.traced = self.observer.traces(block);
    }

    fn interpreter<'b>(
        &'b mut self,
        block: &'b mut Block,
        memory: MemoryHandle<'b>,
        findings: &'b mut Findings,
    ) -> Interpreter<'b, 'a> {
        let group = Group { frame: self.frame.clone(), pc: 0, threads: Threads::default(), state: State::Ready };
        Interpreter::new(Scene { kernel: self.kernel, launch: self.launch, memory, findings, block, group }, self)
    }
}
