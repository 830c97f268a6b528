//! A kernel as the interpreter runs it: PTX decoded once into typed operations on rows.

use super::arithmetic::{Operation, Routine, Update};
use super::lanes::{Slot, WARP};
use crate::base::{AccessKind, DType, SourceLine, Space};
use crate::ptx::TextureRead;
use crate::ptx::unoptimised::Inspection;
use smallvec::SmallVec;
use std::ops::Range;

/// Indexes [`Kernel::code`].
pub type Pc = u32;

/// The barriers that a kernel can name. One for each warpgroup follows them.
pub const NAMED_BARRIERS: usize = 16;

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
    /// How many accesses and probes its code has.
    pub accesses: usize,
    /// The most rows that one instruction writes.
    pub most_results: usize,
    pub static_smem: u32,
    pub local_bytes: u32,
    /// It reads the driver's record of a cooperative launch.
    pub uses_grid_workspace: bool,
    /// It makes addresses in the shared memory of its cluster's other blocks.
    pub reaches_peers: bool,
}

#[derive(Default)]
pub struct Function {
    /// What a pointer to it holds.
    pub address: u64,
    pub entry: Pc,
    pub local_bytes: u32,
    pub locals: Vec<Local>,
    pub layout: Layout,
}

/// A variable in the frame of an unoptimised function.
pub struct Local {
    /// Indexes [`Kernel::variables`].
    pub variable: usize,
    pub has_members: bool,
}

/// The unused bytes on each side of a [`Local`], which catch an overrun through a pointer of unknown origin.
pub const LOCAL_GAP: u32 = 8;

/// How a function's values share its rows.
#[derive(Default)]
pub struct Layout {
    pub rows: u32,
    /// Those that some path reads before it writes them. They start as zeros.
    pub unset: Vec<Slot>,
    /// For each instruction, one bit for each row that a thread which stands there may still need.
    pub live: Vec<u64>,
}

impl Function {
    #[inline(always)]
    pub fn live_at(&self, pc: Pc) -> &[u64] {
        let words = self.layout.rows.div_ceil(64) as usize;
        &self.layout.live[(pc - self.entry) as usize * words..][..words]
    }
}

/// A row that does not change while a block runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    Word(u32),
    ByLane([u32; WARP]),
    /// At most four bytes of the launch's parameters.
    Param {
        offset: u32,
        bytes: u32,
    },
    BlockSize(usize),
    GridSize(usize),
    ClusterSize(usize),
    DynamicSharedBytes,
    Thread(usize),
    Warp,
    Block(usize),
    Multiprocessor,
    /// The block's number within its cluster.
    Rank,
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
    /// Its sources and then its results before rows were shared. PTX register `r` is `2r` and `2r + 1`.
    pub names: Box<[Slot]>,
    pub site: Site,
    pub line: Option<SourceLine>,
    pub in_library: bool,
}

/// An instruction of the PTX: its function's index in the module, and its own in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub function: u32,
    pub at: usize,
}

/// An operation, with the routine that [`routine`](super::arithmetic::routine) gives for it.
pub struct Computation {
    pub operation: Operation,
    pub routine: Routine,
}

