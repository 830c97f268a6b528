//! One round of a block: its groups of threads run, part at branches and meet again.

use super::registers::Shape;
use super::state::{Frame, Group, State};
use super::{Core, Round, Scene};
use crate::base::{ErrorKind, Fault};
use crate::device::Checks;
use crate::emulator::code::{Call, Instruction, Op, Pc, Special};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Cube, Row, Threads, WARP, halves, join, lanes_where};
use std::cell::Cell;
use std::rc::Rc;

/// Backward jumps and calls that a group may make before the others get a turn.
const JUMPS_PER_TURN: u32 = 1 << 15;

/// Limits on each thread's stack.
const CALL_DEPTH: u32 = 4096;
pub const STACK_BYTES: u32 = 512 << 10;
const STACK_ROWS: usize = 1 << 18;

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
    #[inline(always)]
    fn repeats(&mut self) -> bool {
        let polled = std::mem::take(&mut self.polled);
        polled != 0 && std::mem::replace(&mut self.polled_before, polled) == polled
    }
}

/// The threads that run an instruction.
pub struct Active {
    pub threads: Threads,
    /// Whether they are only part of their group.
    pub is_partial: bool,
    cube: Cell<Option<Cube>>,
}

impl Active {
    #[inline(always)]
    pub fn new(threads: Threads, is_partial: bool) -> Self {
        Self { threads, is_partial, cube: Cell::new(None) }
    }

    #[inline(always)]
    pub fn cube(&self) -> Cube {
        if let Some(cube) = self.cube.get() {
            return cube;
        }
        let cube = self.threads.cube();
        self.cube.set(Some(cube));
        cube
    }
}

pub struct Interpreter<'a, 'launch> {
    pub scene: Scene<'a>,
    pub core: &'a mut Core<'launch>,
    pub spin: SpinDetector,
    /// Where the running function's registers start, and those for results on their way.
    pub base: usize,
    pub scratch: usize,
    /// One bit for each row of the running function that a thread which waits may need. Empty if none waits.
    pub kept: Vec<u64>,
    round: Round,
    jumps_left: u32,
}

/// What the running group does after an instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Instruction,
    /// It has moved as a whole.
    Jumped,
    /// Its threads or the other groups have changed.
    Reschedule,
}

impl<'a, 'launch> Interpreter<'a, 'launch> {
    #[inline(always)]
    pub fn new(scene: Scene<'a>, core: &'a mut Core<'launch>) -> Self {
        let (scratch, spin, kept) =
            (scene.kernel.constants.len(), SpinDetector::default(), std::mem::take(&mut core.kept));
        Self { scene, core, spin, base: 0, scratch, kept, round: Round::Over, jumps_left: JUMPS_PER_TURN }
    }

    /// Runs until every thread has exited, waits or has yielded.
    pub(super) fn run_round(&mut self) -> Round {
        self.scene.block.stalls.start_round();
        for group in &mut self.scene.block.groups {
            match group.state {
                State::Preempted => group.state = State::Ready,
                State::Yielded => group.state = State::Due,
                _ => {}
            }
        }
        vectorized(
            #[inline(always)]
            || {
                while self.round != Round::Aborted && !self.scene.block.groups.is_empty() {
                    match self.scene.block.take_ready() {
                        Some(group) => {
                            self.scene.group = group;
                            self.run_group();
                            self.scene.block.park(self.scene.group.clone());
                        }
                        None if self.finish_exchanges() || self.resume_a_warp() => {}
                        None => break,
                    }
                }
            },
        );
        if self.round != Round::Over {
            self.count_stuck_round();
        }
        self.core.kept = std::mem::take(&mut self.kept);
        if matches!(self.round, Round::Spinning | Round::Busy) {
            self.post_whereabouts();
        }
        self.round
    }

    /// Readies the lowest warp that is due, if there is one.
    fn resume_a_warp(&mut self) -> bool {
        let block = &mut *self.scene.block;
        let due = block.take_all(State::Due);
        let Some(warp) = due.iter().map(|group| group.threads.first() / WARP).min() else { return false };
        for group in due {
            let threads = Threads::of_warp(warp, group.threads.lanes(warp));
            block.park(Group { threads: group.threads.without(&threads), ..group.clone() });
            block.park(Group { threads, state: State::Ready, ..group });
        }
        true
    }

