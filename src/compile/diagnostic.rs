//! NVRTC's log as messages about the user's own lines.

use super::place::Place;
use super::preprocess::File;
use super::signature::mangling::last_name;
use crate::base::{Error, ErrorKind, text};

pub const MAX_WARNINGS: usize = 20;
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
    pub places: Vec<Place>,
    pub notes: Vec<String>,
    /// Whether it is about the name of an instance.
    pub is_about_instance: bool,
}

impl Diagnostic {
    pub fn error(message: String, place: Option<Place>) -> Self {
        let places = place.into_iter().collect();
        Self { is_error: true, code: None, message, places, notes: Vec::new(), is_about_instance: false }
    }

    /// The names in the message. Most are in quotes, but that of a missing template is not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let quoted =
            self.message.split('"').skip(1).step_by(2).map(|name| last_name(name.split(" [").next().unwrap_or(name)));
        quoted.chain(self.message.strip_suffix(" is not a template"))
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
        let place = origin.strip_suffix(')').and_then(|origin| origin.rsplit_once('('));
        let place = place.and_then(|(file, line)| find_place(file, line, files));
        let is_in_library = place.is_none() && origin.starts_with('/') && !origin.starts_with(super::unit::MAIN_NAME);
        let header = origin.rsplit_once("/include/").map_or(origin, |(_, header)| header);
        Some(Self {
            is_error: *severity != ": warning",
            code: number.trim_matches([' ', '#', '-', 'D']).parse().ok(),
            notes: is_in_library.then(|| format!("reported in {header}")).into_iter().collect(),
            is_about_instance: origin.starts_with(NAME_MAP),
            ..Self::error(message.trim().into(), place)
        })
    }

    /// An error at the end of the source has no place but that of its note: `to match this "{"`.
    fn read_note(&mut self, line: &str, files: &[File]) {
        let Some(note) = Self::read_heading(&line.replacen("): note", "): error", 1), files) else { return };
        if self.places.is_empty() && self.notes.is_empty() {
            self.message = format!("{} {}", self.message, note.message);
            self.places = note.places;
        } else if let Some(place) = note.places.first() {
            self.notes.push(format!("line {}: {}", place.line, note.message));
        }
    }

    /// Takes a line such as `instantiation of "…" at line 3 of /a.cu`.
    fn read_detail(&mut self, line: &str, files: &[File]) {
        let line = line.trim().trim_start_matches("detected during").trim_start_matches([':', ' ']);
        match line.rsplit_once(" at line ").filter(|(what, _)| what.contains("instantiation of")) {
            Some((what, place)) => {
                let own_file = || Some(Place { line: place.parse().ok()?, column: 0, ..*self.places.last()? });
                let found =
                    place.split_once(" of ").map_or_else(own_file, |(line, file)| find_place(file, line, files));
                if found.is_some() || place.ends_with(NAME_MAP) {
                    self.places.extend(found);
                    let line = found.map(|place| format!(" at line {}", place.line)).unwrap_or_default();
                    self.notes.push(format!("in the {what}{line}"));
                }
            }
            None if line.is_empty() => {}
            None => self.notes.push(line.into()),
        }
    }
}

fn find_place(file: &str, line: &str, files: &[File]) -> Option<Place> {
    let file = files.iter().position(|known| known.original.ptx_name == file)?;
    Some(Place { file, line: line.parse().ok()?, column: 0 })
}

pub fn parse(log: &str, files: &[File]) -> Vec<Diagnostic> {
    let mut found: Vec<Diagnostic> = Vec::new();
    let mut lines = log.lines().peekable();
    let is_caret = |line: &&str| line.trim() == "^";
    while let Some(line) = lines.next() {
        let caret = lines.next_if(is_caret);
        match (found.last_mut(), caret) {
            // The source line is echoed above its caret, indented by two.
            (Some(last), Some(caret)) => {
                let is_own = last.notes.first().is_none_or(|note| !note.starts_with("reported in"));
                if let Some(place) = last.places.first_mut().filter(|place| is_own && place.column == 0) {
                    *place = place.at_byte_column(caret.len().saturating_sub(2), &files[place.file].text);
                }
            }
            (Some(last), None) if line.starts_with(' ') => last.read_detail(line, files),
            (Some(last), None) if line.contains("): note") => last.read_note(line, files),
            _ => found.extend(Diagnostic::read_heading(line, files)),
        }
    }
    found.retain(|diagnostic| !diagnostic.message.starts_with("Error in parsing name expression"));
    found.dedup();
    found
}

/// A line's other errors mostly follow from one: a missing name if it has one, and else its first.
fn one_for_each_line(diagnostics: &[Diagnostic]) -> Vec<&Diagnostic> {
    let line = |diagnostic: &Diagnostic| diagnostic.places.first().map(|place| (place.file, place.line));
    let lines = diagnostics.chunk_by(|a, b| line(a).is_some() && line(a) == line(b));
    let misses_name = |it: &&Diagnostic| it.message.ends_with("is undefined") || it.misses_scope();
    lines.map(|same| same.iter().find(misses_name).unwrap_or(&same[0])).collect()
}

/// One error that shows the first few.
pub fn report(diagnostics: &[Diagnostic], files: &[File]) -> Error {
    let diagnostics = one_for_each_line(diagnostics);
    let headline = diagnostics.first().map_or("the compiler failed without saying why", |first| &first.message);
    let mut error = Error::new(ErrorKind::Compile, headline);
    for (index, diagnostic) in diagnostics.iter().take(MAX_SHOWN).enumerate() {
        let label = if index == 0 { "^".into() } else { format!("^ {}", diagnostic.message) };
        error = match diagnostic.places.first() {
            Some(place) if place.column == 0 && index == 0 => {
                error.snippet(place.snippet(&files[place.file].original, ""))
            }
            Some(place) => error.snippet(place.snippet(&files[place.file].original, &label)),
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
