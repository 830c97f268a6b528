//! Follows the source's variables through one block, as a debugger would.

use super::homes::{Homes, VariableId};
use super::rerun::{Listener, Rerun};
use crate::base::{AccessKind, Result, SourceLine, Space};
use crate::device::Span;
use crate::emulator::code::Pc;
use crate::emulator::lanes::{Threads, WARP, each, join};
use crate::emulator::run::{Block, Frame, Request, Scene};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// Bytes, each of which is `None` until something writes it.
pub type Contents = Vec<Option<u8>>;

/// A line that a thread ran.
pub struct Stop {
    pub pc: Pc,
    /// How many calls deep it is.
    pub depth: u32,
    pub changes: Vec<Change>,
}

pub enum Change {
    /// These bytes of a thread's own variable.
    Variable {
        id: VariableId,
        offset: usize,
        bytes: Vec<u8>,
    },
    Memory {
        space: Space,
        address: u64,
        bytes: Vec<u8>,
        pc: Pc,
    },
}

/// A block's variables before a line.
#[derive(Default)]
pub struct Pause {
    /// Where the first thread stood. `None` if none came to that visit.
    pub pc: Option<Pc>,
    /// The most times that a thread ran the line, if none came.
    pub visits: u64,
    /// Those in scope, each with its contents in one thread after the other.
    pub locals: Vec<(VariableId, Contents)>,
    /// From address 0, when the first thread came.
    pub shared: Contents,
}

/// What an instruction is about to write.
enum Pending {
    Registers { pc: Pc, base: usize, depth: u32, threads: Threads },
    Local { thread: usize, depth: u32, id: VariableId, offset: usize, addresses: Range<usize> },
    Memory { space: Space, span: Span, pc: Pc },
}

/// The values of some threads' variables. Hooks run before an instruction, so each is read at the next.
struct Variables<'a> {
    homes: &'a Homes<'a>,
    block: u64,
    threads: Threads,
    /// By depth and variable: its contents in one thread after the other, from the first of `threads`.
    values: FxHashMap<(u32, VariableId), Contents>,
    pending: Vec<Pending>,
}

fn function_of(scene: &Scene, frame: &Frame) -> u32 {
    scene.kernel.code[scene.kernel.functions[frame.function].entry as usize].site.function
}

impl<'a> Variables<'a> {
    fn new(homes: &'a Homes<'a>, block: u64, threads: Threads) -> Self {
        Self { homes, block, threads, values: FxHashMap::default(), pending: vec![] }
    }

    fn followed(&self, threads: &Threads) -> Threads {
        threads.without(&threads.without(&self.threads))
    }

    fn of(&mut self, depth: u32, id: VariableId, thread: usize) -> &mut [Option<u8>] {
        let bytes = self.homes.variable(id).bytes as usize;
        let all = self.values.entry((depth, id)).or_insert_with(|| vec![None; bytes * self.threads.count() as usize]);
        &mut all[(thread - self.threads.first()) * bytes..][..bytes]
    }

    /// Takes in what the last instruction wrote, and then looks at the one that is to run.
    fn advance(&mut self, scene: &Scene, active: Option<&Threads>, mut on_change: impl FnMut(&dyn Fn() -> Change)) {
        for pending in std::mem::take(&mut self.pending) {
            self.settle(scene, pending, &mut on_change);
        }
        let (pc, frame) = (scene.group.pc, &*scene.group.frame);
        if frame.depth > 0 && pc == scene.kernel.functions[frame.function].entry {
            let stale: Vec<_> = self.values.keys().filter(|key| key.0 == frame.depth).copied().collect();
            for thread in self.followed(&scene.group.threads).members() {
                stale.iter().for_each(|&(depth, id)| self.of(depth, id, thread).fill(None));
            }
        }
        if let Some(threads) = active.filter(|_| !self.homes.assignments[pc as usize].is_empty()) {
            let threads = self.followed(threads);
            self.pending.push(Pending::Registers { pc, base: frame.rows.start, depth: frame.depth, threads });
        }
    }

