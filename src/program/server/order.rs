//! What CUDA promises about the order of streams' work, as vector clocks.
//!
//! The work really runs in the order of its calls, which is one valid schedule. The clocks only serve to name two
//! accesses that nothing orders.

use crate::base::SourceLine;
use crate::device::Span;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::sync::Arc;

/// The default stream, which waits for the blocking streams as they do for it.
pub const LEGACY: u64 = 1;

/// Of each stream, only so many unfinished accesses are remembered.
const MOST_PENDING: usize = 256;

/// Past this many streams with unfinished work, the one that was used longest ago counts as waited for.
const MOST_BUSY: usize = 256;

/// For each stream, the tick up to which its work is known to be over. All streams count their ticks together.
#[derive(Clone, Default)]
pub struct Clock(FxHashMap<u64, u64>);

impl Clock {
    fn of(&self, stream: u64) -> u64 {
        self.0.get(&stream).copied().unwrap_or(0)
    }

    fn join(&mut self, other: &Self) {
        for (stream, tick) in &other.0 {
            self.0.entry(*stream).and_modify(|known| *known = (*known).max(*tick)).or_insert(*tick);
        }
    }
}

/// The bytes that one piece of work is known to touch. Each list is sorted.
#[derive(Clone, Default)]
pub struct Access {
    /// A kernel's name, or an API function's.
    pub what: Arc<str>,
    pub line: Option<SourceLine>,
    pub reads: Vec<Span>,
    pub writes: Vec<Span>,
    pub atomics: Vec<Span>,
    /// Whether it has volatile loads, which the host may answer with a store.
    pub polls: bool,
    /// The mirrored allocations that it may use.
    pub mirrors: SmallVec<[u64; 4]>,
}

/// The first byte that two lists share.
fn overlap(first: &[Span], second: &[Span]) -> Option<u64> {
    let (short, long) = if first.len() <= second.len() { (first, second) } else { (second, first) };
    short.iter().find_map(|span| {
        let other = long.get(long.partition_point(|other| other.end() <= span.address))?;
        (other.address < span.end()).then(|| other.address.max(span.address))
    })
}

/// A byte that two accesses both touch, with whether each of them writes it.
pub struct Conflict {
    pub earlier: Access,
    pub address: u64,
    pub writes: [bool; 2],
}

impl Access {
    fn conflict(&self, later: &Self) -> Option<Conflict> {
        let pairs = [
            (&self.writes, &later.reads, [true, false]),
            (&self.writes, &later.writes, [true, true]),
            (&self.writes, &later.atomics, [true, true]),
            (&self.atomics, &later.reads, [true, false]),
            (&self.atomics, &later.writes, [true, true]),
            (&self.reads, &later.writes, [false, true]),
            (&self.reads, &later.atomics, [false, true]),
        ];
        let (address, writes) =
            pairs.into_iter().find_map(|(one, other, writes)| Some((overlap(one, other)?, writes)))?;
        Some(Conflict { earlier: self.clone(), address, writes })
    }
}

/// A stream that the host has not waited for since its last use. It may have been destroyed.
#[derive(Default)]
struct Lane {
    /// Of that use.
    tick: u64,
    clock: Clock,
    is_blocking: bool,
    /// The accesses that the host has not waited for, with their ticks.
    pending: VecDeque<(u64, Access)>,
}

/// What the host has waited for is forgotten, so idle streams cost nothing.
#[derive(Default)]
pub struct StreamOrder {
    /// Whether each is blocking.
    streams: FxHashMap<u64, bool>,
    busy: FxHashMap<u64, Lane>,
    last_tick: u64,
}

impl StreamOrder {
    pub fn add_stream(&mut self, stream: u64, is_blocking: bool) {
        self.streams.insert(stream, is_blocking);
    }

    pub fn destroy_stream(&mut self, stream: u64) {
        self.streams.remove(&stream);
    }

    pub fn has_stream(&self, stream: u64) -> bool {
        self.streams.contains_key(&stream)
    }

    fn is_blocking(&self, stream: u64) -> bool {
        self.streams.get(&stream) == Some(&true)
    }

    /// Whether two pieces of work could run at once.
    pub fn has_several_streams(&self) -> bool {
        self.streams.len() > 1 || self.busy.keys().any(|stream| *stream != LEGACY)
    }

    /// The unfinished work that is over before the stream's next work starts.
    pub fn clock(&self, stream: u64) -> Clock {
        let mut clock = self.busy.get(&stream).map(|lane| lane.clock.clone()).unwrap_or_default();
        let is_blocking = self.is_blocking(stream);
        for (&other, lane) in &self.busy {
            if is_blocking && lane.is_blocking && (stream == LEGACY || other == LEGACY) && lane.tick > clock.of(other) {
                clock.join(&lane.clock);
            }
        }
        clock
    }

    /// Notes a use of the stream, which comes after all of `clock`.
    fn advance(&mut self, stream: u64, mut clock: Clock) -> &mut Lane {
        if self.busy.len() >= MOST_BUSY && !self.busy.contains_key(&stream) {
            let oldest = self.busy.values().min_by_key(|lane| lane.tick).map(|lane| lane.clock.clone());
            self.join_host(&oldest.unwrap_or_default());
        }
        self.last_tick += 1;
        clock.0.retain(|other, _| self.busy.contains_key(other));
        clock.0.insert(stream, self.last_tick);
        let (is_blocking, lane) = (self.is_blocking(stream), self.busy.entry(stream).or_default());
        (lane.tick, lane.clock, lane.is_blocking) = (self.last_tick, clock, is_blocking);
        lane
    }

    /// Makes the stream's next work wait for `clock`, and returns all that it then waits for.
    pub fn wait(&mut self, stream: u64, clock: &Clock) -> Clock {
        let mut joined = self.clock(stream);
        joined.join(clock);
        self.advance(stream, joined).clock.clone()
    }

    /// Puts work in a stream. Returns its first conflict with work that it does not wait for.
    pub fn add_work(&mut self, stream: u64, access: Access) -> Option<Conflict> {
        let clock = self.clock(stream);
        let (conflict, lane) = (self.conflict(&clock, &access), self.advance(stream, clock));
        if lane.pending.len() == MOST_PENDING {
            lane.pending.pop_front();
        }
        lane.pending.push_back((lane.tick, access));
        conflict
    }

    fn conflict(&self, clock: &Clock, access: &Access) -> Option<Conflict> {
        self.busy.iter().find_map(|(&stream, lane)| {
            let over = clock.of(stream);
            let mut unordered = lane.pending.iter().rev().take_while(|(tick, _)| *tick > over);
            unordered.find_map(|(_, earlier)| earlier.conflict(access))
        })
    }

    /// The first conflict of something that the host does now.
    pub fn host_conflict(&self, access: &Access) -> Option<Conflict> {
        self.conflict(&Clock::default(), access)
    }

    /// The latest work that may use a mirrored allocation, and that the host has not waited for.
    pub fn user_of(&self, start: u64) -> Option<&Access> {
        let mut pending = self.busy.values().flat_map(|lane| lane.pending.iter().rev());
        pending.find_map(|(_, access)| access.mirrors.contains(&start).then_some(access))
    }

    pub fn everything(&self) -> Clock {
        Clock(self.busy.iter().map(|(&stream, lane)| (stream, lane.tick)).collect())
    }

    /// The host has waited for `clock`.
    pub fn join_host(&mut self, clock: &Clock) {
        self.busy.retain(|&stream, lane| {
            let over = clock.of(stream);
            lane.pending.drain(..lane.pending.partition_point(|(tick, _)| *tick <= over));
            lane.tick > over
        });
    }
}
