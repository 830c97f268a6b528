//! The calls of the driver and of cuBLAS that work on a context. Fields are read at their offsets in `cuda.h`.

use super::operations::{FIRST_TEXTURE, launch, multiply, texture};
use super::process::{Arguments, Process, Refusal, Reply};
use super::stream::{self, Operation, Stream, step};
use super::{Card, Machine, device};
use cudarc::driver::sys::{CUdevice_attribute::*, CUfunction_attribute::*, CUresult, CUresult::*};
use rhai_cuda::device::{Action, Device, FunctionInfo, HostMemory, Image, Span, Texture};
use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub const FUNCTIONS: &str = "cuCtxCreate_v2 cuCtxDestroy_v2 cuCtxSetCurrent cuCtxGetLimit cuCtxSetLimit
    cuCtxSynchronize cuStreamCreate cuStreamQuery cuStreamSynchronize cuStreamWriteValue32_v2 cuStreamWriteValue64_v2
    cuStreamWaitValue32_v2 cuMemAddressReserve cuMemAddressFree cuMemCreate cuMemRelease cuMemExportToShareableHandle
    cuMemImportFromShareableHandle cuMemMap cuMemUnmap cuMemSetAccess cuMemGetInfo_v2 cuMemHostRegister_v2
    cuMemHostGetDevicePointer_v2 cuMemHostUnregister cuMemAlloc_v2 cuMemFree_v2 cuMemcpyHtoD_v2 cuMemcpyDtoH_v2
    cuMemcpyAsync cuMemcpyHtoDAsync_v2 cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async cuModuleLoadDataEx
    cuModuleLoadData cuModuleUnload cuModuleGetFunction cuModuleGetGlobal_v2 cuLinkCreate_v2 cuLinkAddData_v2
    cuLinkComplete cuLinkDestroy cuFuncGetAttribute cuFuncSetAttribute cuLaunchKernelEx cuEventCreate cuEventRecord
    cuEventElapsedTime cuEventDestroy_v2 cuStreamBeginCapture_v2 cuStreamEndCapture cuGraphCreate cuGraphDestroy
    cuGraphAddKernelNode_v2 cuGraphInstantiateWithFlags cuGraphExecKernelNodeSetParams_v2 cuGraphUpload cuGraphLaunch
    cuGraphExecDestroy cuTexObjectCreate cuTexObjectDestroy cublasCreate_v2 cublasDestroy_v2 cublasSetStream_v2
    cublasSetMathMode cublasGemmEx";

/// Larger fills are left out, so that a huge array takes no real memory.
const LARGEST_FILL: u64 = 1 << 30;

const INVALID: Refusal = CUDA_ERROR_INVALID_VALUE as u32;

/// What the driver holds for one process, by handle.
#[derive(Default)]
pub struct Session {
    stream: Option<Stream>,
    launches_block: bool,
    last_handle: u64,
    allocations: HashMap<u64, OwnedFd>,
    mapped: HashMap<u64, u64>,
    /// Host memory by its address on the device, and that address by the caller's own.
    attached: BTreeMap<u64, Arc<HostMemory>>,
    registered: HashMap<u64, u64>,
    linkers: HashMap<u64, String>,
    functions: HashMap<u64, FunctionInfo>,
    textures: Vec<Texture>,
    events: HashMap<u64, Arc<OnceLock<Instant>>>,
    graphs: HashMap<u64, Vec<Operation>>,
    capture: Option<Vec<Operation>>,
}

fn require(holds: bool, otherwise: CUresult) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise as u32) }
}