    fn settle(&mut self, scene: &Scene, pending: Pending, on_change: &mut impl FnMut(&dyn Fn() -> Change)) {
        let mut assign = |this: &mut Self, (depth, id, thread), offset: usize, bytes: &[u8], is_phi: bool| {
            let Some(place) = this.of(depth, id, thread).get_mut(offset..) else { return };
            let is_news = || place.iter().zip(bytes).any(|(old, new)| old.is_some_and(|old| old != *new));
            if !is_phi || is_news() {
                let length = place.iter_mut().zip(bytes).map(|(old, new)| *old = Some(*new)).count();
                on_change(&|| Change::Variable { id, offset, bytes: bytes[..length].into() });
            }
        };
        match pending {
            Pending::Registers { pc, base, depth, threads } => {
                for it in &self.homes.assignments[pc as usize] {
                    for (warp, lanes) in threads.parts() {
                        let row = scene.block.registers.row(it.result.register(base), warp);
                        for lane in each(lanes) {
                            let place = (depth, it.variable, warp * WARP + lane);
                            assign(self, place, it.offset, &row[lane].to_le_bytes()[..it.bytes], it.is_phi);
                        }
                    }
                }
            }
            Pending::Local { thread, depth, id, offset, addresses } => {
                let bytes = addresses.map(|address| scene.block.read_local(thread, address, 1) as u8);
                assign(self, (depth, id, thread), offset, &bytes.collect::<smallvec::SmallVec<[u8; 16]>>(), false);
            }
            Pending::Memory { space, span, pc } => on_change(&|| {
                let mut bytes = vec![0; span.bytes as usize];
                scene.peek(0, space, span.address, &mut bytes);
                Change::Memory { space, address: span.address, bytes, pc }
            }),
        }
    }

    /// Calls `visit` with each followed thread that the request writes for.
    fn for_each_write(&mut self, scene: &Scene, request: &Request, mut visit: impl FnMut(&mut Self, usize, Span)) {
        if scene.block.number != self.block || request.op.kind == AccessKind::Load {
            return;
        }
        for (warp, lanes) in self.followed(request.threads).parts() {
            let low = request.low(warp);
            for lane in each(lanes) {
                visit(
                    self,
                    warp * WARP + lane,
                    Span { address: join(low[lane], request.high()), bytes: request.op.bytes.into() },
                );
            }
        }
    }

    /// The variable may be a caller's.
    fn store_local(&mut self, scene: &Scene, thread: usize, span: Span) {
        let mut frames = std::iter::successors(Some(&scene.group.frame), |frame| Some(&frame.caller.as_ref()?.0));
        let Some(frame) = frames.find(|frame| frame.local.contains(&(span.address as u32))) else { return };
        let within = span.address as u32 - frame.local.start;
        let homes = self.homes.in_frames.get(&function_of(scene, frame)).into_iter().flatten();
        for (id, place) in homes.filter(|(_, place)| place.contains(&within)) {
            let (offset, addresses) = ((within - place.start) as usize, span.address as usize..span.end() as usize);
            self.pending.push(Pending::Local { thread, depth: frame.depth, id: *id, offset, addresses });
        }
    }
}

pub(super) fn is_same_line(a: Option<&SourceLine>, b: Option<&SourceLine>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a.line == b.line && a.file == b.file)
}

impl Rerun<'_> {
    /// It stops once there are more than `most`.
    pub fn stops(&self, homes: &Homes, block: u64, thread: usize, most: usize) -> Result<Vec<Stop>> {
        let make = || Stepper {
            variables: Variables::new(homes, block, Threads::only(thread)),
            stops: vec![],
            ran: FxHashSet::default(),
            most,
        };
        Ok(self.listen_to_block(block, &make)?.0.stops)
    }

    /// Before each thread's visit of that number to a line, counted from 0.
    pub fn pause(&self, homes: &Homes, block: u64, line: &SourceLine, visit: u64) -> Result<Pause> {
        let count = self.launch.block.volume() as usize;
        let is_wanted = |pc: usize| homes.is_of_its_line[pc] && is_same_line(self.code.line(pc as Pc), Some(line));
        let is_wanted: Vec<bool> = (0..self.code.kernel.code.len()).map(is_wanted).collect();
        let make = || Breakpoint {
            variables: Variables::new(homes, block, Threads::up_to(count)),
            rerun: self,
            is_wanted: &is_wanted,
            visit,
            visits: vec![(0, Pc::MAX); count],
            waited_for: count,
            is_shared_written: vec![],
            pause: Pause::default(),
        };
        Ok(self.listen_to_block(block, &make)?.0.pause)
    }
}

struct Stepper<'a> {
    variables: Variables<'a>,
    stops: Vec<Stop>,
    /// The instructions of the last stop. One that runs again begins a loop's next pass.
    ran: FxHashSet<Pc>,
    most: usize,
}

