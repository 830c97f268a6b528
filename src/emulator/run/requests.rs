//! Loads, stores and atomics, each for a whole group: where they go, and whether they may.

use super::addresses::{Addresses, Request, WarpRequest};
use super::interpreter::{Active, Interpreter, Next};
use super::registers::Shape;
use super::{Core, Scene};
use crate::base::{Access, AccessKind, ErrorKind, Fault, Space};
use crate::device::Span;
use crate::emulator::code::{Instruction, MemoryOp, Op, Strength};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Row, Threads, WARP, each, first, halves, has, join};
use crate::emulator::memory::View;
use crate::emulator::memory::addresses::{contains, space_of};

impl Scene<'_> {
    /// The addresses around `address` that have memory behind them.
    #[inline(always)]
    pub fn mapped(&self, space: Space, address: u64) -> Span {
        let up_to = |bytes: usize| Span { address: 0, bytes: bytes as u64 };
        match space {
            Space::Shared => up_to(self.block.shared.len()),
            Space::Local if self.block.local.is_empty() => up_to(0),
            Space::Local => up_to(self.group.frame.local.end as usize),
            Space::Param => up_to(self.launch.params.len()),
            _ => self.memory.span_at(address).unwrap_or_default(),
        }
    }

    /// The memory behind a request to global memory.
    #[inline(always)]
    pub fn view(&self, request: &Request) -> View<'_> {
        self.memory.view_in(request.mapping, request.span.address)
    }

    /// What the running store writes for a thread, with zeros after it.
    pub fn stored_bytes(&self, thread: usize) -> [u8; 16] {
        let (instruction, mut bytes) = (self.instruction(), [0; 16]);
        let width = instruction.memory().map_or(4, |op| op.element.min(4)) as usize;
        for (piece, &slot) in bytes.chunks_mut(width).zip(&instruction.sources[2..]) {
            piece.copy_from_slice(&self.row(slot, thread / WARP)[thread % WARP].to_le_bytes()[..width]);
        }
        bytes
    }

    /// Whether the running store would leave a lane's place as it is.
    pub fn stores_what_is_there(&self, request: &WarpRequest, lane: usize) -> bool {
        let (mut there, thread) = ([0; 16], request.thread(lane));
        self.peek(thread, request.space, request.address(lane), &mut there[..request.op.bytes as usize]);
        there == self.stored_bytes(thread)
    }

    /// Reads a few bytes for a thread, without telling observers.
    pub fn peek(&self, thread: usize, space: Space, address: u64, into: &mut [u8]) -> Option<()> {
        if !contains(self.mapped(space, address), Span { address, bytes: into.len() as u64 }) {
            return None;
        }
        let (at, length) = (address as usize, into.len());
        match space {
            Space::Shared => into.copy_from_slice(&self.block.shared[at..][..length]),
            Space::Param => into.copy_from_slice(&self.launch.params[at..][..length]),
            Space::Local => (at..).zip(into).for_each(|(at, byte)| *byte = self.block.read_local(thread, at, 1) as u8),
            _ => self.memory.read(address, into).ok()?,
        }
        Some(())
    }
}

/// The space that an access goes to, and the high word of its addresses there.
#[inline(always)]
fn resolve(op: &MemoryOp, high: u32) -> (Space, u32) {
    match if op.space == Space::Generic { space_of(high) } else { op.space } {
        Space::Global | Space::Const => (Space::Global, high),
        space => (space, 0),
    }
}

#[inline(always)]
fn has_high_word(op: &MemoryOp) -> bool {
    !matches!(op.space, Space::Shared | Space::Local | Space::Param)
}

impl Interpreter<'_, '_> {
    #[inline(always)]
    pub fn request(&mut self, op: &MemoryOp, instruction: &Instruction, active: &Active) -> Next {
        let is_done = vectorized(
            #[inline(always)]
            || self.request_linear(op, instruction, active),
        );
        if is_done && !self.is_aborted() {
            return Next::Instruction;
        }
        if is_done { Next::Reschedule } else { self.request_listed(op, instruction, active) }
    }

