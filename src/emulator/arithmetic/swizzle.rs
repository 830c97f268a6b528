//! Where the tiles of `wgmma`'s matrices, and the boxes of tensor maps, lie in shared memory.

use super::rowwise::{Routine, map};

/// Permutes the 16-byte pieces within each `span` of bytes by the number of their 128-byte line, counted from `first`.
/// A span of 0 leaves them as they are.
#[inline(always)]
pub fn swizzled(address: u32, span: u32, first: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(first) << 4) & span.saturating_sub(16)
}

/// The address of one row of a tile of 8 rows of 16 bytes, from a matrix descriptor and the row's number.
///
/// That number counts the tile's own 8 rows, then the two tiles along K, then the tiles along M or N. The rows of a
/// `transposed` tile follow each other along K.
pub fn tile_row(transposed: bool) -> Option<Routine> {
    map(move |descriptor: u64, number: u32, ()| {
        let [start, leading, stride] = [0, 16, 32].map(|lowest| (descriptor >> lowest) as u32 % (1 << 14) * 16);
        let (mode, first) = ((descriptor >> 62) as u32, (descriptor >> 49) as u32 % 8);
        let (row, half, tile) = (number % 8, number / 8 % 2, number / 16 % 32);
        let span = if mode == 0 { 0 } else { 256 >> mode };
        let offset = match (mode, transposed) {
            (0, _) => tile * stride + half * leading + row * 16,
            (_, false) => tile * stride + half * 16 + row * span,
            (_, true) => (tile >> (4 - mode)) * leading + ((tile * 16) & (span - 1)) + half * stride + row * span,
        };
        swizzled((start + offset) % (1 << 18), span, first)
    })
}