    /// Runs the group until it waits, ends, or is no longer the one furthest behind.
    #[inline(always)]
    fn run_group(&mut self) {
        let code = &self.scene.kernel.code[..];
        while !self.scene.group.threads.is_empty() && self.scene.group.state == State::Ready && !self.is_aborted() {
            let (meeting, whole) = (self.survey(), Active::new(self.scene.group.threads, false));
            loop {
                if self.scene.group.pc >= meeting {
                    return;
                }
                let instruction = &code[self.scene.group.pc as usize];
                let (part, mut active) = (&mut None, Some(&whole));
                if let Some((predicate, negated)) = instruction.guard {
                    let (registers, predicate) = (&mut self.scene.block.registers, predicate.register(self.base));
                    match registers.uniform(predicate) {
                        Some(word) => active = active.filter(|_| (word != 0) != negated),
                        None => match registers.holding(predicate, negated, &whole.threads) {
                            threads if threads.is_empty() => active = None,
                            threads if threads == whole.threads => {}
                            threads => active = Some(part.insert(Active::new(threads, true))),
                        },
                    }
                }
                if self.scene.block.traced & whole.threads.warps() != 0 {
                    self.show_instruction(active);
                }
                let next = match active {
                    Some(active) => self.execute(instruction, active),
                    None => Next::Instruction,
                };
                match next {
                    Next::Instruction => self.scene.group.pc += 1,
                    Next::Jumped => {}
                    Next::Reschedule => break,
                }
            }
        }
    }

    #[inline(always)]
    fn execute(&mut self, instruction: &Instruction, active: &Active) -> Next {
        match &instruction.op {
            Op::Compute(computation) => self.compute(&computation.routine, instruction, active),
            Op::Copy => self.copy(instruction, active),
            Op::Memory(op) => return self.request(op, instruction, active),
            Op::Probe(op) if self.core.observer.wants_probes() => return self.request(op, instruction, active),
            Op::Probe(_) => {}
            Op::Inspect(inspection) => self.core.observer.inspect(&mut self.scene, inspection, &active.threads),
            Op::Jump(target) => return self.jump(*target, active),
            Op::Special(special) => return self.special(*special, instruction, active),
            Op::Barrier(barrier) => return self.arrive(*barrier, instruction, active),
            Op::Exchange(kind) => return self.exchange(*kind, instruction, active),
            Op::Return if let Some((frame, pc)) = self.scene.group.frame.caller.clone() => {
                self.narrow(&active.threads);
                (self.scene.group.frame, self.scene.group.pc) = (frame, pc);
                return Next::Reschedule;
            }
            Op::Return | Op::Exit => {
                self.exit(&active.threads);
                return self.go_on();
            }
            _ => return self.execute_rare(instruction, active),
        }
        Next::Instruction
    }

    #[inline(never)]
    fn execute_rare(&mut self, instruction: &Instruction, active: &Active) -> Next {
        let threads = &active.threads;
        match &instruction.op {
            Op::JumpTable(targets) => return self.jump_by_table(targets, instruction, threads),
            Op::Call(call) => return self.call(call, instruction, threads),
            Op::Fence(scope) => self.core.observer.fence(&mut self.scene, threads, *scope),
            Op::Commit(queue) => self.core.observer.commit(&mut self.scene, threads, *queue),
            Op::Await(queue, pending) => self.core.observer.awaits(&mut self.scene, threads, *queue, *pending),
            Op::ProxyFence => self.core.observer.proxy_fence(&mut self.scene, threads),
            Op::Cluster(step) => self.cluster_step(*step, instruction, active),
            Op::Tensor(step) => self.tensor_step(*step, instruction, threads),
            Op::Wait(note) => self.note_wait(*note, instruction, threads),
            Op::Misuse(misuse) => self.misuse(*misuse, instruction, threads),
            Op::Service(service) => self.serve(*service, instruction, threads),
            Op::Texture(read) => self.read_texture(*read, instruction, threads),
            Op::Pause => self.spin.poll(0),
            Op::Trap => self.fail(ErrorKind::DeviceFault, threads, "the kernel trapped".into()),
            Op::Unsupported(index) => {
                let detail = self.scene.kernel.unsupported[*index].clone();
                self.scene.report(ErrorKind::Unsupported, threads.first(), |_, fault| Fault { detail, ..fault });
                self.abort();
            }
            _ => unreachable!("the main loop runs the others"),
        }
        self.go_on()
    }

    #[cold]
    fn show_instruction(&mut self, active: Option<&Active>) {
        self.core.charge((self.scene.block.traced & self.scene.group.threads.warps()).count_ones().into());
        self.core.observer.group_instruction(&mut self.scene, active.map(|active| &active.threads));
    }

