//! Floating-point arithmetic.

use super::rowwise::{Routine, map, map_bits};
use super::types::Operands;
use super::{Approximation, Exact, Format, Rounding, Sign, Type};

/// How an instruction reads its operands and finishes its result.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub format: Format,
    pub rounding: Rounding,
    /// Subnormal numbers count as zero.
    pub flush: bool,
    /// To 0..=1.
    pub saturate: bool,
    pub relu: bool,
    pub finite: bool,
}

impl Mode {
    #[inline(always)]
    pub fn plain(format: Format) -> Self {
        Self { format, rounding: Rounding::Nearest, flush: false, saturate: false, relu: false, finite: false }
    }

    #[inline(always)]
    pub fn read(self, bits: u64) -> f64 {
        self.format.decode(if self.flush { self.format.flush(bits) } else { bits })
    }

    #[inline(always)]
    pub fn finish(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturate && value > 0.0 => value.min(1.0),
            _ if self.saturate || self.relu && value <= 0.0 => 0.0,
            _ => value,
        };
        let bits = self.format.encode(value, self.rounding, self.finite);
        if self.flush && self.is_tiny(value) { bits & self.format.sign() } else { bits }
    }

    /// The hardware flushes what would be below the smallest normal number even if rounded with all digits.
    fn is_tiny(self, value: f64) -> bool {
        let doubled = self.format.decode(self.format.encode(2.0 * value, self.rounding, false));
        doubled.abs() < 2.0 * self.format.smallest_normal()
    }

    pub fn is_native(self) -> bool {
        self.rounding == Rounding::Nearest && !self.saturate && !self.relu
    }
}

#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

#[inline(always)]
pub fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(Format::F32.nan() as u32) } else { value }
}

/// The lesser or greater number, where -0 is less than 0, and a NaN loses to any number.
macro_rules! extreme {
    ($a:expr, $b:expr, $greater:expr) => {{
        let a_wins = if $a == $b { $a.is_sign_negative() != $greater } else { ($a > $b) == $greater };
        if $b.is_nan() || !$a.is_nan() && a_wins { $a } else { $b }
    }};
}

/// Runs `f32` arithmetic on the host's own.
fn single(mode: Mode, function: impl Fn(f32, f32, f32) -> f32 + Copy + Send + Sync + 'static) -> Option<Routine> {
    if mode.flush {
        map(
            #[inline(always)]
            move |a, b, c| canonical(flush(function(flush(a), flush(b), flush(c)))),
        )
    } else {
        map(
            #[inline(always)]
            move |a, b, c| canonical(function(a, b, c)),
        )
    }
}

/// Runs arithmetic in any format and mode.
fn general(ty: Type, mode: Mode, function: impl Fn([f64; 3]) -> f64 + Send + Sync + 'static) -> Option<Routine> {
    let element = move |[a, b, c, _]: Operands| mode.finish(function([mode.read(a), mode.read(b), mode.read(c)]));
    map_bits(3, ty.for_each_element(element))
}

/// The usual arithmetic on `f16` or `bf16`, with the format known to the compiler so that it vectorises.
macro_rules! halves {
    ($format:expr, $exact:expr, $packed:expr; $($case:ident),*) => {
        match $exact {
            $(Exact::$case if $packed => return map(
                #[inline(always)]
                |a: u32, b: u32, c: u32| {
                    half(Exact::$case, $format, a, b, c) | half(Exact::$case, $format, a >> 16, b >> 16, c >> 16) << 16
                },
            ),
            Exact::$case => return map(
                #[inline(always)]
                |a: u32, b: u32, c: u32| half(Exact::$case, $format, a, b, c),
            ),)*
            _ => {}
        }
    };
}

#[inline(always)]
fn half(exact: Exact, format: Format, a: u32, b: u32, c: u32) -> u32 {
    let operands = [format.decode(a.into()), format.decode(b.into()), format.decode(c.into())];
    Mode::plain(format).finish(exact.apply(format, Rounding::Nearest, operands)) as u32
}

pub fn exact(exact: Exact, ty: Type, mode: Mode) -> Option<Routine> {
    macro_rules! natively {
        ($($case:ident: |$a:tt, $b:tt, $c:tt| $body:expr,)*) => {
            match (exact, mode.format) {
                $((Exact::$case, Format::F32) => return single(mode, |$a, $b, $c| $body),)*
                $((Exact::$case, Format::F64) => return map(|$a: f64, $b: f64, $c: f64| $body),)*
                _ => {}
            }
        };
    }
    if mode.is_native() && mode.flush && ty == Type::F32 && matches!(exact, Exact::Multiply | Exact::MultiplyAdd) {
        return single(mode, move |a, b, c| {
            let c = if exact == Exact::Multiply { -0.0 } else { c };
            let (result, doubled) = (a.mul_add(b, c), (2.0 * a).mul_add(b, 2.0 * c));
            // As in `Mode::is_tiny`.
            if doubled.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { result }
        });
    }
    if mode.is_native() {
        natively! {
            Add: |a, b, _| a + b,
            Subtract: |a, b, _| a - b,
            Multiply: |a, b, _| a * b,
            MultiplyAdd: |a, b, c| a.mul_add(b, c),
            Divide: |a, b, _| a / b,
            Reciprocal: |a, _, _| 1.0 / a,
            SquareRoot: |a, _, _| a.sqrt(),
        }
        match mode.format {
            _ if mode.flush || mode.finite => {}
            Format::F16 => halves!(Format::F16, exact, ty.packed; Add, Subtract, Multiply, MultiplyAdd),
            Format::BF16 => halves!(Format::BF16, exact, ty.packed; Add, Multiply, MultiplyAdd),
            _ => {}
        }
    }
    if (exact, ty, mode.rounding, mode.saturate || mode.flush) == (Exact::MultiplyAdd, Type::F32, Rounding::Down, false)
    {
        // Every `expf` has one, so it is worth a loop of its own.
        return map(
            #[inline(always)]
            |a: f32, b: f32, c: f32| {
                let exact = Exact::MultiplyAdd.apply(Format::F32, Rounding::Down, [a.into(), b.into(), c.into()]);
                canonical(if f64::from(exact as f32) > exact { (exact as f32).next_down() } else { exact as f32 })
            },
        );
    }
    general(ty, mode, move |operands| exact.apply(mode.format, mode.rounding, operands))
}