#[repr(u8)]
pub enum Op {
    /// Sources: each operand in as many rows as the routine takes.
    Compute(Computation),
    /// Each result is the source in its place.
    Copy,
    Special(Special),
    /// Sources: the address in two rows, then the data. An element narrower than a word has a row to itself.
    /// An atomic has two operands for each element, and always two rows for each value.
    Memory(Box<MemoryOp>),
    /// No access, but the use of what an earlier load has read. Sources: the address. Only observers see it.
    Probe(Box<MemoryOp>),
    /// Only observers see it. Sources: its inputs, two rows each.
    Inspect(Box<Inspection>),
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
    /// Closes a group of the thread's asynchronous accesses.
    Commit(Queue),
    /// Waits until all but so many of its latest groups have landed.
    Await(Queue, u32),
    /// Orders the thread's stores to shared memory before asynchronous reads.
    ProxyFence,
    Cluster(ClusterStep),
    Tensor(TensorStep),
    /// Sources: the address of an `mbarrier`, or none for the cluster's barrier.
    Wait(WaitNote),
    /// Sources: a number for the report, if it has one.
    Misuse(Misuse),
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

/// A value that depends on when or in which call a thread runs.
#[derive(Clone, Copy, Debug)]
pub enum Special {
    ActiveMask,
    /// The low or the high word of a count that rises as the emulator works.
    Clock(usize),
    /// A local address: this far into the running function's frame.
    Frame(u32),
    /// The local address of the running function's argument; those for results come first.
    Argument(usize),
}

pub struct MemoryOp {
    /// Its place among the kernel's accesses and probes.
    pub number: usize,
    pub kind: AccessKind,
    pub space: Space,
    pub offset: i64,
    /// The size of one element, of which a vector has several.
    pub element: u32,
    /// The size of the whole access.
    pub bytes: u32,
    pub strength: Strength,
    /// Among whom it is atomic.
    pub scope: Scope,
    /// Whether its memory order does the work of a fence after it.
    pub acquires: bool,
    /// For an asynchronous access, the queue that it joins. For a signal, the one whose accesses it announces.
    pub queue: Option<Queue>,
    /// What the address derives from. Empty if that is unknown.
    pub origins: SmallVec<[Origin; 2]>,
    /// What an atomic does. It has no results if nothing reads them.
    pub update: Option<Update>,
    /// The compiler's or the emulator's own doing, such as passing an argument: no request that a user wrote.
    pub internal: bool,
}

impl MemoryOp {
    #[inline(always)]
    pub fn is_of_mbarrier(&self) -> bool {
        self.internal
            && self.strength == Strength::Atomic
            && self.element == 8
            && matches!(self.update, None | Some(Update::Signal { .. }))
    }
}

/// How an access takes part in synchronisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Plain,
    Volatile,
    /// An atomic, or a load or store with a memory order.
    Atomic,
}

/// Asynchronous accesses that are waited for in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// `cp.async`.
    Copy,
    /// Bulk copies in a `bulk_group`.
    Bulk,
    /// Bulk copies that count their bytes at an `mbarrier`.
    Transaction,
    /// The loads of `wgmma`.
    Matrix,
}

#[derive(Clone, Copy, Debug)]
pub enum ClusterStep {
    /// Gives the address of the flag for the barrier's current phase, or for the one before.
    Flag {
        is_past: bool,
    },
    Arrive,
    /// Gives whether the thread must still wait.
    Test,
}

/// A step of a copy through a tensor map.
#[derive(Clone, Copy, Debug)]
pub enum TensorStep {
    /// Sources: the high word of the map's address, the box's address, the map's first words, and the coordinates.
    /// Results: the bytes in a box, and the word that stands for elements outside the tensor.
    Begin(Direction),
    /// Results: whether the piece is whole, its [`Piece::number`], its shared address, and its global one in two rows.
    Next,
}

impl TensorStep {
    pub const MAP_WORDS: usize = 16;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
    Reduce,
}

/// What a copy through a tensor map moves at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    End,
    /// 16 bytes.
    Whole,
    /// Where a row of the tensor ends within 16 bytes.
    Byte,
    /// Those two, outside the tensor.
    Blank,
    BlankByte,
    /// An `f32` that becomes a `tf32`.
    Rounded,
    /// Of a reduction.
    Element(DType),
}

impl Piece {
    pub fn number(self) -> u32 {
        match self {
            Self::End => 0,
            Self::Whole => 1,
            Self::Byte => 2,
            Self::Blank => 3,
            Self::BlankByte => 4,
            Self::Rounded => 5,
            Self::Element(dtype) => 6 + dtype as u32,
        }
    }
}

/// What is noted in case a wait never ends.
#[derive(Clone, Copy, Debug)]
pub enum WaitNote {
    Failed,
    /// The thread has said how many bytes a phase expects.
    Announced,
}

#[derive(Clone, Copy, Debug)]
pub enum Misuse {
    /// With the size.
    BulkSize,
    ReducedType,
    /// With the block's threads.
    PartialWarpgroup,
    /// With the place of the `wgmma` in the PTX.
    EarlyAccumulator,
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

/// Whom a fence or an atomic orders memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    /// Whether it belongs to a library, or to the compiler's own functions, which have no lines.
    pub fn is_foreign(&self) -> bool {
        self.in_library || self.line.is_none()
    }

    pub fn memory(&self) -> Option<&MemoryOp> {
        match &self.op {
            Op::Memory(op) | Op::Probe(op) => Some(op),
            _ => None,
        }
    }
}
