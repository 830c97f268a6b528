//! A block's registers.
//!
//! Most values are the same in all threads, or an index that is linear in the bits of the thread's number. Such a
//! value is kept as one row of samples, whatever the size of the block.

use crate::emulator::arithmetic::Column;
use crate::emulator::lanes::{Row, THREAD_BITS, Threads, WARP, each, has, truth};

/// How a register holds its threads' words. Each is a bit of its own, so that a set of them is a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Shape {
    /// Its summary has the one word in every lane.
    Uniform = 1,
    /// Its summary has the word of thread `2^i` in lane `i + 1`, and that of the thread with all bits set in
    /// [`LAST_SAMPLE`]. The other lanes have thread 0's.
    Linear = 2,
    /// A predicate. Its summary has a word of lanes for each warp.
    Bits = 4,
    /// Only its rows hold it.
    Varying = 8,
}

pub const LAST_SAMPLE: usize = THREAD_BITS + 1;

/// Thread 0's word, from a lane outside the 16 that are compared with it. The compiler then keeps those in one vector.
#[inline(always)]
pub fn origin(samples: &Row) -> u32 {
    samples[16]
}

#[derive(Clone, Copy)]
struct Form {
    /// Where its summary lies among the rows. Its rows for the warps follow.
    start: u32,
    shape: Shape,
    /// Whether its rows hold it too.
    is_spread: bool,
}

pub struct Registers {
    warps: usize,
    forms: Vec<Form>,
    /// For each register a summary, then a row for each warp.
    pub rows: Vec<Row>,
}

/// What each bit of a thread's number adds to a linear value, with zeros after those.
#[inline(always)]
pub fn steps(samples: &Row) -> [u32; 16] {
    let mut steps = [0; 16];
    for (bit, step) in steps.iter_mut().enumerate() {
        *step = samples[bit + 1].wrapping_sub(samples[0]) & truth(bit < THREAD_BITS);
    }
    steps
}

impl Registers {
    /// Starts with a kernel's constants. Those that are always uniform need no rows beside their summary.
    pub fn new(warps: usize, are_uniform: impl Iterator<Item = bool>, registers: usize) -> Self {
        let mut all = Self { warps, forms: Vec::with_capacity(registers), rows: vec![] };
        let sizes = are_uniform.map(|is_uniform| if is_uniform { 1 } else { warps + 1 });
        all.append(sizes.chain(std::iter::repeat(warps + 1)).take(registers));
        all
    }

    pub fn make_room(&mut self, registers: usize) {
        self.append(std::iter::repeat_n(self.warps + 1, registers.saturating_sub(self.forms.len())));
    }

    fn append(&mut self, sizes: impl Iterator<Item = usize>) {
        let mut end = self.rows.len();
        for rows in sizes {
            self.forms.push(Form { start: end as u32, shape: Shape::Varying, is_spread: true });
            end += rows;
        }
        self.rows.resize(end, Row::default());
    }

    /// Forgets the shapes that an earlier block left, from `start` on.
    #[inline(always)]
    pub fn forget(&mut self, start: usize) {
        (start..self.forms.len()).for_each(|register| self.declare(register, Shape::Varying));
    }

    #[inline(always)]
    pub fn shape(&self, register: usize) -> Shape {
        self.forms[register].shape
    }

    #[inline(always)]
    pub fn start(&self, register: usize) -> usize {
        self.forms[register].start as usize
    }

    #[inline(always)]
    pub fn summary(&self, register: usize) -> &Row {
        &self.rows[self.start(register)]
    }

    #[inline(always)]
    pub fn uniform(&self, register: usize) -> Option<u32> {
        (self.shape(register) == Shape::Uniform).then(|| self.summary(register)[0])
    }

    /// One warp's words, whatever the shape.
    #[inline(always)]
    pub fn row(&self, register: usize, warp: usize) -> Row {
        let (summary, Form { shape, is_spread, .. }) = (self.summary(register), self.forms[register]);
        match shape {
            Shape::Uniform => *summary,
            Shape::Linear if !is_spread => {
                let steps = steps(summary);
                Row::of_steps(&steps).plus(summary[0].wrapping_add(Row::of_steps(&steps[5..])[warp]))
            }
            Shape::Bits => Row::from_fn(|lane| truth(has(summary[warp], lane))),
            _ => self.rows[self.start(register) + 1 + warp],
        }
    }

    /// Fills in its row for each warp.
    #[inline(always)]
    pub fn spread(&mut self, register: usize) {
        if !self.forms[register].is_spread {
            self.fill_rows(register);
        }
    }

    #[inline(never)]
    fn fill_rows(&mut self, register: usize) {
        crate::emulator::host::vectorized(
            #[inline(always)]
            || {
                let (summary, start) = (*self.summary(register), self.start(register));
                let rows = &mut self.rows[start + 1..][..self.warps];
                if self.forms[register].shape == Shape::Bits {
                    for (row, &lanes) in rows.iter_mut().zip(summary.iter()) {
                        *row = Row::from_fn(|lane| truth(has(lanes, lane)));
                    }
                } else {
                    let steps = steps(&summary);
                    let (by_lane, by_warp) = (Row::of_steps(&steps).plus(summary[0]), Row::of_steps(&steps[5..]));
                    for (row, &offset) in rows.iter_mut().zip(by_warp.iter()) {
                        *row = by_lane.plus(offset);
                    }
                }
                self.forms[register].is_spread = true;
            },
        );
    }

