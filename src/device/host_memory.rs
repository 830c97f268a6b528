//! Host memory that both processes and the device can see.
#![allow(unsafe_code)]

use memmap2::MmapRaw;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Release};

/// A mapped anonymous file. It has no name, so it ends with its last holder.
pub struct HostMemory {
    file: File,
    map: MmapRaw,
}

/// What the device tells the host without being asked.
#[repr(C)]
pub struct Board {
    /// Every step up to this id has finished.
    pub finished: AtomicU64,
    /// Not zero while a fault awaits the next wait.
    pub faulted: AtomicU64,
    /// A kernel's scalar result: each word holds half of it, under a ticket in the upper 32 bits.
    pub mailbox: [AtomicU64; 2],
    /// For the guards' report of a fault.
    pub report: [AtomicU64; size_of::<crate::ptx::guard::Report>() / 8],
    /// Holds a GPU's stream while a timed sample is queued.
    pub gate: AtomicU32,
}

impl Board {
    /// The bytes behind it in which small downloads land.
    pub const LANDING: Range<usize> = {
        let start = size_of::<Self>().next_multiple_of(4096);
        start..start + (64 << 10)
    };

    /// Wipes it for a new device, whose first step follows `finished`.
    pub fn reset(&self, finished: u64) {
        self.report.iter().chain([&self.faulted]).for_each(|word| word.store(0, Release));
        self.finished.store(finished, Release);
    }
}

impl HostMemory {
    /// Zeroed memory, which takes up room only where it is touched.
    pub fn create(bytes: u64) -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create("rhai-cuda", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.set_len(bytes)?;
        Self::open(file.into())
    }

    pub fn open(descriptor: OwnedFd) -> io::Result<Self> {
        let file = File::from(descriptor);
        Ok(Self { map: MmapRaw::map_raw(&file)?, file })
    }

    pub fn bytes(&self) -> usize {
        self.map.len()
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    pub fn board(&self) -> &Board {
        assert!(self.bytes() >= size_of::<Board>());
        // SAFETY: the mapping is page-aligned and large enough, and any bits are valid atomics.
        unsafe { &*self.as_ptr().cast() }
    }

    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the mapping is page-aligned, and any bits are valid atomics.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.bytes() / 4) }
    }

    /// # Safety
    /// Nothing else, in any process or on the device, may touch this range while the slice lives.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn slice(&self, offset: usize, bytes: usize) -> &mut [u8] {
        assert!(offset.checked_add(bytes).is_some_and(|end| end <= self.bytes()));
        // SAFETY: in bounds by the assertion, and exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr().add(offset), bytes) }
    }
}

impl AsFd for HostMemory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
