//! The emulator as a [`Device`]. A step has finished by the time that `submit` returns.

use super::checks::{Treatment, Treatments, Watch};
use super::code::Kernel;
use super::decode;
use super::memory::{Mapping, Memory, addresses};
use super::module::Module;
use super::run::{self, Allowance, Findings, Helpers, Job};
use super::twin::Twin;
use crate::base::text::byte_size;
use crate::base::{Access, Dim3, Error, ErrorKind, Fault, Result, Space};
use crate::device::{
    Action, Attachments, Bulletin, Checks, Device, DeviceInfo, DeviceKind, FunctionInfo, HostMemory, Image, Launch,
    Limit, Observations, PAGE, Span, Step,
};
use crate::ptx::unoptimised::Unoptimised;
use crate::{fail, ptx};
use rustc_hash::FxHashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

const DEFAULT_MEMORY_GIB: u64 = 4;
const MEMORY_VARIABLE: &str = "RHAI_CUDA_EMULATOR_GIB";

/// The limits are an H100's, so that a launch which fits here fits there.
pub fn info() -> DeviceInfo {
    let gib = std::env::var(MEMORY_VARIABLE).ok().and_then(|text| text.parse::<u16>().ok()).filter(|gib| *gib > 0);
    DeviceInfo {
        index: 0,
        name: "PTX emulator".into(),
        kind: DeviceKind::Emulator,
        uuid: None,
        bus_id: None,
        driver_version: None,
        compute_capability: (9, 0),
        sm_count: run::MULTIPROCESSORS,
        total_memory: gib.map_or(DEFAULT_MEMORY_GIB, u64::from) << 30,
        l2_cache: 0,
        peak_bandwidth: None,
        clock_hz: None,
        warp_size: 32,
        max_threads_per_block: 1024,
        max_block: Dim3([1024, 1024, 64]),
        max_grid: Dim3([i32::MAX as u32, 65535, 65535]),
        max_smem: 227 << 10,
        smem_per_sm: run::SHARED_PER_MULTIPROCESSOR,
        reserved_smem: addresses::SHARED_START,
        registers_per_sm: 65536,
        max_threads_per_sm: run::THREADS_PER_MULTIPROCESSOR,
        max_blocks_per_sm: run::BLOCKS_PER_MULTIPROCESSOR,
    }
}

struct Bound {
    module: u32,
    kernel: Kernel,
    treatments: Vec<Treatment>,
    entry: String,
    /// Decoded on first need.
    twin: Option<Option<Arc<Twin>>>,
    allowance: Allowance,
}

/// A module's unoptimised build, which is parsed on first need.
enum TwinModule {
    Text(Arc<Unoptimised>),
    Loaded(Arc<Module>),
}

pub struct Emulator {
    attachments: Attachments,
    info: DeviceInfo,
    memory: Memory,
    used_memory: u64,
    next_arena: u64,
    next_attached: u64,
    next_variables: u64,
    modules: FxHashMap<u32, Module>,
    twins: FxHashMap<u32, TwinModule>,
    /// Whether launches are rehearsed whole, whatever that costs.
    is_thorough: bool,
    functions: FxHashMap<u32, Bound>,
    graphs: FxHashMap<u32, Arc<[Step]>>,
    findings: Findings,
    helpers: Helpers,
    started: std::time::Instant,
}

impl Emulator {
    pub fn new(attachments: Attachments) -> Self {
        Self {
            findings: Findings::new(attachments.board.clone()),
            attachments,
            info: info(),
            started: std::time::Instant::now(),
            memory: Memory::default(),
            used_memory: 0,
            next_arena: addresses::ARENAS,
            next_attached: addresses::ATTACHED,
            next_variables: addresses::VARIABLES,
            modules: FxHashMap::default(),
            twins: FxHashMap::default(),
            is_thorough: false,
            functions: FxHashMap::default(),
            graphs: FxHashMap::default(),
            helpers: Helpers::default(),
        }
    }

    fn map(&mut self, mapping: Mapping) -> Result<()> {
        let address = mapping.span.address;
        if !self.memory.map(mapping) {
            fail!(Device, "the emulator has memory at {address:#x} already");
        }
        Ok(())
    }

