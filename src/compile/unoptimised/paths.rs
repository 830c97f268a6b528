//! The expression behind an address, such as `points[i].v[j]`.
//!
//! Unoptimised code adds one term to an address for each subscript or member, in their order. Where the terms do not
//! fit the variable's type, as after a cast, there is no path.

use crate::base::DType;
use crate::compile::program::{CType, Field};
use crate::ptx::unoptimised::{Input, Length, Place, SourceVariable};
use crate::ptx::{Body, Function, Instruction, Module, Operand, Symbol};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How many instructions are followed back from an address.
const FURTHEST: usize = 32;

/// What is known of one function's addresses.
pub struct Paths<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    pub body: &'a Body,
    types: &'a [Field],
    /// For each register, the instruction that writes it, if only one does.
    writers: Vec<Option<usize>>,
    in_registers: FxHashMap<u32, Vec<&'a SourceVariable>>,
    pub in_memory: FxHashMap<&'a str, &'a SourceVariable>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Constant(i64),
    /// `is_widened` says that the index is a conversion from 32 bits, across which the compiler moves no constant.
    Scaled {
        index: u32,
        stride: i64,
        is_widened: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Base {
    Symbol(Symbol),
    Register(u32),
}

pub enum Step<'a> {
    Member(&'a str),
    Index(Input, Length),
}

pub struct Path<'a> {
    pub root: &'a SourceVariable,
    pub steps: Vec<Step<'a>>,
    /// The register of the last pointer on the way, and the size of what that points to.
    pub pointer: Option<(u32, u32)>,
    /// Of what the address points to.
    pub ty: &'a CType,
}

impl<'a> Paths<'a> {
    pub fn new(module: &'a Module, index: u32, variables: &'a [SourceVariable], types: &'a [Field]) -> Option<Self> {
        let function = &module.functions[index as usize];
        let body = function.body.as_ref()?;
        let mut writers = vec![None; body.registers.len()];
        let mut is_written = vec![false; body.registers.len()];
        for (at, instruction) in body.instructions.iter().enumerate() {
            for register in instruction.destinations().flatten().map(|register| register as usize) {
                writers[register] = (!std::mem::replace(&mut is_written[register], true)).then_some(at);
            }
        }
        let (mut in_registers, mut in_memory) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
        for variable in variables.iter().filter(|variable| variable.scope.is_none_or(|scope| scope.0 == index)) {
            for (_, place) in &variable.places {
                match place {
                    Place::Register(register) => in_registers.entry(*register).or_default().push(variable),
                    Place::Memory(symbol) => _ = in_memory.insert(symbol.as_str(), variable),
                }
            }
        }
        Some(Self { module, function, body, types, writers, in_registers, in_memory })
    }

