//! Turns a kernel's PTX into [`code`](super::code).
//!
//! Each instruction is lowered to one or more operations. Every modifier must be understood on the way; an instruction
//! with one that is not becomes [`Op::Unsupported`](super::code::Op), which is a fault if a thread reaches it.

mod atomics;
mod bits;
mod bulk;
mod cluster;
mod compare;
mod compute;
mod control;
mod convert;
mod float;
mod inspections;
mod integer;
mod layout;
mod lowering;
mod matrix;
mod memory;
mod moves;
mod operands;
mod order;
mod passes;
mod pipeline;
mod tensor_map;
mod texture;
mod tickets;
mod warp;
mod warpgroup;

pub use order::blocks;

use super::code::{Constant, Function, Kernel, LOCAL_GAP, Local, Op, Variable};
use super::lanes::Slot;
use super::memory::addresses::SHARED_START;
use super::module::Module;
use crate::base::Space;
use crate::ptx::{self, Operand, Provenance, Symbol};
use rustc_hash::FxHashMap;

/// A use of one element of a load, which observers are to be told of.
#[derive(Clone)]
pub struct Probe {
    pub load: usize,
    /// The instruction that it precedes, or the load itself, which it follows.
    pub at: usize,
    pub element: u32,
    /// The predicates under which the value matters, and whether each is negated.
    pub conditions: Vec<(u32, bool)>,
}

/// Is shown each function, with its index, before that is lowered, and says where probes are to go.
pub type Study<'a> = dyn FnMut(u32, &ptx::Body, &Provenance) -> Vec<Probe> + 'a;

/// What a kernel's functions share while they are lowered.
struct Builder<'a> {
    module: &'a Module,
    kernel: Kernel,
    constants: FxHashMap<Constant, Slot>,
    /// Indexes [`Kernel::variables`]. A function's own variables come with that function's index.
    variables: FxHashMap<(Option<u32>, Symbol), usize>,
}

pub fn kernel(module: &Module, entry: u32, study: &mut Study) -> Kernel {
    let (constants, variables) = Default::default();
    let mut builder = Builder { module, kernel: Kernel::default(), constants, variables };
    let functions = reachable(&module.ptx, entry);
    let frames: Vec<_> = functions.iter().map(|&(index, body)| builder.place_variables(index, body)).collect();
    builder.place_dynamic_shared();
    for ((index, body), (local_bytes, locals)) in functions.into_iter().zip(frames) {
        let entry = builder.kernel.code.len() as u32;
        let layout = lowering::lower(&mut builder, index, body, study);
        let address = module.function_addresses[index as usize];
        builder.kernel.functions.push(Function { address, entry, local_bytes, locals, layout });
    }
    let most_results = builder.kernel.code.iter().map(|instruction| instruction.results.len()).max().unwrap_or(0);
    let mut accesses = 0;
    for instruction in &mut builder.kernel.code {
        if let Op::Memory(op) | Op::Probe(op) = &mut instruction.op {
            (op.number, accesses) = (accesses, accesses + 1);
        }
    }
    Kernel { accesses, most_results, ..builder.kernel }
}

fn symbols(body: &ptx::Body) -> impl Iterator<Item = Symbol> {
    let operands = body.instructions.iter().flat_map(|instruction| &instruction.operands);
    operands.flat_map(Operand::elements).filter_map(|operand| match operand {
        Operand::Symbol(symbol, _) => Some(*symbol),
        Operand::Address(base, _) if let Operand::Symbol(symbol, _) = **base => Some(symbol),
        _ => None,
    })
}

