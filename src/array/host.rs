//! Arrays in the host's memory, and the way there and back.

use super::layout::Shape;
use super::promote::fit;
use super::{Array, Backend};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use crate::runtime::Buffer;
use std::sync::Arc;

/// Dense, row-major and little-endian.
#[derive(Clone)]
pub struct HostArray {
    pub dtype: DType,
    pub shape: Shape,
    pub bytes: Vec<u8>,
}

impl HostArray {
    /// With room for the elements, which [`HostArray::push`] then gives one by one.
    pub fn with_room(dtype: DType, shape: Shape) -> Result<Self> {
        let mut bytes = Vec::new();
        if bytes.try_reserve_exact(shape.iter().product::<usize>() * dtype.size() + size_of::<u64>()).is_err() {
            fail!(OutOfMemory, "the host has no room for {dtype}{:?}", &shape[..]);
        }
        Ok(Self { dtype, shape, bytes })
    }

    /// The value must fit the type.
    #[inline]
    pub fn push(&mut self, value: Scalar) -> Result<()> {
        // A whole word is quicker to copy than a part of one.
        let end = self.bytes.len() + self.dtype.size();
        self.bytes.extend_from_slice(&fit(value, self.dtype)?.to_le_bytes());
        self.bytes.truncate(end);
        Ok(())
    }

    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + Clone + '_ {
        self.bytes.chunks_exact(self.dtype.size()).map(|element| Scalar::from_bytes(element, self.dtype))
    }

    /// The element at a flat position.
    pub fn scalar(&self, position: usize) -> Scalar {
        Scalar::from_bytes(&self.bytes[position * self.dtype.size()..], self.dtype)
    }

    pub fn upload(&self, backend: &Arc<Backend>) -> Result<Array> {
        Array::from_bytes(backend, self.dtype, &self.shape, &self.bytes)
    }
}

impl Array {
    /// `bytes` holds exactly the elements, as a [`HostArray`] does.
    pub fn from_bytes(backend: &Arc<Backend>, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let array = backend.uninitialized(dtype, shape)?;
        backend.runtime().upload(array.storage.compute()?, 0, bytes)?;
        Ok(array)
    }

    /// Calls `download` with the buffer, the offset and the length of the packed bytes, and then raises what the
    /// kernels before it found.
    pub fn read_with(&self, download: impl FnOnce(&Buffer, u64, u64) -> Result<()>) -> Result<()> {
        let source = self.packed()?.for_reading()?;
        download(&source.buffer, source.span.address - source.buffer.address(), source.span.bytes)?;
        self.backend().checks.verify(self.backend().runtime())
    }

    /// Waits for the device.
    pub fn to_host(&self) -> Result<HostArray> {
        let mut bytes = Vec::new();
        self.read_with(|buffer, offset, length| {
            let Ok(room) = bytemuck::allocation::try_zeroed_vec(length as usize) else {
                fail!(OutOfMemory, "the host has no room for a copy of {}", self.summary());
            };
            bytes = room;
            self.backend().runtime().download(buffer, offset, &mut bytes)
        })?;
        Ok(HostArray { dtype: self.dtype, shape: self.layout.shape.clone(), bytes })
    }

    /// The only element.
    pub fn item(&self) -> Result<Scalar> {
        if self.size() != 1 {
            fail!(Shape, "{} has {} elements, not one", self.summary(), self.size());
        }
        Ok(self.to_host()?.scalar(0))
    }

    /// A copy on another device, or the array itself if it is there already.
    pub fn to(&self, backend: &Arc<Backend>) -> Result<Self> {
        if Arc::ptr_eq(self.backend(), backend) { Ok(self.clone()) } else { self.to_host()?.upload(backend) }
    }
}