    pub fn type_of(&self, variable: &SourceVariable) -> &'a CType {
        &self.types[variable.ty as usize].ty
    }

    /// It has a source operand. Inline assembly that lacks one gets here unchecked.
    pub fn writer(&self, register: u32) -> Option<(usize, &'a Instruction)> {
        self.writers[register as usize]
            .map(|at| (at, &self.body.instructions[at]))
            .filter(|it| it.1.predicate.is_none() && it.1.operands.len() > 1)
    }

    pub fn variable(&self, symbol: Symbol) -> Option<&'a SourceVariable> {
        self.in_memory.get(self.module.variable(self.body, symbol)?.name.as_str()).copied()
    }

    /// A cast leaves several variables in one register.
    fn pointers_in(&self, register: u32) -> impl Iterator<Item = &'a SourceVariable> {
        let variables = self.in_registers.get(&register).into_iter().flatten().copied();
        variables.filter(|variable| matches!(self.type_of(variable), CType::Pointer { .. }))
    }

    fn holds_pointer(&self, register: u32) -> bool {
        self.pointers_in(register).next().is_some()
    }

    /// Whether the variables in a register are all of type `int`. `None` if it holds none.
    pub fn holds_int(&self, register: u32) -> Option<bool> {
        Some(self.in_registers.get(&register)?.iter().all(|it| matches!(self.type_of(it), CType::Number(DType::I32))))
    }

    /// The register that an argument was copied from.
    pub fn before_copy(&self, register: u32) -> u32 {
        match self.writer(register).map(|(_, writer)| (writer.opcode.as_str(), &writer.operands[..])) {
            Some(("mov", [_, Operand::Register(source)])) if !self.holds_pointer(register) => *source,
            _ => register,
        }
    }

    /// What a value was copied from, such as `threadIdx.x`, which is read afresh at each use.
    pub fn before_moves(&self, mut operand: Operand) -> Operand {
        for _ in 0..FURTHEST {
            let Operand::Register(register) = operand else { break };
            let Some((_, copy)) = self.writer(register).filter(|(_, writer)| writer.opcode == "mov") else { break };
            operand = copy.operands[1].clone();
        }
        operand
    }

    fn holds_symbol(&self, operand: &Operand) -> bool {
        let writer = if let Operand::Register(register) = operand { self.writer(*register) } else { None };
        writer.is_some_and(|(_, writer)| writer.opcode == "mov" && matches!(writer.operands[1], Operand::Symbol(..)))
    }

    fn term(&self, operand: &Operand) -> Option<Term> {
        let register = match *operand {
            Operand::Integer(constant) => return Some(Term::Constant(constant)),
            Operand::Register(register) => register,
            _ => return None,
        };
        let is_widened = |index: u32| self.writer(index).is_some_and(|(_, writer)| writer.opcode == "cvt");
        let (_, writer) = self.writer(register)?;
        let (index, stride) = match (writer.opcode.as_str(), &writer.operands[..]) {
            ("shl", [_, Operand::Register(index), Operand::Integer(bits @ 0..32)]) => (*index, 1 << bits),
            ("mul", [_, Operand::Register(index), Operand::Integer(stride)]) => (*index, *stride),
            ("cvt", _) => (register, 1),
            _ => return None,
        };
        Some(Term::Scaled { index, stride, is_widened: is_widened(index) })
    }

    /// An address as a base and the terms that are added to it, in their order.
    pub fn terms(&self, address: &Operand) -> Option<(Base, VecDeque<Term>)> {
        let (mut terms, mut operand) = (VecDeque::new(), address);
        for _ in 0..FURTHEST {
            let (inner, term) = match operand {
                Operand::Address(base, offset) => (&**base, Term::Constant(*offset)),
                Operand::Symbol(symbol, offset) => {
                    (*offset != 0).then(|| terms.push_front(Term::Constant(*offset)));
                    return Some((Base::Symbol(*symbol), terms));
                }
                Operand::Register(register) => {
                    let writer = self.writer(*register).filter(|_| !self.holds_pointer(*register));
                    match writer.map(|(_, writer)| (writer.opcode.as_str(), &writer.operands[..])) {
                        Some(("cvta", [_, inner]) | ("mov", [_, inner @ Operand::Symbol(..)])) => {
                            (inner, Term::Constant(0))
                        }
                        // nvcc starts from a shared variable's address in 32 bits.
                        Some(("cvt", [_, inner])) if self.holds_symbol(inner) => (inner, Term::Constant(0)),
                        Some(("add", [_, inner, offset])) => (inner, self.term(offset)?),
                        _ => return Some((Base::Register(*register), terms)),
                    }
                }
                _ => return None,
            };
            if term != Term::Constant(0) {
                terms.push_front(term);
            }
            operand = inner;
        }
        None
    }

    pub fn of(&self, address: &Operand) -> Option<Path<'a>> {
        self.through_loads(address, 4)
    }

    /// `loads` is how many more pointers may come from memory.
    fn through_loads(&self, address: &Operand, loads: u32) -> Option<Path<'a>> {
        let (base, terms) = self.terms(address)?;
        let whole = |root| Path { root, steps: Vec::new(), pointer: None, ty: self.type_of(root) };
        let register = match base {
            Base::Symbol(symbol) => return whole(self.variable(symbol)?).descend(terms),
            Base::Register(register) => register,
        };
        let follow = |mut path: Path<'a>| {
            let is_reference = path.root.name == "this" || self.types[path.root.ty as usize].type_name.ends_with('&');
            let mut terms = terms.clone();
            path.follow_pointer(register, is_reference && path.steps.is_empty(), &mut terms)?;
            path.descend(terms)
        };
        if self.holds_pointer(register) {
            return self.pointers_in(register).map(whole).filter_map(follow).max_by_key(|path| path.steps.len());
        }
        let (_, load) = self.writer(register).filter(|(_, load)| load.opcode == "ld" && loads > 0)?;
        follow(self.through_loads(load.operands.get(1)?, loads - 1)?)
    }
}

