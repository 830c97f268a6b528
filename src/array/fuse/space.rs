//! A formula's elements as a kernel walks them: rows and columns, over as few axes as the strides allow.

use super::formula::Formula;
use crate::array::layout::{Layout, Shape, Strides};
use crate::base::DType;
use smallvec::SmallVec;

pub struct Space {
    /// The axes of the rows, then those of the columns, of which there is at least one.
    pub lengths: Shape,
    pub row_rank: usize,
    /// Views with equal strides share one offset.
    pub groups: SmallVec<[Strides; 2]>,
    /// The group of the output, if it is strided, and then of each input.
    pub members: SmallVec<[u8; 16]>,
    pub rows: usize,
    pub columns: usize,
}

/// Where a kernel stores elements of the formula's shape.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub dtype: DType,
    pub layout: &'a Layout,
}

impl Space {
    /// `order` lists the formula's axes from the outermost. The first `row_axes` of them make up the rows.
    pub fn new(formula: &Formula, output: Option<Output>, order: impl Iterator<Item = usize>, row_axes: usize) -> Self {
        let layouts =
            || output.iter().map(|output| output.layout).chain(formula.inputs.iter().map(|input| &input.layout));
        // Each is a length, and the innermost of the formula's axes that were merged into it.
        let mut merged = SmallVec::<[(usize, usize); 4]>::new();
        let mut row_rank = 0;
        for (place, axis) in order.enumerate().filter(|(_, axis)| formula.shape[*axis] != 1) {
            let length = formula.shape[axis];
            let starts_columns = place >= row_axes && merged.len() == row_rank;
            let continues =
                |outer: usize| layouts().all(|view| view.strides[outer] == view.strides[axis] * length as isize);
            match merged.last_mut() {
                Some(last) if !starts_columns && continues(last.1) => *last = (last.0 * length, axis),
                _ => merged.push((length, axis)),
            }
            if place < row_axes {
                row_rank = merged.len();
            }
        }
        let has_columns = merged.len() > row_rank;
        let lengths: Shape = merged.iter().map(|(length, _)| *length).chain((!has_columns).then_some(1)).collect();
        let (rows, columns) = (lengths[..row_rank].iter().product(), lengths[row_rank..].iter().product());
        let mut space = Self { lengths, row_rank, groups: SmallVec::new(), members: SmallVec::new(), rows, columns };
        for layout in layouts() {
            space.join(
                merged.iter().map(|(_, axis)| layout.strides[*axis]).chain((!has_columns).then_some(1)).collect(),
            );
        }
        space
    }

    fn join(&mut self, strides: Strides) {
        let group = self.groups.iter().position(|group| *group == strides).unwrap_or(self.groups.len());
        if group == self.groups.len() {
            self.groups.push(strides);
        }
        self.members.push(group as u8);
    }

    /// Whether 32 bits are too few for some index or offset.
    pub fn is_wide(&self) -> bool {
        const MOST: usize = 1 << 31;
        let reach = |strides: &Strides| -> usize {
            strides.iter().zip(&self.lengths).map(|(stride, length)| stride.unsigned_abs() * length).sum()
        };
        self.rows >= MOST || self.columns >= MOST || self.groups.iter().any(|strides| reach(strides) >= MOST)
    }

    /// As [`Space::widest_pack`], for a kernel that takes whole packs only.
    pub fn widest_whole_pack(&self, formula: &Formula, output: Option<Output>) -> usize {
        1 << (self.widest_pack(formula, output) | self.columns).trailing_zeros()
    }

    /// The most neighbouring columns that each view can move in one instruction, of up to 16 bytes.
    /// Columns that are a single row may end in part of a pack.
    pub fn widest_pack(&self, formula: &Formula, output: Option<Output>) -> usize {
        let output = output.map(|output| Some((output.dtype, output.layout.offset)));
        let inputs =
            formula.inputs.iter().map(|input| input.buffer.as_ref().map(|_| (input.dtype, input.layout.offset)));
        let views = output.into_iter().chain(inputs).zip(&self.members);
        // A pack's width is a power of two that divides everything gathered here.
        let mut multiples = if let [_, .., last] = self.lengths[..] { last } else { 0 };
        let mut widest = None;
        for ((dtype, offset), group) in views.filter_map(|(view, group)| view.zip(Some(usize::from(*group)))) {
            match self.groups[group].split_last() {
                Some((0, _)) => continue,
                Some((1, outer)) => multiples |= outer.iter().fold(offset, |all, stride| all | stride.unsigned_abs()),
                _ => return 1,
            }
            widest = Some(widest.unwrap_or(16).min(16 / dtype.size()));
        }
        1 << (multiples | widest.unwrap_or(4)).trailing_zeros()
    }
}