impl Listener for Stepper<'_> {
    fn follows(&self, block: &Block) -> bool {
        block.number == self.variables.block
    }

    fn instruction(&mut self, scene: &Scene, active: Option<&Threads>) {
        let Self { variables, stops, ran, .. } = self;
        variables
            .advance(scene, active, |change| stops.last_mut().into_iter().for_each(|stop| stop.changes.push(change())));
        let pc = scene.group.pc;
        if !variables.homes.is_of_its_line[pc as usize] || variables.followed(&scene.group.threads).is_empty() {
            return;
        }
        let line = |pc: Pc| scene.kernel.code[pc as usize].line.as_ref();
        let depth = scene.group.frame.depth + line(pc).map_or(0, |line| line.chain().count() as u32 - 1);
        let goes_on = stops.last().is_some_and(|last| last.depth == depth && is_same_line(line(last.pc), line(pc)));
        if !(goes_on && ran.insert(pc)) {
            ran.clear();
            ran.insert(pc);
            stops.push(Stop { pc, depth, changes: vec![] });
        }
    }

    fn request(&mut self, scene: &Scene, request: &Request) {
        self.variables.for_each_write(scene, request, |variables, thread, span| match request.space {
            Space::Local => variables.store_local(scene, thread, span),
            _ if request.op.internal => {}
            space => variables.pending.push(Pending::Memory { space, span, pc: scene.group.pc }),
        });
    }

    fn is_done(&self) -> bool {
        self.stops.len() > self.most
    }
}

struct Breakpoint<'a> {
    variables: Variables<'a>,
    rerun: &'a Rerun<'a>,
    /// By instruction.
    is_wanted: &'a [bool],
    visit: u64,
    /// For each thread: how often it has come to the line, and how far it has come within it. An instruction that is
    /// no further, or in another inlined call, begins the next visit.
    visits: Vec<(u64, Pc)>,
    /// How many threads have yet to come.
    waited_for: usize,
    is_shared_written: Vec<bool>,
    pause: Pause,
}

impl Breakpoint<'_> {
    fn begin(&mut self, scene: &Scene) {
        let (pc, homes) = (scene.group.pc, self.variables.homes);
        let blank = |id| (id, vec![None; homes.variable(id).bytes as usize * self.visits.len()]);
        let is_held = |&id: &VariableId| homes.variable(id).bytes <= super::homes::MOST_LOCAL_BYTES;
        let locals = homes.in_scope(self.rerun.code, pc).into_iter().filter(is_held).map(blank).collect();
        let known = |(at, byte): (usize, &u8)| self.is_shared_written.get(at).is_some_and(|is| *is).then_some(*byte);
        let shared = scene.block.shared.iter().enumerate().map(known).collect();
        self.pause = Pause { pc: Some(pc), visits: 0, locals, shared };
    }
}

impl Listener for Breakpoint<'_> {
    fn follows(&self, block: &Block) -> bool {
        block.number == self.variables.block
    }

    fn instruction(&mut self, scene: &Scene, active: Option<&Threads>) {
        self.variables.advance(scene, active, |_| {});
        let pc = scene.group.pc;
        if !self.is_wanted[pc as usize] {
            return;
        }
        for thread in scene.group.threads.members() {
            let (visits, latest) = &mut self.visits[thread];
            let before = std::mem::replace(latest, pc);
            // Two inlined calls on one line are equal, but not the same.
            let call = |pc| self.rerun.code.line(pc)?.called_from.as_deref().map(std::ptr::from_ref);
            if before < pc && call(before) == call(pc) {
                continue;
            }
            *visits += 1;
            self.pause.visits = self.pause.visits.max(*visits);
            if *visits != self.visit + 1 {
                continue;
            }
            if self.pause.pc.is_none() {
                self.begin(scene);
            }
            self.waited_for -= 1;
            for (id, contents) in &mut self.pause.locals {
                let own = self.variables.of(scene.group.frame.depth, *id, thread);
                contents[thread * own.len()..][..own.len()].copy_from_slice(own);
            }
        }
    }

    fn request(&mut self, scene: &Scene, request: &Request) {
        let written = &mut self.is_shared_written;
        written.resize(scene.block.shared.len(), false);
        if request.space != Space::Global {
            self.variables.for_each_write(scene, request, |variables, thread, span| match request.space {
                Space::Local => variables.store_local(scene, thread, span),
                _ => written[span.address as usize..span.end() as usize].fill(true),
            });
        }
    }

    fn is_done(&self) -> bool {
        self.waited_for == 0
    }
}
