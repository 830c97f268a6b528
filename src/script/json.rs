//! Script values as JSON.

use super::argument::expected;
use super::arrays::convert::{to_lists, to_scalar};
use super::tuning::Tuning;
use super::{records, show};
use crate::array::Array;
use crate::base::host_memory::check_size;
use crate::base::{Error, ErrorKind, Result, Scalar};
use rhai::Dynamic;
use serde_json::Value as Json;

pub fn text(value: &Dynamic) -> Result<String> {
    show::check_text_size(value)?;
    serde_json::to_string(&to_json(value)?).map_err(|cause| Error::new(ErrorKind::Argument, cause.to_string()))
}

fn to_json(value: &Dynamic) -> Result<Json> {
    if let Some(array) = value.read_lock::<Array>() {
        check_size("a list", array.size() as u64, size_of::<Dynamic>() + size_of::<Json>())?;
        return to_json(&to_lists(&array.to_host()?)?);
    }
    if let Some(tuning) = value.read_lock::<Tuning>() {
        return to_json(&tuning.rows().into());
    }
    if let Ok(list) = value.as_array_ref() {
        return list.iter().map(to_json).collect();
    }
    if let Ok(blob) = value.as_blob_ref() {
        check_size("a list", blob.len() as u64, size_of::<Json>())?;
        return Ok(blob.iter().copied().collect());
    }
    if let Some(fields) = records::fields(value) {
        return fields.iter().map(|(name, field)| Ok((name.as_str(), to_json(field)?))).collect();
    }
    Ok(match to_scalar(value) {
        Some(Scalar::Bool(truth)) => truth.into(),
        Some(Scalar::Int(whole)) => serde_json::Number::from_i128(whole).into(),
        Some(Scalar::Float(number)) => number.into(),
        None if value.is_unit() => Json::Null,
        None if value.is_string() || value.is_char() => value.to_string().into(),
        None => {
            return Err(
                expected("data for JSON", value).note("that is numbers, strings, lists, maps, arrays and benchmarks")
            );
        }
    })
}
