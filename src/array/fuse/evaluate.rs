//! Runs a formula without compiling it, as a program for `kernels/builtin/evaluate.cu`.

use super::formula::{Formula, LARGEST_SMALL, StepKind};
use super::space::{Output, Space};
use super::vocabulary::{MOST_OPERANDS, MOST_STEPS, Vocabulary, Word};
use crate::array::invocation::{Geometry, Invocation, address_of, use_of};
use crate::array::layout::Layout;
use crate::base::{DType, Result};
use crate::compile::background_thread;
use crate::device::{DeviceInfo, DeviceKind};
use crate::runtime::{Buffer, Effect, Function, Runtime};
use bytemuck::{Pod, Zeroable};
use parking_lot::Once;
use std::sync::OnceLock;

const THREADS: usize = 128;

/// The first also serves formulas of nothing but `bool`.
const TYPES: [DType; 4] = [DType::I32, DType::I64, DType::F32, DType::F64];

/// One device's evaluating kernels, each made on first need.
pub struct Evaluators {
    pub(super) limits: Limits,
    by_type: [Evaluator; TYPES.len()],
}

/// The most elements of a formula that is evaluated.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Up to here, that is about as fast as its own kernel.
    pub always: usize,
    /// Up to here, one run takes far less time than a compile.
    pub once: usize,
}

#[derive(Default)]
struct Evaluator {
    vocabulary: OnceLock<Vocabulary>,
    function: OnceLock<Function>,
    prefetched: Once,
}

impl Evaluators {
    pub fn new(device: &DeviceInfo) -> Self {
        let limits = match device.kind {
            DeviceKind::Gpu => Limits { always: LARGEST_SMALL, once: (device.sm_count as usize) << 19 },
            // It has no idle cores to hide the extra instructions in.
            DeviceKind::Emulator => Limits { always: 64, once: 1 << 10 },
        };
        Self { limits, by_type: Default::default() }
    }
}

impl Evaluator {
    /// Whether its kernel is yet to be compiled, which then starts in the background.
    fn is_compiling(&self, vocabulary: &Vocabulary, runtime: &Runtime) -> bool {
        // A compile on one of a host's own threads must not be running when the host exits.
        if self.function.get().is_some() || runtime.environment().worker_program.is_none() {
            return false;
        }
        let (compiler, source, target) = (runtime.compiler().clone(), vocabulary.source(), runtime.target());
        let is_missing = !compiler.has_builtin(&source, target);
        if is_missing {
            self.prefetched.call_once(|| drop(background_thread().spawn(move || compiler.builtin(&source, target))));
        }
        is_missing
    }

