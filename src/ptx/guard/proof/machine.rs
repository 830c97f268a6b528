//! Runs a slice's instructions for all threads of a launch at once, with forms in the registers.

use super::algebra::{Algebra, PathFacts, Referent, Spread};
use super::arithmetic::{Type, low_bits};
use super::claim::{Claim, Predicate};
use super::form::Form;
use super::slice::{Assignment, Half, Logic, Nesting, Operation, Relation, Slice, Source};
use super::{ADDRESSES, Param, Situation};
use crate::base::Space;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Shared addresses are below this, in a cluster too.
const SHARED_ADDRESSES: i128 = 1 << 30;

/// How far into a variable's window `cvta` is known to keep distances.
const WINDOW: i128 = 1 << 24;

#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Unknown,
    Number(Rc<Form>),
    Predicate(Predicate),
}

/// What holds at one place in the code.
#[derive(Clone)]
pub struct State {
    /// By slot.
    pub varying: Vec<Value>,
    pub facts: PathFacts,
}

pub struct Machine<'a> {
    pub slice: &'a Slice,
    pub situation: &'a Situation,
    pub algebra: Algebra,
    /// The registers that have one writer, which comes before all their readers, so paths need not carry them.
    fixed: Vec<Value>,
    thread: [Form; 3],
    block: [Form; 3],
    starts: FxHashMap<Referent, Form>,
}

impl<'a> Machine<'a> {
    pub fn new(slice: &'a Slice, situation: &'a Situation) -> Self {
        let mut algebra = Algebra::default();
        let [thread, block] =
            [situation.block, situation.grid].map(|sides| sides.map(|side| algebra.between(0, i128::from(side) - 1)));
        let fixed = vec![Value::Unknown; slice.bits.len()];
        Self { slice, situation, algebra, fixed, thread, block, starts: FxHashMap::default() }
    }

    fn register<'s>(&'s mut self, register: u32, state: &'s mut State) -> &'s mut Value {
        match self.slice.slots[register as usize] {
            Some(slot) => &mut state.varying[slot],
            None => &mut self.fixed[register as usize],
        }
    }

    /// The address at which some memory starts.
    pub fn start(&mut self, mut referent: Referent) -> Form {
        let [first, last] = [ADDRESSES.start, ADDRESSES.end].map(i128::from);
        let places = match &mut referent {
            Referent::Argument(index) => {
                let low_byte =
                    if let Param::Pointer { low_byte, .. } = self.situation.params[*index] { low_byte } else { 0 };
                Spread { low: first + i128::from(low_byte), high: last, stride: 256 }
            }
            Referent::Variable { index, is_generic } => {
                let variable = &self.slice.variables[*index];
                *is_generic |= variable.space == Space::Global;
                let high = if variable.space == Space::Shared && !*is_generic { SHARED_ADDRESSES } else { last };
                Spread { low: 0, high, stride: variable.align.into() }
            }
        };
        self.starts.entry(referent).or_insert_with(|| self.algebra.address(referent, places)).clone()
    }

    fn extent(&self, nesting: Nesting, axis: usize) -> u32 {
        let Situation { grid, block, cluster, .. } = self.situation;
        match nesting {
            Nesting::ThreadInBlock => block[axis],
            Nesting::BlockInGrid => grid[axis],
            Nesting::BlockInCluster => cluster[axis],
            Nesting::ClusterInGrid => grid[axis] / cluster[axis],
        }
    }

    fn index(&mut self, nesting: Nesting, axis: usize, state: &mut State) -> Form {
        let part = match nesting {
            Nesting::ThreadInBlock => return self.thread[axis].clone(),
            Nesting::BlockInGrid => return self.block[axis].clone(),
            Nesting::ClusterInGrid => 0,
            Nesting::BlockInCluster => 1,
        };
        let parts = self.algebra.divide(&self.block[axis], self.situation.cluster[axis].into(), &mut state.facts);
        parts.expect("a block's index is bounded")[part].clone()
    }

