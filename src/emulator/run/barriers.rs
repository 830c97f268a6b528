//! A block's barriers.

use super::interpreter::{Interpreter, Next};
use super::state::{Arrival, BARRIERS, Group, State, Warp};
use super::{Actor, Scene};
use crate::base::{ErrorKind, Fault};
use crate::device::Checks;
use crate::emulator::code::{Barrier, Instruction, Op, Tally};
use crate::emulator::lanes::{Lanes, Row, WARP, first, truth};

/// A thread that cannot go on.
pub struct Waiter {
    actor: Actor,
    state: State,
}

pub fn waiters(block: u64, warp: &Warp) -> impl Iterator<Item = Waiter> {
    let actor = move |group: &Group| Actor { block, warp: warp.index, lane: first(group.lanes), pc: group.pc };
    warp.groups.iter().map(move |group| Waiter { actor: actor(group), state: group.state })
}

impl Interpreter<'_, '_> {
    pub fn arrive(&mut self, barrier: Barrier, instruction: &Instruction, lanes: Lanes) -> Next {
        let [id, expected] = [0, 1].map(|index| self.scene.row(instruction.sources[index])[first(lanes)]);
        let id = id as usize % BARRIERS;
        let votes =
            barrier.reduction.map_or(0, |_| lanes & self.scene.row(instruction.sources[2]).select(|word| word != 0));
        let Scene { block, warp, group, .. } = &mut self.scene;
        let state = &mut block.barriers[id];
        let Barrier { waits, aligned, .. } = barrier;
        state.arrivals.push(Arrival {
            warp: warp.index,
            lanes,
            pc: group.pc,
            waits,
            aligned,
            votes: votes.count_ones(),
        });
        state.arrived += lanes.count_ones();
        state.expected = expected;
        let waiting = State::AtBarrier { id, openings: state.openings };
        self.open_if_complete(id);
        if !waits {
            return Next::Instruction;
        }
        self.narrow(lanes);
        self.scene.group.state = waiting;
        Next::Reschedule
    }

    pub fn open_barriers_after_exit(&mut self) {
        for id in 0..BARRIERS {
            if self.scene.block.barriers[id].arrived > 0 {
                self.open_if_complete(id);
            }
        }
    }

    fn open_if_complete(&mut self, id: usize) {
        let block = &mut *self.scene.block;
        let state = &mut block.barriers[id];
        if state.expected == 0 && state.arrived < block.threads_alive {
            return;
        }
        if state.expected != 0 {
            // The hardware counts whole warps. One arrives when all of its lanes that are alive have.
            let mut arrived = [0; WARP];
            state.arrivals.iter().for_each(|arrival| arrived[arrival.warp] |= arrival.lanes);
            let warps = || arrived.iter().zip(block.alive);
            let whole = warps().filter(|&(&arrived, alive)| arrived != 0 && alive & !arrived == 0).count();
            if whole * WARP < state.expected as usize && warps().any(|(&arrived, alive)| alive & !arrived != 0) {
                return;
            }
        }
        let mut arrivals = std::mem::take(&mut state.arrivals);
        state.tally = (arrivals.iter().map(|arrival| arrival.votes).sum(), std::mem::take(&mut state.arrived));
        state.openings += 1;
        block.progress += 1;
        self.observers.iter_mut().for_each(|observer| observer.barrier_opens(&mut self.scene, &arrivals));
        arrivals.clear();
        self.scene.block.barriers[id].arrivals = arrivals;
    }

    /// Readies the groups that have yielded, and those whose barrier has opened.
    pub fn wake(&mut self) {
        for _ in 0..self.scene.warp.groups.len() {
            let mut group = self.scene.warp.groups.remove(0);
            match group.state {
                State::Yielded => group.state = State::Ready,
                State::AtBarrier { id, openings } if self.scene.block.barriers[id].openings > openings => {
                    self.deliver_tally(&group, id);
                    (group.state, group.pc) = (State::Ready, group.pc + 1);
                }
                _ => {}
            }
            self.scene.warp.park(group);
        }
    }

    fn deliver_tally(&mut self, group: &Group, id: usize) {
        let instruction = &self.scene.kernel.code[group.pc as usize];
        let Op::Barrier(Barrier { reduction: Some(tally), .. }) = instruction.op else { return };
        let (votes, threads) = self.scene.block.barriers[id].tally;
        let result = match tally {
            Tally::Count => votes,
            Tally::All => truth(votes == threads),
            Tally::Any => truth(votes > 0),
        };
        self.scene.group = group.clone();
        self.scene.registers(group.lanes).set(instruction.results[0], &Row::splat(result));
    }

    /// Reports a block in which every thread waits for another. A GPU would hang.
    pub fn report_deadlock(&mut self, waiters: &[Waiter]) {
        let scene = &mut self.scene;
        let at_exchange = waiters.iter().find(|waiter| waiter.state == State::AtExchange);
        let Some(stuck) = at_exchange.or(waiters.first()).filter(|_| !scene.findings.threads_ended) else { return };
        let elsewhere = || waiters.iter().filter(|other| other.actor.pc != stuck.actor.pc);
        let other = elsewhere().find(|other| other.actor.warp == stuck.actor.warp).or_else(|| elsewhere().next());
        let witness = |waiter: &Waiter| scene.witness(waiter.actor);
        let detail = match at_exchange {
            Some(_) => "the mask of a warp operation names lanes that never reach it",
            None => "threads wait at a barrier that the others never reach",
        };
        let fault = scene.findings.fault(ErrorKind::Barrier);
        let fault = Fault { witness: Some(witness(stuck)), other: other.map(witness), detail: detail.into(), ..fault };
        scene.findings.report(fault);
        scene.findings.threads_ended = true;
        scene.findings.outcome.fatal |= scene.launch.checks == Checks::Off;
    }
}
