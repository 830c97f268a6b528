//! The CUDA C++ of one entry or cell, read into its pieces.

use super::piece::{self, Definition, Form, Piece};
use crate::base::{Environment, Result};
use crate::cpp::lexer::{Token, tokenize};
use crate::cpp::outline::{Outline, extents};
use crate::cpp::preprocess::Preprocessed;
use crate::cpp::source::Excerpt;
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
    pub text: Excerpt,
    pub author: Author,
    pub has_kernels: bool,
    pub has_main: bool,
    /// Counts entries. An entry is newer than all with a lower number.
    pub(super) number: usize,
    /// The number of the first version of this entry.
    pub(super) first_number: usize,
    pub(super) pieces: Vec<Piece>,
    pub(super) blocks: Vec<Block>,
}

/// Pieces that can move only together, because an `#if` or a namespace encloses them.
pub(super) struct Block {
    pub bytes: Range<usize>,
    pub pieces: Range<usize>,
    /// The names outside its pieces: in conditions, and in the branches that were not taken.
    pub mentions: BTreeSet<String>,
}

impl Entry {
    /// `context` has the macros that the text may depend on.
    pub(super) fn read(
        (text, author, options): (Excerpt, Author, &Options),
        context: Vec<Excerpt>,
        number: usize,
        environment: &Environment,
    ) -> Result<Self> {
        let source = Source::Entry { context, own: text.clone() };
        let outline =
            Outline::new(Preprocessed::new(&source, &options.clone().normalised(environment)?, environment)?)?;
        let code = &outline.source.files[0].text;
        let text = Excerpt { code: code.clone(), ..text };
        let mut pieces = piece::pieces_of(&outline);
        let blocks = blocks_of(code, &pieces);
        mark_macros(&mut pieces, &blocks);
        let has_kernels = outline.kernels().next().is_some();
        let is_main = |it: &Definition| it.path == "main" && it.parameters.is_some() && it.form != Form::Prototype;
        let has_main = pieces.iter().flat_map(|piece| &piece.definitions).any(is_main);
        Ok(Self { text, author, has_kernels, has_main, number, first_number: number, pieces, blocks })
    }

    pub fn name(&self) -> &str {
        &self.text.name
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.pieces.iter().flat_map(|piece| &piece.definitions)
    }

    /// What it defines in its own text, without what its headers do.
    fn written(&self) -> impl Iterator<Item = &Definition> {
        let pieces =
            self.pieces.iter().filter(|piece| piece.definitions.first().is_none_or(|it| it.form != Form::Include));
        pieces.flat_map(|piece| &piece.definitions)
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

fn blocks_of(code: &str, pieces: &[Piece]) -> Vec<Block> {
    let mut spans: Vec<_> = extents(code).into_iter().map(|extent| extent.bytes).collect();
    spans.extend(pieces.iter().map(|piece| piece.bytes.clone()));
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
        let index = |byte: usize| pieces.partition_point(|piece| piece.bytes.start < byte);
        let inside = index(bytes.start)..index(bytes.end);
        let is_outside = |token: &&Token| {
            let last = pieces[inside.clone()].iter().rfind(|piece| piece.bytes.start <= token.site.start);
            last.is_none_or(|piece| piece.bytes.end <= token.site.start)
        };
        let outside: Vec<_> = piece::within(&tokens, &bytes).iter().filter(is_outside).cloned().collect();
        // Reopening a namespace needs nothing of what it holds elsewhere.
        let pieces = outside.split(|token| token.is("namespace")).enumerate();
        let mentions = pieces.flat_map(|(at, piece)| piece::names_in(&piece[usize::from(at > 0).min(piece.len())..]));
        Block { mentions: mentions.collect(), bytes, pieces: inside }
    };
    spans.into_iter().map(block).collect()
}

/// Marks the defaults. An `#undef` counts as a definition in an entry of directives, or after its own `#define`.
fn mark_macros(pieces: &mut [Piece], blocks: &[Block]) {
    let has_code =
        pieces.iter().flat_map(|piece| &piece.definitions).any(|it| !it.is_macro() && it.form != Form::Include);
    let mut defined = BTreeSet::new();
    for block in blocks {
        for piece in &mut pieces[block.pieces.clone()] {
            piece.definitions.retain(|it| it.form != Form::Undefinition || !has_code || defined.contains(&it.name));
            for definition in piece.definitions.iter_mut().filter(|it| it.form == Form::Macro) {
                defined.insert(definition.name.clone());
                if block.mentions.contains(&definition.name) {
                    definition.form = Form::DefaultMacro;
                }
            }
        }
    }
}
