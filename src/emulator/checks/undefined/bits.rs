//! Which bits of a result are undefined, for the operations that bit fields are made of.

use super::taint::Flaw;
use crate::emulator::arithmetic::{Logic, Operation, Type};

/// `None` for an operation that mixes its operands' bits. `words` are its sources, each with its flaw.
///
/// The optimiser loads padding with its neighbours and computes with it. Without that, `is_exact`, all that is taken
/// out of a partly written word is meant to be used.
pub fn flaw_of(
    operation: &Operation,
    words: &[(u32, Option<Flaw>)],
    result: usize,
    is_exact: bool,
) -> Option<Option<Flaw>> {
    let undefined = |source: usize| words[source].1.map_or(0, |flaw| flaw.bits);
    let defined = |source: usize| words[source].1.is_none().then_some(words[source].0);
    let widened = |ty: Type| {
        let (bits, unused) =
            (u64::from(undefined(0)) | if ty.bits == 64 { u64::from(undefined(1)) << 32 } else { 0 }, 64 - ty.bits);
        if ty.is_signed() { ((bits << unused) as i64 >> unused) as u64 } else { bits << unused >> unused }
    };
    let shifted_right = |ty: Type, distance: u32| match ty.is_signed() {
        true => (widened(ty) as i64 >> distance.min(63)) as u64,
        false => widened(ty).unbounded_shr(distance),
    };
    let word_of = |bits: u64, ty: Type| (bits >> (32 * result)) as u32 & !0u32 >> 32u32.saturating_sub(ty.bits);
    let bits = match *operation {
        Operation::Logic(Logic::Not, _) => undefined(0),
        Operation::Logic(logic, _) => {
            // The bits of an operand that leave the result to the other.
            let open = |source: usize| match logic {
                Logic::And => words[source].0 | undefined(source),
                Logic::Or => !words[source].0 | undefined(source),
                _ => !0,
            };
            undefined(0) & open(1) | undefined(1) & open(0)
        }
        Operation::ShiftLeft(ty) => word_of(widened(ty).unbounded_shl(defined(ty.rows())?), ty),
        Operation::ShiftRight(ty) => word_of(shifted_right(ty, defined(ty.rows())?), ty),
        Operation::Extend(ty) => widened(ty) as u32,
        Operation::ExtractField(ty) if ty.bits == 32 => {
            undefined(0).unbounded_shr(defined(1)? & 0xFF) & !(!0u32).unbounded_shl(defined(2)? & 0xFF)
        }
        _ => return None,
    };
    let flaws = || words.iter().filter_map(|word| word.1);
    let is_cut = |flaw: Flaw| ![0xFF, 0xFFFF, !0].contains(&flaw.bits);
    let fills_a_field = matches!(operation, Operation::Logic(Logic::Or, _)) && flaws().all(is_cut);
    let whole = is_exact || flaws().any(|flaw| flaw.whole) && !fills_a_field;
    let first = flaws().min_by_key(Flaw::rank).filter(|_| bits != 0);
    Some(first.map(|flaw| Flaw { bits, whole, may_be_padding: false, ..flaw }))
}
