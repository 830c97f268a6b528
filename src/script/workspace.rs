//! The state behind one engine: its devices, compiler and kernels.

use crate::array::{Backend, Devices, Generator};
use crate::base::{Environment, Result};
use crate::compile::Compiler;
use crate::job::Job;
use crate::kernel::Loader;
use crate::program::{self, Invocation, Run, Streams};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub use crate::worker::DeviceChoice;

pub struct Workspace {
    environment: Environment,
    pub(super) devices: Devices,
    pub(super) loader: Loader,
    pub(super) random: Generator,
    checked: AtomicBool,
    programs_run: AtomicU64,
    job: OnceLock<Job>,
}

impl Workspace {
    pub fn new(environment: Environment, device: DeviceChoice, checked: bool) -> Self {
        let compiler = Arc::new(Compiler::new(environment.clone()));
        Self {
            devices: Devices::new(environment.clone(), compiler.clone(), device),
            loader: Loader::new(compiler),
            random: Generator::default(),
            checked: checked.into(),
            programs_run: 0.into(),
            job: OnceLock::new(),
            environment,
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Makes this one of a job's tasks. Call it before any script runs.
    pub fn join(&self, job: Job) -> &Job {
        self.job.get_or_init(|| job)
    }

    /// The job, if all its tasks come by the code that is running now.
    pub(super) fn job_in_step(&self) -> Option<&Job> {
        self.job.get().filter(|job| job.is_in_step())
    }

    /// A job's results are taken up later only if this file has not changed.
    pub fn note_read(&self, path: &Path) {
        self.job.get().inspect(|job| job.note_read(path));
    }

    /// The device that takes new arrays.
    pub fn backend(&self) -> Result<Arc<Backend>> {
        self.devices.current()
    }

    /// Starts the device in the background.
    pub fn start_device(&self) {
        self.devices.start();
    }

    /// One device's failure does not keep the others from their turn.
    fn on_each_device(&self, work: impl Fn(&Backend) -> Result<()>) -> Result<()> {
        self.devices.opened().iter().map(|backend| work(backend)).fold(Ok(()), Result::and)
    }

    /// Waits for launched work. It starts no device.
    pub fn wait(&self) -> Result<()> {
        self.on_each_device(Backend::wait)
    }

    /// Computes the pending arrays, then waits.
    pub fn finish(&self) -> Result<()> {
        // Queued behind a kernel that crashes or hangs, they would be lost with it.
        self.on_each_device(|backend| match backend.wait() {
            Err(stop) if stop.kind.is_stop() => Err(stop),
            launched => launched.and(backend.compute_pending()).and(backend.wait()),
        })
    }

    /// As [`Workspace::finish`]. Work that has run once then runs again at full speed, with nothing to compile.
    pub fn prepare_timing(&self) -> Result<()> {
        self.finish()?;
        self.on_each_device(Backend::compile_put_off)
    }

    /// From here on, kernels follow the edits made to their files so far.
    pub fn begin_entry(&self) {
        self.loader.begin_entry();
    }

    /// For a front end that is about to wait for a person.
    pub fn begin_pause(&self) {
        self.loader.begin_pause(self.checks_launches());
    }

    pub fn end_pause(&self) {
        self.loader.end_pause();
    }

    /// Whether a launch that does not say is checked.
    pub fn checks_launches(&self) -> bool {
        self.checked.load(Relaxed)
    }

    /// For repeating work that has passed its checks.
    pub(super) fn unchecked<T>(&self, work: impl FnOnce() -> T) -> T {
        self.checking(false, work)
    }

    /// Runs `work` with this for [`Workspace::checks_launches`].
    pub(super) fn checking<T>(&self, checks: bool, work: impl FnOnce() -> T) -> T {
        let _restore = scopeguard::guard(self.checked.swap(checks, Relaxed), |was| self.checked.store(was, Relaxed));
        work()
    }

    /// Runs a whole program on the current device, once the session's own work is done.
    pub fn run_program(&self, invocation: &Invocation, streams: Streams) -> Result<Run> {
        self.finish()?;
        self.programs_run.fetch_add(1, Relaxed);
        program::run(&self.environment, &self.devices, invocation, streams)
    }

    pub(super) fn programs_run(&self) -> u64 {
        self.programs_run.load(Relaxed)
    }

    /// The files that scripts have loaded.
    pub fn loaded_paths(&self) -> Vec<PathBuf> {
        self.loader.paths()
    }

    /// Stops the device's work after an interrupt or a time-out, and says which arrays that cost.
    pub fn recover(&self) -> Vec<String> {
        self.devices.opened().iter().flat_map(|backend| backend.runtime().stop()).collect()
    }
}
