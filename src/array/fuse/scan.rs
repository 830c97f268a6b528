//! Chooses and launches the kernel for running sums of a formula.

use super::blueprint::{Algorithm, Method};
use super::formula::Formula;
use super::space::{Output, Space};
use crate::array::invocation::Geometry;

use crate::base::Result;
use crate::runtime::{Buffer, Effect};

impl Formula<'_> {
    /// Stores the running sums along `axis` in a fresh buffer.
    pub fn scan(&self, axis: usize, buffer: &Buffer, output: Output) -> Result<()> {
        let others = (0..self.shape.len()).filter(|other| *other != axis);
        let lines = self.size() / self.shape[axis];
        let is_innermost = output.layout.strides[axis] == 1;
        if lines >= 32 && (!is_innermost || self.shape[axis] <= 16) {
            self.scan_columns(&Space::new(self, Some(output), [axis].into_iter().chain(others), 1), buffer, output)
        } else {
            self.scan_rows(&Space::new(self, Some(output), others.chain([axis]), self.shape.len() - 1), buffer, output)
        }
    }

    fn scan_rows(&self, space: &Space, buffer: &Buffer, output: Output) -> Result<()> {
        const NOTICE_BYTES: usize = 16;
        // As in `scan_rows.cu`.
        const MOST_THREADS: usize = 512;
        let width = if self.is_small() { 1 } else { space.widest_pack(self, Some(output)) };
        let packs = space.columns.div_ceil(width);
        let unroll = match self.is_small() {
            true => 4,
            false => (16 / width).clamp(1, 8).min(packs.div_ceil(32).next_power_of_two()),
        };
        let threads = packs.div_ceil(unroll).next_multiple_of(32).min(MOST_THREADS);
        let (tiles, rows_per_block) = (packs.div_ceil(threads * unroll), if threads == 32 { 4 } else { 1 });
        let notices =
            (tiles > 1).then(|| self.backend.allocate_zeroed(space.rows * tiles * NOTICE_BYTES)).transpose()?;
        let mut call =
            self.invocation(space, Method::new(Algorithm::ScanRows { result: output.dtype }, width, unroll))?;
        call.buffer(Some(buffer), Effect::Fresh);
        call.buffer(notices.as_ref(), Effect::Update);
        call.u32(tiles);
        let grid = [tiles * space.rows.div_ceil(rows_per_block), 1];
        call.run(self.backend, Geometry { grid, block: [threads, rows_per_block], shared: 0 })
    }

    fn scan_columns(&self, space: &Space, buffer: &Buffer, output: Output) -> Result<()> {
        const TOTAL_BYTES: usize = 8;
        let method =
            Method::new(Algorithm::ScanColumns { result: output.dtype }, 1, if space.rows <= 4 { 4 } else { 8 });
        let wanted = if space.rows <= 64 { 1 } else { self.backend.resident_threads() / 2 / space.columns };
        let band_rows = space.rows.div_ceil(wanted.clamp(1, space.rows.isqrt()));
        let bands = space.rows.div_ceil(band_rows);
        let sums = (bands > 1).then(|| self.backend.allocate(bands * space.columns * TOTAL_BYTES)).transpose()?;
        let threads = space.columns.next_multiple_of(32).min(256);
        let launch = |out: Option<&Buffer>, sums_role: Effect| {
            let mut call = self.invocation(space, method)?;
            call.buffer(out, Effect::Fresh);
            call.buffer(sums.as_ref(), sums_role);
            call.u64(band_rows as u64);
            call.run(
                self.backend,
                Geometry { grid: [space.columns.div_ceil(threads), bands], block: [threads, 1], shared: 0 },
            )
        };
        if bands > 1 {
            launch(None, Effect::Fresh)?;
        }
        launch(Some(buffer), Effect::Read)
    }
}
