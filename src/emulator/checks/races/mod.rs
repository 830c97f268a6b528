//! Finds races: two threads' accesses to one place, of which one writes, with nothing to order them.

mod flags;
mod flights;
mod guests;
mod hoisting;
mod idioms;
mod locks;
mod order;
mod page;
mod pairs;
mod pending;
mod polls;
mod shadow;
mod signals;
mod stamp;
mod treatments;
mod uses;
mod visit;

pub use treatments::{Treatment, Treatments};

use super::places::Places;
use super::{LOOKS_AFTER_AN_ERROR, seat};
use crate::base::{AccessKind, ErrorKind, Space};
use crate::device::{Launch, Span};
use crate::emulator::code::{Kernel, Pc, Queue, Scope, Strength};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, Threads, WARP, each, has, lanes_where};
use crate::emulator::memory::addresses::overlap;
use crate::emulator::run::{Arrival, Block, Meeting, Reach, Request, Scene};
use flags::Flag;
use flights::Flights;
use guests::Guests;
use locks::Locks;
use order::{BlockClock, History};
use page::Plane;
use pending::Pending;
use rustc_hash::FxHashSet;
use shadow::{LARGE_PAGE_BITS, Shadow};
use stamp::Stamp;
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
    /// Whether blocks reach each other's shared memory, so that a block's own barrier settles nothing there.
    has_peers: bool,
    atomics_agree: bool,
    history: History,
    clocks: Vec<BlockClock>,
    seats: Vec<Seat>,
    shadow: Shadow,
    /// The accesses that have their error, and are no longer compared with others.
    told: FxHashSet<Pc>,
    /// What is left of [`LOOKS_AFTER_AN_ERROR`], before more are added to those.
    looks_left: u32,
}

#[derive(Default)]
struct Seat {
    /// For each store, filed under its address modulo 32: by warp, the lanes that have run it. Only those in `filed`
    /// are this block's.
    stores: Vec<Row>,
    filed: u32,
    shared: Pending,
    global: Pending,
    flights: Flights,
    locks: Locks,
    guests: Guests,
    /// When its block started.
    start: Stamp,
}

impl Seat {
    /// Drops the accesses that it holds, as of the time `now`.
    fn forget(&mut self, now: Stamp) {
        self.shared.clear();
        self.global.clear();
        self.flights.clear();
        self.guests.clear();
        self.start = now;
    }
}

/// The high word of a request's pages. Each seat's shared memory has its own, above those of global memory.
#[inline(always)]
fn high_word(space: Space, span: Span, seat: usize) -> u32 {
    if space == Space::Shared { !(seat as u32) } else { (span.address >> 32) as u32 }
}

