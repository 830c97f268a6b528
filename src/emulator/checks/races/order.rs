//! Which accesses happen before which.
//!
//! A core runs one request at a time, so their numbers serve as a clock. In place of a vector clock, each thread has
//! one time up to which it has *released* its accesses, and one up to which it has *acquired* those of others.
//! Whatever is ordered counts as ordered, so there are no false alarms. The price is that a thread which has
//! synchronised through one lock or flag counts as having seen what was released earlier through any other.

use crate::emulator::code::{Pc, Scope};
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, WARP, each, has, truth};
use crate::emulator::run::{Actor, Arrival, Block};
use rustc_hash::FxHashMap;

/// One thread's access: the number of its request, above the bits of the thread's number. 0 for none.
pub type Stamp = u32;

/// After so many requests, the history starts afresh, which bounds its memory.
const LONGEST_HISTORY: usize = 1 << 22;

/// A request by threads of one block.
#[derive(Clone, Copy, Default)]
pub struct Event {
    block: u32,
    pub pc: Pc,
    /// An atomic or volatile access, which needs no fence to be seen.
    is_strong: bool,
    /// The warps in which it stored what another thread had stored already.
    pub agreed: Lanes,
}

#[derive(Clone, Default)]
struct WarpClock {
    /// When each lane last met only some others of its warp.
    met: Row,
    released: Row,
    acquired: Row,
}

#[derive(Default)]
pub struct BlockClock {
    number: u32,
    /// When the whole block last met, or started.
    pub horizon: Stamp,
    /// What all its threads have acquired, and what any of them has.
    acquired_by_all: Stamp,
    acquired_by_any: Stamp,
    /// By warp: when all its lanes last met.
    pub all_met: Row,
    warps: Vec<WarpClock>,
    /// False while `warps` holds only zeros.
    is_used: bool,
}

pub struct History {
    events: Vec<Event>,
    warps_per_block: usize,
    pub thread_bits: u32,
    /// The first stamp of the latest run of requests by one block.
    pub run_start: Stamp,
    /// What has been released to the whole device: by lanes of a block's warp, and by blocks.
    released_by_warp: FxHashMap<(u32, usize), Row>,
    released_by_block: FxHashMap<u32, Stamp>,
}

impl History {
    pub fn new(warps_per_block: usize) -> Self {
        let thread_bits = (warps_per_block * WARP).next_power_of_two().ilog2();
        let (events, (released_by_warp, released_by_block)) = (vec![Event::default()], Default::default());
        Self { events, warps_per_block, thread_bits, run_start: 1 << thread_bits, released_by_warp, released_by_block }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.events.len()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.events.len() >= LONGEST_HISTORY - 1
    }

    pub fn forget(&mut self, clocks: &mut [BlockClock]) {
        let mut events = std::mem::take(&mut self.events);
        events.truncate(1);
        *self = Self { events, ..Self::new(self.warps_per_block) };
        clocks.iter_mut().for_each(|clock| self.start(clock, clock.number));
    }

    #[inline(always)]
    fn now(&self) -> Stamp {
        (self.events.len() as Stamp) << self.thread_bits
    }

    pub fn start(&self, clock: &mut BlockClock, number: u32) {
        if std::mem::take(&mut clock.is_used) {
            clock.warps.clear();
        }
        clock.warps.resize(self.warps_per_block, WarpClock::default());
        (clock.number, clock.horizon, clock.all_met) = (number, self.now(), Row::default());
        (clock.acquired_by_all, clock.acquired_by_any) = (0, 0);
    }

    /// Returns the stamp of the request's thread 0.
    #[inline(always)]
    pub fn record(&mut self, clock: &BlockClock, pc: Pc, is_strong: bool) -> Stamp {
        let stamp = self.now();
        if self.events.last().is_some_and(|last| last.block != clock.number) {
            self.run_start = stamp;
        }
        self.events.push(Event { block: clock.number, pc, is_strong, agreed: 0 });
        stamp
    }

    #[inline(always)]
    pub fn event(&mut self, stamp: Stamp) -> &mut Event {
        &mut self.events[(stamp >> self.thread_bits) as usize]
    }

    #[inline(always)]
    pub fn actor(&self, stamp: Stamp) -> Actor {
        let Event { block, pc, .. } = self.events[(stamp >> self.thread_bits) as usize];
        Actor { block: block.into(), thread: (stamp & !(!0 << self.thread_bits)) as usize, pc }
    }

    #[inline(always)]
    pub fn is_same_thread(&self, a: Stamp, b: Stamp) -> bool {
        let [a, b] = [self.actor(a), self.actor(b)];
        (a.block, a.thread) == (b.block, b.thread)
    }

