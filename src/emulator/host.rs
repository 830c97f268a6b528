//! What the emulator needs of its host that safe Rust does not offer.
#![allow(unsafe_code)]

use crate::device::HostMemory;
use std::ffi::{CStr, c_int};

/// Runs `work` with the widest vector instructions that this CPU has.
///
/// Only what is inlined into `work` gains from them, which is why the loops over lanes are `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        #[cold]
        fn without_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }

        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the CPU has just been seen to have both features.
            unsafe { with_avx2(work) }
        } else {
            without_avx2(work)
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    work()
}

/// Memory that another process may have mapped too.
pub struct Mapped(pub std::sync::Arc<HostMemory>);

impl Mapped {
    #[inline(always)]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: a device's memory is its own, and the host leaves attached memory to the steps that name it until
        // they have finished, as it must for a GPU. `&mut self` keeps two such slices from living at once.
        unsafe { self.0.slice(0, self.0.bytes()) }
    }
}

/// The argument of one `printf` conversion.
pub enum CArgument<'a> {
    Int(c_int),
    Long(i64),
    Double(f64),
    Text(&'a CStr),
}

/// Formats one conversion as the C library does. `None` if `letter` does not take that kind of argument.
///
/// A negative `precision` stands for none, and `flags` other than C's are left out.
pub fn c_format(flags: &[u8], width: c_int, precision: c_int, letter: u8, argument: CArgument) -> Option<Vec<u8>> {
    let (length, letters): (&[u8], &[u8]) = match argument {
        CArgument::Int(_) => (b"", b"cdiouxX"),
        CArgument::Long(_) if letter == b'p' => (b"", b"p"),
        CArgument::Long(_) => (b"ll", b"diouxX"),
        CArgument::Double(_) => (b"", b"aAeEfFgG"),
        CArgument::Text(_) => (b"", b"s"),
    };
    if !letters.contains(&letter) {
        return None;
    }
    let flags: Vec<u8> = flags.iter().copied().filter(|flag| b"-+ #0".contains(flag)).collect();
    let format = [b"%", &flags[..], b"*.*", length, &[letter, 0]].concat();
    let print = |buffer: &mut [u8]| {
        let (to, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr().cast());
        // SAFETY: the format ends in a zero and holds one conversion, which takes a width, a precision and an argument
        // of the kind passed. `%p` prints its pointer without following it. At most `room` bytes are written.
        unsafe {
            match argument {
                CArgument::Int(value) => libc::snprintf(to, room, format, width, precision, value),
                CArgument::Long(value) => libc::snprintf(to, room, format, width, precision, value),
                CArgument::Double(value) => libc::snprintf(to, room, format, width, precision, value),
                CArgument::Text(text) => libc::snprintf(to, room, format, width, precision, text.as_ptr()),
            }
        }
    };
    let mut text = vec![0; usize::try_from(print(&mut [])).ok()? + 1];
    print(&mut text);
    text.pop();
    Some(text)
}
