//! Finds races: two threads' accesses to one place, of which one writes, with nothing to order them.
//!
//! Two atomics never race, nor does anything with a volatile access, nor do two stores of the same value.

mod excuses;
mod hoisting;
mod idioms;
mod order;
mod pending;
mod shadow;
mod uses;
mod visit;

pub use excuses::{Excuses, Treatment};

use super::places::Places;
use super::seat;
use crate::base::{AccessKind, Space};
use crate::device::{Launch, Span};
use crate::emulator::code::{Kernel, Scope};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, Threads, WARP, each, first, has, join, lanes_where};
use crate::emulator::memory::addresses::overlap;
use crate::emulator::run::{Arrival, Block, Meeting, Reach, Request, Scene};
use order::{BlockClock, History, Stamp};
use pending::Pending;
use shadow::{PAGE_BITS, Page, Plane, Shadow};
use visit::Visit;

/// Where blocks are known to share no data, the history is dropped between two blocks once it has so many requests or
/// pages.
const LONGEST_UNNEEDED_HISTORY: usize = 1 << 12;
const MOST_UNNEEDED_PAGES: usize = 64;

pub struct Races<'a> {
    places: &'a Places,
    treatments: &'a [Treatment],
    /// The global memory that the kernel may write, if that is known. Reads of the rest cannot race.
    writable: Option<Vec<Span>>,
    /// Whether the interpreter sees to it that blocks share no data.
    are_blocks_apart: bool,
    history: History,
    clocks: Vec<BlockClock>,
    seats: Vec<Seat>,
    shadow: Shadow,
}

#[derive(Default)]
struct Seat {
    /// For each store, filed under its address modulo 32: by warp, the lanes that have run it. Only those in `filed`
    /// are this block's.
    stores: Vec<Row>,
    filed: u32,
    shared: Pending,
    global: Pending,
}

