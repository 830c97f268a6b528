//! New arrays from numbers. All but `empty` are pending, so one that is used once never takes memory.

use super::graph::Operand;
use super::layout::Layout;
use super::op::Op;
use super::promote::{fit, list_type};
use super::{Array, Backend, shape};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use smallvec::smallvec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Backend {
    pub fn full(self: &Arc<Self>, shape: &[usize], value: Scalar, dtype: DType) -> Result<Array> {
        let constant = Operand::Constant { bits: fit(value, dtype)?, dtype };
        self.defer(self.recipe(Op::CAST, dtype, Layout::dense(shape), smallvec![constant])?)
    }

    /// Filled with NaN, or with bytes 0xCD, which the emulator knows that nothing wrote.
    pub fn empty(self: &Arc<Self>, shape: &[usize], dtype: DType) -> Result<Array> {
        let array = self.uninitialized(dtype, shape)?;
        let (buffer, runtime) = (array.storage.compute()?, self.runtime());
        let byte = super::holes::filler(dtype);
        array.storage.filler.store(byte, Relaxed);
        runtime.fill(buffer, 0, buffer.bytes(), byte.into(), 1, true)?;
        Ok(array)
    }

    /// From `start` in steps of `step`, up to but not including `stop`.
    pub fn arange(self: &Arc<Self>, [start, stop, step]: [Scalar; 3], dtype: Option<DType>) -> Result<Array> {
        if step.to_f64() == 0.0 || [start, stop, step].iter().any(|number| !number.to_f64().is_finite()) {
            fail!(Argument, "arange cannot go from {start} to {stop} in steps of {step}");
        }
        let (length, last, exact) = match [start, stop, step] {
            [Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)] => {
                let length = ((stop - start + step - step.signum()) / step).max(0);
                (length.try_into().unwrap_or(usize::MAX), Scalar::Int(start + (length - 1).max(0) * step), true)
            }
            _ => {
                let length = ((stop.to_f64() - start.to_f64()) / step.to_f64()).ceil().max(0.0);
                (length as usize, Scalar::Float(start.to_f64() + (length - 1.0).max(0.0) * step.to_f64()), false)
            }
        };
        let dtype = dtype.unwrap_or_else(|| list_type(&[start, last]));
        fit(start, dtype).and(fit(last, dtype))?;
        if dtype.is_integer() && step.whole().is_none() {
            fail!(DType, "a step of {step} does not fit {dtype}");
        }
        let (code, via) = if exact { ("i64(u64($0) * $1 + $2)", DType::I64) } else { ("$0 * $1 + $2", DType::F64) };
        let constant = |value| fit(value, via).map(|bits| Operand::Constant { bits, dtype: via });
        let values =
            self.apply(Op::Code(code), dtype, smallvec![positions(&[length])?, constant(step)?, constant(start)?])?;
        Ok(if [start, step] == [Scalar::Int(0), Scalar::Int(1)] { values.known_to_index(length) } else { values })
    }

    /// `count` evenly spaced values, with both ends among them.
    pub fn linspace(self: &Arc<Self>, start: f64, stop: f64, count: usize, dtype: DType) -> Result<Array> {
        for end in [start, stop] {
            fit(Scalar::Float(if dtype.is_float() { end } else { end.floor() }), dtype)?;
        }
        let steps = count.saturating_sub(1).max(1);
        let [start, step, stop] =
            [start, (stop - start) / steps as f64, stop].map(|x| Operand::constant(Scalar::Float(x), DType::F64));
        let code =
            if dtype.is_float() { "$0 == $4 ? $3 : $0 * $2 + $1" } else { "floor($0 == $4 ? $3 : $0 * $2 + $1)" };
        self.apply(Op::Code(code), dtype, smallvec![positions(&[count])?, start, step, stop, Operand::i64(steps)])
    }

    /// Ones on the diagonal, and zeros elsewhere.
    pub fn eye(self: &Arc<Self>, rows: usize, columns: usize, dtype: DType) -> Result<Array> {
        self.apply(Op::Code("$0 == $1"), dtype, smallvec![positions(&[rows, 1])?, positions(&[columns])?])
    }
}

/// 0, 1, 2… in row-major order.
fn positions(shape: &[usize]) -> Result<Operand> {
    shape::checked_size(shape)?;
    Ok(Operand::Position(Layout::dense(shape)))
}
