//! Which accesses happen before which.
//!
//! The emulator runs one request at a time, so their numbers serve as a clock. In place of a vector clock, each thread
//! has one time up to which it has *released* its accesses, and one up to which it has *acquired* those of others.
//! Whatever is ordered counts as ordered, so there are no false alarms. The price is that a thread which has
//! synchronised through one lock or flag counts as having seen what was released earlier through any other.

use crate::emulator::code::{Pc, Scope};
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, WARP, each, has, truth};
use crate::emulator::run::{Actor, Arrival, Block};
use rustc_hash::FxHashMap;

/// One thread's access: the number of its request, times 32, plus its lane. 0 for none.
pub type Stamp = u32;

/// After so many requests, the history starts afresh, which bounds its memory.
const LONGEST_HISTORY: usize = 1 << 24;

/// A warp's request.
#[derive(Clone, Copy, Default)]
pub struct Event {
    /// Numbered through the whole grid.
    warp: u32,
    pub pc: Pc,
    /// An atomic or volatile access, which needs no fence to be seen.
    pub is_strong: bool,
    /// A store of what another thread had stored already.
    pub agreed: bool,
}

#[derive(Clone, Default)]
struct WarpClock {
    /// When each lane last met others of its warp.
    met: Row,
    /// When all of them last met.
    all_met: Stamp,
    released: Row,
    acquired: Row,
}

#[derive(Default)]
pub struct BlockClock {
    number: u64,
    /// When the whole block last met, or started.
    pub horizon: Stamp,
    /// What all its threads have acquired, and what any of them has.
    acquired_by_all: Stamp,
    acquired_by_any: Stamp,
    warps: Vec<WarpClock>,
}

pub struct History {
    events: Vec<Event>,
    warps_per_block: u32,
    /// The first stamp of the latest run of requests by one warp.
    pub run_start: Stamp,
    /// What has been released to the whole device: by lanes of a warp, and by blocks.
    released_by_warp: FxHashMap<u32, Row>,
    released_by_block: FxHashMap<u32, Stamp>,
}

impl History {
    pub fn new(warps_per_block: u32) -> Self {
        let (released_by_warp, released_by_block) = Default::default();
        Self {
            events: vec![Event::default()],
            warps_per_block,
            run_start: WARP as u32,
            released_by_warp,
            released_by_block,
        }
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= LONGEST_HISTORY
    }

    pub fn forget(&mut self, clocks: &mut [BlockClock]) {
        *self = Self::new(self.warps_per_block);
        clocks.iter_mut().for_each(|clock| self.start(clock, clock.number));
    }

    fn now(&self) -> Stamp {
        (self.events.len() * WARP) as Stamp
    }

    pub fn start(&self, clock: &mut BlockClock, number: u64) {
        let mut warps = std::mem::take(&mut clock.warps);
        warps.clear();
        warps.resize(self.warps_per_block as usize, WarpClock::default());
        *clock = BlockClock { number, horizon: self.now(), acquired_by_all: 0, acquired_by_any: 0, warps };
    }

    #[inline(always)]
    fn warp_number(&self, clock: &BlockClock, warp: usize) -> u32 {
        (clock.number as u32).wrapping_mul(self.warps_per_block).wrapping_add(warp as u32)
    }

    /// Returns the stamp of the request's lane 0.
    #[inline(always)]
    pub fn record(&mut self, clock: &BlockClock, warp: usize, pc: Pc, is_strong: bool) -> Stamp {
        let (warp, stamp) = (self.warp_number(clock, warp), self.now());
        if self.events.last().is_some_and(|last| last.warp != warp) {
            self.run_start = stamp;
        }
        self.events.push(Event { warp, pc, is_strong, agreed: false });
        stamp
    }

    #[inline(always)]
    pub fn event(&mut self, stamp: Stamp) -> &mut Event {
        &mut self.events[stamp as usize / WARP]
    }

    #[inline(always)]
    pub fn is_same_thread(&self, a: Stamp, b: Stamp) -> bool {
        let [a, b] = [a as usize, b as usize];
        a % WARP == b % WARP && self.events[a / WARP].warp == self.events[b / WARP].warp
    }

    pub fn actor(&self, stamp: Stamp) -> Actor {
        let Event { warp, pc, .. } = self.events[stamp as usize / WARP];
        let (block, warp) = (warp / self.warps_per_block, warp % self.warps_per_block);
        Actor { block: block.into(), warp: warp as usize, lane: stamp as usize % WARP, pc }
    }

