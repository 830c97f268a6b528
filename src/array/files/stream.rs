//! Elements between files and the device, a piece at a time, so that no array is ever whole in host memory.

use super::disk::DataFile;
use crate::array::{Array, Backend, shape};
use crate::base::{DType, Progress, Result};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// How much of a file that can only be read in order is uploaded at once.
const CHUNK: u64 = 16 << 20;

/// An array as a file's header describes it.
pub struct Stored {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub big_endian: bool,
}

impl Stored {
    pub fn bytes(&self, data_file: &DataFile) -> Result<u64> {
        let size = shape::checked_size(&self.shape).map_err(|cause| data_file.error(&cause.headline))?;
        Ok((size * self.dtype.size()) as u64)
    }

    /// Reads on several threads, straight into the memory that the device copies from.
    pub fn load_at(
        &self,
        backend: &Arc<Backend>,
        data_file: &DataFile,
        file: &File,
        start: u64,
        bar: &Progress,
    ) -> Result<Array> {
        let (runtime, bytes) = (backend.runtime(), self.bytes(data_file)?);
        let buffer = runtime.allocate(bytes)?;
        runtime.upload_with(&buffer, 0, bytes, &|at, piece| {
            data_file.check(file.read_exact_at(piece, start + at))?;
            self.make_native(piece);
            bar.advance(piece.len() as u64);
            Ok(())
        })?;
        Ok(Array::from_buffer(backend, buffer, self.dtype, &self.shape))
    }

    pub fn load_from(
        &self,
        backend: &Arc<Backend>,
        data_file: &DataFile,
        mut reader: impl Read,
        bar: &Progress,
    ) -> Result<Array> {
        let (runtime, bytes) = (backend.runtime(), self.bytes(data_file)?);
        let buffer = runtime.allocate(bytes)?;
        let mut chunk = Vec::new();
        for at in (0..bytes).step_by(CHUNK as usize) {
            chunk.resize(CHUNK.min(bytes - at) as usize, 0);
            data_file.check(reader.read_exact(&mut chunk))?;
            self.make_native(&mut chunk);
            runtime.upload(&buffer, at, &chunk)?;
            bar.advance(chunk.len() as u64);
        }
        Ok(Array::from_buffer(backend, buffer, self.dtype, &self.shape))
    }

    fn make_native(&self, elements: &mut [u8]) {
        if self.dtype == DType::Bool {
            // Kernels take any other byte than 0 and 1 for undefined.
            elements.iter_mut().for_each(|byte| *byte = (*byte != 0).into());
        } else if self.big_endian {
            elements.chunks_exact_mut(self.dtype.size()).for_each(<[u8]>::reverse);
        }
    }
}

pub fn bytes_of(array: &Array) -> u64 {
    (array.size() * array.dtype().size()) as u64
}

/// Writes the elements in row-major order.
pub fn write(data_file: &DataFile, array: &Array, writer: &mut impl Write, bar: &Progress) -> Result<()> {
    for_each_chunk(array, &mut |_, chunk| {
        bar.advance(chunk.len() as u64);
        data_file.check(writer.write_all(chunk))
    })
}

/// Hands `drain` the elements' bytes in row-major order, a whole number of elements at a time.
pub fn for_each_chunk(array: &Array, drain: &mut dyn FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    array.read_with(|buffer, offset, bytes| array.backend().runtime().download_with(buffer, offset, bytes, drain))
}
