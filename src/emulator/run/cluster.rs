//! Clusters: blocks that run together, share a barrier and reach each other's shared memory.
//!
//! The block that runs holds the others of its cluster as its peers.

use super::interpreter::{Active, Interpreter};
use super::registers::Shape;
use super::state::position;
use super::{Block, Core, Scene, WarpRequest};
use crate::base::{Dim3, ErrorKind, Fault};
use crate::device::Launch;
use crate::emulator::code::{ClusterStep, Instruction, MemoryOp};
use crate::emulator::lanes::{Row, Threads, WARP, first};
use crate::emulator::memory::addresses::{CLUSTER_FLAGS, RANK_SHIFT};

/// A block's part in its cluster.
#[derive(Default)]
pub struct Membership {
    pub rank: u32,
    /// The other blocks, while this one runs.
    #[expect(clippy::vec_box, reason = "they change places with the running block")]
    pub peers: Vec<Box<Block>>,
    /// While it accesses a peer's shared memory in place of its own, that peer's seat and number.
    pub visited: Option<(usize, u64)>,
    /// Those at the cluster's barrier in its current phase.
    arrived: Threads,
    /// How often that barrier has opened.
    pub phase: u32,
}

impl Block {
    /// The seat and the number of the block whose shared memory is being accessed.
    #[inline(always)]
    pub fn shared_owner(&self) -> (usize, u64) {
        self.cluster.visited.unwrap_or((self.seat, self.number))
    }

    /// Itself and its peers.
    pub fn members(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.cluster.peers.iter().map(|peer| &**peer))
    }
}

/// Whether it is an error if a peer's access may come after that block's exit. Pipelines often release a stage to a
/// producer that has gone, and GPUs mostly let that pass, so it gets a warning, and only where it does happen.
pub fn needs_owner(op: &MemoryOp) -> bool {
    !op.is_of_mbarrier() && (!op.internal || op.queue.is_some())
}

pub fn gone_owner(rank: u32) -> String {
    format!(
        "it reached for the shared memory of rank {rank}, which may have exited by then; a cluster.sync() at the end \
         keeps a block until its peers are done"
    )
}

/// Makes the next block of a cluster the one that runs.
pub fn rotate(block: &mut Box<Block>) {
    let mut peers = std::mem::take(&mut block.cluster.peers);
    if let Some(next) = peers.first_mut() {
        std::mem::swap(block, next);
        peers.rotate_left(1);
    }
    block.cluster.peers = peers;
}

/// The number of the block with this rank in a cluster.
fn block_number(launch: &Launch, cluster: u64, rank: u32) -> u64 {
    let (grid, size) = (launch.grid.0, launch.cluster.0);
    let clusters = Dim3(std::array::from_fn(|axis| grid[axis] / size[axis]));
    let (outer, inner) = (position(cluster, clusters).0, position(rank.into(), launch.cluster).0);
    (0..3).rfold(0, |number, axis| number * u64::from(grid[axis]) + u64::from(outer[axis] * size[axis] + inner[axis]))
}

impl Core<'_> {
    /// The blocks of a cluster, in the seats that follow those of so many others.
    pub(super) fn new_cluster(&self, others: usize) -> Box<Block> {
        let size = self.launch.cluster.volume() as usize;
        let mut block = self.new_block(others * size);
        block.cluster.peers = (1..size).map(|rank| self.new_block(others * size + rank)).collect();
        block
    }

    pub(super) fn start_cluster(&mut self, block: &mut Box<Block>, cluster: u64) {
        for rank in 0..self.launch.cluster.volume() as u32 {
            block.cluster = Membership { rank, peers: std::mem::take(&mut block.cluster.peers), ..Default::default() };
            self.start(block, block_number(self.launch, cluster, rank));
            rotate(block);
        }
    }
}

