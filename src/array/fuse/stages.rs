//! The reductions within a formula, and their order in a kernel that holds rows.

use super::blueprint::Blueprint;
use super::formula::{StepId, StepKind};
use crate::array::cpp;
use crate::array::op::Op;

/// A reduction among a formula's steps.
pub struct Stage {
    pub id: usize,
    /// The step that it reduces.
    pub source: StepId,
    reducer: String,
    /// One more than the latest round whose result it uses.
    round: usize,
}

impl Blueprint<'_> {
    pub fn stages(&self) -> Vec<Stage> {
        let (mut stages, mut rounds) = (Vec::new(), vec![0; self.steps.len()]);
        for (id, step) in self.steps.iter().enumerate() {
            let StepKind::Apply(op, operands) = &step.kind else { continue };
            rounds[id] = operands.iter().map(|operand| rounds[usize::from(*operand)]).max().unwrap_or(0);
            if let (Op::Reduce(reduction, _), &[source]) = (op, &operands[..]) {
                rounds[id] += 1;
                let reducer = reduction.reducer(self.steps[usize::from(source)].dtype);
                stages.push(Stage { id, source, reducer, round: rounds[id] });
            }
        }
        stages
    }

    /// Defines `ROUNDS` and `LATE` for `map_rows.cu`.
    pub fn stage_lists(&self) -> String {
        let mut stages = self.stages();
        stages.sort_by_key(|stage| stage.round);
        let (mut lists, mut rounds) = (String::new(), String::new());
        for (number, round) in stages.chunk_by(|a, b| a.round == b.round).enumerate() {
            let entry = |Stage { id, reducer, .. }: &Stage| {
                format!(" X({id}, {}, {reducer})", cpp::stored(self.steps[*id].dtype))
            };
            lists += format!("#define STAGES{number}(X){}\n", round.iter().map(entry).collect::<String>()).as_str();
            rounds += format!(" ROUND(STAGES{number})").as_str();
        }
        let late: String = self.late_loads().map(|id| format!(" X(x{id})")).collect();
        format!("{lists}#define ROUNDS{rounds}\n#define LATE(X){late}")
    }

    /// The loads that no reduction depends on.
    fn late_loads(&self) -> impl Iterator<Item = usize> {
        let mut is_reduced = vec![false; self.steps.len()];
        for (id, step) in self.steps.iter().enumerate().rev() {
            if let StepKind::Apply(op, operands) = &step.kind
                && (is_reduced[id] || matches!(op, Op::Reduce(..)))
            {
                operands.iter().for_each(|operand| is_reduced[usize::from(*operand)] = true);
            }
        }
        (0..self.steps.len()).filter(move |id| self.steps[*id].kind == StepKind::Load && !is_reduced[*id])
    }
}
