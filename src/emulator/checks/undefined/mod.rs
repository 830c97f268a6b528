//! Finds uses of undefined values: from memory that nothing wrote, or from a lane that took no part in a shuffle.
//!
//! Loading such a value is no fault, since compilers hoist loads. It is traced through registers, shared and local
//! memory until it decides a branch, forms an address, or leaves the block.

mod taint;

use super::places::Places;
use super::seat;
use crate::base::{AccessKind, ErrorKind, Fault, Space};
use crate::device::Span;
use crate::emulator::code::{Exchange, Instruction, Op, Pc};
use crate::emulator::lanes::{Lanes, Row, Slot, WARP, each, has, lanes_where};
use crate::emulator::memory::addresses::{SHARED_START, local_offset};
use crate::emulator::memory::{Marks, Memory, low_bits};
use crate::emulator::run::{Actor, Block, Group, Meeting, Observer, Request, Scene};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use taint::{Cause, Flaw, Flaws, Source, Taint};

/// Keeps global memory's marks true in a launch without checks.
pub struct Writes;

impl Observer for Writes {
    fn request(&mut self, scene: &mut Scene, request: &Request) {
        if request.space == Space::Global && request.op.kind != AccessKind::Load {
            let (mut marks, start) = global_marks(scene.memory, request.span.address);
            mark_written(&mut marks, start, request);
        }
    }
}

/// The marks of the memory at `address`, and its place in them.
#[inline(always)]
fn global_marks(memory: &mut Memory, address: u64) -> (Marks<'_>, usize) {
    memory.view(address).map_or((Marks(&mut []), 0), |view| (view.marks, view.at))
}

/// False if a quick look shows that all which a request touches has been written.
#[inline(always)]
fn may_be_unwritten(marks: &Marks, start: usize, request: &Request) -> bool {
    const QUICK_BYTES: u64 = 2048;
    match request.space {
        Space::Local => !marks.0.is_empty(),
        _ if request.span.bytes <= QUICK_BYTES => marks.any_near(start..start + request.span.bytes as usize),
        _ => request.offsets().iter().any(|&offset| marks.get(start + offset as usize, request.op.bytes) != 0),
    }
}

#[inline(always)]
fn mark_written(marks: &mut Marks, start: usize, request: &Request) {
    if request.dense && request.space != Space::Local {
        marks.fill(start..start + request.span.bytes as usize, false);
    } else if may_be_unwritten(marks, start, request) {
        let offsets = request.offsets();
        each(request.lanes).for_each(|lane| marks.put(start + offsets[lane] as usize, request.op.bytes, 0));
    }
}

#[derive(Default)]
struct WarpState {
    taint: Taint,
    /// Local memory counts as written until an undefined value is stored in it. Empty before that.
    local_marks: Vec<u8>,
}

#[derive(Default)]
struct BlockState {
    warps: Vec<WarpState>,
    shared_marks: Vec<u8>,
    /// Where the undefined values that were stored in shared and local memory came from.
    stored: FxHashMap<(Option<usize>, usize), Source>,
}

impl BlockState {
    /// The marks of a space, and where in them `start` lies, or in global memory `address`.
    #[inline(always)]
    fn marks<'a>(&'a mut self, scene: &'a mut Scene, space: Space, address: u64, start: usize) -> (Marks<'a>, usize) {
        match space {
            Space::Shared => (Marks(&mut self.shared_marks), start),
            Space::Local => (Marks(&mut self.warps[scene.warp.index].local_marks), start),
            Space::Global => global_marks(scene.memory, address),
            _ => (Marks(&mut []), 0),
        }
    }

    /// Where the undefined value at `at` in its marks came from: `own` if nothing put it there.
    fn source(&self, scene: &Scene, space: Space, at: usize, own: Source) -> Source {
        stored_key(scene, space, at).and_then(|key| self.stored.get(&key)).copied().unwrap_or(own)
    }
}

fn stored_key(scene: &Scene, space: Space, at: usize) -> Option<(Option<usize>, usize)> {
    (space != Space::Global).then_some(((space == Space::Local).then_some(scene.warp.index), at))
}

/// Whether the running store is a vector's, or one of several that a single expression makes at one address.
fn stores_a_struct(scene: &Scene) -> bool {
    const NEARBY: usize = 16;
    let (store, pc) = (scene.instruction(), scene.group.pc as usize);
    let is_sibling = |other: &&Instruction| {
        other.memory().is_some_and(|op| op.kind == AccessKind::Store)
            && other.sources[0] == store.sources[0]
            && other.line == store.line
    };
    let siblings = scene.kernel.code[pc.saturating_sub(NEARBY)..].iter().take(2 * NEARBY).filter(is_sibling);
    store.memory().is_some_and(|op| op.bytes > op.element) || siblings.count() > 1
}

pub struct Undefined {
    places: Rc<Places>,
    /// Whether a store to global memory passes the unwritten state on, and is no use of the value.
    only_moves: bool,
    seats: Vec<BlockState>,
    /// For each load or shuffle, the lowest [`Flaw::rank`] that has been reported.
    reported: FxHashMap<Pc, u64>,
}