    /// Notes what the waiting groups need of the registers, and returns where the running one must stop for another to
    /// join or overtake it.
    #[inline(always)]
    fn survey(&mut self) -> Pc {
        let (frame, mut meeting) = (&self.scene.group.frame, Pc::MAX);
        let function = &self.scene.kernel.functions[frame.function];
        self.base = frame.rows.start;
        self.kept.clear();
        for other in &self.scene.block.groups {
            let (is_ready, is_beside) = (other.state == State::Ready, Rc::ptr_eq(&other.frame, frame));
            if self.kept.is_empty() {
                self.kept.extend((0..function.layout.rows.div_ceil(64)).map(|_| 0));
            }
            if is_beside {
                self.kept.iter_mut().zip(function.live_at(other.pc)).for_each(|(kept, live)| *kept |= live);
            } else if other.frame.rows.end > frame.rows.start {
                self.kept.fill(!0);
            }
            if is_ready && (is_beside || other.frame.depth > frame.depth) {
                meeting = meeting.min(if is_beside { other.pc } else { 0 });
            }
        }
        meeting
    }

    /// Moves on after an instruction that may have ended threads, or the launch.
    #[inline(always)]
    pub fn go_on(&mut self) -> Next {
        self.scene.group.pc += 1;
        Next::Reschedule
    }

    pub fn abort(&mut self) {
        self.round = Round::Aborted;
    }

    #[inline(always)]
    pub fn is_aborted(&self) -> bool {
        self.round == Round::Aborted
    }

    #[inline(always)]
    fn special(&mut self, special: Special, instruction: &Instruction, active: &Active) -> Next {
        let (frame, slot) = (&self.scene.group.frame, instruction.results[0]);
        let word = match special {
            Special::Frame(offset) => frame.local.start.wrapping_add(offset),
            Special::Argument(index) => frame.arguments.get(index).copied().unwrap_or(0),
            Special::Clock(half) => match self.read_clock(half == 0) {
                Some(time) => halves(time)[half],
                None => return Next::Reschedule,
            },
            Special::ActiveMask => {
                let target = self.target(slot, 0, active);
                for (warp, lanes) in active.threads.parts() {
                    self.scene.block.registers.rows_mut(target)[warp] = Row::splat(lanes);
                }
                self.settle(slot, target, Shape::Varying, active);
                return Next::Instruction;
            }
        };
        self.set_summary(slot, Shape::Uniform, Row::splat(word), active);
        Next::Instruction
    }

    /// Keeps only `threads` in the running group. The others go on to the next instruction by themselves.
    #[inline(always)]
    pub fn narrow(&mut self, threads: &Threads) {
        let Scene { block, group, .. } = &mut self.scene;
        block.park(Group { pc: group.pc + 1, threads: group.threads.without(threads), ..group.clone() });
        group.threads = *threads;
    }

    #[inline(always)]
    fn jump(&mut self, target: Pc, active: &Active) -> Next {
        let Scene { block, group, .. } = &mut self.scene;
        if active.is_partial && target > group.pc {
            block.park(Group { pc: target, threads: active.threads, ..group.clone() });
            group.threads = group.threads.without(&active.threads);
            return self.go_on();
        }
        if active.is_partial {
            self.narrow(&active.threads);
        }
        let yields = std::mem::replace(&mut self.scene.group.pc, target) >= target && self.count_jump();
        if yields || active.is_partial { Next::Reschedule } else { Next::Jumped }
    }

    /// Makes the running group yield if it spins or its time is up, so that every thread makes progress. True if so.
    #[inline(always)]
    fn count_jump(&mut self) -> bool {
        self.core.jumps += u64::from(self.scene.group.threads.warps().count_ones());
        self.jumps_left = self.jumps_left.saturating_sub(1);
        let (state, round) = match self.spin.repeats() {
            true => (State::Yielded, Round::Spinning),
            false if self.core.is_given_up() => (State::Preempted, Round::Aborted),
            false if self.jumps_left == 0 => (State::Preempted, Round::Busy),
            false => return false,
        };
        (self.scene.group.state, self.round, self.jumps_left) = (state, self.round.max(round), JUMPS_PER_TURN);
        true
    }

