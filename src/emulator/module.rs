//! A loaded module: its parsed text, and the places of its `__device__` and `__constant__` variables.

use super::memory::addresses::FUNCTIONS;
use crate::base::Space;
use crate::device::Span;
use crate::ptx::unoptimised::Unoptimised;
use crate::ptx::{self, Symbol};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub struct Module {
    pub ptx: ptx::Module,
    /// Where each of the module's variables lies. Empty for those in shared memory, which each kernel lays out.
    /// After them come any that it reaches only through pointers.
    pub variables: Vec<Span>,
    /// All of them together, but for those that it shares with another.
    pub span: Span,
    /// What a pointer to each function holds.
    pub function_addresses: Vec<u64>,
    /// What the source says of it, if it is an unoptimised build.
    pub source: Option<Arc<Unoptimised>>,
    /// Whether an assignment of a constant stays an instruction, for those who follow the source's variables.
    pub is_verbatim: bool,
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
        let function_addresses = (0..ptx.functions.len() as u64).map(|index| FUNCTIONS + index * 16).collect();
        Self {
            ptx,
            variables,
            span: Span { address, bytes: (end - address).max(1) },
            function_addresses,
            source: None,
            is_verbatim: false,
        }
    }

    /// Its unoptimised build, which shares its variables and the pointers to its functions.
    pub fn twin(&self, source: Arc<Unoptimised>, address: u64) -> Option<Self> {
        let mut twin = Self::new(source.parse().ok()?, address);
        let own: FxHashMap<_, _> = self.ptx.variables.iter().zip(&self.variables).map(|it| (&it.0.name, it)).collect();
        for (variable, span) in twin.ptx.variables.iter().zip(&mut twin.variables) {
            // The compiler's strings are numbered differently.
            let same = own
                .get(&variable.name)
                .filter(|(it, _)| (it.bytes, &it.initial) == (variable.bytes, &variable.initial));
            *span = same.map_or(*span, |same| *same.1);
        }
        // Memory may hold pointers to any of the others.
        twin.variables.extend(&self.variables);
        let own: FxHashMap<_, _> = self.ptx.functions.iter().map(|it| &it.name).zip(&self.function_addresses).collect();
        for (function, address) in twin.ptx.functions.iter().zip(&mut twin.function_addresses) {
            *address = own.get(&function.name).map_or(*address + 8, |same| **same);
        }
        Some(Self { source: Some(source), ..twin })
    }

    /// The bytes that the variables start with, where they are not zero, each piece with its address.
    pub fn initial_values(&self) -> Vec<(u64, Vec<u8>)> {
        let mut pieces = vec![];
        for (variable, span) in
            self.ptx.variables.iter().zip(&self.variables).filter(|it| self.span.contains(it.1.address))
        {
            pieces.push((span.address, variable.initial.clone()));
            for relocation in &variable.relocations {
                let target = match relocation.target {
                    Symbol::Global(index) => self.variables[index as usize].address,
                    Symbol::Function(index) => self.function_addresses[index as usize],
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
