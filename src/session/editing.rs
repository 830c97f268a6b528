//! What an editor asks while an entry is typed: is it whole, how might it go on, and what is this name?

use super::commands::COMMANDS;
use super::lexer::{self, Kind, Token};
use super::{Session, magics};
use rhai::{Dynamic, ParseErrorType};
use std::path::Path;

pub const KEYWORDS: [&str; 23] = [
    "let", "const", "fn", "if", "else", "switch", "for", "in", "while", "loop", "do", "until", "break", "continue",
    "return", "throw", "try", "catch", "import", "export", "as", "true", "false",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Complete,
    /// More lines must follow.
    Incomplete,
    /// No more lines can mend it.
    Invalid,
}

/// Replacements for the text from `start` to the cursor.
pub struct Completions {
    pub start: usize,
    pub candidates: Vec<String>,
}

impl Session {
    pub fn completeness(&self, entry: &str) -> Completeness {
        let tokens: Vec<Token> = lexer::tokens(entry).collect();
        let Some(last) = tokens.last().filter(|_| !entry.trim_start().starts_with(':')) else {
            return Completeness::Complete;
        };
        let ends_in_long_text =
            last.open && (!last.text.starts_with(['"', '\'']) || last.text.trim_end().ends_with('\\'));
        if ends_in_long_text {
            return Completeness::Incomplete;
        }
        let marked = magics::take_cuda_magic(entry).map(|(_, code)| code);
        if marked.is_none() && !self.holds_cuda(entry) {
            return self.rhai_completeness(entry);
        }
        let mixed = self.split_mixed(marked.as_deref().unwrap_or(entry));
        if mixed.is_unfinished { Completeness::Incomplete } else { self.rhai_completeness(&mixed.rhai) }
    }

    fn rhai_completeness(&self, entry: &str) -> Completeness {
        let Err(error) = self.interpreter.engine.compile(super::sources::normalize(entry)) else {
            return Completeness::Complete;
        };
        let wants_more = match error.err_type() {
            ParseErrorType::MissingToken(token, _) if token == ";" => false,
            ParseErrorType::BadInput(_) => false,
            _ => is_at_end(entry, error.position()),
        };
        if wants_more || clearly_goes_on(&lexer::code(entry)) {
            Completeness::Incomplete
        } else {
            Completeness::Invalid
        }
    }

    /// `before` is the entry up to the cursor.
    pub fn complete(&self, before: &str) -> Completions {
        let word_start = before.trim_end_matches(lexer::is_word_character).len();
        let (head, word) = before.split_at(word_start);
        let command_with_path = [":load ", ":save "].into_iter().find(|command| before.starts_with(command));
        let open_string = lexer::tokens(before).last().filter(|token| token.open && token.kind == Kind::Text);
        let (start, mut candidates) = match (command_with_path, open_string) {
            (Some(command), _) => (command.len(), paths(&before[command.len()..])),
            (_, Some(string)) if !before[..string.start].ends_with("help(") => {
                let start = string.start + string.text.find('"').map_or(string.text.len(), |quote| quote + 1);
                (start, paths(&before[start..]))
            }
            _ if head == ":" => (0, COMMANDS.iter().map(|(name, ..)| name.to_string()).collect()),
            _ if head.ends_with('.') && !head.ends_with("..") => (word_start, self.members(&head[..word_start - 1])),
            _ if word.is_empty() && !before.is_empty() => (word_start, Vec::new()),
            _ => (word_start, self.global_names()),
        };
        candidates.retain(|candidate| candidate.starts_with(&before[start..]));
        candidates.sort_unstable();
        candidates.dedup();
        Completions { start, candidates }
    }

