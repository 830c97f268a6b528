//! Which pieces of other entries an entry needs.
//!
//! A name means the entry's own definition, and otherwise the newest. But a helper keeps the definitions that stand
//! beside it, unless an entry without kernels has redefined them.

use super::entry::{Block, Entry};
use super::piece::{Definition, Form, Piece, Reach};
use super::{Entries, PieceId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// A piece, and the entry that it is in.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub entry: &'a Entry,
    pub index: usize,
}

impl<'a> Candidate<'a> {
    fn all_in(entry: &'a Entry) -> impl Iterator<Item = Self> {
        (0..entry.pieces.len()).map(move |index| Self { entry, index })
    }

    pub fn id(self) -> PieceId {
        (self.entry.number, self.index)
    }

    pub fn piece(self) -> &'a Piece {
        &self.entry.pieces[self.index]
    }

    pub fn block(self) -> usize {
        self.entry.blocks.partition_point(|block| block.pieces.end <= self.index)
    }

    fn names(self) -> impl Iterator<Item = &'a str> {
        let piece = self.piece();
        piece.definitions.iter().map(|it| &*it.name).chain(piece.aliases.iter().map(String::as_str))
    }

    pub fn definitions_of(self, name: &str) -> impl Iterator<Item = &'a Definition> {
        self.piece().definitions.iter().filter(move |it| it.name == name)
    }
}

pub struct Resolution<'a> {
    pub root: &'a Entry,
    /// Every piece that the root can see, its own too.
    by_name: FxHashMap<&'a str, Vec<Candidate<'a>>>,
    /// Each with the declarators in it that are left out.
    pub chosen: BTreeMap<PieceId, (Candidate<'a>, Vec<Range<usize>>)>,
    unfollowed: VecDeque<Candidate<'a>>,
}

impl<'a> Resolution<'a> {
    pub fn new(entries: &'a Entries, root: &'a Entry) -> Self {
        let others = visible_pieces(entries, root);
        let mut resolution =
            Self { root, by_name: FxHashMap::default(), chosen: BTreeMap::new(), unfollowed: VecDeque::new() };
        for candidate in Candidate::all_in(root).chain(others.iter().copied()) {
            candidate.names().for_each(|name| resolution.by_name.entry(name).or_default().push(candidate));
        }
        Candidate::all_in(root).for_each(|own| resolution.take(own, Vec::new()));
        // Branches that were not taken and conditions count even in a block with no piece.
        root.blocks.iter().flat_map(|block| &block.mentions).for_each(|name| resolution.look_up(name, root, false));
        resolution.follow();
        for &candidate in others.iter().filter(|it| resolution.goes_everywhere(**it)).collect::<Vec<_>>() {
            resolution.consider(candidate, root);
        }
        resolution.follow();
        resolution
    }

    /// An operator on CUDA's own types can be used without any name that would call for it.
    fn goes_everywhere(&self, candidate: Candidate) -> bool {
        let is_defined = |name: &str| self.by_name[name].iter().any(|it| it.definitions_of(name).next().is_some());
        match candidate.piece().reach {
            Reach::Named => false,
            Reach::All | Reach::Pragma => true,
            Reach::Operator => !candidate.piece().aliases.iter().any(|name| is_defined(name)),
        }
    }

    fn take(&mut self, candidate: Candidate<'a>, left_out: Vec<Range<usize>>) {
        self.chosen.insert(candidate.id(), (candidate, left_out));
        self.unfollowed.push_back(candidate);
    }

    fn follow(&mut self) {
        while let Some(user) = self.unfollowed.pop_front() {
            let block = &user.entry.blocks[user.block()];
            for name in user.piece().mentions.iter().chain(&block.mentions).filter(|name| *name != "operator") {
                self.look_up(name, user.entry, user.piece().locals.contains(name));
            }
        }
    }

    fn look_up(&mut self, name: &str, user: &Entry, is_local: bool) {
        for candidate in self.by_name.get(name).cloned().unwrap_or_default() {
            let is_macro = candidate.definitions_of(name).any(Definition::is_macro);
            if !(is_local && is_macro) {
                self.consider(candidate, user);
            }
        }
    }

    fn consider(&mut self, candidate: Candidate<'a>, user: &Entry) {
        if self.chosen.contains_key(&candidate.id()) || self.has_lost_its_type(candidate, user) {
            return;
        }
        let definitions = &candidate.piece().definitions;
        let hidden = definitions.iter().filter(|it| self.is_hidden(candidate, it, user));
        let left_out: Option<Vec<_>> = hidden.map(|definition| definition.declarator.clone()).collect();
        if let Some(left_out) = left_out.filter(|it| it.is_empty() || it.len() < definitions.len()) {
            self.take(candidate, left_out);
        }
    }