/// The hardware's approximations are computed accurately, which is within their stated error.
pub fn approximate(which: Approximation, ty: Type, mode: Mode) -> Option<Routine> {
    let reciprocal_root = |value: f64| 1.0 / value.sqrt();
    let function: fn(f64) -> f64 = match which {
        // The hardware multiplies by a reciprocal, which is zero for the largest divisors.
        Approximation::Divide => {
            return single(mode, |a, b, _| if b.abs() > 2f32.powi(126) { a * 0f32.copysign(b) } else { a / b });
        }
        Approximation::Reciprocal => return coarse_double(mode, f64::recip),
        Approximation::ReciprocalRoot => reciprocal_root,
        Approximation::Sine => f64::sin,
        Approximation::Cosine => f64::cos,
        Approximation::Log2 => f64::log2,
        Approximation::Exp2 => exp2,
        Approximation::Tanh => f64::tanh,
    };
    match (mode.format, which) {
        (Format::F64, _) if mode.flush => coarse_double(mode, function),
        (Format::F32, Approximation::ReciprocalRoot) => single(mode, move |a, _, _| reciprocal_root(a.into()) as f32),
        (Format::F32, Approximation::Exp2) => single(
            mode,
            #[inline(always)]
            |a, _, _| exp2(a.into()) as f32,
        ),
        (Format::F32, _) => single(mode, move |a, _, _| function(a.into()) as f32),
        _ => general(ty, mode, move |[a, ..]| function(a)),
    }
}

/// Right to 11 digits within the range of `f32`. Unlike the C library's, it vectorises.
#[inline(always)]
fn exp2(value: f64) -> f64 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let value = value.clamp(-200.0, 200.0);
    let rounded = value + ROUNDER;
    let rest = (value - (rounded - ROUNDER)) * std::f64::consts::LN_2;
    let mut series = 1.0;
    for term in [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        series = 1.0 + series * (rest * (1.0 / term));
    }
    series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

/// The first guesses that `f64` division and roots start from see and give only the high word.
fn coarse_double(mode: Mode, function: fn(f64) -> f64) -> Option<Routine> {
    const HIGH: u64 = !0 << 32;
    map_bits(1, move |[a, ..]| match function(mode.read(a & HIGH)) {
        value if value.is_nan() => Format::F64.nan() & HIGH,
        value => mode.finish(value) & HIGH,
    })
}

pub fn sign(sign: Sign, ty: Type, mode: Mode) -> Option<Routine> {
    match (sign, mode.format) {
        (Sign::Copy, Format::F32) => map(|sign: f32, value: f32, ()| value.copysign(sign)),
        (Sign::Copy, _) => map(|sign: f64, value: f64, ()| value.copysign(sign)),
        (Sign::Clear, Format::F32) => single(mode, |a, _, _| a.abs()),
        (Sign::Clear, Format::F64) => map(|a: f64, (), ()| a.abs()),
        (Sign::Clear, _) => general(ty, mode, |[a, ..]| a.abs()),
        (Sign::Flip, Format::F32) => single(mode, |a, _, _| -a),
        (Sign::Flip, Format::F64) => map(|a: f64, (), ()| -a),
        (Sign::Flip, _) => general(ty, mode, |[a, ..]| -a),
    }
}

pub fn extreme(greater: bool, ty: Type, mode: Mode, keeps_nan: bool, by_magnitude: bool) -> Option<Routine> {
    match ty {
        _ if keeps_nan || by_magnitude => {}
        Type::F32 => return single(mode, move |a, b, _| extreme!(a, b, greater)),
        Type::F64 => return map(move |a: f64, b: f64, ()| extreme!(a, b, greater)),
        _ => {}
    }
    general(ty, mode, move |[a, b, _]| match keeps_nan && (a.is_nan() || b.is_nan()) {
        true => f64::NAN,
        false if by_magnitude => {
            let magnitude = extreme!(a.abs(), b.abs(), greater);
            if a.is_sign_negative() == b.is_sign_negative() { magnitude } else { -magnitude }
        }
        false => extreme!(a, b, greater),
    })
}
