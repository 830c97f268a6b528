//! Carries out a request that has passed its checks.

use super::Request;
use crate::base::Space;
use crate::emulator::code::MemoryOp;
use crate::emulator::lanes::{ALL_LANES, Lanes, Registers, Row, Slot, each, halves, join};

/// Moves data between memory and registers. Each method returns whether it changed memory.
pub struct Transfer<'a, 'r> {
    pub request: &'a Request<'a>,
    pub bytes: &'a mut [u8],
    pub offsets: Row,
    pub registers: &'a mut Registers<'r>,
}

impl Transfer<'_, '_> {
    #[inline(always)]
    fn is_one_row(&self) -> bool {
        let Request { dense, lanes, op, space, .. } = self.request;
        *dense && *lanes == ALL_LANES && op.bytes == 4 && op.element == 4 && *space != Space::Local
    }

    /// In local memory, one address is a different place for each lane.
    #[inline(always)]
    fn is_broadcast(&self) -> bool {
        self.request.span.bytes == u64::from(self.request.op.bytes) && self.request.space != Space::Local
    }

    #[inline(always)]
    pub fn load(&mut self, results: &[Slot]) -> bool {
        let width = self.request.op.element.min(4) as usize;
        for (index, &slot) in results.iter().enumerate() {
            let bytes = &self.bytes[index * width..];
            let row = match width {
                _ if self.is_one_row() => Row(bytemuck::pod_read_unaligned(&bytes[..size_of::<Row>()])),
                4 if self.is_broadcast() => Row::splat(bytemuck::pod_read_unaligned(&bytes[..4])),
                4 => gather::<4>(bytes, &self.offsets),
                2 => gather::<2>(bytes, &self.offsets),
                _ => gather::<1>(bytes, &self.offsets),
            };
            self.registers.set(slot, &row);
        }
        false
    }

    #[inline(always)]
    pub fn store(&mut self, data: &[Slot]) -> bool {
        let (lanes, element) = (self.request.lanes, self.request.op.element as usize);
        if self.is_one_row() {
            self.bytes[..size_of::<Row>()].copy_from_slice(bytemuck::bytes_of(&self.registers.get(data[0]).0));
            return true;
        }
        for (index, slots) in data.chunks(element.div_ceil(4)).enumerate() {
            let bytes = &mut self.bytes[index * element..];
            let (low, high) = (self.registers.get(slots[0]), self.registers.get(slots[slots.len() - 1]));
            match element {
                // In one piece, since the host may be watching this word.
                8 => scatter(bytes, &self.offsets, lanes, |lane| join(low[lane], high[lane]).to_le_bytes()),
                4 => scatter(bytes, &self.offsets, lanes, |lane| low[lane].to_le_bytes()),
                2 => scatter(bytes, &self.offsets, lanes, |lane| (low[lane] as u16).to_le_bytes()),
                _ => scatter(bytes, &self.offsets, lanes, |lane| [low[lane] as u8]),
            }
        }
        true
    }

    /// `operands` holds four rows for each element, and `results` two.
    pub fn update(&mut self, operands: &[Slot], results: &[Slot]) -> bool {
        let MemoryOp { update: Some(update), element, .. } = self.request.op else { return false };
        let (element, mut changed) = (*element as usize, false);
        for (index, operands) in operands.as_chunks::<4>().0.iter().enumerate() {
            let [b_low, b_high, c_low, c_high] = operands.map(|slot| self.registers.get(slot));
            let [mut low, mut high] = [Row::default(); 2];
            for lane in each(self.request.lanes) {
                let place = &mut self.bytes[self.offsets[lane] as usize + index * element..];
                let new = |old| update(old, join(b_low[lane], b_high[lane]), join(c_low[lane], c_high[lane]));
                let (old, differs) = match element {
                    8 => replace::<8>(place, new),
                    4 => replace::<4>(place, new),
                    _ => replace::<2>(place, new),
                };
                [low[lane], high[lane]] = halves(old);
                changed |= differs;
            }
            for (&slot, row) in results.iter().skip(2 * index).zip([&low, &high]) {
                self.registers.set(slot, row);
            }
        }
        changed
    }
}

#[inline(always)]
fn gather<const BYTES: usize>(bytes: &[u8], offsets: &Row) -> Row {
    let elements = bytes.as_chunks::<BYTES>().0;
    // Every index is in range. Saying so in this way spares a branch for each lane.
    let Some(last) = elements.len().checked_sub(1) else { return Row::default() };
    Row::from_fn(|lane| {
        let mut word = [0; 4];
        word[..BYTES].copy_from_slice(&elements[(offsets[lane] as usize / BYTES).min(last)]);
        u32::from_le_bytes(word)
    })
}

#[inline(always)]
fn scatter<const BYTES: usize>(bytes: &mut [u8], offsets: &Row, lanes: Lanes, value: impl Fn(usize) -> [u8; BYTES]) {
    let elements = bytes.as_chunks_mut::<BYTES>().0;
    each(lanes).for_each(|lane| elements[offsets[lane] as usize / BYTES] = value(lane));
}

/// Returns the old value, and whether the new one differs.
fn replace<const BYTES: usize>(place: &mut [u8], new: impl Fn(u64) -> u64) -> (u64, bool) {
    let mut old = [0; 8];
    old[..BYTES].copy_from_slice(&place[..BYTES]);
    let new = new(u64::from_le_bytes(old)).to_le_bytes();
    place[..BYTES].copy_from_slice(&new[..BYTES]);
    (u64::from_le_bytes(old), new[..BYTES] != old[..BYTES])
}
