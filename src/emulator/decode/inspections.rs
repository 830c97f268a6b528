//! Emits the places at which observers look at values.

use super::lowering::Lowering;
use crate::emulator::arithmetic::Type;
use crate::emulator::code::Op;
use crate::ptx::Operand;
use crate::ptx::unoptimised::{Input, Inspection};

impl Lowering<'_, '_> {
    /// Those that stand before the instruction in hand.
    pub fn emit_inspections(&mut self) {
        let (module, instruction, at) = (self.builder.module, self.instruction(), self.at as u32);
        let function = module.source.as_ref().and_then(|source| source.functions.get(&self.function_index));
        let all = function.map_or(&[][..], |function| &function.inspections);
        for inspected in all[all.partition_point(|it| it.at < at)..].iter().take_while(|it| it.at == at) {
            self.emit_inspection(&inspected.inspection, &inspected.inputs);
        }
        // The optimiser keeps a division, so both builds test it.
        let is_whole =
            || instruction.modifiers.iter().filter_map(|word| Type::named(word)).all(|ty| ty.format().is_none());
        if matches!(instruction.opcode.as_str(), "div" | "rem") && instruction.line.is_some() && is_whole() {
            match instruction.operands.get(2) {
                Some(&Operand::Register(divisor)) if self.register_bits(&Operand::Register(divisor)) >= Some(32) => {
                    self.emit_inspection(&Inspection::Division, &[Input::Register(divisor)]);
                }
                Some(Operand::Integer(0)) => self.emit_inspection(&Inspection::Division, &[Input::Integer(0)]),
                _ => {}
            }
        }
    }

    fn emit_inspection(&mut self, inspection: &Inspection, inputs: &[Input]) {
        let read = |input: &Input| match *input {
            Input::Register(register) => self.read(&Operand::Register(register), Type::B64),
            Input::Integer(value) => Some(self.literal(value as u64)),
        };
        let Some(values) = inputs.iter().map(read).collect::<Option<Vec<_>>>() else { return };
        let guard = self.guard;
        // Threads take part in a branch whichever way they go.
        self.guard = guard.filter(|_| !matches!(inspection, Inspection::Branch | Inspection::Entry));
        self.emit(Op::Inspect(Box::new(inspection.clone())), &[], values.as_flattened());
        self.guard = guard;
    }
}
