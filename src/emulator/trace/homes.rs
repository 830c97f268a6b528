//! Where the source's variables live in the unoptimised build, and which instructions assign them.

use super::rerun::Decoded;
use super::stepping::is_same_line;
use crate::base::Space;
use crate::emulator::code::{Instruction, Op, Pc, Site};
use crate::emulator::lanes::Slot;
use crate::ptx::unoptimised::{Place, SourceVariable, Unoptimised};
use crate::ptx::{Operand, Symbol, type_bytes};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A thread's larger arrays are left out.
pub const MOST_LOCAL_BYTES: u32 = 16 << 10;

/// A variable, by its index among the build's.
pub type VariableId = usize;

/// One result of an instruction that is a word of a variable.
pub struct Assignment {
    pub variable: VariableId,
    pub result: Slot,
    pub offset: usize,
    pub bytes: usize,
    /// It only joins the values that the variable has on different paths.
    pub is_phi: bool,
}

pub struct Homes<'a> {
    pub source: &'a Unoptimised,
    /// By instruction.
    pub assignments: Vec<Vec<Assignment>>,
    /// By instruction: whether running it means running its line. The compiler's own moves and jumps stand under
    /// whichever line came before them.
    pub is_of_its_line: Vec<bool>,
    /// By the function's index in the module: its variables in local memory, with their places in its frame.
    pub in_frames: FxHashMap<u32, Vec<(VariableId, Range<u32>)>>,
}

/// The PTX register and the word of it, for one of an instruction's names.
fn register_of(name: Slot) -> Option<(u32, usize)> {
    (!name.is_constant()).then_some((name.0 / 2, name.0 as usize % 2))
}

fn result_names(instruction: &Instruction) -> &[Slot] {
    &instruction.names[instruction.sources.len()..]
}

impl<'a> Homes<'a> {
    pub fn new(code: &Decoded, source: &'a Unoptimised) -> Self {
        let (mut in_registers, mut in_frames) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for (id, variable) in source.variables.iter().enumerate().filter(|(_, it)| it.bytes <= MOST_LOCAL_BYTES) {
            let Some((function, scope)) = variable.scope else { continue };
            if source.functions[&function].scopes[scope as usize].is_library {
                continue;
            }
            for (_, place) in &variable.places {
                match place {
                    Place::Register(register) => {
                        let owners = in_registers.entry((function, *register)).or_default();
                        owners.extend((!owners.contains(&id)).then_some(id));
                    }
                    Place::Memory(name) => {
                        let found =
                            code.kernel.variables.iter().find(|it| it.space == Space::Local && it.name == *name);
                        let home = found.map(|it| (id, it.address as u32..it.address as u32 + variable.bytes));
                        in_frames.entry(function).or_default().extend(home);
                    }
                }
            }
        }
        // A register that several instructions write carries a value to a phi. All others are assigned once.
        let (mut writers, mut carriers) = (FxHashMap::default(), FxHashSet::default());
        for instruction @ Instruction { site, .. } in &code.kernel.code {
            for (register, _) in result_names(instruction).iter().copied().filter_map(register_of) {
                if *writers.entry((site.function, register)).or_insert(site.at) != site.at {
                    carriers.insert((site.function, register));
                }
            }
        }
        let key = |instruction: &Instruction, name: Slot| Some((instruction.site.function, register_of(name)?.0));
        let is_carrier =
            |instruction: &Instruction, name: Slot| key(instruction, name).is_some_and(|it| carriers.contains(&it));
        let owners = |instruction: &Instruction, name: Slot| {
            key(instruction, name).and_then(|key| in_registers.get(&key)).map_or(&[][..], Vec::as_slice)
        };
        let parameter_loads = parameter_loads(code, source);
        let assignments = |instruction: &Instruction| {
            let (is_copy, mut found) = (matches!(instruction.op, Op::Copy), vec![]);
            for (&result, &name) in instruction.results.iter().zip(result_names(instruction)) {
                for &variable in owners(instruction, name).iter().filter(|_| !is_carrier(instruction, name)) {
                    let from = instruction.names[0];
                    let is_phi =
                        is_copy && is_carrier(instruction, from) && owners(instruction, from).contains(&variable);
                    found.push(Assignment { variable, result, offset: 4 * (name.0 as usize % 2), bytes: 4, is_phi });
                }
            }
            if let Some((variable, start, size)) = parameter_loads.get(&instruction.site).copied() {
                let loaded = instruction.results.iter().zip((start..start + size).step_by(4));
                let bytes = size.min(4);
                found.extend(loaded.map(|(&result, offset)| Assignment {
                    variable,
                    result,
                    offset,
                    bytes,
                    is_phi: false,
                }));
            }
            found
        };
        let joins = unmarked_joins(code, source);
        let is_of_its_line = |instruction: &Instruction| match instruction.op {
            _ if instruction.line.is_none() || joins.contains(&instruction.site) => false,
            Op::Copy => !instruction.names.iter().any(|&name| is_carrier(instruction, name)),
            Op::Jump(_) if instruction.guard.is_none() => starts_a_line(code, instruction),
            _ => true,
        };
        let all = || code.kernel.code.iter();
        Self {
            source,
            assignments: all().map(assignments).collect(),
            is_of_its_line: all().map(is_of_its_line).collect(),
            in_frames,
        }
    }

