//! CUDA C++ typed or pasted as an entry.

use super::lexer::{self, Kind, Token};
use std::collections::HashSet;

pub const MAGIC: &str = "%%cuda";
const QUALIFIERS: [&str; 6] =
    ["__global__", "__device__", "__host__", "__constant__", "__managed__", "__forceinline__"];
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
const RHAI_OPENERS: [&str; 5] = ["let", "const", "fn", "import", "print"];
const DIRECTIVES: [&str; 8] = ["include", "define", "undef", "pragma", "if", "ifdef", "ifndef", "endif"];

/// Whether an entry is CUDA C++ and not Rhai.
pub fn is_cuda(text: &str) -> bool {
    let tokens = lexer::code(text);
    let qualified = tokens.iter().any(|token| QUALIFIERS.contains(&token.text));
    qualified || text.trim_start().starts_with(MAGIC) || opens_as_cpp(&tokens)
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

/// Where the CUDA C++ starts, after any statements of Rhai that come before it.
pub fn start(text: &str) -> usize {
    let tokens = lexer::code(text);
    if tokens.first().is_none_or(|first| !RHAI_OPENERS.contains(&first.text)) || opens_as_cpp(&tokens) {
        return 0;
    }
    let mut depth = 0;
    let follows_statement = |at: &usize| {
        depth += tokens[at - 1].nesting();
        depth == 0 && [";", "}"].contains(&tokens[at - 1].text)
    };
    let is_cpp = |at: &usize| QUALIFIERS.contains(&tokens[*at].text) || opens_as_cpp(&tokens[*at..]);
    (1..tokens.len()).filter(follows_statement).find(is_cpp).map_or(0, |at| tokens[at].start)
}

/// Whether the text stops between two declarations.
pub fn is_complete(text: &str) -> bool {
    split(text).1.is_empty()
}

/// Where each declaration or directive ends.
pub fn boundaries(text: &str) -> Vec<usize> {
    split(text).0.iter().filter_map(|tokens| tokens.last().map(Token::end)).collect()
}

/// The tokens of each top-level declaration or directive, and those of an unfinished one.
fn split(text: &str) -> (Vec<Vec<Token<'_>>>, Vec<Token<'_>>) {
    let tokens = lexer::code(text);
    let (mut pieces, mut piece) = (Vec::new(), Vec::<Token>::new());
    let (mut depth, mut conditions, mut in_directive) = (0, 0, false);
    for (index, token) in tokens.iter().enumerate() {
        let next = tokens.get(index + 1);
        if token.text == "#" && !in_directive {
            in_directive = true;
            let name = next.map_or("", |name| name.text);
            conditions += i32::from(name.starts_with("if")) - i32::from(name == "endif");
        }
        piece.push(*token);
        let ends_piece = if in_directive {
            let ends_line = next.is_none_or(|next| text[token.end()..next.start].contains('\n'));
            in_directive = !ends_line || token.text == "\\";
            !in_directive && piece[0].text == "#"
        } else {
            depth += token.nesting();
            token.text == ";"
                || (token.text == "}" && next.is_none_or(|next| next.text != ";") && !needs_semicolon(&piece))
        };
        if ends_piece && depth <= 0 && conditions <= 0 {
            pieces.push(std::mem::take(&mut piece));
        }
    }
    (pieces, piece)
}

/// `typedef struct {…} Name;` goes on after its brace.
fn needs_semicolon(piece: &[Token]) -> bool {
    piece[0].text == "typedef"
}

/// One declaration or directive other than a kernel.
#[derive(Clone)]
struct Declaration {
    text: String,
    /// What it declares. One without a name, such as an `#include`, goes with every kernel.
    name: Option<String>,
    /// Equal for two versions of one thing, and different for overloads.
    identity: Vec<String>,
}

impl Declaration {
    fn new(source: &str, tokens: &[Token]) -> Self {
        let text = source[tokens[0].start..tokens[tokens.len() - 1].end()].to_owned();
        let name = declared_name(tokens);
        let identity = match name {
            Some(at) if tokens[0].text != "#" => name_and_parameter_types(&tokens[at..]),
            Some(at) => vec![tokens[at].text.into()],
            None => vec![text.clone()],
        };
        Self { text, name: name.map(|at| tokens[at].text.into()), identity }
    }
}

/// The index of the name that a declaration introduces, if it is just one.
fn declared_name(tokens: &[Token]) -> Option<usize> {
    let words: Vec<&str> = tokens.iter().map(|token| token.text).collect();
    let at = match words[..] {
        ["#", "define", _, ..] => 2,
        ["#" | "namespace" | "enum", ..] | ["using", "namespace", ..] | ["extern", _, "{", ..] => return None,
        ["typedef", .., _, ";"] => words.len() - 2,
        _ => {
            let mut angles = 0;
            let follows_name = |(at, word): &(usize, &&str)| {
                angles += i32::from(**word == "<") - i32::from(**word == ">");
                let is_attribute = *at > 0 && (words[at - 1].starts_with("__") || words[at - 1] == "alignas");
                angles == 0 && ["(", "[", "{", "=", ";"].contains(word) && !is_attribute
            };
            words.iter().enumerate().find(follows_name)?.0.checked_sub(1)?
        }
    };
    (tokens[at].kind == Kind::Word && !words[..at].contains(&"operator")).then_some(at)
}

fn name_and_parameter_types(tokens: &[Token]) -> Vec<String> {
    let is_function = tokens.get(1).is_some_and(|token| token.text == "(");
    let head = tokens.windows(2).take_while(|pair| is_function && pair[0].text != ")").skip(1);
    let types = head.filter(|pair| ![",", ")"].contains(&pair[1].text)).map(|pair| pair[0].text);
    std::iter::once(tokens[0].text).chain(types).map(String::from).collect()
}

/// The helpers, types, macros and includes of earlier entries, which later kernels may use.
#[derive(Clone, Default)]
pub struct Preamble(Vec<Declaration>);

/// What one entry of CUDA C++ holds.
pub struct Pasted {
    declarations: Vec<Declaration>,
    pub has_kernels: bool,
}

impl Pasted {
    pub fn new(text: &str) -> Self {
        let is_kernel = |tokens: &&Vec<Token>| tokens[0].text != "#" && tokens.iter().any(|t| t.text == "__global__");
        let is_prototype =
            |tokens: &[Token]| matches!(tokens, [.., close, end] if (close.text, end.text) == (")", ";"));
        let (pieces, unfinished) = split(text);
        let mut definitions = pieces.iter().filter(|tokens| !is_prototype(tokens)).flatten().chain(&unfinished);
        let declarations = pieces.iter().filter(|tokens| !is_kernel(tokens)).map(|t| Declaration::new(text, t));
        Self { declarations: declarations.collect(), has_kernels: definitions.any(|token| token.text == "__global__") }
    }

    pub fn names(&self) -> Vec<&str> {
        self.declarations.iter().filter_map(|declaration| declaration.name.as_deref()).collect()
    }

    fn replaces(&self, earlier: &Declaration) -> bool {
        self.declarations.iter().any(|own| own.identity == earlier.identity)
    }
}

impl Preamble {
    /// `text`, after those earlier declarations that it reaches by name.
    pub fn complete(&self, text: &str, pasted: &Pasted) -> String {
        let mut used: HashSet<&str> = lexer::tokens(text).map(|token| token.text).collect();
        let mut needed = vec![false; self.0.len()];
        while let Some(index) = self.0.iter().zip(&needed).position(|(earlier, needed)| {
            !needed && !pasted.replaces(earlier) && earlier.name.as_deref().is_none_or(|name| used.contains(name))
        }) {
            needed[index] = true;
            used.extend(lexer::tokens(&self.0[index].text).map(|token| token.text));
        }
        let earlier = self.0.iter().zip(needed).filter(|(_, needed)| *needed).map(|(earlier, _)| earlier.text.as_str());
        earlier.chain([text]).collect::<Vec<_>>().join("\n")
    }

    /// A new version takes the old one's place, so that it still comes before its users.
    pub fn remember(&mut self, pasted: Pasted) {
        for declaration in pasted.declarations {
            match self.0.iter_mut().find(|earlier| earlier.identity == declaration.identity) {
                Some(earlier) => *earlier = declaration,
                None => self.0.push(declaration),
            }
        }
    }
}
