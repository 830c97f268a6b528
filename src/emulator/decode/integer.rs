//! Integer arithmetic.

use super::lowering::Lowering;
use super::types::{Kind, Operands, Type, with_bits, with_integer};
use crate::emulator::code::Flow;

/// Which bits of a product are kept.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Low,
    High,
    Wide,
}

const PARTS: [(&str, Part); 3] = [("lo", Part::Low), ("hi", Part::High), ("wide", Part::Wide)];

/// The high half of a product. Only the low bits of the result count.
fn high_product(ty: Type, a: u64, b: u64) -> i128 {
    ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.bits
}

impl Lowering<'_, '_> {
    pub fn integer_arithmetic(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type()?;
        let (saturate, relu) = (self.take("sat"), self.take("relu"));
        if saturate || relu || ty.packed || opcode == "sad" {
            return self.rare_arithmetic(opcode, ty, saturate, relu);
        }
        match opcode {
            // In halves, since the rows hold them so, and nearly every address is such a sum.
            "add" if ty.bits == 64 => self.apply(Flow::Mix, |a: [u32; 2], b: [u32; 2], ()| {
                let low = a[0].wrapping_add(b[0]);
                [low, a[1].wrapping_add(b[1]).wrapping_add((low < b[0]).into())]
            }),
            "add" => self.apply(Flow::Mix, |a: u32, b, ()| a.wrapping_add(b)),
            "sub" => with_bits!(ty, T => self.apply(Flow::Mix, |a: T, b, ()| a.wrapping_sub(b))),
            "neg" => with_bits!(ty, T => self.apply(Flow::Mix, |a: T, (), ()| a.wrapping_neg())),
            "abs" => with_integer!(ty, T => self.apply(Flow::Mix, |a: T, (), ()| a.abs_diff(0))),
            "min" => with_integer!(ty, T => self.apply(Flow::Mix, |a: T, b, ()| a.min(b))),
            "max" => with_integer!(ty, T => self.apply(Flow::Mix, |a: T, b, ()| a.max(b))),
            // PTX leaves division by zero open. These are the hardware's results.
            "div" => {
                with_integer!(ty, T => self.apply(Flow::Mix, |a: T, b, ()| if b == 0 { !0 } else { a.wrapping_div(b) }))
            }
            _ => {
                with_integer!(ty, T => self.apply(Flow::Mix, |a: T, b, ()| if b == 0 { !0 } else { a.wrapping_rem(b) }))
            }
        }
    }

    fn rare_arithmetic(&mut self, opcode: &str, ty: Type, saturate: bool, relu: bool) -> Option<()> {
        let function: fn(i128, i128, i128) -> i128 = match opcode {
            "add" => |a, b, _| a + b,
            "sub" => |a, b, _| a - b,
            "min" => |a, b, _| a.min(b),
            "max" => |a, b, _| a.max(b),
            "sad" => |a, b, c| (a - b).abs() + c,
            _ => return None,
        };
        let element = move |[a, b, c, _]: Operands| {
            let value = function(ty.integer(a), ty.integer(b), ty.integer(c));
            let value = if saturate { ty.saturate(value) } else { value };
            (if relu { value.max(0) } else { value }) as u64
        };
        self.apply_bits(&[ty; 3], ty.for_each_element(element))
    }

    /// `mul` is `mad` with nothing to add.
    pub fn multiply(&mut self, opcode: &str) -> Option<()> {
        let (part, ty, saturate) = (self.take_one_of(&PARTS)?, self.take_type()?, self.take("sat"));
        let flow = if opcode == "mul" { Flow::Absorb(0) } else { Flow::Mix };
        let narrow = opcode.ends_with("24");
        match (part, ty.bits, ty.is_signed()) {
            _ if narrow || saturate => {
                let factor = if narrow { Type { bits: 24, ..ty } } else { ty };
                let shift = if part == Part::Low {
                    0
                } else if narrow {
                    16
                } else {
                    ty.bits
                };
                self.apply_bits(&[ty; 3], move |[a, b, c, _]| {
                    let product = factor.integer(a).wrapping_mul(factor.integer(b)) >> shift;
                    let sum = ty.integer(product as u64) + ty.integer(c);
                    (if saturate { ty.saturate(sum) } else { sum }) as u64
                })
            }
            (Part::Low, ..) if opcode == "mul" => {
                with_bits!(ty, T => self.apply(flow, |a: T, b, ()| a.wrapping_mul(b)))
            }
            (Part::Low, ..) => with_bits!(ty, T => self.apply(flow, |a: T, b, c| a.wrapping_mul(b).wrapping_add(c))),
            (Part::Wide, 32, true) if opcode == "mul" => {
                self.apply(flow, |a: i32, b: i32, ()| i64::from(a) * i64::from(b))
            }
            (Part::Wide, 32, false) if opcode == "mul" => {
                self.apply(flow, |a: u32, b: u32, ()| u64::from(a) * u64::from(b))
            }
            (Part::High, 32, true) if opcode == "mul" => {
                self.apply(flow, |a: i32, b: i32, ()| ((i64::from(a) * i64::from(b)) >> 32) as u32)
            }
            (Part::High, 32, false) if opcode == "mul" => {
                self.apply(flow, |a: u32, b: u32, ()| ((u64::from(a) * u64::from(b)) >> 32) as u32)
            }
            (Part::High, ..) => {
                self.apply_bits(&[ty; 3], move |[a, b, c, _]| (high_product(ty, a, b) as u64).wrapping_add(c))
            }
            (Part::Wide, ..) => self.apply_bits(&[ty; 3], move |[a, b, c, _]| {
                (ty.integer(a).wrapping_mul(ty.integer(b)) as u64).wrapping_add(c)
            }),
        }
    }

