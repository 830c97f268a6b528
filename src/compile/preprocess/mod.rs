//! Reads the user's files as the compiler will, to learn what is in them. The compiler gets their own text, not
//! what is made here. Where only it can decide an `#if`, every branch is read.

mod condition;
mod include;
mod macros;

use super::blank::words;
use super::lexer::{self, Site, Token, text_at, tokenize};
use super::program::SourceFile;
use super::source::{self, MAX_SOURCE_BYTES, Options, Source};
use super::{library, place::Place};
use crate::base::{Environment, Error, ErrorKind, Result, text::byte_size};
use macros::Macros;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Default)]
pub struct Preprocessed {
    /// One for each time that a file is read, the main one first.
    pub files: Vec<File>,
    /// The code of all the files, with macros expanded.
    pub tokens: Vec<Token>,
    /// The bodies of all the definitions of each macro.
    pub macro_bodies: FxHashMap<String, Vec<Token>>,
    /// The names that `#if` and its kin ask about.
    pub tested: Vec<Token>,
    /// The CUDA headers that are included, and whether that is certain.
    pub libraries: Vec<(String, bool)>,
    /// The definitions that configure those headers.
    pub settings: Vec<String>,
    pub disables_assert: bool,
    /// Includes that were not found, which is no matter unless a kernel needs them.
    pub missing: Vec<String>,
    /// Where files were looked for in vain.
    pub absent: Vec<PathBuf>,
    pub warnings: Vec<Error>,
}

pub struct File {
    pub original: SourceFile,
    pub path: Option<PathBuf>,
    /// What the tokens' sites refer to: the original with plain spaces.
    pub text: Arc<str>,
    pub directives: Vec<Directive>,
    folder: PathBuf,
}

pub struct Directive {
    pub bytes: Range<usize>,
    /// How many tokens come before it.
    pub position: usize,
    pub action: Action,
}

/// What the compiler gets for a directive.
pub enum Action {
    Keep,
    Replace(String),
    /// It belongs to the code around it, as `#pragma unroll` does.
    KeepWithinCode,
    /// An `#error`, which is no matter in a header that no kernel needs.
    KeepIfFileIsUsed,
    /// Includes one of the CUDA headers under an undecided condition.
    Library(String),
}

impl Preprocessed {
    pub fn new(source: &Source, options: &Options, environment: &Environment) -> Result<Self> {
        let mut reader = Reader::new(options, environment);
        let main = match source {
            Source::File(path) => environment.allow_file(path).and_then(|()| reader.open(path))?,
            Source::Text { text, .. } if text.len() > MAX_SOURCE_BYTES => {
                crate::fail!(Compile, "the source is over the limit of {}", byte_size(MAX_SOURCE_BYTES as u64))
            }
            Source::Text { text, folder } => reader.add(source::with_plain_line_ends(text), None, folder.clone()),
        };
        reader.read(main)?;
        Ok(Self { macro_bodies: reader.macros.bodies, ..reader.result })
    }

    pub fn place(&self, site: Site) -> Place {
        Place::of_byte(site.file, &self.files[site.file].text, site.start)
    }

    pub fn point_at(&self, error: Error, site: Site) -> Error {
        error.snippet(self.place(site).snippet(&self.files[site.file].original, "^"))
    }
}

/// An `#if` that has not ended yet.
struct Conditional {
    /// Whether the present branch is compiled.
    is_live: Option<bool>,
    /// Whether this or an earlier branch is.
    is_settled: Option<bool>,
    /// How many tokens come before the present branch.
    start: usize,
    /// Whether an earlier branch opened or closed a brace that the code around it shares.
    shares_braces: bool,
}

struct Reader<'a> {
    options: &'a Options,
    environment: &'a Environment,
    result: Preprocessed,
    macros: Macros,
    conditionals: Vec<Conditional>,
    /// The files to be read only once, by their canonical path: their number, and the macro that guards them.
    guarded: FxHashMap<PathBuf, (usize, Option<String>)>,
    names_in_use: FxHashSet<String>,
    include_depth: usize,
    includes_float_limits: bool,
    /// The last of the user's own headers that was not found, until a warning has named it.
    missing_own_header: Option<String>,
}

impl<'a> Reader<'a> {
    fn new(options: &'a Options, environment: &'a Environment) -> Self {
        let mut macros = Macros::default();
        options.define.iter().for_each(|(name, value)| macros.define(&tokenize(&format!("{name} {value}")), true));
        if let Some(date) = options.standard().and_then(library::standard_date) {
            macros.define(&tokenize(&format!("__cplusplus {date}")), true);
        }
        let result = Preprocessed { disables_assert: macros.has("NDEBUG"), ..Preprocessed::default() };
        let (conditionals, guarded, names_in_use, include_depth, includes_float_limits, missing_own_header) =
            Default::default();
        Self {
            options,
            environment,
            result,
            macros,
            conditionals,
            guarded,
            names_in_use,
            include_depth,
            includes_float_limits,
            missing_own_header,
        }
    }

