//! What the interpreter shows to those who watch it.

use super::state::{Arrival, Block, Frame, Group, position};
use super::{Findings, Request, WarpRequest};
use crate::base::{ErrorKind, Fault, Severity, SourceLine, Space, Witness};
use crate::device::{Checks, Launch, Span};
use crate::emulator::code::{Exchange, Instruction, Kernel, Pc, Queue, Scope};
use crate::emulator::lanes::{Lanes, Row, Slot, Threads, WARP, each, has};
use crate::emulator::memory::Memory;
use crate::ptx::unoptimised::Inspection;
use std::rc::Rc;
use std::sync::Arc;

/// A report shows no more of the calls that led to its line.
const MOST_CALLS: usize = 8;

/// Each hook runs before what it announces takes effect. Without checks, the only requests shown write global memory.
pub trait Observer {
    fn block_starts(&mut self, block: &Block);

    /// False if the request needs a closer look, one warp at a time.
    fn admits(&mut self, scene: &Scene, request: &Request) -> bool;

    /// Returns the lanes that must not make this request. The interpreter ends them.
    fn screen(&mut self, scene: &mut Scene, request: &WarpRequest) -> Lanes;

    /// A request that is aligned and lies within one mapping.
    fn request(&mut self, scene: &mut Scene, request: &Request);

    fn wants_probes(&self) -> bool;

    /// Threads use what they have loaded with such a request, and have not synchronised since.
    fn probe(&mut self, scene: &mut Scene, request: &Request);

    fn inspect(&mut self, _scene: &mut Scene, _inspection: &Inspection, _threads: &Threads) {}

    /// Any instruction of a warp that is [traced](Block::traced), with the lanes that its guard lets through.
    fn instruction(&mut self, scene: &mut Scene, warp: usize, lanes: Lanes);

    /// The same for the whole group, with the threads that its guard lets through.
    fn group_instruction(&mut self, scene: &mut Scene, active: Option<&Threads>) {
        for warp in each(scene.block.traced & scene.group.threads.warps()) {
            self.instruction(scene, warp, active.map_or(0, |active| active.lanes(warp)));
        }
    }

    /// The warps that are traced from a block's start.
    fn traces(&self, _: &Block) -> Lanes {
        0
    }

    /// `printf` reads an argument or a character for `thread`.
    fn prints(&mut self, scene: &mut Scene, thread: usize, space: Space, span: Span);

    /// In each of these warps, none of them traced, all 32 lanes are at an exchange whose mask names them all.
    fn warps_meet(&mut self, scene: &mut Scene, warps: Lanes);

    /// Any other exchange.
    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting);

    fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]);

    fn fence(&mut self, scene: &mut Scene, threads: &Threads, scope: Scope);

    /// The last thread of a block that has peers has exited.
    fn leaves_cluster(&mut self, _scene: &mut Scene) {}

    fn proxy_fence(&mut self, _scene: &mut Scene, _threads: &Threads) {}

    /// The blocks in these seats have exchanged their shared memory, for one's access to the other's or after it.
    fn swaps_shared(&mut self, _seats: [usize; 2]) {}

    fn commit(&mut self, scene: &mut Scene, threads: &Threads, queue: Queue);

    /// Threads wait for all but their `pending` latest groups.
    fn awaits(&mut self, scene: &mut Scene, threads: &Threads, queue: Queue, pending: u32);
}

/// Lanes of one warp at one instruction.
#[derive(Clone)]
pub struct Party {
    pub frame: Rc<Frame>,
    pub pc: Pc,
    pub lanes: Lanes,
}

/// Lanes of one warp at an exchange.
pub struct Meeting<'a> {
    pub kind: Exchange,
    pub warp: usize,
    /// More than one if the lanes stand at different instructions.
    pub parties: &'a [Party],
    pub lanes: Lanes,
    pub masks: &'a Row,
    /// For a shuffle, the lane that each lane reads.
    pub sources: Option<&'a Row>,
}

/// Global memory. Its mappings can change only while no other core runs blocks.
pub enum MemoryHandle<'a> {
    Shared(&'a Memory),
    Exclusive(&'a mut Memory),
}

impl MemoryHandle<'_> {
    #[inline(always)]
    pub fn reborrow(&mut self) -> MemoryHandle<'_> {
        match self {
            Self::Shared(memory) => MemoryHandle::Shared(memory),
            Self::Exclusive(memory) => MemoryHandle::Exclusive(memory),
        }
    }
}

impl std::ops::Deref for MemoryHandle<'_> {
    type Target = Memory;

    #[inline(always)]
    fn deref(&self) -> &Memory {
        match self {
            Self::Shared(memory) => memory,
            Self::Exclusive(memory) => memory,
        }
    }
}

