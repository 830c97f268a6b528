//! Compares one warp's request with what the shadow remembers, and records it there.

use super::Treatment;
use super::flags::Flag;
use super::order::{BlockClock, History, Order};
use super::page::{Page, Plane};
use super::pairs::{self, Distance, Side, Verdict};
use super::stamp::Stamp;
use crate::base::{AccessKind, Space};
use crate::emulator::checks::places::Places;
use crate::emulator::code::{MemoryOp, Pc, Strength};
use crate::emulator::lanes::{Lanes, Row, WARP, each, first, has, lanes_where};
use crate::emulator::run::{Actor, Scene, WarpRequest};

pub struct Visit<'a, 'scene> {
    pub scene: &'a mut Scene<'scene>,
    pub request: &'a WarpRequest<'a>,
    pub treatment: Treatment,
    /// It is a store that puts back what its lanes have read.
    pub is_idle: bool,
    /// Whether the kernel's soft accesses are all atomics for the whole device, which never race with each other.
    pub atomics_agree: bool,
    pub places: &'a Places,
    pub treatments: &'a [Treatment],
    pub history: &'a mut History,
    pub clock: &'a mut BlockClock,
    /// The block's files of who has run each store, and which of them are in use.
    pub stores: (&'a [Row], u32),
    /// That of its lane 0.
    pub stamp: Stamp,
    /// The bits of a stamp that hold the thread.
    pub thread_mask: u32,
    /// Stamps below this come before all that the block does now.
    pub settled: Stamp,
    /// Stamps from here on are this block's.
    pub run_start: Stamp,
    /// When all threads of the block last met, and when all lanes of this warp did.
    pub horizon: Stamp,
    pub all_met: Stamp,
}

impl Visit<'_, '_> {
    /// A quick test for the usual case: an earlier access is settled, this thread's own, or from before they last met.
    #[inline(always)]
    fn is_harmless(&self, earlier: Stamp, lane: usize) -> bool {
        let distance = (earlier ^ (self.stamp + lane as u32)) & self.thread_mask;
        let have_met = (earlier < self.horizon) | ((distance < WARP as u32) & (earlier < self.all_met));
        (earlier < self.settled) | ((earlier >= self.run_start) & ((distance == 0) | have_met))
    }

    #[inline(always)]
    fn is_ordered(&self, earlier: Stamp, lane: usize) -> bool {
        self.is_harmless(earlier, lane)
            || self.history.order(earlier, self.clock, self.request.thread(lane)) > Order::None
    }

    #[inline(always)]
    pub fn page(&mut self, page: &mut Page, lanes: Lanes) {
        let MemoryOp { kind, bytes, .. } = *self.request.op;
        let is_soft = self.treatment.is_soft() || self.is_idle;
        let left = match is_soft {
            false if self.request.dense && lanes == self.request.lanes && self.record_dense(page) => 0,
            false => {
                let mut left = 0;
                for cell in page.cells(0, bytes) {
                    left |= self.record_scattered(page, lanes & !left, cell);
                }
                left
            }
            true => lanes,
        };
        for lane in each(left) {
            for cell in page.cells(self.request.low[lane], bytes) {
                match (kind, is_soft) {
                    (AccessKind::Load, false) => self.read(page, cell, lane),
                    (AccessKind::Store, false) => self.write(page, cell, lane),
                    _ => self.soft(page, cell, lane),
                }
            }
        }
    }

    /// Records a plain request for neighbouring cells, unless something there needs a closer look.
    #[inline(always)]
    fn record_dense(&mut self, page: &mut Page) -> bool {
        let WarpRequest { op, span, lanes, .. } = *self.request;
        let cells = page.cells(span.address as u32, span.bytes as u32);
        let (leader, cells_per_lane) = (first(lanes) as u32, page.cells(0, op.bytes).len().trailing_zeros());
        let lane = |index: usize| leader + (index as u32 >> cells_per_lane);
        let is_load = op.kind == AccessKind::Load;
        for plane in &Plane::ALL[..if is_load { Plane::OtherRead as usize } else { Plane::ALL.len() }] {
            let (stamps, mut doubts) = (page.plane(*plane).get(cells.clone()).unwrap_or_default(), 0);
            for (index, &stamp) in stamps.iter().enumerate() {
                doubts |= u32::from(!self.is_harmless(stamp, lane(index) as usize));
            }
            if doubts != 0 {
                return false;
            }
        }
        let own = self.stamp;
        for (index, cell) in
            page.plane_mut(if is_load { Plane::Read } else { Plane::Write })[cells].iter_mut().enumerate()
        {
            *cell = own + lane(index);
        }
        true
    }

