//! `.safetensors`: the length of a JSON header, the header, then the tensors with no gaps.

use super::disk::DataFile;
use super::stream::{self, Stored};
use crate::array::{Array, Backend};
use crate::base::text::count;
use crate::base::{DType, Result};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use std::io::{BufReader, Read, Write};
use std::sync::Arc;

/// The key under which the header keeps its notes.
const RESERVED_NAME: &str = "__metadata__";

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

fn tensor_type(dtype: DType) -> Dtype {
    use Dtype::*;
    [BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64][dtype as usize]
}

pub fn load(backend: &Arc<Backend>, data_file: &DataFile) -> Result<Vec<(String, Array)>> {
    let (file, length) = data_file.open()?;
    let (mut reader, mut prefix) = (BufReader::new(&file), [0; 8]);
    let header_length = reader.read_exact(&mut prefix).ok().map(|()| u64::from_le_bytes(prefix));
    let Some(header_length) = header_length.filter(|header| *header <= length - 8) else {
        return Err(data_file.error("it is cut off within its header, or not a .safetensors file"));
    };
    if header_length > LONGEST_HEADER {
        return Err(data_file
            .error(format!("it claims a header of {header_length} bytes, and at most {LONGEST_HEADER} are read")));
    }
    let metadata: Metadata = serde_json::from_reader(reader.take(header_length))
        .map_err(|cause| data_file.error(format!("its header is not that of a .safetensors file ({cause})")))?;
    let (start, needed) = (8 + header_length, metadata.data_len() as u64);
    if length - start < needed {
        let (needed, present) = (count(needed, "byte"), length - start);
        return Err(data_file.error(format!("it is cut off: its tensors need {needed}, but it has {present}")));
    }
    let mut tensors: Vec<_> = metadata.tensors().into_iter().collect();
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    let bar = data_file.progress(needed);
    let load = |(name, tensor): (String, &TensorInfo)| {
        let Some(dtype) = DType::ALL.into_iter().find(|dtype| tensor_type(*dtype) == tensor.dtype) else {
            return Err(data_file.error(format!("{name} has the type {}, which arrays lack", tensor.dtype)));
        };
        let stored = Stored { dtype, shape: tensor.shape.clone(), big_endian: false };
        Ok((name, stored.load_at(backend, data_file, &file, start + tensor.data_offsets.0 as u64, &bar)?))
    };
    tensors.into_iter().map(load).collect()
}

pub fn save(data_file: &DataFile, arrays: &[(String, Array)]) -> Result<()> {
    if arrays.iter().any(|(name, _)| name == RESERVED_NAME) {
        return Err(data_file.error(format!("the format keeps the name {RESERVED_NAME} for itself")));
    }
    // The widest types go first, so that readers that map the file find every tensor aligned.
    let mut arrays: Vec<_> = arrays.iter().collect();
    arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.dtype().size()));
    let mut end = 0;
    let describe = |(name, array): &&(String, Array)| {
        let start = end;
        end += stream::bytes_of(array) as usize;
        let (dtype, shape) = (tensor_type(array.dtype()), array.shape().to_vec());
        (name.clone(), TensorInfo { dtype, shape, data_offsets: (start, end) })
    };
    let metadata = data_file.check(Metadata::new(None, arrays.iter().map(describe).collect()))?;
    let mut header = data_file.check(serde_json::to_vec(&metadata))?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let bar = data_file.progress(end as u64);
    data_file.replace(|file| {
        data_file.check(file.write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat()))?;
        arrays.iter().try_for_each(|(_, array)| stream::write(data_file, array, file, &bar))
    })
}
