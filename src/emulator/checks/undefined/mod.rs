//! Finds uses of undefined values: from memory that nothing wrote, or from a lane that took no part in a shuffle.
//!
//! Loading such a value is no fault, since compilers hoist loads. It is traced through registers, shared and local
//! memory until it decides a branch, forms an address, or leaves the block.
//!
//! The unoptimised build has named locals, which start unwritten. It leaves global memory and shuffles to the other.

mod bits;
mod taint;
mod written;

pub use written::Written;

use super::places::{self, Places};
use super::{LOOKS_AFTER_AN_ERROR, seat};
use crate::base::{Access, AccessKind, ErrorKind, Fault, Space};
use crate::device::Span;
use crate::emulator::arithmetic::{Flow, Gathering, Update, gathering};
use crate::emulator::code::{Exchange, Instruction, Kernel, MemoryOp, Op, Pc};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Lanes, Row, Slot, Threads, WARP, each, has, lanes_where};
use crate::emulator::memory::addresses::SHARED_START;
use crate::emulator::memory::{Marks, low_bits};
use crate::emulator::run::{Actor, Block, Meeting, Party, Request, Scene, WarpRequest};
use crate::ptx::unoptimised::Inspection;
use rustc_hash::FxHashMap;
use std::ops::Range;
use taint::{Cause, Flaw, Flaws, Source, Taint};

#[derive(Default)]
struct BlockState {
    /// By warp.
    taints: Vec<Taint>,
    shared_marks: Vec<u8>,
    /// Local memory counts as written but for named locals and undefined values. Empty before there are any.
    local_marks: Vec<u8>,
    /// The undefined bytes that were stored in shared and local memory, by their place in the marks.
    stored: FxHashMap<(Space, usize), Stored>,
}

/// One byte of an undefined value.
#[derive(Clone, Copy)]
struct Stored {
    flaw: Flaw,
    bits: u8,
    /// Some of that value was defined, as after the store to a bit field.
    is_partial: bool,
}

impl BlockState {
    /// The marks of a space, and where in them a thread's address lies.
    #[inline(always)]
    fn marks<'a>(&'a mut self, scene: &'a Scene, space: Space, address: u64, thread: usize) -> (Marks<'a>, usize) {
        let at = address as usize;
        match space {
            Space::Shared => (Marks::private(&mut self.shared_marks), at),
            // Threads take turns every 16 bytes, the size of the largest access, so that the marks grow with the stack.
            Space::Local => {
                (Marks::private(&mut self.local_marks), (at & !15) * scene.block.warps() * WARP + thread * 16 + at % 16)
            }
            Space::Global => scene.memory.view(address).map_or_else(Default::default, |view| (view.marks, view.at)),
            _ => Default::default(),
        }
    }

    /// Drops the undefined values that threads have stored at these local addresses.
    fn forget_stored(&mut self, scene: &Scene, addresses: Range<u32>, threads: &Threads) {
        let columns = scene.block.warps() * WARP;
        let is_within = |at: usize| {
            let (thread, address) = (at / 16 % columns, at / 16 / columns * 16 + at % 16);
            addresses.contains(&(address as u32)) && has(threads.lanes(thread / WARP), thread % WARP)
        };
        self.stored.retain(|&(space, at), _| space != Space::Local || !is_within(at));
    }

    /// Marks a local as unwritten.
    fn unset(&mut self, scene: &Scene, local: Span, threads: &Threads) {
        let mut address = local.address;
        while address < local.end() {
            let bytes = (local.end() - address).min(16 - address % 16);
            for thread in threads.members() {
                let (marks, at) = self.marks(scene, Space::Local, address, thread);
                marks.fill(at..at + bytes as usize, true);
            }
            address += bytes;
        }
    }

    /// Whether a thread has written any of a local's first bytes.
    fn is_partly_written(&mut self, scene: &Scene, local: Span, thread: usize) -> bool {
        const FURTHEST: usize = 1024;
        (local.address..local.end()).take(FURTHEST).any(|address| {
            let (marks, at) = self.marks(scene, Space::Local, address, thread);
            marks.get(at, 1) == 0 || self.stored.get(&(Space::Local, at)).is_some_and(|stored| stored.is_partial)
        })
    }

    /// The marks of one lane's access.
    fn marks_of<'a>(&'a mut self, scene: &'a Scene, request: &WarpRequest, lane: usize) -> (Marks<'a>, usize) {
        self.marks(scene, request.space, request.address(lane), request.thread(lane))
    }
}

