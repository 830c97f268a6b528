//! A program split into its declarations, so that host code can be blanked: NVRTC gets only what the kernels reach.

mod declaration;
mod extent;
mod item;
mod reach;
mod render;

pub use extent::extents;
pub use item::{Item, ItemKind};
pub use reach::Selection;

use super::brackets::Brackets;
use super::lexer::{Token, tokenize};
use super::location::Location;
use super::preprocess::Preprocessed;
use super::template::Template;
use crate::base::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A program split into items.
pub struct Outline {
    pub source: Preprocessed,
    pub items: Vec<Item>,
    pub templates: Vec<Template>,
    by_name: FxHashMap<String, Vec<usize>>,
    namespaces: FxHashSet<String>,
    /// Whether it has `using namespace std`.
    uses_std: bool,
}

/// What is asked for, and exceptions to the rules, learnt from a compile that failed. The numbers index the items.
#[derive(Clone, Default)]
pub struct Choices {
    /// The template arguments of the instances, which may name what no kernel does.
    pub arguments: Vec<Token>,
    /// Host functions that device code calls.
    pub admitted: FxHashSet<usize>,
    pub left_out: FxHashSet<usize>,
    /// Those of CUTLASS that NVRTC refuses.
    pub left_out_headers: Vec<String>,
    /// Whether kernels get empty bodies, for a compile that is only asked for their signatures.
    pub empties_kernels: bool,
}

impl Choices {
    pub fn for_instances(instances: &[String]) -> Self {
        let lists = instances.iter().filter_map(|instance| Template::split_suffix(instance).0.split_once('<'));
        Self { arguments: lists.flat_map(|(_, list)| tokenize(list)).collect(), ..Self::default() }
    }
}

impl Outline {
    pub fn new(source: Preprocessed) -> Result<Self> {
        let tokens = &source.tokens;
        let (items, templates) = item::split(&source)?;
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (index, item) in items.iter().enumerate() {
            item.names.iter().for_each(|&name| by_name.entry(tokens[name].to_string()).or_default().push(index));
        }
        let named =
            |is_used| tokens.windows(3).filter(move |run| run[1].is("namespace") && run[0].is("using") == is_used);
        let uses_std = named(true).any(|run| run[2].is("std"));
        let first = tokens.get(1).filter(|_| tokens[0].is("namespace"));
        let namespaces = named(false).map(|run| &run[2]).chain(first).map(|name| name.to_string()).collect();
        Ok(Self { source, items, templates, by_name, namespaces, uses_std })
    }

    pub fn names<'a>(&'a self, item: &'a Item) -> impl Iterator<Item = &'a Token> {
        item.names.iter().map(|&name| &self.source.tokens[name])
    }

    pub fn items_named(&self, name: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.by_name.get(name).into_iter().flatten().copied()
    }

    /// As a macro, or outside any function.
    pub fn declares(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.source.macro_bodies.contains_key(name)
    }

    pub fn has_kind(&self, name: &str, kind: ItemKind) -> bool {
        self.items_named(name).any(|index| self.items[index].kind == kind && self.items[index].parent.is_none())
    }

    pub fn kernels(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.items.len()).filter(|&index| self.items[index].kind == ItemKind::Kernel)
    }

    /// The tokens before its first brace.
    pub fn head(&self, item: &Item) -> impl Iterator<Item = &Token> {
        self.source.tokens[item.tokens.clone()].iter().take_while(|token| !token.is("{"))
    }

    /// The tokens of each of a function's parameters.
    pub fn parameters(&self, item: &Item) -> Vec<&[Token]> {
        let tokens = &self.source.tokens[item.parameters.clone().unwrap_or_default()];
        Brackets::new(tokens).list(0, tokens.len())
    }

    /// The innermost item that has the token.
    pub fn item_of(&self, token: usize) -> Option<usize> {
        let last = self.items.partition_point(|item| item.tokens.start <= token).checked_sub(1)?;
        [Some(last), self.items[last].parent].into_iter().flatten().find(|&it| self.items[it].tokens.contains(&token))
    }

    /// The item that was kept at a place that the compiler names.
    pub fn item_at(&self, location: Location, selection: &Selection) -> Option<usize> {
        let byte = location.byte(&self.source.files[location.file].text);
        let tokens = self.source.tokens.iter().enumerate();
        let from_there = tokens.filter(|(_, token)| token.site.file == location.file && token.site.end > byte);
        from_there.filter_map(|(at, _)| self.item_of(at)).find(|&item| selection.kept[item])
    }

    pub fn location_of(&self, item: usize) -> Location {
        let item = &self.items[item];
        self.source.location(self.source.tokens[*item.names.first().unwrap_or(&item.tokens.start)].site)
    }

    fn blanked_part(&self, index: usize, is_kept: bool, choices: &Choices) -> Range<usize> {
        let Range { start, end } = self.items[index].tokens;
        match self.items[index].kind {
            _ if !is_kept => start..end,
            ItemKind::Hollow { body, .. } if !choices.admitted.contains(&index) => body..end,
            ItemKind::Kernel if choices.empties_kernels => {
                let after_head = self.items[index].parameters.as_ref().map_or(end, |parameters| parameters.end);
                let brace = (after_head..end - 1).find(|&at| self.source.tokens[at].is("{"));
                brace.map_or(end..end, |brace| brace + 1..end - 1)
            }
            _ => end..end,
        }
    }
}
