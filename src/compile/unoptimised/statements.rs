//! The source around a line, to confirm what the code only suggests.

use crate::base::{Snippet, SourceLine};
use crate::cpp::SourceFile;
use crate::cpp::brackets::Brackets;
use crate::cpp::lexer::{self, Kind, Token, text_at, tokenize};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// How many macros are followed from one statement.
const MOST_MACROS: usize = 64;

type Macros = FxHashMap<String, Vec<Token>>;

/// The tokens outside directives, and what follows the name in each `#define`.
pub fn code_and_macros(text: &str) -> (Vec<Token>, Macros) {
    let (mut code, mut macros) = (Vec::new(), Macros::default());
    for line in lexer::lines(&tokenize(text)) {
        match line {
            [mark, define, name, body @ ..] if mark.is("#") && define.is("define") => {
                macros.entry(name.to_string()).or_default().extend_from_slice(body);
            }
            [mark, ..] if mark.is("#") => {}
            _ => code.extend_from_slice(line),
        }
    }
    (code, macros)
}

struct File<'a> {
    original: &'a SourceFile,
    tokens: Vec<Token>,
    line_starts: Vec<usize>,
}

pub struct Sources<'a> {
    files: Vec<File<'a>>,
    macros: Macros,
    statements: RefCell<FxHashMap<(usize, u32), Rc<Statement>>>,
}

/// All statements that touch one line, and after them the bodies of the macros that they use.
#[derive(Default)]
pub struct Statement {
    pub tokens: Vec<Token>,
    /// A macro may take the address of its argument, as `FLOAT4(s[y][x])` does.
    has_cast_in_macro: bool,
}

/// A use of a name, with the subscripts that follow it.
pub struct Mention<'a> {
    pub subscripts: Vec<&'a [Token]>,
    /// Whether `&` makes a pointer of it, other than for an atomic function.
    pub is_pointed_to: bool,
}

impl<'a> Sources<'a> {
    pub fn new(files: &'a [SourceFile]) -> Self {
        let mut macros = Macros::default();
        let mut read = |original: &'a SourceFile| {
            let (tokens, defined) = code_and_macros(&original.text);
            macros.extend(defined);
            let line_starts = [0].into_iter().chain(original.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
            File { original, tokens, line_starts }
        };
        Self { files: files.iter().map(&mut read).collect(), macros, statements: RefCell::default() }
    }

    fn position(&self, file: &str) -> Option<usize> {
        self.files.iter().position(|known| known.original.ptx_name == file)
    }

    pub fn has_file(&self, file: &str) -> bool {
        self.position(file).is_some()
    }

    pub fn snippet(&self, line: &SourceLine) -> Option<Snippet> {
        self.files[self.position(&line.file)?].original.snippet(line, "")
    }

    /// Empty outside the user's files.
    pub fn at(&self, line: Option<&SourceLine>) -> Rc<Statement> {
        let Some(key) = line.and_then(|line| Some((self.position(&line.file)?, line.line))) else {
            return Rc::default();
        };
        self.statements.borrow_mut().entry(key).or_insert_with(|| Rc::new(self.read(&self.files[key.0], key.1))).clone()
    }

    fn read(&self, File { tokens, line_starts, .. }: &File, line: u32) -> Statement {
        let first_from = |line: u32| {
            let byte = line_starts.get(line.saturating_sub(1) as usize).copied().unwrap_or(usize::MAX);
            tokens.partition_point(|token| token.site.start < byte)
        };
        let is_end = |token: &Token| matches!(&**token, ";" | "{" | "}");
        let (first, next) = (first_from(line), first_from(line + 1));
        if first == next {
            return Statement::default();
        }
        let start = tokens[..first].iter().rposition(is_end).map_or(0, |end| end + 1);
        let end = tokens[next - 1..].iter().position(is_end).map_or(tokens.len(), |rest| next + rest);
        let (mut statement, mut used) =
            (Statement { tokens: tokens[start..end].to_vec(), ..Default::default() }, vec![]);
        let mut at = 0;
        while at < statement.tokens.len() && used.len() < MOST_MACROS {
            if let Some((name, body)) =
                self.macros.get_key_value(&*statement.tokens[at]).filter(|it| !used.contains(&it.0))
            {
                used.push(name);
                statement.has_cast_in_macro |= (0..body.len()).any(|at| takes_address(body, at));
                statement.tokens.extend_from_slice(body);
            }
            at += 1;
        }
        statement
    }
}

/// Whether the token at `at` is a unary `&`.
fn takes_address(tokens: &[Token], at: usize) -> bool {
    let before = |distance: usize| at.checked_sub(distance).map(|at| &tokens[at]);
    let follows_value = before(1).is_some_and(|token| match &**token {
        ")" => !before(2).is_some_and(|token| token.is("*")),
        "]" => true,
        _ => token.kind != Kind::Other,
    });
    text_at(tokens, at) == "&" && !follows_value
}

impl Statement {
    pub fn has(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token.is(word))
    }

    /// Whether any of its arithmetic may be unsigned through a cast or a literal.
    pub fn mentions_unsigned(&self) -> bool {
        self.tokens.iter().any(|token| match token.kind {
            Kind::Number => token.contains(['u', 'U']) || token.starts_with("0x") && token.len() >= 10,
            _ => ["unsigned", "uint", "u32", "sizeof"].iter().any(|start| token.starts_with(start)),
        })
    }

    pub fn declares_restrict(&self, name: &str) -> bool {
        self.tokens.windows(2).any(|pair| pair[0].to_lowercase().contains("restrict") && pair[1].is(name))
    }

    pub fn mentions(&self, name: &str) -> Vec<Mention<'_>> {
        let (tokens, brackets) = (&self.tokens[..], Brackets::new(&self.tokens));
        let mention = |at: usize| {
            let (mut subscripts, mut next) = (Vec::new(), at + 1);
            while let Some(closer) = brackets.closer(next).filter(|_| tokens[next].is("[")) {
                subscripts.push(&tokens[next + 1..closer]);
                next = closer + 1;
            }
            // Back over `a[i].b->` and opening parentheses.
            let mut start = at;
            while start >= 2 && matches!(&*tokens[start - 1], "." | "->") {
                start -= 2;
                while tokens[start].is("]")
                    && let Some(opener) = (1..start).rfind(|&opener| brackets.closer(opener) == Some(start))
                {
                    start = opener - 1;
                }
            }
            let before = (0..start).rfind(|&at| !tokens[at].is("("));
            let is_for_atomic = |at: usize| text_at(tokens, at.wrapping_sub(2)).starts_with("atomic");
            let is_pointed_to = before.is_some_and(|at| takes_address(tokens, at) && !is_for_atomic(at));
            Mention { subscripts, is_pointed_to: is_pointed_to || self.has_cast_in_macro }
        };
        // A pointer's declaration, as in `int** rows`, may share the line.
        let is_declared = |at: usize| {
            let is_qualifier = |token: &&Token| token.is("const") || token.contains("restrict");
            let mut before = tokens[..at].iter().rev().skip_while(is_qualifier).peekable();
            let is_pointer = before.peek().is_some_and(|token| token.is("*")) && text_at(tokens, at + 1) != "[";
            is_pointer
                && before.find(|token| !token.is("*")).is_some_and(|token| token.is_name() && !token.is("return"))
        };
        (0..tokens.len()).filter(|&at| tokens[at].is(name) && !is_declared(at)).map(mention).collect()
    }
}

impl Mention<'_> {
    pub fn has_only_literals(&self) -> bool {
        self.subscripts.iter().all(|subscript| matches!(subscript, [only] if only.kind == Kind::Number))
    }
}
