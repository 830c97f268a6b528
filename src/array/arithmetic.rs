//! Elementwise operations on arrays and numbers.

use super::functions::{self, Rule, Typed};
use super::graph::{Operand, Operands};
use super::op::Op;
use super::promote::{self, Category, category, fit, widened};
use super::{Array, Backend};
use crate::base::{DType, Error, ErrorKind, Result, Scalar};
use crate::fail;
use smallvec::smallvec;
use std::sync::Arc;

/// One side of an operation.
#[derive(Clone)]
pub enum Term {
    Array(Array),
    Scalar(Scalar),
}

impl From<Array> for Term {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl Term {
    /// An array is converted, and a number must fit.
    pub(super) fn into_operand(self, dtype: DType) -> Result<Operand> {
        match self {
            Self::Array(array) => array.into_type(dtype).map(Operand::Array),
            Self::Scalar(value) => Ok(Operand::Constant { bits: fit(value, dtype)?, dtype }),
        }
    }

    /// As [`Term::into_operand`], but a number beside 16-bit floats keeps the digits that they are computed with.
    fn into_factor(self, dtype: DType) -> Result<Operand> {
        match self {
            Self::Scalar(value) if widened(dtype) != dtype => {
                fit(value, dtype).and_then(|_| self.into_operand(widened(dtype)))
            }
            _ => self.into_operand(dtype),
        }
    }

    fn into_truth(self) -> Operand {
        match self {
            Self::Array(array) => Operand::Array(array),
            Self::Scalar(value) => Operand::constant(Scalar::Bool(value.to_f64() != 0.0), DType::Bool),
        }
    }

    fn fits(&self, dtype: DType) -> bool {
        !matches!(self, Self::Scalar(value) if value.to_bits(dtype).is_none())
    }
}

impl Array {
    /// A new array of the given type. Floats truncate to integers, and integers wrap.
    pub fn astype(self, dtype: DType) -> Result<Self> {
        // A narrow integer is made from a wide one, so that it wraps as in NumPy and does not saturate.
        let wraps = self.dtype.is_float() && dtype.is_integer() && dtype.size() < 8 && dtype != DType::I32;
        self.mapped(if wraps { Op::Code("i64($0)") } else { Op::CAST }, dtype)
    }

    /// As [`Array::astype`], but with no copy if it has that type.
    pub fn into_type(self, dtype: DType) -> Result<Self> {
        if self.dtype == dtype { Ok(self) } else { self.astype(dtype) }
    }

    /// A dense array with memory of its own.
    pub fn copy(self) -> Result<Self> {
        let dtype = self.dtype;
        self.astype(dtype)
    }

    fn mapped(self, op: Op, dtype: DType) -> Result<Self> {
        self.backend().clone().apply(op, dtype, smallvec![self.into()])
    }

    /// `self = self OPERATOR other`, in place.
    pub fn update(&self, operator: &str, other: Term) -> Result<()> {
        let result = self.backend().call(operator, [self.clone().into(), other])?;
        if category(result.dtype) > category(self.dtype) {
            let headline =
                format!("{operator}= gives {} values, which an array of {} cannot hold", result.dtype, self.dtype);
            return Err(
                Error::new(ErrorKind::DType, headline).note(format!("write a = a {operator} b for a new array"))
            );
        }
        if result.shape() != self.shape() {
            fail!(Shape, "{operator}= gives the shape {:?}, but the array's is {:?}", result.shape(), self.shape());
        }
        self.assign(result)
    }
}

impl Backend {
    /// An operator, such as `+`, or a function of the Python array API, such as `atan2`.
    pub fn call<const N: usize>(self: &Arc<Self>, name: &str, terms: [Term; N]) -> Result<Array> {
        let Some(rule) = functions::rule(name, N) else { fail!(Argument, "there is no elementwise function {name}") };
        if let Rule::Logical(op) = rule {
            return self.apply(op.clone(), DType::Bool, terms.into_iter().map(Term::into_truth).collect());
        }
        let common = promote::common_type(&terms.each_ref())?;
        let (mut promoted, mut rounded) = (common, promote::result_type(&terms.each_ref(), common));
        // A number is compared as the array would store it.
        if !matches!(rule, Rule::Test(_)) && name != "nextafter" {
            (promoted, rounded) = (promote::for_arithmetic(promoted), promote::for_arithmetic(rounded));
        }
        let typed = rule.typed(promoted).filter(|_| name != "nextafter" || widened(rounded) == rounded);
        let Some(Typed { op, operands: dtype, result }) = typed else { return Err(refusal(name, promoted)) };
        if let Rule::Test(_) = rule {
            return self.test(op.clone(), dtype, terms);
        }
        // The next value of a wider type would be rounded straight back.
        let (dtype, result) =
            if name == "nextafter" && rounded != promoted { (rounded, rounded) } else { (dtype, result) };
        let mut operands = Operands::new();
        for term in terms {
            match term {
                Term::Array(array) if array.dtype == dtype => operands.push(Operand::Array(array)),
                other => operands.push(other.into_factor(dtype)?),
            }
        }
        let array = match rule {
            Rule::Dividing { .. } if dtype.is_integer() => self.divide(op.clone(), result, operands),
            Rule::Power { .. } => self.power(op.clone(), result, operands),
            _ => self.apply(op.clone(), result, operands),
        };
        if rounded == promoted { array } else { array?.into_type(rounded) }
    }