    fn rank(&mut self, nesting: Nesting, state: &mut State) -> Form {
        let add = |rank: Form, axis| &rank * self.extent(nesting, axis).into() + &self.index(nesting, axis, state);
        (0..3).rev().fold(Form::default(), add)
    }

    pub fn number(&mut self, source: Source, state: &mut State) -> Form {
        let Situation { cluster, dynamic_smem, params, .. } = self.situation;
        let constant = |number: u64| Form::from(i128::from(number));
        match source {
            Source::Register(register, _) => {
                if let Value::Number(form) = self.register(register, state) {
                    return (**form).clone();
                }
                let form = self.algebra.any(Type::signed(self.slice.bits[register as usize]));
                *self.register(register, state) = Value::Number(form.clone().into());
                form
            }
            Source::Integer(value) => i128::from(value).into(),
            Source::Param(index) => match params[index] {
                Param::Number(value) => constant(value),
                Param::Pointer { offset, .. } => self.start(Referent::Argument(index)) + i128::from(offset),
            },
            Source::Variable(index, offset) => {
                self.start(Referent::Variable { index, is_generic: false }) + i128::from(offset)
            }
            Source::Index(nesting, axis) => self.index(nesting, axis, state),
            Source::Extent(nesting, axis) => constant(self.extent(nesting, axis).into()),
            Source::ClusterRank => self.rank(Nesting::BlockInCluster, state),
            Source::ClusterVolume => constant(cluster.iter().map(|&side| u64::from(side)).product()),
            Source::DynamicSmem => constant((*dynamic_smem).into()),
            Source::Lane => {
                let rank = self.rank(Nesting::ThreadInBlock, state);
                let lane = self.algebra.divide(&rank, 32, &mut state.facts).map(|[_, lane]| lane);
                lane.unwrap_or_else(|| self.algebra.between(0, 31))
            }
            Source::LaneBelow(_) | Source::Unknown => self.algebra.any(Type::signed(64)),
        }
    }

    /// A number is true if its 32 bits are not zero.
    pub fn predicate(&mut self, source: Source, state: &mut State) -> Predicate {
        match source {
            Source::Register(register, is_negated) if self.slice.bits[register as usize] == 1 => {
                let value = self.register(register, state);
                if let Value::Predicate(it) = value { it.clone().negated_if(is_negated) } else { Predicate::unknown() }
            }
            Source::Integer(value @ -1..=1) => Predicate::constant(value != 0),
            Source::LaneBelow(32..) => Predicate::constant(true),
            Source::LaneBelow(lanes) => {
                Predicate::less(self.number(Source::Lane, state), i128::from(lanes).into(), Type::signed(32))
            }
            _ => Predicate::zero(self.number(source, state), 32).negated_if(true),
        }
    }

    pub fn exact(&mut self, source: Source, ty: Type, state: &mut State) -> Form {
        let form = self.number(source, state);
        self.algebra.exact(&form, ty, &mut state.facts)
    }

    pub fn assign(&mut self, assignment: &Assignment, state: &mut State) {
        self.algebra.spend(8);
        let (bits, old) = (self.slice.bits[assignment.target as usize], Source::Register(assignment.target, false));
        let condition = assignment.condition.map(|condition| self.predicate(condition, state));
        let value = if bits == 1 {
            let new = self.logic(assignment, state);
            Value::Predicate(match condition {
                Some(it) => it.and(&new).or(it.negated_if(true).and(&self.predicate(old, state))),
                None => new,
            })
        } else {
            let mut new = self.compute(assignment, state).map(|form| form.wrapped(bits));
            if let (Some(condition), Some(form)) = (condition, &new) {
                let old = self.number(old, state);
                new = self.algebra.select(&condition, form, &old, &mut state.facts).map(|form| form.wrapped(bits));
            }
            Value::Number(new.unwrap_or_else(|| self.algebra.any(Type::signed(bits))).into())
        };
        *self.register(assignment.target, state) = value;
    }

