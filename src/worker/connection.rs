//! The parent's side of one worker, from its start to its end.

use super::protocol::{WORKER_ARGUMENT, broken};
use super::server;
use crate::base::{Environment, Error, ErrorKind, POLL_INTERVAL, Result, Stream};
use crate::child::{Channel, Output, Process};
use crate::device::HostMemory;
use crate::fail;
use rustix::process::{Resource, Rlimit};
use serde::{Serialize, de::DeserializeOwned};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// After an interrupt, work is given up once no step has finished for [`GRACE`], or at [`LONGEST_GRACE`].
/// Work that ends by itself costs no restart and loses nothing.
const GRACE: Duration = Duration::from_millis(40);
const LONGEST_GRACE: Duration = Duration::from_secs(1);

/// A thread that is still there this long after it was given up is stuck behind a kernel.
const THREAD_END: Duration = Duration::from_secs(2);

pub struct Connection {
    channel: Channel,
    watch: Watch,
    /// A client of MPS is told to end rather than killed, since it must first have the server stop its work.
    pub uses_mps: bool,
}

/// What is looked after while the parent waits.
struct Watch {
    host: Host,
    environment: Environment,
    board: Arc<HostMemory>,
    output: Output,
    diagnostics: Output,
}

enum Host {
    Process(Process),
    Thread(JoinHandle<Result<()>>, Arc<AtomicBool>),
}

impl Connection {
    /// Returns as soon as the worker is on its way. It waits for its [`super::protocol::Task`].
    pub fn start(environment: &Environment, board: Arc<HostMemory>) -> Result<Self> {
        Self::spawn(environment, board).map_err(broken)
    }

    fn spawn(environment: &Environment, board: Arc<HostMemory>) -> std::io::Result<Self> {
        let (output, diagnostics) = (Output::create()?, Output::create()?);
        // Each slab of device memory is held by a descriptor.
        let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let (host, channel) = match &environment.worker_program {
            Some(program) => {
                let mut command = Command::new(program);
                // One stream needs one connection, and the driver starts sooner without the others.
                command.env("CUDA_DEVICE_MAX_CONNECTIONS", "1").stdout(output.writer()?).stderr(diagnostics.writer()?);
                // Faults are traced to their launches anyway, and blocking ones could be neither timed nor watched.
                command.env_remove(crate::cuda::LAUNCH_BLOCKING);
                let (process, channel) = Process::spawn_apart(&mut command, WORKER_ARGUMENT)?;
                (Host::Process(process), channel)
            }
            None => {
                let ((channel, far_end), abandoned) = (Channel::open()?, Arc::new(AtomicBool::new(false)));
                let flag = abandoned.clone();
                let serve = move || server::serve(Channel::accept(far_end).map_err(broken)?, Some(flag));
                let thread = std::thread::Builder::new().name("rhai-cuda device".into()).stack_size(8 << 20);
                (Host::Thread(thread.spawn(serve)?, abandoned), channel)
            }
        };
        // These fail only if the worker has ended already, which the first wait for it explains.
        let _ = channel.send_descriptor(&*board).and(channel.send_descriptor(output.writer()?));
        let watch = Watch { host, environment: environment.clone(), board, output, diagnostics };
        Ok(Self { channel, watch, uses_mps: false })
    }

    /// After an error from this or from [`Connection::receive`], the connection is good only for stopping.
    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.channel.send(message, &mut self.watch.patience())
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.channel.receive(&mut self.watch.patience())
    }

    /// The emulator needs the CPU, and a GPU does not.
    pub fn spin_for_replies(&mut self) {
        self.channel.spin_for_messages(crate::device::BUSY_WAIT);
    }

    /// For passing descriptors.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Passes on what kernels have printed.
    pub fn forward_output(&mut self) {
        self.watch.forward_output(false);
    }

    /// What the worker or its driver has written to stderr, such as a failed `assert`.
    pub fn diagnostics(&mut self) -> Vec<String> {
        self.watch.diagnostics()
    }

    /// Tells the worker to end, without waiting for it.
    pub fn abandon(&mut self) {
        match &mut self.watch.host {
            Host::Process(_) if self.uses_mps => self.channel.close(),
            Host::Process(process) => process.kill(),
            Host::Thread(_, abandoned) => abandoned.store(true, Relaxed),
        }
    }

    /// Waits until an abandoned worker can no longer touch memory.
    pub fn await_end(&mut self) -> Result<()> {
        match &mut self.watch.host {
            Host::Process(process) => drop(process.wait()),
            Host::Thread(thread, _) => {
                let start = Instant::now();
                while !thread.is_finished() {
                    if start.elapsed() > THREAD_END {
                        fail!(Device, "a kernel is still running, and only a device in a worker process can stop it");
                    }
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        }
        self.forward_output();
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Watch {
    fn patience(&mut self) -> impl FnMut() -> Result<Option<Duration>> {
        let mut grace = None;
        let mut has_ended = false;
        move || {
            self.forward_output(true);
            // A worker may answer and then end, so its end counts only when one more look finds no answer.
            match self.death() {
                Some(death) if has_ended => return Err(death.notes(self.diagnostics())),
                Some(_) => has_ended = true,
                None => {}
            }
            if let Err(interruption) = self.environment.interrupt.check() {
                let (now, finished) = (Instant::now(), self.board.board().finished.load(Acquire));
                let (since, progress) = grace.get_or_insert((now, (now, finished)));
                if progress.1 != finished {
                    *progress = (now, finished);
                }
                if now - progress.0 >= GRACE || now - *since >= LONGEST_GRACE {
                    return Err(interruption);
                }
            }
            Ok(Some(if has_ended { Duration::ZERO } else { POLL_INTERVAL }))
        }
    }

    fn death(&mut self) -> Option<Error> {
        let how = match &mut self.host {
            Host::Process(process) => format!("process ended ({})", process.status()?),
            Host::Thread(thread, _) => thread.is_finished().then(|| "thread ended".to_string())?,
        };
        Some(Error::new(ErrorKind::DeviceFault, format!("the device's worker {how}")))
    }

    fn forward_output(&mut self, whole_lines: bool) {
        let text = self.output.take(whole_lines);
        if !text.is_empty() {
            self.environment.console.write(Stream::Out, &text);
        }
    }

    fn diagnostics(&mut self) -> Vec<String> {
        self.diagnostics.take(false).lines().filter(|line| !line.is_empty()).take(3).map(String::from).collect()
    }
}