/// Whether the running store is a vector's, or one of several that a single expression makes at one address.
fn stores_a_struct(scene: &Scene) -> bool {
    // Unoptimised code copies a struct by stores that follow each other, or by a loop that tests at its end.
    let (store, pc, is_exact) = (scene.instruction(), scene.group.pc as usize, scene.findings.is_rehearsing);
    let nearby = |distance: usize| scene.kernel.code[pc.saturating_sub(distance)..].iter().take(2 * distance + 1);
    let is_sibling = |other: &&Instruction| {
        other.memory().is_some_and(|op| op.kind == AccessKind::Store)
            && (if is_exact { !other.sources[2].is_constant() } else { other.names[0] == store.names[0] })
            && other.line == store.line
    };
    let ends_loop = |it: &Instruction| it.guard.is_some() && matches!(it.op, Op::Jump(target) if target as usize <= pc);
    store.memory().is_some_and(|op| op.bytes > op.element)
        || nearby(if is_exact { 1 } else { 16 }).filter(is_sibling).count() > 1
        || is_exact && (store.is_foreign() || nearby(6).any(ends_loop))
}

fn line_of(scene: &Scene, pc: Pc) -> Option<u32> {
    scene.kernel.code[pc as usize].line.as_ref().map(|it| it.line)
}

pub struct Undefined<'a> {
    places: &'a Places,
    /// Whether a store to global memory passes the unwritten state on, and is no use of the value.
    only_moves: bool,
    seats: Vec<BlockState>,
    written: Written,
    /// For each load or shuffle, the lowest [`Flaw::rank`] that has been reported.
    reported: FxHashMap<Pc, u64>,
    /// For each line whose read has an error, what is left of [`LOOKS_AFTER_AN_ERROR`].
    reads_left: FxHashMap<Option<u32>, u32>,
    gatherings: FxHashMap<Pc, Gathering>,
}

impl<'a> Undefined<'a> {
    pub fn new(places: &'a Places, kernel: &Kernel, only_moves: bool) -> Self {
        let (seats, reported, reads_left, gatherings) = Default::default();
        Self { places, only_moves, seats, written: Written::new(kernel), reported, reads_left, gatherings }
    }

    fn taint(&mut self, scene: &Scene, warp: usize) -> &mut Taint {
        &mut self.seats[scene.block.seat].taints[warp]
    }

    /// Asks to see a warp's instructions for as long as it holds undefined values.
    fn trace(&mut self, scene: &mut Scene, warp: usize) {
        let is_tainted = !self.taint(scene, warp).is_empty();
        scene.block.traced = scene.block.traced & !(1 << warp) | u32::from(is_tainted) << warp;
    }

    /// Whether tracing the running line's undefined values would only repeat an error.
    fn is_told(&self, scene: &Scene) -> bool {
        scene.findings.threads_ended || self.reads_left.get(&line_of(scene, scene.group.pc)) == Some(&0)
    }

    fn count_read(&mut self, scene: &Scene) {
        self.reads_left.entry(line_of(scene, scene.group.pc)).and_modify(|left| *left = left.saturating_sub(1));
    }

    /// `steering` says how the value steered its thread, if it did.
    fn report(&mut self, scene: &mut Scene, flaw: Flaw, steering: &str) {
        let reader = flaw.source.reader;
        if scene.findings.threads_ended || self.reported.get(&reader.pc).is_some_and(|rank| *rank <= flaw.rank()) {
            return;
        }
        self.reported.insert(reader.pc, flaw.rank());
        if let Some(fault) = self.fault(scene, flaw.source, steering) {
            self.reads_left.entry(line_of(scene, reader.pc)).or_insert(LOOKS_AFTER_AN_ERROR);
            scene.findings.report(fault);
        }
    }

    /// A vector such as `float4` has no padding, so a part of it that is unset when it is stored may be forgotten.
    fn warn_of_part(&mut self, scene: &mut Scene, request: &WarpRequest, data: &[Slot], lanes: Lanes) {
        let Some(flaw) = self.taint(scene, request.warp).first(&scene.group.frame, data, lanes) else { return };
        let is_vector = |variable: usize| {
            let MemoryOp { bytes, element, .. } = *request.op;
            bytes > element && scene.kernel.variables[variable].bytes == Some(bytes.into())
        };
        if matches!(flaw.source.cause, Cause::Unset { variable, .. } if is_vector(variable))
            && let Some(fault) = self.fault(scene, flaw.source, "")
        {
            let thread = flaw.source.reader.thread;
            scene.warn(ErrorKind::Unwritten, thread, |_, warning| Fault { access: fault.access, ..warning });
        }
    }