/// The high word of a request's pages. Each seat's shared memory has its own, above those of global memory.
#[inline(always)]
fn high_word(space: Space, span: Span, seat: usize) -> u32 {
    if space == Space::Shared { !(seat as u32) } else { (span.address >> 32) as u32 }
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

impl<'a> Races<'a> {
    pub fn new(
        places: &'a Places,
        kernel: &Kernel,
        treatments: &'a [Treatment],
        launch: &Launch,
        writable: Option<&[Span]>,
    ) -> Self {
        let expected = || {
            let Reach { written, is_complete, .. } = places.reach(kernel);
            is_complete.then_some(written)
        };
        Self {
            places,
            treatments,
            writable: writable.map(<[Span]>::to_vec).or_else(expected),
            are_blocks_apart: writable.is_some(),
            history: History::new(launch.block.volume().div_ceil(WARP as u64).max(1) as usize),
            clocks: vec![],
            seats: vec![],
            shadow: Shadow::default(),
        }
    }

    #[inline(always)]
    fn can_race(&self, &Request { op, space, span, .. }: &Request) -> bool {
        let is_writable = || self.writable.as_ref().is_none_or(|spans| spans.iter().any(|other| overlap(*other, span)));
        match (space, op.kind) {
            (Space::Shared, _) | (Space::Global, AccessKind::Store) => true,
            // The interpreter keeps atomics away from all plain accesses.
            (Space::Global, AccessKind::Atomic) => !self.are_blocks_apart,
            (Space::Global, AccessKind::Load) => op.space != Space::Const && is_writable(),
            _ => false,
        }
    }

    fn forget(&mut self) {
        self.history.forget(&mut self.clocks);
        self.shadow = Shadow::default();
        for seat in &mut self.seats {
            seat.shared.clear();
            seat.global.clear();
        }
    }

    pub fn block_starts(&mut self, block: &Block) {
        if self.are_blocks_apart
            && (self.history.len() > LONGEST_UNNEEDED_HISTORY || self.shadow.len() > MOST_UNNEEDED_PAGES)
        {
            self.forget();
        }
        self.history.start(seat(&mut self.clocks, block), block.number as u32);
        let state = seat(&mut self.seats, block);
        state.shared.clear();
        state.global.clear();
        state.stores.resize(WARP, Row::default());
        state.filed = 0;
    }

    #[inline(always)]
    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        let (seat, pc) = (scene.block.seat, scene.group.pc);
        let treatment = self.treatments[pc as usize];
        if treatment == Treatment::Excused || !self.can_race(request) {
            return;
        }
        if self.history.is_full() {
            self.forget();
        }
        let (stamp, state) =
            (self.history.record(&self.clocks[seat], pc, treatment.is_strong()), &mut self.seats[seat]);
        if request.op.kind == AccessKind::Store {
            let (file, is_filed) = (&mut state.stores[pc as usize % WARP], has(state.filed, pc as usize));
            *file = Row::from_fn(|warp| request.threads.lanes(warp) | if is_filed { file[warp] } else { 0 });
            state.filed |= 1 << (pc as usize % WARP);
        }
        let is_shared = request.space == Space::Shared;
        // In shared memory a write-back is how reductions look, whose races should not depend on the data.
        let may_wait =
            matches!(treatment, Treatment::Plain | Treatment::Blind) || is_shared && treatment == Treatment::WriteBack;
        let pending = if is_shared { &mut state.shared } else { &mut state.global };
        if !(may_wait && (is_shared || self.are_blocks_apart) && pending.add(request, stamp)) {
            self.compare_and_record(scene, request, stamp);
        }
    }

    #[inline(never)]
    fn compare_and_record(&mut self, scene: &mut Scene, request: &Request, stamp: Stamp) {
        vectorized(
            #[inline(always)]
            || {
                let (seat, treatment) = (scene.block.seat, self.treatments[scene.group.pc as usize]);
                self.record_pending(seat, request.space);
                let (clock, Seat { stores, filed, .. }) = (&mut self.clocks[seat], &self.seats[seat]);
                let settled = if request.space == Space::Shared || self.are_blocks_apart { clock.horizon } else { 1 };
                let high = high_word(request.space, request.span, seat);
                for (warp, mut lanes) in request.threads.parts() {
                    let mut part = request.part(warp, lanes);
                    if treatment == Treatment::WriteBack && request.space == Space::Global {
                        lanes = lanes_where(|lane| has(lanes, lane) && !scene.stores_what_is_there(&part, lane));
                        if lanes == 0 {
                            continue;
                        }
                        part = request.part(warp, lanes);
                    }
                    let mut visit = Visit {
                        scene,
                        request: &part,
                        treatment,
                        places: self.places,
                        treatments: self.treatments,
                        stores: (stores, *filed),
                        stamp: stamp + (warp * WARP) as u32,
                        settled,
                        run_start: self.history.run_start,
                        horizon: clock.horizon,
                        all_met: clock.all_met[warp],
                        thread_mask: !(!0 << self.history.thread_bits),
                        history: &mut self.history,
                        clock,
                    };
                    for_each_page(
                        &mut self.shadow,
                        high,
                        &part.low,
                        lanes,
                        request.op.bytes,
                        #[inline(always)]
                        |page, lanes| visit.page(page, lanes),
                    );
                }
            },
        );
    }

    #[inline(always)]
    fn record_pending(&mut self, seat: usize, space: Space) {
        let (horizon, history, state) = (self.clocks[seat].horizon, &self.history, &mut self.seats[seat]);
        let pending = if space == Space::Shared { &mut state.shared } else { &mut state.global };
        pending.close(|access, kind, warp, lanes, low| {
            let high = high_word(space, access.span, seat);
            for_each_page(&mut self.shadow, high, low, lanes, access.bytes, |page, lanes| {
                for lane in each(lanes) {
                    let own = access.stamp + (warp * WARP + lane) as u32;
                    for cell in page.cells(low[lane], access.bytes) {
                        let read = page.get(Plane::Read, cell);
                        let plane = match kind {
                            AccessKind::Load if read < horizon || history.is_same_thread(read, own) => Plane::Read,
                            AccessKind::Load => Plane::OtherRead,
                            AccessKind::Store => Plane::Write,
                            AccessKind::Atomic => Plane::Strong,
                        };
                        let last = &mut page.plane_mut(plane)[cell];
                        *last = own.max(*last);
                    }
                }
            });
        });
    }

    /// PTX promises order only for `__syncwarp`, but the hardware gives it to shuffles and votes, and code relies on it.
    #[inline(always)]
    pub fn exchange(&mut self, scene: &Scene, meeting: &Meeting) {
        self.history.meet(&mut self.clocks[scene.block.seat], meeting.warp, meeting.lanes);
    }

    pub fn warps_meet(&mut self, scene: &Scene, warps: Lanes) {
        each(warps).for_each(|warp| self.history.meet(&mut self.clocks[scene.block.seat], warp, ALL_LANES));
    }

    pub fn barrier_opens(&mut self, scene: &Scene, arrivals: &[Arrival]) {
        if self.history.open_barrier(&mut self.clocks[scene.block.seat], scene.block, arrivals) {
            self.seats[scene.block.seat].shared.clear();
            self.seats[scene.block.seat].global.clear();
        }
    }

    pub fn fence(&mut self, scene: &Scene, threads: &Threads, scope: Scope) {
        for (warp, lanes) in threads.parts() {
            self.history.release(&mut self.clocks[scene.block.seat], warp, lanes, scope);
        }
    }
}
