//! Which of the rows above the numbers are titles and a header, and which are damaged data.

use super::number::{is_missing, is_number};
use super::rows::{BLANKS, Row};

/// What programs and people write where a number should be.
const FAILURES: [&str; 12] =
    ["err", "error", "fail", "failed", "failure", "timeout", "crash", "crashed", "oom", "skip", "skipped", "invalid"];

/// The rows up to the first that has only numbers in the columns that are read.
pub struct Preamble<'a> {
    rows: Vec<Row<'a>>,
    /// All, if it is empty.
    columns: &'a [usize],
    delimiter: u8,
    /// That of the first row of numbers.
    width: usize,
    is_one_column: bool,
}

impl<'a> Preamble<'a> {
    pub fn new(all: impl Iterator<Item = Row<'a>>, columns: &'a [usize], delimiter: u8) -> Self {
        let mut preamble = Self { rows: Vec::new(), columns, delimiter, width: 0, is_one_column: false };
        for row in all.filter(|row| !row.is_empty()) {
            (preamble.width, preamble.is_one_column) = (row.width(), row.filled().count() == 1);
            let has_cells = preamble.read(&row).any(|cell| !cell.is_empty());
            if has_cells && preamble.read(&row).all(|cell| is_number(cell) || is_missing(cell)) {
                break;
            }
            preamble.rows.push(row);
        }
        preamble
    }

    /// The last row of words alone, unless the rows above show that to be data. Whatever is above it is left out.
    pub fn header(mut self) -> Option<Row<'a>> {
        let last = self.rows.iter().rposition(|row| self.may_be_header(row))?;
        let is_failure =
            self.read(&self.rows[last]).any(|cell| FAILURES.iter().any(|it| it.eq_ignore_ascii_case(cell)));
        // The rows that belong to one table with it. Blank lines and sentences set titles apart.
        let belongs = |number: &usize| {
            let (row, below) = (&self.rows[*number], &self.rows[number + 1]);
            is_failure || (row.next_line() == below.line && row.length() >= self.width && !self.is_sentence(row, below))
        };
        let above: Vec<usize> = (0..last).rev().take_while(belongs).collect();
        let is_full = |number: &&usize| self.is_full(&self.rows[**number]);
        let header = above.iter().filter(is_full).rfind(|number| self.may_be_header(&self.rows[**number]));
        // `Exported,2027` is a title, but `1,2x` is data.
        let is_data = |number: &usize| {
            let row = &self.rows[*number];
            row.filled().next().is_some_and(is_number) || (is_failure && row.filled().any(is_number))
        };
        match (header, above.iter().filter(is_full).rfind(|number| is_data(number))) {
            (Some(&header), None) => Some(self.rows.swap_remove(header)),
            (None, None) => Some(self.rows.swap_remove(last)),
            (_, Some(&data)) => {
                let header = header.copied().filter(|header| *header < data);
                header.map(|header| self.rows.swap_remove(header))
            }
        }
    }

    fn read<'r>(&self, row: &'r Row) -> impl Iterator<Item = &'r str> + use<'r, 'a> {
        let all = row.cells().take(if self.columns.is_empty() { usize::MAX } else { 0 });
        all.chain(self.columns.iter().map(|&column| row.cell(column)))
    }

    fn may_be_header(&self, row: &Row) -> bool {
        let words: Vec<&str> = self.read(row).filter(|cell| !is_missing(cell)).collect();
        match words[..] {
            [] => false,
            _ if words.iter().any(|word| is_number(word)) => false,
            // Above a single column, a damaged first value must not pass for its name.
            [only] if self.is_one_column || self.columns.len() == 1 => !looks_numeric(only),
            [first, second, ..] if first == second => !FAILURES.iter().any(|it| it.eq_ignore_ascii_case(first)),
            _ => true,
        }
    }

    /// Whether it has a cell for the table's last column, as a title in one cell does not.
    fn is_full(&self, row: &Row) -> bool {
        let reaches = if self.delimiter == BLANKS { row.width() == self.width } else { row.width() >= self.width };
        reaches && (self.is_one_column || row.filled().count() > 1)
    }

    fn is_sentence(&self, row: &Row, below: &Row) -> bool {
        let has_prose_commas = self.delimiter == b',' && row.text.contains(", ") && !below.text.contains(", ");
        row.text.split_whitespace().count() >= 3 && (self.is_one_column || has_prose_commas)
    }
}

/// Whether it has no letters, or holds a number with a fraction.
fn looks_numeric(cell: &str) -> bool {
    let has_fraction = cell.as_bytes().windows(3).any(|three| matches!(three, [b'0'..=b'9', b'.' | b',', b'0'..=b'9']));
    has_fraction || !cell.contains(char::is_alphabetic)
}
