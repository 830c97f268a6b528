//! Comparisons and selection.

use super::rowwise::{Linearity, Routine, linear, map_bits};
use super::types::{Lane, Type, with_integer};
use super::{Class, Format, Mode};
use crate::base::Space;
use crate::emulator::lanes::truth;
use crate::emulator::memory::addresses::space_of;
use std::ops::Range;

/// The outcomes of comparing two values for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl Relation {
    pub const LESS: Self = Self { less: true, equal: false, greater: false, unordered: false };
    pub const EQUAL: Self = Self { less: false, equal: true, greater: false, unordered: false };
    pub const AT_LEAST: Self = Self { less: false, equal: true, greater: true, unordered: false };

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

fn compare_as<T: Lane + PartialOrd>(linearity: Linearity, relation: Relation) -> Option<Routine> {
    linear(linearity, move |a: T, b, ()| relation.holds(a, b))
}

pub fn compare(relation: Relation, ty: Type, flush: bool, element: u32) -> Option<Routine> {
    match ty.format() {
        None => with_integer!(ty, T => compare_as::<T>(Linearity::Ordering, relation)),
        Some(_) if ty == Type::F32 && !flush => compare_as::<f32>(Linearity::Never, relation),
        Some(_) if ty == Type::F64 => compare_as::<f64>(Linearity::Never, relation),
        Some(format) => {
            let read =
                move |bits: u64| Mode { flush, ..Mode::plain(format) }.read(bits >> (element * ty.bits) & ty.mask());
            map_bits(2, move |[a, b, ..]| truth(relation.holds(read(a), read(b))).into())
        }
    }
}

pub fn select() -> Option<Routine> {
    linear(Linearity::Choice, |yes: u32, no: u32, choice: bool| if choice { yes } else { no })
}

pub fn classify(class: Class, format: Format) -> Option<Routine> {
    map_bits(1, move |[a, ..]| {
        let value = format.decode(a);
        let holds = match class {
            Class::Finite => value.is_finite(),
            Class::Infinite => value.is_infinite(),
            Class::Number => !value.is_nan(),
            Class::NotANumber => value.is_nan(),
            Class::Normal => value.is_finite() && !format.is_subnormal(a),
            Class::Subnormal => format.is_subnormal(a),
        };
        truth(holds).into()
    })
}

pub fn in_space(space: Space, constants: Vec<Range<u64>>) -> Option<Routine> {
    map_bits(1, move |[address, ..]| {
        let is_constant = constants.iter().any(|range| range.contains(&address));
        truth(space == if is_constant { Space::Const } else { space_of((address >> 32) as u32) }).into()
    })
}
