//! A kernel as the interpreter runs it: PTX decoded once into a few kinds of operation on rows.

use super::lanes::{Registers, Row, Slot, WARP};
use crate::base::{AccessKind, SourceLine, Space};
use crate::device::Launch;
use crate::ptx::TextureRead;
use smallvec::SmallVec;
use std::cell::LazyCell;
use std::ops::Range;

/// Indexes [`Kernel::code`].
pub type Pc = u32;

/// A kernel with every function that it can reach. Its own code comes first.
#[derive(Default)]
pub struct Kernel {
    pub code: Vec<Instruction>,
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    /// The variables that its code names.
    pub variables: Vec<Variable>,
    /// Where dynamic shared memory starts.
    pub dynamic_shared: u32,
    /// For each loop, where its code lies.
    pub loops: Vec<Range<Pc>>,
    /// The instructions that the emulator lacks, as the PTX spells them.
    pub unsupported: Vec<String>,
    pub gatherings: Vec<Gathering>,
    pub static_smem: u32,
    pub local_bytes: u32,
    /// It reads the driver's record of a cooperative launch.
    pub uses_grid_workspace: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Function {
    /// What a pointer to it holds.
    pub address: u64,
    pub entry: Pc,
    pub rows: u32,
    pub local_bytes: u32,
}

/// A row that is the same in all warps of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Word(u32),
    Row([u32; WARP]),
    /// At most four bytes of the launch's parameters.
    Param {
        offset: u32,
        bytes: u32,
    },
    BlockSize(usize),
    GridSize(usize),
    DynamicSharedBytes,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    /// In its own space; for a local one, within its function's frame.
    pub address: u64,
    /// `None` for dynamic shared memory.
    pub bytes: Option<u64>,
}

pub struct Instruction {
    pub op: Op,
    /// A predicate, and whether it is negated.
    pub guard: Option<(Slot, bool)>,
    pub sources: Box<[Slot]>,
    pub results: Box<[Slot]>,
    pub line: Option<SourceLine>,
}

pub type Compute = Box<dyn Fn(&mut Registers, &Instruction) + Send>;

pub enum Op {
    /// Anything that only reads and writes registers.
    Compute(Compute, Flow),
    Special(Special),
    /// Sources: the address in two rows, then the data. An element narrower than a word has a row to itself.
    /// An atomic has two operands for each element, and always two rows for each value.
    Memory(Box<MemoryOp>),
    Jump(Pc),
    JumpTable(Box<[Pc]>),
    /// Sources: the function's address in two rows.
    Call(Call),
    /// From a kernel, the same as `Exit`.
    Return,
    Exit,
    /// Sources: the barrier's number, the threads that it waits for (0 for all), and a predicate to reduce.
    Barrier(Barrier),
    /// Sources: the mask of lanes that take part, then up to three operands.
    Exchange(Exchange),
    Fence(Scope),
    /// Sources: the arguments, two rows each.
    Service(Service),
    /// Sources: the handle in two rows, then the coordinates.
    Texture(TextureRead),
    /// A hint that the thread waits for another.
    Pause,
    Trap,
    /// Indexes [`Kernel::unsupported`].
    Unsupported(usize),
}

/// How a computation's results depend on its sources, for those who trace values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// On all of them.
    Mix,
    /// Each result is the source in its place.
    Copy,
    /// On all of them, unless one holds this word, which settles the result alone.
    Absorb(u32),
    /// On the third source, and on the first or the second as that says.
    Select,
    /// Parts of the sources stand side by side in the result, and may be taken apart again.
    Pack,
    /// On the sources in other lanes too. Indexes [`Kernel::gatherings`].
    Warp(usize),
}

/// For a result's row and lane, each element in that word, as the source rows and lanes that the element comes from.
/// It is worked out only if someone asks.
pub type Gathering = LazyCell<Vec<[Vec<Sources>; WARP]>, Box<dyn FnOnce() -> Vec<[Vec<Sources>; WARP]> + Send>>;

