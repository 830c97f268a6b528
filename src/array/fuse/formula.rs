//! Flattens part of the pending graph into one straight-line formula.

use crate::array::graph::{Operand, Recipe, Storage};
use crate::array::invocation::use_of;
use crate::array::layout::{Layout, Shape};
use crate::array::op::Op;
use crate::array::{Array, Backend};
use crate::base::{DType, Result};
use crate::runtime::{Buffer, Effect, Use};
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A step's place in its formula.
pub type StepId = u16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub dtype: DType,
    pub kind: StepKind,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum StepKind {
    Load,
    Position,
    Constant,
    Pointer,
    Apply(Op, SmallVec<[StepId; 8]>),
}

/// What a `Load` or `Position` step reads. Its layout has the formula's shape.
pub struct Input {
    pub step: StepId,
    pub buffer: Option<Buffer>,
    pub dtype: DType,
    pub layout: Layout,
}

pub struct Formula<'a> {
    pub backend: &'a Backend,
    pub shape: Shape,
    /// Each comes after those that it uses.
    pub steps: Vec<Step>,
    pub result: StepId,
    pub inputs: SmallVec<[Input; 3]>,
    /// The bits of each `Constant` and `Pointer` step.
    pub constants: SmallVec<[u64; 4]>,
    /// The memory behind the `Pointer` steps.
    pub tables: Vec<Use>,
    pub doubts: u64,
    /// Whether its steps only choose among elements, and compute none.
    pub only_moves: bool,
    /// Whether the kernel can hold a row, and so take in reductions of it.
    holds_rows: bool,
    /// The shared values that it has taken in, each through one view.
    inlined: Vec<(*const Storage, Layout, StepId)>,
}

/// The most elements of a formula that [is small](Formula::is_small).
pub const LARGEST_SMALL: usize = 1 << 15;
/// After this many kernels have computed a shared value on their way, the next one keeps it.
const MOST_REPEATS: u8 = 2;
/// The same for one that only recipes have. Each variable of a loop computes the steps that they share, which then go.
const MOST_UNHELD_REPEATS: u8 = 6;

/// A longer row spills from a block's registers. Arithmetic on 64 bits leaves few of them for the row itself.
fn longest_held_row(dtype: DType) -> usize {
    if dtype.size() == 8 { 1 << 13 } else { 1 << 15 }
}

impl<'a> Formula<'a> {
    pub fn new(backend: &'a Backend, shape: &[usize]) -> Self {
        Self {
            backend,
            shape: Shape::from_slice(shape),
            steps: Vec::with_capacity(16),
            result: 0,
            inputs: SmallVec::new(),
            constants: SmallVec::new(),
            tables: Vec::new(),
            doubts: 0,
            only_moves: false,
            holds_rows: false,
            inlined: Vec::new(),
        }
    }

    /// The formula for the elements of a view.
    pub fn of(array: &'a Array) -> Result<Self> {
        let mut formula = Self::new(array.backend(), array.shape());
        formula.result = formula.add_view(array, &array.layout)?;
        Ok(formula)
    }

