//! The logs of nvcc's tools as messages about the user's own lines. They are rewritten to the form that NVRTC prints.

use super::host::Renumbering;
use crate::base::{Error, Snippet};
use crate::compile::diagnostic::{self, Diagnostic};
use crate::compile::refused_instruction;
use crate::cpp::lexer::tokenize;
use crate::cpp::preprocess::{File, MAX_WARNINGS};
use crate::cpp::{Location, SourceFile};
use std::cell::LazyCell;

pub struct Messages {
    files: Vec<File>,
    diagnostics: Vec<Diagnostic>,
}

impl Messages {
    pub fn read(log: &str, files: &[SourceFile], renumbering: &Renumbering) -> Self {
        let mut rewritten = String::new();
        let (mut lines, mut source_line) = (log.lines().peekable(), None);
        let sources: Vec<_> = files.iter().map(|file| LazyCell::new(|| Vec::from_iter(file.text.lines()))).collect();
        while let Some(line) = lines.next() {
            if let Some(caret) = lines.next_if(|next| next.trim() == "^") {
                let column = source_line.take().and_then(|source| original_column(line, caret.len() - 1, source));
                rewritten.extend(column.map(|column| format!("  source\n  {}^\n", " ".repeat(column))));
            } else if let Some(heading) = gcc_heading(line, files, renumbering) {
                rewritten.extend([heading.as_str(), "\n"]);
            } else if !is_gcc_excerpt(line) {
                let place = line.split_once("): ").and_then(|(origin, _)| origin.rsplit_once('('));
                if let Some((name, number)) = place.filter(|_| !line.starts_with(' ')) {
                    let file = files.iter().position(|file| file.ptx_name == name);
                    source_line =
                        file.and_then(|file| sources[file].get(number.parse::<usize>().ok()?.checked_sub(1)?).copied());
                }
                rewritten.extend([line, "\n"]);
            }
        }
        let files: Vec<_> = files.iter().cloned().map(File::from).collect();
        Self { diagnostics: diagnostic::parse(&rewritten, &files), files }
    }

    fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error)
    }

    /// The lines of the main file that have errors.
    pub fn refused_lines(&self) -> impl Iterator<Item = usize> {
        self.errors().filter_map(|error| error.locations.first()).filter(|it| it.file == 0).map(|it| it.line)
    }

    pub fn mention(&self, text: &str) -> bool {
        self.errors().any(|error| error.message.contains(text))
    }

    pub fn missing_header(&self) -> Option<&str> {
        self.errors().find_map(|error| error.message.strip_suffix(": No such file or directory"))
    }

    pub fn report(&self, log: &str) -> Error {
        let errors: Vec<_> = self.errors().cloned().collect();
        let error = diagnostic::report(&errors, &self.files);
        if errors.is_empty() {
            return error.notes(log.lines().filter(|line| !line.trim().is_empty()).take(4).map(String::from));
        }
        let advice = self.advice(&error);
        error.notes(advice)
    }

    fn advice(&self, error: &Error) -> Option<String> {
        if let Some(header) = self.missing_header() {
            return Some(format!("if you have {header}, name its folder, as in `-I inc` or #{{include: [\"inc\"]}}"));
        }
        if self.mention("#include nested") {
            return Some("headers include each other: begin each with #pragma once".into());
        }
        let line = &error.snippets.first()?.text;
        if let Some(odd) = line.chars().find(|it| ('\u{2010}'..='\u{201f}').contains(it) || *it == '\u{2212}') {
            return Some(format!("{odd} is not ASCII: web pages and word processors change quotes and dashes"));
        }
        let is_reference = error.headline.starts_with("texture is not a template");
        let is_managed_cpp = line.contains("using namespace System");
        let advice = [
            (is_reference, "CUDA 12 removed texture references: use a cudaTextureObject_t, or a plain pointer"),
            (is_managed_cpp, "this is C++/CLI, which only Visual Studio compiles"),
        ];
        advice.into_iter().find(|(applies, _)| *applies).map(|(_, advice)| advice.into())
    }

    /// Those about the user's own lines. Both halves of a unit give most of them.
    pub fn warnings(&self) -> Vec<Error> {
        let mut warnings = Vec::new();
        for warning in self.diagnostics.iter().filter(|it| !it.is_error && !it.locations.is_empty()) {
            let warning = diagnostic::report(std::slice::from_ref(warning), &self.files);
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
            if warnings.len() == MAX_WARNINGS {
                break;
            }
        }
        warnings
    }
}

/// The compiler echoes a line after preprocessing. Its caret moves to the same token of the source, if that is clear.
fn original_column(echo: &str, caret: usize, source: &str) -> Option<usize> {
    let echoed = tokenize(echo);
    let token = echoed.iter().find(|token| token.site.end > caret)?;
    let same = |line: &str| tokenize(line).iter().filter(|it| it.is(token)).map(|it| it.site.start).collect::<Vec<_>>();
    let (in_echo, in_source) = (same(echo), same(source));
    let index = in_echo.iter().position(|&start| start == token.site.start)?;
    (in_echo.len() == in_source.len()).then(|| in_source[index])
}

/// `a.cu:3:7: error: …`. Its column counts preprocessed text, and is dropped.
fn gcc_heading(line: &str, files: &[SourceFile], renumbering: &Renumbering) -> Option<String> {
    let severities = [(": fatal error: ", "error"), (": error: ", "error"), (": warning: ", "warning")];
    let (origin, message, severity) = severities
        .into_iter()
        .find_map(|(mark, severity)| line.split_once(mark).map(|(origin, message)| (origin, message, severity)))?;
    let (name, number) = origin.rsplit_once(':')?.0.rsplit_once(':').or(origin.rsplit_once(':'))?;
    let number = number.parse().ok()?;
    let (name, number) =
        renumbering.original(name, number, files).map_or((name, number), |(it, at)| (&it.ptx_name, at));
    Some(format!("{name}({number}): {severity}: {message}"))
}

/// With the source's lines for those of the PTX.
pub fn ptxas_log(log: &str, ptx: &str) -> String {
    let in_source = |line| {
        let (source, message) = refused_instruction(line, ptx)?;
        Some(format!("{}({}): error: {message}", source.file, source.line))
    };
    let lines = log.lines().filter(|line| !line.ends_with("aborted due to errors")).take(MAX_WARNINGS);
    lines.map(|line| in_source(line).unwrap_or(line.into()) + "\n").collect()
}

/// A whole line, with no caret.
pub fn line_snippet(file: &SourceFile, line: u32) -> Snippet {
    Location { file: 0, line: line as usize, column: 0 }.snippet(file, "")
}

fn is_gcc_excerpt(line: &str) -> bool {
    let margin =
        line.trim_start_matches(|character: char| character.is_ascii_digit() || matches!(character, ' ' | '+'));
    line.starts_with(' ') && (margin.starts_with('|') || margin.starts_with("from "))
}
