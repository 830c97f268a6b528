//! The CUDA C++ of one entry or cell, read into its parts.

use super::part::{self, Definition, Form, Part};
use crate::base::{Environment, Result};
use crate::cpp::lexer::{Token, tokenize};
use crate::cpp::outline::{Outline, extents};
use crate::cpp::preprocess::Preprocessed;
use crate::cpp::source::Passage;
use crate::cpp::{Options, Source};
use std::collections::BTreeSet;
use std::ops::Range;

/// Where an entry was typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Author {
    #[default]
    Prompt,
    /// A notebook's cell, with its id if the client gives one.
    Cell(Option<String>),
}

pub struct Entry {
    pub text: Passage,
    pub author: Author,
    pub options: Options,
    pub has_kernels: bool,
    pub has_main: bool,
    /// Counts entries. An entry is newer than all with a lower number.
    pub(super) number: usize,
    /// The number of the first version of this entry.
    pub(super) first_number: usize,
    pub(super) parts: Vec<Part>,
    pub(super) blocks: Vec<Block>,
}

/// Parts that can move only together, because an `#if` or a namespace encloses them.
pub(super) struct Block {
    pub bytes: Range<usize>,
    pub parts: Range<usize>,
    /// The names outside its parts: in conditions, and in the branches that were not taken.
    pub mentions: BTreeSet<String>,
}

impl Entry {
    /// `context` has the macros that the text may depend on.
    pub(super) fn read(
        (text, author, options): (Passage, Author, Options),
        context: Vec<Passage>,
        number: usize,
        environment: &Environment,
    ) -> Result<Self> {
        let source = Source::Entry { context, own: text.clone() };
        let outline =
            Outline::new(Preprocessed::new(&source, &options.clone().normalised(environment)?, environment)?)?;
        let code = &outline.source.files[0].text;
        let text = Passage { code: code.clone(), ..text };
        let mut parts = part::parts_of(&outline);
        let blocks = blocks_of(code, &parts);
        mark_macros(&mut parts, &blocks);
        let has_kernels = outline.kernels().next().is_some();
        let is_main = |it: &Definition| it.path == "main" && it.parameters.is_some() && it.form != Form::Prototype;
        let has_main = parts.iter().flat_map(|part| &part.definitions).any(is_main);
        Ok(Self { text, author, options, has_kernels, has_main, number, first_number: number, parts, blocks })
    }

    pub fn name(&self) -> &str {
        &self.text.name
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.parts.iter().flat_map(|part| &part.definitions)
    }

    /// What it defines in its own text, without what its headers do.
    fn written(&self) -> impl Iterator<Item = &Definition> {
        let parts = self.parts.iter().filter(|part| part.definitions.first().is_none_or(|it| it.form != Form::Include));
        parts.flat_map(|part| &part.definitions)
    }

    /// The names that it gives later entries, each once.
    pub fn names(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let is_announcement = |it: &Definition| it.form == Form::Prototype && it.head.contains("__global__");
        let given = self.written().filter(|it| it.form != Form::Undefinition && !is_announcement(it));
        given
            .map(|it| if it.name == "operator" { &*it.path } else { &*it.name })
            .filter(|it| seen.insert(*it))
            .collect()
    }

    /// Whether this is `older` run again: the same cell, or else an entry with one of the same kernels.
    pub(super) fn is_version_of(&self, older: &Self) -> bool {
        if matches!(self.author, Author::Cell(Some(_))) {
            return self.author == older.author;
        }
        let is_kernel = |it: &&Definition| it.form == Form::Kernel;
        self.written().filter(is_kernel).any(|new| older.written().filter(is_kernel).any(|old| new.path == old.path))
    }

    /// Whether it is there for other entries to use, having no kernel or `main` of its own.
    pub(super) fn is_library(&self) -> bool {
        !self.has_kernels && !self.has_main
    }
}

fn blocks_of(code: &str, parts: &[Part]) -> Vec<Block> {
    let mut spans: Vec<_> = extents(code).into_iter().map(|extent| extent.bytes).collect();
    spans.extend(parts.iter().map(|part| part.bytes.clone()));
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, earlier| {
        let overlaps = next.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(next.end);
        }
        overlaps
    });
    let tokens = tokenize(code);
    let block = |bytes: Range<usize>| {
        let index = |byte: usize| parts.partition_point(|part| part.bytes.start < byte);
        let inside = index(bytes.start)..index(bytes.end);
        let is_outside = |token: &&Token| {
            let last = parts[inside.clone()].iter().rfind(|part| part.bytes.start <= token.site.start);
            last.is_none_or(|part| part.bytes.end <= token.site.start)
        };
        let outside: Vec<_> = part::within(&tokens, &bytes).iter().filter(is_outside).cloned().collect();
        // Reopening a namespace needs nothing of what it holds elsewhere.
        let pieces = outside.split(|token| token.is("namespace")).enumerate();
        let mentions = pieces.flat_map(|(at, piece)| part::names_in(&piece[usize::from(at > 0).min(piece.len())..]));
        Block { mentions: mentions.collect(), bytes, parts: inside }
    };
    spans.into_iter().map(block).collect()
}

/// Marks the defaults. An `#undef` counts as a definition in an entry of directives, or after its own `#define`.
fn mark_macros(parts: &mut [Part], blocks: &[Block]) {
    let has_code = parts.iter().flat_map(|part| &part.definitions).any(|it| !it.is_macro() && it.form != Form::Include);
    let mut defined = BTreeSet::new();
    for block in blocks {
        for part in &mut parts[block.parts.clone()] {
            part.definitions.retain(|it| it.form != Form::Undefinition || !has_code || defined.contains(&it.name));
            for definition in part.definitions.iter_mut().filter(|it| it.form == Form::Macro) {
                defined.insert(definition.name.clone());
                if block.mentions.contains(&definition.name) {
                    definition.form = Form::DefaultMacro;
                }
            }
        }
    }
}
