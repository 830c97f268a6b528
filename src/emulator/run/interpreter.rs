//! One warp's turn: its groups of lanes run, part at branches and meet again.

use super::services::Services;
use super::state::{Frame, Group, State};
use super::{MULTIPROCESSORS, Observer, Scene, Turn};
use crate::base::{ErrorKind, Fault};
use crate::device::Checks;
use crate::emulator::code::{Call, Instruction, Op, Pc, Special};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Lanes, Row, WARP, first, halves, join, lanes_where};
use std::rc::Rc;

/// Backward jumps and calls that a warp may make before the other warps get a turn.
const JUMPS_PER_WARP_TURN: u64 = 1 << 15;

/// Limits on each thread's stack.
const CALL_DEPTH: u32 = 4096;
pub const STACK_BYTES: u32 = 512 << 10;
const STACK_ROWS: usize = 1 << 20;

/// Tells a loop that waits for another thread from one that works.
#[derive(Default)]
pub struct SpinDetector {
    /// A digest of the addresses that this pass of the loop has polled and left unchanged.
    polled: u64,
    polled_before: u64,
}

impl SpinDetector {
    pub fn poll(&mut self, address: u64) {
        self.polled = self.polled.rotate_left(7) ^ address.wrapping_add(1);
    }

    /// Ends a pass of a loop. True if it polled what the pass before it did.
    fn repeats(&mut self) -> bool {
        let polled = std::mem::take(&mut self.polled);
        polled != 0 && std::mem::replace(&mut self.polled_before, polled) == polled
    }
}

pub struct Interpreter<'a, 'launch> {
    pub scene: Scene<'a>,
    pub observers: &'a mut [Box<dyn Observer>],
    pub services: &'a mut Services<'launch>,
    pub spin: SpinDetector,
    turn: Turn,
    deadline: u64,
}

/// What the running group does after an instruction.
#[derive(PartialEq)]
pub enum Next {
    Instruction,
    /// It has moved, or parted, so another group may be further behind now.
    Reschedule,
}

impl<'a, 'launch> Interpreter<'a, 'launch> {
    pub fn new(scene: Scene<'a>, observers: &'a mut [Box<dyn Observer>], services: &'a mut Services<'launch>) -> Self {
        let deadline = services.jumps + JUMPS_PER_WARP_TURN;
        Self { scene, observers, services, spin: SpinDetector::default(), turn: Turn::Over, deadline }
    }

    pub(super) fn take_turn(&mut self) -> Turn {
        self.wake();
        while self.turn != Turn::Aborted {
            match self.scene.warp.take_ready() {
                Some(group) => {
                    self.scene.group = group;
                    vectorized(
                        #[inline(always)]
                        || self.run_group(),
                    );
                    self.scene.warp.park(self.scene.group.clone());
                }
                None if self.finish_exchanges() => {}
                None => break,
            }
        }
        self.turn
    }

    /// Runs the group until it waits, ends, or is no longer the one furthest behind.
    #[inline(always)]
    fn run_group(&mut self) {
        let mut meeting = self.next_meeting();
        while self.scene.group.pc < meeting {
            let instruction = self.scene.instruction();
            let mut lanes = self.scene.group.lanes;
            if let Some((predicate, negated)) = instruction.guard {
                let holds = self.scene.row(predicate).select(|word| word != 0);
                lanes &= if negated { !holds } else { holds };
            }
            if self.scene.warp.traced {
                self.observers.iter_mut().for_each(|observer| observer.instruction(&mut self.scene, lanes));
            }
            let next = match &instruction.op {
                _ if lanes == 0 => Next::Instruction,
                Op::Compute(compute, _) => {
                    compute(&mut self.scene.registers(lanes), instruction);
                    Next::Instruction
                }
                Op::Special(special) => self.special(*special, instruction, lanes),
                Op::Memory(op) => self.request(op, instruction, lanes),
                Op::Jump(target) => self.jump(*target, lanes),
                _ => self.control(instruction, lanes),
            };
            if next == Next::Instruction {
                self.scene.group.pc += 1;
            } else if self.scene.group.lanes == 0
                || self.scene.group.state != State::Ready
                || self.turn == Turn::Aborted
            {
                return;
            } else {
                meeting = self.next_meeting();
            }
        }
    }

