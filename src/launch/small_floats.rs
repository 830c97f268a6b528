//! Floats of 8 bits or fewer, and libraries' own 16-bit floats. In C++ they are structs around their bits.

use crate::base::DType;
use crate::compile::CType;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    One(DType),
    /// Two or four in one integer.
    Several(DType),
    /// One that arrays lack.
    Other,
}

/// The format of a struct that is such a float, by its name in CUDA, PyTorch or CUTLASS.
pub fn format_of(ty: &CType) -> Option<Format> {
    let CType::Struct { name, fields, bytes, .. } = ty else { return None };
    if !matches!(&fields[..], [only] if matches!(only.ty, CType::Number(dtype) if dtype.is_integer())) {
        return None;
    }
    let name = name.rsplit("::").next().unwrap_or(name);
    let format = match name {
        "__nv_fp8_e4m3" | "Float8_e4m3fn" | "float_e4m3_t" => Format::One(DType::F8E4M3),
        "__nv_fp8_e5m2" | "Float8_e5m2" | "float_e5m2_t" => Format::One(DType::F8E5M2),
        "Half" | "half_t" => Format::One(DType::F16),
        "BFloat16" | "bfloat16_t" => Format::One(DType::BF16),
        "tfloat32_t" => Format::One(DType::F32),
        "__nv_fp8x2_e4m3" | "__nv_fp8x4_e4m3" => Format::Several(DType::F8E4M3),
        "__nv_fp8x2_e5m2" | "__nv_fp8x4_e5m2" => Format::Several(DType::F8E5M2),
        _ if ["__nv_fp", "Float8_", "float_e", "float_ue"].iter().any(|start| name.starts_with(start)) => Format::Other,
        _ => return None,
    };
    // Users may have a struct of their own by one of these names.
    Some(format).filter(|format| !matches!(format, Format::One(dtype) if dtype.size() != *bytes as usize))
}

/// Whether `ty` is a float that arrays lack, or has one among its members.
pub fn holds_other_floats(ty: &CType) -> bool {
    match ty {
        CType::Array { of, .. } => holds_other_floats(of),
        CType::Struct { fields, .. } => {
            format_of(ty) == Some(Format::Other) || fields.iter().any(|it| holds_other_floats(&it.ty))
        }
        _ => false,
    }
}
