//! The addresses of a request: a lattice where they are linear in the thread's number, and a list otherwise.

use super::compute::LONGEST_STEP;
use super::registers::steps;
use crate::base::Space;
use crate::device::Span;
use crate::emulator::code::MemoryOp;
use crate::emulator::lanes::{
    Cube, Lanes, Row, THREAD_BITS, Threads, WARP, each, first, has, join, lanes_where, truth,
};

/// Addresses that rise by a fixed step for each bit of the thread's number. They have 32 bits, and do not wrap.
#[derive(Clone, Copy, PartialEq)]
pub struct Lattice {
    pub start: u32,
    /// 0 for the bits that are the same in all threads of the cube.
    pub steps: [u32; 16],
    pub cube: Cube,
}

/// A lattice's accesses as pieces of one length.
#[derive(Clone, Copy)]
pub struct Pieces {
    length: u32,
    /// Their starts are the sums of any of these, which rise.
    strides: [u32; THREAD_BITS],
    count: usize,
    /// Whether no two threads can reach the same byte.
    pub is_injective: bool,
}

impl Lattice {
    /// With the distance from its first address to its last.
    #[inline(always)]
    pub fn new(samples: &Row, cube: Cube) -> Option<(Self, u32)> {
        let (all, mut start) = (steps(samples), samples[0]);
        let mut lattice = Self { start, steps: all, cube };
        let (mut extent, mut bits) = (0u32, 0);
        for (bit, step) in lattice.steps.iter_mut().enumerate() {
            *step &= truth(has(cube.free, bit));
            (extent, bits) = (extent.wrapping_add(*step), bits | *step);
        }
        for bit in each(cube.first) {
            start = start.wrapping_add(all[bit % 16]);
        }
        lattice.start = start;
        (bits < LONGEST_STEP).then_some((lattice, extent))
    }

    #[inline(always)]
    pub fn by_lane(&self) -> Row {
        Row::of_steps(&self.steps)
    }

    #[inline(always)]
    pub fn by_warp(&self) -> Row {
        Row::of_steps(&self.steps[5..])
    }

    #[inline(always)]
    pub fn row(&self, warp: usize) -> Row {
        self.by_lane().plus(self.start + self.by_warp()[warp])
    }

    /// Whether the 16 lanes of each half of a warp lie `step` apart.
    #[inline(always)]
    pub fn has_lane_step(&self, step: u32) -> bool {
        self.steps[..4] == [step, 2 * step, 4 * step, 8 * step]
    }

    #[inline(always)]
    pub fn pieces(&self, bytes: u32) -> Pieces {
        let mut pieces = Pieces { length: bytes, strides: [0; THREAD_BITS], count: 0, is_injective: true };
        for bit in each(self.cube.free) {
            match self.steps[bit % 16] {
                0 => pieces.is_injective = false,
                step if step == pieces.length => pieces.length *= 2,
                step => pieces.insert(step),
            }
        }
        while pieces.count > 0 && pieces.strides[0] == pieces.length {
            pieces.strides.copy_within(1.., 0);
            (pieces.count, pieces.length) = (pieces.count - 1, 2 * pieces.length);
        }
        pieces.is_injective &= pieces.are_apart(None);
        pieces
    }
}

impl Pieces {
    #[inline(always)]
    fn insert(&mut self, stride: u32) {
        let mut at = self.count;
        while at > 0 && self.strides[at - 1] > stride {
            self.strides[at] = self.strides[at - 1];
            at -= 1;
        }
        self.strides[at] = stride;
        self.count += 1;
    }

    /// True only if no two pieces overlap, nor any with a copy that lies `shift` further on.
    #[inline(always)]
    pub fn are_apart(&self, mut shift: Option<u32>) -> bool {
        let mut reach = u64::from(self.length);
        let mut clears = |stride: u32| {
            let is_clear = u64::from(stride) >= reach;
            reach += u64::from(stride);
            is_clear
        };
        self.strides[..self.count]
            .iter()
            .all(|&stride| shift.take_if(|shift| *shift < stride).is_none_or(&mut clears) && clears(stride))
            && shift.is_none_or(clears)
    }
}

#[derive(Clone, Copy)]
pub enum Addresses<'a> {
    Lattice(&'a Lattice),
    /// By warp. Lanes that take no part may hold anything.
    Listed(&'a [Row]),
}

/// What some threads of a block ask of one space, at addresses that share their high word.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub op: &'a MemoryOp,
    /// Never generic. Constant memory is part of global memory.
    pub space: Space,
    pub threads: &'a Threads,
    /// Their low words.
    pub addresses: Addresses<'a>,
    /// From the lowest address to the end of the highest access. For a lattice, of its whole cube.
    pub span: Span,
    pub is_aligned: bool,
}

