//! Whether an entry that is being typed is whole.

use super::Session;
use super::lexer::{self, Token};
use super::magics::CellMagic;
use rhai::ParseErrorType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Complete,
    /// More lines must follow.
    Incomplete,
    /// No more lines can mend it.
    Invalid,
}

impl Session {
    pub fn completeness(&self, entry: &str) -> Completeness {
        let magic = CellMagic::of(entry);
        let marked = magic.as_ref().and_then(|magic| magic.cuda_in(entry));
        // Nothing in a file's text tells where it ends, so three empty lines do.
        if magic.is_some() && marked.is_none() {
            return if entry.ends_with("\n\n\n\n") { Completeness::Complete } else { Completeness::Incomplete };
        }
        let entry = if magic.is_some() { entry } else { &entry[self.magic_lines_length(entry)..] };
        let tokens: Vec<Token> = lexer::tokens(entry).collect();
        let Some(last) = tokens.last().filter(|_| !entry.trim_start().starts_with(':')) else {
            return Completeness::Complete;
        };
        let ends_in_long_text =
            last.open && (!last.text.starts_with(['"', '\'']) || last.text.trim_end().ends_with('\\'));
        if ends_in_long_text {
            return Completeness::Incomplete;
        }
        if marked.is_none() && !self.holds_cuda(entry) {
            return self.rhai_completeness(entry);
        }
        let mixed = self.split_mixed(marked.as_deref().unwrap_or(entry));
        if mixed.is_unfinished { Completeness::Incomplete } else { self.rhai_completeness(&mixed.rhai) }
    }

    fn rhai_completeness(&self, entry: &str) -> Completeness {
        let Err(error) = self.interpreter.engine.compile(super::sources::normalize(entry)) else {
            return Completeness::Complete;
        };
        let wants_more = match error.err_type() {
            ParseErrorType::MissingToken(token, _) if token == ";" => false,
            ParseErrorType::BadInput(_) => false,
            _ => is_at_end(entry, error.position()),
        };
        if wants_more || clearly_goes_on(&lexer::code(entry)) {
            Completeness::Incomplete
        } else {
            Completeness::Invalid
        }
    }
}

/// A mistake within a block, or before a trailing comma, still takes the lines that follow, or each would run alone.
fn clearly_goes_on(tokens: &[Token]) -> bool {
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let closes =
            |opener: usize| ["()", "[]", "{}"].contains(&format!("{}{}", tokens[opener].text, token.text).as_str());
        match token.nesting() {
            1 => open.push(index),
            -1 if !open.pop().is_some_and(closes) => return false,
            _ => {}
        }
    }
    let is_block = |at: &usize| tokens[*at].text == "{" && tokens[..*at].last().is_none_or(|before| before.text != "#");
    let awaits_item = !open.is_empty() && tokens.last().is_some_and(|last| last.text == "," || last.nesting() > 0);
    (open.iter().any(is_block) || awaits_item) && !has_broken_string(tokens)
}

fn has_broken_string(tokens: &[Token]) -> bool {
    let is_broken = |text: &str| text.len() == 1 || !text.ends_with(&text[..1]);
    tokens.iter().any(|token| token.text.starts_with(['"', '\'']) && is_broken(token.text))
}

/// Whether no code follows `position`.
fn is_at_end(entry: &str, position: rhai::Position) -> bool {
    let (Some(line), Some(column)) = (position.line(), position.position()) else { return true };
    let mut lines = entry.split_inclusive('\n').skip(line - 1);
    let rest: String = lines.next().unwrap_or("").chars().skip(column - 1).chain(lines.flat_map(str::chars)).collect();
    lexer::code(&rest).is_empty()
}
