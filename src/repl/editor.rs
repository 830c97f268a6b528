//! The line editor: history, entries of several lines, completion and colour.

use super::highlight::highlight;
use crate::session::{Completeness, Ending, Session, terminal};
use anyhow::Result;
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, Cmd, ColorMode, CompletionType, Config, Context, Editor, KeyCode, KeyEvent, Modifiers};
use std::borrow::Cow;
use std::io::IsTerminal;
use std::path::PathBuf;

const PROMPT: &str = ">>> ";
const INDENT: &str = "    ";
const HISTORY_LENGTH: usize = 10_000;

pub fn run(session: &mut Session) -> Result<u8> {
    let console = session.workspace().environment().console.clone();
    let mut editor = Editor::<Assistant, FileHistory>::with_config(configuration()?)?;
    editor.set_helper(Some(Assistant(session)));
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let mut history = history_file();
    if let Some(path) = &history {
        let _absent_at_first = editor.load_history(path);
    }
    console.notice(format!("rhai-cuda {}. Type Rhai or paste CUDA C++; :help says more.", env!("CARGO_PKG_VERSION")));
    loop {
        let entry = match editor.readline(PROMPT) {
            Ok(entry) if entry.trim().is_empty() => continue,
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(0),
            Err(ReadlineError::Io(error)) if error.kind() == std::io::ErrorKind::InvalidData => {
                terminal::print_error("that input is not UTF-8");
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        editor.add_history_entry(entry.trim_end())?;
        if let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path)) {
            console.notice(format!("note: the history is not saved: {error}"));
            history = None;
        }
        let Assistant(session) = editor.helper_mut().expect("the helper was set above");
        if let Ending::Exit(status) = super::enter(session, &entry) {
            return Ok(status.unwrap_or(0));
        }
    }
}

fn configuration() -> Result<Config> {
    let stdout = std::io::stdout();
    Ok(Config::builder()
        .max_history_size(HISTORY_LENGTH)?
        .completion_type(CompletionType::List)
        .color_mode(if terminal::wants_colour(&stdout) { ColorMode::Enabled } else { ColorMode::Disabled })
        // With stdout in a file, the file gets the results and the terminal the typing.
        .behavior(if stdout.is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm })
        .build())
}

fn history_file() -> Option<PathBuf> {
    let folder = dirs::state_dir()?.join("rhai-cuda");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

/// Answers the editor's questions from the session.
struct Assistant<'a>(&'a mut Session);

impl rustyline::Helper for Assistant<'_> {}

impl rustyline::hint::Hinter for Assistant<'_> {
    type Hint = String;
}

impl Completer for Assistant<'_> {
    type Candidate = Pair;

    fn complete(&self, entry: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let pair = |text: String| Pair { display: text.clone(), replacement: text };
        let before = &entry[..cursor];
        if before.rsplit('\n').next().is_some_and(|line| line.trim().is_empty()) {
            return Ok((cursor, vec![pair(INDENT.into())]));
        }
        let completions = self.0.complete(before);
        Ok((completions.start, completions.candidates.into_iter().map(pair).collect()))
    }
}

impl Validator for Assistant<'_> {
    /// Three empty lines end an entry that can never be whole, so that its error shows.
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let entry = context.input();
        let goes_on = self.0.completeness(entry) == Completeness::Incomplete && !entry.ends_with("\n\n\n");
        Ok(if goes_on { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Highlighter for Assistant<'_> {
    fn highlight<'l>(&self, entry: &'l str, _cursor: usize) -> Cow<'l, str> {
        highlight(entry).into()
    }

    fn highlight_char(&self, _entry: &str, _cursor: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
