//! Finds waits at an `mbarrier`, or at a cluster's barrier, that nothing is left to end.
//!
//! Such a wait is a loop, which may count its tries or read the clock. So a block counts as stuck when all its threads
//! have failed their waits round after round, while nothing has signalled.

use super::interpreter::Interpreter;
use super::{Actor, Block, State};
use crate::base::text::count;
use crate::emulator::arithmetic::Phase;
use crate::emulator::code::{Instruction, Pc, WaitNote};
use crate::emulator::lanes::{Threads, WARP};
use rustc_hash::FxHashMap;

/// After so many rounds in which a block was stuck, it stays so.
const HOPELESS_ROUNDS: u32 = 512;

#[derive(Default)]
pub struct Stalls {
    /// Those whose wait has failed in this round.
    threads: Threads,
    /// A thread for each failed wait of this round, with its `mbarrier` if it has one.
    waits: Vec<(usize, Pc, Option<u32>)>,
    /// By `mbarrier`, who last said how many bytes to expect.
    announcers: FxHashMap<u32, (usize, Pc)>,
    /// The core's signals and the block's progress after its last round.
    seen: (u64, u64),
    rounds: u32,
}

impl Stalls {
    #[inline(always)]
    pub fn start_block(&mut self) {
        self.rounds = 0;
        self.announcers.clear();
    }

    #[inline(always)]
    pub fn start_round(&mut self) {
        if !self.waits.is_empty() {
            self.waits.clear();
            self.threads = Threads::default();
        }
    }

    pub fn is_stuck(&self) -> bool {
        self.rounds > 0
    }

    pub fn is_hopeless(&self) -> bool {
        self.rounds >= HOPELESS_ROUNDS
    }
}

/// A wait that never ends, with how likely it is to be the cause of the others.
struct Verdict {
    weight: u8,
    waiter: Actor,
    other: Option<Actor>,
    detail: String,
}

fn verdict(block: &Block, (thread, pc, barrier): (usize, Pc, Option<u32>)) -> Verdict {
    let actor = |(thread, pc)| Actor { block: block.number, thread, pc };
    let state = barrier.and_then(|address| block.shared.get(address as usize..)?.first_chunk());
    let (weight, detail) = match state.map(|bytes| Phase::from_bits(u64::from_le_bytes(*bytes))) {
        None => (0, "threads wait at a cluster's barrier that others never reach".into()),
        Some(phase) if phase.awaited_bytes() > 0 => {
            let bytes = count(phase.awaited_bytes() as u64, "byte");
            (3, format!("threads wait for ever at an mbarrier: expect_tx announced {bytes} more than the copies bring"))
        }
        Some(phase) if phase.awaited_bytes() < 0 => {
            let bytes = count(phase.awaited_bytes().unsigned_abs(), "byte");
            (
                3,
                format!(
                    "threads wait for ever at an mbarrier: the copies brought {bytes} more than expect_tx announced"
                ),
            )
        }
        Some(phase) => {
            let (pending, arrivals) = (phase.pending, count(phase.expected, "arrival"));
            let advice = if pending == phase.expected { "is the parity right?" } else { "is its count right?" };
            let detail =
                format!("threads wait for ever at an mbarrier whose phase lacks {pending} of {arrivals}: {advice}");
            (1 + u8::from(pending != phase.expected), detail)
        }
    };
    let announcer = barrier.and_then(|address| block.stalls.announcers.get(&address)).filter(|_| weight == 3);
    Verdict { weight, waiter: actor((thread, pc)), other: announcer.copied().map(actor), detail }
}

impl Interpreter<'_, '_> {
    pub fn note_wait(&mut self, note: WaitNote, instruction: &Instruction, threads: &Threads) {
        let (thread, pc) = (threads.first(), self.scene.group.pc);
        let barrier = instruction.sources.first().map(|&slot| self.scene.row(slot, thread / WARP)[thread % WARP]);
        let stalls = &mut self.scene.block.stalls;
        match note {
            WaitNote::Announced => stalls.announcers.extend(barrier.map(|address| (address, (thread, pc)))),
            WaitNote::Failed => {
                stalls.threads = stalls.threads.with(threads);
                if stalls.waits.iter().all(|wait| (wait.1, wait.2) != (pc, barrier)) {
                    stalls.waits.push((thread, pc, barrier));
                }
            }
        }
    }

    /// Ends a round in which threads have yielded.
    #[cold]
    pub(super) fn count_stuck_round(&mut self) {
        let Block { stalls, groups, progress, .. } = &mut *self.scene.block;
        let are_stuck = groups.iter().all(|group| match group.state {
            State::Yielded => group.threads.without(&stalls.threads).is_empty(),
            state => matches!(state, State::AtBarrier(_) | State::AtExchange),
        });
        let now = (self.core.signals, *progress);
        stalls.rounds =
            if std::mem::replace(&mut stalls.seen, now) == now && are_stuck { stalls.rounds + 1 } else { 0 };
    }

    /// Reports a cluster whose blocks are all stuck. A GPU would hang.
    pub(super) fn report_stall(&mut self) {
        let members = self.scene.block.members().filter(|block| !block.alive.is_empty());
        let verdicts = members.flat_map(|block| block.stalls.waits.iter().map(move |wait| verdict(block, *wait)));
        let order = |it: &Verdict| (std::cmp::Reverse(it.weight), it.waiter.block, it.waiter.thread);
        if let Some(Verdict { waiter, other, detail, .. }) = verdicts.min_by_key(order) {
            self.scene.report_deadlock(waiter, other, detail);
        }
    }
}
