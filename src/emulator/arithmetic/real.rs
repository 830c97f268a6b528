//! Floating-point formats and rounding.
//!
//! Arithmetic in a format narrower than `f64` is done in `f64`, where products are exact. Sums are rounded to odd,
//! which keeps enough for the one real rounding that follows. That is many times faster than software floats, which
//! serve only for `f64`'s own directed rounding.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    BF16,
    TF32,
    F32,
    F64,
    E4M3,
    E5M2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    #[inline(always)]
    pub fn to_whole(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::NearestAway => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    fn soft(self) -> Round {
        match self {
            Self::Nearest => Round::NearestTiesToEven,
            Self::NearestAway => Round::NearestTiesToAway,
            Self::Zero => Round::TowardZero,
            Self::Down => Round::TowardNegative,
            Self::Up => Round::TowardPositive,
        }
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    /// The bits of its exponent and of its fraction, and the unused bits below them.
    #[inline(always)]
    fn fields(self) -> (u32, u32, u32) {
        match self {
            Self::F16 => (5, 10, 0),
            Self::BF16 => (8, 7, 0),
            Self::TF32 => (8, 10, 13),
            Self::F32 => (8, 23, 0),
            Self::F64 => (11, 52, 0),
            Self::E4M3 => (4, 3, 0),
            Self::E5M2 => (5, 2, 0),
        }
    }

    #[inline(always)]
    pub fn sign(self) -> u64 {
        let (exponent, fraction, unused) = self.fields();
        1 << (exponent + fraction + unused)
    }

    /// The NaN that a GPU's arithmetic gives in the narrower formats.
    #[inline(always)]
    pub fn nan(self) -> u64 {
        (self.sign() - 1) >> self.fields().2 << self.fields().2
    }

    /// The exponent of its smallest normal number.
    #[inline(always)]
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.fields().0 - 1))
    }

    pub fn smallest_normal(self) -> f64 {
        power_of_two(self.least_exponent())
    }

    /// The bits of its largest finite number, without the unused ones. E4M3 has no infinity.
    #[inline(always)]
    fn largest(self) -> u64 {
        let (exponent, fraction, _) = self.fields();
        if self == Self::E4M3 { 0x7E } else { (((1 << exponent) - 1) << fraction) - 1 }
    }

    #[inline(always)]
    pub fn is_subnormal(self, bits: u64) -> bool {
        let (_, fraction, unused) = self.fields();
        (1..1 << (fraction + unused)).contains(&(bits & (self.sign() - 1)))
    }

    #[inline(always)]
    pub fn flush(self, bits: u64) -> u64 {
        if self.is_subnormal(bits) { bits & self.sign() } else { bits }
    }

    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        let (_, fraction, unused) = self.fields();
        let magnitude = (bits & (self.sign() - 1)) >> unused;
        let value = match self {
            Self::F64 => return f64::from_bits(bits),
            Self::F32 => return f32::from_bits(bits as u32).into(),
            _ if magnitude <= self.largest() => {
                let above_least = (magnitude >> fraction).saturating_sub(1);
                let significand = magnitude - (above_least << fraction);
                significand as f64 * power_of_two(self.least_exponent() + above_least as i32 - fraction as i32)
            }
            _ if magnitude == self.largest() + 1 && self != Self::E4M3 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// With `finite`, what would be an infinity is the largest finite number.
    #[inline(always)]
    pub fn encode(self, value: f64, rounding: Rounding, finite: bool) -> u64 {
        if self == Self::F64 {
            return value.to_bits();
        }
        if value.is_nan() {
            return self.nan();
        }
        let (_, fraction, unused) = self.fields();
        let exponent = ((value.to_bits() >> 52 & 0x7FF) as i32 - 1023).max(self.least_exponent());
        let significand = rounding.to_whole(value * power_of_two(fraction as i32 - exponent)).abs().min(1e9) as u32;
        // A significand's leading bit, and a carry out of it, add to the exponent's field.
        let magnitude = (((exponent - self.least_exponent()) as u64) << fraction) + u64::from(significand);
        let negative = value.is_sign_negative();
        let inward = rounding == Rounding::Zero || rounding == if negative { Rounding::Up } else { Rounding::Down };
        let limit = self.largest() + u64::from(!finite && (value.is_infinite() || !inward));
        magnitude.min(limit) << unused | if negative { self.sign() } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exact {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Reciprocal,
    SquareRoot,
}

impl Exact {
    /// The result in a form that [`Format::encode`] rounds rightly.
    #[inline(always)]
    pub fn apply(self, format: Format, rounding: Rounding, [a, b, c]: [f64; 3]) -> f64 {
        match self {
            _ if format == Format::F64 => self.apply_to_doubles(rounding, [a, b, c]),
            Self::Add => odd_sum(a, b, rounding),
            Self::Subtract => odd_sum(a, -b, rounding),
            Self::Multiply => a * b,
            Self::MultiplyAdd => odd_sum(a * b, c, rounding),
            Self::Divide => a / b,
            Self::Reciprocal => 1.0 / a,
            Self::SquareRoot => a.sqrt(),
        }
    }

    fn apply_to_doubles(self, rounding: Rounding, operands: [f64; 3]) -> f64 {
        let soft = |value: f64| Double::from_bits(value.to_bits().into());
        let ([a, b, c], round) = (operands.map(soft), rounding.soft());
        let result = match self {
            Self::Add => a.add_r(b, round),
            Self::Subtract => a.sub_r(b, round),
            Self::Multiply => a.mul_r(b, round),
            Self::MultiplyAdd => a.mul_add_r(b, c, round),
            Self::Divide => a.div_r(b, round),
            Self::Reciprocal => soft(1.0).div_r(a, round),
            Self::SquareRoot => return square_root(operands[0], rounding),
        };
        f64::from_bits(result.value.to_bits() as u64)
    }
}

#[inline(always)]
fn odd_sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = a + b;
    let part = sum - a;
    let error = (a - (sum - part)) + (b - part);
    match error {
        _ if sum == 0.0 && rounding == Rounding::Down => -(-a - b),
        _ if error == 0.0 || !sum.is_finite() => sum,
        _ => f64::from_bits((sum.to_bits() - u64::from((error < 0.0) != (sum < 0.0))) | 1),
    }
}

fn square_root(value: f64, rounding: Rounding) -> f64 {
    // Scaled, so that the excess cannot underflow.
    let scale = if value < 1e-200 { power_of_two(200) } else { 1.0 };
    let root = value.sqrt();
    let excess = (root * scale).mul_add(root * scale, -(value * scale * scale));
    match rounding {
        Rounding::Up if excess < 0.0 => root.next_up(),
        Rounding::Down | Rounding::Zero if excess > 0.0 => root.next_down(),
        _ => root,
    }
}

/// An integer in a form that [`Format::encode`] rounds rightly.
pub fn from_integer(value: i128, format: Format, rounding: Rounding) -> f64 {
    match value {
        _ if value.unsigned_abs() < 1 << 53 => value as i64 as f64,
        _ if format == Format::F64 => {
            f64::from_bits(Double::from_i128_r(value, rounding.soft()).value.to_bits() as u64)
        }
        _ => odd_sum((value >> 32 << 32) as f64, (value as u32).into(), rounding),
    }
}