    fn fault(&self, scene: &Scene, Source { reader, cause }: Source, steering: &str) -> Option<Fault> {
        let fault = match cause {
            Cause::Unwritten { space, address, bytes } => {
                let origins = scene.kernel.code[reader.pc as usize].memory().map_or(&[][..], |op| &op.origins);
                let access = self.places.describe(scene, origins, space, Span { address, bytes: bytes.into() });
                Fault { access: Some(access), detail: steering.into(), ..scene.findings.fault(ErrorKind::Unwritten) }
            }
            Cause::Unset { variable, offset, bytes } => {
                let variable = &scene.kernel.variables[variable];
                let owner = places::owner(variable, variable.bytes.unwrap_or(0));
                let access = Access { owner, ..Access::at(Space::Local, offset.into(), bytes) };
                Fault { access: Some(access), detail: steering.into(), ..scene.findings.fault(ErrorKind::Unwritten) }
            }
            Cause::AbsentLane(_) if scene.findings.is_rehearsing => return None,
            Cause::AbsentLane(lane) => {
                let detail =
                    format!("it used what a shuffle read from lane {lane}, which has exited or is not in the mask");
                Fault { detail, ..scene.findings.fault(ErrorKind::Barrier) }
            }
        };
        // A library's function that read it may have returned since, and then the use has the user's line.
        let witness = Some(scene.witness(reader)).filter(|witness| witness.line.is_some());
        let witness = witness.unwrap_or_else(|| scene.witness(Actor { pc: scene.group.pc, ..reader }));
        Some(Fault { witness: Some(witness), ..fault })
    }

    fn check_use(&mut self, scene: &mut Scene, slots: &[Slot], warp: usize, lanes: Lanes, steering: &str) {
        if let Some(flaw) = self.taint(scene, warp).first(&scene.group.frame, slots, lanes) {
            self.report(scene, flaw, steering);
        }
    }

    /// What is undefined in each row that a request reads.
    fn flaws_in_memory(&mut self, scene: &Scene, request: &WarpRequest) -> Vec<Flaws> {
        let (block, &WarpRequest { op, space, .. }) = (&mut self.seats[scene.block.seat], request);
        let (width, around) = (op.element.min(4), op.bytes.max(8));
        let mut rows = vec![[None; WARP]; (op.bytes / width) as usize];
        for lane in each(request.lanes) {
            let (marks, at) = block.marks_of(scene, request, lane);
            let (is_beside_written, marks) =
                (marks.get(at & !(around as usize - 1), around) != low_bits(around), marks.get(at, op.bytes));
            if marks == 0 {
                continue;
            }
            let (start, thread) = (request.address(lane), request.thread(lane));
            let named = scene.local_near(start).filter(|(_, span)| space == Space::Local && span.contains(start));
            let may_be_padding = match named {
                Some((local, span)) => local.has_members && block.is_partly_written(scene, span, thread),
                None if scene.findings.is_rehearsing => space == Space::Shared,
                None => is_beside_written,
            };
            for (flaws, first) in rows.iter_mut().zip((0..).step_by(width as usize)) {
                let element = first / op.element * op.element;
                let (address, bytes) = (start + u64::from(element), op.element);
                let cause = match named {
                    Some((local, span)) => {
                        Cause::Unset { variable: local.variable, offset: (address - span.address) as u32, bytes }
                    }
                    None => Cause::Unwritten { space, address, bytes },
                };
                let whole = !(marks >> element) & low_bits(op.element) == 0;
                let own =
                    Flaw { source: Source { reader: scene.actor(thread), cause }, bits: 0, whole, may_be_padding };
                let marked = (0..width).filter(|byte| marks >> (first + byte) & 1 != 0);
                let marked = marked.map(|byte| (byte, block.stored.get(&(space, at + (first + byte) as usize))));
                let bits = marked
                    .clone()
                    .fold(0, |bits, (byte, it)| bits | u32::from(it.map_or(0xFF, |it| it.bits)) << (8 * byte));
                flaws[lane] = marked.clone().next().map(|(_, stored)| match stored {
                    None => Flaw { bits, ..own },
                    Some(&Stored { flaw, is_partial, .. }) => Flaw {
                        bits,
                        whole: if bits.count_ones() == 8 * width { whole } else { flaw.whole && is_partial },
                        may_be_padding: flaw.may_be_padding
                            || may_be_padding && (is_partial || !scene.findings.is_rehearsing),
                        ..flaw
                    },
                });
            }
        }
        rows
    }

