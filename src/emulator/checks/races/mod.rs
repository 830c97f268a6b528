//! Finds races: two threads' accesses to one place, of which one writes, with nothing to order them.
//!
//! Two atomics never race, nor does anything with a volatile access, nor do two stores of the same value.

mod order;
mod shadow;
mod visit;

use super::places::Places;
use super::seat;
use crate::base::{AccessKind, Space};
use crate::device::{Launch, Span};
use crate::emulator::code::{Instruction, Kernel, MemoryOp, Scope, Strength, Treatment};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Lanes, Row, WARP, each, first, join};
use crate::emulator::run::{Arrival, Block, Meeting, Observer, Request, Scene};
use order::{BlockClock, History, Stamp};
use shadow::{PAGE_BITS, Page, Plane, Shadow};
use std::rc::Rc;
use visit::Visit;

pub struct Races {
    places: Rc<Places>,
    /// The global memory that the kernel may write, if that is known. Reads of the rest cannot race.
    writable: Option<Vec<Span>>,
    history: History,
    clocks: Vec<BlockClock>,
    seats: Vec<Seat>,
    shadow: Shadow,
}

#[derive(Default)]
struct Seat {
    /// By warp: the lanes that have run a store, filed under its address modulo 32.
    stores: Vec<Row>,
    last_shared_write: Stamp,
    /// Reads of shared memory since a barrier, while nothing has written it. Usually the next barrier comes first, as
    /// in a tiled matmul, and they never have to enter the shadow.
    deferred: Vec<DeferredRead>,
}

struct DeferredRead {
    addresses: Row,
    lanes: Lanes,
    bytes: u32,
    stamp: Stamp,
}

const MOST_DEFERRED: usize = 4096;

/// Each seat's shared memory has pages of its own, above those of global memory.
fn shared_high(seat: usize) -> u32 {
    !(seat as u32)
}

/// Calls `visit` with each page that `lanes` touch, and those of them that touch it.
#[inline(always)]
fn for_each_page(
    shadow: &mut Shadow,
    high: u32,
    low: &Row,
    mut lanes: Lanes,
    bytes: u32,
    mut visit: impl FnMut(&mut Page, Lanes),
) {
    while lanes != 0 {
        let number = low[first(lanes)] >> PAGE_BITS;
        let part = lanes & low.select(|address| address >> PAGE_BITS == number);
        visit(shadow.page(join(number, high), bytes), part);
        lanes &= !part;
    }
}