/// A launch, as one of its blocks sees it.
pub struct Scene<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    pub memory: MemoryHandle<'a>,
    pub findings: &'a mut Findings,
    pub block: &'a mut Block,
    /// The threads that run.
    pub group: Group,
}

/// A thread at an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub block: u64,
    /// Its number within the block.
    pub thread: usize,
    pub pc: Pc,
}

impl Actor {
    /// The `block` of an actor of which only the instruction is known.
    pub const EARLIER_BLOCK: u64 = u32::MAX as u64;
}

impl<'a> Scene<'a> {
    #[inline(always)]
    pub fn instruction(&self) -> &'a Instruction {
        &self.kernel.code[self.group.pc as usize]
    }

    #[inline(always)]
    pub fn row(&self, slot: Slot, warp: usize) -> Row {
        self.row_in(&self.group.frame, slot, warp)
    }

    #[inline(always)]
    pub fn row_in(&self, frame: &Frame, slot: Slot, warp: usize) -> Row {
        self.block.registers.row(slot.register(frame.rows.start), warp)
    }

    /// A thread of this block at the running instruction.
    pub fn actor(&self, thread: usize) -> Actor {
        Actor { block: self.block.number, thread, pc: self.group.pc }
    }

    pub fn witness(&self, actor: Actor) -> Witness {
        let line_at = |pc: Pc| self.kernel.code[pc as usize].line.clone();
        let has_it = |group: &&Group| {
            (actor.block, actor.pc) == (self.block.number, group.pc)
                && has(group.threads.lanes(actor.thread / WARP), actor.thread % WARP)
        };
        let group = self.block.groups.iter().chain([&self.group]).find(has_it);
        let frame = &group.unwrap_or(&self.group).frame;
        let calls = std::iter::successors(frame.caller.as_ref(), |(frame, _)| frame.caller.as_ref());
        // A library's function has no line of the user's, but the call that led there has. The calls of a thread that
        // has moved on are known no further.
        let lines = line_at(actor.pc).into_iter().chain(calls.filter_map(|(_, resume)| line_at(resume - 1)));
        let lines: Vec<_> = lines.take(if group.is_some() { MOST_CALLS } else { 1 }).collect();
        let places: Vec<_> = lines.iter().flat_map(SourceLine::chain).take(MOST_CALLS).collect();
        let link = |caller: Option<SourceLine>, line: &&SourceLine| {
            Some(SourceLine { called_from: caller.map(Arc::new), ..(*line).clone() })
        };
        Witness {
            thread: position(actor.thread as u64, self.launch.block),
            block: position(actor.block, self.launch.grid),
            is_anonymous: actor.block == Actor::EARLIER_BLOCK,
            line: places.iter().rev().fold(None, link),
            action: self.kernel.code[actor.pc as usize].memory().map(|op| op.kind),
        }
    }

    /// A fault of `thread` at the running instruction.
    pub fn fault(&self, kind: ErrorKind, thread: usize) -> Fault {
        Fault { witness: Some(self.witness(self.actor(thread))), ..self.findings.fault(kind) }
    }

    /// Reports the fault that `describe` makes, unless this instruction has had one of its kind.
    pub fn report(&mut self, kind: ErrorKind, thread: usize, describe: impl FnOnce(&Self, Fault) -> Fault) {
        if self.findings.is_new(kind, [self.group.pc; 2]) {
            self.findings.report(describe(self, self.fault(kind, thread)));
        }
    }

    /// As [`Self::report`], for a warning. Only code that the user can change gets one.
    pub fn warn(&mut self, kind: ErrorKind, thread: usize, describe: impl FnOnce(&Self, Fault) -> Fault) {
        if self.may_warn_of([self.group.pc; 2]) && self.findings.is_new_warning(kind, [self.group.pc; 2]) {
            self.findings.report(describe(self, Fault { severity: Severity::Warning, ..self.fault(kind, thread) }));
        }
    }

    /// Whether one of these instructions is the user's own.
    pub fn may_warn_of(&self, places: [Pc; 2]) -> bool {
        !matches!(self.launch.checks, Checks::Builtin | Checks::BuiltinCopy)
            && places.iter().any(|&pc| !self.kernel.code[pc as usize].in_library)
    }

    /// Reports threads that wait for ever, unless that follows from a fault which has ended others.
    pub fn report_deadlock(&mut self, stuck: Actor, other: Option<Actor>, detail: String) {
        if !std::mem::replace(&mut self.findings.threads_ended, true) && !self.findings.is_rehearsing {
            let (witness, other) = (Some(self.witness(stuck)), other.map(|other| self.witness(other)));
            self.findings.report(Fault { witness, other, detail, ..self.findings.fault(ErrorKind::Barrier) });
            self.findings.outcome.fatal |= self.launch.checks == Checks::Off;
        }
    }
}
