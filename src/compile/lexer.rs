//! C++ tokens. Any text at all can be split, since files arrive with prose around the code.

use std::ops::{Deref, Range};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Keywords too.
    Name,
    Number,
    /// A string or a character.
    Quoted,
    /// Punctuation, or a character that C++ has no use for.
    Other,
}

/// How a token came to stand where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Written,
    Expanded,
    /// Expanded from a macro whose definition depends on what only the compiler knows.
    Guessed,
}

/// Bytes of a file: those of a token, or of the whole use of the macro that it came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug)]
pub struct Token {
    source: Arc<str>,
    spelling: Range<u32>,
    pub kind: Kind,
    pub site: Site,
    pub origin: Origin,
    /// How many bytes stand before it, if it is the first on its line.
    pub indent: Option<u16>,
    pub follows_space: bool,
    /// A macro's name within its own expansion, which stays as it is.
    pub is_final: bool,
}

impl Deref for Token {
    type Target = str;

    fn deref(&self) -> &str {
        &self.source[self.spelling.start as usize..self.spelling.end as usize]
    }
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &**self == text
    }

    pub fn is_name(&self) -> bool {
        self.kind == Kind::Name
    }

    /// Leaves its place, but no meaning.
    pub fn silence(&mut self) {
        (self.kind, self.spelling) = (Kind::Other, 0..0);
    }
}

/// The token at `index`, or nothing past the end.
pub fn text_at(tokens: &[Token], index: usize) -> &str {
    tokens.get(index).map_or("", |token| token)
}

/// The tokens as they were spaced.
pub fn spell(tokens: &[Token]) -> String {
    let spaced = tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, token]);
    spaced.collect::<String>().trim_start().into()
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub fn tokenize(text: &str) -> Vec<Token> {
    tokenize_file(&text.into(), 0)
}

pub fn tokenize_file(source: &Arc<str>, file: usize) -> Vec<Token> {
    let last_comment_end = source.rfind("*/");
    let mut tokens = Vec::new();
    let (mut start, mut line_start, mut follows_space) = (0, Some(0), false);
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        if let Some(length) = gap_length(rest, first, last_comment_end.is_some_and(|end| end >= start + 2)) {
            start += length;
            line_start = if first == '\n' { Some(start) } else { line_start };
            follows_space = true;
            continue;
        }
        let (kind, length) = token_at(rest, first);
        let end = start + length;
        tokens.push(Token {
            source: source.clone(),
            spelling: start as u32..end as u32,
            kind,
            site: Site { file, start, end },
            origin: Origin::Written,
            indent: line_start.take().map(|line| u16::try_from(start - line).unwrap_or(u16::MAX)),
            follows_space,
            is_final: false,
        });
        (start, follows_space) = (end, false);
    }
    tokens
}

/// Web pages space code with characters that the compiler refuses, some of them invisible.
fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' | '\u{fffd}')
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// The length of the space, comment or line continuation that `rest` starts with.
fn gap_length(rest: &str, first: char, comments_end: bool) -> Option<usize> {
    match first {
        '/' if rest.starts_with("//") => {
            let mut line_ends = rest.match_indices('\n').map(|(at, _)| at);
            Some(line_ends.find(|&at| !rest[..at].trim_end_matches([' ', '\t']).ends_with('\\')).unwrap_or(rest.len()))
        }
        '/' if rest.starts_with("/*") && comments_end => rest[2..].find("*/").map(|at| at + 4),
        '\\' => rest[1..].trim_start_matches([' ', '\t']).strip_prefix('\n').map(|after| rest.len() - after.len()),
        _ => is_space(first).then(|| first.len_utf8()),
    }
}

fn token_at(rest: &str, first: char) -> (Kind, usize) {
    const PUNCTUATION: [&str; 26] = [
        "<<<", ">>>", "<<=", ">>=", "...", "->*", "::", "->", "##", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||",
        "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
    ];
    if rest.strip_prefix('.').unwrap_or(rest).starts_with(|digit: char| digit.is_ascii_digit()) {
        return (Kind::Number, number_length(rest));
    }
    let name = rest.find(|character| !is_name_character(character)).unwrap_or(rest.len());
    let quoted = match &rest[..name] {
        "" | "L" | "u" | "U" | "u8" => quoted_length(&rest[name..]),
        "R" | "LR" | "uR" | "UR" | "u8R" => raw_length(&rest[name..]),
        _ => None,
    };
    match quoted {
        Some(length) => (Kind::Quoted, name + length),
        None if name > 0 => (Kind::Name, name),
        None => {
            let longest = PUNCTUATION.iter().chain(&["^=", ".*"]).find(|mark| rest.starts_with(**mark));
            (Kind::Other, longest.map_or(first.len_utf8(), |mark| mark.len()))
        }
    }
}

fn number_length(rest: &str) -> usize {
    let bytes = rest.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E' | b'p' | b'P'),
        b'\'' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

/// `None` for a quote that its line does not close, such as an apostrophe.
fn quoted_length(rest: &str) -> Option<usize> {
    let mut bytes = rest.bytes().enumerate();
    let (_, quote) = bytes.next().filter(|(_, quote)| matches!(quote, b'"' | b'\''))?;
    loop {
        match bytes.next()? {
            (_, b'\n') => return None,
            (_, b'\\') => drop(bytes.next()),
            (at, byte) if byte == quote => return Some(at + 1),
            _ => {}
        }
    }
}

/// One that never ends takes the rest of the file, as it does for the compiler.
fn raw_length(rest: &str) -> Option<usize> {
    let open = rest.strip_prefix('"')?.bytes().take(17).position(|byte| byte == b'(')? + 1;
    let close = format!("){}\"", &rest[1..open]);
    Some(rest[open..].find(&close).map_or(rest.len(), |at| open + at + close.len()))
}

/// The text with a plain space for each character between tokens that is not ASCII.
pub fn with_plain_spaces(text: &Arc<str>) -> Arc<str> {
    if text.is_ascii() {
        return text.clone();
    }
    let (mut plain, mut done) = (String::new(), 0);
    for Site { start, end, .. } in tokenize_file(text, 0).iter().map(|token| token.site) {
        plain.extend(text[done..start].chars().map(|character| if character.is_ascii() { character } else { ' ' }));
        plain.push_str(&text[start..end]);
        done = end;
    }
    plain.push('\n');
    plain.into()
}
