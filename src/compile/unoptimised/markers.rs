//! What is added to the source for the `-G` compile, with every line left where it is.
//!
//! NVRTC's debug information leaves out a function's `__shared__` variables, so each gets a pointer to its type beside it.
//! Even without optimisation, `float x; x += y;` is folded away, so a variable with no initial value has its address
//! taken. It then lives in local memory, where the emulator knows which bytes are written. An instruction with no effect
//! shows where it is declared, since each pass of a loop gets a new one.

use super::statements::code_and_macros;
use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{Token, text_at};
use std::ops::Range;

/// The start of the name of a pointer that stands for a `__shared__` variable's type.
pub const TYPE_OF: &str = "__type_of_";

/// The opcode that follows a variable's declaration, with its address.
pub const DECLARED: &str = "prefetchu";

/// A statement with one of these declares no variable of a thread's own.
const OTHER_STATEMENTS: [&str; 17] = [
    "return",
    "goto",
    "else",
    "do",
    "case",
    "delete",
    "new",
    "throw",
    "typedef",
    "using",
    "namespace",
    "static",
    "extern",
    "constexpr",
    "friend",
    "sizeof",
    "asm",
];

/// Text to insert at a byte.
type Marker = (usize, String);

/// Whether a compiler's messages quote a marker.
pub fn shows_marker(log: &str) -> bool {
    [TYPE_OF, "asm volatile(\"\"", "__isLocal"].iter().any(|words| log.contains(words))
}

/// For NVRTC, which takes every function for device code.
pub fn with_markers(source: &str) -> String {
    marked(source, &markers(source, true))
}

pub fn marked(source: &str, markers: &[Marker]) -> String {
    let (mut text, mut done) = (String::with_capacity(source.len()), 0);
    for (at, marker) in markers {
        text.extend([&source[done..*at], marker]);
        done = *at;
    }
    text + &source[done..]
}

/// In the order of the source, which may or may not be preprocessed.
pub fn markers(source: &str, is_for_nvrtc: bool) -> Vec<Marker> {
    let tokens = code_and_macros(source).0;
    let brackets = Brackets::new(&tokens);
    // For each open brace, whether it holds device code, and the parentheses that are open within it.
    let (mut open, mut start, mut markers) = (vec![(false, 0)], 0, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let depth = open.len();
        let (is_code, parentheses) = &mut open[depth - 1];
        match &**token {
            "(" => *parentheses += 1,
            ")" => *parentheses -= 1,
            "{" => {
                let is_function = is_for_nvrtc && text_at(&tokens, at.wrapping_sub(1)) == ")"
                    || ["global", "device"].iter().any(|name| has_qualifier(&tokens[start..at], name));
                let is_code = opens_code(&brackets, start..at, *is_code, is_function);
                open.push((is_code, 0));
            }
            "}" if depth > 1 => _ = open.pop(),
            ";" if depth > 1 => {
                let marker = match *parentheses {
                    0 if has_qualifier(&tokens[start..at], "shared") => {
                        describe_shared(&brackets, start, at).filter(|_| is_for_nvrtc)
                    }
                    0 => Some(after_statement(&brackets, start, at)).filter(|_| *is_code),
                    _ => before_condition(&brackets, start, at).filter(|_| *is_code),
                };
                markers.extend(marker.filter(|text| !text.is_empty()).map(|text| (token.site.end, text)));
            }
            _ => {}
        }
        if matches!(&**token, "{" | "}" | ";") {
            start = at + 1;
        }
    }
    markers
}

/// The places of the tokens in `start..end` that no bracket encloses.
fn outermost(brackets: &Brackets, start: usize, end: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(start), |&at| Some(brackets.after(at))).take_while(move |&at| at < end)
}

/// Whether `__shared__` or its like is among the tokens, as written or as nvcc's headers expand it.
fn has_qualifier(tokens: &[Token], name: &str) -> bool {
    let is_expanded = |run: &[Token]| run[0].is("__attribute__") && run[3].is(name);
    let is_written = |token: &Token| token.strip_prefix("__").and_then(|it| it.strip_suffix("__")) == Some(name);
    tokens.iter().any(is_written) || tokens.windows(4).any(is_expanded)
}

