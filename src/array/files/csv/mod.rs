//! Tables of numbers as spreadsheets and other programs save them.
//!
//! Reading settles the delimiter (`rows`), where the data starts (`header`, `layout`) and the decimal mark (`number`),
//! in that order. Whatever could be read in two ways is an error that names the option that decides it.

mod header;
mod layout;
mod number;
mod read;
mod rows;
mod write;

pub use number::Mark;
pub use read::load;
pub use write::{Cell, save_array, save_rows};

/// What the user says about a file. The rest is worked out.
#[derive(Default, PartialEq)]
pub struct Dialect {
    /// A space stands for any run of blanks.
    pub delimiter: Option<u8>,
    pub decimal: Option<Mark>,
    /// How many lines come before the data.
    pub skip_rows: Option<u64>,
    pub columns: Option<Vec<Column>>,
    /// The value of empty cells, and of those such as `N/A`.
    pub missing: Option<f64>,
}

#[derive(PartialEq)]
pub enum Column {
    /// Counted from 0.
    Index(usize),
    Name(String),
}
