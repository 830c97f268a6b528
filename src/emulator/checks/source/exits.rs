//! Finds threads that never reach a barrier at which the others wait.
//!
//! A GPU counts an exited thread as arrived. So one that returns, or has nothing left to do, gets a warning. One that
//! branches or stores while the others wait, and then ends, has gone past the barrier, which is an error.

use crate::base::{AccessKind, ErrorKind, Fault, Severity, Space};
use crate::emulator::checks::divergence::{SKIPPED_BARRIER, SPLIT_BARRIER, report};
use crate::emulator::checks::seat;
use crate::emulator::code::Pc;
use crate::emulator::lanes::{Threads, WARP};
use crate::emulator::run::{Actor, Arrival, Block, Request, Scene};

const LEFT_EARLY: &str = "has threads that end without reaching this __syncthreads(), which CUDA does not allow";

#[derive(Default)]
struct BlockState {
    /// Threads that have returned, and where.
    returns: Vec<(Threads, Pc)>,
    /// Those that have gone on while others wait, and where they first did.
    work: Vec<(Threads, Pc)>,
    /// Those that a barrier has missed already.
    missed: Threads,
}

#[derive(Default)]
pub struct Exits {
    seats: Vec<BlockState>,
}

fn note(list: &mut Vec<(Threads, Pc)>, threads: &Threads, pc: Pc) {
    let new = list.iter().fold(*threads, |new, (known, _)| new.without(known));
    list.extend((!new.is_empty()).then_some((new, pc)));
}

/// The first of `threads` in a list.
fn find(scene: &Scene, list: &[(Threads, Pc)], threads: &Threads) -> Option<Actor> {
    list.iter().find_map(|(listed, pc)| {
        let both = threads.without(&threads.without(listed));
        (!both.is_empty()).then(|| Actor { pc: *pc, ..scene.actor(both.first()) })
    })
}

impl Exits {
    pub fn block_starts(&mut self, block: &Block) {
        *seat(&mut self.seats, block) = BlockState::default();
    }

    pub fn returns(&mut self, scene: &Scene, threads: &Threads) {
        note(&mut self.seats[scene.block.seat].returns, threads, scene.group.pc);
    }

    pub fn work(&mut self, scene: &Scene, threads: &Threads) {
        if scene.block.barriers.iter().any(|barrier| !barrier.arrivals.is_empty() && barrier.expected == 0) {
            note(&mut self.seats[scene.block.seat].work, threads, scene.group.pc);
        }
    }

    pub fn request(&mut self, scene: &Scene, request: &Request) {
        if request.op.kind != AccessKind::Load && request.space != Space::Local {
            self.work(scene, request.threads);
        }
    }

    pub fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {
        let (state, block) = (&mut self.seats[scene.block.seat], &*scene.block);
        let actor = |arrival: &Arrival| Actor { block: block.number, thread: arrival.threads.first(), pc: arrival.pc };
        let Some(waiter) = arrivals.first().map(actor) else { return };
        let count = scene.kernel.code[waiter.pc as usize].sources.get(1).filter(|slot| slot.is_constant());
        if count.is_none_or(|&count| scene.row(count, waiter.thread / WARP)[0] != 0) {
            return;
        }
        let (work, absent) =
            (std::mem::take(&mut state.work), block.threads.without(&block.alive).without(&state.missed));
        // Without optimisation no call is copied, so each instruction is a different one.
        if let Some(other) =
            arrivals.iter().find(|it| it.aligned && arrivals[0].aligned && it.pc != waiter.pc).map(actor)
        {
            return report(scene, waiter, Some(other), SPLIT_BARRIER.into());
        }
        if absent.is_empty() || scene.findings.threads_ended {
            return;
        }
        state.missed = state.missed.with(&absent);
        let unreturned = state.returns.iter().fold(absent, |rest, (returned, _)| rest.without(returned));
        if let Some(skipper) = find(scene, &work, &unreturned) {
            return report(scene, waiter, Some(skipper), SKIPPED_BARRIER.into());
        }
        let leaver = find(scene, &state.returns, &absent);
        if scene.findings.is_new_warning(ErrorKind::Barrier, [waiter.pc; 2]) {
            let (witness, other) = (Some(scene.witness(waiter)), leaver.map(|leaver| scene.witness(leaver)));
            let fault = Fault { witness, other, detail: LEFT_EARLY.into(), ..scene.findings.fault(ErrorKind::Barrier) };
            scene.findings.report(Fault { severity: Severity::Warning, ..fault });
        }
    }
}
