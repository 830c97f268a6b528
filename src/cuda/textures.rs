//! The driver's texture objects. They only describe memory, so one serves every launch with the same description.
#![allow(unsafe_code)]

use super::driver::{cu, output};
use crate::base::{DType, Result};
use crate::device::{Edge, Launch, Span, Texture, TextureArgument};
use crate::fail;
use cudarc::driver::sys::{self, CUaddress_mode::*, CUarray_format::*, CUfilter_mode::*, CUresourcetype::*};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::hash_map::Entry;

const MOST_KEPT: usize = 1024;

#[derive(Default)]
pub struct Textures(FxHashMap<Texture, Object>);

struct Object(sys::CUtexObject);

impl Textures {
    /// The launch with the driver's handles among its parameters.
    pub fn bind<'a>(&mut self, launch: &'a Launch) -> Result<Cow<'a, Launch>> {
        let mut bound = Cow::Borrowed(launch);
        for &TextureArgument { param_offset, texture } in &launch.textures {
            let Object(handle) = match self.0.entry(texture) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(Object::new(&texture)?),
            };
            bound.to_mut().params[param_offset as usize..][..8].copy_from_slice(&handle.to_le_bytes());
        }
        Ok(bound)
    }

    /// For memory that nothing uses any more.
    pub fn forget_within(&mut self, span: Span) {
        self.0.retain(|texture, _| !(span.address..span.end()).contains(&texture.address));
    }

    /// No queued launch or graph may hold a handle.
    pub fn trim(&mut self) {
        if self.0.len() > MOST_KEPT {
            self.0.clear();
        }
    }
}

impl Object {
    fn new(texture: &Texture) -> Result<Self> {
        let Texture { address, dtype, channels, width, height, pitch, sampling } = *texture;
        let format = match dtype {
            DType::I8 => CU_AD_FORMAT_SIGNED_INT8,
            DType::U8 => CU_AD_FORMAT_UNSIGNED_INT8,
            DType::I16 => CU_AD_FORMAT_SIGNED_INT16,
            DType::U16 => CU_AD_FORMAT_UNSIGNED_INT16,
            DType::I32 => CU_AD_FORMAT_SIGNED_INT32,
            DType::U32 => CU_AD_FORMAT_UNSIGNED_INT32,
            DType::F16 => CU_AD_FORMAT_HALF,
            DType::F32 => CU_AD_FORMAT_FLOAT,
            other => fail!(DType, "a texture cannot hold {other}"),
        };
        let mut memory = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1 {
            reserved: sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_5 { reserved: [0; 32] },
        };
        let kind = if let Some(height) = height {
            memory.pitch2D = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_4 {
                devPtr: address,
                format,
                numChannels: channels as u32,
                width,
                height,
                pitchInBytes: pitch,
            };
            CU_RESOURCE_TYPE_PITCH2D
        } else {
            memory.linear = sys::CUDA_RESOURCE_DESC_st__bindgen_ty_1__bindgen_ty_3 {
                devPtr: address,
                format,
                numChannels: channels as u32,
                sizeInBytes: width * channels * dtype.size(),
            };
            CU_RESOURCE_TYPE_LINEAR
        };
        let resource = sys::CUDA_RESOURCE_DESC { resType: kind, res: memory, flags: 0 };

        // SAFETY: it holds numbers, and modes of which zero is one.
        let mut reading: sys::CUDA_TEXTURE_DESC = unsafe { std::mem::zeroed() };
        reading.addressMode.fill(match sampling.edge {
            Edge::Clamp => CU_TR_ADDRESS_MODE_CLAMP,
            Edge::Border => CU_TR_ADDRESS_MODE_BORDER,
            Edge::Wrap => CU_TR_ADDRESS_MODE_WRAP,
            Edge::Mirror => CU_TR_ADDRESS_MODE_MIRROR,
        });
        reading.filterMode = if sampling.is_linear { CU_TR_FILTER_MODE_LINEAR } else { CU_TR_FILTER_MODE_POINT };
        reading.flags = if sampling.is_normalized { sys::CU_TRSF_NORMALIZED_COORDINATES } else { 0 }
            | if texture.read().gives_floats { 0 } else { sys::CU_TRSF_READ_AS_INTEGER };
        // SAFETY: the pointers are to live values, and the view may be null.
        output(|handle| unsafe { cu!(cuTexObjectCreate(handle, &resource, &reading, std::ptr::null())) }).map(Self)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: this is the handle's only owner.
        let _ = unsafe { cu!(cuTexObjectDestroy(self.0)) };
    }
}
