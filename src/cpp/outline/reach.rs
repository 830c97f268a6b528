//! Which items the kernels reach by name. Scopes are ignored, so that every overload and specialization stays.

use super::{Choices, Item, ItemKind, Outline};
use crate::cpp::lexer::{Origin, Site, Token, text_at};
use crate::cpp::library;
use std::collections::BTreeSet;

/// The language and its library call these without the source naming them.
const IMPLICIT_CALLS: [&str; 4] = ["begin", "end", "get", "swap"];

#[derive(Clone)]
pub struct Selection {
    /// For each item.
    pub kept: Vec<bool>,
    /// The names in what is kept, and `std::name` for those of a library's namespace.
    pub words: BTreeSet<String>,
}

impl Outline {
    /// All that the compiler needs for the kernels that are not left out.
    pub fn select(&self, choices: &Choices) -> Selection {
        let mut search = Search::new(self, choices);
        search.mention_all(&self.source.tested);
        search.mention_all(&choices.arguments);
        IMPLICIT_CALLS.into_iter().for_each(|name| search.pending.extend(self.items_named(name)));
        search.pending.extend((0..self.items.len()).filter(|&index| self.is_root(&self.items[index])));
        search.run();
        let assertions = (0..self.items.len()).filter(|&index| self.items[index].kind == ItemKind::Assertion);
        search.pending = assertions.filter(|&index| search.knows_all_in(&self.items[index])).collect();
        search.run();
        search.found
    }

    /// For each item, whether this kernel reaches it.
    pub fn reached_from(&self, kernel: usize, choices: &Choices) -> Vec<bool> {
        let mut search = Search::new(self, choices);
        search.pending.push(kernel);
        search.run();
        search.found.kept
    }

    fn is_root(&self, item: &Item) -> bool {
        match item.kind {
            _ if item.parent.is_some() => false,
            ItemKind::Kernel | ItemKind::Operator | ItemKind::DeviceVariable => true,
            ItemKind::Specialization => self.names(item).all(|name| !self.has_kind(name, ItemKind::Declaration)),
            ItemKind::UsingNamespace => {
                let mut path = self.source.tokens[item.tokens.clone()].iter().skip(2).filter(|token| token.is_name());
                match path.next() {
                    Some(first) if first.is("std") => path.next().is_none(),
                    first => first.is_some_and(|name| library::is_namespace(name) || self.namespaces.contains(&**name)),
                }
            }
            _ => false,
        }
    }
}

struct Search<'a> {
    outline: &'a Outline,
    choices: &'a Choices,
    pending: Vec<usize>,
    macros: Vec<&'a [Token]>,
    last_site: Option<Site>,
    found: Selection,
}

impl<'a> Search<'a> {
    fn new(outline: &'a Outline, choices: &'a Choices) -> Self {
        let found = Selection { kept: vec![false; outline.items.len()], words: BTreeSet::new() };
        Self { outline, choices, pending: Vec::new(), macros: Vec::new(), last_site: None, found }
    }

    fn run(&mut self) {
        loop {
            if let Some(body) = self.macros.pop() {
                self.mention_all(body);
            } else if let Some(index) = self.pending.pop() {
                if !self.found.kept[index] && self.outline.items[index].parent.is_none() && self.is_eligible(index) {
                    self.keep(index);
                }
            } else {
                return;
            }
        }
    }

    fn is_eligible(&self, index: usize) -> bool {
        let item = &self.outline.items[index];
        !self.choices.left_out.contains(&index)
            && match item.kind {
                ItemKind::HostFunction => self.choices.admitted.contains(&index),
                ItemKind::HostVariable | ItemKind::Junk => false,
                _ => true,
            }
    }

    fn keep(&mut self, index: usize) {
        let outline = self.outline;
        let (tokens, whole) = (&outline.source.tokens, &outline.items[index].tokens);
        self.found.kept[index] = true;
        // Code within one of these namespaces uses the library without naming it.
        let within = ["cute::", "cutlass::"].into_iter().find(|space| outline.items[index].scope.starts_with(space));
        self.found.words.extend(within.map(String::from));
        let mut done = whole.start;
        for member in (index + 1..outline.items.len()).take_while(|&it| outline.items[it].parent == Some(index)) {
            self.found.kept[member] = self.is_eligible(member);
            let blanked = outline.blanked_part(member, self.found.kept[member], self.choices);
            if !blanked.is_empty() && blanked.start >= done {
                self.mention_all(&tokens[done..blanked.start]);
                done = blanked.end;
            }
        }
        self.mention_all(&tokens[done.min(whole.end)..whole.end]);
    }

    fn mention_all(&mut self, tokens: &'a [Token]) {
        for (at, token) in tokens.iter().enumerate() {
            if token.origin == Origin::Guessed {
                // Another definition of the macro may name other things, so all of them are followed.
                self.mention_site(token);
            }
            self.found.words.extend(self.library_name(tokens, at));
            if token.is("<<<") || (token.is_name() && !matches!(text_at(tokens, at.wrapping_sub(1)), "." | "->")) {
                self.mention(token);
            }
        }
    }

    /// `std::name` for a use of that, and `std::` for a use of the whole namespace.
    fn library_name(&self, tokens: &[Token], at: usize) -> Option<String> {
        let name = &*tokens[at];
        let is_from_std = || {
            let next = text_at(tokens, at + 1);
            let fits = name == "string" || next == "<" || (next == "(" && library::is_only_in_std(name));
            fits && self.outline.items_named(name).next().is_none()
        };
        match [4, 3, 2, 1].map(|back| text_at(tokens, at.wrapping_sub(back))) {
            ["cuda", "::", "std", "::"] => None,
            [.., scope, "::"] => library::is_namespace(scope).then(|| format!("{scope}::{name}")),
            [.., "namespace"] | [_, "namespace", _, "="] => library::is_namespace(name).then(|| format!("{name}::")),
            _ => (self.outline.uses_std && is_from_std()).then(|| format!("std::{name}")),
        }
    }

    fn mention_site(&mut self, token: &Token) {
        let written = &self.outline.source.files[token.site.file].text[token.site.start..token.site.end];
        if self.last_site.replace(token.site) != Some(token.site) {
            written.split(|it: char| !it.is_alphanumeric() && it != '_').for_each(|word| self.mention(word));
        }
    }

    fn mention(&mut self, name: &str) {
        if !self.found.words.contains(name) {
            self.found.words.insert(name.into());
            self.pending.extend(self.outline.items_named(name));
            self.macros.extend(self.outline.source.macro_bodies.get(name).map(Vec::as_slice));
        }
    }

    /// Whether everything that the item names of the user's is kept.
    fn knows_all_in(&self, item: &Item) -> bool {
        let is_known = |name: &Token| {
            let mut declarations = self.outline.items_named(name).peekable();
            declarations.peek().is_none() || declarations.any(|index| self.found.kept[index])
        };
        self.outline.source.tokens[item.tokens.clone()].iter().all(is_known)
    }
}