/// Whether statements that may be marked follow a brace with this `head`.
fn opens_code(brackets: &Brackets, head: Range<usize>, is_in_code: bool, is_function: bool) -> bool {
    let has = |words: &[&str]| {
        outermost(brackets, head.start, head.end).any(|at| words.contains(&text_at(brackets.tokens, at)))
    };
    !has(&["struct", "class", "union", "enum", "namespace"])
        && (is_in_code || is_function && !has(&["constexpr", "consteval"]))
}

fn after_statement(brackets: &Brackets, start: usize, end: usize) -> String {
    let keep = |name| {
        // `int a, b = set(&a);` has given `a` a value by the end of the statement.
        let is_still_unset = brackets.tokens[start..end].iter().filter(|token| token.is(name)).count() == 1;
        let code = if is_still_unset { format!("\"{DECLARED}.L1 [%0];\"") } else { String::new() };
        format!(" asm volatile(\"\"{code} :: \"l\"(&{name}));")
    };
    unset_variables(brackets, start, end).into_iter().map(keep).collect()
}

/// `None` for `extern` arrays, which are described anyway.
fn describe_shared(brackets: &Brackets, start: usize, end: usize) -> Option<String> {
    let describe = |declarator: &[Token]| {
        let own = Brackets::new(declarator);
        let head = outermost(&own, 0, declarator.len()).take_while(|&at| !declarator[at].is("["));
        let name = head.filter(|&at| declarator[at].is_name() && text_at(declarator, at + 1) != "(").last()?;
        Some(format!(" __attribute__((unused)) decltype({0})* {TYPE_OF}{0};", &*declarator[name]))
    };
    let is_dynamic = brackets.tokens[start..end].iter().any(|token| token.is("extern"));
    (!is_dynamic).then(|| brackets.list(start, end).into_iter().filter_map(describe).collect())
}

/// For `for (int i;`, where only an expression may follow.
fn before_condition(brackets: &Brackets, start: usize, end: usize) -> Option<String> {
    let keyword = (start..end).rfind(|&at| brackets.tokens[at].is("for") && text_at(brackets.tokens, at + 1) == "(")?;
    let names = unset_variables(brackets, keyword + 2, end).into_iter();
    let has_condition = text_at(brackets.tokens, end + 1) != ";";
    has_condition.then(|| names.map(|name| format!(" (void)__isLocal((const void*)&{name}),")).collect())
}

/// The variables that a statement declares with no initial value.
fn unset_variables<'a>(brackets: &Brackets<'a>, start: usize, end: usize) -> Vec<&'a str> {
    let tokens = brackets.tokens;
    let head: Vec<_> =
        outermost(brackets, start, end).take_while(|&at| !matches!(&*tokens[at], "=" | "[" | "(" | ",")).collect();
    let is_of_type = |&at: &usize| match &*tokens[at] {
        "*" | "::" => true,
        "<" => brackets.after(at) > at + 1,
        word => tokens[at].is_name() && !OTHER_STATEMENTS.contains(&word),
    };
    let [first, .., last] = head[..] else { return Vec::new() };
    let is_declaration = tokens[first].is_name() && tokens[last].is_name() && !tokens[last - 1].is("::");
    // `struct S;` declares a type.
    let is_type = head.len() == 2 && matches!(&*tokens[first], "struct" | "class" | "union" | "enum");
    if !is_declaration || is_type || !head.iter().all(is_of_type) {
        return Vec::new();
    }
    let bare = |declarator: &'a [Token]| {
        let (own, name) = (Brackets::new(declarator), declarator.iter().position(|token| !token.is("*"))?);
        let has_only_lengths = outermost(&own, name + 1, declarator.len()).all(|at| declarator[at].is("["));
        (declarator[name].is_name() && has_only_lengths).then_some(&*declarator[name])
    };
    brackets.list(last, end).into_iter().filter_map(bare).collect()
}
