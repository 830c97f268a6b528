//! Runs some blocks of a launch with a listener. Accesses out of bounds end their threads, as in any checked launch.

use super::snapshot::Snapshot;
use super::survey::{Company, Survey};
use crate::base::{Error, ErrorKind, Interrupt, POLL_INTERVAL, Result, SourceLine, Space};
use crate::device::{Attachments, Board, HostMemory, Launch, Span};
use crate::emulator::checks::{Bounds, Places};
use crate::emulator::code::{Kernel, Origin, Pc, Queue, Scope, Site, Variable};
use crate::emulator::decode;
use crate::emulator::lanes::{ALL_LANES, Lanes, Threads};
use crate::emulator::memory::{Mapping, addresses::CLUSTER_FLAGS};
use crate::emulator::module::Module;
use crate::emulator::run::{
    self, Arrival, Block, Findings, Helpers, Job, Meeting, Observer, Reach, Request, Scene, WarpRequest, Watcher,
};
use crate::ptx::unoptimised::Unoptimised;
use crate::{fail, ptx};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, mpsc};

/// Where modules' own constants go, above the variables of the emulator that ran the work.
const CONSTANTS: u64 = 0x9800_0000_0000;

/// What all reruns of one trace share.
pub struct Machine {
    attachments: Attachments,
    helpers: Helpers,
    interrupt: Interrupt,
    next_constants: AtomicU64,
}

/// A kernel of one build.
pub struct Decoded {
    pub(super) module: Module,
    pub(super) kernel: Kernel,
    /// Of an unoptimised build, which shares that one's variables.
    optimised: Option<Arc<Decoded>>,
}

impl Machine {
    pub fn new(interrupt: Interrupt) -> Result<Self> {
        let open = || {
            let board = Arc::new(HostMemory::create(size_of::<Board>() as u64)?);
            let output = std::fs::File::options().write(true).open("/dev/null")?;
            std::io::Result::Ok(Attachments { board, output, abandoned: Arc::default() })
        };
        let attachments = open().map_err(|cause| Error::new(ErrorKind::Device, format!("cannot trace: {cause}")))?;
        Ok(Self { attachments, helpers: Helpers::default(), interrupt, next_constants: CONSTANTS.into() })
    }

    pub fn check_interrupt(&self) -> Result<()> {
        self.interrupt.check()
    }

    /// Runs `work`, whose reruns end at Ctrl-C or a time limit.
    pub fn attend<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::thread::scope(|scope| {
            let (_is_running, end) = mpsc::channel::<()>();
            scope.spawn(move || {
                while end.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    self.attachments.abandoned.fetch_or(self.interrupt.check().is_err(), Relaxed);
                }
            });
            work()
        })
    }

    fn place(&self, make: impl FnOnce(u64) -> Option<Module>) -> Option<Module> {
        let module = make(self.next_constants.load(Relaxed))?;
        self.next_constants.fetch_add(module.span.bytes.next_multiple_of(4096) + 4096, Relaxed);
        Some(module)
    }

    /// `place_of` says where the work keeps a `__device__` or `__constant__` variable.
    pub fn decode(&self, ptx: ptx::Module, entry: &str, place_of: impl Fn(&str) -> Option<Span>) -> Option<Decoded> {
        let mut module = self.place(|address| Some(Module::new(ptx, address)))?;
        for (variable, span) in module.ptx.variables.iter().zip(&mut module.variables) {
            *span = place_of(&variable.name).unwrap_or(*span);
        }
        Decoded::new(module, entry, None)
    }

    /// The same kernel's unoptimised build, without the instructions that only the checks need.
    pub fn decode_twin(&self, optimised: &Arc<Decoded>, source: Arc<Unoptimised>, entry: &str) -> Option<Decoded> {
        let twin = self.place(|address| optimised.module.twin(source, address))?;
        Decoded::new(Module { source: None, is_verbatim: true, ..twin }, entry, Some(optimised.clone()))
    }
}

impl Decoded {
    fn new(module: Module, entry: &str, optimised: Option<Arc<Self>>) -> Option<Self> {
        let index = module.ptx.functions.iter().position(|it| it.is_kernel && it.name == entry)?;
        let kernel = decode::kernel(&module, index as u32, &mut |_, _, _| vec![]);
        (kernel.functions[0].local_bytes <= run::STACK_BYTES).then_some(Self { module, kernel, optimised })
    }

    pub fn is_unoptimised(&self) -> bool {
        self.optimised.is_some()
    }

    pub fn line(&self, pc: Pc) -> Option<&SourceLine> {
        self.kernel.code[pc as usize].line.as_ref()
    }

    pub fn site(&self, pc: Pc) -> Site {
        self.kernel.code[pc as usize].site
    }

