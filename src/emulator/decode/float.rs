//! Floating-point arithmetic.

use super::lowering::Lowering;
use super::real::{Exact, Format, Rounding};
use super::types::{Operands, Type};
use crate::emulator::code::Flow;

const ROUNDINGS: [(&str, Rounding); 5] = [
    ("rn", Rounding::Nearest),
    ("rz", Rounding::Zero),
    ("rm", Rounding::Down),
    ("rp", Rounding::Up),
    ("rna", Rounding::NearestAway),
];

/// How an instruction reads its operands and finishes its result.
#[derive(Clone, Copy)]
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
fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

#[inline(always)]
fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(Format::F32.nan() as u32) } else { value }
}

/// The lesser or greater number, where -0 is less than 0, and a NaN loses to any number.
macro_rules! extreme {
    ($a:expr, $b:expr, $greater:expr) => {{
        let a_wins = if $a == $b { $a.is_sign_negative() != $greater } else { ($a > $b) == $greater };
        if $b.is_nan() || !$a.is_nan() && a_wins { $a } else { $b }
    }};
}

impl Lowering<'_, '_> {
    pub fn take_mode(&mut self, format: Format) -> Mode {
        let rounding = self.take_one_of(&ROUNDINGS).unwrap_or(Rounding::Nearest);
        let [flush, saturate, relu, finite] = ["ftz", "sat", "relu", "satfinite"].map(|word| self.take(word));
        Mode { format, rounding, flush, saturate, relu, finite }
    }

    fn take_float(&mut self) -> Option<(Type, Mode)> {
        let ty = self.take_type()?;
        Some((ty, self.take_mode(ty.format()?)))
    }

    /// Runs `f32` arithmetic on the host's own.
    fn single(&mut self, mode: Mode, function: impl Fn(f32, f32, f32) -> f32 + Send + 'static) -> Option<()> {
        if mode.flush {
            self.apply(Flow::Mix, move |a, b, c| canonical(flush(function(flush(a), flush(b), flush(c)))))
        } else {
            self.apply(Flow::Mix, move |a, b, c| canonical(function(a, b, c)))
        }
    }

    /// Runs arithmetic in any format and mode.
    fn general(&mut self, ty: Type, mode: Mode, function: impl Fn([f64; 3]) -> f64 + Send + 'static) -> Option<()> {
        let element = move |[a, b, c, _]: Operands| mode.finish(function([mode.read(a), mode.read(b), mode.read(c)]));
        self.apply_bits(&[ty; 3], ty.for_each_element(element))
    }

    pub fn float_arithmetic(&mut self, opcode: &str) -> Option<()> {
        let (ty, mode) = self.take_float()?;
        let accuracy = self.take_any(&["approx", "full"]);
        let exact = match opcode {
            "add" => Exact::Add,
            "sub" => Exact::Subtract,
            "mul" => Exact::Multiply,
            "div" if accuracy == Some("approx") => {
                // The hardware multiplies by a reciprocal, which is zero for the largest divisors.
                return self
                    .single(mode, |a, b, _| if b.abs() > 2f32.powi(126) { a * 0f32.copysign(b) } else { a / b });
            }
            "div" => Exact::Divide,
            "rcp" if accuracy.is_some() && ty == Type::F64 => return self.coarse_double(mode, f64::recip),
            "rcp" => Exact::Reciprocal,
            "sqrt" => Exact::SquareRoot,
            _ => Exact::MultiplyAdd,
        };
        macro_rules! natively {
            ($($case:ident: |$a:tt, $b:tt, $c:tt| $body:expr,)*) => {
                match (exact, mode.format) {
                    $((Exact::$case, Format::F32) => return self.single(mode, |$a, $b, $c| $body),)*
                    $((Exact::$case, Format::F64) => return self.apply(Flow::Mix, |$a: f64, $b: f64, $c: f64| $body),)*
                    _ => {}
                }
            };
        }
        if mode.is_native() && mode.flush && ty == Type::F32 && matches!(exact, Exact::Multiply | Exact::MultiplyAdd) {
            return self.single(mode, move |a, b, c| {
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
        }
        if (exact, ty, mode.rounding, mode.saturate || mode.flush)
            == (Exact::MultiplyAdd, Type::F32, Rounding::Down, false)
        {
            // Every `expf` has one, so it is worth a loop of its own.
            return self.single(mode, |a, b, c| {
                let exact = Exact::MultiplyAdd.apply(Format::F32, Rounding::Down, [a.into(), b.into(), c.into()]);
                if f64::from(exact as f32) > exact { (exact as f32).next_down() } else { exact as f32 }
            });
        }
        self.general(ty, mode, move |operands| exact.apply(mode.format, mode.rounding, operands))
    }

    /// The first guesses that `f64` division and roots start from see and give only the high word.
    fn coarse_double(&mut self, mode: Mode, function: fn(f64) -> f64) -> Option<()> {
        const HIGH: u64 = !0 << 32;
        self.apply_bits(&[Type::F64], move |[a, ..]| match function(mode.read(a & HIGH)) {
            value if value.is_nan() => Format::F64.nan() & HIGH,
            value => mode.finish(value) & HIGH,
        })
    }

    /// The hardware's approximations are computed accurately, which is within their stated error.
    pub fn approximation(&mut self, opcode: &str) -> Option<()> {
        let (ty, mode) = self.take_float()?;
        self.take_any(&["approx"])?;
        let function: fn(f64) -> f64 = match opcode {
            "rsqrt" => |value| 1.0 / value.sqrt(),
            "sin" => f64::sin,
            "cos" => f64::cos,
            "lg2" => f64::log2,
            "ex2" => f64::exp2,
            _ => f64::tanh,
        };
        match mode.format {
            Format::F64 if mode.flush => self.coarse_double(mode, function),
            Format::F32 => self.single(mode, move |a, _, _| function(a.into()) as f32),
            _ => self.general(ty, mode, move |[a, ..]| function(a)),
        }
    }

    pub fn float_sign(&mut self, opcode: &str) -> Option<()> {
        let (ty, mode) = self.take_float()?;
        match (opcode, mode.format) {
            ("copysign", Format::F32) => self.apply(Flow::Mix, |sign: f32, value: f32, ()| value.copysign(sign)),
            ("copysign", _) => self.apply(Flow::Mix, |sign: f64, value: f64, ()| value.copysign(sign)),
            ("abs", Format::F32) => self.single(mode, |a, _, _| a.abs()),
            ("abs", _) => self.general(ty, mode, |[a, ..]| a.abs()),
            (_, Format::F32) => self.single(mode, |a, _, _| -a),
            _ => self.general(ty, mode, |[a, ..]| -a),
        }
    }

    pub fn float_extreme(&mut self, greater: bool) -> Option<()> {
        let (ty, mode) = self.take_float()?;
        let (keeps_nan, by_magnitude) = (self.take("NaN"), self.take("xorsign") && self.take("abs"));
        if self.operand(3).is_some() {
            return None;
        }
        if ty == Type::F32 && !keeps_nan && !by_magnitude {
            return self.single(mode, move |a, b, _| extreme!(a, b, greater));
        }
        self.general(ty, mode, move |[a, b, _]| match keeps_nan && (a.is_nan() || b.is_nan()) {
            true => f64::NAN,
            false if by_magnitude => {
                let magnitude = extreme!(a.abs(), b.abs(), greater);
                if a.is_sign_negative() == b.is_sign_negative() { magnitude } else { -magnitude }
            }
            false => extreme!(a, b, greater),
        })
    }
}
