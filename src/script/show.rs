//! Any script value as text, a table or a picture.

use super::catalog::Catalog;
use super::registry::{Function, Parameter};
use super::{Call, Image};
use crate::base::host_memory::check_size;
use crate::base::{Result, Table};
use rhai::{Dynamic, Engine, FnPtr, ImmutableString, Map};
use std::any::TypeId;

/// Turns values into text, waiting for the device where they live on it.
pub struct Printer<'a> {
    catalog: &'a Catalog,
    engine: &'a Engine,
    /// Longer lists lose their middle.
    longest_list: usize,
}

impl<'a> Printer<'a> {
    pub fn new(catalog: &'a Catalog, engine: &'a Engine) -> Self {
        Self { catalog, engine, longest_list: usize::MAX }
    }

    pub fn eliding_beyond(self, longest_list: usize) -> Self {
        Self { longest_list, ..self }
    }

    /// What `print` shows: strings without quotes, and `()` as nothing.
    pub fn text(&self, value: &Dynamic) -> Result<String> {
        if value.is_unit() {
            return Ok(String::new());
        }
        match self.catalog.type_of(value) {
            Some(own) => (own.text)(value),
            None if value.is_array() || value.is_map() => self.literal(value),
            None if value.is_variant() => Ok(self.foreign(rhai::FUNC_TO_STRING, value)),
            None => Ok(value.to_string()),
        }
    }

    /// What the prompt and `debug` show: strings with quotes.
    pub fn literal(&self, value: &Dynamic) -> Result<String> {
        if let Some(own) = self.catalog.type_of(value) {
            return (own.text)(value);
        }
        if value.as_array_ref().map_or(true, |list| list.len() <= self.longest_list) {
            check_text_size(value)?;
        }
        if let Ok(list) = value.as_array_ref() {
            return self.own_list_table(&list).map_or_else(|| self.list(&list), |table| Ok(table.to_string()));
        }
        if let Ok(map) = value.as_map_ref() {
            let fields =
                map.iter().map(|(key, field)| Ok(hanging(&format!("{:?}: ", key.as_str()), &self.literal(field)?)));
            return Ok(format!("{}}}", joined("#{", fields.collect::<Result<_>>()?)));
        }
        Ok(match value.read_lock::<FnPtr>() {
            Some(function) if function.is_anonymous() => "a closure".into(),
            Some(function) => function.to_string(),
            None if value.is_variant() => self.foreign(rhai::FUNC_TO_DEBUG, value),
            None => format!("{value:?}"),
        })
    }

    /// The value's own table, or that of a map or of a list of maps.
    pub fn table(&self, value: &Dynamic) -> Result<Option<Table>> {
        if let Some(own) = self.catalog.type_of(value) {
            return (own.table)(value);
        }
        check_text_size(value)?;
        if let Some(map) = value.as_map_ref().ok().filter(|map| !map.is_empty()) {
            let rows = map.iter().map(|(key, field)| Ok(vec![key.to_string(), self.text(field)?]));
            return Ok(Some(Table::new(&[], rows.collect::<Result<_>>()?)));
        }
        let Ok(list) = value.as_array_ref() else { return Ok(None) };
        self.own_list_table(&list).map_or_else(|| self.records_table(&list), |table| Ok(Some(table)))
    }

    pub fn image(&self, value: &Dynamic) -> Result<Option<Image>> {
        self.catalog.type_of(value).map_or(Ok(None), |own| (own.image)(value))
    }

    fn list(&self, list: &[Dynamic]) -> Result<String> {
        const KEPT_AT_EACH_END: usize = 10;
        let literals = |items: &[Dynamic]| items.iter().map(|item| self.literal(item)).collect::<Result<Vec<_>>>();
        if list.len() <= self.longest_list {
            return Ok(format!("{}]", joined("[", literals(list)?)));
        }
        let (first, last) = (&list[..KEPT_AT_EACH_END], &list[list.len() - KEPT_AT_EACH_END..]);
        let shown = [literals(first)?, vec!["...".into()], literals(last)?].concat();
        Ok(format!("{}]  {} items", joined("[", shown), list.len()))
    }

