//! Shuffles, votes and the other operations that the lanes of a mask do together.
//!
//! As on Volta and later, those lanes need not stand at the same instruction, only at ones of the same kind.

use super::interpreter::{Active, Interpreter, Next};
use super::registers::Shape;
use super::state::{Group, State};
use super::{Meeting, Party};
use crate::emulator::code::{Exchange, Instruction, Op, Reduction, Shuffle};
use crate::emulator::host::{permute, vectorized};
use crate::emulator::lanes::{ALL_LANES, Lanes, Row, Threads, WARP, each, first, has, lanes_where, truth};

impl Interpreter<'_, '_> {
    #[inline(never)]
    pub fn exchange(&mut self, kind: Exchange, instruction: &Instruction, active: &Active) -> Next {
        let (block, masks) = (&*self.scene.block, instruction.sources[0].register(self.base));
        let warps = active.threads.warps();
        if block.registers.uniform(masks) == Some(ALL_LANES)
            && active.threads.has_whole_warps()
            && block.traced & warps == 0
        {
            self.core.observer.warps_meet(&mut self.scene, warps);
            if kind != Exchange::Sync {
                vectorized(
                    #[inline(always)]
                    || self.exchange_in_whole_warps(kind, instruction, active),
                );
            }
            return Next::Instruction;
        }
        let waiting = active.threads.filter(|warp| {
            let (lanes, block) = (active.threads.lanes(warp), &*self.scene.block);
            let absent = block.alive.lanes(warp) & !lanes;
            if block.registers.row(masks, warp).select(|mask| mask & absent != 0) & lanes != 0 {
                return lanes;
            }
            self.perform(warp, &[Party { frame: self.scene.group.frame.clone(), pc: self.scene.group.pc, lanes }]);
            0
        });
        if waiting.is_empty() {
            return Next::Instruction;
        }
        let group = &mut self.scene.group;
        self.scene.block.park(Group { threads: waiting, state: State::AtExchange, ..group.clone() });
        group.threads = group.threads.without(&waiting);
        self.go_on()
    }

    #[inline(always)]
    fn exchange_in_whole_warps(&mut self, kind: Exchange, instruction: &Instruction, active: &Active) {
        let (base, registers) = (self.base, &mut self.scene.block.registers);
        // An operand that the instruction lacks is read from the mask, and makes no difference.
        let mut column = |index: usize| {
            registers.column(instruction.sources.get(index).unwrap_or(&instruction.sources[0]).register(base))
        };
        let [a, b, c] = [column(1), column(2), column(3)];
        let mut targets = [0; 2];
        for (index, &slot) in instruction.results.iter().enumerate() {
            targets[index] = self.target(slot, index, active);
        }
        let (registers, mut pattern) = (&mut self.scene.block.registers, None);
        for warp in each(active.threads.warps()) {
            let (rows, a) = (&registers.rows, a.of(&registers.rows, warp));
            let results = match kind {
                Exchange::Shuffle(mode) => {
                    if pattern.is_none() || b.by_warp | c.by_warp != 0 {
                        pattern = Some(shuffle_sources(mode, b.of(rows, warp), c.of(rows, warp)));
                    }
                    let Some((sources, in_range)) = &pattern else { continue };
                    [permute(a, sources), *in_range]
                }
                _ => combine(kind, ALL_LANES, &Row::splat(ALL_LANES), a, b.of(rows, warp)),
            };
            for (&target, result) in targets.iter().zip(&results).take(instruction.results.len()) {
                registers.rows_mut(target)[warp] = *result;
            }
        }
        for (&slot, target) in instruction.results.iter().zip(targets) {
            self.settle(slot, target, Shape::Varying, active);
        }
    }

    /// In each warp, performs one exchange whose lanes have all arrived or exited. False if there is none.
    pub fn finish_exchanges(&mut self) -> bool {
        let waiting = self.scene.block.take_all(State::AtExchange);
        let mut done = Threads::default();
        for warp in each(waiting.iter().fold(0, |warps, group| warps | group.threads.warps())) {
            let party =
                |group: &Group| Party { frame: group.frame.clone(), pc: group.pc, lanes: group.threads.lanes(warp) };
            let mut parties: Vec<Party> = waiting.iter().map(party).filter(|party| party.lanes != 0).collect();
            let mut complete = parties.iter().map(|party| self.complete_lanes(warp, &parties, self.kind(party)));
            let Some(lanes) = complete.find(|lanes| *lanes != 0) else { continue };
            parties.iter_mut().for_each(|party| party.lanes &= lanes);
            parties.retain(|party| party.lanes != 0);
            (self.scene.group.frame, self.scene.group.pc) = (parties[0].frame.clone(), parties[0].pc);
            self.perform(warp, &parties);
            done = done.with(&Threads::of_warp(warp, lanes));
        }
        for group in waiting {
            let left = group.threads.without(&done);
            let threads = group.threads.without(&left);
            self.scene.block.park(Group { threads, pc: group.pc + 1, state: State::Ready, ..group.clone() });
            self.scene.block.park(Group { threads: left, ..group });
        }
        self.scene.block.progress += u64::from(!done.is_empty());
        !done.is_empty()
    }

    fn kind(&self, party: &Party) -> Exchange {
        match self.scene.kernel.code[party.pc as usize].op {
            Op::Exchange(kind) => kind,
            _ => unreachable!("lanes wait at the exchange that they have reached"),
        }
    }

