//! Which parameter or variable each address in a function derives from.
//!
//! The analysis ignores control flow: a register may hold whatever any instruction writes to it. Where in doubt it
//! answers "unknown", so that a correct access is never held against the wrong array.

use super::{Body, Function, Instruction, Operand, Symbol};
use smallvec::{SmallVec, smallvec};

/// An address that may derive from more roots than this is unknown.
pub const MAX_ROOTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// The pointer at this byte offset of a kernel's parameters. It may turn out to be an integer cast to a pointer.
    Param(u32),
    /// A [`Symbol::Global`] or [`Symbol::Local`] variable, in any space.
    Variable(Symbol),
}

/// The roots of one function's addresses. What a called function gets as an argument is unknown.
pub struct Provenance {
    registers: Vec<Value>,
}

impl Provenance {
    pub fn of(function: &Function, body: &Body) -> Self {
        // PTX does not tell a pointer from a `size_t`, so a first run finds the parameters that are used as pointers.
        let trial = Analysis::run(function, body, None);
        let pointers: Vec<Root> =
            body.instructions.iter().flat_map(pointer_uses).flat_map(|o| trial.roots(o)).collect();
        Analysis::run(function, body, Some(&pointers))
    }

    /// An address operand, or a register, points into one of these. Empty if that is unknown.
    pub fn roots(&self, address: &Operand) -> SmallVec<[Root; MAX_ROOTS]> {
        match self.value(address) {
            Value::Pointer(roots) => roots,
            _ => SmallVec::new(),
        }
    }

    fn value(&self, operand: &Operand) -> Value {
        match operand {
            Operand::Register(register) => self.registers[*register as usize].clone(),
            Operand::Address(base, _) => self.value(base),
            Operand::Integer(0) => Value::Zero,
            Operand::Symbol(Symbol::Param(index), 0) => Value::ParamAddress(*index),
            Operand::Symbol(symbol @ (Symbol::Global(_) | Symbol::Local(_)), _) => Value::at(Root::Variable(*symbol)),
            Operand::Symbol(..) => Value::Unknown,
            Operand::List(parts) => Value::mixed(parts.iter().map(|part| self.value(part))),
            _ => Value::Number,
        }
    }
}

/// The operands that must be pointers.
fn pointer_uses(instruction: &Instruction) -> impl Iterator<Item = &Operand> {
    let converted = instruction.operands.get(1).filter(|_| instruction.opcode == "cvta");
    instruction.operands.iter().filter(|operand| matches!(operand, Operand::Address(..))).chain(converted)
}

#[derive(Clone, Debug, PartialEq)]
enum Value {
    /// Nothing seen so far writes it.
    Unset,
    /// A number, or a null pointer.
    Zero,
    /// Adding it to a pointer keeps that pointer's roots. As an address by itself it is unknown.
    Number,
    /// 64 bits from memory or a caller. Added to a pointer it must be a number, but subtracted it need not be.
    Opaque,
    /// Exactly the address of the parameter with this index.
    ParamAddress(u32),
    Pointer(SmallVec<[Root; MAX_ROOTS]>),
    /// Any pointer, or a difference of two, which can carry one array's pointer over to another.
    Unknown,
}

impl Value {
    fn at(root: Root) -> Self {
        Self::Pointer(smallvec![root])
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Zero | Self::Number | Self::Opaque)
    }

    /// What may be either value.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, value) | (value, Self::Unset) => value,
            (Self::Zero, value) | (value, Self::Zero) => value,
            (Self::Pointer(mut roots), Self::Pointer(more)) => {
                for root in more {
                    if !roots.contains(&root) {
                        roots.push(root);
                    }
                }
                if roots.len() <= MAX_ROOTS { Self::Pointer(roots) } else { Self::Unknown }
            }
            (a, b) if a == b => a,
            (a, b) if a.is_number() && b.is_number() => Self::Opaque,
            _ => Self::Unknown,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (pointer @ Self::Pointer(_), number) | (number, pointer @ Self::Pointer(_)) if number.is_number() => {
                pointer
            }
            (a, b) if a.is_number() && b.is_number() => a.or(b),
            (a, b) => Self::mixed([a, b]),
        }
    }

    fn minus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Pointer(_), Self::Opaque) => Self::Unknown,
            (a, b) => a.plus(Self::mixed([b])),
        }
    }

    /// The result of arithmetic that does not keep a pointer within its array.
    fn mixed(inputs: impl IntoIterator<Item = Self>) -> Self {
        inputs.into_iter().fold(Self::Number, |result, input| match (result, input) {
            (result, input) if input.is_number() => result,
            (Self::Number | Self::Unset, Self::Unset) => Self::Unset,
            _ => Self::Unknown,
        })
    }
}