    fn logic(&mut self, Assignment { operation, ty, sources, .. }: &Assignment, state: &mut State) -> Predicate {
        let (first, then) = match *operation {
            Operation::Move | Operation::Not => {
                return self.predicate(sources[0], state).negated_if(*operation == Operation::Not);
            }
            Operation::Bitwise(logic) => (self.predicate(sources[0], state), Some(logic)),
            Operation::Compare { relation, is_negated, then } => {
                let [a, b] = [0, 1].map(|index| self.number(sources[index], state).wrapped(ty.bits));
                let comparison = match relation {
                    Relation::Equal => Predicate::zero(&a - &b, ty.bits),
                    Relation::Less => Predicate::less(a, b, *ty),
                    Relation::Greater => Predicate::less(b, a, *ty),
                };
                (comparison.negated_if(is_negated), then)
            }
            _ => return Predicate::unknown(),
        };
        let Some(logic) = then else { return first };
        let second = self.predicate(sources[sources.len() - 1], state);
        match logic {
            Logic::And => first.and(&second),
            Logic::Or => first.or(second),
            Logic::Xor => first.xor(second),
        }
    }

    fn compute(&mut self, assignment: &Assignment, state: &mut State) -> Option<Form> {
        let Assignment { operation, ty, ref sources, target, .. } = *assignment;
        let count = if operation == Operation::Select { 2 } else { sources.len() };
        let mut inputs: [Form; 4] = Default::default();
        inputs.iter_mut().zip(&sources[..count]).for_each(|(input, source)| *input = self.number(*source, state));
        let choice = (operation == Operation::Select).then(|| self.predicate(sources[2], state));
        if let Operation::Window { space, to_generic } = operation {
            return self.through_window(&inputs[0], space, to_generic, &state.facts);
        }
        let ([a, b, c, d], algebra, facts, bits) = (inputs, &mut self.algebra, &mut state.facts, ty.bits);
        let position = |form: &Form| form.as_constant().and_then(|it| u8::try_from(it).ok()).map(u32::from);
        Some(match operation {
            Operation::Opaque if bits < self.slice.bits[target as usize] => algebra.any(ty),
            Operation::Opaque | Operation::Window { .. } | Operation::Compare { .. } => return None,
            Operation::Move => a,
            Operation::Convert(from) => {
                let value = if from.bits < bits { algebra.exact(&a, from, facts) } else { a };
                if bits < self.slice.bits[target as usize] { algebra.exact(&value, ty, facts) } else { value }
            }
            Operation::Peer => &algebra.any(ty) * 256 + &a,
            Operation::Add => a + &b,
            Operation::Subtract => algebra.simplified((&a - &b).wrapped(bits)),
            Operation::Negate => -&a,
            Operation::Not => -&a + -1,
            Operation::Multiply(Half::Low) if a.terms.is_empty() || b.terms.is_empty() => {
                let product = if a.terms.is_empty() { &b * a.constant } else { &a * b.constant };
                algebra.simplified((product + &c).wrapped(bits))
            }
            Operation::Multiply(half) => {
                let [a, b] = [a, b].map(|form| algebra.exact(&form, ty, facts));
                let product = algebra.multiply(&a, &b, facts)?;
                (if half == Half::High { algebra.shift_right(&product, bits, facts)? } else { product }) + &c
            }
            Operation::Divide | Operation::Remainder => {
                let [a, b] = [a, b].map(|form| algebra.exact(&form, ty, facts));
                algebra.div_rem(&a, &b, facts)?[usize::from(operation == Operation::Remainder)].clone()
            }
            Operation::ShiftLeft | Operation::ShiftRight => {
                let amount = algebra.exact(&b, Type::unsigned(32), facts);
                let amounts = algebra.spread(&amount, facts)?;
                let [least, most] = [amounts.low, amounts.high].map(|it| it.clamp(0, bits.into()) as u32);
                if operation == Operation::ShiftLeft && least == most {
                    return Some(&a * (1 << least));
                }
                let a = algebra.exact(&a, ty, facts);
                if least == most {
                    return algebra.shift_right(&a, least, facts);
                }
                let power = algebra.among(Spread { low: 1 << least, high: 1 << most, stride: 1 << least });
                match operation {
                    Operation::ShiftLeft => algebra.multiply(&a, &power, facts)?,
                    _ => algebra.div_rem(&a, &power, facts)?[0].clone(),
                }
            }
            Operation::Bitwise(logic) => match (logic, a.wrapped(bits), b.wrapped(bits)) {
                (Logic::And, a, b) => algebra.and(&a, &b, bits, facts)?,
                (_, a, b) => algebra.or(&a, &b, logic == Logic::Xor, bits, facts)?,
            },
            Operation::Minimum | Operation::Maximum | Operation::Absolute => {
                let [a, b] = [a, b].map(|form| algebra.exact(&form, ty, facts));
                let takes_a = Predicate::less(a.clone(), b.clone(), ty).negated_if(operation != Operation::Minimum);
                algebra.select(&takes_a, &a, &if operation == Operation::Absolute { -&a } else { b }, facts)?
            }
            Operation::Select => algebra.select(&choice?, &a.wrapped(bits), &b.wrapped(bits), facts)?,
            Operation::Extract => {
                let (start, length) = position(&b).zip(position(&c)).filter(|it| it.1 > 0 && it.0 + it.1 <= bits)?;
                let [above, _] = algebra.divide(&a.wrapped(bits), 1 << start, facts)?;
                algebra.exact(&above, Type { bits: length, ..ty }, facts)
            }
            Operation::Insert => {
                let (start, length) = position(&c).zip(position(&d)).filter(|it| it.0 + it.1 <= bits)?;
                let field = algebra.mask(&a.wrapped(bits), low_bits(length), bits, facts)?;
                &field * (1 << start) + &algebra.mask(&b.wrapped(bits), !(low_bits(length) << start), bits, facts)?
            }
        })
    }

