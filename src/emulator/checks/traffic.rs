//! Counts requests, sectors and bank conflicts for each source line, as Nsight Compute counts them.

use crate::base::{AccessKind, SourceLine, Space};
use crate::device::TrafficRow;
use crate::emulator::code::Pc;
use crate::emulator::lanes::{Lanes, WARP, each, has};
use crate::emulator::run::{Request, Scene, WarpRequest};
use rustc_hash::FxHashMap;

const SECTOR_BYTES: u32 = 32;
const BANKS: usize = 32;

#[derive(Default)]
pub struct Traffic {
    /// Each instruction's row in the outcome, which earlier launches may have begun.
    rows: FxHashMap<(Pc, Space), usize>,
}

/// The different values of `key` for the addresses of `lanes`.
fn distinct(request: &WarpRequest, lanes: Lanes, key: impl Fn(u32) -> u32) -> Vec<u32> {
    let mut keys: Vec<u32> = each(lanes).map(|lane| key(request.low[lane])).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// The passes that shared memory needs beyond the fewest possible for accesses of this size.
fn bank_conflicts(request: &WarpRequest) -> u64 {
    // One pass serves 128 bytes, so wide accesses go half or a quarter of the warp at a time: twice as many lanes
    // if they load in pairs from the same address.
    let in_pairs = |step: usize| {
        each(request.lanes)
            .all(|lane| !has(request.lanes, lane ^ step) || request.low[lane] == request.low[lane ^ step])
    };
    let paired = request.op.kind == AccessKind::Load && (in_pairs(1) || in_pairs(2));
    let at_a_time = ((128 / request.op.bytes as usize) << usize::from(paired)).min(WARP);
    let conflicts = |start: usize| {
        let lanes = request.lanes & (Lanes::MAX >> (WARP - at_a_time) << start);
        // Lanes share a word's load or store, but take turns at an atomic.
        let words = match request.op.kind {
            AccessKind::Atomic => each(lanes).map(|lane| request.low[lane] / 4).collect(),
            _ => distinct(request, lanes, |address| address / 4),
        };
        let mut banks = [0u64; BANKS];
        words.into_iter().for_each(|word| banks[word as usize % BANKS] += 1);
        banks.into_iter().max().unwrap_or(0).saturating_sub(1)
    };
    (0..WARP).step_by(at_a_time).map(conflicts).sum()
}

fn row_for(scene: &mut Scene, space: Space, kind: AccessKind) -> usize {
    let (line, step) = (scene.witness(scene.actor(0)).line, scene.findings.step);
    let without_column = |line: &Option<SourceLine>| line.clone().map(|line| (line.file, line.line));
    let (rows, kernels) = (&mut scene.findings.outcome.traffic, &mut scene.findings.traffic_kernels);
    let function = scene.launch.function;
    let is_same =
        |row: &TrafficRow| (row.space, row.kind) == (space, kind) && without_column(&row.line) == without_column(&line);
    rows.iter().zip(&*kernels).position(|(row, kernel)| *kernel == function && is_same(row)).unwrap_or_else(|| {
        kernels.push(function);
        rows.push(TrafficRow { step, line, space, kind, requests: 0, sectors: 0, ideal_sectors: 0, bank_conflicts: 0 });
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
        let index = *self.rows.entry((scene.group.pc, space)).or_insert_with(|| row_for(scene, space, op.kind));
        let row = &mut scene.findings.outcome.traffic[index];
        for (warp, lanes) in request.threads.parts() {
            let request = &request.part(warp, lanes);
            row.requests += 1;
            if space == Space::Shared {
                row.bank_conflicts += bank_conflicts(request);
            } else {
                row.sectors += distinct(request, lanes, |address| address / SECTOR_BYTES).len() as u64;
                let bytes = distinct(request, lanes, |address| address).len() as u32 * op.bytes;
                row.ideal_sectors += u64::from(bytes.div_ceil(SECTOR_BYTES));
            }
        }
    }
}