fn writable_spans(places: &Places, kernel: &Kernel) -> Option<Vec<Span>> {
    let writes = |op: &&MemoryOp| op.kind != AccessKind::Load && matches!(op.space, Space::Global | Space::Generic);
    let mut spans = vec![];
    for op in kernel.code.iter().filter_map(Instruction::memory).filter(writes) {
        let is_known = |space| places.are_known(&op.origins, space);
        let is_elsewhere = || op.space == Space::Generic && (is_known(Space::Shared) || is_known(Space::Local));
        if !is_known(Space::Global) && !is_elsewhere() {
            return None;
        }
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
        Self { places, writable, history, clocks: vec![], seats: vec![], shadow: Shadow::default() }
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

    fn check(&mut self, scene: &mut Scene, request: &Request) {
        vectorized(
            #[inline(always)]
            || self.compare_and_record(scene, request),
        );
    }

    #[inline(always)]
    fn compare_and_record(&mut self, scene: &mut Scene, request: &Request) {
        if self.history.is_full() {
            self.history.forget(&mut self.clocks);
            self.shadow = Shadow::default();
            self.seats.iter_mut().for_each(|seat| seat.deferred.clear());
            self.seats.iter_mut().for_each(|seat| seat.last_shared_write = 0);
        }
        let (&Request { op, space, lanes, .. }, seat, warp) = (request, scene.block.seat, scene.warp.index);
        let (horizon, state) = (self.clocks[seat].horizon, &mut self.seats[seat]);
        let stamp = self.history.record(&self.clocks[seat], warp, scene.group.pc, op.strength != Strength::Plain);
        if op.kind == AccessKind::Store {
            state.stores[warp][scene.group.pc as usize % WARP] |= lanes;
        }
        if space == Space::Shared && op.kind != AccessKind::Load {
            state.last_shared_write = stamp;
            self.record_deferred(seat);
        } else if space == Space::Shared && state.last_shared_write < horizon && state.deferred.len() < MOST_DEFERRED {
            let read = DeferredRead { addresses: request.low, lanes, bytes: op.bytes, stamp };
            return state.deferred.extend((op.strength == Strength::Plain).then_some(read));
        }
        let (settled, high) = if space == Space::Shared { (horizon, shared_high(seat)) } else { (1, request.high) };
        let (clock, stores, run_start) =
            (&mut self.clocks[seat], &self.seats[seat].stores[warp], self.history.run_start);
        let (places, history) = (&*self.places, &mut self.history);
        let all_met = clock.all_met(warp);
        let mut visit = Visit { scene, request, places, history, clock, stores, stamp, settled, run_start, all_met };
        for_each_page(
            &mut self.shadow,
            high,
            &request.low,
            lanes,
            op.bytes,
            #[inline(always)]
            |page, lanes| visit.page(page, lanes),
        );
    }

    fn record_deferred(&mut self, seat: usize) {
        let (horizon, history) = (self.clocks[seat].horizon, &self.history);
        for DeferredRead { addresses, lanes, bytes, stamp } in self.seats[seat].deferred.drain(..) {
            for_each_page(&mut self.shadow, shared_high(seat), &addresses, lanes, bytes, |page, lanes| {
                for lane in each(lanes) {
                    for cell in page.cells(addresses[lane], bytes) {
                        let (earlier, own) = (page.get(Plane::Read, cell), stamp + lane as u32);
                        let replaces = earlier < horizon || history.is_same_thread(earlier, own);
                        page.plane_mut(if replaces { Plane::Read } else { Plane::OtherRead })[cell] = own;
                    }
                }
            });
        }
    }
}

impl Observer for Races {
    fn block_starts(&mut self, block: &Block) {
        self.history.start(seat(&mut self.clocks, block), block.number);
        let Seat { stores, deferred, .. } = seat(&mut self.seats, block);
        deferred.clear();
        stores.clear();
        stores.resize(block.warps(), Row::default());
    }

    fn request(&mut self, scene: &mut Scene, request: &Request) {
        match request.op.treatment {
            Treatment::Excused => {}
            _ if !self.can_race(request) => {}
            // In shared memory this is how reductions look, whose races should not depend on the data.
            Treatment::WriteBack if request.space == Space::Global => {
                let changing = each(request.lanes).filter(|&lane| !scene.stores_what_is_there(request, lane));
                if let lanes @ 1.. = changing.fold(0, |lanes, lane| lanes | 1 << lane) {
                    self.check(scene, &request.of(lanes));
                }
            }
            Treatment::Ordinary | Treatment::Claim | Treatment::WriteBack => self.check(scene, request),
        }
    }

    fn claim(&mut self, scene: &mut Scene, request: &Request) {
        self.request(scene, request);
    }

    /// PTX promises order only for `__syncwarp`, but the hardware gives it to shuffles and votes, and code relies on it.
    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        vectorized(
            #[inline(always)]
            || self.history.meet(&mut self.clocks[scene.block.seat], scene.warp.index, meeting.lanes),
        );
    }

    fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {
        let (clock, deferred) = (&mut self.clocks[scene.block.seat], &mut self.seats[scene.block.seat].deferred);
        self.history.open_barrier(clock, scene.block, arrivals);
        if deferred.last().is_some_and(|read| read.stamp < clock.horizon) {
            deferred.clear();
        }
    }

    fn fence(&mut self, scene: &mut Scene, lanes: Lanes, scope: Scope) {
        self.history.release(&mut self.clocks[scene.block.seat], scene.warp.index, lanes, scope);
    }
}
