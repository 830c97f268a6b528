//! Logic, shifts and bit fields.

use super::rowwise::{Linearity, Routine, linear, map, map_bits};
use super::types::{Type, with_bits, with_integer};
use super::{BitCount, Logic};

/// So many one bits, from the lowest up.
fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// How `.clamp` or `.wrap` brings a count of bits into range.
#[inline(always)]
fn limit(clamps: bool, count: u32) -> u32 {
    (count & if clamps { u32::MAX } else { 31 }).min(32)
}

pub fn logic(logic: Logic, ty: Type) -> Option<Routine> {
    let of_words = if logic == Logic::Not { Linearity::Sum } else { Linearity::Bitwise };
    let linearity = if ty == Type::PREDICATE { Linearity::OfPredicates } else { of_words };
    match logic {
        Logic::And => linear(linearity, |a: u32, b: u32, ()| a & b),
        Logic::Or => linear(linearity, |a: u32, b: u32, ()| a | b),
        Logic::Xor => linear(linearity, |a: u32, b: u32, ()| a ^ b),
        Logic::Not => linear(linearity, |a: u32, (), ()| !a),
    }
}

pub fn is_zero(ty: Type) -> Option<Routine> {
    map_bits(1, move |[a, ..]| (a & ty.mask() == 0).into())
}

pub fn shift_left(ty: Type) -> Option<Routine> {
    with_bits!(ty, T => linear(Linearity::Scaling, |a: T, by, ()| a.unbounded_shl(by)))
}

pub fn shift_right(ty: Type) -> Option<Routine> {
    with_integer!(ty, T => linear(Linearity::ShiftRight, |a: T, by, ()| a.unbounded_shr(by)))
}

pub fn funnel_shift(left: bool, clamps: bool) -> Option<Routine> {
    map(move |low: u32, high: u32, by| {
        let by = if left { 32 - limit(clamps, by) } else { limit(clamps, by) };
        low.unbounded_shr(by) | high.unbounded_shl(32 - by)
    })
}

pub fn count(count: BitCount, ty: Type) -> Option<Routine> {
    match count {
        BitCount::Ones => with_bits!(ty, T => map(|a: T, (), ()| a.count_ones())),
        BitCount::LeadingZeros => with_bits!(ty, T => map(|a: T, (), ()| a.leading_zeros())),
        BitCount::Reverse => with_bits!(ty, T => map(|a: T, (), ()| a.reverse_bits())),
        BitCount::Highest { as_shift } => map_bits(1, move |[a, ..]| {
            let value = ty.integer(a);
            let place = (if value < 0 { !value } else { value }).checked_ilog2();
            place.map_or(u32::MAX, |place| if as_shift { ty.bits - 1 - place } else { place }).into()
        }),
        BitCount::Nth => {
            map_bits(3, |[mask, base, offset, _]| nth_set_bit(mask as u32, base as u32, offset as i32).into())
        }
    }
}

/// The place of the `offset`th one bit from `base` on, downwards if that is negative.
fn nth_set_bit(mask: u32, base: u32, offset: i32) -> u32 {
    let is_set = |place: &u32| mask.unbounded_shr(*place) & 1 != 0;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX)
}

pub fn extract_field(ty: Type) -> Option<Routine> {
    with_integer!(ty, T => map(|a: T, start: u32, length: u32| {
        let (field, unused) = (a.unbounded_shr(start & 0xFF), T::BITS.saturating_sub(length & 0xFF));
        field.unbounded_shl(unused).unbounded_shr(unused)
    }))
}

pub fn insert_field() -> Option<Routine> {
    map_bits(4, |[field, base, start, length]| {
        let start = start as u32 & 0xFF;
        let mask = ones(length & 0xFF).unbounded_shl(start);
        base & !mask | field.unbounded_shl(start) & mask
    })
}

pub fn field_mask(clamps: bool) -> Option<Routine> {
    map_bits(2, move |[start, bits, ..]| ones(limit(clamps, bits as u32).into()) << limit(clamps, start as u32))
}

pub fn extend_field(ty: Type, clamps: bool) -> Option<Routine> {
    map_bits(2, move |[a, bits, ..]| match limit(clamps, bits as u32) {
        0 => 0,
        bits => Type { bits, ..ty }.integer(a) as u64,
    })
}

pub fn look_up() -> Option<Routine> {
    map_bits(4, |[a, b, c, table]| {
        let side = |value: u64, wanted: u64| if wanted != 0 { value } else { !value };
        let cases = (0..8).filter(|case| table >> case & 1 != 0);
        cases.fold(0, |result, case| result | side(a, case & 4) & side(b, case & 2) & side(c, case & 1))
    })
}

pub fn permute(selectors: Option<[u32; 4]>) -> Option<Routine> {
    let pick = |low: u32, high: u32, selector: u32| {
        let mut word = 0;
        for place in 0..4 {
            let choice = selector >> (4 * place);
            let byte = (if choice & 4 == 0 { low } else { high }) >> (8 * (choice & 3)) & 0xFF;
            word |= (if choice & 8 == 0 { byte } else { (byte >> 7) * 0xFF }) << (8 * place);
        }
        word
    };
    match selectors {
        None => map(pick),
        Some(fixed) => map_bits(3, move |[a, b, c, _]| pick(a as u32, b as u32, fixed[c as usize % 4]).into()),
    }
}

pub fn join_at(shift: u32) -> Option<Routine> {
    map(move |low: u32, high: u32, ()| low & !(!0 << shift) | high << shift)
}
