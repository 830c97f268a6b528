//! The addresses of a request: a pattern where they are linear in the thread's number, and a list otherwise.

use super::patterns::Pattern;
use crate::base::Space;
use crate::device::Span;
use crate::emulator::code::MemoryOp;
use crate::emulator::lanes::{Lanes, Row, Threads, WARP, first, has, join, lanes_where, truth};
use std::rc::Rc;

#[derive(Clone, Copy)]
pub enum Addresses<'a> {
    /// From the start of the request's span.
    Linear(&'a Rc<Pattern>),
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
    /// From the lowest address to the end of the highest access. For a pattern, of its whole cube.
    pub span: Span,
    pub is_aligned: bool,
    /// In global memory, indexes the mappings.
    pub mapping: usize,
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
        Self {
            op,
            space,
            threads,
            addresses: Addresses::Listed(rows),
            span,
            is_aligned: any & (op.bytes - 1) == 0,
            mapping: 0,
        }
    }

    #[inline(always)]
    pub fn high(&self) -> u32 {
        (self.span.address >> 32) as u32
    }

    #[inline(always)]
    pub fn pattern(&self) -> Option<&'a Rc<Pattern>> {
        if let Addresses::Linear(pattern) = self.addresses { Some(pattern) } else { None }
    }

    /// The low words of one warp's addresses.
    #[inline(always)]
    pub fn low(&self, warp: usize) -> Row {
        match self.addresses {
            Addresses::Linear(pattern) => pattern.row(self.span.address as u32, warp),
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
        if let Some(pattern) = self.pattern().filter(|pattern| pattern.cube.is_full) {
            for &start in pattern.starts() {
                visit(Span { address: self.span.address + u64::from(start), bytes: pattern.length.into() });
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
