//! What atomics do to an element of memory.

use super::float::{canonical, flush};
use super::types::Operands;
use super::{Exact, Format, Mode, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Exchange,
    CompareAndSwap(Type),
    Add(Type),
    /// The unit that adds `f32` in global memory has no subnormal numbers.
    FlushingAdd,
    Min(Type),
    Max(Type),
    And,
    Or,
    Xor,
    Increment(Type),
    Decrement(Type),
    /// Arrivals and announced bytes at an `mbarrier`. With `leaves`, later phases do not wait for those that arrive.
    Signal {
        leaves: bool,
    },
}

impl Update {
    /// An element's new value, from the old one and up to two operands.
    #[inline(always)]
    pub fn apply(self, old: u64, b: u64, c: u64) -> u64 {
        let single = |bits: u64| f32::from_bits(bits as u32);
        match self {
            Self::Exchange => b,
            Self::CompareAndSwap(ty) if old == b & ty.mask() => c,
            Self::CompareAndSwap(_) => old,
            Self::FlushingAdd => canonical(flush(flush(single(old)) + flush(single(b)))).to_bits().into(),
            Self::Add(ty) => match ty.format() {
                None => old.wrapping_add(b),
                Some(Format::F32) => canonical(single(old) + single(b)).to_bits().into(),
                Some(Format::F64) => (f64::from_bits(old) + f64::from_bits(b)).to_bits(),
                Some(format) => self.apply_to_floats(ty, format, old, b),
            },
            Self::Min(ty) | Self::Max(ty) if let Some(format) = ty.format() => self.apply_to_floats(ty, format, old, b),
            Self::Min(ty) => ty.integer(old).min(ty.integer(b)) as u64,
            Self::Max(ty) => ty.integer(old).max(ty.integer(b)) as u64,
            Self::And => old & b,
            Self::Or => old | b,
            Self::Xor => old ^ b,
            Self::Increment(ty) if old >= b & ty.mask() => 0,
            Self::Increment(_) => old + 1,
            Self::Decrement(ty) if old == 0 || old > b & ty.mask() => b,
            Self::Decrement(_) => old - 1,
            Self::Signal { leaves } => Phase::from_bits(old).after(b, c, leaves).bits(),
        }
    }

    fn apply_to_floats(self, ty: Type, format: Format, old: u64, b: u64) -> u64 {
        let mode = Mode::plain(format);
        let element = ty.for_each_element(|[a, b, ..]: Operands| {
            let (a, b) = (mode.read(a), mode.read(b));
            mode.finish(match self {
                Self::Min(_) => a.min(b),
                Self::Max(_) => a.max(b),
                _ => Exact::Add.apply(format, mode.rounding, [a, b, 0.0]),
            })
        });
        element([old, b, 0, 0])
    }
}

/// The 64 bits of an `mbarrier`. Each count has 20.
#[derive(Clone, Copy)]
pub struct Phase {
    pub parity: u64,
    pub expected: u64,
    pub pending: u64,
    /// Bytes that have been announced and not yet copied.
    in_flight: u64,
}

const COUNT: u64 = (1 << 20) - 1;

impl Phase {
    pub fn start(count: u32) -> Self {
        Self { parity: 0, expected: count.into(), pending: count.into(), in_flight: 0 }
    }

    pub fn from_bits(bits: u64) -> Self {
        Self { parity: bits >> 63, expected: bits & COUNT, pending: bits >> 20 & COUNT, in_flight: bits >> 40 & COUNT }
    }

    pub fn bits(self) -> u64 {
        self.parity << 63 | self.expected & COUNT | (self.pending & COUNT) << 20 | (self.in_flight & COUNT) << 40
    }

    /// Below zero if more have been copied than announced.
    pub fn awaited_bytes(self) -> i64 {
        (self.in_flight as i64) << 44 >> 44
    }

    fn after(mut self, arrivals: u64, announced: u64, leaves: bool) -> Self {
        self.expected = self.expected.wrapping_sub(if leaves { arrivals } else { 0 });
        self.pending = self.pending.wrapping_sub(arrivals);
        self.in_flight = self.in_flight.wrapping_add(announced);
        let is_complete = (self.pending | self.in_flight) & COUNT == 0;
        if is_complete { Self { parity: self.parity ^ 1, pending: self.expected, ..self } } else { self }
    }
}