    /// Whether the access `stamp` happens before what `lane` of `warp` does now.
    #[inline(always)]
    pub fn precedes(&self, stamp: Stamp, clock: &BlockClock, warp: usize, lane: usize) -> bool {
        let (event, its_lane) = (self.events[stamp as usize / WARP], stamp as usize % WARP);
        let its_warp = event.warp.wrapping_sub(self.warp_number(clock, 0)) as usize;
        let (own, in_block) = (&clock.warps[warp], clock.warps.get(its_warp));
        if in_block.is_some() && stamp < clock.horizon
            || its_warp == warp && (its_lane == lane || stamp < own.met[its_lane].min(own.met[lane]))
        {
            return true;
        }
        let released = || match in_block {
            Some(its_clock) => its_clock.released[its_lane],
            None => {
                let by_block = self.released_by_block.get(&(event.warp / self.warps_per_block)).copied();
                by_block.max(self.released_by_warp.get(&event.warp).map(|row| row[its_lane])).unwrap_or(0)
            }
        };
        stamp < clock.acquired(warp, lane) && (event.is_strong || stamp < released())
    }

    /// Lanes of a warp meet, and learn what each other has acquired.
    #[inline(always)]
    pub fn meet(&self, clock: &mut BlockClock, warp: usize, lanes: Lanes) {
        let own = &mut clock.warps[warp];
        if lanes == ALL_LANES {
            own.all_met = self.now();
        }
        own.met.blend(&Row::splat(self.now()), lanes);
        if clock.acquired_by_any > clock.acquired_by_all {
            own.acquired.blend(&Row::splat(latest(&own.acquired, lanes)), lanes);
        }
    }

    /// Releases what `lanes` have done, and what they have learnt of from others in their block.
    pub fn release(&mut self, clock: &mut BlockClock, warp: usize, lanes: Lanes, scope: Scope) {
        let (number, own) = (self.warp_number(clock, warp), &mut clock.warps[warp]);
        let last_meeting = latest(&own.met, lanes);
        let mut covered = Row::from_fn(|lane| own.met[lane].min(last_meeting));
        covered.blend(&Row::splat(self.now()), lanes);
        let raise = |row: &mut Row| *row = Row::from_fn(|lane| row[lane].max(covered[lane]));
        raise(&mut own.released);
        if scope == Scope::Device {
            raise(self.released_by_warp.entry(number).or_default());
            let by_block = self.released_by_block.entry(number / self.warps_per_block).or_default();
            *by_block = clock.horizon.max(latest(&own.acquired, lanes)).max(*by_block);
        }
    }

    pub fn open_barrier(&mut self, clock: &mut BlockClock, block: &Block, arrivals: &[Arrival]) {
        let waiting = || arrivals.iter().filter(|arrival| arrival.waits);
        if waiting().map(|arrival| arrival.lanes.count_ones()).sum::<u32>() == block.threads_alive {
            (clock.horizon, clock.acquired_by_all) = (self.now(), clock.acquired_by_any);
            return;
        }
        arrivals.iter().for_each(|arrival| self.release(clock, arrival.warp, arrival.lanes, Scope::Block));
        for arrival in waiting() {
            each(arrival.lanes).for_each(|lane| clock.acquire(arrival.warp, lane, self.now()));
        }
    }
}

impl BlockClock {
    #[inline(always)]
    pub fn all_met(&self, warp: usize) -> Stamp {
        self.warps[warp].all_met
    }

    /// The time up to which a thread has learnt of what others released.
    #[inline(always)]
    pub fn acquired(&self, warp: usize, lane: usize) -> Stamp {
        self.warps[warp].acquired[lane].max(self.acquired_by_all)
    }

    /// A thread learns of what was released before `time`.
    #[inline(always)]
    pub fn acquire(&mut self, warp: usize, lane: usize, time: Stamp) {
        let acquired = &mut self.warps[warp].acquired[lane];
        *acquired = time.max(*acquired);
        self.acquired_by_any = time.max(self.acquired_by_any);
    }
}

fn latest(times: &Row, lanes: Lanes) -> Stamp {
    (0..WARP).fold(0, |latest, lane| latest.max(times[lane] & truth(has(lanes, lane))))
}
