//! A child process, from its start to its end. It gets its socket as its standard input.
#![allow(unsafe_code)]

use super::Channel;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

/// It ends by itself when its channel is dropped.
pub struct Process(Option<Child>);

impl Process {
    /// `command` runs an executable whose `main` starts with [`crate::serve_worker_if_requested`]. `marker` is its
    /// first argument, and says which job it is to do.
    pub fn spawn(command: &mut Command, marker: &str) -> io::Result<(Self, Channel)> {
        let (channel, far_end) = Channel::open()?;
        Ok((Self(Some(command.arg(marker).stdin(OwnedFd::from(far_end)).spawn()?)), channel))
    }

    /// As [`Process::spawn`], for a child that Ctrl-C must not reach. It gets a process group of its own, and inherits
    /// a mask that blocks `SIGINT`, since for its first moments it is still in the terminal's group.
    pub fn spawn_apart(command: &mut Command, marker: &str) -> io::Result<(Self, Channel)> {
        // SAFETY: both sets are live and initialised, and only this thread's mask changes.
        let _restore = unsafe {
            let (mut blocked, mut before) = std::mem::zeroed();
            libc::sigemptyset(&mut blocked);
            libc::sigaddset(&mut blocked, libc::SIGINT);
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            scopeguard::guard(before, |mask| _ = libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut()))
        };
        Self::spawn(command.process_group(0), marker)
    }

    fn child(&mut self) -> &mut Child {
        self.0.as_mut().expect("only dropping takes it")
    }

    pub fn id(&mut self) -> Pid {
        Pid::from_child(self.child())
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child().try_wait().ok()?
    }

    pub fn kill(&mut self) {
        let _ = self.child().kill();
    }

    pub fn wait(&mut self) -> Option<ExitStatus> {
        self.child().wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The driver takes a while to let a process go, which nobody should wait for.
        if self.status().is_none()
            && let Some(mut child) = self.0.take()
        {
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}

/// The child's end of the channel, if this process was started with `marker`.
///
/// Another thread calls `end` once the parent has dropped its end, or died. `PDEATHSIG` would follow the thread that
/// spawned this process instead.
pub fn channel_to_parent(marker: &str, end: impl FnOnce() + Send + 'static) -> Option<io::Result<Channel>> {
    std::env::args_os().nth(1).filter(|argument| argument == marker)?;
    let accept = || {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let watched = socket.try_clone()?;
        std::thread::Builder::new().spawn(move || {
            let _ = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&watched, PollFlags::RDHUP)], None));
            end();
        })?;
        Channel::accept(socket)
    };
    Some(accept())
}

/// An orderly exit would wait for the driver, and so for any endless kernel.
pub fn kill_this_process() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::KILL);
}
