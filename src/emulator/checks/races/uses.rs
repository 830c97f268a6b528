//! Where a function's PTX writes and reads each register.

use crate::ptx::{Body, Instruction, Operand, Symbol};
use smallvec::SmallVec;

/// How far back a value is followed to compare it with another.
const DEEPEST: u32 = 10;

/// Through how many instructions a value is followed to its uses.
const MOST_FOLLOWED: usize = 128;

pub struct Uses<'a> {
    pub code: &'a [Instruction],
    /// By register, the places of the instructions that may write it, and of those that may read it.
    writers: Vec<SmallVec<[usize; 2]>>,
    readers: Vec<SmallVec<[usize; 2]>>,
}

/// Whether all that it does is to compute registers from others of the same thread.
pub fn is_arithmetic(instruction: &Instruction) -> bool {
    const OPCODES: [&str; 38] = [
        "mov", "cvt", "cvta", "add", "sub", "mul", "mad", "fma", "div", "rem", "neg", "abs", "min", "max", "and", "or",
        "xor", "not", "shl", "shr", "shf", "setp", "set", "selp", "prmt", "bfe", "bfi", "popc", "clz", "brev", "rcp",
        "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "copysign",
    ];
    OPCODES.contains(&instruction.opcode.as_str()) && !instruction.has("cc")
}

pub fn is_param_access(instruction: &Instruction, opcode: &str) -> bool {
    instruction.opcode == opcode && instruction.has("param")
}

fn note_registers(operand: &Operand, note: &mut impl FnMut(u32)) {
    match operand {
        Operand::Register(register) | Operand::Not(register) => note(*register),
        Operand::Address(base, _) => note_registers(base, note),
        Operand::List(items) => items.iter().for_each(|item| note_registers(item, note)),
        Operand::Pair(first, second) => [first, second].into_iter().for_each(|item| note_registers(item, note)),
        _ => {}
    }
}

impl<'a> Uses<'a> {
    pub fn of(body: &'a Body) -> Self {
        let mut writers = vec![SmallVec::new(); body.registers.len()];
        let mut readers = writers.clone();
        for (at, instruction) in body.instructions.iter().enumerate() {
            instruction.destinations().flatten().for_each(|register| writers[register as usize].push(at));
            let mut note = |register: u32| readers[register as usize].push(at);
            let results = usize::from(is_arithmetic(instruction) || instruction.opcode == "ld");
            instruction.operands.iter().skip(results).for_each(|operand| note_registers(operand, &mut note));
            instruction.predicate.into_iter().for_each(|(register, _)| note(register));
        }
        readers.iter_mut().for_each(SmallVec::dedup);
        Self { code: &body.instructions, writers, readers }
    }

    /// In the order of the text. None for an operand that is no register.
    pub fn writers(&self, operand: &Operand) -> &[usize] {
        if let Operand::Register(register) = operand { &self.writers[*register as usize] } else { &[] }
    }

