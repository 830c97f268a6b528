//! A view of an array, described for the tensor memory accelerator.

use super::Array;
use crate::base::text::count;
use crate::base::{DType, Error, ErrorKind, Result};
use crate::device::{self, Descriptor, TensorAxis, TensorFormat};
use crate::fail;
use crate::runtime::Use;
use std::sync::{Arc, Once};

#[derive(Clone)]
pub struct TensorMap {
    pub array: Array,
    pub description: device::TensorMap,
    pub descriptor: Descriptor,
    spill_warning: Arc<Once>,
}

/// How boxes are copied. Lists follow the array's order of axes.
pub struct Tiling {
    pub box_shape: Vec<u32>,
    pub steps: Option<Vec<u32>>,
    pub swizzle: u32,
    pub l2_promotion: u32,
    pub fills_with_nan: bool,
    pub rounds_to_tf32: bool,
}

impl TensorMap {
    /// Describes the view where it lies, so kernels see later changes to it.
    pub fn of(array: Array, tiling: Tiling) -> Result<Self> {
        let Tiling { box_shape, steps, swizzle, l2_promotion, fills_with_nan, rounds_to_tf32 } = tiling;
        let (rank, dtype) = (array.rank(), array.dtype);
        let steps = steps.unwrap_or_else(|| vec![1; rank]);
        for (what, list) in [("box", &box_shape), ("steps", &steps)] {
            if list.len() != rank {
                fail!(Shape, "the {what} of {} must have a number for each axis, unlike {list:?}", array.summary());
            }
        }
        if steps.last().is_some_and(|step| *step != 1) {
            fail!(Argument, "a copy takes every element of the last axis, so its step must be 1");
        }
        if rounds_to_tf32 && dtype != DType::F32 {
            fail!(DType, "only f32 is rounded to tf32, not {dtype}");
        }
        let mut axes = vec![];
        for axis in (0..rank).rev() {
            let (length, is_last) = (array.shape()[axis], axis + 1 == rank);
            // The stride of an axis with one element is never used, and may be anything.
            let stride = if length == 1 { isize::from(is_last) } else { array.strides()[axis] };
            if stride < 0 || is_last && stride != 1 {
                let headline = format!("a tensor map cannot describe a view with the strides {:?}", array.strides());
                return Err(Error::new(ErrorKind::Argument, headline)
                    .note("the last must be 1, and none negative: pass a .copy(), or swap the box's axes"));
            }
            let stride = (stride as usize * dtype.size()) as u64;
            axes.push(TensorAxis { length: length as u64, stride, box_length: box_shape[axis], step: steps[axis] });
        }
        let format = if rounds_to_tf32 { TensorFormat::TF32 } else { TensorFormat::of(dtype) };
        let address = array.for_reading()?.span.address;
        let description =
            device::TensorMap { address, format, axes, interleave: 0, swizzle, l2_promotion, fills_with_nan };
        let name = |index: usize| format!("axis {}", rank - 1 - index);
        description.check(name).map_err(|error| error.note(format!("the array is {}", array.summary())))?;
        let descriptor = array.backend().runtime().encode_tensor_map(&description)?;
        Ok(Self { array, description, descriptor, spill_warning: Arc::new(Once::new()) })
    }

    /// As [`Array::for_writing`]. A GPU stores the last 16 bytes of a row whole, even past the view's last column.
    pub fn for_writing(&self, name: &str) -> Result<Use> {
        let mut usage = self.array.for_writing()?;
        let spilled = usage.span.end().next_multiple_of(16).min(usage.buffer.span().end()) - usage.span.end();
        usage.span.bytes += spilled;
        if spilled > 0 {
            self.spill_warning.call_once(|| {
                let elements = count(spilled / self.array.dtype.size() as u64, "element");
                self.array.backend().runtime().environment().console.notice(format!(
                    "warning: a store through {name} also overwrites the {elements} after each row of its view, up to a multiple of 16 bytes"
                ));
            });
        }
        Ok(usage)
    }
}
