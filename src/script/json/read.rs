//! JSON files as script values.
//!
//! serde_json may read a float's last digit wrongly, so the parser is one that hands over each number's text.

use super::{DEEPEST, Layout, too_deep};
use crate::array::files::disk::DataFile;
use crate::base::text::byte_size;
use crate::base::{Error, Result, Snippet};
use json_event_parser::{JsonEvent, JsonSyntaxError, SliceJsonParser};
use rhai::{Dynamic, Map};

pub const LARGEST: u64 = 1 << 30;

/// A map allocates room for eleven entries at once.
const MAP_BYTES: usize = 11 * size_of::<(rhai::Identifier, Dynamic)>();
const VALUES_BETWEEN_LOOKS: u64 = 1 << 16;
/// How much of a line is shown on each side of a mistake.
const CONTEXT: usize = 40;

pub fn too_large() -> String {
    format!("a JSON file may have at most {}", byte_size(LARGEST))
}

pub fn load(data_file: &DataFile, layout: Layout) -> Result<Dynamic> {
    let length = data_file.path.metadata().map_or(0, |metadata| metadata.len());
    if length <= LARGEST {
        data_file.check_room(length)?;
    }
    let decoded = data_file.read_text_up_to("a JSON file", LARGEST)?;
    if let Some(loss) = decoded.loss() {
        return Err(data_file.error(loss).note("save the file as UTF-8, which JSON asks for"));
    }
    let text = decoded.text;
    let mut reader = Reader { data_file, values: 0, bytes: 0 };
    match layout {
        Layout::Whole if text.trim().is_empty() => Err(data_file.error("it is empty")),
        Layout::Whole => reader.document(&text, 0),
        Layout::Lines => {
            let lines = text.lines().flat_map(|line| line.split('\r')).enumerate();
            let advice = "each line of a .jsonl file must be a whole value; one value over many lines is a .json";
            let item = |(before, line): (usize, &str)| {
                let is_opening = ["[", "{"].contains(&line.trim());
                reader.document(line, before).map_err(|error| error.notes(is_opening.then(|| advice.into())))
            };
            lines.filter(|(_, line)| !line.trim().is_empty()).map(item).collect()
        }
    }
}

struct Reader<'a> {
    data_file: &'a DataFile<'a>,
    values: u64,
    /// About how much memory the values take.
    bytes: u64,
}

/// A list or a map whose end is still to come.
enum Open {
    List(rhai::Array),
    /// With the key that the next value is for.
    Map(Map, rhai::Identifier),
}

