//! Runs a launch's blocks on all cores, on the guess that their order makes no difference.
//!
//! The guess holds if no block touches a byte that another writes, and none has an error or needs a service. Atomics
//! whose results are unused are put off and applied in the order of the blocks. If the guess fails, all writes are
//! undone. Whether it holds does not depend on the cores or on timing, and so neither does any result.

mod journal;
mod ledger;
mod speculation;

pub use journal::{Journal, Saved};
pub use speculation::Speculation;

use super::footprint::Touched;
use super::textures::extent;
use super::{Core, Findings, Job, MemoryHandle, Round};
use crate::base::{Fault, cores};
use crate::device::Span;
use crate::emulator::memory::Memory;
use crate::emulator::memory::addresses::{HEAP, contains, overlap};
use ledger::Ledger;
use parking_lot::Mutex;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

/// A launch of fewer threads wakes the other cores only once it has run for [`BATCH_TIME`].
const MANY_THREADS: u64 = 1 << 16;

/// A core takes more blocks at a time until they last this long.
const BATCH_TIME: Duration = Duration::from_micros(100);

/// After so many stores outside what was thought writable, all memory is.
const MOST_RETRIES: usize = 4;

/// A block that reads writable memory for so many jumps may be waiting for another's plain store.
const LONGEST_READER: u64 = 1 << 24;

/// An emulator's threads beside its caller's, started when first needed. Emulators do not share them, since an endless
/// kernel would hold them. `None` on one core, or if the host has no threads to give.
pub struct Helpers(LazyLock<Option<rayon::ThreadPool>>);

impl Default for Helpers {
    fn default() -> Self {
        Self(LazyLock::new(|| {
            let cores = cores();
            let pool =
                rayon::ThreadPoolBuilder::new().num_threads(cores.min(1024) - 1).thread_name(|_| "emulator".into());
            (cores > 1).then(|| pool.build().ok()).flatten()
        }))
    }
}

/// What a kernel's code says about its use of global memory.
pub struct Reach {
    pub written: Vec<Span>,
    /// False if it may write elsewhere too.
    pub is_complete: bool,
    /// Whether it may read or update what it writes. If not, running it twice does no harm.
    pub reads_written: bool,
}

/// One attempt at a launch.
struct Attempt<'a> {
    job: Job<'a>,
    memory: &'a Memory,
    writable: &'a [Span],
    /// `None` if nothing need be undone.
    journal: Option<Journal>,
    ledger: Ledger,
    next_block: AtomicU64,
    has_failed: AtomicBool,
    /// A store that lay outside `writable`.
    stray: Mutex<Option<Span>>,
    footprint: Mutex<Option<Touched>>,
    warnings: Mutex<Vec<Fault>>,
}

/// Returns the launch's footprint, if it wants one. `None` if the blocks must run in order.
pub fn run(job: Job, memory: &Memory, findings: &mut Findings) -> Option<Option<Touched>> {
    if job.launch.grid.volume() < 2 || job.launch.cluster.volume() > 1 {
        return None;
    }
    let Reach { mut written, is_complete, reads_written } = job.watcher.reach()?;
    for retries in 0.. {
        // Reads through a texture are not noted.
        let mut textures = job.launch.textures.iter().map(|argument| extent(&argument.texture));
        if textures.any(|texture| written.iter().any(|span| overlap(*span, texture))) {
            break;
        }
        let attempt = Attempt {
            job,
            memory,
            writable: &written,
            journal: (reads_written || !is_complete).then(Journal::default),
            ledger: Ledger::default(),
            next_block: AtomicU64::new(0),
            has_failed: AtomicBool::new(false),
            stray: Mutex::new(None),
            footprint: Mutex::new(None),
            warnings: Mutex::default(),
        };
        attempt.run();
        if !attempt.has_failed.into_inner() || job.attachments.abandoned.load(Relaxed) {
            findings.adopt(attempt.warnings.into_inner());
            return Some(attempt.footprint.into_inner());
        }
        attempt.journal.into_iter().for_each(|journal| journal.undo(memory));
        let stray = attempt.stray.into_inner().filter(|stray| !is_complete && stray.end() <= HEAP)?;
        let region = job.launch.regions.iter().map(|region| region.span).find(|region| contains(*region, stray));
        let found = region.or_else(|| memory.span_at(stray.address)).filter(|_| retries < MOST_RETRIES);
        written.push(found.unwrap_or(Span { address: 0, bytes: HEAP }));
    }
    None
}

