//! A context's stream: a thread that owns an emulator, and does what it is sent in order.

use super::Card;
use super::process::Refusal;
use crate::support::processes::is_running;
use cudarc::driver::sys::CUresult::*;
use parking_lot::Mutex;
use rhai_cuda::device::{Action, Attachments, Device, HostMemory, PAGE, Step};
use rhai_cuda::emulator::Emulator;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(2);

/// The driver lets go of a dead process's context only after this long.
const TEARDOWN: Duration = Duration::from_millis(300);

/// Work for the stream, which a graph can hold too.
pub type Operation = Arc<dyn Fn(&mut Emulator, &State) + Send + Sync>;

type Job = Box<dyn FnOnce(&mut Emulator) + Send>;

#[derive(Default)]
pub struct State {
    outstanding: AtomicU32,
    /// Once set, it is the answer to every call.
    failure: Mutex<Option<Refusal>>,
    /// Ends the kernel that is running.
    pub is_stopped: Arc<AtomicBool>,
    running_since: Mutex<Option<Instant>>,
}

pub struct Stream {
    jobs: Sender<Job>,
    state: Arc<State>,
    /// What kernels have printed.
    pub output: tempfile::NamedTempFile,
}

pub fn emulator(output: File, abandoned: Arc<AtomicBool>) -> Emulator {
    Emulator::new(Attachments { board: Arc::new(HostMemory::create(PAGE).unwrap()), output, abandoned })
}

pub fn step(action: Action) -> Operation {
    Arc::new(move |emulator, state| state.run(emulator, action.clone()))
}

impl State {
    pub fn run(&self, emulator: &mut Emulator, action: Action) {
        *self.running_since.lock() = matches!(action, Action::Launch(_)).then(Instant::now);
        let outcome = emulator.submit(&Step { id: 1, action }).and_then(|()| emulator.wait());
        *self.running_since.lock() = None;
        if !outcome.is_ok_and(|outcome| outcome.faults.is_empty()) {
            self.fail(CUDA_ERROR_ILLEGAL_ADDRESS as u32);
        }
    }

    fn fail(&self, status: Refusal) {
        self.failure.lock().get_or_insert(status);
        self.is_stopped.store(true, SeqCst);
    }

    /// Plays the watchdog for as long as the process lives, and then tears its context down.
    fn watch(&self, card: &Card, process: u32) {
        while is_running(process) {
            if card.machine.watchdog.zip(*self.running_since.lock()).is_some_and(|(most, since)| since.elapsed() > most)
            {
                self.fail(CUDA_ERROR_LAUNCH_TIMEOUT as u32);
            }
            std::thread::sleep(5 * TICK);
        }
        card.cut_off.lock().extend((self.outstanding.load(SeqCst) > 0).then_some(process));
        self.fail(CUDA_ERROR_CONTEXT_IS_DESTROYED as u32);
        std::thread::sleep(TEARDOWN);
        card.holders.lock().retain(|holder| *holder != process);
        card.sessions.lock().remove(&process);
    }
}

impl Stream {
    pub fn open(card: &Arc<Card>, process: u32) -> Self {
        let ((jobs, queued), state) = (channel::<Job>(), Arc::<State>::default());
        let output = tempfile::Builder::new().append(true).tempfile().unwrap();
        let (file, is_stopped) = (output.as_file().try_clone().unwrap(), state.is_stopped.clone());
        let run = move || {
            let mut emulator = emulator(file, is_stopped);
            queued.into_iter().for_each(|job| job(&mut emulator));
        };
        std::thread::Builder::new().stack_size(8 << 20).spawn(run).unwrap();
        let (card, watched) = (card.clone(), state.clone());
        std::thread::spawn(move || watched.watch(&card, process));
        Self { jobs, state, output }
    }

    pub fn health(&self) -> Result<(), Refusal> {
        self.state.failure.lock().map_or(Ok(()), Err)
    }

    pub fn queue(&self, operation: Operation) {
        let state = self.state.clone();
        state.outstanding.fetch_add(1, SeqCst);
        let job = move |emulator: &mut Emulator| {
            if !state.is_stopped.load(SeqCst) {
                operation(emulator, &state);
            }
            state.outstanding.fetch_sub(1, SeqCst);
        };
        self.jobs.send(Box::new(job)).unwrap();
    }

    /// Runs `work` once all that is queued has finished.
    pub fn ask<T: Send + 'static>(&self, work: impl FnOnce(&mut Emulator) -> T + Send + 'static) -> Result<T, Refusal> {
        let (sender, answer) = channel();
        self.jobs.send(Box::new(move |emulator| drop(sender.send(work(emulator))))).unwrap();
        let answer = answer.recv().unwrap();
        self.health().map(|()| answer)
    }

    pub fn query(&self) -> Result<(), Refusal> {
        if self.state.outstanding.load(SeqCst) == 0 {
            return self.health();
        }
        // The caller spins on this, and the kernel needs the CPU.
        std::thread::sleep(TICK / 10);
        Err(CUDA_ERROR_NOT_READY as u32)
    }
}
