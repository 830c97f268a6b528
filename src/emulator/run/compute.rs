//! Runs computations, on samples where that is enough, and writes their results.

use super::interpreter::{Active, Interpreter};
use super::registers::{LAST_SAMPLE, Registers, Shape, origin};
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
        distances |= sample.wrapping_sub(origin(samples)) & !(LONGEST_STEP - 1);
    }
    let sign = u32::from(is_signed) << 31;
    distances == 0 && samples[0] ^ sign <= samples[LAST_SAMPLE] ^ sign
}

#[inline(always)]
fn is_same(samples: &Row) -> bool {
    let mut differences = 0;
    for sample in &samples[..16] {
        differences |= sample ^ origin(samples);
    }
    differences == 0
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

/// Whether what a routine made of its operands' samples stands for all threads.
#[inline(always)]
fn stays_linear(routine: &Routine, [a, b, c]: [Sampled; 3], result: &Row) -> bool {
    let (is_signed, is_level) = (routine.is_signed, !b.is_linear && result[0] == result[LAST_SAMPLE]);
    match routine.linearity {
        Linearity::Sum => true,
        Linearity::Product => !(a.is_linear && b.is_linear),
        Linearity::Scaling => !b.is_linear,
        Linearity::Choice => !c.is_linear,
        Linearity::Ordering => {
            let ([a_first, a_last], [b_first, b_last]) = (a.ends(is_signed), b.ends(is_signed));
            (a_last < b_first || b_last < a_first) && a.rises(is_signed) && b.rises(is_signed)
        }
        Linearity::Bitwise => !(a.is_linear && b.is_linear) && has_no_carry(if a.is_linear { a.low } else { b.low }),
        Linearity::ShiftRight => !b.is_linear && has_no_carry(a.low) || is_level && a.rises(is_signed),
        Linearity::Quotient => is_level && a.rises(is_signed),
        Linearity::Remainder => {
            let rise = |samples: &Row| samples[LAST_SAMPLE].wrapping_sub(samples[0]);
            !b.is_linear && a.rises(is_signed) && (!is_signed || a.ends(true)[0] >= 0) && rise(result) == rise(a.low)
        }
        Linearity::Never | Linearity::AcrossLanes | Linearity::OfPredicates => false,
    }
}

/// The operand that has so many of the next sources. `None` if its high word varies.
#[inline(always)]
fn next_operand<'a>(registers: &'a Registers, base: usize, sources: &mut &[Slot], rows: u8) -> Option<Sampled<'a>> {
    static ABSENT: Row = Row::splat(0);
    let own = sources.split_off(..usize::from(rows))?;
    let Some(low) = own.first().map(|slot| slot.register(base)) else {
        return Some(Sampled { low: &ABSENT, high: None, is_linear: false });
    };
    let high = if let [_, high] = own { Some(registers.uniform(high.register(base))?) } else { None };
    Some(Sampled { low: registers.summary(low), high, is_linear: registers.shape(low) == Shape::Linear })
}

#[inline(always)]
fn has_bit(bits: &[u64], slot: Slot) -> bool {
    bits.get(slot.0 as usize / 64).is_some_and(|bits| bits >> (slot.0 % 64) & 1 != 0)
}

impl Interpreter<'_, '_> {
    #[inline(always)]
    pub fn compute(&mut self, routine: &Routine, instruction: &Instruction, active: &Active) {
        let (base, registers) = (self.base, &self.scene.block.registers);
        let mut shapes = 0;
        for slot in &instruction.sources {
            shapes |= registers.shape(slot.register(base)) as u8;
        }
        let too_large = match routine.linearity {
            Linearity::AcrossLanes => return self.compute_across_lanes(routine, instruction, active),
            Linearity::Never => Shape::Linear as u8 | Shape::Bits as u8,
            Linearity::OfPredicates => Shape::Linear as u8,
            _ => Shape::Bits as u8,
        };
        let is_uniform = shapes == Shape::Uniform as u8;
        if shapes & (too_large | Shape::Varying as u8) != 0
            || !self.compute_summary(routine, instruction, active, is_uniform)
        {
            self.compute_rows(routine, instruction, active);
        }
    }

