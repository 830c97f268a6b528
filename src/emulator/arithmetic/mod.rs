//! What each computation means.
//!
//! An [`Operation`] is typed data. Its meaning is written once, as a function of one thread's values, from which
//! `rowwise` makes the [`Routine`] that runs it for a block.

mod atomics;
mod bits;
mod compare;
mod convert;
mod float;
mod fragment;
mod integer;
mod matrix;
mod operation;
mod real;
mod rowwise;
mod swizzle;
mod types;

pub use atomics::{Phase, Update};
pub use compare::Relation;
pub use float::Mode;
pub use fragment::Fragment;
pub use matrix::{Gathering, Sources, gathering};
pub use operation::{Approximation, BitCount, Class, Flow, Integer, Logic, Operation, Part, Sign, TileMove, VideoOp};
pub use real::{Exact, Format, Rounding};
pub use rowwise::{Column, Linearity, Pass, Routine};
pub use swizzle::swizzled;
pub use types::{Kind, Type};

use rowwise::map;

/// `None` if the operation does not exist for its types.
pub fn routine(operation: &Operation) -> Option<Routine> {
    use Operation::*;
    match *operation {
        Integer(op, ty) => integer::plain(op, ty),
        Clamped { op, ty, saturate, relu } => integer::clamped(op, ty, saturate, relu),
        Multiply { part, ty, adds } => integer::multiply(part, ty, adds),
        RareMultiply { part, ty, factor_bits, saturate } => integer::rare_multiply(part, ty, factor_bits, saturate),
        WithCarry { part, ty, subtracts, gives_carry } => integer::with_carry(part, ty, subtracts, gives_carry),
        Dot { left, right, skipped } => integer::dot_product(left, right, skipped),
        Video { op, types, saturate, accumulate } => integer::video(op, types, saturate, accumulate),
        Logic(logic, ty) => bits::logic(logic, ty),
        IsZero(ty) => bits::is_zero(ty),
        ShiftLeft(ty) => bits::shift_left(ty),
        ShiftRight(ty) => bits::shift_right(ty),
        FunnelShift { left, clamps } => bits::funnel_shift(left, clamps),
        Count(count, ty) => bits::count(count, ty),
        ExtractField(ty) => bits::extract_field(ty),
        InsertField => bits::insert_field(),
        FieldMask { clamps } => bits::field_mask(clamps),
        ExtendField { ty, clamps } => bits::extend_field(ty, clamps),
        LookUp => bits::look_up(),
        Permute(selectors) => bits::permute(selectors),
        Join { shift } => bits::join_at(shift),
        Float(exact, ty, mode) => float::exact(exact, ty, mode),
        Approximate(function, ty, mode) => float::approximate(function, ty, mode),
        Sign(sign, ty, mode) => float::sign(sign, ty, mode),
        Extreme { greater, ty, mode, keeps_nan, by_magnitude } => {
            float::extreme(greater, ty, mode, keeps_nan, by_magnitude)
        }
        Compare { relation, ty, flush, element } => compare::compare(relation, ty, flush, element),
        Classify(class, format) => compare::classify(class, format),
        Select => compare::select(),
        Truths { yes } => map(move |low: u32, high: u32, ()| low & yes | (high & yes) << 16),
        InSpace { space, ref constants } => compare::in_space(space, constants.clone()),
        Extend(ty) => convert::extend(ty),
        Saturate { to, from } => convert::saturate(to, from),
        PackSaturated { to, from } => convert::pack_saturated(to, from),
        ToFloat { from, mode } => convert::to_float(from, mode),
        ToInteger { to, from, rounding, flush } => convert::to_integer(to, from, rounding, flush),
        BetweenFloats { to, from, mode, whole } => convert::between_floats(to, from, mode, whole),
        StartPhase => map(|count: u32, (), ()| Phase::start(count).bits()),
        PendingCount => map(|state: u64, (), ()| Phase::from_bits(state).pending as u32),
        PhaseIsOver { by_parity } => map(move |now: u64, then: u64, ()| {
            Phase::from_bits(now).parity != if by_parity { then & 1 } else { Phase::from_bits(then).parity }
        }),
        MatrixProduct { result, operands, saturate } => matrix::product(result, operands, saturate),
        TileRow { transposed } => swizzle::tile_row(transposed),
        MoveTiles { how, tiles, transposed } => matrix::move_tiles(how, tiles, transposed),
    }
}
