//! Catching what kernels print. The driver writes it to C's `stdout`, on the thread that waits for the device.
//!
//! Without a worker process, a host's other threads use that stream too. So it is replaced, for the wait alone, by one
//! that is never closed and that passes their text on to the original.
#![allow(unsafe_code)]

use crate::base::{Error, ErrorKind, Result, c_stream};
use parking_lot::Mutex;
use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::fs::File;
use std::io::Write;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

unsafe extern "C" {
    static stdout: AtomicPtr<libc::FILE>;
}

static ORIGINAL: AtomicPtr<libc::FILE> = AtomicPtr::new(null_mut());

thread_local! {
    /// What this thread has printed, while it is inside [`divert`].
    static CAUGHT: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

unsafe extern "C" fn write(_: *mut c_void, text: *const c_char, length: usize) -> isize {
    // SAFETY: C passes `length` readable bytes, and `ORIGINAL` was stored before this stream was first published.
    unsafe {
        CAUGHT.with_borrow_mut(|caught| match caught {
            Some(caught) => caught.extend_from_slice(std::slice::from_raw_parts(text.cast(), length)),
            None => _ = libc::fwrite(text.cast(), 1, length, ORIGINAL.load(SeqCst)),
        });
    }
    length as isize
}

/// Sends what `wait` prints to `output`.
pub fn divert(mut output: &File, wait: impl FnOnce() -> Result<()>) -> Result<()> {
    static STAND_IN: Mutex<AtomicPtr<libc::FILE>> = Mutex::new(AtomicPtr::new(null_mut()));
    let failure = |cause| Error::new(ErrorKind::Device, format!("cannot pass on what a kernel printed: {cause}"));
    let mut turn = STAND_IN.lock();
    let stand_in = turn.get_mut();
    // SAFETY: C lets programs assign `stdout`, and both streams stay open for good. The stand-in has no buffer, so each
    // thread's text reaches `write` on that thread.
    let waited = unsafe {
        if stand_in.is_null() {
            *stand_in = c_stream(c"w", None, Some(write)).map_err(failure)?;
            libc::setvbuf(*stand_in, null_mut(), libc::_IONBF, 0);
        }
        let original = stdout.load(SeqCst);
        ORIGINAL.store(original, SeqCst);
        CAUGHT.set(Some(vec![]));
        stdout.store(*stand_in, SeqCst);
        let waited = wait();
        stdout.store(original, SeqCst);
        // Whatever the driver has printed at another moment.
        libc::fflush(original);
        waited
    };
    output.write_all(&CAUGHT.take().unwrap_or_default()).map_err(failure).and(waited)
}