    fn through_window(&mut self, address: &Form, space: Space, to_generic: bool, facts: &PathFacts) -> Option<Form> {
        if space == Space::Global {
            return Some(address.clone());
        }
        let Referent::Variable { index, .. } = self.algebra.referent(address)? else { return None };
        let [from, to] =
            [!to_generic, to_generic].map(|is_generic| self.start(Referent::Variable { index, is_generic }));
        let offset = (address - &from).wrapped(64);
        (self.slice.variables[index].space == space && self.algebra.is_within(&offset, [0, WINDOW], facts))
            .then(|| to + &offset)
    }

    /// What holds where two paths meet.
    pub fn join(&mut self, a: &State, b: &State) -> State {
        self.algebra.spend(a.varying.len());
        let mut facts = self.algebra.common_facts(&a.facts, &b.facts);
        let merge = |((x, y), register): ((&Value, &Value), &u32)| match (x, y) {
            _ if x == y => x.clone(),
            (Value::Number(x), Value::Number(y)) => {
                let merged = self.algebra.merge([(x, &a.facts), (y, &b.facts)], None, &mut facts);
                merged
                    .map_or(Value::Unknown, |it| Value::Number(it.wrapped(self.slice.bits[*register as usize]).into()))
            }
            (Value::Predicate(x), Value::Predicate(y)) => {
                let own = |state: &State| state.facts.iter().filter(|it| !facts.contains(it)).cloned().collect();
                Value::Predicate(Predicate::merged([(x, a), (y, b)].map(|(it, on)| (it, Claim::Facts(own(on)).into()))))
            }
            _ => Value::Unknown,
        };
        let varying = a.varying.iter().zip(&b.varying).zip(&self.slice.slot_registers).map(merge).collect();
        State { varying, facts }
    }
}
