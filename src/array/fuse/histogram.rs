//! Launches the kernel that counts a formula's bin numbers.

use super::blueprint::{Algorithm, Method};
use super::formula::Formula;
use super::space::Space;
use crate::array::invocation::Geometry;
use crate::base::Result;
use crate::runtime::{Buffer, Effect};

const THREADS: usize = 512;
const MOST_SHARED_BINS: usize = 8192;

impl Formula<'_> {
    /// Adds to the `u64` in `counts` that each element names.
    pub fn count_bins(&self, counts: &Buffer, bins: usize) -> Result<()> {
        let in_shared = bins <= MOST_SHARED_BINS;
        let space = Space::new(self, None, 0..self.shape.len(), 0);
        let method @ Method { width, unroll, .. } =
            self.walk(Algorithm::Histogram { in_shared }, space.widest_pack(self, None).min(8));
        let mut call = self.invocation(&space, method)?;
        call.buffer(Some(counts), Effect::Update);
        call.u32(bins);
        // A block counts in 32 bits, which its share must not overflow.
        let enough = (self.backend.resident_threads() / THREADS).max(space.columns.div_ceil(1 << 31));
        let blocks = space.columns.div_ceil(THREADS * width * unroll).min(enough);
        call.run(
            self.backend,
            Geometry { shared: if in_shared { 4 * bins } else { 0 }, ..Geometry::flat(blocks, THREADS) },
        )
    }
}
