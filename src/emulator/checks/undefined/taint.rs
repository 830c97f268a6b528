//! Which of a warp's registers hold undefined values, and how those spread.

use super::bits;
use crate::base::Space;
use crate::emulator::arithmetic::{Flow, Gathering, Integer, Operation, Sources};
use crate::emulator::code::{Instruction, Op};
use crate::emulator::lanes::{Lanes, Slot, WARP, each, has, lanes_where};
use crate::emulator::run::{Actor, Frame, Scene};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

/// Where an undefined value came from.
#[derive(Clone, Copy)]
pub struct Source {
    pub reader: Actor,
    pub cause: Cause,
}

#[derive(Clone, Copy)]
pub enum Cause {
    Unwritten {
        space: Space,
        address: u64,
        bytes: u32,
    },
    /// So far into a named local, which indexes the kernel's variables.
    Unset {
        variable: usize,
        offset: u32,
        bytes: u32,
    },
    /// A shuffle read this lane, which took no part in it.
    AbsentLane(usize),
}

/// What is undefined about one lane's word.
#[derive(Clone, Copy)]
pub struct Flaw {
    pub source: Source,
    /// The undefined ones.
    pub bits: u32,
    /// False if part of the element was written, as with a struct's padding. Such a value may be moved and used.
    pub whole: bool,
    /// It lay beside written bytes, and has only been moved since.
    pub may_be_padding: bool,
}

impl Flaw {
    pub fn whole(source: Source) -> Self {
        Self { source, bits: !0, whole: true, may_be_padding: false }
    }

    /// Of several causes, a report names the first unwritten element.
    pub fn rank(&self) -> u64 {
        match self.source.cause {
            Cause::Unwritten { address, .. } => address,
            Cause::Unset { offset, .. } => offset.into(),
            Cause::AbsentLane(lane) => u64::MAX - (WARP - lane) as u64,
        }
    }
}

/// The flaws of one row.
pub type Flaws = [Option<Flaw>; WARP];

#[derive(Default)]
pub struct Taint {
    /// By their place among the block's registers. Rows without flaws are left out.
    rows: FxHashMap<usize, Box<Flaws>>,
}

fn key(frame: &Frame, slot: Slot) -> usize {
    frame.rows.start + slot.0 as usize
}

