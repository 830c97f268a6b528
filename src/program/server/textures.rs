//! Texture objects over linear memory, pitched memory and 2-D CUDA arrays, which are pitched memory here.

use super::allocations::Kind;
use super::copies::{self, Copying, Rows};
use super::memory::{self, PITCH};
use super::state::{Answer, Object, Server, bad_handle, refuse};
use super::waits;
use crate::base::DType;
use crate::device::{Edge, Sampling, TEXTURE_ALIGNMENT, Texture};
use crate::program::protocol::Status;

const ARRAY_RESOURCE: u32 = 0;
const LINEAR_RESOURCE: u32 = 2;
const PITCHED_RESOURCE: u32 = 3;

/// The element type and the channels of the `cudaChannelFormatDesc` at `address`.
fn format(server: &mut Server, address: u64) -> Answer<(DType, usize)> {
    let [x, y, z, w, kind]: [i32; 5] = server.get(address)?;
    let channels = [[x, 0, 0, 0], [x, x, 0, 0], [x, x, x, x]].iter().position(|known| *known == [x, y, z, w]);
    let dtype = match (kind, x) {
        (0, 8) => Some(DType::I8),
        (0, 16) => Some(DType::I16),
        (0, 32) => Some(DType::I32),
        (1, 8) => Some(DType::U8),
        (1, 16) => Some(DType::U16),
        (1, 32) => Some(DType::U32),
        (2, 16) => Some(DType::F16),
        (2, 32) => Some(DType::F32),
        _ => None,
    };
    dtype.zip(channels.map(|power| 1 << power)).map(Ok).unwrap_or_else(|| {
        let headline = format!("no texture has channels of {x}, {y}, {z} and {w} bits");
        refuse(Status::BAD_CHANNELS, headline, "use 1, 2 or 4 channels of one type, of up to 32 bits")
    })
}

fn row_bytes(texture: &Texture) -> u64 {
    texture.width.saturating_mul(texture.channels * texture.dtype.size()) as u64
}

pub fn allocate_array(server: &mut Server, out: u64, channel_format: u64, width: u64, height: u64) -> Answer {
    let (dtype, channels) = format(server, channel_format)?;
    if width == 0 || width.max(height) > 1 << 17 {
        return refuse(Status::INVALID_VALUE, format!("no CUDA array is {width} × {height}"), "the sizes count texels");
    }
    let (width, height) = (width as usize, height.max(1));
    let mut texture = Texture {
        address: 0,
        dtype,
        channels,
        width,
        height: Some(height as usize),
        pitch: 0,
        sampling: Sampling::default(),
    };
    let (pitch, name) = (row_bytes(&texture).next_multiple_of(PITCH), memory::name_for(server, out)?);
    (texture.address, texture.pitch) = (memory::create(server, name, pitch * height, Kind::Device)?, pitch as usize);
    server.allocations.get(texture.address).dtype = Some(dtype);
    server.create(out, Object::Array(texture))
}

fn array(server: &Server, handle: u64) -> Answer<Texture> {
    match server.objects.get(&handle) {
        Some(Object::Array(texture)) => Ok(*texture),
        _ => bad_handle(&server.site, "a CUDA array"),
    }
}

pub fn free_array(server: &mut Server, handle: u64) -> Answer {
    if handle == 0 {
        return Ok(());
    }
    let texture = array(server, handle)?;
    server.objects.remove(&handle);
    waits::synchronize_device(server).and(memory::release(server, texture.address, false))
}

/// A place in a CUDA array: its handle, a column in bytes and a row.
pub type Corner = [u64; 3];

