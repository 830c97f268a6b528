//! Colour for Rhai and CUDA C++.

use crate::session::KEYWORDS;
use crate::session::lexer::{self, Kind, Token};

const CUDA_WORDS: [&str; 18] = [
    "void",
    "bool",
    "char",
    "int",
    "long",
    "unsigned",
    "float",
    "double",
    "half",
    "size_t",
    "auto",
    "struct",
    "template",
    "extern",
    "threadIdx",
    "blockIdx",
    "blockDim",
    "gridDim",
];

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
        Kind::Word if CUDA_WORDS.contains(&token.text) || token.text.starts_with("__") => Some("36"),
        Kind::Word | Kind::Symbol => None,
    }
}