    /// Runs a routine on its sources' summaries. False, and nothing is written, if the result does not fit into one.
    #[inline(always)]
    fn compute_summary(
        &mut self,
        routine: &Routine,
        instruction: &Instruction,
        active: &Active,
        is_uniform: bool,
    ) -> bool {
        let (base, scratch, registers) = (self.base, self.scratch, &mut self.scene.block.registers);
        let mut columns = [Column::default(); MOST_SOURCES];
        for (column, slot) in columns.iter_mut().zip(&instruction.sources) {
            column.start = registers.start(slot.register(base)) as u32;
        }
        let (results, is_wide) = ([registers.start(scratch), registers.start(scratch + 1)], routine.result_rows == 2);
        let threads = if is_uniform { &ONE_THREAD } else { &ONE_WARP };
        (routine.run)(
            &mut registers.rows,
            &Pass { sources: &columns[..instruction.sources.len()], results: &results, threads },
        );
        let (low, high) = (&registers.rows[results[0]], &registers.rows[results[1]]);
        let is_proven = is_uniform
            || routine.linearity == Linearity::OfPredicates
            || routine.linearity == Linearity::Sum && !is_wide;
        if !is_proven {
            let (sources, rows) = (&mut &instruction.sources[..], routine.operand_rows);
            let Some(a) = next_operand(registers, base, sources, rows[0]) else { return false };
            let Some(b) = next_operand(registers, base, sources, rows[1]) else { return false };
            let Some(c) = next_operand(registers, base, sources, rows[2]) else { return false };
            // A 64-bit value is linear only while its low word does not wrap.
            let sign = routine.is_signed;
            if !stays_linear(routine, [a, b, c], low)
                || is_wide && !(a.rises(sign) && b.rises(sign) && c.rises(sign) && is_same(high) && rises(low, false))
            {
                return false;
            }
        }
        let (shape, rewritten) = match routine.linearity {
            _ if routine.gives_predicate => (Shape::Uniform, Some(truth(low[0] & 1 != 0))),
            Linearity::Never => (Shape::Uniform, Some(low[0])),
            _ if is_uniform => (Shape::Uniform, None),
            Linearity::OfPredicates => (Shape::Bits, None),
            _ => (if is_same(low) { Shape::Uniform } else { Shape::Linear }, None),
        };
        // A predicate comes as bits, and a routine that calls for each thread has filled only one lane.
        if let Some(word) = rewritten {
            registers.rows[results[1]] = Row::splat(registers.rows[results[1]][0]);
            registers.rows[results[0]] = Row::splat(word);
        }
        self.move_from_scratch(instruction.results[0], 0, shape, active);
        if is_wide {
            self.move_from_scratch(instruction.results[1], 1, Shape::Uniform, active);
        }
        true
    }

    #[inline(always)]
    fn move_from_scratch(&mut self, slot: Slot, index: usize, shape: Shape, active: &Active) {
        let (to, from) = (self.base + slot.0 as usize, self.scratch + index);
        match self.must_keep(slot, active) {
            true => self.settle(slot, from, shape, active),
            false => {
                self.scene.block.registers.trade_rows(to, from);
                self.scene.block.registers.declare(to, shape);
            }
        }
    }

    #[inline(always)]
    fn compute_rows(&mut self, routine: &Routine, instruction: &Instruction, active: &Active) {
        let (base, registers) = (self.base, &mut self.scene.block.registers);
        let mut columns = [Column::default(); MOST_SOURCES];
        for (column, slot) in columns.iter_mut().zip(&instruction.sources) {
            *column = registers.column(slot.register(base));
        }
        let (slots, is_wide) = (&instruction.results, routine.result_rows == 2);
        let low = self.target(slots[0], 0, active);
        let high = if is_wide { self.target(slots[1], 1, active) } else { low };
        let registers = &mut self.scene.block.registers;
        let results = [registers.start(low) + usize::from(!routine.gives_predicate), registers.start(high) + 1];
        let pass = Pass { sources: &columns[..instruction.sources.len()], results: &results, threads: &active.threads };
        (routine.run)(&mut registers.rows, &pass);
        self.settle(slots[0], low, if routine.gives_predicate { Shape::Bits } else { Shape::Varying }, active);
        if is_wide {
            self.settle(slots[1], high, Shape::Varying, active);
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
                false if instruction.results.len() == 1 && self.is_spent(*source, active) => {
                    self.scene.block.registers.swap(to, from);
                }
                false => self.scene.block.registers.copy(to, from, &active.threads),
            }
        }
    }

    /// Whether no thread needs a source after the running instruction.
    #[inline(always)]
    fn is_spent(&self, slot: Slot, active: &Active) -> bool {
        let (function, next) = (&self.scene.kernel.functions[self.scene.group.frame.function], self.scene.group.pc + 1);
        !slot.is_constant() && !has_bit(function.live_at(next), slot) && !self.must_keep(slot, active)
    }

    /// Whether threads that do not run the instruction may need what they have in a register.
    #[inline(always)]
    fn must_keep(&self, slot: Slot, active: &Active) -> bool {
        active.is_partial || has_bit(&self.kept, slot)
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

    #[inline(never)]
    pub fn merge(&mut self, to: usize, from: usize, threads: &Threads) {
        crate::emulator::host::vectorized(
            #[inline(always)]
            || self.scene.block.registers.merge(to, from, threads),
        );
    }
}
