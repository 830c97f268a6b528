//! PTX's types, and the Rust types that stand for them in loops over lanes.

use super::real::Format;
use crate::emulator::lanes::{halves, join, truth};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Predicate,
    /// Untyped bits too.
    Unsigned,
    Signed,
    Float(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    /// Of one element.
    pub bits: u32,
    /// Two elements side by side, as in `f16x2`.
    pub packed: bool,
}

impl Type {
    pub const PREDICATE: Self = Self::of(Kind::Predicate, 32);
    pub const B32: Self = Self::of(Kind::Unsigned, 32);
    pub const B64: Self = Self::of(Kind::Unsigned, 64);
    pub const F32: Self = Self::of(Kind::Float(Format::F32), 32);
    pub const F64: Self = Self::of(Kind::Float(Format::F64), 64);

    pub const fn of(kind: Kind, bits: u32) -> Self {
        Self { kind, bits, packed: false }
    }

    pub fn named(word: &str) -> Option<Self> {
        let (word, packed) = word.strip_suffix("x2").map_or((word, false), |element| (element, true));
        let float = |format, bits| Self { kind: Kind::Float(format), bits, packed };
        Some(match word {
            "pred" => Self::PREDICATE,
            "f16" => float(Format::F16, 16),
            "bf16" => float(Format::BF16, 16),
            "tf32" => float(Format::TF32, 32),
            "f32" => float(Format::F32, 32),
            "f64" => float(Format::F64, 64),
            "e4m3" => float(Format::E4M3, 8),
            "e5m2" => float(Format::E5M2, 8),
            _ => {
                let kind = if word.starts_with('s') { Kind::Signed } else { Kind::Unsigned };
                let bits = word.strip_prefix(['b', 'u', 's'])?.parse().ok()?;
                [4, 8, 16, 32, 64].contains(&bits).then_some(Self { kind, bits, packed })?
            }
        })
    }

    pub fn format(self) -> Option<Format> {
        match self.kind {
            Kind::Float(format) => Some(format),
            _ => None,
        }
    }

    pub fn is_signed(self) -> bool {
        self.kind == Kind::Signed
    }

    pub fn bytes(self) -> u32 {
        (self.bits << u32::from(self.packed)) / 8
    }

    /// How many rows a value takes.
    pub fn rows(self) -> usize {
        if self.bytes() == 8 { 2 } else { 1 }
    }

    /// The bits of one element.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The integer in the low bits. Those above a value's own width may hold anything.
    pub fn integer(self, bits: u64) -> i128 {
        let unused = 64 - self.bits;
        if self.is_signed() { ((bits << unused) as i64 >> unused).into() } else { (bits & self.mask()).into() }
    }

    pub fn saturate(self, value: i128) -> i128 {
        let top = i128::from(self.mask());
        if self.is_signed() { value.clamp(-top / 2 - 1, top / 2) } else { value.clamp(0, top) }
    }

    /// Extends a function of single elements to values of this type, which may hold two.
    #[inline(always)]
    pub fn for_each_element(self, function: impl Fn(Operands) -> u64) -> impl Fn(Operands) -> u64 {
        move |operands| {
            let element = |shift: u32| function(operands.map(|bits| bits >> shift & self.mask())) & self.mask();
            if self.packed { element(0) | element(self.bits) << self.bits } else { element(0) }
        }
    }
}

/// The bits of one lane's operands.
pub type Operands = [u64; 4];

/// A Rust type that a lane's value can have.
pub trait Lane: Copy + 'static {
    const KIND: Kind;
    const ROWS: usize;

    fn from_bits(bits: u64) -> Self;

    fn bits(self) -> u64;
}

macro_rules! lanes {
    ($($rust:ty: $ptx:expr, $from:expr, $into:expr;)*) => {$(
        impl Lane for $rust {
            const KIND: Kind = $ptx.kind;
            const ROWS: usize = size_of::<Self>().div_ceil(4);

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                $into(self)
            }
        }
    )*};
    ($($rust:ty: $kind:ident),*) => {
        lanes! { $($rust: Type::of(Kind::$kind, <$rust>::BITS), |bits| bits as $rust, |value| value as u64;)* }
    };
}

lanes!(u16: Unsigned, i16: Signed, u32: Unsigned, i32: Signed, u64: Unsigned, i64: Signed);

lanes! {
    f32: Type::F32, |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into();
    f64: Type::F64, f64::from_bits, f64::to_bits;
    bool: Type::PREDICATE, |bits| bits as u32 != 0, |value| truth(value).into();
    [u32; 2]: Type::B64, halves, |[low, high]: [u32; 2]| join(low, high);
    // An operand that is not there.
    (): Type::B32, |_| (), |()| 0;
}

/// Evaluates `$body` with `$name` as the Rust type of an integer [`Type`]; `None` for any other.
macro_rules! with_integer {
    ($ty:expr, $name:ident => $body:expr) => {
        with_integer!($ty, $name => $body; (16, false) u16, (16, true) i16, (32, false) u32, (32, true) i32, (64, false) u64, (64, true) i64)
    };
    ($ty:expr, $name:ident => $body:expr; $($case:tt $rust:ty),*) => {
        match ($ty.bits, $ty.is_signed()) {
            _ if $ty.packed || $ty.format().is_some() => None,
            $($case => {
                type $name = $rust;
                $body
            })*
            _ => None,
        }
    };
}

/// As [`with_integer`], for operations whose low bits depend neither on the sign nor on higher bits.
macro_rules! with_bits {
    ($ty:expr, $name:ident => $body:expr) => {
        $crate::emulator::arithmetic::types::with_integer!($ty, $name => $body; (..=32, _) u32, (64, _) u64)
    };
}

pub(super) use {with_bits, with_integer};
