//! One declaration or directive of an entry: what it defines, and which names it needs.

use crate::cpp::lexer::{Token, spell, text_at, tokenize, words_of};
use crate::cpp::outline::{Item, ItemKind, Outline};
use crate::cpp::preprocess::{Action, Directive, File};
use crate::cpp::words;
use std::collections::BTreeSet;
use std::ops::Range;

#[derive(Default)]
pub struct Piece {
    pub bytes: Range<usize>,
    pub reach: Reach,
    pub definitions: Vec<Definition>,
    /// The namespaces that it is in, and for an operator the types of its operands. Naming one calls for the piece.
    pub aliases: Vec<String>,
    pub mentions: BTreeSet<String>,
    /// The parameters and variables that it declares. No other entry's macro may replace them.
    pub locals: BTreeSet<String>,
}

/// Which later entries get a piece.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    /// Those that name it.
    #[default]
    Named,
    /// All, for an `#include` or a `using namespace`.
    All,
    /// All, and it keeps its place among the declarations that it affects.
    Pragma,
    /// Those that have the types of its operands.
    Operator,
}

#[derive(Clone, Default)]
pub struct Definition {
    pub name: String,
    pub form: Form,
    /// With its namespaces, its class and the arguments that it is specialized for.
    pub path: String,
    /// The types of a function's parameters.
    pub parameters: Option<Vec<String>>,
    /// Whether it adds to a class or a template from outside, as `Box::size` and `Box<int>` do.
    pub is_addition: bool,
    /// What stands before a function's name.
    pub head: String,
    /// Its own bytes, where the piece declares several variables and can do without this one.
    pub declarator: Option<Range<usize>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Other,
    Kernel,
    DeviceVariable,
    /// Also a forward declaration.
    Prototype,
    Macro,
    /// A `#define` under an `#if` that tests the same name.
    DefaultMacro,
    Undefinition,
    /// Its name is the whole directive.
    Include,
}

impl Definition {
    pub fn is_macro(&self) -> bool {
        matches!(self.form, Form::Macro | Form::DefaultMacro | Form::Undefinition)
    }

    /// Whether one source cannot have both this and an `older` definition of the same name.
    pub fn clashes_with(&self, older: &Self) -> bool {
        let is_overload = self.parameters.as_ref().zip(older.parameters.as_ref()).is_some_and(|(a, b)| a != b);
        match (self.form, older.form) {
            _ if self.is_macro() || older.is_macro() => true,
            _ if self.path != older.path || is_overload => false,
            (Form::Prototype, Form::Prototype) => true,
            (Form::Prototype, _) => false,
            (_, Form::Prototype) => self.head != older.head,
            _ => true,
        }
    }

    /// Whether the two are functions of one name.
    pub fn is_namesake(&self, other: &Self) -> bool {
        self.path == other.path && self.parameters.is_some() && other.parameters.is_some() && self.name != "operator"
    }
}

/// The pieces of the main file, in its order.
pub fn pieces_of(outline: &Outline) -> Vec<Piece> {
    let source = &outline.source;
    let main = &source.files[0];
    let written = tokenize(&main.text);
    let mut pieces: Vec<Piece> = Vec::new();
    for item in items_in(outline, 0) {
        let tokens = &source.tokens[item.tokens.clone()];
        let end = tokens.iter().filter(|token| token.site.file == 0).map(|token| token.site.end).max();
        let bytes = tokens[0].site.start..end.unwrap_or_default();
        // One macro may make several declarations.
        if pieces.last().is_none_or(|last| last.bytes.end <= bytes.start) {
            pieces.push(Piece { bytes: bytes.clone(), ..Piece::default() });
        }
        let piece = pieces.last_mut().expect("one was just added");
        piece.bytes.end = piece.bytes.end.max(bytes.end);
        piece.note_names(within(&written, &bytes));
        // A pasted name shows only after expansion.
        piece.mentions.extend(names_in(tokens));
        piece.add_item(outline, item);
    }
    let is_in_code =
        |at: usize| pieces.get(pieces.partition_point(|it| it.bytes.end <= at)).is_some_and(|it| it.bytes.start < at);
    let outside = main.directives.iter().filter(|directive| !is_in_code(directive.bytes.start));
    let directives: Vec<_> =
        outside.filter_map(|it| Piece::of_directive(outline, it, within(&written, &it.bytes))).collect();
    pieces.extend(directives);
    pieces.sort_by_key(|piece| piece.bytes.start);
    pieces
}