    fn make_room(&self, bytes: u64) -> Result<()> {
        let total = self.info.total_memory;
        if bytes <= total.saturating_sub(self.used_memory) {
            return Ok(());
        }
        let [wanted, used, total] = [bytes, self.used_memory, total].map(byte_size);
        Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("the emulator has no room for {wanted}: {used} of {total} are in use"),
        )
        .note(format!("{MEMORY_VARIABLE} sets its memory, in GiB")))
    }

    fn map_file(&mut self, span: Span, file: HostMemory) -> Result<()> {
        if file.bytes() as u64 != Mapping::file_bytes(span.bytes) {
            fail!(Device, "the memory for {:#x} was not made by an emulator", span.address);
        }
        self.map(Mapping::shared(span, Arc::new(file)))?;
        self.used_memory += span.bytes;
        Ok(())
    }

    fn module(&self, module: u32) -> Result<&Module> {
        self.modules.get(&module).ok_or_else(|| missing("module", module))
    }

    fn is_stopped(&self) -> bool {
        self.findings.outcome.fatal || self.attachments.abandoned.load(Relaxed)
    }

    fn run(&mut self, step: &Step) -> Result<()> {
        if self.is_stopped() {
            return Ok(());
        }
        self.findings.begin(step.id);
        let mapped = match step.action {
            Action::Launch(ref launch) => {
                self.rehearse(launch);
                let bound = self.functions.get(&launch.function).ok_or_else(|| missing("kernel", launch.function))?;
                let (kernel, attachments, helpers) = (&bound.kernel, &self.attachments, &self.helpers);
                let module = self.modules.get(&bound.module).ok_or_else(|| missing("module", bound.module))?;
                let watcher = &Watch::new(kernel, &bound.treatments, launch, module);
                run::launch(
                    Job { kernel, launch, attachments, watcher, helpers },
                    &mut self.memory,
                    &mut self.findings,
                );
                Ok(())
            }
            Action::Copy { to, from, bytes } => self.memory.copy(to, Span { address: from, bytes }),
            Action::Download { to, from, bytes } => self.download(to, Span { address: from, bytes }),
            Action::Write { to, ref data } => self.memory.write(to, data),
            Action::Fill { span, pattern, width, unwritten } => {
                self.memory.fill(span, &pattern.to_le_bytes()[..width.clamp(1, 4).into()], unwritten)
            }
            Action::Mark => {
                self.findings.outcome.marks.push((step.id, self.started.elapsed().as_secs_f64()));
                Ok(())
            }
            Action::FindUnwritten { to, from, width } => self.find_unwritten(to, from, width.max(1).into()),
            Action::Matmul(_) => fail!(Device, "the emulator has no matrix library"),
            Action::Replay { graph, times } => return self.replay(graph, times),
        };
        if let Err(address) = mapped {
            let detail = format!("a copy reached {address:#x}, where no memory is mapped");
            self.findings.report(Fault { detail, ..self.findings.fault(ErrorKind::DeviceFault) });
            self.findings.outcome.fatal = true;
        }
        self.findings.end();
        Ok(())
    }

    /// Maps a module's variables, with their first values.
    fn place(&mut self, module: &Module) -> Result<()> {
        self.make_room(module.span.bytes)?;
        take(&mut self.next_variables, module.span.bytes);
        self.map(Mapping::private(module.span))?;
        self.used_memory += module.span.bytes;
        for (address, bytes) in module.initial_values() {
            if self.memory.write(address, &bytes).is_err() {
                fail!(Compile, "a variable's initial value is larger than the variable");
            }
        }
        Ok(())
    }

    fn twin_module(&mut self, id: u32) -> Option<Arc<Module>> {
        let module = match self.twins.remove(&id)? {
            TwinModule::Loaded(module) => module,
            TwinModule::Text(source) => {
                let module = self.modules.get(&id)?.twin(source, self.next_variables)?;
                self.place(&module).ok().map(|()| Arc::new(module))?
            }
        };
        self.twins.insert(id, TwinModule::Loaded(module.clone()));
        Some(module)
    }

    /// The unoptimised build of a kernel, if it has one.
    fn unoptimised(&mut self, function: u32) -> Option<Arc<Twin>> {
        let Bound { module, twin, entry, .. } = self.functions.get(&function)?;
        if let Some(known) = twin {
            return known.clone();
        }
        let (module, entry) = (*module, entry.clone());
        let is_users = self.modules.get(&module)?.ptx.kernel(&entry)?.instructions().any(|it| it.line.is_some());
        let twin = is_users.then(|| Twin::new(self.twin_module(module)?, &entry)).flatten().map(Arc::new);
        self.functions.get_mut(&function)?.twin.insert(twin).clone()
    }

    /// Looks for the faults that the optimiser may have erased.
    fn rehearse(&mut self, launch: &Launch) -> Option<()> {
        let is_checked = matches!(launch.checks, Checks::On | Checks::Traffic);
        let is_due =
            is_checked && (self.functions.get_mut(&launch.function)?.allowance.admits(launch) || self.is_thorough);
        let twin = is_due.then(|| self.unoptimised(launch.function))??;
        let (kernel, attachments, helpers) = (&twin.kernel, &self.attachments, &self.helpers);
        let job = Job { kernel, launch, attachments, watcher: &Watch::new(kernel, &[], launch, &twin.module), helpers };
        let cost = run::rehearse(job, &mut self.memory, &mut self.findings, self.is_thorough);
        self.functions.get_mut(&launch.function).map(|bound| bound.allowance.spend(cost))
    }

    fn download(&mut self, to: u64, from: Span) -> Result<(), u64> {
        if let Some(address) = self.memory.first_unwritten(from)? {
            let access = Access::at(Space::Global, address, 1);
            self.findings.report(Fault { access: Some(access), ..self.findings.fault(ErrorKind::Unwritten) });
        }
        self.memory.copy(to, from)
    }

    fn find_unwritten(&mut self, to: u64, from: Span, width: u64) -> Result<(), u64> {
        let (mut mask, mut rest) = (vec![0; (from.bytes / width) as usize], from);
        while rest.bytes > 0
            && let Some(address) = self.memory.first_unwritten(rest)?
        {
            let element = (address - from.address) / width;
            mask[element as usize] = 1;
            let done = (element + 1) * width;
            rest = Span { address: from.address + done, bytes: from.bytes - done };
        }
        self.memory.write(to, &mask)
    }

    fn replay(&mut self, graph: u32, times: u64) -> Result<()> {
        let steps = self.graphs.get(&graph).cloned().unwrap_or_default();
        for _ in 0..times {
            if steps.is_empty() || self.is_stopped() {
                break;
            }
            steps.iter().try_for_each(|step| self.run(step))?;
        }
        Ok(())
    }
}

