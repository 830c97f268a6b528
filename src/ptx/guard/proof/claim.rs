//! What a predicate's value says about numbers, and what is known where two paths meet.

use super::algebra::{Algebra, Meaning, PathFacts};
use super::arithmetic::Type;
use super::form::Form;
use std::rc::Rc;

/// A predicate that is made of more comparisons than this says nothing.
const MOST_PARTS: u32 = 32;

const DEEPEST_MEANING: u32 = 3;

pub enum Claim {
    Never,
    Facts(PathFacts),
    /// The first register, plus `gap`, is at most the second.
    Ordered {
        low: Form,
        high: Form,
        gap: i128,
        ty: Type,
    },
    Zero(Form, u32),
    NotZero(Form, u32),
    Both([Rc<Claim>; 2]),
    Either([Rc<Claim>; 2]),
}

#[derive(Clone)]
pub struct Predicate {
    /// What follows if it is false, and if it is true.
    claims: [Rc<Claim>; 2],
    parts: u32,
}

impl PartialEq for Predicate {
    fn eq(&self, other: &Self) -> bool {
        self.claims.iter().zip(&other.claims).all(|(own, other)| Rc::ptr_eq(own, other))
    }
}

impl Predicate {
    fn new(if_false: Claim, if_true: Claim) -> Self {
        Self { claims: [if_false.into(), if_true.into()], parts: 1 }
    }

    pub fn unknown() -> Self {
        Self::new(Claim::Facts(vec![]), Claim::Facts(vec![]))
    }

    pub fn constant(value: bool) -> Self {
        Self::new(Claim::Never, Claim::Facts(vec![])).negated_if(!value)
    }

    pub fn less(a: Form, b: Form, ty: Type) -> Self {
        let if_false = Claim::Ordered { low: b.clone(), high: a.clone(), gap: 0, ty };
        Self::new(if_false, Claim::Ordered { low: a, high: b, gap: 1, ty })
    }

    pub fn zero(form: Form, bits: u32) -> Self {
        Self::new(Claim::NotZero(form.clone(), bits), Claim::Zero(form, bits))
    }

    pub fn claim(&self, value: bool) -> &Rc<Claim> {
        &self.claims[usize::from(value)]
    }

    pub fn negated_if(mut self, is_negated: bool) -> Self {
        self.claims.swap(0, is_negated.into());
        self
    }

    pub fn and(&self, other: &Self) -> Self {
        let pair = |value| [self, other].map(|predicate| predicate.claim(value).clone());
        Self::new(Claim::Either(pair(false)), Claim::Both(pair(true))).made_of([self, other])
    }

    pub fn or(self, other: Self) -> Self {
        self.negated_if(true).and(&other.negated_if(true)).negated_if(true)
    }

    pub fn xor(self, other: Self) -> Self {
        self.and(&other.clone().negated_if(true)).or(self.negated_if(true).and(&other))
    }

    /// One of two predicates, each with what holds where it is the one.
    pub fn merged(sides: [(&Self, Rc<Claim>); 2]) -> Self {
        let claim = |value| {
            Claim::Either(
                sides.each_ref().map(|(it, path)| Claim::Both([path.clone(), it.claim(value).clone()]).into()),
            )
        };
        Self::new(claim(false), claim(true)).made_of(sides.each_ref().map(|side| side.0))
    }

    fn made_of(self, [a, b]: [&Self; 2]) -> Self {
        if a.parts + b.parts > MOST_PARTS { Self::unknown() } else { Self { parts: a.parts + b.parts, ..self } }
    }
}

impl Algebra {
    /// Adds what the claim says to `facts`. Returns false if it cannot hold there.
    pub fn assume(&mut self, claim: &Claim, facts: &mut PathFacts) -> bool {
        self.spend(4);
        match claim {
            Claim::Never => false,
            Claim::Facts(more) => more.iter().all(|fact| self.assume_fact(fact, facts)),
            Claim::Ordered { low, high, gap, ty } => {
                let high = self.exact(high, *ty, facts);
                // An unsigned comparison is how compilers test both ends of a signed number.
                let signed = Type { is_signed: true, ..*ty };
                let is_two_sided = !ty.is_signed && self.is_at_most(&high, signed.range()[1], facts);
                let low = self.exact(low, if is_two_sided { signed } else { *ty }, facts);
                (!is_two_sided || self.assume_fact(&low, facts)) && self.assume_fact(&(&high - &low + -gap), facts)
            }
            Claim::Zero(form, bits) => {
                let form = self.exact(form, Type::signed(*bits), facts);
                self.assume_fact(&form, facts) && self.assume_fact(&-&form, facts)
            }
            Claim::NotZero(form, bits) => {
                let form = self.exact(form, Type::signed(*bits), facts);
                let size = [-&form, form].into_iter().find(|form| self.is_at_least(form, 0, facts));
                size.is_none_or(|size| self.assume_fact(&(size + -1), facts))
            }
            Claim::Both(claims) => claims.iter().all(|claim| self.assume(claim, facts)),
            Claim::Either(claims) => match claims.each_ref().map(|claim| self.supposing(claim, facts)) {
                [None, None] => false,
                [Some(only), None] | [None, Some(only)] => {
                    *facts = only;
                    true
                }
                [Some(_), Some(_)] => true,
            },
        }
    }

