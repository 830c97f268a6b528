//! A module compiled with `-G`, and what its debug information and its source say about its code.
//!
//! Functions, instructions and registers go by their indices in the parsed module.

use super::{Body, Instruction, Module, Operand, Symbol, Variable};
use crate::base::{AccessKind, Result, SourceLine};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The start of the name of the variable that holds all of a function's local memory.
pub const DEPOT: &str = "__local_depot";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unoptimised {
    /// Without its debug sections.
    pub ptx: Arc<str>,
    /// Those that have lines of the user's.
    pub functions: BTreeMap<u32, SourceFunction>,
    pub variables: Vec<SourceVariable>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceFunction {
    /// The function's own first, and each before those within it.
    pub scopes: Vec<Scope>,
    /// In order of their offsets.
    pub locals: Vec<Local>,
    /// The accesses at a constant offset that are one past the end of a local, and not the start of the next.
    pub overruns: Vec<u32>,
    /// In order of their instructions.
    pub inspections: Vec<Inspected>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    pub parent: Option<u32>,
    pub code: Range<u32>,
    /// The name of the function, for its own scope and for an inlined call.
    pub function: Option<String>,
    pub called_at: Option<SourceLine>,
    pub is_library: bool,
}

/// A named part of a function's local memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Local {
    /// Of the variable that it becomes in the parsed module: the depot's, a `+` and the offset.
    pub symbol: String,
    pub offset: u32,
    pub bytes: u32,
    /// It is or holds a struct, which may be copied while it is partly filled.
    pub has_members: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceVariable {
    pub name: String,
    pub line: u32,
    /// A function and one of its scopes. `None` at file scope, and for `extern __shared__`.
    pub scope: Option<(u32, u32)>,
    pub is_parameter: bool,
    pub is_restrict: bool,
    /// Indexes the types, which stay with the host.
    pub ty: u32,
    pub bytes: u32,
    /// Where it is, with the instructions for which that holds.
    pub places: Vec<(Range<u32>, Place)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Register(u32),
    /// A variable of the parsed module, in any space.
    Memory(String),
}

/// Something to look at before an instruction runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inspected {
    pub at: u32,
    pub inspection: Inspection,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Register(u32),
    Integer(i64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Inspection {
    /// A function with locals starts.
    Entry,
    /// A loop comes to a local that has no initial value. Input: its address.
    Declaration,
    /// Inputs: each subscript's index, and then the row's pointer if one has [`Length::OfRow`].
    Subscripts { action: Option<AccessKind>, subscripts: Vec<Subscript> },
    /// An access through a named pointer. Inputs: the pointer, the access's base, and its offset.
    Pointer { name: String, item_bytes: u32, action: AccessKind },
    /// Input: the divisor.
    Division,
    /// Input: the distance.
    Shift { bits: u32 },
    /// Arithmetic on two `int` inputs, on the way to an index.
    Overflow { operator: char },
    /// A conditional branch.
    Branch,
    /// A kernel's `return` statement.
    Return,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscript {
    /// What the source has between the subscript before and this one: `s`, `.member` or nothing.
    pub prefix: String,
    pub length: Length,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Length {
    Unchecked,
    Declared(u32),
    /// That of the rows of a matrix that was passed as `T**`.
    OfRow {
        item_bytes: u32,
    },
}

impl Local {
    pub fn is_symbol(name: &str) -> bool {
        name.starts_with(DEPOT) && name.contains('+')
    }
}

impl Unoptimised {
    pub fn parse(&self) -> Result<Module> {
        let mut module = super::parse(&self.ptx)?;
        self.annotate(&mut module);
        Ok(module)
    }

    /// Makes each named local a variable of its own, and gives inlined lines their callers.
    pub fn annotate(&self, module: &mut Module) {
        for (&index, function) in &self.functions {
            if let Some(body) = module.functions.get_mut(index as usize).and_then(|function| function.body.as_mut()) {
                function.separate_locals(body);
                function.name_callers(body);
            }
        }
    }
}

/// The offset in the frame that an instruction accesses or takes the address of, and the operand that holds it.
pub fn frame_offset(body: &Body, instruction: &Instruction) -> Option<(u32, usize)> {
    let is_frame =
        |operand: &Operand| matches!(operand, Operand::Register(it) if body.registers[*it as usize].name == "%SP");
    let (offset, operand) = match &instruction.operands[..] {
        [_, base, Operand::Integer(offset)] if instruction.opcode == "add" && is_frame(base) => (*offset, 1),
        operands => operands.iter().enumerate().find_map(|(index, operand)| match operand {
            Operand::Address(base, offset) if is_frame(base) => Some((*offset, index)),
            _ => None,
        })?,
    };
    Some((offset.try_into().ok()?, operand))
}

impl SourceFunction {
    fn separate_locals(&self, body: &mut Body) {
        let Some(depot) = body.variables.iter().position(|variable| variable.name.starts_with(DEPOT)) else { return };
        let (first, whole) = (body.variables.len(), body.variables[depot].clone());
        let own =
            |local: &Local| Variable { name: local.symbol.clone(), bytes: Some(local.bytes.into()), ..whole.clone() };
        body.variables.extend(self.locals.iter().map(own));
        let mut has_temporaries = false;
        for at in 0..body.instructions.len() {
            let Some((offset, operand)) = frame_offset(body, &body.instructions[at]) else { continue };
            let byte = offset.wrapping_sub(self.overruns.contains(&(at as u32)).into());
            let Some(index) = self.locals.iter().position(|it| (it.offset..it.offset + it.bytes).contains(&byte))
            else {
                has_temporaries = true;
                continue;
            };
            let (symbol, within) =
                (Symbol::Local((first + index) as u32), i64::from(offset - self.locals[index].offset));
            let instruction = &mut body.instructions[at];
            if instruction.opcode == "add" {
                (instruction.opcode, instruction.modifiers) = ("cvta".into(), vec!["local".into(), "u64".into()]);
                instruction.operands.splice(1.., [Operand::Symbol(symbol, within)]);
            } else {
                instruction.operands[operand] = Operand::Address(Box::new(Operand::Symbol(symbol, 0)), within);
            }
        }
        let uses_otherwise = |instruction: &Instruction| {
            let is_frame = |operand: &Operand| match operand {
                Operand::Register(register) => body.registers[*register as usize].name.starts_with("%SP"),
                _ => false,
            };
            instruction.operands.iter().any(|operand| match operand {
                Operand::Address(base, _) => is_frame(base),
                operand => is_frame(operand),
            })
        };
        // The first two instructions set up the frame's pointers.
        if !has_temporaries && !body.instructions.iter().skip(2).any(uses_otherwise) {
            body.variables[depot].bytes = Some(0);
        }
    }

    fn name_callers(&self, body: &mut Body) {
        let mut callers: Vec<Option<Arc<SourceLine>>> = Vec::with_capacity(self.scopes.len());
        for scope in &self.scopes {
            let outer = scope.parent.and_then(|parent| callers[parent as usize].clone());
            let call = scope.called_at.clone().map(|line| Arc::new(SourceLine { called_from: outer.clone(), ..line }));
            let caller = callers.push_mut(call.or(outer));
            let code =
                body.instructions.get_mut(scope.code.start as usize..scope.code.end as usize).unwrap_or_default();
            for instruction in code.iter_mut().filter(|instruction| !instruction.in_library && !scope.is_library) {
                instruction.line.iter_mut().for_each(|line| line.called_from = caller.clone());
            }
        }
    }
}
