//! Linear forms over integer unknowns.

use smallvec::SmallVec;
use std::ops::{Add, Mul, Neg, Sub};

/// An integer that differs from thread to thread, or from turn to turn of a loop.
pub type Unknown = u32;

/// Numbers that must be exact stay below this, so that a few of them can be added without overflow.
pub const LARGEST: i128 = 1 << 100;

/// The operators wrap, which keeps a form's low 64 bits right. [`Form::exactly_times`] does not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    /// Sorted, with no coefficient of zero.
    pub terms: SmallVec<[(Unknown, i128); 4]>,
    pub constant: i128,
}

pub fn gcd(a: i128, b: i128) -> i128 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b > 1 {
        (a, b) = (b, a % b);
    }
    if b == 1 { 1 } else { a as i128 }
}

impl From<i128> for Form {
    fn from(constant: i128) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl Form {
    pub fn of(unknown: Unknown) -> Self {
        Self { terms: [(unknown, 1)].into_iter().collect(), constant: 0 }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The greatest common divisor of its coefficients, so its values lie this far apart. 0 for a constant.
    pub fn stride(&self) -> i128 {
        self.terms.iter().fold(0, |divisor, term| gcd(divisor, term.1))
    }

    /// Some of its terms, without its constant.
    pub fn part(&self, is_wanted: impl Fn(&(Unknown, i128)) -> bool) -> Self {
        Self { terms: self.terms.iter().copied().filter(is_wanted).collect(), constant: 0 }
    }

    /// Divides by a divisor of its stride, rounding down.
    pub fn over(&self, divisor: i128) -> Self {
        if divisor == 1 { self.clone() } else { self.map(|number| number.div_euclid(divisor)) }
    }

    pub fn exactly_times(&self, factor: i128) -> Option<Self> {
        let fits = |number: i128| number.checked_mul(factor).is_some_and(|it| (-LARGEST..LARGEST).contains(&it));
        (fits(self.constant) && self.terms.iter().all(|term| fits(term.1))).then(|| self * factor)
    }

    /// The form with the smallest numbers that has the same low `bits`.
    pub fn wrapped(&self, bits: u32) -> Self {
        self.map(|number| number << (128 - bits) >> (128 - bits))
    }

    fn map(&self, change: impl Fn(i128) -> i128) -> Self {
        let terms = self.terms.iter().map(|&(unknown, factor)| (unknown, change(factor)));
        Self { terms: terms.filter(|term| term.1 != 0).collect(), constant: change(self.constant) }
    }
}

impl Add<&Form> for Form {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        for &(unknown, factor) in &other.terms {
            match self.terms.binary_search_by_key(&unknown, |term| term.0) {
                Ok(index) => self.terms[index].1 = self.terms[index].1.wrapping_add(factor),
                Err(index) => self.terms.insert(index, (unknown, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self + other.constant
    }
}

impl Add<i128> for Form {
    type Output = Self;

    fn add(self, number: i128) -> Self {
        Self { constant: self.constant.wrapping_add(number), ..self }
    }
}

impl Sub for &Form {
    type Output = Form;

    fn sub(self, other: Self) -> Form {
        -other + self
    }
}

impl Neg for &Form {
    type Output = Form;

    fn neg(self) -> Form {
        self.map(i128::wrapping_neg)
    }
}

impl Mul<i128> for &Form {
    type Output = Form;

    fn mul(self, factor: i128) -> Form {
        self.map(|number| number.wrapping_mul(factor))
    }
}
