//! Finds barriers that only some threads reach, and warp operations with wrong masks.
//!
//! Threads may exit before a barrier. But one that goes *past* it, and does work that the others do after it, has
//! skipped it. That shows as a store which stands after the barrier in the source, and which both kinds of thread run.
//! In doubt there is no report, since the compiler may have merged that store with one before an early `return`.
//! The unoptimised build leaves no such doubt (`source::exits`).

use super::seat;
use crate::base::{AccessKind, ErrorKind, Fault};
use crate::emulator::code::{Kernel, Op, Pc};
use crate::emulator::lanes::{Lanes, Row, WARP, each, first, has, lanes_where};
use crate::emulator::run::{Actor, Arrival, Block, Meeting, Request, Scene};

use rustc_hash::FxHashMap;

pub const SKIPPED_BARRIER: &str = "only some threads of the block reach this __syncthreads(); the others go past it";
const SKIPPED_EXCHANGE: &str = "the mask of a warp operation names lanes that go past it without taking part";
pub const SPLIT_BARRIER: &str = "threads of one block wait at different __syncthreads() calls";

/// A thread that exited after a store, while another waited at an instruction before that store.
struct Suspicion {
    waiter: Actor,
    skipper: Actor,
    detail: &'static str,
}

#[derive(Default)]
struct BlockState {
    /// By warp: where each lane made its last store. 0 once a barrier has looked at it.
    last_stores: Vec<Row>,
    suspicions: Vec<Suspicion>,
    last_barrier: Option<Pc>,
    /// Whether a store shows that a barrier was skipped. It holds for every block.
    verdicts: FxHashMap<(Pc, Pc, bool), bool>,
}

#[derive(Default)]
pub struct Divergence {
    seats: Vec<BlockState>,
}

/// Whether `store` stands after `meeting` in the source, and after every loop around that.
fn stands_after(kernel: &Kernel, store: Pc, meeting: Pc) -> bool {
    let place = |pc: Pc| kernel.code[pc as usize].line.as_ref().filter(|line| line.line > 0);
    let (Some(later), true) = (place(store), store > meeting && place(meeting).is_some()) else { return false };
    let loops = kernel.loops.iter().filter(|code| code.contains(&meeting));
    let mut earlier = loops.flat_map(Clone::clone).chain([meeting]).filter_map(place);
    earlier.all(|line| line.file == later.file && (line.line, line.column) < (later.line, later.column))
}

/// Whether a store's address or data depends on the way that led to it, as it does where two stores have been merged.
fn depends_on_path(kernel: &Kernel, store: Pc) -> bool {
    let joins = kernel.code.iter().filter_map(|jump| if let Op::Jump(target) = jump.op { Some(target) } else { None });
    let join = joins.filter(|target| *target <= store).max().unwrap_or(0);
    let names = |pc: Pc| {
        let instruction = &kernel.code[pc as usize];
        instruction.names.split_at(instruction.sources.len())
    };
    let mut needed = names(store).0.to_vec();
    for (sources, results) in (join..store).rev().map(names) {
        if needed.extract_if(.., |name| results.contains(name)).count() > 0 {
            needed.extend(sources);
        }
    }
    let is_own = |pc: &Pc| kernel.code[*pc as usize].site.function == kernel.code[store as usize].site.function;
    let writers = |name| (0..join).filter(is_own).filter(|&pc| names(pc).1.contains(name)).count();
    needed.iter().any(|name| writers(name) > 1)
}

/// Whether `pc` lies in a loop that has no early `return`.
fn is_in_loop_with_one_exit(kernel: &Kernel, pc: Pc) -> bool {
    kernel.loops.iter().filter(|code| code.contains(&pc)).max_by_key(|code| code.len()).is_some_and(|code| {
        let leaves = |at: &Pc| {
            let instruction = &kernel.code[*at as usize];
            match instruction.op {
                Op::Jump(target) => !code.contains(&target) || *at + 1 == code.end && instruction.guard.is_some(),
                ref op => matches!(op, Op::JumpTable(_) | Op::Return | Op::Exit),
            }
        };
        code.clone().filter(leaves).count() == 1
    })
}

pub fn report(scene: &mut Scene, actor: Actor, other: Option<Actor>, detail: String) {
    if !scene.findings.threads_ended && scene.findings.is_new(ErrorKind::Barrier, [actor.pc, other.unwrap_or(actor).pc])
    {
        let (witness, other) = (Some(scene.witness(actor)), other.map(|other| scene.witness(other)));
        scene.findings.report(Fault { witness, other, detail, ..scene.findings.fault(ErrorKind::Barrier) });
    }
}

