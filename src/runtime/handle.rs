//! The runtime's operations. Each makes a command or asks one stage, under the one lock.

use super::buffer::Buffer;
use super::command::{Command, Operation, Stage};
use super::findings::{Collection, Findings};
use super::heap::{self, Heap, MemoryInfo};
use super::home::Home;
use super::journal::Journals;
use super::link::Link;
use super::module::{Function, Module, Retired, Variant};
use super::queue::{Queue, cut_off};
use super::recorder::Recorder;
use super::recording::{Draft, Recording};
use super::report::{self, Incident};
use super::sandbox::Sandbox;
use super::tape::Tape;
use super::transfer::{self, Drain, Fill, Mailbox};
use super::work::{Dispatch, Effect, Use, Work};
use crate::base::{DType, Environment, Error, ErrorKind, Result};
use crate::compile::{Compiler, Target};
use crate::device::{Action, Checks, DeviceInfo, DeviceKind, FunctionInfo, Gemm, Limit, Span};
use crate::fail;
use crate::worker::{DeviceChoice, Proxy};
use parking_lot::Mutex;
use scopeguard::{ScopeGuard, guard};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const NO_NESTING: &str = "sanitize, traffic and trace cannot be used inside each other, record or bench";

pub struct Runtime {
    environment: Environment,
    compiler: Arc<Compiler>,
    info: DeviceInfo,
    matrix_library: OnceLock<Option<PathBuf>>,
    retired: Arc<Retired>,
    pipeline: Arc<Mutex<Recorder>>,
}

/// A device that is starting in the background.
pub struct Starting {
    environment: Environment,
    worker: Proxy,
}

/// While it lives, each buffer that is older than it is copied before its first write.
pub struct Journal<'a> {
    runtime: &'a Runtime,
    depth: usize,
}

pub fn target_of(info: &DeviceInfo) -> Target {
    Target { compute_capability: info.compute_capability, driver_version: info.driver_version }
}

fn sandbox(pipeline: &mut Recorder) -> &mut Sandbox {
    &mut pipeline.next.next
}

impl Starting {
    pub fn new(environment: &Environment, choice: DeviceChoice) -> Result<Self> {
        Ok(Self { worker: Proxy::start(environment, choice)?, environment: environment.clone() })
    }

    /// Returns once the device is known, which is well before it is ready, so that compiling overlaps the rest.
    pub fn identify(self, compiler: Arc<Compiler>) -> Result<Arc<Runtime>> {
        let Self { environment, mut worker } = self;
        let (info, no_gpu) = worker.identify()?;
        if let Some(reason) = no_gpu {
            environment.console.notice(format!("note: {reason}, so kernels run on the emulator"));
        }
        let retired = Arc::<Retired>::default();
        let (heap, large_frees) = Heap::new(&info);
        let queue = Queue::new(Link::new(worker, retired.clone()), environment.clone());
        let home = Home { queue, heap, read_ahead: (info.kind == DeviceKind::Gpu).then(Default::default) };
        let pipeline = Arc::new(Mutex::new(Recorder { draft: None, next: Journals::new(Sandbox::new(home)) }));
        let weak = Arc::downgrade(&pipeline);
        heap::when_quiet(large_frees, move || {
            let Some(pipeline) = weak.upgrade() else { return true };
            pipeline.try_lock().is_some_and(|mut pipeline| {
                let sandbox = sandbox(&mut pipeline);
                !sandbox.is_active() && sandbox.home.heap.return_idle_slabs(&mut sandbox.home.queue)
            })
        });
        Ok(Arc::new(Runtime { environment, compiler, info, matrix_library: OnceLock::new(), retired, pipeline }))
    }
}

impl Runtime {
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub fn compiler(&self) -> &Arc<Compiler> {
        &self.compiler
    }

    pub fn target(&self) -> Target {
        target_of(&self.info)
    }

    /// Whether kernels run on an emulator now, be it the device or a sandbox's.
    pub fn is_emulated(&self) -> bool {
        self.info.kind == DeviceKind::Emulator || sandbox(&mut self.pipeline.lock()).is_active()
    }

