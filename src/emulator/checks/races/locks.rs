//! Warns of a lock that is taken with no fence after it.
//!
//! The order of one run cannot show that: the thread which happens to take the lock first has nothing to acquire.

use super::Treatment;
use super::pairs::UNFENCED_LOCK;
use crate::base::{AccessKind, Space};
use crate::device::Span;
use crate::emulator::arithmetic::Update;
use crate::emulator::checks::places::Places;
use crate::emulator::code::{Pc, Scope};
use crate::emulator::lanes::{Threads, WARP, each};
use crate::emulator::run::{Actor, Request, Scene};

/// What a thread has tried to take as a lock. It is one if the thread later puts its free value back.
#[derive(Clone, Copy)]
struct Taken {
    address: u64,
    free: u32,
    /// The scope of the fence that it still needs.
    needs: Option<Scope>,
    /// The first access before that fence.
    unfenced: Option<(Pc, Space, Span)>,
}

#[derive(Default)]
pub struct Locks {
    by_thread: Vec<Option<Taken>>,
}

impl Locks {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.by_thread.clear();
    }

    #[inline(always)]
    pub fn is_watching(&self) -> bool {
        !self.by_thread.is_empty()
    }

    #[inline(never)]
    pub fn request(&mut self, scene: &mut Scene, places: &Places, request: &Request, treatment: Treatment) {
        let (op, instruction) = (request.op, scene.instruction());
        let is_swap = matches!(op.update, Some(Update::CompareAndSwap(_)));
        let overwrites = op.kind == AccessKind::Store || op.update == Some(Update::Exchange);
        let takes = treatment == Treatment::Poll && !op.acquires && (is_swap || overwrites);
        if takes {
            self.by_thread.resize(scene.block.warps() * WARP, None);
        }
        let is_between_blocks = request.space == Space::Global && scene.launch.grid.volume() > 1;
        let needs = Some(if is_between_blocks { op.scope } else { Scope::Block });
        for (warp, lanes) in request.threads.parts() {
            // What a store or an exchange writes, or what a compare-and-swap expects.
            let values = instruction.sources.get(2).map(|slot| scene.row(*slot, warp)).unwrap_or_default();
            let part = request.part(warp, lanes);
            for lane in each(lanes) {
                let (thread, address) = (part.thread(lane), part.address(lane));
                let Some(state) = self.by_thread.get_mut(thread) else { return };
                match state {
                    _ if takes => {
                        let free = if is_swap { values[lane] } else { 0 };
                        *state = Some(Taken { address, free, needs, unfenced: None });
                    }
                    Some(taken) if taken.address == address && overwrites => {
                        if let Some((pc, space, span)) = taken.unfenced.filter(|_| values[lane] == taken.free) {
                            UNFENCED_LOCK.report(scene, places, Actor { pc, ..scene.actor(thread) }, None, space, span);
                        }
                        *state = None;
                    }
                    Some(taken) if taken.needs.is_some() && taken.address != address && !treatment.is_atomic() => {
                        taken.unfenced.get_or_insert((scene.group.pc, request.space, part.span_of(lane)));
                    }
                    _ => {}
                }
            }
        }
    }

    pub fn fence(&mut self, threads: &Threads, scope: Scope) {
        for thread in threads.parts().flat_map(|(warp, lanes)| each(lanes).map(move |lane| warp * WARP + lane)) {
            if let Some(Some(taken)) = self.by_thread.get_mut(thread) {
                taken.needs = taken.needs.filter(|needed| *needed > scope);
            }
        }
    }
}
