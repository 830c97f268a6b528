//! Which bracket closes which, in code that may be broken.

use super::lexer::{Kind, Token, text_at};

/// How far the end of a template's arguments is looked for.
const MAX_TEMPLATE_TOKENS: usize = 1024;
const MAX_TEMPLATE_DEPTH: usize = 32;

pub struct Brackets<'a> {
    pub tokens: &'a [Token],
    closers: Vec<Option<usize>>,
}

impl<'a> Brackets<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        let mut closers = vec![None; tokens.len()];
        let mut open: Vec<usize> = Vec::new();
        for (at, token) in tokens.iter().enumerate() {
            let innermost = open.last().map_or("", |&opener| &*tokens[opener]);
            let opener = match (innermost, &**token) {
                (_, "(" | "[" | "{") => {
                    open.push(at);
                    None
                }
                ("(", ")") | ("[", "]") => open.pop(),
                (_, "}") => std::iter::from_fn(|| open.pop()).find(|&opener| tokens[opener].is("{")),
                // A kernel is never inside a function, so whatever is still open before it is broken.
                (_, "__global__") if !is_befriended(tokens, at) => {
                    while open.pop_if(|opener| !opens_namespace(tokens, *opener)).is_some() {}
                    None
                }
                _ => None,
            };
            if let Some(opener) = opener {
                closers[opener] = Some(at);
            }
        }
        Self { tokens, closers }
    }

    pub fn closer(&self, opener: usize) -> Option<usize> {
        self.closers.get(opener).copied().flatten()
    }

    /// The index after the token at `at`, or after the whole group if it opens one. Template arguments are a group.
    pub fn after(&self, at: usize) -> usize {
        let opens_arguments = text_at(self.tokens, at) == "<" && at > 0 && self.tokens[at - 1].is_name();
        let by_spacing = || self.angle_closer(at, |less| !(self.is_spaced(less) && self.is_spaced(less + 1)));
        let closer =
            if opens_arguments { self.angle_closer(at, |_| true).or_else(by_spacing) } else { self.closer(at) };
        closer.unwrap_or(at) + 1
    }

    fn is_spaced(&self, at: usize) -> bool {
        self.tokens.get(at).is_some_and(|token| token.follows_space)
    }

    /// `may_open` tells a nested list from a comparison.
    fn angle_closer(&self, opener: usize, may_open: impl Fn(usize) -> bool) -> Option<usize> {
        let (mut depth, mut at) = (1usize, opener);
        for _ in 0..MAX_TEMPLATE_TOKENS {
            at = self.closer(at).unwrap_or(at) + 1;
            match &**self.tokens.get(at)? {
                "<" if depth >= MAX_TEMPLATE_DEPTH => return None,
                "<" if self.tokens[at - 1].is_name() && may_open(at) => depth += 1,
                closers @ (">" | ">>" | ">>>") if closers.len() >= depth => return Some(at),
                closers @ (">" | ">>" | ">>>") => depth -= closers.len(),
                "{" if text_at(self.tokens, at - 1) == ")" => return None,
                ";" | "}" | ")" | "__global__" | "__device__" => return None,
                _ => {}
            }
        }
        None
    }

    /// The parts of `start..end` between its commas.
    pub fn list(&self, start: usize, end: usize) -> Vec<&'a [Token]> {
        let (mut parts, mut first, mut at) = (Vec::new(), start, start);
        while at < end {
            if self.tokens[at].is(",") {
                parts.push(&self.tokens[first..at]);
                first = at + 1;
            }
            at = self.after(at);
        }
        parts.extend(self.tokens.get(first..end).filter(|last| !last.is_empty()));
        parts
    }
}

fn is_befriended(tokens: &[Token], at: usize) -> bool {
    text_at(tokens, at.wrapping_sub(1)) == "friend" || text_at(tokens, at + 1) == "friend"
}

/// `namespace a::b {`, `namespace {` or `extern "C" {`.
fn opens_namespace(tokens: &[Token], brace: usize) -> bool {
    let mut before = tokens[..brace].iter().rev().take(16);
    let first = before.find(|token| token.is("namespace") || !(token.is_name() || token.is("::")));
    tokens[brace].is("{") && first.is_some_and(|first| first.is("namespace") || first.kind == Kind::Quoted)
}
