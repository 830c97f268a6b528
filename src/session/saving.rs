//! `:save`: noting as much of each entry as ran, writing the file, and running it again.

use super::history::{self, Repeat, SavedEntry};
use super::interpreter::Reached;
use super::lexer::{self, Kind, Token};
use super::sources::read_script;
use super::{Ending, Session, Typed};
use crate::array::files::disk::DataFile;
use crate::base::text::{count, listing};
use crate::base::{ErrorKind, Result};
use crate::cpp::entries::Author;
use rhai::{Dynamic, Position};
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

const CPP_EXTENSIONS: [&str; 10] = ["cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx"];

/// Added to twice the time that a stopped entry had.
const SPARE_TIME: Duration = Duration::from_secs(5);

pub fn repeat_of(ending: &Ending, elapsed: Duration) -> Repeat {
    let is_repeatable = |kind: &str| {
        ![ErrorKind::Interrupted, ErrorKind::Timeout, ErrorKind::OutOfMemory].iter().any(|it| it.name() == kind)
    };
    match ending {
        Ending::Done(_) => Repeat::Succeeds,
        Ending::Failed(failure) if is_repeatable(&failure.kind) => Repeat::Fails,
        _ => Repeat::Within(2 * elapsed + SPARE_TIME),
    }
}

impl Session {
    /// Notes a `%` or `!` line.
    pub(super) fn remember_whole(&mut self, line: &str, ending: &Ending, elapsed: Duration) {
        if line.trim_start().starts_with(['%', '!']) {
            self.history.add(line, &Author::Prompt, repeat_of(ending, elapsed));
        }
    }

    /// Notes an entry of Rhai, or the statements of it that ran.
    pub(super) fn remember(&mut self, name: &str, code: &str, ending: &Ending, elapsed: Duration) {
        let repeat = repeat_of(ending, elapsed);
        let (statement, misses_name) = match self.interpreter.reached {
            Reached::Nothing => return,
            Reached::End => return self.history.add_rhai(code, repeat),
            Reached::Statement { index, position, misses_name } => (self.statement(code, index, position), misses_name),
        };
        let tokens = lexer::code(&code[statement.clone()]);
        // A mistyped name in a plain statement has changed nothing.
        let is_plain = tokens.iter().filter(|it| it.text == "(").count() <= 1 && tokens.iter().all(|it| it.text != "{");
        let (end, repeat) = match repeat {
            Repeat::Fails if misses_name && is_plain => (statement.start, Repeat::Succeeds),
            Repeat::Fails => (statement.end, repeat),
            _ => (statement.start, repeat),
        };
        // Functions are defined before any statement runs.
        let later: String = functions(&code[end..]).map(|function| format!("\n{function}")).collect();
        self.history.add_rhai(&format!("{}{later}", &code[..end]), repeat);
        if matches!(repeat, Repeat::Within(_)) {
            self.remember_values(name, &tokens);
        }
    }

    /// A statement that was stopped cannot be run to the same point again, so the numbers that it names are written down.
    fn remember_values(&mut self, name: &str, statement: &[Token]) {
        let named: BTreeSet<_> = statement.iter().filter(|it| it.kind == Kind::Word).map(|it| it.text).collect();
        let (mut assignments, mut others) = (String::new(), Vec::new());
        for variable in named {
            let value = self.interpreter.scope.get(variable).filter(|value| !value.is_read_only());
            match value.map(Dynamic::flatten_clone) {
                Some(value) if value.is_int() || value.is_bool() => assignments += &format!("{variable} = {value};\n"),
                Some(value) if let Some(number) = value.as_float().ok().filter(|it| it.is_finite()) => {
                    assignments += &format!("{variable} = {number:?};\n");
                }
                Some(value) if !self.interpreter.is_kernel(&value) => others.push(variable),
                _ => {}
            }
        }
        self.history.add_rhai(&assignments, Repeat::Succeeds);
        if !others.is_empty() {
            self.history.gaps.push(format!("{name} was stopped, and what it did to {} is not saved", listing(&others)));
        }
    }

