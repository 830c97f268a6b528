//! A one-way byte stream in shared memory. Each end spins briefly and then sleeps, so a busy pair makes no system calls
//! and an idle one uses no CPU.
#![allow(unsafe_code)]

use super::spin_until;
use crate::base::Result;
use crate::device::HostMemory;
use rustix::thread::futex;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::time::Duration;

/// Small enough that a full ring of small launches runs in a few milliseconds, which keeps Ctrl-C quick.
const CAPACITY: usize = 256 << 10;

/// Each counter and each flag has a cache line to itself.
const LINE_WORDS: usize = 32;
const HEADER: usize = 4 * LINE_WORDS * size_of::<u32>();

const SPIN: Duration = Duration::from_micros(400);

/// Asked before each sleep. It gives the longest that the sleep may last, or ends the wait with an error.
pub type Patience<'a> = &'a mut dyn FnMut() -> Result<Option<Duration>>;

/// One end. Each process uses a ring for either sending or receiving, from one thread at a time.
pub struct Ring {
    memory: HostMemory,
    /// The bytes that this end has moved, modulo 2³².
    position: u32,
    /// The other end's position when last read, which saves fetching its cache line for each message.
    other: u32,
    /// How long this end spins before it sleeps.
    pub spin: Duration,
}

#[derive(Clone, Copy)]
enum End {
    Sender,
    Receiver,
}

impl Ring {
    pub fn create() -> std::io::Result<Self> {
        HostMemory::create((HEADER + CAPACITY) as u64).map(Self::open)
    }

    pub fn open(memory: HostMemory) -> Self {
        Self { memory, position: 0, other: 0, spin: SPIN }
    }

    fn counter(&self, end: End) -> &AtomicU32 {
        &self.memory.words()[end as usize * LINE_WORDS]
    }

    /// Set while the opposite end sleeps on this end's counter.
    fn is_awaited(&self, end: End) -> &AtomicU32 {
        &self.memory.words()[(2 + end as usize) * LINE_WORDS]
    }

    pub fn send(&mut self, mut bytes: &[u8], patience: Patience) -> Result<()> {
        while !bytes.is_empty() {
            let room = CAPACITY - self.position.wrapping_sub(self.other) as usize;
            if room == 0 {
                self.publish(End::Sender);
                self.await_move(End::Receiver, patience)?;
                continue;
            }
            let piece = self.advance(room.min(bytes.len()));
            let (now, later) = bytes.split_at(piece.len());
            piece.copy_from_slice(now);
            bytes = later;
        }
        self.publish(End::Sender);
        Ok(())
    }

    pub fn receive(&mut self, mut bytes: &mut [u8], patience: Patience) -> Result<()> {
        while !bytes.is_empty() {
            let ready = self.other.wrapping_sub(self.position) as usize;
            if ready == 0 {
                self.publish(End::Receiver);
                self.await_move(End::Sender, patience)?;
                continue;
            }
            let piece = self.advance(ready.min(bytes.len()));
            let (now, later) = bytes.split_at_mut(piece.len());
            now.copy_from_slice(piece);
            bytes = later;
        }
        Ok(())
    }

    /// For the receiver: whether there is anything to receive without waiting.
    pub fn has_bytes(&mut self) -> bool {
        if self.other == self.position {
            self.publish(End::Receiver);
            self.other = self.counter(End::Sender).load(Acquire);
        }
        self.other != self.position
    }

    /// Moves past the next bytes, up to `most` of them or the end of the memory.
    fn advance(&mut self, most: usize) -> &mut [u8] {
        let offset = self.position as usize % CAPACITY;
        let length = most.min(CAPACITY - offset);
        self.position = self.position.wrapping_add(length as u32);
        // SAFETY: the other end leaves these bytes alone until this end publishes its new position.
        unsafe { self.memory.slice(HEADER + offset, length) }
    }

    fn publish(&self, end: End) {
        self.counter(end).store(self.position, SeqCst);
        if self.is_awaited(end).load(SeqCst) != 0 && self.is_awaited(end).swap(0, SeqCst) != 0 {
            let _ = futex::wake(self.counter(end), futex::Flags::empty(), 1);
        }
    }

    fn await_move(&mut self, end: End, patience: Patience) -> Result<()> {
        let counter = self.counter(end);
        spin_until(self.spin, || counter.load(Acquire) != self.other);
        while counter.load(Acquire) == self.other {
            let limit = patience()?.and_then(|limit| futex::Timespec::try_from(limit).ok());
            self.is_awaited(end).store(1, SeqCst);
            // A time-out, a signal and a changed counter all just mean "look again".
            let _ = futex::wait(counter, futex::Flags::empty(), self.other, limit.as_ref());
        }
        self.other = counter.load(Acquire);
        Ok(())
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.memory.as_fd()
    }
}