/// Small pages are soon done with, and can then be packed. These hold 256 of the narrowest elements that are written.
fn small_page_bits(kernel: &Kernel) -> u32 {
    let accesses = kernel.code.iter().filter_map(|instruction| instruction.memory());
    let writes =
        accesses.filter(|op| op.kind != AccessKind::Load && matches!(op.space, Space::Global | Space::Generic));
    8 + writes.map(|op| op.bytes.ilog2()).min().unwrap_or(2)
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
            has_peers: kernel.reaches_peers && launch.cluster.volume() > 1,
            atomics_agree: kernel.code.iter().zip(treatments).all(|(instruction, treatment)| {
                let is_wide_atomic = instruction.memory().is_some_and(|op| op.scope == Scope::Device);
                *treatment <= Treatment::Probed || treatment.is_atomic() && is_wide_atomic
            }),
            history: History::new(launch.block.volume().div_ceil(WARP as u64).max(1) as usize),
            clocks: vec![],
            seats: vec![],
            shadow: Shadow::new(if writable.is_some() { LARGE_PAGE_BITS } else { small_page_bits(kernel) }),
            told: FxHashSet::default(),
            looks_left: LOOKS_AFTER_AN_ERROR,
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

    /// Whether no other block reaches what a block uses in `space`, so that its own barrier settles all there.
    #[inline(always)]
    fn is_private(&self, space: Space) -> bool {
        if space == Space::Shared { !self.has_peers } else { self.are_blocks_apart }
    }

    fn forget(&mut self) {
        self.history.forget(&mut self.clocks);
        self.shadow.clear();
        self.seats.iter_mut().for_each(|seat| seat.forget(self.history.now()));
    }

    pub fn block_starts(&mut self, block: &Block) {
        if self.are_blocks_apart
            && (self.history.len() > LONGEST_UNNEEDED_HISTORY || self.shadow.len() > MOST_UNNEEDED_PAGES)
        {
            self.forget();
        }
        self.history.start(seat(&mut self.clocks, block), block.number as u32);
        let state = seat(&mut self.seats, block);
        state.forget(self.history.now());
        state.locks.clear();
        state.stores.resize(WARP, Row::default());
        state.filed = 0;
    }

    #[inline(always)]
    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        let (seat, pc) = (scene.block.seat, scene.group.pc);
        let treatment = self.treatments[pc as usize];
        if treatment == Treatment::Probed || !self.can_race(request) {
            return;
        }
        let (stamp, is_private) = (self.record(scene), self.is_private(request.space));
        let state = &mut self.seats[seat];
        if request.op.kind == AccessKind::Store {
            let (file, is_filed) = (&mut state.stores[pc as usize % WARP], has(state.filed, pc as usize));
            *file = Row::from_fn(|warp| request.threads.lanes(warp) | if is_filed { file[warp] } else { 0 });
            state.filed |= 1 << (pc as usize % WARP);
        }
        let is_shared = request.space == Space::Shared;
        // In shared memory a write-back is how reductions look, whose races should not depend on the data.
        let may_wait =
            treatment == Treatment::Plain || is_shared && matches!(treatment, Treatment::WriteBack | Treatment::Blind);
        let pending = if is_shared { &mut state.shared } else { &mut state.global };
        if !(self.told.contains(&pc) || may_wait && is_private && pending.add(request, stamp)) {
            self.compare_and_record(scene, request, stamp);
        }
        let (clock, owner) = (&mut self.clocks[seat], scene.block.shared_owner().0);
        let Seat { flights, guests, .. } = &mut self.seats[owner];
        if is_shared && (request.op.queue.is_some() || !flights.is_empty()) && !request.op.is_of_mbarrier() {
            flights.request(scene, self.places, request, &self.history, clock);
        }
        if owner != seat {
            guests.add(scene, request, stamp);
        }
        let locks = &mut self.seats[seat].locks;
        if treatment == Treatment::Poll || locks.is_watching() {
            locks.request(scene, self.places, request, treatment);
        }
        if request.op.strength != Strength::Plain {
            signals::pass_on(scene, request, treatment, &mut self.history, clock);
            if let Some(queue) = request.op.queue.filter(|_| request.op.is_of_mbarrier()) {
                self.announce_flights(scene, request, queue);
            }
        }
    }

    /// Ties what threads have in flight to an `mbarrier`. A copy to a peer has one end in each block.
    #[inline(never)]
    fn announce_flights(&mut self, scene: &Scene, request: &Request, queue: Queue) {
        let ((owner, number), at) = (scene.block.shared_owner(), self.history.now() - 1);
        signals::for_each_word(request, |warp, address, lanes| {
            let (flag, threads) = (Flag { address, block: Some(number as u32) }, Threads::of_warp(warp, lanes));
            for seat in [owner].into_iter().chain(Some(scene.block.seat).filter(|seat| *seat != owner)) {
                self.seats[seat].flights.signal((scene.block.number, &threads), queue, flag, at);
            }
        });
    }

    pub fn leaves_cluster(&self, scene: &mut Scene) {
        let seat = scene.block.seat;
        self.seats[seat].guests.check_exit(scene, &self.history, &self.clocks[seat]);
    }

    /// Gives the running instruction its time.
    #[inline(always)]
    fn record(&mut self, scene: &Scene) -> Stamp {
        if self.history.is_full() {
            self.forget();
        }
        self.history.record(&self.clocks[scene.block.seat], scene.group.pc)
    }

    #[inline(never)]
    fn compare_and_record(&mut self, scene: &mut Scene, request: &Request, stamp: Stamp) {
        if scene.findings.has_errors() {
            self.looks_left = self.looks_left.saturating_sub(request.threads.warps().count_ones());
            if self.looks_left == 0 {
                self.told.extend(scene.findings.at_fault(ErrorKind::Race));
                self.looks_left = LOOKS_AFTER_AN_ERROR;
            }
        }
        if self.shadow.is_crowded() {
            // Only a launch whose blocks run one at a time has any that are known to be over.
            let over_before = if let [only] = &self.seats[..] { only.start } else { 0 };
            self.shadow.make_room(|stamp| (stamp < over_before).then(|| self.history.stand_in(stamp)).flatten());
        }
        vectorized(
            #[inline(always)]
            || {
                let (seat, treatment) = (scene.block.seat, self.treatments[scene.group.pc as usize]);
                self.record_pending(seat, request.space);
                let owner = scene.block.shared_owner().0;
                let settled = match request.space {
                    space if self.is_private(space) => self.clocks[seat].horizon,
                    Space::Shared => self.seats[owner].start,
                    _ => 1,
                };
                let (clock, Seat { stores, filed, .. }) = (&mut self.clocks[seat], &self.seats[seat]);
                let high = high_word(request.space, request.span, owner);
                for (warp, lanes) in request.threads.parts() {
                    let whole = request.part(warp, lanes);
                    let may_idle = treatment == Treatment::WriteBack && request.space == Space::Global;
                    let is_idle = |lane| has(lanes, lane) && scene.stores_what_is_there(&whole, lane);
                    let idle = if may_idle { lanes_where(is_idle) } else { 0 };
                    for (lanes, is_idle) in [(lanes & !idle, false), (idle, true)] {
                        if lanes == 0 {
                            continue;
                        }
                        let some = (idle != 0).then(|| request.part(warp, lanes));
                        let part = some.as_ref().unwrap_or(&whole);
                        let mut visit = Visit {
                            scene,
                            request: part,
                            treatment,
                            is_idle,
                            atomics_agree: self.atomics_agree,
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
                        self.shadow.for_each_page(
                            high,
                            &part.low,
                            lanes,
                            request.op.bytes,
                            #[inline(always)]
                            |page, lanes| visit.page(page, lanes),
                        );
                    }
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
            self.shadow.for_each_page(high, low, lanes, access.bytes, |page, lanes| {
                for lane in each(lanes) {
                    let own = access.stamp + (warp * WARP + lane) as u32;
                    for cell in page.cells(low[lane], access.bytes) {
                        let is_replaced = |plane| {
                            let last = page.get(plane, cell);
                            last < horizon || history.is_same_thread(last, own)
                        };
                        let plane = match kind {
                            AccessKind::Load if is_replaced(Plane::Read) => Plane::Read,
                            AccessKind::Load => Plane::OtherRead,
                            AccessKind::Store => Plane::Write,
                            AccessKind::Atomic if is_replaced(Plane::SoftWrite) => Plane::SoftWrite,
                            AccessKind::Atomic => Plane::OtherSoftWrite,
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
        let (clock, state) = (&mut self.clocks[scene.block.seat], &mut self.seats[scene.block.seat]);
        state.locks.clear();
        if self.history.open_barrier(clock, scene.block, arrivals) {
            state.shared.clear();
            state.global.clear();
            state.flights.drop_landed(clock);
        }
    }

    pub fn fence(&mut self, scene: &Scene, threads: &Threads, scope: Scope) {
        self.seats[scene.block.seat].locks.fence(threads, scope);
        for (warp, lanes) in threads.parts() {
            self.history.fence(&mut self.clocks[scene.block.seat], warp, lanes, scope);
        }
    }

    pub fn commit(&mut self, scene: &Scene, threads: &Threads, queue: Queue) {
        self.seats[scene.block.seat].flights.commit((scene.block.number, threads), queue);
    }

    pub fn awaits(&mut self, scene: &Scene, threads: &Threads, queue: Queue, pending: u32) {
        let stamp = self.record(scene);
        self.seats[scene.block.seat].flights.land((scene.block.number, threads), queue, pending, stamp);
    }
}
