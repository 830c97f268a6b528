//! Which addresses are sure to be aligned, so that their guards need not test it.

use super::Bounds;
use super::access::Access;
use crate::ptx::{Body, Instruction, Module, Operand, Provenance};

const ALL_BITS: u32 = 64;

/// How many low bits of each register are always zero. A pointer parameter counts as zero here, so the low bits of an
/// address that derives from one are the parameter's own, which the host tests once for each launch.
pub struct Alignment<'a> {
    module: &'a Module,
    body: &'a Body,
    provenance: &'a Provenance,
    zeros: Vec<u32>,
}

impl<'a> Alignment<'a> {
    pub fn of(module: &'a Module, body: &'a Body, provenance: &'a Provenance) -> Self {
        let mut alignment = Self { module, body, provenance, zeros: vec![ALL_BITS; body.registers.len()] };
        while body.instructions.iter().fold(false, |changed, instruction| alignment.visit(instruction) | changed) {}
        alignment
    }

    /// Whether the access is aligned if its array is.
    pub fn holds_for(&self, access: &Access, bounds: &[Bounds]) -> bool {
        let has_one_origin = matches!(bounds, [Bounds::Argument(_) | Bounds::Variable { .. }]);
        let zeros = self.zeros_of(&access.base).min(access.offset.trailing_zeros());
        access.align == 1 || has_one_origin && access.scaled.is_none() && zeros >= access.align.trailing_zeros()
    }

    /// Returns whether anything was learnt.
    fn visit(&mut self, instruction: &Instruction) -> bool {
        let mut changed = false;
        for register in instruction.destinations().flatten() {
            let zeros = self.result(instruction, register);
            let known = &mut self.zeros[register as usize];
            changed |= zeros < *known;
            *known = zeros.min(*known);
        }
        changed
    }

    fn result(&self, instruction: &Instruction, register: u32) -> u32 {
        let zeros = |operand| self.zeros_of(operand);
        let is_pointer = || !self.provenance.roots(&Operand::Register(register)).is_empty();
        let keeps_low_bits = |word: &String| {
            ["lo", "wide", "to", "global", "shared", "local", "const"].contains(&word.as_str())
                || word.strip_prefix(['b', 'u', 's']).is_some_and(|bits| bits.parse::<u32>().is_ok())
        };
        let is_plain = matches!(instruction.operands[0], Operand::Register(_));
        match (instruction.opcode.as_str(), &instruction.operands[1..]) {
            ("ld", _) if is_pointer() => ALL_BITS,
            _ if !is_plain || !instruction.modifiers.iter().all(keeps_low_bits) => 0,
            ("mov" | "cvt" | "cvta" | "neg", [a]) => zeros(a),
            ("add" | "sub", [a, b]) | ("selp", [a, b, _]) => zeros(a).min(zeros(b)),
            ("mul", [a, b]) => zeros(a) + zeros(b),
            ("mad", [a, b, c]) => (zeros(a) + zeros(b)).min(zeros(c)),
            ("shl", [a, Operand::Integer(by @ 0..64)]) => zeros(a) + *by as u32,
            // Masking a pointer parts its low bits from the parameter's.
            ("and", [_, Operand::Integer(mask)]) if !is_pointer() => mask.trailing_zeros(),
            ("or", [a, b]) if !is_pointer() => zeros(a).min(zeros(b)),
            _ => 0,
        }
    }

    fn zeros_of(&self, operand: &Operand) -> u32 {
        match operand {
            Operand::Register(register) => self.zeros[*register as usize],
            Operand::Integer(value) => value.trailing_zeros(),
            Operand::Symbol(symbol, offset) => {
                let variable = self.module.variable(self.body, *symbol);
                variable.map_or(0, |variable| variable.align.trailing_zeros().min(offset.trailing_zeros()))
            }
            _ => 0,
        }
    }
}
