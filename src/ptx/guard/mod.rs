//! The pass that puts a guard before each memory access, so that a GPU stops an overrun before it does harm.
//!
//! It only inserts text. Each kernel gains a last parameter of [`Word`]s. A thread whose guard misses writes a
//! [`Record`] that names a [`Site`], and ends.

mod access;
mod alignment;
mod plan;
mod proof;
mod rewrite;
mod routines;
mod words;

pub use proof::{Proof, Prover, Situation};
pub use words::{INLINE_RANGES, RECORDS, Record, Report, State, Word};

use super::{Function, Instruction, Module, Operand, Symbol, Variable, parse};
use crate::base::{AccessKind, Result, SourceLine, Space};
use rewrite::Rewrite;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

/// The guards that kernels' own code keeps, where a [`Proof`] has shown the rest to be needless.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// The only kernel that may be launched. With none, no kernel keeps any.
    pub kernel: Option<String>,
    /// As in [`Proof::needed`].
    pub guards: Vec<u32>,
}

/// What the host must know to launch guarded PTX and to read its reports.
pub struct Guarded {
    /// By their names in the PTX.
    pub kernels: FxHashMap<String, GuardedKernel>,
    pub sites: Vec<Site>,
    /// Whether it uses memory of the driver's: the grid's barrier, or its own parameters by address.
    pub uses_driver_memory: bool,
    /// Whether the driver cannot know how much stack it needs.
    pub may_recurse: bool,
    /// Whether its kernels start by waiting for the kernel ahead of them, and so may be launched before that has ended.
    pub awaits_predecessor: bool,
}

#[derive(Clone)]
pub struct GuardedKernel {
    /// Where in the parameters its words start.
    pub words_offset: usize,
    pub words: Vec<Word>,
}

/// A place where a thread can be stopped.
pub enum Site {
    Access { space: Space, align: u32, bounds: Vec<Bounds>, touches: Vec<Touch> },
    Assertion { line: Option<SourceLine> },
    Trap { line: Option<SourceLine> },
}

/// Memory that an access may be meant for.
#[derive(Clone, Debug, PartialEq)]
pub enum Bounds {
    /// The array whose pointer is at this offset of the parameters.
    Argument(u32),
    /// Dynamic shared memory has no `bytes`.
    Variable { name: String, space: Space, bytes: Option<u64> },
    /// All of the block's shared memory.
    AllShared,
    /// All that the launch may reach.
    Reachable,
}

/// One of the accesses that a guard covers.
#[derive(Clone)]
pub struct Touch {
    pub kind: AccessKind,
    /// From the lowest address among them.
    pub offset: u64,
    pub bytes: u32,
    pub line: Option<SourceLine>,
}

/// Programmatic dependent launch overlaps a kernel's start with the previous one's end, which hides the guards' cost in
/// a graph. It takes compute capability 9.0. Loads of memory that is taken to be constant could be moved above the wait
/// for the previous kernel, so a module with any does without.
fn can_await_predecessor(module: &Module) -> bool {
    let forbids = |instruction: &Instruction| {
        instruction.has("nc")
            || instruction.has("const")
            || ["ldu", "tex", "tld4", "griddepcontrol"].contains(&instruction.opcode.as_str())
    };
    module.target >= 90 && !module.instructions().any(forbids)
}

/// Whether it finds the grid's barrier through `%envreg`, or takes a parameter's address.
fn uses_driver_memory(instruction: &Instruction) -> bool {
    let is_environment = |operand: &Operand| matches!(operand, Operand::Special(name) if name.starts_with("envreg"));
    instruction.operands.iter().any(is_environment) || instruction.opcode == "cvta" && instruction.has("param")
}

/// Returns the PTX with all guards, or with those that are `kept`. Calls of `printf` past `printf_limit` are counted, but not made.
pub fn instrument(ptx: &str, kept: Option<&Kept>, printf_limit: u64) -> Result<(String, Guarded)> {
    let module = parse(ptx)?;
    let awaits_predecessor = can_await_predecessor(&module);
    let mut pass = Pass {
        module: &module,
        awaits_predecessor,
        calls: calls(&module),
        printf_limit,
        sites: Vec::new(),
        edits: Vec::new(),
    };
    let mut kernels = FxHashMap::default();
    for (index, function) in module.functions.iter().enumerate() {
        let Some(body) = &function.body else { continue };
        let kept = kept.filter(|_| function.is_kernel);
        if kept.and_then(|kept| kept.kernel.as_ref()).is_some_and(|only| *only != function.name) {
            // That saves the driver compiling it, but debug information refers to its labels.
            pass.edits.extend(
                (!ptx[..module.header_end].contains(", debug")).then(|| (body.span.clone(), "{ ret; }".into())),
            );
            continue;
        }
        let checks = match kept {
            Some(kept) if kept.guards.is_empty() => vec![],
            _ => plan::checks(&module, function, body),
        };
        let is_kept = |number: &u32| kept.is_none_or(|kept| kept.guards.binary_search(number).is_ok());
        let checks = (0..).zip(checks).filter_map(|(number, check)| is_kept(&number).then_some(check)).collect();
        let words = Rewrite::run(&mut pass, index, function, body, checks);
        if function.is_kernel {
            pass.add_parameter(ptx, function, words.len());
            let words_offset = (function.param_offsets()[function.params.len()] as usize).next_multiple_of(8);
            kernels.insert(function.name.clone(), GuardedKernel { words_offset, words });
        }
    }
    pass.add_shared_parts(ptx);
    let uses_driver_memory = module.instructions().any(uses_driver_memory);
    Ok((
        apply(ptx, pass.edits),
        Guarded {
            kernels,
            sites: pass.sites,
            uses_driver_memory,
            may_recurse: module.may_recurse(),
            awaits_predecessor,
        },
    ))
}