    fn read(&mut self, file: usize) -> Result<()> {
        let tokens = lexer::tokenize_file(&self.result.files[file].text, file);
        let is_directive = |token: &Token| token.indent.is_some() && token.is("#");
        self.note_guard(file, &tokens);
        let outer_conditionals = self.conditionals.len();
        let mut rest = &tokens[..];
        while let Some(first) = rest.first() {
            self.environment.interrupt.check()?;
            let ends_run = |token: &Token| is_directive(token) || (is_directive(first) && token.indent.is_some());
            let (run, after) = rest.split_at(rest[1..].iter().position(ends_run).map_or(rest.len(), |at| at + 1));
            if is_directive(first) {
                let position = self.result.tokens.len();
                let action = self.directive(run, after, outer_conditionals)?;
                let bytes = first.site.start..run[run.len() - 1].site.end;
                self.result.files[file].directives.push(Directive { bytes, position, action });
            } else if self.is_live() != Some(false) {
                self.result.tokens.extend(self.macros.expand(run)?);
            }
            rest = after;
        }
        self.conditionals.truncate(outer_conditionals);
        Ok(())
    }

    fn is_live(&self) -> Option<bool> {
        self.conditionals.last().map_or(Some(true), |innermost| innermost.is_live)
    }

    fn directive(&mut self, line: &[Token], after: &[Token], outer_conditionals: usize) -> Result<Action> {
        let (name, operands) = (text_at(line, 1), line.get(2..).unwrap_or_default());
        let is_certain = self.is_live() == Some(true);
        match name {
            "elif" | "else" | "endif" if self.conditionals.len() == outer_conditionals => {
                return Ok(Action::KeepWithinCode);
            }
            "if" | "ifdef" | "ifndef" | "elif" | "else" => return self.begin_branch(name, operands, after),
            "endif" => drop(self.end_branch()),
            // A `#line` would make messages name lines that are not the file's.
            "line" => return Ok(Action::Replace(String::new())),
            "include" | "include_next" | "import" => return self.include(operands),
            _ if self.is_live() == Some(false) => {}
            "define" if operands.first().is_some_and(Token::is_name) => self.define(operands, is_certain),
            "undef" => self.macros.undefine(text_at(operands, 0), is_certain),
            "pragma" => return Ok(self.pragma(operands)),
            "error" | "warning" => return Ok(Action::KeepIfFileIsUsed),
            _ => return Ok(Action::KeepWithinCode),
        }
        Ok(Action::Keep)
    }

    fn begin_branch(&mut self, directive: &str, operands: &[Token], after: &[Token]) -> Result<Action> {
        let earlier = if directive.starts_with("el") { self.end_branch() } else { None };
        let (is_settled, shares_braces) = earlier.map_or((Some(false), false), |it| (it.is_settled, it.shares_braces));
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
            shares_braces,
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
            let is_own_limit = (name.starts_with("FLT_") || name.starts_with("DBL_")) && !self.includes_float_limits;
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

    /// Where each branch begins the same function or loop, only the first one's braces count.
    fn end_branch(&mut self) -> Option<Conditional> {
        let mut conditional = self.conditionals.pop()?;
        if conditional.is_live.is_none() {
            let mut branch = self.result.tokens.split_off(conditional.start);
            let count = |brace| branch.iter().filter(|token| token.is(brace)).count();
            if count("{") != count("}") && std::mem::replace(&mut conditional.shares_braces, true) {
                branch.iter_mut().filter(|token| !token.is_name() || token.is("__global__")).for_each(Token::silence);
            }
            self.result.tokens.extend(branch);
        }
        Some(conditional)
    }

    fn define(&mut self, line: &[Token], is_certain: bool) {
        let name = &*line[0];
        let given = self.options.define.iter().rfind(|(given, _)| given == name).filter(|_| is_certain);
        if let Some((_, value)) = given.filter(|(_, value)| *value != lexer::spell(&line[1..])) {
            let warning = Error::new(ErrorKind::Compile, format!("the source overrides the define {name} = {value}"));
            let advice = format!("to let the define take effect, put this line between `#ifndef {name}` and `#endif`");
            self.result.warnings.push(self.result.point_at(warning.note(advice), line[0].site));
        }
        if is_certain && library::is_setting(name) {
            self.result.settings.push(lexer::spell(line));
        }
        // Headers define keywords away for old compilers, and guessing that this one is such would lose them.
        if is_certain || !words::can_begin_declaration(name) {
            self.macros.define(line, is_certain);
        }
    }

    fn pragma(&mut self, operands: &[Token]) -> Action {
        match text_at(operands, 0) {
            "once" => self.read_only_once(operands[0].site.file, None),
            "pop_macro" => self.macros.set_certain(text_at(operands, 2).trim_matches('"'), false),
            "pack" | "push_macro" => {}
            "GCC" | "clang" | "warning" | "comment" | "region" | "endregion" => return Action::Replace(String::new()),
            name if name.contains("diag") => {}
            _ => return Action::KeepWithinCode,
        }
        Action::Keep
    }
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

fn and(left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(false) || right == Some(false) { Some(false) } else { left.and(right) }
}
