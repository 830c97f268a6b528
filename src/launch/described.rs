//! The element types and shapes of a launch's arrays, for a trace to name their elements by.

use super::convert::{Converted, Pointer, Target};
use super::dtype_of;
use crate::compile::{CType, Signature};
use crate::runtime::Described;

pub fn arrays(signature: &Signature, converted: &Converted) -> Vec<Described> {
    let mut described = vec![];
    for (offset, pointer) in &converted.pointers {
        let declared = signature.params.iter().find(|param| param.offset == *offset).map(|param| &param.ty);
        describe(pointer, declared, &mut described);
    }
    described
}

fn describe(pointer: &Pointer, declared: Option<&CType>, described: &mut Vec<Described>) {
    let pointee = if let Some(CType::Pointer { to, .. }) = declared { Some(&**to) } else { None };
    let (dtype, shape) = match &pointer.target {
        Target::Array(array) | Target::Matrix(array) | Target::Texels { texels: array, .. } => {
            (Some(array.dtype()), Some(array.shape().to_vec()))
        }
        Target::Within(within) => (Some(within.whole.dtype()), None),
        Target::Table(rows) => return rows.iter().for_each(|row| describe(row, pointee, described)),
        _ => (pointee.and_then(dtype_of), None),
    };
    described.extend(dtype.map(|dtype| Described { name: pointer.name.clone(), host_name: None, dtype, shape }));
}
