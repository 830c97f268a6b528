//! A block's accesses to one space since its last barrier, while their shapes alone show that none races.
//!
//! Usually the next barrier comes first, as in a tiled matmul, and they never have to enter the shadow.

use super::order::Stamp;
use crate::base::AccessKind;
use crate::device::Span;
use crate::emulator::lanes::{Row, Threads, WARP};
use crate::emulator::memory::addresses::{hull, overlap};
use crate::emulator::run::{Addresses, Lattice, Request};

const MOST_ACCESSES: usize = 4096;

/// A new access is compared with at most so many earlier ones of a kind.
const MOST_COMPARED: usize = 80;

pub struct Access {
    pub stamp: Stamp,
    pub bytes: u32,
    pub span: Span,
    /// Around its span and those of the earlier ones of its kind.
    reach: Span,
    /// `None` if its addresses are listed.
    lattice: Option<Lattice>,
    /// Where the rest lies among [`Pending::rows`]: its threads, unless they fill the lattice, and its list.
    rows: usize,
}

#[derive(Default)]
pub struct Pending {
    /// By their kind. The atomics are those whose results nothing reads.
    accesses: [Vec<Access>; 3],
    rows: Vec<Row>,
    /// Whether accesses have entered the shadow since the barrier, so that all must.
    pub is_closed: bool,
}

const KINDS: [AccessKind; 3] = [AccessKind::Load, AccessKind::Store, AccessKind::Atomic];

/// Whether each byte that two requests both touch is touched by one thread only.
#[inline(always)]
fn are_private(lattice: &Lattice, bytes: u32, earlier: &Access) -> bool {
    let Some(other) = earlier.lattice.as_ref().filter(|other| other.steps == lattice.steps) else { return false };
    let pieces = lattice.pieces(bytes);
    earlier.bytes == bytes
        && match lattice.start.abs_diff(other.start) {
            0 => pieces.is_injective && (other.cube.first, other.cube.free) == (lattice.cube.first, lattice.cube.free),
            shift => pieces.are_apart(Some(shift)),
        }
}

impl Pending {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.accesses.iter_mut().for_each(Vec::clear);
        self.rows.clear();
        self.is_closed = false;
    }

    /// Takes a request if it cannot race with itself or with those that it has.
    #[inline(always)]
    pub fn add(&mut self, request: &Request, stamp: Stamp) -> bool {
        let (kind, bytes, span) = (request.op.kind, request.op.bytes, request.span);
        let lattice = if let Addresses::Lattice(lattice) = request.addresses { Some(lattice) } else { None };
        if self.is_closed || kind == AccessKind::Store && !lattice.is_some_and(|it| it.pieces(bytes).is_injective) {
            return false;
        }
        let mut twin = None;
        for (other, accesses) in KINDS.into_iter().zip(&self.accesses) {
            // Reads cannot race with reads, but one that repeats a late one need not be kept.
            let may_race = other != kind || kind == AccessKind::Store;
            let near = accesses.iter().enumerate().rev().take_while(|(_, earlier)| overlap(earlier.reach, span));
            for (compared, (index, earlier)) in near.take(if may_race { usize::MAX } else { 1 }).enumerate() {
                let overlaps = overlap(earlier.span, span);
                let is_safe = || !overlaps || lattice.is_some_and(|lattice| are_private(lattice, bytes, earlier));
                if may_race && (compared == MOST_COMPARED || !is_safe()) {
                    return false;
                }
                let is_same = |lattice: &Lattice| lattice.cube.is_full && earlier.lattice.as_ref() == Some(lattice);
                if other == kind && earlier.span == span && earlier.bytes == bytes && lattice.is_some_and(is_same) {
                    twin = Some(index);
                }
            }
        }
        let accesses = &mut self.accesses[kind as usize];
        if let Some(index) = twin {
            accesses[index].stamp = stamp;
            return true;
        }
        if accesses.len() == MOST_ACCESSES {
            return false;
        }
        let reach = accesses.last().map_or(span, |last| hull(last.reach, span));
        accesses.push(Access { stamp, bytes, span, reach, lattice: lattice.copied(), rows: self.rows.len() });
        if !lattice.is_some_and(|lattice| lattice.cube.is_full) {
            self.rows.push(*request.threads.by_warp());
        }
        if let Addresses::Listed(rows) = request.addresses {
            self.rows.extend(request.threads.parts().map(|(warp, _)| rows[warp]));
        }
        true
    }

    /// Calls `visit` with each access and its kind, and each of its warps with their lanes and low addresses.
    #[inline(always)]
    pub fn close(&mut self, mut visit: impl FnMut(&Access, AccessKind, usize, u32, &Row)) {
        for (kind, access) in
            KINDS.into_iter().zip(&self.accesses).flat_map(|(kind, all)| all.iter().map(move |one| (kind, one)))
        {
            let threads = match access.lattice {
                Some(Lattice { cube, .. }) if cube.is_full => {
                    let is_within = |number: u32, bits: u32| (number ^ cube.first) & !cube.free & bits == 0;
                    let lanes = Row::from_fn(|lane| lane as u32).select(|lane| is_within(lane, 31));
                    Threads::new(Row::from_fn(|warp| if is_within((warp * WARP) as u32, !31) { lanes } else { 0 }))
                }
                _ => Threads::new(self.rows[access.rows]),
            };
            for (index, (warp, lanes)) in threads.parts().enumerate() {
                let low =
                    access.lattice.map_or_else(|| self.rows[access.rows + 1 + index], |lattice| lattice.row(warp));
                visit(access, kind, warp, lanes, &low);
            }
        }
        self.clear();
        self.is_closed = true;
    }
}
