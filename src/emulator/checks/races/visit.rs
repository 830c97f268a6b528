//! Compares one request with what the shadow remembers, and records it there.

use super::order::{BlockClock, History, Stamp};
use super::shadow::{Page, Plane};
use crate::base::{AccessKind, ErrorKind, Fault};
use crate::emulator::checks::places::Places;
use crate::emulator::code::{MemoryOp, Strength};
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, WARP, each, has};
use crate::emulator::run::{Request, Scene};

pub struct Visit<'a, 'scene> {
    pub scene: &'a mut Scene<'scene>,
    pub request: &'a Request<'a>,
    pub places: &'a Places,
    pub history: &'a mut History,
    pub clock: &'a mut BlockClock,
    pub stores: &'a Row,
    /// That of its lane 0.
    pub stamp: Stamp,
    /// Stamps below this come before all that the block does now.
    pub settled: Stamp,
    pub run_start: Stamp,
}

impl Visit<'_, '_> {
    /// A quick test for the usual case: an earlier access is settled, or this thread's own.
    #[inline(always)]
    fn is_harmless(&self, earlier: Stamp, lane: usize) -> bool {
        (earlier < self.settled) | ((earlier >= self.run_start) & (earlier as usize % WARP == lane))
    }

    #[inline(always)]
    fn is_ordered(&self, earlier: Stamp, lane: usize) -> bool {
        self.is_harmless(earlier, lane) || self.history.precedes(earlier, self.clock, self.scene.warp.index, lane)
    }

    #[inline(always)]
    pub fn page(&mut self, page: &mut Page, lanes: Lanes) {
        let MemoryOp { kind, strength, bytes, .. } = *self.request.op;
        if lanes == ALL_LANES && self.request.dense && strength == Strength::Plain && self.whole_row(page) {
            return;
        }
        for lane in each(lanes) {
            for cell in page.cells(self.request.low[lane], bytes) {
                match (kind, strength) {
                    (AccessKind::Load, Strength::Plain) => self.read(page, cell, lane),
                    (AccessKind::Store, Strength::Plain) => self.write(page, cell, lane),
                    _ => self.synchronise(page, cell, lane),
                }
            }
        }
    }

    /// Records a plain request with one cell for each lane, unless something there needs a closer look.
    #[inline(always)]
    fn whole_row(&mut self, page: &mut Page) -> bool {
        let cells = page.cells(self.request.low[0], self.request.op.bytes * WARP as u32);
        let is_quiet = |plane: Plane| match page.plane(plane).get(cells.clone()).and_then(<[_]>::as_array::<WARP>) {
            Some(stamps) => (0..WARP).fold(true, |all, lane| all & self.is_harmless(stamps[lane], lane)),
            None => true,
        };
        let is_load = self.request.op.kind == AccessKind::Load;
        let quiet = cells.len() == WARP
            && is_quiet(Plane::Write)
            && is_quiet(Plane::Strong)
            && is_quiet(Plane::Read)
            && (is_load || is_quiet(Plane::OtherRead));
        if quiet {
            let stamps = Row::from_fn(|lane| self.stamp + lane as u32);
            page.plane_mut(if is_load { Plane::Read } else { Plane::Write })[cells].copy_from_slice(&stamps.0);
        }
        quiet
    }

    #[inline(always)]
    fn read(&mut self, page: &mut Page, cell: usize, lane: usize) {
        let written = page.get(Plane::Write, cell);
        if written >= self.settled && self.history.event(written).agreed {
            // The thread reads a value that it has stored itself, whoever else has too.
            if has(self.stores[self.history.event(written).pc as usize % WARP], lane) {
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
            self.history.event(self.stamp).agreed = true;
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
        let MemoryOp { kind, strength, .. } = *self.request.op;
        let last = page.get(Plane::Strong, cell);
        if kind != AccessKind::Store && last >= self.settled {
            self.clock.acquire(self.scene.warp.index, lane, last + 1);
        }
        if strength != Strength::Volatile {
            self.require_order(page.get(Plane::Write, cell), lane);
        }
        if kind != AccessKind::Load {
            if strength == Strength::Atomic {
                self.require_order(page.get(Plane::Read, cell), lane);
                self.require_order(page.get(Plane::OtherRead, cell), lane);
            }
            page.plane_mut(Plane::Strong)[cell] = self.stamp + lane as u32;
        }
    }

    /// Whether `lane` stores what the access `earlier` has put there, or is about to.
    fn agrees_with(&mut self, earlier: Stamp, lane: usize) -> bool {
        let own = self.scene.stored_bytes(lane);
        if earlier >= self.stamp {
            return own == self.scene.stored_bytes(earlier as usize % WARP);
        }
        let mut there = [0; 16];
        let Request { space, op, .. } = *self.request;
        self.scene.peek(lane, space, self.request.address(lane), &mut there[..op.bytes as usize]);
        own == there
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
        let is_excused = match scene.kernel.code[other.pc as usize].memory().map(|op| op.strength) {
            Some(Strength::Volatile) => true,
            Some(Strength::Validating) => request.op.kind == AccessKind::Load,
            _ => false,
        };
        if !is_excused && scene.findings.is_new(ErrorKind::Race, [scene.group.pc, other.pc]) {
            let access = self.places.describe(scene, &request.op.origins, request.space, request.span_of(lane));
            let fault = scene.fault(ErrorKind::Race, lane);
            scene.findings.report(Fault { access: Some(access), other: Some(scene.witness(other)), ..fault });
        }
    }
}
