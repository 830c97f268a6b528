//! Reading textures, with the fixed-point arithmetic of a GPU's texture unit.

use super::interpreter::Interpreter;
use crate::base::{DType, ErrorKind, Scalar};
use crate::device::{Edge, Span, Texture};
use crate::emulator::code::Instruction;
use crate::emulator::lanes::{Lanes, Row, Threads, WARP, each, join};
use crate::emulator::memory::Memory;
use crate::ptx::TextureRead;

/// The weights of a blend are multiples of one part in this many.
const WEIGHT_UNIT: i64 = 256;

/// A normalized coordinate is rounded down to one part in this many.
const COORDINATE_UNIT: f64 = (1 << 21) as f64;

/// The memory that a texture reads.
pub fn extent(&Texture { address, dtype, channels, width, height, pitch, .. }: &Texture) -> Span {
    Span { address, bytes: (height.unwrap_or(1).saturating_sub(1) * pitch + width * channels * dtype.size()) as u64 }
}

impl Interpreter<'_, '_> {
    pub fn read_texture(&mut self, read: TextureRead, instruction: &Instruction, threads: &Threads) {
        threads.parts().for_each(|(warp, lanes)| self.read_texture_for(warp, lanes, read, instruction));
    }

    fn read_texture_for(&mut self, warp: usize, lanes: Lanes, read: TextureRead, instruction: &Instruction) {
        let rows: Vec<Row> = instruction.sources.iter().map(|&slot| self.scene.row(slot, warp)).collect();
        let mut results = [Row::default(); 4];
        for lane in each(lanes) {
            let place = join(rows[0][lane], rows[1][lane]).wrapping_sub(1) as usize;
            let texel = match self.scene.launch.textures.get(place).map(|argument| &argument.texture) {
                Some(texture) if texture.read() == read => Ok(Sampler { texture, memory: &self.scene.memory }
                    .read([2, rows.len() - 1].map(|row| rows[row][lane]))),
                Some(texture) => Err(format!("it used {read} on a texture that takes {}", texture.read())),
                None => Err("it read a texture that is not among its arguments".into()),
            };
            match texel {
                Ok(words) => results.iter_mut().zip(words).for_each(|(row, word)| row[lane] = word),
                Err(detail) => self.fail(ErrorKind::DeviceFault, &Threads::only(warp * WARP + lane), detail),
            }
        }
        for (slot, row) in instruction.results.iter().zip(&results) {
            self.scene.block.registers.set_lanes(slot.register(self.base), warp, lanes, row);
        }
    }
}

struct Sampler<'a> {
    texture: &'a Texture,
    memory: &'a Memory,
}

impl Sampler<'_> {
    /// The bits of each channel, from those of the coordinates.
    fn read(&self, [x, y]: [u32; 2]) -> [u32; 4] {
        let Texture { width, height, sampling, .. } = *self.texture;
        let values = match height {
            None => self.texel(within(x.cast_signed().into(), width, Edge::Border), Some(0)),
            Some(height) => {
                let [x, y] =
                    [(x, width), (y, height)].map(|(bits, length)| self.in_texels(f32::from_bits(bits), length));
                if sampling.is_linear { self.blend(x, y) } else { self.at(x.floor() as i64, y.floor() as i64) }
            }
        };
        let gives_floats = self.texture.read().gives_floats;
        values.map(|value| if gives_floats { (value as f32).to_bits() } else { value as i64 as u32 })
    }

    fn in_texels(&self, coordinate: f32, length: usize) -> f64 {
        // Any float beyond this is an even whole number, so it wraps and mirrors as this does.
        const FAR: f32 = (1 << 30) as f32;
        let coordinate = f64::from(if coordinate.is_nan() { 0.0 } else { coordinate.clamp(-FAR, FAR) });
        match self.texture.sampling.is_normalized {
            true => (coordinate * COORDINATE_UNIT).floor() / COORDINATE_UNIT * length as f64,
            false => coordinate,
        }
    }

    fn blend(&self, x: f64, y: f64) -> [f64; 4] {
        let fixed = [x, y].map(|coordinate| ((coordinate - 0.5) * WEIGHT_UNIT as f64 + 0.5).floor() as i64);
        let ([column, row], [right, down]) =
            (fixed.map(|it| it.div_euclid(WEIGHT_UNIT)), fixed.map(|it| it.rem_euclid(WEIGHT_UNIT)));
        let both = (right * down + WEIGHT_UNIT / 2) / WEIGHT_UNIT;
        let corners =
            [(0, 0, WEIGHT_UNIT - right - down + both), (1, 0, right - both), (0, 1, down - both), (1, 1, both)];
        let mut sums = [0.0; 4];
        for (across, below, weight) in corners.into_iter().filter(|(.., weight)| *weight != 0) {
            for (sum, value) in sums.iter_mut().zip(self.at(column + across, row + below)) {
                *sum += value * weight as f64 / WEIGHT_UNIT as f64;
            }
        }
        match self.texture.dtype {
            DType::F16 => sums.map(|sum| half::f16::from_f64(sum).into()),
            _ => sums,
        }
    }

    fn at(&self, column: i64, row: i64) -> [f64; 4] {
        let Texture { width, height, sampling, .. } = *self.texture;
        self.texel(within(column, width, sampling.edge), within(row, height.unwrap_or(1), sampling.edge))
    }

    /// The border, and the channels that the texture lacks, are 0.
    fn texel(&self, column: Option<usize>, row: Option<usize>) -> [f64; 4] {
        let Texture { address, dtype, channels, pitch, sampling, .. } = *self.texture;
        let (mut bytes, size) = ([0; 16], channels * dtype.size());
        if let Some((column, row)) = column.zip(row) {
            let read = self.memory.read(address + (row * pitch + column * size) as u64, &mut bytes[..size]);
            debug_assert!(read.is_ok(), "a launch's textures are mapped");
        }
        let largest = dtype.integer_range().filter(|_| sampling.as_float).map(|range| *range.end() as f64);
        std::array::from_fn(|channel| {
            let value = Scalar::from_bytes(&bytes[channel * dtype.size()..], dtype).to_f64();
            largest.map_or(value, |largest| (value / largest).max(-1.0))
        })
    }
}

/// The texel that stands at `index` of an axis, unless that is the border.
fn within(index: i64, length: usize, edge: Edge) -> Option<usize> {
    let length = length as i64;
    let index = match edge {
        Edge::Clamp => index.clamp(0, length - 1),
        Edge::Border => Some(index).filter(|index| (0..length).contains(index))?,
        Edge::Wrap => index.rem_euclid(length),
        Edge::Mirror => index.rem_euclid(2 * length).min((-1 - index).rem_euclid(2 * length)),
    };
    Some(index as usize)
}
