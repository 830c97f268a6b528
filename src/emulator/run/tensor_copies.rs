//! The addresses of a copy through a tensor map, one piece at a time. Ordinary accesses then move each piece.

use super::interpreter::Interpreter;
use crate::base::{ErrorKind, Space};
use crate::device::{Descriptor, MOST_TENSOR_AXES, Region, TensorMap};
use crate::emulator::arithmetic::swizzled;
use crate::emulator::code::{Direction, Instruction, Piece, TensorStep};
use crate::emulator::lanes::{Row, Threads, WARP, each, halves, truth};
use crate::emulator::memory::addresses::space_of;

/// What a GPU puts into each 16 bits of an element outside the tensor, where a map asks for NaN.
const NAN_FILL: u32 = 0x7FF7_7FF7;

const BOX_ALIGNMENT: u32 = 128;

/// One thread's copy.
pub struct Walk {
    map: TensorMap,
    direction: Direction,
    corner: [i64; MOST_TENSOR_AXES],
    shared: u32,
    /// The row of the box that comes next, and the bytes of it that are done.
    row: u32,
    done: u32,
}

impl Walk {
    /// `words` are the sources of [`TensorStep::Begin`].
    fn new(direction: Direction, words: &[u32]) -> Result<Self, (ErrorKind, String)> {
        let (&[high, shared], rest) = words.split_first_chunk().expect("the map's place and the box's come first");
        let (fields, coordinates) = rest.split_at(TensorStep::MAP_WORDS);
        let fault = |detail: String| Err((ErrorKind::DeviceFault, detail));
        match space_of(high) {
            Space::Local => {
                return fault(
                    "its tensor map is a copy in local memory; declare the parameter const __grid_constant__".into(),
                );
            }
            Space::Shared => {
                return fault("its tensor map is in shared memory, where the copy engine cannot read it".into());
            }
            _ => {}
        }
        let descriptor: Descriptor = std::array::from_fn(|word| fields.get(word).copied().unwrap_or(0));
        let Some(map) = TensorMap::decode(&descriptor) else {
            return fault("a copy was given bytes that are no tensor map".into());
        };
        let corner = std::array::from_fn(|axis| coordinates.get(axis).map_or(0, |word| word.cast_signed().into()));
        let start = corner[0] * map.axes[0].stride as i64;
        if map.interleave != 0 {
            Err((ErrorKind::Unsupported, "an interleaved tensor map".into()))
        } else if coordinates.len() != map.axes.len() {
            fault(format!("a {}d copy was given a tensor map of rank {}", coordinates.len(), map.axes.len()))
        } else if !shared.is_multiple_of(BOX_ALIGNMENT) {
            let past = shared % BOX_ALIGNMENT;
            let detail = format!(
                "a box starts {past} bytes past a multiple of {BOX_ALIGNMENT} in shared memory; declare it __align__({BOX_ALIGNMENT})"
            );
            Err((ErrorKind::Misaligned, detail))
        } else if start % 16 != 0 {
            Err((
                ErrorKind::Misaligned,
                format!(
                    "a box starts at element {} of its row, which is byte {start} and no multiple of 16",
                    corner[0]
                ),
            ))
        } else if direction != Direction::Load && corner.iter().any(|coordinate| *coordinate < 0) {
            fault(format!(
                "a box is stored at {:?}, and only a load may start before the tensor",
                &corner[..coordinates.len()]
            ))
        } else {
            Ok(Self { map, direction, corner, shared, row: 0, done: 0 })
        }
    }

    /// Where the current row of the box starts in global memory, before its first coordinate. `None` outside the tensor.
    fn row_address(&self) -> Option<u64> {
        let (mut row, mut address) = (self.row, self.map.address);
        for (axis, corner) in self.map.axes.iter().zip(self.corner).skip(1) {
            let position = u64::try_from(corner + i64::from(row % axis.taken() * axis.step)).ok();
            address =
                address.wrapping_add(position.filter(|position| *position < axis.length)?.wrapping_mul(axis.stride));
            row /= axis.taken();
        }
        Some(address)
    }

