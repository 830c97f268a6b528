//! The driver's encoding of tensor maps, which may differ between GPUs.
#![allow(unsafe_code)]

use super::driver::{check, unbound};
use crate::base::Result;
use crate::device::{Descriptor, MOST_TENSOR_AXES, TensorAxis, TensorMap};
use cudarc::driver::sys::CUresult;

#[repr(C, align(128))]
struct Aligned(Descriptor);

/// With numbers in place of the driver's enumerations.
type Encode = unsafe extern "C" fn(
    *mut Aligned,
    u32,
    u32,
    u64,
    *const u64,
    *const u64,
    *const u32,
    *const u32,
    u32,
    u32,
    u32,
    u32,
) -> CUresult;

pub fn encode(map: &TensorMap) -> Result<Descriptor> {
    let unused = TensorAxis { length: 1, stride: 0, box_length: 1, step: 1 };
    let axes: [TensorAxis; MOST_TENSOR_AXES] = std::array::from_fn(|index| *map.axes.get(index).unwrap_or(&unused));
    let (lengths, strides) = (axes.map(|axis| axis.length), axes.map(|axis| axis.stride));
    let (box_lengths, steps) = (axes.map(|axis| axis.box_length), axes.map(|axis| axis.step));
    let (mut encoded, [interleave, swizzle, l2_promotion]) = (Aligned([0; 32]), map.size_numbers());
    // SAFETY: that is the function's type, and each list is as long as the highest rank needs.
    check(unsafe {
        unbound::<Encode>("cuTensorMapEncodeTiled")?(
            &mut encoded,
            map.format.number(),
            map.axes.len() as u32,
            map.address,
            lengths.as_ptr(),
            strides[1..].as_ptr(),
            box_lengths.as_ptr(),
            steps.as_ptr(),
            interleave,
            swizzle,
            l2_promotion,
            map.fills_with_nan.into(),
        )
    })?;
    Ok(encoded.0)
}
