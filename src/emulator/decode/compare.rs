//! Comparisons and selection.

use super::float::Mode;
use super::lowering::Lowering;
use super::operands::Value;
use super::real::Rounding;
use super::types::{Kind, Lane, Operands, Type, with_integer};
use crate::emulator::code::Flow;
use crate::emulator::lanes::truth;

/// The outcomes of comparing two values for which a comparison holds.
#[derive(Clone, Copy)]
pub struct Relation {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Relation {
    fn named(word: &str) -> Option<Self> {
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
        Some(Self { less, equal, greater, unordered })
    }

    /// Free of branches, so that it vectorises.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        (less & self.less)
            | (equal & self.equal)
            | (greater & self.greater)
            | (!(less | equal | greater) & self.unordered)
    }
}

impl Lowering<'_, '_> {
    pub fn take_relation(&mut self) -> Option<Relation> {
        self.take_by(Relation::named)
    }

    fn compare_as<T: Lane + PartialOrd>(
        &mut self,
        result: Value,
        operands: &[Value],
        relation: Relation,
    ) -> Option<()> {
        self.map(result, operands, Flow::Mix, move |a: T, b, ()| relation.holds(a, b));
        Some(())
    }

    /// Compares one element of the instruction's first two sources, into a predicate.
    fn compare(&mut self, result: Value, ty: Type, relation: Relation, flush: bool, element: u32) -> Option<()> {
        let operands = self.sources([ty; 2])?;
        match ty.format() {
            None => with_integer!(ty, T => self.compare_as::<T>(result, &operands, relation)),
            Some(_) if ty == Type::F32 && !flush => self.compare_as::<f32>(result, &operands, relation),
            Some(_) if ty == Type::F64 => self.compare_as::<f64>(result, &operands, relation),
            Some(format) => {
                let read = move |bits: u64| {
                    Mode { flush, ..Mode::plain(format) }.read(bits >> (element * ty.bits) & ty.mask())
                };
                let holds = move |[a, b, ..]: Operands| truth(relation.holds(read(a), read(b))).into();
                self.map_bits(&result[..1], &operands, Flow::Mix, Box::new(holds));
                Some(())
            }
        }
    }

    /// The predicates that `setp` and `set` make: one for each element, or else the outcome and its opposite.
    fn predicates(&mut self, ty: Type, count: usize) -> Option<Vec<Value>> {
        let (relation, flush, logic) = (self.take_relation()?, self.take("ftz"), self.take_any(&["and", "or", "xor"]));
        let predicate = |element: usize| {
            let mut outcome = self.temporary();
            self.compare(outcome, ty, relation, flush, if ty.packed { element as u32 } else { 0 })?;
            if element == 1 && !ty.packed {
                outcome = self.derive(&[outcome], |holds: bool, (), ()| !holds);
            }
            let Some(logic) = logic else { return Some(outcome) };
            let (operands, joined) = ([outcome, self.source(3, Type::PREDICATE)?], self.temporary());
            self.combine_words(logic, joined, &operands);
            Some(joined)
        };
        (0..count).map(predicate).collect()
    }

    pub fn set_predicate(&mut self) -> Option<()> {
        let (ty, (first, second)) = (self.take_type()?, self.result_pair()?);
        if second.is_none() && self.operand(3).is_none() {
            let (relation, flush) = (self.take_relation()?, self.take("ftz"));
            return self.compare(first, ty, relation, flush, 0);
        }
        let results: Vec<_> = [Some(first), second].into_iter().flatten().map(|value| value[0]).collect();
        let predicates: Vec<_> = self.predicates(ty, results.len())?.iter().map(|value| value[0]).collect();
        self.copy(&results, &predicates);
        Some(())
    }

    pub fn set_value(&mut self) -> Option<()> {
        let (to, from, result) = (self.take_type()?, self.take_type()?, self.result()?);
        let predicates = self.predicates(from, if from.packed { 2 } else { 1 })?;
        let yes = to.format().map_or(u64::MAX, |format| format.encode(1.0, Rounding::Nearest, false));
        let yes = (yes & if from.packed { from.mask() } else { to.mask() }) as u32;
        self.map(result, &predicates, Flow::Mix, move |low: u32, high: u32, ()| low & yes | (high & yes) << 16);
        Some(())
    }

    /// `selp`, or `slct`, which chooses by a number's sign.
    pub fn select(&mut self, by_sign: bool) -> Option<()> {
        let ty = self.take_type()?;
        let chooser = if by_sign { self.take_type()? } else { Type::PREDICATE };
        let ([yes, no, mut choice], result) = (self.sources([ty, ty, chooser])?, self.result()?);
        if let Kind::Float(format) = chooser.kind {
            let mode = self.take_mode(format);
            choice = self.derive(&[choice], move |bits: u32, (), ()| mode.read(bits.into()) >= 0.0);
        } else if by_sign {
            choice = self.derive(&[choice], |value: i32, (), ()| value >= 0);
        }
        for half in 0..ty.rows() {
            let operands = [[yes[half]; 2], [no[half]; 2], choice];
            self.map(
                [result[half]; 2],
                &operands,
                Flow::Select,
                |yes: u32, no: u32, choice: bool| if choice { yes } else { no },
            );
        }
        Some(())
    }

    pub fn test_class(&mut self) -> Option<()> {
        let ty = self.take_type()?;
        let format = ty.format()?;
        let test: fn(f64, bool) -> bool = match self.take_by(Some)? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            "normal" => |value, subnormal| value.is_finite() && !subnormal,
            "subnormal" => |_, subnormal| subnormal,
            _ => return None,
        };
        self.apply_bits(&[ty], move |[a, ..]| truth(test(format.decode(a), format.is_subnormal(a))).into())
    }
}
