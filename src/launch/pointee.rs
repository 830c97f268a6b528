//! Which arrays a pointer can point into.

use crate::base::DType;
use crate::compile::CType;

/// The one scalar type that `ty` is made of, if there is one.
pub fn dtype_of(ty: &CType) -> Option<DType> {
    match ty {
        CType::Number(dtype) | CType::Enum { dtype, .. } => Some(*dtype),
        CType::Char => Some(DType::I8),
        CType::Array { of, .. } => dtype_of(of),
        CType::Struct { fields, .. } => {
            let first = dtype_of(&fields.first()?.ty)?;
            fields.iter().all(|field| dtype_of(&field.ty) == Some(first)).then_some(first)
        }
        CType::Void | CType::Pointer { .. } | CType::Texture | CType::Opaque { .. } => None,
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
        _ => dtype == wanted_dtype(ty),
    }
}

pub fn size_of(ty: &CType) -> u32 {
    match ty {
        CType::Void | CType::Char => 1,
        CType::Number(dtype) | CType::Enum { dtype, .. } => dtype.size() as u32,
        CType::Pointer { .. } | CType::Texture => 8,
        CType::Array { of, length } => size_of(of).saturating_mul(*length),
        CType::Struct { bytes, .. } | CType::Opaque { bytes, .. } => *bytes,
    }
}

pub fn align_of(ty: &CType) -> u32 {
    match ty {
        CType::Array { of, .. } => align_of(of),
        CType::Struct { align, .. } => (*align).max(1),
        CType::Opaque { .. } => 1,
        _ => size_of(ty),
    }
}