    fn own_list_table(&self, list: &[Dynamic]) -> Option<Table> {
        let own = self.catalog.type_of(list.first()?)?;
        list.iter().all(|item| item.type_id() == own.id).then(|| (own.list_table)(list))?
    }

    /// A row for each map, and a column for each key.
    fn records_table(&self, list: &[Dynamic]) -> Result<Option<Table>> {
        if list.is_empty() || list.len() > self.longest_list || !list.iter().all(Dynamic::is_map) {
            return Ok(None);
        }
        let records: Vec<Map> = list.iter().map(Dynamic::clone_cast).collect();
        let keys = Vec::from_iter(super::records::keys(&records));
        let cell = |record: &Map, key: &str| self.text(record.get(key).unwrap_or(&Dynamic::UNIT));
        let rows = records.iter().map(|record| keys.iter().map(|key| cell(record, key)).collect());
        Ok(Some(Table::new(&keys, rows.collect::<Result<_>>()?)))
    }

    /// A type of the host program's, or a range, as its own function spells it.
    fn foreign(&self, function: &str, value: &Dynamic) -> String {
        let text = self.engine.eval_fn_call::<ImmutableString>(function, None, (value.clone(),));
        text.map_or_else(|_| value.to_string(), Into::into)
    }
}

/// Items of several lines, such as matrices, go one below the other.
fn joined(opening: &str, items: Vec<String>) -> String {
    let is_tall = items.iter().any(|item| item.contains('\n'));
    hanging(opening, &items.join(if is_tall { ",\n" } else { ", " }))
}

/// `text` after `opening`, with its other lines moved as far.
fn hanging(opening: &str, text: &str) -> String {
    format!("{opening}{}", text.replace('\n', &format!("\n{}", " ".repeat(opening.chars().count()))))
}

impl Call<'_> {
    pub fn printer(&self) -> Printer<'_> {
        Printer::new(&self.context.catalog, self.rhai.engine())
    }
}

/// Gives one type the functions through which Rhai makes text.
pub fn printing_of(dispatch: TypeId) -> Function {
    Function {
        names: vec!["print", "debug", rhai::FUNC_TO_STRING, rhai::FUNC_TO_DEBUG],
        doc: "",
        parameters: vec![Parameter { name: "value", dispatch, optional: false }],
        body: |call, arguments| {
            let text = spelt(call, arguments.convert(call)?);
            Ok(match text {
                // Without `language`, Rhai drops the errors of the other two, and with them a fault in the value.
                Err(error) if !matches!(call.name(), "print" | "debug") => {
                    call.context.defer(error);
                    "".into()
                }
                text => text?.into(),
            })
        },
    }
}

/// The text that one of the functions of [`printing_of`] gives.
pub fn spelt(call: &Call, value: Dynamic) -> Result<String> {
    match call.name() {
        "print" | "debug" => printed(call, &[value]),
        _ => call.printer().literal(&value),
    }
}

/// Refuses a list or a map whose text would not fit in memory. Its items may all be one long string, which they share.
pub fn check_text_size(value: &Dynamic) -> Result<()> {
    fn length(value: &Dynamic) -> u64 {
        let own = value.as_immutable_string_ref().map(|text| text.len() as u64);
        let of_list = |_| value.as_array_ref().map(|list| list.iter().map(length).sum());
        let of_map = |_| value.as_map_ref().map(|map| map.values().map(length).sum());
        own.or_else(of_list).or_else(of_map).unwrap_or(0)
    }
    check_size("a string", length(value), 1)
}

/// The line that `print` or `debug` makes of `values`, once the device has printed its own.
pub fn printed(call: &Call, values: &[Dynamic]) -> Result<String> {
    call.workspace.wait()?;
    let printer = call.printer();
    if let (Some(viewer), [value]) = (call.context.image_viewer.get(), values)
        && let Some(image) = printer.image(value)?
    {
        viewer(image, &printer.text(value)?);
        return Ok(String::new());
    }
    let text = |value| if call.name() == "debug" { printer.literal(value) } else { printer.text(value) };
    Ok(values.iter().map(text).collect::<Result<Vec<_>>>()?.join(" "))
}
