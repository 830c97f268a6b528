//! The tensor cores, and the moves of their tiles between lanes.

use super::rowwise::{Pass, Routine, across_lanes};
use super::{Format, Fragment, Operation, Rounding, TileMove, Type};
use crate::emulator::lanes::{Row, WARP, halves, has, join, truth};

/// The most elements in one matrix of a product.
const MOST_ELEMENTS: usize = 1024;

/// Every shape has a multiple of this many columns.
const STRIP: usize = 8;

/// For a result's row and lane, each element in that word, as the source rows and lanes that the element comes from.
pub type Gathering = Vec<[Vec<Sources>; WARP]>;

pub type Sources = Vec<(usize, usize)>;

/// Where the results of an operation that works across lanes come from.
pub fn gathering(operation: &Operation) -> Gathering {
    match *operation {
        Operation::MatrixProduct { result, operands, .. } => product_sources(result, operands),
        Operation::MoveTiles { how, tiles, transposed } => {
            let origin = |row, lane, half| tile_origin(how, tiles, transposed, row, lane, half);
            let word =
                |row, lane| (0..2).map(|half| origin(row, lane, half)).map(|from| vec![(from.0, from.1)]).collect();
            (0..4).map(|row| std::array::from_fn(|lane| word(row, lane))).collect()
        }
        _ => vec![],
    }
}

