//! Which accesses happen before which, by PTX's memory model.
//!
//! Barriers and warp operations order all that came before them, so a time for each is enough. Fences order through
//! [flags](super::flags).

use super::flags::{Flag, Flags, Known, News, Publication, Reading, Release};
use super::stamp::Stamp;
use crate::emulator::code::{Pc, Scope};
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, WARP, each, has, truth};
use crate::emulator::run::{Actor, Arrival, Block};
use std::rc::Rc;

/// After so many requests or publications, the history starts afresh, which bounds its memory.
const LONGEST_HISTORY: usize = 1 << 22;
const MOST_PUBLICATIONS: usize = 1 << 20;

/// The first events, which stand in for those of blocks that are over. Event 0 is for no access.
const STAND_INS: usize = 64;

/// With the warps that take part, the address of the flag that stands for a barrier. No memory lies there.
const BARRIER_FLAGS: u64 = 1 << 63;

/// A request by threads of one block.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Event {
    block: u32,
    pub pc: Pc,
    /// The warps in which it stored what another thread had stored already.
    pub agreed: Lanes,
}

/// How an earlier access stands to a thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    None,
    /// It was published at a flag that the thread has read, but no fence has followed that read.
    Unfenced,
    Before,
}

#[derive(Clone, Default)]
struct WarpClock {
    /// When each lane last met only some others of its warp.
    met: Row,
    /// By scope.
    released: [Rc<Release>; 2],
}

#[derive(Default)]
pub struct BlockClock {
    pub number: u32,
    /// When the whole block last met, or started.
    pub horizon: Stamp,
    /// By warp: when all its lanes last met.
    pub all_met: Row,
    /// The latest atomic or volatile write that one of its threads has read.
    pub heard: Stamp,
    /// Its latest fence for the device, and the latest of those that a barrier has followed.
    last_fence: Stamp,
    shared_fence: Stamp,
    pub known_by_all: Known,
    /// By thread. Empty while none knows more than all.
    known: Vec<Known>,
    warps: Vec<WarpClock>,
    /// False while `warps` is as new.
    is_used: bool,
}

pub struct History {
    events: Vec<Event>,
    stand_ins: usize,
    warps_per_block: usize,
    pub thread_bits: u32,
    /// The first stamp of the latest run of requests by one block.
    pub run_start: Stamp,
    pub flags: Flags,
}

