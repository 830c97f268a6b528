//! A block's barriers.

use super::Actor;
use super::interpreter::{Active, Interpreter, Next};
use super::registers::Shape;
use super::state::{Arrival, BARRIERS, Group, State};
use crate::base::{ErrorKind, Fault};
use crate::device::Bulletin;
use crate::emulator::code::{Barrier, Instruction, Op, Tally};
use crate::emulator::lanes::{Row, Threads, WARP, first, truth};
use std::time::{Duration, Instant};

impl Interpreter<'_, '_> {
    #[inline(always)]
    pub fn arrive(&mut self, barrier: Barrier, instruction: &Instruction, active: &Active) -> Next {
        let [id, expected] = [0, 1].map(|index| instruction.sources[index].register(self.base));
        let (block, Barrier { waits, aligned, reduction }) = (&*self.scene.block, barrier);
        let is_plain = waits && reduction.is_none() && block.registers.uniform(expected) == Some(0);
        if is_plain
            && active.threads == block.alive
            && block.registers.uniform(id).is_some_and(|id| block.barriers[id as usize % BARRIERS].arrivals.is_empty())
        {
            let arrival = Arrival { threads: active.threads, pc: self.scene.group.pc, waits, aligned, votes: 0 };
            self.scene.block.progress += 1;
            self.core.observer.barrier_opens(&mut self.scene, &[arrival]);
            return Next::Instruction;
        }
        self.arrive_in_parts(barrier, instruction, &active.threads)
    }

    #[inline(never)]
    fn arrive_in_parts(&mut self, barrier: Barrier, instruction: &Instruction, threads: &Threads) -> Next {
        let [id, expected, predicate] = [0, 1, 2].map(|index| instruction.sources[index].register(self.base));
        let (registers, Barrier { waits, aligned, .. }) = (&self.scene.block.registers, barrier);
        // A barrier with a count may open between two warps.
        let are_alike = registers.uniform(id).is_some() && registers.uniform(expected) == Some(0);
        let mut left = *threads;
        while !left.is_empty() {
            let (block, warp) = (&mut *self.scene.block, first(left.warps()));
            let part = if are_alike { left } else { Threads::of_warp(warp, left.lanes(warp)) };
            let [id, expected] =
                [id, expected].map(|register| block.registers.row(register, warp)[part.first() % WARP]);
            let votes = barrier.reduction.map_or(0, |_| block.registers.holding(predicate, false, &part).count());
            let (id, group) = (id as usize % BARRIERS, &mut self.scene.group);
            block.barriers[id].arrivals.push(Arrival { threads: part, pc: group.pc, waits, aligned, votes });
            block.barriers[id].expected = expected;
            if waits {
                block.park(Group { threads: part, state: State::AtBarrier(id), ..group.clone() });
                group.threads = group.threads.without(&part);
            }
            self.open_if_complete(id);
            left = left.without(&part);
        }
        self.go_on()
    }

    pub fn open_barriers_after_exit(&mut self) {
        for id in 0..BARRIERS {
            if !self.scene.block.barriers[id].arrivals.is_empty() {
                self.open_if_complete(id);
            }
        }
    }

    fn open_if_complete(&mut self, id: usize) {
        let block = &mut *self.scene.block;
        let state = &mut block.barriers[id];
        let arrived = state.arrivals.iter().fold(Threads::default(), |arrived, arrival| arrived.with(&arrival.threads));
        let missing = block.alive.without(&arrived).warps();
        // The hardware counts whole warps. One arrives when all of its lanes that are alive have.
        let whole = (arrived.warps() & !missing).count_ones() * WARP as u32;
        if missing != 0 && (state.expected == 0 || whole < state.expected) {
            return;
        }
        let mut arrivals = std::mem::take(&mut state.arrivals);
        block.progress += 1;
        self.core.observer.barrier_opens(&mut self.scene, &arrivals);
        for group in self.scene.block.take_all(State::AtBarrier(id)) {
            self.deliver_tally(&group, &arrivals);
            self.scene.block.park(Group { pc: group.pc + 1, state: State::Ready, ..group });
        }
        arrivals.clear();
        self.scene.block.barriers[id].arrivals = arrivals;
    }

    fn deliver_tally(&mut self, group: &Group, arrivals: &[Arrival]) {
        let instruction = &self.scene.kernel.code[group.pc as usize];
        let Op::Barrier(Barrier { reduction: Some(tally), .. }) = instruction.op else { return };
        let votes = arrivals.iter().map(|arrival| arrival.votes).sum();
        let result = match tally {
            Tally::Count => votes,
            Tally::All => truth(votes == arrivals.iter().map(|arrival| arrival.threads.count()).sum::<u32>()),
            Tally::Any => truth(votes > 0),
        };
        self.scene.block.registers.set_summary(self.scratch, Shape::Uniform, Row::splat(result));
        self.merge(instruction.results[0].register(group.frame.rows.start), self.scratch, &group.threads);
    }

    /// Says where the block's threads stand, in case the launch never ends.
    #[cold]
    pub fn post_whereabouts(&mut self) {
        const INTERVAL: Duration = Duration::from_millis(20);
        const MOST_LINES: usize = 3;
        if self.core.last_post.is_some_and(|last| last.elapsed() < INTERVAL) {
            return;
        }
        self.core.last_post = Some(Instant::now());
        let (scene, mut groups) = (&self.scene, self.scene.block.groups.iter().collect::<Vec<_>>());
        let waits = |group: &Group| matches!(group.state, State::AtBarrier(_) | State::AtExchange);
        groups.sort_by_key(|group| (waits(group), group.threads.first()));
        let describe = |group: &&Group| {
            let witness = Some(scene.witness(Actor { pc: group.pc, ..scene.actor(group.threads.first()) }));
            let detail = if waits(group) { "was waiting" } else { "was in a loop" }.into();
            Fault { witness, detail, ..scene.findings.fault(ErrorKind::Timeout) }
        };
        let faults: Vec<Fault> = groups.iter().take(MOST_LINES).map(describe).collect();
        Bulletin::Whereabouts.post(&self.core.attachments.board, &faults);
    }

    /// Reports a block in which every thread waits for another. A GPU would hang.
    pub fn report_deadlock(&mut self) {
        let block = &*self.scene.block;
        let waiter = |group: &Group, warp: usize| {
            let thread = warp * WARP + first(group.threads.lanes(warp));
            (Actor { block: block.number, thread, pc: group.pc }, group.state)
        };
        let parts = block.groups.iter().flat_map(|group| group.threads.parts().map(move |(warp, _)| (group, warp)));
        let mut waiters: Vec<_> = parts.map(|(group, warp)| waiter(group, warp)).collect();
        waiters.sort_by_key(|(actor, _)| actor.thread);
        let at_exchange = waiters.iter().find(|(_, state)| *state == State::AtExchange);
        let Some(&(stuck, _)) = at_exchange.or(waiters.first()) else { return };
        let elsewhere = || waiters.iter().map(|waiter| waiter.0).filter(|other| other.pc != stuck.pc);
        let other = elsewhere().find(|other| other.thread / WARP == stuck.thread / WARP).or_else(|| elsewhere().next());
        let detail = match at_exchange {
            Some(_) => "the mask of a warp operation names lanes that never reach it",
            None => "threads wait at a barrier that the others never reach",
        };
        self.scene.report_deadlock(stuck, other, detail.into());
    }
}