    /// Looks at the marks of each lane's access.
    #[inline(never)]
    fn read_by_warp(&mut self, scene: &mut Scene, request: &Request) {
        if self.is_told(scene) {
            return;
        }
        for (warp, lanes) in request.threads.parts() {
            let state = &mut self.seats[scene.block.seat];
            let is_marked = if request.space == Space::Local {
                let part = request.part(warp, lanes);
                each(lanes).any(|lane| {
                    let (marks, at) = state.marks_of(scene, &part, lane);
                    marks.get(at, request.op.bytes) != 0
                })
            } else {
                let (marks, start) = state.marks(scene, request.space, request.span.address, 0);
                vectorized(
                    #[inline(always)]
                    || {
                        let offsets = request.low(warp).plus((request.span.address as u32).wrapping_neg());
                        marks.any_at(start, &offsets, request.op.bytes) & lanes != 0
                    },
                )
            };
            if is_marked {
                self.read_unwritten(scene, &request.part(warp, lanes));
            }
        }
    }

    #[cold]
    fn read_unwritten(&mut self, scene: &mut Scene, request: &WarpRequest) {
        self.count_read(scene);
        let flaws = self.flaws_in_memory(scene, request);
        if request.op.update.is_some_and(|update| update != Update::Exchange) {
            let whole = flaws.iter().flatten().flatten().filter(|flaw| flaw.whole);
            return whole.copied().min_by_key(Flaw::rank).into_iter().for_each(|flaw| self.report(scene, flaw, ""));
        }
        let taint = self.taint(scene, request.warp);
        for (&slot, flaws) in scene.instruction().results.iter().zip(&flaws) {
            taint.set(&scene.group.frame, slot, request.lanes, Some(flaws));
        }
        self.trace(scene, request.warp);
    }

    /// Marks the bytes that a store fills with undefined values, or reports it if they would leave the block.
    #[cold]
    fn store_traced(&mut self, scene: &mut Scene, request: &WarpRequest) {
        let (&WarpRequest { op, space, warp, lanes, .. }, data) = (request, &scene.instruction().sources[2..]);
        if op.kind == AccessKind::Atomic {
            return self.check_use(scene, data, warp, lanes, "");
        }
        if space == Space::Global && !self.only_moves {
            let (is_struct, is_exact) = (stores_a_struct(scene), scene.findings.is_rehearsing);
            let is_padding = |flaw: Flaw| {
                flaw.may_be_padding && (is_struct || is_exact && flaw.bits.count_ones() < 8 * op.element.min(4))
            };
            let padded = self.taint(scene, warp).only(&scene.group.frame, data, is_padding);
            self.warn_of_part(scene, request, data, lanes & padded);
            return self.check_use(scene, data, warp, lanes & !padded, "");
        }
        let (block, width) = (&mut self.seats[scene.block.seat], op.element.min(4));
        for (&slot, byte) in data.iter().zip((0..).step_by(width as usize)) {
            let Some(&flaws) = block.taints[warp].row(&scene.group.frame, slot) else { continue };
            match space {
                Space::Local => block.local_marks.resize(Marks::size(size_of_val(&scene.block.local[..])), 0),
                Space::Global => self.written.forget(),
                _ => {}
            }
            for (lane, flaw) in each(lanes).filter_map(|lane| Some((lane, flaws[lane]?))) {
                let (marks, at) = block.marks_of(scene, request, lane);
                let pieces = &flaw.bits.to_le_bytes()[..width as usize];
                marks.put(at + byte, width, pieces.iter().rfold(0, |marks, bits| marks << 1 | u16::from(*bits != 0)));
                let is_partial = pieces.iter().any(|bits| *bits != 0xFF);
                let stored =
                    (at + byte..).zip(pieces).map(|(at, &bits)| ((space, at), Stored { flaw, bits, is_partial }));
                block.stored.extend(stored.filter(|_| space != Space::Global));
            }
        }
    }

    #[cold]
    fn mark_local_written(&mut self, scene: &Scene, request: &Request) {
        for (warp, lanes) in request.threads.parts() {
            let part = request.part(warp, lanes);
            for lane in each(lanes) {
                let (marks, at) = self.seats[scene.block.seat].marks_of(scene, &part, lane);
                marks.fill(at..at + request.op.bytes as usize, false);
            }
        }
    }

