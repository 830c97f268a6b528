//! Reading and setting a module's `__device__` and `__constant__` variables.

use super::Value;
use super::convert::{Converted, Path, elements};
use super::pointee::{accepts, dtype_of, wanted_dtype};
use super::small_floats::holds_other_floats;
use crate::array::{Array, Backend};
use crate::base::text::count;
use crate::base::{Result, Scalar};
use crate::compile::CType;
use crate::fail;
use crate::kernel::Library;
use std::sync::Arc;

pub fn symbol(library: &Library, backend: &Arc<Backend>, name: &str) -> Result<Value> {
    let symbol = library.symbol_info(backend.runtime(), name)?;
    let copy = library.symbol(backend.runtime(), &symbol)?;
    let (mut shape, item) = symbol.ty.unnest();
    copy.check_not_lost()?;
    match dtype_of(item).filter(|_| !shape.is_empty()) {
        Some(dtype) => {
            // An array of float4 gets a last axis of 4.
            shape.extend(Some(item.size() as usize / dtype.size()).filter(|&parts| parts > 1));
            Ok(Value::Array(Array::from_buffer(backend, copy, dtype, &shape)))
        }
        None => Ok(decode(&symbol.ty, &backend.runtime().peek(&copy)?)),
    }
}

fn decode(ty: &CType, bytes: &[u8]) -> Value {
    match ty {
        CType::Struct { fields, .. } => Value::Map(
            fields.iter().map(|it| (it.name.clone(), decode(&it.ty, &bytes[it.offset as usize..]))).collect(),
        ),
        CType::Array { of, length } => {
            Value::List((0..*length).map(|index| decode(of, &bytes[(index * of.size()) as usize..])).collect())
        }
        _ => dtype_of(ty).map_or(Value::Null, |dtype| Value::Number(Scalar::from_bytes(bytes, dtype))),
    }
}

pub fn set_symbol(library: &Library, backend: &Arc<Backend>, name: &str, value: &Value) -> Result<()> {
    let runtime = backend.runtime();
    let symbol = library.symbol_info(runtime, name)?;
    let mut bytes = encode(&symbol.ty, value, &name.into())?;
    if bytes.len() as u64 > symbol.bytes {
        let item_bytes = u64::from(symbol.ty.unnest().1.size()).max(1);
        let (room, given) = (count(symbol.bytes / item_bytes, "element"), (bytes.len() as u64).div_ceil(item_bytes));
        fail!(Argument, "{name} has {room}, but got {given}");
    }
    if (bytes.len() as u64) < symbol.bytes {
        let present = library.peek_symbol(runtime, &symbol)?;
        bytes.extend_from_slice(&present[bytes.len()..]);
    }
    library.set_symbol(runtime, &symbol, bytes)
}

fn encode(ty: &CType, value: &Value, name: &Arc<str>) -> Result<Vec<u8>> {
    let (lengths, item) = ty.unnest();
    match value {
        Value::Array(array) if !matches!(item, CType::Pointer { .. }) => {
            if !accepts(item, array.dtype()) {
                let wanted = wanted_dtype(item);
                if holds_other_floats(item) {
                    fail!(Argument, "{name} holds the bits of floats, but got {}: pass a list", value.describe());
                }
                fail!(Argument, "{name} holds {wanted}, but got {}: use .astype(\"{wanted}\")", value.describe());
            }
            Ok(array.to_host()?.bytes)
        }
        Value::List(_) if !lengths.is_empty() || !matches!(item, CType::Struct { .. }) => {
            elements(item, value, Path::Root(name))
        }
        _ => {
            let mut converted = Converted::of_size(ty.size() as usize);
            converted.put(ty, value, 0, Path::Root(name))?;
            converted.without_pointers()
        }
    }
}
