//! Which type a result has. The rules are PyTorch's, except that an array with no axes is never narrowed.

use super::Term;
use crate::base::{DType, Error, ErrorKind, Result, Scalar};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    Bool,
    Integer,
    Float,
}

pub fn category(dtype: DType) -> Category {
    match dtype {
        DType::Bool => Category::Bool,
        _ if dtype.is_float() => Category::Float,
        _ => Category::Integer,
    }
}

/// The type that a list of these values becomes.
pub fn list_type(values: &[Scalar]) -> DType {
    const NARROWEST_FIRST: [DType; 5] = [DType::Bool, DType::I32, DType::I64, DType::U64, DType::F32];
    let needs = |value: &Scalar| match *value {
        Scalar::Bool(_) => 0,
        Scalar::Int(value) => {
            1 + usize::from(i32::try_from(value).is_err()) + usize::from(i64::try_from(value).is_err())
        }
        Scalar::Float(_) => 4,
    };
    let has_floats = values.iter().any(|value| matches!(value, Scalar::Float(_)));
    NARROWEST_FIRST[if has_floats { 4 } else { values.iter().map(needs).max().unwrap_or(4) }]
}

pub fn promote(left: DType, right: DType) -> Result<DType> {
    let (low, high) =
        if (category(left), left.size()) <= (category(right), right.size()) { (left, right) } else { (right, left) };
    let signed = |bytes| DType::ALL.into_iter().find(|dtype| dtype.is_signed_integer() && dtype.size() == bytes);
    if low == high || category(low) != category(high) {
        return Ok(high);
    }
    if high.is_float() {
        return Ok(if high.size() == low.size() { DType::F32 } else { high });
    }
    if low.is_signed_integer() == high.is_signed_integer() || (high.is_signed_integer() && high.size() > low.size()) {
        return Ok(high);
    }
    signed(2 * high.size()).ok_or_else(|| {
        Error::new(ErrorKind::DType, format!("no integer type holds both {left} and {right}"))
            .note("convert one of them with .astype(\"i64\") or .astype(\"u64\")")
    })
}

/// The type that an operation is computed in. Arrays decide it, and a number counts only if it is of a higher category.
pub fn common_type(terms: &[&Term]) -> Result<DType> {
    if let [Term::Array(first), rest @ ..] = terms
        && rest.iter().all(|term| matches!(term, Term::Array(other) if other.dtype == first.dtype))
    {
        return Ok(first.dtype);
    }
    let mut tiers: [Option<DType>; 2] = [None; 2];
    let has_arrays = terms.iter().any(|term| matches!(term, Term::Array(_)));
    for term in terms {
        let (tier, dtype) = match term {
            Term::Array(array) => (0, array.dtype),
            Term::Scalar(Scalar::Int(_)) if has_arrays => (1, DType::I64),
            Term::Scalar(value) => (1, list_type(&[*value])),
        };
        tiers[tier] = Some(tiers[tier].map_or(Ok(dtype), |so_far| promote(so_far, dtype))?);
    }
    let outranking = |chosen: DType, next: DType| if category(next) > category(chosen) { next } else { chosen };
    Ok(tiers.into_iter().flatten().reduce(outranking).unwrap_or(DType::F32))
}

/// The type that a result computed in `common` is rounded to. A float array with no axes does not widen other floats.
pub fn result_type(terms: &[&Term], common: DType) -> DType {
    let floats = terms.iter().filter_map(|term| match term {
        Term::Array(array) if array.dtype.is_float() && array.rank() > 0 => Some(array.dtype),
        _ => None,
    });
    floats.reduce(|left, right| promote(left, right).unwrap_or(common)).unwrap_or(common)
}

/// The type that arithmetic on `dtype` gives. 8-bit floats are only stored, since hardly any result would fit one.
pub fn for_arithmetic(dtype: DType) -> DType {
    if matches!(dtype, DType::F8E4M3 | DType::F8E5M2) { DType::F32 } else { dtype }
}

/// The type that math functions give for `dtype`.
pub fn floating(dtype: DType) -> DType {
    if dtype.is_float() { for_arithmetic(dtype) } else { DType::F32 }
}

/// The type that `dtype` is computed in.
pub fn widened(dtype: DType) -> DType {
    if dtype.is_narrow_float() { DType::F32 } else { dtype }
}

/// The type of a sum or a product.
pub fn accumulated(dtype: DType) -> DType {
    if dtype.is_float() || dtype == DType::U64 { for_arithmetic(dtype) } else { DType::I64 }
}

/// The bits of `value` as an element, if it fits.
#[inline]
pub fn fit(value: Scalar, dtype: DType) -> Result<u64> {
    value.to_bits(dtype).ok_or_else(|| {
        let holds = dtype
            .integer_range()
            .map(|range| format!(", which holds whole numbers from {} to {}", range.start(), range.end()));
        Error::new(ErrorKind::DType, format!("{value} does not fit {dtype}{}", holds.unwrap_or_default()))
            .note("use a type that holds it, such as \"f64\"; .astype(type) converts an array")
    })
}
