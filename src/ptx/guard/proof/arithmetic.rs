//! PTX's integer arithmetic on forms.
//!
//! A register's form need only agree with it in the register's bits, so sums and multiples may wrap around freely.
//! Whatever depends on the value itself first asks [`Algebra::exact`] for that. `None` stands for any value.

use super::algebra::{Algebra, Meaning, PathFacts, Spread};
use super::form::{Form, LARGEST, gcd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub bits: u32,
    pub is_signed: bool,
}

impl Type {
    pub fn signed(bits: u32) -> Self {
        Self { bits, is_signed: true }
    }

    pub fn unsigned(bits: u32) -> Self {
        Self { bits, is_signed: false }
    }

    pub fn range(self) -> [i128; 2] {
        let least = if self.is_signed { -1 << (self.bits - 1) } else { 0 };
        [least, least + low_bits(self.bits)]
    }
}

pub fn low_bits(count: u32) -> i128 {
    (1 << count) - 1
}

/// All bits up to the highest of a number that is not negative.
fn smeared(number: i128) -> i128 {
    i128::MAX >> (number.leading_zeros() - 1)
}

impl Algebra {
    pub fn any(&mut self, ty: Type) -> Form {
        let [least, most] = ty.range();
        self.between(least, most)
    }

    /// The number that a register's low bits stand for.
    pub fn exact(&mut self, form: &Form, ty: Type, facts: &mut PathFacts) -> Form {
        let (form, range) = (form.wrapped(ty.bits), ty.range());
        if self.is_within(&form, range, facts) {
            return form;
        }
        match self.divide(&(form + -range[0]), 1 << ty.bits, facts) {
            Some([_, remainder]) => remainder + range[0],
            None => self.any(ty),
        }
    }

