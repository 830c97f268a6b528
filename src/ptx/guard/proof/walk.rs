//! Takes the machine along every path, and keeps what is known at each guard.

use super::algebra::{PathFacts, Referent};
use super::arithmetic::Type;
use super::claim::Claim;
use super::form::Form;
use super::machine::{Machine, State, Value};
use super::slice::{Event, Guard, Source};
use crate::base::Space;
use crate::ptx::guard::plan::Check;
use std::collections::BTreeMap;
use std::rc::Rc;

pub struct Walk<'a> {
    pub machine: Machine<'a>,
    checks: &'a [Check],
    most_effort: u64,
    /// For each check that a thread may reach, what the latest pass over it found.
    pub visits: Vec<Option<Visit>>,
    /// About how often a thread runs the current block. 0 in a pass that only looks for guesses.
    pub turns: f64,
}

pub struct Visit {
    /// It is right in so many low `bits`.
    pub address: Form,
    pub bits: u32,
    pub facts: PathFacts,
    pub turns: f64,
}

/// Where one turn of a loop leads.
#[derive(Default)]
pub struct Turn {
    pub repeats: Vec<State>,
    pub exits: Vec<(usize, State)>,
    /// The conditions on which it passed by an exit, each with what was known before.
    pub tests: Vec<(Rc<Claim>, PathFacts)>,
}

impl<'a> Walk<'a> {
    /// `None` if it takes more than `most_effort`.
    pub fn run(machine: Machine<'a>, checks: &'a [Check], most_effort: u64) -> Option<Self> {
        let state = State { varying: vec![Value::Unknown; machine.slice.slot_registers.len()], facts: vec![] };
        let visits = checks.iter().map(|_| None).collect();
        let mut walk = Self { machine, checks, most_effort, visits, turns: 1.0 };
        walk.turn(None, state)?;
        Some(walk)
    }

    pub fn has_effort_left(&self) -> bool {
        self.machine.algebra.effort() < self.most_effort
    }

    /// Goes once through the loop with this header, or through the whole kernel.
    pub fn turn(&mut self, header: Option<usize>, state: State) -> Option<Turn> {
        let blocks = &self.machine.slice.blocks;
        let is_inside = |block: usize| header.is_none_or(|header| blocks[block].loops.contains(&header));
        let (mut pending, mut turn) = (BTreeMap::from([(header.unwrap_or(0), state)]), Turn::default());
        while let Some((index, mut state)) = pending.pop_first() {
            let block = &blocks[index];
            let mut edges = vec![];
            if block.loops.last() == Some(&index) && header != Some(index) {
                edges = self.through_loop(index, state)?;
            } else {
                self.run_block(index, &mut state)?;
                let condition = block.condition.map(|(it, is_negated)| Source::Register(it, is_negated));
                let condition = condition.map(|source| self.machine.predicate(source, &mut state));
                let staying = block.successors.iter().filter(|(next, _)| is_inside(*next)).count();
                for &(next, value) in &block.successors {
                    let (mut state, claim) = (state.clone(), condition.as_ref().map(|it| it.claim(value)));
                    if staying == 1 && header.is_some() && is_inside(next) {
                        turn.tests.extend(claim.map(|claim| (claim.clone(), state.facts.clone())));
                    }
                    if claim.is_none_or(|claim| self.machine.algebra.assume(claim, &mut state.facts)) {
                        edges.push((next, state));
                    }
                }
            }
            for (next, state) in edges {
                if header == Some(next) {
                    turn.repeats.push(state);
                } else if is_inside(next) {
                    let joined = pending.get(&next).map(|other| self.machine.join(other, &state));
                    pending.insert(next, joined.unwrap_or(state));
                } else {
                    turn.exits.push((next, state));
                }
            }
        }
        Some(turn)
    }

    fn run_block(&mut self, index: usize, state: &mut State) -> Option<()> {
        self.machine.algebra.spend(8 + state.varying.len());
        for event in &self.machine.slice.events[index] {
            self.has_effort_left().then_some(())?;
            match event {
                Event::Assignment(assignment) => self.machine.assign(assignment, state),
                Event::Guard(guard) if self.turns > 0.0 => self.visits[guard.check] = self.visit(guard, state),
                Event::Guard(_) => {}
            }
        }
        self.has_effort_left().then_some(())
    }

    /// `None` if no thread makes the access.
    fn visit(&mut self, guard: &Guard, state: &mut State) -> Option<Visit> {
        let (machine, access) = (&mut self.machine, &self.checks[guard.check].access);
        let is_wide = matches!(access.space, Space::Generic | Space::Global);
        let (base, bits) = match guard.base {
            Source::Register(register, _) => match machine.slice.bits[register as usize] {
                bits @ (64 | 32) if bits == 64 || !is_wide => (machine.number(guard.base, state), bits),
                _ => (machine.number(Source::Unknown, state), 64),
            },
            Source::Variable(index, offset) => {
                let start = machine.start(Referent::Variable { index, is_generic: access.space == Space::Generic });
                (start + i128::from(offset), 64)
            }
            other => (machine.number(other, state), 64),
        };
        let mut address = base + i128::from(access.offset);
        if let Some((count, (_, scale))) = guard.count.zip(access.scaled.as_ref()) {
            address = &machine.exact(count, Type::signed(32), state) * (*scale).into() + &address;
        }
        let conditions: Vec<_> = guard.conditions.iter().map(|it| machine.predicate(*it, state)).collect();
        let mut facts = state.facts.clone();
        let is_made = conditions.iter().all(|it| machine.algebra.assume(it.claim(true), &mut facts));
        is_made.then(|| Visit { address: address.wrapped(bits), bits, facts, turns: self.turns })
    }
}
