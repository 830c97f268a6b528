//! Compares one warp's request with what the shadow remembers, and records it there.

use super::Treatment;
use super::order::{BlockClock, History, Stamp};
use super::shadow::{Page, Plane};
use crate::base::{AccessKind, ErrorKind, Fault, Space};
use crate::emulator::checks::places::Places;
use crate::emulator::code::MemoryOp;
use crate::emulator::lanes::{Lanes, Row, WARP, each, first, has, lanes_where};
use crate::emulator::run::{Scene, WarpRequest};

const MISSING_FENCE: &str = "if a lock, a flag or a counter is meant to order the two, is a __threadfence() missing before the first thread sets it?";

pub struct Visit<'a, 'scene> {
    pub scene: &'a mut Scene<'scene>,
    pub request: &'a WarpRequest<'a>,
    pub treatment: Treatment,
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
        self.is_harmless(earlier, lane) || self.history.precedes(earlier, self.clock, self.request.thread(lane))
    }

    #[inline(always)]
    pub fn page(&mut self, page: &mut Page, lanes: Lanes) {
        let MemoryOp { kind, bytes, .. } = *self.request.op;
        let is_strong = self.treatment.is_strong();
        let left = match is_strong {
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
                match (kind, is_strong) {
                    (AccessKind::Load, false) => self.read(page, cell, lane),
                    (AccessKind::Store, false) => self.write(page, cell, lane),
                    _ => self.synchronise(page, cell, lane),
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
        for plane in &[Plane::Write, Plane::Strong, Plane::Read, Plane::OtherRead][..if is_load { 3 } else { 4 }] {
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
            AccessKind::Load => (Plane::Read, &[Plane::Write, Plane::Strong]),
            _ => (Plane::Write, &[Plane::Strong, Plane::Read, Plane::OtherRead]),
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
        self.require_order(written, lane);
        self.require_order(page.get(Plane::Strong, cell), lane);
        let plane = if self.is_ordered(page.get(Plane::Read, cell), lane) { Plane::Read } else { Plane::OtherRead };
        page.plane_mut(plane)[cell] = self.stamp + lane as u32;
    }

    #[inline(always)]
    fn write(&mut self, page: &mut Page, cell: usize, lane: usize) {
        let written = page.get(Plane::Write, cell);
        let agrees = !self.is_ordered(written, lane) && self.agrees_with(written, lane);
        if agrees {
            self.history.event(self.stamp).agreed |= 1 << self.request.warp;
        } else {
            self.require_order(written, lane);
        }
        self.require_order(page.get(Plane::Strong, cell), lane);
        for plane in [Plane::Read, Plane::OtherRead] {
            let read = page.get(plane, cell);
            // A thread that has read back its own store would have seen the same value either way.
            if agrees && read > written && self.history.is_same_thread(read, written) {
                page.plane_mut(plane)[cell] = 0;
            } else {
                self.require_order(read, lane);
            }
        }
        page.plane_mut(Plane::Write)[cell] = self.stamp + lane as u32;
    }

    /// An atomic or volatile access.
    #[inline(always)]
    fn synchronise(&mut self, page: &mut Page, cell: usize, lane: usize) {
        let (kind, treatment, last) = (self.request.op.kind, self.treatment, page.get(Plane::Strong, cell));
        if kind != AccessKind::Store && treatment != Treatment::Blind && last >= self.settled {
            self.clock.acquire(self.request.thread(lane), last + 1);
        }
        if treatment != Treatment::Volatile {
            self.require_order(page.get(Plane::Write, cell), lane);
        }
        if kind != AccessKind::Load {
            if matches!(treatment, Treatment::Atomic | Treatment::Blind) {
                self.require_order(page.get(Plane::Read, cell), lane);
                self.require_order(page.get(Plane::OtherRead, cell), lane);
            }
            page.plane_mut(Plane::Strong)[cell] = self.stamp + lane as u32;
        }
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
    fn require_order(&mut self, earlier: Stamp, lane: usize) {
        if !self.is_ordered(earlier, lane) {
            self.report(earlier, lane);
        }
    }

    #[cold]
    fn report(&mut self, earlier: Stamp, lane: usize) {
        let (scene, request, other) = (&mut *self.scene, self.request, self.history.actor(earlier));
        let is_excused = match self.treatments[other.pc as usize] {
            Treatment::Volatile => true,
            Treatment::Validating => request.op.kind == AccessKind::Load,
            _ => false,
        };
        if !is_excused && scene.findings.is_new(ErrorKind::Race, [scene.group.pc, other.pc]) {
            let access = self.places.describe(scene, &request.op.origins, request.space, request.span_of(lane));
            let lacks_fence = request.space == Space::Global && earlier < self.clock.acquired(request.thread(lane));
            let detail = if lacks_fence { MISSING_FENCE } else { "" }.into();
            let fault = Fault { detail, ..scene.fault(ErrorKind::Race, request.thread(lane)) };
            scene.findings.report(Fault { access: Some(access), other: Some(scene.witness(other)), ..fault });
        }
    }
}
