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

    /// Whether its sums have no subnormal numbers.
    pub fn flushes(self) -> bool {
        FORMATS[self.0 as usize].1 == 8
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
        let ((_, format, rounds), [interleave, swizzle, promotion]) =
            (FORMATS[self.format.0 as usize], self.size_numbers());
        let mut words: Descriptor = [0; 32];
        [words[0], words[1]] = [self.address as u32, (self.address >> 32) as u32];
        words[2] = (self.axes.len() as u32 - 1) << 4 | format << 7 | interleave << 11 | swizzle << 13;
        words[2] |= u32::from(self.fills_with_nan) << 15 | u32::from(rounds) << 16 | promotion << 17;
        for (index, axis) in self.axes.iter().enumerate() {
            if let Some(outer) = index.checked_sub(1) {
                words[3 + outer] = (axis.stride >> 4) as u32;
                words[7] |= ((axis.stride >> 36) as u32) << (4 * outer);
            }
            words[8 + index] = (axis.length - 1) as u32;
            words[13] |= (axis.step - 1) << (3 * index);
            words[13 + (index + 3) / 4] |= (axis.box_length - 1) << ((index + 3) % 4 * 8);
        }
        words
    }

    /// `None` for bytes that no driver has made.
    pub fn decode(words: &Descriptor) -> Option<Self> {
        let field = |lowest: u32, bits: u32| words[2] >> lowest & !(!0 << bits);
        let format = FORMATS.iter().position(|format| (format.1, format.2) == (field(7, 4), field(16, 1) != 0))?;
        let format = TensorFormat(format as u8);
        let axis = |index: usize| TensorAxis {
            length: u64::from(words[8 + index]) + 1,
            stride: index.checked_sub(1).map_or(format.dtype().size() as u64, |outer| {
                u64::from(words[3 + outer]) << 4 | u64::from(words[7] >> (4 * outer) & 15) << 36
            }),
            box_length: (words[13 + (index + 3) / 4] >> ((index + 3) % 4 * 8) & 255) + 1,
            step: (words[13] >> (3 * index) & 7) + 1,
        };
        let [interleave, swizzle, l2_promotion] = Self::sizes([field(11, 2), field(13, 2), field(17, 2)]);
        let rank = Some(field(4, 3) as usize + 1).filter(|rank| *rank <= MOST_TENSOR_AXES && field(0, 1) == 0)?;
        let (address, axes) = (u64::from(words[0]) | u64::from(words[1]) << 32, (0..rank).map(axis).collect());
        let map = Self { address, format, axes, interleave, swizzle, l2_promotion, fills_with_nan: field(15, 1) != 0 };
        map.check(|_| String::new()).is_ok().then_some(map)
    }
}
