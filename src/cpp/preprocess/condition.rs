//! The value of an `#if`. `None` is a value that only the compiler knows, such as that of `__CUDA_ARCH__`.

use super::macros::Macros;
use crate::base::Result;
use crate::cpp::lexer::{Kind, Origin, Token, text_at, tokenize};
use crate::cpp::library;

type Value = Option<i64>;

const MAX_DEPTH: usize = 200;
const UNKNOWN: &str = "__unknown";

/// From the loosest binding to the tightest.
const OPERATORS: [&[&str]; 10] = [
    &["||", "or"],
    &["&&", "and"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

pub fn is_defined(name: &str, macros: &Macros) -> Option<bool> {
    match (macros.is_doubtful(name), macros.has(name)) {
        (true, _) => None,
        (false, true) => Some(true),
        (false, false) => library::is_predefined(name),
    }
}

pub fn evaluate(condition: &[Token], macros: &Macros) -> Result<Option<bool>> {
    let tokens = macros.expand(&answer_defined(condition, macros))?;
    // A guess may stand for any tokens at all, so nothing around it is certain either.
    if tokens.iter().any(|token| token.origin == Origin::Guessed) {
        return Ok(None);
    }
    let mut parser = Parser { tokens: &tokens, at: 0, macros };
    let value = parser.conditional(0).filter(|_| parser.at == tokens.len());
    Ok(value.flatten().map(|value| value != 0))
}

fn answer_defined(condition: &[Token], macros: &Macros) -> Vec<Token> {
    let (mut answered, mut at) = (Vec::new(), 0);
    while let Some(token) = condition.get(at) {
        if token.is("defined") {
            let parentheses = usize::from(text_at(condition, at + 1) == "(");
            let answer = is_defined(text_at(condition, at + 1 + parentheses), macros);
            answered.extend(tokenize(answer.map_or(UNKNOWN, |answer| if answer { "1" } else { "0" })));
            at += 1 + 2 * parentheses;
        } else {
            answered.extend(if macros.is_doubtful(token) { tokenize(UNKNOWN) } else { vec![token.clone()] });
        }
        at += 1;
    }
    answered
}

/// Its functions return `None` for what is no expression.
struct Parser<'a> {
    tokens: &'a [Token],
    at: usize,
    macros: &'a Macros,
}

impl Parser<'_> {
    fn take(&mut self, text: &str) -> Option<()> {
        (text_at(self.tokens, self.at) == text).then(|| self.at += 1)
    }

    fn conditional(&mut self, depth: usize) -> Option<Value> {
        let condition = self.binary(0, depth)?;
        if self.take("?").is_none() {
            return Some(condition);
        }
        let yes = self.conditional(depth + 1)?;
        self.take(":")?;
        let no = self.conditional(depth + 1)?;
        Some(condition.and_then(|condition| if condition != 0 { yes } else { no }))
    }

    fn binary(&mut self, loosest: usize, depth: usize) -> Option<Value> {
        let mut left = self.operand(depth)?;
        loop {
            let operator = text_at(self.tokens, self.at);
            let level = OPERATORS.iter().position(|level| level.contains(&operator));
            let Some(level) = level.filter(|&level| level >= loosest) else { return Some(left) };
            self.at += 1;
            left = apply(operator, left, self.binary(level + 1, depth + 1)?);
        }
    }

    fn operand(&mut self, depth: usize) -> Option<Value> {
        let token = self.tokens.get(self.at).filter(|_| depth < MAX_DEPTH)?;
        self.at += 1;
        Some(match (&**token, token.kind) {
            ("(", _) => self.conditional(depth + 1).filter(|_| self.take(")").is_some())?,
            ("!" | "not", _) => self.operand(depth + 1)?.map(|value| i64::from(value == 0)),
            ("+", _) => self.operand(depth + 1)?,
            ("-", _) => apply("-", Some(0), self.operand(depth + 1)?),
            ("true", _) => Some(1),
            (name, Kind::Name) => (is_defined(name, self.macros) == Some(false)).then_some(0),
            (number, Kind::Number) => integer(number),
            _ => return None,
        })
    }
}

fn integer(text: &str) -> Value {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']).replace('\'', "").to_lowercase();
    let prefixed = |(prefix, radix)| Some((digits.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix));
    let (digits, radix) = [("0x", 16), ("0b", 2), ("0", 8)].into_iter().find_map(prefixed).unwrap_or((&digits, 10));
    i64::from_str_radix(digits, radix).ok()
}

/// Negative results are left to the compiler, since they compare differently beside an unsigned number.
fn apply(operator: &str, left: Value, right: Value) -> Value {
    let has = |truth: bool| [left, right].iter().flatten().any(|&value| (value != 0) == truth);
    let result = match operator {
        "||" | "or" if has(true) => 1,
        "&&" | "and" if has(false) => 0,
        "||" | "or" => left.and(right).and(Some(0))?,
        "&&" | "and" => left.and(right).and(Some(1))?,
        "|" => left? | right?,
        "^" => left? ^ right?,
        "&" => left? & right?,
        "==" => i64::from(left? == right?),
        "!=" => i64::from(left? != right?),
        "<" => i64::from(left? < right?),
        ">" => i64::from(left? > right?),
        "<=" => i64::from(left? <= right?),
        ">=" => i64::from(left? >= right?),
        "<<" => left?.checked_mul(2i64.checked_pow(right?.try_into().ok()?)?)?,
        ">>" => left?.checked_shr(right?.try_into().ok()?)?,
        "+" => left?.checked_add(right?)?,
        "-" => left?.checked_sub(right?)?,
        "*" => left?.checked_mul(right?)?,
        "/" => left?.checked_div(right?)?,
        _ => left?.checked_rem(right?)?,
    };
    (result >= 0).then_some(result)
}
