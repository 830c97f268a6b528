//! Arrays and rows of cells as CSV.

use crate::array::Array;
use crate::array::files::disk::Place;
use crate::array::files::stream::{bytes_of, for_each_chunk};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use csv::WriterBuilder;

pub enum Cell {
    Number(Scalar),
    Text(String),
}

impl Cell {
    fn spelling(&self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            // A spreadsheet would run it as a formula. The apostrophe keeps it text.
            Self::Text(text)
                if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) =>
            {
                format!("'{text}")
            }
            Self::Text(text) => text.clone(),
        }
    }
}

/// The rows must be equally long.
pub fn save_rows(place: &Place, delimiter: u8, rows: &[Vec<Cell>]) -> Result<()> {
    place.replace(|file| {
        // A spreadsheet that splits at another delimiter must not find a formula in the middle of a cell either.
        let needs_quotes = |cell: &Cell| matches!(cell, Cell::Text(text) if text.contains([',', ';', '\t']));
        let style = if rows.iter().flatten().any(needs_quotes) {
            csv::QuoteStyle::NonNumeric
        } else {
            csv::QuoteStyle::Necessary
        };
        let mut writer = WriterBuilder::new().delimiter(delimiter).quote_style(style).from_writer(file);
        rows.iter().try_for_each(|row| place.check(writer.write_record(row.iter().map(Cell::spelling))))?;
        place.check(writer.flush())
    })
}

/// An array with one axis becomes a column.
pub fn save_array(place: &Place, delimiter: u8, array: &Array) -> Result<()> {
    let columns = match *array.shape() {
        [] | [_] => 1,
        [_, columns] => columns,
        ref shape => fail!(Shape, "a CSV file holds two axes, not the shape {shape:?}: reshape it, or save it as .npy"),
    };
    let (dtype, bar, mut written) = (array.dtype(), place.progress(bytes_of(array)), 0);
    place.replace(|file| {
        let mut writer = WriterBuilder::new().delimiter(delimiter).from_writer(file);
        for_each_chunk(array, &mut |_, chunk| {
            for element in chunk.chunks_exact(dtype.size()) {
                place.check(writer.write_field(shortest(Scalar::from_bytes(element, dtype), dtype)))?;
                written += 1;
                if written % columns == 0 {
                    place.check(writer.write_record(None::<&[u8]>))?;
                }
            }
            bar.advance(chunk.len() as u64);
            Ok(())
        })?;
        place.check(writer.flush())
    })
}

/// The fewest digits that read back as the same element.
fn shortest(value: Scalar, dtype: DType) -> String {
    match value {
        Scalar::Bool(truth) => u8::from(truth).to_string(),
        Scalar::Float(value) if dtype != DType::F64 => format!("{:?}", value as f32),
        _ => value.to_string(),
    }
}