    /// An operator or a member function that was written for its own entry's version of a class goes with that.
    fn has_lost_its_type(&self, candidate: Candidate<'a>, user: &Entry) -> bool {
        let piece = candidate.piece();
        let classes = piece.definitions.iter().filter_map(|it| it.path.rsplit("::").nth(1));
        let is_replaced = |name: &str| {
            let beside =
                self.by_name.get(name).into_iter().flatten().filter(|it| it.entry.number == candidate.entry.number);
            beside.into_iter().any(|&other| {
                other.definitions_of(name).any(|it| it.parameters.is_none() && self.is_hidden(other, it, user))
            })
        };
        let operands = piece.aliases.iter().filter(|_| piece.reach == Reach::Operator);
        classes.chain(operands.map(String::as_str)).any(is_replaced)
    }

    /// Whether another entry's definition stands in the way.
    fn is_hidden(&self, candidate: Candidate, definition: &Definition, user: &Entry) -> bool {
        let rank = |it: Candidate| {
            let is_near = it.entry.number == user.number || (it.entry.is_library() && it.entry.number > user.number);
            (self.chosen.contains_key(&it.id()), is_near, it.entry.number)
        };
        let hides = |rival: &Definition| match (rival.form, definition.form) {
            // `#ifndef` asks for a definition from outside, but not for that of another kernel.
            (Form::DefaultMacro, Form::Macro) => !candidate.entry.is_library(),
            // The overloads that another kernel came with are not meant for this one.
            _ => {
                rival.clashes_with(definition)
                    || (!candidate.entry.is_library() && rival.form != Form::Prototype && rival.is_namesake(definition))
            }
        };
        let rivals = self.by_name[&*definition.name].iter().filter(|it| it.entry.number != candidate.entry.number);
        rivals.filter(|it| rank(**it) > rank(candidate)).any(|rival| {
            let left_out = self.chosen.get(&rival.id()).map_or(&[][..], |(_, left_out)| left_out);
            let is_kept = |it: &&Definition| it.declarator.as_ref().is_none_or(|bytes| !left_out.contains(bytes));
            rival.definitions_of(&definition.name).filter(is_kept).any(hides)
        })
    }

    /// The chosen pieces that a name calls for.
    pub fn meanings(&self, name: &str) -> impl Iterator<Item = Candidate<'a>> {
        self.by_name.get(name).into_iter().flatten().copied().filter(|it| self.chosen.contains_key(&it.id()))
    }

    /// Whether it is an `#include` that an older entry has too.
    pub fn replaces_earlier_include(&self, candidate: Candidate) -> bool {
        let include = candidate.piece().definitions.first().filter(|it| it.form == Form::Include);
        include
            .is_some_and(|it| self.by_name[&*it.name].iter().any(|other| other.entry.number < candidate.entry.number))
    }

    /// The chosen pieces of a block.
    pub fn in_block(&self, entry: &Entry, block: &Block) -> impl Iterator<Item = &(Candidate<'a>, Vec<Range<usize>>)> {
        self.chosen.range((entry.number, block.pieces.start)..(entry.number, block.pieces.end)).map(|(_, piece)| piece)
    }

    /// The device variables that some piece names, with their entries' numbers.
    pub fn variables(&self) -> Vec<(String, usize)> {
        let pieces = || self.chosen.values().map(|(candidate, _)| candidate);
        let is_used = |name: &str| {
            pieces().any(|it| {
                it.piece().mentions.contains(name)
                    && !it.piece().locals.contains(name)
                    && it.definitions_of(name).next().is_none()
            })
        };
        let defined =
            pieces().flat_map(|it| it.piece().definitions.iter().map(|definition| (definition, it.entry.number)));
        let variables = defined.filter(|(it, _)| it.form == Form::DeviceVariable && is_used(&it.name));
        variables.map(|(variable, entry)| (variable.name.clone(), entry)).collect()
    }
}

/// An entry sees those that were there when it ran, in their newest versions. Of later ones it sees only what redefines
/// something, and only in entries without kernels. One program sees nothing of another.
fn visible_pieces<'a>(entries: &'a Entries, root: &Entry) -> Vec<Candidate<'a>> {
    let is_earlier = |entry: &Entry| entry.first_number < root.number;
    let others =
        entries.current.iter().filter(|it| it.first_number != root.first_number && !(it.has_main && root.has_main));
    let earlier =
        entries.current.iter().chain(&entries.replaced).filter(|it| it.number != root.number && is_earlier(it));
    let known: FxHashSet<&str> = earlier.flat_map(|entry| entry.definitions()).map(|it| &*it.path).collect();
    let redefines =
        |it: Candidate| it.piece().definitions.iter().any(|it| it.form != Form::Include && known.contains(&*it.path));
    let pieces = others.flat_map(|entry| Candidate::all_in(entry)).filter(|it| !entries.edited.contains(&it.id()));
    pieces.filter(|&it| is_earlier(it.entry) || (it.entry.is_library() && redefines(it))).collect()
}