impl Reader<'_> {
    fn document(&mut self, text: &str, lines_before: usize) -> Result<Dynamic> {
        let (mut open, mut whole) = (Vec::new(), Dynamic::UNIT);
        for event in SliceJsonParser::new(text.as_bytes()) {
            let event = event.map_err(|cause| self.mistake(&cause, text, lines_before, open.is_empty()))?;
            self.count(&event)?;
            let value = match event {
                JsonEvent::StartArray | JsonEvent::StartObject if open.len() == DEEPEST => {
                    return Err(self.data_file.error(too_deep()));
                }
                JsonEvent::StartArray => {
                    open.push(Open::List(vec![]));
                    continue;
                }
                JsonEvent::StartObject => {
                    open.push(Open::Map(Map::new(), "".into()));
                    continue;
                }
                JsonEvent::ObjectKey(name) => {
                    if let Some(Open::Map(map, key)) = open.last_mut() {
                        if map.contains_key(&*name) {
                            let name = &name[..name.floor_char_boundary(2 * CONTEXT)];
                            return Err(self.data_file.error(format!("one object has the key {name:?} twice")));
                        }
                        *key = name.as_ref().into();
                    }
                    continue;
                }
                JsonEvent::EndArray | JsonEvent::EndObject => match open.pop() {
                    Some(Open::Map(map, _)) => map.into(),
                    Some(Open::List(list)) => list.into(),
                    None => Dynamic::UNIT,
                },
                JsonEvent::String(text) => text.as_ref().into(),
                JsonEvent::Number(digits) => self.number(&digits)?,
                JsonEvent::Boolean(truth) => truth.into(),
                JsonEvent::Null => Dynamic::UNIT,
            };
            match open.last_mut() {
                Some(Open::List(list)) => list.push(value),
                Some(Open::Map(map, key)) => drop(map.insert(std::mem::take(key), value)),
                None => whole = value,
            }
        }
        Ok(whole)
    }

    fn number(&self, digits: &str) -> Result<Dynamic> {
        let whole = digits.parse::<i64>().map(Dynamic::from).or_else(|_| digits.parse::<u64>().map(Dynamic::from));
        let float = || digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(Dynamic::from);
        let too_large = || self.data_file.error(format!("the number {digits:.40} is too large for a float"));
        whole.ok().or_else(float).ok_or_else(too_large)
    }

    fn count(&mut self, event: &JsonEvent) -> Result<()> {
        let own = match event {
            JsonEvent::StartObject => MAP_BYTES,
            JsonEvent::StartArray => 6 * size_of::<Dynamic>(),
            JsonEvent::String(text) | JsonEvent::ObjectKey(text) => text.len() + size_of::<String>(),
            _ => 0,
        };
        (self.values, self.bytes) = (self.values + 1, self.bytes + (own + size_of::<Dynamic>()) as u64);
        self.data_file.check_room(self.bytes)?;
        if self.values.is_multiple_of(VALUES_BETWEEN_LOOKS) {
            self.data_file.environment.interrupt.check()?;
        }
        Ok(())
    }

    /// `is_outside` says that no list or map is open.
    fn mistake(&self, cause: &JsonSyntaxError, text: &str, lines_before: usize, is_outside: bool) -> Error {
        let place = cause.location().start;
        let (before, rest) = text.split_at(text.floor_char_boundary(place.offset as usize));
        let [lead, tail] = [before.rsplit(['\n', '\r']).next(), rest.split(['\n', '\r']).next()];
        let mut lead: Vec<char> = lead.unwrap_or_default().chars().rev().take(CONTEXT).collect();
        lead.reverse();
        let shown = lead.iter().copied().chain(tail.unwrap_or_default().chars().take(CONTEXT));
        let snippet = Snippet {
            file: Some(self.data_file.path.display().to_string()),
            line: (lines_before as u64 + place.line + 1) as u32,
            column: lead.len() as u32 + 1,
            text: shown.map(|it| if it.is_control() { ' ' } else { it }).collect(),
            label: "^".into(),
        };
        let advice = advice(before.trim_end(), rest, is_outside).map(String::from);
        self.data_file
            .error(format!("it is not JSON: {}", cause.message().replace(char::is_control, " ")))
            .snippet(snippet)
            .notes(advice)
    }
}

/// For what other languages and people's habits put into such files.
fn advice(before: &str, rest: &str, is_outside: bool) -> Option<&'static str> {
    let is_at = |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start));
    Some(match () {
        () if is_at(&["NaN", "nan", "Infinity", "-Infinity", "inf"]) => {
            "JSON has no NaN or infinity: write null, or keep such numbers in a .npy or .csv file"
        }
        () if is_at(&["True", "False", "None"]) => "JSON spells these true, false and null",
        () if is_at(&["```"]) => "that is Markdown's fence: delete its two lines",
        () if is_at(&["//", "/*", "#"]) => "JSON has no comments",
        () if is_at(&["'", "“", "”"]) => "JSON's strings and keys stand in plain double quotes",
        () if is_at(&["\0"]) => "save the file as UTF-8, or as UTF-16 with a byte-order mark",
        () if is_at(&["\u{a0}", "\u{200b}", "\u{feff}"]) => {
            "that is an invisible character, and no plain space: delete it"
        }
        () if is_at(&["\\"]) => "within a string a backslash is written twice, and a path may have / instead",
        () if is_at(&["]", "}"]) && before.ends_with(',') => "JSON allows no comma after the last item",
        () if is_outside && !before.is_empty() && is_at(&["{", "["]) => {
            "a file with a value on each line loads if its name ends in .jsonl"
        }
        () => return None,
    })
}
