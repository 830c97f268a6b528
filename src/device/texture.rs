//! Memory as a kernel reads it through a texture object.

use crate::base::DType;
use crate::ptx::TextureRead;
use serde::{Deserialize, Serialize};

/// A texture's address is a multiple of this, and its pitch of [`PITCH_ALIGNMENT`].
pub const TEXTURE_ALIGNMENT: u64 = 512;
pub const PITCH_ALIGNMENT: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Texture {
    pub address: u64,
    pub dtype: DType,
    /// The elements of one texel: 1, 2 or 4.
    pub channels: usize,
    pub width: usize,
    /// `None` for a vector.
    pub height: Option<usize>,
    /// The bytes from one row to the next.
    pub pitch: usize,
    pub sampling: Sampling,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sampling {
    /// Whether neighbouring texels are blended.
    pub is_linear: bool,
    pub edge: Edge,
    /// Whether coordinates run from 0 to 1.
    pub is_normalized: bool,
    /// Whether integers are read as floats, from 0 or -1 to 1.
    pub as_float: bool,
}

/// What lies beyond a texture's edge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Edge {
    #[default]
    Clamp,
    Border,
    Wrap,
    Mirror,
}

impl Texture {
    /// How a kernel must read it.
    pub fn read(&self) -> TextureRead {
        TextureRead { is_2d: self.height.is_some(), gives_floats: self.dtype.is_float() || self.sampling.as_float }
    }
}

/// A texture among a launch's arguments.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TextureArgument {
    /// Where in the parameters its handle stands. The launch brings its place in the list there, counted from 1.
    pub param_offset: u32,
    pub texture: Texture,
}
