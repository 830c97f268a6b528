//! Whether two accesses that nothing orders are an error, a warning or no fault, and what to say of them.

use super::Treatment;
use crate::base::{AccessKind, ErrorKind, Fault, Severity, Space};
use crate::device::Span;
use crate::emulator::arithmetic::Update;
use crate::emulator::checks::places::Places;
use crate::emulator::code::{MemoryOp, Queue, Scope, Strength};
use crate::emulator::run::{Actor, Scene};

#[derive(Clone, Copy, PartialEq)]
pub struct Verdict {
    pub severity: Severity,
    /// Empty where the usual advice will do.
    pub hint: &'static str,
}

const fn error(hint: &'static str) -> Verdict {
    Verdict { severity: Severity::Error, hint }
}

const fn warning(hint: &'static str) -> Verdict {
    Verdict { severity: Severity::Warning, hint }
}

const PLAIN: Verdict = error("");
const BLOCK_SCOPE: Verdict =
    error("an atomic with block scope, such as atomicAdd_block, is not atomic against other blocks' accesses");
const VOLATILE_IN_BLOCK: Verdict = error("volatile orders nothing between warps: is a __syncthreads() missing?");
const VOLATILE: Verdict = warning("volatile orders nothing: the access may come before the other or after it");
const VOLATILE_IN_WARP: Verdict =
    warning("this counts on a warp's lanes moving in step, which CUDA no longer promises: put a __syncwarp() between");
const PEEK: Verdict =
    warning("the plain load races whenever one of the atomics runs, though a stale value costs only a needless atomic");
const MARKING: Verdict = warning("the threads only mark elements alike, so their order does not change the result");
const WRITE_BACK: Verdict =
    warning("the store puts back the value that was there, but other data could make it differ");
pub const SAME_VALUE: Verdict = warning("both store the same value, so the result is the same; one thread would do");
pub const UNFENCED_READER: Verdict =
    warning("a flag orders the two only if the reader too has a __threadfence(), between the flag and the data");
pub const UNFENCED_LOCK: Verdict =
    warning("a lock orders this access only if a __threadfence() follows the atomic that takes the lock");
pub const IN_FLIGHT: Verdict = error(
    "the asynchronous access may not have happened yet: wait for it first, and only then synchronise the threads",
);
const UNAWAITED_COPY: Verdict = error(
    "the reader has not waited for the mbarrier phase in which this copy lands: is the wait missing, or does expect_tx leave out its bytes?",
);
const REFILLED_EARLY: Verdict = error(
    "the buffer is refilled too soon: the copy must wait for every reader, as at an mbarrier where they arrive after reading",
);

pub const MISSING_FENCE: &str = "if a lock, a flag or a counter is meant to order the two, is a __threadfence() missing before the first thread sets it?";
pub const OTHER_FLAG: &str =
    "the first thread fenced and set a lock or flag, but not one that the second has read, or only for its own block";

/// One of the two accesses.
pub struct Side<'a> {
    pub op: &'a MemoryOp,
    pub treatment: Treatment,
    /// It is a store that put back what was there.
    pub is_idle: bool,
    pub in_library: bool,
}

impl Side<'_> {
    /// Whether it is a load of the user's that a cache or the compiler may answer with an old value.
    pub fn may_be_stale(&self) -> bool {
        self.op.kind == AccessKind::Load && self.op.strength == Strength::Plain && !self.in_library
    }

    fn is_bulk_fill(&self) -> bool {
        self.op.kind == AccessKind::Store && self.op.queue == Some(Queue::Transaction)
    }

    /// Whether it is a library's load of what the library overwrites in another block.
    pub fn is_library_load_for(&self, later: &Self, distance: Distance) -> bool {
        self.op.kind == AccessKind::Load && self.in_library && later.in_library && distance == Distance::Blocks
    }

    /// Whether it is an atomic that changes nothing when it is made again.
    fn is_idempotent(&self) -> bool {
        use Update::{And, CompareAndSwap, Exchange, Max, Min, Or};
        matches!(self.op.update, Some(Min(_) | Max(_) | And | Or | Exchange | CompareAndSwap(_)))
    }
}

/// The largest unit in which the two threads differ.
#[derive(Clone, Copy, PartialEq)]
pub enum Distance {
    Lanes,
    Warps,
    Blocks,
}

pub fn judge(first: &Side, second: &Side, space: Space, distance: Distance) -> Option<Verdict> {
    let either = |test: &dyn Fn(&Side, &Side) -> bool| test(first, second) || test(second, first);
    let is_volatile = |side: &Side| side.op.strength == Strength::Volatile;
    let is_strong = |side: &Side| side.op.strength != Strength::Plain;
    let waits = |side: &Side| {
        side.treatment == Treatment::Poll || side.treatment == Treatment::Atomic && side.op.kind == AccessKind::Load
    };
    if !either(&|a, _| a.op.kind != AccessKind::Load) {
        return (first.treatment == Treatment::Peek && second.treatment == Treatment::Peek).then_some(PEEK);
    }
    if either(&|a, b| a.treatment.is_atomic() && b.treatment.is_atomic() || waits(a) && is_strong(b)) {
        return (distance == Distance::Blocks && either(&|a, _| a.op.scope == Scope::Block)).then_some(BLOCK_SCOPE);
    }
    if either(&|a, b| a.treatment == Treatment::Validated && is_strong(b)) {
        return None;
    }
    let peeks = |side: &Side| {
        matches!(side.treatment, Treatment::Peek | Treatment::Steering)
            || is_volatile(side) && side.op.kind == AccessKind::Load
    };
    Some(match distance {
        _ if either(&|a, b| peeks(a) && b.is_idempotent()) => PEEK,
        _ if either(&|a, _| a.treatment == Treatment::Marking) => MARKING,
        _ if either(&|a, _| a.is_idle) => WRITE_BACK,
        _ if first.is_bulk_fill() && second.op.kind == AccessKind::Load => UNAWAITED_COPY,
        _ if second.is_bulk_fill() && first.op.kind == AccessKind::Load => REFILLED_EARLY,
        _ if !either(&|a, _| is_volatile(a)) => PLAIN,
        Distance::Lanes => VOLATILE_IN_WARP,
        _ if space == Space::Global || either(&|a, _| waits(a)) || first.in_library && second.in_library => VOLATILE,
        _ => VOLATILE_IN_BLOCK,
    })
}

impl Verdict {
    /// Whether its hint says nothing about why no order was found.
    pub fn is_unexplained(self) -> bool {
        [PLAIN, VOLATILE].contains(&self)
    }

    /// Reports the access that `own` makes to `span`.
    pub fn report(
        self,
        scene: &mut Scene,
        places: &Places,
        own: Actor,
        other: Option<Actor>,
        space: Space,
        span: Span,
    ) {
        let pcs = [own.pc, other.unwrap_or(own).pc];
        let is_new = match self.severity {
            Severity::Error => scene.findings.is_new(ErrorKind::Race, pcs),
            Severity::Warning => scene.findings.is_new_warning(ErrorKind::Race, pcs) && scene.may_warn_of(pcs),
        };
        if let Some(op) = scene.kernel.code[own.pc as usize].memory().filter(|_| is_new) {
            scene.findings.report(Fault {
                severity: self.severity,
                witness: Some(scene.witness(own)),
                other: other.map(|other| scene.witness(other)),
                access: Some(places.describe(scene, &op.origins, space, span)),
                detail: self.hint.into(),
                ..scene.findings.fault(ErrorKind::Race)
            });
        }
    }
}
