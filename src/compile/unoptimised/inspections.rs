//! Where the emulator is to look at a function's values, and what for.

use super::markers::DECLARED;
use super::paths::{Base, Path, Paths, Step, Term};
use super::statements::{Sources, Statement};
use super::variables::has_members;
use crate::base::{AccessKind, DType, Space};
use crate::compile::program::CType;
use crate::ptx::unoptimised::{Input, Inspected, Inspection, Length, SourceFunction, Subscript};
use crate::ptx::{Instruction, Operand, type_bytes};
use rustc_hash::FxHashSet;

/// How deeply the arithmetic behind an index is followed.
const DEEPEST: u32 = 8;

/// Adding less than this overflows only an index that is far out of bounds anyway.
const SMALL_ADDEND: i64 = 1 << 16;

struct Finder<'a> {
    paths: &'a Paths<'a>,
    sources: &'a Sources<'a>,
    found: Vec<Inspected>,
    /// The registers that have been followed back from an index.
    followed: FxHashSet<u32>,
}

pub fn of(paths: &Paths, function: &SourceFunction, sources: &Sources) -> Vec<Inspected> {
    let mut finder = Finder { paths, sources, found: Vec::new(), followed: FxHashSet::default() };
    if !function.locals.is_empty() {
        finder.add(0, Inspection::Entry, []);
    }
    let has_barrier = paths.module.instructions().any(|it| matches!(it.opcode.as_str(), "bar" | "barrier"));
    let has_dynamic_shared = paths.module.variables.iter().any(|it| it.space == Space::Shared && it.bytes.is_none());
    for (at, instruction) in paths.body.instructions.iter().enumerate() {
        if instruction.in_library || instruction.line.is_none() {
            continue;
        }
        match (instruction.opcode.as_str(), &instruction.operands[..]) {
            ("shl" | "shr", [_, _, Operand::Register(distance)]) => {
                let bits = 8 * instruction.modifiers.iter().find_map(|word| type_bytes(word)).unwrap_or(8);
                finder.add(at, Inspection::Shift { bits: bits.max(32) }, [Input::Register(*distance)]);
            }
            (DECLARED, [address]) => _ = finder.declaration(at, address),
            ("bra", _) if has_barrier => finder.branch(at, instruction),
            ("st", [_, Operand::Register(argument)]) if instruction.has("param") && instruction.has("b64") => {
                // A reference to an element, as `half`'s operators take, or the pointer that an atomic function takes.
                finder.subscripts(at, &Operand::Register(paths.before_copy(*argument)), None);
            }
            _ => {
                if let Some((address, action)) = access(instruction) {
                    let path = finder.subscripts(at, address, Some(action));
                    path.filter(|_| has_dynamic_shared).inspect(|path| finder.pointer(at, address, action, path));
                }
            }
        }
    }
    finder.found.sort_by_key(|inspected| inspected.at);
    finder.found
}

/// The address that an instruction reads or writes, unless it only passes an argument.
pub fn access(instruction: &Instruction) -> Option<(&Operand, AccessKind)> {
    let action = match instruction.opcode.as_str() {
        _ if instruction.has("param") => return None,
        "ld" => AccessKind::Load,
        "st" => AccessKind::Store,
        "atom" | "red" => AccessKind::Atomic,
        _ => return None,
    };
    Some((instruction.operands.iter().find(|operand| matches!(operand, Operand::Address(..)))?, action))
}

fn input(operand: &Operand) -> Option<Input> {
    match *operand {
        Operand::Register(register) => Some(Input::Register(register)),
        Operand::Integer(value) => Some(Input::Integer(value)),
        _ => None,
    }
}

