//! The work that goes into a device's stream.

use super::TextureArgument;
use crate::base::{DType, Dim3};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Rises with each step. Those in a graph keep the one that they were recorded with, for faults to name.
    pub id: u64,
    pub action: Action,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "launches are the hot path, and boxing would allocate for each")]
pub enum Action {
    Launch(Launch),
    /// Between any two mapped places that do not overlap. What was unwritten stays so.
    Copy {
        to: u64,
        from: u64,
        bytes: u64,
    },
    /// A copy to attached host memory, for which unwritten bytes are a fault.
    Download {
        to: u64,
        from: u64,
        bytes: u64,
    },
    Write {
        to: u64,
        #[serde(with = "as_bytes")]
        data: Vec<u8>,
    },
    /// Repeats the low `width` (1, 2 or 4) bytes of `pattern`. With `unwritten`, the memory counts as never written.
    Fill {
        span: Span,
        pattern: u32,
        width: u8,
        unwritten: bool,
    },
    /// Notes the device's clock when the steps before it have finished.
    Mark,
    /// Writes a `bool` for each element of `width` bytes: whether the device knows it to be unwritten.
    FindUnwritten {
        to: u64,
        from: Span,
        width: u8,
    },
    /// Only for devices with a matrix library.
    Matmul(Gemm),
    Replay {
        graph: u32,
        times: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub address: u64,
    pub bytes: u64,
}

impl Span {
    pub fn end(self) -> u64 {
        self.address + self.bytes
    }

    pub fn contains(self, address: u64) -> bool {
        (self.address..self.end()).contains(&address)
    }

    /// Which of `spans` an access of unknown origin was meant for: the nearest, if that is within 64 KiB.
    pub fn nearest(spans: impl Iterator<Item = Self>, address: u64) -> Option<(usize, Self)> {
        let distance =
            |span: &Self| span.address.saturating_sub(address).max(address.saturating_sub(span.end().max(1) - 1));
        spans.enumerate().filter(|(_, span)| distance(span) <= 1 << 16).min_by_key(|(_, span)| distance(span))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub function: u32,
    pub grid: Dim3,
    pub block: Dim3,
    /// In blocks. It divides the grid.
    pub cluster: Dim3,
    pub dynamic_smem: u32,
    /// The parameters, laid out as the kernel declares them.
    #[serde(with = "as_bytes")]
    pub params: SmallVec<[u8; 128]>,
    /// All memory that the kernel may reach, beside its module's variables and what it allocates. They may overlap.
    #[serde(with = "as_words")]
    pub regions: SmallVec<[Region; 4]>,
    pub textures: Vec<TextureArgument>,
    pub checks: Checks,
    /// Whether the device should report a [`super::Footprint`].
    pub footprint: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    /// Empty at address 0 for a null pointer.
    pub span: Span,
    /// Where in `params` its pointer stands. `None` if the kernel gets it some other way, as from a table.
    pub param_offset: Option<u32>,
    /// For a matrix that the kernel reaches through row pointers, the size of a row. Otherwise 0.
    pub row_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Checks {
    /// A user's kernel exactly as compiled: only an unmapped or misaligned address or a trap stops it, fatally.
    Off,
    /// A user's kernel, with every check that the device has.
    On,
    /// As `On`, and the emulator counts memory requests.
    Traffic,
    /// One of our own kernels: trusted on a GPU, checked on the emulator.
    Builtin,
    /// As `Builtin`, but it only moves elements, so storing an unwritten one passes that state on.
    BuiltinCopy,
}

/// `c[i] = a[i] × b[i]` for each `i` below `batches`, with `c` dense and row-major.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gemm {
    pub dtype: DType,
    /// The type of `c`: `dtype`, or `f32` for 16-bit floats.
    pub product: DType,
    pub m: u64,
    pub n: u64,
    pub k: u64,
    pub batches: u64,
    pub a: GemmOperand,
    pub b: GemmOperand,
    pub c: u64,
}

/// Strides count elements.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GemmOperand {
    pub address: u64,
    /// Column-major rather than row-major.
    pub transposed: bool,
    pub leading_stride: u64,
    pub batch_stride: u64,
}

/// Serde would otherwise take the bytes one by one.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<&'de [u8]>>(deserializer: D) -> Result<T, D::Error> {
        <&[u8]>::deserialize(deserializer).map(T::from)
    }
}

/// Serde would otherwise take addresses seven bits at a time.
mod as_words {
    use super::{Region, Span};
    use serde::{Deserialize, Deserializer, Serializer};
    use smallvec::SmallVec;

    type Words = [u64; 3];
    const NO_OFFSET: u32 = u32::MAX;

    pub fn serialize<S: Serializer>(regions: &[Region], serializer: S) -> Result<S::Ok, S::Error> {
        let mut words = SmallVec::<[Words; 8]>::new();
        for &Region { span, param_offset, row_bytes } in regions {
            words.push([span.address, span.bytes, bytemuck::cast([param_offset.unwrap_or(NO_OFFSET), row_bytes])]);
        }
        serializer.serialize_bytes(bytemuck::cast_slice(&words))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: FromIterator<Region>>(deserializer: D) -> Result<T, D::Error> {
        let region = |[address, bytes, rest]: Words| {
            let [offset, row_bytes]: [u32; 2] = bytemuck::cast(rest);
            Region { span: Span { address, bytes }, param_offset: (offset != NO_OFFSET).then_some(offset), row_bytes }
        };
        let bytes = <&[u8]>::deserialize(deserializer)?;
        Ok(bytes.chunks_exact(size_of::<Words>()).map(bytemuck::pod_read_unaligned).map(region).collect())
    }
}
