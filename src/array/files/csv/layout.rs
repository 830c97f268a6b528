//! Where in a file the table of numbers is.

use super::header::Preamble;
use super::number::is_number;
use super::rows::{BLANKS, Lines, Row, likeliest_delimiter, rows, without_padding};
use super::{Column, Dialect, Mark};
use crate::array::files::disk::DataFile;
use crate::base::text::{count, listing};
use crate::base::{Error, Result, Snippet};
use std::collections::HashMap;

/// How many rows are searched for the header.
const LONGEST_PREAMBLE: usize = 1000;
const NAMES_SHOWN: usize = 30;

pub struct Layout<'a> {
    pub data_file: &'a DataFile<'a>,
    text: &'a str,
    pub delimiter: u8,
    /// The lines before the data.
    skipped: u64,
    /// The columns to read.
    pub columns: Vec<usize>,
}

impl<'a> Layout<'a> {
    pub fn find(data_file: &'a DataFile, text: &'a str, dialect: &Dialect) -> Result<Self> {
        // Excel takes a first line such as `sep=;` for the delimiter.
        let hinted = text.strip_prefix("sep=").and_then(|rest| rest.bytes().next());
        let skipped = dialect.skip_rows.unwrap_or(hinted.is_some().into());
        let delimiter = dialect.delimiter.or(hinted.filter(u8::is_ascii_punctuation)).unwrap_or_else(|| {
            let likeliest = likeliest_delimiter(Lines::after(text, skipped));
            let commas_are_decimal = dialect.decimal == Some(Mark::Comma) && !text.contains('"');
            if likeliest == b',' && commas_are_decimal { b';' } else { likeliest }
        });
        let mut layout =
            Self { data_file, text: without_padding(text, delimiter), delimiter, skipped, columns: Vec::new() };

        let header = match &dialect.columns {
            Some(columns) => layout.select(columns)?,
            None => None,
        };
        let chosen = layout.columns.clone();
        let preamble = || Preamble::new(layout.rows().take(LONGEST_PREAMBLE), &chosen, delimiter);
        let header = header.or_else(|| dialect.skip_rows.is_none().then(preamble)?.header());
        layout.skipped = header.as_ref().map_or(skipped, |header| header.next_line() - 1);
        layout.skip_margin(header.as_ref(), dialect);
        let Some(first) = layout.rows().find(|row| !row.is_empty()) else {
            return Err(data_file.error("it holds no numbers"));
        };
        if dialect.columns.is_none() {
            if let Some(header) = &header {
                layout.compare_with_header(header, &first, dialect)?;
            }
            layout.columns = layout.filled_columns(header.as_ref());
        }
        Ok(layout)
    }

    /// The rows of data.
    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        rows(self.lines(), self.delimiter)
    }

    pub fn lines(&self) -> Lines<'a> {
        Lines::after(self.text, self.skipped)
    }

    /// How many cells a row needs to have all the columns that are read.
    pub fn width(&self) -> usize {
        self.columns.iter().max().map_or(0, |column| column + 1)
    }

    /// An error that shows the row.
    pub fn error(&self, row: &Row, cause: impl std::fmt::Display) -> Error {
        let text =
            row.text.lines().next().unwrap_or("").chars().filter(|c| *c == '\t' || !c.is_control()).take(200).collect();
        let file = Some(self.data_file.path.display().to_string());
        self.data_file.error(cause).snippet(Snippet {
            file,
            line: row.line as u32,
            column: 0,
            text,
            label: String::new(),
        })
    }

    /// Takes the user's columns. If any is named, returns the row that has the names.
    fn select(&mut self, wanted: &[Column]) -> Result<Option<Row<'a>>> {
        let find = |row: &Row| -> Option<Vec<usize>> {
            let positions: HashMap<&str, usize> = (0..row.length()).rev().map(|at| (row.cell(at), at)).collect();
            let position = |column: &Column| match column {
                Column::Index(index) => Some(*index),
                Column::Name(name) => positions.get(name.trim()).copied(),
            };
            wanted.iter().map(position).collect()
        };
        let Some((columns, row)) = self.rows().find_map(|row| Some((find(&row)?, row))) else {
            let header = self.rows().find(|row| row.filled().count() > 1).or_else(|| self.rows().next());
            let found = header.map(|header| {
                let more = header.filled().nth(NAMES_SHOWN).map(|_| "more");
                let names: Vec<&str> = header.filled().take(NAMES_SHOWN).chain(more).collect();
                format!("line {} has {}", header.line, listing(&names))
            });
            return Err(self.data_file.error("no row has all the names in `columns`").notes(found));
        };
        self.columns = columns;
        Ok(wanted.iter().any(|column| matches!(column, Column::Name(_))).then_some(row))
    }

    /// Empty rows under a title, or at the top of a sheet, are no part of the table. Those under its header are.
    fn skip_margin(&mut self, header: Option<&Row>, dialect: &Dialect) {
        let Some(first) = self.rows().find(|row| !row.is_empty()) else { return };
        let has_started = match header {
            Some(header) => header.filled().count() >= first.filled().count().min(2),
            None => dialect.missing.is_some(),
        };
        if !has_started {
            self.skipped = first.line - 1;
        }
    }

    /// Unquoted decimal commas show as more cells than the header has.
    fn compare_with_header(&mut self, header: &Row, first: &Row, dialect: &Dialect) -> Result<()> {
        let names = header.filled().count();
        if self.delimiter == b',' && dialect.delimiter.is_none() && header.length() == 1 && self.may_be_one_column() {
            if self.rows().all(|row| row.length() == 2) {
                return Err(self
                    .error(first, format!("line {} may be two numbers, or one with a decimal comma", first.line))
                    .note("say which with #{delimiter: \",\"} or #{decimal: \",\"}"));
            }
            self.delimiter = b';';
        } else if self.delimiter != BLANKS
            && names > 1
            && (first.width() > header.length() || first.length() < header.width())
        {
            let (cells, names) = (count(first.length() as u64, "cell"), header.width());
            return Err(self
                .error(first, format!("line {} has {cells}, but the header above it has {names}", first.line))
                .note(format!("if line {0} is no header, pass #{{skip_rows: {0}}}", header.line)));
        }
        Ok(())
    }

    /// Whether each line, taken whole, is a number.
    fn may_be_one_column(&self) -> bool {
        self.rows().all(|row| is_number(row.text.trim()) || row.length() == 1)
            && self.rows().any(|row| row.length() == 2)
    }

    /// A table may start some columns in, and spreadsheets pad rows with empty cells.
    fn filled_columns(&self, header: Option<&Row>) -> Vec<usize> {
        let first = self.rows().find(|row| !row.is_empty());
        let names = header.filter(|header| self.delimiter != BLANKS && header.filled().count() > 1);
        let mut filled = vec![false; first.as_ref().map_or(0, Row::length)];
        let mut note = |row: &Row| {
            filled.iter_mut().zip(row.cells()).for_each(|(filled, cell)| *filled |= !cell.is_empty());
            filled.iter().all(|filled| *filled)
        };
        if !names.is_some_and(&mut note) {
            self.rows().find(|row| note(row));
        }
        (0..filled.len()).filter(|&column| filled[column]).collect()
    }
}