impl Session {
    pub fn call(&mut self, card: &Arc<Card>, from: &Process, name: &str, words: Arguments) -> Result<Reply, Refusal> {
        match name {
            _ if device::FUNCTIONS.contains(name) => card.machine.describe(from, name, words)?,
            "cuCtxCreate_v2" => {
                let mut holders = card.holders.lock();
                let is_exclusive = card.machine.has(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
                require(!is_exclusive || holders.is_empty(), CUDA_ERROR_DEVICE_UNAVAILABLE)?;
                holders.push(from.id);
                self.stream = Some(Stream::open(card, from.id));
                self.launches_block = from.has_variable("CUDA_LAUNCH_BLOCKING=1");
            }
            "cuStreamQuery" => self.stream().query()?,
            "cuStreamSynchronize" if words[0] == 0 => {}
            "cuStreamSynchronize" | "cuCtxSynchronize" => {
                self.stream().ask(|_| ())?;
                let printed = std::fs::read(&self.stream().output).unwrap();
                self.stream().output.as_file().set_len(0).unwrap();
                return Ok(Reply::Print(printed));
            }
            "cuMemExportToShareableHandle" => {
                let descriptor = self.allocations[&words[1]].as_raw_fd();
                return Ok(Reply::Open(format!("/proc/{}/fd/{descriptor}", std::process::id())));
            }
            _ => {
                self.stream.as_ref().ok_or(CUDA_ERROR_INVALID_CONTEXT as u32)?.health()?;
                self.manage_memory(&card.machine, from, name, words)?;
                self.manage_code(card, from, name, words)?;
                self.queue_work(&card.machine, from, name, words)?;
            }
        }
        Ok(Reply::Nothing)
    }

    fn stream(&self) -> &Stream {
        self.stream.as_ref().unwrap()
    }

    /// Gives the caller a new handle at `address`.
    fn hand_out(&mut self, to: &Process, address: u64) -> u64 {
        self.last_handle += 1;
        to.write(address, self.last_handle);
        self.last_handle
    }

    fn attach(&mut self, memory: HostMemory) -> Result<u64, Refusal> {
        let memory = Arc::new(memory);
        let shared = memory.clone();
        let address = self.stream().ask(move |emulator| emulator.attach(shared).unwrap())?;
        self.attached.insert(address, memory);
        Ok(address)
    }

    /// A word of attached memory.
    fn word(&self, address: u64) -> impl Fn(&dyn Fn(&AtomicU32) -> u32) -> u32 + use<> {
        let (start, memory) = self.attached.range(..=address).next_back().unwrap();
        let (memory, index) = (memory.clone(), (address - start) as usize / 4);
        move |access| access(&memory.words()[index])
    }

    fn manage_memory(
        &mut self,
        machine: &Machine,
        from: &Process,
        name: &str,
        words: Arguments,
    ) -> Result<(), Refusal> {
        let ([a, b, c, d, ..], free) = (words, machine.memory - self.mapped.values().sum::<u64>());
        match name {
            "cuMemAddressReserve" => {
                require(
                    machine.has(CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED),
                    CUDA_ERROR_NOT_SUPPORTED,
                )?;
                require(b <= machine.largest_reservation, CUDA_ERROR_OUT_OF_MEMORY)?;
                from.write(a, d);
            }
            "cuMemCreate" => {
                let is_exported = from.read::<u32>(c + 4) != 0;
                require(b <= free && (!is_exported || b <= machine.largest_export), CUDA_ERROR_OUT_OF_MEMORY)?;
                let mut maker = stream::emulator(tempfile::tempfile().unwrap(), Arc::default());
                let memory = maker.create_memory(Span { address: 1 << 40, bytes: b }).unwrap().unwrap();
                let handle = self.hand_out(from, a);
                self.allocations.insert(handle, memory);
            }
            "cuMemImportFromShareableHandle" => {
                let handle = self.hand_out(from, a);
                self.allocations.insert(handle, from.descriptor(b as u32).ok_or(INVALID)?);
            }
            "cuMemRelease" => drop(self.allocations.remove(&a)),
            "cuMemMap" => {
                let (span, memory) = (Span { address: a, bytes: b }, self.allocations[&d].try_clone().unwrap());
                self.stream().ask(move |emulator| emulator.adopt_memory(span, memory))?.or(Err(INVALID))?;
                self.mapped.insert(a, b);
            }
            "cuMemUnmap" => {
                require(self.mapped.get(&a) == Some(&b), CUDA_ERROR_INVALID_VALUE)?;
                self.mapped.remove(&a);
                self.stream().ask(move |emulator| emulator.release_memory(Span { address: a, bytes: b }).unwrap())?;
            }
            "cuTexObjectCreate" => {
                from.write(a, FIRST_TEXTURE + self.textures.len() as u64);
                self.textures.push(texture(from, b, c));
            }
            "cuMemGetInfo_v2" => from.write(a, free),
            "cuMemHostRegister_v2" => {
                require(machine.has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED), CUDA_ERROR_NOT_SUPPORTED)?;
                let address = self.attach(HostMemory::open(from.mapped_file(a).ok_or(INVALID)?).unwrap())?;
                self.registered.insert(a, address);
            }
            "cuMemHostGetDevicePointer_v2" => from.write(a, self.registered[&b]),
            "cuMemAlloc_v2" => from.write(a, self.attach(HostMemory::create(b).unwrap())?),
            "cuMemcpyHtoD_v2" => {
                for at in (0..c).step_by(4) {
                    self.word(a + at)(&|word| word.swap(from.read(b + at), SeqCst));
                }
            }
            "cuMemcpyDtoH_v2" => {
                (0..c).step_by(4).for_each(|at| from.write(a + at, self.word(b + at)(&|word| word.load(SeqCst))));
            }
            _ => {}
        }
        Ok(())
    }

