//! Macros and their expansion.

use crate::base::Result;
use crate::cpp::lexer::{Kind, Origin, Site, Token, spell, text_at, tokenize};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::Cell;
use std::rc::Rc;

pub const MAX_TOKENS: usize = 5_000_000;
const MAX_ARGUMENT_DEPTH: usize = 200;

#[derive(Clone, Debug)]
struct Macro {
    parameters: Option<Vec<String>>,
    is_variadic: bool,
    body: Vec<Token>,
}

#[derive(Default)]
pub struct Macros {
    defined: FxHashMap<String, Rc<Macro>>,
    /// Those last changed under a condition that only the compiler can decide.
    doubtful: FxHashSet<String>,
    /// The bodies of all the definitions that each name has had.
    pub bodies: FxHashMap<String, Vec<Token>>,
    tokens_handled: Cell<usize>,
}

/// What is still to be read, last first.
enum Pending {
    Token(Token),
    /// From here on, the innermost macro may be expanded again.
    EndOfMacro,
}

impl Macros {
    /// Takes what follows `#define`.
    pub fn define(&mut self, line: &[Token], is_certain: bool) {
        let Some((name, definition)) = line.first().zip(Macro::parse(line)) else { return };
        self.bodies.entry(name.to_string()).or_default().extend(definition.body.iter().cloned());
        // Of the branches of an undecided `#if`, the first that says anything stands for all.
        let has_rival = self.is_doubtful(name) && self.defined.get(&**name).is_some_and(|old| !old.body.is_empty());
        if is_certain || !has_rival {
            self.defined.insert(name.to_string(), Rc::new(definition));
        }
        self.set_certain(name, is_certain);
    }

    pub fn undefine(&mut self, name: &str, is_certain: bool) {
        self.defined.remove(name);
        self.set_certain(name, is_certain);
    }

