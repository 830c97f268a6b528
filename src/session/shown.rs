//! How an entry's value is shown.

use super::Session;
use crate::base::{Result, Table};
use crate::script::Image;
use crate::script::show::Printer;
use rhai::Dynamic;

/// An entry's value loses the middle of any longer list.
const LONGEST_LIST_SHOWN: usize = 1000;
const WIDEST_LINE: usize = 120;

/// What becomes of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Not at all, as after a script.
    Silent,
    /// As `print` would.
    Printed,
    /// As text for a person: strings in quotes, lists of maps as tables, and nothing after a final `;`.
    Prompt,
    /// The same, with HTML and pictures.
    Notebook,
}

/// One value, in each of the forms that it has.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    pub text: String,
    pub html: Option<String>,
    pub image: Option<Image>,
}

impl Shown {
    pub(super) fn text(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    pub(super) fn table(table: &Table) -> Self {
        Self { text: table.to_string(), html: Some(table.to_html()), image: None }
    }
}

impl Session {
    pub(super) fn printer(&self) -> Printer<'_> {
        Printer::new(&self.package.context.catalog, &self.interpreter.engine)
    }

    pub(super) fn show(&self, value: &Dynamic) -> Result<Option<Shown>> {
        let printer = self.printer();
        if value.is_unit() || self.style == Style::Silent {
            return Ok(None);
        }
        // Quotes and escapes would make `k.ptx` or a captured output unreadable.
        if self.style == Style::Printed || value.as_immutable_string_ref().is_ok_and(|text| text.contains('\n')) {
            return Ok(Some(Shown::text(printer.text(value)?)));
        }
        let printer = printer.eliding_beyond(LONGEST_LIST_SHOWN);
        let is_notebook = self.style == Style::Notebook;
        Ok(Some(Shown {
            text: readable(&printer, value)?,
            html: if is_notebook { printer.table(value)?.map(|table| table.to_html()) } else { None },
            image: if is_notebook { printer.image(value)? } else { None },
        }))
    }
}

/// A list of maps is a table, and a long map has a line for each field.
fn readable(printer: &Printer, value: &Dynamic) -> Result<String> {
    let fits = |text: &str| text.lines().all(|line| line.chars().count() <= WIDEST_LINE);
    let table = if value.is_array() || value.is_map() { printer.table(value)? } else { None };
    let Some(table) = table.map(|table| table.to_string()) else { return printer.literal(value) };
    match value.as_array_ref() {
        Ok(records) if !fits(&table) && records.iter().all(Dynamic::is_map) => {
            Ok(records.iter().map(|record| readable(printer, record)).collect::<Result<Vec<_>>>()?.join("\n\n"))
        }
        Ok(_) => Ok(table),
        Err(_) => Ok(Some(printer.literal(value)?).filter(|line| fits(line)).unwrap_or(table)),
    }
}