    /// The bytes of the statement with this index, which has `position` somewhere in it.
    fn statement(&self, code: &str, index: usize, position: Position) -> Range<usize> {
        let line_start: usize = code.split_inclusive('\n').take(position.line().unwrap_or(1) - 1).map(str::len).sum();
        let column = code[line_start..].char_indices().nth(position.position().unwrap_or(1) - 1);
        let inside = line_start + column.map_or(0, |(byte, _)| byte);
        let mut depth = 0;
        let may_end = |token: &Token| {
            depth += token.nesting();
            depth == 0 && matches!(token.text, ";" | "}")
        };
        let ends: Vec<_> = lexer::code(code).into_iter().filter(may_end).map(|token| token.end()).collect();
        let statements = |code: &str| self.interpreter.engine.compile(code).ok().map(|ast| ast.statements().len());
        let divides =
            |end: usize, before: usize| statements(&code[..end]) == Some(before) && statements(&code[end..]).is_some();
        let (earlier, later) = ends.split_at(ends.partition_point(|&end| end <= inside));
        let start = earlier.iter().copied().rfind(|&end| divides(end, index)).unwrap_or(0);
        start..later.iter().copied().find(|&end| divides(end, index + 1)).unwrap_or(code.len())
    }

    pub(super) fn save(&self, path: &Path) -> Result<String> {
        let file = DataFile::to_write(self.workspace().environment(), path)?;
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let extension = target.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let holds_other = || {
            let has_content = target.metadata().is_ok_and(|old| old.is_file() && old.len() > 0);
            has_content && extension != "rhai" && !read_script(&target).is_ok_and(|old| history::read(&old).is_some())
        };
        let reason = match CPP_EXTENSIONS.contains(&&*extension) {
            true => Some("that is the name of a C++ file, and a session is saved as a script"),
            false => holds_other().then_some("it holds something other than a script"),
        };
        if let Some(reason) = reason {
            return Err(file.error(reason).note(format!("write :save {}", path.with_extension("rhai").display())));
        }
        let text = self.history.to_file();
        file.write(text.as_bytes())?;
        self.history
            .gaps
            .iter()
            .for_each(|gap| self.workspace().environment().console.notice(format!("warning: {gap}")));
        Ok(format!("saved {} to {}", count(text.lines().count() as u64, "line"), path.display()))
    }

    /// Runs the entries of the saved session `file`, whose path is `name`.
    pub(super) fn replay(&mut self, name: &str, file: &str, entries: Vec<(usize, SavedEntry)>) -> Ending {
        for (lines_before, SavedEntry { code, author, repeat }) in entries {
            let (code, timeout) = ("\n".repeat(lines_before) + code.trim_end(), self.timeout);
            if let Repeat::Within(limit) = repeat {
                self.timeout = Some(timeout.map_or(limit, |timeout| timeout.min(limit)));
            }
            let ending = self.run_typed(Typed { name, shown: file, code: &code, author: &author });
            self.timeout = timeout;
            match (ending, repeat) {
                (Ending::Done(_), _) => {}
                (Ending::Failed(failure), Repeat::Fails) if !failure.is_stop() => {}
                (Ending::Failed(failure), Repeat::Within(_)) if !failure.is_interrupt() => {
                    self.workspace().environment().console.notice(format!("warning: {}", failure.report));
                }
                (ending, _) => return ending,
            }
        }
        Ending::Done(None)
    }
}

/// The text of each `fn`.
fn functions(code: &str) -> impl Iterator<Item = &str> {
    let tokens = lexer::code(code);
    (0..tokens.len()).filter_map(move |at| {
        let [keyword, _, open, rest @ ..] = &tokens[at..] else { return None };
        let mut depth = 1;
        let ends_body = |token: &&Token| {
            depth += token.nesting();
            depth == 0 && token.text == "}"
        };
        let rest = ((keyword.text, open.text) == ("fn", "(")).then_some(rest)?;
        Some(&code[keyword.start..rest.iter().find(ends_body)?.end()])
    })
}