impl<'a> Request<'a> {
    #[inline(always)]
    pub fn listed(op: &'a MemoryOp, space: Space, threads: &'a Threads, high: u32, rows: &'a [Row]) -> Self {
        let (mut lowest, mut highest, mut bits) = (Row::splat(u32::MAX), Row::default(), Row::default());
        for (warp, lanes) in threads.parts() {
            let row = &rows[warp];
            for lane in 0..WARP {
                let taken = truth(has(lanes, lane));
                lowest[lane] = lowest[lane].min(row[lane] | !taken);
                highest[lane] = highest[lane].max(row[lane] & taken);
                bits[lane] |= row[lane] & taken;
            }
        }
        let (mut low, mut top, mut any) = (u32::MAX, 0, 0);
        for lane in 0..WARP {
            (low, top, any) = (low.min(lowest[lane]), top.max(highest[lane]), any | bits[lane]);
        }
        let span = Span { address: join(low, high), bytes: u64::from(top - low) + u64::from(op.bytes) };
        Self { op, space, threads, addresses: Addresses::Listed(rows), span, is_aligned: any & (op.bytes - 1) == 0 }
    }

    #[inline(always)]
    pub fn high(&self) -> u32 {
        (self.span.address >> 32) as u32
    }

    /// The low words of one warp's addresses.
    #[inline(always)]
    pub fn low(&self, warp: usize) -> Row {
        match self.addresses {
            Addresses::Lattice(lattice) => lattice.row(warp),
            Addresses::Listed(rows) => rows[warp],
        }
    }

    /// One warp's share, for some of its lanes.
    #[inline(always)]
    pub fn part(&self, warp: usize, lanes: Lanes) -> WarpRequest<'a> {
        WarpRequest::new(self.op, self.space, warp, lanes, self.high(), &self.low(warp))
    }

    /// Calls `visit` with spans that together are exactly what it touches. They may overlap.
    #[inline(always)]
    pub fn for_each_span(&self, mut visit: impl FnMut(Span)) {
        if let Addresses::Lattice(lattice) = self.addresses
            && lattice.cube.is_full
        {
            let Pieces { length, strides, count, .. } = lattice.pieces(self.op.bytes);
            let mut address = self.span.address;
            for piece in 1..=1u32 << count {
                visit(Span { address, bytes: length.into() });
                // As in counting: the lowest clear bit is set, and those below it are cleared.
                let carries = (piece.trailing_zeros() as usize).min(THREAD_BITS - 1);
                address += u64::from(strides[carries]);
                address =
                    strides[..carries].iter().fold(address, |address, &stride| address.wrapping_sub(stride.into()));
            }
            return;
        }
        for (warp, lanes) in self.threads.parts() {
            let part = self.part(warp, lanes);
            let mut left = if part.dense { 1 << first(lanes) } else { lanes };
            while left != 0 {
                visit(if part.dense { part.span } else { part.span_of(first(left)) });
                left &= left - 1;
            }
        }
    }
}

/// What some lanes of one warp ask of one space, at addresses that share their high word.
#[derive(Clone)]
pub struct WarpRequest<'a> {
    pub op: &'a MemoryOp,
    pub space: Space,
    pub warp: usize,
    pub lanes: Lanes,
    pub high: u32,
    /// The low words of the addresses. Lanes that take no part hold one that another lane has.
    pub low: Row,
    /// From the lowest address to the end of the highest access.
    pub span: Span,
    /// Whether the lanes are neighbours, and their accesses follow one another without a gap.
    pub dense: bool,
}

impl<'a> WarpRequest<'a> {
    #[inline(always)]
    pub fn new(op: &'a MemoryOp, space: Space, warp: usize, lanes: Lanes, high: u32, addresses: &Row) -> Self {
        let leader = first(lanes);
        let mut low = Row::splat(addresses[leader]);
        low.blend(addresses, lanes);
        let (mut lowest, mut highest, mut gaps) = (u32::MAX, 0, 0);
        let start = addresses[leader].wrapping_sub(leader as u32 * op.bytes);
        for lane in 0..WARP {
            lowest = lowest.min(low[lane]);
            highest = highest.max(low[lane]);
            gaps |= (low[lane] ^ start.wrapping_add(lane as u32 * op.bytes)) & truth(has(lanes, lane));
        }
        let span = Span { address: join(lowest, high), bytes: u64::from(highest - lowest) + u64::from(op.bytes) };
        let dense = gaps == 0 && span.bytes == u64::from(lanes.count_ones() * op.bytes);
        Self { op, space, warp, lanes, high, low, span, dense }
    }

    /// A lane's number within the block.
    #[inline(always)]
    pub fn thread(&self, lane: usize) -> usize {
        self.warp * WARP + lane
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        join(self.low[lane % WARP], self.high)
    }

    #[inline(always)]
    pub fn span_of(&self, lane: usize) -> Span {
        Span { address: self.address(lane), bytes: self.op.bytes.into() }
    }

    pub fn misaligned(&self) -> Lanes {
        self.lanes & self.low.select(|address| address & (self.op.bytes - 1) != 0)
    }

    /// The lanes whose whole access lies in `span`.
    pub fn lanes_within(&self, span: Span) -> Lanes {
        let Some(last) = span.bytes.checked_sub(self.op.bytes.into()) else { return 0 };
        self.lanes & lanes_where(|lane| self.address(lane).wrapping_sub(span.address) <= last)
    }
}
