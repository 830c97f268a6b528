//! A table's cells as elements.

use super::layout::Layout;
use super::number::{is_missing, is_number, parse};
use super::rows::{Lines, Row, rows};
use super::{Dialect, Mark};
use crate::array::files::disk::DataFile;
use crate::array::{Array, Backend};
use crate::base::text::count;
use crate::base::{DType, Error, Progress, Result, Scalar};
use crate::fail;
use rayon::prelude::*;
use std::sync::Arc;

/// A thread takes about this many bytes at a time. Ctrl-C and the progress bar are seen to as often.
const STRIDE: usize = 1 << 20;

/// One column gives an array with one axis.
pub fn load(backend: &Arc<Backend>, data_file: &DataFile, dtype: DType, dialect: &Dialect) -> Result<Array> {
    let mut text = data_file.read_text()?.text;
    if text.contains('\0') {
        return Err(data_file.error("it is not text in UTF-8, or in UTF-16 with a byte-order mark"));
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    let layout = Layout::find(data_file, &text, dialect)?;
    let mark = dialect.decimal.map_or_else(|| decimal_mark(&layout), Ok)?;
    let first = layout.rows().find(|row| !row.is_empty()).map_or((0, 0), |row| (row.line, row.length()));
    let reader = Reader { layout: &layout, dialect, dtype, mark, first, bar: data_file.progress(text.len() as u64) };
    let parts: Vec<Result<Vec<u8>>> =
        layout.lines().parts(STRIDE).into_par_iter().map(|part| reader.elements(part)).collect();
    // In order, so that the error is the file's first.
    let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
    let (bytes, columns) = (parts.iter().map(Vec::len).sum::<usize>(), layout.columns.len());
    let (buffer, mut offset) = (backend.allocate(bytes)?, 0);
    for part in parts {
        backend.runtime().upload(&buffer, offset, &part)?;
        offset += part.len() as u64;
    }
    let shape = [bytes / dtype.size() / columns.max(1), columns];
    Ok(Array::from_buffer(backend, buffer, dtype, if columns == 1 { &shape[..1] } else { &shape }))
}

/// The first cell that is a number with only one of the marks decides.
fn decimal_mark(layout: &Layout) -> Result<Mark> {
    let (mut doubtful, needed) = (None, layout.width());
    // A row that is too short will be refused, whatever the mark.
    for row in layout.rows().take_while(|row| row.length() >= needed || row.is_empty()) {
        layout.data_file.environment.interrupt.check()?;
        for cell in layout.columns.iter().map(|&column| row.cell(column)).filter(|cell| cell.contains(['.', ','])) {
            match (parse(cell, Mark::Point), parse(cell, Mark::Comma)) {
                (Some(_), None) => return Ok(Mark::Point),
                (None, Some(_)) => return Ok(Mark::Comma),
                (Some(point), Some(comma)) if doubtful.is_none() => {
                    let cause = format!("{cell:?} on line {} may be {point} or {comma}", row.line);
                    doubtful = Some((cell.contains('.'), layout.error(&row, cause)));
                }
                _ => {}
            }
        }
    }
    // Semicolons are what spreadsheets use where the comma is the decimal mark.
    match (doubtful, layout.delimiter == b';') {
        (None, _) | (Some((true, _)), false) => Ok(Mark::Point),
        (Some((false, _)), true) => Ok(Mark::Comma),
        (Some((_, error)), _) => Err(error.note("say which with #{decimal: \".\"} or #{decimal: \",\"}")),
    }
}

struct Reader<'a> {
    layout: &'a Layout<'a>,
    dialect: &'a Dialect,
    dtype: DType,
    mark: Mark,
    /// The line and the length of the first row.
    first: (u64, usize),
    bar: Progress,
}

impl Reader<'_> {
    fn elements(&self, lines: Lines) -> Result<Vec<u8>> {
        let Layout { data_file, columns, delimiter, .. } = self.layout;
        let (mut elements, mut unreported, size) = (Vec::new(), 0, self.dtype.size());
        data_file.environment.interrupt.check()?;
        for row in rows(lines, *delimiter) {
            self.check_length(&row)?;
            if elements.try_reserve(columns.len() * size).is_err() {
                let path = data_file.path.display();
                fail!(OutOfMemory, "the numbers of {path} do not fit in host memory; .npy files need none");
            }
            for &column in columns {
                elements.extend(&self.element(&row, column)?.to_le_bytes()[..size]);
            }
            unreported += row.text.len();
            if unreported > STRIDE {
                self.bar.advance(std::mem::take(&mut unreported) as u64);
                data_file.environment.interrupt.check()?;
            }
        }
        Ok(elements)
    }

    fn check_length(&self, row: &Row) -> Result<()> {
        let (line, length) = self.first;
        if row.is_last && row.text.matches('"').count() % 2 == 1 {
            return Err(self
                .layout
                .error(row, format!("a quote on line {} is never closed: is the file cut off?", row.line)));
        }
        let last_column = self.layout.width();
        let allowed = if self.dialect.columns.is_some() { length } else { last_column };
        if (row.length() < last_column.min(length) && !row.is_empty()) || row.width() > allowed {
            let cells = count(row.length() as u64, "cell");
            let cause = format!("line {} has {cells}, but line {line} has {length}", row.line);
            let hint = if row.text.starts_with("```") {
                "that is Markdown's fence: delete its two lines"
            } else if row.is_last && row.length() < length {
                "is the file cut off?"
            } else {
                "all rows must be equally long"
            };
            return Err(self.layout.error(row, cause).note(hint));
        }
        if last_column > length {
            let cause =
                format!("there is no column {}: line {line} has {}", last_column - 1, count(length as u64, "cell"));
            return Err(self.layout.error(row, cause).note("`columns` counts from 0"));
        }
        Ok(())
    }

    fn element(&self, row: &Row, column: usize) -> Result<u64> {
        let cell = row.cell(column);
        let value =
            parse(cell, self.mark).or_else(|| self.dialect.missing.filter(|_| is_missing(cell)).map(Scalar::Float));
        value.and_then(|value| value.to_bits(self.dtype)).ok_or_else(|| self.refusal(row, column, value))
    }

    fn refusal(&self, row: &Row, column: usize, value: Option<Scalar>) -> Error {
        let cell: String = row.cell(column).chars().take(60).collect();
        let error = |what: String| self.layout.error(row, format!("line {}, column {} {what}", row.line, column + 1));
        match value {
            Some(value) => error(format!("holds {value}, which does not fit {}", self.dtype)),
            None if row.is_empty() => self
                .layout
                .error(row, format!("line {} is a row of empty cells within the table", row.line))
                .note("delete the line, or give such cells a value with #{missing: 0} or #{missing: \"nan\"}"),
            None if is_missing(&cell) => {
                error("has no value".into()).note("#{missing: 0} or #{missing: \"nan\"} gives such cells one")
            }
            None if is_number(row.cell(column)) => {
                error(format!("holds {cell:?}, but the file's decimal mark is a {}", self.mark.name()))
            }
            None => error(format!("holds {cell:?}, which is not a number"))
                .note("#{columns: [\"x\", \"y\"]} or #{columns: [0, 2]} reads only some columns")
                .note(format!("if the data starts below this line, pass #{{skip_rows: {}}}", row.line)),
        }
    }
}