fn missing(what: &str, id: u32) -> Error {
    Error::new(ErrorKind::Device, format!("the emulator has no {what} {id}"))
}

fn host_error(error: std::io::Error) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the host gave the emulator no more memory: {error}"))
}

/// Takes `bytes` from a run of addresses, and leaves a gap behind them.
fn take(next: &mut u64, bytes: u64) -> u64 {
    std::mem::replace(next, *next + bytes.next_multiple_of(PAGE) + PAGE)
}

impl Device for Emulator {
    fn reserve(&mut self, wanted: Option<u64>, bytes: u64) -> Result<u64> {
        Ok(wanted.unwrap_or_else(|| take(&mut self.next_arena, bytes)))
    }

    fn create_memory(&mut self, span: Span) -> Result<Option<OwnedFd>> {
        self.make_room(span.bytes)?;
        let file = HostMemory::create(Mapping::file_bytes(span.bytes)).map_err(host_error)?;
        let descriptor = file.as_fd().try_clone_to_owned().map_err(host_error)?;
        self.map_file(span, file)?;
        Ok(Some(descriptor))
    }

    fn adopt_memory(&mut self, span: Span, memory: OwnedFd) -> Result<()> {
        self.map_file(span, HostMemory::open(memory).map_err(host_error)?)
    }

    fn release_memory(&mut self, span: Span) -> Result<()> {
        self.used_memory -= self.memory.unmap(span.address).unwrap_or(0);
        Ok(())
    }

