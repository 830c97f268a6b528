//! The entries that succeeded, as one script for `:save`.

use super::lexer::{self, Kind, Token};
use std::collections::HashSet;
use std::ops::Range;

/// A script may define a function only once, so each keeps only its last version.
pub fn script_of(entries: &[String]) -> String {
    let mut defined = HashSet::new();
    let mut statements = Vec::new();
    for entry in entries.iter().rev() {
        let mut kept = entry.clone();
        for (signature, place) in functions(entry).into_iter().rev() {
            if !defined.insert(signature) {
                kept.replace_range(place, "");
            }
        }
        statements.extend(Some(kept.trim()).filter(|kept| !kept.is_empty()).map(terminated));
    }
    statements.into_iter().rev().collect()
}

/// The name and the number of parameters of each function, and where it is written.
fn functions(entry: &str) -> Vec<((&str, usize), Range<usize>)> {
    let tokens = lexer::code(entry);
    let function = |at: usize| {
        let [keyword, name, open, rest @ ..] = &tokens[at..] else { return None };
        if (keyword.text, open.text) != ("fn", "(") {
            return None;
        }
        let parameters = rest.iter().take_while(|token| token.text != ")").filter(|token| token.kind == Kind::Word);
        let mut depth = 1;
        let ends_body = |token: &&Token| {
            depth += token.nesting();
            depth == 0 && token.text == "}"
        };
        let first = tokens[..at].last().filter(|before| before.text == "private").unwrap_or(keyword);
        Some(((name.text, parameters.count()), first.start..rest.iter().find(ends_body)?.end()))
    };
    (0..tokens.len()).filter_map(function).collect()
}

/// An entry as a statement of a script.
fn terminated(entry: &str) -> String {
    match lexer::code(entry).last() {
        Some(last) if last.text != ";" => format!("{};{}\n", &entry[..last.end()], &entry[last.end()..]),
        _ => format!("{entry}\n"),
    }
}
