//! The functions of the driver that the program's process answers by itself.

use crate::program::api;
use std::ffi::{CStr, c_char, c_int};

/// What a look-up says of a name that it does not know.
const SYMBOL_NOT_FOUND: c_int = 1;

unsafe extern "C" fn entry_point(name: *const c_char, function: *mut usize, _flags: u64, result: *mut c_int) -> c_int {
    // SAFETY: the caller passes a string.
    let wanted = unsafe { CStr::from_ptr(name) }.to_bytes();
    let found = api::exports().into_iter().find(|export| export.0.as_bytes() == wanted).map(|export| export.1);
    // SAFETY: the caller passes its own variables, of which the second is optional.
    unsafe {
        *function = found.unwrap_or(0);
        if let Some(result) = result.as_mut() {
            *result = if found.is_some() { 0 } else { SYMBOL_NOT_FOUND };
        }
    }
    if found.is_some() { 0 } else { api::refuse_entry_point(name.addr() as u64) }
}

unsafe extern "C" fn entry_point_by_version(
    name: *const c_char,
    function: *mut usize,
    _version: u32,
    flags: u64,
    result: *mut c_int,
) -> c_int {
    // SAFETY: by the caller's promise.
    unsafe { entry_point(name, function, flags, result) }
}

unsafe extern "C" fn error_text<const PART: usize>(status: c_int, text: *mut *const c_char) -> c_int {
    api::note_asked(status);
    let parts = match status {
        0 => [c"CUDA_SUCCESS", c"no error"],
        1 => [c"CUDA_ERROR_INVALID_VALUE", c"invalid argument"],
        801 => [c"CUDA_ERROR_NOT_SUPPORTED", c"operation not supported"],
        _ => [c"CUDA_ERROR_UNKNOWN", c"unknown error"],
    };
    // SAFETY: the caller passes its own variable.
    unsafe { *text = parts[PART].as_ptr() };
    0
}

pub fn exports() -> [(&'static str, usize); 5] {
    [
        ("cudaGetDriverEntryPoint", entry_point as *const () as usize),
        ("cudaGetDriverEntryPointByVersion", entry_point_by_version as *const () as usize),
        ("cuGetProcAddress_v2", entry_point_by_version as *const () as usize),
        ("cuGetErrorName", error_text::<0> as *const () as usize),
        ("cuGetErrorString", error_text::<1> as *const () as usize),
    ]
}
