use super::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use std::{fmt, ops::RangeInclusive, str::FromStr};

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DType {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// As CUDA's `__nv_fp8_e4m3`: up to 448, with no infinity.
    F8E4M3,
    F8E5M2,
}

use DType::*;

impl DType {
    pub const ALL: [DType; 15] = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, F64, F8E4M3, F8E5M2];

    pub fn name(self) -> &'static str {
        const NAMES: [&str; 15] = [
            "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64", "f8e4m3",
            "f8e5m2",
        ];
        NAMES[self as usize]
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Bool | I8 | U8 | F8E4M3 | F8E5M2 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// The unsigned type of the same size.
    pub fn bits(self) -> Self {
        [Self::U8, Self::U16, Self::U32, Self::U64][self.size().ilog2() as usize]
    }

    pub fn is_float(self) -> bool {
        matches!(self, F16 | BF16 | F32 | F64 | F8E4M3 | F8E5M2)
    }

    /// Whether it is a float of 8 or 16 bits.
    pub fn is_narrow_float(self) -> bool {
        matches!(self, F16 | BF16 | F8E4M3 | F8E5M2)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Bool
    }

    /// The whole numbers that the type holds, unless it is a float.
    pub fn integer_range(self) -> Option<RangeInclusive<i128>> {
        let values = 1i128 << (8 * self.size());
        match self {
            Bool => Some(0..=1),
            _ if self.is_float() => None,
            _ if self.is_signed_integer() => Some(-values / 2..=values / 2 - 1),
            _ => Some(0..=values - 1),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    /// Takes our names, and those that C, NumPy and PyTorch users type out of habit.
    fn from_str(name: &str) -> Result<Self, Error> {
        let short = match name {
            "float" => "f32".into(),
            "double" => "f64".into(),
            "half" => "f16".into(),
            "int" => "i32".into(),
            "float8_e4m3fn" | "float8_e4m3" | "fp8_e4m3" | "e4m3" => "f8e4m3".into(),
            "float8_e5m2" | "fp8_e5m2" | "e5m2" => "f8e5m2".into(),
            _ => name.trim_end_matches("_t").replace("uint", "u").replace("int", "i").replace("float", "f"),
        };
        Self::ALL.into_iter().find(|dtype| dtype.name() == short).ok_or_else(|| {
            Error::new(ErrorKind::DType, format!("there is no element type {name:?}"))
                .note(format!("the types are {}", Self::ALL.map(Self::name).join(" ")))
        })
    }
}
