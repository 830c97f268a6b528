//! Carries out a request that has passed its checks. Each kind returns whether it changed memory.

use super::addresses::{Addresses, Request};
use super::interpreter::{Active, Interpreter};
use super::registers::{Registers, Shape};
use super::state::Block;
use super::{Core, Scene};
use crate::base::Space;
use crate::emulator::arithmetic::{Column, Update};
use crate::emulator::code::Instruction;
use crate::emulator::host::{Bytes, vectorized};
use crate::emulator::lanes::{ALL_LANES, Row, Slot, WARP, each, halves, join};
use bytemuck::Pod;

const HALF: usize = WARP / 2;

impl Block {
    /// An aligned piece of at most four bytes of a thread's local memory.
    #[inline(always)]
    pub fn read_local(&self, thread: usize, address: usize, bytes: u32) -> u32 {
        self.local[address / 4 * self.warps() + thread / WARP][thread % WARP] >> (address % 4 * 8) & low_bytes(bytes)
    }

    #[inline(always)]
    fn write_local(&mut self, thread: usize, address: usize, bytes: u32, value: u32) {
        let (row, shift) = (address / 4 * self.warps() + thread / WARP, address % 4 * 8);
        let word = &mut self.local[row][thread % WARP];
        *word ^= (*word ^ value << shift) & low_bytes(bytes) << shift;
    }
}

#[inline(always)]
fn low_bytes(bytes: u32) -> u32 {
    u32::MAX >> (32 - 8 * bytes)
}

/// The bytes of a request's span, in any space but local memory, and the registers.
#[inline(always)]
fn open<'a>(scene: &'a mut Scene, params: &'a mut [u8], request: &Request) -> (Bytes<'a>, &'a mut Registers) {
    let (all, at) = match request.space {
        Space::Shared => (Bytes::of_slice(&mut scene.block.shared), request.span.address as usize),
        Space::Param => (Bytes::of_slice(params), request.span.address as usize),
        _ => {
            let view = scene.memory.view_in(request.mapping, request.span.address);
            (view.bytes, view.at)
        }
    };
    (all.part(at, request.span.bytes as usize), &mut scene.block.registers)
}

/// Calls `visit` with each warp, its lanes, and how far into the request's span their addresses lie.
#[inline(always)]
fn for_each_warp(request: &Request, mut visit: impl FnMut(usize, u32, &Row)) {
    for (warp, lanes) in request.threads.parts() {
        let offsets = match request.addresses {
            Addresses::Linear(pattern) => pattern.row(0, warp),
            Addresses::Listed(rows) => rows[warp].plus((request.span.address as u32).wrapping_neg()),
        };
        visit(warp, lanes, &offsets);
    }
}

/// Fills each half of each warp's row from where that half's first lane reads.
#[inline(always)]
fn load_halves(request: &Request, rows: &mut [Row], read: impl Fn(usize) -> [u32; HALF]) {
    let Some(pattern) = request.pattern() else { return };
    let second = pattern.steps[4] as usize;
    for warp in each(request.threads.warps()) {
        let (at, row) = (pattern.by_warp[warp] as usize, &mut rows[warp]);
        row[..HALF].copy_from_slice(&read(at));
        row[HALF..].copy_from_slice(&read(at + second));
    }
}

/// Loads part `K` of each thread's `N`, where neighbouring lanes read neighbouring elements.
#[inline(always)]
fn load_dense<T: Pod + Into<u32>, const N: usize, const K: usize>(request: &Request, bytes: Bytes, rows: &mut [Row])
where
    [[T; N]; HALF]: Pod,
{
    load_halves(
        request,
        rows,
        #[inline(always)]
        |at| {
            let (elements, mut words): ([[T; N]; HALF], _) = (bytes.read(at), [0; HALF]);
            for lane in 0..HALF {
                words[lane] = elements[lane][K].into();
            }
            words
        },
    );
}

#[inline(always)]
fn gather<T: Pod + Into<u32>>(request: &Request, bytes: Bytes, rows: &mut [Row]) {
    let read = bytes.gatherer::<T>();
    for_each_warp(
        request,
        #[inline(always)]
        |warp, _, offsets| rows[warp] = Row::from_fn(|lane| read(offsets[lane]).into()),
    );
}

#[inline(always)]
fn read_piece(bytes: Bytes, at: usize, size: u32) -> u64 {
    match size {
        8 => bytes.read(at),
        4 => bytes.read::<u32>(at).into(),
        2 => bytes.read::<u16>(at).into(),
        _ => bytes.read::<u8>(at).into(),
    }
}

#[inline(always)]
fn write_piece(bytes: Bytes, at: usize, size: u32, value: u64) {
    match size {
        // In one piece, since the host may be watching this word.
        8 => bytes.write(at, value),
        4 => bytes.write(at, value as u32),
        2 => bytes.write(at, value as u16),
        _ => bytes.write(at, value as u8),
    }
}