    fn manage_code(&mut self, card: &Card, from: &Process, name: &str, words: Arguments) -> Result<(), Refusal> {
        let [a, b, c, d, ..] = words;
        match name {
            "cuLinkCreate_v2" => _ = self.hand_out(from, d),
            "cuLinkAddData_v2" => drop(self.linkers.insert(a, from.text(c))),
            "cuLinkComplete" => from.write(b, a),
            "cuModuleLoadData" | "cuModuleLoadDataEx" => {
                let ptx = if name == "cuModuleLoadData" { self.linkers[&b].clone() } else { from.text(b) };
                card.images.lock().push(ptx.clone());
                let (module, image) = (self.hand_out(from, a) as u32, Image::new(ptx.into(), false));
                let loaded = self.stream().ask(move |emulator| emulator.load(module, image))?;
                require(loaded.is_ok(), CUDA_ERROR_INVALID_PTX)?;
            }
            "cuModuleGetFunction" => {
                let (function, entry) = (self.hand_out(from, a), from.text(c));
                let bound = self.stream().ask(move |emulator| emulator.bind(b as u32, &entry, function as u32))?;
                self.functions.insert(function, bound.or(Err(CUDA_ERROR_NOT_FOUND as u32))?);
            }
            "cuModuleGetGlobal_v2" => {
                let name = from.text(d);
                let span = self.stream().ask(move |emulator| emulator.symbol(c as u32, &name))?.or(Err(INVALID))?;
                from.write(a, span.address);
                from.write(b, span.bytes);
            }
            "cuFuncGetAttribute" => {
                let info = self.functions[&c];
                let known = [
                    (CU_FUNC_ATTRIBUTE_NUM_REGS, 32),
                    (CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, info.static_smem),
                    (CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, info.max_threads),
                ];
                from.write(a, known.iter().find(|(which, _)| *which as u32 == b as u32).map_or(0, |found| found.1));
            }
            _ => {}
        }
        Ok(())
    }

    fn queue(&mut self, operation: Operation) {
        match &mut self.capture {
            Some(captured) => captured.push(operation),
            None => self.stream().queue(operation),
        }
    }

