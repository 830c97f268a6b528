//! What a module's code does that decides how it must be loaded and run.

use super::{
    ClusterBounds, Function, Instruction, Module, Operand, Provenance, Root, Symbol, Variable, is_compiler_symbol,
    type_bytes,
};
use crate::base::{SourceLine, Space};
use serde::{Deserialize, Serialize};

/// CUDA passes `printf` no more than this, and prints arbitrary values for the rest.
pub const MOST_PRINTF_ARGUMENTS: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    /// Whether any kernel calls `printf`.
    pub prints: bool,
    /// Whether any kernel calls `malloc` or `new`.
    pub uses_heap: bool,
    /// Whether any call was left after inlining.
    pub makes_calls: bool,
    pub has_overaligned_params: bool,
    /// The kernels that sync their grid, by their names in the PTX.
    pub grid_syncing_kernels: Vec<String>,
    /// The kernels whose attributes speak of clusters.
    pub clustered_kernels: Vec<(String, ClusterBounds)>,
}

impl Facts {
    pub fn of(module: &Module) -> Self {
        let calls = |name: &str| module.instructions().filter_map(|it| module.callee(it)).any(|it| it.name == name);
        let syncing = module.functions.iter().filter(|function| function.is_kernel && module.syncs_grid(function));
        let clustered = module.functions.iter().filter(|function| function.cluster != ClusterBounds::default());
        Self {
            prints: calls("vprintf"),
            uses_heap: calls("malloc") || calls("__nv_aligned_device_malloc"),
            makes_calls: module.instructions().any(|instruction| instruction.opcode == "call"),
            has_overaligned_params: module.functions.iter().any(Function::has_overaligned_params),
            grid_syncing_kernels: syncing.map(|kernel| kernel.name.clone()).collect(),
            clustered_kernels: clustered.map(|kernel| (kernel.name.clone(), kernel.cluster)).collect(),
        }
    }

    /// The safe guess for PTX that cannot be parsed.
    pub fn unknown() -> Self {
        Self { prints: true, uses_heap: true, makes_calls: true, ..Self::default() }
    }
}

/// What a kernel's code shows of how it finds its work: the evidence for hints.
#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub reads_block_index: [bool; 3],
    /// Whether it widens a signed byte.
    pub extends_chars: bool,
}

impl Module {
    pub fn habits_of(&self, kernel: &Function) -> Habits {
        let instructions = || self.reached_from(kernel).flat_map(Function::instructions);
        let reads = |axis: &str| {
            let is_it = |operand: &Operand| matches!(operand, Operand::Special(name) if name.ends_with(axis) && ["ctaid", "clusterid"].iter().any(|it| name.starts_with(it)));
            instructions().any(|instruction| instruction.operands.iter().any(is_it))
        };
        Habits {
            reads_block_index: [".x", ".y", ".z"].map(reads),
            extends_chars: instructions().any(|it| it.has("s8")),
        }
    }

    /// How many 32-bit values a kernel and its functions name, which is about the most registers that they can get.
    pub fn values_of(&self, kernel: &Function) -> u32 {
        let bodies = self.reached_from(kernel).flat_map(|function| &function.body);
        bodies
            .flat_map(|body| &body.registers)
            .filter_map(|register| type_bytes(&register.ty))
            .map(|bytes| bytes.div_ceil(4))
            .sum()
    }

    /// Whether its code uses no address of a function, and no variable in global memory but the compiler's constants.
    pub fn is_stateless(&self) -> bool {
        let is_state = |operand: &Operand| match if let Operand::Address(base, _) = operand { base } else { operand } {
            Operand::Symbol(Symbol::Global(index), _) => {
                let Variable { name, space, .. } = &self.variables[*index as usize];
                *space != Space::Shared && !is_compiler_symbol(name)
            }
            Operand::Symbol(Symbol::Function(_), _) => true,
            _ => false,
        };
        !self.instructions().any(|it| it.opcode != "call" && it.operands.iter().any(is_state))
    }

    /// A `printf` of the kernel's, or of a function that it calls, whose format takes too many arguments: how many, and
    /// its line.
    pub fn overlong_printf(&self, kernel: &Function) -> Option<(usize, Option<SourceLine>)> {
        let is_print = |call: &Instruction| self.callee(call).is_some_and(|callee| callee.name == "vprintf");
        self.reached_from(kernel).find_map(|function| {
            let body = function.body.as_ref().filter(|body| body.instructions.iter().any(is_print))?;
            let provenance = Provenance::of(function, body);
            body.instructions.iter().enumerate().filter(|(_, it)| is_print(it)).find_map(|(position, call)| {
                let format = call.operands.last()?.elements().first()?;
                let passes_format = |store: &&Instruction| {
                    store.opcode == "st" && matches!(&store.operands[0], Operand::Address(to, _) if **to == *format)
                };
                let store = body.instructions[..position].iter().rev().find(passes_format)?;
                let formats = provenance.roots(store.operands.get(1)?).into_iter().filter_map(|root| match root {
                    Root::Variable(symbol) => self.variable(body, symbol),
                    Root::Param(_) => None,
                });
                let most = formats.map(|text| arguments_of(&text.initial)).max()?;
                (most > MOST_PRINTF_ARGUMENTS).then(|| (most, call.line.clone()))
            })
        })
    }
}

/// How many arguments a format takes: one for each conversion, and one for each `*` in it.
fn arguments_of(format: &[u8]) -> usize {
    let (mut bytes, mut count) = (format.iter().take_while(|byte| **byte != 0), 0);
    while bytes.any(|byte| *byte == b'%') {
        for byte in bytes.by_ref() {
            count += usize::from(b"*cdiouxXaAeEfFgGsp".contains(byte));
            if !b"-+ #0123456789.*hlzjt".contains(byte) {
                break;
            }
        }
    }
    count
}
