//! The order of a device's work: queuing steps, remembering the unfinished ones, and waiting for them.

use super::buffer::Buffer;
use super::caller::KernelLabel;
use super::link::Link;
use super::module::{Module, Variable, Variant};
use super::recovery::{self, Unsaved};
use super::report::{self, Incident};
use super::warnings::{self, Warned};
use super::work::{Entry, Use, Work};
use crate::base::text::count;
use crate::base::{Environment, Error, ErrorKind, Fault, Result, Severity};
use crate::device::{Bulletin, Footprint, Observations, PRINTF_CALL_LIMIT, Span, TrafficRow};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

/// At this length the host waits for the device, and fetches any fault, since that stops the log from shrinking.
/// A longer log would not keep the device busier, and would outgrow the host's caches.
const LONGEST_LOG: usize = 2000;

/// How long the board is watched before a real wait, which alone notices a dead device.
pub const BOARD_PATIENCE: Duration = Duration::from_millis(3);

pub(super) struct Queue {
    pub link: Link,
    environment: Environment,
    last_id: u64,
    /// The steps that are not known to have finished well.
    log: VecDeque<Entry>,
    /// Whether anything was queued since the last wait.
    is_busy: bool,
    may_have_printed: bool,
    unsaved: Vec<Unsaved>,
    /// For the next wait to raise: the first fault, and a fatal one after it.
    pub to_raise: Vec<Incident>,
    /// For the next wait to print.
    pub to_warn: Vec<Incident>,
    warned: Warned,
    /// Whether faults that the device survives are all kept in `collected` instead.
    pub collects: bool,
    pub collected: Collected,
}

#[derive(Default)]
pub(super) struct Collected {
    pub incidents: Vec<Incident>,
    pub traffic: Vec<TrafficLine>,
    pub footprints: Vec<Footprint>,
    pub marks: Vec<(u64, f64)>,
}

#[derive(Clone)]
pub struct TrafficLine {
    pub kernel: Arc<KernelLabel>,
    pub row: TrafficRow,
}

/// For work that cannot go on, since a fault cost a restart. That fault is raised in its place.
pub fn cut_off() -> Error {
    Error::new(ErrorKind::Lost, "the device restarted in the middle of a transfer")
}