/// The kernel, then the functions that it may call.
fn reachable(module: &ptx::Module, entry: u32) -> Vec<(u32, &ptx::Body)> {
    static NO_CODE: std::sync::LazyLock<ptx::Body> = std::sync::LazyLock::new(ptx::Body::default);
    let mut found = vec![(entry, module.functions[entry as usize].body.as_ref().unwrap_or(&NO_CODE))];
    let mut next = 0;
    while let Some(&(_, body)) = found.get(next) {
        next += 1;
        let is_register = |operand: &Operand| matches!(operand, Operand::Register(_));
        // A pointer may come from another kernel, so it can lead to any function.
        let indirect =
            body.instructions.iter().any(|call| call.opcode == "call" && call.operands.iter().any(is_register));
        let named =
            symbols(body).filter_map(|symbol| if let Symbol::Function(index) = symbol { Some(index) } else { None });
        for index in named.chain(0..if indirect { module.functions.len() as u32 } else { 0 }) {
            if let ptx::Function { is_kernel: false, body: Some(body), .. } = &module.functions[index as usize]
                && !found.iter().any(|known| known.0 == index)
            {
                found.push((index, body));
            }
        }
    }
    found
}

fn variable_key(function: u32, symbol: Symbol) -> (Option<u32>, Symbol) {
    (matches!(symbol, Symbol::Local(_)).then_some(function), symbol)
}

impl Builder<'_> {
    /// Gives an address to each variable that a function names, and returns the size of its frame and its named locals.
    fn place_variables(&mut self, function: u32, body: &ptx::Body) -> (u32, Vec<Local>) {
        let (mut frame, mut locals) = (0, vec![]);
        let source = self.module.source.as_ref().and_then(|source| source.functions.get(&function));
        for symbol in symbols(body) {
            let (variable, in_module) = match symbol {
                _ if self.variables.contains_key(&variable_key(function, symbol)) => continue,
                Symbol::Global(index) => {
                    (&self.module.ptx.variables[index as usize], self.module.variables[index as usize].address)
                }
                Symbol::Local(index) => (&body.variables[index as usize], 0),
                _ => continue,
            };
            let append = |end: &mut u32| {
                let start = end.next_multiple_of(variable.align.max(1));
                *end = (u64::from(start) + variable.bytes.unwrap_or(0)).min(1 << 30) as u32;
                u64::from(start)
            };
            let address = match variable.space {
                Space::Shared if variable.bytes.is_none() => 0,
                Space::Shared => append(&mut self.kernel.static_smem) + u64::from(SHARED_START),
                Space::Local
                    if let Some(named) =
                        source.and_then(|it| it.locals.iter().find(|it| it.symbol == variable.name)) =>
                {
                    locals.push(Local { variable: self.kernel.variables.len(), has_members: named.has_members });
                    frame += LOCAL_GAP;
                    let address = append(&mut frame);
                    frame += LOCAL_GAP;
                    address
                }
                Space::Local | Space::Param => append(&mut frame),
                _ => in_module,
            };
            if variable.space == Space::Local {
                self.kernel.local_bytes = self.kernel.local_bytes.saturating_add(variable.bytes.unwrap_or(0) as u32);
            }
            self.variables.insert(variable_key(function, symbol), self.kernel.variables.len());
            let ptx::Variable { name, space, bytes, .. } = variable;
            self.kernel.variables.push(Variable { name: name.clone(), space: *space, address, bytes: *bytes });
        }
        (frame.next_multiple_of(16), locals)
    }

    fn place_dynamic_shared(&mut self) {
        let Kernel { variables, static_smem, dynamic_shared, .. } = &mut self.kernel;
        let is_dynamic = |space: Space, bytes: Option<u64>| space == Space::Shared && bytes.is_none();
        let declared = self.module.ptx.variables.iter().filter(|variable| is_dynamic(variable.space, variable.bytes));
        let align = declared.map(|variable| variable.align).fold(16, u32::max);
        *dynamic_shared = (SHARED_START + *static_smem).next_multiple_of(align);
        for variable in variables.iter_mut().filter(|variable| is_dynamic(variable.space, variable.bytes)) {
            variable.address = (*dynamic_shared).into();
        }
    }

    fn constant(&mut self, constant: Constant) -> Slot {
        *self.constants.entry(constant).or_insert_with(|| {
            self.kernel.constants.push(constant);
            Slot::constant(self.kernel.constants.len() - 1)
        })
    }
}
