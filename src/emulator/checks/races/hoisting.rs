//! Finds the loads whose values may go unused, as when the compiler hoists one above its condition or widens one to a
//! vector. Such a load can race only in the threads that use its value.
//!
//! So the race check sees a [`Probe`] at each use in place of the load. That changes no verdict otherwise, because
//! nothing that orders threads may stand between the two.

use super::uses::{Uses, is_arithmetic};
use crate::emulator::decode::Probe;
use crate::ptx::{Instruction, Operand};
use std::collections::BTreeMap;
use std::ops::Range;

/// How far after a load its uses may stand, through how many instructions it is followed, and how many it may have.
const FURTHEST: usize = 256;
const MOST_FOLLOWED: u32 = 24;
const MOST_PROBES: usize = 32;

pub struct Hoisting<'a> {
    uses: &'a Uses<'a>,
    /// For each label, the first and the last instruction that jumps to it.
    jumps_to: BTreeMap<usize, (usize, usize)>,
    /// The places of the instructions that may order threads, and of those that end a block.
    synchronising: Vec<usize>,
    jumps: Vec<usize>,
}

fn first_from(places: &[usize], start: usize) -> usize {
    places.get(places.partition_point(|at| *at < start)).copied().unwrap_or(usize::MAX)
}

fn may_synchronise(instruction: &Instruction) -> bool {
    !(is_arithmetic(instruction) || instruction.is_plain_access() || instruction.ends_block())
}

impl<'a> Hoisting<'a> {
    pub fn new(uses: &'a Uses) -> Self {
        let mut jumps_to = BTreeMap::new();
        for (at, instruction) in uses.code.iter().enumerate() {
            instruction.labels().for_each(|label| jumps_to.entry(label).or_insert((at, at)).1 = at);
        }
        let places = |test: fn(&Instruction) -> bool| (0..uses.code.len()).filter(|&at| test(&uses.code[at])).collect();
        Self { uses, jumps_to, synchronising: places(may_synchronise), jumps: places(Instruction::ends_block) }
    }

    /// What stands for a plain load. `None` if every thread that runs it may need all of it.
    pub fn probes(&self, load: usize) -> Option<Vec<Probe>> {
        let [results, Operand::Address(base, _), ..] = &self.uses.code[load].operands[..] else { return None };
        let reach = self.reach(load, base)?;
        let first_jump = first_from(&self.jumps, load);
        let is_certain = |probe: &Probe| probe.at <= first_jump && probe.conditions.is_empty();
        let probes_of = |(result, element): (&Operand, u32)| {
            let whole = Probe { load, at: load, element, conditions: vec![] };
            let probes = match result {
                Operand::Register(register) => self.follow(*register, &whole, &reach, &mut { MOST_FOLLOWED }),
                _ => Some(vec![]),
            };
            probes.filter(|probes| !probes.iter().any(is_certain)).unwrap_or(vec![whole])
        };
        let probes: Vec<Probe> = results.elements().iter().zip(0..).flat_map(probes_of).collect();
        (probes.iter().filter(|probe| probe.at == load).count() < results.elements().len()).then_some(probes)
    }

    /// The instructions that a thread comes to only from the load, with the same address, and without synchronising.
    fn reach(&self, load: usize, base: &Operand) -> Option<Range<usize>> {
        let code = self.uses.code;
        let changes_base = first_from(self.uses.writers(base), load);
        let furthest = (load + FURTHEST).min(code.len() - 1).min(changes_base);
        let mut end = first_from(&self.synchronising, load).min(furthest) + 1;
        // Only a load at a fixed address can have been hoisted out of a loop.
        let may_loop = matches!(base, Operand::Symbol(..));
        while let Some((&label, _)) = (self.jumps_to.range(load + 1..end))
            .find(|&(&label, &(first, last))| first < load || last >= if may_loop { end } else { label })
        {
            end = label;
        }
        (changes_base != load && code[load].predicate.is_none()).then_some(load + 1..end)
    }

    /// The uses of a register, followed through arithmetic. `None` if some are out of reach, or there are too many.
    fn follow(&self, register: u32, so_far: &Probe, reach: &Range<usize>, budget: &mut u32) -> Option<Vec<Probe>> {
        let is_written_once = |register: u32| self.uses.definition(&Operand::Register(register)).is_some();
        let mut probes = vec![];
        for &at in self.uses.readers(register) {
            if !reach.contains(&at) || probes.len() > MOST_PROBES {
                return None;
            }
            let (reader, mut probe) = (&self.uses.code[at], Probe { at, ..so_far.clone() });
            probe.conditions.extend(condition(reader, register).filter(|(predicate, _)| is_written_once(*predicate)));
            // Once there is a condition, only a further one on the same path is worth finding.
            let leads_on = |result: u32| match probe.conditions[..] {
                [] => is_written_once(result) || reader.opcode == "mov",
                _ => is_written_once(result) && self.uses.readers(result).len() == 1,
            };
            let results = || reader.destinations().flatten();
            let further = (*budget > 0 && is_arithmetic(reader) && results().all(leads_on)).then(|| {
                *budget -= 1;
                results().map(|result| self.follow(result, &probe, reach, budget)).collect::<Option<Vec<_>>>()
            });
            probes.extend(further.flatten().map_or(vec![probe], |further| further.concat()));
        }
        Some(probes)
    }
}

/// The predicate without which `register` makes no difference to an instruction that reads it.
fn condition(reader: &Instruction, register: u32) -> Option<(u32, bool)> {
    let own = Operand::Register(register);
    let found = match (reader.opcode.as_str(), &reader.operands[..]) {
        ("selp", [_, yes, no, Operand::Register(choice)]) if yes != no => Some((*choice, *no == own)),
        (logic @ ("and" | "or"), [_, Operand::Register(a), Operand::Register(b)]) if reader.has("pred") => {
            Some((if *a == register { *b } else { *a }, logic == "or"))
        }
        _ => reader.predicate,
    };
    found.filter(|(predicate, _)| *predicate != register)
}
