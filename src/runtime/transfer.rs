//! Bytes to and from the device. Large transfers go through two halves of pinned memory, one being filled by several
//! threads while the device copies the other.
#![allow(unsafe_code)]

use super::command::Command;
use super::memory::Origin;
use super::stream::{BOARD_PATIENCE, Stream};
use super::{Buffer, Role, Runtime, State, Use};
use crate::base::{Error, ErrorKind, Result};
use crate::device::{Action, Board, HostMemory, Span};
use rayon::prelude::*;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

/// Up to this size an upload travels with its command, and a download lands behind the board.
const SMALL: u64 = 64 << 10;
const BOARD_SPACE: usize = size_of::<Board>().next_multiple_of(4096);

const HALF: u64 = 16 << 20;

/// What one thread fills at a time. Every element size divides it.
const PIECE: usize = 512 << 10;

/// Writes the bytes from the given offset on.
pub type Fill<'a> = &'a (dyn Fn(u64, &mut [u8]) -> Result<()> + Sync);

/// Takes the bytes from the given offset on, in order.
pub type Drain<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

/// Where a kernel leaves a scalar for the host: two words, each `ticket << 32 | half`, the low half first.
pub struct Mailbox {
    pub address: u64,
    pub ticket: u32,
    /// For the launch's list of uses.
    pub usage: Use,
}

impl Runtime {
    pub fn upload(&self, to: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.upload_with(to, offset, data.len() as u64, &|at, piece| {
            piece.copy_from_slice(&data[at as usize..][..piece.len()]);
            Ok(())
        })
    }

    /// `fill` is called from several threads, and must not use the runtime.
    pub fn upload_with(&self, to: &Buffer, offset: u64, bytes: u64, fill: Fill) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let (mut state, target) = (self.state.lock(), Use::overwriting(to, offset, bytes));
        let Some(recorder) = &mut state.recorder else { return state.upload(target, fill) };
        // A recording cannot hold host memory, so it copies from a constant on the device.
        recorder.involves_host |= bytes > SMALL && recorder.is_timed;
        let constant = state.allocate(bytes)?;
        state.upload(Use::whole(&constant, Role::Fresh), fill)?;
        state.copy(target, Use::whole(&constant, Role::Read))
    }

    /// Waits, and raises any fault.
    pub fn download(&self, from: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        self.download_with(from, offset, data.len() as u64, &mut |at, chunk| {
            let target = &mut data[at as usize..][..chunk.len()];
            if chunk.len() <= PIECE {
                target.copy_from_slice(chunk);
            } else {
                target
                    .par_chunks_mut(PIECE)
                    .zip(chunk.par_chunks(PIECE))
                    .for_each(|(to, from)| to.copy_from_slice(from));
            }
            Ok(())
        })
    }

    /// `drain` must not use the runtime. If this fails, what it was given is not to be trusted.
    pub fn download_with(&self, from: &Buffer, offset: u64, bytes: u64, drain: Drain) -> Result<()> {
        let (mut state, source) = (self.state.lock(), Use::reading(from, offset, bytes));
        state.note_read_back()?;
        state.mirror_buffer(from)?;
        if from.loss().is_none() {
            state.stream.download(&source, true, drain)?;
        }
        state.stream.wait()?;
        from.check_not_lost()
    }

    /// The scalar that `launch`'s kernel leaves in the mailbox. It waits as a download does, in half the time.
    pub fn read_scalar(&self, launch: impl FnOnce(&Mailbox) -> Result<()>) -> Result<u64> {
        let mailbox = {
            let mut state = self.state.lock();
            state.note_read_back()?;
            state.stream.mailbox()?
        };
        let launched = launch(&mailbox);
        let stream = &mut self.state.lock().stream;
        let read = |board: &Board| {
            let [low, high] = board.mailbox.each_ref().map(|word| word.load(Acquire));
            [low, high]
                .iter()
                .all(|word| word >> 32 == u64::from(mailbox.ticket))
                .then_some(high << 32 | low & 0xFFFF_FFFF)
        };
        if launched.is_ok() && stream.worker.watch_board(BOARD_PATIENCE, |board| read(board).is_some()) {
            stream.wait_after_result()?;
        } else {
            // A fault that lost the input explains more than the loss does.
            if launched.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Lost) {
                stream.wait()?;
            }
            launched?;
        }
        read(stream.worker.board()).ok_or_else(|| Error::new(ErrorKind::Lost, "the device returned no result"))
    }
}

