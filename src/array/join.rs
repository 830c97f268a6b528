//! Joining arrays.

use super::fuse::{Formula, LARGEST_SMALL};
use super::graph::Operand;
use super::op::Op;
use super::promote::promote;
use super::{Array, shape};
use crate::base::{Result, Scalar};
use crate::fail;
use smallvec::smallvec;

/// Writing part of this many bytes costs the memory as much as writing them all.
const BURST_BYTES: usize = 64;
/// With more bytes of a part in one stretch, the bursts at its ends hardly count.
const LONGEST_THIN_STRETCH: usize = 2048;
const MOST_PICKED_PARTS: usize = 8;

impl Array {
    /// Joins arrays along one of their axes.
    pub fn concat(parts: Vec<Self>, axis: i64) -> Result<Self> {
        let Some(first) = parts.first() else { fail!(Argument, "there are no arrays to join") };
        let axis = shape::axis(axis, first.rank())?;
        let (mut shape, mut dtype) = (first.layout.shape.clone(), first.dtype);
        for (number, part) in parts.iter().enumerate().skip(1) {
            if part.rank() != shape.len()
                || (0..shape.len()).any(|other| other != axis && part.shape()[other] != shape[other])
            {
                let (own, first) = (part.shape(), first.shape());
                fail!(
                    Shape,
                    "cannot join along axis {axis}: array {number} has the shape {own:?}, and array 0 has {first:?}"
                );
            }
            shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
            dtype = promote(dtype, part.dtype)?;
        }
        parts.iter().try_for_each(|part| first.backend().check_owns(part))?;
        let whole = first.backend().uninitialized(dtype, &shape)?;
        match whole.is_better_picked(&parts, axis) {
            true => whole.pick_from(parts, axis)?,
            false => whole.copy_in_turn(parts, axis)?,
        }
        Ok(whole)
    }

    /// Joins arrays of one shape along a new axis.
    pub fn stack(parts: Vec<Self>, axis: i64) -> Result<Self> {
        if let Some((number, odd)) = parts.iter().enumerate().find(|(_, part)| part.shape() != parts[0].shape()) {
            fail!(
                Shape,
                "cannot stack: array {number} has the shape {:?}, and array 0 has {:?}",
                odd.shape(),
                parts[0].shape()
            );
        }
        Self::concat(parts.into_iter().map(|part| part.expand_dims(axis)).collect::<Result<_>>()?, axis)
    }

    /// Whether the parts alternate so finely that copying each by itself would write most bursts several times.
    fn is_better_picked(&self, parts: &[Self], axis: usize) -> bool {
        let stretch = |array: &Self| array.shape()[axis..].iter().product::<usize>() * self.dtype.size();
        self.size() > LARGEST_SMALL
            && self.backend().fuses()
            && (2..=MOST_PICKED_PARTS).contains(&parts.len())
            && stretch(self) <= LONGEST_THIN_STRETCH * parts.len()
            && parts.iter().any(|part| stretch(part) % BURST_BYTES != 0)
    }

    fn copy_in_turn(&self, parts: Vec<Self>, axis: usize) -> Result<()> {
        let mut start = 0;
        parts.into_iter().try_for_each(|part| {
            let mut slot = self.clone();
            slot.layout.slice(axis, start, part.shape()[axis], 1);
            start += part.shape()[axis];
            slot.initialize(part)
        })
    }

    /// One kernel, in which each element finds its part. It moves bits, so NaNs and unwritten elements stay as they are.
    fn pick_from(&self, parts: Vec<Self>, axis: usize) -> Result<()> {
        const PICK: Op = Op::Code("u64($0 - $1) < $2 ? $3[$4 - $5] : $6");
        let (backend, bits) = (self.backend(), self.dtype.bits());
        let mut places = self.layout.clone();
        places.strides = (0..self.rank()).map(|other| isize::from(other == axis)).collect();
        let (mut picked, mut start) = (backend.full(self.shape(), Scalar::Int(0), bits)?, 0);
        for part in parts.into_iter().filter(|part| part.size() > 0) {
            let part = part.into_type(self.dtype)?.view(bits)?;
            // The part's offsets, as if it began at the start of the axis and went on to its end.
            let (mut offsets, length) = (part.layout.clone(), part.shape()[axis]);
            offsets.shape[axis] = self.shape()[axis];
            let skipped = Operand::i64(start as isize * offsets.strides[axis]);
            let operands = smallvec![
                Operand::Position(places.clone()),
                Operand::i64(start),
                Operand::i64(length),
                Operand::Table(part),
                Operand::Position(offsets),
                skipped,
                picked.into()
            ];
            picked = backend.apply(PICK, bits, operands)?;
            start += length;
        }
        let mut formula = Formula::of(&picked)?;
        formula.only_moves = true;
        self.clone().view(bits)?.initialize_with(&formula)
    }
}