impl Queue {
    pub fn new(link: Link, environment: Environment) -> Self {
        let (log, unsaved, to_raise, to_warn, warned, collected) = Default::default();
        let (is_busy, may_have_printed, collects) = (false, false, false);
        Self {
            link,
            environment,
            last_id: 0,
            log,
            is_busy,
            may_have_printed,
            unsaved,
            to_raise,
            to_warn,
            warned,
            collects,
            collected,
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn is_idle(&self) -> bool {
        self.log.back().is_none_or(|last| last.id <= self.link.finished())
    }

    pub fn run(&mut self, work: &mut Work, uses: &[Use]) -> Result<()> {
        self.retrying(|queue| queue.provide_for(work))?;
        self.shorten_log()?;
        work.note_writes(uses);
        let id = self.note(&mut work.entry);
        self.link.worker.submit(id, &work.action).map_err(|cause| self.recover_from(cause))
    }

    /// Loads all that `work` needs, with its module's variables as the last launch left them.
    pub fn provide_for(&mut self, work: &Work) -> Result<()> {
        if let Some(function) = &work.function {
            self.link.bind(function)?;
            self.may_have_printed |= function.module().facts().prints;
            if function.module().has_variables() {
                function.check_variables()?;
                self.activate(function.module(), function.loaded_as())?;
            }
            for variable in function.written_variables() {
                if !self.unsaved.iter().any(|known| known.is(function.module(), &variable.name)) {
                    let (module, variable) = (Arc::downgrade(function.module()), variable.clone());
                    self.unsaved.push(Unsaved { module, variable, first_writer: self.last_id + 1 });
                }
            }
        }
        work.library.as_ref().map_or(Ok(()), |library| self.link.worker.load_matrix_library(library))
    }

    fn activate(&mut self, module: &Module, variant: (Variant, u32)) -> Result<()> {
        self.link.activate(module, variant)?.into_iter().try_for_each(|mut copy| self.run(&mut copy, &[]))
    }

    /// Where a variable's current value is.
    pub fn locate(&mut self, module: &Module, name: &str) -> Result<Span> {
        self.retrying(|queue| {
            loop {
                match queue.link.variable(module, name) {
                    Some(found) => return found,
                    None => queue.activate(module, module.variant(Variant::GUARDED))?,
                }
            }
        })
    }

    pub fn unsaved_variables(&mut self) -> Vec<(Arc<Module>, Variable)> {
        self.unsaved.retain(|unsaved| unsaved.module.strong_count() > 0);
        self.unsaved.iter().filter_map(|it| Some((it.module.upgrade()?, it.variable.clone()))).collect()
    }

    /// `value` is what the variable holds after the steps so far.
    pub fn note_saved(&mut self, module: &Arc<Module>, name: &str, value: Buffer) {
        self.unsaved.retain(|unsaved| !unsaved.is(module, name));
        module.save(name, value);
    }

    /// Logs a step that is about to be queued.
    pub fn note(&mut self, entry: &mut Entry) -> u64 {
        let id = self.next_id();
        entry.id = id;
        self.log.push_back(std::mem::take(entry));
        self.is_busy = true;
        id
    }

    fn shorten_log(&mut self) -> Result<()> {
        // The board is the device's cache line too, so it is not read for every step.
        if self.log.len() % 64 != 63 {
            return Ok(());
        }
        // In this order: a device raises the flag before it counts the faulty step as finished.
        let finished = self.link.finished();
        // Counts of traffic are looked up in the log too.
        if !self.link.has_fault() && !self.collects {
            self.log.drain(..self.log.partition_point(|entry| entry.id <= finished));
        }
        if self.log.len() >= LONGEST_LOG { self.settle() } else { Ok(()) }
    }

    /// For a caller who has seen the last step's result arrive, which can save the next wait its round trip.
    pub fn note_result(&mut self) {
        if !self.link.has_fault() && !self.may_have_printed {
            self.log.clear();
            self.is_busy = false;
        }
    }

    /// Waits until step `id` is over. A fault stays for the next wait, unless it cost a restart.
    pub fn await_step(&mut self, id: u64) -> Result<()> {
        if self.link.worker.watch_board(BOARD_PATIENCE, |board| board.finished.load(Acquire) >= id) {
            return Ok(());
        }
        let restarts = self.link.restarts;
        self.settle()?;
        if self.link.restarts == restarts { Ok(()) } else { Err(cut_off()) }
    }

    /// Finishes all steps, and keeps their faults.
    pub fn settle(&mut self) -> Result<()> {
        if !self.is_busy {
            return Ok(());
        }
        let observed = self.link.worker.wait().map_err(|cause| self.recover_from(cause))?;
        if observed.dropped_prints > 0 {
            self.environment.console.notice(format!(
                "warning: {} went unprinted: a launch prints only its first {PRINTF_CALL_LIMIT}",
                count(observed.dropped_prints, "printf call")
            ));
        }
        self.take_in(observed)?;
        self.forget_work();
        self.retrying(|queue| queue.link.drop_retired())
    }

    fn take_in(&mut self, observed: Observations) -> Result<()> {
        let Observations { mut faults, fatal, traffic, footprints, marks, .. } = observed;
        self.collected.footprints.extend(footprints);
        self.collected.marks.extend(marks);
        let log = &*self.log.make_contiguous();
        for row in traffic {
            if let Some(caller) = report::find_step(log, row.step).and_then(|entry| entry.caller.as_ref()) {
                self.collected.traffic.push(TrafficLine { kernel: caller.kernel.clone(), row });
            }
        }
        let is_warning = |fault: &Fault| fault.severity == Severity::Warning;
        faults.retain(|fault| {
            (self.environment.ignores_race_marks.load(Acquire) || !warnings::is_intended(fault, log))
                && (!is_warning(fault) || self.collects || self.warned.is_new(fault, log))
        });
        if faults.is_empty() && !fatal {
            return Ok(());
        }
        let log: Arc<[Entry]> = log.into();
        let incident = |fault: Fault| Incident::Fault { fault: fault.into(), log: log.clone(), fatal };
        if fatal || !self.collects {
            self.to_warn.extend(faults.extract_if(.., |fault| is_warning(fault)).map(incident));
        }
        let mut incidents = faults.into_iter().map(incident);
        if fatal {
            let mut notes = self.link.worker.diagnostics();
            notes.extend(self.replace_worker()?);
            self.to_raise.truncate(1);
            self.to_raise.push(Incident::Restart { cause: incidents.next().map(Box::new), notes });
        } else if self.collects {
            self.collected.incidents.extend(incidents);
        } else if self.to_raise.is_empty() {
            self.to_raise.extend(incidents.next());
        }
        Ok(())
    }

    fn forget_work(&mut self) {
        self.log.clear();
        (self.is_busy, self.may_have_printed, self.link.staging_users) = (false, false, [0; 2]);
    }

    /// For calls that can be made twice. A GPU that has faulted refuses them all: then the fault is kept for the next
    /// wait, where it belongs, and the call goes to the new worker.
    pub fn retrying<T>(&mut self, mut call: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut result = call(self);
        if result.is_err() && !self.link.worker.is_down() {
            let restarts = self.link.restarts;
            self.settle()?;
            if self.link.restarts != restarts {
                result = call(self);
            }
        }
        result.map_err(|cause| self.recover_from(cause))
    }

    /// If `cause` took the worker down, starts another and adds what that cost.
    pub fn recover_from(&mut self, cause: Error) -> Error {
        if !self.link.worker.is_down() {
            return cause;
        }
        let had_opened = self.link.worker.has_opened();
        match self.replace_worker() {
            Ok(_) if !had_opened => cause,
            Ok(losses) => cause.notes(losses),
            Err(failure) => cause.note(failure.to_string()),
        }
    }

    /// Nothing is run again. Returns what was lost, in words.
    pub fn replace_worker(&mut self) -> Result<Vec<String>> {
        let (finished, perished, restarted) = self.link.restart(self.last_id);
        let board = self.link.worker.board_memory();
        let [found, whereabouts] = [Bulletin::Found, Bulletin::Whereabouts].map(|bulletin| bulletin.take(&board));
        let mut notes = report::last_words(&found, &whereabouts, self.log.make_contiguous(), finished);
        let unfinished: Vec<Entry> = self.log.drain(..).filter(|entry| entry.id > finished).collect();
        self.forget_work();
        let written = self.unsaved.drain(..).filter(|unsaved| unsaved.first_writer <= finished);
        notes.extend(recovery::lose_variables(written));
        notes.extend(recovery::lose_arrays(&unfinished, &perished));
        restarted.map(|()| notes)
    }
}
