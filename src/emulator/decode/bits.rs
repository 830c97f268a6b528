//! Logic, shifts and bit fields.

use super::lowering::Lowering;
use super::operands::Value;
use super::types::{Type, with_bits, with_integer};
use crate::emulator::code::Flow;

const B32: Type = Type::B32;

/// So many one bits, from the lowest up.
fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

impl Lowering<'_, '_> {
    pub fn logic(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        if opcode == "shl" {
            return with_bits!(ty, T => self.apply(Flow::Mix, |a: T, by, ()| a.unbounded_shl(by)));
        }
        if opcode == "shr" {
            return with_integer!(ty, T => self.apply(Flow::Mix, |a: T, by, ()| a.unbounded_shr(by)));
        }
        let (operands, result) = (self.all_sources(&[ty; 2])?, self.result()?);
        if opcode == "cnot" {
            return self.apply_bits(&[ty], move |[a, ..]| (a & ty.mask() == 0).into());
        }
        for half in 0..ty.rows() {
            let operands: Vec<Value> = operands.iter().map(|value| [value[half]; 2]).collect();
            self.combine_words(opcode, [result[half]; 2], &operands);
        }
        Some(())
    }

    /// `and`, `or`, `xor` or `not`, of words or predicates.
    pub fn combine_words(&mut self, logic: &str, result: Value, operands: &[Value]) {
        match logic {
            "and" => self.map(result, operands, Flow::Absorb(0), |a: u32, b: u32, ()| a & b),
            "or" => self.map(result, operands, Flow::Absorb(!0), |a: u32, b: u32, ()| a | b),
            "xor" => self.map(result, operands, Flow::Mix, |a: u32, b: u32, ()| a ^ b),
            _ => self.map(result, operands, Flow::Mix, |a: u32, (), ()| !a),
        }
    }

    pub fn count_bits(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        match opcode {
            "popc" => with_bits!(ty, T => self.apply(Flow::Mix, |a: T, (), ()| a.count_ones())),
            "clz" => with_bits!(ty, T => self.apply(Flow::Mix, |a: T, (), ()| a.leading_zeros())),
            "brev" => with_bits!(ty, T => self.apply(Flow::Mix, |a: T, (), ()| a.reverse_bits())),
            "bfind" => {
                let as_shift = self.take("shiftamt");
                self.apply_bits(&[ty], move |[a, ..]| {
                    let value = ty.integer(a);
                    let place = (if value < 0 { !value } else { value }).checked_ilog2();
                    place.map_or(u32::MAX, |place| if as_shift { ty.bits - 1 - place } else { place }).into()
                })
            }
            _ => self.apply_bits(&[B32; 3], |[mask, base, offset, _]| {
                nth_set_bit(mask as u32, base as u32, offset as i32).into()
            }),
        }
    }

    pub fn bit_field(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        let bits = u64::from(ty.bits);
        match opcode {
            "bfe" => self.apply_bits(&[ty, B32, B32], move |[a, start, length, _]| match length & 0xFF {
                0 => 0,
                length => Type { bits: length.min(64) as u32, ..ty }
                    .integer((ty.integer(a) >> (start & 0xFF).min(bits)) as u64) as u64,
            }),
            "bfi" => {
                let insert = |[field, base, start, length]: [u64; 4]| {
                    let start = start as u32 & 0xFF;
                    let mask = ones(length & 0xFF).unbounded_shl(start);
                    base & !mask | field.unbounded_shl(start) & mask
                };
                self.apply_boxed(&[ty, ty, B32, B32], Flow::Pack, Box::new(insert))
            }
            _ => {
                let (limit, is_mask) = (self.take_shift_limit()?, opcode == "bmsk");
                self.apply_bits(&[B32; 2], move |[a, b, ..]| match limit(b as u32) {
                    0 => 0,
                    bits if is_mask => ones(bits.into()) << limit(a as u32),
                    bits => Type { bits, ..ty }.integer(a) as u64,
                })
            }
        }
    }

    /// How `.clamp` or `.wrap` brings a count of bits into range.
    fn take_shift_limit(&mut self) -> Option<impl Fn(u32) -> u32 + use<>> {
        let mask = self.take_one_of(&[("clamp", u32::MAX), ("wrap", 31)])?;
        Some(move |count: u32| (count & mask).min(32))
    }

    pub fn funnel_shift(&mut self) -> Option<()> {
        let (left, limit) = (self.take_one_of(&[("l", true), ("r", false)])?, self.take_shift_limit()?);
        self.take_type()?;
        self.apply(Flow::Mix, move |low: u32, high: u32, by| {
            let by = if left { 32 - limit(by) } else { limit(by) };
            low.unbounded_shr(by) | high.unbounded_shl(32 - by)
        })
    }

    pub fn lookup_table(&mut self) -> Option<()> {
        self.take_type()?;
        self.apply_bits(&[B32; 4], |[a, b, c, table]| {
            let side = |value: u64, wanted: u64| if wanted != 0 { value } else { !value };
            let cases = (0..8).filter(|case| table >> case & 1 != 0);
            cases.fold(0, |result, case| result | side(a, case & 4) & side(b, case & 2) & side(c, case & 1))
        })
    }

    pub fn permute_bytes(&mut self) -> Option<()> {
        // Each named mode is the general one with four fixed selectors to choose from.
        let modes: [(&str, [u32; 4]); 6] = [
            ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
            ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
            ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
            ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
            ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
            ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
        ];
        let mode = self.take_one_of(&modes);
        self.take_type()?;
        self.apply(Flow::Pack, move |low: u32, high: u32, selector: u32| {
            let selector = mode.map_or(selector, |selectors| selectors[selector as usize % 4]);
            (0..4).fold(0, |word, place| {
                let choice = selector >> (4 * place);
                let byte = (if choice & 4 == 0 { low } else { high }) >> (8 * (choice & 3)) & 0xFF;
                word | (if choice & 8 == 0 { byte } else { (byte >> 7) * 0xFF }) << (8 * place)
            })
        })
    }
}

/// `fns`: the place of the `offset`th one bit from `base` on, downwards if that is negative.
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