/// Copies `[width, height]` bytes and rows between an array and `other`.
pub fn copy_2d(
    server: &mut Server,
    corner: Corner,
    other: Rows,
    size: [u64; 2],
    direction: i32,
    is_inward: bool,
    stream: Option<u64>,
) -> Answer {
    let ([handle, x, y], [width, height]) = (corner, size);
    let texture = array(server, handle)?;
    let (row, rows) = (row_bytes(&texture), texture.height.unwrap_or(1) as u64);
    if x.saturating_add(width) > row || y.saturating_add(height) > rows {
        let headline = format!("{height} rows of {width} bytes do not fit in an array with {rows} of {row}");
        return refuse(Status::INVALID_VALUE, headline, "the width counts bytes, and the height rows");
    }
    let inside = Rows::new(texture.address + y * texture.pitch as u64 + x, texture.pitch as u64, usize::MAX);
    let (to, from) = if is_inward { (inside, other) } else { (other, inside) };
    copies::copy_rows(server, Copying { to, from, width, height, direction }, stream)
}

/// The same for `bytes` that run on from row to row.
pub fn copy_flat(
    server: &mut Server,
    corner: Corner,
    other: u64,
    bytes: u64,
    direction: i32,
    is_inward: bool,
) -> Answer {
    let ([handle, x, y], row) = (corner, row_bytes(&array(server, corner[0])?));
    let head = if x == 0 { 0 } else { bytes.min(row.saturating_sub(x)) };
    let (first, rows, tail) = (y.saturating_add(u64::from(x != 0)), (bytes - head) / row, (bytes - head) % row);
    let parts = [
        ([x, y], 0, [head, 1]),
        ([0, first], head, [row, rows]),
        ([0, first.saturating_add(rows)], bytes - tail, [tail, 1]),
    ];
    parts.into_iter().filter(|(.., size)| !size.contains(&0)).try_for_each(|([x, y], done, size)| {
        copy_2d(
            server,
            [handle, x, y],
            Rows::new(other.saturating_add(done), row, usize::MAX),
            size,
            direction,
            is_inward,
            None,
        )
    })
}

/// `resource` points to a `cudaResourceDesc`, and `reading` to a `cudaTextureDesc`.
pub fn create(server: &mut Server, out: u64, resource: u64, reading: u64) -> Answer {
    let words: [u64; 8] = server.get(resource)?;
    let mut texture = match words[0] as u32 {
        ARRAY_RESOURCE => array(server, words[1])?,
        kind @ (LINEAR_RESOURCE | PITCHED_RESOURCE) => {
            let ((dtype, channels), sampling) = (format(server, resource + 16)?, Sampling::default());
            let [width, height, pitch] = [words[5], words[6], words[7]].map(|size| size as usize);
            let vector = (width / (channels * dtype.size()), None, width);
            let (width, height, pitch) = if kind == LINEAR_RESOURCE { vector } else { (width, Some(height), pitch) };
            Texture { address: words[1], dtype, channels, width, height, pitch, sampling }
        }
        _ => return refuse(Status::NOT_SUPPORTED, "mipmaps cannot be supplied".into(), "on a GPU, --no-check runs it"),
    };
    let bytes = (texture.pitch as u64).saturating_mul(texture.height.unwrap_or(1).saturating_sub(1) as u64);
    let end = texture.address.saturating_add(bytes).saturating_add(row_bytes(&texture));
    let fits = server.allocations.live_at(texture.address).is_some_and(|found| end <= found.span.end());
    if !fits || !texture.address.is_multiple_of(TEXTURE_ALIGNMENT) {
        let headline = "the texture does not lie within device memory, from a multiple of 512 bytes".into();
        return refuse(Status::INVALID_VALUE, headline, "check its pointer and its sizes");
    }
    let [edge, _, _, filter, read_mode, _, _, _, _, _, normalized]: [u32; 11] = server.get(reading)?;
    let edge = match (edge, normalized != 0) {
        (3, _) => Edge::Border,
        (0, true) => Edge::Wrap,
        (2, true) => Edge::Mirror,
        _ => Edge::Clamp,
    };
    let as_float = read_mode == 1 && !texture.dtype.is_float();
    texture.sampling = match texture.height {
        Some(_) => Sampling { is_linear: filter == 1, edge, is_normalized: normalized != 0, as_float },
        None => Sampling { as_float, ..Sampling::default() },
    };
    server.create(out, Object::Texture(texture))
}