    /// The shared, global and constant variables that it names.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.kernel.variables.iter().filter(|it| match it.space {
            Space::Shared => it.address != CLUSTER_FLAGS.address,
            space => matches!(space, Space::Global | Space::Const),
        })
    }

    /// Whether the access at `pc` goes through the pointer at this offset of the parameters.
    pub fn goes_through(&self, pc: Pc, param_offset: u32) -> bool {
        self.kernel.code[pc as usize].memory().is_some_and(|op| op.origins.contains(&Origin::Param(param_offset)))
    }

    /// The lines that have code.
    pub fn lines(&self) -> impl Iterator<Item = &SourceLine> {
        self.kernel.code.iter().filter_map(|instruction| instruction.line.as_ref())
    }

    /// Gives memory to the variables that the work has no place for, such as the compiler's strings.
    fn install(&self, memory: &mut Snapshot) {
        self.optimised.iter().for_each(|optimised| optimised.install(memory));
        if memory.0.map(Mapping::private(self.module.span)) {
            for (address, bytes) in self.module.initial_values() {
                let _ = memory.0.write(address, &bytes);
            }
        }
    }
}

/// Each hook runs before what it announces takes effect.
pub(super) trait Listener: Send {
    fn block_starts(&mut self, _: &Block) {}

    /// Whether it wants each instruction of this block.
    fn follows(&self, _: &Block) -> bool {
        false
    }

    /// With the threads of the running group that its guard lets through.
    fn instruction(&mut self, _: &Scene, _: Option<&Threads>) {}

    fn request(&mut self, _: &Scene, _: &Request) {}

    fn exchange(&mut self, _: &Scene, _: &Meeting) {}

    /// Whether the run may end.
    fn is_done(&self) -> bool {
        false
    }
}

impl Listener for () {}

/// The running instruction, or in a library's function the user's call that led there.
pub(super) fn users_pc(scene: &Scene) -> Pc {
    let calls = std::iter::successors(scene.group.frame.caller.as_ref(), |(frame, _)| frame.caller.as_ref());
    let mut chain = std::iter::once(scene.group.pc).chain(calls.map(|(_, resume)| resume - 1));
    chain.find(|&pc| scene.kernel.code[pc as usize].line.is_some()).unwrap_or(scene.group.pc)
}

/// A launch, and the memory before it.
#[derive(Clone, Copy)]
pub struct Rerun<'a> {
    pub machine: &'a Machine,
    /// The build that questions are asked of.
    pub code: &'a Decoded,
    /// The build that gave the work its values.
    pub optimised: &'a Decoded,
    pub launch: &'a Launch,
    pub before: &'a Snapshot,
    /// Made on first need.
    pub survey: &'a OnceLock<Survey>,
}

pub(super) struct Heard<L> {
    /// One for each core that took part.
    pub listeners: Vec<L>,
    /// Whether the blocks ran side by side, which they do only if they share no data.
    pub were_parallel: bool,
    /// Whether the run ended at a read of what another block writes.
    pub lacked_company: bool,
}

impl Machine {
    /// Runs a launch for its effect.
    pub fn advance(&self, code: &Decoded, launch: &Launch, memory: &mut Snapshot) -> Result<()> {
        self.run(code, launch, memory, None, None, &|| ()).map(drop)
    }

    /// With `blocks`, only those run, and in order.
    pub(super) fn run<L: Listener>(
        &self,
        code: &Decoded,
        launch: &Launch,
        memory: &mut Snapshot,
        blocks: Option<Range<u64>>,
        company: Option<&Company>,
        make: &(dyn Fn() -> L + Sync),
    ) -> Result<Heard<L>> {
        let Self { attachments, helpers, interrupt, .. } = self;
        attachments.abandoned.store(false, Relaxed);
        interrupt.check()?;
        code.install(memory);
        let (kernel, mut findings) = (&code.kernel, Findings::default());
        let watcher = Audience {
            kernel,
            places: Places::new(kernel, launch, &code.module),
            company,
            halt: &attachments.abandoned,
            lacked_company: false.into(),
            make,
            attempt: Mutex::new((None, vec![])),
        };
        let job = Job { kernel, launch, attachments, watcher: &watcher, helpers };
        run::launch_blocks(job, blocks, &mut memory.0, &mut findings);
        interrupt.check()?;
        findings.end();
        if let Some(lack) = findings.outcome.faults.iter().find(|fault| fault.kind == ErrorKind::Unsupported) {
            fail!(Unsupported, "the emulator cannot run the kernel: {}", lack.detail);
        }
        let (writable, listeners) = watcher.attempt.into_inner();
        Ok(Heard { listeners, were_parallel: writable.is_some(), lacked_company: watcher.lacked_company.into_inner() })
    }
}

