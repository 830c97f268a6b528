//! The part of a kernel that its addresses and branches depend on, decoded.

use super::arithmetic::Type;
use super::flow::{self, Block};
use crate::base::{Space, index_in};
use crate::ptx::guard::access::Condition;
use crate::ptx::guard::plan::Check;
use crate::ptx::{Body, Function, Instruction, Module, Operand, Symbol, space_named, type_bytes};
use smallvec::{SmallVec, smallvec};

pub struct Slice {
    pub blocks: Vec<Block>,
    /// For each block, in order.
    pub events: Vec<Vec<Event>>,
    /// For each register, its width: 1 for a predicate.
    pub bits: Vec<u32>,
    /// For each register that may differ from path to path, its index among those.
    pub slots: Vec<Option<usize>>,
    pub slot_registers: Vec<u32>,
    /// The offset and the size of each parameter that it reads.
    pub params: Vec<(u32, u32)>,
    pub variables: Vec<Declared>,
}

#[derive(PartialEq)]
pub struct Declared {
    symbol: Symbol,
    pub name: String,
    pub space: Space,
    pub align: u32,
    pub bytes: Option<u64>,
}

pub enum Event {
    Assignment(Assignment),
    Guard(Guard),
}

pub struct Assignment {
    pub target: u32,
    pub operation: Operation,
    pub ty: Type,
    pub sources: SmallVec<[Source; 4]>,
    /// It happens only if this predicate is true.
    pub condition: Option<Source>,
}

