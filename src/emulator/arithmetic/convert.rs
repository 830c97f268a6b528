//! Conversions between types.

use super::real::from_integer;
use super::rowwise::{Routine, map, map_bits};
use super::{Format, Kind, Mode, Rounding, Type};

pub fn extend(ty: Type) -> Option<Routine> {
    let unused = 32u32.checked_sub(ty.bits)?;
    match ty.is_signed() {
        true => map(move |word: i32, (), ()| word << unused >> unused),
        false => map(move |word: u32, (), ()| word << unused >> unused),
    }
}

pub fn saturate(to: Type, from: Type) -> Option<Routine> {
    map_bits(1, move |[a, ..]| to.saturate(from.integer(a)) as u64)
}

pub fn pack_saturated(to: Type, from: Type) -> Option<Routine> {
    map_bits(3, move |[a, b, rest, _]| {
        let part = |bits| to.saturate(from.integer(bits)) as u64 & to.mask();
        [part(a), part(b)].into_iter().fold(rest, |word, part| word.unbounded_shl(to.bits) | part)
    })
}

pub fn to_float(from: Type, mode: Mode) -> Option<Routine> {
    match (mode.format, from.kind, from.bits) {
        _ if mode.rounding != Rounding::Nearest || mode.saturate => {}
        (Format::F32, Kind::Unsigned, 16) => return map(|a: u16, (), ()| f32::from(a)),
        (Format::F32, Kind::Signed, 32) => return map(|a: i32, (), ()| a as f32),
        (Format::F32, Kind::Unsigned, 32) => return map(|a: u32, (), ()| a as f32),
        (Format::F32, Kind::Signed, 64) => return map(|a: i64, (), ()| a as f32),
        (Format::F64, Kind::Signed, 32) => return map(|a: i32, (), ()| f64::from(a)),
        (Format::F64, Kind::Unsigned, 32) => return map(|a: u32, (), ()| f64::from(a)),
        (Format::F64, Kind::Signed, 64) => return map(|a: i64, (), ()| a as f64),
        _ => {}
    }
    map_bits(1, move |[a, ..]| mode.finish(from_integer(from.integer(a), mode.format, mode.rounding)))
}

pub fn to_integer(to: Type, from: Type, rounding: Rounding, flush: bool) -> Option<Routine> {
    let format = from.format()?;
    match (to.kind, to.bits, format, rounding) {
        (Kind::Signed, 32, Format::F32, Rounding::Zero) => return map(|a: f32, (), ()| a as i32),
        (Kind::Signed, 32, Format::F32, Rounding::Nearest) => return map(|a: f32, (), ()| a.round_ties_even() as i32),
        (Kind::Unsigned, 32, Format::F32, Rounding::Zero) => return map(|a: f32, (), ()| a as u32),
        _ => {}
    }
    let mode = Mode { flush: flush && format == Format::F32, ..Mode::plain(format) };
    let nan = if format == Format::F64 || to.bits == 64 { to.integer(1 << (to.bits - 1)) } else { 0 };
    map_bits(1, move |[a, ..]| match rounding.to_whole(mode.read(a & from.mask())) {
        whole if whole.is_nan() => nan as u64,
        whole if to.is_signed() => to.saturate((whole as i64).into()) as u64,
        whole => to.saturate((whole as u64).into()) as u64,
    })
}

pub fn between_floats(to: Type, from: Type, mode: Mode, whole: Option<Rounding>) -> Option<Routine> {
    let is_plain = whole.is_none() && mode.is_native() && !mode.flush;
    let only_saturates = whole.is_none() && mode.saturate;
    macro_rules! fixed {
        ($to:ident, $from:ident) => {
            map(
                #[inline(always)]
                |a: u32, (), ()| Mode::plain(Format::$to).finish(Format::$from.decode(a.into())) as u32,
            )
        };
    }
    match (mode.format, from.format()?) {
        (Format::F32, Format::F32) if only_saturates && !mode.flush => {
            return map(|a: f32, (), ()| if a > 0.0 { a.min(1.0) } else { 0.0 });
        }
        _ if !is_plain || to.packed || mode.finite => {}
        (Format::F64, Format::F32) => return map(|a: f32, (), ()| f64::from(a)),
        (Format::F32, Format::F64) => return map(|a: f64, (), ()| a as f32),
        (Format::F32, Format::F16) => return fixed!(F32, F16),
        (Format::F16, Format::F32) => return fixed!(F16, F32),
        (Format::F32, Format::BF16) => return fixed!(F32, BF16),
        (Format::BF16, Format::F32) => return fixed!(BF16, F32),
        _ => {}
    }
    // Here `.ftz` is about `f32` alone, on either side.
    let reading = Mode { flush: mode.flush && from == Type::F32, ..Mode::plain(from.format()?) };
    let mode = Mode { flush: mode.flush && to == Type::F32, ..mode };
    let element = move |bits: u64| {
        let value = reading.read(bits & from.mask());
        mode.finish(whole.map_or(value, |rounding| rounding.to_whole(value)))
    };
    map_bits(2, move |[a, b, ..]| match (to.packed, from.packed) {
        (true, true) => element(a) | element(a >> from.bits) << to.bits,
        (true, false) => element(b) | element(a) << to.bits,
        (false, _) => element(a),
    })
}
