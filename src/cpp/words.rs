//! The classes of words that declarations are made of.

use super::lexer::Token;

pub fn is_basic_type(word: &str) -> bool {
    matches!(word, "void" | "bool" | "char" | "short" | "int" | "long" | "float" | "double" | "signed" | "unsigned")
        || matches!(word, "auto" | "wchar_t" | "char16_t" | "char32_t" | "__int128")
}

pub fn is_class_key(word: &str) -> bool {
    matches!(word, "struct" | "class" | "union" | "enum")
}

/// What puts a function or a variable on the device.
pub fn is_device_space(word: &str) -> bool {
    matches!(word, "__device__" | "__constant__" | "__managed__" | "__shared__")
}

/// Words that come first in a declaration, and never after a comma or an operator.
pub fn is_leading_specifier(word: &str) -> bool {
    is_device_space(word)
        || matches!(word, "__global__" | "__host__" | "__forceinline__" | "__noinline__" | "__inline__" | "__inline")
        || matches!(word, "static" | "extern" | "inline" | "constexpr" | "consteval" | "constinit" | "thread_local")
        || matches!(word, "typedef" | "using" | "namespace" | "template" | "static_assert" | "concept")
        || matches!(word, "virtual" | "explicit" | "friend" | "mutable")
}

pub fn is_qualifier(word: &str) -> bool {
    matches!(word, "const" | "volatile" | "__restrict__" | "__restrict" | "restrict" | "__grid_constant__" | "typename")
}

pub fn can_begin_declaration(word: &str) -> bool {
    is_leading_specifier(word) || is_basic_type(word) || is_class_key(word) || matches!(word, "const" | "volatile")
}

/// Words that, with their parentheses, say nothing about what is declared.
pub fn is_attribute(word: &str) -> bool {
    matches!(word, "__launch_bounds__" | "__cluster_dims__" | "__maxnreg__" | "__block_size__" | "_Pragma")
        || matches!(word, "__attribute__" | "__declspec" | "__align__" | "__builtin_align__" | "alignas")
        || matches!(word, "noexcept" | "throw" | "final" | "override" | "")
}

/// The keywords that begin a statement with parentheses, which is not a function.
pub fn is_control(word: &str) -> bool {
    matches!(word, "if" | "else" | "for" | "while" | "do" | "switch" | "return" | "try" | "catch")
}

/// A name that a declaration could be of.
pub fn is_free_name(token: &Token) -> bool {
    let is_keyword = can_begin_declaration(token) || is_qualifier(token) || is_control(token);
    token.is_name() && !is_keyword && !matches!(&**token, "decltype" | "sizeof" | "public" | "private" | "protected")
}

/// The variables and parameters that the tokens plainly declare: the `n` of `int n,`, but not that of `a * n,`.
pub fn declared_names(tokens: &[Token]) -> impl Iterator<Item = &str> {
    let is_type = |token: &Token| {
        let is_operator = matches!(&**token, "new" | "delete" | "case" | "goto" | "throw" | "and" | "or" | "not");
        is_basic_type(token) || matches!(&**token, "class" | "typename") || (is_free_name(token) && !is_operator)
    };
    let is_declared = move |&at: &usize| {
        let mut before = tokens[..at].iter().rev();
        let follows_type = match before.next() {
            Some(mark) if mark.is("*") || mark.is("&") => before.next().is_some_and(|token| is_basic_type(token)),
            previous => previous.is_some_and(is_type),
        };
        follows_type && is_free_name(&tokens[at]) && matches!(&*tokens[at + 1], "," | ")" | "=" | ";" | "[" | ">")
    };
    (0..tokens.len().saturating_sub(1)).filter(is_declared).map(|at| &*tokens[at])
}