    fn queue_work(&mut self, machine: &Machine, from: &Process, name: &str, words: Arguments) -> Result<(), Refusal> {
        let [a, b, c, d, e, ..] = words;
        let fill = |width: u8| {
            let span = Span { address: a, bytes: (c * u64::from(width)).min(LARGEST_FILL) % LARGEST_FILL };
            step(Action::Fill { span, pattern: b as u32, width, unwritten: false })
        };
        let node = |at: u64| launch(machine, &self.textures, from, [from.read(at), at + 8, from.read(at + 48)]);
        match name {
            "cuStreamCreate" => _ = self.hand_out(from, a),
            "cuMemcpyAsync" => self.queue(step(Action::Copy { to: a, from: b, bytes: c })),
            "cuMemcpyHtoDAsync_v2" => self.queue(step(Action::Write { to: a, data: from.bytes(b, c) })),
            "cuMemsetD8Async" => self.queue(fill(1)),
            "cuMemsetD16Async" => self.queue(fill(2)),
            "cuMemsetD32Async" => self.queue(fill(4)),
            "cuStreamWriteValue32_v2" | "cuStreamWriteValue64_v2" => {
                let is_wide = name.contains("64");
                let is_able = !is_wide || machine.has(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS);
                require(is_able, CUDA_ERROR_NOT_SUPPORTED)?;
                for half in 0..=u64::from(is_wide) {
                    let word = self.word(b + 4 * half);
                    self.queue(Arc::new(move |_, _| _ = word(&|word| word.swap((c >> (32 * half)) as u32, SeqCst))));
                }
            }
            "cuStreamWaitValue32_v2" => {
                let word = self.word(b);
                self.queue(Arc::new(move |_, state| {
                    while word(&|word| word.load(SeqCst)) < c as u32 && !state.is_stopped.load(SeqCst) {
                        std::thread::sleep(Duration::from_micros(100));
                    }
                }));
            }
            "cuLaunchKernelEx" => {
                self.queue(launch(machine, &self.textures, from, [b, a, d]));
                if self.launches_block && self.capture.is_none() {
                    self.stream().ask(|_| ())?;
                }
            }
            "cuEventCreate" => {
                let event = self.hand_out(from, a);
                self.events.insert(event, Arc::default());
            }
            "cuEventRecord" => {
                let event = self.events[&a].clone();
                self.queue(Arc::new(move |_, _| _ = event.set(Instant::now())));
            }
            "cuEventElapsedTime" => {
                let (start, end) =
                    self.events[&b].get().zip(self.events[&c].get()).ok_or(CUDA_ERROR_NOT_READY as u32)?;
                from.write(a, (*end - *start).as_secs_f32() * 1e3);
            }
            "cuStreamBeginCapture_v2" => self.capture = Some(vec![]),
            "cuStreamEndCapture" | "cuGraphCreate" | "cuGraphInstantiateWithFlags" => {
                let (address, nodes) = match name {
                    "cuStreamEndCapture" => (b, self.capture.take().ok_or(INVALID)?),
                    "cuGraphCreate" => (a, vec![]),
                    _ => (a, self.graphs[&b].clone()),
                };
                let graph = self.hand_out(from, address);
                self.graphs.insert(graph, nodes);
            }
            "cuGraphDestroy" | "cuGraphExecDestroy" => drop(self.graphs.remove(&a)),
            "cuGraphAddKernelNode_v2" => {
                let nodes = self.graphs.get_mut(&b).ok_or(INVALID)?;
                from.write(a, nodes.len() as u64);
                nodes.push(node(e));
            }
            "cuGraphExecKernelNodeSetParams_v2" => self.graphs.get_mut(&a).ok_or(INVALID)?[b as usize] = node(c),
            "cuGraphLaunch" => {
                self.graphs.get(&a).ok_or(INVALID)?.clone().into_iter().for_each(|node| self.queue(node));
                if self.launches_block {
                    self.stream().ask(|_| ())?;
                }
            }
            "cublasGemmEx" => self.queue(multiply(words)?),
            _ => {}
        }
        Ok(())
    }
}