    /// Splits `threads` by the target that each has in two registers, and calls `go` with the group set to each part.
    fn scatter(&mut self, threads: &Threads, target: [usize; 2], go: impl Fn(&mut Self, u64)) -> Next {
        self.narrow(threads);
        let (origin, registers) = (self.scene.group.clone(), &self.scene.block.registers);
        let (mut left, mut parts) = (*threads, smallvec::SmallVec::<[(u64, Threads); 1]>::new());
        if let [Some(low), Some(high)] = target.map(|register| registers.uniform(register)) {
            parts.push((join(low, high), std::mem::take(&mut left)));
        }
        while !left.is_empty() {
            let rows = |warp| target.map(|register| registers.row(register, warp));
            let wanted = rows(left.first() / WARP).map(|row| row[left.first() % WARP]);
            let part = left.filter(|warp| {
                let [low, high] = rows(warp);
                lanes_where(|lane| [low[lane], high[lane]] == wanted)
            });
            parts.push((join(wanted[0], wanted[1]), part));
            left = left.without(&part);
        }
        for (index, (chosen, threads)) in parts.into_iter().enumerate() {
            if index > 0 {
                self.scene.block.park(self.scene.group.clone());
            }
            self.scene.group = Group { threads, ..origin.clone() };
            go(self, chosen);
        }
        Next::Reschedule
    }

    fn jump_by_table(&mut self, targets: &[Pc], instruction: &Instruction, threads: &Threads) -> Next {
        self.scatter(threads, [instruction.sources[0].register(self.base); 2], |this, index| {
            let threads = this.scene.group.threads;
            match targets.get(index as u32 as usize) {
                Some(&target) => _ = this.jump(target, &Active::new(threads, false)),
                None => this.fail(ErrorKind::DeviceFault, &threads, "a jump went past its table".into()),
            }
        })
    }

    fn call(&mut self, call: &Call, instruction: &Instruction, threads: &Threads) -> Next {
        let address = [0, 1].map(|half| instruction.sources[half].register(self.base));
        self.scatter(threads, address, |this, address| this.enter(call, address))
    }

    fn enter(&mut self, call: &Call, address: u64) {
        let Group { frame: caller, pc, threads, .. } = self.scene.group.clone();
        let mut functions = self.scene.kernel.functions.iter().enumerate().skip(1);
        let Some((index, function)) = functions.find(|(_, function)| function.address == address) else {
            let detail = format!("a call went to {address:#x}, which is no function");
            return self.fail(ErrorKind::DeviceFault, &threads, detail);
        };
        let frame = Frame {
            function: index,
            depth: caller.depth + 1,
            rows: caller.rows.end..caller.rows.end + function.layout.rows as usize,
            local: caller.local.end..caller.local.end + function.local_bytes,
            arguments: call.arguments.iter().map(|offset| caller.local.start + offset).collect(),
            caller: Some((caller, pc + 1)),
        };
        if frame.depth > CALL_DEPTH || frame.local.end > STACK_BYTES || frame.rows.end > STACK_ROWS {
            let detail = format!("the stack overflowed, {} calls deep", frame.depth);
            return self.fail(ErrorKind::DeviceFault, &threads, detail);
        }
        self.scene.block.make_room(&frame);
        for slot in &function.layout.unset {
            self.scene.block.registers.set_summary(self.scratch, Shape::Uniform, Row::default());
            self.merge(slot.register(frame.rows.start), self.scratch, &threads);
        }
        (self.scene.group.frame, self.scene.group.pc) = (Rc::new(frame), function.entry);
        // A call does not end a pass of a loop.
        let spin = std::mem::take(&mut self.spin);
        self.count_jump();
        self.spin = spin;
    }

    #[inline(always)]
    pub fn exit(&mut self, threads: &Threads) {
        let Scene { block, group, .. } = &mut self.scene;
        group.threads = group.threads.without(threads);
        block.alive = block.alive.without(threads);
        block.progress += 1;
        if block.barriers.iter().any(|barrier| !barrier.arrivals.is_empty()) {
            self.open_barriers_after_exit();
        }
    }

    /// Ends `threads` for a fault that has been reported. Without checks that is fatal, as it is on a GPU.
    pub fn stop(&mut self, threads: &Threads) {
        self.scene.findings.threads_ended = true;
        self.exit(threads);
        if self.scene.launch.checks == Checks::Off {
            self.scene.findings.outcome.fatal = true;
            self.abort();
        }
    }

    pub fn fail(&mut self, kind: ErrorKind, threads: &Threads, detail: String) {
        self.scene.report(kind, threads.first(), |_, fault| Fault { detail, ..fault });
        self.stop(threads);
    }
}
