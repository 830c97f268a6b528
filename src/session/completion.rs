//! What an editor asks about the cursor: how might the entry go on, and what is this name?

use super::commands::COMMANDS;
use super::lexer::{self, Kind, Token};
use super::magics::CellMagic;
use super::words::{self, KEYWORDS};
use super::{Session, is_cuda};
use crate::base::DType;
use crate::script::glossary;
use rhai::Dynamic;
use std::path::Path;

/// Replacements for the text from `start` to the cursor.
pub struct Completions {
    pub start: usize,
    pub candidates: Vec<String>,
}

/// A call whose arguments are being typed.
struct OpenCall<'a> {
    /// The function or, for a launch, the kernel's variable with any fields: `all.add`.
    callee: &'a str,
    /// Counting a method's receiver as the first.
    argument: usize,
    /// Whether a map has been opened for this argument, and is the innermost bracket.
    is_in_map: bool,
}

impl Session {
    /// `before` is the entry up to the cursor.
    pub fn complete(&self, before: &str) -> Completions {
        let word_start = before.trim_end_matches(lexer::is_word_character).len();
        let (head, word) = before.split_at(word_start);
        let command_with_path = [":load ", ":save "].into_iter().find(|command| before.starts_with(command));
        let open_string = lexer::tokens(before).last().filter(|token| token.open && token.kind == Kind::Text);
        let receiver = head.strip_suffix('.').filter(|receiver| !receiver.ends_with('.'));
        let (start, mut candidates) = match (command_with_path, open_string) {
            (Some(command), _) => (command.len(), paths(&before[command.len()..])),
            _ if receiver.is_some_and(|receiver| words::is_index_variable(path_at_end(receiver))) => {
                (word_start, owned(["x", "y", "z"]))
            }
            _ if before.starts_with(":help ") || head.ends_with("help(\"") => {
                (word_start, [self.interpreter.function_names(), owned(glossary::names())].concat())
            }
            (_, Some(string)) if !is_cuda(string.text.trim_start_matches(['`', '"', '#'])) => {
                let start = string.start + string.text.find('"').map_or(string.text.len(), |quote| quote + 1);
                let wants_dtype = self.wants_dtype(&before[..string.start]);
                (start, if wants_dtype { owned(DType::ALL.map(DType::name)) } else { paths(&before[start..]) })
            }
            _ if head == ":" => (0, owned(COMMANDS.map(|(name, ..)| name))),
            _ if word.starts_with("__") || open_string.is_some() || self.ends_in_cuda(before) => {
                let code = open_string.map_or(head, |string| &before[(string.start + 1).min(word_start)..word_start]);
                (word_start, self.cuda_completions(code, word, receiver.is_some()))
            }
            _ if let Some(receiver) = receiver => (word_start, self.members(receiver)),
            _ if let Some(options) = self.options_at_end(head) => (word_start, options),
            _ if word.is_empty() && !before.is_empty() => (word_start, Vec::new()),
            _ => (word_start, self.global_names()),
        };
        candidates.retain(|candidate| candidate.starts_with(&before[start..]));
        candidates.sort_unstable();
        candidates.dedup();
        Completions { start, candidates }
    }

    /// Describes the name at the cursor, or else the function or kernel whose arguments are being typed.
    pub fn inspect(&self, entry: &str, cursor: usize) -> Option<String> {
        let tokens = lexer::code(entry);
        let before = &tokens[..tokens.partition_point(|token| token.start <= cursor)];
        let under_cursor = before.iter().rev().take_while(|token| token.end() >= cursor).find(|t| t.kind == Kind::Word);
        let is_in_cuda = self.ends_in_cuda(&entry[..cursor]);
        let describe = |path: &str| if is_in_cuda { glossary::help(path) } else { self.describe(path) };
        let named = under_cursor.map(|word| path_at_end(&entry[..word.end()]));
        named.and_then(describe).or_else(|| describe(open_call(&entry[..cursor])?.callee))
    }

    /// `path` is a name, or a variable with fields or a method.
    fn describe(&self, path: &str) -> Option<String> {
        let name = path.rsplit('.').next()?;
        if let Some(value) = self.value_at(path) {
            let signatures = self.interpreter.is_kernel(&value).then(|| self.printer().text(&value).ok());
            return Some(signatures.flatten().unwrap_or_else(|| format!("{path}: {}", self.summary(&value))));
        }
        let own = self.interpreter.script_functions().into_iter().find(|(own, _)| own == name);
        let own = own.map(|(name, parameters)| format!("fn {name}({})", parameters.join(", ")));
        own.or_else(|| self.package.context.catalog.help(path).ok())
    }

    /// Whether the cursor is within a declaration of C++.
    fn ends_in_cuda(&self, before: &str) -> bool {
        let marked = CellMagic::of(before).and_then(|magic| magic.cuda_in(before));
        (marked.is_some() || self.holds_cuda(before))
            && self.split_mixed(marked.as_deref().unwrap_or(before)).is_unfinished
    }