/// Applies an atomic to one element. Returns the old value, and whether the new one differs.
#[inline(always)]
pub fn apply_atomic(update: Update, bytes: Bytes, at: usize, size: u32, [b, c]: [u64; 2]) -> (u64, bool) {
    let old = read_piece(bytes, at, size);
    let new = update.apply(old, b, c);
    write_piece(bytes, at, size, new);
    (old, (old ^ new) << (64 - 8 * size) != 0)
}

/// Stores elements of `N` words for 16 lanes at a time, where those are neighbours in a whole warp.
#[inline(always)]
fn store_dense<const N: usize>(bytes: Bytes, starts: [usize; 2], rows: &[Row], data: &[Column], warp: usize)
where
    [[u32; N]; HALF]: Pod,
{
    for (half, at) in starts.into_iter().enumerate() {
        let mut elements = [[0; N]; HALF];
        for (word, column) in data[..N].iter().enumerate() {
            let row = column.of(rows, warp);
            for (lane, element) in elements.iter_mut().enumerate() {
                element[word] = row[half * HALF + lane];
            }
        }
        bytes.write(at, elements);
    }
}

impl Interpreter<'_, '_> {
    #[inline(always)]
    pub fn load(&mut self, request: &Request, results: &[Slot], active: &Active) -> bool {
        if request.space == Space::Local {
            self.load_local(request, results, active);
            return false;
        }
        let (width, size) = (request.op.element.min(4), request.op.bytes);
        let step = request.pattern().and_then(|pattern| pattern.lane_step);
        for (word, &slot) in results.iter().enumerate() {
            let (target, skipped) = (self.target(slot, 0, active), word * width as usize);
            let (bytes, registers) = open(&mut self.scene, &mut self.core.params, request);
            let own = bytes.part(skipped, bytes.len() - skipped);
            if request.span.bytes == u64::from(size) {
                let summary = Row::splat(read_piece(own, 0, width) as u32);
                self.set_summary(slot, Shape::Uniform, summary, active);
                continue;
            }
            let rows = registers.rows_mut(target);
            match (width, step.filter(|step| *step == 0 || *step == size), word) {
                (4, Some(0), _) => load_halves(
                    request,
                    rows,
                    #[inline(always)]
                    |at| [own.read(at); HALF],
                ),
                (4, Some(4), _) => load_dense::<u32, 1, 0>(request, bytes, rows),
                (4, Some(8), 0) => load_dense::<u32, 2, 0>(request, bytes, rows),
                (4, Some(8), _) => load_dense::<u32, 2, 1>(request, bytes, rows),
                (4, Some(_), 0) => load_dense::<u32, 4, 0>(request, bytes, rows),
                (4, Some(_), 1) => load_dense::<u32, 4, 1>(request, bytes, rows),
                (4, Some(_), 2) => load_dense::<u32, 4, 2>(request, bytes, rows),
                (4, Some(_), _) => load_dense::<u32, 4, 3>(request, bytes, rows),
                (2, Some(2), _) => load_dense::<u16, 1, 0>(request, bytes, rows),
                (1, Some(1), _) => load_dense::<u8, 1, 0>(request, bytes, rows),
                (4, ..) => gather::<u32>(request, own, rows),
                (2, ..) => gather::<u16>(request, own, rows),
                _ => gather::<u8>(request, own, rows),
            }
            self.settle(slot, target, Shape::Varying, active);
        }
        false
    }

    #[inline(always)]
    fn columns<const N: usize>(&mut self, slots: &[Slot]) -> [Column; N] {
        let mut columns = [Column::default(); N];
        for (column, slot) in columns.iter_mut().zip(slots) {
            *column = self.scene.block.registers.column(slot.register(self.base));
        }
        columns
    }

    #[inline(never)]
    pub fn store(&mut self, request: &Request, data: &[Slot]) -> bool {
        vectorized(
            #[inline(always)]
            || {
                let (data, element, size) =
                    (&self.columns::<8>(data)[..data.len()], request.op.element, request.op.bytes);
                if request.space == Space::Local {
                    return store_local(self.scene.block, request, data);
                }
                let (bytes, registers) = open(&mut self.scene, &mut self.core.params, request);
                let rows = &registers.rows[..];
                let dense = request.pattern().filter(|pattern| pattern.lane_step == Some(size) && element >= 4);
                for_each_warp(
                    request,
                    #[inline(always)]
                    |warp, lanes, offsets| {
                        if let Some(pattern) = dense.filter(|_| lanes == ALL_LANES) {
                            let starts =
                                [pattern.by_warp[warp] as usize, (pattern.by_warp[warp] + pattern.steps[4]) as usize];
                            return match size {
                                4 => store_dense::<1>(bytes, starts, rows, data, warp),
                                8 => store_dense::<2>(bytes, starts, rows, data, warp),
                                _ => store_dense::<4>(bytes, starts, rows, data, warp),
                            };
                        }
                        for (index, columns) in data.chunks(element.div_ceil(4) as usize).enumerate() {
                            let (low, high) = (columns[0].of(rows, warp), columns[columns.len() - 1].of(rows, warp));
                            for lane in each(lanes) {
                                let at = offsets[lane] as usize + index * element as usize;
                                write_piece(bytes, at, element, join(low[lane], high[lane]));
                            }
                        }
                    },
                );
            },
        );
        true
    }

