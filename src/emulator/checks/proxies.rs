//! Finds stores to shared memory that a bulk copy or a `wgmma` reads with no `fence.proxy.async` between.
//!
//! Those read through the asynchronous proxy, which a barrier does not order with ordinary stores. The fence may be the
//! writer's or the reader's. Whether the two are ordered at all is the race check's business.

use super::places::Places;
use super::seat;
use crate::base::{AccessKind, ErrorKind, Fault, Space};
use crate::emulator::code::{Kernel, MemoryOp, Pc, Queue};
use crate::emulator::lanes::{Threads, WARP, each};
use crate::emulator::run::{Actor, Block, Request, Scene};

const MISSING_FENCE: &str = "bulk copies and wgmma see an ordinary store only after a proxy fence: put \
                             fence.proxy.async between the store and its barrier";

/// No asynchronous read is wider, and the last store to such a piece stands for all of it.
const PIECE: usize = 16;

#[derive(Clone, Copy)]
struct Store {
    time: u64,
    thread: u16,
    pc: Pc,
}

#[derive(Default)]
struct Seat {
    /// By piece, the block's own last store, until that is known to be fenced.
    stores: Vec<Option<Store>>,
    /// By thread, when it last ran a fence.
    fences: Vec<u64>,
}

pub struct Proxies<'a> {
    places: &'a Places,
    seats: Vec<Seat>,
    time: u64,
}

fn is_through_proxy(op: &MemoryOp) -> bool {
    op.queue.is_some_and(|queue| queue != Queue::Copy)
}

impl<'a> Proxies<'a> {
    /// `None` for a kernel that has no such reads.
    pub fn new(places: &'a Places, kernel: &Kernel) -> Option<Self> {
        let mut accesses = kernel.code.iter().filter_map(|instruction| instruction.memory());
        let reads = accesses.any(|op| is_through_proxy(op) && (op.kind, op.space) == (AccessKind::Load, Space::Shared));
        reads.then(|| Self { places, seats: vec![], time: 0 })
    }

    pub fn block_starts(&mut self, block: &Block) {
        let (stores, fences) = (vec![None; block.shared.len().div_ceil(PIECE)], vec![0; block.warps() * WARP]);
        *seat(&mut self.seats, block) = Seat { stores, fences };
    }

    pub fn proxy_fence(&mut self, scene: &Scene, threads: &Threads) {
        self.time += 1;
        for (warp, lanes) in threads.parts() {
            each(lanes).for_each(|lane| self.seats[scene.block.seat].fences[warp * WARP + lane] = self.time);
        }
    }

    #[inline(never)]
    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        let (op, owner) = (request.op, scene.block.shared_owner().0);
        if request.space != Space::Shared || op.kind == AccessKind::Load && !is_through_proxy(op) {
            return;
        }
        let Seat { stores, fences } = &mut self.seats[owner];
        let is_tracked = !is_through_proxy(op) && !op.internal && owner == scene.block.seat;
        for (warp, lanes) in request.threads.parts() {
            let addresses = request.low(warp);
            for lane in each(lanes) {
                let (piece, thread) = (&mut stores[addresses[lane] as usize / PIECE], warp * WARP + lane);
                if op.kind != AccessKind::Load {
                    *piece = is_tracked.then_some(Store { time: self.time, thread: thread as u16, pc: scene.group.pc });
                } else if let Some(store) = piece.take()
                    && fences[usize::from(store.thread)].max(fences[thread]) <= store.time
                {
                    let access = self.places.describe(
                        scene,
                        &op.origins,
                        Space::Shared,
                        request.part(warp, lanes).span_of(lane),
                    );
                    let writer = Actor { pc: store.pc, ..scene.actor(store.thread.into()) };
                    let describe = |scene: &Scene, fault| Fault {
                        access: Some(access),
                        other: Some(scene.witness(writer)),
                        detail: MISSING_FENCE.into(),
                        ..fault
                    };
                    // PTX asks for the fence after a `cp.async` too, but libraries leave it out and GPUs forgive that.
                    match scene.kernel.code[store.pc as usize].memory().and_then(|op| op.queue) {
                        Some(_) => scene.warn(ErrorKind::Race, thread, describe),
                        None => scene.report(ErrorKind::Race, thread, describe),
                    }
                }
            }
        }
    }
}
