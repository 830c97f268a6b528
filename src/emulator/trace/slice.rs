//! Follows a value from its last write back to what the launch was given: a dynamic backward slice.
//!
//! Going backwards through the log, it keeps the registers and bytes whose values are still to be explained. What is
//! left of global memory at the launch's start is what the value was computed from.

use super::control::Control;
use super::log::{Context, Event, Log, MOST_PAGES, PAGE_BYTES, Page, WarpMeeting};
use super::rerun::Rerun;
use crate::base::text::byte_size;
use crate::base::{AccessKind, Error, ErrorKind, Result, Space};
use crate::device::Span;
use crate::emulator::arithmetic::{Flow, Gathering, Update, gathering};
use crate::emulator::code::{Instruction, Kernel, MemoryOp, Op, Pc};
use crate::emulator::lanes::{Lanes, Slot, Threads, WARP, each};
use crate::emulator::memory::addresses::overlap;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The most words of global memory that one value may be computed from.
const MOST_WORDS: usize = 1 << 23;

#[derive(Clone, Copy)]
pub struct Write {
    pub block: u64,
    pub thread: usize,
    /// Of the user's own code.
    pub pc: Pc,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub span: Span,
    /// Of the user's own code.
    pub pc: Pc,
}

/// Where a value came from.
#[derive(Default)]
pub struct Cause {
    /// `None` if this build writes nothing there.
    pub write: Option<Write>,
    /// For atomics: each thread that updated it since any plain store, the last first.
    pub contributors: Vec<Write>,
    /// What it was computed from, the indices of loads included, by address.
    pub reads: Vec<Read>,
    /// What else was read to decide that these instructions ran, and where they stored.
    pub conditions: Vec<Read>,
    /// A place in each piece of shared or global memory that it passed through.
    pub through: Vec<(Space, u64)>,
    /// Shared memory that it was computed from, and that nothing had written.
    pub unwritten: Vec<Read>,
    /// The shuffles and other exchanges between lanes on its way.
    pub exchanges: BTreeSet<Pc>,
    /// The reads of textures, whose texels are not followed.
    pub textures: BTreeSet<Pc>,
}

impl Rerun<'_> {
    /// The launch must write `target`.
    pub fn why(&self, target: Span) -> Result<Cause> {
        let (survey, kernel) = (self.surveyed()?, &self.code.kernel);
        let control = Control::of(&kernel.code);
        let mut slices = [None, Some(&control)].map(|control| Slice::new(kernel, control, target));
        let whole = || Log::ending_at(MOST_PAGES);
        match survey.only_writer(target) {
            Some(block) => {
                let (log, blocks) = self.listen_to_block(block, &whole)?;
                self.read_backwards(log, blocks, &mut slices)?;
            }
            None if survey.are_independent => {
                let mut memory = self.before.duplicate();
                for blocks in self.all_blocks().rev().map(|block| block..block + 1) {
                    self.read_backwards(self.listen_on(&mut memory, blocks.clone(), &whole)?, blocks, &mut slices)?;
                }
            }
            None => self.read_backwards(self.listen(self.all_blocks(), &whole)?, self.all_blocks(), &mut slices)?,
        }
        let [data, mut all] = slices;
        all.global.0.retain(|word, (bytes, _)| {
            *bytes &= !data.global.0.get(word).map_or(0, |needed| needed.0);
            *bytes != 0
        });
        let (reads, conditions) = (data.global.reads(), all.global.reads());
        Ok(Cause { reads, conditions, through: data.through.into_values().collect(), ..data.cause })
    }

    fn read_backwards(&self, mut log: Log, blocks: Range<u64>, slices: &mut [Slice]) -> Result<()> {
        let refusal = |headline| Error::new(ErrorKind::OutOfMemory, headline).note("trace a smaller case");
        if log.is_cut_short() {
            let limit = byte_size((MOST_PAGES * PAGE_BYTES) as u64);
            return Err(refusal(format!("the history of the blocks behind this element is over the limit of {limit}")));
        }
        loop {
            while let Some(page) = log.pages.pop_back() {
                self.machine.check_interrupt()?;
                slices.iter_mut().for_each(|slice| slice.read(&page));
                if slices.iter().any(|slice| slice.global.0.len() > MOST_WORDS) {
                    let limit = byte_size(4 * MOST_WORDS as u64);
                    return Err(refusal(format!("this element depends on more than {limit} of memory, the limit")));
                }
            }
            let end = log.dropped;
            if end == 0 {
                return Ok(());
            }
            log = self.listen(blocks.clone(), &|| Log::ending_at(end))?;
        }
    }
}

