//! The elements of an array that nothing has written since `empty`.
//!
//! The emulator knows them. On a GPU they are those that still hold the bytes that `empty` filled in.

use super::graph::Operand;
use super::op::Op;
use super::{Array, Backend, HostArray};
use crate::base::{DType, Result, Scalar};
use crate::device::DeviceKind;
use smallvec::smallvec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What `empty` fills an array with. All ones is a NaN in each float type, and none that arithmetic gives.
pub fn filler(dtype: DType) -> u8 {
    if dtype.is_float() { 0xFF } else { 0xCD }
}

/// The elements, with which of them are unwritten if any is.
pub struct Partial {
    pub values: HostArray,
    pub holes: Option<Vec<bool>>,
}

impl HostArray {
    /// An array in which the elements that `holes` marks are unwritten.
    pub fn upload_except(&self, backend: &Arc<Backend>, holes: &[bool]) -> Result<Array> {
        if !holes.contains(&true) {
            return self.upload(backend);
        }
        let (array, mut start) = (backend.empty(&self.shape, self.dtype)?, 0);
        for run in holes.chunk_by(|a, b| a == b) {
            let bytes = &self.bytes[start..][..run.len() * self.dtype.size()];
            if !run[0] {
                backend.runtime().upload(array.storage.compute()?, start as u64, bytes)?;
            }
            start += bytes.len();
        }
        Ok(array)
    }
}

impl Array {
    /// A mask of the unwritten elements.
    pub fn unwritten(&self) -> Result<Self> {
        let backend = self.backend();
        if self.is_tracked() {
            let (source, mask) = (self.packed()?.for_reading()?, backend.uninitialized(DType::Bool, self.shape())?);
            backend.runtime().find_unwritten(mask.storage.compute()?, source, self.dtype.size() as u8)?;
            return Ok(mask);
        }
        let Some(filler) = self.filler() else { return backend.full(self.shape(), Scalar::Bool(false), DType::Bool) };
        let dtype = self.dtype.bits();
        let pattern = Operand::Constant { bits: u64::from_le_bytes([filler; 8]) >> (64 - 8 * dtype.size()), dtype };
        backend.apply(Op::Code("$0 == $1"), DType::Bool, smallvec![self.clone().view(dtype)?.into(), pattern])
    }

    /// Reads it for showing, which is no fault where it is unwritten.
    pub fn to_partial(&self) -> Result<Partial> {
        if !self.is_tracked() {
            let (values, filler) = (self.to_host()?, self.telling_filler());
            let is_hole = |element: &[u8]| element.iter().all(|byte| Some(*byte) == filler);
            let holes: Vec<bool> = values.bytes.chunks_exact(self.dtype.size()).map(is_hole).collect();
            return Ok(Partial { values, holes: holes.contains(&true).then_some(holes) });
        }
        let dense = self.packed()?;
        let holes: Vec<bool> = dense.unwritten()?.to_host()?.bytes.iter().map(|byte| *byte != 0).collect();
        if !holes.contains(&true) {
            return Ok(Partial { values: dense.to_host()?, holes: None });
        }
        let bytes = self.backend().runtime().peek(dense.copy()?.storage.compute()?)?;
        let values = HostArray { dtype: self.dtype, shape: self.layout.shape.clone(), bytes };
        Ok(Partial { values, holes: Some(holes) })
    }

    /// An array that may be computed with, and the mask of the elements that mean nothing in it, if there are any.
    pub fn split_holes(self) -> Result<(Self, Option<Self>)> {
        if !self.is_tracked() && self.telling_filler().is_none() {
            return Ok((self, None));
        }
        let mask = self.unwritten()?;
        Ok(match mask.clone().reduce_all(super::Reduction::Any)? {
            Scalar::Bool(true) if self.is_tracked() => (self.to_partial()?.values.upload(self.backend())?, Some(mask)),
            Scalar::Bool(true) => (self, Some(mask)),
            _ => (self, None),
        })
    }

    fn is_tracked(&self) -> bool {
        self.backend().runtime().info().kind == DeviceKind::Emulator
    }

    fn filler(&self) -> Option<u8> {
        Some(self.storage.filler.load(Relaxed)).filter(|byte| *byte != 0)
    }

    /// A narrow integer is too likely to be the filler by chance.
    fn telling_filler(&self) -> Option<u8> {
        self.filler().filter(|_| self.dtype.is_float() || self.dtype.size() >= 4)
    }
}
