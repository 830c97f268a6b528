//! Where a view's elements lie in its storage.

use smallvec::SmallVec;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

pub type Shape = SmallVec<[usize; 4]>;
pub type Strides = SmallVec<[isize; 4]>;

/// A handle that copies on write. Most results lie just as their operands do, and on small arrays building and moving
/// layouts would cost more than the kernels.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout(Arc<Placement>);

/// Strides and the offset count elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: usize,
}

impl Deref for Layout {
    type Target = Placement;

    fn deref(&self) -> &Placement {
        &self.0
    }
}

impl DerefMut for Layout {
    fn deref_mut(&mut self) -> &mut Placement {
        Arc::make_mut(&mut self.0)
    }
}

impl Layout {
    fn new(shape: Shape, strides: Strides, offset: usize) -> Self {
        Self(Arc::new(Placement { shape, strides, offset }))
    }

    pub fn starting_at(mut self, offset: usize) -> Self {
        self.offset = offset;
        self
    }

    /// Whether it is all of a dense array, from its start.
    pub fn is_whole(&self) -> bool {
        self.offset == 0 && self.is_dense()
    }

    pub fn has_shape_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.shape.iter().eq(&other.shape)
    }

    /// Row-major, with no gaps.
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides = Strides::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis] as isize);
        }
        Self::new(Shape::from_slice(shape), strides, 0)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The length and stride of each axis that is longer than 1, the innermost first.
    fn long_axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).rev().filter(|(length, _)| *length != 1)
    }

    pub fn is_dense(&self) -> bool {
        let covered = self
            .long_axes()
            .try_fold(1, |inner, (length, stride)| (stride == inner as isize).then_some(inner * length));
        covered.is_some() || self.size() == 0
    }

    /// Whether some element appears more than once.
    pub fn is_broadcast(&self) -> bool {
        self.long_axes().any(|(_, stride)| stride == 0) && self.size() > 0
    }

    /// Whether both name the same elements in the same order.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.offset == other.offset && self.has_shape_of(other) && self.long_axes().eq(other.long_axes())
    }

    /// From the lowest offset to just past the highest.
    pub fn extent(&self) -> Range<usize> {
        if self.size() == 0 {
            return 0..0;
        }
        self.long_axes().fold(self.offset..self.offset + 1, |Range { start, end }, (length, stride)| {
            let reach = (length - 1) * stride.unsigned_abs();
            if stride < 0 { start - reach..end } else { start..end + reach }
        })
    }

    /// Repeats the elements to fill `shape`, which must be what broadcasting gives.
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        let mut strides = Strides::from_elem(0, shape.len());
        for (stride, (length, own)) in strides.iter_mut().rev().zip(self.shape.iter().zip(&self.strides).rev()) {
            *stride = if *length == 1 { 0 } else { *own };
        }
        Self::new(Shape::from_slice(shape), strides, self.offset)
    }

    /// `length` positions of an axis, from `start`, `step` apart.
    pub fn slice(&mut self, axis: usize, start: usize, length: usize, step: isize) {
        if length > 0 && self.size() > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        self.shape[axis] = length;
        if length > 1 {
            self.strides[axis] *= step;
        }
    }

    /// Keeps one position of an axis, and drops the axis.
    pub fn select(&mut self, axis: usize, position: usize) {
        self.slice(axis, position, 1, 1);
        self.shape.remove(axis);
        self.strides.remove(axis);
    }

    pub fn insert_axis(&mut self, axis: usize, length: usize, stride: isize) {
        self.shape.insert(axis, length);
        self.strides.insert(axis, stride);
    }

    /// The given axes in the given order. Any others stay at their first position.
    pub fn with_axes(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let (shape, strides) = axes.into_iter().map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Self::new(shape, strides, self.offset)
    }

    /// Takes `self` as a view of a dense array whose elements are those of `inner`, and finds where they really lie.
    /// There is no answer if an axis of the view runs across a place where `inner` jumps.
    pub fn through(&self, inner: &Self) -> Option<Self> {
        let mut runs = SmallVec::<[(usize, isize); 4]>::new();
        for (length, stride) in inner.long_axes() {
            match runs.last_mut() {
                Some((run, step)) if stride == *run as isize * *step => *run *= length,
                _ => runs.push((length, stride)),
            }
        }
        // An offset of the view is a number with one digit for each run. No step may carry into the next digit.
        let mut result =
            Placement { shape: self.shape.clone(), strides: Strides::from_elem(0, self.rank()), offset: inner.offset };
        let mut unit = 1;
        for (run, step) in runs {
            let digit = |offset: usize| (offset / unit % run) as isize;
            let (mut lowest, mut highest) = (digit(self.offset), digit(self.offset));
            result.offset = result.offset.wrapping_add_signed(lowest * step);
            for ((length, stride), real) in self.shape.iter().zip(&self.strides).zip(&mut result.strides) {
                let moves = digit(stride.unsigned_abs()) * stride.signum();
                *(if moves < 0 { &mut lowest } else { &mut highest }) += moves * (*length as isize - 1);
                *real += moves * step;
            }
            if lowest < 0 || highest >= run as isize {
                return None;
            }
            unit *= run;
        }
        Some(Self(Arc::new(result)))
    }
}
