//! The stack that `main` runs on.
//!
//! It is one of its own, so that no frame of Rust's lies below: an exception that nothing catches must end in C++'s
//! `terminate`, which prints it. Its guard is wide enough that a huge local array cannot jump over it.

use crate::device::Span;
use rustix::process::{Resource, getrlimit};
use std::ffi::{c_char, c_int};
use std::io;
use std::ptr::null_mut;
use std::sync::OnceLock;

const GUARD_BYTES: usize = 256 << 20;
const LARGEST_STACK: u64 = 1 << 30;

pub type Main = unsafe extern "C-unwind" fn(c_int, *mut *mut c_char, *const *const c_char) -> c_int;

/// `main`, with `argc` and the address of `argv`.
static CALL: OnceLock<(Main, c_int, usize)> = OnceLock::new();
static GUARD: OnceLock<Span> = OnceLock::new();

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// The addresses that an overflow touches.
pub fn guard() -> Span {
    GUARD.get().copied().unwrap_or_default()
}

extern "C-unwind" fn enter() {
    if let Some(&(main, count, arguments)) = CALL.get() {
        // SAFETY: by the promise of `run_main`'s caller.
        unsafe { libc::exit(main(count, arguments as *mut *mut c_char, environ)) }
    }
}

/// Exits with `main`'s status, and returns only if it cannot be called.
///
/// # Safety
/// `main` must be a C program's, and `arguments` its strings followed by a null pointer.
pub unsafe fn run_main(main: Main, arguments: &mut [*mut c_char]) -> io::Error {
    CALL.get_or_init(|| (main, arguments.len() as c_int - 1, arguments.as_mut_ptr() as usize));
    let bytes = getrlimit(Resource::Stack).current.unwrap_or(LARGEST_STACK).min(LARGEST_STACK) as usize;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: the mapping is new and is never unmapped, and this frame outlives the program, since `enter` exits.
    unsafe {
        let guard = libc::mmap(null_mut(), GUARD_BYTES + bytes, libc::PROT_NONE, flags, -1, 0);
        let mut context: libc::ucontext_t = std::mem::zeroed();
        if guard != libc::MAP_FAILED
            && libc::mprotect(guard.add(GUARD_BYTES), bytes, libc::PROT_READ | libc::PROT_WRITE) == 0
            && libc::getcontext(&mut context) == 0
        {
            GUARD.get_or_init(|| Span { address: guard.addr() as u64, bytes: GUARD_BYTES as u64 });
            (context.uc_stack.ss_sp, context.uc_stack.ss_size) = (guard.add(GUARD_BYTES), bytes);
            libc::makecontext(&mut context, std::mem::transmute::<extern "C-unwind" fn(), extern "C" fn()>(enter), 0);
            libc::setcontext(&context);
        }
    }
    io::Error::last_os_error()
}