/// Whether the source subscripts the array `name` as the code seems to. `(&s[0][0])[x]` compiles just as `s[0][x]` does.
fn is_confirmed(statement: &Statement, name: &str, indices: &[Input], root: &str) -> bool {
    let (plain, mut flat): (Vec<_>, Vec<_>) =
        statement.mentions(name).into_iter().partition(|it| !it.is_pointed_to && it.subscripts.len() >= indices.len());
    flat.extend(statement.mentions(root).into_iter().filter(|it| it.is_pointed_to));
    // A pointer to a fixed place accounts for only one subscript that varies.
    let varying = indices.iter().filter(|index| matches!(index, Input::Register(_))).count();
    !plain.is_empty() && flat.iter().all(|it| varying > 1 && it.has_only_literals())
}

/// `float s[8][8] = {}` is cleared by a loop over all 64 elements. It is one basic block, which no loop of the source is.
fn is_in_compilers_loop(code: &[Instruction], at: usize) -> bool {
    let end = code[at..].iter().find(|it| it.ends_block()).filter(|it| it.predicate.is_some());
    end.is_some_and(|end| end.labels().any(|start| start <= at && !code[start..at].iter().any(Instruction::ends_block)))
}

impl<'a> Finder<'a> {
    fn add(&mut self, at: usize, inspection: Inspection, inputs: impl Into<Vec<Input>>) {
        self.found.push(Inspected { at: at as u32, inspection, inputs: inputs.into() });
    }

    /// A struct's constructor has run by now, and outside a loop the function's entry has done all that is needed.
    fn declaration(&mut self, at: usize, address: &Operand) -> Option<()> {
        let code = &self.paths.body.instructions;
        let (Base::Symbol(symbol), _) = self.paths.terms(address)? else { return None };
        let variable = self.paths.variable(symbol).filter(|it| !has_members(self.paths.type_of(it)))?;
        self.paths.module.variable(self.paths.body, symbol).filter(|it| it.space == Space::Local)?;
        let Operand::Address(pointer, 0) = address else { return None };
        let is_in_loop = || code[at..].iter().flat_map(Instruction::labels).any(|target| target <= at);
        (variable.line == code[at].line.as_ref()?.line && is_in_loop()).then_some(())?;
        self.add(at, Inspection::Declaration, [input(pointer)?]);
        Some(())
    }

    fn branch(&mut self, at: usize, instruction: &Instruction) {
        let code = &self.paths.body.instructions;
        if instruction.predicate.is_some() {
            return self.add(at, Inspection::Branch, []);
        }
        // The jump just before the `ret` is the one from the kernel's closing brace.
        let leaves = instruction
            .labels()
            .any(|target| target != at + 1 && code.get(target).is_some_and(|it| it.opcode == "ret"));
        if leaves && self.paths.function.is_kernel && self.sources.at(instruction.line.as_ref()).has("return") {
            self.add(at, Inspection::Return, []);
        }
    }

    fn pointer(&mut self, at: usize, address: &Operand, action: AccessKind, path: &Path) {
        let (Some((pointer, item_bytes)), Operand::Address(base, offset)) = (path.pointer, address) else { return };
        if let (Some(base), Some(Step::Index(..)), CType::Pointer { to, .. }) =
            (input(base), path.steps.first(), self.paths.type_of(path.root))
            && !matches!(**to, CType::Pointer { .. })
        {
            let inspection = Inspection::Pointer { name: path.root.name.clone(), item_bytes, action };
            self.add(at, inspection, [Input::Register(pointer), base, Input::Integer(*offset)]);
        }
    }

