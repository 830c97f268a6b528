//! Lists a launch's requests to global and shared memory.

use super::rerun::{Listener, Rerun, users_pc};
use crate::base::{AccessKind, Result, Space};
use crate::emulator::checks::passes;
use crate::emulator::code::Pc;
use crate::emulator::lanes::{Lanes, Row, WARP, each, join};
use crate::emulator::run::{Request, Scene};

/// A part of a launch. What is `None` is not narrowed.
#[derive(Clone, Copy, Default)]
pub struct Selection {
    pub line: Option<u32>,
    pub block: Option<u64>,
    pub warp: Option<usize>,
}

impl Selection {
    pub(super) fn has_block(&self, block: u64) -> bool {
        self.block.is_none_or(|wanted| wanted == block)
    }

    pub(super) fn has_warp(&self, warp: usize) -> bool {
        self.warp.is_none_or(|wanted| wanted == warp)
    }
}

/// One instruction of one warp.
pub struct WarpAccess {
    pub block: u64,
    pub warp: usize,
    pub lanes: Lanes,
    /// Of the user's own code.
    pub pc: Pc,
    pub kind: AccessKind,
    pub space: Space,
    /// Of each lane's access.
    pub bytes: u32,
    /// In shared memory, the passes beyond the fewest possible.
    #[cfg_attr(not(feature = "plot"), expect(dead_code, reason = "only pictures show it"))]
    pub bank_conflicts: u64,
    high: u32,
    low: Row,
}

impl WarpAccess {
    /// Each lane that takes part, with its address.
    pub fn addresses(&self) -> impl Iterator<Item = (usize, u64)> {
        each(self.lanes).map(|lane| (lane, self.address(lane)))
    }

    pub fn address(&self, lane: usize) -> u64 {
        join(self.low[lane % WARP], self.high)
    }
}

impl Rerun<'_> {
    /// In the order in which they run. It stops once more than `most` lanes have taken part.
    pub fn accesses(&self, selection: Selection, most: usize) -> Result<Vec<WarpAccess>> {
        let make = || Lister { selection, room: Some(most), accesses: vec![] };
        Ok(match selection.block {
            Some(block) => self.listen_to_block(block, &make)?.0.accesses,
            None => self.listen(self.all_blocks(), &make)?.accesses,
        })
    }
}

struct Lister {
    selection: Selection,
    /// For so many more lanes.
    room: Option<usize>,
    accesses: Vec<WarpAccess>,
}

impl Listener for Lister {
    fn request(&mut self, scene: &Scene, request: &Request) {
        let (&Request { op, space, .. }, block) = (request, scene.block.number);
        if op.internal || !matches!(space, Space::Global | Space::Shared) || !self.selection.has_block(block) {
            return;
        }
        let pc = users_pc(scene);
        let line = scene.kernel.code[pc as usize].line.as_ref().map(|line| line.line);
        if self.selection.line.is_some() && self.selection.line != line {
            return;
        }
        for (warp, lanes) in request.threads.parts().filter(|(warp, _)| self.selection.has_warp(*warp)) {
            let part = request.part(warp, lanes);
            let bank_conflicts = if space == Space::Shared { passes(&part).1 } else { 0 };
            let (kind, bytes, high, low) = (op.kind, op.bytes, part.high, part.low);
            self.accesses.push(WarpAccess { block, warp, lanes, pc, kind, space, bytes, bank_conflicts, high, low });
            self.room = self.room.and_then(|room| room.checked_sub(lanes.count_ones() as usize));
        }
    }

    fn is_done(&self) -> bool {
        self.room.is_none()
    }
}