    /// The flaws of an exchange's result.
    fn exchanged(&mut self, scene: &Scene, meeting: &Meeting) -> Flaws {
        let taint = self.taint(scene, meeting.warp);
        let party_of = |lane: usize| meeting.parties.iter().find(|party| has(party.lanes, lane));
        let sources = |party: &Party| &scene.kernel.code[party.pc as usize].sources;
        let offered = |lane| party_of(lane).and_then(|party| taint.flaw(&party.frame, *sources(party).get(1)?, lane));
        let computed = |lane| party_of(lane).and_then(|party| taint.first(&party.frame, sources(party), 1 << lane));
        std::array::from_fn(|lane| {
            let members = meeting.masks[lane] & meeting.lanes;
            match (meeting.kind, meeting.sources.map(|sources| sources[lane] as usize)) {
                (_, Some(source)) if source == lane || has(members, source) => offered(source),
                (_, Some(source)) => {
                    let reader = Actor { pc: party_of(lane)?.pc, ..scene.actor(meeting.warp * WARP + lane) };
                    Some(Flaw::whole(Source { reader, cause: Cause::AbsentLane(source) }))
                }
                (Exchange::Reduce(_), _) => each(members).filter_map(computed).min_by_key(Flaw::rank),
                // The other lanes may go on to ignore this one's bit.
                _ => computed(lane),
            }
        })
    }

    pub fn swaps_shared(&mut self, seats: [usize; 2]) {
        if let Ok([own, peer]) = self.seats.get_disjoint_mut(seats) {
            std::mem::swap(&mut own.shared_marks, &mut peer.shared_marks);
        }
    }

    pub fn block_starts(&mut self, block: &Block) {
        let state = seat(&mut self.seats, block);
        state.taints.resize_with(block.warps(), Taint::default);
        state.taints.iter_mut().filter(|taint| !taint.is_empty()).for_each(Taint::clear);
        state.local_marks.clear();
        state.shared_marks.clear();
        state.shared_marks.resize(Marks::size(SHARED_START as usize), 0);
        state.shared_marks.resize(Marks::size(block.shared.len()), !0);
        state.stored.clear();
    }

    /// Marks the named locals of a function that starts as unwritten.
    pub fn enter(&mut self, scene: &mut Scene, threads: &Threads) {
        let (state, frame) = (&mut self.seats[scene.block.seat], &scene.group.frame);
        state.local_marks.resize(Marks::size(size_of_val(&scene.block.local[..])), 0);
        state.forget_stored(scene, frame.local.clone(), threads);
        for local in &scene.kernel.functions[frame.function].locals {
            state.unset(scene, scene.span_of(local, frame), threads);
        }
    }

    /// The same for the one whose address the running inspection is given.
    pub fn declare(&mut self, scene: &mut Scene, threads: &Threads) {
        let (state, thread) = (&mut self.seats[scene.block.seat], threads.first());
        let address = scene.row(scene.instruction().sources[0], thread / WARP)[thread % WARP];
        if let Some((_, span)) = scene.local_near(address.into()).filter(|(_, span)| span.address == u64::from(address))
        {
            state.forget_stored(scene, address..span.end() as u32, threads);
            state.unset(scene, span, threads);
        }
    }