    /// Describes the variable or function at the cursor, or else the function whose arguments are being typed.
    pub fn inspect(&self, entry: &str, cursor: usize) -> Option<String> {
        let tokens = lexer::code(entry);
        let before = &tokens[..tokens.partition_point(|token| token.start <= cursor)];
        let under_cursor = before.iter().rev().take_while(|token| token.end() >= cursor).find(|t| t.kind == Kind::Word);
        let mut depth = 0;
        let called = before.windows(2).rev().filter(|pair| pair[1].start < cursor).find(|pair| {
            depth += pair[1].nesting();
            depth > 0 && pair[1].text == "("
        });
        let describe = |name: &Token| {
            let variable = self.interpreter.scope.get(name.text);
            let summary = variable.map(|value| format!("{}: {}", name.text, self.summary(value)));
            let own = self.interpreter.script_functions().into_iter().find(|(own, _)| own == name.text);
            let own = own.map(|(name, parameters)| format!("fn {name}({})", parameters.join(", ")));
            summary.or(own).or_else(|| self.package.context.catalog.help(name.text).ok())
        };
        under_cursor.and_then(describe).or_else(|| describe(&called?[0]))
    }

    fn global_names(&self) -> Vec<String> {
        let words = self.interpreter.variable_names().chain(KEYWORDS).map(String::from);
        words.chain(self.interpreter.function_names()).collect()
    }

    /// The fields, properties and methods of the expression that `receiver` ends with.
    fn members(&self, receiver: &str) -> Vec<String> {
        let catalog = &self.package.context.catalog;
        let path = &receiver[receiver.trim_end_matches(|c| lexer::is_word_character(c) || c == '.').len()..];
        let mut names = path.split('.');
        let variable = names.next().and_then(|name| self.interpreter.scope.get(name)).cloned();
        let field = |map: Dynamic, key: &str| map.as_map_ref().ok()?.get(key).cloned();
        let as_members =
            |name: &str| Some(name.trim_start_matches('.').to_owned()).filter(|n| rhai::is_valid_identifier(n));
        match variable.and_then(|variable| names.try_fold(variable, field)) {
            Some(map) if map.is_map() => map.cast::<rhai::Map>().keys().map(ToString::to_string).collect(),
            Some(own) if catalog.type_of(&own).is_some() => {
                catalog.members(own.type_id()).filter_map(as_members).collect()
            }
            _ => catalog.names().filter_map(as_members).chain(self.interpreter.function_names()).collect(),
        }
    }
}

/// A mistake within a block, or before a trailing comma, still takes the lines that follow, or each would run alone.
fn clearly_goes_on(tokens: &[Token]) -> bool {
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let closes =
            |opener: usize| ["()", "[]", "{}"].contains(&format!("{}{}", tokens[opener].text, token.text).as_str());
        match token.nesting() {
            1 => open.push(index),
            -1 if !open.pop().is_some_and(closes) => return false,
            _ => {}
        }
    }
    let is_block = |at: &usize| tokens[*at].text == "{" && tokens[..*at].last().is_none_or(|before| before.text != "#");
    let awaits_item = !open.is_empty() && tokens.last().is_some_and(|last| last.text == "," || last.nesting() > 0);
    (open.iter().any(is_block) || awaits_item) && !has_broken_string(tokens)
}

fn has_broken_string(tokens: &[Token]) -> bool {
    let is_broken = |text: &str| text.len() == 1 || !text.ends_with(&text[..1]);
    tokens.iter().any(|token| token.text.starts_with(['"', '\'']) && is_broken(token.text))
}

/// Whether no code follows `position`.
fn is_at_end(entry: &str, position: rhai::Position) -> bool {
    let (Some(line), Some(column)) = (position.line(), position.position()) else { return true };
    let mut lines = entry.split_inclusive('\n').skip(line - 1);
    let rest: String = lines.next().unwrap_or("").chars().skip(column - 1).chain(lines.flat_map(str::chars)).collect();
    lexer::code(&rest).is_empty()
}

/// The files and folders that `typed` may be the start of.
fn paths(typed: &str) -> Vec<String> {
    let (folder, prefix) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = std::fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let spell = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.') || !prefix.is_empty())?;
        Some(format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    };
    entries.filter_map(spell).collect()
}