    /// The facts where the claim holds too, unless it cannot.
    pub fn supposing(&mut self, claim: &Claim, facts: &PathFacts) -> Option<PathFacts> {
        let mut facts = facts.clone();
        self.assume(claim, &mut facts).then_some(facts)
    }

    fn assume_fact(&mut self, fact: &Form, facts: &mut PathFacts) -> bool {
        let fact = self.tightened(fact);
        if self.is_at_most(&fact, -1, facts) {
            return false;
        }
        self.note(&fact, facts);
        let [(unknown, sign)] = fact.terms[..] else { return true };
        let claims = match self.meaning(unknown) {
            _ if self.depth == DEEPEST_MEANING => return true,
            // These are `flag - 1` and `-flag`.
            Meaning::Flag(it) if fact.constant == -sign.max(0) => vec![it.claim(sign > 0).clone()],
            Meaning::Union(parts, ty) if sign > 0 && fact.constant <= 0 => parts
                .iter()
                .map(|it| Claim::Ordered { low: 0.into(), high: it.clone(), gap: 0, ty: *ty }.into())
                .collect(),
            _ => return true,
        };
        self.depth += 1;
        let can_hold = claims.iter().all(|claim| self.assume(claim, facts));
        self.depth -= 1;
        can_hold
    }

    /// The facts that hold on both of two paths.
    pub fn common_facts(&self, a: &PathFacts, b: &PathFacts) -> PathFacts {
        self.spend(a.len() + b.len());
        let mut common: PathFacts =
            a.iter().filter(|fact| b.contains(fact) || self.is_at_least(fact, 0, b)).cloned().collect();
        for fact in b.iter().filter(|fact| !a.contains(fact) && self.is_at_least(fact, 0, a)) {
            self.note(fact, &mut common);
        }
        common
    }

    /// A number that is one of two, each with what holds where it is the one. `picks_first` may tell which.
    pub fn merge(
        &mut self,
        sides: [(&Form, &PathFacts); 2],
        picks_first: Option<&Predicate>,
        facts: &mut PathFacts,
    ) -> Option<Form> {
        let [(a, _), (b, _)] = sides;
        if a == b {
            return Some(a.clone());
        }
        let beyond = |algebra: &Self, base: &Form| {
            let [a, b] = sides.map(|(form, facts)| algebra.spread(&(form - base), facts));
            Some(a?.or(b?))
        };
        let shared = a.part(|term| b.terms.contains(term));
        let merged = match picks_first.zip((a - b).as_constant()) {
            Some((predicate, gap)) => &self.define([0, 1], Meaning::Flag(predicate.clone())) * gap + b,
            None => self.among(beyond(self, &shared)?) + &shared,
        };
        // A clamp is below both numbers, or within a range that neither keeps by itself.
        for base in [&self.address_part(&shared), a, b].into_iter().filter(|base| base.terms != shared.terms) {
            if let Some(spread) = beyond(self, base) {
                self.note_within(&(&merged - base), [spread.low, spread.high], facts);
            }
        }
        Some(merged)
    }

    pub fn select(
        &mut self,
        predicate: &Predicate,
        if_true: &Form,
        if_false: &Form,
        facts: &mut PathFacts,
    ) -> Option<Form> {
        match [true, false].map(|value| self.supposing(predicate.claim(value), facts)) {
            [Some(yes), Some(no)] => self.merge([(if_true, &yes), (if_false, &no)], Some(predicate), facts),
            [Some(_), None] => Some(if_true.clone()),
            [None, _] => Some(if_false.clone()),
        }
    }
}