    /// Makes an elementwise recipe of the formula's shape its result.
    pub fn set_recipe(&mut self, recipe: &Recipe, holds_rows: bool) -> Result<()> {
        self.holds_rows = holds_rows;
        self.result = self.add_operation(recipe, None)?;
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Small work takes no longer than its launch, so it gets the kernel that is quickest to compile.
    pub fn is_small(&self) -> bool {
        self.size() <= LARGEST_SMALL
    }

    pub fn has_reductions(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.kind, StepKind::Apply(Op::Reduce(..), _)))
    }

    /// The one input, if the formula does nothing but move it.
    pub fn as_copy(&self) -> Option<&Input> {
        self.inputs.first().filter(|input| self.steps.len() == 1 && input.buffer.is_some())
    }

    /// The bits of the one constant, if the formula is nothing else.
    pub fn as_constant(&self) -> Option<u64> {
        self.constants.first().copied().filter(|_| self.steps.len() == 1)
    }

    /// Whether storing into `target` could change an element that another thread has yet to read.
    pub fn overlaps(&self, target: &Use, dtype: DType, layout: &Layout) -> bool {
        let meets = |read: &Use| read.span.address < target.span.end() && target.span.address < read.span.end();
        let clashes = |input: &Input| {
            let is_target = input.dtype.size() == dtype.size() && input.layout.is_same(layout);
            input
                .buffer
                .as_ref()
                .is_some_and(|buffer| meets(&use_of(buffer, input.dtype, &input.layout, Effect::Read)) && !is_target)
        };
        self.tables.iter().any(meets) || self.inputs.iter().any(clashes)
    }

    /// The inputs that are read from memory.
    pub fn loads(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.buffer.is_some())
    }

    #[inline(always)]
    fn push(&mut self, dtype: DType, kind: StepKind) -> StepId {
        self.steps.push(Step { dtype, kind });
        (self.steps.len() - 1) as StepId
    }

    /// `layouts` places the operands that have a layout in the formula's shape, unless their own do.
    fn add_operation(&mut self, recipe: &Recipe, layouts: Option<&[Layout]>) -> Result<StepId> {
        let mut layouts = layouts.unwrap_or_default().iter();
        let mut arguments = SmallVec::new();
        for operand in recipe.operands() {
            arguments.push(match operand {
                Operand::Array(array) => self.add_view(array, layouts.next().unwrap_or(&array.layout))?,
                Operand::Position(own) => self.add_input(None, DType::I64, layouts.next().unwrap_or(own)),
                Operand::Constant { bits, dtype } => self.add_constant(*bits, *dtype, StepKind::Constant),
                Operand::Table(array) => self.add_table(array, Effect::Read)?,
                Operand::Target(array) => self.add_table(array, Effect::Update)?,
            });
        }
        Ok(match arguments[..] {
            [only] if recipe.op == Op::CAST && self.steps[usize::from(only)].dtype == recipe.dtype => only,
            _ => self.push(recipe.dtype, StepKind::Apply(recipe.op.clone(), arguments)),
        })
    }

    fn add_constant(&mut self, bits: u64, dtype: DType, kind: StepKind) -> StepId {
        self.constants.push(bits);
        self.push(dtype, kind)
    }

    fn add_table(&mut self, array: &Array, effect: Effect) -> Result<StepId> {
        let buffer = self.computed(&array.storage)?;
        let address = buffer.address();
        self.tables.push(use_of(buffer, array.dtype, &array.layout, effect));
        Ok(self.add_constant(address, array.dtype, StepKind::Pointer))
    }

    fn computed<'s>(&mut self, storage: &'s Arc<Storage>) -> Result<&'s Buffer> {
        let buffer = storage.compute()?;
        self.doubts |= storage.doubts.load(Relaxed);
        Ok(buffer)
    }

    fn add_input(&mut self, buffer: Option<&Buffer>, dtype: DType, layout: &Layout) -> StepId {
        let address = buffer.map(Buffer::address);
        let is_same = |input: &&Input| {
            input.buffer.as_ref().map(Buffer::address) == address
                && input.dtype == dtype
                && input.layout.is_same(layout)
        };
        // Positions are not shared, so that whether two happen to be equal never makes for another kernel.
        if let Some(input) = self.inputs.iter().find(is_same).filter(|_| buffer.is_some()) {
            return input.step;
        }
        let step = self.push(dtype, if buffer.is_some() { StepKind::Load } else { StepKind::Position });
        self.inputs.push(Input { step, buffer: buffer.cloned(), dtype, layout: layout.clone() });
        step
    }

    /// The elements of `array`'s storage that `layout` names.
    fn add_view(&mut self, array: &Array, layout: &Layout) -> Result<StepId> {
        let storage = &array.storage;
        if storage.is_pending() {
            let address = Arc::as_ptr(storage);
            if let Some((.., step)) = self.inlined.iter().find(|(at, seen, _)| *at == address && seen.is_same(layout)) {
                return Ok(*step);
            }
            if let Some(step) = storage.with_recipe(|recipe| self.inline(storage, recipe, layout)).flatten() {
                let step = step?;
                if Arc::strong_count(storage) > 1 {
                    self.inlined.push((address, layout.clone(), step));
                }
                return Ok(step);
            }
        }
        let buffer = self.computed(storage)?;
        Ok(self.add_input(Some(buffer), array.dtype, layout))
    }

    /// Takes a pending value's own steps in, unless it is better computed by itself.
    fn inline(&mut self, storage: &Arc<Storage>, recipe: &mut Recipe, view: &Layout) -> Option<Result<StepId>> {
        let is_first_view = !self.inlined.iter().any(|(at, ..)| *at == Arc::as_ptr(storage));
        let most_repeats = if storage.holders() > 0 { MOST_REPEATS } else { MOST_UNHELD_REPEATS };
        if is_first_view && recipe.repeats >= most_repeats && Arc::strong_count(storage) > 1 {
            return None;
        }
        let rows;
        let view = match recipe.op {
            Op::Code(_) => view,
            Op::Costly(_) | Op::Custom(_) => Some(view).filter(|view| !self.would_repeat(view))?,
            Op::Reduce(_, axes) => {
                rows = self.as_rows(recipe, view).filter(|_| axes == 1)?;
                &rows
            }
        };
        let own_layouts = recipe.operands().iter().filter_map(Operand::layout);
        let is_identity = view.is_whole() && own_layouts.clone().all(|layout| view.has_shape_of(layout));
        let composed: Option<Vec<Layout>> = if is_identity {
            None
        } else {
            Some(own_layouts.map(|layout| view.through(layout)).collect::<Option<_>>()?)
        };
        recipe.repeats = recipe.repeats.saturating_add(is_first_view.into());
        Some(self.add_operation(recipe, composed.as_deref()))
    }

    /// Whether a view would have its values computed many times over. A kernel that holds rows computes a value
    /// that is the same along the row once for each thread.
    fn would_repeat(&self, view: &Layout) -> bool {
        let mut repeated_axes = (0..view.rank()).filter(|&axis| view.strides[axis] == 0 && view.shape[axis] > 1);
        !self.is_small() && repeated_axes.any(|axis| axis + 1 < view.rank() || !self.holds_rows)
    }

    /// If `view` gives each row of the formula the reduction of a row of the same length: the view of those rows.
    fn as_rows(&self, reduction: &Recipe, view: &Layout) -> Option<Layout> {
        let [Operand::Array(source)] = reduction.operands() else { return None };
        let length = *self.shape.last()?;
        let fits = self.holds_rows && length > 1 && length <= longest_held_row(source.dtype);
        if !fits
            || source.shape().last() != Some(&length)
            || view.strides.last() != Some(&0)
            || source.size() != self.size()
        {
            return None;
        }
        let mut rows = view.clone().starting_at(view.offset * length);
        rows.strides.iter_mut().for_each(|stride| *stride *= length as isize);
        *rows.strides.last_mut()? = 1;
        Some(rows)
    }
}
