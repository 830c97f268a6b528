//! Telling an entry's CUDA C++ from its Rhai.

use super::Session;
use super::lexer::{self, Kind, Token};
use crate::cpp::outline::extents;
use crate::cpp::source::blank;
use std::ops::Range;

const QUALIFIERS: [&str; 13] = [
    "__global__",
    "__device__",
    "__host__",
    "__constant__",
    "__managed__",
    "__forceinline__",
    "C10_DEVICE",
    "C10_HOST_DEVICE",
    "CUTE_DEVICE",
    "CUTE_HOST_DEVICE",
    "CUTLASS_DEVICE",
    "CUTLASS_HOST_DEVICE",
    "CUTLASS_GLOBAL",
];
const OPENING_WORDS: [&str; 12] = [
    "template",
    "extern",
    "struct",
    "class",
    "union",
    "enum",
    "typedef",
    "using",
    "namespace",
    "constexpr",
    "static",
    "inline",
];
const RESULT_TYPES: [&str; 10] =
    ["void", "int", "bool", "float", "double", "char", "long", "unsigned", "size_t", "cudaError_t"];
const DIRECTIVES: [&str; 8] = ["include", "define", "undef", "pragma", "if", "ifdef", "ifndef", "endif"];

/// An entry in two copies, each with spaces in place of the other language.
pub struct Mixed {
    pub cuda: String,
    pub rhai: String,
    /// Whether the entry ends in the middle of a C++ declaration.
    pub is_unfinished: bool,
}

/// Whether an entry holds CUDA C++.
pub fn is_cuda(text: &str) -> bool {
    let tokens = lexer::code(text);
    tokens.iter().any(|token| QUALIFIERS.contains(&token.text)) || opens_as_cpp(&tokens)
}

fn opens_as_cpp(tokens: &[Token]) -> bool {
    let is_name = |token: &Token| token.kind == Kind::Word;
    match tokens {
        [hash, directive, ..] if hash.text == "#" => DIRECTIVES.contains(&directive.text),
        [first, second, ..] if OPENING_WORDS.contains(&first.text) => {
            second.kind != Kind::Symbol || (first.text, second.text) == ("template", "<")
        }
        [first, kind, name, ..] if first.text == "const" => is_name(kind) && is_name(name),
        [first, ..] if RESULT_TYPES.contains(&first.text) => {
            let result = tokens.iter().take_while(|token| RESULT_TYPES.contains(&token.text) || token.text == "*");
            matches!(&tokens[result.count()..], [name, open, ..] if is_name(name) && open.text == "(")
        }
        _ => false,
    }
}

/// Whether the tokens begin with what only Rhai has outside a function. Sentences begin with these words too.
fn opens_as_rhai(tokens: &[Token]) -> bool {
    let words: Vec<_> = tokens.iter().take(4).map(|token| token.text).collect();
    let has_block = || tokens.iter().take_while(|token| token.text != ".").take(64).any(|token| token.text == "{");
    match words[..] {
        ["let" | "const", _, "=" | ";", ..] | ["fn", _, "(", ..] | ["private", "fn", ..] | ["print", "(", ..] => true,
        ["for", _, "in", ..] | ["for", "(", ..] | ["loop" | "try" | "do", "{", ..] => true,
        ["import" | "throw", ..] => tokens.get(1).is_some_and(|next| next.kind == Kind::Text),
        ["if" | "while" | "switch", ..] => has_block(),
        [_, "<", "<", "<"] => tokens[0].kind == Kind::Word,
        _ => false,
    }
}

/// The tokens that begin a line or follow a statement, outside all brackets.
fn statement_starts<'a>(text: &'a str, tokens: &'a [Token]) -> impl Iterator<Item = usize> + 'a {
    let mut depth = 0;
    (1..tokens.len()).filter(move |&at| {
        let before = &tokens[at - 1];
        depth += before.nesting();
        depth <= 0 && (matches!(before.text, ";" | "}") || text[before.end()..tokens[at].start].contains('\n'))
    })
}

/// How far the Rhai that `text` begins with goes.
fn rhai_length(text: &str) -> usize {
    let tokens = lexer::code(text);
    let is_cpp = |&at: &usize| {
        let mut head = tokens[at..].iter().take_while(|token| token.kind == Kind::Word && token.text != "let").take(4);
        head.any(|token| QUALIFIERS.contains(&token.text)) || opens_as_cpp(&tokens[at..])
    };
    statement_starts(text, &tokens).find(is_cpp).map_or(text.len(), |at| tokens[at].start)
}

impl Session {
    /// As [`is_cuda`], and also for the use of an earlier entry's macro: `MAKE_KERNEL(add);`.
    pub(super) fn holds_cuda(&self, text: &str) -> bool {
        let mut tokens = lexer::tokens(text).filter(|token| token.kind != Kind::Comment).map(|token| token.text);
        let called = tokens.next().filter(|name| is_in_capitals(name) && tokens.next() == Some("("));
        is_cuda(text) || called.is_some_and(|name| self.cuda.entries.has_macro(name))
    }