    /// The driver's attributes of a GPU, by their numbers. An emulator has none.
    pub fn attributes(&self) -> Result<Vec<i32>> {
        self.with(|pipeline| pipeline.queue().retrying(|queue| queue.link.worker.attributes()))
    }

    /// The map must have passed its check.
    pub fn encode_tensor_map(&self, map: &crate::device::TensorMap) -> Result<crate::device::Descriptor> {
        if let (major @ ..9, minor) = self.info().compute_capability {
            let name = &self.info().name;
            let headline = format!("tensor maps need compute capability 9.0, and {name} has {major}.{minor}");
            return Err(
                crate::base::Error::new(crate::base::ErrorKind::Argument, headline).note("--device emulator has them")
            );
        }
        self.with(|pipeline| pipeline.queue().retrying(|queue| queue.link.worker.encode_tensor_map(map)))
    }

    pub fn raise_limit(&self, limit: Limit, bytes: u64) -> Result<()> {
        self.with(|pipeline| pipeline.queue().retrying(|queue| queue.link.worker.raise_limit(limit, bytes)))
    }

    /// Runs `call` under the lock. If it fails over a restart, the faults that were waiting to be raised join its error.
    fn with<T>(&self, call: impl FnOnce(&mut Recorder) -> Result<T>) -> Result<T> {
        let mut pipeline = self.pipeline.lock();
        let restarts = pipeline.queue().link.restarts;
        let cause = match call(&mut pipeline) {
            Err(cause) if pipeline.queue().link.restarts != restarts => cause,
            result => return result,
        };
        let incidents = std::mem::take(&mut pipeline.queue().to_raise);
        drop(pipeline);
        Err(match report::raise(incidents) {
            Err(fault) if cause == cut_off() => fault,
            earlier => cause.notes(earlier.err().map(|fault| format!("before that: {fault}"))),
        })
    }

