//! Makes routines for a whole block out of functions of one thread's values.

use super::types::{Kind, Lane, Operands};
use crate::emulator::host::{RowWork, vectorize};
use crate::emulator::lanes::{Row, Threads, WARP, each, halves, join, lanes_where};

/// Where a source lies among the rows that a routine is given.
#[derive(Clone, Copy, Default)]
pub struct Column {
    pub start: u32,
    /// All ones if each warp has a row of its own, and 0 if they share one.
    pub by_warp: u32,
}

impl Column {
    #[inline(always)]
    pub fn of(self, rows: &[Row], warp: usize) -> &Row {
        &rows[(self.start + (warp as u32 & self.by_warp)) as usize]
    }
}

/// One run of a routine. In the warps of `threads` it may overwrite all lanes of its results.
pub struct Pass<'a> {
    pub sources: &'a [Column],
    /// Where each result has its row for warp 0. A predicate has one row only, with a word of lanes for each warp.
    pub results: &'a [usize],
    pub threads: &'a Threads,
}

/// When operands that are linear in the bits of the thread's number give a result that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linearity {
    Never,
    /// As `Never`, and even equal operands give each lane a result of its own.
    AcrossLanes,
    /// As `Never`, but it can work on predicates at one bit for each thread.
    OfPredicates,
    /// Always.
    Sum,
    /// If one of the first two is uniform.
    Product,
    /// If all but the first are uniform.
    Scaling,
    /// If the third is uniform.
    Choice,
    /// If the ranges of the two do not overlap.
    Ordering,
    /// If one is uniform, and the other's steps add up without a carry.
    Bitwise,
    /// As `Bitwise`, or as `Quotient`.
    ShiftRight,
    /// If the second is uniform, and the result is the same at both ends of the first's range.
    Quotient,
    /// If the second is uniform, and the result rises as far as the first does.
    Remainder,
}

pub struct Routine {
    pub run: RowWork,
    /// How many rows each operand takes. All 0 for a routine that works across lanes.
    pub operand_rows: [u8; 4],
    pub result_rows: u8,
    pub gives_predicate: bool,
    /// Whether its first operand is a signed integer.
    pub is_signed: bool,
    pub linearity: Linearity,
}

/// The general form: any work on the rows of one warp after another.
pub fn across_lanes(work: impl Fn(&mut [Row], &Pass, usize) + Send + Sync + 'static) -> Option<Routine> {
    let run = vectorize(
        #[inline(always)]
        move |rows, pass| {
            for warp in each(pass.threads.warps()) {
                work(rows, pass, warp);
            }
        },
    );
    let linearity = Linearity::AcrossLanes;
    Some(Routine { run, operand_rows: [0; 4], result_rows: 0, gives_predicate: false, is_signed: false, linearity })
}

/// One operand's rows for one warp.
struct Operand<'a>([Option<&'a Row>; 2]);

impl<'a> Operand<'a> {
    #[inline(always)]
    fn new<T: Lane>(rows: &'a [Row], columns: &[Column], warp: usize) -> Self {
        let low = if T::ROWS > 0 { Some(columns[0].of(rows, warp)) } else { None };
        let high = if T::ROWS > 1 { Some(columns[1].of(rows, warp)) } else { None };
        Self([low, high])
    }

    #[inline(always)]
    fn at<T: Lane>(&self, lane: usize) -> T {
        T::from_bits(match self.0 {
            [Some(low), Some(high)] => join(low[lane], high[lane]),
            [Some(low), None] => low[lane].into(),
            _ => 0,
        })
    }
}

/// The fast form, compiled to vector instructions for each `function`. That runs for all lanes, whatever they hold, so
/// it must not panic. An operand that it does not have is `()`.
pub fn map<A: Lane, B: Lane, C: Lane, R: Lane>(
    function: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
) -> Option<Routine> {
    linear(Linearity::Never, function)
}

/// [`map`], for a function that can keep its operands' linearity.
pub fn linear<A: Lane, B: Lane, C: Lane, R: Lane>(
    linearity: Linearity,
    function: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
) -> Option<Routine> {
    let run = vectorize(
        #[inline(always)]
        move |rows, pass| run_for_each_warp(rows, pass, function),
    );
    // The bits above a 16-bit value may hold anything.
    let is_narrow = size_of::<A>() == 2;
    Some(Routine {
        run,
        operand_rows: [A::ROWS as u8, B::ROWS as u8, C::ROWS as u8, 0],
        result_rows: R::ROWS as u8,
        gives_predicate: R::KIND == Kind::Predicate,
        is_signed: A::KIND == Kind::Signed,
        linearity: if is_narrow { Linearity::Never } else { linearity },
    })
}

#[inline(always)]
fn run_for_each_warp<A: Lane, B: Lane, C: Lane, R: Lane>(
    rows: &mut [Row],
    pass: &Pass,
    function: impl Fn(A, B, C) -> R + Copy,
) {
    let columns = &pass.sources[..A::ROWS + B::ROWS + C::ROWS];
    let results = [pass.results[0], pass.results[R::ROWS - 1]];
    for warp in each(pass.threads.warps()) {
        let a = Operand::new::<A>(rows, columns, warp);
        let b = Operand::new::<B>(rows, &columns[A::ROWS..], warp);
        let c = Operand::new::<C>(rows, &columns[A::ROWS + B::ROWS..], warp);
        if const { matches!(R::KIND, Kind::Predicate) } {
            let lanes = lanes_where(
                #[inline(always)]
                |lane| function(a.at(lane), b.at(lane), c.at(lane)).bits() != 0,
            );
            rows[results[0]][warp] = lanes;
            continue;
        }
        let [mut low, mut high] = [Row::default(); 2];
        for lane in 0..WARP {
            [low[lane], high[lane]] = halves(function(a.at(lane), b.at(lane), c.at(lane)).bits());
        }
        rows[results[0] + warp] = low;
        if R::ROWS == 2 {
            rows[results[1] + warp] = high;
        }
    }
}

/// The compact form for rarer instructions: a call for each thread that runs, on the 64 bits of `count` operands.
pub fn map_bits(count: usize, function: impl Fn(Operands) -> u64 + Send + Sync + 'static) -> Option<Routine> {
    map_boxed(count, Box::new(function))
}

fn map_boxed(count: usize, function: Box<dyn Fn(Operands) -> u64 + Send + Sync>) -> Option<Routine> {
    let run = move |rows: &mut [Row], pass: &Pass| {
        for (warp, lanes) in pass.threads.parts() {
            let [mut low, mut high] = [Row::default(); 2];
            for lane in each(lanes) {
                let mut operands = [0; 4];
                for (operand, [low, high]) in operands.iter_mut().zip(pass.sources.as_chunks().0) {
                    *operand = join(low.of(rows, warp)[lane], high.of(rows, warp)[lane]);
                }
                [low[lane], high[lane]] = halves(function(operands));
            }
            rows[pass.results[0] + warp] = low;
            rows[pass.results[1] + warp] = high;
        }
    };
    Some(Routine {
        run: Box::new(run),
        operand_rows: std::array::from_fn(|index| if index < count { 2 } else { 0 }),
        result_rows: 2,
        gives_predicate: false,
        is_signed: false,
        linearity: Linearity::Never,
    })
}
