//! A tensor in global memory, as the tensor memory accelerator (TMA) copies boxes of it.

use crate::base::{DType, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

/// The bytes of a `CUtensorMap`, as words. The first two hold the tensor's address.
pub type Descriptor = [u32; 32];

pub const MOST_TENSOR_AXES: usize = 5;

/// Addresses, strides and the rows of a box are multiples of this many bytes.
const GRANULE: u64 = 16;
const LONGEST_BOX_SIDE: u32 = 256;
const LARGEST_BOX: u64 = 228 << 10;

/// By `CUtensorMapDataType`: the element type, its number in a descriptor, and whether loads round it to `tf32`.
const FORMATS: [(DType, u32, bool); 13] = [
    (DType::U8, 0, false),
    (DType::U16, 1, false),
    (DType::U32, 2, false),
    (DType::I32, 3, false),
    (DType::U64, 4, false),
    (DType::I64, 5, false),
    (DType::F16, 6, false),
    (DType::F32, 7, false),
    (DType::F64, 9, false),
    (DType::BF16, 10, false),
    (DType::F32, 8, false),
    (DType::F32, 7, true),
    (DType::F32, 8, true),
];

/// Its fields are the arguments of `cuTensorMapEncodeTiled`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorMap {
    pub address: u64,
    pub format: TensorFormat,
    /// The contiguous one first.
    pub axes: Vec<TensorAxis>,
    /// These three count bytes, and are 0 for none.
    pub interleave: u32,
    pub swizzle: u32,
    pub l2_promotion: u32,
    /// Whether a load gives NaN outside the tensor, and not zero.
    pub fills_with_nan: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorAxis {
    pub length: u64,
    /// In bytes. For the first axis, an element's size.
    pub stride: u64,
    pub box_length: u32,
    /// A copy takes every so many elements of the box.
    pub step: u32,
}

/// A `CUtensorMapDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorFormat(u8);

impl TensorFormat {
    pub const TF32: Self = Self(11);

    pub fn numbered(number: u32) -> Option<Self> {
        ((number as usize) < FORMATS.len()).then_some(Self(number as u8))
    }

    /// A type that has no format of its own is copied as unsigned integers.
    pub fn of(dtype: DType) -> Self {
        let own = FORMATS.iter().position(|format| format.0 == dtype);
        Self(own.or_else(|| FORMATS.iter().position(|format| format.0.size() == dtype.size())).unwrap_or(0) as u8)
    }

    pub fn number(self) -> u32 {
        self.0.into()
    }

    pub fn dtype(self) -> DType {
        FORMATS[self.0 as usize].0
    }

    pub fn rounds_to_tf32(self) -> bool {
        FORMATS[self.0 as usize].2
    }
}

impl TensorAxis {
    /// How many elements a copy takes.
    pub fn taken(self) -> u32 {
        self.box_length.div_ceil(self.step)
    }
}

/// The driver numbers a size by how often `smallest` is doubled, from 1. No size is 0.
fn size_number(bytes: u32, smallest: u32) -> u32 {
    (bytes / smallest).checked_ilog2().map_or(0, |doublings| doublings + 1)
}

impl TensorMap {
    /// The sizes that the driver's numbers for the interleave, the swizzle and the L2 promotion stand for.
    pub fn sizes(numbers: [u32; 3]) -> [u32; 3] {
        let smallest = [16, 32, 64];
        std::array::from_fn(|at| numbers[at].checked_sub(1).map_or(0, |doublings| smallest[at] << doublings.min(16)))
    }

    /// The driver's numbers for the interleave, the swizzle and the L2 promotion.
    pub fn size_numbers(&self) -> [u32; 3] {
        [size_number(self.interleave, 16), size_number(self.swizzle, 32), size_number(self.l2_promotion, 64)]
    }

    /// The bytes in one row of a box.
    pub fn row_bytes(&self) -> u32 {
        self.axes[0].box_length * self.axes[0].stride as u32
    }

    /// The bytes that one copy moves, and signals to its `mbarrier`.
    pub fn box_bytes(&self) -> u64 {
        self.axes[1..].iter().fold(self.row_bytes().into(), |bytes, axis| bytes * u64::from(axis.taken()))
    }

    /// From its address to the end of its last element.
    pub fn extent(&self) -> u64 {
        let reach = |axis: &TensorAxis| (axis.length - 1).saturating_mul(axis.stride);
        self.axes.iter().map(reach).fold(self.axes[0].stride, u64::saturating_add)
    }

    /// Refuses what the driver would, with the reason. `name` spells an axis as the user counts it.
    pub fn check(&self, name: impl Fn(usize) -> String) -> Result<()> {
        let refuse = |why: String, advice: &str| Err(Error::new(ErrorKind::Argument, why).note(advice));
        let (dtype, granule) = (self.format.dtype(), GRANULE.max(self.interleave.into()));
        if !(1..=MOST_TENSOR_AXES).contains(&self.axes.len()) {
            let why = format!("a tensor map has 1 to {MOST_TENSOR_AXES} axes, not {}", self.axes.len());
            return refuse(why, "join axes that follow each other in memory");
        }
        for (what, bytes, choices) in [
            ("interleave", self.interleave, &[0, 16, 32][..]),
            ("swizzle", self.swizzle, &[0, 32, 64, 128]),
            ("L2 promotion", self.l2_promotion, &[0, 64, 128, 256]),
        ] {
            if !choices.contains(&bytes) {
                return refuse(format!("no {what} has {bytes} bytes"), &format!("the choices are {choices:?}"));
            }
        }
        if self.interleave != 0 && (self.axes.len() < 3 || self.interleave == 32 && self.swizzle != 32) {
            return refuse(
                "this tensor map cannot be interleaved".into(),
                "that takes 3 axes, and for 32 bytes a swizzle of 32",
            );
        }
        if !self.address.is_multiple_of(granule) {
            let why = format!("the tensor starts {} bytes past a multiple of {granule}", self.address % granule);
            return refuse(why, "start it at such a multiple, and move the box by its coordinates");
        }
        for (index, &TensorAxis { length, stride, box_length, step }) in self.axes.iter().enumerate() {
            let axis = name(index);
            if !(1..=1 << 32).contains(&length) {
                return refuse(format!("the tensor is {length} long in {axis}"), "a side is from 1 to 2³² long");
            }
            if index > 0 && (!stride.is_multiple_of(granule) || stride >> 40 != 0) {
                let why =
                    format!("the stride of {axis} is {stride} bytes, and must be a multiple of {granule} below 2⁴⁰");
                return refuse(why, "pad the rows; the tensor's own length may stay as it is");
            }
            if !(1..=LONGEST_BOX_SIDE).contains(&box_length) {
                let why = format!("the box is {box_length} long in {axis}, and a side is from 1 to {LONGEST_BOX_SIDE}");
                return refuse(why, "a larger tile takes several copies");
            }
            if !(1..=8).contains(&step) {
                return refuse(
                    format!("the step in {axis} is {step}, and must be from 1 to 8"),
                    "1 takes every element",
                );
            }
        }
        let (row, first) = (self.row_bytes(), self.axes[0]);
        let sum = format!("a row of the box has {} × {} = {row} bytes", first.box_length, first.stride);
        if self.interleave == 0 && !u64::from(row).is_multiple_of(GRANULE) {
            let advice = format!("make the box a multiple of {} long in {}", GRANULE / first.stride, name(0));
            return refuse(format!("{sum}, which is no multiple of {GRANULE}"), &advice);
        }
        if self.interleave == 0 && self.swizzle != 0 && row > self.swizzle {
            let advice = format!("make the box {} long in {}", u64::from(self.swizzle) / first.stride, name(0));
            return refuse(format!("{sum}, which is more than its swizzle of {}", self.swizzle), &advice);
        }
        if self.box_bytes() > LARGEST_BOX {
            let why = format!("the box has {} bytes, and shared memory {LARGEST_BOX}", self.box_bytes());
            return refuse(why, "use a smaller box");
        }
        if self.fills_with_nan && !dtype.is_float() {
            return refuse(format!("a tensor of {dtype} cannot be filled with NaN"), "fill it with zeros");
        }
        Ok(())
    }

    /// Lays out a checked map as a Hopper GPU's driver does, so that the emulator can read that driver's too.
    pub fn encode(&self) -> Descriptor {
        use TensorField::*;
        let ((_, format, rounds), [interleave, swizzle, promotion]) =
            (FORMATS[self.format.0 as usize], self.size_numbers());
        let mut fields = vec![
            (Address(0), self.address as u32),
            (Address(1), (self.address >> 32) as u32),
            (Rank, self.axes.len() as u32 - 1),
            (Format, format),
            (Interleave, interleave),
            (Swizzle, swizzle),
            (Fill, self.fills_with_nan.into()),
            (Rounds, rounds.into()),
            (Promotion, promotion),
        ];
        for (index, &TensorAxis { length, stride, box_length, step }) in self.axes.iter().enumerate() {
            fields.extend([
                (Length(index), (length - 1) as u32),
                (Step(index), step - 1),
                (BoxLength(index), box_length - 1),
            ]);
            if index > 0 {
                fields.extend([(StrideLow(index), (stride >> 4) as u32), (StrideHigh(index), (stride >> 36) as u32)]);
            }
        }
        let mut words: Descriptor = [0; 32];
        for (field, value) in fields {
            let (word, lowest, _) = field.place();
            words[word] |= value << lowest;
        }
        words
    }

    /// `None` for bytes that no driver has made.
    pub fn decode(words: &Descriptor) -> Option<Self> {
        use TensorField::*;
        let get = |field: TensorField| {
            let (word, lowest, bits) = field.place();
            words[word] >> lowest & u32::MAX >> (32 - bits)
        };
        let wide = |field| u64::from(get(field));
        let format = FORMATS.iter().position(|format| (format.1, format.2) == (get(Format), get(Rounds) != 0))?;
        let format = TensorFormat(format as u8);
        let axis = |index: usize| TensorAxis {
            length: wide(Length(index)) + 1,
            stride: match index {
                0 => format.dtype().size() as u64,
                _ => wide(StrideLow(index)) << 4 | wide(StrideHigh(index)) << 36,
            },
            box_length: get(BoxLength(index)) + 1,
            step: get(Step(index)) + 1,
        };
        let [interleave, swizzle, l2_promotion] = Self::sizes([Interleave, Swizzle, Promotion].map(get));
        let rank = Some(get(Rank) as usize + 1).filter(|rank| *rank <= MOST_TENSOR_AXES && get(Im2col) == 0)?;
        let (address, axes) = (wide(Address(0)) | wide(Address(1)) << 32, (0..rank).map(axis).collect());
        let map = Self { address, format, axes, interleave, swizzle, l2_promotion, fills_with_nan: get(Fill) != 0 };
        map.check(|_| String::new()).is_ok().then_some(map)
    }
}

/// A field of a [`Descriptor`]. Ranks, lengths and steps are kept less one, and strides in units of 16 bytes.
#[derive(Clone, Copy)]
pub enum TensorField {
    /// The low or the high word.
    Address(usize),
    Im2col,
    Rank,
    Format,
    Interleave,
    Swizzle,
    Fill,
    Rounds,
    Promotion,
    /// These are of an axis. The first has no stride.
    StrideLow(usize),
    StrideHigh(usize),
    Length(usize),
    Step(usize),
    BoxLength(usize),
}

impl TensorField {
    /// Its word, its lowest bit there, and its number of bits.
    pub fn place(self) -> (usize, u32, u32) {
        match self {
            Self::Address(half) => (half, 0, 32),
            Self::Im2col => (2, 0, 1),
            Self::Rank => (2, 4, 3),
            Self::Format => (2, 7, 4),
            Self::Interleave => (2, 11, 2),
            Self::Swizzle => (2, 13, 2),
            Self::Fill => (2, 15, 1),
            Self::Rounds => (2, 16, 1),
            Self::Promotion => (2, 17, 2),
            Self::StrideLow(axis) => (2 + axis, 0, 32),
            Self::StrideHigh(axis) => (7, 4 * (axis as u32 - 1), 4),
            Self::Length(axis) => (8 + axis, 0, 32),
            Self::Step(axis) => (13, 3 * axis as u32, 3),
            Self::BoxLength(axis) => (13 + axis.div_ceil(4), (axis as u32 + 3) % 4 * 8, 8),
        }
    }
}
