//! The order of a device's work: queuing steps, remembering the unfinished ones, and waiting for them.

use super::buffer::{Buffer, WeakBuffer};
use super::command::{Command, Entry, Use};
use super::module::Retired;
use super::report;
use super::sandbox::Findings;
use crate::base::text::count;
use crate::base::{Environment, Error, ErrorKind, Result};
use crate::device::{HostMemory, Outcome, PRINTF_CALL_LIMIT, Step};
use crate::worker::Proxy;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

/// A fault stops the log from shrinking, so at this length it is fetched without waiting to be asked.
const LONGEST_LOG: usize = 1 << 15;

/// How long the board is watched before a real wait, which alone notices a dead device.
pub const BOARD_PATIENCE: Duration = Duration::from_millis(3);

pub struct Stream {
    pub worker: Proxy,
    pub environment: Environment,
    retired: Arc<Retired>,
    pub last_id: u64,
    /// The steps that are not known to have finished well.
    pub log: VecDeque<Entry>,
    /// Whether anything was queued since the last wait.
    is_busy: bool,
    may_have_printed: bool,
    /// A fault that was fetched early, for the next wait to raise.
    pub report: Option<Error>,
    /// Where faults go instead, in a sandbox.
    pub findings: Option<Findings>,
    pub restarts: u64,
    /// By module: the variant that holds its variables' values in this worker.
    pub active_variants: FxHashMap<u32, u32>,
    /// The buffers that a restart would lose, on a device that cannot export its memory.
    pub perishable: Vec<WeakBuffer>,
    pub staging: Option<Arc<HostMemory>>,
    /// For each half of the staging memory, the last step that uses it.
    pub staging_users: [u64; 2],
    pub ticket: u32,
}

impl Stream {
    pub fn new(worker: Proxy, environment: Environment, retired: Arc<Retired>) -> Self {
        Self {
            worker,
            environment,
            retired,
            last_id: 0,
            log: VecDeque::new(),
            is_busy: false,
            may_have_printed: false,
            report: None,
            findings: None,
            restarts: 0,
            active_variants: FxHashMap::default(),
            perishable: vec![],
            staging: None,
            staging_users: [0; 2],
            ticket: 0,
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn track(&mut self, buffer: &Buffer) {
        if !self.worker.keeps_memory() {
            if self.perishable.len() == self.perishable.capacity() {
                self.perishable.retain(|buffer| buffer.upgrade().is_some());
            }
            self.perishable.push(buffer.downgrade());
        }
    }

    fn finished(&self) -> u64 {
        self.worker.board().finished.load(Acquire)
    }

    fn has_fault(&self) -> bool {
        self.worker.board().faulted.load(Acquire) != 0
    }

    pub fn is_idle(&self) -> bool {
        self.log.back().is_none_or(|last| last.id <= self.finished())
    }

    /// Loads all that `command` needs.
    pub fn provide_for(&mut self, command: &Command) -> Result<()> {
        if let Some(function) = &command.function {
            self.prepare(function)?;
            self.may_have_printed |= function.module().prints;
        }
        command.library.as_ref().map_or(Ok(()), |library| self.worker.load_matrix_library(library))
    }

    pub fn run(&mut self, command: Command, uses: &[Use]) -> Result<()> {
        self.retrying(|stream| stream.provide_for(&command))?;
        self.shorten_log()?;
        command.note_writes(uses);
        let id = self.note(command.entry);
        self.worker.submit(Step { id, action: command.action }).map_err(|cause| self.recover_from(cause))
    }

    /// Logs a step that is about to be queued.
    pub fn note(&mut self, entry: Entry) -> u64 {
        let id = self.next_id();
        self.log.push_back(Entry { id, ..entry });
        self.is_busy = true;
        id
    }

    fn shorten_log(&mut self) -> Result<()> {
        // The board is the device's cache line too, so it is not read for every step.
        if self.log.len() % 64 != 63 {
            return Ok(());
        }
        // In this order: a device raises the flag before it counts the faulty step as finished.
        let finished = self.finished();
        if !self.has_fault() {
            self.log.drain(..self.log.partition_point(|entry| entry.id <= finished));
        }
        if self.log.len() >= LONGEST_LOG { self.settle() } else { Ok(()) }
    }

    pub fn wait(&mut self) -> Result<()> {
        self.settle()?;
        self.report.take().map_or(Ok(()), Err)
    }

    /// Like `wait`, for a caller who has seen the last step's result arrive.
    pub fn wait_after_result(&mut self) -> Result<()> {
        if !self.has_fault() && !self.may_have_printed {
            self.log.clear();
            self.is_busy = false;
        }
        self.wait()
    }

    /// Waits until step `id` is over. A fault stays for the next wait, unless it cost a restart.
    pub fn await_step(&mut self, id: u64) -> Result<()> {
        if self.worker.watch_board(BOARD_PATIENCE, |board| board.finished.load(Acquire) >= id) {
            return Ok(());
        }
        let restarts = self.restarts;
        self.settle()?;
        if self.restarts == restarts { Ok(()) } else { self.wait() }
    }

    /// Finishes all steps, and keeps any fault in `report`.
    pub fn settle(&mut self) -> Result<()> {
        if !self.is_busy {
            return Ok(());
        }
        let outcome = self.worker.wait().map_err(|cause| self.recover_from(cause))?;
        if outcome.dropped_prints > 0 {
            self.environment.console.notice(format!(
                "warning: {} went unprinted: a launch prints only its first {PRINTF_CALL_LIMIT}",
                count(outcome.dropped_prints, "printf call")
            ));
        }
        self.take_in(outcome)?;
        self.forget_work();
        self.retrying(Self::drop_retired)
    }

    fn take_in(&mut self, outcome: Outcome) -> Result<()> {
        let log = self.log.make_contiguous();
        if let Some(findings) = self.findings.as_mut().filter(|_| !outcome.fatal) {
            findings.add(&outcome, log);
            return Ok(());
        }
        let mut report = outcome.faults.first().map(|fault| report::describe(fault, log, !outcome.fatal));
        if outcome.fatal {
            let cause = report.unwrap_or_else(|| Error::new(ErrorKind::DeviceFault, "the device stopped working"));
            report = Some(cause.notes(self.worker.diagnostics()).notes(self.replace_worker()?));
        }
        self.report = match (self.report.take(), report) {
            (Some(first), Some(then)) if outcome.fatal => Some(first.note(format!("after that: {then}"))),
            (first, then) => first.or(then),
        };
        Ok(())
    }

    pub fn forget_work(&mut self) {
        self.log.clear();
        (self.is_busy, self.may_have_printed, self.staging_users) = (false, false, [0; 2]);
    }

    fn drop_retired(&mut self) -> Result<()> {
        let graphs = std::mem::take(&mut *self.retired.graphs.lock());
        graphs.into_iter().try_for_each(|graph| self.worker.drop_graph(graph))?;
        let modules = std::mem::take(&mut *self.retired.modules.lock());
        modules.into_iter().try_for_each(|module| {
            self.active_variants.retain(|_, active| *active != module);
            self.worker.unload(module)
        })
    }

    /// For calls that can be made twice. A GPU that has faulted refuses them all: then the fault is kept for the next
    /// wait, where it belongs, and the call goes to the new worker.
    pub fn retrying<T>(&mut self, mut call: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut result = call(self);
        if result.is_err() && !self.worker.is_down() {
            let restarts = self.restarts;
            self.settle()?;
            if self.restarts != restarts {
                result = call(self);
            }
        }
        result.map_err(|cause| self.recover_from(cause))
    }
}
