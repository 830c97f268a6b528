//! What has gone wrong since the last wait.

use super::causes::Rehearsed;
use crate::base::{ErrorKind, Fault, Severity};
use crate::device::{Bulletin, HostMemory, Observations};
use crate::emulator::code::Pc;
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// How many faults are kept of one step, and between two waits.
const FAULTS_PER_STEP: usize = 32;
const FAULTS_PER_WAIT: usize = 256;

#[derive(Default)]
pub struct Findings {
    pub outcome: Observations,
    /// Whether a fault has ended a thread of this step. What that thread left undone is then no fault of its own.
    pub threads_ended: bool,
    pub step: u64,
    /// Whether it is the unoptimised build that runs.
    pub is_rehearsing: bool,
    pub rehearsed: Rehearsed,
    /// For each row of the outcome's traffic, the `function` of its launches.
    pub traffic_kernels: Vec<u32>,
    /// `None` for findings that the host is not to hear of.
    board: Option<Arc<HostMemory>>,
    of_step: Vec<Fault>,
    seen: FxHashSet<(Severity, ErrorKind, [Pc; 2])>,
}

impl Findings {
    pub fn new(board: Arc<HostMemory>) -> Self {
        Self { board: Some(board), ..Self::default() }
    }

    #[inline(always)]
    pub fn has_errors(&self) -> bool {
        self.of_step.iter().any(|fault| fault.severity == Severity::Error)
    }

    pub fn begin(&mut self, step: u64) {
        self.step = step;
        self.threads_ended = false;
        self.seen.clear();
        self.board.iter().for_each(|board| Bulletin::Whereabouts.clear(board));
    }

    pub fn begin_rehearsal(&mut self) {
        self.is_rehearsing = true;
    }

    pub fn end_rehearsal(&mut self) {
        (self.is_rehearsing, self.rehearsed.faults) = (false, self.take_step());
        self.begin(self.step);
    }

    /// A fault of this step, with nothing known about it yet.
    pub fn fault(&self, kind: ErrorKind) -> Fault {
        Fault::of_step(kind, self.step, String::new())
    }

    /// True the first time that it is asked about these instructions. It saves describing a fault again and again.
    pub fn is_new(&mut self, kind: ErrorKind, places: [Pc; 2]) -> bool {
        self.seen.insert((Severity::Error, kind, places))
    }

    pub fn is_new_warning(&mut self, kind: ErrorKind, places: [Pc; 2]) -> bool {
        self.seen.insert((Severity::Warning, kind, places))
    }

    /// The instructions that this step's errors of a kind are about.
    pub fn at_fault(&self, kind: ErrorKind) -> impl Iterator<Item = Pc> {
        self.seen.iter().filter(move |seen| (seen.0, seen.1) == (Severity::Error, kind)).flat_map(|seen| seen.2)
    }

    /// Hands over what one core has found.
    pub fn take_step(&mut self) -> Vec<Fault> {
        std::mem::take(&mut self.of_step)
    }

    /// Reports what several cores have found, in the order of the blocks.
    pub fn adopt(&mut self, mut faults: Vec<Fault>) {
        faults.sort_by_key(|fault| fault.witness.as_ref().map(|witness| witness.block.0).map(|[x, y, z]| [z, y, x]));
        faults.into_iter().for_each(|fault| self.report(Fault { step: self.step, ..fault }));
    }

    pub fn report(&mut self, fault: Fault) {
        // The optimised build has these too, or else they are no fault of the kernel's.
        let is_its_own =
            [ErrorKind::DeviceFault, ErrorKind::DeviceAssert, ErrorKind::Misaligned, ErrorKind::Unsupported];
        if self.is_rehearsing && is_its_own.contains(&fault.kind) {
            return;
        }
        // Raised at once, since the host may take a kernel's result from the mailbox before the step has ended.
        self.board.iter().for_each(|board| board.board().faulted.store(1, SeqCst));
        let alike =
            self.of_step.iter().filter(|known| (known.kind, known.severity) == (fault.kind, fault.severity)).count();
        let offset = |fault: &Fault| fault.access.as_ref().map(|access| access.offset);
        match self.of_step.iter_mut().find(|known| known.severity == fault.severity && same_cause(known, &fault)) {
            Some(known) if fault.kind == ErrorKind::Unwritten && offset(&fault) < offset(known) => *known = fault,
            None if alike < FAULTS_PER_STEP => self.of_step.push(fault),
            _ => return,
        }
        if let Some(board) = &self.board {
            let own = self.rehearsed.causes_first(self.of_step.clone());
            let first = self.outcome.faults.iter().chain(&own).find(|fault| fault.severity == Severity::Error);
            Bulletin::Found.post(board, first.cloned().as_slice());
        }
    }

    pub fn end(&mut self) {
        let of_step = std::mem::take(&mut self.rehearsed).causes_first(self.take_step());
        let faults = &mut self.outcome.faults;
        for fault in of_step.into_iter().take(FAULTS_PER_STEP) {
            let repeated = faults.iter().any(|known| known.step == fault.step && same_cause(known, &fault))
                || fault.severity == Severity::Warning && faults.iter().any(|known| is_told_by(known, &fault));
            // Warnings must not crowd out an error.
            let alike = faults.iter().filter(|known| known.severity == fault.severity).count();
            if !repeated && (alike < FAULTS_PER_WAIT || self.outcome.fatal) {
                faults.push(fault);
            }
        }
    }

    pub fn take(&mut self) -> Observations {
        self.board.iter().for_each(|board| board.board().faulted.store(0, SeqCst));
        self.traffic_kernels.clear();
        let fatal = self.outcome.fatal;
        std::mem::replace(&mut self.outcome, Observations { fatal, ..Observations::default() })
    }
}

/// Whether two faults come from the same source lines and memory, as they do in an unrolled loop.
fn same_cause(a: &Fault, b: &Fault) -> bool {
    let lines = |fault: &Fault| {
        let mut lines = [&fault.witness, &fault.other].map(|side| Some(side.as_ref()?.line.as_ref()?.line));
        lines.sort_unstable();
        lines
    };
    let owners = [a, b].map(|fault| fault.access.as_ref().map(|access| &access.owner));
    a.kind == b.kind && owners[0] == owners[1] && lines(a) == lines(b)
}

/// Whether a launch only repeats the warning of an earlier one.
fn is_told_by(known: &Fault, warning: &Fault) -> bool {
    Fault { step: warning.step, ..known.clone() } == *warning
}