/// By word: the bytes that are needed, and the earliest load of them so far.
#[derive(Default)]
struct NeededBytes(FxHashMap<u64, (u8, Pc)>);

/// The words of a span, each with the bytes that the span has of it.
fn words(span: Span) -> impl Iterator<Item = (u64, u8)> {
    (span.address / 4..span.end().div_ceil(4)).map(move |word| {
        let (start, end) = (span.address.max(4 * word) - 4 * word, span.end().min(4 * word + 4) - 4 * word);
        (word, (1u8 << end) - (1 << start))
    })
}

impl NeededBytes {
    fn add(&mut self, span: Span, pc: Pc) {
        for (word, bytes) in words(span) {
            let needed = self.0.entry(word).or_default();
            *needed = (needed.0 | bytes, pc);
        }
    }

    fn holds(&self, span: Span) -> bool {
        words(span).any(|(word, bytes)| self.0.get(&word).is_some_and(|needed| needed.0 & bytes != 0))
    }

    fn remove(&mut self, span: Span) {
        for (word, bytes) in words(span) {
            if let Some(needed) = self.0.get_mut(&word) {
                needed.0 &= !bytes;
                if needed.0 == 0 {
                    self.0.remove(&word);
                }
            }
        }
    }

    fn reads(&self) -> Vec<Read> {
        let mut reads = vec![];
        for (&word, &(bytes, pc)) in &self.0 {
            let read = |byte: u64, bytes| Read { span: Span { address: 4 * word + byte, bytes }, pc };
            match bytes {
                0xF => reads.push(read(0, 4)),
                _ => reads.extend(each(bytes.into()).map(|byte| read(byte as u64, 1))),
            }
        }
        reads.sort_unstable_by_key(|read| read.span.address);
        reads
    }
}

/// For each key, the threads that need it.
#[derive(Default)]
struct NeededBy(FxHashMap<usize, Threads>);

impl NeededBy {
    fn add(&mut self, key: usize, threads: &Threads) {
        if !threads.is_empty() {
            let needing = self.0.entry(key).or_default();
            *needing = needing.with(threads);
        }
    }

    /// Those of `threads` that needed it, and now need it no more.
    fn take(&mut self, key: usize, threads: &Threads) -> Option<Threads> {
        let needing = self.0.get_mut(&key)?;
        let left = needing.without(threads);
        let taken = std::mem::replace(needing, left).without(&left);
        if left.is_empty() {
            self.0.remove(&key);
        }
        (!taken.is_empty()).then_some(taken)
    }
}

#[derive(Default)]
struct BlockNeeds {
    registers: NeededBy,
    /// By byte.
    local: NeededBy,
    shared: NeededBytes,
    /// By basic block: the branch that led there.
    branches: NeededBy,
}

impl BlockNeeds {
    fn need(&mut self, base: usize, slots: &[Slot], threads: &Threads) {
        for slot in slots.iter().filter(|slot| !slot.is_constant()) {
            self.registers.add(slot.register(base), threads);
        }
    }

    fn take_result(&mut self, base: usize, slot: Slot, threads: &Threads) -> Option<Threads> {
        self.registers.take(slot.register(base), threads)
    }

    fn take_results(&mut self, base: usize, slots: &[Slot], threads: &Threads) -> Threads {
        slots
            .iter()
            .filter_map(|&slot| self.take_result(base, slot, threads))
            .fold(Threads::default(), |a, b| a.with(&b))
    }
}

/// A request in the log.
struct Logged<'a> {
    op: &'a MemoryOp,
    context: Context,
    pc: Pc,
    users_pc: Pc,
    threads: &'a Threads,
    space: Space,
    start: u64,
    offsets: &'a [u32],
}