pub fn within<'a>(tokens: &'a [Token], bytes: &Range<usize>) -> &'a [Token] {
    let index = |byte: usize| tokens.partition_point(|token| token.site.start < byte);
    &tokens[index(bytes.start)..index(bytes.end)]
}

pub fn names_in(tokens: &[Token]) -> impl Iterator<Item = String> {
    tokens.iter().filter(|token| words::is_free_name(token)).map(|token| token.to_string())
}

fn items_in(outline: &Outline, file: usize) -> impl Iterator<Item = &Item> {
    let top_level = outline.items.iter().filter(|item| item.parent.is_none());
    top_level.filter(move |item| outline.source.tokens[item.tokens.start].site.file == file)
}

impl Piece {
    fn note_names(&mut self, tokens: &[Token]) {
        self.mentions.extend(names_in(tokens));
        self.locals.extend(words::declared_names(tokens).map(String::from));
    }

    fn add_item(&mut self, outline: &Outline, item: &Item) {
        self.aliases.extend(item.scope.split_terminator("::").map(String::from));
        match item.kind {
            ItemKind::UsingNamespace if item.scope.is_empty() => self.reach = Reach::All,
            _ if outline.names(item).any(|name| name.is("operator")) => {
                self.reach = Reach::Operator;
                self.aliases.extend(
                    outline.parameters(item).into_iter().flat_map(|it| names_in(&type_of(it)).collect::<Vec<_>>()),
                );
            }
            _ => {}
        }
        self.definitions.extend(definitions_of(outline, item));
    }

    /// `None` for an `#if` and its kin, which stay with whatever they enclose.
    fn of_directive(outline: &Outline, directive: &Directive, line: &[Token]) -> Option<Self> {
        let mut piece = Self { bytes: directive.bytes.clone(), ..Self::default() };
        match text_at(line, 1) {
            "if" | "ifdef" | "ifndef" | "elif" | "else" | "endif" => return None,
            "define" | "undef" => {
                piece.definitions.extend(macro_of(line));
                piece.mentions.extend(names_in(line.get(3..).unwrap_or_default()));
            }
            "pragma" if text_at(line, 2) != "once" => piece.reach = Reach::Pragma,
            "include" => {
                piece.reach = Reach::All;
                let (name, files) = (spell(line), &outline.source.files);
                piece.definitions.push(Definition {
                    path: name.clone(),
                    name,
                    form: Form::Include,
                    ..Definition::default()
                });
                for file in included_files(directive, files) {
                    let tokens = tokenize(&files[file].text);
                    piece.note_names(&tokens);
                    piece.definitions.extend(items_in(outline, file).flat_map(|item| definitions_of(outline, item)));
                    let macros = files[file].directives.iter().filter_map(|it| macro_of(within(&tokens, &it.bytes)));
                    // A header is kept even where one of its macros is defined anew.
                    piece.aliases.extend(macros.map(|definition| definition.name));
                }
                piece.definitions.iter_mut().for_each(|definition| definition.declarator = None);
            }
            _ => {}
        }
        Some(piece)
    }
}

fn macro_of(line: &[Token]) -> Option<Definition> {
    let form = match text_at(line, 1) {
        "define" => Form::Macro,
        "undef" => Form::Undefinition,
        _ => return None,
    };
    let name = line.get(2)?.to_string();
    Some(Definition { path: name.clone(), name, form, ..Definition::default() })
}