impl Attempt<'_> {
    fn run(&self) {
        let (launch, start) = (self.job.launch, Instant::now());
        let is_large = launch.grid.volume().saturating_mul(launch.block.volume()) >= MANY_THREADS;
        let mut worker = Worker::new(self);
        if !is_large && worker.work(|| start.elapsed() > BATCH_TIME) {
            return;
        }
        let Some(pool) = &*self.job.helpers.0 else {
            worker.work(|| false);
            return;
        };
        pool.in_place_scope(|scope| {
            for _ in 0..(pool.current_num_threads() as u64).min(launch.grid.volume() - 1) {
                scope.spawn(|_| _ = Worker::new(self).work(|| false));
            }
            worker.work(|| false);
        });
    }

    fn fail(&self) {
        self.has_failed.store(true, Relaxed);
    }
}

/// One core's share of an attempt.
struct Worker<'a> {
    attempt: &'a Attempt<'a>,
    core: Core<'a>,
    block: Box<super::Block>,
    findings: Findings,
    /// The blocks that it has taken, and the next of those to start.
    batch: std::ops::Range<u64>,
    next: u64,
    /// The core's count of jumps when the running block started. `None` between blocks.
    started: Option<u64>,
}

impl<'a> Worker<'a> {
    fn new(attempt: &'a Attempt<'a>) -> Self {
        let core = Core::new(attempt.job, Some(Speculation::new(attempt)));
        Self {
            attempt,
            block: core.new_block(0),
            core,
            findings: Findings::default(),
            batch: 0..0,
            next: 0,
            started: None,
        }
    }

    /// Runs blocks until none is left or the attempt has failed. False if `pauses` said to stop before that.
    fn work(&mut self, pauses: impl Fn() -> bool) -> bool {
        let (attempt, mut taken) = (self.attempt, Instant::now());
        while !attempt.has_failed.load(Relaxed) && !attempt.job.attachments.abandoned.load(Relaxed) {
            if pauses() {
                return false;
            }
            if self.started.is_none() {
                if self.next == self.batch.end && !self.take_batch(std::mem::replace(&mut taken, Instant::now())) {
                    break;
                }
                self.core.start(&mut self.block, self.next);
                (self.next, self.started) = (self.next + 1, Some(self.core.jumps));
            }
            if !self.run_round() {
                attempt.fail();
            }
        }
        attempt.warnings.lock().extend(self.findings.take_step());
        if let Some(own) = self.core.footprint.take() {
            attempt.footprint.lock().get_or_insert_default().merge(own);
        }
        true
    }

    /// Hands in the batch that was taken at that time, and takes the next. False if there is none.
    fn take_batch(&mut self, taken: Instant) -> bool {
        let (attempt, done) = (self.attempt, self.batch.end - self.batch.start);
        if !self.core.speculation.as_mut().is_some_and(|speculation| speculation.hand_in(self.batch.clone())) {
            attempt.fail();
            return false;
        }
        let blocks = attempt.job.launch.grid.volume();
        let wanted = if taken.elapsed() < BATCH_TIME { 2 * done } else { done * 3 / 4 };
        // Small at the end, so that the cores finish together.
        let count = wanted.min(blocks.saturating_sub(attempt.next_block.load(Relaxed)) / 32).max(1);
        self.next = attempt.next_block.fetch_add(count, Relaxed).min(blocks);
        self.batch = self.next..blocks.min(self.next + count);
        !self.batch.is_empty()
    }

    /// False if the attempt must fail.
    fn run_round(&mut self) -> bool {
        let memory = MemoryHandle::Shared(self.attempt.memory);
        let round = self.core.interpreter(&mut self.block, memory, &mut self.findings).run_round();
        let Some(speculation) = &mut self.core.speculation else { return false };
        if round == Round::Aborted || self.findings.has_errors() {
            return false;
        }
        if self.block.alive.is_empty() {
            speculation.end_block();
            self.started = None;
            return true;
        }
        let is_long = self.started.is_some_and(|started| self.core.jumps - started > LONGEST_READER);
        round != Round::Over && !self.block.stalls.is_hopeless() && !(is_long && speculation.has_read())
    }
}
