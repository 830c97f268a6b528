//! The CUDA C++ that a session's entries have defined.
//!
//! An entry owns its definitions, and a new version of the entry replaces them all. Its kernels are compiled with the
//! pieces of other entries that they name (`resolution`), each on its own lines (`layout`).

mod entry;
mod layout;
mod piece;
mod resolution;

pub use entry::{Author, Entry};

use super::source::Excerpt;
use super::{Options, Source};
use crate::base::{Environment, Result};
use piece::{Definition, Form};
use resolution::Resolution;
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// An entry's number, and the index of one of its pieces.
type PieceId = (usize, usize);

#[derive(Clone, Default)]
pub struct Entries {
    /// The oldest first.
    current: Vec<Arc<Entry>>,
    /// Those that newer versions have replaced.
    replaced: Vec<Arc<Entry>>,
    /// Functions that were entered again with other types of parameters.
    edited: FxHashSet<PieceId>,
    count: usize,
}

impl Entries {
    /// Reads an entry and adds it, in place of its earlier versions.
    pub fn add(
        &mut self,
        text: Excerpt,
        author: Author,
        options: &Options,
        environment: &Environment,
    ) -> Result<Arc<Entry>> {
        self.count += 1;
        let typed = (text, author, options);
        let mut entry = Entry::read(typed.clone(), Vec::new(), self.count, environment)?;
        self.retire(&mut entry);
        // Other entries' macros can decide what this one declares.
        let context: Vec<_> = self.source_of(&entry).excerpts().filter(|it| it.is_foreign).cloned().collect();
        if !context.is_empty() {
            entry = Entry { first_number: entry.first_number, ..Entry::read(typed, context, self.count, environment)? };
            self.retire(&mut entry);
        }
        if entry.is_library() {
            self.note_edits(&entry);
        }
        Ok(self.current.push_mut(entry.into()).clone())
    }

    fn retire(&mut self, entry: &mut Entry) {
        let versions: Vec<_> = self.current.extract_if(.., |older| entry.is_version_of(older)).collect();
        entry.first_number = versions.iter().map(|it| it.first_number).fold(entry.first_number, usize::min);
        self.replaced.extend(versions);
    }

    /// Drops the definitions of a cell that no longer holds CUDA C++. Returns whether it had any.
    pub fn forget(&mut self, author: &Author) -> bool {
        let before = self.current.len();
        let is_named = matches!(author, Author::Cell(Some(_)));
        self.replaced.extend(self.current.extract_if(.., |entry| is_named && entry.author == *author));
        self.current.len() < before
    }

    /// Where no cell id tells, a function with new parameter types is an edit of one that kernels have used, and an
    /// overload of one that was entered just before.
    fn note_edits(&mut self, entry: &Entry) {
        let count = |function: &Definition| function.parameters.as_ref().map(Vec::len);
        let is_edit = |old: &Definition| {
            entry.definitions().any(|new| new.form == Form::Other && new.is_namesake(old) && count(new) == count(old))
        };
        let is_used = |id: &PieceId| {
            self.current.iter().any(|user| user.has_kernels && Resolution::new(self, user).chosen.contains_key(id))
        };
        let may_be_edited = |id: &PieceId| match &entry.author {
            Author::Prompt => is_used(id),
            Author::Cell(cell) => cell.is_none(),
        };
        let pieces =
            self.current.iter().flat_map(|older| older.pieces.iter().zip(0..).map(|(it, at)| (it, (older.number, at))));
        let namesakes = pieces.filter(|(piece, _)| matches!(&piece.definitions[..], [old] if is_edit(old)));
        let edited: Vec<_> = namesakes.map(|(_, id)| id).filter(may_be_edited).collect();
        self.edited.extend(edited);
    }

    /// The entry after the pieces of others that it needs, as they are now.
    pub fn source_of(&self, entry: &Entry) -> Source {
        layout::lay_out(&Resolution::new(self, entry))
    }

    /// How many entries have been added.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn is_current(&self, entry: &Entry) -> bool {
        self.current.iter().any(|it| it.number == entry.number)
    }

    pub fn has_macro(&self, name: &str) -> bool {
        self.current.iter().flat_map(|entry| entry.definitions()).any(|it| it.is_macro() && it.name == name)
    }

    /// Each name that other entries have defined.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.current.iter().flat_map(|entry| entry.names())
    }

    /// The replaced entry that had a name which no current one has.
    pub fn former_owner(&self, name: &str) -> Option<&Entry> {
        let defines = |entry: &&Arc<Entry>| entry.definitions().any(|it| it.name == name);
        self.replaced.iter().rfind(defines).filter(|_| !self.current.iter().any(|it| defines(&it))).map(Arc::as_ref)
    }

    /// The `__device__` and `__constant__` variables that an entry's kernels are compiled with: each one's name, and
    /// the number of the entry that defines it.
    pub fn variables_of(&self, entry: &Entry) -> Vec<(String, usize)> {
        Resolution::new(self, entry).variables()
    }
}
