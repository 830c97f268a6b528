//! The state of running blocks and warps.

use crate::base::Dim3;
use crate::device::Launch;
use crate::emulator::code::{Function, Kernel, Pc};
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, WARP};
use crate::emulator::memory::GARBAGE;
use crate::emulator::memory::addresses::SHARED_START;
use std::rc::Rc;

pub const BARRIERS: usize = 16;

/// One call of a function, shared by the lanes that made it together.
///
/// Each lane has its own column of the rows, so lanes in different functions can use the same rows.
pub struct Frame {
    /// With the place to return to. `None` for the kernel.
    pub caller: Option<(Rc<Frame>, Pc)>,
    pub depth: u32,
    /// Its registers, among the warp's.
    pub rows: std::ops::Range<usize>,
    /// Its local addresses.
    pub local: std::ops::Range<u32>,
    /// The local addresses of its results and arguments.
    pub arguments: smallvec::SmallVec<[u32; 6]>,
}

/// Local address 0 is left out, so that a pointer to a local variable is never null.
const LOCAL_START: u32 = 16;

impl Frame {
    pub fn of_kernel(function: &Function) -> Self {
        let local = LOCAL_START..LOCAL_START + function.local_bytes;
        Self { caller: None, depth: 0, rows: 0..function.rows as usize, local, arguments: Default::default() }
    }
}

/// Lanes of one warp that stand at the same instruction of the same call.
#[derive(Clone)]
pub struct Group {
    pub frame: Rc<Frame>,
    pub pc: Pc,
    pub lanes: Lanes,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// It lets all others run first.
    Yielded,
    /// It waits until this barrier has opened more often than `openings`.
    AtBarrier {
        id: usize,
        openings: u64,
    },
    /// It waits for the other lanes of its mask.
    AtExchange,
}

pub struct Warp {
    /// Within its block.
    pub index: usize,
    pub registers: Vec<Row>,
    /// Laid out by [`local_offset`](crate::emulator::memory::addresses::local_offset).
    pub local: Vec<u8>,
    pub thread_idx: [Row; 3],
    /// All lanes that are alive and not running.
    pub groups: Vec<Group>,
    /// Set by an observer that wants to see every instruction.
    pub traced: bool,
}

impl Warp {
    pub fn new(index: usize, block: Dim3) -> Self {
        let thread_idx =
            [0, 1, 2].map(|axis| Row::from_fn(|lane| position((index * WARP + lane) as u64, block).0[axis]));
        Self { index, registers: vec![], local: vec![], thread_idx, groups: vec![], traced: false }
    }

    pub fn make_room(&mut self, frame: &Frame) {
        if self.registers.len() < frame.rows.end {
            self.registers.resize(frame.rows.end, Row::default());
        }
        let local = frame.local.end as usize * WARP;
        if self.local.len() < local {
            self.local.resize(local, GARBAGE);
        }
    }

    /// Sets a group aside, joined to any other that stands at the same place.
    pub fn park(&mut self, group: Group) {
        if group.lanes == 0 {
            return;
        }
        let alike = |other: &&mut Group| {
            other.pc == group.pc && other.state == group.state && Rc::ptr_eq(&other.frame, &group.frame)
        };
        match self.groups.iter_mut().find(alike) {
            Some(other) => other.lanes |= group.lanes,
            None => self.groups.push(group),
        }
    }

    /// Takes the ready group that is furthest behind. Running that one first is what brings lanes together again.
    pub fn take_ready(&mut self) -> Option<Group> {
        let ready = self.groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready);
        let (index, _) = ready.min_by_key(|(_, group)| (std::cmp::Reverse(group.frame.depth), group.pc))?;
        Some(self.groups.remove(index))
    }
}

/// Lanes that have reached a barrier.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub warp: usize,
    pub lanes: Lanes,
    pub pc: Pc,
    pub waits: bool,
    pub aligned: bool,
    /// How many of them brought a true predicate.
    pub votes: u32,
}

#[derive(Default)]
pub struct BarrierState {
    pub arrivals: Vec<Arrival>,
    pub arrived: u32,
    /// The threads that it waits for; 0 for all that are alive.
    pub expected: u32,
    pub openings: u64,
    /// The true predicates and the threads of its last opening.
    pub tally: (u32, u32),
}

#[derive(Default)]
pub struct Block {
    /// Its place in the grid's order.
    pub number: u64,
    pub block_idx: Dim3,
    /// Tells it from the other blocks that are resident. A later block gets the same seat.
    pub seat: usize,
    pub shared: Vec<u8>,
    /// By warp.
    pub alive: [Lanes; WARP],
    pub threads: u32,
    pub threads_alive: u32,
    pub barriers: [BarrierState; BARRIERS],
    /// Rises whenever a barrier opens or a thread exits.
    pub progress: u64,
}

impl Block {
    pub fn warps(&self) -> usize {
        (self.threads as usize).div_ceil(WARP)
    }

    pub fn start(&mut self, number: u64, kernel: &Kernel, launch: &Launch) {
        self.number = number;
        self.block_idx = position(number, launch.grid);
        self.threads = launch.block.volume() as u32;
        self.threads_alive = self.threads;
        for (warp, alive) in self.alive.iter_mut().enumerate() {
            let threads = self.threads_alive.saturating_sub((warp * WARP) as u32).min(WARP as u32);
            *alive = ALL_LANES.unbounded_shr(WARP as u32 - threads);
        }
        self.shared.clear();
        self.shared.resize(SHARED_START as usize, 0);
        self.shared.resize((kernel.dynamic_shared + launch.dynamic_smem) as usize, GARBAGE);
        for barrier in &mut self.barriers {
            barrier.arrivals.clear();
            barrier.arrived = 0;
        }
    }
}

/// The place of a thread in its block, or of a block in its grid.
pub fn position(number: u64, size: Dim3) -> Dim3 {
    let [x, y, _] = size.0.map(u64::from);
    Dim3([number % x, number / x % y, number / x / y].map(|side| side as u32))
}