impl Undefined {
    pub fn new(places: Rc<Places>, only_moves: bool) -> Self {
        Self { places, only_moves, seats: vec![], reported: FxHashMap::default() }
    }

    fn taint(&mut self, scene: &Scene) -> &mut Taint {
        &mut self.seats[scene.block.seat].warps[scene.warp.index].taint
    }

    fn report(&mut self, scene: &mut Scene, flaw: Flaw) {
        let Source { reader, cause } = flaw.source;
        if scene.findings.threads_ended || self.reported.get(&reader.pc).is_some_and(|rank| *rank <= flaw.rank()) {
            return;
        }
        self.reported.insert(reader.pc, flaw.rank());
        let fault = match cause {
            Cause::Unwritten { space, address, bytes } => {
                let origins = scene.kernel.code[reader.pc as usize].memory().map_or(&[][..], |op| &op.origins);
                let access = self.places.describe(scene, origins, space, Span { address, bytes: bytes.into() });
                Fault { access: Some(access), ..scene.findings.fault(ErrorKind::Unwritten) }
            }
            Cause::AbsentLane(lane) => {
                let detail =
                    format!("it used what a shuffle read from lane {lane}, which has exited or is not in the mask");
                Fault { detail, ..scene.findings.fault(ErrorKind::Barrier) }
            }
        };
        scene.findings.report(Fault { witness: Some(scene.witness(reader)), ..fault });
    }

    fn check_use(&mut self, scene: &mut Scene, slots: &[Slot], lanes: Lanes) {
        if let Some(flaw) = self.taint(scene).first(&scene.group, slots, lanes) {
            self.report(scene, flaw);
        }
    }

    /// What is undefined in each row that a request reads.
    fn flaws_in_memory(&mut self, scene: &mut Scene, request: &Request) -> Vec<Flaws> {
        let block = &mut self.seats[scene.block.seat];
        let (&Request { op, space, .. }, offsets) = (request, request.offsets());
        let (marks, start) = block.marks(scene, space, request.span.address, request.start());
        let around = op.bytes.max(8);
        let is_beside_written = |lane: usize| {
            marks.get((start + offsets[lane] as usize) & !(around as usize - 1), around) != low_bits(around)
        };
        let beside_written = lanes_where(is_beside_written);
        let marks = Row::from_fn(|lane| marks.get(start + offsets[lane] as usize, op.bytes).into());
        let width = op.element.min(4);
        let flaw = |lane: usize, byte: u32| {
            let bytes = (marks[lane] >> byte) as u8 & low_bits(width) as u8;
            let element = byte / op.element * op.element;
            (bytes != 0 && has(request.lanes, lane)).then(|| {
                let cause =
                    Cause::Unwritten { space, address: request.address(lane) + u64::from(element), bytes: op.element };
                let at = start + (offsets[lane] + byte) as usize;
                let source = block.source(scene, space, at, Source { reader: scene.actor(lane), cause });
                Flaw {
                    source,
                    bytes,
                    may_be_padding: has(beside_written, lane),
                    whole: !(marks[lane] >> element) as u16 & low_bits(op.element) == 0,
                }
            })
        };
        (0..op.bytes).step_by(width as usize).map(|byte| std::array::from_fn(|lane| flaw(lane, byte))).collect()
    }

    #[cold]
    fn read_unwritten(&mut self, scene: &mut Scene, request: &Request) {
        let flaws = self.flaws_in_memory(scene, request);
        if request.op.kind == AccessKind::Atomic && !request.op.overwrites {
            let whole = flaws.iter().flatten().flatten().filter(|flaw| flaw.whole);
            return whole.copied().min_by_key(Flaw::rank).into_iter().for_each(|flaw| self.report(scene, flaw));
        }
        let taint = self.taint(scene);
        for (&slot, flaws) in scene.instruction().results.iter().zip(&flaws) {
            taint.set(&scene.group, slot, request.lanes, Some(flaws));
        }
        scene.warp.traced = !taint.is_empty();
    }

    /// Marks the bytes that a store fills with undefined values, or reports it if they would leave the block.
    #[cold]
    fn store_traced(&mut self, scene: &mut Scene, request: &Request) {
        let (&Request { op, space, lanes, .. }, data) = (request, &scene.instruction().sources[2..]);
        if op.kind == AccessKind::Atomic {
            return self.check_use(scene, data, lanes);
        }
        if space == Space::Global && !self.only_moves {
            let padded = if stores_a_struct(scene) { self.taint(scene).only_padding(&scene.group, data) } else { 0 };
            return self.check_use(scene, data, lanes & !padded);
        }
        let (block, offsets, width) = (&mut self.seats[scene.block.seat], request.offsets(), op.element.min(4));
        for (&slot, byte) in data.iter().zip((0..).step_by(width as usize)) {
            let warp = &mut block.warps[scene.warp.index];
            let Some(&flaws) = warp.taint.row(&scene.group, slot) else { continue };
            if space == Space::Local {
                warp.local_marks.resize(Marks::size(scene.warp.local.len()), 0);
            }
            for (lane, flaw) in each(lanes).filter_map(|lane| Some((lane, flaws[lane]?))) {
                let (mut marks, start) = block.marks(scene, space, request.span.address, request.start());
                let at = start + offsets[lane] as usize + byte;
                marks.put(at, width, u16::from(flaw.bytes) & low_bits(width));
                block.stored.extend(stored_key(scene, space, at).map(|key| (key, flaw.source)));
            }
        }
    }