    /// Where a routine finds its words.
    #[inline(always)]
    pub fn column(&mut self, register: usize) -> Column {
        let Form { start, shape, is_spread } = self.forms[register];
        let by_warp = truth(shape != Shape::Uniform);
        if !is_spread && by_warp != 0 {
            self.fill_rows(register);
        }
        Column { start: start + (by_warp & 1), by_warp }
    }

    /// Those of `threads` in which a predicate holds, or with `negated` does not.
    #[inline(always)]
    pub fn holding(&mut self, register: usize, negated: bool, threads: &Threads) -> Threads {
        if self.shape(register) == Shape::Bits {
            let (bits, lanes) = (self.summary(register), threads.by_warp());
            return Threads::new(Row::from_fn(|warp| lanes[warp] & (bits[warp] ^ truth(negated))));
        }
        let column = self.column(register);
        threads.filter(
            #[inline(always)]
            |warp| column.of(&self.rows, warp).select(|word| word != 0) ^ truth(negated),
        )
    }

    /// Says how what has just been put into a register's summary or rows is to be read.
    #[inline(always)]
    pub fn declare(&mut self, register: usize, shape: Shape) {
        let form = &mut self.forms[register];
        (form.shape, form.is_spread) = (shape, shape == Shape::Varying);
    }

    #[inline(always)]
    pub fn set_summary(&mut self, register: usize, shape: Shape, summary: Row) {
        let start = self.start(register);
        self.rows[start] = summary;
        self.declare(register, shape);
    }

    /// The rows of a register that is to be overwritten.
    #[inline(always)]
    pub fn rows_mut(&mut self, register: usize) -> &mut [Row] {
        let start = self.start(register);
        &mut self.rows[start + 1..][..self.warps]
    }

    /// Gives each of the first `threads` its word, in the most compact shape that holds them.
    pub fn set_each(&mut self, register: usize, threads: usize, word: impl Fn(usize) -> u32) {
        let (start, mut samples) = (word(0), Row::splat(word(0)));
        for bit in (0..THREAD_BITS).filter(|bit| 1 << bit < threads) {
            samples[bit + 1] = word(1 << bit);
            samples[LAST_SAMPLE] = samples[LAST_SAMPLE].wrapping_add(samples[bit + 1].wrapping_sub(start));
        }
        self.set_summary(register, if samples == Row::splat(start) { Shape::Uniform } else { Shape::Linear }, samples);
        self.spread(register);
        let mut is_compact = true;
        let rows = self.rows_mut(register);
        for thread in 0..threads {
            let own = word(thread);
            is_compact &= std::mem::replace(&mut rows[thread / WARP][thread % WARP], own) == own;
        }
        if !is_compact {
            self.declare(register, Shape::Varying);
        }
    }

    /// Exchanges two registers without moving their rows.
    #[inline(always)]
    pub fn swap(&mut self, a: usize, b: usize) {
        self.forms.swap(a, b);
    }

    /// As [`Self::swap`], where both shapes are about to be declared.
    #[inline(always)]
    pub fn trade_rows(&mut self, a: usize, b: usize) {
        let start = self.forms[a].start;
        self.forms[a].start = std::mem::replace(&mut self.forms[b].start, start);
    }

    /// Copies a register for `threads`. The others' words are lost.
    #[inline(always)]
    pub fn copy(&mut self, to: usize, from: usize, threads: &Threads) {
        match self.shape(from) {
            Shape::Varying => {
                let (target, source) = (self.start(to) + 1, self.start(from) + 1);
                for warp in each(threads.warps()) {
                    self.rows[target + warp] = self.rows[source + warp];
                }
                self.declare(to, Shape::Varying);
            }
            shape => self.set_summary(to, shape, *self.summary(from)),
        }
    }

    /// Copies a register for `threads`, and keeps the others' words.
    #[inline(always)]
    pub fn merge(&mut self, to: usize, from: usize, threads: &Threads) {
        let uniform = [self.uniform(to), self.uniform(from)];
        let is_predicate = |register, word| self.shape(register) == Shape::Bits || matches!(word, Some(0 | u32::MAX));
        if uniform[0].is_some() && uniform[0] == uniform[1] {
            return;
        }
        if is_predicate(to, uniform[0]) && is_predicate(from, uniform[1]) {
            let (old, new, lanes) = (self.summary(to), self.summary(from), threads.by_warp());
            let bits = Row::from_fn(|warp| old[warp] & !lanes[warp] | new[warp] & lanes[warp]);
            return self.set_summary(to, Shape::Bits, bits);
        }
        self.spread(to);
        let (source, target) = (self.column(from), self.start(to) + 1);
        for (warp, lanes) in threads.parts() {
            let row = *source.of(&self.rows, warp);
            self.rows[target + warp].blend(&row, lanes);
        }
        self.declare(to, Shape::Varying);
    }

    /// Sets some lanes of one warp.
    #[inline(always)]
    pub fn set_lanes(&mut self, register: usize, warp: usize, lanes: u32, row: &Row) {
        self.spread(register);
        self.rows_mut(register)[warp].blend(row, lanes);
        self.declare(register, Shape::Varying);
    }
}