    /// A comparison has a right answer even for a number that the type does not hold.
    fn test<const N: usize>(self: &Arc<Self>, op: Op, dtype: DType, terms: [Term; N]) -> Result<Array> {
        let wider = if dtype.is_integer() && dtype.size() < 8 { DType::I64 } else { DType::F64 };
        let holding = [dtype, wider].into_iter().find(|dtype| terms.iter().all(|term| term.fits(*dtype)));
        let operands = terms.into_iter().map(|term| term.into_operand(holding.unwrap_or(DType::F64)));
        self.apply(op, DType::Bool, operands.collect::<Result<_>>()?)
    }

    fn divide(self: &Arc<Self>, op: Op, dtype: DType, mut operands: Operands) -> Result<Array> {
        if matches!(operands[1], Operand::Constant { bits, .. } if bits != 0) {
            return self.apply(op, dtype, operands);
        }
        let failure = Error::new(ErrorKind::DivisionByZero, format!("division by zero in an array of {dtype}"))
            .note("keep zeros out of the divisor, as in a / where(b == 0, 1, b), or divide floats");
        let divisor = self.nonzero(operands.remove(1), dtype, failure)?;
        operands.push(divisor.into());
        let quotient = self.apply(op, dtype, operands)?;
        quotient.compute().map(|()| quotient)
    }

    fn power(self: &Arc<Self>, op: Op, dtype: DType, mut operands: Operands) -> Result<Array> {
        let Operand::Constant { bits, dtype: exponent_type } = operands[1] else {
            return self.apply(op, dtype, operands);
        };
        let exponent = Scalar::from_bits(bits, exponent_type).to_f64();
        if dtype.is_integer() && exponent < 0.0 {
            let headline = format!("{dtype} elements cannot be raised to the negative power {exponent}");
            return Err(
                Error::new(ErrorKind::DType, headline).note(format!("write {exponent:?} for a result in floats"))
            );
        }
        let simple = functions::SIMPLE_POWERS.iter().find(|(power, _)| *power == exponent && dtype.is_float());
        operands.truncate(if simple.is_some() { 1 } else { 2 });
        self.apply(simple.map_or(op, |(_, op)| op.clone()), dtype, operands)
    }

    /// `chosen` where `condition` holds, and `other` elsewhere.
    pub fn select(self: &Arc<Self>, condition: Term, chosen: Term, other: Term) -> Result<Array> {
        let dtype = promote::result_type(&[&chosen, &other], promote::common_type(&[&chosen, &other])?);
        let operands = smallvec![condition.into_truth(), chosen.into_operand(dtype)?, other.into_operand(dtype)?];
        self.apply(functions::SELECT, dtype, operands)
    }
}

fn refusal(name: &str, dtype: DType) -> Error {
    let hint = match (category(dtype), name) {
        (Category::Bool, _) => "use ! & | ^ on masks, or convert with .astype(\"i32\")",
        (_, "nextafter") => "it needs f32 or f64",
        _ => "compare first, as in (a > 0) & (b > 0), or use logical_and and its kin",
    };
    Error::new(ErrorKind::DType, format!("{name} does not work on {dtype} elements")).note(hint)
}