struct Analysis<'a> {
    function: &'a Function,
    param_offsets: Vec<u32>,
    /// `None` in the trial run, which takes every 64-bit parameter for a pointer.
    pointers: Option<&'a [Root]>,
    found: Provenance,
}

impl<'a> Analysis<'a> {
    fn run(function: &'a Function, body: &Body, pointers: Option<&'a [Root]>) -> Provenance {
        let found = Provenance { registers: vec![Value::Unset; body.registers.len()] };
        let mut analysis = Self { function, param_offsets: function.param_offsets(), pointers, found };
        while body.instructions.iter().fold(false, |changed, instruction| analysis.visit(instruction) | changed) {}
        analysis.found
    }

    /// Returns whether anything was learnt.
    fn visit(&mut self, instruction: &Instruction) -> bool {
        let mut changed = false;
        for (lane, destination) in instruction.destinations().enumerate() {
            let Some(register) = destination else { continue };
            let result = self.result(instruction, lane as u32);
            let known = &mut self.found.registers[register as usize];
            let merged = known.clone().or(result);
            changed |= merged != *known;
            *known = merged;
        }
        changed
    }

    fn result(&self, instruction: &Instruction, lane: u32) -> Value {
        let value = |operand| self.found.value(operand);
        let is_scalar = matches!(instruction.operands[0], Operand::Register(_));
        match (instruction.opcode.as_str(), &instruction.operands[1..]) {
            (_, [address @ Operand::Address(..), ..]) => self.loaded(instruction, address, lane),
            ("mov" | "cvt", [a]) if is_scalar => value(a),
            ("cvta", [a]) => match value(a) {
                Value::Number | Value::Opaque | Value::ParamAddress(_) => Value::Unknown,
                pointer => pointer,
            },
            ("selp", [a, b, _]) => value(a).or(value(b)),
            ("add", [a, b]) => value(a).plus(value(b)),
            ("sub", [a, b]) => value(a).minus(value(b)),
            ("mul" | "shl", [a, b]) => self.scaled(a, b),
            ("mad", [a, b, c]) => self.scaled(a, b).plus(value(c)),
            // A few low bits are a number, and clearing or setting a few moves a pointer only a little.
            ("and", [_, Operand::Integer(0..=0xFFF)]) => Value::Number,
            ("and", [a, Operand::Integer(-0x1000..0)]) | ("or", [a, Operand::Integer(0..=0xFFF)]) => {
                value(a).plus(Value::Number)
            }
            ("mapa", _) => Value::Unknown,
            ("setp" | "set" | "isspacep", _) => Value::Number,
            (_, inputs) => Value::mixed(inputs.iter().map(value)),
        }
    }

    fn scaled(&self, a: &Operand, b: &Operand) -> Value {
        match self.pointers {
            None => Value::Number,
            Some(_) => Value::mixed([self.found.value(a), self.found.value(b)]),
        }
    }

    fn loaded(&self, instruction: &Instruction, address: &Operand, lane: u32) -> Value {
        if instruction.element_bytes() != Some(8) || instruction.has("f64") {
            return Value::Number;
        }
        let root = match (address, self.found.value(address)) {
            (Operand::Address(_, offset), Value::ParamAddress(index)) if self.function.is_kernel => Some(Root::Param(
                self.param_offsets[index as usize].wrapping_add(*offset as u32).wrapping_add(8 * lane),
            )),
            _ => None,
        };
        match (root, self.pointers) {
            (Some(root), None) => Value::at(root),
            (Some(root), Some(pointers)) if pointers.contains(&root) => Value::at(root),
            // It may be a pointer, and then a parameter that is added to it is not one.
            (None, None) => Value::Unknown,
            _ => Value::Opaque,
        }
    }
}