    /// Whether the access `stamp` happens before what `thread` does now.
    #[inline(always)]
    pub fn precedes(&self, stamp: Stamp, clock: &BlockClock, thread: usize) -> bool {
        let (event, other) = (self.events[(stamp >> self.thread_bits) as usize], self.actor(stamp).thread);
        let (is_in_block, its_warp, its_lane) = (event.block == clock.number, other / WARP, other % WARP);
        let have_met = || its_warp == thread / WARP && stamp < clock.met(other).min(clock.met(thread));
        if is_in_block && (stamp < clock.horizon || other == thread || have_met()) {
            return true;
        }
        let released = || match is_in_block {
            true => clock.warps[its_warp].released[its_lane],
            false => {
                let by_warp = self.released_by_warp.get(&(event.block, its_warp)).map(|row| row[its_lane]);
                by_warp.max(self.released_by_block.get(&event.block).copied()).unwrap_or(0)
            }
        };
        stamp < clock.acquired(thread) && (event.is_strong || stamp < released())
    }

    /// Lanes of a warp meet, and learn what each other has acquired.
    #[inline(always)]
    pub fn meet(&self, clock: &mut BlockClock, warp: usize, lanes: Lanes) {
        let own = &mut clock.warps[warp];
        if lanes == ALL_LANES {
            clock.all_met[warp] = self.now();
        } else {
            own.met.blend(&Row::splat(self.now()), lanes);
            clock.is_used = true;
        }
        if clock.acquired_by_any > clock.acquired_by_all {
            own.acquired.blend(&Row::splat(latest(&own.acquired, lanes)), lanes);
        }
    }

    /// Releases what `lanes` have done, and what they have learnt of from others in their block.
    pub fn release(&mut self, clock: &mut BlockClock, warp: usize, lanes: Lanes, scope: Scope) {
        let met = Row::from_fn(|lane| clock.met(warp * WARP + lane));
        let (last_meeting, own) = (latest(&met, lanes), &mut clock.warps[warp]);
        let mut covered = Row::from_fn(|lane| met[lane].min(last_meeting));
        covered.blend(&Row::splat(self.now()), lanes);
        let raise = |row: &mut Row| *row = Row::from_fn(|lane| row[lane].max(covered[lane]));
        raise(&mut own.released);
        clock.is_used = true;
        if scope == Scope::Device {
            raise(self.released_by_warp.entry((clock.number, warp)).or_default());
            let by_block = self.released_by_block.entry(clock.number).or_default();
            *by_block = clock.horizon.max(latest(&own.acquired, lanes)).max(*by_block);
        }
    }

    /// True if the whole block has met.
    #[inline(always)]
    pub fn open_barrier(&mut self, clock: &mut BlockClock, block: &Block, arrivals: &[Arrival]) -> bool {
        let waiting = || arrivals.iter().filter(|arrival| arrival.waits).map(|arrival| &arrival.threads);
        if waiting().fold(block.alive, |missing, threads| missing.without(threads)).is_empty() {
            (clock.horizon, clock.acquired_by_all) = (self.now(), clock.acquired_by_any);
            return true;
        }
        for (warp, lanes) in arrivals.iter().flat_map(|arrival| arrival.threads.parts()) {
            self.release(clock, warp, lanes, Scope::Block);
        }
        for (warp, lanes) in waiting().flat_map(|threads| threads.parts()) {
            each(lanes).for_each(|lane| clock.acquire(warp * WARP + lane, self.now()));
        }
        false
    }
}

impl BlockClock {
    /// When a thread last met others of its warp.
    #[inline(always)]
    fn met(&self, thread: usize) -> Stamp {
        self.warps[thread / WARP].met[thread % WARP].max(self.all_met[thread / WARP])
    }

    /// The time up to which a thread has learnt of what others released.
    #[inline(always)]
    pub fn acquired(&self, thread: usize) -> Stamp {
        self.warps[thread / WARP].acquired[thread % WARP].max(self.acquired_by_all)
    }

    /// A thread learns of what was released before `time`.
    #[inline(always)]
    pub fn acquire(&mut self, thread: usize, time: Stamp) {
        let acquired = &mut self.warps[thread / WARP].acquired[thread % WARP];
        *acquired = time.max(*acquired);
        (self.acquired_by_any, self.is_used) = (time.max(self.acquired_by_any), true);
    }
}

#[inline(always)]
fn latest(times: &Row, lanes: Lanes) -> Stamp {
    (0..WARP).fold(0, |latest, lane| latest.max(times[lane] & truth(has(lanes, lane))))
}