    fn issue<'a>(&self, operation: Operation<'a>, uses: &'a [Use]) -> Result<()> {
        self.with(|pipeline| pipeline.issue(operation, uses))
    }

    fn keep_books<'a>(&self, operation: Operation<'a>, uses: &'a [Use]) -> Result<()> {
        self.with(|pipeline| pipeline.admit(Command { operation, uses, is_bookkeeping: true }))
    }

    // Memory

    /// Memory at a multiple of 256, with any contents.
    pub fn allocate(&self, bytes: u64) -> Result<Buffer> {
        self.with(|pipeline| pipeline.allocate(bytes))
    }

    pub fn memory_info(&self) -> Result<MemoryInfo> {
        self.with(|pipeline| {
            let Home { queue, heap, .. } = &mut sandbox(pipeline).home;
            heap.info(queue)
        })
    }

    /// Whether `address` is among those that buffers are given.
    pub fn holds(&self, address: u64) -> bool {
        sandbox(&mut self.pipeline.lock()).home.heap.holds(Span { address, bytes: 0 })
    }

    /// The two ranges must not overlap.
    pub fn copy(&self, to: &Buffer, to_offset: u64, from: &Buffer, from_offset: u64, bytes: u64) -> Result<()> {
        let (to, from) = (Use::overwriting(to, to_offset, bytes), Use::reading(from, from_offset, bytes));
        self.with(|pipeline| pipeline.copy(to, from))
    }

    /// Repeats the low `width` (1, 2 or 4) bytes of `pattern`. With `unwritten`, the emulator reports any use of them.
    pub fn fill(&self, to: &Buffer, offset: u64, bytes: u64, pattern: u32, width: u8, unwritten: bool) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let uses = [Use::overwriting(to, offset, bytes)];
        self.issue(
            Operation::Step(&mut Work::new(Action::Fill { span: uses[0].span, pattern, width, unwritten }, &uses)),
            &uses,
        )
    }

    /// Fills `mask` with a `bool` for each element of `width` bytes. Only the emulator finds any unwritten.
    pub fn find_unwritten(&self, mask: &Buffer, from: Use, width: u8) -> Result<()> {
        if mask.bytes() == 0 {
            return Ok(());
        }
        let action = Action::FindUnwritten { to: mask.address(), from: from.span, width };
        let uses = [Use::whole(mask, Effect::Fresh), from];
        self.issue(Operation::Step(&mut Work::new(action, &uses)), &uses)
    }

    pub fn upload(&self, to: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.upload_with(to, offset, data.len() as u64, &transfer::from_slice(data))
    }

    /// `fill` is called from several threads, and must not use the runtime.
    pub fn upload_with(&self, to: &Buffer, offset: u64, bytes: u64, fill: Fill) -> Result<()> {
        if bytes == 0 { Ok(()) } else { self.issue(Operation::Upload(fill), &[Use::overwriting(to, offset, bytes)]) }
    }

    /// Waits, and raises any fault.
    pub fn download(&self, from: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        self.download_with(from, offset, data.len() as u64, &mut transfer::into_slice(data))
    }

    /// `drain` must not use the runtime. If this fails, what it was given is not to be trusted.
    pub fn download_with(&self, from: &Buffer, offset: u64, bytes: u64, drain: Drain) -> Result<()> {
        self.issue(Operation::Download { drain, is_checked: true }, &[Use::reading(from, offset, bytes)])?;
        self.wait().and_then(|()| from.check_not_lost())
    }

    /// The same, but unwritten bytes are no fault.
    pub fn download_unchecked(&self, from: &Buffer, offset: u64, bytes: u64, drain: Drain) -> Result<()> {
        self.issue(Operation::Download { drain, is_checked: false }, &[Use::reading(from, offset, bytes)])?;
        self.wait().and_then(|()| from.check_not_lost())
    }

    /// The scalar that `launch`'s kernel leaves in the mailbox. It waits as a download does, in half the time.
    pub fn read_scalar(&self, launch: impl FnOnce(&Mailbox) -> Result<()>) -> Result<u64> {
        let mailbox =
            self.with(|pipeline| pipeline.allow_read_back().and_then(|()| Mailbox::open(pipeline.queue())))?;
        if let Err(refusal) = launch(&mailbox) {
            // A fault that lost the input explains more than the loss does.
            return if refusal.kind == ErrorKind::Lost { self.wait() } else { Ok(()) }.and(Err(refusal));
        }
        mailbox.watch(self.pipeline.lock().queue());
        self.wait()?;
        let value = mailbox.read(self.pipeline.lock().queue().link.board());
        value.ok_or_else(|| Error::new(ErrorKind::Lost, "the device returned no result"))
    }

    // Bookkeeping, which happens at once and is no part of a recording

    /// New memory that holds `data`.
    pub fn constant(&self, data: &[u8]) -> Result<Buffer> {
        let buffer = self.allocate_unlent(data.len() as u64)?;
        self.poke(&buffer, data).map(|()| buffer)
    }

    /// Overwrites all of `buffer`.
    pub fn poke(&self, buffer: &Buffer, data: &[u8]) -> Result<()> {
        self.keep_books(Operation::Upload(&transfer::from_slice(data)), &[Use::whole(buffer, Effect::Fresh)])
    }

    /// All of `buffer`, written or not. It waits, and raises any fault.
    pub fn peek(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let mut data = vec![0; buffer.bytes() as usize];
        let uses = [Use::whole(buffer, Effect::Read)];
        self.keep_books(Operation::Download { drain: &mut transfer::into_slice(&mut data), is_checked: false }, &uses)?;
        self.wait().and_then(|()| buffer.check_not_lost()).map(|()| data)
    }

    /// The bytes of a module's variable. It waits too.
    pub fn peek_symbol(&self, module: &Arc<Module>, name: &str) -> Result<Vec<u8>> {
        let copy = self.allocate_unlent(module.variable(name)?.bytes)?;
        self.keep_books(Operation::GetVariable(module, name), &[Use::whole(&copy, Effect::Fresh)])?;
        self.peek(&copy)
    }

    /// Memory that no recording reuses.
    fn allocate_unlent(&self, bytes: u64) -> Result<Buffer> {
        self.with(|pipeline| pipeline.next.allocate(bytes))
    }

    // Code

    /// Compiles self-contained CUDA C++ of our own. It is loaded on first use, and again after a restart.
    pub fn builtin(&self, source: &str, entry: &str) -> Result<Function> {
        Ok(self.module(self.compiler.builtin(source, self.target())?, vec![]).function(entry, Variant::PLAIN))
    }

    /// `variables` names the module's `__device__` and `__constant__` variables.
    pub fn module(&self, ptx: Arc<str>, variables: Vec<String>) -> Arc<Module> {
        self.new_module(ptx, |name| variables.iter().any(|variable| variable == name))
    }

    /// With all its variables but the compiler's own strings and tables.
    pub fn whole_module(&self, ptx: Arc<str>) -> Arc<Module> {
        self.new_module(ptx, |name| !["$", "__unnamed", "__cudart", "_ZTV"].iter().any(|start| name.starts_with(start)))
    }

    fn new_module(&self, ptx: Arc<str>, is_users: impl Fn(&str) -> bool) -> Arc<Module> {
        Module::new(ptx, is_users, self.info.kind == DeviceKind::Gpu, self.retired.clone())
    }

    /// Where a variable is, until its module changes variant or the device restarts.
    pub fn locate_symbol(&self, module: &Module, name: &str) -> Result<Span> {
        module.variable(name)?;
        self.with(|pipeline| pipeline.queue().locate(module, name))
    }

    /// Has the driver compile these modules side by side, with guards and without.
    pub fn preload(&self, modules: &[Arc<Module>]) -> Result<()> {
        let variants =
            modules.iter().flat_map(|module| [Variant::GUARDED, Variant::PLAIN].map(|it| (module, module.variant(it))));
        let images: Vec<_> = variants.map(|(module, (variant, id))| (id, module.image(variant))).collect();
        self.with(|pipeline| pipeline.queue().retrying(|queue| queue.link.worker.load_many(images.clone())))
    }

    pub fn function_info(&self, function: &Function) -> Result<FunctionInfo> {
        self.with(|pipeline| pipeline.queue().retrying(|queue| queue.link.bind(function)))
    }

    /// Copies `value`, which nothing may change afterwards, to a module's variable.
    pub fn set_symbol(&self, module: &Arc<Module>, name: &str, value: Buffer) -> Result<()> {
        self.issue(Operation::SetVariable(module, name), &[Use::whole(&value, Effect::Read)])
    }

    /// A copy of a module's variable.
    pub fn symbol(&self, module: &Arc<Module>, name: &str) -> Result<Buffer> {
        let copy = self.allocate_unlent(module.variable(name)?.bytes)?;
        self.issue(Operation::GetVariable(module, name), &[Use::whole(&copy, Effect::Fresh)]).map(|()| copy)
    }

    /// Queues a launch. What it does wrong is raised by the next wait.
    pub fn launch(&self, mut dispatch: Dispatch) -> Result<()> {
        let mut work = Work::launch(&mut dispatch);
        self.issue(Operation::Step(&mut work), &dispatch.uses)
    }

    /// Whether [`Runtime::matmul`] can be used now.
    pub fn has_matmul(&self, dtype: DType) -> bool {
        // cuBLAS promises bf16 only from Ampere on.
        let takes_type = dtype != DType::BF16 || self.info.compute_capability >= (8, 0);
        takes_type && !self.is_emulated() && self.matrix_library().is_some()
    }

    fn matrix_library(&self) -> Option<&PathBuf> {
        let find = || (self.info.kind == DeviceKind::Gpu).then(|| self.compiler.cublas(self.target())).flatten();
        self.matrix_library.get_or_init(find).as_ref()
    }

    pub fn matmul(&self, gemm: Gemm, uses: &[Use]) -> Result<()> {
        let mut work = Work { library: self.matrix_library().cloned(), ..Work::new(Action::Matmul(gemm), uses) };
        self.issue(Operation::Step(&mut work), uses)
    }

    // Waiting

    /// Finishes all queued work, passes on what it printed, and raises its first fault.
    pub fn wait(&self) -> Result<()> {
        report::raise(self.finish()?)
    }

    /// Returns what a wait is to raise.
    fn finish(&self) -> Result<Vec<Incident>> {
        let (warnings, incidents) = self.with(|pipeline| {
            pipeline.queue().settle()?;
            let sandbox = sandbox(pipeline);
            if !sandbox.is_active() {
                sandbox.home.save_variables()?;
            }
            let queue = pipeline.queue();
            Ok((std::mem::take(&mut queue.to_warn), std::mem::take(&mut queue.to_raise)))
        })?;
        warnings.iter().for_each(|warning| self.environment.console.warn(&warning.describe()));
        Ok(incidents)
    }

    /// Gives queued work a moment to end, and otherwise ends it. Says what that cost.
    pub fn stop(&self) -> Vec<String> {
        let now = self.environment.interrupt.limit(Duration::ZERO);
        let finished = self.finish();
        drop(now);
        match finished {
            Ok(incidents) => {
                report::raise(incidents).err().map(|it| format!("before that: {it}")).into_iter().collect()
            }
            Err(stopped) => stopped.notes.clone(),
        }
    }

    /// Replaces the device's context, once its work is done. Memory stays.
    pub fn reset(&self) -> Result<()> {
        // The first wait queues copies of the variables that kernels wrote, and the second lets them finish.
        self.wait().and_then(|()| self.wait())?;
        self.with(|pipeline| pipeline.queue().replace_worker().map(drop))
    }

    /// Lets another process have a GPU that admits one at a time. The next use of it here takes it back.
    pub fn make_way(&self) -> Result<()> {
        if !self.pipeline.lock().queue().link.worker.is_exclusive() {
            return Ok(());
        }
        // Twice, as in `reset`.
        self.wait().and_then(|()| self.wait())?;
        self.with(|pipeline| {
            pipeline.queue().link.worker.open_on_demand();
            pipeline.queue().replace_worker().map(drop)
        })
    }

    /// Changes whenever a kernel may have been cut off.
    pub fn restarts(&self) -> u64 {
        self.pipeline.lock().queue().link.restarts
    }

    /// Whether kernels may hold memory from `malloc`, which only [`Runtime::reset`] takes back.
    pub fn has_heap_users(&self) -> bool {
        self.pipeline.lock().queue().link.has_heap_users
    }

    // Collecting, for whole programs

    /// Until the guard is dropped, waits raise only faults that cost a restart, and [`Runtime::collect`] has the rest.
    pub fn start_collecting(&self) -> Result<impl Drop + '_> {
        let mut pipeline = self.pipeline.lock();
        if pipeline.draft.is_some() {
            fail!(Argument, "a program cannot run inside record, bench or tune: its `launches` have their times");
        }
        let queue = pipeline.queue();
        let before = (std::mem::replace(&mut queue.collects, true), std::mem::take(&mut queue.collected.incidents));
        Ok(guard(before, |(collected, incidents)| {
            let mut pipeline = self.pipeline.lock();
            let queue = pipeline.queue();
            let later = std::mem::replace(&mut queue.collected.incidents, incidents);
            queue
                .collected
                .incidents
                .extend(later.into_iter().filter(|it| collected && matches!(it, Incident::Relayed(_))));
            queue.collects = collected;
        }))
    }

    /// Queues a reading of the device's clock, and returns its id.
    pub fn mark(&self) -> Result<u64> {
        self.with(|pipeline| {
            pipeline.issue(Operation::Step(&mut Work::new(Action::Mark, &[])), &[])?;
            Ok(pipeline.queue().last_id())
        })
    }

    /// Waits, and returns all that was found.
    pub fn collect(&self) -> Result<Collection> {
        self.wait()?;
        let mut pipeline = self.pipeline.lock();
        let collected = &mut pipeline.queue().collected;
        let (footprints, marks) = (std::mem::take(&mut collected.footprints), std::mem::take(&mut collected.marks));
        let incidents = std::mem::take(&mut collected.incidents);
        drop(pipeline);
        Ok(Collection { findings: incidents.iter().map(Incident::finding).collect(), footprints, marks })
    }

    /// Hands a program's faults to the sandbox around it, if there is one.
    pub fn relay(&self, faults: &[Error]) {
        self.pipeline.lock().queue().collected.incidents.extend(faults.iter().cloned().map(Incident::Relayed));
    }

    // Experiments

    /// Collects the commands that `work` issues. They run now only if `runs`.
    pub fn record<T, E: From<Error>>(
        &self,
        runs: bool,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<(T, Recording), E> {
        match &mut self.pipeline.lock().draft {
            Some(_) => fail!(Argument, "record, bench and tune cannot be used inside one another"),
            draft => *draft = Some(Draft::new(runs)),
        }
        // The recording is made even after a failure, since that marks the results which will never be computed.
        let finish = || self.pipeline.lock().draft.take().expect("only this call ends it").finish(self.retired.clone());
        let on_failure = guard((), |()| drop(finish()));
        let result = work()?;
        ScopeGuard::into_inner(on_failure);
        Ok((result, finish()))
    }

    /// Marks what `work` issues as set-up, such as packing an argument, which a benchmark does not time.
    pub fn untimed<T>(&self, work: impl FnOnce() -> T) -> T {
        let set = |timed| self.pipeline.lock().draft.as_mut().map(|it| std::mem::replace(&mut it.is_timed, timed));
        let _restore = guard(set(false), |before| _ = set(before.unwrap_or(true)));
        work()
    }

    /// Pending readers of what it writes must have been run.
    pub fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        if times == 0 || recording.steps() == 0 {
            return Ok(());
        }
        self.issue(Operation::Replay(recording, times), recording.uses())
    }

    pub fn journal(&self) -> Journal<'_> {
        Journal { runtime: self, depth: self.pipeline.lock().next.begin() }
    }

    /// The device's time for each of `samples` runs of `work`, without guards and without its output.
    /// Before each, `journal` is restored and `before` runs.
    pub fn time(
        &self,
        journal: &Journal,
        before: Option<&Recording>,
        work: &Recording,
        samples: u32,
    ) -> Result<Vec<f64>> {
        let trial = |Recorder { next: journals, .. }: &mut Recorder| {
            let timed = work.plain_segments(journals.queue())?;
            // Only now do the variables live in the plain variants, where they are to be restored.
            let set_up = journals.restoring_steps(journal.depth)?;
            work.time(journals.queue(), set_up, before, timed, samples)
        };
        let timed = || {
            let seconds = self.with(trial);
            self.wait().and(seconds)
        };
        self.environment.console.capture(timed).0
    }

    /// Runs `work` on the emulator, with `checks` for all users' kernels. Only buffers that it makes keep its writes.
    pub fn sandboxed<E: From<Error>>(
        &self,
        checks: Checks,
        work: impl FnOnce() -> Result<(), E>,
    ) -> Result<Findings, E> {
        if self.with(|pipeline| Ok(pipeline.draft.is_some() || sandbox(pipeline).is_active()))? {
            fail!(Argument, "{NO_NESTING}");
        }
        self.wait()?;
        self.with(|pipeline| sandbox(pipeline).enter(checks))?;
        let mut has_finished = guard(false, |has_finished| sandbox(&mut self.pipeline.lock()).leave(has_finished));
        work()?;
        self.wait()?;
        *has_finished = true;
        let collected = std::mem::take(&mut self.pipeline.lock().queue().collected);
        Ok(Findings {
            faults: collected.incidents.iter().map(Incident::describe).collect(),
            traffic: collected.traffic,
        })
    }

    /// Keeps all that `work` runs in a sandbox.
    pub fn taped<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<(T, Tape), E> {
        let swap = |tape: Option<Tape>| std::mem::replace(&mut sandbox(&mut self.pipeline.lock()).tape, tape);
        if sandbox(&mut self.pipeline.lock()).is_active() {
            fail!(Argument, "{NO_NESTING}");
        }
        swap(Some(Tape::default()));
        let _end = guard((), |()| drop(swap(None)));
        Ok((work()?, swap(None).unwrap_or_default()))
    }
}

impl Journal<'_> {
    /// Whether any buffer that is older than the journal may have been written.
    pub fn has_changes(&self) -> bool {
        self.runtime.pipeline.lock().next.has_changes(self.depth)
    }

    /// Puts back all that was written since the journal began. Pending readers of it must have been run.
    pub fn restore(&self) -> Result<()> {
        self.runtime.with(|pipeline| pipeline.next.restore(self.depth))
    }
}

impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.runtime.pipeline.lock().next.end(self.depth);
    }
}
