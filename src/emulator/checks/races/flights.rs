//! Asynchronous accesses to shared memory. The emulator makes them at once, but a GPU may take until their wait.

use super::flags::Flag;
use super::order::{BlockClock, History, Order};
use super::pairs::IN_FLIGHT;
use super::stamp::Stamp;
use crate::base::{AccessKind, Space};
use crate::device::Span;
use crate::emulator::checks::places::Places;
use crate::emulator::code::{Pc, Queue};
use crate::emulator::lanes::{Threads, WARP, each, has, lanes_where};
use crate::emulator::memory::addresses::{hull, overlap};
use crate::emulator::run::{Actor, Request, Scene};

/// Past this many, the oldest counts as landed.
const MOST_FLIGHTS: usize = 512;

/// One instruction's accesses, by threads that have since committed and waited together.
#[derive(Clone)]
struct Flight {
    pc: Pc,
    kind: AccessKind,
    queue: Queue,
    threads: Threads,
    hull: Span,
    /// Each with its thread.
    pieces: Vec<(Span, usize)>,
    is_sorted: bool,
    /// How many groups its threads have committed after its own. `None` before that is committed.
    age: Option<u32>,
    /// The stamp of the wait that it has landed at.
    landed: Option<Stamp>,
    /// The `mbarrier` that announces it, and when it was told.
    signal: Option<(Flag, Stamp)>,
    /// The threads that are known to have waited at that.
    cleared: Threads,
}

impl Flight {
    fn is_announced_to(&self, thread: usize, clock: &BlockClock) -> bool {
        self.signal.is_some_and(|(flag, at)| clock.known(thread).has_seen(flag, at))
    }

    /// The thread whose piece overlaps `span`.
    fn owner(&mut self, span: Span) -> Option<usize> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.pieces.sort_unstable_by_key(|(piece, _)| piece.address);
        }
        let below = self.pieces.partition_point(|(piece, _)| piece.address < span.end());
        self.pieces[..below].last().filter(|(piece, _)| overlap(*piece, span)).map(|(_, thread)| *thread)
    }
}

#[derive(Default)]
pub struct Flights(Vec<Flight>);

impl Flights {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Reports a request to shared memory that conflicts with one in flight, and notes it if it is asynchronous itself.
    #[inline(never)]
    pub fn request(
        &mut self,
        scene: &mut Scene,
        places: &Places,
        request: &Request,
        history: &History,
        clock: &BlockClock,
    ) {
        let (kind, queue) = (request.op.kind, request.op.queue);
        // Two asynchronous writes are left to the shadow, since those of one tile interleave and are costly to compare.
        let conflicts = |other: AccessKind| other != kind || kind != AccessKind::Load && queue.is_none();
        for flight in self.0.iter_mut().filter(|flight| overlap(flight.hull, request.span) && conflicts(flight.kind)) {
            let unsure = request.threads.without(&flight.cleared);
            let told = unsure.filter(|warp| lanes_where(|lane| flight.is_announced_to(warp * WARP + lane, clock)));
            flight.cleared = flight.cleared.with(&told);
            'threads: for (warp, lanes) in unsure.without(&told).parts() {
                let part = request.part(warp, lanes);
                for (thread, span) in each(lanes).map(|lane| (part.thread(lane), part.span_of(lane))) {
                    let Some(owner) = flight.owner(span) else { continue };
                    if flight.landed.is_none_or(|at| history.order(at + owner as u32, clock, thread) == Order::None) {
                        let (own, other) = (scene.actor(thread), Actor { pc: flight.pc, ..scene.actor(owner) });
                        IN_FLIGHT.report(scene, places, own, Some(other), Space::Shared, span);
                        break 'threads;
                    }
                }
            }
        }
        if let Some(queue) = queue {
            let mut pieces = Vec::with_capacity(request.threads.count() as usize);
            for (warp, lanes) in request.threads.parts() {
                let part = request.part(warp, lanes);
                pieces.extend(each(lanes).map(|lane| (part.span_of(lane), part.thread(lane))));
            }
            self.add(scene.group.pc, kind, queue, *request.threads, pieces);
        }
    }

    pub fn add(&mut self, pc: Pc, kind: AccessKind, queue: Queue, threads: Threads, pieces: Vec<(Span, usize)>) {
        let Some(around) = pieces.iter().map(|(piece, _)| *piece).reduce(hull) else { return };
        let is_alike = |flight: &Flight| (flight.kind, flight.queue, flight.threads) == (kind, queue, threads);
        let is_open = |flight: &Flight| flight.age.is_none() && flight.signal.is_none();
        // A buffer's next use stands for its last.
        self.0.retain(|flight| {
            let is_over = flight.landed.is_some() || flight.signal.is_some();
            !(is_over && flight.hull.address == around.address && is_alike(flight))
        });
        match self.0.last_mut() {
            Some(last) if last.pc == pc && is_alike(last) && is_open(last) && last.hull.end() == around.address => {
                (last.hull, last.is_sorted) = (hull(last.hull, around), false);
                last.pieces.extend(pieces);
            }
            _ => {
                let (is_sorted, age, landed, signal, cleared) = Default::default();
                self.0.push(Flight {
                    pc,
                    kind,
                    queue,
                    threads,
                    hull: around,
                    pieces,
                    is_sorted,
                    age,
                    landed,
                    signal,
                    cleared,
                });
            }
        }
        if self.0.len() > MOST_FLIGHTS {
            self.0.remove(0);
        }
    }

    /// Changes what `threads` have in flight in a queue, and splits off the share of other threads.
    fn change(&mut self, threads: &Threads, queue: Queue, change: impl Fn(&mut Flight)) {
        let mut others = vec![];
        for flight in self.0.iter_mut().filter(|flight| flight.queue == queue && flight.landed.is_none()) {
            let rest = flight.threads.without(threads);
            if rest == flight.threads {
                continue;
            }
            if !rest.is_empty() {
                let is_left = |(_, thread): &mut (Span, usize)| has(rest.lanes(*thread / WARP), *thread % WARP);
                let pieces = flight.pieces.extract_if(.., is_left).collect();
                others.push(Flight { threads: rest, pieces, ..flight.clone() });
                flight.threads = flight.threads.without(&rest);
            }
            change(flight);
        }
        self.0.append(&mut others);
    }

    pub fn commit(&mut self, threads: &Threads, queue: Queue) {
        self.change(threads, queue, |flight| flight.age = Some(flight.age.map_or(0, |age| age + 1)));
    }

    pub fn land(&mut self, threads: &Threads, queue: Queue, pending: u32, stamp: Stamp) {
        self.change(threads, queue, |flight| flight.landed = flight.age.filter(|age| *age >= pending).map(|_| stamp));
    }

    pub fn signal(&mut self, threads: &Threads, queue: Queue, flag: Flag, at: Stamp) {
        self.change(threads, queue, |flight| _ = flight.signal.get_or_insert((flag, at)));
    }

    /// For when the whole block has met.
    #[inline(always)]
    pub fn drop_landed(&mut self, clock: &BlockClock) {
        self.0.retain(|flight| flight.landed.is_none() && !flight.is_announced_to(0, clock));
    }
}
