//! The elementwise functions: their names, their types and their C++. [`Op::Code`] explains the `$` signs.

use super::op::Op::{self, Code, Costly};
use super::promote::{Category, category, floating};
use crate::base::DType;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

pub enum Rule {
    /// Any type in, and the same type out.
    Same(Op),
    /// As `Same`, with one expression for floats and one for the rest.
    Split { float: Op, integer: Op },
    /// As `Split`, but not for `bool`.
    Numeric { float: Op, integer: Op },
    /// As `Numeric`, and an integer divisor must not be zero.
    Dividing { float: Op, integer: Op },
    /// As `Numeric`, and a constant exponent may have a quicker way.
    Power { float: Op, integer: Op },
    /// Integers become `f32`.
    Floating(Op),
    /// For integers and `bool` only.
    Bitwise(Op),
    /// The operands are promoted, and the result is `bool`.
    Test(Op),
    /// Each operand is true where it is not zero.
    Logical(Op),
}

use Rule::*;

/// A function for operands of one type.
pub struct Typed<'a> {
    pub op: &'a Op,
    pub operands: DType,
    pub result: DType,
}

impl Rule {
    /// `dtype` is the operands' promoted type. There is no answer if the function does not work on it.
    pub fn typed(&self, dtype: DType) -> Option<Typed<'_>> {
        let (op, operands, result) = match (self, category(dtype)) {
            (Numeric { .. } | Dividing { .. } | Power { .. }, Category::Bool) | (Bitwise(_), Category::Float) => {
                return None;
            }
            (Same(op) | Bitwise(op), _) => (op, dtype, dtype),
            (Floating(op), _) => (op, floating(dtype), floating(dtype)),
            (Test(op), _) => (op, dtype, DType::Bool),
            (Logical(op), _) => (op, DType::Bool, DType::Bool),
            (
                Split { float, integer }
                | Numeric { float, integer }
                | Dividing { float, integer }
                | Power { float, integer },
                kind,
            ) => (if kind == Category::Float { float } else { integer }, dtype, dtype),
        };
        Some(Typed { op, operands, result })
    }
}

/// Every function and operator, with its number of operands.
pub fn all() -> impl Iterator<Item = (&'static Rule, usize)> {
    UNARY.iter().map(|(_, rule)| (rule, 1)).chain(BINARY.iter().map(|(_, rule)| (rule, 2)))
}

pub fn rule(name: &str, operands: usize) -> Option<&'static Rule> {
    static BY_NAME: LazyLock<[FxHashMap<&str, &Rule>; 2]> = LazyLock::new(|| {
        [UNARY, BINARY]
            .map(|table| table.iter().flat_map(|(names, rule)| names.iter().map(move |name| (*name, rule))).collect())
    });
    BY_NAME[operands - 1].get(name).copied()
}

