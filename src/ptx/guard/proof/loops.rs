//! Loop invariants. They are guessed freely, and then proved by induction: each holds as the loop starts, and a turn
//! that starts with them all ends with them all. A guess that fails is weakened, and the turn is run again.

use super::algebra::{PathFacts, Spread};
use super::arithmetic::Type;
use super::claim::Claim;
use super::form::{Form, Unknown};
use super::machine::{State, Value};
use super::slice::Event;
use super::walk::Walk;

/// No loop makes this many turns in anyone's lifetime.
const MOST_TURNS: i128 = 1 << 62;

/// For estimates, where a loop's turns have no known limit.
const USUAL_TURNS: f64 = 16.0;

/// A range that has grown this often is given up. That is enough for a pipeline's stages, and for doubling up to 1024.
const MOST_GROWTHS: u32 = 12;

/// A register that one turn hands to the next.
struct Carried {
    slot: usize,
    bits: u32,
    first: Form,
    course: Course,
}

#[derive(PartialEq)]
enum Course {
    /// Each turn adds this.
    Steps(i128),
    /// Where it stays, from the address that it first pointed to, if any.
    Stays(Spread),
    Unknown,
}

/// `first + step * turns` is never negative as a turn starts. `step` is negative.
struct Limit {
    first: Form,
    step: i128,
}

impl Limit {
    fn after(&self, turns: &Form) -> Form {
        turns * self.step + &self.first
    }
}

