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

/// Publishing has no fence, which would hold up each message until another core had given up its cache lines. So it
/// can miss a flag that is raised at that very moment, and the sleeper looks once more after this time.
const FIRST_SLEEP: Duration = Duration::from_millis(5);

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

    /// Set while the opposite end sleeps until this end's counter moves.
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
        self.counter(end).store(self.position, Release);
        if self.is_awaited(end).load(Relaxed) != 0 && self.is_awaited(end).swap(0, SeqCst) != 0 {
            let _ = futex::wake(self.is_awaited(end), futex::Flags::empty(), 1);
        }
    }

    fn await_move(&mut self, end: End, patience: Patience) -> Result<()> {
        let (counter, flag, mut has_slept) = (self.counter(end), self.is_awaited(end), false);
        spin_until(self.spin, || counter.load(Acquire) != self.other);
        while counter.load(Acquire) == self.other {
            let patient_for = patience()?;
            let is_flag_seen = flag.swap(1, SeqCst) == 1 && has_slept;
            let limit = patient_for.into_iter().chain((!is_flag_seen).then_some(FIRST_SLEEP)).min();
            let limit = limit.and_then(|limit| futex::Timespec::try_from(limit).ok());
            if counter.load(SeqCst) == self.other {
                // It sleeps on the flag, which the other end may lower without having moved.
                // A time-out, a signal and a lowered flag all just mean "look again".
                let _ = futex::wait(flag, futex::Flags::empty(), 1, limit.as_ref());
            }
            has_slept = true;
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Instant;

    #[test]
    fn a_sleeper_is_woken_after_publishing_that_brought_nothing() {
        const LOST: Duration = Duration::from_secs(20);
        let mut sender = Ring::create().unwrap();
        let mut receiver = Ring::open(HostMemory::open(sender.as_fd().try_clone_to_owned().unwrap()).unwrap());
        receiver.spin = Duration::ZERO;
        let (received, start) = (AtomicU32::new(0), Instant::now());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut byte = [0];
                while receiver.receive(&mut byte, &mut || Ok(Some(LOST))).is_ok() && byte != [1] {
                    received.fetch_add(1, SeqCst);
                }
            });
            for sent in (1..).take_while(|_| start.elapsed() < Duration::from_millis(300)) {
                (0..500).for_each(|_| sender.send(&[], &mut || Ok(None)).unwrap());
                sender.send(&[0], &mut || Ok(None)).unwrap();
                while received.load(SeqCst) < sent {
                    std::thread::yield_now();
                }
            }
            sender.send(&[1], &mut || Ok(None)).unwrap();
        });
        assert!(start.elapsed() < LOST);
    }
}