    /// Its sources have four rows for each element, and its results two.
    #[inline(never)]
    pub fn update(&mut self, request: &Request, instruction: &Instruction, active: &Active) -> bool {
        let (Some(update), element, mut changed) = (request.op.update, request.op.element, false) else { return false };
        for (index, operands) in instruction.sources[2..].chunks(4).enumerate() {
            let (operands, skipped) = (self.columns::<4>(operands), index * element as usize);
            let results = instruction.results.get(2 * index..2 * index + 2).unwrap_or_default();
            let targets: [_; 2] = std::array::from_fn(|half| Some(self.target(*results.get(half)?, half, active)));
            let (scene, Core { params, speculation, .. }) = (&mut self.scene, &mut *self.core);
            for_each_warp(request, |warp, lanes, offsets| {
                let [b_low, b_high, c_low, c_high] =
                    operands.map(|column| *column.of(&scene.block.registers.rows, warp));
                let operands = |lane: usize| [join(b_low[lane], b_high[lane]), join(c_low[lane], c_high[lane])];
                let place = |lane: usize| offsets[lane] as usize + skipped;
                let mut olds = [0; WARP];
                match (request.space, &mut *speculation) {
                    (Space::Global, Some(speculation)) => each(lanes).for_each(|lane| {
                        speculation.defer(scene.group.pc, request.span.address + place(lane) as u64, operands(lane)[0]);
                    }),
                    (Space::Local, _) => each(lanes).for_each(|lane| {
                        let (thread, at) = (warp * WARP + lane, request.span.address as usize + place(lane));
                        olds[lane] = update_local(scene.block, update, thread, at, element, operands(lane));
                    }),
                    _ => {
                        let (bytes, _) = open(scene, params, request);
                        for lane in each(lanes) {
                            let (old, differs) = apply_atomic(update, bytes, place(lane), element, operands(lane));
                            (olds[lane], changed) = (old, changed | differs);
                        }
                    }
                }
                for (half, target) in targets.into_iter().flatten().enumerate() {
                    scene.block.registers.rows_mut(target)[warp] = Row::from_fn(|lane| halves(olds[lane])[half]);
                }
            });
            for (&slot, target) in results.iter().zip(targets.into_iter().flatten()) {
                self.settle(slot, target, Shape::Varying, active);
            }
        }
        self.core.signals += u64::from(changed && matches!(update, Update::Signal { .. }));
        changed
    }

    #[inline(never)]
    fn load_local(&mut self, request: &Request, results: &[Slot], active: &Active) {
        let (width, is_uniform) = (request.op.element.min(4), request.span.bytes == u64::from(request.op.bytes));
        for (word, &slot) in results.iter().enumerate() {
            let (target, start) = (self.target(slot, 0, active), request.span.address as usize + word * width as usize);
            let (warps, block) = (self.scene.block.warps(), &mut *self.scene.block);
            if is_uniform && width == 4 {
                block.registers.rows_mut(target).copy_from_slice(&block.local[start / 4 * warps..][..warps]);
            } else {
                for_each_warp(request, |warp, lanes, offsets| {
                    let mut row = Row::default();
                    for lane in each(lanes) {
                        row[lane] = block.read_local(warp * WARP + lane, start + offsets[lane] as usize, width);
                    }
                    block.registers.rows_mut(target)[warp] = row;
                });
            }
            self.settle(slot, target, Shape::Varying, active);
        }
    }
}

#[inline(always)]
fn store_local(block: &mut Block, request: &Request, data: &[Column]) {
    let (width, is_uniform) = (request.op.element.min(4), request.span.bytes == u64::from(request.op.bytes));
    for (word, column) in data.iter().enumerate() {
        let (start, warps) = (request.span.address as usize + word * width as usize, block.warps());
        for_each_warp(
            request,
            #[inline(always)]
            |warp, lanes, offsets| {
                let row = *column.of(&block.registers.rows, warp);
                if is_uniform && width == 4 {
                    return block.local[start / 4 * warps + warp].blend(&row, lanes);
                }
                for lane in each(lanes) {
                    block.write_local(warp * WARP + lane, start + offsets[lane] as usize, width, row[lane]);
                }
            },
        );
    }
}

/// Returns the old value.
fn update_local(block: &mut Block, update: Update, thread: usize, at: usize, size: u32, [b, c]: [u64; 2]) -> u64 {
    let words = || (0..size as usize).step_by(4);
    let old =
        words().fold(0, |old, byte| old | u64::from(block.read_local(thread, at + byte, size.min(4))) << (8 * byte));
    let new = update.apply(old, b, c);
    words().for_each(|byte| block.write_local(thread, at + byte, size.min(4), (new >> (8 * byte)) as u32));
    old
}
