//! Script values as JSON.

mod read;

pub use read::load;

use super::argument::expected;
use super::arrays::convert::{to_lists, to_scalar};
use super::{records, show};
use crate::array::Array;
use crate::array::files::disk::DataFile;
use crate::base::host_memory::check_size;
use crate::base::{Error, ErrorKind, Result, Scalar};
use rhai::Dynamic;
use serde_json::Value as Json;

/// Lists and maps nest at most this deep, in a file and between tasks.
pub const DEEPEST: usize = 256;

/// How a file holds its data.
#[derive(Clone, Copy)]
pub enum Layout {
    Whole,
    /// JSON Lines: a list, with one item on each line.
    Lines,
}

impl Layout {
    pub fn of(data_file: &DataFile) -> Option<Self> {
        match data_file.extension().as_str() {
            "json" => Some(Self::Whole),
            "jsonl" | "ndjson" => Some(Self::Lines),
            _ => None,
        }
    }
}

pub fn text(value: &Dynamic) -> Result<String> {
    Ok(of(value)?.to_string())
}

pub fn of(value: &Dynamic) -> Result<Json> {
    show::check_text_size(value)?;
    to_json(value, 0, &mut 0)
}

pub fn save(data_file: &DataFile, layout: Layout, value: &Dynamic) -> Result<()> {
    let text = match (layout, of(value)?) {
        (Layout::Whole, json) => format!("{json}\n"),
        (Layout::Lines, Json::Array(items)) => items.iter().map(|item| format!("{item}\n")).collect(),
        (Layout::Lines, _) => return Err(expected("a list, with an item for each line", value)),
    };
    if text.len() as u64 > read::LARGEST {
        return Err(data_file.error(read::too_large()).note("arrays take less room as .npy or .npz"));
    }
    data_file.write(text.as_bytes())
}

pub fn too_deep() -> Error {
    Error::new(ErrorKind::Argument, format!("lists and maps are nested more than {DEEPEST} deep"))
}

/// `elements` counts those of all arrays so far, which the host did not hold before.
fn to_json(value: &Dynamic, depth: usize, elements: &mut u64) -> Result<Json> {
    if depth >= DEEPEST && (value.is_array() || value.is_map()) {
        return Err(too_deep());
    }
    if let Some(array) = value.read_lock::<Array>() {
        *elements = elements.saturating_add(array.size() as u64);
        check_size("a list", *elements, size_of::<Dynamic>() + size_of::<Json>())?;
        return to_json(&to_lists(&array.to_host()?)?, depth, elements);
    }
    if let Some(plain) = records::plain(value) {
        return to_json(&plain, depth, elements);
    }
    let mut inner = |item: &Dynamic| to_json(item, depth + 1, elements);
    if let Ok(list) = value.as_array_ref() {
        return list.iter().map(inner).collect();
    }
    if let Ok(blob) = value.as_blob_ref() {
        check_size("a list", blob.len() as u64, size_of::<Json>())?;
        return Ok(blob.iter().copied().collect());
    }
    if let Ok(fields) = value.as_map_ref() {
        return fields.iter().map(|(name, field)| Ok((name.as_str(), inner(field)?))).collect();
    }
    Ok(match to_scalar(value) {
        Some(Scalar::Bool(truth)) => truth.into(),
        Some(Scalar::Int(whole)) => serde_json::Number::from_i128(whole).into(),
        Some(Scalar::Float(number)) => number.into(),
        None if value.is_unit() => Json::Null,
        None if value.is_string() || value.is_char() => value.to_string().into(),
        None => {
            return Err(expected("data for JSON", value)
                .note("that is numbers, strings, lists, maps, arrays, benchmarks and runs"));
        }
    })
}
