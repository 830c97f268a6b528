//! Which arrays a pointer can point into.

use super::small_floats::{Format, format_of, holds_other_floats};
use crate::base::DType;
use crate::compile::CType;

/// The one scalar type that `ty` is made of, if there is one.
pub fn dtype_of(ty: &CType) -> Option<DType> {
    scalar_of(ty, false)
}

/// With `as_bits`, a library's float counts as the integer that it is made of.
fn scalar_of(ty: &CType, as_bits: bool) -> Option<DType> {
    match ty {
        CType::Number(dtype) | CType::Enum { dtype, .. } => Some(*dtype),
        CType::Char => Some(DType::I8),
        CType::Array { of, .. } => scalar_of(of, as_bits),
        _ if !as_bits && let Some(Format::One(dtype) | Format::Several(dtype)) = format_of(ty) => Some(dtype),
        CType::Struct { fields, .. } => {
            let first = scalar_of(&fields.first()?.ty, as_bits)?;
            fields.iter().all(|field| scalar_of(&field.ty, as_bits) == Some(first)).then_some(first)
        }
        CType::Void | CType::Pointer { .. } | CType::Texture | CType::TensorMap | CType::Opaque { .. } => None,
    }
}

/// The element type of arrays for a `ty*`: bytes for a mixed struct.
pub fn wanted_dtype(ty: &CType) -> DType {
    dtype_of(ty).unwrap_or(DType::U8)
}

pub fn accepts(ty: &CType, dtype: DType) -> bool {
    match ty {
        // The compiler does not always describe a struct that is only pointed to.
        CType::Void | CType::Struct { bytes: 0, .. } => true,
        CType::Char => matches!(dtype, DType::I8 | DType::U8),
        _ => dtype == wanted_dtype(ty) || Some(dtype) == scalar_of(ty, true),
    }
}

pub const BITS_OF_FLOATS: &str = "the array must hold the floats' bits, as .view gives them";

/// How to make an array of `given` elements fit a `ty*`.
pub fn cure(ty: &CType, given: DType) -> String {
    let Some(wanted) = dtype_of(ty) else {
        return "a struct of mixed types is passed as its bytes: .view(\"u8\")".into();
    };
    // Kernels move narrow floats as integers, and anything narrow in 16-byte vectors. Converting would change the bits.
    let is_vector = ty.size() as usize > wanted.size();
    let carries = match (given.is_float(), wanted.is_float()) {
        (true, false) => wanted != DType::Bool && (given.is_narrow_float() || is_vector),
        (false, true) => wanted.is_narrow_float() && given.is_integer() && given.size() == wanted.size(),
        (true, true) => is_vector && !wanted.is_narrow_float() && given.is_narrow_float(),
        (false, false) => is_vector && given.size() < wanted.size(),
    };
    match (holds_other_floats(ty), carries) {
        (true, _) => BITS_OF_FLOATS.into(),
        (_, true) => format!("to pass the same bits under that type, write .view(\"{wanted}\")"),
        _ => format!("convert it with .astype(\"{wanted}\"), or make it with \"{wanted}\" as the last argument"),
    }
}

pub fn holds_tensor_maps(ty: &CType) -> bool {
    match ty {
        CType::Array { of, .. } => holds_tensor_maps(of),
        CType::Struct { fields, .. } => fields.iter().any(|field| holds_tensor_maps(&field.ty)),
        _ => matches!(ty, CType::TensorMap),
    }
}

/// Whether `ty` has bytes that are none of its members'.
pub fn has_padding(ty: &CType) -> bool {
    match ty {
        CType::Array { of, .. } => has_padding(of),
        CType::Struct { bytes, fields, .. } => {
            let used: u64 = fields.iter().map(|field| u64::from(field.ty.size())).sum();
            used < u64::from(*bytes) || fields.iter().any(|field| has_padding(&field.ty))
        }
        _ => false,
    }
}
