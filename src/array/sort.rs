//! Stable sorting along an axis, with NaN last.

use super::invocation::Geometry;
use super::standalone::{Radix, Variant};
use super::{Array, shape};
use crate::base::{DType, Result};
use crate::runtime::{Buffer, Effect};

/// The entries that a block of `sort_short.cu` holds.
pub(super) const LONGEST_SHORT_ROW: usize = 2048;
/// Those that one of its threads holds.
const HELD: usize = 8;
const RADIX_THREADS: usize = 384;
const DIGITS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Values,
    Places,
}

impl Array {
    pub fn sort(self, axis: i64) -> Result<Self> {
        self.sort_along(axis, Wanted::Values)
    }

    /// The positions, as `i64`, that put the elements in order.
    pub fn argsort(self, axis: i64) -> Result<Self> {
        let length = self.shape()[shape::axis(axis, self.rank())?];
        Ok(self.sort_along(axis, Wanted::Places)?.known_to_index(length))
    }

    fn sort_along(self, axis: i64, wanted: Wanted) -> Result<Self> {
        let (axis, last) = (shape::axis(axis, self.rank())?, self.rank() - 1);
        let rows = self.with_axes_last(&[axis]).packed()?;
        let sorted = if rows.shape()[last] <= LONGEST_SHORT_ROW || rows.size() == 0 {
            rows.sort_short(wanted)
        } else {
            rows.sort_long(wanted)
        };
        sorted?.with_last_axis_at(axis).packed()
    }

    pub(super) fn row_length(&self) -> usize {
        self.shape()[self.rank() - 1]
    }

    fn sort_short(&self, wanted: Wanted) -> Result<Self> {
        let backend = self.backend();
        let result =
            backend.uninitialized(if wanted == Wanted::Values { self.dtype } else { DType::I64 }, self.shape())?;
        if self.size() == 0 {
            return Ok(result);
        }
        let (rows, padded) = (self.size() / self.row_length(), self.row_length().next_power_of_two());
        let entries = padded.max(512);
        let mut call = Variant::SortShort(self.dtype).invocation(backend)?;
        call.view(self.storage.compute()?, self.dtype, &self.layout, Effect::Read);
        for output in [Wanted::Values, Wanted::Places] {
            call.buffer(result.storage.buffer().filter(|_| output == wanted), Effect::Fresh);
        }
        call.u64(rows as u64);
        call.u32(self.row_length());
        call.u32(padded.ilog2() as usize);
        call.run(backend, Geometry::flat((rows * padded).div_ceil(entries), entries / HELD))?;
        Ok(result.doubted_like(&[self]))
    }

    /// `kernels/builtin/sort_digits.cuh` describes the passes.
    fn sort_long(&self, wanted: Wanted) -> Result<Self> {
        let backend = self.backend();
        let position = if u32::try_from(self.size()).is_ok() { DType::U32 } else { DType::U64 };
        // The quickest tiles on an H100 among those whose elements fit the registers.
        let most_items = match wanted {
            _ if self.dtype.size() == 8 || position == DType::U64 => 12,
            Wanted::Places => 16,
            Wanted::Values => 20,
        };
        let items = self.row_length().div_ceil(RADIX_THREADS).next_multiple_of(4).min(most_items);
        let radix = Radix { dtype: self.dtype, threads: RADIX_THREADS, items };
        let tiles = self.row_length().div_ceil(radix.threads * radix.items);
        let geometry = Geometry::flat(self.size() / self.row_length() * tiles, radix.threads);
        let scatter = Variant::SortScatter { radix, position, carries_places: wanted == Wanted::Places };

        let (mut keys, mut places) = (self.clone(), None::<Buffer>);
        for shift in (0..8 * self.dtype.size()).step_by(8) {
            let pass = |variant: Variant, buffers: &[(Option<&Buffer>, Effect)]| {
                let mut call = variant.invocation(backend)?;
                call.view(keys.storage.compute()?, keys.dtype, &keys.layout, Effect::Read);
                buffers.iter().for_each(|(buffer, effect)| call.buffer(*buffer, *effect));
                call.u64(self.row_length() as u64);
                call.u32(tiles);
                call.u32(shift);
                call.run(backend, geometry)
            };
            let counts = backend.uninitialized(DType::U32, &[geometry.grid[0] * DIGITS])?;
            let ends = scatter.compile_during(backend, || {
                pass(Variant::SortCount(radix), &[(counts.storage.buffer(), Effect::Fresh)])?;
                counts.running_sums(0, position)
            })?;
            let moved_keys = backend.uninitialized(self.dtype, self.shape())?;
            let moved_places =
                (wanted == Wanted::Places).then(|| backend.allocate(self.size() * position.size())).transpose()?;
            let buffers = [
                (moved_keys.storage.buffer(), Effect::Fresh),
                (places.as_ref(), Effect::Read),
                (moved_places.as_ref(), Effect::Fresh),
                (ends.storage.buffer(), Effect::Read),
            ];
            pass(scatter, &buffers)?;
            (keys, places) = (moved_keys, moved_places);
        }
        match places {
            Some(places) => {
                Self::from_buffer(backend, places, position, self.shape()).doubted_like(&[self]).astype(DType::I64)
            }
            None => Ok(keys.doubted_like(&[self])),
        }
    }
}
