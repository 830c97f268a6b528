//! The 32 lanes of a warp, and values held across them.

use std::ops::{Deref, DerefMut};

pub const WARP: usize = 32;

/// A set of lanes, one bit each.
pub type Lanes = u32;

pub const ALL_LANES: Lanes = !0;

/// One 32-bit word for each lane. A 64-bit register is two rows, and a predicate is a row of 0 or `!0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct Row(pub [u32; WARP]);

impl Row {
    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; WARP])
    }

    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::default();
        for lane in 0..WARP {
            row[lane] = word(lane);
        }
        row
    }

    /// The lanes whose word passes `test`.
    #[inline(always)]
    pub fn select(&self, test: impl Fn(u32) -> bool) -> Lanes {
        lanes_where(|lane| test(self[lane]))
    }

    /// Takes the words of `from` in `lanes`, and keeps its own in the others.
    #[inline(always)]
    pub fn blend(&mut self, from: &Row, lanes: Lanes) {
        for lane in 0..WARP {
            let taken = truth(has(lanes, lane));
            self[lane] = (from[lane] & taken) | (self[lane] & !taken);
        }
    }
}

impl Deref for Row {
    type Target = [u32; WARP];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// How a row holds a predicate.
#[inline(always)]
pub fn truth(condition: bool) -> u32 {
    u32::from(condition).wrapping_neg()
}

#[inline(always)]
pub fn has(lanes: Lanes, lane: usize) -> bool {
    lanes & (1 << (lane % WARP)) != 0
}

#[inline(always)]
pub fn lanes_where(test: impl Fn(usize) -> bool) -> Lanes {
    let mut lanes = 0;
    for lane in 0..WARP {
        lanes |= truth(test(lane)) & (1 << lane);
    }
    lanes
}

/// The lowest lane of a set that is not empty.
#[inline(always)]
pub fn first(lanes: Lanes) -> usize {
    lanes.trailing_zeros() as usize % WARP
}

/// The lanes of a set, lowest first.
#[inline(always)]
pub fn each(mut lanes: Lanes) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| first(lanes))?;
        lanes &= lanes - 1;
        Some(lane)
    })
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The low and the high word.
#[inline(always)]
pub fn halves(bits: u64) -> [u32; 2] {
    [bits as u32, (bits >> 32) as u32]
}

/// Where a row is kept: among a function's registers, or, counting down from the top, among the kernel's constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub u32);

impl Slot {
    pub fn constant(index: usize) -> Self {
        Self(!(index as u32))
    }

    pub fn is_constant(self) -> bool {
        self.0.cast_signed() < 0
    }

    /// Its row, given a function's registers and the kernel's constants.
    #[inline(always)]
    pub fn row<'a>(self, registers: &'a [Row], constants: &'a [Row]) -> &'a Row {
        match registers.get(self.0 as usize) {
            Some(row) => row,
            None => &constants[!self.0 as usize],
        }
    }
}

/// The registers of the running function, as an instruction sees them.
pub struct Registers<'a> {
    pub rows: &'a mut [Row],
    pub constants: &'a [Row],
    /// The lanes that run the instruction.
    pub lanes: Lanes,
    /// Whether no other lane is alive, so that whole rows may be overwritten.
    pub alone: bool,
}

impl Registers<'_> {
    #[inline(always)]
    pub fn get(&self, slot: Slot) -> &Row {
        slot.row(self.rows, self.constants)
    }

    #[inline(always)]
    pub fn set(&mut self, slot: Slot, row: &Row) {
        let target = &mut self.rows[slot.0 as usize];
        if self.alone { *target = *row } else { target.blend(row, self.lanes) }
    }
}