    /// False if the addresses have no pattern, or not all of that may be used.
    #[inline(always)]
    fn request_linear(&mut self, op: &MemoryOp, instruction: &Instruction, active: &Active) -> bool {
        let (registers, low) = (&self.scene.block.registers, instruction.sources[0].register(self.base));
        let high =
            if has_high_word(op) { registers.uniform(instruction.sources[1].register(self.base)) } else { Some(0) };
        let (Some(high), Shape::Uniform | Shape::Linear) = (high, registers.shape(low)) else { return false };
        let (samples, cube) = (registers.summary(low), active.cube());
        let Core { habits, patterns, .. } = &mut *self.core;
        let Some(pattern) = habits[op.number].pattern(patterns, samples, cube, op.bytes) else { return false };
        let step = |bit: usize| samples[(bit + 1) % WARP].wrapping_sub(samples[0]);
        let base = each(cube.first).fold(samples[0], |base, bit| base.wrapping_add(step(bit)));
        let [start, high] = halves(join(base, high).wrapping_add_signed(op.offset));
        let wraps = |start: u32| start.checked_add(pattern.extent).is_none();
        let (space, high) = resolve(op, high);
        let span = Span { address: join(start, high), bytes: u64::from(pattern.extent) + u64::from(op.bytes) };
        let (threads, addresses, is_aligned) =
            (&active.threads, Addresses::Linear(&pattern), start & (op.bytes - 1) == 0);
        let request = &mut Request { op, space, threads, addresses, span, is_aligned, mapping: 0 };
        let is_done = !(wraps(start) || has_high_word(op) && wraps(base)) && self.submit(request, instruction, active);
        if is_done
            && space == Space::Global
            && let Some(advance) = self.core.habits[op.number].predict(start)
        {
            // Three requests ahead gives memory time to answer.
            let view = self.scene.view(request);
            for &line in pattern.lines() {
                view.bytes.prefetch(view.at + (3 * advance + line) as usize);
            }
        }
        is_done
    }

    #[inline(never)]
    fn request_listed(&mut self, op: &MemoryOp, instruction: &Instruction, active: &Active) -> Next {
        let mut buffer = std::mem::take(&mut self.core.addresses);
        buffer.resize(2 * self.scene.block.warps(), Row::default());
        let (lows, highs) = buffer.split_at_mut(self.scene.block.warps());
        let is_done = vectorized(
            #[inline(always)]
            || {
                let registers = &mut self.scene.block.registers;
                let low = registers.column(instruction.sources[0].register(self.base));
                let high = registers.column(instruction.sources[1].register(self.base));
                let ([offset_low, offset_high], leader) = (halves(op.offset as u64), active.threads.first());
                let mut strays = 0;
                for (warp, lanes) in active.threads.parts() {
                    let (own, base) = (low.of(&registers.rows, warp).plus(offset_low), high.of(&registers.rows, warp));
                    let carry = |lane: usize| u32::from(own[lane] < offset_low);
                    let pages = Row::from_fn(|lane| base[lane].wrapping_add(offset_high).wrapping_add(carry(lane)));
                    (lows[warp], highs[warp]) = (own, if has_high_word(op) { pages } else { Row::default() });
                    let page = highs[leader / WARP][leader % WARP];
                    strays |= lanes & highs[warp].select(|high| high != page);
                }
                let (space, high) = resolve(op, highs[leader / WARP][leader % WARP]);
                strays == 0
                    && self.submit(&mut Request::listed(op, space, &active.threads, high, lows), instruction, active)
            },
        );
        if !is_done {
            self.submit_by_warp(op, instruction, &active.threads, lows, highs);
        }
        self.core.addresses = buffer;
        if is_done && !self.is_aborted() { Next::Instruction } else { self.go_on() }
    }

    /// Finds the memory behind a request. False if no one mapping holds all of it.
    #[inline(always)]
    fn locate(&mut self, request: &mut Request) -> bool {
        if request.space != Space::Global {
            return contains(self.scene.mapped(request.space, 0), request.span);
        }
        let usual = &mut self.core.habits[request.op.number].mapping;
        let Some(mapping) = self.scene.memory.holding(request.span, *usual) else { return false };
        (*usual, request.mapping) = (mapping, mapping);
        true
    }

