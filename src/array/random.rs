//! Counter-based random numbers: each element is a function of the seed and of how many were drawn before it.

use super::graph::{Operand, Operands};
use super::layout::Layout;
use super::op::Op;
use super::promote::{fit, list_type};
use super::{Array, Backend, shape};
use crate::base::{DType, Result, Scalar};
use crate::fail;
use parking_lot::Mutex;
use smallvec::smallvec;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub enum Distribution {
    /// From 0 up to but not including 1.
    Uniform,
    /// With mean 0 and variance 1.
    Normal,
    /// From `low` up to but not including `high`.
    Integers { low: i64, high: i64 },
}

pub struct Generator(Mutex<State>);

/// Where a generator is in its stream.
#[derive(Clone, Copy)]
pub struct State {
    key: u32,
    counter: usize,
}

impl State {
    /// The seed is hashed, so that near seeds give unrelated streams.
    fn new(seed: i64) -> Self {
        Self::hashed(&seed.to_le_bytes())
    }

    /// One of many streams that follow from this place, each unrelated to the others.
    pub fn branch(self, number: u64) -> Self {
        Self::hashed(&[&self.to_bytes()[..], &number.to_le_bytes()].concat())
    }

    pub fn to_bytes(self) -> [u8; 16] {
        bytemuck::cast([u64::from(self.key), self.counter as u64])
    }

    fn hashed(bytes: &[u8]) -> Self {
        let words: [u64; 4] = bytemuck::cast(*blake3::hash(bytes).as_bytes());
        Self { key: words[0] as u32, counter: (words[1] >> 2) as usize }
    }
}

impl Default for Generator {
    fn default() -> Self {
        Self(Mutex::new(State::new(0)))
    }
}

impl Generator {
    pub fn state(&self) -> State {
        *self.0.lock()
    }

    pub fn rewind(&self, state: State) {
        *self.0.lock() = state;
    }

    pub fn seed(&self, seed: i64) {
        *self.0.lock() = State::new(seed);
    }

    pub fn draw(
        &self,
        backend: &Arc<Backend>,
        distribution: Distribution,
        shape: &[usize],
        dtype: Option<DType>,
    ) -> Result<Array> {
        let (code, dtype, limits) = distribution.formula(dtype)?;
        let size = shape::checked_size(shape)?;
        let mut state = self.0.lock();
        let counters = Operand::Position(Layout::dense(shape).starting_at(state.counter));
        let mut operands: Operands =
            smallvec![counters, Operand::Constant { bits: state.key.into(), dtype: DType::U32 }];
        operands.extend(limits);
        let array = backend.apply(Op::Costly(code), dtype, operands)?;
        state.counter = state.counter.wrapping_add(size);
        Ok(array)
    }
}

impl Distribution {
    fn formula(self, dtype: Option<DType>) -> Result<(&'static str, DType, Operands)> {
        let float = dtype.unwrap_or(DType::F32);
        let code = match (self, float) {
            (Self::Integers { low, high }, _) => return integers(low, high, dtype),
            (Self::Uniform, DType::F8E5M2) => "uniform_f32<3>(random_bits($0, $1))",
            (Self::Uniform, DType::F8E4M3) => "uniform_f32<4>(random_bits($0, $1))",
            (Self::Uniform, DType::BF16) => "uniform_f32<8>(random_bits($0, $1))",
            (Self::Uniform, DType::F16) => "uniform_f32<11>(random_bits($0, $1))",
            (Self::Uniform, DType::F32) => "uniform_f32<24>(random_bits($0, $1))",
            (Self::Uniform, DType::F64) => "uniform_f64(random_bits($0, $1))",
            (Self::Normal, _) if float.is_narrow_float() || float == DType::F32 => "normal_f32(random_bits($0, $1))",
            (Self::Normal, DType::F64) => "normal_f64(random_bits($0, $1))",
            _ => fail!(DType, "rand and randn make floats, not {float}: use randint(low, high, shape, \"{float}\")"),
        };
        Ok((code, float, Operands::new()))
    }
}

fn integers(low: i64, high: i64, dtype: Option<DType>) -> Result<(&'static str, DType, Operands)> {
    if low >= high {
        fail!(Argument, "there is no integer from {low} up to but not including {high}");
    }
    let ends = [low, high - 1].map(|end| Scalar::Int(end.into()));
    let dtype = dtype.unwrap_or_else(|| list_type(&ends));
    fit(ends[0], dtype).and(fit(ends[1], dtype))?;
    let count = Operand::Constant { bits: high.abs_diff(low), dtype: DType::U64 };
    Ok(("i64($2 + __umul64hi(random_bits($0, $1), $3))", dtype, smallvec![Operand::i64(low), count]))
}
