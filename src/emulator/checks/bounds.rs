//! Stops accesses that are misaligned, or leave the array or variable that their pointer derives from.

use super::places::Places;
use crate::base::{ErrorKind, Fault, Space};
use crate::device::Span;
use crate::emulator::lanes::{Lanes, each, first, has};
use crate::emulator::memory::addresses::{GRID_WORKSPACE, HEAP};
use crate::emulator::run::{Observer, Request, Scene};
use std::rc::Rc;

pub struct Bounds {
    places: Rc<Places>,
}

impl Bounds {
    pub fn new(places: Rc<Places>) -> Self {
        Self { places }
    }

    /// Calls `accept` with each span that the request may use, until that returns true.
    #[inline(always)]
    fn any_allowed(&self, scene: &Scene, request: &Request, mut accept: impl FnMut(Span) -> bool) -> bool {
        let Request { op, space, .. } = *request;
        if self.places.are_known(&op.origins, space) {
            return self.places.meant(&op.origins, space).any(|place| accept(place.span_in(scene)));
        }
        match space {
            Space::Local | Space::Param => accept(scene.mapped(space, 0)),
            Space::Global if request.span.address >= HEAP => {
                each(request.lanes).any(|lane| accept(scene.mapped(space, request.address(lane))))
            }
            _ => self.places.in_space(space).any(|place| accept(place.span)) || accept(GRID_WORKSPACE),
        }
    }

    #[cold]
    fn screen_lanes(&self, scene: &mut Scene, request: &Request) -> Lanes {
        let mut outside = request.lanes;
        self.any_allowed(scene, request, |span| {
            outside &= !request.lanes_within(span);
            outside == 0
        });
        let refused = outside | request.misaligned;
        if refused != 0 {
            let lane = first(refused);
            let kind = if has(outside, lane) { ErrorKind::OutOfBounds } else { ErrorKind::Misaligned };
            scene.report(kind, lane, |scene, fault| {
                let access = self.places.describe(scene, &request.op.origins, request.space, request.span_of(lane));
                Fault { access: Some(access), ..fault }
            });
        }
        refused
    }
}

impl Observer for Bounds {
    fn screen(&mut self, scene: &mut Scene, request: &Request) -> Lanes {
        if request.misaligned == 0 && self.any_allowed(scene, request, |span| request.is_within(span)) {
            return 0;
        }
        self.screen_lanes(scene, request)
    }
}
