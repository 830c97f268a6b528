//! The part of a matrix that each lane holds for the tensor cores.

use super::real::Rounding;
use super::types::Type;
use crate::emulator::code::Sources;
use crate::emulator::lanes::{Registers, Row, Slot, WARP, halves, join};

/// How a matrix is spread over a warp's registers.
///
/// It is cut into tiles of eight rows, taken column by column. Four lanes share each row of a tile. That is the layout
/// which PTX gives for `mma`; for `wmma` it gives none. The matrix B is held transposed.
#[derive(Clone, Copy)]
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
    fn elements(self) -> Vec<(usize, usize, usize, u32)> {
        let all = (0..self.per_lane()).flat_map(|element| (0..WARP as u32).map(move |lane| (lane, element)));
        all.map(|(lane, element)| {
            let ((row, column), bit) = (self.place(lane, element), element * self.ty.bits);
            ((row * self.columns + column) as usize, lane as usize, bit as usize / 32, bit % 32)
        })
        .collect()
    }

    pub fn reader(self) -> impl Fn(&Registers, &[Slot]) -> Vec<f64> {
        let elements = self.elements();
        move |registers, slots| {
            let mut matrix = vec![0.0; elements.len()];
            for &(index, lane, word, shift) in &elements {
                let high = if self.ty.bits == 64 { registers.get(slots[word + 1])[lane] } else { 0 };
                let bits = join(registers.get(slots[word])[lane], high) >> shift & self.ty.mask();
                matrix[index] =
                    self.ty.format().map_or_else(|| self.ty.integer(bits) as i32 as f64, |format| format.decode(bits));
            }
            matrix
        }
    }

    pub fn writer(self, saturate: bool) -> impl Fn(&mut Registers, &[Slot], &[f64]) {
        let elements = self.elements();
        move |registers, slots, matrix| {
            let mut rows = vec![Row::default(); slots.len() + 1];
            for &(index, lane, word, shift) in &elements {
                let bits = match self.ty.format() {
                    Some(format) => format.encode(matrix[index], Rounding::Nearest, saturate),
                    None if saturate => matrix[index] as i32 as u64,
                    None => matrix[index] as i64 as u64,
                };
                let [low, high] = halves((bits & self.ty.mask()) << shift);
                rows[word][lane] |= low;
                rows[word + 1][lane] |= high;
            }
            slots.iter().zip(&rows).for_each(|(&slot, row)| registers.set(slot, row));
        }
    }
}

/// Each element of `a × b + c` comes from a row of `a`, a column of `b` and its own place in `c`.
pub fn product_sources(result: Fragment, operands: [Fragment; 3]) -> Vec<[Vec<Sources>; WARP]> {
    let mut first_row = 0;
    let [a, b, c] = operands.map(|fragment| {
        let mut elements = fragment.elements();
        elements.sort_unstable();
        let sources: Sources = elements.into_iter().map(|(_, lane, word, _)| (first_row + word, lane)).collect();
        first_row += fragment.words();
        sources
    });
    let (columns, depth) = (result.columns as usize, operands[0].columns as usize);
    let mut words = vec![[const { Vec::new() }; WARP]; result.words()];
    for (index, lane, word, _) in result.elements() {
        let sources =
            [&a[index / columns * depth..][..depth], &b[index % columns * depth..][..depth], &c[index..=index]];
        words[word..][..result.ty.rows()].iter_mut().for_each(|row| row[lane].push(sources.concat()));
    }
    words
}