/// The operands of a [`Check`].
pub struct Guard {
    pub check: usize,
    pub base: Source,
    pub count: Option<Source>,
    /// The access is made only if none of these is zero or false.
    pub conditions: Vec<Source>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// With whether it is a negated predicate.
    Register(u32, bool),
    Integer(i64),
    /// These two index the lists in [`Slice`].
    Param(usize),
    Variable(usize, i64),
    /// Along an axis: the place of a unit within a larger one, and how many places there are.
    Index(Nesting, usize),
    Extent(Nesting, usize),
    /// Over all axes: the block's place in its cluster, and how many places there are.
    ClusterRank,
    ClusterVolume,
    Lane,
    LaneBelow(u32),
    DynamicSmem,
    Unknown,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    ThreadInBlock,
    BlockInGrid,
    BlockInCluster,
    ClusterInGrid,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// Any value of its type.
    Opaque,
    Move,
    Convert(Type),
    /// `cvta`: to a generic address, or from one.
    Window {
        space: Space,
        to_generic: bool,
    },
    /// `mapa`: the same place in another block's shared memory.
    Peer,
    Add,
    Subtract,
    Negate,
    Not,
    Absolute,
    /// A third source is added.
    Multiply(Half),
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    Bitwise(Logic),
    Minimum,
    Maximum,
    Select,
    Extract,
    Insert,
    Compare {
        relation: Relation,
        is_negated: bool,
        then: Option<Logic>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Half {
    Low,
    High,
    Both,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Logic {
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Equal,
    Less,
    Greater,
}

impl Event {
    fn sources(&self) -> Vec<Source> {
        match self {
            Self::Assignment(it) => it.sources.iter().copied().chain(it.condition).collect(),
            Self::Guard(it) => it.conditions.iter().copied().chain(it.count).chain([it.base]).collect(),
        }
    }
}

impl Slice {
    /// `None` for code that the proof cannot follow.
    pub fn of(module: &Module, kernel: &Function, body: &Body, checks: &[Check]) -> Option<Self> {
        // Writing a part of a register, as in `r.x`, would go unseen.
        let is_part = |operand: &Operand| matches!(operand, Operand::Special(_));
        if body.instructions.iter().filter_map(|it| it.operands.first()).flat_map(Operand::elements).any(is_part) {
            return None;
        }
        let width = |ty: &str| type_bytes(ty).map_or(1, |bytes| (8 * bytes).min(64));
        let slice = Self {
            blocks: flow::blocks(body)?,
            events: vec![],
            bits: body.registers.iter().map(|register| width(&register.ty)).collect(),
            slots: vec![None; body.registers.len()],
            slot_registers: vec![],
            params: vec![],
            variables: vec![],
        };
        let mut writers = vec![vec![]; body.registers.len()];
        for (position, instruction) in body.instructions.iter().enumerate() {
            instruction.destinations().flatten().for_each(|register| writers[register as usize].push(position));
        }
        Some(Decoder { module, body, param_offsets: kernel.param_offsets(), writers, slice }.run(checks))
    }
}

struct Decoder<'a> {
    module: &'a Module,
    body: &'a Body,
    param_offsets: Vec<u32>,
    /// For each register, the instructions that write it.
    writers: Vec<Vec<usize>>,
    slice: Slice,
}

impl Decoder<'_> {
    fn run(mut self, checks: &[Check]) -> Slice {
        let mut events: Vec<(usize, Event)> =
            checks.iter().enumerate().map(|(index, check)| (check.before, self.guard(index, check))).collect();
        let branches = self.slice.blocks.iter().filter_map(|block| Some((block.instructions.end, block.condition?.0)));
        // Registers, each with an instruction that reads it.
        let mut uses: Vec<(usize, u32)> = branches.map(|(end, register)| (end - 1, register)).collect();
        let mut block_at = vec![None; self.body.instructions.len()];
        for (index, block) in self.slice.blocks.iter().enumerate() {
            block_at[block.instructions.clone()].fill(Some(index));
        }
        let (mut is_needed, mut decoded) = (vec![false; self.writers.len()], 0);
        loop {
            for (position, event) in &events[decoded..] {
                let register = |it| if let Source::Register(it, _) = it { Some((*position, it)) } else { None };
                uses.extend(event.sources().into_iter().filter_map(register));
            }
            decoded = events.len();
            let Some((position, register)) = uses.pop() else { break };
            let Some(block) = block_at[position] else { continue };
            let writers = self.writers[register as usize].clone();
            if !std::mem::replace(&mut is_needed[register as usize], true) {
                events.extend(writers.iter().map(|&it| (it, Event::Assignment(self.assignment(it, register)))));
            }
            let comes_first = |writer: usize| match block_at[writer] {
                Some(other) if other != block => self.slice.blocks[other].dominates(&self.slice.blocks[block]),
                other => other.is_some() && writer < position,
            };
            let is_fixed =
                matches!(writers[..], [it] if self.body.instructions[it].predicate.is_none() && comes_first(it));
            if !is_fixed && self.slice.slots[register as usize].is_none() {
                self.slice.slots[register as usize] = Some(self.slice.slot_registers.len());
                self.slice.slot_registers.push(register);
            }
        }
        // The sort is stable, so a guard stays ahead of its instruction.
        events.sort_by_key(|(position, _)| *position);
        self.slice.events.resize_with(self.slice.blocks.len(), Vec::new);
        for (block, event) in events.into_iter().filter_map(|(position, event)| Some((block_at[position]?, event))) {
            self.slice.events[block].push(event);
        }
        self.slice
    }

    fn guard(&mut self, index: usize, Check { access, .. }: &Check) -> Event {
        let condition = |condition: &Condition| match condition {
            Condition::Predicate(register, is_negated) => Source::Register(*register, *is_negated),
            Condition::NotZero(count) => self.source(count),
            Condition::LaneBelow(lanes) => Source::LaneBelow(*lanes),
        };
        let conditions = access.conditions.iter().map(condition).collect();
        let count = access.scaled.as_ref().map(|(count, _)| self.source(count));
        Event::Guard(Guard { check: index, base: self.source(&access.base), count, conditions })
    }

    fn assignment(&mut self, position: usize, target: u32) -> Assignment {
        let (instruction, bits) = (&self.body.instructions[position], self.slice.bits[target as usize]);
        let condition = instruction.predicate.map(|(register, is_negated)| Source::Register(register, is_negated));
        let understood = match instruction.opcode.as_str() {
            "ld" => self.load(instruction, target),
            _ => operation(instruction, bits).map(|(operation, ty)| {
                (operation, ty, instruction.operands[1..].iter().map(|operand| self.source(operand)).collect())
            }),
        };
        match understood {
            Some((operation, ty, sources)) => Assignment { target, operation, ty, sources, condition },
            None => {
                let (operation, ty) = (Operation::Opaque, Type::signed(bits));
                Assignment { target, operation, ty, sources: smallvec![], condition: None }
            }
        }
    }

    /// A parameter is known, and a narrow load has a narrow range.
    fn load(&mut self, instruction: &Instruction, target: u32) -> Option<(Operation, Type, SmallVec<[Source; 4]>)> {
        let ty = instruction.modifiers.iter().find_map(|word| integer_type(word)).filter(|ty| ty.bits > 1)?;
        let lanes: Vec<_> = instruction.destinations().collect();
        let lane = lanes.iter().position(|lane| *lane == Some(target))?;
        if lanes[lane + 1..].contains(&Some(target)) || self.slice.bits[target as usize] < ty.bits {
            return None;
        }
        let bytes = ty.bits / 8;
        let offset = self.param_offset(instruction).and_then(|offset| offset.checked_add(lane as u32 * bytes));
        let source = offset.map(|offset| Source::Param(index_in(&mut self.slice.params, (offset, bytes))));
        Some((
            if source.is_some() { Operation::Convert(ty) } else { Operation::Opaque },
            ty,
            source.into_iter().collect(),
        ))
    }

    /// Where among the kernel's parameters a load reads.
    fn param_offset(&self, load: &Instruction) -> Option<u32> {
        let Operand::Address(base, offset) = load.operands.get(1).filter(|_| load.has("param"))? else { return None };
        let base = match &**base {
            Operand::Register(register) => match self.writers[*register as usize][..] {
                [writer] => Some(&self.body.instructions[writer]).filter(|it| it.opcode == "mov")?.operands.get(1)?,
                _ => return None,
            },
            base => base,
        };
        let Operand::Symbol(Symbol::Param(index), 0) = base else { return None };
        self.param_offsets[*index as usize].checked_add(u32::try_from(*offset).ok()?)
    }

    fn source(&mut self, operand: &Operand) -> Source {
        match operand {
            Operand::Register(register) => Source::Register(*register, false),
            Operand::Not(register) => Source::Register(*register, true),
            Operand::Integer(value) => Source::Integer(*value),
            Operand::Symbol(symbol, offset) => match self.module.variable(self.body, *symbol) {
                Some(it) if it.space != Space::Param && it.align.is_power_of_two() => {
                    let (name, space, align, bytes) = (it.name.clone(), it.space, it.align, it.bytes);
                    let declared = Declared { symbol: *symbol, name, space, align, bytes };
                    Source::Variable(index_in(&mut self.slice.variables, declared), *offset)
                }
                _ => Source::Unknown,
            },
            Operand::Special(name) => {
                let (name, axis) = name.split_once('.').unwrap_or((name, ""));
                match (name, ["x", "y", "z"].iter().position(|it| *it == axis)) {
                    ("tid", Some(axis)) => Source::Index(Nesting::ThreadInBlock, axis),
                    ("ntid", Some(axis)) => Source::Extent(Nesting::ThreadInBlock, axis),
                    ("ctaid", Some(axis)) => Source::Index(Nesting::BlockInGrid, axis),
                    ("nctaid", Some(axis)) => Source::Extent(Nesting::BlockInGrid, axis),
                    ("cluster_ctaid", Some(axis)) => Source::Index(Nesting::BlockInCluster, axis),
                    ("cluster_nctaid", Some(axis)) => Source::Extent(Nesting::BlockInCluster, axis),
                    ("clusterid", Some(axis)) => Source::Index(Nesting::ClusterInGrid, axis),
                    ("nclusterid", Some(axis)) => Source::Extent(Nesting::ClusterInGrid, axis),
                    ("cluster_ctarank", _) => Source::ClusterRank,
                    ("cluster_nctarank", _) => Source::ClusterVolume,
                    ("laneid", _) => Source::Lane,
                    ("dynamic_smem_size", _) => Source::DynamicSmem,
                    _ => Source::Unknown,
                }
            }
            _ => Source::Unknown,
        }
    }
}

/// A predicate counts as one bit.
fn integer_type(word: &str) -> Option<Type> {
    let (kind, bits) = if word == "pred" { ("b", "1") } else { word.split_at_checked(1)? };
    let bits = bits.parse().ok().filter(|bits| [1, 8, 16, 32, 64].contains(bits))?;
    ["b", "u", "s"].contains(&kind).then_some(Type { bits, is_signed: kind == "s" })
}

fn logic(word: &str) -> Option<Logic> {
    match word {
        "and" => Some(Logic::And),
        "or" => Some(Logic::Or),
        "xor" => Some(Logic::Xor),
        _ => None,
    }
}

/// What an instruction does to a register of so many bits. A modifier that is not listed here makes it opaque.
fn operation(instruction: &Instruction, bits: u32) -> Option<(Operation, Type)> {
    use Operation::*;
    let (last, words) = instruction.modifiers.split_last()?;
    let (mut ty, words) = (integer_type(last)?, words.iter().map(String::as_str).collect::<SmallVec<[_; 3]>>());
    let sources = instruction.operands.len().checked_sub(1)?;
    let operation = match (instruction.opcode.as_str(), &words[..], sources) {
        ("mov", [], 1) => Move,
        ("not", [], 1) => Not,
        (name @ ("and" | "or" | "xor"), [], 2) => Bitwise(logic(name)?),
        _ if ty.bits == 1 => return None,
        ("cvt", [to], 1) => Convert(std::mem::replace(&mut ty, integer_type(to)?)),
        ("cvta", [space], 1) | ("cvta", ["to", space], 1) if *space != "shared::cluster" && ty.bits == 64 => {
            Window { space: space_named(space)?, to_generic: words.len() == 1 }
        }
        ("mapa", [] | ["shared::cluster"], 2) => Peer,
        ("add", [], 2) => Add,
        ("sub", [], 2) => Subtract,
        ("neg", [], 1) => Negate,
        ("abs", [], 1) => Absolute,
        ("mul", [word], 2) | ("mad", [word], 3) => Multiply(match *word {
            "lo" => Half::Low,
            "hi" => Half::High,
            "wide" => Half::Both,
            _ => return None,
        }),
        ("div", [], 2) => Divide,
        ("rem", [], 2) => Remainder,
        ("shl", [], 2) => ShiftLeft,
        ("shr", [], 2) => ShiftRight,
        ("min", [], 2) => Minimum,
        ("max", [], 2) => Maximum,
        ("selp", [], 3) => Select,
        ("bfe", [], 3) => Extract,
        ("bfi", [], 4) => Insert,
        ("setp", [word], 2) | ("setp", [word, _], 3) => {
            ty.is_signed &= !["lo", "ls", "hi", "hs"].contains(word);
            let relation = match *word {
                "eq" | "ne" => Relation::Equal,
                "lt" | "lo" | "ge" | "hs" => Relation::Less,
                "gt" | "hi" | "le" | "ls" => Relation::Greater,
                _ => return None,
            };
            let then = if let Some(word) = words.get(1) { Some(logic(word)?) } else { None };
            Compare { relation, is_negated: ["ne", "ge", "hs", "le", "ls"].contains(word), then }
        }
        _ => return None,
    };
    let fits = match operation {
        Compare { .. } => bits == 1,
        Convert(_) => bits >= ty.bits && ty.bits > 1,
        Multiply(Half::Both) => bits == 2 * ty.bits,
        _ => bits == ty.bits,
    };
    (fits && matches!(instruction.operands[0], Operand::Register(_))).then_some((operation, ty))
}