    fn free_memory(&mut self) -> Result<u64> {
        Ok(self.info.total_memory.saturating_sub(self.used_memory))
    }

    fn attach(&mut self, memory: Arc<HostMemory>) -> Result<u64> {
        let bytes = memory.bytes() as u64;
        let address = take(&mut self.next_attached, bytes);
        self.map(Mapping::shared(Span { address, bytes }, memory))?;
        Ok(address)
    }

    fn load(&mut self, id: u32, image: Image) -> Result<()> {
        let module = Module::new(ptx::parse(&image.ptx)?, self.next_variables);
        self.place(&module)?;
        self.unload(id)?;
        self.twins.extend(image.unoptimised.map(|source| (id, TwinModule::Text(source))));
        self.modules.insert(id, module);
        Ok(())
    }

    fn unload(&mut self, id: u32) -> Result<()> {
        let Some(module) = self.modules.remove(&id) else { return Ok(()) };
        self.functions.retain(|_, bound| bound.module != id);
        if let Some(TwinModule::Loaded(twin)) = self.twins.remove(&id) {
            self.release_memory(twin.span)?;
        }
        self.release_memory(module.span)
    }

    fn bind(&mut self, id: u32, entry: &str, function: u32) -> Result<FunctionInfo> {
        let module = self.module(id)?;
        let Some(index) = module.ptx.functions.iter().position(|found| found.is_kernel && found.name == entry) else {
            fail!(Device, "the module has no kernel named {entry}");
        };
        let mut treatments = Treatments::default();
        let mut study = |function, body: &_, provenance: &_| treatments.study(&module.ptx, function, body, provenance);
        let kernel = decode::kernel(module, index as u32, &mut study);
        if kernel.functions[0].local_bytes > run::STACK_BYTES {
            let [wanted, limit] =
                [kernel.functions[0].local_bytes, run::STACK_BYTES].map(|bytes| byte_size(bytes.into()));
            fail!(Launch, "each thread of this kernel has {wanted} of local arrays, and the limit is {limit}");
        }
        let most = self.info.max_threads_per_block;
        let bound = module.ptx.functions[index].max_threads;
        let info = FunctionInfo {
            registers: None,
            static_smem: kernel.static_smem,
            local_bytes: kernel.local_bytes,
            max_threads: bound.map_or(most, |block| block.volume().min(most.into()) as u32),
            cooperative: module.ptx.syncs_grid(&module.ptx.functions[index]),
            cluster: module.ptx.functions[index].cluster,
        };
        let (treatments, entry, allowance) = (treatments.of(&kernel), entry.into(), Allowance::default());
        self.functions.insert(function, Bound { module: id, kernel, treatments, entry, twin: None, allowance });
        Ok(info)
    }

    fn symbol(&mut self, id: u32, name: &str) -> Result<Span> {
        let module = self.module(id)?;
        match module.ptx.variables.iter().position(|found| found.name == name && found.space != Space::Shared) {
            Some(index) => Ok(module.variables[index]),
            None => fail!(Argument, "the module has no variable named {name}"),
        }
    }

    fn submit(&mut self, step: &Step) -> Result<()> {
        self.run(step)?;
        if !self.is_stopped() {
            self.attachments.board.board().finished.store(step.id, Release);
        }
        Ok(())
    }

    fn record(&mut self, graph: u32, steps: Vec<Step>) -> Result<()> {
        if steps.is_empty() {
            self.graphs.remove(&graph);
        } else {
            self.graphs.insert(graph, steps.into());
        }
        Ok(())
    }

    /// The stack is as large as it can be already.
    fn raise_limit(&mut self, limit: Limit, bytes: u64) {
        self.is_thorough |= matches!(limit, Limit::Rehearsal);
        if matches!(limit, Limit::Heap) && self.make_room(bytes).is_ok() {
            self.memory.heap_limit = self.memory.heap_limit.max(bytes);
        }
    }

    fn wait(&mut self) -> Result<Observations> {
        // A host that has given up reads no answer.
        if !self.attachments.abandoned.load(Relaxed) {
            Bulletin::Found.clear(&self.attachments.board);
        }
        Ok(self.findings.take())
    }
}
