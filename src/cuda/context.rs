//! A GPU's context and its one stream. Device addresses are the GPU's to check: a wrong one cannot harm this process.
#![allow(unsafe_code)]

use super::driver::{check, cu, output, status, unbound};
use super::{Sharing, discovery, sharing};
use crate::base::Result;
use crate::device::{Limit, Span};
use cudarc::driver::sys::{self, CUresult};
use std::time::{Duration, Instant};

/// In exclusive mode, the worker of a session that has just ended may hold the GPU for this long.
const HANDOVER: Duration = Duration::from_secs(2);

/// Our own rather than the primary one, so that neither a host program nor another engine shares its limits, its
/// waits or its `printf` buffer. It is current on the thread that opened it, which its raw pointers keep it on.
pub struct Context {
    handle: sys::CUcontext,
    pub device: sys::CUdevice,
    pub stream: sys::CUstream,
}

pub struct Graph {
    pub executable: sys::CUgraphExec,
    pub prints: bool,
}

pub struct Event(sys::CUevent);

impl Context {
    pub fn open(ordinal: u32) -> Result<Self> {
        let device = discovery::handle(ordinal)?;
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        type Create = unsafe extern "C" fn(*mut sys::CUcontext, u32, sys::CUdevice) -> CUresult;
        // SAFETY: that is the function's type, and the pointers are to live handles. The new context is current.
        unsafe {
            let create: Create = unbound("cuCtxCreate_v2")?;
            let (start, mut handle) = (Instant::now(), std::ptr::null_mut());
            loop {
                match create(&mut handle, 0, device) {
                    status @ (CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE | CUresult::CUDA_ERROR_INVALID_DEVICE) => {
                        if !Sharing::of(ordinal).is_exclusive || start.elapsed() > HANDOVER {
                            check(status).map_err(|cause| sharing::unavailable(ordinal, cause))?;
                        }
                        std::thread::sleep(HANDOVER / 100);
                    }
                    status => break check(status)?,
                }
            }
            let mut context = Self { handle, device, stream: std::ptr::null_mut() };
            cu!(cuStreamCreate(&mut context.stream, flags)).map(|()| context)
        }
    }

