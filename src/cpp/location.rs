//! A line and a column in one of the user's files.

use super::source::SourceFile;
use crate::base::Snippet;

/// A line longer than this is shown only around the column.
const SHOWN_CHARACTERS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: usize,
    /// From 1.
    pub line: usize,
    /// In characters, from 1; 0 if unknown.
    pub column: usize,
}

impl Location {
    pub fn of_byte(file: usize, text: &str, byte: usize) -> Self {
        let before = &text[..byte];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        Self { file, line: before.matches('\n').count() + 1, column: before[line_start..].chars().count() + 1 }
    }

    /// The compiler counts bytes, and blanking keeps their number.
    pub fn at_byte_column(self, bytes: usize, lines: &[&str]) -> Self {
        let line = lines.get(self.line.saturating_sub(1)).copied().unwrap_or_default();
        Self { column: line.char_indices().take_while(|(at, _)| *at < bytes).count(), ..self }
    }

    pub fn byte(self, text: &str) -> usize {
        let line_start: usize = text.split_inclusive('\n').take(self.line.saturating_sub(1)).map(str::len).sum();
        let line = text[line_start..].lines().next().unwrap_or_default();
        line_start + line.char_indices().nth(self.column.saturating_sub(1)).map_or(line.len(), |(at, _)| at)
    }

    pub fn snippet(self, file: &SourceFile, label: &str) -> Snippet {
        let line = file.text.lines().nth(self.line.saturating_sub(1)).unwrap_or_default();
        let hidden = if self.column > SHOWN_CHARACTERS { self.column - SHOWN_CHARACTERS / 2 } else { 0 };
        Snippet {
            file: file.display_name.clone(),
            line: self.line as u32,
            column: (self.column - hidden) as u32,
            text: line.chars().skip(hidden).take(SHOWN_CHARACTERS + SHOWN_CHARACTERS / 2).collect(),
            label: label.into(),
        }
    }
}
