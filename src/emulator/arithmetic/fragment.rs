//! The part of a matrix that each lane holds for the tensor cores.

use super::types::Type;
use crate::emulator::lanes::WARP;

/// How a matrix is spread over a warp's registers.
///
/// It is cut into tiles of eight rows, taken column by column. Four lanes share each row of a tile. That is the layout
/// which PTX gives for `mma`; for `wmma` it gives none. The matrix B is held transposed.
#[derive(Clone, Copy, Debug)]
pub struct Fragment {
    pub ty: Type,
    pub rows: u32,
    pub columns: u32,
    /// How many neighbours in a row each lane has.
    run: u32,
}

impl Fragment {
    pub fn factor(ty: Type, rows: u32, columns: u32) -> Option<Self> {
        Self { ty, rows, columns, run: (32 / ty.bits).max(1) }.checked()
    }

    pub fn accumulator(ty: Type, rows: u32, columns: u32) -> Option<Self> {
        Self { ty, rows, columns, run: 2 }.checked()
    }

    fn checked(self) -> Option<Self> {
        let fills_words = (self.per_lane() * self.ty.bits).is_multiple_of(32);
        (self.rows.is_multiple_of(8) && self.columns.is_multiple_of(4 * self.run) && fills_words).then_some(self)
    }

    pub fn per_lane(self) -> u32 {
        self.rows * self.columns / WARP as u32
    }

    /// The rows of registers that hold it. `wmma` may have more, which repeat these.
    pub fn words(self) -> usize {
        (self.per_lane() * self.ty.bits / 32) as usize
    }

    /// The row and the column of a lane's element.
    pub fn place(self, lane: u32, element: u32) -> (u32, u32) {
        let (tile, down) = (element / self.run, self.rows / 8);
        (lane / 4 + 8 * (tile % down), self.run * (lane % 4 + 4 * (tile / down)) + element % self.run)
    }

    /// For each element: its index in the matrix, its lane, its row of registers, and its lowest bit there.
    pub fn elements(self) -> Vec<(usize, usize, usize, u32)> {
        let all = (0..self.per_lane()).flat_map(|element| (0..WARP as u32).map(move |lane| (lane, element)));
        all.map(|(lane, element)| {
            let ((row, column), bit) = (self.place(lane, element), element * self.ty.bits);
            ((row * self.columns + column) as usize, lane as usize, bit as usize / 32, bit % 32)
        })
        .collect()
    }
}
