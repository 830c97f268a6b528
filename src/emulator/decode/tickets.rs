//! Finds uses of a `wgmma`'s accumulators before its wait.
//!
//! A thread counts the groups that it has committed, and those that it has waited for. The first accumulator of each
//! `wgmma` gets a ticket: the number of the group that the product joins. Moves pass the ticket on, since the compiler
//! makes them freely, and any other use tests it.

use super::cluster::of_words;
use super::lowering::Lowering;
use crate::emulator::arithmetic::{Integer, Kind, Operation, Relation, Type};
use crate::emulator::code::Misuse;
use crate::emulator::lanes::Slot;
use crate::ptx::{Body, Function, Instruction, Module, Operand};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Tickets {
    /// The groups that are committed, and those that are waited for. `None` where nothing is tracked.
    counts: Option<[Slot; 2]>,
    /// By register: its ticket, and where in the PTX that was issued.
    held: FxHashMap<u32, [Slot; 2]>,
}

fn first_accumulator(instruction: &Instruction) -> Option<u32> {
    instruction.has("mma_async").then(|| instruction.destinations().next()?)?
}

/// The result and the source of a move between two registers.
fn moved(instruction: &Instruction) -> Option<(u32, u32)> {
    match instruction.operands[..] {
        [Operand::Register(to), Operand::Register(from)] if instruction.opcode == "mov" => Some((to, from)),
        _ => None,
    }
}

impl Tickets {
    /// Takes its rows from `next_row` on.
    pub fn new(module: &Module, function: &Function, body: &Body, next_row: &mut u32) -> Self {
        let mut pending: Vec<u32> = body.instructions.iter().filter_map(first_accumulator).collect();
        // The counts belong to one function, so they would miss a wait in another.
        let has_wgmma = |other: &Function| !other.is_kernel && other.instructions().any(|it| it.opcode == "wgmma");
        if pending.is_empty() || !function.is_kernel || module.functions.iter().any(has_wgmma) {
            return Self::default();
        }
        let mut pair = || [(); 2].map(|()| Slot(std::mem::replace(next_row, *next_row + 1)));
        let (moves, mut held) = (body.instructions.iter().filter_map(moved).collect::<Vec<_>>(), FxHashMap::default());
        while let Some(register) = pending.pop() {
            held.entry(register).or_insert_with(|| {
                pending.extend(moves.iter().filter(|(_, from)| *from == register).map(|(to, _)| *to));
                pair()
            });
        }
        Self { counts: Some(pair()), held }
    }
}

impl Lowering<'_, '_> {
    pub fn issue_ticket(&mut self) -> Option<()> {
        let Some([committed, _]) = self.tickets.counts else { return Some(()) };
        let [ticket, site] = *self.tickets.held.get(&first_accumulator(self.instruction())?)?;
        let (operands, at) = ([self.narrow(committed), self.literal(1)], self.literal(self.at as u64));
        self.copy(&[site], &at[..1]);
        self.compute(of_words(Integer::Add), [ticket; 2], &operands).map(drop)
    }

    pub fn commit_tickets(&mut self) -> Option<()> {
        let Some([committed, _]) = self.tickets.counts else { return Some(()) };
        let operands = [self.narrow(committed), self.literal(1)];
        self.compute(of_words(Integer::Add), [committed; 2], &operands).map(drop)
    }

    pub fn retire_tickets(&mut self, pending: u64) -> Option<()> {
        let Some([committed, retired]) = self.tickets.counts else { return Some(()) };
        let (committed, before) = (self.narrow(committed), self.narrow(retired));
        let now = self.derive_with(of_words(Integer::Subtract), committed, pending)?;
        self.compute(Operation::Integer(Integer::Max, Type::of(Kind::Signed, 32)), [retired; 2], &[before, now])
            .map(drop)
    }

    /// Tests the tickets of what the instruction in hand uses, and sets those of what it writes.
    pub fn follow_tickets(&mut self) -> Option<()> {
        let Some([_, retired]) = self.tickets.counts else { return Some(()) };
        let instruction = self.instruction();
        // Without optimisation, and in arrays with a variable index, accumulators go straight to local memory.
        let only_moves = matches!(instruction.opcode.as_str(), "mov" | "selp")
            || instruction.opcode == "st" && !instruction.has("global") && !instruction.has("shared");
        for operand in instruction.operands.iter().skip(1).flat_map(Operand::elements).filter(|_| !only_moves) {
            if let Operand::Register(register) = operand
                && let Some(&[ticket, site]) = self.tickets.held.get(register)
            {
                let (retired, ticket) = (self.narrow(retired), self.narrow(ticket));
                let is_early = self.test(retired, Relation::LESS, ticket)?;
                self.misuse_where(is_early, Misuse::EarlyAccumulator, &[site])?;
            }
        }
        let passed = moved(instruction).and_then(|(_, from)| self.tickets.held.get(&from).copied());
        for register in instruction.destinations().flatten() {
            if let Some(&rows) = self.tickets.held.get(&register) {
                let ticket = passed.unwrap_or_else(|| self.literal(0));
                self.copy(&rows, &ticket);
            }
        }
        Some(())
    }
}