/// Each element of `a × b + c` comes from a row of `a`, a column of `b` and its own place in `c`.
fn product_sources(result: Fragment, operands: [Fragment; 3]) -> Gathering {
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

/// A source row, with zeros in the lanes that have exited.
#[inline(always)]
fn source(rows: &[Row], pass: &Pass, index: usize, warp: usize) -> Row {
    let (row, lanes) = (pass.sources[index].of(rows, warp), pass.threads.lanes(warp));
    Row::from_fn(|lane| row[lane] & truth(has(lanes, lane)))
}

/// A fragment, with the index in its matrix of each lane's elements.
struct Spread {
    ty: Type,
    indices: Vec<[u16; WARP]>,
}

impl Spread {
    fn new(fragment: Fragment, transposed: bool) -> Option<Self> {
        let index = |lane: usize, element: u32| match fragment.place(lane as u32, element) {
            (row, column) if transposed => (column * fragment.rows + row) as u16,
            (row, column) => (row * fragment.columns + column) as u16,
        };
        let indices = (0..fragment.per_lane()).map(|element| std::array::from_fn(|lane| index(lane, element)));
        ((fragment.rows * fragment.columns) as usize <= MOST_ELEMENTS)
            .then(|| Self { ty: fragment.ty, indices: indices.collect() })
    }

    #[inline(always)]
    fn read(&self, row: impl Fn(usize) -> Row, matrix: &mut [f64; MOST_ELEMENTS]) {
        let ty = self.ty;
        for (indices, bit) in self.indices.iter().zip((0..).step_by(ty.bits as usize)) {
            let (low, high) = (row(bit / 32), if ty.bits == 64 { row(bit / 32 + 1) } else { Row::default() });
            let mut values = [0.0; WARP];
            macro_rules! fill {
                ($decode:expr) => {
                    for lane in 0..WARP {
                        values[lane] = $decode(join(low[lane], high[lane]) >> (bit % 32) & ty.mask());
                    }
                };
            }
            match ty.format() {
                Some(Format::F16) => fill!(|bits| Format::F16.decode(bits)),
                Some(Format::BF16) => fill!(|bits| Format::BF16.decode(bits)),
                Some(Format::F32) => fill!(|bits| Format::F32.decode(bits)),
                Some(format) => fill!(|bits| format.decode(bits)),
                None => fill!(|bits| f64::from(ty.integer(bits) as i32)),
            }
            for lane in 0..WARP {
                matrix[usize::from(indices[lane]) % MOST_ELEMENTS] = values[lane];
            }
        }
    }

    #[inline(always)]
    fn write(&self, matrix: &[f64; MOST_ELEMENTS], saturate: bool, rows: &mut [Row], results: &[usize], warp: usize) {
        let ty = self.ty;
        for (indices, bit) in self.indices.iter().zip((0..).step_by(ty.bits as usize)) {
            let [mut low, mut high] = [Row::default(); 2];
            macro_rules! fill {
                ($encode:expr) => {
                    for lane in 0..WARP {
                        let bits: u64 = $encode(matrix[usize::from(indices[lane]) % MOST_ELEMENTS]);
                        [low[lane], high[lane]] = halves((bits & ty.mask()) << (bit % 32));
                    }
                };
            }
            match ty.format() {
                Some(Format::F32) => fill!(|value| Format::F32.encode(value, Rounding::Nearest, saturate)),
                Some(Format::F16) => fill!(|value| Format::F16.encode(value, Rounding::Nearest, saturate)),
                Some(format) => fill!(|value| format.encode(value, Rounding::Nearest, saturate)),
                None if saturate => fill!(|value| value as i32 as u64),
                None => fill!(|value| value as i64 as u64),
            }
            let word = &mut rows[results[bit / 32] + warp];
            *word = Row::from_fn(|lane| low[lane] | word[lane] & truth(bit % 32 != 0));
            if ty.bits == 64 {
                rows[results[bit / 32 + 1] + warp] = high;
            }
        }
    }
}

thread_local! {
    /// Room for the three matrices of a product.
    static MATRICES: std::cell::RefCell<Vec<[f64; MOST_ELEMENTS]>> = vec![[0.0; MOST_ELEMENTS]; 3].into();
}

pub fn product(result: Fragment, [a, b, c]: [Fragment; 3], saturate: bool) -> Option<Routine> {
    let (height, width, depth) = (result.rows as usize, result.columns as usize, a.columns as usize);
    let (b_start, c_start) = (a.words(), a.words() + b.words());
    let [a, b, c, d] =
        [Spread::new(a, false)?, Spread::new(b, true)?, Spread::new(c, false)?, Spread::new(result, false)?];
    across_lanes(
        #[inline(always)]
        move |rows, pass, warp| {
            let mut matrices = MATRICES.take();
            let [left, right, sums] = &mut matrices[..] else { unreachable!("products do not nest") };
            for (spread, start, matrix) in [(&a, 0, &mut *left), (&b, b_start, &mut *right), (&c, c_start, &mut *sums)]
            {
                spread.read(
                    #[inline(always)]
                    |index| source(rows, pass, start + index, warp),
                    matrix,
                );
            }
            // Eight rows at a time, so that their sums do not wait for each other. Below `f64`, products are exact.
            for top in (0..height).step_by(STRIP) {
                for column in (0..width).step_by(STRIP) {
                    let mut tile = [[0.0; STRIP]; STRIP];
                    for (row, tile) in tile.iter_mut().enumerate() {
                        tile.copy_from_slice(&sums[(top + row) * width + column..][..STRIP]);
                    }
                    for step in 0..depth {
                        let factors = &right[step * width + column..][..STRIP];
                        for (row, tile) in tile.iter_mut().enumerate() {
                            let own = left[((top + row) * depth + step) % MOST_ELEMENTS];
                            for (sum, factor) in tile.iter_mut().zip(factors) {
                                *sum = own.mul_add(*factor, *sum);
                            }
                        }
                    }
                    for (row, tile) in tile.iter().enumerate() {
                        sums[(top + row) * width + column..][..STRIP].copy_from_slice(tile);
                    }
                }
            }
            d.write(sums, saturate, rows, pass.results, warp);
            MATRICES.set(matrices);
        },
    )
}

/// The source, lane and half that fill one half of a lane's word in the result `row`.
fn tile_origin(
    how: TileMove,
    tiles: usize,
    transposed: bool,
    row: usize,
    lane: usize,
    half: usize,
) -> (usize, usize, usize) {
    // Where a lane's two elements of a tile lie in it.
    let place = |lane: usize| {
        let (down, across) = (lane / 4, lane % 4 * 2 + half);
        if transposed { (across, down) } else { (down, across) }
    };
    let (down, across) = place(if let TileMove::ToRows = how { lane % 8 * 4 + row } else { lane });
    match how {
        TileMove::InRegisters => (0, 4 * down + across / 2, across % 2),
        TileMove::FromRows => (across / 2, 8 * row + down, across % 2),
        TileMove::ToRows => (lane / 8 % tiles, 4 * down + across / 2, across % 2),
    }
}

pub fn move_tiles(how: TileMove, tiles: usize, transposed: bool) -> Option<Routine> {
    let index = |row, lane, half| {
        let (source, lane, half) = tile_origin(how, tiles, transposed, row, lane, half);
        (2 * (source * WARP + lane) + half) as u8
    };
    let indices: [[[u8; 2]; WARP]; 4] =
        std::array::from_fn(|row| std::array::from_fn(|lane| [0, 1].map(|half| index(row, lane, half))));
    across_lanes(
        #[inline(always)]
        move |rows, pass, warp| {
            let mut words = [[0; WARP]; 4];
            for (index, words) in words.iter_mut().enumerate().take(pass.sources.len()) {
                *words = source(rows, pass, index, warp).0;
            }
            let halves: &[u16; 256] = bytemuck::cast_ref(&words);
            for (result, indices) in pass.results.iter().zip(&indices) {
                let take = |lane: usize, half: usize| u32::from(halves[usize::from(indices[lane][half])]);
                rows[result + warp] = Row::from_fn(|lane| take(lane, 0) | take(lane, 1) << 16);
            }
        },
    )
}
