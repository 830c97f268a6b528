//! Reads the user's files as the compiler will, to learn what is in them. The compiler gets their own text, not
//! what is made here. Where only it can decide an `#if`, every branch is read.

mod branch;
mod condition;
mod include;
mod macros;

use super::lexer::{self, Lexer, Site, Token, text_at, tokenize};
use super::library::cutlass::Checkout;
use super::options::Options;
use super::source::{Source, SourceFile};
use super::words;
use super::{library, location::Location};
use crate::base::{Environment, Error, ErrorKind, Result, ScriptLine};
use branch::Conditional;
use macros::{MAX_TOKENS, Macros, check_tokens};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use include::is_system_folder;

pub const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Preprocessed {
    /// One for each time that a file is read, the main one first.
    pub files: Vec<File>,
    /// The files that the flags, or other entries, put before the main one.
    pub pre_included: Vec<usize>,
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
    /// The copy of CUTLASS that the source finds among the user's folders.
    pub cutlass: Option<Checkout>,
    /// Those of PyTorch that are included. Ours stand in for all of them.
    pub pytorch_headers: Vec<String>,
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
    /// Whether it is read only for what it declares, and its kernels are not wanted.
    pub is_context: bool,
    folder: PathBuf,
}

/// A file that is only shown in messages.
impl From<SourceFile> for File {
    fn from(original: SourceFile) -> Self {
        let text = original.text.clone();
        Self { original, path: None, text, directives: Vec::new(), is_context: false, folder: PathBuf::new() }
    }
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
            Source::Text { text, folder } => reader.add_text(text, folder.clone())?,
            Source::Entry { own, .. } => reader.add_excerpt(own)?,
        };
        options.pre_included().try_for_each(|name| reader.pre_include(name))?;
        if let Source::Entry { context, .. } = source {
            context.iter().try_for_each(|excerpt| reader.read_excerpt(excerpt))?;
        }
        reader.read(main)?;
        Ok(Self { macro_bodies: reader.macros.bodies, ..reader.result })
    }

    pub fn location(&self, site: Site) -> Location {
        Location::of_byte(site.file, &self.files[site.file].text, site.start)
    }

    /// `line 3` for a text, or as `cell [2], line 3` or `a.cu:3`.
    pub fn line_of(&self, location: Location) -> ScriptLine {
        let name = self.files[location.file].original.display_name.as_deref();
        ScriptLine { source: name.map(Into::into), line: location.line as u32 }
    }

    pub fn point_at(&self, error: Error, site: Site) -> Error {
        error.snippet(self.location(site).snippet(&self.files[site.file].original, "^"))
    }
}

struct Reader<'a> {
    options: &'a Options,
    environment: &'a Environment,
    result: Preprocessed,
    macros: Macros,
    conditionals: Vec<Conditional>,
    progress: Progress,
}

/// What is known of the files that were read so far.
#[derive(Default)]
struct Progress {
    /// Those to be read only once, by their canonical path: their number, and the macro that guards them.
    guarded: FxHashMap<PathBuf, (usize, Option<String>)>,
    names_in_use: FxHashSet<String>,
    include_depth: usize,
    bytes: usize,
    tokens: usize,
    includes_float_limits: bool,
    /// The include folders that are searched, worked out on first need.
    folders: Option<Vec<PathBuf>>,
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
        Self { options, environment, result, macros, conditionals: Vec::new(), progress: Progress::default() }
    }

    fn warn(&mut self, warning: Error, site: Site) {
        if self.result.warnings.len() < MAX_WARNINGS {
            self.result.warnings.push(self.result.point_at(warning, site));
        }
    }

    fn read(&mut self, file: usize) -> Result<()> {
        let lexer = Lexer::new(self.result.files[file].text.clone(), file);
        let tokens: Vec<_> = lexer.take(MAX_TOKENS + 1 - self.progress.tokens).collect();
        self.progress.tokens += tokens.len();
        check_tokens(self.progress.tokens)?;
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

    fn define(&mut self, line: &[Token], is_certain: bool) {
        let name = &*line[0];
        let given = self.options.define.iter().rfind(|(given, _)| given == name).filter(|_| is_certain);
        if let Some((_, value)) = given.filter(|(_, value)| *value != lexer::spell(&line[1..])) {
            let warning = Error::new(ErrorKind::Compile, format!("the source overrides the define {name} = {value}"));
            let advice = format!("to let the define take effect, put this line between `#ifndef {name}` and `#endif`");
            self.warn(warning.note(advice), line[0].site);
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
