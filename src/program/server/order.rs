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

/// For each stream, how much of its work is known to be over.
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

struct Lane {
    clock: Clock,
    is_blocking: bool,
    /// The accesses that the host has not waited for, with their ticks.
    pending: VecDeque<(u64, Access)>,
}

#[derive(Default)]
pub struct StreamOrder {
    streams: FxHashMap<u64, Lane>,
    /// What the host has waited for.
    host: Clock,
    /// Streams that were destroyed, to be forgotten once their work is over.
    destroyed: Vec<u64>,
}

impl StreamOrder {
    pub fn add_stream(&mut self, stream: u64, is_blocking: bool) {
        self.streams.entry(stream).or_insert(Lane { clock: Clock::default(), is_blocking, pending: VecDeque::new() });
    }

    pub fn destroy_stream(&mut self, stream: u64) {
        self.destroyed.push(stream);
    }

    pub fn has_stream(&self, stream: u64) -> bool {
        self.streams.contains_key(&stream) && !self.destroyed.contains(&stream)
    }

    /// Whether two pieces of work could run at once.
    pub fn has_several_streams(&self) -> bool {
        self.streams.len() > 1
    }

    /// All that is over before the stream's next work starts.
    pub fn clock(&self, stream: u64) -> Clock {
        let mut clock = self.host.clone();
        let is_blocking = self.streams.get(&stream).is_some_and(|lane| lane.is_blocking);
        for (&other, lane) in &self.streams {
            if other == stream || is_blocking && lane.is_blocking && (stream == LEGACY || other == LEGACY) {
                clock.join(&lane.clock);
            }
        }
        clock
    }

    /// Makes the stream's next work wait for `clock`, and returns all that it then waits for.
    pub fn wait(&mut self, stream: u64, clock: &Clock) -> Clock {
        let mut joined = self.clock(stream);
        joined.join(clock);
        self.streams.entry(stream).and_modify(|lane| lane.clock = joined.clone());
        joined
    }

    /// Puts work in a stream. Returns its first conflict with work that it does not wait for.
    pub fn add_work(&mut self, stream: u64, access: Access) -> Option<Conflict> {
        let mut clock = self.clock(stream);
        let conflict = self.conflict(&clock, &access);
        let tick = *clock.0.entry(stream).and_modify(|tick| *tick += 1).or_insert(1);
        let lane = self.streams.get_mut(&stream)?;
        lane.clock = clock;
        if lane.pending.len() == MOST_PENDING {
            lane.pending.pop_front();
        }
        lane.pending.push_back((tick, access));
        conflict
    }

    fn conflict(&self, clock: &Clock, access: &Access) -> Option<Conflict> {
        self.streams.iter().find_map(|(&stream, lane)| {
            let mut unordered = lane.pending.iter().rev().take_while(|(tick, _)| *tick > clock.of(stream));
            unordered.find_map(|(_, earlier)| earlier.conflict(access))
        })
    }

    /// The first conflict of something that the host does now.
    pub fn host_conflict(&self, access: &Access) -> Option<Conflict> {
        self.conflict(&self.host, access)
    }

    /// The latest work that may use a mirrored allocation, and that the host has not waited for.
    pub fn user_of(&self, start: u64) -> Option<&Access> {
        let mut pending = self.streams.values().flat_map(|lane| lane.pending.iter().rev());
        pending.find_map(|(_, access)| access.mirrors.contains(&start).then_some(access))
    }

    pub fn everything(&self) -> Clock {
        let mut clock = Clock::default();
        self.streams.values().for_each(|lane| clock.join(&lane.clock));
        clock
    }

    /// The host has waited for `clock`.
    pub fn join_host(&mut self, clock: &Clock) {
        self.host.join(clock);
        for (&stream, lane) in &mut self.streams {
            lane.pending.retain(|(tick, _)| *tick > self.host.of(stream));
        }
        for stream in
            self.destroyed.extract_if(.., |stream| self.streams[stream].pending.is_empty()).collect::<Vec<_>>()
        {
            self.streams.remove(&stream);
            self.host.0.remove(&stream);
            self.streams.values_mut().for_each(|lane| _ = lane.clock.0.remove(&stream));
        }
    }
}
