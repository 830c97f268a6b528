//! A C stream that calls our own functions.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

type Read = unsafe extern "C" fn(*mut c_void, *mut c_char, usize) -> isize;
type Write = unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize;

#[repr(C)]
struct Hooks {
    read: Option<Read>,
    write: Option<Write>,
    seek: *mut c_void,
    close: *mut c_void,
}

unsafe extern "C" {
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, hooks: Hooks) -> *mut libc::FILE;
}

/// Each function gets a null pointer, a buffer and its length, and returns how many bytes it moved.
pub fn c_stream(mode: &CStr, read: Option<Read>, write: Option<Write>) -> std::io::Result<*mut libc::FILE> {
    // SAFETY: the mode ends in NUL, and any hook may be null.
    let stream =
        unsafe { fopencookie(null_mut(), mode.as_ptr(), Hooks { read, write, seek: null_mut(), close: null_mut() }) };
    if stream.is_null() { Err(std::io::Error::last_os_error()) } else { Ok(stream) }
}