    /// Makes the context current on whichever thread calls it.
    pub fn lender(&self) -> impl Fn() -> Result<()> + Sync + '_ {
        let handle = self.handle as usize;
        // SAFETY: the context lives for as long as this borrows it.
        move || unsafe { cu!(cuCtxSetCurrent(handle as sys::CUcontext)) }
    }

    pub fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        // SAFETY: both ends are device memory or attached host memory, which outlives the stream's work.
        unsafe { cu!(cuMemcpyAsync(to, from, bytes as usize, self.stream)) }
    }

    pub fn write(&self, to: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the driver has staged pageable memory by the time that it returns.
        unsafe { cu!(cuMemcpyHtoDAsync_v2(to, data.as_ptr().cast(), data.len(), self.stream)) }
    }

    pub fn fill(&self, span: Span, pattern: u32, width: u8) -> Result<()> {
        let count = span.bytes as usize / usize::from(width);
        // SAFETY: only device memory is written.
        unsafe {
            match width {
                1 => cu!(cuMemsetD8Async(span.address, pattern as u8, count, self.stream)),
                2 => cu!(cuMemsetD16Async(span.address, pattern as u16, count, self.stream)),
                _ => cu!(cuMemsetD32Async(span.address, pattern, count, self.stream)),
            }
        }
    }

    /// Raises the 64-bit counter at `address` to `value`. Not every GPU has 64-bit stream writes, so it goes in halves,
    /// the low one first: in between the counter may read too low, but never too high.
    pub fn advance_counter(&self, address: u64, value: u64) -> Result<()> {
        // SAFETY: the address is on the board, which is made of atomics.
        let write = |address, half: u64| unsafe { cu!(cuStreamWriteValue32_v2(self.stream, address, half as u32, 0)) };
        write(address, value)?;
        if value >> 32 == 0 { Ok(()) } else { write(address + 4, value >> 32) }
    }

    /// Holds the stream until the 32-bit word at `address` has reached `value`.
    pub fn hold_until(&self, address: u64, value: u32) -> Result<()> {
        // SAFETY: the address is only read.
        unsafe { cu!(cuStreamWaitValue32_v2(self.stream, address, value, 0)) }
    }

    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        match unsafe { status!(cuStreamQuery(self.stream)) }? {
            CUresult::CUDA_ERROR_NOT_READY => Ok(false),
            status => check(status).map(|()| true),
        }
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { cu!(cuStreamSynchronize(self.stream)) }
    }

    pub fn set_printf_buffer(&self, bytes: usize) -> Result<()> {
        // SAFETY: plain values.
        unsafe { cu!(cuCtxSetLimit(sys::CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE, bytes)) }
    }

    /// Gives kernels at least this much, if the device has the memory.
    pub fn raise_limit(&self, limit: Limit, bytes: usize) -> Result<()> {
        let limit = match limit {
            Limit::Stack => sys::CUlimit::CU_LIMIT_STACK_SIZE,
            Limit::Rehearsal => return Ok(()),
            Limit::Heap => sys::CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
        };
        // SAFETY: plain values, and a pointer to a live integer.
        unsafe {
            let present = output(|present| cu!(cuCtxGetLimit(present, limit)))?;
            match status!(cuCtxSetLimit(limit, bytes.max(present)))? {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(()),
                status => check(status),
            }
        }
    }

    pub fn begin_capture(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { cu!(cuStreamBeginCapture_v2(self.stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)) }
    }

    pub fn end_capture(&self, prints: bool) -> Result<Graph> {
        // SAFETY: the pointers are to live handles, and the executable does not need the graph that it came from.
        unsafe {
            let graph = output(|graph| cu!(cuStreamEndCapture(self.stream, graph)))?;
            let instantiated = Graph::instantiate(graph, prints);
            cu!(cuGraphDestroy(graph))?;
            let graph = instantiated?;
            cu!(cuGraphUpload(graph.executable, self.stream))?;
            Ok(graph)
        }
    }

    pub fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: both handles are live.
        unsafe { cu!(cuGraphLaunch(graph.executable, self.stream)) }
    }

    /// Queues a new event.
    pub fn mark(&self) -> Result<Event> {
        // SAFETY: the pointer is to a live handle, and the stream is live.
        unsafe {
            let event = Event(output(|event| cu!(cuEventCreate(event, 0)))?);
            cu!(cuEventRecord(event.0, self.stream)).map(|()| event)
        }
    }
}

impl Graph {
    /// # Safety
    /// `template` must be live.
    pub unsafe fn instantiate(template: sys::CUgraph, prints: bool) -> Result<Self> {
        // SAFETY: by the caller's promise, and the pointer is to a live handle.
        let executable = output(|executable| unsafe { cu!(cuGraphInstantiateWithFlags(executable, template, 0)) })?;
        Ok(Self { executable, prints })
    }
}

impl Event {
    /// Both events must have been reached.
    pub fn seconds_since(&self, start: &Event) -> Result<f64> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        // SAFETY: that is the function's type.
        let elapsed: Elapsed = unsafe { unbound("cuEventElapsedTime") }?;
        // SAFETY: the pointer is to a live float, and both events are live.
        let milliseconds = output(|milliseconds| check(unsafe { elapsed(milliseconds, start.0, self.0) }))?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        let _ = unsafe { cu!(cuEventDestroy_v2(self.0)) };
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner, and the driver lets launches in flight finish.
        let _ = unsafe { cu!(cuGraphExecDestroy(self.executable)) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this is the context's only owner, and the stream goes with it.
        let _ = unsafe { cu!(cuCtxDestroy_v2(self.handle)) };
    }
}