/// The user's files that a directive includes, directly or not.
fn included_files(directive: &Directive, files: &[File]) -> Vec<usize> {
    let target = |directive: &Directive| {
        let Action::Replace(line) = &directive.action else { return None };
        let name = line.strip_prefix("#include ")?.trim_matches('"');
        files.iter().position(|file| file.original.ptx_name == name)
    };
    let (mut found, mut next) = (Vec::from_iter(target(directive)), 0);
    while let Some(&file) = found.get(next) {
        for inner in files[file].directives.iter().filter_map(target) {
            if !found.contains(&inner) {
                found.push(inner);
            }
        }
        next += 1;
    }
    found
}

fn definitions_of<'a>(outline: &'a Outline, item: &'a Item) -> impl Iterator<Item = Definition> {
    let tokens = &outline.source.tokens[item.tokens.clone()];
    let has_braces = tokens.iter().any(|token| token.is("{"));
    let parameters = item.parameters.as_ref().map(|_| {
        let types = outline.parameters(item).into_iter().map(|parameter| words_of(&type_of(parameter)));
        types.filter(|name| name != "void").collect::<Vec<_>>()
    });
    // A function has a type. `MAKE(add);` is the use of a macro that is not known yet.
    let is_use = item.parameters.is_some() && item.names == [item.tokens.start];
    item.names.iter().filter(move |_| !is_use).map(move |&name| {
        let at = name - item.tokens.start;
        // `struct A;`, `typedef struct A A;` and `extern int n;` only announce a name.
        let is_announced = tokens.windows(2).any(|pair| words::is_class_key(&pair[0]) && pair[1].is(&tokens[at]))
            || (tokens[0].is("extern") && !tokens.iter().any(|token| token.is("__shared__")));
        let form = match item.kind {
            ItemKind::Kernel => Form::Kernel,
            _ if !has_braces && (parameters.is_some() || is_announced) => Form::Prototype,
            ItemKind::DeviceVariable if !tokens.iter().any(|token| token.is("__shared__")) => Form::DeviceVariable,
            _ => Form::Other,
        };
        let mut first = at;
        while first >= 2 && tokens[first - 1].is("::") {
            first -= 2;
        }
        let last = match &item.parameters {
            Some(parameters) => (parameters.start - item.tokens.start - 1).max(at + 1),
            None if item.kind == ItemKind::Specialization => outline.head(item).count().max(at + 1),
            None => at + 1,
        };
        let tilde = if text_at(tokens, at.wrapping_sub(1)) == "~" { "~" } else { "" };
        Definition {
            name: tokens[at].to_string(),
            form,
            path: format!("{}{tilde}{}", item.scope, words_of(&tokens[first..last]).replace(' ', "")),
            head: if parameters.is_some() { words_of(&tokens[..first]) } else { String::new() },
            is_addition: first < at || text_at(tokens, at + 1) == "<" && !tokens[at].is("operator"),
            parameters: parameters.clone(),
            declarator: declarator(item, tokens, at).filter(|_| !has_braces),
        }
    })
}

/// The bytes of `W = 4,` or of `H = 8` in `constexpr int W = 4, H = 8;`.
fn declarator(item: &Item, tokens: &[Token], at: usize) -> Option<Range<usize>> {
    let names = || item.names.iter().map(|name| name - item.tokens.start);
    let is_plain = |name: usize| !matches!(text_at(tokens, name.wrapping_sub(1)), "*" | "&" | "(");
    let end = names().find(|&name| name > at).unwrap_or(tokens.len() - 1);
    (item.names.len() > 1 && names().all(is_plain) && end > at).then(|| tokens[at].site.start..tokens[end].site.start)
}

/// A parameter without its name, its default, and the qualifiers that do not tell overloads apart.
fn type_of(parameter: &[Token]) -> Vec<Token> {
    let mut tokens = parameter.split(|token| token.is("=")).next().unwrap_or_default().to_vec();
    let is_indirect = tokens.iter().any(|token| matches!(&**token, "*" | "&" | "["));
    tokens.retain(|token| !words::is_qualifier(token) || (is_indirect && token.is("const")));
    let end = tokens.iter().position(|token| token.is("[")).unwrap_or(tokens.len());
    if let [.., before, name] = &tokens[..end]
        && words::is_free_name(name)
        && !before.is("::")
        && (end > 2 || !before.is("const"))
    {
        tokens.remove(end - 1);
    }
    tokens
}