pub type Sources = Vec<(usize, usize)>;

/// A value that depends on where or when a thread runs.
#[derive(Clone, Copy, Debug)]
pub enum Special {
    Thread(usize),
    Block(usize),
    Warp,
    Multiprocessor,
    ActiveMask,
    /// The low or the high word of a count that rises as the emulator works.
    Clock(usize),
    /// A local address: this far into the running function's frame.
    Frame(u32),
    /// The local address of the running function's argument; those for results come first.
    Argument(usize),
}

pub struct MemoryOp {
    pub kind: AccessKind,
    pub space: Space,
    pub offset: i64,
    /// The size of one element, of which a vector has several.
    pub element: u32,
    /// The size of the whole access.
    pub bytes: u32,
    pub strength: Strength,
    pub treatment: Treatment,
    /// What the address derives from. Empty if that is unknown.
    pub origins: SmallVec<[Origin; 2]>,
    /// For an atomic: an element's new value, from the old one and up to two operands.
    pub update: Option<Update>,
    /// An atomic whose new value does not depend on the old one.
    pub overwrites: bool,
    /// The compiler's or the emulator's own doing, such as passing an argument: no request that a user wrote.
    pub internal: bool,
}

pub type Update = Box<dyn Fn(u64, u64, u64) -> u64 + Send>;

/// How an access takes part in synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Plain,
    Volatile,
    /// An atomic, or a load or store with a memory order.
    Atomic,
    /// A compare-and-swap, which is there to validate what a plain load has read.
    Validating,
}

/// What a plain access means for the race check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    Ordinary,
    /// A load that cannot do harm, or whose claims are checked in its place.
    Excused,
    /// No access, but the use of what an earlier load has read from this place.
    Claim,
    /// A store that counts only where it changes memory, since it may put back what its thread has read.
    WriteBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The pointer at this offset of the launch's parameters.
    Param(u32),
    /// Indexes [`Kernel::variables`].
    Variable(usize),
}

pub struct Call {
    /// Where the results and then the arguments lie in the caller's frame.
    pub arguments: Box<[u32]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    /// False for `bar.arrive`.
    pub waits: bool,
    /// Whether all threads must reach this very instruction.
    pub aligned: bool,
    pub reduction: Option<Tally>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tally {
    Count,
    All,
    Any,
}

/// An operation that the lanes of a mask do together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    Sync,
    Shuffle(Shuffle),
    Ballot,
    All,
    Any,
    Uniform,
    MatchAny,
    MatchAll,
    Reduce(Reduction),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Add,
    And,
    Or,
    Xor,
    Min { signed: bool },
    Max { signed: bool },
}

/// Whom a fence orders memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Block,
    Device,
}

/// A function that the driver supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Printf,
    Assert,
    Malloc,
    Free,
}

impl Instruction {
    pub fn targets_mut(&mut self) -> &mut [Pc] {
        match &mut self.op {
            Op::Jump(target) => std::slice::from_mut(target),
            Op::JumpTable(targets) => targets,
            _ => &mut [],
        }
    }

    pub fn is_claim(&self) -> bool {
        self.memory().is_some_and(|op| op.treatment == Treatment::Claim)
    }

    pub fn memory(&self) -> Option<&MemoryOp> {
        match &self.op {
            Op::Memory(op) => Some(op),
            _ => None,
        }
    }
}

impl Constant {
    pub fn row(self, launch: &Launch) -> Row {
        Row::splat(match self {
            Self::Word(word) => word,
            Self::Row(words) => return Row(words),
            Self::Param { offset, bytes } => {
                let param = launch.params.iter().skip(offset as usize).take(bytes as usize);
                param.rfold(0, |word, &byte| word << 8 | u32::from(byte))
            }
            Self::BlockSize(axis) => launch.block.0[axis],
            Self::GridSize(axis) => launch.grid.0[axis],
            Self::DynamicSharedBytes => launch.dynamic_smem,
        })
    }
}
