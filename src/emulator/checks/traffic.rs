//! Counts requests, sectors and bank conflicts for each source line, as Nsight Compute counts them.

use crate::base::{AccessKind, Space};
use crate::device::TrafficRow;
use crate::emulator::code::Pc;
use crate::emulator::lanes::{Lanes, WARP, each, has};
use crate::emulator::run::{Request, Scene, WarpRequest};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const SECTOR_BYTES: u32 = 32;
/// Recursion would otherwise make a row for each depth.
const MOST_CALLS: usize = 4;
const BANKS: usize = 32;

#[derive(Default)]
pub struct Traffic {
    /// The row in the outcome, which earlier launches may have begun, for each instruction and the calls that led there.
    rows: FxHashMap<(SmallVec<[Pc; 4]>, Space), usize>,
}

/// The different values of `key` for the addresses of `lanes`.
fn distinct(request: &WarpRequest, lanes: Lanes, key: impl Fn(u32) -> u32) -> Vec<u32> {
    let mut keys: Vec<u32> = each(lanes).map(|lane| key(request.low[lane])).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// The fewest passes that shared memory could make for accesses of this size, and those that it needs beyond them.
pub fn passes(request: &WarpRequest) -> (u64, u64) {
    // One pass serves 128 bytes, so wide accesses go half or a quarter of the warp at a time: twice as many lanes
    // if they load in pairs from the same address.
    let in_pairs = |step: usize| {
        each(request.lanes)
            .all(|lane| !has(request.lanes, lane ^ step) || request.low[lane] == request.low[lane ^ step])
    };
    let paired = request.op.kind == AccessKind::Load && (in_pairs(1) || in_pairs(2));
    let at_a_time = ((128 / request.op.bytes as usize) << usize::from(paired)).min(WARP);
    let needed = |start: usize| {
        let lanes = request.lanes & (Lanes::MAX >> (WARP - at_a_time) << start);
        // Lanes share a word's load or store, but take turns at an atomic.
        let words = match request.op.kind {
            AccessKind::Atomic => each(lanes).map(|lane| request.low[lane] / 4).collect(),
            _ => distinct(request, lanes, |address| address / 4),
        };
        let mut banks = [0u64; BANKS];
        words.into_iter().for_each(|word| banks[word as usize % BANKS] += 1);
        banks.into_iter().max().unwrap_or(0)
    };
    let parts = (0..WARP).step_by(at_a_time).map(needed).filter(|needed| *needed > 0);
    parts.fold((0, 0), |(ideal, conflicts), needed| (ideal + 1, conflicts + needed - 1))
}

fn row_for(scene: &mut Scene, space: Space, kind: AccessKind) -> usize {
    let (line, step) = (scene.witness(scene.actor(scene.group.threads.first())).line, scene.findings.step);
    let (rows, kernels) = (&mut scene.findings.outcome.traffic, &mut scene.findings.traffic_kernels);
    let function = scene.launch.function;
    let is_same = |row: &TrafficRow| (row.space, row.kind) == (space, kind) && row.is_at(line.as_ref());
    rows.iter().zip(&*kernels).position(|(row, kernel)| *kernel == function && is_same(row)).unwrap_or_else(|| {
        kernels.push(function);
        rows.push(TrafficRow { step, line, space, kind, requests: 0, sectors: 0, ideal: 0, bank_conflicts: 0 });
        rows.len() - 1
    })
}

impl Traffic {
    #[inline(never)]
    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        let Request { op, space, .. } = *request;
        if op.internal || op.space == Space::Const || !matches!(space, Space::Global | Space::Shared) {
            return;
        }
        let calls = std::iter::successors(scene.group.frame.caller.as_ref(), |(frame, _)| frame.caller.as_ref());
        let places = [scene.group.pc].into_iter().chain(calls.map(|(_, resume)| *resume)).take(MOST_CALLS).collect();
        let index = *self.rows.entry((places, space)).or_insert_with(|| row_for(scene, space, op.kind));
        let row = &mut scene.findings.outcome.traffic[index];
        for (warp, lanes) in request.threads.parts() {
            let request = &request.part(warp, lanes);
            row.requests += 1;
            if space == Space::Shared {
                let (ideal, conflicts) = passes(request);
                (row.ideal, row.bank_conflicts) = (row.ideal + ideal, row.bank_conflicts + conflicts);
            } else {
                row.sectors += distinct(request, lanes, |address| address / SECTOR_BYTES).len() as u64;
                let bytes = distinct(request, lanes, |address| address).len() as u32 * op.bytes;
                row.ideal += u64::from(bytes.div_ceil(SECTOR_BYTES));
            }
        }
    }
}
