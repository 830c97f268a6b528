//! Computations as typed data: all that only reads and writes registers.

use super::{Exact, Format, Fragment, Mode, Relation, Rounding, Type};
use crate::base::Space;
use std::ops::Range;

#[derive(Clone, Debug)]
pub enum Operation {
    Integer(Integer, Type),
    /// Integer arithmetic that saturates, stops at zero or works on packed halves.
    Clamped {
        op: Integer,
        ty: Type,
        saturate: bool,
        relu: bool,
    },
    /// `mul`, or with `adds`, `mad`.
    Multiply {
        part: Part,
        ty: Type,
        adds: bool,
    },
    /// `mad24`, `mad.sat` and their kin.
    RareMultiply {
        part: Part,
        ty: Type,
        factor_bits: u32,
        saturate: bool,
    },
    /// The sum or the carry of `addc`, `subc` or `madc`. The fourth operand is the carry that comes in.
    WithCarry {
        part: Option<Part>,
        ty: Type,
        subtracts: bool,
        gives_carry: bool,
    },
    /// `dp4a` and `dp2a`, which skips so many bits of its second operand.
    Dot {
        left: Type,
        right: Type,
        skipped: u32,
    },
    /// On two halves or four bytes. The types are the result's and the operands' elements.
    Video {
        op: VideoOp,
        types: [Type; 3],
        saturate: bool,
        accumulate: bool,
    },
    /// On one word or predicate.
    Logic(Logic, Type),
    IsZero(Type),
    ShiftLeft(Type),
    ShiftRight(Type),
    FunnelShift {
        left: bool,
        clamps: bool,
    },
    Count(BitCount, Type),
    ExtractField(Type),
    InsertField,
    FieldMask {
        clamps: bool,
    },
    ExtendField {
        ty: Type,
        clamps: bool,
    },
    /// `lop3`.
    LookUp,
    /// `prmt`. A named mode has four fixed selectors to choose from.
    Permute(Option<[u32; 4]>),
    /// The second operand above the low `shift` bits of the first.
    Join {
        shift: u32,
    },
    Float(Exact, Type, Mode),
    Approximate(Approximation, Type, Mode),
    Sign(Sign, Type, Mode),
    /// `min` and `max` of floats.
    Extreme {
        greater: bool,
        ty: Type,
        mode: Mode,
        keeps_nan: bool,
        by_magnitude: bool,
    },
    /// Of one element of each operand.
    Compare {
        relation: Relation,
        ty: Type,
        flush: bool,
        element: u32,
    },
    Classify(Class, Format),
    /// One word or the other, by a predicate.
    Select,
    /// For `set`: `yes` for each true predicate, the second one's in the upper half.
    Truths {
        yes: u32,
    },
    /// `isspacep`, in a module whose constant memory has these addresses.
    InSpace {
        space: Space,
        constants: Vec<Range<u64>>,
    },
    /// From an integer of fewer than 32 bits to a word.
    Extend(Type),
    Saturate {
        to: Type,
        from: Type,
    },
    PackSaturated {
        to: Type,
        from: Type,
    },
    ToFloat {
        from: Type,
        mode: Mode,
    },
    ToInteger {
        to: Type,
        from: Type,
        rounding: Rounding,
        flush: bool,
    },
    /// With `whole`, by way of a whole number.
    BetweenFloats {
        to: Type,
        from: Type,
        mode: Mode,
        whole: Option<Rounding>,
    },
    /// The state of an `mbarrier` that expects so many arrivals.
    StartPhase,
    PendingCount,
    /// From an `mbarrier`'s state now, and an earlier state or its parity.
    PhaseIsOver {
        by_parity: bool,
    },
    /// `a × b + c` on the tensor cores.
    MatrixProduct {
        result: Fragment,
        operands: [Fragment; 3],
        saturate: bool,
    },
    /// The address of a row of a tile of `wgmma`'s, from a matrix descriptor and the row's number.
    TileRow {
        transposed: bool,
    },
    /// Moves the 16-bit elements of 8×8 tiles between lanes.
    MoveTiles {
        how: TileMove,
        tiles: usize,
        transposed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    Add,
    Subtract,
    Negate,
    Absolute,
    Min,
    Max,
    Divide,
    Remainder,
    /// `sad`: the third operand plus the distance between the others.
    AddDistance,
}

/// Which bits of a product are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Low,
    High,
    Wide,
}

#[derive(Clone, Copy, Debug)]
pub enum VideoOp {
    Add,
    Subtract,
    Average,
    Distance,
    Min,
    Max,
    Compare(Relation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
    Not,
}

#[derive(Clone, Copy, Debug)]
pub enum BitCount {
    Ones,
    LeadingZeros,
    Reverse,
    /// `bfind`.
    Highest {
        as_shift: bool,
    },
    /// `fns`.
    Nth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approximation {
    Divide,
    Reciprocal,
    ReciprocalRoot,
    Sine,
    Cosine,
    Log2,
    Exp2,
    Tanh,
}

#[derive(Clone, Copy, Debug)]
pub enum Sign {
    Clear,
    Flip,
    /// The first operand's, on the second.
    Copy,
}

#[derive(Clone, Copy, Debug)]
pub enum Class {
    Finite,
    Infinite,
    Number,
    NotANumber,
    Normal,
    Subnormal,
}

#[derive(Clone, Copy, Debug)]
pub enum TileMove {
    /// `movmatrix`.
    InRegisters,
    /// From the four words of a tile's row, which each lane has loaded, to fragments.
    FromRows,
    ToRows,
}

/// How a computation's results depend on its sources, for those who trace values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// On all of them.
    Mix,
    /// Each result is the source in its place.
    Copy,
    /// On all of them, unless one holds this word, which settles the result alone.
    Absorb(u32),
    /// On the third source, and on the first or the second as that says.
    Select,
    /// Parts of the sources stand side by side in the result, and may be taken apart again.
    Pack,
    /// On the sources in other lanes too, as [`gathering`](super::gathering) tells.
    Warp,
}

impl Operation {
    pub fn flow(&self) -> Flow {
        match self {
            Self::Multiply { adds: false, .. } | Self::Logic(Logic::And, _) => Flow::Absorb(0),
            Self::Logic(Logic::Or, _) => Flow::Absorb(!0),
            Self::Select => Flow::Select,
            Self::InsertField | Self::Permute(_) | Self::Join { .. } => Flow::Pack,
            Self::BetweenFloats { to, .. } if to.packed => Flow::Pack,
            Self::MatrixProduct { .. } | Self::MoveTiles { .. } => Flow::Warp,
            _ => Flow::Mix,
        }
    }
}
