//! Clusters: their special registers, their barrier, and addresses in their blocks' shared memory.

use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use crate::base::{AccessKind, Space};
use crate::device::Span;
use crate::emulator::arithmetic::{Integer, Logic, Operation, Part, Relation, Type, Update};
use crate::emulator::code::{ClusterStep, Constant, MemoryOp, Op, Scope, Strength, Variable, WaitNote};
use crate::emulator::memory::addresses::{CLUSTER_FLAGS, RANK_SHIFT};

pub const MULTIPLY_ADD: Operation = Operation::Multiply { part: Part::Low, ty: Type::B32, adds: true };

pub const fn of_words(operation: Integer) -> Operation {
    Operation::Integer(operation, Type::B32)
}

impl Lowering<'_, '_> {
    pub fn constant(&mut self, constant: Constant) -> Value {
        let row = self.builder.constant(constant);
        self.narrow(row)
    }

    pub fn cluster_register(&mut self, name: &str, axis: Option<usize>) -> Option<Value> {
        let by_size = |this: &mut Self, operation, constant: fn(usize) -> Constant, axis| {
            let operands = [constant(axis), Constant::ClusterSize(axis)].map(|constant| this.constant(constant));
            this.derive(of_words(operation), &operands)
        };
        match name {
            "clusterid" => by_size(self, Integer::Divide, Constant::Block, axis?),
            "nclusterid" => by_size(self, Integer::Divide, Constant::GridSize, axis?),
            "cluster_ctaid" => by_size(self, Integer::Remainder, Constant::Block, axis?),
            "cluster_nctaid" => Some(self.constant(Constant::ClusterSize(axis?))),
            "cluster_ctarank" => Some(self.constant(Constant::Rank)),
            "cluster_nctarank" => self.volume(Constant::ClusterSize),
            "is_explicit_cluster" => {
                let (blocks, least) =
                    (self.volume(Constant::ClusterSize)?, 2 - u64::from(self.function.cluster.is_explicit));
                let least = self.literal(least);
                self.test(blocks, Relation::AT_LEAST, least)
            }
            _ => None,
        }
    }

    pub fn volume(&mut self, side: fn(usize) -> Constant) -> Option<Value> {
        let [x, y, z] = [0, 1, 2].map(|axis| self.constant(side(axis)));
        let area = self.derive(MULTIPLY_ADD, &[x, y])?;
        self.derive(MULTIPLY_ADD, &[area, z])
    }

    /// The same place in the shared memory of the block with this rank. A generic address stays one.
    pub fn in_rank(&mut self, address: Value, rank: Value) -> Option<Value> {
        self.builder.kernel.reaches_peers = true;
        let (own, zero) = (self.constant(Constant::Rank), self.literal(0));
        // No cluster has such a rank, and a higher one would not fit into the address.
        let rank = self.derive_with(of_words(Integer::Min), rank, 0x7E)?;
        let (is_own, unit) = (self.test(rank, Relation::EQUAL, own)?, self.literal(1 << RANK_SHIFT));
        let tag = self.derive(MULTIPLY_ADD, &[rank, unit, unit])?;
        let tag = self.derive(Operation::Select, &[zero, tag, is_own])?;
        let offset = self.derive_with(Operation::Logic(Logic::And, Type::B32), address, (1 << RANK_SHIFT) - 1)?;
        Some([self.derive(of_words(Integer::Add), &[offset, tag])?[0], address[1]])
    }

    /// `mapa` and `getctarank`.
    pub fn cluster_address(&mut self, maps: bool) -> Option<()> {
        let (_, ty) = (self.take_space(), self.take_type()?);
        let (address, result) = (self.source(1, ty)?, self.result()?);
        if maps {
            let rank = self.source(2, Type::B32)?;
            let mapped = self.in_rank(address, rank)?;
            self.copy(&result[..ty.rows()], &mapped);
            return Some(());
        }
        let tag = self.derive_with(Operation::ShiftRight(Type::B32), address, RANK_SHIFT.into())?;
        let (own, one) = (self.constant(Constant::Rank), self.literal(1));
        let (rank, is_own) =
            (self.derive(of_words(Integer::Subtract), &[tag, one])?, self.test(tag, Relation::LESS, one)?);
        self.compute(Operation::Select, result, &[own, rank, is_own]).map(drop)
    }

    /// `barrier.cluster`. Each thread also sets and reads a flag, which is how the race check learns of the order.
    pub fn cluster_barrier(&mut self) -> Option<()> {
        self.take("aligned");
        let is_relaxed = self.take_any(&["release", "acquire", "relaxed"]) == Some("relaxed");
        if self.take_any(&["arrive", "wait"])? == "arrive" {
            if !is_relaxed {
                self.emit(Op::Fence(Scope::Device), &[], &[]);
            }
            let (flag, op) = self.cluster_flag(AccessKind::Atomic);
            let operands = [1, 0].map(|word| self.literal(word));
            self.emit_access(&flag, MemoryOp { update: Some(Update::Or), ..op }, &[], operands.as_flattened())?;
            self.emit(Op::Cluster(ClusterStep::Arrive), &[], &[]);
            return Some(());
        }
        let (start, waits) = (self.code.len() as u32, self.new_row());
        self.emit(Op::Cluster(ClusterStep::Test), &[waits], &[]);
        let waits = self.narrow(waits);
        self.only_where(waits, |this| {
            this.emit(Op::Wait(WaitNote::Failed), &[], &[]);
            this.emit(Op::Pause, &[], &[]);
            this.emit(Op::Jump(start), &[], &[]);
            Some(())
        })?;
        let ((flag, op), word) = (self.cluster_flag(AccessKind::Load), self.new_row());
        self.emit_access(&flag, MemoryOp { acquires: true, ..op }, &[word], &[])
    }

    /// The flag that an arrival updates, or that of the phase before for a wait's load.
    fn cluster_flag(&mut self, kind: AccessKind) -> (Location, MemoryOp) {
        let (Span { address, bytes }, kernel) = (CLUSTER_FLAGS, &mut self.builder.kernel);
        let name = "the cluster's barrier".into();
        kernel.variables.push(Variable { name, space: Space::Shared, address, bytes: Some(bytes) });
        kernel.reaches_peers = true;
        let row = self.new_row();
        self.emit(Op::Cluster(ClusterStep::Flag { is_past: kind == AccessKind::Load }), &[row], &[]);
        let flag = Location::computed(Space::Shared, self.narrow(row));
        let op = MemoryOp { strength: Strength::Atomic, ..flag.access(kind, 4, 1) };
        (flag, op)
    }
}
