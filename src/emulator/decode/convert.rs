//! `cvt`: conversions between types.

use super::float::Mode;
use super::lowering::Lowering;
use super::operands::Value;
use super::real::{Format, Rounding, from_integer};
use super::types::{Kind, Operands, Type};
use crate::emulator::code::Flow;

const WHOLE_ROUNDINGS: [(&str, Rounding); 4] =
    [("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];

impl Lowering<'_, '_> {
    pub fn convert(&mut self) -> Option<()> {
        if self.take("pack") {
            return self.pack_saturated();
        }
        let (to, from) = (self.take_type()?, self.take_type()?);
        match (to.format(), from.format()) {
            (None, None) if self.take("sat") => {
                self.apply_bits(&[from], move |[a, ..]| to.saturate(from.integer(a)) as u64)
            }
            (None, None) => {
                let source = self.source(1, from)?;
                let value = if to.bits > from.bits { self.extend(source, from, to.bits) } else { source };
                let register = self.register_bits(self.operand(0)?)?;
                let (value, result) = (self.extend(value, to, register), self.result()?);
                let rows = if register == 64 { 2 } else { 1 };
                self.copy(&result[..rows], &value[..rows]);
                Some(())
            }
            (Some(format), None) => self.integer_to_float(format, from),
            (None, Some(format)) => self.float_to_integer(to, from, format),
            (Some(_), Some(_)) => self.float_to_float(to, from),
        }
    }

    /// An integer with its upper bits made good, up to `bits`.
    pub fn extend(&mut self, mut value: Value, ty: Type, bits: u32) -> Value {
        if ty.bits < bits.min(32) {
            let unused = 32 - ty.bits;
            value = match ty.is_signed() {
                true => self.derive(&[value], move |word: i32, (), ()| word << unused >> unused),
                false => self.derive(&[value], move |word: u32, (), ()| word << unused >> unused),
            };
        }
        if ty.bits < 64 && bits == 64 {
            value[1] =
                if ty.is_signed() { self.derive(&[value], |word: i32, (), ()| word >> 31) } else { self.literal(0) }[0];
        }
        value
    }

    fn integer_to_float(&mut self, format: Format, from: Type) -> Option<()> {
        let mode = self.take_mode(format);
        match (format, from.kind, from.bits) {
            _ if mode.rounding != Rounding::Nearest || mode.saturate => {}
            (Format::F32, Kind::Signed, 32) => return self.apply(Flow::Mix, |a: i32, (), ()| a as f32),
            (Format::F32, Kind::Unsigned, 32) => return self.apply(Flow::Mix, |a: u32, (), ()| a as f32),
            (Format::F32, Kind::Signed, 64) => return self.apply(Flow::Mix, |a: i64, (), ()| a as f32),
            (Format::F64, Kind::Signed, 32) => return self.apply(Flow::Mix, |a: i32, (), ()| f64::from(a)),
            (Format::F64, Kind::Signed, 64) => return self.apply(Flow::Mix, |a: i64, (), ()| a as f64),
            _ => {}
        }
        self.apply_bits(&[from], move |[a, ..]| mode.finish(from_integer(from.integer(a), format, mode.rounding)))
    }

    fn float_to_integer(&mut self, to: Type, from: Type, format: Format) -> Option<()> {
        let rounding = self.take_one_of(&WHOLE_ROUNDINGS)?;
        let mode = self.take_mode(format);
        let mode = Mode { flush: mode.flush && format == Format::F32, ..mode };
        if (to.kind, to.bits, format, rounding) == (Kind::Signed, 32, Format::F32, Rounding::Zero)
            && self.register_bits(self.operand(0)?) == Some(32)
        {
            return self.apply(Flow::Mix, |a: f32, (), ()| a as i32);
        }
        let nan = if format == Format::F64 || to.bits == 64 { to.integer(1 << (to.bits - 1)) } else { 0 };
        self.apply_bits(&[from], move |[a, ..]| match rounding.to_whole(mode.read(a & from.mask())) {
            whole if whole.is_nan() => nan as u64,
            whole if to.is_signed() => to.saturate((whole as i64).into()) as u64,
            whole => to.saturate((whole as u64).into()) as u64,
        })
    }

    fn float_to_float(&mut self, to: Type, from: Type) -> Option<()> {
        let whole = self.take_one_of(&WHOLE_ROUNDINGS);
        let mode = self.take_mode(to.format()?);
        let is_plain = whole.is_none() && mode.is_native() && !mode.flush;
        let only_saturates = whole.is_none() && mode.saturate;
        macro_rules! fixed {
            ($to:ident, $from:ident) => {
                self.apply(Flow::Mix, |a: u32, (), ()| {
                    Mode::plain(Format::$to).finish(Format::$from.decode(a.into())) as u32
                })
            };
        }
        match (mode.format, from.format()?) {
            (Format::F32, Format::F32) if only_saturates && !mode.flush => {
                return self.apply(Flow::Mix, |a: f32, (), ()| if a > 0.0 { a.min(1.0) } else { 0.0 });
            }
            _ if !is_plain || to.packed || mode.finite => {}
            (Format::F64, Format::F32) => return self.apply(Flow::Mix, |a: f32, (), ()| f64::from(a)),
            (Format::F32, Format::F64) => return self.apply(Flow::Mix, |a: f64, (), ()| a as f32),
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
        let convert = move |[a, b, ..]: Operands| match (to.packed, from.packed) {
            (true, true) => element(a) | element(a >> from.bits) << to.bits,
            (true, false) => element(b) | element(a) << to.bits,
            (false, _) => element(a),
        };
        self.apply_boxed(&[from; 2], if to.packed { Flow::Pack } else { Flow::Mix }, Box::new(convert))
    }

    fn pack_saturated(&mut self) -> Option<()> {
        self.take_any(&["sat"])?;
        let (to, from) = (self.take_type()?, self.take_type()?);
        self.take("b32");
        self.apply_bits(&[Type::B32; 3], move |[a, b, rest, _]| {
            let part = |bits| to.saturate(from.integer(bits)) as u64 & to.mask();
            [part(a), part(b)].into_iter().fold(rest, |word, part| word.unbounded_shl(to.bits) | part)
        })
    }
}
