//! A process that does nothing but compile. NVRTC's front end holds a global lock, so only processes run in
//! parallel; they can also be stopped at once, and a crash of the compiler does not take the session along.

use super::job::{Job, Output};
use super::library::{self, Nvrtc};
use crate::base::{Error, ErrorKind, Interrupt, POLL_INTERVAL, Result};
use crate::toolkit::Library;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::{net::UnixStream, process::CommandExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

const MARKER: &str = "--rhai-cuda-compiler";

/// Memory that is not handed back between compiles need not be faulted in again: a sixth of a small compile's time.
const KEEP_MEMORY: &str =
    "glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=67108864:glibc.malloc.mmap_threshold=33554432";

/// Our allocator has little to do here, and the 1 GiB that it would reserve could be NVRTC's share of a `ulimit`.
const LITTLE_RESERVE: (&str, &str) = ("MIMALLOC_ARENA_RESERVE", "32MiB");

const MAX_PRECOMPILED: usize = 8;

/// NVRTC recurses as deeply as the source nests.
pub fn compiling_thread() -> thread::Builder {
    thread::Builder::new().name("nvrtc".into()).stack_size(256 << 20)
}

/// If this process was started as a compiler, compiles until its parent is gone and never returns.
pub fn serve_if_requested() {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == MARKER) {
        // There is nobody to tell of a failure: the parent sees the socket close.
        let _ = serve();
        library::exit_now();
    }
}

/// This thread only reads, so that it notices the parent's end in the middle of a compile.
fn serve() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let replies = socket.try_clone()?;
    let scratch = Arc::new(OnceLock::<Option<tempfile::TempDir>>::new());
    let (queue, jobs) = mpsc::channel::<(Library, Job)>();
    let shared_scratch = scratch.clone();
    compiling_thread().spawn(move || {
        for (library, job) in jobs {
            let make = || tempfile::tempdir().ok();
            let scratch = job.precompiled.and_then(|_| shared_scratch.get_or_init(make).as_ref());
            let output = Nvrtc::get(&library).map(|nvrtc| nvrtc.run(&job, scratch.map(|folder| folder.path())));
            let _ = send(&replies, &output);
        }
    })?;
    while receive(&socket).is_ok_and(|request| queue.send(request).is_ok()) {}
    scratch.get_or_init(|| None).as_ref().map_or(Ok(()), std::fs::remove_dir_all)
}

/// The parent's end. Dropping it ends the process.
pub struct Helper {
    socket: UnixStream,
    child: Option<Child>,
    /// The precompiled headers that it holds.
    precompiled: Vec<u64>,
}

impl Helper {
    pub fn spawn(program: &Path) -> Result<Self> {
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            let mut command = Command::new(program);
            command.arg(MARKER).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
            command.envs([("GLIBC_TUNABLES", KEEP_MEMORY), LITTLE_RESERVE]);
            // In a group of its own, Ctrl-C does not reach it and cost us a warm compiler.
            let child = command.process_group(0).spawn()?;
            Ok(Self { socket, child: Some(child), precompiled: Vec::new() })
        };
        spawn().map_err(|cause: io::Error| {
            Error::new(ErrorKind::Device, format!("cannot start {} as a compiler: {cause}", program.display()))
        })
    }

    pub fn has_precompiled(&self, job: &Job) -> bool {
        job.precompiled.is_some_and(|header| self.precompiled.contains(&header))
    }

    /// Precompiled headers take memory and disk that NVRTC never gives back.
    pub fn is_full(&self) -> bool {
        self.precompiled.len() > MAX_PRECOMPILED
    }

    /// An idle helper says nothing, so anything to read is its end.
    pub fn is_alive(&self) -> bool {
        !self.is_readable_within(Duration::ZERO)
    }

    /// After an error the helper is of no further use.
    pub fn run(&mut self, library: &Library, job: &Job, interrupt: &Interrupt) -> Result<Output> {
        send(&self.socket, &(library, job)).map_err(|_| crashed())?;
        while !self.is_readable_within(POLL_INTERVAL) {
            interrupt.check()?;
        }
        if !self.has_precompiled(job) {
            self.precompiled.extend(job.precompiled);
        }
        receive(&self.socket).map_err(|_| crashed())?
    }

    fn is_readable_within(&self, wait: Duration) -> bool {
        let wait = Timespec { tv_sec: 0, tv_nsec: wait.subsec_nanos().into() };
        poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&wait)).is_ok_and(|ready| ready > 0)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Some(mut child) = self.child.take() {
            let _ = thread::Builder::new().spawn(move || child.wait());
        }
    }
}

pub fn crashed() -> Error {
    Error::new(ErrorKind::Compile, "the CUDA compiler crashed")
        .note("it may have run out of memory or stack: look for very deep nesting, recursion or unrolling")
}

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
    socket.write_all(&[&bytes.len().to_le_bytes()[..], &bytes].concat())
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_le_bytes(length)];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
