//! Tests and clears the marks of what a whole request touches.

use crate::base::Space;
use crate::device::Span;
use crate::emulator::host::vectorized;
use crate::emulator::memory::addresses::{contains, hull};
use crate::emulator::memory::{Marks, View};
use crate::emulator::run::{Request, Scene};

/// Looking at the marks of so many bytes takes about as long as looking at those of one warp's lanes.
const BYTES_PER_WARP: u64 = 1 << 14;

/// Whether a quick look shows that no byte of a request's span is marked. `start` is its place in the marks.
#[inline(always)]
pub fn is_clear(marks: Marks, start: usize, request: &Request) -> bool {
    request.span.bytes <= budget(request) && !marks.any_near(start..start + request.span.bytes as usize)
}

#[inline(always)]
fn budget(request: &Request) -> u64 {
    BYTES_PER_WARP * u64::from(request.threads.warps().count_ones())
}

/// Grows `known`, a span of global memory without marks, towards a request's. True if it then holds that.
#[inline(always)]
pub fn extend_known(known: &mut Span, View { bytes, marks, at }: View, request: &Request) -> bool {
    let (span, budget) = (request.span, budget(request));
    let mapping = Span { address: span.address - at as u64, bytes: bytes.len() as u64 };
    let has_marks = |start: u64, end: u64| {
        start < end && marks.any_near((start - mapping.address) as usize..(end - mapping.address) as usize)
    };
    let is_near = span.address <= known.end() + budget && known.address <= span.end() + budget;
    for old in [Some(*known).filter(|known| is_near && contains(mapping, *known)), Some(Span { bytes: 0, ..span })] {
        let Some(old) = old else { continue };
        let wanted = hull(old, span);
        let (start, end) =
            (wanted.address.max(old.address.saturating_sub(budget)), wanted.end().min(old.end() + budget));
        if !has_marks(start, old.address) && !has_marks(old.end(), end) {
            *known = Span { address: start, bytes: end - start };
            return contains(*known, span);
        }
    }
    false
}

#[inline(always)]
pub fn mark_written(marks: Marks, start: usize, request: &Request) {
    if marks.bits.is_empty() || request.span.bytes <= 4096 && is_clear(marks, start, request) {
        return;
    }
    request.for_each_span(
        #[inline(always)]
        |span| {
            let at = start + (span.address - request.span.address) as usize;
            marks.fill(at..at + span.bytes as usize, false);
        },
    );
}

/// Keeps global memory's marks true in a launch without checks.
pub fn note_unchecked_write(scene: &Scene, request: &Request) {
    debug_assert_eq!(request.space, Space::Global);
    let view = scene.memory.view(request.span.address).unwrap_or_default();
    vectorized(
        #[inline(always)]
        || mark_written(view.marks, view.at, request),
    );
}