    #[inline(always)]
    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        let (&Request { op, space, span, threads, .. }, seat) = (request, scene.block.seat);
        let traced = scene.block.traced & threads.warps();
        // Its operands are checked before its results may take their rows.
        if op.kind == AccessKind::Atomic {
            each(traced).for_each(|warp| self.store_traced(scene, &request.part(warp, threads.lanes(warp))));
        }
        if op.kind != AccessKind::Store {
            for warp in each(traced) {
                self.taint(scene, warp).clean(&scene.group.frame, &scene.instruction().results, threads.lanes(warp));
            }
            let state = &mut self.seats[seat];
            let is_written = match space {
                Space::Global => self.written.holds(scene, request) || scene.findings.is_rehearsing,
                Space::Shared => {
                    written::is_clear(Marks::private(&mut state.shared_marks), span.address as usize, request)
                }
                _ => space != Space::Local || state.local_marks.is_empty(),
            };
            if !is_written {
                self.read_by_warp(scene, request);
            }
        }
        if op.kind == AccessKind::Load {
            return;
        }
        let (state, start) = (&mut self.seats[seat], span.address as usize);
        match space {
            Space::Global => self.written.add(scene, request),
            Space::Shared if !written::is_clear(Marks::private(&mut state.shared_marks), start, request) => {
                written::mark_written(Marks::private(&mut state.shared_marks), start, request);
            }
            Space::Local if !state.local_marks.is_empty() => self.mark_local_written(scene, request),
            _ => {}
        }
        if op.kind == AccessKind::Store {
            each(traced).for_each(|warp| self.store_traced(scene, &request.part(warp, threads.lanes(warp))));
        }
    }

    pub fn instruction(&mut self, scene: &mut Scene, warp: usize, lanes: Lanes) {
        let (instruction, pc, group) = (scene.instruction(), scene.group.pc, scene.group.threads.lanes(warp));
        match &instruction.op {
            Op::Inspect(inspection) if matches!(**inspection, Inspection::Subscripts { .. }) => {}
            Op::Probe(_) | Op::Inspect(_) => return,
            _ => {}
        }
        // Unoptimised, a library branches where it means to select, and then drops what is undefined.
        let may_select = scene.findings.is_rehearsing && instruction.is_foreign();
        if let Some((predicate, _)) = instruction.guard.filter(|_| !may_select) {
            self.check_use(scene, &[predicate], warp, group, "decided a branch");
        }
        let taint = &mut self.seats[scene.block.seat].taints[warp];
        if group == scene.block.alive.lanes(warp) {
            let live = scene.kernel.functions[scene.group.frame.function].live_at(pc);
            taint.prune(&scene.group.frame.rows, |row| live[row / 64] >> (row % 64) & 1 != 0);
        }
        match &instruction.op {
            Op::Compute(computation) if computation.operation.flow() == Flow::Warp => {
                let gathering = self.gatherings.entry(pc).or_insert_with(|| gathering(&computation.operation));
                taint.compute(scene, warp, lanes, Flow::Warp, gathering);
            }
            Op::Compute(computation) => taint.compute(scene, warp, lanes, computation.operation.flow(), &vec![]),
            Op::Copy => taint.compute(scene, warp, lanes, Flow::Copy, &vec![]),
            Op::Memory(_) => self.check_use(scene, &instruction.sources[..2], warp, lanes, "formed an address"),
            Op::Inspect(_) => self.check_use(scene, &instruction.sources, warp, lanes, "formed an address"),
            Op::Exchange(_) => {}
            _ => {
                self.check_use(scene, &instruction.sources, warp, lanes, "");
                self.taint(scene, warp).clean(&scene.group.frame, &instruction.results, lanes);
            }
        }
        self.trace(scene, warp);
    }

    pub fn prints(&mut self, scene: &mut Scene, thread: usize, space: Space, span: Span) {
        let (block, bytes) = (&mut self.seats[scene.block.seat], span.bytes as u32);
        let (marks, at) = block.marks(scene, space, span.address, thread);
        if marks.get(at, bytes) == low_bits(bytes) && !(space == Space::Global && scene.findings.is_rehearsing) {
            let cause = match scene.local_near(span.address).filter(|_| space == Space::Local) {
                Some((local, there)) => Cause::Unset {
                    variable: local.variable,
                    offset: span.address.wrapping_sub(there.address) as u32,
                    bytes,
                },
                None => Cause::Unwritten { space, address: span.address, bytes },
            };
            let source = block
                .stored
                .get(&(space, at))
                .map_or(Source { reader: scene.actor(thread), cause }, |it| it.flaw.source);
            self.report(scene, Flaw::whole(source), "");
        }
    }

    #[inline(always)]
    pub fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        let reads_absent = |sources: &Row| {
            meeting.lanes & lanes_where(|lane| !has(meeting.masks[lane] & meeting.lanes, sources[lane] as usize % WARP))
                != 0
        };
        if has(scene.block.traced, meeting.warp) || meeting.sources.is_some_and(reads_absent) && !self.is_told(scene) {
            self.exchange_flaws(scene, meeting);
        }
    }

    #[cold]
    fn exchange_flaws(&mut self, scene: &mut Scene, meeting: &Meeting) {
        self.count_read(scene);
        let flaws = self.exchanged(scene, meeting);
        let taint = self.taint(scene, meeting.warp);
        for party in meeting.parties {
            if let Some((&value, predicate)) = scene.kernel.code[party.pc as usize].results.split_first() {
                taint.set(&party.frame, value, party.lanes, Some(&flaws));
                taint.clean(&party.frame, predicate, party.lanes);
            }
        }
        self.trace(scene, meeting.warp);
    }
}