impl History {
    pub fn new(warps_per_block: usize) -> Self {
        let thread_bits = (warps_per_block * WARP).next_power_of_two().ilog2();
        let (events, flags) = (vec![Event::default(); STAND_INS], Flags::default());
        Self {
            events,
            stand_ins: 1,
            warps_per_block,
            thread_bits,
            run_start: (STAND_INS as Stamp) << thread_bits,
            flags,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.events.len()
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.events.len() >= LONGEST_HISTORY - 1 || self.flags.count >= MOST_PUBLICATIONS
    }

    pub fn forget(&mut self, clocks: &mut [BlockClock]) {
        let mut events = std::mem::take(&mut self.events);
        events.truncate(STAND_INS);
        *self = Self { events, ..Self::new(self.warps_per_block) };
        clocks.iter_mut().for_each(|clock| self.start(clock, clock.number));
    }

    #[inline(always)]
    pub fn now(&self) -> Stamp {
        (self.events.len() as Stamp) << self.thread_bits
    }

    pub fn start(&self, clock: &mut BlockClock, number: u32) {
        if std::mem::take(&mut clock.is_used) {
            clock.warps.clear();
        }
        clock.warps.resize_with(self.warps_per_block, WarpClock::default);
        (clock.number, clock.horizon, clock.all_met, clock.heard) = (number, self.now(), Row::default(), 0);
        (clock.last_fence, clock.shared_fence, clock.known_by_all) = Default::default();
        clock.known.clear();
    }

    /// Returns the stamp of the request's thread 0.
    #[inline(always)]
    pub fn record(&mut self, clock: &BlockClock, pc: Pc) -> Stamp {
        let stamp = self.now();
        if self.events.last().is_some_and(|last| last.block != clock.number) {
            self.run_start = stamp;
        }
        self.events.push(Event { block: clock.number, pc, agreed: 0 });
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

    /// For an access of a block that is over: a stamp that has only its instruction, and races with just the same.
    /// `None` if a fence has published it, since its time then matters.
    pub fn stand_in(&mut self, stamp: Stamp) -> Option<Stamp> {
        let (Actor { block, thread, pc }, agreed) = (self.actor(stamp), self.event(stamp).agreed);
        if self.flags.was_published(block as u32, thread, stamp) {
            return None;
        }
        let event = Event { block: Actor::EARLIER_BLOCK as u32, pc, agreed: truth(has(agreed, thread / WARP)) };
        let index = (1..self.stand_ins).find(|index| self.events[*index] == event).unwrap_or(self.stand_ins);
        *self.events[..STAND_INS].get_mut(index)? = event;
        self.stand_ins = self.stand_ins.max(index + 1);
        Some((index as Stamp) << self.thread_bits)
    }

    /// How the access `stamp` stands to what `thread` does now.
    #[inline(always)]
    pub fn order(&self, stamp: Stamp, clock: &BlockClock, thread: usize) -> Order {
        let Actor { block, thread: other, .. } = self.actor(stamp);
        let is_in_block = block == u64::from(clock.number);
        let have_met = || other / WARP == thread / WARP && stamp < clock.met(other).min(clock.met(thread));
        if is_in_block && (stamp < clock.horizon || other == thread || have_met()) {
            return Order::Before;
        }
        let mut order = Order::None;
        for &Reading { flag, seen, acquired } in clock.known(thread).readings().iter().filter(|it| stamp < it.seen) {
            match self.flags.first_covering(flag, block as u32, other, stamp, seen) {
                Some(at) if at < acquired || is_in_block => return Order::Before,
                Some(_) => order = Order::Unfenced,
                None => {}
            }
        }
        order
    }

    /// Lanes of a warp meet, and learn what each other knows.
    #[inline(always)]
    pub fn meet(&self, clock: &mut BlockClock, warp: usize, lanes: Lanes) {
        if lanes == ALL_LANES {
            clock.all_met[warp] = self.now();
        } else {
            clock.warps[warp].met.blend(&Row::splat(self.now()), lanes);
            clock.is_used = true;
        }
        if !clock.known.is_empty() {
            let known = clock.known_in(warp, lanes);
            clock.learn(warp, lanes, |_| known.clone());
        }
    }

    /// Covers what `lanes` have done, and what they have learnt of from others.
    pub fn fence(&self, clock: &mut BlockClock, warp: usize, lanes: Lanes, scope: Scope) {
        if scope == Scope::Device {
            clock.learn(warp, lanes, Known::after_fence);
        }
        let met = Row::from_fn(|lane| clock.met(warp * WARP + lane));
        let (last_meeting, known) = (latest(&met, lanes), clock.known_in(warp, lanes));
        let mut covered = Row::from_fn(|lane| met[lane].min(last_meeting));
        covered.blend(&Row::splat(self.now()), lanes);
        let after = |before: &Release| {
            let by_lane = Row::from_fn(|lane| before.by_lane[lane].max(covered[lane]));
            Rc::new(Release { by_lane, horizon: clock.horizon, known: before.known.join(&known) })
        };
        let [to_block, to_device] = &clock.warps[warp].released;
        let widest = after(to_block);
        let (to_device, last_fence) = match scope {
            Scope::Device => (widest.clone(), self.now()),
            Scope::Block => (to_device.clone(), clock.last_fence),
        };
        (clock.warps[warp].released, clock.last_fence) = ([widest, to_device], last_fence);
        clock.is_used = true;
    }

    /// A warp sets the flag at `address`: in global memory, or in the shared memory of the block `owner`.
    pub fn publish(&mut self, clock: &BlockClock, warp: usize, address: u64, owner: Option<u32>) {
        let is_global = owner.is_none();
        let [to_block, to_device] = &clock.warps[warp].released;
        let (at, warp, block) = (self.now() - 1, warp as u32, clock.number);
        if is_global && to_device.horizon.max(clock.shared_fence) > 0 {
            let publication = Publication { at, warp, horizon: clock.shared_fence, release: to_device.clone() };
            let known = to_device.known.join(&clock.known_by_all);
            self.flags.publish(Flag { address, block: None }, block, &publication, &known);
        }
        if to_block.horizon > 0 && !(is_global && Rc::ptr_eq(to_block, to_device)) {
            let publication = Publication { at, warp, horizon: 0, release: to_block.clone() };
            self.flags.publish(Flag { address, block: owner.or(Some(block)) }, block, &publication, &to_block.known);
        }
    }

    /// True if the whole block has met.
    #[inline(always)]
    pub fn open_barrier(&mut self, clock: &mut BlockClock, block: &Block, arrivals: &[Arrival]) -> bool {
        let waiting = arrivals.iter().filter(|arrival| arrival.waits);
        clock.shared_fence = clock.last_fence;
        if !waiting.fold(block.alive, |missing, arrival| missing.without(&arrival.threads)).is_empty() {
            self.open_partial_barrier(clock, arrivals);
            return false;
        }
        clock.horizon = self.now();
        if !clock.known.is_empty() {
            clock.known_by_all = join_all(clock.known.iter());
            clock.known.clear();
        }
        true
    }

    #[inline(never)]
    fn open_partial_barrier(&mut self, clock: &mut BlockClock, arrivals: &[Arrival]) {
        let warps = arrivals.iter().fold(0, |warps, arrival| warps | arrival.threads.warps());
        let flag = Flag { address: BARRIER_FLAGS | u64::from(warps), block: Some(clock.number) };
        for (warp, lanes) in arrivals.iter().flat_map(|arrival| arrival.threads.parts()) {
            self.fence(clock, warp, lanes, Scope::Block);
            self.publish(clock, warp, flag.address, flag.block);
        }
        let Some(news) = self.flags.news(flag) else { return };
        for (warp, lanes) in arrivals.iter().filter(|it| it.waits).flat_map(|arrival| arrival.threads.parts()) {
            clock.read(warp, lanes, flag, news, true);
        }
    }
}

impl BlockClock {
    /// When a thread last met others of its warp.
    #[inline(always)]
    fn met(&self, thread: usize) -> Stamp {
        self.warps[thread / WARP].met[thread % WARP].max(self.all_met[thread / WARP])
    }

    /// False if it has nothing to publish.
    #[inline(always)]
    pub fn may_have_fenced(&self) -> bool {
        self.is_used
    }

    #[inline(always)]
    pub fn known(&self, thread: usize) -> &Known {
        self.known.get(thread).unwrap_or(&self.known_by_all)
    }

    fn known_in(&self, warp: usize, lanes: Lanes) -> Known {
        join_all(each(lanes).map(|lane| self.known(warp * WARP + lane)))
    }

    /// Lanes read a flag. What other blocks published counts in full only if the read `acquires`, or after a fence.
    pub fn read(&mut self, warp: usize, lanes: Lanes, flag: Flag, news: &News, acquires: bool) {
        let own = Reading { flag, seen: news.until, acquired: news.until };
        let as_read = |reading: &Reading| Reading { acquired: if acquires { reading.acquired } else { 0 }, ..*reading };
        self.learn(warp, lanes, |known| known.with(news.known.readings().iter().chain([&own]).map(as_read)));
    }

    fn learn(&mut self, warp: usize, lanes: Lanes, change: impl Fn(&Known) -> Known) {
        let mut last: Option<(Known, Known)> = None;
        for thread in each(lanes).map(|lane| warp * WARP + lane) {
            let before = self.known(thread);
            let (_, after) = match last.take().filter(|(earlier, _)| earlier.is(before)) {
                Some(same) => last.insert(same),
                None => last.insert((before.clone(), change(before))),
            };
            if !after.is(before) {
                self.known.resize(self.warps.len() * WARP, self.known_by_all.clone());
                self.known[thread] = after.clone();
            }
        }
    }
}

fn join_all<'a>(all: impl Iterator<Item = &'a Known>) -> Known {
    let nothing = Known::default();
    let (mut joined, mut last) = (Known::default(), &nothing);
    for known in all {
        if !known.is(std::mem::replace(&mut last, known)) {
            joined = joined.join(known);
        }
    }
    joined
}

#[inline(always)]
fn latest(times: &Row, lanes: Lanes) -> Stamp {
    (0..WARP).fold(0, |latest, lane| latest.max(times[lane] & truth(has(lanes, lane))))
}
