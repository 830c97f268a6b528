//! Text as rows of cells, and which delimiter that takes.

use super::number::{is_missing, is_number};
use csv::{ReaderBuilder, StringRecord};

/// How many rows decide the delimiter.
const SAMPLE: usize = 500;

pub const BLANKS: u8 = b' ';

/// A row that is neither a blank line nor a comment. Its cells are trimmed.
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

    /// Whether all its cells are.
    pub fn is_empty(&self) -> bool {
        self.filled().next().is_none()
    }

    /// The number of the line after it.
    pub fn next_line(&self) -> u64 {
        self.line + 1 + self.text.trim_end().matches('\n').count() as u64
    }

    fn is_blank(&self) -> bool {
        self.length() <= 1 && self.text.trim().is_empty()
    }

    /// A row is data in spite of its `#` if it starts as `#1` or `#REF!` does, or as `#name` does beside a value.
    fn is_comment(&self, delimiter: u8) -> bool {
        let Some(rest) = self.cell(0).strip_prefix('#') else { return false };
        let is_value = |cell: &str| is_number(cell) || is_missing(cell);
        let mut others = self.filled().skip(1).peekable();
        let has_values =
            others.peek().is_some() && if delimiter == BLANKS { others.all(is_value) } else { others.any(is_value) };
        let is_spaced = self.text.trim_start().trim_start_matches(['"', '#']).starts_with(' ');
        is_spaced || !(is_missing(self.cell(0)) || is_number(rest) || has_values)
    }
}

/// Text whose lines end in `\n`, from the start of one of them.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    pub text: &'a str,
    /// How many lines of the file come before it.
    skipped: u64,
    ends_file: bool,
}

impl<'a> Lines<'a> {
    pub fn after(file: &'a str, skipped: u64) -> Self {
        let start: usize = file.split_inclusive('\n').take(skipped as usize).map(str::len).sum();
        Self { text: &file[start..], skipped, ends_file: true }
    }

    /// Parts of about `bytes` that can be read side by side. Quotes may hold line ends, so with any it stays whole.
    pub fn parts(mut self, bytes: usize) -> Vec<Self> {
        let (mut parts, has_quotes) = (Vec::new(), self.text.contains('"'));
        let cut = |text: &str| Some(bytes + 1 + text.as_bytes().get(bytes..)?.iter().position(|byte| *byte == b'\n')?);
        while let Some(end) = cut(self.text).filter(|end| !has_quotes && *end < self.text.len()) {
            let (text, rest) = self.text.split_at(end);
            parts.push(Self { text, ends_file: false, ..self });
            self = Self { text: rest, skipped: self.skipped + text.matches('\n').count() as u64, ..self };
        }
        parts.push(self);
        parts
    }
}

pub fn rows(Lines { text, skipped, ends_file }: Lines<'_>, delimiter: u8) -> impl Iterator<Item = Row<'_>> {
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
        let is_last = ends_file && reader.position().byte() as usize == text.len();
        if delimiter == BLANKS {
            record = record.iter().flat_map(str::split_whitespace).collect();
        }
        Some(Row { record, line: skipped + before.line() + (read.len() - own.len()) as u64, text: own, is_last })
    };
    std::iter::from_fn(next).filter(move |row| !row.is_blank() && !row.is_comment(delimiter))
}

/// The text up to the empty rows with which spreadsheets pad a table's end. Comments may stand among those.
pub fn without_padding(text: &str, delimiter: u8) -> &str {
    let is_padding = |line: &&str| {
        // There may be a million such lines, and starting a reader is slow.
        line.trim_matches(|c: char| c.is_whitespace() || c == char::from(delimiter)).is_empty()
            || line.matches('"').count().is_multiple_of(2)
                && rows(Lines::after(line, 0), delimiter).all(|row| row.is_empty())
    };
    let padding: usize = text.split_inclusive('\n').rev().take_while(is_padding).map(str::len).sum();
    &text[..text.len() - padding]
}

/// The delimiter that cuts the most rows into several cells with a number among them.
pub fn likeliest_delimiter(lines: Lines) -> u8 {
    let score = |&delimiter: &u8| {
        let is_table_row = |row: &Row| row.length() > 1 && row.filled().any(is_number);
        let sample: Vec<Row> =
            rows(lines, delimiter).filter(|row| !row.is_empty()).take(SAMPLE).filter(is_table_row).collect();
        let numbers_only = sample.iter().filter(|row| row.filled().all(is_number)).count();
        // Only rows of numbers speak for blanks, which titles and names are full of. Commas are the default.
        let rows = if delimiter == BLANKS { numbers_only } else { sample.len() };
        (rows + numbers_only, rows > 0 || delimiter == b',')
    };
    // The last wins a tie, since a blank or a comma may also stand within a number.
    let mut candidates = b" ,|\t;".to_vec();
    let occurs = |delimiter: u8| lines.text.contains(char::from(delimiter));
    candidates.retain(|&delimiter| delimiter == b',' || occurs(delimiter) || delimiter == BLANKS && occurs(b'\t'));
    match candidates[..] {
        [only] => only,
        _ => candidates.into_iter().max_by_key(score).unwrap_or(b','),
    }
}
