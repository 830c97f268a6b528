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
        _ => dtype == wanted_dtype(ty),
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