    /// The lanes that wait at an exchange of this kind together with all that their masks name.
    fn complete_lanes(&self, warp: usize, parties: &[Party], kind: Exchange) -> Lanes {
        let parties: Vec<Party> = parties.iter().filter(|party| self.kind(party) == kind).cloned().collect();
        let masks = self.gather(warp, &parties, 0);
        let mut lanes = parties.iter().fold(0, |lanes, party| lanes | party.lanes);
        loop {
            let absent = self.scene.block.alive.lanes(warp) & !lanes;
            match lanes & masks.select(|mask| mask & absent != 0) {
                0 => return lanes,
                incomplete => lanes &= !incomplete,
            }
        }
    }

    /// One operand, each lane's from its own party's instruction.
    #[inline(always)]
    fn gather(&self, warp: usize, parties: &[Party], operand: usize) -> Row {
        let mut row = Row::default();
        for party in parties {
            if let Some(&slot) = self.scene.kernel.code[party.pc as usize].sources.get(operand) {
                row.blend(&self.scene.row_in(&party.frame, slot, warp), party.lanes);
            }
        }
        row
    }

    fn perform(&mut self, warp: usize, parties: &[Party]) {
        vectorized(
            #[inline(always)]
            || {
                let (lanes, kind) =
                    (parties.iter().fold(0, |lanes, party| lanes | party.lanes), self.kind(&parties[0]));
                let mut operands = [Row::default(); 4];
                for (index, operand) in operands.iter_mut().enumerate() {
                    *operand = self.gather(warp, parties, index);
                }
                let [masks, a, b, c] = &operands;
                let (results, sources) = match kind {
                    Exchange::Shuffle(mode) => {
                        let (sources, in_range) = shuffle_sources(mode, b, c);
                        ([permute(a, &sources), in_range], Some(sources))
                    }
                    _ => (combine(kind, lanes, masks, a, b), None),
                };
                let meeting = Meeting { kind, warp, parties, lanes, masks, sources: sources.as_ref() };
                self.core.observer.exchange(&mut self.scene, &meeting);
                for party in parties {
                    for (slot, result) in self.scene.kernel.code[party.pc as usize].results.iter().zip(&results) {
                        self.scene.block.registers.set_lanes(
                            slot.register(party.frame.rows.start),
                            warp,
                            party.lanes,
                            result,
                        );
                    }
                }
            },
        );
    }
}

/// The lane that each lane reads, and whether that lay within its segment.
#[inline(always)]
fn shuffle_sources(mode: Shuffle, operand: &Row, shape: &Row) -> (Row, Row) {
    let (mut sources, mut in_range) = (Row::default(), Row::default());
    for lane in 0..WARP {
        let (own, operand) = (lane as i32, operand[lane] as i32 & 31);
        let (clamp, segment) = (shape[lane] as i32 & 31, (shape[lane] >> 8) as i32 & 31);
        let limit = (own & segment) | (clamp & !segment);
        let source = match mode {
            Shuffle::Up => own - operand,
            Shuffle::Down => own + operand,
            Shuffle::Butterfly => own ^ operand,
            Shuffle::Index => (own & segment) | (operand & !segment),
        };
        let valid = if mode == Shuffle::Up { source >= limit } else { source <= limit };
        sources[lane] = if valid { source } else { own } as u32;
        in_range[lane] = truth(valid);
    }
    (sources, in_range)
}

/// The value and the predicate that each lane gets from the operands `a` and `b` of all lanes in its mask.
#[inline(always)]
fn combine(kind: Exchange, lanes: Lanes, masks: &Row, a: &Row, b: &Row) -> [Row; 2] {
    let [mut values, mut predicates] = [Row::default(); 2];
    let mut left = if kind == Exchange::Sync { 0 } else { lanes };
    while left != 0 {
        let leader = first(left);
        let members = masks[leader] & lanes;
        let mut served = left & masks.select(|mask| mask == masks[leader]);
        let yes = members & a.select(|word| word != 0);
        let equal = || members & lanes_where(|lane| (a[lane] == a[leader]) & (b[lane] == b[leader]));
        let (value, predicate) = match kind {
            Exchange::Ballot => (yes, 0),
            Exchange::All => (truth(yes == members), 0),
            Exchange::Any => (truth(yes != 0), 0),
            Exchange::Uniform => (truth(yes == 0 || yes == members), 0),
            Exchange::MatchAny => {
                let peers = equal();
                served &= peers | 1 << leader;
                (peers, 0)
            }
            Exchange::MatchAll if equal() == members => (members, served),
            Exchange::Reduce(how) => {
                (each(members).map(|lane| a[lane]).reduce(|x, y| reduce(how, x, y)).unwrap_or(0), 0)
            }
            Exchange::Elect => (first(members) as u32, 1 << first(members)),
            Exchange::MatchAll | Exchange::Sync | Exchange::Shuffle(_) => (0, 0),
        };
        values.blend(&Row::splat(value), served);
        predicates.blend(&Row::from_fn(|lane| truth(has(predicate, lane))), served);
        left &= !served;
    }
    [values, predicates]
}

fn reduce(how: Reduction, x: u32, y: u32) -> u32 {
    let key = |signed: bool| move |word: &u32| word ^ u32::from(signed) << 31;
    match how {
        Reduction::Add => x.wrapping_add(y),
        Reduction::And => x & y,
        Reduction::Or => x | y,
        Reduction::Xor => x ^ y,
        Reduction::Min { signed } => std::cmp::min_by_key(x, y, key(signed)),
        Reduction::Max { signed } => std::cmp::max_by_key(x, y, key(signed)),
    }
}
