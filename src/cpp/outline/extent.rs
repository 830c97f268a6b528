//! Where a text's top-level declarations begin and end, as written: no macro is expanded and no file is read.

use super::declaration::{Scanner, namespace_at};
use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{self, Token, text_at, tokenize};
use std::ops::Range;

/// A declaration, a directive, a namespace, or all from an `#if` to its `#endif`.
#[derive(Clone, Debug, PartialEq)]
pub struct Extent {
    pub bytes: Range<usize>,
    /// False if it lacks its semicolon, a brace or an `#endif`.
    pub is_finished: bool,
}

/// In the order of the text. Only spaces and comments lie between them.
pub fn extents(text: &str) -> Vec<Extent> {
    let (mut code, mut found, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
    let tokens = tokenize(text);
    for line in lexer::lines(&tokens) {
        // A map of Rhai's begins with `#{`.
        if !line[0].is("#") || text_at(line, 1) == "{" {
            code.extend_from_slice(line);
            continue;
        }
        let Range { mut start, end } = bytes_of(line);
        match text_at(line, 1) {
            "if" | "ifdef" | "ifndef" => conditions.push(start),
            "endif" => start = conditions.pop().unwrap_or(start),
            _ => {}
        }
        let is_continued = line[line.len() - 1].is("\\") || text[end..].trim() == "\\";
        found.push(Extent { bytes: start..end, is_finished: !is_continued });
    }
    found.extend(conditions.first().map(|&start| Extent { bytes: start..text.len(), is_finished: false }));
    found.extend(declarations(&code, tokens.last().map_or(0, |last| last.site.end)));
    found.sort_by_key(|extent| extent.bytes.start);
    found.dedup_by(|next, earlier| {
        let overlaps = next.bytes.start < earlier.bytes.end;
        if overlaps && next.bytes.end >= earlier.bytes.end {
            (earlier.bytes.end, earlier.is_finished) = (next.bytes.end, next.is_finished && earlier.is_finished);
        }
        overlaps
    });
    found
}

/// One with an open brace runs on to `last_byte`, so that it takes in the directives after its last token.
fn declarations(tokens: &[Token], last_byte: usize) -> Vec<Extent> {
    let brackets = Brackets::new(tokens);
    let scanner = Scanner { brackets: &brackets, limit: tokens.len(), expects_junk: true };
    let (mut found, mut at, mut last_function) = (Vec::new(), 0, None);
    while at < tokens.len() {
        let (mut end, is_block) = match namespace_at(tokens, at) {
            Some((_, brace)) => (brackets.after(brace), true),
            None => {
                let declaration = scanner.scan(at);
                (declaration.end, declaration.function.is_some_and(|function| function.body.is_some()))
            }
        };
        let is_open = (at..end).any(|at| tokens[at].is("{") && brackets.closer(at).is_none());
        if is_open {
            end = tokens.len();
        }
        // A brace too many has cut a function's last statements off.
        let is_stray = tokens[at].is("}");
        let start = last_function.filter(|_| is_stray).unwrap_or(at);
        let is_closed = tokens[end - 1].is(";") || (tokens[end - 1].is("}") && (is_block || is_stray));
        let bytes = bytes_of(&tokens[start..end]);
        let bytes = if is_open { bytes.start..last_byte } else { bytes };
        found.push(Extent { bytes, is_finished: is_closed && !is_open });
        last_function = if is_block { Some(at) } else { last_function };
        at = end;
    }
    found
}

fn bytes_of(tokens: &[Token]) -> Range<usize> {
    tokens[0].site.start..tokens[tokens.len() - 1].site.end
}
