//! GPU memory that can outlive this process, mapped at addresses of the caller's choice.
#![allow(unsafe_code)]

use super::context::Context;
use super::discovery::attribute;
use super::driver::{cu, output};
use crate::base::Result;
use crate::device::{HostMemory, PAGE, Span};
use crate::fail;
use cudarc::driver::sys::{self, CUmemAllocationHandleType as HandleType};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

const DESCRIPTOR: HandleType = HandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Far from where Linux and the driver put things, so that a later process finds it free as well.
const ARENA_HINT: u64 = 0x2000_0000_0000;

pub struct Memory {
    location: sys::CUmemLocation,
    exports: bool,
    arena: Option<Span>,
    mapped: Vec<Span>,
    attached: Vec<Arc<HostMemory>>,
}

impl Memory {
    pub fn new(context: &Context) -> Result<Self> {
        let support = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
        Ok(Self {
            location: sys::CUmemLocation {
                type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
                id: context.device,
            },
            exports: attribute(context.device, support)? != 0,
            arena: None,
            mapped: vec![],
            attached: vec![],
        })
    }

    pub fn reserve(&mut self, wanted: Option<u64>, bytes: u64) -> Result<u64> {
        let hint = wanted.unwrap_or(ARENA_HINT);
        // SAFETY: the pointer is to a live integer.
        let address = output(|out| unsafe { cu!(cuMemAddressReserve(out, bytes as usize, PAGE as usize, hint, 0)) })?;
        self.arena = Some(Span { address, bytes });
        if wanted.is_some_and(|wanted| wanted != address) {
            fail!(Device, "the driver would not give the arrays their old addresses back");
        }
        Ok(address)
    }

    pub fn create(&mut self, span: Span) -> Result<Option<OwnedFd>> {
        let properties = sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: if self.exports { DESCRIPTOR } else { HandleType::CU_MEM_HANDLE_TYPE_NONE },
            location: self.location,
            win32HandleMetaData: std::ptr::null_mut(),
            // SAFETY: it holds integers alone.
            allocFlags: unsafe { std::mem::zeroed() },
        };
        // SAFETY: the pointers are to live values.
        let handle = output(|out| unsafe { cu!(cuMemCreate(out, span.bytes as usize, &properties, 0)) })?;
        let export = || {
            // SAFETY: for this handle type the driver writes an int, a new descriptor that is ours to own.
            unsafe {
                output(|out: *mut i32| cu!(cuMemExportToShareableHandle(out.cast(), handle, DESCRIPTOR, 0)))
                    .map(|descriptor| OwnedFd::from_raw_fd(descriptor))
            }
        };
        let descriptor = self.exports.then(export).transpose();
        self.map(span, handle).and(descriptor)
    }

    pub fn adopt(&mut self, span: Span, memory: OwnedFd) -> Result<()> {
        let descriptor = std::ptr::without_provenance_mut(memory.as_raw_fd() as usize);
        // SAFETY: the driver takes the descriptor's number in place of a pointer.
        let handle = output(|out| unsafe { cu!(cuMemImportFromShareableHandle(out, descriptor, DESCRIPTOR)) })?;
        self.map(span, handle)
    }

    /// Gives up the handle: from here on the mapping keeps the memory alive.
    fn map(&mut self, span: Span, handle: sys::CUmemGenericAllocationHandle) -> Result<()> {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: self.location, flags };
        // SAFETY: the driver refuses a span outside the reserved arena, and `access` is one live description.
        unsafe {
            cu!(cuMemMap(span.address, span.bytes as usize, 0, handle, 0)).and(cu!(cuMemRelease(handle)))?;
            self.mapped.push(span);
            cu!(cuMemSetAccess(span.address, span.bytes as usize, &access, 1)).inspect_err(|_| drop(self.release(span)))
        }
    }

    pub fn release(&mut self, span: Span) -> Result<()> {
        self.mapped.retain(|mapped| *mapped != span);
        // SAFETY: the host never dereferences these addresses.
        unsafe { cu!(cuMemUnmap(span.address, span.bytes as usize)) }
    }

    pub fn free_bytes(&self) -> Result<u64> {
        // SAFETY: the pointers are to live integers.
        output(|free| unsafe { cu!(cuMemGetInfo_v2(free, &mut 0)) }).map(|free| free as u64)
    }

    pub fn attach(&mut self, memory: Arc<HostMemory>) -> Result<u64> {
        let start = memory.as_ptr().cast();
        // SAFETY: the mapping is kept in `attached` for as long as it is registered.
        unsafe {
            cu!(cuMemHostRegister_v2(start, memory.bytes(), sys::CU_MEMHOSTREGISTER_DEVICEMAP))?;
            self.attached.push(memory);
            output(|address| cu!(cuMemHostGetDevicePointer_v2(address, start, 0)))
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: each was mapped, registered or reserved once, here. Waiting first lets work that uses them end.
        unsafe {
            let _ = cu!(cuCtxSynchronize());
            for span in &self.mapped {
                let _ = cu!(cuMemUnmap(span.address, span.bytes as usize));
            }
            for memory in &self.attached {
                let _ = cu!(cuMemHostUnregister(memory.as_ptr().cast()));
            }
            if let Some(arena) = self.arena {
                let _ = cu!(cuMemAddressFree(arena.address, arena.bytes as usize));
            }
        }
    }
}

/// A little device memory of our own, outside the arena. Its copies go past the stream, so no graph captures them.
pub struct Allocation {
    pub address: u64,
}

impl Allocation {
    pub fn holding(data: &[u8]) -> Result<Self> {
        // SAFETY: the pointer is to a live integer.
        let allocation = Self { address: output(|address| unsafe { cu!(cuMemAlloc_v2(address, data.len())) })? };
        allocation.write(0, data).map(|()| allocation)
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the driver reads no more than `data`, and the null stream always exists.
        unsafe {
            cu!(cuMemcpyHtoD_v2(self.address + offset, data.as_ptr().cast(), data.len()))?;
            cu!(cuStreamSynchronize(std::ptr::null_mut()))
        }
    }

    pub fn read_word(&self, offset: u64) -> Result<u64> {
        // SAFETY: the driver writes 8 bytes to a live integer.
        output(|word: *mut u64| unsafe { cu!(cuMemcpyDtoH_v2(word.cast(), self.address + offset, 8)) })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        let _ = unsafe { cu!(cuMemFree_v2(self.address)) };
    }
}