impl Interpreter<'_, '_> {
    pub fn cluster_step(&mut self, step: ClusterStep, instruction: &Instruction, active: &Active) {
        let block = &mut *self.scene.block;
        match step {
            ClusterStep::Flag { is_past } => {
                let flag = CLUSTER_FLAGS.address as u32 + 4 * ((block.cluster.phase ^ u32::from(is_past)) & 1);
                self.set_summary(instruction.results[0], Shape::Uniform, Row::splat(1 << RANK_SHIFT | flag), active);
            }
            ClusterStep::Arrive => {
                block.cluster.arrived = block.cluster.arrived.with(&active.threads);
                self.core.signals += 1;
                self.open_cluster_barrier();
            }
            ClusterStep::Test => {
                // The last to be waited for may have exited.
                self.open_cluster_barrier();
                let waiting = *self.scene.block.cluster.arrived.by_warp();
                self.set_summary(instruction.results[0], Shape::Bits, waiting, active);
            }
        }
    }

    pub(super) fn leave_cluster(&mut self) {
        self.core.observer.leaves_cluster(&mut self.scene);
    }

    fn open_cluster_barrier(&mut self) {
        let block = &mut *self.scene.block;
        if block.members().all(|member| member.alive.without(&member.cluster.arrived).is_empty()) {
            let open =
                |own: &mut Membership| (own.arrived, own.phase) = (Threads::default(), own.phase.wrapping_add(1));
            block.cluster.peers.iter_mut().for_each(|peer| open(&mut peer.cluster));
            open(&mut block.cluster);
            self.core.signals += 1;
        }
    }

    /// Submits a request to shared memory, whose lanes may name any block of the cluster.
    pub(super) fn submit_to_cluster(&mut self, request: &WarpRequest, instruction: &Instruction, lows: &[Row]) {
        let (&WarpRequest { op, space, warp, mut lanes, .. }, mut rows) = (request, lows.to_vec());
        while lanes != 0 && !self.is_aborted() {
            let tag = request.low[first(lanes)] >> RANK_SHIFT;
            let part = lanes & request.low.select(|address| address >> RANK_SHIFT == tag);
            lanes &= !part;
            // An address below zero names no block.
            let rank = tag.checked_sub(1).filter(|_| tag < 0x80);
            rows[warp] = request.low.plus(rank.map_or(0, |_| (tag << RANK_SHIFT).wrapping_neg()));
            let request = WarpRequest::new(op, space, warp, part, 0, &rows[warp]);
            match rank.filter(|rank| *rank != self.scene.block.cluster.rank) {
                Some(rank) => self.submit_to_peer(rank, &request, instruction, &rows),
                None => self.submit_in_parts(&request, instruction, &rows),
            }
        }
    }

    fn submit_to_peer(&mut self, rank: u32, request: &WarpRequest, instruction: &Instruction, lows: &[Row]) {
        let (peers, thread) = (&self.scene.block.cluster.peers, request.warp * WARP + first(request.lanes));
        let Some(peer) = peers.iter().position(|peer| peer.cluster.rank == rank) else {
            let blocks = crate::base::text::count(self.scene.launch.cluster.volume(), "block");
            let detail = format!("it reached for the shared memory of rank {rank}, but its cluster has {blocks}");
            return self.fail(ErrorKind::DeviceFault, &Threads::of_warp(request.warp, request.lanes), detail);
        };
        if peers[peer].alive.is_empty() && !self.scene.findings.threads_ended {
            let describe = |_: &Scene, fault| Fault { detail: gone_owner(rank), ..fault };
            if needs_owner(request.op) {
                self.scene.report(ErrorKind::Race, thread, describe);
            } else if request.op.is_of_mbarrier() {
                self.scene.warn(ErrorKind::Race, thread, describe);
            }
        }
        self.swap_shared(peer);
        self.submit_in_parts(request, instruction, lows);
        self.swap_shared(peer);
    }

    /// Puts a peer's shared memory in the place of the block's own, or back.
    fn swap_shared(&mut self, peer: usize) {
        let Block { shared, cluster, seat, .. } = &mut *self.scene.block;
        let peer = &mut cluster.peers[peer];
        std::mem::swap(shared, &mut peer.shared);
        cluster.visited = cluster.visited.is_none().then_some((peer.seat, peer.number));
        self.core.observer.swaps_shared([*seat, peer.seat]);
    }
}