impl Logged<'_> {
    /// One of the equal parts of a thread's access.
    fn part(&self, thread: usize, index: usize, bytes: u32) -> Span {
        let offset = self.offsets.get(thread).copied().unwrap_or(0) + index as u32 * bytes;
        Span { address: self.start + u64::from(offset), bytes: bytes.into() }
    }

    /// Calls `visit` with each local byte of a part, and those of `threads` whose part has it.
    fn for_each_local(&self, threads: &Threads, index: usize, bytes: u32, mut visit: impl FnMut(usize, &Threads)) {
        let mut each_byte = |thread, threads: &Threads| {
            let span = self.part(thread, index, bytes);
            (span.address..span.end()).for_each(|byte| visit(byte as usize, threads));
        };
        match self.offsets {
            [] => each_byte(0, threads),
            _ => threads.members().for_each(|thread| each_byte(thread, &Threads::only(thread))),
        }
    }
}

struct Slice<'a> {
    kernel: &'a Kernel,
    /// With it, branches and the addresses of stores are followed too.
    control: Option<&'a Control>,
    target: Span,
    /// Whether a plain store to the target has been met.
    has_store: bool,
    global: NeededBytes,
    /// Of the block in hand.
    needs: BlockNeeds,
    block: u64,
    other_blocks: FxHashMap<u64, BlockNeeds>,
    gatherings: FxHashMap<Pc, Gathering>,
    /// By the store.
    through: BTreeMap<Pc, (Space, u64)>,
    cause: Cause,
}

impl<'a> Slice<'a> {
    fn new(kernel: &'a Kernel, control: Option<&'a Control>, target: Span) -> Self {
        let (needs, other_blocks, gatherings, through, cause) = Default::default();
        let mut global = NeededBytes::default();
        global.add(target, 0);
        Self {
            kernel,
            control,
            target,
            has_store: false,
            global,
            needs,
            block: 0,
            other_blocks,
            gatherings,
            through,
            cause,
        }
    }

    fn read(&mut self, page: &Page) {
        for event in page.events.iter().rev() {
            match *event {
                Event::BlockStarts(block) => {
                    self.turn_to(block);
                    let unwritten = std::mem::take(&mut self.needs).shared.reads();
                    if self.cause.unwritten.is_empty() {
                        self.cause.unwritten = unwritten;
                    }
                }
                Event::Instruction { pc, context, threads } => {
                    self.turn_to(page.contexts[context].block);
                    self.instruction(pc, page.contexts[context], &page.threads[threads]);
                }
                Event::Request { pc, context, threads, space, start, offsets } => {
                    let (context, threads) = (page.contexts[context], &page.threads[threads]);
                    let (users_pc, offsets) = (context.call.unwrap_or(pc), &page.offsets[offsets][..]);
                    self.turn_to(context.block);
                    if let Some(op) = self.kernel.code[pc as usize].memory() {
                        self.swap_shared(context.shared_owner);
                        self.request(&Logged { op, context, pc, users_pc, threads, space, start, offsets });
                        self.swap_shared(context.shared_owner);
                    }
                }
                Event::Exchange { context, meeting } => {
                    self.turn_to(page.contexts[context].block);
                    self.exchange(page.contexts[context], &page.meetings[meeting]);
                }
            }
        }
    }

    fn turn_to(&mut self, block: u64) {
        if self.block != block {
            let needs = std::mem::replace(&mut self.needs, self.other_blocks.remove(&block).unwrap_or_default());
            let BlockNeeds { registers, local, shared, branches } = &needs;
            if !([registers, local, branches].iter().all(|it| it.0.is_empty()) && shared.0.is_empty()) {
                self.other_blocks.insert(self.block, needs);
            }
            self.block = block;
        }
    }

    /// Puts the needs of a peer's shared memory in the place of the block's own, or back.
    fn swap_shared(&mut self, owner: u64) {
        if owner != self.block {
            std::mem::swap(&mut self.needs.shared, &mut self.other_blocks.entry(owner).or_default().shared);
        }
    }

