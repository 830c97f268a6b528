//! NVRTC's log as messages about the user's own lines.

use super::signature::mangling::last_name;
use super::unit::MAIN_NAME;
use crate::base::{Error, ErrorKind, text};
use crate::cpp::Location;
use crate::cpp::library::cutlass::READING;
use crate::cpp::preprocess::File;
use std::cell::LazyCell;

const MAX_SHOWN: usize = 4;
const MAX_NOTES: usize = 4;

/// The file in which NVRTC reports on the names of instances.
const NAME_MAP: &str = "__nv_name_map";

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub is_error: bool,
    /// NVRTC's number for a warning.
    pub code: Option<u32>,
    pub message: String,
    /// Where it is, and then the uses of templates that led there, as far as they are in the user's files.
    pub locations: Vec<Location>,
    pub notes: Vec<String>,
    /// Whether it is about the name of an instance.
    pub is_about_instance: bool,
    /// The header of CUTLASS that the compiler was reading.
    pub while_reading: Option<String>,
}

impl Diagnostic {
    pub fn error(message: String, location: Option<Location>) -> Self {
        let locations = location.into_iter().collect();
        Self {
            is_error: true,
            code: None,
            message,
            locations,
            notes: Vec::new(),
            is_about_instance: false,
            while_reading: None,
        }
    }

    /// The names in the message. Most are in quotes, but that of a missing template is not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let quoted =
            self.message.split('"').skip(1).step_by(2).map(|name| last_name(name.split(" [").next().unwrap_or(name)));
        quoted.chain(self.message.strip_suffix(" is not a template"))
    }

    /// Its locations are then only those of the uses that led there.
    pub fn is_in_library(&self) -> bool {
        self.notes.first().is_some_and(|note| note.starts_with("reported in"))
    }

    pub fn is_redefinition(&self) -> bool {
        ["has already been", "invalid redeclaration", "is incompatible with"].iter().any(|it| self.message.contains(it))
    }

    /// The message does not say which.
    pub fn misses_scope(&self) -> bool {
        self.message.ends_with("must be a class or namespace name")
    }

    /// The name that the compiler missed, or found no fitting declaration of.
    pub fn missing_name(&self) -> Option<&str> {
        let signs = ["is undefined", "has no member", "no instance of", "not defined", "is not a template"];
        let name = if self.message.contains("has no member") { self.names().last() } else { self.names().next() };
        let name = name.filter(|_| signs.iter().any(|sign| self.message.contains(sign)))?;
        name.split('<').next()
    }

    fn read_heading(line: &str, files: &[File]) -> Option<Self> {
        let severities = [": error", ": catastrophic error", ": internal error", ": warning", " error   ", " fatal   "];
        let (at, severity) = severities.iter().filter_map(|severity| Some((line.find(severity)?, severity))).min()?;
        let (origin, (number, message)) = (&line[..at], line[at + severity.len()..].split_once(':')?);
        let location = origin.strip_suffix(')').and_then(|origin| origin.rsplit_once('('));
        let location = location.and_then(|(file, line)| find_location(file, line, files));
        let is_in_library = location.is_none() && origin.starts_with('/') && !origin.starts_with(MAIN_NAME);
        let header = origin.rsplit_once("/include/").map_or(origin, |(_, header)| header);
        Some(Self {
            is_error: *severity != ": warning",
            code: number.trim_matches([' ', '#', '-', 'D']).parse().ok(),
            notes: is_in_library.then(|| format!("reported in {header}")).into_iter().collect(),
            is_about_instance: origin.starts_with(NAME_MAP),
            ..Self::error(message.trim().into(), location)
        })
    }

    /// An error at the end of the source has no place but that of its note: `to match this "{"`.
    fn read_note(&mut self, line: &str, files: &[File]) {
        let Some(note) = Self::read_heading(&line.replacen("): note", "): error", 1), files) else { return };
        if self.locations.is_empty() && self.notes.is_empty() {
            self.message = format!("{} {}", self.message, note.message);
            self.locations = note.locations;
        } else if let Some(location) = note.locations.first() {
            self.notes.push(format!("line {}: {}", location.line, note.message));
        }
    }

    /// Takes a line such as `instantiation of "…" at line 3 of /a.cu`.
    fn read_detail(&mut self, line: &str, files: &[File]) {
        let line = line.trim().trim_start_matches("detected during").trim_start_matches([':', ' ']);
        match line.rsplit_once(" at line ").filter(|(what, _)| what.contains("instantiation of")) {
            Some((what, location)) => {
                let own_file = || Some(Location { line: location.parse().ok()?, column: 0, ..*self.locations.last()? });
                let found =
                    location.split_once(" of ").map_or_else(own_file, |(line, file)| find_location(file, line, files));
                if found.is_some() || location.ends_with(NAME_MAP) {
                    self.locations.extend(found);
                    let line = found.map(|location| format!(" at line {}", location.line)).unwrap_or_default();
                    self.notes.push(format!("in the {what}{line}"));
                }
            }
            None if line.is_empty() => {}
            None => self.notes.push(line.into()),
        }
    }
}

