//! The state of a running block.

use super::MULTIPROCESSORS;
use super::cluster::Membership;
use super::registers::{Registers, Shape};
use super::stalls::Stalls;
use super::tensor_copies::Walk;
use crate::base::Dim3;
use crate::device::Launch;
use crate::emulator::code::{Constant, Kernel, NAMED_BARRIERS, Pc};
use crate::emulator::lanes::{Lanes, Row, Threads, WARP};
use crate::emulator::memory::GARBAGE;
use crate::emulator::memory::addresses::SHARED_START;
use rustc_hash::FxHashMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

pub const BARRIERS: usize = NAMED_BARRIERS + WARP / 4;

/// Local address 0 is left out, so that a pointer to a local variable is never null.
const LOCAL_START: u32 = 16;

/// One call of a function, shared by the threads that made it together.
///
/// Each thread has its own column of the registers, so threads in different functions can use the same ones.
pub struct Frame {
    /// With the place to return to. `None` for the kernel.
    pub caller: Option<(Rc<Frame>, Pc)>,
    /// Indexes the kernel's functions.
    pub function: usize,
    pub depth: u32,
    /// Its registers, among the block's.
    pub rows: std::ops::Range<usize>,
    /// Its local addresses.
    pub local: std::ops::Range<u32>,
    /// The local addresses of its results and arguments.
    pub arguments: smallvec::SmallVec<[u32; 6]>,
}

impl Frame {
    /// A block's registers are the kernel's constants, then scratch for any instruction's results, then the frames'.
    pub fn of_kernel(kernel: &Kernel) -> Self {
        let (function, start) = (&kernel.functions[0], kernel.constants.len() + kernel.most_results.max(2));
        let (rows, local) =
            (start..start + function.layout.rows as usize, LOCAL_START..LOCAL_START + function.local_bytes);
        Self { caller: None, function: 0, depth: 0, rows, local, arguments: Default::default() }
    }
}

/// Threads of one block that stand at the same instruction of the same call.
#[derive(Clone)]
pub struct Group {
    pub threads: Threads,
    pub frame: Rc<Frame>,
    pub pc: Pc,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Ready,
    /// Its time was up. It goes on in the next round.
    Preempted,
    /// It was found to spin. It goes on in the next round.
    Yielded,
    /// It has yielded, and goes on in this round, one warp at a time, so that few threads compete for a lock.
    Due,
    AtBarrier(usize),
    /// It waits for the other lanes of its masks.
    AtExchange,
}

/// Threads that have reached a barrier.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub threads: Threads,
    pub pc: Pc,
    pub waits: bool,
    pub aligned: bool,
    /// How many of them brought a true predicate.
    pub votes: u32,
}

#[derive(Default)]
pub struct BarrierState {
    pub arrivals: Vec<Arrival>,
    /// The threads that it waits for; 0 for all that are alive.
    pub expected: u32,
}

pub struct Block {
    /// Its place in the grid's order.
    pub number: u64,
    /// Tells it from the other blocks that are resident. A later block gets the same seat.
    pub seat: usize,
    pub registers: Registers,
    pub shared: Vec<u8>,
    /// For each local word, a row for each warp.
    pub local: Vec<Row>,
    pub threads: Threads,
    pub alive: Threads,
    /// All threads that are alive and not running.
    pub groups: Vec<Group>,
    pub barriers: [BarrierState; BARRIERS],
    /// The warps in which an observer wants to see every instruction.
    pub traced: Lanes,
    /// Rises whenever a barrier opens or a thread exits.
    pub progress: u64,
    pub cluster: Membership,
    pub(super) stalls: Stalls,
    /// By thread, its latest copy through a tensor map.
    pub(super) walks: FxHashMap<usize, Walk>,
    /// The constants that differ between blocks, each with its register.
    own_constants: Vec<(usize, Constant)>,
}

impl Block {
    pub fn new(seat: usize, kernel: &Kernel, launch: &Launch, frame: &Frame) -> Self {
        let count = launch.block.volume().clamp(1, (WARP * WARP) as u64) as usize;
        let varies =
            |constant: &Constant| matches!(constant, Constant::ByLane(_) | Constant::Warp | Constant::Thread(_));
        let are_uniform = kernel.constants.iter().map(|constant| !varies(constant));
        let (mut registers, mut own_constants) =
            (Registers::new(count.div_ceil(WARP), are_uniform, frame.rows.end), vec![]);
        for (register, constant) in kernel.constants.iter().enumerate() {
            let mut set = |word: u32| registers.set_summary(register, Shape::Uniform, Row::splat(word));
            match *constant {
                Constant::Word(word) => set(word),
                Constant::Param { offset, bytes } => {
                    let param = launch.params.iter().skip(offset as usize).take(bytes as usize);
                    set(param.rfold(0, |word, &byte| word << 8 | u32::from(byte)));
                }
                Constant::BlockSize(axis) => set(launch.block.0[axis]),
                Constant::GridSize(axis) => set(launch.grid.0[axis]),
                Constant::DynamicSharedBytes => set(launch.dynamic_smem),
                Constant::ByLane(words) => registers.set_each(register, count, |thread| words[thread % WARP]),
                Constant::Warp => registers.set_each(register, count, |thread| (thread / WARP) as u32),
                Constant::Thread(axis) => {
                    let (below, side) = (launch.block.0[..axis].iter().product::<u32>(), launch.block.0[axis]);
                    registers.set_each(register, count, |thread| thread as u32 / below % side);
                }
                Constant::ClusterSize(axis) => set(launch.cluster.0[axis]),
                Constant::Block(_) | Constant::Multiprocessor | Constant::Rank => {
                    own_constants.push((register, *constant))
                }
            }
        }
        let (threads, (shared, local, groups, barriers)) = (Threads::up_to(count), Default::default());
        let (number, traced, progress) = (0, 0, 0);
        Self {
            number,
            seat,
            registers,
            shared,
            local,
            threads,
            alive: threads,
            groups,
            barriers,
            traced,
            progress,
            cluster: Membership::default(),
            stalls: Stalls::default(),
            walks: FxHashMap::default(),
            own_constants,
        }
    }