    /// The value depends on what these threads did at `pc`.
    fn depend_on(&mut self, pc: Pc, base: usize, threads: &Threads) {
        if let Some(control) = self.control.filter(|_| !threads.is_empty()) {
            self.needs.branches.add(control.block_of(pc), threads);
            self.needs.need(base, self.kernel.code[pc as usize].guard.map(|guard| guard.0).as_slice(), threads);
        }
    }

    fn instruction(&mut self, pc: Pc, Context { base, call, .. }: Context, threads: &Threads) {
        let (Instruction { op, sources, results, .. }, needs) = (&self.kernel.code[pc as usize], &mut self.needs);
        let mut needing = Threads::default();
        match op {
            Op::Jump(_) | Op::JumpTable(_) | Op::Return | Op::Exit => {
                let decided = self.control.map_or(&[][..], |control| control.decided_by(pc));
                needing = decided
                    .iter()
                    .filter_map(|&block| needs.branches.take(block, threads))
                    .fold(needing, |a, b| a.with(&b));
                needs.need(base, sources, &needing);
            }
            Op::Copy => {
                let taken: smallvec::SmallVec<[_; 2]> =
                    results.iter().map(|&slot| needs.take_result(base, slot, threads)).collect();
                for (source, threads) in sources.iter().zip(taken).filter_map(|(source, taken)| Some((source, taken?)))
                {
                    needs.need(base, &[*source], &threads);
                    needing = needing.with(&threads);
                }
            }
            Op::Compute(computation) if computation.operation.flow() == Flow::Warp => {
                let gathering = self.gatherings.entry(pc).or_insert_with(|| gathering(&computation.operation));
                let taken: Vec<_> = results.iter().map(|&slot| needs.take_result(base, slot, threads)).collect();
                for (lanes, threads) in gathering.iter().zip(taken).filter_map(|(lanes, taken)| Some((lanes, taken?))) {
                    for thread in threads.members() {
                        for &(row, lane) in lanes[thread % WARP].iter().flatten() {
                            needs.need(base, &sources[row..=row], &Threads::of_warp(thread / WARP, 1 << lane));
                        }
                    }
                    needing = needing.with(&threads);
                }
            }
            _ => {
                needing = needs.take_results(base, results, threads);
                if !needing.is_empty() {
                    needs.need(base, sources, if matches!(op, Op::Barrier(_)) { threads } else { &needing });
                    if let Op::Texture(_) = op {
                        self.cause.textures.insert(call.unwrap_or(pc));
                    }
                }
            }
        }
        self.depend_on(pc, base, &needing);
    }

    fn exchange(&mut self, context: Context, &WarpMeeting { warp, ref parties, ref masks, ref sources }: &WarpMeeting) {
        let (kernel, mut needing): (_, Lanes) = (self.kernel, 0);
        for &(pc, base, lanes) in parties {
            let taken =
                self.needs.take_results(base, &kernel.code[pc as usize].results, &Threads::of_warp(warp, lanes));
            self.depend_on(pc, base, &taken);
            needing |= taken.lanes(warp);
        }
        let offered =
            |lane: usize| sources.as_ref().map_or(masks[lane], |sources| 1 << (sources[lane] as usize % WARP));
        let offering = each(needing).fold(0, |lanes, lane| lanes | offered(lane));
        for &(pc, base, lanes) in parties.iter().filter(|_| needing != 0) {
            let operands = &kernel.code[pc as usize].sources[1..];
            // A shuffle's other operands are the reader's own, and choose the lane.
            let (offers, own) = operands.split_at(if sources.is_some() { 1 } else { operands.len() });
            self.needs.need(base, offers, &Threads::of_warp(warp, lanes & offering));
            self.needs.need(base, own, &Threads::of_warp(warp, lanes & needing));
            self.cause.exchanges.insert(context.call.unwrap_or(pc));
        }
    }

    fn request(&mut self, request: &Logged) {
        let (base, sources) = (request.context.base, &self.kernel.code[request.pc as usize].sources);
        let needing = match request.op.kind {
            AccessKind::Load => self.load(request),
            AccessKind::Store => self.store(request),
            AccessKind::Atomic => self.update(request),
        };
        if request.op.kind == AccessKind::Load || self.control.is_some() {
            self.needs.need(base, &sources[..2], &needing);
        }
        self.depend_on(request.pc, base, &needing);
    }