    /// CUDA's names, those of earlier entries, and those in `code`. After a dot, only the members that `code` has used.
    fn cuda_completions(&self, code: &str, word: &str, is_member: bool) -> Vec<String> {
        let tokens = lexer::code(code);
        if is_member {
            let members = tokens.windows(2).filter(|pair| pair[0].text == "." && pair[1].kind == Kind::Word);
            return owned(members.map(|pair| pair[1].text));
        }
        let written = tokens.iter().filter(|token| token.kind == Kind::Word).map(|token| token.text);
        let known = owned(words::cuda_names()).into_iter().chain(owned(written.chain(self.cuda.entries.names())));
        known.filter(|_| !word.is_empty()).collect()
    }

    /// The options of the call that `head` ends within, if a key of its map comes next.
    fn options_at_end(&self, head: &str) -> Option<Vec<String>> {
        let is_at_key = head.trim_end().ends_with(['{', ',']);
        let call = open_call(head).filter(|call| is_at_key && call.is_in_map && call.argument > 0)?;
        Some(owned(self.package.context.catalog.options(call.callee.rsplit('.').next()?)))
    }

    /// Whether a string after `head` names an element type.
    fn wants_dtype(&self, head: &str) -> bool {
        let is_argument = |call: OpenCall| {
            let function = call.callee.rsplit('.').next().unwrap_or_default();
            !call.is_in_map && self.package.context.catalog.takes_dtype(function, call.argument)
        };
        head.trim_end().ends_with("dtype:") || open_call(head).is_some_and(is_argument)
    }

    /// The value of a variable, or of a field within it.
    fn value_at(&self, path: &str) -> Option<Dynamic> {
        let mut names = path.split('.');
        let variable = self.interpreter.scope.get(names.next()?)?.flatten_clone();
        names.try_fold(variable, |map, key| map.as_map_ref().ok()?.get(key).map(Dynamic::flatten_clone))
    }

    fn global_names(&self) -> Vec<String> {
        let words = self.interpreter.variable_names().chain(KEYWORDS).map(String::from);
        words.chain(self.interpreter.function_names()).collect()
    }

    /// The fields, properties and methods of the expression that `receiver` ends with.
    fn members(&self, receiver: &str) -> Vec<String> {
        let catalog = &self.package.context.catalog;
        let as_members =
            |name: &str| Some(name.trim_start_matches('.').to_owned()).filter(|n| rhai::is_valid_identifier(n));
        match self.value_at(path_at_end(receiver)) {
            Some(map) if map.is_map() => map.cast::<rhai::Map>().keys().map(ToString::to_string).collect(),
            Some(own) if catalog.type_of(&own).is_some() => {
                catalog.members(own.type_id()).filter_map(as_members).collect()
            }
            _ => catalog.names().filter_map(as_members).chain(self.interpreter.function_names()).collect(),
        }
    }
}

/// The names and dots that `text` ends with.
fn path_at_end(text: &str) -> &str {
    &text[text.trim_end_matches(|c| lexer::is_word_character(c) || c == '.').len()..]
}

/// The innermost call that is open at the end of `text`. Between `<<<` and `>>>`, that is `launch`.
fn open_call(text: &str) -> Option<OpenCall<'_>> {
    let tokens = lexer::code(text);
    let ends_with = |end: usize, mark: &str| end >= 3 && tokens[end - 3..end].iter().all(|token| token.text == mark);
    let (mut depth, mut argument, mut innermost, mut is_past_sizes) = (0, 0, None::<&Token>, false);
    for (at, token) in tokens.iter().enumerate().rev() {
        depth -= token.nesting();
        is_past_sizes |= depth == 0 && (token.text == ";" || ends_with(at + 1, ">"));
        if depth == 0 && !is_past_sizes && ends_with(at + 1, "<") {
            return Some(OpenCall { callee: "launch", argument, is_in_map: false });
        }
        argument += usize::from(depth == 0 && token.text == ",");
        if depth >= 0 {
            continue;
        }
        let sizes = ends_with(at, ">").then(|| (0..at).rfind(|&end| ends_with(end, "<"))).flatten();
        let callee = path_at_end(text[..tokens[sizes.map_or(at, |end| end - 3)].start].trim_end());
        if token.text == "(" && !callee.is_empty() {
            let is_in_map = innermost.is_some_and(|open| open.text == "{" && text[..open.start].ends_with('#'));
            return Some(OpenCall { callee, argument: argument + usize::from(callee.contains('.')), is_in_map });
        }
        (depth, argument, innermost) = (0, 0, innermost.or(Some(token)));
    }
    None
}

fn owned<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    names.into_iter().map(String::from).collect()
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
