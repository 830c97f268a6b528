//! Text as rows of cells, and which delimiter that takes.

use super::number::is_number;
use csv::{ReaderBuilder, StringRecord};

/// How many rows decide the delimiter.
const SAMPLE: usize = 500;

pub const BLANKS: u8 = b' ';

/// A row that is neither empty nor a comment. Its cells are trimmed.
pub struct Row<'a> {
    record: StringRecord,
    /// Counted from 1.
    pub line: u64,
    /// As the file has it.
    pub text: &'a str,
    pub is_last: bool,
}

impl Row<'_> {
    /// Cells past the row's end are empty.
    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or("").trim()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(str::trim)
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// How many cells it has, empty ones included.
    pub fn length(&self) -> usize {
        self.record.len()
    }

    /// How many cells it has, up to the last that is filled.
    pub fn width(&self) -> usize {
        (0..self.length()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |column| column + 1)
    }

    fn is_comment(&self) -> bool {
        self.cell(0).starts_with('#') && !super::number::is_missing(self.cell(0))
    }
}

/// The rows after the first `skipped` lines of text whose lines end in `\n`.
pub fn rows(text: &str, delimiter: u8, skipped: u64) -> impl Iterator<Item = Row<'_>> {
    let start: usize = text.split_inclusive('\n').take(skipped as usize).map(str::len).sum();
    let text = &text[start..];
    let mut reader =
        ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    let mut capacity = (0, 0);
    let next = move || {
        let before = reader.position().clone();
        let mut record = StringRecord::with_capacity(capacity.0, capacity.1);
        // Reading valid UTF-8 from memory, with rows of any length, cannot fail.
        reader.read_record(&mut record).ok().filter(|&found| found)?;
        capacity = (record.as_slice().len() + 16, record.len() + 1);
        let read = &text[before.byte() as usize..reader.position().byte() as usize];
        let own = read.trim_start_matches('\n');
        let is_last = reader.position().byte() as usize == text.len();
        if delimiter == BLANKS {
            record = record.iter().flat_map(str::split_whitespace).collect();
        }
        Some(Row { record, line: skipped + before.line() + (read.len() - own.len()) as u64, text: own, is_last })
    };
    std::iter::from_fn(next).filter(|row| row.filled().next().is_some() && !row.is_comment())
}

/// The delimiter that cuts the most rows into several cells with a number among them.
pub fn likeliest_delimiter(text: &str, skipped: u64) -> u8 {
    let score = |&delimiter: &u8| {
        let is_table_row = |row: &Row| row.length() > 1 && row.filled().any(is_number);
        let sample: Vec<Row> = rows(text, delimiter, skipped).take(SAMPLE).filter(is_table_row).collect();
        let numbers_only = sample.iter().filter(|row| row.filled().all(is_number)).count();
        // Only rows of numbers speak for blanks, which titles and names are full of. Commas are the default.
        let rows = if delimiter == BLANKS { numbers_only } else { sample.len() };
        (rows + numbers_only, rows > 0 || delimiter == b',')
    };
    // The last wins a tie, since a blank or a comma may also stand within a number.
    b" ,|\t;".iter().copied().max_by_key(score).unwrap_or(b',')
}