impl State {
    fn upload(&mut self, target: Use, fill: Fill) -> Result<()> {
        if target.role == Role::Update {
            target.buffer.check_not_lost()?;
        }
        self.mirror_buffer(&target.buffer)?;
        self.snapshot(std::slice::from_ref(&target))?;
        self.stream.upload(&target, fill)
    }
}

impl Stream {
    fn mailbox(&mut self) -> Result<Mailbox> {
        let board = self.worker.board_memory();
        let address =
            self.retrying(|stream| stream.worker.address_of(&board))? + std::mem::offset_of!(Board, mailbox) as u64;
        self.ticket = self.ticket.checked_add(1).unwrap_or(1);
        let buffer = Buffer::new(Span { address, bytes: 16 }, Origin::Elsewhere);
        Ok(Mailbox { address, ticket: self.ticket, usage: Use::whole(&buffer, Role::Update) })
    }

    fn staging(&mut self) -> Result<Arc<HostMemory>> {
        if self.staging.is_none() {
            let memory = HostMemory::create(2 * HALF).map_err(|cause| {
                Error::new(ErrorKind::OutOfMemory, format!("no host memory for a transfer: {cause}"))
            })?;
            self.staging = Some(Arc::new(memory));
        }
        Ok(self.staging.clone().expect("it was just made"))
    }

    fn run_with(&mut self, action: Action, usage: &Use) -> Result<()> {
        let (mut command, uses) = (Command::new(action), std::slice::from_ref(usage));
        command.take_on(uses)?;
        self.run(command, uses)
    }

    pub fn upload(&mut self, target: &Use, fill: Fill) -> Result<()> {
        let Span { address, bytes } = target.span;
        if bytes <= SMALL {
            let mut data = vec![0; bytes as usize];
            fill(0, &mut data)?;
            return self.run_with(Action::Write { to: address, data }, target);
        }
        let uploaded = (0..bytes).step_by(HALF as usize).try_for_each(|at| self.upload_chunk(target, at, fill));
        if uploaded.is_err() && target.role == Role::Fresh {
            target.buffer.mark_lost("its upload was cut off");
        }
        uploaded
    }

    fn upload_chunk(&mut self, target: &Use, at: u64, fill: Fill) -> Result<()> {
        self.environment.interrupt.check()?;
        let (staging, bytes) = (self.staging()?, HALF.min(target.span.bytes - at));
        let half = usize::from(self.staging_users[1] < self.staging_users[0]);
        let start = half as u64 * HALF;
        self.await_step(self.staging_users[half])?;
        // SAFETY: the last step that used this half is over, and only this stream queues others.
        let chunk = unsafe { staging.slice(start as usize, bytes as usize) };
        if chunk.len() <= PIECE {
            fill(at, chunk)?;
        } else {
            chunk.par_chunks_mut(PIECE).enumerate().try_for_each(|(n, piece)| fill(at + (n * PIECE) as u64, piece))?;
        }
        let from = self.retrying(|stream| stream.worker.address_of(&staging))? + start;
        self.run_with(Action::Copy { to: target.span.address + at, from, bytes }, target)?;
        self.staging_users[half] = self.last_id;
        Ok(())
    }

    /// Where `checked`, the emulator reports unwritten bytes at the next wait.
    pub fn download(&mut self, source: &Use, checked: bool, drain: Drain) -> Result<()> {
        let Span { address, bytes } = source.span;
        let is_small = bytes <= SMALL;
        let (memory, base) =
            if is_small { (self.worker.board_memory(), BOARD_SPACE as u64) } else { (self.staging()?, 0) };
        let landing = |at: u64| (base + at % (2 * HALF), HALF.min(bytes - at));
        let request = |stream: &mut Self, at: u64| {
            let (start, bytes) = landing(at);
            let (to, from) = (stream.retrying(|stream| stream.worker.address_of(&memory))? + start, address + at);
            let action = if checked { Action::Download { to, from, bytes } } else { Action::Copy { to, from, bytes } };
            stream.run_with(action, source).map(|()| stream.last_id)
        };
        let mut requested = if bytes > 0 { request(self, 0)? } else { 0 };
        for at in (0..bytes).step_by(HALF as usize) {
            let (current, restarts) = (requested, self.restarts);
            if at + HALF < bytes {
                self.environment.interrupt.check()?;
                requested = request(self, at + HALF)?;
                self.await_step(current)?;
            } else {
                self.settle()?;
            }
            if self.restarts != restarts {
                return self.wait();
            }
            let (start, length) = landing(at);
            // SAFETY: the copy into this range is over, and the one in flight goes to the other half.
            drain(at, unsafe { memory.slice(start as usize, length as usize) })?;
        }
        Ok(())
    }
}