    pub(super) fn split_mixed(&self, text: &str) -> Mixed {
        let mut mixed = Mixed { cuda: text.into(), rhai: text.into(), is_unfinished: false };
        let (mut start, mut is_rhai) = (0, self.begins_with_rhai(text));
        while start < text.len() {
            let rest = &text[start..];
            let length;
            (length, mixed.is_unfinished) = if is_rhai { (rhai_length(rest), false) } else { self.cuda_length(rest) };
            blank(if is_rhai { &mut mixed.cuda } else { &mut mixed.rhai }, start..start + length);
            (start, is_rhai) = (start + length, !is_rhai);
        }
        mixed
    }

    /// A title or a file's name above the code would pass for an expression, but has no semicolon.
    fn begins_with_rhai(&self, text: &str) -> bool {
        let (tokens, first) = (lexer::code(text), &text[..rhai_length(text)]);
        let is_statement = || lexer::code(first).last().is_some_and(|last| last.text == ";") && self.parses(first);
        opens_as_rhai(&tokens) || (self.may_be_rhai(first, text) && is_statement())
    }

    /// How far the C++ that `text` begins with goes, and whether it ends the text unfinished.
    fn cuda_length(&self, text: &str) -> (usize, bool) {
        let (extents, tokens) = (extents(text), lexer::code(text));
        let is_program = tokens.windows(2).any(|pair| (pair[0].text, pair[1].text) == ("main", "("));
        let first_end = extents.first().map_or(0, |first| first.bytes.end);
        // A garbled program has statements outside its functions, but hardly any after its last `return`.
        let last_return = tokens.iter().rfind(|token| is_program && token.text == "return").map_or(0, |it| it.start);
        let is_certain = |own: &[Token]| {
            let is_launch = own.get(1).is_some_and(|next| next.text == "<") && own[0].start > last_return;
            let uses_variable =
                own.get(1).is_some_and(|next| next.start == own[0].end() && matches!(next.text, "[" | "."))
                    && self.interpreter.scope.contains(own[0].text);
            (opens_as_rhai(own) && (is_launch || matches!(own[0].text, "let" | "fn" | "print")))
                || (uses_variable && !is_program && own[0].start >= first_end)
        };
        let begins_rhai = |bytes: &&Range<usize>| {
            let (rest, own) = (&text[bytes.start..], &tokens[tokens.partition_point(|it| it.start < bytes.start)..]);
            let is_likely = || {
                let run = &rest[..rhai_length(rest)];
                // A file's name may stand between two parts of a program, and its output or a question after it.
                let is_title = run.len() < rest.len() && !run.contains([';', '(']);
                !is_title && (!is_program || (bytes.start > last_return && self.parses(run)))
            };
            let may_be = || opens_as_rhai(own) || self.may_be_rhai(&text[(*bytes).clone()], text);
            bytes.start >= first_end && (is_certain(own) || (may_be() && is_likely()))
        };
        let after_declaration = extents.iter().map(|extent| &extent.bytes).find(begins_rhai).map(|bytes| bytes.start);
        // Prose, or a declaration that lacks its semicolon, must not swallow the line after it.
        let own_line = statement_starts(text, &tokens).find(|&at| is_certain(&tokens[at..])).map(|at| tokens[at].start);
        match after_declaration.into_iter().chain(own_line).min() {
            Some(length) => (length, false),
            None => (text.len(), extents.last().is_none_or(|last| !last.is_finished)),
        }
    }

    /// Whether a statement of `entry` begins as an expression does, and no declaration or sentence.
    fn may_be_rhai(&self, statement: &str, entry: &str) -> bool {
        let tokens = lexer::code(statement);
        let Some(first) = tokens.first().filter(|_| !is_cuda(statement)) else { return false };
        let second = tokens.get(1).filter(|second| !statement[first.end()..second.start].contains('\n'));
        let is_macro = || {
            let is_defined =
                lexer::code(entry).windows(2).any(|pair| (pair[0].text, pair[1].text) == ("define", first.text));
            is_in_capitals(first.text)
                || (is_defined && !self.interpreter.function_names().iter().any(|it| it == first.text))
        };
        let is_declaration = || matches!(tokens[tokens.len() - 1].text, ";" | "}");
        match (first.kind, second.map(|second| (second.kind, second.text))) {
            (Kind::Symbol, _) => matches!(first.text, "[" | "(" | "#" | "-" | "{" | "|") && self.parses(statement),
            (Kind::Word, _) if RESULT_TYPES.contains(&first.text) => false,
            (Kind::Word, Some((_, "("))) => !is_macro(),
            // `Pair* p;` and `Box<int> b;` have the form of expressions.
            (Kind::Word, Some((_, "*" | "&" | "<"))) => {
                self.interpreter.scope.contains(first.text) || !is_declaration()
            }
            (Kind::Word, Some((_, ":"))) => tokens.iter().all(|it| it.text != "<") && self.parses(statement),
            (Kind::Word, Some((kind, text))) => kind == Kind::Symbol && !matches!(text, "," | "?" | "!" | "{"),
            _ => self.parses(statement),
        }
    }

    fn parses(&self, code: &str) -> bool {
        self.interpreter.engine.compile(code).is_ok()
    }
}

fn is_in_capitals(name: &str) -> bool {
    name.len() > 2 && name.starts_with(char::is_uppercase) && !name.contains(char::is_lowercase)
}