    /// The flaws of an exchange's result.
    fn exchanged(&mut self, scene: &Scene, meeting: &Meeting) -> Flaws {
        let taint = self.taint(scene);
        let group_of = |lane: usize| meeting.groups.iter().find(|group| has(group.lanes, lane));
        let sources = |group: &Group| &scene.kernel.code[group.pc as usize].sources;
        let offered = |lane: usize| group_of(lane).and_then(|group| taint.flaw(group, *sources(group).get(1)?, lane));
        let computed = |lane: usize| group_of(lane).and_then(|group| taint.first(group, sources(group), 1 << lane));
        std::array::from_fn(|lane| {
            let members = meeting.masks[lane] & meeting.lanes;
            match (meeting.kind, meeting.sources.map(|sources| sources[lane] as usize)) {
                (_, Some(source)) if source == lane || has(members, source) => offered(source),
                (_, Some(source)) => {
                    let reader = Actor { pc: group_of(lane)?.pc, ..scene.actor(lane) };
                    Some(Flaw::whole(Source { reader, cause: Cause::AbsentLane(source) }))
                }
                (Exchange::Reduce(_), _) => each(members).filter_map(computed).min_by_key(Flaw::rank),
                // The other lanes may go on to ignore this one's bit.
                _ => computed(lane),
            }
        })
    }
}

impl Observer for Undefined {
    fn block_starts(&mut self, block: &Block) {
        let state = seat(&mut self.seats, block);
        state.warps.resize_with(block.warps(), WarpState::default);
        for warp in &mut state.warps {
            warp.taint.clear();
            warp.local_marks.clear();
        }
        state.shared_marks.clear();
        state.shared_marks.resize(Marks::size(SHARED_START as usize), 0);
        state.shared_marks.resize(Marks::size(block.shared.len()), !0);
        state.stored.clear();
    }

    fn request(&mut self, scene: &mut Scene, request: &Request) {
        let (&Request { op, space, .. }, traced) = (request, scene.warp.traced);
        if op.kind != AccessKind::Store {
            if traced {
                self.taint(scene).clean(&scene.group, &scene.instruction().results, request.lanes);
            }
            let (marks, start) =
                self.seats[scene.block.seat].marks(scene, space, request.span.address, request.start());
            if may_be_unwritten(&marks, start, request) {
                self.read_unwritten(scene, request);
            }
        }
        if op.kind != AccessKind::Load {
            let (mut marks, start) =
                self.seats[scene.block.seat].marks(scene, space, request.span.address, request.start());
            mark_written(&mut marks, start, request);
            if traced {
                self.store_traced(scene, request);
            }
        }
    }

    fn instruction(&mut self, scene: &mut Scene, lanes: Lanes) {
        let instruction = scene.instruction();
        if instruction.is_claim() {
            return;
        }
        if let Some((predicate, _)) = instruction.guard {
            self.check_use(scene, &[predicate], scene.group.lanes);
        }
        match instruction.op {
            Op::Compute(_, flow) => self.taint(scene).compute(scene, instruction, flow, lanes),
            Op::Memory(_) => self.check_use(scene, &instruction.sources[..2], lanes),
            Op::Exchange(_) => {}
            _ => {
                self.check_use(scene, &instruction.sources, lanes);
                self.taint(scene).clean(&scene.group, &instruction.results, lanes);
            }
        }
        scene.warp.traced = !self.taint(scene).is_empty();
    }

    fn prints(&mut self, scene: &mut Scene, lane: usize, space: Space, span: Span) {
        let (block, bytes) = (&mut self.seats[scene.block.seat], span.bytes as u32);
        let start = if space == Space::Local { local_offset(lane, span.address as u32) } else { span.address as u32 };
        let (marks, at) = block.marks(scene, space, span.address, start as usize);
        if marks.get(at, bytes) == low_bits(bytes) {
            let own =
                Source { reader: scene.actor(lane), cause: Cause::Unwritten { space, address: span.address, bytes } };
            let source = block.source(scene, space, at, own);
            self.report(scene, Flaw::whole(source));
        }
    }

    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        let reads_absent = |sources: &Row| {
            meeting.lanes & lanes_where(|lane| !has(meeting.masks[lane] & meeting.lanes, sources[lane] as usize % WARP))
                != 0
        };
        if !scene.warp.traced && !meeting.sources.is_some_and(reads_absent) {
            return;
        }
        let flaws = self.exchanged(scene, meeting);
        let taint = self.taint(scene);
        for group in meeting.groups {
            if let Some((&value, predicate)) = scene.kernel.code[group.pc as usize].results.split_first() {
                taint.set(group, value, group.lanes, Some(&flaws));
                taint.clean(group, predicate, group.lanes);
            }
        }
        scene.warp.traced = !taint.is_empty();
    }
}