    #[inline(always)]
    pub fn warps(&self) -> usize {
        WARP - self.threads.warps().leading_zeros() as usize
    }

    /// Nothing that an earlier block left in this seat can be seen afterwards.
    #[inline(always)]
    pub fn start(&mut self, number: u64, kernel: &Kernel, launch: &Launch, frame: &Rc<Frame>) {
        (self.number, self.alive, self.traced) = (number, self.threads, 0);
        let index = position(number, launch.grid);
        self.stalls.start_block();
        for (register, constant) in &self.own_constants {
            let word = match *constant {
                Constant::Block(axis) => index.0[axis],
                Constant::Rank => self.cluster.rank,
                _ => (number % u64::from(MULTIPROCESSORS)) as u32,
            };
            self.registers.set_summary(*register, Shape::Uniform, Row::splat(word));
        }
        self.registers.forget(frame.rows.start);
        for slot in &kernel.functions[0].layout.unset {
            self.registers.set_summary(slot.register(frame.rows.start), Shape::Uniform, Row::default());
        }
        self.shared.clear();
        self.shared.resize(SHARED_START as usize, 0);
        self.shared.resize((kernel.dynamic_shared + launch.dynamic_smem) as usize, GARBAGE);
        self.local.clear();
        if frame.local.end > LOCAL_START {
            self.make_room(frame);
        }
        self.barriers.iter_mut().for_each(|barrier| barrier.arrivals.clear());
        self.groups.clear();
        self.groups.push(Group { threads: self.threads, frame: frame.clone(), pc: 0, state: State::Ready });
    }

    pub fn make_room(&mut self, frame: &Frame) {
        self.registers.make_room(frame.rows.end);
        let rows = frame.local.end as usize / 4 * self.warps();
        if self.local.len() < rows {
            self.local.resize(rows, Row::splat(u32::from_le_bytes([GARBAGE; 4])));
        }
    }

    /// Sets a group aside, joined to any other that stands at the same place.
    #[inline(always)]
    pub fn park(&mut self, group: Group) {
        if group.threads.is_empty() {
            return;
        }
        let alike = |other: &&mut Group| {
            other.pc == group.pc && other.state == group.state && Rc::ptr_eq(&other.frame, &group.frame)
        };
        match self.groups.iter_mut().find(alike) {
            Some(other) => other.threads = other.threads.with(&group.threads),
            None => self.groups.push(group),
        }
    }

    /// Takes the ready group that is furthest behind. Running that one first is what brings threads together again.
    #[inline(always)]
    pub fn take_ready(&mut self) -> Option<Group> {
        let ready = self.groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready);
        let (index, _) = ready.min_by_key(|(_, group)| (std::cmp::Reverse(group.frame.depth), group.pc))?;
        Some(self.groups.swap_remove(index))
    }

    /// Takes the groups in a state out of those that wait.
    pub fn take_all(&mut self, state: State) -> smallvec::SmallVec<[Group; 2]> {
        self.groups.extract_if(.., |group| group.state == state).collect()
    }

    /// Hashes all that decides what the block does next, beside global memory.
    pub fn hash_state(&self, hasher: &mut impl Hasher) {
        (&self.shared, &self.local).hash(hasher);
        for group in &self.groups {
            (group.threads, group.pc, group.state).hash(hasher);
            let frames = std::iter::successors(Some(&group.frame), |frame| Some(&frame.caller.as_ref()?.0));
            for frame in frames {
                frame.caller.as_ref().map(|caller| caller.1).hash(hasher);
                for (register, (warp, lanes)) in
                    frame.rows.clone().flat_map(|register| group.threads.parts().map(move |part| (register, part)))
                {
                    let mut own = Row::default();
                    own.blend(&self.registers.row(register, warp), lanes);
                    own.hash(hasher);
                }
            }
        }
    }
}

/// The place of a thread in its block, or of a block in its grid.
#[inline(always)]
pub fn position(number: u64, size: Dim3) -> Dim3 {
    let [x, y, _] = size.0.map(u64::from);
    if number < x {
        Dim3([number as u32, 0, 0])
    } else {
        Dim3([number % x, number / x % y, number / x / y].map(|side| side as u32))
    }
}