    /// `add.cc`, `addc` and their kin.
    pub fn with_carry(&mut self, opcode: &str) -> Option<()> {
        let (part, ty, carries_out) = (self.take_one_of(&PARTS[..2]), self.take_type()?, self.take("cc"));
        let mut operands = self.all_sources(&[ty; 3])?;
        operands.resize(3, self.literal(0));

        let (unsigned, subtracts) = (Type::of(Kind::Unsigned, ty.bits), opcode.starts_with("sub"));
        // The hardware subtracts by adding the complement, so its flag is set for no borrow. 128-bit division uses that.
        operands.push(if opcode.ends_with('c') { self.narrow(self.carry) } else { self.literal(subtracts.into()) });
        let exact = move |[a, b, c, carry]: Operands| {
            let (a, b) = match part {
                None => (a, b),
                Some(Part::High) => (high_product(ty, a, b) as u64, c),
                Some(_) => (a.wrapping_mul(b), c),
            };
            unsigned.integer(a) + unsigned.integer(if subtracts { !b } else { b }) + i128::from(carry & 1)
        };
        let (result, carry) = (self.result()?, self.new_row());
        if carries_out {
            self.map_bits(
                &[carry],
                &operands,
                Flow::Mix,
                Box::new(move |operands| (exact(operands) >> ty.bits != 0).into()),
            );
        }
        self.map_bits(&result[..ty.rows()], &operands, Flow::Mix, Box::new(move |operands| exact(operands) as u64));
        if carries_out {
            self.copy(&[self.carry], &[carry]);
        }
        Some(())
    }

    /// `dp4a`, or `dp2a`.
    pub fn dot_product(&mut self, four_way: bool) -> Option<()> {
        let skipped = if four_way { 0 } else { self.take_one_of(&[("lo", 0), ("hi", 16)])? };
        let left = Type { bits: if four_way { 8 } else { 16 }, ..self.take_type()? };
        let right = Type { bits: 8, ..self.take_type()? };
        self.apply_bits(&[Type::B32; 3], move |[a, b, c, _]| {
            let term = |index| left.integer(a >> (index * left.bits)) * right.integer(b >> (skipped + index * 8));
            ((0..32 / left.bits).map(term).sum::<i128>() as u64).wrapping_add(c)
        })
    }

    /// The SIMD video instructions, on two halves or four bytes of a word, in their forms without selectors.
    pub fn video(&mut self, opcode: &str) -> Option<()> {
        let (name, count) = opcode.split_at(opcode.len() - 1);
        let bits = if count == "2" { 16 } else { 8 };
        let result = if name == "vset" { Type::B32 } else { self.take_type()? };
        let [result, left, right] = [result, self.take_type()?, self.take_type()?].map(|ty| Type { bits, ..ty });
        let relation = if name == "vset" { Some(self.take_relation()?) } else { None };
        let (saturate, accumulate) = (self.take("sat"), self.take("add"));
        let function: fn(i128, i128) -> i128 = match name {
            "vadd" => |a, b| a + b,
            "vsub" => |a, b| a - b,
            "vavrg" => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
            "vabsdiff" => |a, b| (a - b).abs(),
            "vmin" => |a, b| a.min(b),
            _ => |a, b| a.max(b),
        };
        self.apply_bits(&[Type::B32; 3], move |[a, b, c, _]| {
            (0..32).step_by(bits as usize).fold(if accumulate { c } else { 0 }, |word, shift| {
                let (a, b) = (left.integer(a >> shift), right.integer(b >> shift));
                let value = relation.map_or_else(|| function(a, b), |relation| relation.holds(a, b).into());
                let value = (if saturate { result.saturate(value) } else { value }) as u64;
                if accumulate { word.wrapping_add(value) } else { word | (value & result.mask()) << shift }
            })
        })
    }
}
