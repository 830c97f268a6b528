//! PyTorch's structs that describe a strided array: `PackedTensorAccessor` and `TensorInfo`.

use crate::compile::{CType, Field};

pub struct Accessor<'a> {
    pub data: &'a Field,
    pub sizes: &'a Field,
    pub strides: &'a Field,
    /// Where it has room for more axes than it uses.
    pub rank: Option<&'a Field>,
    pub most_axes: usize,
}

impl<'a> Accessor<'a> {
    pub fn of(ty: &'a CType) -> Option<Self> {
        let CType::Struct { name, fields, .. } = ty else { return None };
        let is_pytorchs =
            ["GenericPackedTensorAccessor<", "TensorAccessor<", "TensorInfo<"].iter().any(|it| name.starts_with(it));
        let member = |name: &str| fields.iter().find(|field| is_pytorchs && field.name.trim_end_matches('_') == name);
        let (data, sizes, strides) = (member("data")?, member("sizes")?, member("strides")?);
        let CType::Array { length, .. } = sizes.ty else { return None };
        Some(Self { data, sizes, strides, rank: member("dims"), most_axes: length as usize })
    }
}