    /// The instruction that gives a register its value, if there is just one.
    pub fn definition(&self, operand: &Operand) -> Option<&'a Instruction> {
        let &[at] = self.writers(operand) else { return None };
        Some(&self.code[at]).filter(|instruction| instruction.predicate.is_none())
    }

    pub fn readers(&self, register: u32) -> &[usize] {
        &self.readers[register as usize]
    }

    /// The instructions at which a value ends up, followed through those that `passes`, and through calls.
    /// `None` if there are too many.
    pub fn sinks(&self, source: usize, passes: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let (mut visited, mut sinks, mut next) = (vec![source], vec![], 0);
        while let Some(&at) = visited.get(next) {
            next += 1;
            for &reader in self.code[at].destinations().flatten().flat_map(|register| self.readers(register)) {
                let reader = self.call_taking(reader).unwrap_or(reader);
                let onward = if self.code[reader].opcode == "call" { self.result_of(reader) } else { Some(reader) };
                match onward.filter(|_| passes(reader)) {
                    Some(onward) if visited.contains(&onward) => {}
                    Some(onward) => visited.push(onward),
                    None => sinks.push(reader),
                }
            }
            if visited.len() > MOST_FOLLOWED {
                return None;
            }
        }
        Some(sinks)
    }

    /// The call for which the instruction at `at` stores an argument.
    fn call_taking(&self, at: usize) -> Option<usize> {
        let call = (at..self.code.len()).find(|&later| !is_param_access(&self.code[later], "st"))?;
        (self.code[call].opcode == "call").then_some(call)
    }

    /// The instruction that loads a call's result.
    fn result_of(&self, call: usize) -> Option<usize> {
        self.code.get(call + 1).filter(|next| is_param_access(next, "ld")).map(|_| call + 1)
    }

    /// A call's arguments, from the last to the first.
    pub fn arguments(&self, call: usize) -> impl Iterator<Item = &'a Operand> + use<'a> {
        let stores = self.code[..call].iter().rev().take_while(|store| is_param_access(store, "st"));
        stores.filter_map(|store| store.operands.get(1))
    }

    /// What an operand is a copy of.
    fn original<'o>(&'o self, operand: &'o Operand) -> &'o Operand {
        let copied = |copy: &&Operand| self.definition(copy).filter(|mov| mov.opcode == "mov")?.operands.get(1);
        std::iter::successors(Some(operand), copied).take(DEEPEST as usize).last().unwrap_or(operand)
    }

    /// The one value that an address varies with between threads, such as an index. `None` if it does not vary.
    pub fn index_of<'o>(&'o self, address: &'o Operand) -> Option<&'o Operand> {
        let Operand::Address(base, _) = address else { return Some(address) };
        let varies_with = |value: &&Operand| {
            let sources = &self.definition(value).filter(|found| is_arithmetic(found))?.operands[1..];
            let mut varying = sources.iter().filter(|source| !self.is_uniform(source));
            varying.next().filter(|_| varying.next().is_none())
        };
        let base = Some(&**base).filter(|base| !self.is_uniform(base));
        std::iter::successors(base, varies_with).take(DEEPEST as usize).last()
    }

    /// Whether two operands are computed in the same way.
    pub fn are_alike(&self, a: &Operand, b: &Operand) -> bool {
        self.are_alike_within(a, b, DEEPEST)
    }

    fn are_alike_within(&self, a: &Operand, b: &Operand, depth: u32) -> bool {
        let alike = |(a, b)| depth > 0 && self.are_alike_within(a, b, depth - 1);
        let (a, b) = (self.original(a), self.original(b));
        match (a, b, self.definition(a).zip(self.definition(b))) {
            _ if a == b => true,
            (Operand::Address(a, a_offset), Operand::Address(b, b_offset), _) => a_offset == b_offset && alike((a, b)),
            (.., Some((a, b))) => {
                is_arithmetic(a)
                    && (&a.opcode, &a.modifiers) == (&b.opcode, &b.modifiers)
                    && a.operands.iter().zip(&b.operands).skip(1).all(alike)
            }
            _ => false,
        }
    }

    /// Whether an operand of a kernel is the same in all threads of a launch.
    pub fn is_uniform(&self, operand: &Operand) -> bool {
        self.is_uniform_within(operand, DEEPEST / 2)
    }

    fn is_uniform_within(&self, operand: &Operand, depth: u32) -> bool {
        let uniform = |operand| depth > 0 && self.is_uniform_within(operand, depth - 1);
        match operand {
            Operand::Integer(_) | Operand::F32(_) | Operand::F64(_) | Operand::Symbol(..) => true,
            Operand::Address(base, _) => matches!(**base, Operand::Symbol(Symbol::Param(_), _)),
            _ => self.definition(operand).is_some_and(|definition| {
                (is_arithmetic(definition) || definition.opcode == "ld") && definition.operands[1..].iter().all(uniform)
            }),
        }
    }
}
