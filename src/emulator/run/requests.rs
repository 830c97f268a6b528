//! Loads, stores and atomics, each for a whole warp.

use super::Scene;
use super::interpreter::{Interpreter, Next};
use super::transfer::Transfer;
use crate::base::{Access, AccessKind, ErrorKind, Fault, Owner, Space};
use crate::device::Span;
use crate::emulator::code::{Instruction, MemoryOp, Strength, Treatment};
use crate::emulator::lanes::{Lanes, Registers, Row, WARP, first, halves, has, join, lanes_where, truth};
use crate::emulator::memory::addresses::{local_offset, space_of};

/// What some lanes of a warp ask of one space, at addresses that share their high word.
#[derive(Clone)]
pub struct Request<'a> {
    pub op: &'a MemoryOp,
    /// Never generic. Constant memory is part of global memory.
    pub space: Space,
    pub lanes: Lanes,
    pub high: u32,
    /// The low words of the addresses. Lanes that take no part hold one that another lane has.
    pub low: Row,
    /// From the lowest address to the end of the highest access.
    pub span: Span,
    /// Whether the lanes are neighbours, and their accesses follow one another without a gap.
    pub dense: bool,
    pub misaligned: Lanes,
}

impl<'a> Request<'a> {
    #[inline(always)]
    fn new(op: &'a MemoryOp, space: Space, lanes: Lanes, high: u32, addresses: &Row) -> Self {
        let leader = first(lanes);
        let mut low = Row::splat(addresses[leader]);
        low.blend(addresses, lanes);
        let (mut lowest, mut highest, mut bits, mut gaps) = (u32::MAX, 0, 0, 0);
        let start = addresses[leader].wrapping_sub(leader as u32 * op.bytes);
        for lane in 0..WARP {
            lowest = lowest.min(low[lane]);
            highest = highest.max(low[lane]);
            bits |= low[lane];
            gaps |= (low[lane] ^ start.wrapping_add(lane as u32 * op.bytes)) & truth(has(lanes, lane));
        }
        let span = Span { address: join(lowest, high), bytes: u64::from(highest - lowest) + u64::from(op.bytes) };
        let dense = gaps == 0 && span.bytes == u64::from(lanes.count_ones() * op.bytes);
        let misaligned = if bits & (op.bytes - 1) == 0 { 0 } else { lanes & low.select(|at| at & (op.bytes - 1) != 0) };
        Self { op, space, lanes, high, low, span, dense, misaligned }
    }

    /// The same request by fewer lanes.
    pub fn of(&self, lanes: Lanes) -> Self {
        Self::new(self.op, self.space, lanes, self.high, &self.low)
    }

    #[inline(always)]
    pub fn address(&self, lane: usize) -> u64 {
        join(self.low[lane % WARP], self.high)
    }

    pub fn span_of(&self, lane: usize) -> Span {
        Span { address: self.address(lane), bytes: self.op.bytes.into() }
    }

    #[inline(always)]
    pub fn is_within(&self, span: Span) -> bool {
        let offset = self.span.address.wrapping_sub(span.address);
        offset < span.bytes && self.span.bytes <= span.bytes - offset
    }

    /// The lanes whose whole access lies in `span`.
    pub fn lanes_within(&self, span: Span) -> Lanes {
        let Some(last) = span.bytes.checked_sub(self.op.bytes.into()) else { return 0 };
        self.lanes & lanes_where(|lane| self.address(lane).wrapping_sub(span.address) <= last)
    }

    /// Each lane's place in its memory, counted from that of the lowest address.
    #[inline(always)]
    pub fn offsets(&self) -> Row {
        let lowest = self.span.address as u32;
        match self.space {
            Space::Local => Row::from_fn(|lane| local_offset(lane, self.low[lane]) - local_offset(0, lowest & !15)),
            _ => Row::from_fn(|lane| self.low[lane] - lowest),
        }
    }

    /// Where [`Request::offsets`] count from in the buffer of a space other than global memory.
    #[inline(always)]
    pub fn start(&self) -> usize {
        let lowest = self.span.address as u32;
        (if self.space == Space::Local { local_offset(0, lowest & !15) } else { lowest }) as usize
    }
}

impl Scene<'_> {
    /// The addresses around `address` that have memory behind them.
    #[inline(always)]
    pub fn mapped(&self, space: Space, address: u64) -> Span {
        let up_to = |bytes: usize| Span { address: 0, bytes: bytes as u64 };
        match space {
            Space::Shared => up_to(self.block.shared.len()),
            Space::Local => up_to(self.group.frame.local.end as usize),
            Space::Param => up_to(self.launch.params.len()),
            _ => self.memory.span_at(address).unwrap_or_default(),
        }
    }

    /// What the running store writes for a lane, with zeros after it.
    pub fn stored_bytes(&self, lane: usize) -> [u8; 16] {
        let (instruction, mut bytes) = (self.instruction(), [0; 16]);
        let width = instruction.memory().map_or(4, |op| op.element.min(4)) as usize;
        for (piece, &slot) in bytes.chunks_mut(width).zip(&instruction.sources[2..]) {
            piece.copy_from_slice(&self.row(slot)[lane].to_le_bytes()[..width]);
        }
        bytes
    }

    /// Whether the running store would leave a lane's place as it is.
    pub fn stores_what_is_there(&mut self, request: &Request, lane: usize) -> bool {
        let mut there = [0; 16];
        self.peek(lane, request.space, request.address(lane), &mut there[..request.op.bytes as usize]);
        there == self.stored_bytes(lane)
    }

    /// Reads one aligned piece of at most 16 bytes for a lane, without telling observers.
    pub fn peek(&mut self, lane: usize, space: Space, address: u64, into: &mut [u8]) -> Option<()> {
        let mapped = self.mapped(space, address);
        address.checked_add(into.len() as u64).filter(|end| *end <= mapped.end())?;
        let (bytes, at) = match space {
            Space::Shared => (&self.block.shared[..], address as usize),
            Space::Local => (&self.warp.local[..], local_offset(lane, address as u32) as usize),
            Space::Param => (&self.launch.params[..], address as usize),
            _ => return self.memory.read(address, into).ok(),
        };
        into.copy_from_slice(bytes.get(at..at + into.len())?);
        Some(())
    }
}

