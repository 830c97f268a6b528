//! Splits PTX into words and punctuation, and reads the numbers among them.

use crate::base::{Error, ErrorKind, Result};
use crate::ptx::Operand;

/// How deep operands, expressions and initial values may nest.
const DEEPEST: u32 = 64;

/// A cursor over PTX text. The token at the end of the text is empty.
pub struct Tokens<'a> {
    text: &'a str,
    /// Where the token ahead starts.
    pub start: usize,
    ahead: &'a str,
    /// Where the last token taken ends.
    pub end: usize,
    depth: u32,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { text, start: 0, ahead: "", end: 0, depth: 0 };
        tokens.scan_from(0);
        tokens
    }

    pub fn peek(&self) -> &'a str {
        self.ahead
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.ahead;
        self.scan_from(self.start + token.len());
        token
    }

    /// Takes the token ahead if it is `token`.
    pub fn accept(&mut self, token: &str) -> bool {
        let found = self.ahead == token;
        if found {
            self.take();
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Takes a directive or type such as `.align`, and returns it without the dot.
    pub fn dotted(&mut self) -> Option<&'a str> {
        self.ahead.starts_with('.').then(|| &self.take()[1..])
    }

    pub fn at_name(&self) -> bool {
        self.ahead.starts_with(|c: char| c.is_ascii_alphabetic() || "_$%".contains(c)) && self.ahead != "WARP_SZ"
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if self.at_name() { Ok(self.take()) } else { Err(self.expected("a name")) }
    }

    /// Takes all text up to and including the next `end`, and returns what came before it.
    pub fn through(&mut self, end: char) -> &'a str {
        let rest = &self.text[self.start..];
        let length = rest.find(end).unwrap_or(rest.len());
        self.scan_from((self.start + length + 1).min(self.text.len()));
        &rest[..length]
    }

    /// Reads `item, item` up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(self.nested(&mut item)?);
        }
        Ok(items)
    }

    /// Reads what may hold more of its kind.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEEPEST {
            return Err(self.expected(&format!("at most {DEEPEST} levels of nesting")));
        }
        self.depth += 1;
        let item = read(self);
        self.depth -= 1;
        item
    }

    /// A whole number with no sign or operator.
    pub fn count(&mut self) -> Result<u32> {
        let count = integer(self.ahead).and_then(|value| value.try_into().ok());
        let count = count.ok_or_else(|| self.expected("a count"))?;
        self.take();
        Ok(count)
    }

    /// A float literal, or an expression of integers.
    pub fn constant(&mut self) -> Result<Operand> {
        self.binary(0)
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.constant()? {
            Operand::Integer(value) => Ok(value),
            _ => Err(self.expected("an integer")),
        }
    }

    /// The `+ 4` after an address, or 0.
    pub fn offset(&mut self) -> Result<i64> {
        if matches!(self.ahead, "+" | "-") { self.integer() } else { Ok(0) }
    }

    pub fn expected(&self, what: &str) -> Error {
        let number = self.text[..self.start].matches('\n').count();
        let line = self.text.lines().nth(number).unwrap_or("").trim();
        let headline = format!("cannot read line {} of the PTX: expected {what} at `{}`", number + 1, self.ahead);
        Error::new(ErrorKind::Unsupported, headline).note(line.chars().take(200).collect::<String>())
    }

    fn binary(&mut self, level: usize) -> Result<Operand> {
        const LOOSEST_FIRST: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/"]];
        let Some(operators) = LOOSEST_FIRST.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while operators.contains(&self.ahead) {
            let operator = self.take();
            let (Operand::Integer(a), Operand::Integer(b)) = (left, self.binary(level + 1)?) else {
                return Err(self.expected("integers"));
            };
            left = Operand::Integer(match operator {
                "|" => a | b,
                "^" => a ^ b,
                "&" => a & b,
                "<<" => a.wrapping_shl(b as u32),
                ">>" => a.wrapping_shr(b as u32),
                "+" => a.wrapping_add(b),
                "-" => a.wrapping_sub(b),
                "*" => a.wrapping_mul(b),
                _ => a.checked_div(b).ok_or_else(|| self.expected("a divisor"))?,
            });
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Operand> {
        if self.accept("(") {
            let inner = self.nested(Self::constant)?;
            return self.expect(")").map(|()| inner);
        }
        if matches!(self.ahead, "+" | "-" | "~") {
            return Ok(match (self.take(), self.nested(Self::unary)?) {
                ("-", Operand::Integer(value)) => Operand::Integer(value.wrapping_neg()),
                ("~", Operand::Integer(value)) => Operand::Integer(!value),
                ("-", Operand::F32(bits)) => Operand::F32(bits ^ (1 << 31)),
                ("-", Operand::F64(bits)) => Operand::F64(bits ^ (1 << 63)),
                (_, value) => value,
            });
        }
        let value = literal(self.ahead).ok_or_else(|| self.expected("a number"))?;
        self.take();
        Ok(value)
    }

    fn scan_from(&mut self, position: usize) {
        self.end = position;
        let mut rest = self.text[position..].trim_ascii_start();
        while let Some(close) = rest.get(..2).and_then(comment_end) {
            rest = rest[2..].split_once(close).map_or("", |(_, after)| after).trim_ascii_start();
        }
        self.start = self.text.len() - rest.len();
        self.ahead = &rest[..token_length(rest)];
    }
}

fn comment_end(opening: &str) -> Option<&'static str> {
    match opening {
        "//" => Some("\n"),
        "/*" => Some("*/"),
        _ => None,
    }
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
    match bytes {
        [] => return 0,
        [b'<', b'<', ..] | [b'>', b'>', ..] => return 2,
        [first, ..] if is_word(*first) || matches!(first, b'%' | b'.') => {}
        _ => return text.ceil_char_boundary(1),
    }
    let mut length = 1;
    loop {
        length += match &bytes[length..] {
            [byte, ..] if is_word(*byte) => 1,
            // `.reg.b32` is two tokens, while `ld.global`, `%tid.x` and `1.5` are one each.
            [b'.', ..] if bytes[0] != b'.' => 1,
            [b':', b':', ..] => 2,
            [b'+' | b'-', ..] if ends_in_exponent(&text[..length]) => 1,
            _ => return length,
        };
    }
}

fn ends_in_exponent(word: &str) -> bool {
    word.strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<f64>().is_ok())
}

fn literal(word: &str) -> Option<Operand> {
    match word.split_at_checked(2) {
        Some(("0f" | "0F", bits)) => u32::from_str_radix(bits, 16).ok().map(Operand::F32),
        Some(("0d" | "0D", bits)) => u64::from_str_radix(bits, 16).ok().map(Operand::F64),
        _ => integer(word).map(Operand::Integer).or_else(|| Some(Operand::F64(word.parse::<f64>().ok()?.to_bits()))),
    }
}

fn integer(word: &str) -> Option<i64> {
    let word = word.trim_end_matches('U');
    let (digits, radix) = match word.as_bytes() {
        b"WARP_SZ" => ("32", 10),
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(u64::cast_signed)
}
