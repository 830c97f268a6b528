//! Where jobs run: in helper processes, or on threads where the host program offers none.

use super::helper::{Helper, compiling_thread, crashed};
use super::job::{Job, Output};
use super::library::Nvrtc;
use crate::base::{Environment, POLL_INTERVAL, Result, cores};
use crate::toolkit::Library;
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, ThreadId};

/// Each holds about 100 MB. More exist only while jobs are waiting.
const MAX_IDLE_HELPERS: usize = 4;
const MAX_RUNNING_JOBS: usize = 32;

pub struct Pool {
    environment: Environment,
    state: Mutex<State>,
    job_finished: Condvar,
}

#[derive(Default)]
struct State {
    /// The one used last is at the end.
    idle: Vec<Helper>,
    running: usize,
    /// The threads whose jobs wait, in the order in which they came.
    waiting: VecDeque<ThreadId>,
    /// Worked out on first need, which reads several files.
    width: Option<usize>,
}

impl Pool {
    pub fn new(environment: Environment) -> Self {
        Self { environment, state: Mutex::default(), job_finished: Condvar::new() }
    }

    pub fn run(&self, library: &Library, job: &Job) -> Result<Output> {
        let _compiling = self.environment.interrupt.compiling();
        let idle = self.wait_for_turn(job)?;
        let mut reusable = None;
        let output = match &self.environment.worker_program {
            Some(program) => idle.map_or_else(|| Helper::spawn(program), Ok).and_then(|mut helper| {
                let output = helper.run(library, job, &self.environment.interrupt)?;
                reusable = Some(helper);
                Ok(output)
            }),
            None => self.run_on_thread(library, job),
        };
        self.end_turn(reusable);
        output
    }

    /// `meanwhile` gets the second job's output as soon as it is there.
    pub fn run_both(
        &self,
        library: &Library,
        first: &Job,
        second: &Job,
        meanwhile: impl FnOnce(&Output),
    ) -> Result<(Output, Output)> {
        thread::scope(|scope| {
            let first = scope.spawn(|| self.run(library, first));
            let second = self.run(library, second).inspect(meanwhile);
            Ok((first.join().map_err(|_| crashed())??, second?))
        })
    }

    /// Returns the idle helper that suits the job best, if there is one.
    fn wait_for_turn(&self, job: &Job) -> Result<Option<Helper>> {
        let mut state = self.state.lock();
        let width = *state.width.get_or_insert_with(|| cores().min(MAX_RUNNING_JOBS));
        let this = thread::current().id();
        state.waiting.push_back(this);
        let mut may_go_on = self.environment.interrupt.check();
        while may_go_on.is_ok() && !state.waiting.iter().take(width - state.running).any(|&next| next == this) {
            self.job_finished.wait_for(&mut state, POLL_INTERVAL);
            may_go_on = self.environment.interrupt.check();
        }
        state.waiting.retain(|&waiting| waiting != this);
        may_go_on?;
        state.running += 1;
        state.idle.retain_mut(Helper::is_alive);
        let prepared = state.idle.iter().rposition(|helper| helper.has_precompiled(job));
        Ok(prepared.map(|index| state.idle.remove(index)).or_else(|| state.idle.pop()))
    }

    fn end_turn(&self, helper: Option<Helper>) {
        let mut state = self.state.lock();
        state.running -= 1;
        state.idle.extend(helper.filter(|helper| !helper.is_full()));
        if state.running == 0 && state.waiting.is_empty() {
            let surplus = state.idle.len().saturating_sub(MAX_IDLE_HELPERS);
            state.idle.drain(..surplus);
        }
        self.job_finished.notify_all();
    }

    /// A thread cannot be stopped, so an interrupt leaves it to finish unheard.
    fn run_on_thread(&self, library: &Library, job: &Job) -> Result<Output> {
        let (nvrtc, job) = (Nvrtc::get(library)?, job.clone());
        let (reply, output) = mpsc::channel();
        compiling_thread().spawn(move || reply.send(nvrtc.run(&job, None))).map_err(|_| crashed())?;
        loop {
            match output.recv_timeout(POLL_INTERVAL) {
                Ok(output) => return Ok(output),
                Err(RecvTimeoutError::Timeout) => self.environment.interrupt.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(crashed()),
            }
        }
    }
}
