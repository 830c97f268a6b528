//! Arrays in files: `.npy`, `.npz`, `.safetensors` and CSV.

pub mod csv;
pub mod disk;
mod npy;
mod safetensors;
mod stream;

use super::{Array, Backend};
use crate::base::{DType, Result};
use crate::fail;
use disk::DataFile;
use std::sync::Arc;

/// What a file holds.
pub enum Contents {
    One(Array),
    Named(Vec<(String, Array)>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    /// With the delimiter that it is written with.
    Csv(u8),
}

impl Format {
    pub fn of(place: &DataFile) -> Result<Self> {
        Ok(match place.extension().as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "safetensors" => Self::Safetensors,
            "csv" => Self::Csv(b','),
            "tsv" | "txt" => Self::Csv(b'\t'),
            _ => return Err(place.error("its name must end in .npy, .npz, .safetensors, .csv, .tsv or .txt")),
        })
    }
}

/// Without a `dtype`, arrays keep the type that they were saved with, and a CSV is read as `f64`.
pub fn load(
    backend: &Arc<Backend>,
    place: &DataFile,
    dtype: Option<DType>,
    dialect: &csv::Dialect,
) -> Result<Contents> {
    let convert = |array: Array| dtype.map_or(Ok(array.clone()), |dtype| array.into_type(dtype));
    let named = match Format::of(place)? {
        Format::Csv(_) => return csv::load(backend, place, dtype.unwrap_or(DType::F64), dialect).map(Contents::One),
        _ if *dialect != csv::Dialect::default() => {
            fail!(Argument, "{} is not a CSV file, so its only option is dtype", place.path.display())
        }
        Format::Npy => return convert(npy::load(backend, place)?).map(Contents::One),
        Format::Npz => npy::load_archive(backend, place)?,
        Format::Safetensors => safetensors::load(backend, place)?,
    };
    named.into_iter().map(|(name, array)| Ok((name, convert(array)?))).collect::<Result<_>>().map(Contents::Named)
}

pub fn save(place: &DataFile, contents: &Contents) -> Result<()> {
    match (Format::of(place)?, contents) {
        (Format::Npy, Contents::One(array)) => npy::save(place, array),
        (Format::Csv(delimiter), Contents::One(array)) => csv::save_array(place, delimiter, array),
        (Format::Npz, Contents::Named(arrays)) => npy::save_archive(place, arrays),
        (Format::Safetensors, Contents::Named(arrays)) => safetensors::save(place, arrays),
        (_, Contents::One(_)) => {
            fail!(Argument, "{} holds arrays by name: save a map, #{{x: a}}", place.path.display())
        }
        (_, Contents::Named(_)) => {
            fail!(Argument, "{} holds one array: save a map as .npz or .safetensors", place.path.display())
        }
    }
}
