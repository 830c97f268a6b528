//! Colour for Rhai and CUDA C++.

use crate::session::lexer::{self, Kind, Token};
use crate::session::words::{KEYWORDS, is_cuda_keyword};

/// `entry` with ANSI colours, and otherwise the same.
pub fn highlight(entry: &str) -> String {
    let (mut coloured, mut end) = (String::new(), 0);
    for token in lexer::tokens(entry) {
        if let Some(colour) = colour(&token) {
            coloured.extend([&entry[end..token.start], "\x1b[", colour, "m", token.text, "\x1b[0m"]);
            end = token.end();
        }
    }
    coloured + &entry[end..]
}

fn colour(token: &Token) -> Option<&'static str> {
    match token.kind {
        Kind::Comment => Some("2"),
        Kind::Text => Some("32"),
        Kind::Number => Some("33"),
        Kind::Word if KEYWORDS.contains(&token.text) => Some("35"),
        Kind::Word if is_cuda_keyword(token.text) => Some("36"),
        Kind::Word | Kind::Symbol => None,
    }
}
