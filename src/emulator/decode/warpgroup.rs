//! `wgmma`: each warp loads tiles as `ldmatrix` does, and multiplies its 16 rows as `mma` does.
//!
//! The product is there at once. Its loads stay in flight until a wait, and [`tickets`](super::tickets) finds uses of
//! the accumulators before that.

use super::cluster::{MULTIPLY_ADD, of_words};
use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use crate::base::{AccessKind, Space};
use crate::emulator::arithmetic::{Fragment, Integer, Logic, Operation, Relation, TileMove, Type};
use crate::emulator::code::{Barrier, Constant, MemoryOp, Misuse, NAMED_BARRIERS, Op, Queue};
use crate::emulator::lanes::{Slot, WARP, truth};
use crate::ptx::{Operand, matrix_shape};

const WARPGROUP: u64 = 4 * WARP as u64;

/// The columns of B in one product, for which one load brings each half of K.
const STRIP: u32 = 32;

impl Lowering<'_, '_> {
    pub fn warpgroup_operation(&mut self) -> Option<()> {
        self.words.retain(|word| !["sync", "aligned"].contains(word));
        self.gather_warp();
        match self.take_any(&["fence", "commit_group", "wait_group", "mma_async"])? {
            "fence" => Some(()),
            "commit_group" => {
                self.emit(Op::Commit(Queue::Matrix), &[], &[]);
                self.commit_tickets()
            }
            "wait_group" => {
                let &Operand::Integer(pending) = self.operand(0)? else { return None };
                self.emit(Op::Await(Queue::Matrix, pending as u32), &[], &[]);
                self.retire_tickets(pending as u64)?;
                self.gather_warpgroup()
            }
            _ => self.multiply_async(),
        }
    }

    fn warpgroup(&mut self) -> Option<Value> {
        let warp = self.constant(Constant::Warp);
        self.derive_with(Operation::ShiftRight(Type::B32), warp, 2)
    }

    /// A product ends for all four warps at once, so any one thread may then release its buffers.
    fn gather_warpgroup(&mut self) -> Option<()> {
        let group = self.warpgroup()?;
        let id = self.derive_with(of_words(Integer::Add), group, NAMED_BARRIERS as u64)?;
        let sources = [id[0], self.literal(WARPGROUP)[0], self.literal(0)[0]];
        self.emit(Op::Barrier(Barrier { waits: true, aligned: false, reduction: None }), &[], &sources);
        Some(())
    }

    fn require_whole_warpgroup(&mut self) -> Option<()> {
        let (group, size, threads) = (self.warpgroup()?, self.literal(WARPGROUP), self.volume(Constant::BlockSize)?);
        let end = self.derive(MULTIPLY_ADD, &[group, size, size])?;
        let is_short = self.test(threads, Relation::LESS, end)?;
        self.misuse_where(is_short, Misuse::PartialWarpgroup, &threads[..1])
    }

    fn multiply_async(&mut self) -> Option<()> {
        let ([_, n, k], saturate) =
            (self.take_by(matrix_shape).filter(|shape| shape[0] == 64)?, self.take("satfinite"));
        let [d, a, b] = [self.take_type()?, self.take_type()?, self.take_type()?];
        let operands = &self.instruction().operands;
        let literal = |operand: &Operand| if let Operand::Integer(number) = *operand { Some(number) } else { None };
        let literals: Vec<i64> = operands.get(4..)?.iter().map(literal).collect::<Option<_>>()?;
        let (scales, transposes) = literals.split_at(literals.len().min(2));
        self.require_whole_warpgroup()?;

        let mut left = match &operands[1] {
            fragment @ Operand::List(_) => self.fragment_rows(fragment, Type::B32).filter(|rows| rows.len() == 4)?,
            descriptor => {
                let (descriptor, warp) = (self.read(descriptor, Type::B64)?, self.constant(Constant::Warp));
                let (warp, rows) =
                    (self.derive_with(Operation::Logic(Logic::And, Type::B32), warp, 3)?, self.literal(32));
                let own = self.by_lane(|lane| row_number(lane / 8 % 2, lane / 16, lane));
                let numbers = self.derive(MULTIPLY_ADD, &[warp, rows, own])?;
                self.load_tiles(descriptor, numbers, 4, transposes.len() == 2 && transposes[0] != 0)?
            }
        };
        if scales.iter().product::<i64>() < 0 {
            let signs = (0..32).step_by(a.bits as usize).fold(0, |signs, lowest| signs | 1u64 << (lowest + a.bits - 1));
            for word in &mut left {
                let value = self.narrow(*word);
                *word = self.derive_with(Operation::Logic(Logic::Xor, Type::B32), value, signs)?[0];
            }
        }

        let sums = self.fragment_results(d).filter(|rows| rows.len() as u32 * 64 == n * d.bits)?;
        let (zeros, mut addends) = (vec![self.literal(0)[0]; sums.len()], sums.clone());
        match &operands[3] {
            Operand::Integer(0) => addends = zeros,
            Operand::Integer(_) => {}
            keeps => {
                let keeps = self.read(keeps, Type::PREDICATE)?;
                let clears = self.predicate(keeps[0], true)?;
                self.only_where(clears, |this| {
                    this.copy(&sums, &zeros);
                    Some(())
                })?;
            }
        }

        let (descriptor, transposed) = (self.source(2, Type::B64)?, transposes.last().is_some_and(|flag| *flag != 0));
        for first in (0..n).step_by(STRIP as usize) {
            let (columns, mut sources) = (STRIP.min(n - first), left.clone());
            for half in 0..2 {
                let numbers = self.by_lane(|lane| row_number((first + lane) / 8, half, lane));
                sources.extend(self.load_tiles(descriptor, numbers, columns / 8, transposed)?);
            }
            let result = Fragment::accumulator(d, 16, columns)?;
            let operands = [Fragment::factor(a, 16, k)?, Fragment::factor(b, columns, k)?, result];
            let words = (first * d.bits / 64) as usize..((first + columns) * d.bits / 64) as usize;
            sources.extend(&addends[words.clone()]);
            if sources.len() != operands.iter().map(|fragment| fragment.words()).sum::<usize>() {
                return None;
            }
            self.compute_across_lanes(Operation::MatrixProduct { result, operands, saturate }, &sums[words], &sources)?;
        }
        self.issue_ticket()
    }

    /// Eight lanes for each tile load its rows, which have these numbers. Returns a row of a fragment for each tile.
    fn load_tiles(&mut self, descriptor: Value, numbers: Value, tiles: u32, transposed: bool) -> Option<Vec<Slot>> {
        let row =
            Location::computed(Space::Shared, self.derive(Operation::TileRow { transposed }, &[descriptor, numbers])?);
        let (words, op) = ([(); 4].map(|()| self.new_row()), row.access(AccessKind::Load, 4, 4));
        let load = |this: &mut Self| this.emit_access(&row, MemoryOp { queue: Some(Queue::Matrix), ..op }, &words, &[]);
        if tiles == 4 {
            load(self)?;
        } else {
            let has_row = self.by_lane(|lane| truth(lane < 8 * tiles));
            self.only_where(has_row, load)?;
        }
        let results: Vec<Slot> = (0..tiles).map(|_| self.new_row()).collect();
        let moved = Operation::MoveTiles { how: TileMove::FromRows, tiles: tiles as usize, transposed };
        self.compute_across_lanes(moved, &results, &words).map(|()| results)
    }
}

/// As [`Operation::TileRow`] takes it.
fn row_number(tile: u32, half: u32, lane: u32) -> u32 {
    16 * tile + 8 * half + lane % 8
}
