//! Emits computations.

use super::lowering::Lowering;
use super::operands::Value;
use crate::emulator::arithmetic::{Logic, Operation, Relation, Type, routine};
use crate::emulator::code::{Computation, Op};
use crate::emulator::lanes::Slot;

impl Lowering<'_, '_> {
    /// Returns how many rows of `result` it writes. Operands that are missing are zero.
    pub fn compute(&mut self, operation: Operation, result: Value, operands: &[Value]) -> Option<usize> {
        let (routine, zero) = (routine(&operation)?, self.literal(0));
        let operands = operands.iter().chain(std::iter::repeat(&zero)).zip(routine.operand_rows);
        let sources: Vec<Slot> = operands.flat_map(|(value, rows)| &value[..rows.into()]).copied().collect();
        let rows = routine.result_rows.into();
        self.emit(Op::Compute(Computation { operation, routine }), &result[..rows], &sources);
        Some(rows)
    }

    /// [`Self::compute`] into a temporary.
    pub fn derive(&mut self, operation: Operation, operands: &[Value]) -> Option<Value> {
        let result = self.temporary();
        Some(if self.compute(operation, result, operands)? == 2 { result } else { self.narrow(result[0]) })
    }

    /// [`Self::derive`] from a value and a literal.
    pub fn derive_with(&mut self, operation: Operation, value: Value, bits: u64) -> Option<Value> {
        let literal = self.literal(bits);
        self.derive(operation, &[value, literal])
    }

    /// [`Self::compute`] on the instruction's own operands, which have these types.
    pub fn apply(&mut self, operation: Operation, types: &[Type]) -> Option<()> {
        let (operands, result) = (self.all_sources(types)?, self.result()?);
        self.compute(operation, result, &operands).map(drop)
    }

    /// An operation that works across lanes, on any number of rows.
    pub fn compute_across_lanes(&mut self, operation: Operation, results: &[Slot], sources: &[Slot]) -> Option<()> {
        let routine = routine(&operation)?;
        self.emit(Op::Compute(Computation { operation, routine }), results, sources);
        Some(())
    }

    pub fn copy(&mut self, results: &[Slot], sources: &[Slot]) {
        let count = results.len().min(sources.len());
        self.emit(Op::Copy, &results[..count], &sources[..count]);
    }

    /// A predicate, or its opposite.
    pub fn predicate(&mut self, row: Slot, negated: bool) -> Option<Value> {
        let value = self.narrow(row);
        if negated { self.derive(Operation::Logic(Logic::Not, Type::PREDICATE), &[value]) } else { Some(value) }
    }

    /// Compares two unsigned words.
    pub fn test(&mut self, a: Value, relation: Relation, b: Value) -> Option<Value> {
        self.derive(Operation::Compare { relation, ty: Type::B32, flush: false, element: 0 }, &[a, b])
    }

    /// Every operand but the result. `None` if there are more than `types`.
    pub fn all_sources(&mut self, types: &[Type]) -> Option<Vec<Value>> {
        (1..self.instruction().operands.len()).map(|index| self.source(index, *types.get(index - 1)?)).collect()
    }
}