fn find_location(file: &str, line: &str, files: &[File]) -> Option<Location> {
    let file = files.iter().position(|known| known.original.ptx_name == file)?;
    Some(Location { file, line: line.parse().ok()?, column: 0 })
}

pub fn parse(log: &str, files: &[File]) -> Vec<Diagnostic> {
    let mut found: Vec<Diagnostic> = Vec::new();
    let mut lines = log.lines().peekable();
    let is_caret = |line: &&str| line.trim() == "^";
    let mut while_reading = None;
    let sources: Vec<_> = files.iter().map(|file| LazyCell::new(|| Vec::from_iter(file.text.lines()))).collect();
    while let Some(line) = lines.next() {
        let caret = lines.next_if(is_caret);
        if let Some((_, rest)) = line.split_once(READING).filter(|_| line.contains("#pragma message")) {
            while_reading = rest.split('"').next().filter(|header| !header.is_empty());
            continue;
        }
        match (found.last_mut(), caret) {
            // The source line is echoed above its caret, indented by two.
            (Some(last), Some(caret)) => {
                let is_own = !last.is_in_library();
                if let Some(location) = last.locations.first_mut().filter(|location| is_own && location.column == 0) {
                    *location = location.at_byte_column(caret.len().saturating_sub(2), &sources[location.file]);
                }
            }
            (Some(last), None) if line.starts_with(' ') => last.read_detail(line, files),
            (Some(last), None) if line.contains("): note") => last.read_note(line, files),
            _ => found.extend(
                Diagnostic::read_heading(line, files)
                    .map(|it| Diagnostic { while_reading: while_reading.map(String::from), ..it }),
            ),
        }
    }
    found.retain(|diagnostic| !diagnostic.message.starts_with("Error in parsing name expression"));
    found.dedup();
    found
}

/// A line's other errors mostly follow from one: a missing name if it has one, and else its first.
fn one_for_each_line(diagnostics: &[Diagnostic]) -> Vec<&Diagnostic> {
    let line = |diagnostic: &Diagnostic| diagnostic.locations.first().map(|location| (location.file, location.line));
    let lines = diagnostics.chunk_by(|a, b| line(a).is_some() && line(a) == line(b));
    let misses_name = |it: &&Diagnostic| {
        it.message.ends_with("is undefined") || it.message.contains("has no member") || it.misses_scope()
    };
    lines.map(|same| same.iter().find(misses_name).unwrap_or(&same[0])).collect()
}

/// One error that shows the first few.
pub fn report(diagnostics: &[Diagnostic], files: &[File]) -> Error {
    let diagnostics = one_for_each_line(diagnostics);
    let headline = diagnostics.first().map_or("the compiler failed without saying why", |first| &first.message);
    let mut error = Error::new(ErrorKind::Compile, headline);
    for (index, diagnostic) in diagnostics.iter().take(MAX_SHOWN).enumerate() {
        let label = if index == 0 { "^".into() } else { format!("^ {}", diagnostic.message) };
        error = match diagnostic.locations.first() {
            Some(location) if location.column == 0 && index == 0 => {
                error.snippet(location.snippet(&files[location.file].original, ""))
            }
            Some(location) => error.snippet(location.snippet(&files[location.file].original, &label)),
            None if index > 0 => error.note(&diagnostic.message),
            None => error,
        };
    }
    error = error.notes(diagnostics.iter().take(1).flat_map(|first| first.notes.iter().take(MAX_NOTES).cloned()));
    match diagnostics.len().saturating_sub(MAX_SHOWN) {
        0 => error,
        hidden => error.note(format!("and {} after these", text::count(hidden as u64, "error"))),
    }
}