    /// False, and nothing is done, if the request needs a closer look.
    #[inline(always)]
    fn submit(&mut self, request: &mut Request, instruction: &Instruction, active: &Active) -> bool {
        if !request.is_aligned || !self.locate(request) {
            return false;
        }
        if let Op::Probe(_) = instruction.op {
            self.core.observer.probe(&mut self.scene, request);
            return true;
        }
        let is_admitted = !self.core.is_checked || self.core.observer.admits(&self.scene, request);
        if is_admitted {
            self.perform_request(request, instruction, active);
        }
        is_admitted
    }

    #[cold]
    fn submit_by_warp(
        &mut self,
        op: &MemoryOp,
        instruction: &Instruction,
        threads: &Threads,
        lows: &[Row],
        highs: &[Row],
    ) {
        for (warp, mut lanes) in threads.parts() {
            while lanes != 0 && !self.is_aborted() {
                let page = highs[warp][first(lanes)];
                let (part, (space, high)) = (lanes & highs[warp].select(|high| high == page), resolve(op, page));
                let request = WarpRequest::new(op, space, warp, part, high, &lows[warp]);
                match space == Space::Shared && self.scene.kernel.reaches_peers && op.origins.is_empty() {
                    true => self.submit_to_cluster(&request, instruction, lows),
                    false => self.submit_in_parts(&request, instruction, lows),
                }
                lanes &= !part;
            }
        }
    }

    pub(super) fn submit_in_parts(&mut self, request: &WarpRequest, instruction: &Instruction, lows: &[Row]) {
        let (&WarpRequest { op, space, warp, high, .. }, is_probe) = (request, matches!(instruction.op, Op::Probe(_)));
        let refused = if is_probe { 0 } else { self.core.observer.screen(&mut self.scene, request) };
        if refused != 0 {
            self.stop(&Threads::of_warp(warp, refused));
        }
        let (mut lanes, misaligned) = (request.lanes & !refused, request.misaligned());
        while lanes != 0 && !self.is_aborted() {
            let lane = first(lanes);
            let part = lanes & request.lanes_within(self.scene.mapped(space, request.address(lane))) & !misaligned;
            lanes &= !(1 << lane);
            if has(part, lane) {
                let active = Active::new(Threads::of_warp(warp, part), true);
                let mut request = Request::listed(op, space, &active.threads, high, lows);
                self.locate(&mut request);
                match is_probe {
                    true => self.core.observer.probe(&mut self.scene, &request),
                    false => self.perform_request(&request, instruction, &active),
                }
                lanes &= !part;
            } else if !is_probe {
                let detail = if has(misaligned, lane) { "a misaligned address" } else { "an illegal address" }.into();
                let (access, thread) = (Some(Access::at(space, request.address(lane), op.bytes)), request.thread(lane));
                self.scene.report(ErrorKind::DeviceFault, thread, |_, fault| Fault { access, detail, ..fault });
                self.stop(&Threads::only(thread));
            }
        }
    }

    #[inline(always)]
    fn perform_request(&mut self, request: &Request, instruction: &Instruction, active: &Active) {
        let (op, is_global) = (request.op, request.space == Space::Global);
        if is_global {
            if let Some(speculation) = &mut self.core.speculation
                && !speculation.admits(request, instruction)
            {
                return self.abort();
            }
            if op.kind != AccessKind::Load
                && let Some(rehearsal) = &mut self.core.rehearsal
                && !rehearsal.admits(&self.scene.memory, request)
            {
                return self.abort();
            }
            if let Some(footprint) = &mut self.core.footprint {
                footprint.add(request);
            }
        }
        if self.core.is_checked || is_global && op.kind != AccessKind::Load {
            self.core.observer.request(&mut self.scene, request);
        }
        let changed = match op.kind {
            AccessKind::Load => self.load(request, &instruction.results, active),
            AccessKind::Store => self.store(request, &instruction.sources[2..]),
            AccessKind::Atomic => self.update(request, instruction, active),
        };
        self.core.changes += u64::from(changed && is_global);
        if !changed && op.strength != Strength::Plain && !instruction.results.is_empty() {
            self.poll(request);
        }
    }

    #[cold]
    fn poll(&mut self, request: &Request) {
        let (warp, lanes) = request.threads.parts().next().unwrap_or_default();
        let low = request.low(warp);
        self.spin.poll(join(each(lanes).map(|lane| low[lane]).min().unwrap_or(0), request.high()));
    }
}
