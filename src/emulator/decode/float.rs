//! Floating-point arithmetic.

use super::lowering::Lowering;
use crate::emulator::arithmetic::{Approximation, Exact, Format, Mode, Operation, Rounding, Sign, Type};

const ROUNDINGS: [(&str, Rounding); 5] = [
    ("rn", Rounding::Nearest),
    ("rz", Rounding::Zero),
    ("rm", Rounding::Down),
    ("rp", Rounding::Up),
    ("rna", Rounding::NearestAway),
];

impl Lowering<'_, '_> {
    pub fn take_mode(&mut self, format: Format) -> Mode {
        let rounding = self.take_one_of(&ROUNDINGS).unwrap_or(Rounding::Nearest);
        let [flush, saturate, relu, finite] = ["ftz", "sat", "relu", "satfinite"].map(|word| self.take(word));
        Mode { format, rounding, flush, saturate, relu, finite }
    }

    pub fn float_arithmetic(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        let (mode, accuracy) = (self.take_mode(ty.format()?), self.take_any(&["approx", "full"]));
        let exact = |exact| Operation::Float(exact, ty, mode);
        let approximate = |function| accuracy.map(|_| Operation::Approximate(function, ty, mode));
        let operation = match opcode {
            "add" => exact(Exact::Add),
            "sub" => exact(Exact::Subtract),
            "mul" => exact(Exact::Multiply),
            "mad" | "fma" => exact(Exact::MultiplyAdd),
            "div" if accuracy == Some("approx") => approximate(Approximation::Divide)?,
            "div" => exact(Exact::Divide),
            "rcp" if accuracy.is_some() && ty == Type::F64 => approximate(Approximation::Reciprocal)?,
            "rcp" => exact(Exact::Reciprocal),
            "sqrt" => exact(Exact::SquareRoot),
            "rsqrt" => approximate(Approximation::ReciprocalRoot)?,
            "sin" => approximate(Approximation::Sine)?,
            "cos" => approximate(Approximation::Cosine)?,
            "lg2" => approximate(Approximation::Log2)?,
            "ex2" => approximate(Approximation::Exp2)?,
            "tanh" => approximate(Approximation::Tanh)?,
            "abs" => Operation::Sign(Sign::Clear, ty, mode),
            "neg" => Operation::Sign(Sign::Flip, ty, mode),
            "copysign" => Operation::Sign(Sign::Copy, ty, mode),
            _ => {
                let (keeps_nan, by_magnitude) = (self.take("NaN"), self.take("xorsign") && self.take("abs"));
                let extreme = Operation::Extreme { greater: opcode == "max", ty, mode, keeps_nan, by_magnitude };
                return self.apply(extreme, &[ty; 2]);
            }
        };
        self.apply(operation, &[ty; 3])
    }
}