impl Taint {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
    }

    pub fn row(&self, frame: &Frame, slot: Slot) -> Option<&Flaws> {
        self.rows.get(&key(frame, slot)).filter(|_| !slot.is_constant()).map(|flaws| &**flaws)
    }

    pub fn flaw(&self, frame: &Frame, slot: Slot, lane: usize) -> Option<Flaw> {
        self.row(frame, slot)?[lane]
    }

    /// The first flaw that computing with these rows in these lanes would meet.
    pub fn first(&self, frame: &Frame, slots: &[Slot], lanes: Lanes) -> Option<Flaw> {
        let rows = slots.iter().filter_map(|&slot| self.row(frame, slot));
        rows.flat_map(|row| each(lanes).filter_map(|lane| row[lane])).filter(|flaw| flaw.whole).min_by_key(Flaw::rank)
    }

    /// The lanes in which these rows have no other flaws than those that `is_such` accepts.
    pub fn only(&self, frame: &Frame, slots: &[Slot], is_such: impl Fn(Flaw) -> bool) -> Lanes {
        lanes_where(|lane| slots.iter().filter_map(|&slot| self.flaw(frame, slot, lane)).all(&is_such))
    }

    pub fn set(&mut self, frame: &Frame, slot: Slot, lanes: Lanes, flaws: Option<&Flaws>) {
        let key = key(frame, slot);
        if flaws.is_none() && !self.rows.contains_key(&key) {
            return;
        }
        let row = self.rows.entry(key).or_insert_with(|| Box::new([None; WARP]));
        each(lanes).for_each(|lane| row[lane] = flaws.and_then(|flaws| flaws[lane]));
        if row.iter().all(Option::is_none) {
            self.rows.remove(&key);
        }
    }

    /// Drops the flaws of the rows in a range that `is_live` denies.
    pub fn prune(&mut self, rows: &Range<usize>, is_live: impl Fn(usize) -> bool) {
        self.rows.retain(|key, _| *key < rows.start || *key < rows.end && is_live(key - rows.start));
    }

    pub fn clean(&mut self, frame: &Frame, slots: &[Slot], lanes: Lanes) {
        slots.iter().for_each(|&slot| self.set(frame, slot, lanes, None));
    }

    /// Passes the flaws of a computation's sources on to its results.
    pub fn compute(&mut self, scene: &Scene, warp: usize, lanes: Lanes, flow: Flow, gathering: &Gathering) {
        let (frame, Instruction { sources, results, .. }) = (&*scene.group.frame, scene.instruction());
        if sources.iter().all(|&slot| self.row(frame, slot).is_none()) {
            return self.clean(frame, results, lanes);
        }
        let rows: Vec<Option<&Flaws>> = sources.iter().map(|&slot| self.row(frame, slot)).collect();
        let moved = |source: usize, lane: usize| rows[source]?[lane];
        let used =
            |source: usize, lane: usize| Some(Flaw::whole(moved(source, lane).filter(|flaw| flaw.whole)?.source));
        let mixed = |lane: usize| (0..rows.len()).filter_map(|source| used(source, lane)).min_by_key(Flaw::rank);
        let holds = |source: usize, lane: usize, word: u32| {
            moved(source, lane).is_none() && scene.row(sources[source], warp)[lane] == word
        };
        // Only a word with nothing but undefined data in it is known to be undefined wherever it is taken apart.
        let all_undefined =
            |lane: usize| (0..rows.len()).all(|source| sources[source].is_constant() || used(source, lane).is_some());
        let gathered = |elements: &[Sources]| {
            let flaw =
                |sources: &Sources| sources.iter().filter_map(|&(row, lane)| used(row, lane)).min_by_key(Flaw::rank);
            elements.iter().map(flaw).reduce(Option::and).flatten()
        };
        // CUB gets an exclusive sum as the inclusive one less the input, which is right even where that is undefined.
        let subtracts = matches!(&scene.instruction().op, Op::Compute(it) if matches!(it.operation, Operation::Integer(Integer::Subtract, _)));
        let may_cancel = subtracts && scene.findings.is_rehearsing && scene.instruction().is_foreign();
        let values: Vec<_> = sources.iter().take(4).map(|&slot| scene.row(slot, warp)).collect();
        let by_bits = |result: usize, lane: usize| {
            let Op::Compute(computation) = &scene.instruction().op else { return None };
            let words: SmallVec<[_; 4]> =
                values.iter().enumerate().map(|(at, row)| (row[lane], moved(at, lane))).collect();
            bits::flaw_of(&computation.operation, &words, result, scene.findings.is_rehearsing)
        };
        let flaw = |result: usize, lane: usize| match flow {
            _ if !has(lanes, lane) => None,
            _ if may_cancel && moved(0, lane).is_some() && moved(rows.len() / 2, lane).is_some() => None,
            _ if let Some(flaw) = by_bits(result, lane) => flaw,
            Flow::Mix => mixed(lane),
            Flow::Copy => moved(result, lane),
            Flow::Absorb(word) => mixed(lane).filter(|_| !(0..rows.len()).any(|source| holds(source, lane, word))),
            Flow::Select => used(2, lane).or_else(|| moved(usize::from(holds(2, lane, 0)), lane)),
            Flow::Pack => mixed(lane).filter(|_| all_undefined(lane)),
            Flow::Warp => gathered(&gathering[result][lane]),
        };
        let flaws: Vec<Flaws> =
            (0..results.len()).map(|result| std::array::from_fn(|lane| flaw(result, lane))).collect();
        results.iter().zip(&flaws).for_each(|(&slot, flaws)| self.set(frame, slot, lanes, Some(flaws)));
    }
}