type Table = &'static [(&'static [&'static str], Rule)];

const fn rounding(code: &'static str) -> Rule {
    Split { float: Code(code), integer: Op::CAST }
}

static UNARY: Table = &[
    (&["-", "negative"], Numeric { float: Code("-$0"), integer: Code("-$U($0)") }),
    (&["+", "positive"], Same(Op::CAST)),
    (&["abs"], Split { float: Code("fabs($0)"), integer: Code("$0 < 0 ? -$U($0) : $U($0)") }),
    (&["sign"], Same(Code("$0 > 0 ? $T(1) : $0 < 0 ? $T(-1) : $0"))),
    (&["square"], Same(Code("$U($0) * $U($0)"))),
    (&["floor"], rounding("floor($0)")),
    (&["ceil", "ceiling"], rounding("ceil($0)")),
    (&["trunc"], rounding("trunc($0)")),
    (&["round"], rounding("rint($0)")),
    (&["reciprocal"], Floating(Code("1 / $0"))),
    (&["sqrt"], Floating(Code("sqrt($0)"))),
    (&["rsqrt"], Floating(Code("rsqrt($0)"))),
    (&["cbrt"], Floating(Costly("cbrt($0)"))),
    (&["exp"], Floating(Costly("exp($0)"))),
    (&["exp2"], Floating(Costly("exp2($0)"))),
    (&["expm1"], Floating(Costly("expm1($0)"))),
    (&["log", "ln"], Floating(Costly("log($0)"))),
    (&["log1p"], Floating(Costly("log1p($0)"))),
    (&["log2"], Floating(Costly("log2($0)"))),
    (&["log10"], Floating(Costly("log10($0)"))),
    (&["sin"], Floating(Costly("sin($0)"))),
    (&["cos"], Floating(Costly("cos($0)"))),
    (&["tan"], Floating(Costly("tan($0)"))),
    (&["asin"], Floating(Costly("asin($0)"))),
    (&["acos"], Floating(Costly("acos($0)"))),
    (&["atan"], Floating(Costly("atan($0)"))),
    (&["sinh"], Floating(Costly("sinh($0)"))),
    (&["cosh"], Floating(Costly("cosh($0)"))),
    (&["tanh"], Floating(Costly("tanh($0)"))),
    (&["asinh"], Floating(Costly("asinh($0)"))),
    (&["acosh"], Floating(Costly("acosh($0)"))),
    (&["atanh"], Floating(Costly("atanh($0)"))),
    (&["erf"], Floating(Costly("erf($0)"))),
    (&["sigmoid"], Floating(Costly("1 / (1 + exp(-$0))"))),
    (&["isnan", "is_nan"], Test(Code("$0 != $0"))),
    (&["isinf", "is_infinite"], Test(Code("op::is_infinite($0)"))),
    (&["isfinite", "is_finite"], Test(Code("$0 == $0 && !op::is_infinite($0)"))),
    (&["signbit"], Test(Code("op::has_sign($0)"))),
    (&["!", "bitwise_invert"], Bitwise(Code("op::inverted($0)"))),
    (&["logical_not"], Logical(Code("!$0"))),
];

static BINARY: Table = &[
    (&["+", "add", "gpu_add"], Same(Code("$U($0) + $U($1)"))),
    (&["-", "subtract", "gpu_sub"], Numeric { float: Code("$0 - $1"), integer: Code("$U($0) - $U($1)") }),
    (&["*", "multiply", "gpu_mul"], Same(Code("$U($0) * $U($1)"))),
    (&["/", "divide", "gpu_div"], Dividing { float: Code("$0 / $1"), integer: Code("$0 / $1") }),
    (&["%", "fmod"], Dividing { float: Costly("fmod($0, $1)"), integer: Code("$0 % $1") }),
    (
        &["floor_divide"],
        Dividing {
            float: Costly("op::floored_float_quotient($0, $1)"),
            integer: Code("op::floored_integer_quotient($0, $1)"),
        },
    ),
    (
        &["remainder"],
        Dividing {
            float: Costly("op::floored_remainder(fmod($0, $1), $1)"),
            integer: Code("op::floored_remainder($T($0 % $1), $1)"),
        },
    ),
    (&["**", "pow"], Power { float: Costly("pow($0, $1)"), integer: Costly("op::integer_power<$U>($0, $1)") }),
    (&["maximum"], Same(Code("op::maximum($0, $1)"))),
    (&["minimum"], Same(Code("op::minimum($0, $1)"))),
    (&["atan2"], Floating(Costly("atan2($0, $1)"))),
    (&["hypot"], Floating(Costly("hypot($0, $1)"))),
    (&["copysign"], Floating(Code("copysign($0, $1)"))),
    (&["logaddexp"], Floating(Costly("op::log_add_exp($0, $1)"))),
    (&["nextafter"], Floating(Code("nextafter($0, $1)"))),
    (&["==", "equal"], Test(Code("$0 == $1"))),
    (&["!=", "not_equal"], Test(Code("$0 != $1"))),
    (&["<", "less"], Test(Code("$0 < $1"))),
    (&["<=", "less_equal"], Test(Code("$0 <= $1"))),
    (&[">", "greater"], Test(Code("$0 > $1"))),
    (&[">=", "greater_equal"], Test(Code("$0 >= $1"))),
    (&["&", "bitwise_and"], Bitwise(Code("$0 & $1"))),
    (&["|", "bitwise_or"], Bitwise(Code("$0 | $1"))),
    (&["^", "bitwise_xor"], Bitwise(Code("$0 ^ $1"))),
    (&["<<", "bitwise_left_shift"], Bitwise(Code("u64($1) < 8 * sizeof($T) ? $U($0) << $1 : 0"))),
    (&[">>", "bitwise_right_shift"], Bitwise(Code("u64($1) < 8 * sizeof($T) ? $0 >> $1 : -($0 < 0)"))),
    (&["logical_and"], Logical(Code("$0 && $1"))),
    (&["logical_or"], Logical(Code("$0 || $1"))),
    (&["logical_xor"], Logical(Code("!$0 != !$1"))),
];

pub const SELECT: Op = Code("$0 ? $1 : $2");

/// The powers of a float that have a quicker and exact way.
pub static SIMPLE_POWERS: [(f64, Op); 7] = [
    (1.0, Op::CAST),
    (2.0, Code("$0 * $0")),
    (3.0, Code("$0 * $0 * $0")),
    (0.5, Code("sqrt($0)")),
    (-0.5, Code("1 / sqrt($0)")),
    (-1.0, Code("1 / $0")),
    (-2.0, Code("1 / ($0 * $0)")),
];
