//! Bytes to and from the device. Large transfers go through two halves of pinned memory, one being filled by several
//! threads while the device copies the other.
#![allow(unsafe_code)]

use super::buffer::Buffer;
use super::link::STAGING_HALF as HALF;
use super::queue::{BOARD_PATIENCE, Queue, cut_off};
use super::work::{Effect, Use, Work};
use crate::base::Result;
use crate::device::{Action, Board, Span};
use rayon::prelude::*;
use std::sync::atomic::Ordering::Acquire;

/// Up to this size an upload travels with its command, and a download lands behind the board.
pub const SMALL: u64 = (Board::LANDING.end - Board::LANDING.start) as u64;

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

impl Mailbox {
    pub(super) fn open(queue: &mut Queue) -> Result<Self> {
        let board = queue.link.worker.board_memory();
        let start = queue.retrying(|queue| queue.link.worker.address_of(&board))?;
        let address = start + std::mem::offset_of!(Board, mailbox) as u64;
        let usage = Use::whole(&Buffer::foreign(Span { address, bytes: 16 }), Effect::Update);
        Ok(Self { address, ticket: queue.link.next_ticket(), usage })
    }

    pub(super) fn read(&self, board: &Board) -> Option<u64> {
        let [low, high] = board.mailbox.each_ref().map(|word| word.load(Acquire));
        let has_arrived = [low, high].iter().all(|word| word >> 32 == u64::from(self.ticket));
        has_arrived.then_some(high << 32 | low & 0xFFFF_FFFF)
    }

    /// Looks out for the scalar for a moment. If it comes, the next wait needs no round trip.
    pub(super) fn watch(&self, queue: &mut Queue) {
        if queue.link.worker.watch_board(BOARD_PATIENCE, |board| self.read(board).is_some()) {
            queue.note_result();
        }
    }
}

pub fn from_slice(data: &[u8]) -> impl Fn(u64, &mut [u8]) -> Result<()> + Sync {
    |at, piece| {
        piece.copy_from_slice(&data[at as usize..][..piece.len()]);
        Ok(())
    }
}

pub fn into_slice(data: &mut [u8]) -> impl FnMut(u64, &[u8]) -> Result<()> {
    |at, chunk| {
        let target = &mut data[at as usize..][..chunk.len()];
        if chunk.len() <= PIECE {
            target.copy_from_slice(chunk);
        } else {
            target.par_chunks_mut(PIECE).zip(chunk.par_chunks(PIECE)).for_each(|(to, from)| to.copy_from_slice(from));
        }
        Ok(())
    }
}

fn run(queue: &mut Queue, action: Action, usage: &Use) -> Result<()> {
    let uses = std::slice::from_ref(usage);
    queue.run(&mut Work::new(action, uses), uses)
}

pub(super) fn upload(queue: &mut Queue, target: &Use, fill: Fill) -> Result<()> {
    let Span { address, bytes } = target.span;
    if bytes <= SMALL {
        let mut data = vec![0; bytes as usize];
        fill(0, &mut data)?;
        return run(queue, Action::Write { to: address, data }, target);
    }
    let uploaded = (0..bytes).step_by(HALF as usize).try_for_each(|at| upload_chunk(queue, target, at, fill));
    if uploaded.is_err() && target.effect == Effect::Fresh {
        target.buffer.mark_lost("its upload was cut off");
    }
    uploaded
}

fn upload_chunk(queue: &mut Queue, target: &Use, at: u64, fill: Fill) -> Result<()> {
    queue.environment().interrupt.check()?;
    let (staging, bytes, users) = (queue.link.staging()?, HALF.min(target.span.bytes - at), queue.link.staging_users);
    let half = usize::from(users[1] < users[0]);
    let start = half as u64 * HALF;
    queue.await_step(users[half])?;
    // SAFETY: the last step that used this half is over, and only this queue issues others.
    let chunk = unsafe { staging.slice(start as usize, bytes as usize) };
    if chunk.len() <= PIECE {
        fill(at, chunk)?;
    } else {
        chunk.par_chunks_mut(PIECE).enumerate().try_for_each(|(n, piece)| fill(at + (n * PIECE) as u64, piece))?;
    }
    let from = queue.retrying(|queue| queue.link.worker.address_of(&staging))? + start;
    run(queue, Action::Copy { to: target.span.address + at, from, bytes }, target)?;
    queue.link.staging_users[half] = queue.last_id();
    Ok(())
}

pub(super) fn download(queue: &mut Queue, source: &Use, is_checked: bool, drain: Drain) -> Result<()> {
    let Span { address, bytes } = source.span;
    let (memory, base) = if bytes <= SMALL {
        (queue.link.worker.board_memory(), Board::LANDING.start as u64)
    } else {
        (queue.link.staging()?, 0)
    };
    let landing = |at: u64| (base + at % (2 * HALF), HALF.min(bytes - at));
    let request = |queue: &mut Queue, at: u64| {
        let (start, bytes) = landing(at);
        let (to, from) = (queue.retrying(|queue| queue.link.worker.address_of(&memory))? + start, address + at);
        let action = if is_checked { Action::Download { to, from, bytes } } else { Action::Copy { to, from, bytes } };
        run(queue, action, source).map(|()| queue.last_id())
    };
    let mut requested = if bytes > 0 { request(queue, 0)? } else { 0 };
    for at in (0..bytes).step_by(HALF as usize) {
        let (current, restarts) = (requested, queue.link.restarts);
        if at + HALF < bytes {
            queue.environment().interrupt.check()?;
            requested = request(queue, at + HALF)?;
            queue.await_step(current)?;
        } else {
            queue.settle()?;
        }
        if queue.link.restarts != restarts {
            return Err(cut_off());
        }
        let (start, length) = landing(at);
        // SAFETY: the copy into this range is over, and the one in flight goes to the other half.
        drain(at, unsafe { memory.slice(start as usize, length as usize) })?;
    }
    Ok(())
}

/// The runs of a buffer's bytes that an emulator knows to be unwritten.
pub(super) fn find_gaps(queue: &mut Queue, buffer: &Buffer) -> Result<Vec<Span>> {
    let (staging, mut gaps) = (queue.link.staging()?, Vec::new());
    for at in (0..buffer.bytes()).step_by(HALF as usize) {
        let part = Use::new(buffer, at, HALF.min(buffer.bytes() - at), Effect::Read);
        let to = queue.retrying(|queue| queue.link.worker.address_of(&staging))?;
        run(queue, Action::FindUnwritten { to, from: part.span, width: 1 }, &part)?;
        queue.settle()?;
        // SAFETY: all steps are over, and only this queue issues others.
        let mask = unsafe { staging.slice(0, part.span.bytes as usize) };
        if mask.contains(&1) {
            add_gaps(&mut gaps, part.span.address, 1, mask.iter().map(|byte| *byte != 0));
        }
    }
    Ok(gaps)
}

/// Adds the elements from `start` on that are unwritten, with neighbours joined.
pub(super) fn add_gaps(gaps: &mut Vec<Span>, start: u64, width: u64, are_unwritten: impl Iterator<Item = bool>) {
    for (_, address) in are_unwritten.zip((start..).step_by(width as usize)).filter(|(is_unwritten, _)| *is_unwritten) {
        match gaps.last_mut() {
            Some(last) if last.end() == address => last.bytes += width,
            _ => gaps.push(Span { address, bytes: width }),
        }
    }
}
