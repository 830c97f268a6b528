//! Peers' accesses to a block's shared memory, which must come before that block exits.

use super::order::{BlockClock, History, Order};
use super::stamp::Stamp;
use crate::base::{ErrorKind, Fault};
use crate::emulator::lanes::{WARP, first};
use crate::emulator::run::{Request, Scene, gone_owner, needs_owner};
use std::collections::BTreeMap;

/// By a peer's number and warp: its latest access, with the phase of the cluster's barrier then.
#[derive(Default)]
pub struct Guests(BTreeMap<(u64, usize), (Stamp, u32)>);

impl Guests {
    #[inline(always)]
    pub fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0.clear();
        }
    }

    #[cold]
    pub fn add(&mut self, scene: &Scene, request: &Request, stamp: Stamp) {
        for (warp, lanes) in request.threads.parts().filter(|_| needs_owner(request.op)) {
            let own = stamp + (warp * WARP + first(lanes)) as u32;
            self.0.insert((scene.block.number, warp), (own, scene.block.cluster.phase));
        }
    }

    /// Any arrival at the cluster's barrier will do, even a relaxed one.
    pub fn check_exit(&self, scene: &mut Scene, history: &History, clock: &BlockClock) {
        let (threads, rank, now) =
            (scene.block.threads.count() as usize, scene.block.cluster.rank, scene.block.cluster.phase);
        for &(stamp, _) in self.0.values().filter(|(_, phase)| *phase == now) {
            let guest = history.actor(stamp);
            let is_unknown = (0..threads).all(|thread| history.order(stamp, clock, thread) == Order::None);
            if is_unknown && !scene.findings.threads_ended && scene.findings.is_new(ErrorKind::Race, [guest.pc; 2]) {
                let (witness, detail) = (Some(scene.witness(guest)), gone_owner(rank));
                scene.findings.report(Fault { witness, detail, ..scene.findings.fault(ErrorKind::Race) });
            }
        }
    }
}
