//! The pending arrays of one device, and which of them read a given storage.
//!
//! Most pending arrays are gone before anything is written, so making one only appends it to a list. They are indexed
//! by their operands when a write first needs that, each of them once.

use super::graph::{Reader, Storage};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct PendingList(Mutex<Lists>);

/// Each is in order of creation, among entries that have since been computed or dropped.
#[derive(Default)]
struct Lists {
    indexed: Vec<Weak<Storage>>,
    new: Vec<Weak<Storage>>,
    next_serial: u64,
}

impl PendingList {
    pub fn add(&self, storage: &Arc<Storage>) {
        push_pruning(&mut self.0.lock().new, Arc::downgrade(storage), is_still_pending);
    }

    /// The oldest first.
    pub fn all(&self) -> Vec<Weak<Storage>> {
        let Lists { indexed, new, .. } = &mut *self.0.lock();
        indexed.retain(is_still_pending);
        new.retain(is_still_pending);
        [&indexed[..], new].concat()
    }

    /// The last `count` entries, pending or not, with the oldest first.
    pub fn newest(&self, count: usize) -> Vec<Weak<Storage>> {
        let Lists { indexed, new, .. } = &*self.0.lock();
        let older = (indexed.len() + new.len()).saturating_sub(count);
        indexed.iter().chain(new).skip(older).cloned().collect()
    }

    /// Those that read `target`, directly or through other pending ones. The oldest come first.
    pub fn readers_of(&self, target: &Arc<Storage>) -> Vec<Weak<Storage>> {
        self.index();
        let (mut found, mut seen, mut unvisited) = (Vec::new(), FxHashSet::default(), vec![target.clone()]);
        while let Some(storage) = unvisited.pop() {
            let mut readers = storage.indexed_readers.lock();
            readers.retain(|reader| is_still_pending(&reader.storage));
            for Reader { serial, storage } in readers.iter().filter(|reader| seen.insert(reader.serial)) {
                found.push((*serial, storage.clone()));
                unvisited.extend(storage.upgrade());
            }
        }
        found.sort_unstable_by_key(|(serial, _)| *serial);
        found.into_iter().map(|(_, storage)| storage).collect()
    }

    fn index(&self) {
        let Lists { indexed, new, next_serial } = &mut *self.0.lock();
        for entry in new.drain(..) {
            let note = |operand: &Arc<Storage>| {
                let reader = Reader { serial: *next_serial, storage: entry.clone() };
                push_pruning(&mut operand.indexed_readers.lock(), reader, |reader| is_still_pending(&reader.storage));
            };
            if entry.upgrade().and_then(|it| it.with_recipe(|recipe| recipe.storages().for_each(note))).is_some() {
                *next_serial += 1;
                push_pruning(indexed, entry, is_still_pending);
            }
        }
    }
}

/// Drops stale entries whenever the list is full, so that it stays in proportion to the live ones.
pub fn push_pruning<T>(list: &mut Vec<T>, entry: T, is_live: fn(&T) -> bool) {
    // Enough for the steps of several expressions, so that most are gone before they are looked at.
    const LEAST_ROOM: usize = 64;
    if list.len() == list.capacity() && !list.is_empty() {
        list.retain(is_live);
        list.reserve(list.len().max(LEAST_ROOM));
    }
    list.push(entry);
}

fn is_still_pending(entry: &Weak<Storage>) -> bool {
    entry.upgrade().is_some_and(|storage| storage.is_pending())
}
