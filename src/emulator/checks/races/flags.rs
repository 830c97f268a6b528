//! What threads pass on to each other through flags: words of memory that one sets after a fence and another reads.
//!
//! A lock, a counter, an `mbarrier` and a barrier for part of a block are flags too. A thread's vector clock has an
//! entry for each flag and not for each thread, so it stays short however large the grid is.

use super::stamp::Stamp;
use crate::emulator::lanes::{Row, WARP};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A thread tells apart so many flags. Older ones count as one.
const MOST_KNOWN: usize = 32;

/// An access that none of so many later publications of its block covers is given the benefit of the doubt.
const MOST_SEARCHED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flag {
    pub address: u64,
    /// The block to which it carries order, or `None` for the whole device.
    pub block: Option<u32>,
}

/// Every publication is also made here, for the threads that have dropped its own flag.
const ANY: Flag = Flag { address: u64::MAX, block: None };

/// A thread has read a flag as it was before the time `seen`, and has followed that with a fence up to `acquired`.
#[derive(Clone, Copy, PartialEq)]
pub struct Reading {
    pub flag: Flag,
    pub seen: Stamp,
    pub acquired: Stamp,
}

/// A thread's vector clock. Threads that know the same share one.
#[derive(Clone, Default)]
pub struct Known(Option<Rc<[Reading]>>);

impl Known {
    #[inline(always)]
    pub fn readings(&self) -> &[Reading] {
        self.0.as_deref().unwrap_or_default()
    }

    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.readings(), other.readings()) || self.0.is_none() && other.0.is_none()
    }

    pub fn has_seen(&self, flag: Flag, time: Stamp) -> bool {
        self.readings().iter().any(|reading| time < reading.seen && (reading.flag == flag || reading.flag == ANY))
    }

    pub fn join(&self, other: &Self) -> Self {
        match self.0 {
            None => other.clone(),
            _ if self.is(other) => self.clone(),
            _ => self.with(other.readings().iter().copied()),
        }
    }

    pub fn with(&self, more: impl IntoIterator<Item = Reading>) -> Self {
        let mut all = self.readings().to_vec();
        more.into_iter().for_each(|reading| merge(&mut all, reading));
        if all.len() > MOST_KNOWN {
            all.sort_by_key(|reading| std::cmp::Reverse(reading.seen));
            let seen = all[MOST_KNOWN - 1].seen;
            all.truncate(MOST_KNOWN - 1);
            merge(&mut all, Reading { flag: ANY, seen, acquired: seen });
        }
        if all == self.readings() { self.clone() } else { Self(Some(all.into())) }
    }

    pub fn after_fence(&self) -> Self {
        self.with(self.readings().iter().map(|reading| Reading { acquired: reading.seen, ..*reading }))
    }
}

fn merge(all: &mut Vec<Reading>, new: Reading) {
    match all.iter_mut().find(|reading| reading.flag == new.flag) {
        Some(old) => (old.seen, old.acquired) = (old.seen.max(new.seen), old.acquired.max(new.acquired)),
        None => all.push(new),
    }
}

/// What the fences of one warp have covered.
#[derive(Default)]
pub struct Release {
    /// The accesses of each lane before this time.
    pub by_lane: Row,
    /// Those of its whole block before this time.
    pub horizon: Stamp,
    pub known: Known,
}

/// A warp has set a flag.
#[derive(Clone)]
pub struct Publication {
    pub at: Stamp,
    pub warp: u32,
    /// What other warps of its block had covered with fences, and passed on at a barrier.
    pub horizon: Stamp,
    pub release: Rc<Release>,
}

impl Publication {
    fn covers(&self, access: Stamp, thread: usize) -> bool {
        access < self.horizon.max(self.release.horizon)
            || thread / WARP == self.warp as usize && access < self.release.by_lane[thread % WARP]
    }

    fn repeats(&self, other: &Self) -> bool {
        (self.warp, self.horizon) == (other.warp, other.horizon) && Rc::ptr_eq(&self.release, &other.release)
    }
}

/// What reading a flag tells: the publications before `until`, and all that their threads knew.
#[derive(Clone, Default)]
pub struct News {
    pub until: Stamp,
    pub known: Known,
}

#[derive(Default)]
struct State {
    news: News,
    /// An `mbarrier` tells only of the phases that are over.
    completed: News,
    parity: u64,
}

#[derive(Default)]
pub struct Flags {
    states: FxHashMap<Flag, State>,
    /// By flag and block, in the order of time.
    publications: FxHashMap<(Flag, u32), Vec<Publication>>,
    pub count: usize,
}

impl Flags {
    pub fn publish(&mut self, flag: Flag, block: u32, publication: &Publication, known: &Known) {
        for flag in [flag, ANY] {
            let earlier = self.publications.entry((flag, block)).or_default();
            if !earlier.iter().rev().take(WARP).any(|earlier| earlier.repeats(publication)) {
                earlier.push(publication.clone());
                self.count += 1;
            }
        }
        let news = &mut self.states.entry(flag).or_default().news;
        *news = News { until: publication.at + 1, known: news.known.join(known) };
    }

    pub fn news(&self, flag: Flag) -> Option<&News> {
        self.states.get(&flag).map(|state| &state.news)
    }

    /// The news of an `mbarrier` whose phase has this parity. It must be asked before each publication too.
    pub fn completed(&mut self, flag: Flag, parity: u64) -> &News {
        let state = self.states.entry(flag).or_default();
        if std::mem::replace(&mut state.parity, parity) != parity {
            state.completed = state.news.clone();
        }
        &state.completed
    }

    /// When an access of a block's thread was first published at `flag`, if that was before `until`.
    pub fn first_covering(&self, flag: Flag, block: u32, thread: usize, access: Stamp, until: Stamp) -> Option<Stamp> {
        let all = self.publications.get(&(flag, block))?;
        let later = all[all.partition_point(|publication| publication.at < access)..].iter();
        let mut candidates = later.take_while(|publication| publication.at < until).enumerate();
        let found =
            candidates.find(|(index, publication)| *index == MOST_SEARCHED || publication.covers(access, thread));
        found.map(|(_, publication)| publication.at)
    }

    pub fn was_published(&self, block: u32, thread: usize, access: Stamp) -> bool {
        self.first_covering(ANY, block, thread, access, Stamp::MAX).is_some()
    }
}