    /// Where the running group must stop for another to join or overtake it.
    #[inline(always)]
    fn next_meeting(&self) -> Pc {
        let depth = self.scene.group.frame.depth;
        let ready = self.scene.warp.groups.iter().filter(|other| other.state == State::Ready);
        let meeting = |other: &Group| match other.frame.depth.cmp(&depth) {
            std::cmp::Ordering::Greater => 0,
            std::cmp::Ordering::Equal if Rc::ptr_eq(&other.frame, &self.scene.group.frame) => other.pc,
            _ => Pc::MAX,
        };
        ready.map(meeting).min().unwrap_or(Pc::MAX)
    }

    fn control(&mut self, instruction: &Instruction, lanes: Lanes) -> Next {
        match &instruction.op {
            Op::JumpTable(targets) => return self.jump_by_table(targets, instruction, lanes),
            Op::Call(call) => return self.call(call, instruction, lanes),
            Op::Return if let Some((frame, pc)) = self.scene.group.frame.caller.clone() => {
                self.narrow(lanes);
                (self.scene.group.frame, self.scene.group.pc) = (frame, pc);
                return Next::Reschedule;
            }
            Op::Return | Op::Exit => self.exit(lanes),
            Op::Barrier(barrier) => return self.arrive(*barrier, instruction, lanes),
            Op::Exchange(_) => return self.exchange(lanes),
            Op::Fence(scope) => {
                self.observers.iter_mut().for_each(|observer| observer.fence(&mut self.scene, lanes, *scope))
            }
            Op::Service(service) => self.serve(*service, instruction, lanes),
            Op::Texture(read) => self.read_texture(*read, instruction, lanes),
            Op::Pause => self.spin.poll(0),
            Op::Trap => self.fail(ErrorKind::DeviceFault, lanes, "the kernel trapped".into()),
            Op::Unsupported(index) => {
                let detail = self.scene.kernel.unsupported[*index].clone();
                self.scene.report(ErrorKind::Unsupported, first(lanes), |_, fault| Fault { detail, ..fault });
                self.turn = Turn::Aborted;
            }
            Op::Compute(..) | Op::Special(_) | Op::Memory(_) | Op::Jump(_) => unreachable!("the main loop runs these"),
        }
        self.go_on()
    }

    /// Moves on after an instruction that may have ended lanes, or the launch.
    #[inline(always)]
    pub fn go_on(&mut self) -> Next {
        if self.scene.group.lanes == 0 || self.turn == Turn::Aborted { Next::Reschedule } else { Next::Instruction }
    }

    #[inline(always)]
    fn special(&mut self, special: Special, instruction: &Instruction, lanes: Lanes) -> Next {
        let Scene { block, warp, group, .. } = &self.scene;
        let row = match special {
            Special::Thread(axis) => warp.thread_idx[axis],
            Special::Block(axis) => Row::splat(block.block_idx.0[axis]),
            Special::Warp => Row::splat(warp.index as u32),
            Special::Multiprocessor => Row::splat((block.number % u64::from(MULTIPROCESSORS)) as u32),
            Special::ActiveMask => Row::splat(lanes),
            Special::Frame(offset) => Row::splat(group.frame.local.start.wrapping_add(offset)),
            Special::Argument(index) => Row::splat(group.frame.arguments.get(index).copied().unwrap_or(0)),
            Special::Clock(half) => {
                // Large ticks keep a loop that waits for time to pass short.
                self.services.clock += if half == 0 { 1000 } else { 0 };
                Row::splat(halves(self.services.clock + self.services.jumps)[half])
            }
        };
        self.scene.registers(lanes).set(instruction.results[0], &row);
        Next::Instruction
    }

    /// Keeps only `lanes` in the running group. The others go on to the next instruction by themselves.
    #[inline(always)]
    pub fn narrow(&mut self, lanes: Lanes) {
        let Scene { warp, group, .. } = &mut self.scene;
        if group.lanes != lanes {
            warp.park(Group { pc: group.pc + 1, lanes: group.lanes & !lanes, ..group.clone() });
            group.lanes = lanes;
        }
    }

    #[inline(always)]
    fn jump(&mut self, target: Pc, lanes: Lanes) -> Next {
        self.narrow(lanes);
        if std::mem::replace(&mut self.scene.group.pc, target) >= target {
            self.count_jump();
        }
        Next::Reschedule
    }