impl Rerun<'_> {
    pub(super) fn all_blocks(&self) -> Range<u64> {
        0..self.launch.grid.volume()
    }

    /// Runs blocks in order on a copy of the memory.
    pub(super) fn listen<L: Listener>(&self, blocks: Range<u64>, make: &(dyn Fn() -> L + Sync)) -> Result<L> {
        self.listen_on(&mut self.before.duplicate(), blocks, make)
    }

    pub(super) fn listen_on<L: Listener>(
        &self,
        memory: &mut Snapshot,
        blocks: Range<u64>,
        make: &(dyn Fn() -> L + Sync),
    ) -> Result<L> {
        let mut heard = self.machine.run(self.code, self.launch, memory, Some(blocks), None, make)?;
        Ok(heard.listeners.pop().unwrap_or_else(make))
    }

    /// Runs one block by itself, or with all others if it reads what they write. Returns the blocks that ran.
    pub(super) fn listen_to_block<L: Listener>(
        &self,
        block: u64,
        make: &(dyn Fn() -> L + Sync),
    ) -> Result<(L, Range<u64>)> {
        let alone = |company: Option<Company>| {
            let (memory, blocks) = (&mut self.before.duplicate(), Some(block..block + 1));
            let mut heard = self.machine.run(self.code, self.launch, memory, blocks, company.as_ref(), make)?;
            Result::<_>::Ok(heard.listeners.pop().filter(|_| !heard.lacked_company))
        };
        let are_together = self.optimised.kernel.uses_grid_workspace || self.launch.cluster.volume() > 1;
        if !are_together && self.all_blocks().end > 1 {
            // Most blocks read nothing that the launch writes, and then no survey is needed.
            let mut heard = if self.survey.get().is_none() { alone(Some(Company::unknown(self)))? } else { None };
            if heard.is_none() {
                heard = alone(self.surveyed()?.company(block))?;
            }
            if let Some(listener) = heard {
                return Ok((listener, block..block + 1));
            }
        }
        Ok((self.listen(self.all_blocks(), make)?, self.all_blocks()))
    }
}

struct Audience<'a, L> {
    kernel: &'a Kernel,
    places: Places,
    company: Option<&'a Company<'a>>,
    halt: &'a AtomicBool,
    lacked_company: AtomicBool,
    make: &'a (dyn Fn() -> L + Sync),
    /// Of the latest attempt at the launch: how many spans it took for writable, and its finished listeners.
    attempt: Mutex<(Option<usize>, Vec<L>)>,
}

impl<L: Listener> Watcher for Audience<'_, L> {
    fn reach(&self) -> Option<Reach> {
        Some(self.places.reach(self.kernel))
    }

    fn observer(&self, writable: Option<&[Span]>) -> Box<dyn Observer + '_> {
        let (mut attempt, this) = (self.attempt.lock(), writable.map(<[_]>::len));
        if attempt.0 != this {
            *attempt = (this, vec![]);
        }
        let (bounds, listener) = (Bounds::new(&self.places, self.kernel), Some((self.make)()));
        Box::new(Relay { audience: self, bounds, listener })
    }
}

/// Passes one core's events on to its listener.
struct Relay<'a, L> {
    audience: &'a Audience<'a, L>,
    bounds: Bounds<'a>,
    /// Taken when the core has finished.
    listener: Option<L>,
}

impl<L> Drop for Relay<'_, L> {
    fn drop(&mut self) {
        self.audience.attempt.lock().1.extend(self.listener.take());
    }
}

impl<L: Listener> Relay<'_, L> {
    #[inline(always)]
    fn tell(&mut self, event: impl FnOnce(&mut L)) {
        if let Some(listener) = self.listener.as_mut().filter(|listener| !listener.is_done()) {
            event(listener);
            if listener.is_done() {
                self.audience.halt.store(true, Relaxed);
            }
        }
    }
}

impl<L: Listener> Observer for Relay<'_, L> {
    fn block_starts(&mut self, block: &Block) {
        self.tell(|listener| listener.block_starts(block));
    }

    fn traces(&self, block: &Block) -> Lanes {
        if self.listener.as_ref().is_some_and(|listener| listener.follows(block)) { ALL_LANES } else { 0 }
    }

    fn admits(&mut self, scene: &Scene, request: &Request) -> bool {
        self.bounds.admits(scene, request)
    }

    fn screen(&mut self, scene: &mut Scene, request: &WarpRequest) -> Lanes {
        self.bounds.screen(scene, request)
    }

    fn request(&mut self, scene: &mut Scene, request: &Request) {
        let Audience { company, halt, lacked_company, .. } = self.audience;
        if company.is_some_and(|company| company.is_needed_for(request)) && !halt.swap(true, Relaxed) {
            lacked_company.store(true, Relaxed);
        }
        self.tell(|listener| listener.request(scene, request));
    }

    fn group_instruction(&mut self, scene: &mut Scene, active: Option<&Threads>) {
        self.tell(|listener| listener.instruction(scene, active));
    }

    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        self.tell(|listener| listener.exchange(scene, meeting));
    }

    fn wants_probes(&self) -> bool {
        false
    }

    fn probe(&mut self, _: &mut Scene, _: &Request) {}

    fn instruction(&mut self, _: &mut Scene, _: usize, _: Lanes) {}

    fn prints(&mut self, _: &mut Scene, _: usize, _: Space, _: Span) {}

    fn warps_meet(&mut self, _: &mut Scene, _: Lanes) {}

    fn barrier_opens(&mut self, _: &mut Scene, _: &[Arrival]) {}

    fn fence(&mut self, _: &mut Scene, _: &Threads, _: Scope) {}

    fn commit(&mut self, _: &mut Scene, _: &Threads, _: Queue) {}

    fn awaits(&mut self, _: &mut Scene, _: &Threads, _: Queue, _: u32) {}
}
