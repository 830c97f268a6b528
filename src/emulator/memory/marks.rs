//! One bit for each byte of some memory, set where nothing has written that byte.

use crate::emulator::host::Bytes;
use crate::emulator::lanes::{Lanes, Row};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Memory that has no marks, such as the host's, counts as written.
#[derive(Clone, Copy, Default)]
pub struct Marks<'a> {
    pub bits: Bytes<'a>,
    /// Whether blocks on other threads may be changing the marks of neighbouring bytes.
    pub is_contended: bool,
}

impl<'a> Marks<'a> {
    #[inline(always)]
    pub fn private(bits: &'a mut [u8]) -> Self {
        Self { bits: Bytes::of_slice(bits), is_contended: false }
    }

    /// Room for the marks of so many bytes.
    pub fn size(bytes: usize) -> usize {
        bytes.div_ceil(16) * 2
    }

    /// The marks of an aligned access of at most 16 bytes, the first byte's lowest.
    #[inline(always)]
    pub fn get(self, at: usize, bytes: u32) -> u16 {
        let pair: u16 = if at / 16 * 2 + 2 <= self.bits.len() { self.bits.read(at / 16 * 2) } else { 0 };
        (pair >> (at % 16)) & low_bits(bytes)
    }

    /// The lanes whose aligned access, so far past `start`, has a marked byte.
    #[inline(always)]
    pub fn any_at(self, start: usize, offsets: &Row, bytes: u32) -> Lanes {
        if self.bits.len() < start / 16 * 2 + 2 {
            return 0;
        }
        let read = self.bits.part(start / 16 * 2, self.bits.len() - start / 16 * 2).gatherer::<u16>();
        offsets.plus(start as u32 % 16).select(
            #[inline(always)]
            |at| u32::from(read(at / 16 * 2)) >> (at % 16) & u32::from(low_bits(bytes)) != 0,
        )
    }

    /// Sets the marks of at most 8 bytes that do not cross a multiple of 8.
    #[inline(always)]
    pub fn put(self, at: usize, bytes: u32, marks: u16) {
        if at / 8 >= self.bits.len() {
            return;
        }
        let byte = self.bits.atomic(at / 8);
        let old = byte.load(Relaxed);
        match (old ^ (marks << (at % 8)) as u8) & (low_bits(bytes) << (at % 8)) as u8 {
            0 => {}
            changes if self.is_contended => _ = byte.fetch_xor(changes, Relaxed),
            changes => byte.store(old ^ changes, Relaxed),
        }
    }

    /// The bytes that hold the marks of a range, if there are any.
    #[inline(always)]
    pub fn near(self, range: Range<usize>) -> Bytes<'a> {
        let end = range.end.div_ceil(8).min(self.bits.len());
        let start = (range.start / 8).min(end);
        self.bits.part(start, end - start)
    }

    /// A quick look, which may answer true for marks just outside the range.
    #[inline(always)]
    pub fn any_near(self, range: Range<usize>) -> bool {
        let near = self.near(range);
        let (length, mut any) = (near.len(), 0);
        if length < 8 {
            return (0..length).any(|at| near.read::<u8>(at) != 0);
        }
        let mut at = 0;
        while at + 64 <= length && any == 0 {
            for word in near.read::<[u64; 8]>(at) {
                any |= word;
            }
            at += 64;
        }
        while at < length && any == 0 {
            any |= near.read::<u64>(at.min(length - 8));
            at += 8;
        }
        any != 0
    }

    pub fn first_in(self, range: Range<usize>) -> Option<usize> {
        const STRIDE: usize = 4096;
        let pieces = range.clone().step_by(STRIDE).map(|start| start..range.end.min(start + STRIDE));
        pieces.filter(|piece| self.any_near(piece.clone())).flatten().find(|&at| self.get(at, 1) != 0)
    }

    #[inline(always)]
    pub fn fill(self, range: Range<usize>, unwritten: bool) {
        let start = range.start.next_multiple_of(8).min(range.end);
        let (end, marks) = ((range.end & !7).max(start), if unwritten { !0 } else { 0 });
        if range.start < start {
            self.put(range.start, (start - range.start) as u32, marks);
        }
        if end < range.end {
            self.put(end, (range.end - end) as u32, marks);
        }
        match self.near(start..end) {
            _ if start == end => {}
            whole if whole.len() == 8 => whole.write(0, [marks as u8; 8]),
            whole => whole.fill(marks as u8),
        }
    }
}

#[inline(always)]
pub fn low_bits(count: u32) -> u16 {
    ((1u32 << count) - 1) as u16
}
