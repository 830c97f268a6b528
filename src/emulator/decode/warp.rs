//! Shuffles, votes and their kin.

use super::lowering::Lowering;
use crate::emulator::arithmetic::Type;
use crate::emulator::code::{Exchange, Op, Reduction, Shuffle, Special};
use crate::emulator::lanes::{ALL_LANES, Slot};

impl Lowering<'_, '_> {
    pub fn warp_operation(&mut self, opcode: &str) -> Option<()> {
        let ty = self.take_type().unwrap_or(Type::B32);
        let (value, predicate) = self.result_pair()?;
        let results: Vec<Slot> = [Some(value), predicate].into_iter().flatten().map(|result| result[0]).collect();
        if opcode == "activemask" {
            self.emit(Op::Special(Special::ActiveMask), &results, &[]);
            return Some(());
        }
        self.take_any(&["sync"])?;
        let signed = ty.is_signed();
        let kind = match (opcode, self.take_by(Some).unwrap_or_default()) {
            ("shfl", "up") => Exchange::Shuffle(Shuffle::Up),
            ("shfl", "down") => Exchange::Shuffle(Shuffle::Down),
            ("shfl", "bfly") => Exchange::Shuffle(Shuffle::Butterfly),
            ("shfl", "idx") => Exchange::Shuffle(Shuffle::Index),
            ("vote", "ballot") => Exchange::Ballot,
            ("vote", "all") => Exchange::All,
            ("vote", "any") => Exchange::Any,
            ("vote", "uni") => Exchange::Uniform,
            ("match", "any") => Exchange::MatchAny,
            ("match", "all") => Exchange::MatchAll,
            ("redux", _) if ty.format().is_some() => return None,
            ("redux", "add") => Exchange::Reduce(Reduction::Add),
            ("redux", "and") => Exchange::Reduce(Reduction::And),
            ("redux", "or") => Exchange::Reduce(Reduction::Or),
            ("redux", "xor") => Exchange::Reduce(Reduction::Xor),
            ("redux", "min") => Exchange::Reduce(Reduction::Min { signed }),
            ("redux", "max") => Exchange::Reduce(Reduction::Max { signed }),
            ("elect", "") => Exchange::Elect,
            _ => return None,
        };
        let operand = if opcode == "vote" { Type::PREDICATE } else { ty };
        let mut operands = self.all_sources(&[operand, Type::B32, Type::B32, Type::B32])?;
        let mut sources = vec![operands.pop()?[0]];
        sources.extend(operands.iter().flat_map(|operand| &operand[..ty.rows()]));
        self.emit(Op::Exchange(kind), &results, &sources);
        Some(())
    }

    /// Brings all lanes of the warp together, for an instruction that says `.sync.aligned`.
    pub fn gather_warp(&mut self) {
        let mask = self.literal(ALL_LANES.into());
        self.emit(Op::Exchange(Exchange::Sync), &[], &mask[..1]);
    }
}
