//! Arrays and rows of cells as CSV.

use crate::array::Array;
use crate::array::files::disk::DataFile;
use crate::array::files::stream::{bytes_of, for_each_chunk};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use csv::WriterBuilder;
use rayon::prelude::*;
use std::{fmt::Write as _, io::Write as _};

/// The bytes of elements that one thread spells at a time.
const PIECE: usize = 128 << 10;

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
pub fn save_rows(data_file: &DataFile, delimiter: u8, rows: &[Vec<Cell>]) -> Result<()> {
    data_file.replace(|file| {
        // A spreadsheet that splits at another delimiter must not find a formula in the middle of a cell either.
        let needs_quotes = |cell: &Cell| matches!(cell, Cell::Text(text) if text.contains([',', ';', '\t']));
        let style = if rows.iter().flatten().any(needs_quotes) {
            csv::QuoteStyle::NonNumeric
        } else {
            csv::QuoteStyle::Necessary
        };
        let mut writer = WriterBuilder::new().delimiter(delimiter).quote_style(style).from_writer(file);
        rows.iter().try_for_each(|row| data_file.check(writer.write_record(row.iter().map(Cell::spelling))))?;
        data_file.check(writer.flush())
    })
}

/// An array with one axis becomes a column.
pub fn save_array(data_file: &DataFile, delimiter: u8, array: &Array) -> Result<()> {
    let columns = match *array.shape() {
        [] | [_] => 1,
        [_, columns] => columns,
        ref shape => fail!(Shape, "a CSV file holds two axes, not the shape {shape:?}: reshape it, or save it as .npy"),
    };
    let (dtype, bar) = (array.dtype(), data_file.progress(bytes_of(array)));
    // Numbers need no quotes, so any run of them can be spelt by itself.
    let spell = |first: usize, elements: &[u8]| {
        let mut text = String::new();
        for (position, element) in (first + 1..).zip(elements.chunks_exact(dtype.size())) {
            push_shortest(&mut text, Scalar::from_bytes(element, dtype), dtype);
            text.push(if position % columns == 0 { '\n' } else { delimiter.into() });
        }
        text
    };
    data_file.replace(|file| {
        for_each_chunk(array, &mut |at, chunk| {
            let pieces = chunk.par_chunks(PIECE).enumerate();
            let texts: Vec<String> =
                pieces.map(|(number, piece)| spell((at as usize + number * PIECE) / dtype.size(), piece)).collect();
            bar.advance(chunk.len() as u64);
            texts.iter().try_for_each(|text| data_file.check(file.write_all(text.as_bytes())))
        })
    })
}

/// The fewest digits that read back as the same element.
fn push_shortest(text: &mut String, value: Scalar, dtype: DType) {
    let written = match value {
        Scalar::Bool(truth) => write!(text, "{}", u8::from(truth)),
        Scalar::Float(value) if dtype != DType::F64 => write!(text, "{:?}", value as f32),
        _ => write!(text, "{value}"),
    };
    written.expect("a string takes any text");
}
