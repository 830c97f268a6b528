//! Makes operations for a whole warp out of functions of one lane's values.

use super::lowering::Lowering;
use super::operands::Value;
use super::types::{Lane, Operands, Type};
use crate::emulator::code::{Flow, Instruction, Op};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Registers, Row, Slot, WARP, each, halves, join};

/// One operand's rows.
struct Column<'a>([Option<&'a Row>; 2]);

impl<'a> Column<'a> {
    #[inline(always)]
    fn new<T: Lane>(registers: &'a Registers, slots: &[Slot]) -> Self {
        let low = if T::ROWS > 0 { Some(registers.get(slots[0])) } else { None };
        let high = if T::ROWS > 1 { Some(registers.get(slots[1])) } else { None };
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

impl Lowering<'_, '_> {
    /// The general form: any work on the registers.
    pub fn compute(
        &mut self,
        results: &[Slot],
        sources: &[Slot],
        flow: Flow,
        work: impl Fn(&mut Registers, &Instruction) + Send + 'static,
    ) {
        let compute = move |registers: &mut Registers, instruction: &Instruction| {
            vectorized(
                #[inline(always)]
                || work(registers, instruction),
            );
        };
        self.emit(Op::Compute(Box::new(compute), flow), results, sources);
    }

    pub fn copy(&mut self, results: &[Slot], sources: &[Slot]) {
        self.compute(
            results,
            sources,
            Flow::Copy,
            #[inline(always)]
            |registers, instruction| {
                for (&result, &source) in instruction.results.iter().zip(&instruction.sources) {
                    let row = *registers.get(source);
                    registers.set(result, &row);
                }
            },
        );
    }

    /// The fast form, compiled to vector instructions for each `function`. That runs for all lanes, whatever they
    /// hold, so it must not panic. An operand that it does not have is `()`.
    pub fn map<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        result: Value,
        operands: &[Value],
        flow: Flow,
        function: impl Fn(A, B, C) -> R + Send + 'static,
    ) {
        let zero = self.literal(0);
        let operands = operands.iter().chain(std::iter::repeat(&zero));
        let sources: Vec<Slot> =
            operands.zip([A::ROWS, B::ROWS, C::ROWS]).flat_map(|(value, rows)| value[..rows].to_vec()).collect();
        self.compute(
            &result[..R::ROWS],
            &sources,
            flow,
            #[inline(always)]
            move |registers, instruction| {
                let slots = &instruction.sources[..A::ROWS + B::ROWS + C::ROWS];
                let a = Column::new::<A>(registers, slots);
                let b = Column::new::<B>(registers, &slots[A::ROWS..]);
                let c = Column::new::<C>(registers, &slots[A::ROWS + B::ROWS..]);
                let [mut low, mut high] = [Row::default(); 2];
                for lane in 0..WARP {
                    [low[lane], high[lane]] = halves(function(a.at(lane), b.at(lane), c.at(lane)).bits());
                }
                registers.set(instruction.results[0], &low);
                if R::ROWS == 2 {
                    registers.set(instruction.results[1], &high);
                }
            },
        );
    }

    /// [`Self::map`] into a temporary.
    pub fn derive<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        operands: &[Value],
        function: impl Fn(A, B, C) -> R + Send + 'static,
    ) -> Value {
        let result = self.temporary();
        self.map(result, operands, Flow::Mix, function);
        if R::ROWS == 2 { result } else { self.narrow(result[0]) }
    }

    /// [`Self::map`] on the instruction's own operands.
    pub fn apply<A: Lane, B: Lane, C: Lane, R: Lane>(
        &mut self,
        flow: Flow,
        function: impl Fn(A, B, C) -> R + Send + 'static,
    ) -> Option<()> {
        let operands = self.all_sources(&[A::TYPE, B::TYPE, C::TYPE])?;
        let result = self.result()?;
        self.map(result, &operands, flow, function);
        Some(())
    }

    /// Every operand but the result. `None` if there are more than `types`.
    pub fn all_sources(&mut self, types: &[Type]) -> Option<Vec<Value>> {
        (1..self.instruction().operands.len()).map(|index| self.source(index, *types.get(index - 1)?)).collect()
    }

    /// The compact form for rarer instructions: a call for each lane that runs, on up to four operands' bits.
    pub fn map_bits(
        &mut self,
        results: &[Slot],
        operands: &[Value],
        flow: Flow,
        function: Box<dyn Fn(Operands) -> u64 + Send>,
    ) {
        self.compute(results, operands.as_flattened(), flow, move |registers, instruction| {
            let mut operands = [[0; 4]; WARP];
            for (index, &[low, high]) in instruction.sources.as_chunks().0.iter().enumerate() {
                let (low, high) = (registers.get(low), registers.get(high));
                (0..WARP).for_each(|lane| operands[lane][index] = join(low[lane], high[lane]));
            }
            let [mut low, mut high] = [Row::default(); 2];
            each(registers.lanes).for_each(|lane| [low[lane], high[lane]] = halves(function(operands[lane])));
            instruction.results.iter().zip([&low, &high]).for_each(|(&slot, row)| registers.set(slot, row));
        });
    }

    /// [`Self::map_bits`] on the instruction's own operands, which have these types.
    pub fn apply_bits(&mut self, types: &[Type], function: impl Fn(Operands) -> u64 + Send + 'static) -> Option<()> {
        self.apply_boxed(types, Flow::Mix, Box::new(function))
    }

    pub fn apply_boxed(
        &mut self,
        types: &[Type],
        flow: Flow,
        function: Box<dyn Fn(Operands) -> u64 + Send>,
    ) -> Option<()> {
        let (operands, result) = (self.all_sources(types)?, self.result()?);
        let rows = if self.register_bits(self.operand(0)?) == Some(64) { 2 } else { 1 };
        self.map_bits(&result[..rows], &operands, flow, function);
        Some(())
    }
}