impl Interpreter<'_, '_> {
    #[inline(always)]
    pub fn request(&mut self, op: &MemoryOp, instruction: &Instruction, mut lanes: Lanes) -> Next {
        let [offset_low, offset_high] = halves(op.offset as u64);
        let base = self.scene.row(instruction.sources[0]);
        let low = Row::from_fn(|lane| base[lane].wrapping_add(offset_low));
        if matches!(op.space, Space::Shared | Space::Local | Space::Param) {
            self.submit(&Request::new(op, op.space, lanes, 0, &low), instruction);
            return self.go_on();
        }
        let base = self.scene.row(instruction.sources[1]);
        let high =
            Row::from_fn(|lane| base[lane].wrapping_add(offset_high).wrapping_add((low[lane] < offset_low).into()));
        while lanes != 0 {
            let page = high[first(lanes)];
            let part = lanes & high.select(|word| word == page);
            let space = if op.space == Space::Generic { space_of(page) } else { Space::Global };
            self.submit(
                &Request::new(op, space, part, if space == Space::Global { page } else { 0 }, &low),
                instruction,
            );
            lanes &= !part;
        }
        self.go_on()
    }

    #[inline(always)]
    fn submit(&mut self, request: &Request, instruction: &Instruction) {
        if request.op.treatment == Treatment::Claim {
            return self.observers.iter_mut().for_each(|observer| observer.claim(&mut self.scene, request));
        }
        let refused =
            self.observers.iter_mut().fold(0, |lanes, observer| lanes | observer.screen(&mut self.scene, request));
        let mapped = self.scene.mapped(request.space, request.span.address);
        if refused | request.misaligned == 0 && request.is_within(mapped) {
            self.perform_request(request, instruction);
        } else {
            self.submit_in_parts(request, instruction, refused);
        }
    }

    #[cold]
    fn submit_in_parts(&mut self, request: &Request, instruction: &Instruction, refused: Lanes) {
        if refused != 0 {
            self.stop(refused);
        }
        let mut lanes = request.lanes & !refused;
        while lanes != 0 && !self.scene.findings.outcome.fatal {
            let lane = first(lanes);
            let mapped = self.scene.mapped(request.space, request.address(lane));
            let part = lanes & request.lanes_within(mapped) & !request.misaligned;
            if has(part, lane) {
                self.perform_request(&request.of(part), instruction);
                lanes &= !part;
                continue;
            }
            let problem = if has(request.misaligned, lane) { "a misaligned address" } else { "an illegal address" };
            let (space, offset, bytes) = (request.space, request.address(lane) as i64, request.op.bytes);
            let access = Some(Access { space, owner: Owner::Unknown, offset, bytes });
            self.scene.report(ErrorKind::DeviceFault, lane, |_, fault| Fault {
                access,
                detail: problem.into(),
                ..fault
            });
            self.stop(1 << lane);
            lanes &= !(1 << lane);
        }
    }

    #[inline(always)]
    fn perform_request(&mut self, request: &Request, instruction: &Instruction) {
        self.observers.iter_mut().for_each(|observer| observer.request(&mut self.scene, request));
        let alone = request.lanes == self.scene.alive();
        let Scene { memory, block, warp, group, constants, .. } = &mut self.scene;
        let bytes = match request.space {
            Space::Shared => &mut block.shared[request.start()..],
            Space::Local => &mut warp.local[request.start()..],
            Space::Param => &mut self.services.params[request.start()..],
            _ => memory.view(request.span.address).map(|view| &mut view.bytes[view.at..]).unwrap_or_default(),
        };
        let rows = &mut warp.registers[group.frame.rows.clone()];
        let mut registers = Registers { rows, constants, lanes: request.lanes, alone };
        let mut transfer = Transfer { request, bytes, offsets: request.offsets(), registers: &mut registers };
        let changed = match request.op.kind {
            AccessKind::Load => transfer.load(&instruction.results),
            AccessKind::Store => transfer.store(&instruction.sources[2..]),
            AccessKind::Atomic => transfer.update(&instruction.sources[2..], &instruction.results),
        };
        if !changed && request.op.strength != Strength::Plain {
            self.spin.poll(request.span.address);
        }
    }
}
