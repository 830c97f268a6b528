//! A forgiving scanner for text that is half typed, or that may be either Rhai or CUDA C++.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// With any letters that follow it, as in `1.0f`.
    Number,
    /// A string or a character, or the part of a string between two `${…}`.
    Text,
    Comment,
    /// One character.
    Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    /// A string or comment that the text ends within.
    pub open: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// 1 for an opening bracket, -1 for a closing one.
    pub fn nesting(&self) -> isize {
        match (self.kind, self.text) {
            (Kind::Symbol, "(" | "[" | "{") => 1,
            (Kind::Symbol, ")" | "]" | "}") => -1,
            _ => 0,
        }
    }
}

/// All tokens, comments included. Only white space lies between them.
pub fn tokens(source: &str) -> impl Iterator<Item = Token<'_>> {
    Lexer { source, at: 0, braces: Vec::new(), resumes_text: false }
}

/// The tokens without comments.
pub fn code(source: &str) -> Vec<Token<'_>> {
    tokens(source).filter(|token| token.kind != Kind::Comment).collect()
}

/// The first line end, at or after `from`, that is outside all brackets, strings and comments.
pub fn next_open_line_end(source: &str, from: usize) -> Option<usize> {
    let (mut depth, mut end) = (0, 0);
    let end_of_text = Token { kind: Kind::Comment, text: "", start: source.len(), open: false };
    tokens(source).chain([end_of_text]).find_map(|token| {
        let gap = source.get(end.max(from)..token.start).filter(|_| depth <= 0);
        let found = gap.and_then(|gap| gap.find('\n')).map(|at| end.max(from) + at);
        (depth, end) = (depth + token.nesting(), token.end());
        found
    })
}

pub fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

struct Lexer<'a> {
    source: &'a str,
    at: usize,
    /// For each open brace, whether it began a `${…}`.
    braces: Vec<bool>,
    resumes_text: bool,
}

/// A token's length, and whether it is open.
type Extent = (usize, bool);

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let resumes_text = std::mem::take(&mut self.resumes_text);
        let rest = &self.source[self.at..];
        let rest = if resumes_text { rest } else { rest.trim_start() };
        let start = self.source.len() - rest.len();
        let (kind, (length, open)) = if resumes_text { (Kind::Text, template(rest, 0)) } else { self.scan(rest)? };
        self.at = start + length;
        Some(Token { kind, text: &rest[..length], start, open })
    }
}

impl Lexer<'_> {
    fn scan(&mut self, rest: &str) -> Option<(Kind, Extent)> {
        let first = rest.chars().next()?;
        let word_end = rest.find(|c| !is_word_character(c)).unwrap_or(rest.len());
        let hashes = rest.bytes().take(u8::MAX.into()).take_while(|byte| *byte == b'#').count();
        Some(match first {
            '/' if rest.starts_with("//") => (Kind::Comment, (rest.find('\n').unwrap_or(rest.len()), false)),
            '/' if rest.starts_with("/*") => (Kind::Comment, through(rest, 2, "*/")),
            '#' if rest[hashes..].starts_with('"') => {
                (Kind::Text, through(rest, hashes + 1, &format!("\"{}", &rest[..hashes])))
            }
            '"' | '\'' => (Kind::Text, quoted(rest, first)),
            '`' => (Kind::Text, template(rest, 1)),
            '0'..='9' => (Kind::Number, (number_length(rest), false)),
            _ if word_end > 0 => (Kind::Word, (word_end, false)),
            _ => {
                match first {
                    '{' => self.braces.push(self.source[..self.source.len() - rest.len()].ends_with('$')),
                    '}' => self.resumes_text = self.braces.pop().unwrap_or(false),
                    _ => {}
                }
                (Kind::Symbol, (first.len_utf8(), false))
            }
        })
    }
}

fn through(text: &str, from: usize, closer: &str) -> Extent {
    text[from..].find(closer).map_or((text.len(), true), |found| (from + found + closer.len(), false))
}

/// A string that lacks its quote ends with its line.
fn quoted(text: &str, quote: char) -> Extent {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '\n' => return (at, false),
            _ if character == quote => return (at + 1, false),
            _ => {}
        }
    }
    (text.len(), true)
}

/// Up to the closing backtick, or through the `$` of the next `${`.
fn template(text: &str, from: usize) -> Extent {
    let ends = |&(at, found): &(usize, &str)| found == "`" || text[from + at..].starts_with("${");
    let end = text[from..].match_indices(['`', '$']).find(ends);
    end.map_or((text.len(), true), |(at, _)| (from + at + 1, false))
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let continues = |at: usize| match bytes[at] {
        b'.' => bytes.get(at + 1).is_some_and(u8::is_ascii_digit) || is_bare_float_suffix(&bytes[at + 1..]),
        b'+' | b'-' => bytes[at - 1].eq_ignore_ascii_case(&b'e') && !text.starts_with("0x"),
        byte => byte.is_ascii_alphanumeric() || byte == b'_',
    };
    (1..bytes.len()).find(|at| !continues(*at)).unwrap_or(bytes.len())
}

/// The `f` of C's `1.f`.
fn is_bare_float_suffix(rest: &[u8]) -> bool {
    rest.first() == Some(&b'f') && !rest.get(1).is_some_and(u8::is_ascii_alphanumeric)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn tokens_cover_all_but_white_space(source in r#"[a1e.+"'`#$\{\}/*\\ \né]{0,40}"#) {
            let mut end = 0;
            for token in tokens(&source) {
                prop_assert!(source[end..token.start].trim().is_empty());
                end = token.end();
            }
            prop_assert!(source[end..].trim().is_empty());
        }
    }
}