    /// Records the `nth` cell of each lane of a plain request. Returns the lanes that need a closer look.
    #[inline(always)]
    fn record_scattered(&mut self, page: &mut Page, lanes: Lanes, nth: usize) -> Lanes {
        let mut cells = Row::default();
        cells.blend(&Row::from_fn(|lane| (page.cells(self.request.low[lane], 0).start + nth) as u32), lanes);
        let (own, others): (_, &[_]) = match self.request.op.kind {
            AccessKind::Load => (Plane::Read, &Plane::ALL[..Plane::Read as usize]),
            _ => (Plane::Write, &Plane::ALL[Plane::SoftWrite as usize..]),
        };
        let mut left = 0;
        for stamps in others.iter().map(|&plane| page.plane(plane)).filter(|stamps| !stamps.is_empty()) {
            let earlier = Row::from_fn(|lane| stamps[cells[lane] as usize]);
            left |= lanes & lanes_where(|lane| !self.is_harmless(earlier[lane], lane));
        }
        // One lane at a time, since two may share a cell.
        let stamps = page.plane_mut(own);
        for lane in each(lanes & !left) {
            let cell = &mut stamps[cells[lane] as usize];
            if self.is_harmless(*cell, lane) { *cell = self.stamp + lane as u32 } else { left |= 1 << lane }
        }
        left
    }

    #[inline(always)]
    fn read(&mut self, page: &mut Page, cell: usize, lane: usize) {
        let written = page.get(Plane::Write, cell);
        if written >= self.settled && has(self.history.event(written).agreed, self.history.actor(written).thread / WARP)
        {
            // The thread reads a value that it has stored itself, whoever else has too.
            let (pc, (files, filed)) = (self.history.event(written).pc as usize, self.stores);
            if has(filed, pc) && has(files[pc % WARP][self.request.warp], lane) {
                return;
            }
        }
        self.require_order(page, cell, lane, &[Plane::Write, Plane::SoftWrite, Plane::OtherSoftWrite]);
        let plane = if self.is_ordered(page.get(Plane::Read, cell), lane) { Plane::Read } else { Plane::OtherRead };
        page.plane_mut(plane)[cell] = self.stamp + lane as u32;
    }

    #[inline(always)]
    fn write(&mut self, page: &mut Page, cell: usize, lane: usize) {
        let written = page.get(Plane::Write, cell);
        if !self.is_ordered(written, lane) && self.agrees_with(written, lane) {
            self.history.event(self.stamp).agreed |= 1 << self.request.warp;
            // A thread that has read back its own store would have seen the same value either way.
            for plane in [Plane::Read, Plane::OtherRead] {
                let read = page.get(plane, cell);
                if read > written && self.history.is_same_thread(read, written) {
                    page.plane_mut(plane)[cell] = 0;
                }
            }
        }
        self.require_order(page, cell, lane, &Plane::ALL);
        page.plane_mut(Plane::Write)[cell] = self.stamp + lane as u32;
    }

    #[inline(always)]
    fn soft(&mut self, page: &mut Page, cell: usize, lane: usize) {
        let kind = self.request.op.kind;
        let planes: &[Plane] = match (kind, self.atomics_agree) {
            (AccessKind::Load, true) => &[Plane::Write],
            (AccessKind::Load, false) => &Plane::ALL[..Plane::Read as usize],
            (_, true) => &[Plane::Write, Plane::Read, Plane::OtherRead],
            (_, false) => &Plane::ALL,
        };
        self.require_order(page, cell, lane, planes);
        if self.treatment == Treatment::Peek {
            self.require_order(page, cell, lane, &[Plane::SoftRead]);
        }
        let [own, other] = match kind {
            AccessKind::Load => [Plane::SoftRead, Plane::OtherSoftRead],
            _ => [Plane::SoftWrite, Plane::OtherSoftWrite],
        };
        let reads = kind != AccessKind::Store && self.treatment != Treatment::Blind;
        if reads {
            let writes = [Plane::SoftWrite, Plane::OtherSoftWrite].map(|plane| page.get(plane, cell));
            self.clock.heard = writes.into_iter().fold(self.clock.heard, Stamp::max);
        }
        // The earlier atomics come before one that returns what they made.
        let follows_all = reads && kind == AccessKind::Atomic;
        if follows_all && page.get(other, cell) != 0 {
            page.plane_mut(other)[cell] = 0;
        }
        let plane = if follows_all || self.is_harmless(page.get(own, cell), lane) { own } else { other };
        page.plane_mut(plane)[cell] = self.stamp + lane as u32;
    }

