//! A block's accesses to one space since its last barrier, while their shapes alone show that none races.
//!
//! Usually the next barrier comes first, as in a tiled matmul, and they never have to enter the shadow.

use super::stamp::Stamp;
use crate::base::AccessKind;
use crate::device::Span;
use crate::emulator::lanes::{Row, Threads, WARP};
use crate::emulator::memory::addresses::{hull, overlap};
use crate::emulator::run::{Addresses, Pattern, Request};
use std::rc::Rc;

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
    pattern: Option<Rc<Pattern>>,
    /// Where the rest lies among [`Pending::rows`]: its threads, unless they fill the cube, and its list.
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
fn are_private(pattern: &Pattern, span: Span, earlier: &Access) -> bool {
    let Some(other) = earlier.pattern.as_deref() else { return false };
    let is_alike = std::ptr::eq(pattern, other) || (other.steps, other.bytes) == (pattern.steps, pattern.bytes);
    is_alike
        && match span.address.abs_diff(earlier.span.address) {
            0 => pattern.is_injective && (other.cube.first, other.cube.free) == (pattern.cube.first, pattern.cube.free),
            shift => pattern.keeps_apart(Some(shift as u32)),
        }
}

#[inline(always)]
fn may_race(request: &Request, accesses: &[Access]) -> bool {
    let span = request.span;
    for (compared, earlier) in accesses.iter().rev().take_while(|earlier| overlap(earlier.reach, span)).enumerate() {
        let is_safe =
            !overlap(earlier.span, span) || request.pattern().is_some_and(|own| are_private(own, span, earlier));
        if compared == MOST_COMPARED || !is_safe {
            return true;
        }
    }
    false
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
        let pattern = request.pattern();
        if self.is_closed || kind == AccessKind::Store && !pattern.is_some_and(|pattern| pattern.is_injective) {
            return false;
        }
        for (other, accesses) in KINDS.into_iter().zip(&self.accesses) {
            let is_near = accesses.last().is_some_and(|last| overlap(last.reach, span));
            if is_near && (other != kind || kind == AccessKind::Store) && may_race(request, accesses) {
                return false;
            }
        }
        let (accesses, full) = (&mut self.accesses[kind as usize], pattern.filter(|pattern| pattern.cube.is_full));
        let reach = match accesses.last_mut() {
            Some(last)
                if last.span == span && full.zip(last.pattern.as_ref()).is_some_and(|(a, b)| Rc::ptr_eq(a, b)) =>
            {
                last.stamp = stamp;
                return true;
            }
            Some(last) => hull(last.reach, span),
            None => span,
        };
        if accesses.len() == MOST_ACCESSES {
            return false;
        }
        accesses.push(Access { stamp, bytes, span, reach, pattern: pattern.cloned(), rows: self.rows.len() });
        if full.is_none() {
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
            let threads = match access.pattern.as_ref().map(|pattern| pattern.cube) {
                Some(cube) if cube.is_full => {
                    let is_within = |number: u32, bits: u32| (number ^ cube.first) & !cube.free & bits == 0;
                    let lanes = Row::from_fn(|lane| lane as u32).select(|lane| is_within(lane, 31));
                    Threads::new(Row::from_fn(|warp| if is_within((warp * WARP) as u32, !31) { lanes } else { 0 }))
                }
                _ => Threads::new(self.rows[access.rows]),
            };
            for (index, (warp, lanes)) in threads.parts().enumerate() {
                let low = match &access.pattern {
                    Some(pattern) => pattern.row(access.span.address as u32, warp),
                    None => self.rows[access.rows + 1 + index],
                };
                visit(access, kind, warp, lanes, &low);
            }
        }
        self.clear();
        self.is_closed = true;
    }
}
