//! The chosen parts as passages, in the order in which they were first entered, but each after what it needs.

use super::choice::{Candidate, Choice};
use super::entry::Entry;
use super::part::{Definition, Reach};
use crate::cpp::Source;
use crate::cpp::source::{Passage, blank};
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::Arc;

/// An entry, and the index of one of its blocks.
type BlockOf<'a> = (&'a Entry, usize);

pub fn lay_out(choice: &Choice) -> Source {
    let root = choice.root;
    let order = order(choice);
    let runs = order.chunk_by(|a, b| a.0.number == b.0.number && a.1 < b.1);
    let mut context: Vec<_> = runs.map(|run| passage(choice, run)).collect();

    // A macro that a helper needs must not rename a parameter of the entry's own.
    let is_foreign_macro = |name: &&String| {
        let is_macro = |it: Candidate| it.part().definitions.iter().any(Definition::is_macro);
        choice.meanings(name).any(|it| it.entry.number != root.number && is_macro(it))
    };
    let locals = root.parts.iter().flat_map(|part| &part.locals).filter(is_foreign_macro);
    let undefinitions: String = locals.map(|name| format!("#undef {name}\n")).collect();
    if !undefinitions.is_empty() {
        let text = Arc::<str>::from(undefinitions);
        context.push(Passage { name: root.name().into(), shown: text.clone(), code: text, is_foreign: true });
    }

    let mut code = root.text.code.to_string();
    let moved = order.iter().filter(|(entry, _)| entry.number == root.number);
    moved.for_each(|&(_, block)| blank(&mut code, root.blocks[block].bytes.clone()));
    Source::Entry { context, own: Passage { code: code.into(), ..root.text.clone() } }
}

/// The blocks of other entries, and those of the root that they need.
fn order<'a>(choice: &Choice<'a>) -> Vec<BlockOf<'a>> {
    let age = |it: Candidate| (it.entry.number == choice.root.number, it.entry.first_number, it.index);
    let mut parts: Vec<_> = choice.chosen.values().map(|(candidate, _)| *candidate).collect();
    parts.sort_by_key(|it| age(*it));
    let headers: Vec<_> = parts.iter().copied().filter(|it| it.part().reach == Reach::All).collect();
    let needs = |user: Candidate<'a>| {
        let block = &user.entry.blocks[user.block()];
        let inside = choice.in_block(user.entry, block).map(|(it, _)| it.part());
        let names = inside.flat_map(|part| part.mentions.difference(&part.locals)).chain(&block.mentions);
        // Within an entry, the order is the author's.
        let is_usable = |it: &Candidate| it.entry.number != user.entry.number || it.index < user.index;
        let defining = names.filter(|name| *name != "operator").flat_map(|name| {
            let is_base = |it: &Candidate| it.definitions_of(name).all(|definition| !definition.is_addition);
            let (mut earlier, mut later): (Vec<_>, Vec<_>) =
                choice.meanings(name).filter(is_base).partition(|it| age(*it) <= age(user));
            // A later part moves up only if the name has no other meaning yet. Operators follow their types.
            let is_own = earlier.iter().any(|it| it.id() == user.id());
            earlier.retain(|it| it.part().reach != Reach::Operator || !is_own);
            later.retain(|it| it.part().reach != Reach::Operator);
            let is_known = earlier.iter().any(|it| it.part().reach != Reach::Operator);
            earlier.into_iter().chain(later.into_iter().filter(move |_| !is_known))
        });
        // The root's `#include` stands in for an earlier copy of itself.
        let is_before = |it: &Candidate| age(*it) < age(user) || choice.replaces_earlier_include(*it);
        let headers = headers.iter().copied().filter(is_before).filter(|_| user.part().reach != Reach::All);
        let mut needed: Vec<_> = defining.chain(headers).filter(is_usable).collect();
        needed.sort_by_key(|it| std::cmp::Reverse((it.part().reach != Reach::All, age(*it))));
        needed
    };

    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    let foreign = parts.iter().copied().filter(|it| it.entry.number != choice.root.number);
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

/// Some blocks of one entry, without the parts that were not chosen.
fn passage(choice: &Choice, run: &[BlockOf]) -> Passage {
    let entry = run[0].0;
    let (mut code, mut done) = (entry.text.code.to_string(), 0);
    for block in run.iter().map(|&(_, block)| &entry.blocks[block]) {
        blank(&mut code, done..block.bytes.start);
        done = block.bytes.end;
        for index in block.parts.clone() {
            match choice.chosen.get(&(entry.number, index)) {
                Some((_, declarators)) => leave_out(&mut code, declarators),
                None => blank(&mut code, entry.parts[index].bytes.clone()),
            }
        }
    }
    code.truncate(done);
    Passage { code: code.into(), is_foreign: entry.number != choice.root.number, ..entry.text.clone() }
}

/// Blanks some variables of a declaration, and the comma that this may leave at its end.
fn leave_out(code: &mut String, declarators: &[Range<usize>]) {
    declarators.iter().for_each(|declarator| blank(code, declarator.clone()));
    if let Some(last) = declarators.last().filter(|last| code[last.end..].starts_with(';')) {
        let comma = code[..last.end].rfind(',').unwrap_or(last.end);
        blank(code, comma..last.end);
    }
}
