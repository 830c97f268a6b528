//! One bit for each byte of some memory, set where nothing has written that byte.

use std::ops::Range;

/// Memory that has no marks, such as the host's, counts as written.
pub struct Marks<'a>(pub &'a mut [u8]);

impl Marks<'_> {
    /// Room for the marks of so many bytes.
    pub fn size(bytes: usize) -> usize {
        bytes.div_ceil(16) * 2
    }

    /// The marks of an aligned access of at most 16 bytes, the first byte's lowest.
    #[inline(always)]
    pub fn get(&self, at: usize, bytes: u32) -> u16 {
        let pair = self.0.as_chunks().0.get(at / 16).map_or(0, |pair| u16::from_le_bytes(*pair));
        (pair >> (at % 16)) & low_bits(bytes)
    }

    #[inline(always)]
    pub fn put(&mut self, at: usize, bytes: u32, marks: u16) {
        if let Some(pair) = self.0.as_chunks_mut().0.get_mut(at / 16) {
            let others = u16::from_le_bytes(*pair) & !(low_bits(bytes) << (at % 16));
            *pair = (others | marks << (at % 16)).to_le_bytes();
        }
    }

    /// A quick look, which may answer true for marks just outside the range.
    #[inline(always)]
    pub fn any_near(&self, range: Range<usize>) -> bool {
        let near = self.0.get(range.start / 8..range.end.div_ceil(8)).unwrap_or_default();
        near.iter().fold(0, |any, marks| any | marks) != 0
    }

    pub fn first_in(&self, range: Range<usize>) -> Option<usize> {
        const STRIDE: usize = 4096;
        let pieces = range.clone().step_by(STRIDE).map(|start| start..range.end.min(start + STRIDE));
        pieces.filter(|piece| self.any_near(piece.clone())).flatten().find(|&at| self.get(at, 1) != 0)
    }

    #[inline(always)]
    pub fn fill(&mut self, range: Range<usize>, unwritten: bool) {
        let start = range.start.next_multiple_of(8).min(range.end);
        let end = (range.end & !7).max(start);
        for at in (range.start..start).chain(end..range.end) {
            self.put(at, 1, unwritten.into());
        }
        if let Some(whole) = self.0.get_mut(start / 8..end / 8) {
            whole.fill(if unwritten { !0 } else { 0 });
        }
    }
}

#[inline(always)]
pub fn low_bits(count: u32) -> u16 {
    ((1u32 << count) - 1) as u16
}
