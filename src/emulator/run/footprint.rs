//! Which bytes of global memory have been read, written and updated.

use super::Request;
use crate::base::AccessKind;
use crate::device::{Footprint, Span};
use rustc_hash::FxHashMap;

pub const PAGE_BYTES: u64 = 1 << 17;

/// For each kind of access, one bit for each byte of a page. Empty until the first such access.
type Planes = [Vec<u64>; 3];

#[derive(Default)]
pub struct Touched {
    pages: FxHashMap<u64, Planes>,
}

/// Calls `visit` with each page that `span` touches, and its share of the span.
#[inline(always)]
pub fn for_each_page(span: Span, mut visit: impl FnMut(u64, Span)) {
    let mut address = span.address;
    while address < span.end() {
        let end = span.end().min((address / PAGE_BYTES + 1) * PAGE_BYTES);
        visit(address / PAGE_BYTES, Span { address, bytes: end - address });
        address = end;
    }
}

impl Touched {
    /// Notes an access within one page. True if it conflicts with an earlier one, as any do but two reads or two atomics.
    #[inline(always)]
    pub fn mark(&mut self, kind: AccessKind, span: Span) -> bool {
        let planes = self.pages.entry(span.address / PAGE_BYTES).or_default();
        if planes[kind as usize].is_empty() {
            planes[kind as usize] = vec![0; PAGE_BYTES as usize / 64];
        }
        let (start, last) = ((span.address % PAGE_BYTES) as usize, ((span.end() - 1) % PAGE_BYTES) as usize);
        let mut conflicts = 0;
        for (index, plane) in planes.iter_mut().enumerate().filter(|(_, plane)| !plane.is_empty()) {
            let is_own = index == kind as usize;
            let [tested, set] =
                [!is_own || kind == AccessKind::Store, is_own].map(|holds| u64::from(holds).wrapping_neg());
            let mut visit = |word: &mut u64, bits: u64| {
                conflicts |= *word & bits & tested;
                *word |= bits & set;
            };
            let (head, tail) = (!0 << (start % 64), !0 >> (63 - last % 64));
            match &mut plane[start / 64..=last / 64] {
                [only] => visit(only, head & tail),
                [first, middle @ .., last] => {
                    visit(first, head);
                    middle.iter_mut().for_each(|word| visit(word, !0));
                    visit(last, tail);
                }
                [] => {}
            }
        }
        conflicts != 0
    }

    #[inline(never)]
    pub fn add(&mut self, request: &Request) {
        request.for_each_span(|span| for_each_page(span, |_, part| _ = self.mark(request.op.kind, part)));
    }

    pub fn merge(&mut self, other: Self) {
        for (page, planes) in other.pages {
            for (own, plane) in self.pages.entry(page).or_default().iter_mut().zip(planes) {
                own.resize(own.len().max(plane.len()), 0);
                own.iter_mut().zip(plane).for_each(|(word, bits)| *word |= bits);
            }
        }
    }

    pub fn footprint(self, step: u64) -> Footprint {
        let mut pages: Vec<(u64, Planes)> = self.pages.into_iter().collect();
        pages.sort_unstable_by_key(|page| page.0);
        let spans = |kind: AccessKind| {
            let mut spans: Vec<Span> = vec![];
            for (page, planes) in &pages {
                for (mut word, start) in planes[kind as usize].iter().copied().zip((page * PAGE_BYTES..).step_by(64)) {
                    while word != 0 {
                        let skipped = word.trailing_zeros();
                        let (address, bytes) = (start + u64::from(skipped), (word >> skipped).trailing_ones());
                        match spans.last_mut() {
                            Some(last) if last.end() == address => last.bytes += u64::from(bytes),
                            _ => spans.push(Span { address, bytes: bytes.into() }),
                        }
                        word &= u64::MAX.unbounded_shl(skipped + bytes);
                    }
                }
            }
            spans
        };
        let [reads, writes, atomics] = [AccessKind::Load, AccessKind::Store, AccessKind::Atomic].map(spans);
        Footprint { step, reads, writes, atomics }
    }
}
