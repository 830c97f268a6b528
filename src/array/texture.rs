//! A copy of an array, laid out for a texture object.

use super::Array;
use super::layout::Layout;
use crate::base::{DType, Error, ErrorKind, Result};
use crate::device::{self, Edge, PITCH_ALIGNMENT, Sampling, TEXTURE_ALIGNMENT};
use crate::fail;

/// What every GPU from Pascal on can address.
const LONGEST_VECTOR: usize = 1 << 27;
const LONGEST_SIDE: usize = 65000;

#[derive(Clone)]
pub struct Texture {
    /// Nothing else has a handle of them, so they never change.
    pub texels: Array,
    pub description: device::Texture,
}

impl Texture {
    /// With several `channels`, they are the last axis. Without a number, only a third axis holds channels.
    pub fn of(array: Array, channels: Option<usize>, sampling: Sampling) -> Result<Self> {
        let (backend, dtype) = (&array.backend().clone(), array.dtype);
        let (height, width, channels) = extent(&array, channels)?;
        check_sampling(dtype, height.is_some(), sampling)?;
        let pitch = (width * channels * dtype.size()).next_multiple_of(PITCH_ALIGNMENT);
        let room = backend.allocate(height.unwrap_or(1) * pitch + TEXTURE_ALIGNMENT as usize)?;
        let address = room.address().next_multiple_of(TEXTURE_ALIGNMENT);
        let mut layout = Layout::dense(array.shape()).starting_at((address - room.address()) as usize / dtype.size());
        if height.is_some() {
            layout.strides[0] = (pitch / dtype.size()) as isize;
        }
        let texels = Array { layout, ..Array::from_buffer(backend, room, dtype, &[]) };
        texels.initialize(array)?;
        Ok(Self { texels, description: device::Texture { address, dtype, channels, width, height, pitch, sampling } })
    }
}

/// The height, the width and the channels.
fn extent(array: &Array, channels: Option<usize>) -> Result<(Option<usize>, usize, usize)> {
    let (height, width, channels) = match (array.shape(), channels) {
        (&[width], None | Some(1)) => (None, width, 1),
        (&[height, width], None | Some(1)) => (Some(height), width, 1),
        (&[width, last @ (2 | 4)], Some(wanted)) if wanted == last => (None, width, last),
        (&[height, width, last @ (1 | 2 | 4)], _) if channels.is_none_or(|wanted| wanted == last) => {
            (Some(height), width, last)
        }
        _ => {
            let wanted = channels.map(|channels| format!(" with channels: {channels}")).unwrap_or_default();
            return Err(Error::new(ErrorKind::Shape, format!("{} cannot be a texture{wanted}", array.summary()))
                .note("a texture is a vector or a matrix, and 2 or 4 channels are one more axis at the end"));
        }
    };
    let longest = if height.is_some() { LONGEST_SIDE } else { LONGEST_VECTOR };
    if height.into_iter().chain([width]).any(|side| !(1..=longest).contains(&side)) {
        fail!(Shape, "{} cannot be a texture, whose sides are from 1 to {longest} long", array.summary());
    }
    Ok((height, width, channels))
}

/// A GPU ignores what it cannot do, so each such wish is refused.
fn check_sampling(dtype: DType, is_2d: bool, sampling: Sampling) -> Result<()> {
    let Sampling { is_linear, edge, is_normalized, as_float } = sampling;
    if dtype.size() == 8 || matches!(dtype, DType::Bool | DType::BF16 | DType::F8E4M3 | DType::F8E5M2) {
        fail!(DType, "a texture holds f32, f16 or integers of up to 32 bits, not {dtype}: convert it with .astype");
    }
    if as_float && (dtype.is_float() || dtype.size() == 4) {
        fail!(DType, "as_float is for integers of 8 or 16 bits, not for {dtype}");
    }
    if !is_2d && (Sampling { as_float, ..Sampling::default() }) != sampling {
        fail!(
            Argument,
            "tex1Dfetch reads a vector as it is: for filter, address or normalized, use a matrix of one row"
        );
    }
    if is_linear && !dtype.is_float() && !as_float {
        fail!(DType, "a linear filter needs floats, not {dtype}: convert them, or set as_float: true");
    }
    if matches!(edge, Edge::Wrap | Edge::Mirror) && !is_normalized {
        fail!(Argument, "wrap and mirror need coordinates from 0 to 1: set normalized: true");
    }
    Ok(())
}
