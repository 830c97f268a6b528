//! The unknowns of one proof, and the bounds of forms over them.
//!
//! An unknown's range and laws hold on every path, so they must never restrict other unknowns. Whatever holds only on
//! some paths is one of their [`PathFacts`].

use super::arithmetic::Type;
use super::claim::Predicate;
use super::form::{Form, LARGEST, Unknown, gcd};
use super::simplex::{self, INFEASIBLE, Row};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;

/// Forms that are never negative on a path.
pub type PathFacts = Vec<Rc<Form>>;

/// A path keeps its first facts, which bound its loops, and its latest ones.
const MOST_FACTS: usize = 48;
const FIRST_FACTS: usize = 16;

const MOST_COLUMNS: usize = 40;
const UNBOUNDED: i128 = i128::MAX;

/// Memory whose address is an unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Referent {
    /// The array that a parameter points into. It indexes the parameters that the proof reads.
    Argument(usize),
    Variable {
        index: usize,
        is_generic: bool,
    },
}

#[derive(Clone)]
pub enum Meaning {
    Free,
    /// Of this form by this number, rounded down.
    Quotient(Form, i128),
    /// It equals this form, which has the quotient in it.
    Remainder(Form),
    /// 1 where the predicate is true, and 0 where it is false.
    Flag(Predicate),
    /// The `or` of two registers, as a signed number. Compilers test its sign in place of both of theirs.
    Union([Form; 2], Type),
}

struct Definition {
    range: [i128; 2],
    meaning: Meaning,
    laws: Vec<Form>,
    referent: Option<Referent>,
    /// A Bloom filter of the free unknowns that it depends on.
    roots: u64,
}

#[derive(Default)]
pub struct Algebra {
    unknowns: Vec<Definition>,
    divisions: FxHashMap<(Form, i128), [Form; 2]>,
    /// By the terms of `x - c * (x / c)`: the same as a form of the remainder.
    remainders: FxHashMap<Form, Form>,
    effort: Cell<u64>,
    /// How many meanings are being followed, one within another.
    pub depth: u32,
}

/// The numbers from `low` to `high` that are `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub low: i128,
    pub high: i128,
    pub stride: i128,
}

impl Spread {
    pub fn or(self, other: Self) -> Self {
        let stride = gcd(gcd(self.stride, other.stride), self.low - other.low);
        Self { low: self.low.min(other.low), high: self.high.max(other.high), stride }
    }
}

impl Algebra {
    /// The work done so far, in units of some tens of nanoseconds.
    pub fn effort(&self) -> u64 {
        self.effort.get()
    }

