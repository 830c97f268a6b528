//! A host program's data, in and out.

use super::CudaPackage;
use crate::array::Array;
use crate::base::text::count;
use crate::base::{DType, Result};
use crate::fail;
use crate::script::FromScript;
use rhai::Dynamic;

/// A Rust type that arrays hold: the integers up to 64 bits, `f32`, `f64`, and the `half` crate's `f16` and `bf16`.
pub trait Element: bytemuck::Pod {
    #[doc(hidden)]
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64);
elements!(half::f16: F16, half::bf16: BF16, f32: F32, f64: F64);

impl CudaPackage {
    /// Copies `elements`, which are in row order, into a new array on the current device.
    pub fn upload<T: Element>(&self, elements: &[T], shape: &[usize]) -> Result<Dynamic> {
        if shape.iter().try_fold(1, |size: usize, side| size.checked_mul(*side)) != Some(elements.len()) {
            fail!(Shape, "the shape {shape:?} does not hold {}", count(elements.len() as u64, "element"));
        }
        let backend = self.context.workspace.backend()?;
        Array::from_bytes(&backend, T::DTYPE, shape, bytemuck::cast_slice(elements)).map(Dynamic::from)
    }

    /// Waits for the device, and copies out an array's elements in row order. `T` must be their type.
    pub fn download<T: Element>(&self, array: &Dynamic) -> Result<Vec<T>> {
        let array = Array::from_script(array.clone())?;
        if array.dtype() != T::DTYPE {
            fail!(
                DType,
                "the array holds {}, not {wanted}: convert it with .astype(\"{wanted}\")",
                array.dtype(),
                wanted = T::DTYPE
            );
        }
        let mut elements = vec![T::zeroed(); array.size()];
        let bytes = bytemuck::cast_slice_mut(&mut elements);
        array.read_with(|buffer, offset, _| array.backend().runtime().download(buffer, offset, bytes))?;
        Ok(elements)
    }
}
