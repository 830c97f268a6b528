use super::DType;
use bytemuck::pod_read_unaligned;
use half::{bf16, f16};
use rustc_apfloat::ieee::{Double, Float8E4M3FN, Float8E5M2};
use rustc_apfloat::{Float, FloatConvert};
use std::fmt;

/// One number on the host, wide enough for any element.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i128),
    Float(f64),
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value as an integer, if it has no fraction.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }

    /// The element's bits, in the low bytes, or `None` if the value does not fit. Floats round, but never to infinity.
    #[inline]
    pub fn to_bits(self, dtype: DType) -> Option<u64> {
        if let Some(range) = dtype.integer_range() {
            let whole = self.whole().filter(|whole| range.contains(whole))?;
            return Some(whole as u64 & (u64::MAX >> (64 - 8 * dtype.size())));
        }
        let value = self.to_f64();
        let bits = match dtype {
            DType::F16 => f16::from_f64(value).to_bits().into(),
            DType::BF16 => bf16::from_f64(value).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F8E4M3 if value.is_infinite() => return None,
            DType::F8E4M3 => converted::<Double, Float8E4M3FN>(value.to_bits()),
            DType::F8E5M2 => converted::<Double, Float8E5M2>(value.to_bits()),
            _ => value.to_bits(),
        };
        (Self::from_bits(bits, dtype).to_f64().is_finite() == value.is_finite()).then_some(bits)
    }

    #[inline]
    pub fn from_bits(bits: u64, dtype: DType) -> Self {
        let unused = 64 - 8 * dtype.size();
        match dtype {
            DType::Bool => Self::Bool(bits as u8 != 0),
            DType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).into()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::F8E4M3 => Self::Float(f64::from_bits(converted::<Float8E4M3FN, Double>(bits & 0xFF))),
            DType::F8E5M2 => Self::Float(f64::from_bits(converted::<Float8E5M2, Double>(bits & 0xFF))),
            _ if dtype.is_signed_integer() => Self::Int(((bits << unused) as i64 >> unused).into()),
            _ => Self::Int((bits << unused >> unused).into()),
        }
    }

    /// Reads the element that `bytes` starts with.
    #[inline]
    pub fn from_bytes(bytes: &[u8], dtype: DType) -> Self {
        let bits = match dtype.size() {
            1 => bytes[0].into(),
            2 => pod_read_unaligned::<u16>(&bytes[..2]).into(),
            4 => pod_read_unaligned::<u32>(&bytes[..4]).into(),
            _ => pod_read_unaligned(&bytes[..8]),
        };
        Self::from_bits(bits, dtype)
    }
}

/// The bits of the nearest value in another format.
#[inline(never)]
fn converted<From: FloatConvert<To>, To: Float>(bits: u64) -> u64 {
    From::from_bits(bits.into()).convert(&mut false).value.to_bits() as u64
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
