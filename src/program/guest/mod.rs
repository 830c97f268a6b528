//! The program's own process. It loads the host code, and forwards its CUDA calls to the session. It never opens a GPU.
#![allow(unsafe_code)]

mod blocks;
mod client;
mod driver;
mod exports;
mod locals;
mod signals;
mod stack;

pub use client::call;

use super::protocol::{Message, PROGRAM_ARGUMENT, Setup};
use crate::child;
use rustix::process::Signal;
use std::ffi::{CStr, CString, c_int};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::ptr::null_mut;

/// A function that programs can call, with its address.
pub type Export = (String, usize);

unsafe extern "C" {
    static mut stdin: *mut libc::FILE;
    static mut stdout: *mut libc::FILE;
}

/// Those that need no answer from the session.
pub fn local_exports() -> Vec<(&'static str, usize)> {
    [locals::exports(), blocks::exports()].concat()
}

/// Runs a program and exits with its status, if this process was started for one.
pub fn serve_if_requested(exports: impl FnOnce() -> Vec<Export>) {
    // The program's own children end with it.
    let end = || _ = rustix::process::kill_process_group(rustix::process::getpid(), Signal::KILL);
    let Some(channel) = child::channel_to_parent(PROGRAM_ARGUMENT, end) else { return };
    // In a session of its own it can read the terminal, and yet Ctrl-C goes to the parent alone.
    let _ = rustix::process::setsid();
    if let Ok(setup) = channel.and_then(client::connect) {
        let Err(cause) = start(&setup, &exports());
        client::converse(&Message::CannotStart(cause.to_string()));
    }
    child::kill_this_process();
}

fn start(setup: &Setup, exports: &[Export]) -> io::Result<std::convert::Infallible> {
    if setup.is_native {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        return Err(std::process::Command::new(&setup.path)
            .arg0(&setup.arguments[0])
            .args(&setup.arguments[1..])
            .exec());
    }
    let arguments = setup.arguments.iter().map(|argument| Ok(CString::new(argument.as_str())?.into_raw()));
    let mut arguments = arguments.collect::<io::Result<Vec<_>>>()?;
    arguments.push(null_mut());
    let supplies = exports::shared_object(exports)?;
    signals::install();
    // SAFETY: no other thread uses C's streams yet. Loading runs the program's constructors, which is what the user
    // asked for, and `main` has C's signature.
    unsafe {
        if setup.is_line_buffered {
            libc::setvbuf(stdout, null_mut(), libc::_IOLBF, 0);
        }
        if setup.asks_for_input {
            stdin = crate::base::c_stream(c"r", Some(client::read_input), None)?;
        }
        open(&format!("/proc/self/fd/{}", supplies.as_raw_fd()), libc::RTLD_GLOBAL)?;
        let path = setup.path.to_string_lossy();
        client::note_object(&path);
        let main = libc::dlsym(open(&path, libc::RTLD_LOCAL)?, c"main".as_ptr());
        if main.is_null() {
            return Err(io::Error::other("it has no main"));
        }
        Err(stack::run_main(std::mem::transmute::<*mut libc::c_void, stack::Main>(main), &mut arguments))
    }
}

/// # Safety
/// The object's constructors run.
unsafe fn open(path: &str, scope: c_int) -> io::Result<*mut libc::c_void> {
    // SAFETY: by the caller's promise. After a failure, `dlerror` returns a string.
    unsafe {
        let handle = libc::dlopen(CString::new(path)?.as_ptr(), libc::RTLD_NOW | scope);
        if handle.is_null() {
            Err(io::Error::other(CStr::from_ptr(libc::dlerror()).to_string_lossy()))
        } else {
            Ok(handle)
        }
    }
}

fn flush_output() {
    // SAFETY: the stream is C's own.
    unsafe { libc::fflush(stdout) };
}

fn print(text: &str) {
    // SAFETY: as many bytes are read as the text has.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
}
