//! Which branches of an `#if` are compiled: yes, no, or `None` where only the compiler can tell.

use super::{Action, Reader, condition, include};
use crate::base::Result;
use crate::cpp::lexer::{self, Token, text_at};
use crate::cpp::library;

const MAX_NESTING: usize = 200;

/// An `#if` that has not ended yet.
pub struct Conditional {
    /// Whether the present branch is compiled.
    is_live: Option<bool>,
    /// Whether this or an earlier branch is.
    is_settled: Option<bool>,
    /// How many tokens come before the present branch.
    start: usize,
    shared: SharedBraces,
}

/// What an earlier branch did with the braces of the code around it.
#[derive(Default)]
struct SharedBraces {
    opened: bool,
    /// The tokens that closed some.
    closers: Vec<usize>,
}

impl Reader<'_> {
    pub(super) fn is_live(&self) -> Option<bool> {
        self.conditionals.last().map_or(Some(true), |innermost| innermost.is_live)
    }

    pub(super) fn begin_branch(&mut self, directive: &str, operands: &[Token], after: &[Token]) -> Result<Action> {
        let earlier = if directive.starts_with("el") { self.end_branch() } else { None };
        if self.conditionals.len() >= MAX_NESTING {
            crate::fail!(Compile, "#if is nested deeper than the limit of {MAX_NESTING}");
        }
        let (is_settled, shared) =
            earlier.map_or((Some(false), SharedBraces::default()), |it| (it.is_settled, it.shared));
        let is_reached = and(self.is_live(), not(is_settled));
        let answered = if is_reached == Some(false) { None } else { self.answer_has_include(operands)? };
        let holds = match is_reached {
            Some(false) => Some(false),
            _ => self.decide(directive, answered.as_deref().unwrap_or(operands), after)?,
        };
        self.result.tested.extend(operands.iter().filter(|token| token.is_name()).cloned());
        self.conditionals.push(Conditional {
            is_live: and(is_reached, holds),
            is_settled: not(and(not(is_settled), not(holds))),
            start: self.result.tokens.len(),
            shared,
        });
        Ok(answered
            .map_or(Action::Keep, |condition| Action::Replace(format!("#{directive} {}", lexer::spell(&condition)))))
    }

    fn decide(&mut self, directive: &str, condition: &[Token], after: &[Token]) -> Result<Option<bool>> {
        let is_unset = |name: &&str| !self.macros.has(name) && !self.macros.is_doubtful(name);
        let defines_next = |name: &&str| [text_at(after, 1), text_at(after, 2)] == ["define", name];
        if let Some(name) = include::guard_name(directive, condition).filter(is_unset).filter(defines_next) {
            // An include guard may well look like one of the compiler's own macros.
            let has_no_value = after.get(3).is_none_or(|next| next.indent.is_some());
            let is_guard = has_no_value && library::is_predefined(name) != Some(true);
            // Of our stand-ins, these are the ones that nvcc has only if they are asked for.
            let is_own_limit =
                (name.starts_with("FLT_") || name.starts_with("DBL_")) && !self.progress.includes_float_limits;
            if is_guard || is_own_limit {
                return Ok(Some(true));
            }
        }
        self.warn_of_missing_definition(condition);
        Ok(match directive {
            "else" => Some(true),
            "ifdef" => condition::is_defined(text_at(condition, 0), &self.macros),
            "ifndef" => not(condition::is_defined(text_at(condition, 0), &self.macros)),
            _ => condition::evaluate(condition, &self.macros)?,
        })
    }

    /// Where each branch begins the same function or loop, only the first one's braces count. Where each ends the same
    /// namespace or block, only the last one's do.
    pub(super) fn end_branch(&mut self) -> Option<Conditional> {
        let mut conditional = self.conditionals.pop()?;
        if conditional.is_live.is_none() {
            let (tokens, shared) = (&mut self.result.tokens, &mut conditional.shared);
            let (mut open, mut closers) = (0, Vec::new());
            for (at, token) in tokens.iter().enumerate().skip(conditional.start) {
                match &**token {
                    "{" => open += 1,
                    "}" if open == 0 => closers.push(at),
                    "}" => open -= 1,
                    _ => {}
                }
            }
            if open > closers.len() && std::mem::replace(&mut shared.opened, true) {
                let branch = tokens[conditional.start..].iter_mut();
                branch.filter(|token| !token.is_name() || token.is("__global__")).for_each(Token::silence);
            } else if open < closers.len() {
                closers.drain(..open);
                std::mem::replace(&mut shared.closers, closers).into_iter().for_each(|at| tokens[at].silence());
            }
        }
        Some(conditional)
    }
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

fn and(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(false) || right == Some(false) { Some(false) } else { left.and(right) }
}