    /// Whether `lane` stores what the access `earlier` has put there, or is about to.
    fn agrees_with(&mut self, earlier: Stamp, lane: usize) -> bool {
        if earlier >= self.stamp & !self.thread_mask {
            let threads = [self.request.thread(lane), (earlier & self.thread_mask) as usize];
            self.scene.stored_bytes(threads[0]) == self.scene.stored_bytes(threads[1])
        } else {
            self.scene.stores_what_is_there(self.request, lane)
        }
    }

    #[inline(always)]
    fn require_order(&mut self, page: &Page, cell: usize, lane: usize, planes: &[Plane]) {
        for &plane in planes {
            let earlier = page.get(plane, cell);
            if !self.is_harmless(earlier, lane) {
                self.examine(earlier, plane, lane);
            }
        }
    }

    #[inline(never)]
    fn examine(&mut self, earlier: Stamp, plane: Plane, lane: usize) {
        let (request, kernel, other) = (self.request, self.scene.kernel, self.history.actor(earlier));
        let (thread, is_soft_write) = (request.thread(lane), matches!(plane, Plane::SoftWrite | Plane::OtherSoftWrite));
        let side = |pc: Pc, is_idle: bool| {
            let (instruction, treatment) = (&kernel.code[pc as usize], self.treatments[pc as usize]);
            let is_idle = is_idle && treatment == Treatment::WriteBack;
            Some(Side { op: instruction.memory()?, treatment, is_idle, in_library: instruction.in_library })
        };
        let (Some(first), Some(second)) = (side(other.pc, is_soft_write), side(self.scene.group.pc, self.is_idle))
        else {
            return;
        };
        let distance = match other {
            Actor { block, .. } if block != self.scene.block.number => Distance::Blocks,
            _ if other.thread / WARP != request.warp => Distance::Warps,
            _ => Distance::Lanes,
        };
        let Some(mut verdict) = pairs::judge(&first, &second, request.space, distance) else { return };
        match self.history.order(earlier, self.clock, thread) {
            Order::Unfenced if second.may_be_stale() => verdict = pairs::UNFENCED_READER,
            Order::Unfenced | Order::Before => return,
            Order::None if is_soft_write && first.op.strength != Strength::Plain && self.has_polled(earlier, lane) => {
                return;
            }
            Order::None
                if [&first, &second].iter().all(|side| side.op.kind == AccessKind::Store)
                    && self.agrees_with(earlier, lane) =>
            {
                verdict = pairs::SAME_VALUE;
            }
            // Thrust works in place on the strength of a block's loads being over once its flag shows their count.
            Order::None if earlier < self.clock.heard && first.is_library_load_for(&second, distance) => return,
            Order::None if earlier < self.clock.heard && verdict.is_unexplained() => {
                let was_published = self.history.flags.was_published(other.block as u32, other.thread, earlier);
                verdict =
                    Verdict { hint: if was_published { pairs::OTHER_FLAG } else { pairs::MISSING_FENCE }, ..verdict };
            }
            Order::None => {}
        }
        let own = self.scene.actor(thread);
        verdict.report(self.scene, self.places, own, Some(other), request.space, request.span_of(lane));
    }

    /// Whether a lane has polled this very word since the write `earlier`, and so comes after it.
    fn has_polled(&self, earlier: Stamp, lane: usize) -> bool {
        let block = (self.request.space == Space::Shared).then_some(self.scene.block.shared_owner().1 as u32);
        let flag = Flag { address: self.request.address(lane) & !3, block };
        self.clock.known(self.request.thread(lane)).has_seen(flag, earlier)
    }
}