impl Walk<'_> {
    /// The states in which threads leave the loop, each with the block that they go to.
    pub fn through_loop(&mut self, header: usize, mut entry: State) -> Option<Vec<(usize, State)>> {
        let mut carried = self.take_carried(header, &mut entry);
        let outer_turns = std::mem::take(&mut self.turns);
        let mut limits = self.guess(header, &entry, &mut carried)?;
        let mut growths = 0;
        loop {
            let (state, turns, most_turns) = self.start_turn(&entry, &carried, &limits);
            self.turns = outer_turns * most_turns.map_or(USUAL_TURNS, |most| most as f64 + 1.0);
            let turn = self.turn(Some(header), state)?;
            let (algebra, next) = (&self.machine.algebra, turns + 1);

            // A wrong step would spoil the other guesses, so those are judged only once all steps hold.
            let mut holds = true;
            for register in &mut carried {
                let Course::Steps(step) = register.course else { continue };
                let error = self.spread_from(register, &(&next * step + &register.first), &turn.repeats);
                if !turn.repeats.is_empty() && error.is_none_or(|error| (error.low, error.high) != (0, 0)) {
                    (register.course, holds) = (self.at_rest(register, &entry.facts), false);
                }
            }
            if holds {
                let count = limits.len();
                limits.retain(|it| turn.repeats.iter().all(|at| algebra.is_at_least(&it.after(&next), 0, &at.facts)));
                holds = limits.len() == count;
                for register in carried.iter_mut().filter(|_| !turn.repeats.is_empty()) {
                    let Course::Stays(spread) = register.course else { continue };
                    let reached = self.spread_from(register, &algebra.address_part(&register.first), &turn.repeats);
                    let grown = reached.map(|reached| reached.or(spread));
                    if grown != Some(spread) {
                        let grown = grown.filter(|_| growths < MOST_GROWTHS);
                        (register.course, holds) = (grown.map_or(Course::Unknown, Course::Stays), false);
                    }
                }
                growths += 1;
            }
            if holds {
                self.turns = outer_turns;
                return Some(turn.exits);
            }
        }
    }

    /// Makes all that the loop writes unknown in `entry`, and returns the numbers that were there.
    fn take_carried(&self, header: usize, entry: &mut State) -> Vec<Carried> {
        let slice = self.machine.slice;
        self.machine.algebra.spend((slice.blocks.len() - header) / 4);
        let inside = (header..slice.blocks.len()).filter(|&block| slice.blocks[block].loops.contains(&header));
        let take = |event: &Event| {
            let Event::Assignment(assignment) = event else { return None };
            let (slot, bits) = (slice.slots[assignment.target as usize]?, slice.bits[assignment.target as usize]);
            let Value::Number(first) = std::mem::take(&mut entry.varying[slot]) else { return None };
            Some(Carried { slot, bits, first: (*first).clone(), course: Course::Steps(0) })
        };
        inside.flat_map(|block| &slice.events[block]).filter_map(take).collect()
    }

    /// Runs one turn with each register nudged by an unknown of its own, which shows what depends on it.
    fn guess(&mut self, header: usize, entry: &State, carried: &mut [Carried]) -> Option<Vec<Limit>> {
        let (mut state, first_nudge) = (entry.clone(), self.machine.algebra.next_unknown());
        let nudged: Vec<Form> = carried.iter().map(|it| self.machine.algebra.between(0, 1) + &it.first).collect();
        for (register, form) in carried.iter().zip(&nudged) {
            state.varying[register.slot] = Value::Number(form.clone().into());
        }
        let turn = self.turn(Some(header), state)?;
        for (register, form) in carried.iter_mut().zip(&nudged) {
            register.course = match self.spread_from(register, form, &turn.repeats) {
                Some(Spread { low, stride: 0, .. }) => Course::Steps(low),
                _ => self.at_rest(register, &entry.facts),
            };
        }
        let mut margins = vec![];
        for (claim, mut facts) in turn.tests {
            self.find_margins(&claim, &mut facts, &mut margins);
        }
        let step_of = |&(unknown, factor): &(Unknown, i128)| match unknown.checked_sub(first_nudge) {
            None => Some(0),
            Some(index) => match carried.get(index as usize)?.course {
                Course::Steps(step) => step.checked_mul(factor).filter(|step| step.unsigned_abs() < 1 << 36),
                _ => None,
            },
        };
        let limit = |margin: Form| {
            let step = margin.terms.iter().map(step_of).sum::<Option<i128>>().filter(|step| *step < 0)?;
            // A turn starts only if the one before it passed the test, but the first turn starts regardless.
            let first = margin.part(|term| term.0 < first_nudge) + (margin.constant - step);
            let least = self.machine.algebra.spread(&first, &entry.facts)?.low;
            Some(Limit { first: first + -least.min(0), step })
        };
        Some(margins.into_iter().filter_map(limit).collect())
    }

    /// Forms that may be kept from being negative by a claim.
    fn find_margins(&mut self, claim: &Claim, facts: &mut PathFacts, margins: &mut Vec<Form>) {
        let algebra = &mut self.machine.algebra;
        match claim {
            Claim::Ordered { low, high, gap, ty } => {
                margins.push(&algebra.exact(high, *ty, facts) - &algebra.exact(low, *ty, facts) + -gap);
            }
            Claim::NotZero(form, bits) => {
                let form = algebra.exact(form, Type::signed(*bits), facts);
                margins.extend([-&form + -1, form + -1]);
            }
            Claim::Both(claims) => claims.iter().for_each(|claim| self.find_margins(claim, facts, margins)),
            Claim::Never | Claim::Facts(_) | Claim::Zero(..) | Claim::Either(_) => {}
        }
    }

    /// The guess that a register keeps to the values that it may have at first.
    fn at_rest(&self, register: &Carried, facts: &PathFacts) -> Course {
        let algebra = &self.machine.algebra;
        let offset = &register.first - &algebra.address_part(&register.first);
        algebra.spread(&offset, facts).map_or(Course::Unknown, Course::Stays)
    }

    /// How far a register is from `base` in any of these states.
    fn spread_from(&self, register: &Carried, base: &Form, states: &[State]) -> Option<Spread> {
        let spread = |state: &State| match &state.varying[register.slot] {
            Value::Number(form) => self.machine.algebra.spread(&(&**form - base).wrapped(register.bits), &state.facts),
            _ => None,
        };
        states.iter().map(spread).reduce(|a, b| Some(a?.or(b?)))?
    }

    /// The state as any turn starts, how many turns came before it, and the most that can have.
    fn start_turn(&mut self, entry: &State, carried: &[Carried], limits: &[Limit]) -> (State, Form, Option<i128>) {
        let (algebra, mut state) = (&mut self.machine.algebra, entry.clone());
        let most = limits.iter().filter_map(|it| Some(algebra.spread(&it.first, &entry.facts)?.high / -it.step)).min();
        let turns = algebra.between(0, most.unwrap_or(MOST_TURNS).min(MOST_TURNS));
        limits.iter().for_each(|limit| algebra.note(&limit.after(&turns), &mut state.facts));
        for register in carried {
            let form = match register.course {
                Course::Steps(step) => &turns * step + &register.first,
                Course::Stays(spread) => algebra.among(spread) + &algebra.address_part(&register.first),
                Course::Unknown => continue,
            };
            state.varying[register.slot] = Value::Number(form.wrapped(register.bits).into());
        }
        (state, turns, most)
    }
}
