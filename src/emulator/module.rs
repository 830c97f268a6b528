//! A loaded module: its parsed text, and the places of its `__device__` and `__constant__` variables.

use super::memory::addresses::FUNCTIONS;
use crate::base::Space;
use crate::device::Span;
use crate::ptx::{self, Symbol};

pub struct Module {
    pub ptx: ptx::Module,
    /// Where each of the module's variables lies. Empty for those in shared memory, which each kernel lays out.
    pub variables: Vec<Span>,
    /// All of them together.
    pub span: Span,
}

/// What a pointer to the function with this index holds.
pub fn function_address(index: u32) -> u64 {
    FUNCTIONS + u64::from(index) * 16
}

impl Module {
    pub fn new(ptx: ptx::Module, address: u64) -> Self {
        let mut end = address;
        let mut place = |variable: &ptx::Variable| {
            let address = end.next_multiple_of(u64::from(variable.align).max(256));
            let bytes = variable.bytes.filter(|_| variable.space != Space::Shared).unwrap_or(0);
            // Far more than the emulator has, so such a module is refused.
            end = address + bytes.min(1 << 48);
            Span { address, bytes }
        };
        let variables = ptx.variables.iter().map(&mut place).collect();
        Self { ptx, variables, span: Span { address, bytes: (end - address).max(1) } }
    }

    /// The bytes that the variables start with, where they are not zero, each piece with its address.
    pub fn initial_values(&self) -> Vec<(u64, Vec<u8>)> {
        let mut pieces = vec![];
        for (variable, span) in self.ptx.variables.iter().zip(&self.variables) {
            pieces.push((span.address, variable.initial.clone()));
            for relocation in &variable.relocations {
                let target = match relocation.target {
                    Symbol::Global(index) => self.variables[index as usize].address,
                    Symbol::Function(index) => function_address(index),
                    _ => 0,
                };
                let pointer = target.wrapping_add_signed(relocation.addend).to_le_bytes();
                let part = &pointer[relocation.bytes.start.into()..relocation.bytes.end.into()];
                pieces.push((span.address + relocation.offset, part.to_vec()));
            }
        }
        pieces
    }
}
