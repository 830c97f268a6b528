//! The 32 lanes of a warp, the threads of a block, and values held across them.

use super::host::high_bits;
use std::ops::{Deref, DerefMut};

pub const WARP: usize = 32;

/// The bits of a thread's number within its block: five for the lane, then five for the warp.
pub const THREAD_BITS: usize = 10;

/// A set of lanes, or of a block's warps, one bit each.
pub type Lanes = u32;

pub const ALL_LANES: Lanes = !0;

/// One 32-bit word for each lane. A 64-bit register is two rows, and a predicate is a row of 0 or `!0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C, align(64))]
pub struct Row(pub [u32; WARP]);

impl Row {
    #[inline(always)]
    pub const fn splat(word: u32) -> Self {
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

    /// For each lane, the sum of the steps for the bits that are set in its number.
    #[inline(always)]
    pub fn of_steps(steps: &[u32]) -> Self {
        let mut row = Self::default();
        for (bit, step) in steps[..5].iter().enumerate() {
            row = Self::from_fn(|lane| row[lane].wrapping_add(step & truth(lane >> bit & 1 != 0)));
        }
        row
    }

    #[inline(always)]
    pub fn plus(&self, word: u32) -> Self {
        Self::from_fn(|lane| self[lane].wrapping_add(word))
    }

    /// The lanes whose word passes `test`.
    #[inline(always)]
    pub fn select(&self, test: impl Fn(u32) -> bool) -> Lanes {
        lanes_where(
            #[inline(always)]
            |lane| test(self[lane]),
        )
    }

    /// Takes the words of `from` in `lanes`, and keeps its own in the others.
    #[inline(always)]
    pub fn blend(&mut self, from: &Row, lanes: Lanes) {
        *self = Self::from_fn(|lane| {
            let taken = truth(has(lanes, lane));
            (from[lane] & taken) | (self[lane] & !taken)
        });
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
    let mut bytes = [0; WARP];
    for (lane, byte) in bytes.iter_mut().enumerate() {
        *byte = truth(test(lane)) as u8;
    }
    high_bits(bytes)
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

/// A set of one block's threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Threads {
    /// By warp.
    lanes: Row,
    /// The warps that have any.
    warps: Lanes,
}

/// The threads whose numbers agree with `first` in all bits but the `free` ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cube {
    pub first: u32,
    pub free: u32,
    /// Whether the set that it was made for is all of it.
    pub is_full: bool,
}

impl Threads {
    #[inline(always)]
    pub fn new(lanes: Row) -> Self {
        Self { lanes, warps: lanes.select(|lanes| lanes != 0) }
    }

    /// The first `count` of a block.
    pub fn up_to(count: usize) -> Self {
        Self::new(Row::from_fn(|warp| !ALL_LANES.unbounded_shl(count.saturating_sub(warp * WARP) as u32)))
    }

    pub const fn of_warp(warp: usize, lanes: Lanes) -> Self {
        let mut row = Row::splat(0);
        row.0[warp % WARP] = lanes;
        Self { lanes: row, warps: ((lanes != 0) as u32) << (warp % WARP) }
    }

    pub fn only(thread: usize) -> Self {
        Self::of_warp(thread / WARP, 1 << (thread % WARP))
    }

    #[inline(always)]
    pub fn warps(&self) -> Lanes {
        self.warps
    }

    #[inline(always)]
    pub fn by_warp(&self) -> &Row {
        &self.lanes
    }

    #[inline(always)]
    pub fn lanes(&self, warp: usize) -> Lanes {
        self.lanes[warp % WARP]
    }

    /// Each warp that has any, with its lanes.
    #[inline(always)]
    pub fn parts(&self) -> impl Iterator<Item = (usize, Lanes)> {
        each(self.warps).map(|warp| (warp, self.lanes[warp]))
    }

    /// Their numbers, lowest first.
    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.parts().flat_map(|(warp, lanes)| each(lanes).map(move |lane| warp * WARP + lane))
    }

    #[inline(always)]
    pub fn first(&self) -> usize {
        first(self.warps) * WARP + first(self.lanes[first(self.warps)])
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.warps == 0
    }

    #[inline(always)]
    pub fn count(&self) -> u32 {
        self.parts().map(|(_, lanes)| lanes.count_ones()).sum()
    }

    #[inline(always)]
    pub fn has_whole_warps(&self) -> bool {
        self.lanes.select(|lanes| lanes == ALL_LANES) == self.warps
    }

    /// Those for which `test`, given their warp, has a bit set.
    #[inline(always)]
    pub fn filter(&self, mut test: impl FnMut(usize) -> Lanes) -> Self {
        let mut passed = Self::default();
        for (warp, lanes) in self.parts() {
            passed.lanes[warp] = lanes & test(warp);
            passed.warps |= u32::from(passed.lanes[warp] != 0) << warp;
        }
        passed
    }

    #[inline(always)]
    pub fn with(&self, other: &Self) -> Self {
        Self { lanes: Row::from_fn(|warp| self.lanes[warp] | other.lanes[warp]), warps: self.warps | other.warps }
    }

    #[inline(always)]
    pub fn without(&self, other: &Self) -> Self {
        Self::new(Row::from_fn(|warp| self.lanes[warp] & !other.lanes[warp]))
    }

    /// The smallest cube around a set that is not empty.
    #[inline(always)]
    pub fn cube(&self) -> Cube {
        const HAVING_BIT: [Lanes; 5] = [0xAAAA_AAAA, 0xCCCC_CCCC, 0xF0F0_F0F0, 0xFF00_FF00, 0xFFFF_0000];
        let lanes = self.lanes.iter().fold(0, |any, lanes| any | lanes);
        let mut free = 0;
        for (bit, having) in HAVING_BIT.into_iter().enumerate() {
            let varies = |set: Lanes| u32::from((set & having != 0) & (set & !having != 0));
            free |= varies(lanes) << bit | varies(self.warps) << (bit + 5);
        }
        let are_alike = self.lanes.select(|own| own == lanes) == self.warps;
        let is_full = are_alike && lanes.count_ones() * self.warps.count_ones() == 1 << free.count_ones();
        Cube { first: self.first() as u32 & !free, free, is_full }
    }
}

/// Where a row is kept: among a function's registers, or, counting down from the top, among the kernel's constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(pub u32);

impl Slot {
    pub fn constant(index: usize) -> Self {
        Self(!(index as u32))
    }

    #[inline(always)]
    pub fn is_constant(self) -> bool {
        self.0.cast_signed() < 0
    }

    /// Its register in a block's file, where the constants come first and its function's start at `base`.
    #[inline(always)]
    pub fn register(self, base: usize) -> usize {
        if self.is_constant() { !self.0 as usize } else { base + self.0 as usize }
    }
}