    fn function(&self, vocabulary: &Vocabulary, runtime: &Runtime) -> Result<Function> {
        if let Some(function) = self.function.get() {
            return Ok(function.clone());
        }
        let function = runtime.builtin(&vocabulary.source(), "array_evaluate")?;
        Ok(self.function.get_or_init(|| function).clone())
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Operand {
    address_or_bits: u64,
    strides: [i32; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Program {
    out: Operand,
    operands: [Operand; MOST_OPERANDS],
    size: u32,
    columns: u32,
    are_views: u16,
    are_bools: u16,
    length: u32,
    steps: [[u8; 4]; MOST_STEPS],
}

impl Formula<'_> {
    /// As [`Formula::store`], unless the formula needs a kernel of its own. `order` lists the axes from the outermost.
    pub fn evaluate(&self, buffer: &Buffer, output: Output, effect: Effect, order: &[usize]) -> Option<Result<()>> {
        let (evaluators, runtime) = (&self.backend.evaluators, self.backend.runtime());
        // What is replayed or timed is worth compiling, and steps that run one at a time are the reference in tests.
        if !self.backend.fuses() || self.backend.will_repeat() {
            return None;
        }
        let dtype = self.steps.iter().map(|step| step.dtype).find(|dtype| *dtype != DType::Bool).unwrap_or(TYPES[0]);
        let evaluator = &evaluators.by_type[TYPES.iter().position(|known| *known == dtype)?];
        let vocabulary = evaluator.vocabulary.get_or_init(|| Vocabulary::new(dtype));
        let mut program = Program::zeroed();
        self.encode_steps(&mut program, dtype, vocabulary)?;
        self.encode_views(&mut program, buffer, output, order)?;
        // A formula's own kernel compiles in a fifth of the time.
        if self.size() > evaluators.limits.always && evaluator.is_compiling(vocabulary, runtime) {
            return None;
        }
        Some(evaluator.function(vocabulary, runtime).and_then(|function| {
            let mut call = Invocation::new(function);
            call.structure(&program);
            for (input, buffer) in self.inputs.iter().filter_map(|input| Some((input, input.buffer.as_ref()?))) {
                call.uses.push(use_of(buffer, input.dtype, &input.layout, Effect::Read));
            }
            call.uses.push(use_of(buffer, output.dtype, output.layout, effect));
            call.run(self.backend, Geometry::flat(self.size().div_ceil(THREADS), THREADS))
        }))
    }

    /// The inputs are the first operands, and the constants follow.
    fn encode_steps(&self, program: &mut Program, dtype: DType, vocabulary: &Vocabulary) -> Option<()> {
        let operands = self.inputs.len() + self.constants.len();
        let length = self.steps.len() - operands;
        if operands > MOST_OPERANDS || !(1..=MOST_STEPS).contains(&length) {
            return None;
        }
        let mut places = [0; MOST_OPERANDS + MOST_STEPS];
        let (mut inputs, mut constants, mut results) = (0.., self.inputs.len().., MOST_OPERANDS..);
        for (id, step) in self.steps.iter().enumerate() {
            let place = match &step.kind {
                _ if step.dtype != dtype && step.dtype != DType::Bool => None,
                StepKind::Position | StepKind::Pointer => None,
                StepKind::Load => inputs.next(),
                StepKind::Constant => constants.next(),
                StepKind::Apply(op, arguments) => {
                    let types = arguments.iter().take(3).map(|id| self.steps[usize::from(*id)].dtype);
                    let number = vocabulary.number(Word::new(op, step.dtype, types)?)?;
                    // A missing argument repeats the first, so that the kernel reads nothing unwritten.
                    let [a, b, c] = [0, 1, 2].map(|n| places[usize::from(*arguments.get(n).unwrap_or(&arguments[0]))]);
                    results.next().inspect(|place| program.steps[place - MOST_OPERANDS] = [number, a, b, c])
                }
            }?;
            places[id] = place as u8;
            // Every result but the last stays in the kernel, where a bool is held as any other value.
            if step.dtype == DType::Bool && (place < MOST_OPERANDS || id == usize::from(self.result)) {
                program.are_bools |= 1 << place.min(MOST_OPERANDS);
            }
        }
        for (operand, bits) in program.operands[self.inputs.len()..].iter_mut().zip(&self.constants) {
            operand.address_or_bits = *bits;
        }
        program.length = length as u32;
        Some(())
    }

    /// The views must all be matrices, once their axes are merged.
    fn encode_views(&self, program: &mut Program, buffer: &Buffer, output: Output, order: &[usize]) -> Option<()> {
        let space = Space::new(self, Some(output), order.iter().copied(), 0);
        if space.lengths.len() > 2 || space.is_wide() {
            return None;
        }
        let view = |buffer: &Buffer, dtype: DType, layout: &Layout, member: usize| {
            let strides = &space.groups[usize::from(space.members[member])];
            let strides = [strides[0], strides[strides.len() - 1]].map(|stride| stride as i32);
            Operand { address_or_bits: address_of(buffer, dtype, layout), strides }
        };
        program.out = view(buffer, output.dtype, output.layout, 0);
        for (number, input) in self.inputs.iter().enumerate() {
            program.operands[number] = view(input.buffer.as_ref()?, input.dtype, &input.layout, number + 1);
        }
        program.are_views = (1 << self.inputs.len()) - 1;
        (program.size, program.columns) = (space.columns as u32, *space.lengths.last()? as u32);
        Some(())
    }
}
