//! Integer arithmetic.

use super::rowwise::{Linearity, Routine, linear, map, map_bits};
use super::types::{Kind, Operands, Type, with_bits, with_integer};
use super::{Integer, Part, VideoOp};

/// The high half of a product. Only the low bits of the result count.
fn high_product(ty: Type, a: u64, b: u64) -> i128 {
    ty.integer(a).wrapping_mul(ty.integer(b)) >> ty.bits
}

pub fn plain(op: Integer, ty: Type) -> Option<Routine> {
    use Linearity::{Ordering, Quotient, Remainder, Sum};
    match op {
        // In halves, since the rows hold them so, and nearly every address is such a sum.
        Integer::Add if ty.bits == 64 => linear(Sum, |a: [u32; 2], b: [u32; 2], ()| {
            let low = a[0].wrapping_add(b[0]);
            [low, a[1].wrapping_add(b[1]).wrapping_add((low < b[0]).into())]
        }),
        Integer::Add => linear(Sum, |a: u32, b, ()| a.wrapping_add(b)),
        Integer::Subtract => with_bits!(ty, T => linear(Sum, |a: T, b, ()| a.wrapping_sub(b))),
        Integer::Negate => with_bits!(ty, T => linear(Sum, |a: T, (), ()| a.wrapping_neg())),
        Integer::Absolute => with_integer!(ty, T => map(|a: T, (), ()| a.abs_diff(0))),
        Integer::Min => with_integer!(ty, T => linear(Ordering, |a: T, b, ()| a.min(b))),
        Integer::Max => with_integer!(ty, T => linear(Ordering, |a: T, b, ()| a.max(b))),
        // PTX leaves division by zero open. These are the hardware's results.
        Integer::Divide => {
            with_integer!(ty, T => linear(Quotient, |a: T, b, ()| if b == 0 { !0 } else { a.wrapping_div(b) }))
        }
        Integer::Remainder => {
            with_integer!(ty, T => linear(Remainder, |a: T, b, ()| if b == 0 { !0 } else { a.wrapping_rem(b) }))
        }
        Integer::AddDistance => clamped(op, ty, false, false),
    }
}

pub fn clamped(op: Integer, ty: Type, saturate: bool, relu: bool) -> Option<Routine> {
    let function: fn(i128, i128, i128) -> i128 = match op {
        Integer::Add => |a, b, _| a + b,
        Integer::Subtract => |a, b, _| a - b,
        Integer::Min => |a, b, _| a.min(b),
        Integer::Max => |a, b, _| a.max(b),
        Integer::AddDistance => |a, b, c| (a - b).abs() + c,
        _ => return None,
    };
    let element = move |[a, b, c, _]: Operands| {
        let value = function(ty.integer(a), ty.integer(b), ty.integer(c));
        let value = if saturate { ty.saturate(value) } else { value };
        (if relu { value.max(0) } else { value }) as u64
    };
    map_bits(3, ty.for_each_element(element))
}

pub fn multiply(part: Part, ty: Type, adds: bool) -> Option<Routine> {
    use Linearity::Product;
    let signed = |a: i32, b: i32| i64::from(a) * i64::from(b);
    let unsigned = |a: u32, b: u32| u64::from(a) * u64::from(b);
    match (part, ty.bits, ty.is_signed(), adds) {
        (Part::Low, .., false) => with_bits!(ty, T => linear(Product, |a: T, b, ()| a.wrapping_mul(b))),
        (Part::Low, ..) => with_bits!(ty, T => linear(Product, |a: T, b, c| a.wrapping_mul(b).wrapping_add(c))),
        (Part::Wide, 32, true, false) => linear(Product, move |a, b, ()| signed(a, b)),
        (Part::Wide, 32, false, false) => linear(Product, move |a, b, ()| unsigned(a, b)),
        (Part::Wide, 32, true, true) => linear(Product, move |a, b, c| signed(a, b).wrapping_add(c)),
        (Part::Wide, 32, false, true) => linear(Product, move |a, b, c| unsigned(a, b).wrapping_add(c)),
        (Part::Wide, 16, false, false) => map(|a: u16, b: u16, ()| u32::from(a) * u32::from(b)),
        (Part::High, 32, true, false) => map(move |a, b, ()| (signed(a, b) >> 32) as u32),
        (Part::High, 32, false, false) => map(move |a, b, ()| (unsigned(a, b) >> 32) as u32),
        (Part::High, ..) => map_bits(3, move |[a, b, c, _]| (high_product(ty, a, b) as u64).wrapping_add(c)),
        (Part::Wide, ..) => {
            map_bits(3, move |[a, b, c, _]| (ty.integer(a).wrapping_mul(ty.integer(b)) as u64).wrapping_add(c))
        }
    }
}