    pub fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get() + effort as u64);
    }

    pub fn next_unknown(&self) -> Unknown {
        self.unknowns.len() as Unknown
    }

    pub fn meaning(&self, unknown: Unknown) -> &Meaning {
        &self.unknowns[unknown as usize].meaning
    }

    pub fn define(&mut self, range: [i128; 2], meaning: Meaning) -> Form {
        let unknown = Form::of(self.next_unknown());
        let (source, laws) = match &meaning {
            Meaning::Quotient(form, divisor) => {
                let remainder = form - &(&unknown * *divisor);
                (Some(form), vec![-&remainder + (divisor - 1), remainder])
            }
            Meaning::Remainder(form) => (Some(form), vec![form - &unknown, &unknown - form]),
            Meaning::Free | Meaning::Flag(_) | Meaning::Union(..) => (None, vec![]),
        };
        let referent = source.filter(|_| matches!(meaning, Meaning::Quotient(..))).and_then(|form| self.referent(form));
        let roots = source.map_or(1 << (self.unknowns.len() % 64), |form| self.roots(form));
        self.unknowns.push(Definition { range, meaning, laws, referent, roots });
        unknown
    }

    /// Some number from `low` to `high`.
    pub fn between(&mut self, low: i128, high: i128) -> Form {
        if low >= high { low.into() } else { self.define([low, high], Meaning::Free) }
    }

    pub fn among(&mut self, Spread { low, high, stride }: Spread) -> Form {
        let stride = stride.max(1);
        &self.between(low.div_euclid(stride), high.div_euclid(stride)) * stride + low.rem_euclid(stride)
    }

    /// Where `referent` starts, which is one of `places`.
    pub fn address(&mut self, referent: Referent, places: Spread) -> Form {
        let (first, address) = (self.unknowns.len(), self.among(places));
        self.unknowns[first..].iter_mut().for_each(|unknown| unknown.referent = Some(referent));
        address
    }

    /// The memory that a form seems to point into.
    pub fn referent(&self, form: &Form) -> Option<Referent> {
        form.terms.iter().find_map(|term| self.unknowns[term.0 as usize].referent)
    }

    /// Its terms that depend on where memory lies.
    pub fn address_part(&self, form: &Form) -> Form {
        form.part(|term| self.unknowns[term.0 as usize].referent.is_some())
    }

    fn roots(&self, form: &Form) -> u64 {
        form.terms.iter().fold(0, |roots, term| roots | self.unknowns[term.0 as usize].roots)
    }

    pub fn range_of(&self, unknown: Unknown) -> [i128; 2] {
        self.unknowns[unknown as usize].range
    }

    /// From its unknowns' ranges alone: the least value with `side` 0, and the greatest with 1.
    fn extreme(&self, form: &Form, side: usize) -> Option<i128> {
        let add = |sum: i128, &(unknown, factor): &(Unknown, i128)| {
            sum.checked_add(factor.checked_mul(self.range_of(unknown)[side ^ usize::from(factor < 0)])?)
        };
        form.terms.iter().try_fold(form.constant, add).filter(|sum| (-LARGEST..LARGEST).contains(sum))
    }

    /// A number that the form never exceeds. The search for a lower one ends at `goal`.
    fn ceiling(&self, form: &Form, facts: &PathFacts, goal: i128) -> i128 {
        let Some(rough) = self.extreme(form, 1) else { return UNBOUNDED };
        if rough <= goal || form.terms.is_empty() {
            return rough;
        }
        // Rounding the bound of the reduced form makes use of the unknowns being integers.
        let stride = form.stride();
        let (reduced, rest) = (form.over(stride), form.constant.rem_euclid(stride));
        let Some((objective, rows)) = self.linear_program(&reduced, facts) else { return rough };
        let size = rows.len() * objective.len();
        let (bound, steps) = simplex::maximum(objective, rows, goal.saturating_sub(rest).div_euclid(stride));
        self.spend(size * (2 + steps) / 4);
        bound.saturating_mul(stride).saturating_add(rest).max(INFEASIBLE)
    }

    /// Each variable is an unknown's distance from the end of its range that makes `form` greatest.
    fn linear_program(&self, form: &Form, facts: &PathFacts) -> Option<(Row, Vec<Row>)> {
        let (mut roots, mut others) = (self.roots(form), facts.iter().map(|fact| &**fact).collect::<Vec<_>>());
        let mut constraints = vec![];
        while let Some(index) = others.iter().rposition(|fact| self.roots(fact) & roots != 0) {
            roots |= self.roots(constraints.push_mut(others.remove(index)));
        }
        self.spend(facts.len());
        let mut columns: Vec<(Unknown, bool)> = vec![];
        let (mut pending, mut taken) = (constraints.into_iter().rev().chain([form]).collect::<Vec<_>>(), vec![]);
        while let Some(next) = pending.pop().filter(|_| columns.len() < MOST_COLUMNS) {
            for &(unknown, factor) in &next.terms {
                if !columns.iter().any(|column| column.0 == unknown) {
                    columns.push((unknown, taken.is_empty() && factor > 0));
                    pending.extend(&self.unknowns[unknown as usize].laws);
                }
            }
            taken.push(next);
        }
        let row = |form: &&Form| {
            let (mut row, mut constant) = (vec![0; columns.len() + 1], form.constant);
            for &(unknown, factor) in &form.terms {
                let column = columns.iter().position(|column| column.0 == unknown)?;
                let is_from_top = columns[column].1;
                constant =
                    constant.checked_add(factor.checked_mul(self.range_of(unknown)[usize::from(is_from_top)])?)?;
                row[column] = if is_from_top { -factor } else { factor };
            }
            row[columns.len()] = constant;
            (constant != i128::MIN).then_some(row)
        };
        let mut rows: Vec<Row> = taken[1..].iter().filter_map(row).collect();
        rows.iter().find(|row| row[columns.len()] < 0)?;
        for (column, &(unknown, _)) in columns.iter().enumerate() {
            let (row, [low, high]) = (rows.push_mut(vec![0; columns.len() + 1]), self.range_of(unknown));
            (row[column], row[columns.len()]) = (-1, high - low);
        }
        Some((row(&form)?, rows))
    }

    pub fn is_at_most(&self, form: &Form, most: i128, facts: &PathFacts) -> bool {
        self.ceiling(form, facts, most) <= most
    }

    pub fn is_at_least(&self, form: &Form, least: i128, facts: &PathFacts) -> bool {
        self.is_at_most(&-form, -least, facts)
    }

    pub fn is_within(&self, form: &Form, [least, most]: [i128; 2], facts: &PathFacts) -> bool {
        self.is_at_most(form, most, facts) && self.is_at_least(form, least, facts)
    }

    /// `None` if it is too wide to work with. Where the facts contradict each other, any answer is true.
    pub fn spread(&self, form: &Form, facts: &PathFacts) -> Option<Spread> {
        let (low, high) = (-self.ceiling(&-form, facts, INFEASIBLE), self.ceiling(form, facts, INFEASIBLE));
        match low.cmp(&high) {
            std::cmp::Ordering::Greater => Some(Spread { low: 0, high: 0, stride: 0 }),
            _ if low < -LARGEST || high > LARGEST => None,
            order => Some(Spread { low, high, stride: if order.is_eq() { 0 } else { form.stride() } }),
        }
    }

    /// The strongest way to say that a form is never negative, given that its unknowns are integers.
    pub fn tightened(&self, fact: &Form) -> Form {
        let expand = |sum: Form, &(unknown, factor): &(Unknown, i128)| match self.meaning(unknown) {
            Meaning::Remainder(form) => Some(sum + &form.exactly_times(factor)?),
            _ => Some(sum + &(&Form::of(unknown) * factor)),
        };
        let expanded = fact.terms.iter().try_fold(Form::from(fact.constant), expand);
        let fact = expanded.as_ref().filter(|expanded| expanded.stride() > fact.stride()).unwrap_or(fact);
        fact.over(fact.stride().max(1))
    }

    /// Adds a form that is known never to be negative.
    pub fn note(&self, fact: &Form, facts: &mut PathFacts) {
        if self.extreme(fact, 0).is_some_and(|least| least >= 0) {
            return;
        }
        let fact = self.tightened(fact);
        match facts.iter().position(|known| known.terms == fact.terms) {
            Some(index) if facts[index].constant <= fact.constant => {}
            Some(index) => facts[index] = fact.into(),
            None => facts.push(fact.into()),
        }
        if facts.len() > MOST_FACTS {
            facts.remove(FIRST_FACTS);
        }
    }

    pub fn note_within(&self, form: &Form, [least, most]: [i128; 2], facts: &mut PathFacts) {
        self.note(&(form.clone() + -least), facts);
        self.note(&(-form + most), facts);
    }

    /// The quotient, rounded down, and the remainder. `divisor` is positive.
    pub fn divide(&mut self, form: &Form, divisor: i128, facts: &mut PathFacts) -> Option<[Form; 2]> {
        let whole = (form.part(|term| term.1 % divisor == 0) + (form.constant - form.constant.rem_euclid(divisor)))
            .over(divisor);
        let rest = form - &(&whole * divisor);
        let common = gcd(rest.stride(), divisor);
        let (reduced, by) = (rest.over(common), divisor / common);
        let quotients = |spread: Spread, by| [spread.low, spread.high].map(|end: i128| end.div_euclid(by));
        let everywhere = [self.extreme(&reduced, 0)?, self.extreme(&reduced, 1)?].map(|end| end.div_euclid(by));
        let here =
            if everywhere[0] == everywhere[1] { everywhere } else { quotients(self.spread(&reduced, facts)?, by) };
        if here[0] == here[1] {
            return Some([whole + here[0], rest + -here[0].checked_mul(divisor)?]);
        }
        let [quotient, remainder] = match self.divisions.get(&(reduced.clone(), by)) {
            Some(known) => known.clone(),
            None => self.define_division(reduced, by, everywhere),
        };
        // The simplex method would not round these.
        self.note_within(&quotient, here, facts);
        let quotient = quotient + &whole;
        if !whole.terms.is_empty()
            && let Some(spread) = self.spread(form, facts)
        {
            self.note_within(&quotient, quotients(spread, divisor), facts);
        }
        Some([quotient, &remainder * common + rest.constant.rem_euclid(common)])
    }

    fn define_division(&mut self, form: Form, divisor: i128, quotients: [i128; 2]) -> [Form; 2] {
        let quotient = self.define(quotients, Meaning::Quotient(form.clone(), divisor));
        let difference = &form - &(&quotient * divisor);
        let remainder = self.define([0, divisor - 1], Meaning::Remainder(difference.clone()));
        self.remainders.insert(difference.part(|_| true), remainder.clone() + -difference.constant);
        self.divisions.entry((form, divisor)).or_insert([quotient, remainder]).clone()
    }

    /// The same number, in terms of a remainder if it is one. Compilers write `x % c` as `x - x / c * c`.
    pub fn simplified(&self, form: Form) -> Form {
        let stride = form.stride().max(1);
        let remainder = self.remainders.get(&form.part(|_| true).over(stride));
        remainder.and_then(|remainder| Some(remainder.exactly_times(stride)? + form.constant)).unwrap_or(form)
    }
}
