//! Tests and clears the marks of what a whole request touches.

use crate::device::Span;
use crate::emulator::code::Kernel;
use crate::emulator::host::vectorized;
use crate::emulator::memory::addresses::{contains, hull};
use crate::emulator::memory::{Marks, View};
use crate::emulator::run::{Request, Scene};

/// Looking at the marks of so many bytes takes about as long as looking at those of one warp's lanes.
const BYTES_PER_WARP: u64 = 1 << 14;

const LOOK_AHEAD: u64 = 1 << 14;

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
fn extend_known(known: &mut Span, View { bytes, marks, at }: View, request: &Request) -> bool {
    let (span, budget) = (request.span, budget(request));
    let mapping = Span { address: span.address - at as u64, bytes: bytes.len() as u64 };
    let place = |address: u64| (address - mapping.address) as usize;
    let is_near = span.address <= known.end() + budget && known.address <= span.end() + budget;
    let mut old = if is_near && contains(mapping, *known) { *known } else { Span { bytes: 0, ..span } };
    loop {
        let wanted = hull(old, span);
        let (start, end) =
            (wanted.address.max(old.address.saturating_sub(budget)), wanted.end().min(old.end() + budget));
        let has_marks = start < old.address && marks.any_near(place(start)..place(old.address))
            || old.end() < end && marks.any_near(place(old.end())..place(end));
        if !has_marks {
            // The next requests usually lie a little further on.
            let further = (end + LOOK_AHEAD).min(mapping.end());
            let end = if old.bytes > 0 && !marks.any_near(place(end)..place(further)) { further } else { end };
            *known = Span { address: start, bytes: end - start };
            return contains(*known, span);
        }
        if old.bytes == 0 {
            return false;
        }
        old = Span { bytes: 0, ..span };
    }
}

#[inline(always)]
pub fn mark_written(marks: Marks, start: usize, request: &Request) {
    request.for_each_span(
        #[inline(always)]
        |span| {
            let at = start + (span.address - request.span.address) as usize;
            marks.fill(at..at + span.bytes as usize, false);
        },
    );
}

/// For each access, a span of global memory that is known to be written.
pub struct Written(Vec<Span>);

impl Written {
    pub fn new(kernel: &Kernel) -> Self {
        Self(vec![Span::default(); kernel.accesses])
    }

    pub fn forget(&mut self) {
        self.0.fill(Span::default());
    }

    /// False if a request to global memory may touch unwritten bytes.
    #[inline(always)]
    pub fn holds(&mut self, scene: &Scene, request: &Request) -> bool {
        let known = &mut self.0[request.op.number];
        contains(*known, request.span) || extend_known(known, scene.view(request), request)
    }

    /// Clears the marks of what a request to global memory writes.
    #[inline(always)]
    pub fn add(&mut self, scene: &Scene, request: &Request) {
        if !contains(self.0[request.op.number], request.span) {
            self.mark(scene, request);
        }
    }

    #[inline(never)]
    fn mark(&mut self, scene: &Scene, request: &Request) {
        vectorized(
            #[inline(always)]
            || {
                if !self.holds(scene, request) {
                    mark_written(scene.view(request).marks, scene.view(request).at, request);
                }
            },
        );
    }
}