    /// The whole product of two exact numbers.
    pub fn multiply(&mut self, a: &Form, b: &Form, facts: &PathFacts) -> Option<Form> {
        if let Some((factor, form)) = a.as_constant().zip(Some(b)).or(b.as_constant().zip(Some(a))) {
            return form.exactly_times(factor);
        }
        match [self.spread(a, facts)?, self.spread(b, facts)?] {
            [Spread { low, stride: 0, .. }, _] => b.exactly_times(low),
            [_, Spread { low, stride: 0, .. }] => a.exactly_times(low),
            [a, b] => {
                let product = |x: i128, y| x.checked_mul(y).filter(|it| (-LARGEST..LARGEST).contains(it));
                let ends = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)];
                let ends = ends.into_iter().map(|(x, y)| product(x, y)).collect::<Option<Vec<_>>>()?;
                let stride = product(gcd(a.low, a.stride), gcd(b.low, b.stride))?;
                Some(self.among(Spread { low: *ends.iter().min()?, high: *ends.iter().max()?, stride }))
            }
        }
    }

    /// The quotient and the remainder of two exact numbers, as `div` and `rem` give them.
    pub fn div_rem(&mut self, a: &Form, b: &Form, facts: &mut PathFacts) -> Option<[Form; 2]> {
        let divisors = self.spread(b, facts).filter(|divisors| divisors.low > 0)?;
        let dividends = self.spread(a, facts).filter(|dividends| dividends.low >= 0)?;
        if divisors.stride == 0 {
            return self.divide(a, divisors.low, facts);
        }
        let remainder = self.between(0, dividends.high.min(divisors.high - 1));
        self.note(&(b - &remainder + -1), facts);
        Some([self.between(dividends.low / divisors.high, dividends.high / divisors.low), remainder])
    }

    /// Of an exact number. Compilers divide by a constant with a product and shifts, which this turns back.
    pub fn shift_right(&mut self, form: &Form, bits: u32, facts: &mut PathFacts) -> Option<Form> {
        let before_last_shift = |&(unknown, factor): &(u32, i128)| match self.meaning(unknown) {
            Meaning::Quotient(dividend, by) if factor == 1 && (by.count_ones() > 1 || *by >= 1 << 24) => {
                let divisor = by.checked_mul(1 << bits).filter(|divisor| *divisor < LARGEST)?;
                Some(((form - &Form::of(unknown)).exactly_times(*by)? + dividend, divisor))
            }
            _ => None,
        };
        let (form, divisor) = form.terms.iter().find_map(before_last_shift).unwrap_or((form.clone(), 1 << bits));
        let (form, divisor) = self.simpler_ratio(&form, divisor, facts).unwrap_or((form, divisor));
        self.divide(&form, divisor, facts).map(|[quotient, _]| quotient)
    }

    /// A dividend and a smaller divisor with the same quotient, from the continued fraction of their ratio.
    fn simpler_ratio(&self, form: &Form, divisor: i128, facts: &PathFacts) -> Option<(Form, i128)> {
        let factor = Some(gcd(form.stride(), form.constant)).filter(|factor| *factor >= 1 << 7)?;
        let base = form.over(factor);
        let most = self.spread(&base, facts).filter(|spread| spread.low >= 0)?.high;
        let (mut rest, mut numerators, mut denominators) = ([factor, divisor], [0i128, 1], [1i128, 0]);
        while rest[1] != 0 {
            let next = |[older, newer]: [i128; 2]| Some([newer, (rest[0] / rest[1]).checked_mul(newer)? + older]);
            (numerators, denominators, rest) = (next(numerators)?, next(denominators)?, [rest[1], rest[0] % rest[1]]);
            let excess = factor.checked_mul(denominators[1])? - divisor.checked_mul(numerators[1])?;
            // The ratios then differ by less than one step of the simpler one.
            if excess > 0 && excess.checked_mul(most)? < divisor {
                return Some((base.exactly_times(numerators[1])?, denominators[1]));
            }
        }
        None
    }

    /// The bits of a register that may be set.
    fn possible_bits(&self, form: &Form, bits: u32, facts: &PathFacts) -> i128 {
        let all = low_bits(bits);
        let add_term = |sum: i128, &(unknown, factor): &(u32, i128)| {
            let [low, high] = self.range_of(unknown);
            let most = factor.checked_mul(high).filter(|_| factor > 0 && low >= 0).map_or(all, smeared);
            let term = most & all & -1 << factor.trailing_zeros();
            // Carries start at the lowest bit that both may have.
            let carries = if sum & term == 0 { 0 } else { smeared(sum + term) & -1 << (sum & term).trailing_zeros() };
            (sum | term | carries) & all
        };
        let spread = self.spread(form, facts).filter(|spread| spread.low >= 0);
        form.terms.iter().fold(form.constant & all, add_term) & spread.map_or(all, |spread| smeared(spread.high))
    }

    /// A number with no bits but these.
    fn within_bits(&mut self, mask: i128) -> Form {
        self.among(Spread { low: 0, high: mask, stride: mask & -mask })
    }

    pub fn mask(&mut self, form: &Form, mask: i128, bits: u32, facts: &mut PathFacts) -> Option<Form> {
        let possible = self.possible_bits(form, bits, facts);
        let (mut rest, mut result) = (mask & low_bits(bits), Form::default());
        if possible & !rest == 0 {
            return Some(form.clone());
        }
        while rest & possible != 0 {
            let start = rest.trailing_zeros();
            let length = (rest >> start).trailing_ones();
            let run = low_bits(length) << start;
            if run & possible != 0 {
                let [above, _] = self.divide(form, 1 << start, facts)?;
                let field =
                    if start + length == bits { above } else { self.divide(&above, 1 << length, facts)?[1].clone() };
                result = result + &(&field * (1 << start));
            }
            rest -= run;
        }
        Some(result)
    }

    pub fn and(&mut self, a: &Form, b: &Form, bits: u32, facts: &mut PathFacts) -> Option<Form> {
        match (a.as_constant(), b.as_constant()) {
            (Some(a), Some(b)) => Some((a & b).into()),
            (Some(mask), _) => self.mask(b, mask, bits, facts),
            (_, Some(mask)) => self.mask(a, mask, bits, facts),
            _ => Some(self.within_bits(self.possible_bits(a, bits, facts) & self.possible_bits(b, bits, facts))),
        }
    }

    /// `a | b`, or with `is_exclusive`, `a ^ b`.
    pub fn or(&mut self, a: &Form, b: &Form, is_exclusive: bool, bits: u32, facts: &mut PathFacts) -> Option<Form> {
        let mut sides = [a, b].map(|form| (self.possible_bits(form, bits, facts), form));
        if sides[0].0 & sides[1].0 == 0 {
            return Some(a.clone() + b);
        }
        sides.sort_by_key(|(possible, form)| (!form.terms.is_empty(), *possible));
        let [(changed, narrow), (_, wide)] = sides;
        if narrow.terms.is_empty() {
            // Each of its bits is added, and those that were set already are taken away.
            let twice = &self.mask(wide, changed, bits, facts)? * (1 + i128::from(is_exclusive));
            return Some(&(wide.clone() + narrow) - &twice);
        }
        if !is_exclusive && (sides[0].0 | sides[1].0) >> (bits - 1) != 0 {
            let ty = Type::signed(bits);
            return Some(self.define(ty.range(), Meaning::Union([a.clone(), b.clone()], ty)));
        }
        // A swizzle: the bits around the narrower operand's stay as they are.
        let changed = smeared(changed) & -1 << changed.trailing_zeros();
        let old = self.mask(wide, changed, bits, facts)?;
        Some(self.simplified((wide - &old).wrapped(bits)) + &self.within_bits(changed))
    }
}
