//! The mistakes that show without a run, and so on a GPU too.

use super::inspections::access;
use super::markers::DECLARED;
use super::paths::{Base, Paths, Term};
use super::statements::Sources;
use super::variables::has_members;
use crate::base::text::count;
use crate::base::{AccessKind, Error, ErrorKind, ONE_DYNAMIC_ARRAY, Space};
use crate::compile::program::CType;
use crate::cpp::preprocess::MAX_WARNINGS;
use crate::ptx::unoptimised::{Input, Inspected, Inspection, Length, SourceVariable};
use crate::ptx::{Instruction, Operand, Symbol};

pub fn of(paths: &Paths, inspections: &[Inspected], sources: &Sources) -> Vec<Error> {
    let own = (0..paths.body.variables.len() as u32).filter_map(|index| unset(paths, Symbol::Local(index)));
    let found = own.chain(inspections.iter().filter_map(constant_overrun)).chain(overlapping_arrays(paths));
    let shown = |(at, error): (usize, Error)| {
        let snippet = paths.body.instructions[at].line.as_ref().and_then(|line| sources.snippet(line))?;
        Some(error.snippet(snippet).warning())
    };
    found.filter_map(shown).collect()
}

/// Leaves out the variables that the compiler has warned of in the same way.
pub fn without_repeats(mut ours: Vec<Error>, compilers: &[Error]) -> Vec<Error> {
    let repeats = |ours: &Error, theirs: &Error| {
        let name = ours.headline.split(' ').next().unwrap_or_default();
        theirs.headline.contains(&format!("\"{name}\" is used before"))
    };
    ours.retain(|warning| !compilers.iter().any(|known| repeats(warning, known)));
    ours.truncate(MAX_WARNINGS);
    ours
}

/// What each instruction does to a variable. `None` if its address goes where it cannot be followed.
fn accesses(paths: &Paths, symbol: Symbol) -> Option<Vec<Option<AccessKind>>> {
    let mut points_there = vec![false; paths.body.registers.len()];
    let mut actions = Vec::new();
    for instruction in &paths.body.instructions {
        if instruction.opcode == DECLARED {
            actions.push(None);
            continue;
        }
        let is_it = |operand: &Operand| match *operand {
            Operand::Symbol(found, _) => found == symbol,
            Operand::Register(register) => points_there[register as usize],
            _ => false,
        };
        let is_accessed = instruction.operands.iter().any(|it| matches!(it, Operand::Address(base, _) if is_it(base)));
        actions.push(if is_accessed { Some(access(instruction)?.1) } else { None });
        if instruction.operands.iter().flat_map(Operand::elements).any(is_it) {
            let result = instruction.destinations().next()??;
            paths.writer(result).filter(|_| matches!(instruction.opcode.as_str(), "mov" | "cvt" | "cvta" | "add"))?;
            points_there[result as usize] = true;
        }
    }
    Some(actions)
}

/// A variable that every path reads before anything can have written it.
fn unset(paths: &Paths, symbol: Symbol) -> Option<(usize, Error)> {
    let variable = paths.variable(symbol).filter(|it| !it.is_parameter && !has_members(paths.type_of(it)))?;
    let (actions, code) = (accesses(paths, symbol)?, &paths.body.instructions);
    let is_shared = paths.module.variable(paths.body, symbol)?.space == Space::Shared;
    // Other threads may have gone further.
    if is_shared && actions.iter().flatten().any(|action| *action != AccessKind::Load) {
        return None;
    }
    let (mut pending, mut is_seen, mut first) = (vec![0], vec![false; code.len()], None::<usize>);
    while let Some(at) = pending.pop() {
        if at >= code.len() || std::mem::replace(&mut is_seen[at], true) {
            continue;
        }
        match actions[at] {
            Some(AccessKind::Load) => first = Some(first.map_or(at, |first| first.min(at))),
            Some(_) => return None,
            None => pending.extend(code[at].labels().chain(goes_on(&code[at]).then_some(at + 1))),
        }
    }
    let SourceVariable { name, line, .. } = variable;
    let advice = match paths.type_of(variable) {
        _ if is_shared => "shared memory starts out undefined, and nothing stores to it".into(),
        CType::Array { .. } => format!("`= {{}}` after its declaration in line {line} starts it with zeros"),
        _ => format!("give it a value where it is declared, in line {line}"),
    };
    Some((first?, Error::new(ErrorKind::Unwritten, format!("{name} is used before anything has set it")).note(advice)))
}

fn goes_on(instruction: &Instruction) -> bool {
    instruction.predicate.is_some() || !instruction.ends_block()
}

fn constant_overrun(Inspected { at, inspection, inputs }: &Inspected) -> Option<(usize, Error)> {
    let Inspection::Subscripts { subscripts, .. } = inspection else { return None };
    let mut array = String::new();
    for (subscript, index) in subscripts.iter().zip(inputs) {
        array += &subscript.prefix;
        if let (Length::Declared(length), Input::Integer(index)) = (subscript.length, index) {
            let headline = format!("{array}[{index}] is out of bounds: {array} has {}", count(length, "element"));
            return Some((*at as usize, Error::new(ErrorKind::OutOfBounds, headline)));
        }
        array += "[…]";
    }
    None
}

/// Stores to two `extern __shared__` arrays with the same subscript, one right after the other.
fn overlapping_arrays(paths: &Paths) -> Option<(usize, Error)> {
    let mut last: Option<(&SourceVariable, Vec<Operand>)> = None;
    for (at, instruction) in paths.body.instructions.iter().enumerate() {
        if instruction.ends_block() || matches!(instruction.opcode.as_str(), "bar" | "call") {
            last = None;
        }
        let Some((address, action)) = access(instruction) else { continue };
        let Some((Base::Symbol(symbol), terms)) = paths.terms(address) else { continue };
        let is_dynamic = paths.module.variable(paths.body, symbol).is_some_and(|it| it.bytes.is_none());
        let Some(array) = paths.variable(symbol).filter(|_| is_dynamic) else { continue };
        // Each subscript is converted afresh, so it is the values before that which are compared.
        let sources = terms.iter().flat_map(|term| match *term {
            Term::Constant(offset) => [Operand::Sink, Operand::Integer(offset)],
            Term::Scaled { index, stride, is_widened } => {
                let narrow = paths.writer(index).filter(|_| is_widened).map(|(_, it)| it.operands[1].clone());
                [paths.before_moves(narrow.unwrap_or(Operand::Register(index))), Operand::Integer(stride)]
            }
        });
        let subscript: Vec<_> = sources.collect();
        if let Some((other, earlier)) = last.take().filter(|_| action == AccessKind::Store)
            && other.name != array.name
            && earlier == subscript
        {
            let headline =
                format!("{} and {} are the same memory, so this store undoes the one before", other.name, array.name);
            return Some((at, Error::new(ErrorKind::Undefined, headline).note(ONE_DYNAMIC_ARRAY)));
        }
        last = (action == AccessKind::Store).then_some((array, subscript));
    }
    None
}