    pub fn set_certain(&mut self, name: &str, is_certain: bool) {
        if is_certain {
            self.doubtful.remove(name);
        } else {
            self.doubtful.insert(name.into());
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.defined.contains_key(name)
    }

    pub fn is_doubtful(&self, name: &str) -> bool {
        self.doubtful.contains(name)
    }

    pub fn expand(&self, tokens: &[Token]) -> Result<Vec<Token>> {
        self.expand_within(tokens, Vec::new(), 0)
    }

    /// `open` names the macros that the tokens are inside of.
    fn expand_within(&self, tokens: &[Token], mut open: Vec<Token>, depth: usize) -> Result<Vec<Token>> {
        if depth + open.len() > MAX_ARGUMENT_DEPTH {
            crate::fail!(Compile, "macros are nested deeper than the limit of {MAX_ARGUMENT_DEPTH}");
        }
        self.count(tokens.len())?;
        let mut pending: Vec<_> = tokens.iter().rev().cloned().map(Pending::Token).collect();
        let mut output = Vec::with_capacity(tokens.len());
        while let Some(next) = pending.pop() {
            let Pending::Token(mut token) = next else {
                open.pop();
                continue;
            };
            let definition = self.defined.get(&*token).filter(|_| token.is_name() && !token.is_final);
            token.is_final |= definition.is_some() && open.iter().any(|name| name.is(&token));
            let Some(definition) = definition.filter(|_| !token.is_final) else {
                output.push(token);
                continue;
            };
            let Some((arguments, end)) = self.take_arguments(definition, &token, &mut pending, &mut open)? else {
                output.push(token);
                continue;
            };
            let parameters = definition.parameters.as_ref().map_or(0, Vec::len);
            self.count(open.len() + definition.body.len() * (1 + parameters / 16))?;
            let mut body = self.substitute(definition, &arguments, &open, depth)?;
            self.place(&mut body, &token, end);
            pending.push(Pending::EndOfMacro);
            pending.extend(body.into_iter().rev().map(Pending::Token));
            open.push(token);
        }
        Ok(output)
    }

    /// Puts an expansion where its macro was used.
    fn place(&self, body: &mut [Token], name: &Token, end: usize) {
        let origin = if self.is_doubtful(name) { Origin::Guessed } else { name.origin.max(Origin::Expanded) };
        for token in body.iter_mut() {
            (token.site, token.origin, token.indent) = (Site { end, ..name.site }, token.origin.max(origin), None);
        }
        if let Some(first) = body.first_mut() {
            (first.indent, first.follows_space) = (name.indent, name.follows_space);
        }
    }

    /// The arguments and where the use ends, or `None` for a name that is not followed by the list it needs.
    fn take_arguments(
        &self,
        definition: &Macro,
        name: &Token,
        pending: &mut Vec<Pending>,
        open: &mut Vec<Token>,
    ) -> Result<Option<(Vec<Vec<Token>>, usize)>> {
        let Some(parameters) = &definition.parameters else { return Ok(Some((Vec::new(), name.site.end))) };
        let (mut arguments, mut depth, mut macros_ended) = (vec![Vec::new()], 0, 0);
        for (index, next) in pending.iter().enumerate().rev() {
            self.count(1)?;
            let Pending::Token(token) = next else {
                macros_ended += 1;
                continue;
            };
            match (&**token, depth) {
                ("(", 0) => {}
                (_, 0) => break,
                (")", 1) => {
                    let end = token.site.end.max(name.site.end);
                    pending.truncate(index);
                    open.truncate(open.len() - macros_ended);
                    return Ok(Some((arguments, end)));
                }
                (",", 1) if !definition.is_variadic || arguments.len() < parameters.len() => arguments.push(Vec::new()),
                _ => arguments.last_mut().expect("there is always one").push(token.clone()),
            }
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        }
        Ok(None)
    }

    fn substitute(&self, of: &Macro, arguments: &[Vec<Token>], open: &[Token], depth: usize) -> Result<Vec<Token>> {
        let argument = |name: &str| {
            let position = of.parameters.as_ref()?.iter().position(|parameter| parameter == name)?;
            Some(arguments.get(position).map_or(&[][..], Vec::as_slice))
        };
        let mut output: Vec<Token> = Vec::new();
        let mut has_left_operand = false;
        for (index, token) in of.body.iter().enumerate() {
            let (before, after) = (text_at(&of.body, index.wrapping_sub(1)), text_at(&of.body, index + 1));
            let mut piece = match argument(token) {
                None if token.is("##") || (token.is("#") && argument(after).is_some()) => continue,
                None => vec![token.clone()],
                Some(argument) if before == "#" => quoted(argument),
                Some(argument) if before == "##" || after == "##" => argument.to_vec(),
                Some(argument) => self.expand_within(argument, open.to_vec(), depth + 1)?,
            };
            self.count(piece.iter().map(|token| 1 + token.len() / 64).sum())?;
            if let Some(first) = piece.first_mut() {
                first.follows_space = token.follows_space;
            }
            let is_pasted = before == "##" && has_left_operand;
            has_left_operand = is_pasted || !piece.is_empty();
            if is_pasted { paste(&mut output, piece) } else { output.extend(piece) }
        }
        Ok(output)
    }

    /// Macros can grow exponentially, so all work is counted.
    fn count(&self, tokens: usize) -> Result<()> {
        self.tokens_handled.update(|handled| handled + tokens);
        check_tokens(self.tokens_handled.get())
    }
}

pub fn check_tokens(count: usize) -> Result<()> {
    if count > MAX_TOKENS {
        crate::fail!(Compile, "with its includes and macros, the source passes the limit of {MAX_TOKENS} tokens");
    }
    Ok(())
}

impl Macro {
    fn parse(line: &[Token]) -> Option<Self> {
        let rest = line.split_first().filter(|(name, _)| name.is_name())?.1;
        if !rest.first().is_some_and(|first| first.is("(") && !first.follows_space) {
            return Some(Self { parameters: None, is_variadic: false, body: rest.to_vec() });
        }
        let close = rest.iter().position(|token| token.is(")"))?;
        let name =
            |list: &[Token]| Some(if list.first()?.is("...") { "__VA_ARGS__".into() } else { list[0].to_string() });
        let parameters = rest[1..close].split(|token| token.is(",")).filter_map(name).collect();
        Some(Self {
            parameters: Some(parameters),
            is_variadic: rest[close - 1].is("..."),
            body: rest[close + 1..].into(),
        })
    }
}

fn quoted(argument: &[Token]) -> Vec<Token> {
    made_from(&format!("\"{}\"", spell(argument).replace('\\', "\\\\").replace('"', "\\\"")), argument)
}

fn paste(output: &mut Vec<Token>, mut right: Vec<Token>) {
    match (output.pop(), right.first()) {
        // In `, ## __VA_ARGS__` the comma goes with the arguments.
        (Some(left), None) if left.is(",") => {}
        (Some(left), Some(first)) if left.kind != Kind::Quoted && !left.is(",") => {
            let pair = [left, first.clone()];
            right.splice(..1, made_from(&format!("{}{}", &*pair[0], &*pair[1]), &pair));
        }
        (left, _) => output.extend(left),
    }
    output.extend(right);
}

fn made_from(text: &str, parts: &[Token]) -> Vec<Token> {
    let origin = parts.iter().map(|part| part.origin).max().unwrap_or(Origin::Expanded);
    let mut tokens = tokenize(text);
    for token in &mut tokens {
        (token.origin, token.follows_space) = (origin, parts.first().is_some_and(|first| first.follows_space));
    }
    tokens
}
