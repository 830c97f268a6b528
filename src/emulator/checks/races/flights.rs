//! Asynchronous accesses to shared memory. The emulator makes them at once, but a GPU may take until their wait.

use super::flags::Flag;
use super::order::{BlockClock, History, Order};
use super::pairs::IN_FLIGHT;
use super::stamp::Stamp;
use crate::base::{AccessKind, Space};
use crate::device::Span;
use crate::emulator::checks::places::Places;
use crate::emulator::code::{Pc, Queue};
use crate::emulator::lanes::{Threads, WARP, each, first, has};
use crate::emulator::memory::addresses::{hull, overlap};
use crate::emulator::run::{Actor, Request, Scene};

/// Past this many, the oldest counts as landed.
const MOST_FLIGHTS: usize = 512;

/// The number of a block, and some of its threads.
pub type Issuers<'a> = (u64, &'a Threads);

/// One instruction's accesses, by threads that have since committed and waited together.
#[derive(Clone)]
struct Flight {
    pc: Pc,
    kind: AccessKind,
    queue: Queue,
    block: u64,
    threads: Threads,
    /// The address of its first piece.
    start: u64,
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
    /// By block, the threads that are known to come after all of it.
    cleared: Vec<(u64, Threads)>,
}

impl Flight {
    fn is_announced_to(&self, thread: usize, clock: &BlockClock) -> bool {
        self.signal.is_some_and(|(flag, at)| clock.known(thread).has_seen(flag, at))
    }

    /// A warp's lanes meet at the wait for a `wgmma`, so any one stands for them all.
    fn is_product_before(&self, thread: usize, history: &History, clock: &BlockClock) -> bool {
        self.landed.filter(|_| self.queue == Queue::Matrix).is_some_and(|at| {
            let mut waiters = self.threads.parts().map(|(warp, lanes)| at + (warp * WARP + first(lanes)) as u32);
            waiters.all(|wait| history.order(wait, clock, thread) != Order::None)
        })
    }

    /// Those of a request's threads that are not known to come after all of it.
    fn unsure(&mut self, block: u64, threads: &Threads, history: &History, clock: &BlockClock) -> Threads {
        let index = self.cleared.iter().position(|cleared| cleared.0 == block).unwrap_or_else(|| {
            self.cleared.push((block, Threads::default()));
            self.cleared.len() - 1
        });
        let unsure = threads.without(&self.cleared[index].1);
        if unsure.is_empty() {
            return unsure;
        }
        let is_told = |thread| self.is_announced_to(thread, clock) || self.is_product_before(thread, history, clock);
        let told = unsure.filter(|warp| {
            each(unsure.lanes(warp)).filter(|lane| is_told(warp * WARP + lane)).fold(0, |lanes, lane| lanes | 1 << lane)
        });
        self.cleared[index].1 = self.cleared[index].1.with(&told);
        unsure.without(&told)
    }

    fn is_open(&self) -> bool {
        self.age.is_none() && self.signal.is_none()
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
        // Writes of `cp.async`, and those of one bulk copy, are left to the shadow, since they are costly to compare.
        let replaces = |flight: &Flight| kind == AccessKind::Store && queue != Some(Queue::Copy) && !flight.is_open();
        let conflicts =
            |flight: &Flight| flight.kind != kind || kind != AccessKind::Load && queue.is_none() || replaces(flight);
        for flight in self.0.iter_mut().filter(|flight| overlap(flight.hull, request.span) && conflicts(flight)) {
            'threads: for (warp, lanes) in flight.unsure(scene.block.number, request.threads, history, clock).parts() {
                let part = request.part(warp, lanes);
                for (thread, span) in each(lanes).map(|lane| (part.thread(lane), part.span_of(lane))) {
                    let Some(owner) = flight.owner(span) else { continue };
                    if flight.landed.is_none_or(|at| history.order(at + owner as u32, clock, thread) == Order::None) {
                        let (own, other) =
                            (scene.actor(thread), Actor { block: flight.block, thread: owner, pc: flight.pc });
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
            self.add(scene, kind, queue, *request.threads, pieces);
        }
    }

    fn add(&mut self, scene: &Scene, kind: AccessKind, queue: Queue, threads: Threads, pieces: Vec<(Span, usize)>) {
        let Some(around) = pieces.iter().map(|(piece, _)| *piece).reduce(hull) else { return };
        let (pc, block, site) = (scene.group.pc, scene.block.number, |pc: Pc| scene.kernel.code[pc as usize].site);
        let is_alike = |flight: &Flight| (flight.kind, flight.queue, flight.block) == (kind, queue, block);
        // A bulk copy or a `wgmma` comes in many requests, in any order of addresses.
        let continues = self.0.last().is_some_and(|last| {
            let adjoins = last.pc == pc && last.hull.end() == around.address;
            is_alike(last)
                && last.threads == threads
                && last.is_open()
                && if queue == Queue::Copy { adjoins } else { site(last.pc) == site(pc) }
        });
        if queue == Queue::Copy || !continues {
            // A buffer's next use stands for its last.
            self.0.retain(|flight| {
                let is_over = flight.landed.is_some() || flight.signal.is_some();
                let is_reused = || flight.start == pieces[0].0.address && flight.threads.without(&threads).is_empty();
                !(is_over && is_alike(flight) && is_reused())
            });
        }
        match self.0.last_mut() {
            Some(last) if continues => {
                (last.hull, last.is_sorted) = (hull(last.hull, around), false);
                last.pieces.extend(pieces);
            }
            _ => {
                let (is_sorted, age, landed, signal, cleared) = Default::default();
                self.0.push(Flight {
                    pc,
                    kind,
                    queue,
                    block,
                    threads,
                    start: pieces[0].0.address,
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
    fn change(&mut self, (block, threads): Issuers, queue: Queue, change: impl Fn(&mut Flight)) {
        let mut others = vec![];
        for flight in
            self.0.iter_mut().filter(|flight| (flight.queue, flight.block) == (queue, block) && flight.landed.is_none())
        {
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

    pub fn commit(&mut self, threads: Issuers, queue: Queue) {
        self.change(threads, queue, |flight| flight.age = Some(flight.age.map_or(0, |age| age + 1)));
    }

    pub fn land(&mut self, threads: Issuers, queue: Queue, pending: u32, stamp: Stamp) {
        self.change(threads, queue, |flight| flight.landed = flight.age.filter(|age| *age >= pending).map(|_| stamp));
    }

    pub fn signal(&mut self, threads: Issuers, queue: Queue, flag: Flag, at: Stamp) {
        self.change(threads, queue, |flight| _ = flight.signal.get_or_insert((flag, at)));
    }

    /// For when the whole block has met.
    #[inline(always)]
    pub fn drop_landed(&mut self, clock: &BlockClock) {
        self.0.retain(|flight| flight.landed.is_none() && !flight.is_announced_to(0, clock));
    }
}
