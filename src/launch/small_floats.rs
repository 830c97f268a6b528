//! Floats of 8 bits or fewer, and libraries' own 16-bit floats. In C++ they are structs around their bits.

use crate::base::Scalar;
use crate::compile::CType;
use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half};
use rustc_apfloat::{Float, FloatConvert};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    E4M3,
    E5M2,
    Half,
    BFloat,
    /// Several in one struct, or a format that cannot be converted to.
    Other,
}

/// The format of a struct that is such a float, by its name in CUDA, PyTorch or CUTLASS.
pub fn format_of(ty: &CType) -> Option<Format> {
    let CType::Struct { name, fields, .. } = ty else { return None };
    if !matches!(&fields[..], [only] if matches!(only.ty, CType::Number(dtype) if dtype.is_integer())) {
        return None;
    }
    let name = name.rsplit("::").next().unwrap_or(name);
    Some(match name {
        "__nv_fp8_e4m3" | "Float8_e4m3fn" | "float_e4m3_t" => Format::E4M3,
        "__nv_fp8_e5m2" | "Float8_e5m2" | "float_e5m2_t" => Format::E5M2,
        "Half" | "half_t" => Format::Half,
        "BFloat16" | "bfloat16_t" => Format::BFloat,
        _ if ["__nv_fp", "Float8_", "float_e", "float_ue"].iter().any(|start| name.starts_with(start)) => Format::Other,
        _ => return None,
    })
}

/// Whether `ty` is such a float or has one among its members.
pub fn holds_small_floats(ty: &CType) -> bool {
    match ty {
        CType::Array { of, .. } => holds_small_floats(of),
        CType::Struct { fields, .. } => format_of(ty).is_some() || fields.iter().any(|it| holds_small_floats(&it.ty)),
        _ => false,
    }
}

impl Format {
    /// The bits of the nearest value. There are none for a number that is too large.
    pub fn encode(self, number: Scalar) -> Option<u16> {
        fn nearest<T: Float>(value: f64) -> Option<u16>
        where
            Double: FloatConvert<T>,
        {
            let rounded: T = Double::from_bits(value.to_bits().into()).convert(&mut false).value;
            (rounded.is_finite() == value.is_finite() && rounded.is_nan() == value.is_nan())
                .then(|| rounded.to_bits() as u16)
        }
        let value = number.to_f64();
        match self {
            Self::E4M3 => nearest::<Float8E4M3FN>(value),
            Self::E5M2 => nearest::<Float8E5M2>(value),
            Self::Half => nearest::<Half>(value),
            Self::BFloat => nearest::<BFloat>(value),
            Self::Other => None,
        }
    }
}
