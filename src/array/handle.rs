//! The array itself, and how it meets buffers and other modules' kernels.

use super::Backend;
use super::graph::{Operand, Operands, Recipe, Storage};
use super::invocation::use_of;
use super::layout::{Layout, Shape};
use super::op::Op;
use super::shape;
use crate::base::text::byte_size;
use crate::base::{DType, Error, ErrorKind, Result};
use crate::runtime::{Buffer, Effect, Use};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A view of elements on a device. Clones share them.
#[derive(Clone)]
pub struct Array {
    pub(super) storage: Arc<Storage>,
    pub(super) dtype: DType,
    pub(super) layout: Layout,
}

impl Array {
    /// The elements of `buffer`, in row-major order.
    pub fn from_buffer(backend: &Arc<Backend>, buffer: Buffer, dtype: DType, shape: &[usize]) -> Self {
        debug_assert!((shape.iter().product::<usize>() * dtype.size()) as u64 <= buffer.bytes());
        Self { storage: Storage::ready(backend, buffer), dtype, layout: Layout::dense(shape) }
    }

    /// Any view of `buffer` that lies within it. The offset and the strides count elements.
    pub fn strided(
        backend: &Arc<Backend>,
        buffer: Buffer,
        dtype: DType,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let mut layout = Layout::dense(shape).starting_at(offset);
        layout.strides = strides.into();
        Self { storage: Storage::ready(backend, buffer), dtype, layout }
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.storage.backend
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// How many elements lie between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// The type and shape: `f32[2, 3]`.
    pub fn summary(&self) -> String {
        format!("{}{:?}", self.dtype, self.shape())
    }

    /// Whether the elements lie in row-major order with no gaps.
    pub fn is_dense(&self) -> bool {
        self.layout.is_dense()
    }

    /// Whether some element appears more than once.
    pub fn is_broadcast(&self) -> bool {
        self.layout.is_broadcast()
    }

    /// Whether both are the same elements in the same shape.
    pub fn is_same_view(&self, other: &Self) -> bool {
        self.shares_storage(other) && self.dtype == other.dtype && self.layout.is_same(&other.layout)
    }

    pub fn shares_storage(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage)
    }

    /// Starts any pending work, without waiting for it.
    pub fn compute(&self) -> Result<()> {
        self.storage.compute().map(drop)
    }

    /// Computes the array, and gives the bytes from its lowest element to its highest.
    pub fn for_reading(&self) -> Result<Use> {
        Ok(use_of(self.storage.compute()?, self.dtype, &self.layout, Effect::Read))
    }

    /// As [`Array::for_reading`], and also computes every pending array that needs the present values.
    pub fn for_writing(&self) -> Result<Use> {
        Ok(use_of(self.storage.prepare_write()?, self.dtype, &self.layout, Effect::Update))
    }

    /// The array itself if it is dense, or else a dense copy. [`Array::assign`] writes one back.
    pub fn packed(&self) -> Result<Self> {
        if self.is_dense() { Ok(self.clone()) } else { self.clone().copy() }
    }

    /// For the result of a kernel that read `sources`.
    pub(super) fn doubted_like(self, sources: &[&Self]) -> Self {
        let doubts = sources.iter().fold(0, |all, source| all | source.storage.doubts.load(Relaxed));
        self.backend().checks.doubt(&self.storage, doubts);
        self
    }
}

impl Backend {
    /// Refuses an array of another device.
    pub fn check_owns(&self, array: &Array) -> Result<()> {
        if std::ptr::eq(self, &**array.backend()) { Ok(()) } else { Err(self.foreign(array)) }
    }

    #[cold]
    fn foreign(&self, array: &Array) -> Error {
        let [here, there] = [self, array.backend()].map(|backend| {
            let info = backend.runtime().info();
            format!("{} (device {})", info.name, info.index)
        });
        Error::new(ErrorKind::Argument, format!("an array on {there} cannot be used on {here}"))
            .note("copy it over first, with a.to(0) or a.to(\"emulator\")")
    }

    /// The bytes that such an array takes, unless that is more than the device has.
    pub(super) fn checked_bytes(&self, dtype: DType, shape: &[usize]) -> Result<usize> {
        let (bytes, total) = (shape::checked_size(shape)? * dtype.size(), self.runtime().info().total_memory);
        if bytes as u64 > total {
            let (needed, total) = (byte_size(bytes as u64), byte_size(total));
            crate::fail!(
                OutOfMemory,
                "out of memory: {dtype}{shape:?} takes {needed}, and the device has {total} in all"
            );
        }
        Ok(bytes)
    }

    /// An array whose contents are left to the caller, who writes all of them.
    pub fn uninitialized(self: &Arc<Self>, dtype: DType, shape: &[usize]) -> Result<Array> {
        Ok(Array::from_buffer(self, self.allocate(self.checked_bytes(dtype, shape)?)?, dtype, shape))
    }

    /// The pending result of an elementwise operation, in the shape that its operands broadcast to.
    ///
    /// Its steps are inlined, since on small arrays moving a recipe from call to call takes longer than the kernel.
    pub(super) fn apply(self: &Arc<Self>, op: Op, dtype: DType, operands: Operands) -> Result<Array> {
        let mut layouts = operands.iter().filter_map(Operand::layout);
        let layout = match layouts.clone().next() {
            Some(first) if first.is_whole() && layouts.clone().all(|other| other.has_shape_of(first)) => first.clone(),
            _ => {
                Layout::dense(&layouts.try_fold(Shape::new(), |shape, layout| shape::broadcast(&shape, &layout.shape))?)
            }
        };
        self.defer(self.recipe(op, dtype, layout, operands)?)
    }

    /// An elementwise operation on operands that broadcast to the shape of the dense `layout`.
    #[inline(always)]
    pub(super) fn recipe(&self, op: Op, dtype: DType, layout: Layout, mut operands: Operands) -> Result<Recipe> {
        for operand in &mut operands {
            if let Operand::Array(array) | Operand::Table(array) | Operand::Target(array) = operand {
                self.check_owns(array)?;
            }
            // A table must be in memory. Left pending, its other readers in the formula would compute it once more.
            if let Operand::Table(table) = operand {
                table.compute()?;
            }
            operand.broadcast_to(&layout);
        }
        self.checked_bytes(dtype, &layout.shape)?;
        Recipe::new(op, dtype, layout, operands)
    }

    #[inline(always)]
    pub(super) fn defer(self: &Arc<Self>, recipe: Recipe) -> Result<Array> {
        let (dtype, layout) = (recipe.dtype, recipe.layout.clone());
        let array = Array { storage: Storage::pending(self, recipe), dtype, layout };
        if !self.fuses() {
            array.compute()?;
        }
        Ok(array)
    }
}
