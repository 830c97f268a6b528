//! What the interpreter shows to those who watch it.

use super::state::{Arrival, Block, Group, Warp, position};
use super::{Findings, Request};
use crate::base::{ErrorKind, Fault, Space, Witness};
use crate::device::{Launch, Span};
use crate::emulator::code::{Exchange, Instruction, Kernel, Pc, Scope};
use crate::emulator::lanes::{Lanes, Registers, Row, Slot, WARP};
use crate::emulator::memory::Memory;

/// Each hook runs before what it announces takes effect.
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait Observer {
    fn block_starts(&mut self, block: &Block) {}

    /// Returns the lanes that must not make this request. The interpreter ends them.
    fn screen(&mut self, scene: &mut Scene, request: &Request) -> Lanes {
        0
    }

    /// A request that is aligned and lies within one mapping.
    fn request(&mut self, scene: &mut Scene, request: &Request) {}

    /// Lanes use what they have loaded with such a request, and have not synchronised since.
    fn claim(&mut self, scene: &mut Scene, request: &Request) {}

    /// Any instruction of a warp that is [traced](Warp::traced), with the lanes that its guard lets through.
    fn instruction(&mut self, scene: &mut Scene, lanes: Lanes) {}

    /// `printf` reads an argument or a character for `lane`.
    fn prints(&mut self, scene: &mut Scene, lane: usize, space: Space, span: Span) {}

    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {}

    fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {}

    fn fence(&mut self, scene: &mut Scene, lanes: Lanes, scope: Scope) {}
}

/// Lanes of one warp at an exchange.
pub struct Meeting<'a> {
    pub kind: Exchange,
    /// More than one if the lanes stand at different instructions.
    pub groups: &'a [Group],
    pub lanes: Lanes,
    pub masks: &'a Row,
    /// For a shuffle, the lane that each lane reads.
    pub sources: Option<&'a Row>,
}

/// A launch, as one of its warps sees it.
pub struct Scene<'a> {
    pub kernel: &'a Kernel,
    pub launch: &'a Launch,
    pub constants: &'a [Row],
    pub memory: &'a mut Memory,
    pub findings: &'a mut Findings,
    pub block: &'a mut Block,
    pub warp: &'a mut Warp,
    /// The lanes that run.
    pub group: Group,
}

/// A thread at an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub block: u64,
    pub warp: usize,
    pub lane: usize,
    pub pc: Pc,
}

impl<'a> Scene<'a> {
    #[inline(always)]
    pub fn instruction(&self) -> &'a Instruction {
        &self.kernel.code[self.group.pc as usize]
    }

    #[inline(always)]
    pub fn alive(&self) -> Lanes {
        self.block.alive[self.warp.index % WARP]
    }

    #[inline(always)]
    pub fn row(&self, slot: Slot) -> &Row {
        self.row_of(&self.group, slot)
    }

    #[inline(always)]
    pub fn row_of(&self, group: &Group, slot: Slot) -> &Row {
        slot.row(&self.warp.registers[group.frame.rows.clone()], self.constants)
    }

    /// The running function's registers, for `lanes` to write.
    #[inline(always)]
    pub fn registers(&mut self, lanes: Lanes) -> Registers<'_> {
        let alone = lanes == self.alive();
        let rows = &mut self.warp.registers[self.group.frame.rows.clone()];
        Registers { rows, constants: self.constants, lanes, alone }
    }

    /// A lane of this warp at the running instruction.
    pub fn actor(&self, lane: usize) -> Actor {
        Actor { block: self.block.number, warp: self.warp.index, lane, pc: self.group.pc }
    }

    pub fn witness(&self, actor: Actor) -> Witness {
        let line_at = |pc: Pc| self.kernel.code[pc as usize].line.clone();
        // A library's function has no line of the user's, but the call that led there has.
        let calls = std::iter::successors(self.group.frame.caller.as_ref(), |(frame, _)| frame.caller.as_ref());
        Witness {
            thread: position((actor.warp * WARP + actor.lane) as u64, self.launch.block),
            block: position(actor.block, self.launch.grid),
            line: line_at(actor.pc).or_else(|| calls.into_iter().find_map(|(_, resume)| line_at(resume - 1))),
            action: self.kernel.code[actor.pc as usize].memory().map(|op| op.kind),
        }
    }

    /// A fault of `lane` at the running instruction.
    pub fn fault(&self, kind: ErrorKind, lane: usize) -> Fault {
        Fault { witness: Some(self.witness(self.actor(lane))), ..self.findings.fault(kind) }
    }

    /// Reports the fault that `describe` makes, unless this instruction has had one of its kind.
    pub fn report(&mut self, kind: ErrorKind, lane: usize, describe: impl FnOnce(&Self, Fault) -> Fault) {
        if self.findings.is_new(kind, [self.group.pc; 2]) {
            self.findings.report(describe(self, self.fault(kind, lane)));
        }
    }
}
