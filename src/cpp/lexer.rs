//! C++ tokens. Any text at all can be split, since files arrive with prose around the code.

use std::ops::{Deref, Range};
use std::sync::Arc;

/// The marks of several characters, the longest first.
const PUNCTUATION: [&str; 28] = [
    "<<<", ">>>", "<<=", ">>=", "...", "->*", "::", "->", "##", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++",
    "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", ".*",
];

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

/// The tokens with one space between each two.
pub fn words_of(tokens: &[Token]) -> String {
    tokens.iter().map(|token| &**token).collect::<Vec<_>>().join(" ")
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub fn tokenize(text: &str) -> Vec<Token> {
    Lexer::new(text.into(), 0).collect()
}

/// The tokens of each logical line.
pub fn lines(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    tokens.chunk_by(|_, next| next.indent.is_none())
}

/// Gives the tokens of a file one by one, so that a reader can stop at its limit.
pub struct Lexer {
    source: Arc<str>,
    file: usize,
    at: usize,
    last_comment_end: Option<usize>,
    /// For `"` and for `'`: the end of the last line that left one open. No later one on that line closes either.
    unclosed_until: [usize; 2],
}

impl Lexer {
    pub fn new(source: Arc<str>, file: usize) -> Self {
        Self { last_comment_end: source.rfind("*/"), source, file, at: 0, unclosed_until: [0; 2] }
    }

    /// The kind and the length of the token at `start`.
    fn token_at(&mut self, start: usize, first: char) -> (Kind, usize) {
        let rest = &self.source[start..];
        if rest.strip_prefix('.').unwrap_or(rest).starts_with(|digit: char| digit.is_ascii_digit()) {
            return (Kind::Number, number_length(rest));
        }
        let (name, after) = rest.split_at(rest.find(|character| !is_name_character(character)).unwrap_or(rest.len()));
        let unclosed_until = &mut self.unclosed_until[usize::from(after.starts_with('"'))];
        let quoted = match name {
            "" | "L" | "u" | "U" | "u8" if after.starts_with(['"', '\'']) && start >= *unclosed_until => {
                quoted_length(after).map_err(|searched| *unclosed_until = start + name.len() + searched).ok()
            }
            "R" | "LR" | "uR" | "UR" | "u8R" => raw_length(after),
            _ => None,
        };
        match quoted {
            Some(length) => (Kind::Quoted, name.len() + length),
            None if !name.is_empty() => (Kind::Name, name.len()),
            None => {
                let longest = PUNCTUATION.iter().find(|mark| rest.starts_with(**mark));
                (Kind::Other, longest.map_or(first.len_utf8(), |mark| mark.len()))
            }
        }
    }
}

impl Iterator for Lexer {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        let (mut start, mut line_start) = (self.at, (self.at == 0).then_some(0));
        let first = loop {
            let rest = &self.source[start..];
            let first = rest.chars().next()?;
            let comments_end = self.last_comment_end.is_some_and(|end| end >= start + 2);
            let Some(length) = gap_length(rest, first, comments_end) else { break first };
            start += length;
            line_start = if first == '\n' { Some(start) } else { line_start };
        };
        let (kind, length) = self.token_at(start, first);
        let (end, follows_space) = (start + length, start > self.at);
        self.at = end;
        Some(Token {
            source: self.source.clone(),
            spelling: start as u32..end as u32,
            kind,
            site: Site { file: self.file, start, end },
            origin: Origin::Written,
            indent: line_start.map(|line| u16::try_from(start - line).unwrap_or(u16::MAX)),
            follows_space,
            is_final: false,
        })
    }
}

/// Web pages space code with characters that the compiler refuses, some of them invisible.
pub fn is_space(character: char) -> bool {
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

fn number_length(rest: &str) -> usize {
    let bytes = rest.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E' | b'p' | b'P'),
        b'\'' => bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
    };
    (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
}

/// For a quote that its line does not close, such as an apostrophe, the error is how far that line goes.
fn quoted_length(rest: &str) -> Result<usize, usize> {
    let (quote, mut bytes) = (rest.as_bytes()[0], rest.bytes().enumerate().skip(1));
    loop {
        match bytes.next().ok_or(rest.len())? {
            (at, b'\n') => return Err(at),
            (_, b'\\') => drop(bytes.next()),
            (at, byte) if byte == quote => return Ok(at + 1),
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
    for Site { start, end, .. } in Lexer::new(text.clone(), 0).map(|token| token.site) {
        plain.extend(text[done..start].chars().map(|character| if character.is_ascii() { character } else { ' ' }));
        plain.push_str(&text[start..end]);
        done = end;
    }
    plain.push('\n');
    plain.into()
}
