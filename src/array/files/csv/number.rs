//! Numbers as spreadsheets in different countries spell them.

use crate::base::Scalar;

/// The decimal mark. The other one may then group thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn name(self) -> &'static str {
        match self {
            Self::Point => "point",
            Self::Comma => "comma",
        }
    }
}

/// Whether it is a number with either mark.
pub fn is_number(cell: &str) -> bool {
    parse(cell, Mark::Point).or_else(|| parse(cell, Mark::Comma)).is_some()
}

/// Whether it stands for a value that is not there.
pub fn is_missing(cell: &str) -> bool {
    ["", "-", "na", "n/a", "null", "none", "#n/a", "#nv"].iter().any(|word| word.eq_ignore_ascii_case(cell))
        || is_error_code(cell)
}

/// A spreadsheet's, in any language: `#DIV/0!`, `#SPILL!`, `#NAME?`.
fn is_error_code(cell: &str) -> bool {
    let word = cell.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    word.is_some_and(|word| {
        word.starts_with(char::is_uppercase) && !word.contains(|c: char| c.is_lowercase() || c == ' ')
    })
}

pub fn parse(cell: &str, mark: Mark) -> Option<Scalar> {
    // Most cells are as Rust spells them.
    if let Some(number) = plain(cell).filter(|_| mark == Mark::Point || !cell.contains('.')) {
        return Some(number);
    }
    if let Ok(truth) = cell.to_ascii_lowercase().parse() {
        return Some(Scalar::Bool(truth));
    }
    let cell = cell.replace('\u{2212}', "-");
    match cell.strip_suffix('%') {
        // Moving the exponent is exact, where dividing by 100 is not.
        Some(percent) => plain(&format!("{}e-2", ungrouped(percent.trim_end(), mark)?)),
        None => plain(&ungrouped(&cell, mark)?),
    }
}

fn plain(text: &str) -> Option<Scalar> {
    let integer = text.parse().ok().filter(|whole| *whole != 0 || !text.starts_with('-'));
    // Only a cell that says so is infinite, not one that is too large.
    let is_meant = |value: &f64| !value.is_infinite() || !text.contains(|c: char| c.is_ascii_digit());
    integer.map(Scalar::Int).or_else(|| text.parse().ok().filter(is_meant).map(Scalar::Float))
}

/// The number with a decimal point and no grouping, if its groups are those of thousands.
fn ungrouped(text: &str, mark: Mark) -> Option<String> {
    let (decimal, grouping) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<&str> = whole.split([grouping, ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}']).collect();
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups[0].trim_start_matches(['-', '+']);
    let leads = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
    let are_thousands = leads && groups[1..].iter().all(|group| group.len() == 3 && is_digits(group));
    let fraction = fraction.map_or(String::new(), |fraction| format!(".{fraction}"));
    (groups.len() == 1 || are_thousands).then(|| format!("{}{fraction}", groups.concat()))
}