    fn subscripts(&mut self, at: usize, address: &Operand, action: Option<AccessKind>) -> Option<Path<'a>> {
        for term in self.paths.terms(address)?.1 {
            if let Term::Scaled { index, .. } = term
                && let Some((_, widening)) =
                    self.paths.writer(index).filter(|(_, it)| it.opcode == "cvt" && it.has("s32"))
            {
                self.follow_index(&widening.operands[1], DEEPEST);
            }
        }
        let (path, statement) =
            (self.paths.of(address)?, self.sources.at(self.paths.body.instructions[at].line.as_ref()));
        let (mut subscripts, mut inputs) = (Vec::new(), Vec::new());
        let mut name = path.root.name.as_str();
        let mut prefix = if name == "this" { String::new() } else { name.to_owned() };
        for run in path.steps.chunk_by(|a, b| matches!((a, b), (Step::Index(..), Step::Index(..)))) {
            if let [Step::Member(member)] = run {
                let dot = if prefix.is_empty() && subscripts.is_empty() { "" } else { "." };
                (name, prefix) = (member, format!("{prefix}{dot}{member}"));
                continue;
            }
            let indexed =
                |step: &Step| if let Step::Index(index, length) = *step { Some((index, length)) } else { None };
            let (indices, lengths): (Vec<_>, Vec<_>) = run.iter().filter_map(indexed).unzip();
            let is_sure = lengths.iter().any(|length| *length != Length::Unchecked)
                && !is_in_compilers_loop(&self.paths.body.instructions, at)
                && is_confirmed(&statement, name, &indices, &path.root.name);
            for (&index, length) in indices.iter().zip(lengths) {
                let fits = matches!((index, length), (Input::Integer(index), Length::Declared(length)) if (0..length.into()).contains(&index));
                let length = if is_sure && !fits { length } else { Length::Unchecked };
                subscripts.push(Subscript { prefix: std::mem::take(&mut prefix), length });
            }
            inputs.extend(indices);
        }
        if subscripts.iter().any(|subscript| subscript.length != Length::Unchecked) {
            inputs.extend(path.pointer.map(|(register, _)| Input::Register(register)));
            self.add(at, Inspection::Subscripts { action, subscripts }, inputs);
        }
        Some(path)
    }

    /// Watches the `int` arithmetic that yields an index.
    fn follow_index(&mut self, operand: &Operand, depth: u32) {
        let Operand::Register(register) = *operand else { return };
        let Some((at, writer)) = self.paths.writer(register).filter(|_| depth > 0 && self.followed.insert(register))
        else {
            return;
        };
        let operator = match writer.opcode.as_str() {
            "add" => Some('+'),
            "sub" => Some('-'),
            "mul" if writer.has("lo") => Some('*'),
            "mov" | "div" | "rem" | "and" | "shr" => None,
            _ => return,
        };
        let operands = &writer.operands[1..];
        let is_small = |operand: &Operand| matches!(operand, Operand::Integer(value) if value.abs() < SMALL_ADDEND);
        if let (Some(operator), Some(inputs)) = (operator, operands.iter().map(input).collect::<Option<Vec<_>>>())
            && writer.has("s32")
            && !writer.in_library
            && (operator == '*' || !operands.iter().any(is_small))
            && operands.iter().all(|operand| self.is_int(operand, DEEPEST))
            && !self.sources.at(writer.line.as_ref()).mentions_unsigned()
        {
            self.add(at, Inspection::Overflow { operator }, inputs);
        }
        operands.iter().for_each(|operand| self.follow_index(operand, depth - 1));
    }

    /// PTX adds and multiplies `int` and `unsigned` alike, so this goes by the variables.
    fn is_int(&self, operand: &Operand, depth: u32) -> bool {
        let register = match *operand {
            Operand::Integer(value) => return value > -SMALL_ADDEND,
            Operand::Register(register) if depth > 0 => register,
            _ => return false,
        };
        self.paths.holds_int(register).unwrap_or_else(|| {
            self.paths.writer(register).is_some_and(|(_, writer)| match writer.opcode.as_str() {
                "ld" => {
                    self.paths.of(&writer.operands[1]).is_some_and(|path| matches!(path.ty, CType::Number(DType::I32)))
                }
                "mov" | "add" | "sub" | "mul" | "div" | "rem" | "neg" => {
                    writer.operands[1..].iter().all(|operand| self.is_int(operand, depth - 1))
                }
                _ => false,
            })
        })
    }
}
