//! Prose around code, as in a file copied from a web page.
//!
//! Macros can make code of any words. So prose is blanked only where no macro is defined yet, or where the compiler
//! has refused it.

use crate::cpp::lexer::{self, Lexer, Token, text_at};
use crate::cpp::words::can_begin_declaration;
use std::ops::Range;
use std::sync::Arc;

const DIRECTIVES: [&str; 16] = [
    "include",
    "include_next",
    "import",
    "define",
    "undef",
    "if",
    "ifdef",
    "ifndef",
    "elif",
    "elifdef",
    "else",
    "endif",
    "pragma",
    "error",
    "warning",
    "line",
];

/// A run of lines that stands between declarations and does not read as one.
pub struct Passage {
    bytes: Range<usize>,
    /// From 1, up to the line of the next token, where a compiler may report it.
    pub lines: Range<usize>,
    /// Whether it opens the file and a directive follows, which no declaration can do.
    pub is_certain: bool,
}

fn is_directive(line: &[Token]) -> bool {
    line[0].is("#") && DIRECTIVES.contains(&text_at(line, 1))
}

pub fn passages(text: &Arc<str>) -> Vec<Passage> {
    let tokens: Vec<_> = Lexer::new(text.clone(), 0).collect();
    let lines: Vec<_> = lexer::lines(&tokens).collect();
    let last_statement = lines.iter().rposition(|line| matches!(text_at(line, line.len() - 1), ";" | "{" | "}"));
    let (mut found, mut at, mut depth, mut is_between) = (Vec::new(), 0, 0usize, true);
    let mut counted = (0, 1);
    let mut line_of = |byte: usize| {
        counted = (byte, counted.1 + text[counted.0..byte].matches('\n').count());
        counted.1
    };
    while at < lines.len() {
        let is_prose = |at: &usize| {
            let is_trailing = last_statement.is_some_and(|last| *at > last);
            !is_directive(lines[*at]) && (is_trailing || !begins_code(&lines[*at..]))
        };
        let end = if depth == 0 && is_between { (at..lines.len()).take_while(is_prose).last() } else { None };
        if let Some(end) = end {
            let (bytes, next) =
                (lines[at][0].site.start..lines[end][lines[end].len() - 1].site.end, lines.get(end + 1));
            let is_certain = at == 0 && next.is_some_and(|line| is_directive(line));
            let lines = line_of(bytes.start)..line_of(next.map_or(text.len(), |line| line[0].site.start)) + 1;
            found.push(Passage { bytes, lines, is_certain });
        } else if !is_directive(lines[at]) {
            let count = |brace| lines[at].iter().filter(|token| token.is(brace)).count();
            depth = (depth + count("{")).saturating_sub(count("}"));
            is_between = matches!(text_at(lines[at], lines[at].len() - 1), ";" | "}");
        }
        at = end.unwrap_or(at) + 1;
    }
    found
}

/// Whether the first of these lines may begin a declaration.
fn begins_code(lines: &[&[Token]]) -> bool {
    let line = lines[0];
    let count = |mark| line.iter().filter(|token| token.is(mark)).count();
    // No declaration has so many plain words in a row.
    let is_word = |token: &Token| token.is_name() && !can_begin_declaration(token) && !token.starts_with('_');
    let is_sentence = line[0].is("#") || line.windows(4).any(|run| run.iter().all(is_word));
    let has_body = count("{") > count("}") || (count("{") > 0 && count(";") > 0);
    let goes_on = count("(") > count(")") || lines.get(1).is_some_and(|next| next[0].is("{"));
    has_body || (!is_sentence && (can_begin_declaration(&line[0]) || goes_on || line[line.len() - 1].is(";")))
}

/// Keeps the lines and the length.
pub fn blank<'a>(text: &str, passages: impl IntoIterator<Item = &'a Passage>) -> Arc<str> {
    let mut text = text.to_owned();
    for passage in passages {
        crate::cpp::source::blank(&mut text, passage.bytes.clone());
    }
    text.into()
}