    /// Makes the running group yield if it spins or its time is up, so that every thread makes progress.
    #[inline(always)]
    fn count_jump(&mut self) {
        self.services.jumps += 1;
        let reason = match self.spin.repeats() {
            true => Turn::Spinning,
            false if self.services.jumps > self.deadline => Turn::Busy,
            false => return,
        };
        self.turn = self.turn.max(reason);
        self.scene.group.state = State::Yielded;
    }

    /// Splits `lanes` by the target that each goes to, and calls `go` for each part with the group set to it.
    fn scatter(&mut self, mut lanes: Lanes, target: impl Fn(usize) -> u64, go: impl Fn(&mut Self, u64)) -> Next {
        self.narrow(lanes);
        let origin = self.scene.group.clone();
        while lanes != 0 {
            let chosen = target(first(lanes));
            let part = lanes & lanes_where(|lane| target(lane) == chosen);
            lanes &= !part;
            self.scene.group = Group { lanes: part, ..origin.clone() };
            go(self, chosen);
            if lanes != 0 {
                self.scene.warp.park(self.scene.group.clone());
            }
        }
        Next::Reschedule
    }

    fn jump_by_table(&mut self, targets: &[Pc], instruction: &Instruction, lanes: Lanes) -> Next {
        let indices = *self.scene.row(instruction.sources[0]);
        let go = |this: &mut Self, index: u64| match targets.get(index as usize) {
            Some(&target) => _ = this.jump(target, this.scene.group.lanes),
            None => this.fail(ErrorKind::DeviceFault, this.scene.group.lanes, "a jump went past its table".into()),
        };
        self.scatter(lanes, |lane| indices[lane].into(), go)
    }

    fn call(&mut self, call: &Call, instruction: &Instruction, lanes: Lanes) -> Next {
        let [low, high] = [0, 1].map(|half| *self.scene.row(instruction.sources[half]));
        self.scatter(lanes, |lane| join(low[lane], high[lane]), |this, address| this.enter(call, address))
    }

    fn enter(&mut self, call: &Call, address: u64) {
        let Group { frame: caller, pc, lanes, .. } = self.scene.group.clone();
        let Some(function) = self.scene.kernel.functions[1..].iter().find(|function| function.address == address)
        else {
            return self.fail(
                ErrorKind::DeviceFault,
                lanes,
                format!("a call went to {address:#x}, which is no function"),
            );
        };
        let frame = Frame {
            depth: caller.depth + 1,
            rows: caller.rows.end..caller.rows.end + function.rows as usize,
            local: caller.local.end..caller.local.end + function.local_bytes,
            arguments: call.arguments.iter().map(|offset| caller.local.start + offset).collect(),
            caller: Some((caller, pc + 1)),
        };
        if frame.depth > CALL_DEPTH || frame.local.end > STACK_BYTES || frame.rows.end > STACK_ROWS {
            return self.fail(
                ErrorKind::DeviceFault,
                lanes,
                format!("the stack overflowed, {} calls deep", frame.depth),
            );
        }
        self.scene.warp.make_room(&frame);
        (self.scene.group.frame, self.scene.group.pc) = (Rc::new(frame), function.entry);
        self.services.jumps += 1;
        if self.services.jumps > self.deadline {
            self.count_jump();
        }
    }

    pub fn exit(&mut self, lanes: Lanes) {
        let Scene { block, warp, group, .. } = &mut self.scene;
        group.lanes &= !lanes;
        block.alive[warp.index % WARP] &= !lanes;
        block.threads_alive -= lanes.count_ones();
        block.progress += 1;
        self.open_barriers_after_exit();
    }

    /// Ends `lanes` for a fault that has been reported. Without checks that is fatal, as it is on a GPU.
    pub fn stop(&mut self, lanes: Lanes) {
        self.scene.findings.threads_ended = true;
        self.exit(lanes);
        if self.scene.launch.checks == Checks::Off {
            self.scene.findings.outcome.fatal = true;
            self.turn = Turn::Aborted;
        }
    }

    pub fn fail(&mut self, kind: ErrorKind, lanes: Lanes, detail: String) {
        self.scene.report(kind, first(lanes), |_, fault| Fault { detail, ..fault });
        self.stop(lanes);
    }
}
