//! A process that does nothing but compile. NVRTC's front end holds a global lock, so only processes run in
//! parallel; they can also be stopped at once, and a crash of the compiler does not take the session along.

use super::job::{Job, Output};
use super::library::{self, Nvrtc};
use crate::base::{Error, ErrorKind, Interrupt, POLL_INTERVAL, Result};
use crate::child::{self, Channel, Process};
use crate::toolkit::Library;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::thread;
use tempfile::TempDir;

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
    let Some(channel) = child::channel_to_parent(MARKER, end) else { return };
    // There is nobody to tell of a failure: the parent sees this process end.
    let _ = channel.and_then(|channel| compiling_thread().spawn(|| serve(channel))).map(thread::JoinHandle::join);
    end();
}

/// Holds the precompiled headers.
static SCRATCH: OnceLock<Option<TempDir>> = OnceLock::new();

fn serve(mut channel: Channel) -> Result<()> {
    let patience = &mut || Ok(None);
    loop {
        let (library, job): (Library, Job) = channel.receive(patience)?;
        let scratch = job.precompiled.and_then(|_| SCRATCH.get_or_init(|| tempfile::tempdir().ok()).as_ref());
        channel.send(&Nvrtc::get(&library).map(|nvrtc| nvrtc.run(&job, scratch.map(TempDir::path))), patience)?;
    }
}

/// It may come in the middle of a compile.
fn end() {
    let _ = SCRATCH.get_or_init(|| None).as_ref().map(std::fs::remove_dir_all);
    library::exit_now();
}

/// The parent's end. Dropping it ends the process.
pub struct Helper {
    channel: Channel,
    process: Process,
    /// The precompiled headers that it holds.
    precompiled: Vec<u64>,
}

impl Helper {
    pub fn spawn(program: &Path) -> Result<Self> {
        let mut command = Command::new(program);
        command.stdout(Stdio::null()).stderr(Stdio::null()).envs([("GLIBC_TUNABLES", KEEP_MEMORY), LITTLE_RESERVE]);
        // Ctrl-C would cost us a warm compiler.
        let (process, channel) = Process::spawn_apart(&mut command, MARKER).map_err(|cause| {
            Error::new(ErrorKind::Device, format!("cannot start {} as a compiler: {cause}", program.display()))
        })?;
        Ok(Self { channel, process, precompiled: Vec::new() })
    }

    pub fn has_precompiled(&self, job: &Job) -> bool {
        job.precompiled.is_some_and(|header| self.precompiled.contains(&header))
    }

    /// Precompiled headers take memory and disk that NVRTC never gives back.
    pub fn is_full(&self) -> bool {
        self.precompiled.len() > MAX_PRECOMPILED
    }

    pub fn is_alive(&mut self) -> bool {
        self.process.status().is_none()
    }

    /// After an error the helper is of no further use.
    pub fn run(&mut self, library: &Library, job: &Job, interrupt: &Interrupt) -> Result<Output> {
        if !self.has_precompiled(job) {
            self.precompiled.extend(job.precompiled);
        }
        let patience = &mut || match self.process.status() {
            Some(_) => Err(crashed()),
            None => interrupt.check().map(|()| Some(POLL_INTERVAL)),
        };
        self.channel.send(&(library, job), patience)?;
        self.channel.receive(patience)?
    }
}

pub fn crashed() -> Error {
    Error::new(ErrorKind::Compile, "the CUDA compiler crashed")
        .note("it may have run out of memory or stack: look for very deep nesting, recursion or unrolling")
}