pub fn rare_multiply(part: Part, ty: Type, factor_bits: u32, saturate: bool) -> Option<Routine> {
    let factor = Type { bits: factor_bits, ..ty };
    let shift = match (part, factor_bits) {
        (Part::Low, _) => 0,
        (_, 24) => 16,
        _ => ty.bits,
    };
    map_bits(3, move |[a, b, c, _]| {
        let product = factor.integer(a).wrapping_mul(factor.integer(b)) >> shift;
        let sum = ty.integer(product as u64) + ty.integer(c);
        (if saturate { ty.saturate(sum) } else { sum }) as u64
    })
}

pub fn with_carry(part: Option<Part>, ty: Type, subtracts: bool, gives_carry: bool) -> Option<Routine> {
    let unsigned = Type::of(Kind::Unsigned, ty.bits);
    map_bits(4, move |[a, b, c, carry]| {
        let (a, b) = match part {
            None => (a, b),
            Some(Part::High) => (high_product(ty, a, b) as u64, c),
            Some(_) => (a.wrapping_mul(b), c),
        };
        let sum = unsigned.integer(a) + unsigned.integer(if subtracts { !b } else { b }) + i128::from(carry & 1);
        if gives_carry { (sum >> ty.bits != 0).into() } else { sum as u64 }
    })
}

pub fn dot_product(left: Type, right: Type, skipped: u32) -> Option<Routine> {
    map(move |a: u32, b: u32, mut sum: u32| {
        let element = |ty: Type, word: u32| {
            let top = word << (32 - ty.bits);
            if ty.is_signed() { (top as i32 >> (32 - ty.bits)) as u32 } else { top >> (32 - ty.bits) }
        };
        // `dp2a` has two terms. Its first operand is zero in the others.
        for index in 0..4 {
            let (a, b) = (a.unbounded_shr(index * left.bits), b.unbounded_shr(skipped + index * 8));
            sum = sum.wrapping_add(element(left, a).wrapping_mul(element(right, b)));
        }
        sum
    })
}

pub fn video(op: VideoOp, [result, left, right]: [Type; 3], saturate: bool, accumulate: bool) -> Option<Routine> {
    map_bits(3, move |[a, b, c, _]| {
        (0..32).step_by(result.bits as usize).fold(if accumulate { c } else { 0 }, |word, shift| {
            let (a, b) = (left.integer(a >> shift), right.integer(b >> shift));
            let value = match op {
                VideoOp::Add => a + b,
                VideoOp::Subtract => a - b,
                VideoOp::Average => (a + b + i128::from(a + b >= 0)) >> 1,
                VideoOp::Distance => (a - b).abs(),
                VideoOp::Min => a.min(b),
                VideoOp::Max => a.max(b),
                VideoOp::Compare(relation) => relation.holds(a, b).into(),
            };
            let value = (if saturate { result.saturate(value) } else { value }) as u64;
            if accumulate { word.wrapping_add(value) } else { word | (value & result.mask()) << shift }
        })
    })
}
