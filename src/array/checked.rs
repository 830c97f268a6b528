//! The operations that carry one of the [checks](super::checks) into a kernel.

use super::graph::{Operand, Storage};
use super::layout::Layout;
use super::op::Op;
use super::{Array, Backend, Reduction};
use crate::base::{DType, Error, Result, ScriptLine};
use smallvec::smallvec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Backend {
    /// `value` with its zeros replaced by ones. If it has any, `failure` is raised at the next wait.
    /// The caller computes its result at once, so that the check runs once and covers every element.
    pub(super) fn nonzero(self: &Arc<Self>, value: Operand, dtype: DType, failure: Error) -> Result<Array> {
        let [word, bit] = self.check_operands(failure)?;
        self.apply(Op::Code("op::nonzero($0, $1, $2)"), dtype, smallvec![value, word, bit])
    }

    /// A pointer to the word, and the bit that an operation raises in it to have `failure` raised.
    pub(super) fn check_operands(self: &Arc<Self>, failure: Error) -> Result<[Operand; 2]> {
        let storage = Storage::ready(self, self.checks.word(self.runtime())?);
        let bit = self.checks.next_bit(failure);
        storage.doubts.store(bit, Relaxed);
        let word = Operand::Target(Array { storage, dtype: DType::U64, layout: Layout::dense(&[]) });
        Ok([word, Operand::Constant { bits: bit, dtype: DType::U64 }])
    }

    /// Says where in a script the latest integer division was asked for, for the error that it may raise later.
    pub fn place_latest_check(&self, line: impl FnOnce() -> ScriptLine) {
        self.checks.place_latest(line);
    }
}

impl Array {
    /// Has `failure` raised at the next wait if any element of this mask is true.
    pub fn expect_none(self, failure: Error) -> Result<()> {
        let backend = self.backend().clone();
        let is_clear = backend.apply(Op::Code("!$0"), DType::Bool, smallvec![self.into()])?;
        let checked = backend.nonzero(is_clear.into(), DType::Bool, failure)?;
        checked.reduce(Reduction::All, None, false)?.compute()
    }
}
