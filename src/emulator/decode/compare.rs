//! Comparisons and selection.

use super::bits::LOGIC;
use super::lowering::Lowering;
use super::operands::Value;
use crate::emulator::arithmetic::{Class, Operation, Relation, Rounding, Type};

fn relation_named(word: &str) -> Option<Relation> {
    let (word, unordered) = match word {
        "nan" => ("", true),
        _ => word.strip_suffix('u').filter(|word| word.len() == 2).map_or((word, false), |word| (word, true)),
    };
    let (less, equal, greater) = match word {
        "eq" => (false, true, false),
        "ne" => (true, false, true),
        "lt" | "lo" => (true, false, false),
        "le" | "ls" => (true, true, false),
        "gt" | "hi" => (false, false, true),
        "ge" | "hs" => (false, true, true),
        "num" => (true, true, true),
        "" => (false, false, false),
        _ => return None,
    };
    Some(Relation { less, equal, greater, unordered })
}

impl Lowering<'_, '_> {
    pub fn take_relation(&mut self) -> Option<Relation> {
        self.take_by(relation_named)
    }

    /// The predicates that `setp` and `set` make: one for each element, or else the outcome and its opposite.
    fn predicates(&mut self, ty: Type, count: u32) -> Option<Vec<Value>> {
        let (relation, flush, logic) = (self.take_relation()?, self.take("ftz"), self.take_one_of(&LOGIC));
        let predicate = |index: u32| {
            let (operands, element) = (self.sources([ty; 2])?, if ty.packed { index } else { 0 });
            let outcome = self.derive(Operation::Compare { relation, ty, flush, element }, &operands)?;
            let outcome = self.predicate(outcome[0], index == 1 && !ty.packed)?;
            let Some(logic) = logic else { return Some(outcome) };
            let other = self.source(3, Type::PREDICATE)?;
            self.derive(Operation::Logic(logic, Type::PREDICATE), &[outcome, other])
        };
        (0..count).map(predicate).collect()
    }

    pub fn set_predicate(&mut self) -> Option<()> {
        let (ty, (first, second)) = (self.take_type()?, self.result_pair()?);
        if second.is_none() && self.operand(3).is_none() {
            let (relation, flush) = (self.take_relation()?, self.take("ftz"));
            return self.apply(Operation::Compare { relation, ty, flush, element: 0 }, &[ty; 2]);
        }
        let results: Vec<_> = [Some(first), second].into_iter().flatten().map(|value| value[0]).collect();
        let predicates: Vec<_> = self.predicates(ty, results.len() as u32)?.iter().map(|value| value[0]).collect();
        self.copy(&results, &predicates);
        Some(())
    }

    pub fn set_value(&mut self) -> Option<()> {
        let (to, from, result) = (self.take_type()?, self.take_type()?, self.result()?);
        let predicates = self.predicates(from, if from.packed { 2 } else { 1 })?;
        let yes = to.format().map_or(u64::MAX, |format| format.encode(1.0, Rounding::Nearest, false));
        let yes = (yes & if from.packed { from.mask() } else { to.mask() }) as u32;
        self.compute(Operation::Truths { yes }, result, &predicates).map(drop)
    }

    /// `selp`, or `slct`, which chooses by a number's sign.
    pub fn select(&mut self, by_sign: bool) -> Option<()> {
        let ty = self.take_type()?;
        let chooser = if by_sign { self.take_type()? } else { Type::PREDICATE };
        let ([yes, no, mut choice], result) = (self.sources([ty, ty, chooser])?, self.result()?);
        if by_sign {
            let (relation, flush) = (Relation::AT_LEAST, self.take("ftz"));
            choice = self.derive(Operation::Compare { relation, ty: chooser, flush, element: 0 }, &[choice])?;
        }
        for half in 0..ty.rows() {
            self.compute(Operation::Select, [result[half]; 2], &[[yes[half]; 2], [no[half]; 2], choice])?;
        }
        Some(())
    }

    pub fn test_class(&mut self) -> Option<()> {
        let ty = self.take_type()?;
        let class = self.take_one_of(&[
            ("finite", Class::Finite),
            ("infinite", Class::Infinite),
            ("number", Class::Number),
            ("notanumber", Class::NotANumber),
            ("normal", Class::Normal),
            ("subnormal", Class::Subnormal),
        ])?;
        self.apply(Operation::Classify(class, ty.format()?), &[ty])
    }
}
