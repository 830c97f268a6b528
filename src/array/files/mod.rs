//! Arrays in files: `.npy`, `.npz`, `.safetensors`, CSV and pictures.

pub mod csv;
pub mod disk;
mod npy;
#[cfg(feature = "plot")]
mod picture;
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
    #[cfg(feature = "plot")]
    Picture(picture::Encoding),
}

impl Format {
    pub fn of(data_file: &DataFile) -> Result<Self> {
        Ok(match data_file.extension().as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "safetensors" => Self::Safetensors,
            "csv" => Self::Csv(b','),
            "tsv" | "txt" => Self::Csv(b'\t'),
            #[cfg(feature = "plot")]
            "png" => Self::Picture(picture::Encoding::Png),
            #[cfg(feature = "plot")]
            "jpg" | "jpeg" => Self::Picture(picture::Encoding::Jpeg),
            #[cfg(feature = "plot")]
            "ppm" => Self::Picture(picture::Encoding::Ppm),
            #[cfg(feature = "plot")]
            "pgm" => Self::Picture(picture::Encoding::Pgm),
            _ => {
                let pictures = cfg!(feature = "plot").then(|| "a picture's may end in .png, .jpg, .ppm or .pgm".into());
                return Err(data_file
                    .error("its name must end in .npy, .npz, .safetensors, .json, .jsonl, .csv, .tsv or .txt")
                    .notes(pictures));
            }
        })
    }
}

impl csv::Dialect {
    /// For a file that is no CSV, any of these options is a mistake.
    pub fn refuse_for(&self, data_file: &DataFile) -> Result<()> {
        if *self != Self::default() {
            fail!(Argument, "{} is not a CSV file, so its only option is dtype", data_file.path.display());
        }
        Ok(())
    }
}

/// Without a `dtype`, arrays keep the type that they were saved with, and a CSV is read as `f64`.
pub fn load(
    backend: &Arc<Backend>,
    data_file: &DataFile,
    dtype: Option<DType>,
    dialect: &csv::Dialect,
) -> Result<Contents> {
    let convert = |array: Array| dtype.map_or(Ok(array.clone()), |dtype| array.into_type(dtype));
    let named = match Format::of(data_file)? {
        Format::Csv(_) => {
            return csv::load(backend, data_file, dtype.unwrap_or(DType::F64), dialect).map(Contents::One);
        }
        _ if let Err(refusal) = dialect.refuse_for(data_file) => return Err(refusal),
        Format::Npy => return convert(npy::load(backend, data_file)?).map(Contents::One),
        #[cfg(feature = "plot")]
        Format::Picture(_) => return convert(picture::load(backend, data_file)?).map(Contents::One),
        Format::Npz => npy::load_archive(backend, data_file)?,
        Format::Safetensors => safetensors::load(backend, data_file)?,
    };
    named.into_iter().map(|(name, array)| Ok((name, convert(array)?))).collect::<Result<_>>().map(Contents::Named)
}

pub fn save(data_file: &DataFile, contents: &Contents) -> Result<()> {
    match (Format::of(data_file)?, contents) {
        (Format::Npy, Contents::One(array)) => npy::save(data_file, array),
        (Format::Csv(delimiter), Contents::One(array)) => csv::save_array(data_file, delimiter, array),
        #[cfg(feature = "plot")]
        (Format::Picture(encoding), Contents::One(array)) => picture::save(data_file, encoding, array),
        (Format::Npz, Contents::Named(arrays)) => npy::save_archive(data_file, arrays),
        (Format::Safetensors, Contents::Named(arrays)) => safetensors::save(data_file, arrays),
        (_, Contents::One(_)) => {
            fail!(Argument, "{} holds arrays by name: save a map, #{{x: a}}", data_file.path.display())
        }
        (_, Contents::Named(_)) => {
            fail!(Argument, "{} holds one array: save a map as .npz or .safetensors", data_file.path.display())
        }
    }
}
