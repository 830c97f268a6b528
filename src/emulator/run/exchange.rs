//! Shuffles, votes and the other operations that the lanes of a mask do together.
//!
//! As on Volta and later, those lanes need not stand at the same instruction, only at ones of the same kind.

use super::Meeting;
use super::interpreter::{Interpreter, Next};
use super::state::{Group, State};
use crate::emulator::code::{Exchange, Op, Reduction, Shuffle};
use crate::emulator::host::vectorized;
use crate::emulator::lanes::{Lanes, Row, WARP, each, first, has, lanes_where, truth};

impl Interpreter<'_, '_> {
    pub fn exchange(&mut self, lanes: Lanes) -> Next {
        vectorized(
            #[inline(always)]
            || {
                let masks = self.scene.row(self.scene.instruction().sources[0]);
                let absent = self.scene.alive() & !lanes;
                if masks.select(|mask| mask & absent != 0) & lanes == 0 {
                    self.perform(&[Group { lanes, ..self.scene.group.clone() }]);
                    return Next::Instruction;
                }
                self.narrow(lanes);
                self.scene.group.state = State::AtExchange;
                Next::Reschedule
            },
        )
    }

    /// Performs one exchange whose lanes have all arrived or exited, if there is one.
    pub fn finish_exchanges(&mut self) -> bool {
        let waiting = || self.scene.warp.groups.iter().filter(|group| group.state == State::AtExchange);
        let Some(lanes) = waiting().map(|group| self.complete_lanes(self.kind(group))).find(|lanes| *lanes != 0) else {
            return false;
        };
        let parts = waiting().map(|group| Group { lanes: group.lanes & lanes, ..group.clone() });
        let groups: Vec<Group> = parts.filter(|group| group.lanes != 0).collect();
        self.scene.warp.groups.retain_mut(|group| {
            group.lanes &= !lanes;
            group.lanes != 0
        });
        self.scene.group = groups[0].clone();
        self.perform(&groups);
        for group in groups {
            self.scene.warp.park(Group { pc: group.pc + 1, state: State::Ready, ..group });
        }
        self.scene.block.progress += 1;
        true
    }

    fn kind(&self, group: &Group) -> Exchange {
        match self.scene.kernel.code[group.pc as usize].op {
            Op::Exchange(kind) => kind,
            _ => unreachable!("a group waits at the exchange that it has reached"),
        }
    }

    /// The lanes that wait at an exchange of this kind together with all that their masks name.
    fn complete_lanes(&self, kind: Exchange) -> Lanes {
        let alike = |group: &&Group| group.state == State::AtExchange && self.kind(group) == kind;
        let groups: Vec<Group> = self.scene.warp.groups.iter().filter(alike).cloned().collect();
        let masks = self.gather(&groups, 0);
        let mut lanes = groups.iter().fold(0, |lanes, group| lanes | group.lanes);
        loop {
            let absent = self.scene.alive() & !lanes;
            match lanes & masks.select(|mask| mask & absent != 0) {
                0 => return lanes,
                incomplete => lanes &= !incomplete,
            }
        }
    }

    /// One operand, each lane's from its own group's instruction.
    #[inline(always)]
    fn gather(&self, groups: &[Group], operand: usize) -> Row {
        let mut row = Row::default();
        for group in groups {
            if let Some(&slot) = self.scene.kernel.code[group.pc as usize].sources.get(operand) {
                row.blend(self.scene.row_of(group, slot), group.lanes);
            }
        }
        row
    }

    #[inline(always)]
    fn perform(&mut self, groups: &[Group]) {
        let lanes = groups.iter().fold(0, |lanes, group| lanes | group.lanes);
        let (masks, a, b) = (self.gather(groups, 0), self.gather(groups, 1), self.gather(groups, 2));
        let kind = self.kind(&groups[0]);
        let (results, sources) = match kind {
            Exchange::Shuffle(mode) => {
                let (sources, in_range) = shuffle_sources(mode, &b, &self.gather(groups, 3));
                ([Row::from_fn(|lane| a[sources[lane] as usize % WARP]), in_range], Some(sources))
            }
            _ => (combine(kind, lanes, &masks, &a, &b), None),
        };
        let meeting = Meeting { kind, groups, lanes, masks: &masks, sources: sources.as_ref() };
        self.observers.iter_mut().for_each(|observer| observer.exchange(&mut self.scene, &meeting));
        for group in groups {
            for (slot, result) in self.scene.kernel.code[group.pc as usize].results.iter().zip(&results) {
                self.scene.warp.registers[group.frame.rows.start + slot.0 as usize].blend(result, group.lanes);
            }
        }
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