/// For each function's name, the calls of it, with the index of the function that each stands in.
type Calls<'m> = FxHashMap<&'m str, Vec<(usize, &'m Instruction)>>;

struct Pass<'m> {
    awaits_predecessor: bool,
    module: &'m Module,
    calls: Calls<'m>,
    printf_limit: u64,
    sites: Vec<Site>,
    /// Pieces of the text, each with what replaces it.
    edits: Vec<(Range<usize>, String)>,
}

impl Pass<'_> {
    fn insert(&mut self, position: usize, text: String) {
        self.edits.push((position..position, text));
    }

    fn calls_guarded_code(&self, instruction: &Instruction) -> bool {
        instruction.opcode == "call" && self.module.callee(instruction).is_none_or(|callee| callee.body.is_some())
    }

    /// The user's line that leads to a function, if there is just one.
    fn callers_line(&self, function: usize) -> Option<SourceLine> {
        let (mut pending, mut seen, mut found) = (vec![function], BTreeSet::new(), None::<&SourceLine>);
        while let Some(callee) = pending.pop() {
            for (caller, call) in self.calls.get(self.module.functions[callee].name.as_str()).into_iter().flatten() {
                match (&call.line, found) {
                    (Some(line), Some(other)) if (&line.file, line.line) != (&other.file, other.line) => return None,
                    (Some(line), _) => found = Some(line),
                    (None, _) => pending.extend(seen.insert(*caller).then_some(*caller)),
                }
            }
        }
        found.cloned()
    }

    fn add_parameter(&mut self, ptx: &str, kernel: &Function, words: usize) {
        let parameter = format!(".param .align 8 .b8 __guard[{}]", 8 * words);
        for list in &kernel.param_lists {
            match (ptx[list.clone()].ends_with(')'), kernel.params.is_empty()) {
                (true, false) => self.insert(list.end - 1, format!(", {parameter}\n")),
                _ => self.edits.push((list.clone(), format!("({parameter})"))),
            }
        }
    }

    /// Declares what the functions' guards refer to, and only that: each declaration costs time to load.
    fn add_shared_parts(&mut self, ptx: &str) {
        let is_used = |name: &str| self.edits.iter().any(|(_, code)| code.contains(name));
        let looks_up = is_used("__guard_reachable");
        let mut declarations = String::new();
        if is_used("__guard_words") {
            declarations.push_str(".global .align 8 .u64 __guard_words;\n");
        }
        if looks_up || is_used("__guard_dynamic_shared") {
            let dynamic = self.module.variables.iter().filter(|variable| variable.bytes.is_none());
            let align = dynamic.map(|variable| variable.align).max().unwrap_or(1);
            declarations.push_str(&format!(".extern .shared .align {align} .b8 __guard_dynamic_shared[];\n"));
        }
        if looks_up {
            declarations.push_str(&format!("{};\n", routines::REACHABLE_SIGNATURE));
            self.insert(ptx.len(), format!("\n{}", routines::reachable(&addressed_variables(self.module))));
        }
        self.insert(self.module.header_end, format!("\n{declarations}"));
    }
}

/// Each with the index of its function.
fn instructions(module: &Module) -> impl Iterator<Item = (usize, &Instruction)> {
    let functions = module.functions.iter().enumerate();
    functions.flat_map(|(index, function)| function.instructions().map(move |instruction| (index, instruction)))
}

fn calls(module: &Module) -> Calls<'_> {
    let mut calls = Calls::default();
    for (caller, instruction) in instructions(module) {
        if let Some(callee) = module.callee(instruction) {
            calls.entry(&callee.name).or_default().push((caller, instruction));
        }
    }
    calls
}

/// The `__device__` and `__constant__` variables that a pointer of unknown origin may point into.
fn addressed_variables(module: &Module) -> Vec<&Variable> {
    let operands = instructions(module).flat_map(|(_, instruction)| &instruction.operands);
    let in_code =
        operands.filter_map(|operand| if let Operand::Symbol(symbol, _) = operand { Some(symbol) } else { None });
    let in_data = module.variables.iter().flat_map(|variable| &variable.relocations).map(|address| &address.target);
    let index = |symbol: &Symbol| if let Symbol::Global(index) = symbol { Some(*index as usize) } else { None };
    let indices: BTreeSet<usize> = in_code.chain(in_data).filter_map(index).collect();
    indices.into_iter().map(|index| &module.variables[index]).filter(|found| found.space != Space::Shared).collect()
}

fn apply(text: &str, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut edited = String::with_capacity(2 * text.len());
    let mut copied = 0;
    for (range, replacement) in edits {
        edited.extend([&text[copied..range.start], &replacement]);
        copied = range.end;
    }
    edited.push_str(&text[copied..]);
    edited
}
