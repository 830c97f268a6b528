//! Runs computations, on samples where that is enough, and writes their results.

use super::interpreter::{Active, Interpreter};
use super::registers::{LAST_SAMPLE, Registers, Shape};
use crate::emulator::arithmetic::{Column, Linearity, Pass, Routine};
use crate::emulator::code::Instruction;
use crate::emulator::lanes::Slot;
use crate::emulator::lanes::{ALL_LANES, Row, THREAD_BITS, Threads, join, truth};

/// The most rows that a routine reads, unless it works across lanes.
const MOST_SOURCES: usize = 8;

/// No sample of a rising value lies this far above the first, so their steps cannot add up to 2³².
pub const LONGEST_STEP: u32 = 1 << 28;

static ONE_THREAD: Threads = Threads::of_warp(0, 1);
static ONE_WARP: Threads = Threads::of_warp(0, ALL_LANES);

/// Whether no step of a linear word is negative, and it does not wrap around.
#[inline(always)]
fn rises(samples: &Row, is_signed: bool) -> bool {
    let mut distances = 0;
    for sample in &samples[..16] {
        distances |= sample.wrapping_sub(samples[0]);
    }
    let sign = u32::from(is_signed) << 31;
    distances < LONGEST_STEP && samples[0] ^ sign <= samples[LAST_SAMPLE] ^ sign
}

/// Whether a linear word is its first sample with other bits set in it, each by one bit of the thread's number.
#[inline(always)]
fn has_no_carry(samples: &Row) -> bool {
    let bits = samples[1..=THREAD_BITS].iter().fold(0, |bits, sample| bits | sample.wrapping_sub(samples[0]));
    bits < LONGEST_STEP && bits & samples[0] == 0 && samples[LAST_SAMPLE].wrapping_sub(samples[0]) == bits
}

/// An operand or a result whose rows are uniform or linear.
#[derive(Clone, Copy)]
struct Sampled<'a> {
    low: &'a Row,
    /// Of a 64-bit value.
    high: Option<u32>,
    is_linear: bool,
}

impl Sampled<'_> {
    #[inline(always)]
    fn rises(self, is_signed: bool) -> bool {
        !self.is_linear || rises(self.low, is_signed && self.high.is_none())
    }

    /// Its first and last sample, as numbers that compare as the values do.
    #[inline(always)]
    fn ends(self, is_signed: bool) -> [i64; 2] {
        let key = |low: u32| match self.high {
            Some(high) => (join(low, high) ^ u64::from(!is_signed) << 63) as i64,
            None if is_signed => (low as i32).into(),
            None => low.into(),
        };
        [key(self.low[0]), key(self.low[LAST_SAMPLE])]
    }
}

/// The shape of the low row of what a routine made of samples, if that stands for all threads. A high row is uniform.
#[inline(always)]
fn shape_of_samples(registers: &Registers, routine: &Routine, sources: &[usize], result: usize) -> Option<Shape> {
    let (low, is_signed) = (registers.summary(result), routine.is_signed);
    let absent = Sampled { low, high: None, is_linear: false };
    let (mut operands, mut at, is_wide) = ([absent; 3], 0, routine.result_rows == 2);
    for (operand, &rows) in operands.iter_mut().zip(&routine.operand_rows) {
        if rows > 0 {
            let high = if rows == 2 { Some(registers.uniform(sources[at + 1])?) } else { None };
            let is_linear = registers.shape(sources[at]) == Shape::Linear;
            *operand = Sampled { low: registers.summary(sources[at]), high, is_linear };
            at += usize::from(rows);
            if is_wide && !operand.rises(is_signed) {
                return None;
            }
        }
    }
    let [a, b, c] = operands;
    let only_a_rises = || !b.is_linear && a.rises(is_signed);
    let is_level = || only_a_rises() && low[0] == low[LAST_SAMPLE];
    let holds = match routine.linearity {
        Linearity::Sum => true,
        Linearity::Product => !(a.is_linear && b.is_linear),
        Linearity::Scaling => !b.is_linear,
        Linearity::Choice => !c.is_linear,
        Linearity::Ordering => {
            let ([a_first, a_last], [b_first, b_last]) = (a.ends(is_signed), b.ends(is_signed));
            (a_last < b_first || b_last < a_first) && a.rises(is_signed) && b.rises(is_signed)
        }
        Linearity::Bitwise => !(a.is_linear && b.is_linear) && has_no_carry(if a.is_linear { a.low } else { b.low }),
        Linearity::ShiftRight => !b.is_linear && has_no_carry(a.low) || is_level(),
        Linearity::Quotient => is_level(),
        Linearity::Remainder => {
            let rise = |samples: &Row| samples[LAST_SAMPLE].wrapping_sub(samples[0]);
            only_a_rises() && (!is_signed || a.ends(true)[0] >= 0) && rise(low) == rise(a.low)
        }
        Linearity::Never | Linearity::AcrossLanes | Linearity::OfPredicates => false,
    };
    let is_same = |row: &Row| row[..16].iter().fold(0, |differences, word| differences | word ^ row[0]) == 0;
    if !holds || is_wide && !(is_same(registers.summary(result + 1)) && rises(low, false)) {
        return None;
    }
    Some(if routine.gives_predicate || is_same(low) { Shape::Uniform } else { Shape::Linear })
}