    fn bytes_of(&mut self, space: Space) -> Option<&mut NeededBytes> {
        match space {
            Space::Global => Some(&mut self.global),
            Space::Shared => Some(&mut self.needs.shared),
            _ => None,
        }
    }

    /// Each kind returns the threads whose access the value depends on.
    fn load(&mut self, request: &Logged) -> Threads {
        let (kernel, width, mut needing) = (self.kernel, request.op.element.min(4), Threads::default());
        for (index, &slot) in kernel.code[request.pc as usize].results.iter().enumerate() {
            let Some(threads) = self.needs.take_result(request.context.base, slot, request.threads) else { continue };
            if let Some(bytes) = self.bytes_of(request.space) {
                threads.members().for_each(|thread| bytes.add(request.part(thread, index, width), request.users_pc));
            } else if request.space == Space::Local {
                request.for_each_local(&threads, index, width, |byte, threads| self.needs.local.add(byte, threads));
            }
            needing = needing.with(&threads);
        }
        needing
    }

    fn store(&mut self, request: &Logged) -> Threads {
        let (kernel, width, mut needing) = (self.kernel, request.op.element.min(4), Threads::default());
        for (index, &slot) in kernel.code[request.pc as usize].sources[2..].iter().enumerate() {
            let mut threads = Threads::default();
            if request.space == Space::Local && !self.needs.local.0.is_empty() {
                request.for_each_local(request.threads, index, width, |byte, storing| {
                    threads = self.needs.local.take(byte, storing).map_or(threads, |taken| taken.with(&threads));
                });
            }
            // Of the lanes that store to one place, the last wins.
            for thread in self.candidates(request).into_iter().rev() {
                let span = request.part(thread, index, width);
                if let Some(bytes) = self.bytes_of(request.space).filter(|bytes| bytes.holds(span)) {
                    bytes.remove(span);
                    threads = threads.with(&Threads::only(thread));
                    self.note_write(request, thread, span);
                }
            }
            self.needs.need(request.context.base, &[slot], &threads);
            needing = needing.with(&threads);
        }
        needing
    }

    fn update(&mut self, request: &Logged) -> Threads {
        let (kernel, base, mut needing) = (self.kernel, request.context.base, Threads::default());
        let (Instruction { sources, results, .. }, size) = (&kernel.code[request.pc as usize], request.op.element);
        for (index, operands) in sources[2..].chunks(4).enumerate() {
            let results = results.get(2 * index..2 * index + 2).unwrap_or_default();
            let reading = self.needs.take_results(base, results, request.threads);
            for thread in request.threads.members().collect::<Vec<_>>().into_iter().rev() {
                let (span, only) = (request.part(thread, index, size), Threads::only(thread));
                let Some(bytes) = self.bytes_of(request.space) else { break };
                let (is_needed, reads) = (bytes.holds(span), only.without(&reading).is_empty());
                if request.op.update == Some(Update::Exchange) {
                    bytes.remove(span);
                }
                if reads || is_needed && request.op.update != Some(Update::Exchange) {
                    bytes.add(span, request.users_pc);
                }
                if is_needed {
                    self.needs.need(base, operands, &only);
                    self.note_write(request, thread, span);
                }
                needing = if is_needed || reads { needing.with(&only) } else { needing };
            }
        }
        needing
    }

    /// The threads of a store that may write needed bytes of global or shared memory.
    fn candidates(&mut self, request: &Logged) -> Vec<usize> {
        match self.bytes_of(request.space) {
            Some(bytes) if !bytes.0.is_empty() => request.threads.members().collect(),
            _ => vec![],
        }
    }

    fn note_write(&mut self, request: &Logged, thread: usize, span: Span) {
        if request.space != Space::Global || !overlap(span, self.target) {
            self.through.entry(request.pc).or_insert((request.space, span.address));
        } else if !self.has_store && self.control.is_none() {
            let write = Write { block: request.context.block, thread, pc: request.users_pc };
            self.cause.write.get_or_insert(write);
            self.has_store = request.op.kind == AccessKind::Store;
            self.cause.contributors.extend((!self.has_store).then_some(write));
        }
    }
}