impl Path<'_> {
    /// Goes down its type, a term at a time.
    fn descend(mut self, mut terms: VecDeque<Term>) -> Option<Self> {
        let has_firm_constants = terms.iter().all(|term| !matches!(term, Term::Scaled { is_widened: false, .. }));
        loop {
            match self.ty {
                CType::Array { of, length } => {
                    let index = take_index(&mut terms, of.size())?;
                    // A variable's first subscript is tested with its address, and `v[1]` may end a longer struct.
                    let is_whole = self.steps.is_empty() && self.pointer.is_none();
                    let is_checked =
                        !is_whole && *length > 1 && (has_firm_constants || matches!(index, Input::Register(_)));
                    self.steps.push(Step::Index(
                        index,
                        if is_checked { Length::Declared(*length) } else { Length::Unchecked },
                    ));
                    self.ty = of;
                }
                CType::Struct { fields, .. } if !terms.is_empty() => {
                    let offset = take_constant(&mut terms).unwrap_or(0);
                    let holds =
                        |field: &&Field| (0..field.ty.size().into()).contains(&(offset - i64::from(field.offset)));
                    let field = fields.iter().find(holds)?;
                    put_back(&mut terms, offset - i64::from(field.offset));
                    self.steps.push(Step::Member(&field.name));
                    self.ty = &field.ty;
                }
                _ => return terms.is_empty().then_some(self),
            }
        }
    }

    fn follow_pointer(&mut self, register: u32, is_reference: bool, terms: &mut VecDeque<Term>) -> Option<()> {
        let CType::Pointer { to, .. } = self.ty else { return None };
        let is_row = self.pointer.is_some() && self.root.is_parameter && matches!(self.steps[..], [Step::Index(..)]);
        // What led to the pointer was tested when that was loaded.
        for step in &mut self.steps {
            if let Step::Index(_, length) = step {
                *length = Length::Unchecked;
            }
        }
        if !is_reference {
            let length = if is_row { Length::OfRow { item_bytes: to.size() } } else { Length::Unchecked };
            self.steps.push(Step::Index(take_index(terms, to.size())?, length));
        }
        (self.pointer, self.ty) = (Some((register, to.size())), to);
        Some(())
    }
}

fn take_constant(terms: &mut VecDeque<Term>) -> Option<i64> {
    let Term::Constant(constant) = *terms.front()? else { return None };
    terms.pop_front();
    Some(constant)
}

fn put_back(terms: &mut VecDeque<Term>, rest: i64) {
    if rest != 0 {
        terms.push_front(Term::Constant(rest));
    }
}

/// The subscript for items of this size. The compiler leaves out one that is 0.
fn take_index(terms: &mut VecDeque<Term>, item_bytes: u32) -> Option<Input> {
    let size = Some(i64::from(item_bytes)).filter(|size| *size > 0)?;
    if let Some(&Term::Scaled { index, stride, .. }) = terms.front()
        && stride == size
    {
        terms.pop_front();
        return Some(Input::Register(index));
    }
    let constant = take_constant(terms).unwrap_or(0);
    put_back(terms, constant.rem_euclid(size));
    Some(Input::Integer(constant.div_euclid(size)))
}
