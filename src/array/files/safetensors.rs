//! `.safetensors`: the length of a JSON header, the header, then the tensors with no gaps.

use super::disk::DataFile;
use super::stream::{self, Stored};
use crate::array::{Array, Backend, MOST_AXES};
use crate::base::text::count;
use crate::base::{DType, Result};
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{BufReader, Read, Write};
use std::sync::Arc;

/// The key under which the header keeps its notes.
const RESERVED_NAME: &str = "__metadata__";

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

fn tensor_type(dtype: DType) -> Dtype {
    use Dtype::*;
    [BOOL, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64, F8_E4M3, F8_E5M2][dtype as usize]
}

/// A tensor in the header. The library's own type refuses a whole file for one element type that it does not know.
#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

impl Entry {
    /// The error says what it has that an array cannot.
    fn stored(&self) -> Result<Stored, String> {
        match DType::ALL.into_iter().find(|dtype| tensor_type(*dtype).to_string() == self.dtype) {
            None => Err(format!("the type {}", self.dtype.escape_debug())),
            Some(_) if self.shape.len() > MOST_AXES => Err(format!("{} axes", self.shape.len())),
            Some(dtype) => Ok(Stored { dtype, shape: self.shape.clone(), big_endian: false }),
        }
    }
}

/// In the order of their data, which they must cover without a gap.
fn read_entries(data_file: &DataFile, header: impl Read) -> Result<Vec<(String, Entry)>> {
    let refuse =
        |cause: &dyn Display| data_file.error(format!("its header is not that of a .safetensors file ({cause})"));
    let mut header: BTreeMap<String, serde_json::Value> =
        serde_json::from_reader(header).map_err(|cause| refuse(&cause))?;
    header.remove(RESERVED_NAME);
    let entries = header.into_iter().map(|(name, entry)| Entry::deserialize(entry).map(|entry| (name, entry)));
    let mut entries = entries.collect::<Result<Vec<_>, _>>().map_err(|cause| refuse(&cause))?;
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    let mut covered = 0;
    for (name, entry) in &entries {
        let (start, end) = entry.data_offsets;
        let bytes = entry.stored().ok().map(|stored| stored.bytes(data_file)).transpose()?;
        if start != covered || end < start || bytes.is_some_and(|bytes| bytes != end - start) {
            return Err(refuse(&format!("the offsets of {name} do not fit its shape and the tensor before it")));
        }
        covered = end;
    }
    Ok(entries)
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
    let entries = read_entries(data_file, reader.take(header_length))?;
    let (start, needed) = (8 + header_length, entries.last().map_or(0, |(_, entry)| entry.data_offsets.1));
    if length - start < needed {
        let (needed, present) = (count(needed, "byte"), length - start);
        return Err(data_file.error(format!("it is cut off: its tensors need {needed}, but it has {present}")));
    }
    let (bar, mut arrays, mut unreadable) = (data_file.progress(needed), Vec::new(), Vec::new());
    for (name, entry) in entries {
        match entry.stored() {
            Ok(stored) => {
                arrays.push((name, stored.load_at(backend, data_file, &file, start + entry.data_offsets.0, &bar)?))
            }
            Err(what) => unreadable.push(format!("{name} has {what}")),
        }
    }
    let advice = "no array holds that: to get a tensor's bits, save it after PyTorch's .view(torch.uint8)";
    data_file.pass_over(&unreadable, arrays.len(), advice).map(|()| arrays)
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