    pub fn variable(&self, id: VariableId) -> &'a SourceVariable {
        &self.source.variables[id]
    }

    /// Those that the source can name at an instruction, the outermost first.
    pub fn in_scope(&self, code: &Decoded, pc: Pc) -> Vec<VariableId> {
        let (site, line) = (code.site(pc), code.line(pc).map_or(0, |line| line.line));
        let scopes = self.source.functions.get(&site.function).map_or(&[][..], |function| &function.scopes);
        let innermost = scopes.iter().rposition(|scope| !scope.is_library && scope.code.contains(&(site.at as u32)));
        let outer =
            |&index: &usize| scopes[index].parent.filter(|_| scopes[index].function.is_none()).map(|it| it as usize);
        let chain: Vec<usize> = std::iter::successors(innermost, outer).collect();
        let declared_in = |&index: &usize| {
            let is_there =
                move |it: &SourceVariable| it.scope == Some((site.function, index as u32)) && it.line <= line;
            (0..self.source.variables.len()).filter(move |&id| is_there(self.variable(id)))
        };
        chain.iter().rev().flat_map(declared_in).collect()
    }
}

/// nvcc gives a parameter that is never assigned no place but the call's own, so its loads stand for assignments.
/// Each has the variable, and the offset and the size within that.
fn parameter_loads(code: &Decoded, source: &Unoptimised) -> FxHashMap<Site, (VariableId, usize, usize)> {
    let mut loads = FxHashMap::default();
    for &index in source.functions.keys() {
        let function = &code.module.ptx.functions[index as usize];
        let is_own =
            |&id: &VariableId| source.variables[id].is_parameter && source.variables[id].scope == Some((index, 0));
        let declared: Vec<VariableId> = (0..source.variables.len()).filter(is_own).collect();
        for (at, load) in function.instructions().enumerate().filter(|_| declared.len() == function.params.len()) {
            if let [Operand::Register(_), Operand::Address(base, offset)] = &load.operands[..]
                && let Operand::Symbol(Symbol::Param(number), _) = **base
                && source.variables[declared[number as usize]].places.is_empty()
                && let Some(size) = load.modifiers.last().and_then(|word| type_bytes(word))
            {
                loads
                    .insert(Site { function: index, at }, (declared[number as usize], *offset as usize, size as usize));
            }
        }
    }
    loads
}

/// Where paths from several lines join, code with no line of its own stands under that of the last path, which a thread
/// need not have taken. One example is the exit that a function's `return` statements share.
fn unmarked_joins(code: &Decoded, source: &Unoptimised) -> FxHashSet<Site> {
    let mut sites = FxHashSet::default();
    for &function in source.functions.keys() {
        let Some(body) = &code.module.ptx.functions[function as usize].body else { continue };
        let line = |at: usize| body.instructions.get(at).and_then(|it| it.line.as_ref());
        for (from, jump) in body.instructions.iter().enumerate() {
            for target in jump.labels().filter(|&to| to > from && !is_same_line(line(from), line(to))) {
                let unmarked = (target..body.instructions.len()).take_while(|&at| line(at) == line(target - 1));
                sites.extend(unmarked.map(|at| Site { function, at }));
            }
        }
    }
    sites
}

/// As the jump of a `break` does.
fn starts_a_line(code: &Decoded, Instruction { site, line, .. }: &Instruction) -> bool {
    let body = code.module.ptx.functions[site.function as usize].body.as_ref();
    site.at.checked_sub(1).and_then(|at| body?.instructions.get(at)).is_none_or(|previous| previous.line != *line)
}
