//! All that decides a fused kernel's source, and the arguments that go with it.

use super::formula::{Formula, Step, StepId};
use super::space::Space;
use crate::array::invocation::Invocation;
use crate::array::reduction::Reduction;
use crate::base::{DType, Result};
use crate::device::Checks;
use crate::runtime::{Effect, Function};
use smallvec::SmallVec;
use std::{borrow::Cow, fmt};

/// One of the kernels in `kernels/builtin/`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Map,
    /// A map whose formula stores for itself.
    Scatter,
    /// A bit for each input, set if it is transposed.
    MapTiled {
        crossed: u128,
    },
    MapRows {
        most_threads: usize,
        /// The threads to a row, unless the launch says.
        fixed_team: Option<usize>,
    },
    ReduceRows {
        reduction: Reduction,
        result: DType,
    },
    ReduceShort {
        reduction: Reduction,
        result: DType,
        rows_each: usize,
    },
    ReduceColumns {
        reduction: Reduction,
        result: DType,
    },
    ScanRows {
        result: DType,
    },
    ScanColumns {
        result: DType,
    },
    Histogram {
        in_shared: bool,
    },
}

impl Algorithm {
    pub fn has_strided_output(self) -> bool {
        use Algorithm::{Histogram, ReduceColumns, ReduceRows, ReduceShort, Scatter};
        !matches!(self, Scatter | ReduceRows { .. } | ReduceShort { .. } | ReduceColumns { .. } | Histogram { .. })
    }
}

/// A thread takes `unroll` packs of `width` columns at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Method {
    pub algorithm: Algorithm,
    pub width: usize,
    pub unroll: usize,
    /// Whether nothing is stored once a check that the values depend on has failed.
    pub is_guarded: bool,
}

impl Method {
    pub fn new(algorithm: Algorithm, width: usize, unroll: usize) -> Self {
        Self { algorithm, width, unroll, is_guarded: false }
    }
}

/// Lengths, addresses and constants are not part of it, so new ones compile nothing unless they change the method.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Blueprint<'a> {
    pub method: Method,
    /// Borrowed for looking a kernel up.
    pub steps: Cow<'a, [Step]>,
    pub result: StepId,
    pub is_wide: bool,
    pub rank: usize,
    pub row_rank: usize,
    pub members: SmallVec<[u8; 16]>,
    /// Each group's stride along the last axis, if that is 0 or 1.
    pub last_strides: SmallVec<[Option<u8>; 8]>,
}

/// A member of the kernel's `Args` that describes the space. Each takes 8 bytes, as do the steps' own, which follow.
#[derive(Clone, Copy)]
pub enum Field {
    Rows,
    Columns,
    Length(usize),
    Magic(usize),
    Shift(usize),
    Stride { group: usize, axis: usize },
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Rows => write!(f, "rows"),
            Self::Columns => write!(f, "columns"),
            Self::Length(axis) => write!(f, "length{axis}"),
            Self::Magic(axis) => write!(f, "magic{axis}"),
            Self::Shift(axis) => write!(f, "shift{axis}"),
            Self::Stride { group, axis } => write!(f, "stride{group}_{axis}"),
        }
    }
}

impl Blueprint<'_> {
    pub fn into_owned(self) -> Blueprint<'static> {
        let Self { method, steps, result, is_wide, rank, row_rank, members, last_strides } = self;
        Blueprint { method, steps: steps.into_owned().into(), result, is_wide, rank, row_rank, members, last_strides }
    }

    /// Whether finding the position along an axis takes a division: all but the outermost of the rows and the columns.
    pub fn divides(&self, axis: usize) -> bool {
        axis != 0 && axis != self.row_rank
    }

    pub fn fixed_stride(&self, group: usize, axis: usize) -> Option<u8> {
        self.last_strides[group].filter(|_| axis + 1 == self.rank)
    }

    pub fn for_each_field(&self, mut visit: impl FnMut(Field)) {
        visit(Field::Rows);
        visit(Field::Columns);
        for axis in 0..self.rank {
            if self.divides(axis) {
                [Field::Length(axis), Field::Magic(axis), Field::Shift(axis)].into_iter().for_each(&mut visit);
            }
            let varying = (0..self.last_strides.len()).filter(|&group| self.fixed_stride(group, axis).is_none());
            varying.for_each(|group| visit(Field::Stride { group, axis }));
        }
    }
}

impl Space {
    fn value_of(&self, field: Field) -> u64 {
        let shift = |axis: usize| self.lengths[axis].next_power_of_two().ilog2();
        match field {
            Field::Rows => self.rows as u64,
            Field::Columns => self.columns as u64,
            Field::Length(axis) => self.lengths[axis] as u64,
            Field::Shift(axis) => shift(axis).into(),
            Field::Magic(axis) => {
                let length = self.lengths[axis].max(1) as u64;
                (((1 << shift(axis)) - length) << 32) / length + 1
            }
            Field::Stride { group, axis } => self.groups[group][axis] as u64,
        }
    }
}

impl Formula<'_> {
    pub fn blueprint(&self, space: &Space, method: Method) -> Blueprint<'_> {
        let fixed = |stride: isize| u8::try_from(stride).ok().filter(|stride| *stride < 2);
        Blueprint {
            method,
            steps: Cow::Borrowed(&self.steps),
            result: self.result,
            is_wide: space.is_wide(),
            rank: space.lengths.len(),
            row_rank: space.row_rank,
            members: SmallVec::from_slice(&space.members),
            last_strides: space.groups.iter().map(|strides| fixed(strides[strides.len() - 1])).collect(),
        }
    }

    /// Finds or compiles the kernel, and fills in its first parameter.
    pub fn invocation(&self, space: &Space, method: Method) -> Result<Invocation> {
        let blueprint = self.blueprint(space, method);
        self.invocation_of(self.backend.fused.get(&blueprint, self.backend.runtime())?, &blueprint, space)
    }

    /// As [`Formula::invocation`], with the blueprint's kernel at hand.
    pub fn invocation_of(&self, function: Function, blueprint: &Blueprint, space: &Space) -> Result<Invocation> {
        let (mut call, method) = (Invocation::new(function), blueprint.method);
        let is_copy = self.only_moves || self.as_copy().is_some();
        if is_copy && matches!(method.algorithm, Algorithm::Map | Algorithm::MapTiled { .. }) {
            call.checks = Checks::BuiltinCopy;
        }
        blueprint.for_each_field(|field| call.u64(space.value_of(field)));
        for input in &self.inputs {
            match &input.buffer {
                Some(buffer) => call.view(buffer, input.dtype, &input.layout, Effect::Read),
                None => call.u64(input.layout.offset as u64),
            }
        }
        self.constants.iter().for_each(|bits| call.u64(*bits));
        call.uses.extend(self.tables.iter().cloned());
        if method.is_guarded {
            call.buffer(Some(&self.backend.checks.word(self.backend.runtime())?), Effect::Read);
            call.u64(self.doubts);
        }
        Ok(call)
    }
}