impl BlockState {
    fn suspect(&mut self, scene: &Scene, waiter: Actor, warp: usize, exited: Lanes, detail: &'static str) {
        let stores = &mut self.last_stores[warp];
        let mut lanes = exited & stores.select(|store| store > waiter.pc);
        while lanes != 0 {
            let (lane, pc) = (first(lanes), stores[first(lanes)]);
            let (kernel, repeated) = (scene.kernel, self.last_barrier == Some(waiter.pc));
            let left_early = || repeated && is_in_loop_with_one_exit(kernel, waiter.pc);
            let has_skipped = || stands_after(kernel, pc, waiter.pc) && (left_early() || !depends_on_path(kernel, pc));
            if *self.verdicts.entry((pc, waiter.pc, repeated)).or_insert_with(has_skipped) {
                self.suspicions.push(Suspicion {
                    waiter,
                    skipper: Actor { thread: warp * WARP + lane, pc, ..waiter },
                    detail,
                });
            }
            lanes &= stores.select(|store| store != pc);
        }
        stores.blend(&Row::default(), exited);
    }
}

impl Divergence {
    pub fn block_starts(&mut self, block: &Block) {
        let state = seat(&mut self.seats, block);
        state.last_stores.clear();
        state.last_stores.resize(block.warps(), Row::default());
        state.suspicions.clear();
        state.last_barrier = None;
    }

    #[inline(always)]
    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        if request.op.kind == AccessKind::Load || request.op.internal {
            return;
        }
        let (state, pc) = (&mut self.seats[scene.block.seat], scene.group.pc);
        for (warp, lanes) in request.threads.parts() {
            state.last_stores[warp].blend(&Row::splat(pc), lanes);
        }
        if state.suspicions.is_empty() {
            return;
        }
        for Suspicion { waiter, skipper, detail } in state.suspicions.extract_if(.., |each| each.skipper.pc == pc) {
            report(scene, waiter, Some(skipper), detail.into());
        }
    }

    #[inline(always)]
    pub fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        let (masks, lanes) = (meeting.masks, meeting.lanes);
        let actor = |scene: &Scene, lane: usize| {
            let party = meeting.parties.iter().find(|party| has(party.lanes, lane));
            Actor { pc: party.map_or(scene.group.pc, |party| party.pc), ..scene.actor(meeting.warp * WARP + lane) }
        };
        let mask = masks[first(lanes)];
        if mask == lanes && masks.select(|other| other != mask) & lanes == 0 {
            return;
        }
        if let Some(lane) = each(lanes & lanes_where(|lane| !has(masks[lane], lane))).next() {
            let detail = format!("lane {lane} ran a warp operation whose mask {:#010x} leaves it out", masks[lane]);
            return report(scene, actor(scene, lane), None, detail);
        }
        let disagreeing = |lane: usize| masks[lane] & lanes & masks.select(|other| (other ^ masks[lane]) & lanes != 0);
        if let Some((lane, other)) = each(lanes).find_map(|lane| Some((lane, each(disagreeing(lane)).next()?))) {
            let detail = format!(
                "lanes of one warp operation give different masks, {:#010x} and {:#010x}",
                masks[lane], masks[other]
            );
            return report(scene, actor(scene, lane), Some(actor(scene, other)), detail);
        }
        let (waiter, exited) = (actor(scene, first(lanes)), mask & !scene.block.alive.lanes(meeting.warp));
        self.seats[scene.block.seat].suspect(scene, waiter, meeting.warp, exited, SKIPPED_EXCHANGE);
    }

    pub fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {
        let actor =
            |arrival: &Arrival| Actor { block: scene.block.number, thread: arrival.threads.first(), pc: arrival.pc };
        let mut aligned = arrivals.iter().filter(|arrival| arrival.aligned);
        let Some(waiter) = aligned.next().map(actor) else { return };
        // The compiler may have copied one call, as when it unrolls a loop.
        let line = |pc: Pc| &scene.kernel.code[pc as usize].line;
        let elsewhere = |arrival: &&Arrival| {
            arrival.pc != waiter.pc && (line(arrival.pc) != line(waiter.pc) || line(waiter.pc).is_none())
        };
        if let Some(other) = aligned.find(elsewhere).map(actor) {
            return report(scene, waiter, Some(other), SPLIT_BARRIER.into());
        }
        if scene.block.alive != scene.block.threads {
            for (warp, exited) in scene.block.threads.without(&scene.block.alive).parts() {
                self.seats[scene.block.seat].suspect(scene, waiter, warp, exited, SKIPPED_BARRIER);
            }
        }
        self.seats[scene.block.seat].last_barrier = Some(waiter.pc);
    }
}
