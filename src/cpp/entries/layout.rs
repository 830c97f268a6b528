//! The chosen pieces as excerpts, in the order in which they were first entered, but each after what it needs.

use super::entry::Entry;
use super::piece::{Definition, Reach};
use super::resolution::{Candidate, Resolution};
use crate::cpp::Source;
use crate::cpp::source::{Excerpt, blank};
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::Arc;

/// An entry, and the index of one of its blocks.
type BlockOf<'a> = (&'a Entry, usize);

pub fn lay_out(resolution: &Resolution) -> Source {
    let root = resolution.root;
    let order = order(resolution);
    let runs = order.chunk_by(|a, b| a.0.number == b.0.number && a.1 < b.1);
    let mut context: Vec<_> = runs.map(|run| excerpt(resolution, run)).collect();

    // A macro that a helper needs must not rename a parameter of the entry's own.
    let is_foreign_macro = |name: &&String| {
        let is_macro = |it: Candidate| it.piece().definitions.iter().any(Definition::is_macro);
        resolution.meanings(name).any(|it| it.entry.number != root.number && is_macro(it))
    };
    let locals = root.pieces.iter().flat_map(|piece| &piece.locals).filter(is_foreign_macro);
    let undefinitions: String = locals.map(|name| format!("#undef {name}\n")).collect();
    if !undefinitions.is_empty() {
        let text = Arc::<str>::from(undefinitions);
        context.push(Excerpt { name: root.name().into(), shown: text.clone(), code: text, is_foreign: true });
    }

    let mut code = root.text.code.to_string();
    let moved = order.iter().filter(|(entry, _)| entry.number == root.number);
    moved.for_each(|&(_, block)| blank(&mut code, root.blocks[block].bytes.clone()));
    Source::Entry { context, own: Excerpt { code: code.into(), ..root.text.clone() } }
}

/// The blocks of other entries, and those of the root that they need.
fn order<'a>(resolution: &Resolution<'a>) -> Vec<BlockOf<'a>> {
    let age = |it: Candidate| (it.entry.number == resolution.root.number, it.entry.first_number, it.index);
    let mut pieces: Vec<_> = resolution.chosen.values().map(|(candidate, _)| *candidate).collect();
    pieces.sort_by_key(|it| age(*it));
    let headers: Vec<_> = pieces.iter().copied().filter(|it| it.piece().reach == Reach::All).collect();
    let needs = |user: Candidate<'a>| {
        let block = &user.entry.blocks[user.block()];
        let inside = resolution.in_block(user.entry, block).map(|(it, _)| it.piece());
        let names = inside.flat_map(|piece| piece.mentions.difference(&piece.locals)).chain(&block.mentions);
        // Within an entry, the order is the author's.
        let is_usable = |it: &Candidate| it.entry.number != user.entry.number || it.index < user.index;
        let defining = names.filter(|name| *name != "operator").flat_map(|name| {
            let is_base = |it: &Candidate| it.definitions_of(name).all(|definition| !definition.is_addition);
            let (mut earlier, mut later): (Vec<_>, Vec<_>) =
                resolution.meanings(name).filter(is_base).partition(|it| age(*it) <= age(user));
            // A later piece moves up only if the name has no other meaning yet. Operators follow their types.
            let is_own = earlier.iter().any(|it| it.id() == user.id());
            earlier.retain(|it| it.piece().reach != Reach::Operator || !is_own);
            later.retain(|it| it.piece().reach != Reach::Operator);
            let is_known = earlier.iter().any(|it| it.piece().reach != Reach::Operator);
            earlier.into_iter().chain(later.into_iter().filter(move |_| !is_known))
        });
        // The root's `#include` stands in for an earlier copy of itself.
        let is_before = |it: &Candidate| age(*it) < age(user) || resolution.replaces_earlier_include(*it);
        let headers = headers.iter().copied().filter(is_before).filter(|_| user.piece().reach != Reach::All);
        let mut needed: Vec<_> = defining.chain(headers).filter(is_usable).collect();
        needed.sort_by_key(|it| std::cmp::Reverse((it.piece().reach != Reach::All, age(*it))));
        needed
    };

    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    let foreign = pieces.iter().copied().filter(|it| it.entry.number != resolution.root.number);
    let mut stack = vec![(None, foreign.rev().collect::<Vec<_>>())];
    while let Some((waiting, needed)) = stack.last_mut() {
        match needed.pop() {
            Some(next) if seen.insert((next.entry.number, next.block())) => stack.push((Some(next), needs(next))),
            Some(_) => {}
            None => {
                order.extend(waiting.map(|it: Candidate<'a>| (it.entry, it.block())));
                stack.pop();
            }
        }
    }
    order
}

/// Some blocks of one entry, without the pieces that were not chosen.
fn excerpt(resolution: &Resolution, run: &[BlockOf]) -> Excerpt {
    let entry = run[0].0;
    let (mut code, mut done) = (entry.text.code.to_string(), 0);
    for block in run.iter().map(|&(_, block)| &entry.blocks[block]) {
        blank(&mut code, done..block.bytes.start);
        done = block.bytes.end;
        for index in block.pieces.clone() {
            match resolution.chosen.get(&(entry.number, index)) {
                Some((_, declarators)) => leave_out(&mut code, declarators),
                None => blank(&mut code, entry.pieces[index].bytes.clone()),
            }
        }
    }
    code.truncate(done);
    Excerpt { code: code.into(), is_foreign: entry.number != resolution.root.number, ..entry.text.clone() }
}

/// Blanks some variables of a declaration, and the comma that this may leave at its end.
fn leave_out(code: &mut String, declarators: &[Range<usize>]) {
    declarators.iter().for_each(|declarator| blank(code, declarator.clone()));
    if let Some(last) = declarators.last().filter(|last| code[last.end..].starts_with(';')) {
        let comma = code[..last.end].rfind(',').unwrap_or(last.end);
        blank(code, comma..last.end);
    }
}