impl Interpreter<'_, '_> {
    #[inline(always)]
    pub fn compute(&mut self, routine: &Routine, instruction: &Instruction, active: &Active) {
        if routine.linearity == Linearity::AcrossLanes {
            return self.compute_across_lanes(routine, instruction, active);
        }
        let (base, scratch, registers) = (self.base, self.scratch, &mut self.scene.block.registers);
        let count = instruction.sources.len().min(MOST_SOURCES);
        let (mut sources, mut columns, mut shapes) = ([0; MOST_SOURCES], [Column::default(); MOST_SOURCES], 0);
        for (index, slot) in instruction.sources[..count].iter().enumerate() {
            sources[index] = slot.register(base);
            columns[index].start = registers.start(sources[index]);
            shapes |= registers.shape(sources[index]) as u8;
        }
        let is_uniform = shapes == Shape::Uniform as u8;
        let summarises = match routine.linearity {
            Linearity::Never => is_uniform,
            Linearity::OfPredicates => shapes & (Shape::Linear as u8 | Shape::Varying as u8) == 0,
            _ => shapes & (Shape::Bits as u8 | Shape::Varying as u8) == 0,
        };
        if summarises {
            let results = [registers.start(scratch), registers.start(scratch + 1)];
            let threads = if is_uniform { &ONE_THREAD } else { &ONE_WARP };
            (routine.run)(&mut registers.rows, &Pass { sources: &columns[..count], results: &results, threads });
            let shape = match routine.linearity {
                _ if is_uniform => Some(Shape::Uniform),
                Linearity::OfPredicates => Some(Shape::Bits),
                _ => shape_of_samples(registers, routine, &sources, scratch),
            };
            if let Some(mut shape) = shape {
                for (index, &slot) in instruction.results.iter().enumerate() {
                    let samples = self.scene.block.registers.summary(scratch + index);
                    let summary = match shape {
                        Shape::Uniform if routine.gives_predicate => Row::splat(truth(samples[0] & 1 != 0)),
                        Shape::Uniform => Row::splat(samples[0]),
                        _ => *samples,
                    };
                    self.set_summary(slot, shape, summary, active);
                    shape = Shape::Uniform;
                }
                return;
            }
        }
        for (column, &source) in columns.iter_mut().zip(&sources[..count]) {
            *column = self.scene.block.registers.column(source);
        }
        let (mut targets, mut results) = ([0; 2], [0; 2]);
        for (index, &slot) in instruction.results.iter().enumerate().take(2) {
            targets[index] = self.target(slot, index, active);
            results[index] = self.scene.block.registers.start(targets[index]) + usize::from(!routine.gives_predicate);
        }
        let pass = Pass { sources: &columns[..count], results: &results, threads: &active.threads };
        (routine.run)(&mut self.scene.block.registers.rows, &pass);
        for (&slot, target) in instruction.results.iter().zip(targets) {
            self.settle(slot, target, if routine.gives_predicate { Shape::Bits } else { Shape::Varying }, active);
        }
    }

    #[inline(never)]
    fn compute_across_lanes(&mut self, routine: &Routine, instruction: &Instruction, active: &Active) {
        let (base, registers) = (self.base, &mut self.scene.block.registers);
        let sources: Vec<Column> =
            instruction.sources.iter().map(|slot| registers.column(slot.register(base))).collect();
        let results = instruction.results.iter().enumerate();
        let targets: Vec<usize> = results.map(|(index, &slot)| self.target(slot, index, active)).collect();
        let registers = &mut self.scene.block.registers;
        let results: Vec<usize> = targets.iter().map(|&target| registers.start(target) + 1).collect();
        (routine.run)(&mut registers.rows, &Pass { sources: &sources, results: &results, threads: &active.threads });
        for (&slot, target) in instruction.results.iter().zip(targets) {
            self.settle(slot, target, Shape::Varying, active);
        }
    }

    #[inline(always)]
    pub fn copy(&mut self, instruction: &Instruction, active: &Active) {
        for (&result, source) in instruction.results.iter().zip(&instruction.sources) {
            let (to, from) = (result.register(self.base), source.register(self.base));
            match self.must_keep(result, active) {
                _ if to == from => {}
                true => self.merge(to, from, &active.threads),
                false => self.scene.block.registers.copy(to, from, &active.threads),
            }
        }
    }

    /// Whether threads that do not run the instruction may need what they have in a register.
    #[inline(always)]
    fn must_keep(&self, slot: Slot, active: &Active) -> bool {
        active.is_partial || self.kept.get(slot.0 as usize / 64).is_some_and(|bits| bits >> (slot.0 % 64) & 1 != 0)
    }

    /// The register that the instruction's result with this index may overwrite. [`Self::settle`] must follow.
    #[inline(always)]
    pub fn target(&self, slot: Slot, index: usize, active: &Active) -> usize {
        if self.must_keep(slot, active) { self.scratch + index } else { self.base + slot.0 as usize }
    }

    #[inline(always)]
    pub fn settle(&mut self, slot: Slot, target: usize, shape: Shape, active: &Active) {
        self.scene.block.registers.declare(target, shape);
        if target != self.base + slot.0 as usize {
            self.merge(self.base + slot.0 as usize, target, &active.threads);
        }
    }

    #[inline(always)]
    pub fn set_summary(&mut self, slot: Slot, shape: Shape, summary: Row, active: &Active) {
        let target = self.target(slot, 0, active);
        self.scene.block.registers.set_summary(target, shape, summary);
        self.settle(slot, target, shape, active);
    }

    pub fn merge(&mut self, to: usize, from: usize, threads: &Threads) {
        crate::emulator::host::vectorized(
            #[inline(always)]
            || self.scene.block.registers.merge(to, from, threads),
        );
    }
}
