//! Finds races: two threads' accesses to one place, of which one writes, with nothing to order them.
//!
//! Two atomics never race, nor does anything with a volatile access, nor do two stores of the same value.

mod order;
mod shadow;

use super::places::Places;
use super::seat;
use crate::base::{AccessKind, ErrorKind, Fault, Space};
use crate::device::{Launch, Span};
use crate::emulator::code::{Instruction, Kernel, MemoryOp, Scope, Strength};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, WARP, each, first, has};
use crate::emulator::run::{Arrival, Block, Meeting, Observer, Request, Scene};
use order::{BlockClock, History, Stamp};
use shadow::{PAGE_BITS, Page, Plane, Shadow};
use std::rc::Rc;

pub struct Races {
    places: Rc<Places>,
    /// The global memory that the kernel may write, if that is known. Reads of the rest cannot race.
    writable: Option<Vec<Span>>,
    history: History,
    clocks: Vec<BlockClock>,
    /// By seat and warp: the lanes that have run a store, filed under its address modulo 32.
    stores: Vec<Vec<Row>>,
    shadow: Shadow,
}

fn writable_spans(places: &Places, kernel: &Kernel) -> Option<Vec<Span>> {
    let writes = |op: &&MemoryOp| op.kind != AccessKind::Load && matches!(op.space, Space::Global | Space::Generic);
    let mut spans = vec![];
    for op in kernel.code.iter().filter_map(Instruction::memory).filter(writes) {
        let is_known = |space| places.are_known(&op.origins, space);
        (is_known(Space::Global) || op.space == Space::Generic && (is_known(Space::Shared) || is_known(Space::Local)))
            .then_some(())?;
        for place in places.meant(&op.origins, Space::Global) {
            spans.extend((!spans.contains(&place.span)).then_some(place.span));
        }
    }
    Some(spans)
}

impl Races {
    pub fn new(places: Rc<Places>, kernel: &Kernel, launch: &Launch) -> Self {
        let history = History::new(launch.block.volume().div_ceil(WARP as u64) as u32);
        let writable = writable_spans(&places, kernel);
        Self { places, writable, history, clocks: vec![], stores: vec![], shadow: Shadow::default() }
    }

    #[inline(always)]
    fn can_race(&self, Request { op, space, span, .. }: &Request) -> bool {
        let overlaps = |other: &Span| span.address < other.end() && other.address < span.end();
        match space {
            Space::Shared => true,
            Space::Global if op.kind != AccessKind::Load => true,
            Space::Global => {
                op.space != Space::Const && self.writable.as_ref().is_none_or(|spans| spans.iter().any(overlaps))
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn check(&mut self, scene: &mut Scene, request: &Request) {
        if self.history.is_full() {
            self.history.forget(&mut self.clocks);
            self.shadow = Shadow::default();
        }
        let (seat, warp, pc) = (scene.block.seat, scene.warp.index, scene.group.pc);
        let (clock, stores) = (&mut self.clocks[seat], &mut self.stores[seat][warp]);
        if request.op.kind == AccessKind::Store {
            stores[pc as usize % WARP] |= request.lanes;
        }
        let stamp = self.history.record(clock, warp, pc, request.op.strength != Strength::Plain);
        // Each seat's shared memory has pages of its own, above those of global memory.
        let (settled, high) = match request.space {
            Space::Shared => (clock.horizon, !(seat as u32)),
            _ => (1, request.high),
        };
        let run_start = self.history.run_start;
        let (places, history) = (&*self.places, &mut self.history);
        let mut visit = Visit { scene, request, places, history, clock, stores, stamp, settled, run_start };
        let mut lanes = request.lanes;
        while lanes != 0 {
            let number = request.low[first(lanes)] >> PAGE_BITS;
            let part = lanes & request.low.select(|address| address >> PAGE_BITS == number);
            visit.page(self.shadow.page(u64::from(high) << 32 | u64::from(number), request.op.bytes), part);
            lanes &= !part;
        }
    }
}

/// One request's look at the shadow.
struct Visit<'a, 'scene> {
    scene: &'a mut Scene<'scene>,
    request: &'a Request<'a>,
    places: &'a Places,
    history: &'a mut History,
    clock: &'a mut BlockClock,
    stores: &'a Row,
    /// That of its lane 0.
    stamp: Stamp,
    /// Stamps below this come before all that the block does now.
    settled: Stamp,
    run_start: Stamp,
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
    fn page(&mut self, page: &mut Page, lanes: Lanes) {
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
            if !(agrees && self.is_same_thread(read, written)) {
                self.require_order(read, lane);
            } else {
                page.plane_mut(plane)[cell] = 0;
            }
        }
        page.plane_mut(Plane::Write)[cell] = self.stamp + lane as u32;
    }

    fn is_same_thread(&self, read: Stamp, written: Stamp) -> bool {
        let thread = |stamp| {
            let actor = self.history.actor(stamp);
            (actor.block, actor.warp, actor.lane)
        };
        read > written && thread(read) == thread(written)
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

impl Observer for Races {
    fn block_starts(&mut self, block: &Block) {
        self.history.start(seat(&mut self.clocks, block), block.number);
        let stores = seat(&mut self.stores, block);
        stores.clear();
        stores.resize(block.warps(), Row::default());
    }

    fn request(&mut self, scene: &mut Scene, request: &Request) {
        if self.can_race(request) {
            vectorized(
                #[inline(always)]
                || self.check(scene, request),
            );
        }
    }

    /// PTX promises order only for `__syncwarp`, but the hardware gives it to shuffles and votes, and code relies on it.
    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        self.history.meet(&mut self.clocks[scene.block.seat], scene.warp.index, meeting.lanes);
    }

    fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {
        self.history.open_barrier(&mut self.clocks[scene.block.seat], scene.block, arrivals);
    }

    fn fence(&mut self, scene: &mut Scene, lanes: Lanes, scope: Scope) {
        self.history.release(&mut self.clocks[scene.block.seat], scene.warp.index, lanes, scope);
    }
}