    /// The bytes of the tensor's row at this address. A GPU stores a row's last 16 bytes whole, whatever its length.
    /// Beyond the launch's memory that can only hit an allocation's padding, and is left out.
    fn row_length(&self, address: u64, regions: &[Region]) -> i64 {
        let exact = self.map.axes[0].length * self.map.axes[0].stride;
        let whole = exact.next_multiple_of(16);
        let spills = whole != exact && self.direction != Direction::Load;
        let has_room = || regions.iter().any(|region| region.span.contains(address.wrapping_add(whole - 1)));
        (if spills && has_room() { whole } else { exact }) as i64
    }

    /// The next piece, with its addresses in shared and in global memory.
    fn next(&mut self, regions: &[Region]) -> (Piece, u32, u64) {
        let (first, row_bytes) = (self.map.axes[0], self.map.row_bytes());
        while u64::from(self.row * row_bytes) < self.map.box_bytes() {
            let offset = self.corner[0] * first.stride as i64 + i64::from(self.done);
            let row = self.row_address().filter(|_| offset >= 0);
            let left = row.map_or(0, |row| self.row_length(row, regions) - offset);
            let global = row.filter(|_| left > 0).map(|row| row.wrapping_add_signed(offset));
            let (is_whole, format) = (self.done.is_multiple_of(16), self.map.format);
            let (piece, bytes) = match (global, self.direction) {
                (None, _) if is_whole => (Piece::Blank, 16),
                (None, _) => (Piece::BlankByte, 1),
                (_, Direction::Reduce) => (Piece::Element(format.dtype()), first.stride as u32),
                (_, Direction::Load) if format.rounds_to_tf32() => (Piece::Rounded, 4),
                _ if is_whole && left >= 16 => (Piece::Whole, 16),
                _ => (Piece::Byte, 1),
            };
            // A swizzled row takes all of its swizzle's span.
            let place = self.shared + self.row * row_bytes.max(self.map.swizzle) + self.done;
            (self.row, self.done) = (self.row + (self.done + bytes) / row_bytes, (self.done + bytes) % row_bytes);
            if global.is_some() || self.direction == Direction::Load {
                return (piece, swizzled(place, self.map.swizzle, 0), global.unwrap_or(0));
            }
        }
        (Piece::End, 0, 0)
    }
}

impl Interpreter<'_, '_> {
    pub fn tensor_step(&mut self, step: TensorStep, instruction: &Instruction, threads: &Threads) {
        for thread in threads.parts().flat_map(|(warp, lanes)| each(lanes).map(move |lane| warp * WARP + lane)) {
            match step {
                TensorStep::Begin(direction) => self.begin_walk(direction, instruction, thread),
                TensorStep::Next => {
                    let walk = self.scene.block.walks.get_mut(&thread).expect("a copy begins before its pieces");
                    let (piece, shared, global) = walk.next(&self.scene.launch.regions);
                    let [low, high] = halves(global);
                    self.set_results(
                        instruction,
                        thread,
                        &[truth(piece == Piece::Whole), piece.number(), shared, low, high],
                    );
                }
            }
        }
    }

    fn begin_walk(&mut self, direction: Direction, instruction: &Instruction, thread: usize) {
        let word = |slot: &_| self.scene.row(*slot, thread / WARP)[thread % WARP];
        let mut words: Vec<u32> = instruction.sources.iter().map(word).collect();
        // The unoptimised build makes copies of a map that the real one does not, so there its place is not held against it.
        if self.core.rehearsal.is_some() {
            words[0] = 0;
        }
        match Walk::new(direction, &words) {
            Ok(walk) => {
                let fill = NAN_FILL & truth(walk.map.fills_with_nan);
                self.set_results(instruction, thread, &[walk.map.box_bytes() as u32, fill]);
                self.scene.block.walks.insert(thread, walk);
            }
            Err((kind, detail)) => self.fail(kind, &Threads::only(thread), detail),
        }
    }

    fn set_results(&mut self, instruction: &Instruction, thread: usize, words: &[u32]) {
        for (slot, &word) in instruction.results.iter().zip(words) {
            let (register, lane) = (slot.register(self.base), 1 << (thread % WARP));
            self.scene.block.registers.set_lanes(register, thread / WARP, lane, &Row::splat(word));
        }
    }
}
