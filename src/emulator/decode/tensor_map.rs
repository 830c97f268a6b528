//! `tensormap`: kernels that change a tensor map in shared memory, and copy it to global memory.

use super::cluster::of_words;
use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use crate::base::{AccessKind, Space};
use crate::device::{MOST_TENSOR_AXES, TensorField};
use crate::emulator::arithmetic::{Integer, Operation, Type};
use crate::ptx::Operand;

impl Lowering<'_, '_> {
    pub fn tensor_map(&mut self) -> Option<()> {
        if self.take_any(&["replace", "cp_fenceproxy"])? == "cp_fenceproxy" {
            self.words.clear();
            return self.publish_tensor_map();
        }
        self.words.retain(|word| !["tile", "b1024"].contains(word));
        let (space, ty, name) = (self.take_space(), self.take_type()?, self.take_by(Some)?);
        let (map, operands) = (self.place(self.operand(0)?, space)?, &self.instruction().operands);
        let value = self.read(operands.last()?, ty)?;
        // An axis for most fields, and the value itself for those that take only literals.
        let literal =
            if let Operand::Integer(number) = *operands.get(1)? { usize::try_from(number).ok() } else { None };
        let axis = literal.filter(|axis| *axis < MOST_TENSOR_AXES);
        let less_one = self.derive_with(of_words(Integer::Subtract), value, 1)?;
        let fields = match name {
            "global_address" => {
                vec![(TensorField::Address(0), value), (TensorField::Address(1), self.narrow(value[1]))]
            }
            "rank" => vec![(TensorField::Rank, value)],
            "box_dim" => vec![(TensorField::BoxLength(axis?), less_one)],
            "global_dim" => vec![(TensorField::Length(axis?), less_one)],
            "element_stride" => vec![(TensorField::Step(axis?), less_one)],
            "global_stride" => {
                let axis = axis.filter(|axis| axis + 1 < MOST_TENSOR_AXES)? + 1;
                let [low, high] = [4, 36].map(|bits| self.derive_with(Operation::ShiftRight(Type::B64), value, bits));
                vec![(TensorField::StrideLow(axis), low?), (TensorField::StrideHigh(axis), high?)]
            }
            "elemtype" => {
                // The two `tf32` types follow the others, and are `f32` with a flag.
                let (number, rounds) =
                    literal.filter(|number| *number <= 12).map(|number| (number as u64, number > 10))?;
                let format = self.literal(if rounds { number - 4 } else { number });
                vec![(TensorField::Format, format), (TensorField::Rounds, self.literal(rounds.into()))]
            }
            "interleave_layout" => vec![(TensorField::Interleave, value)],
            "swizzle_mode" => vec![(TensorField::Swizzle, value)],
            "fill_mode" => vec![(TensorField::Fill, value)],
            _ => return None,
        };
        fields.into_iter().try_for_each(|(field, value)| self.replace_field(&map, field, value))
    }

    fn replace_field(&mut self, map: &Location, field: TensorField, value: Value) -> Option<()> {
        let ((word, lowest, bits), old) = (field.place(), self.new_row());
        let place = Location { offset: map.offset.wrapping_add(4 * word as i64), ..map.clone() };
        self.emit_access(&place, place.access(AccessKind::Load, 4, 1), &[old], &[])?;
        let operands = [value, self.narrow(old), self.literal(lowest.into()), self.literal(bits.into())];
        let new = self.derive(Operation::InsertField, &operands)?;
        self.emit_access(&place, place.access(AccessKind::Store, 4, 1), &[], &new[..1])
    }

    /// Each lane of a warp copies one word.
    fn publish_tensor_map(&mut self) -> Option<()> {
        let (offset, word) = (self.by_lane(|lane| 4 * lane), self.new_row());
        let mut of_lane = |index: usize, space| {
            let place = self.place(self.operand(index)?, space)?;
            Some(Location {
                base: self.derive(Operation::Integer(Integer::Add, Type::B64), &[place.base, offset])?,
                ..place
            })
        };
        let (to, from) = (of_lane(0, Space::Global)?, of_lane(1, Space::Shared)?);
        self.gather_warp();
        self.emit_access(&from, from.access(AccessKind::Load, 4, 1), &[word], &[])?;
        self.emit_access(&to, to.access(AccessKind::Store, 4, 1), &[], &[word])?;
        self.gather_warp();
        Some(())
    }
}
