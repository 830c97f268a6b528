//! Stops accesses that are misaligned, or leave the array or variable that their pointer derives from.

use super::places::Places;
use crate::base::{ErrorKind, Fault, Space};
use crate::device::Span;
use crate::emulator::code::{Kernel, MemoryOp};
use crate::emulator::lanes::{Lanes, each, first, has};
use crate::emulator::memory::addresses::{GRID_WORKSPACE, HEAP, contains};
use crate::emulator::run::{Request, Scene, WarpRequest};

pub struct Bounds<'a> {
    places: &'a Places,
    /// For each access, the span that last held its request.
    usual: Vec<(Space, Span)>,
}

impl<'a> Bounds<'a> {
    pub fn new(places: &'a Places, kernel: &Kernel) -> Self {
        Self { places, usual: vec![(Space::Generic, Span::default()); kernel.accesses] }
    }

    /// Calls `accept` with each span that an access at `address` may use, until that returns true.
    fn any_allowed(
        &self,
        scene: &Scene,
        op: &MemoryOp,
        (space, address): (Space, u64),
        mut accept: impl FnMut(Span) -> bool,
    ) -> bool {
        if self.places.are_known(&op.origins, space) {
            return self.places.meant(&op.origins, space).any(|place| accept(place.span_in(scene)));
        }
        match space {
            Space::Local if let Some((_, span)) = scene.local_near(address) => accept(span),
            Space::Local | Space::Param => accept(scene.mapped(space, 0)),
            Space::Global if address >= HEAP => accept(scene.mapped(space, address)),
            _ => self.places.in_space(space).any(|place| accept(place.span)) || accept(GRID_WORKSPACE),
        }
    }

    #[inline(always)]
    pub fn admits(&mut self, scene: &Scene, request: &Request) -> bool {
        let (space, span) = self.usual[request.op.number];
        space == request.space && contains(span, request.span) || self.look_up(scene, request)
    }

    #[inline(never)]
    fn look_up(&mut self, scene: &Scene, &Request { op, space, span, .. }: &Request) -> bool {
        let mut found = Span::default();
        let is_allowed = self.any_allowed(scene, op, (space, span.address), |allowed| {
            found = allowed;
            contains(allowed, span)
        });
        // Frames and blocks of the heap come and go.
        if is_allowed && space != Space::Local && span.address < HEAP {
            self.usual[op.number] = (space, found);
        }
        is_allowed
    }

    pub fn screen(&self, scene: &mut Scene, request: &WarpRequest) -> Lanes {
        let mut outside = request.lanes;
        let may_differ = request.span.address >= HEAP || request.space == Space::Local;
        for lane in each(if may_differ { request.lanes } else { 1 << first(request.lanes) }) {
            self.any_allowed(scene, request.op, (request.space, request.address(lane)), |span| {
                outside &= !request.lanes_within(span);
                outside == 0
            });
        }
        let refused = outside | request.misaligned();
        // A library may count on the optimiser to drop what it reads in vain.
        if refused != 0 && !(scene.findings.is_rehearsing && scene.instruction().is_foreign()) {
            let lane = first(refused);
            let kind = if has(outside, lane) { ErrorKind::OutOfBounds } else { ErrorKind::Misaligned };
            scene.report(kind, request.thread(lane), |scene, fault| {
                let access = self.places.describe(scene, &request.op.origins, request.space, request.span_of(lane));
                Fault { access: Some(access), ..fault }
            });
        }
        refused
    }
}
