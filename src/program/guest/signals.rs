//! Signals in host code: a touch of protected managed memory, which goes on, or a crash, which is named first.

use super::client;
use crate::program::protocol::{Message, Order};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

const CAUGHT: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTERM];

/// The handler has a stack of its own, so that it can name an overflow of the program's.
const HANDLER_STACK: usize = 256 << 10;

pub fn install() {
    let stack = Vec::leak(vec![0u8; HANDLER_STACK]).as_mut_ptr().cast();
    // SAFETY: the stack is never freed, a zeroed action is a valid one, and the handler has the type for `SA_SIGINFO`.
    unsafe {
        libc::sigaltstack(&libc::stack_t { ss_sp: stack, ss_flags: 0, ss_size: HANDLER_STACK }, null_mut());
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for number in CAUGHT {
            libc::sigaction(number, &action, null_mut());
        }
        // Rust ignores it, and a C program expects to end when its reader has.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
    }
}

unsafe extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both structs. The other calls take plain numbers.
    unsafe {
        let errno = *libc::__errno_location();
        let (address, is_write) = ((*info).si_addr().addr() as u64, is_write(&*context.cast()));
        // `SIGTERM` alone can come in the middle of a message.
        let can_speak = number != libc::SIGTERM || !client::is_busy();
        if can_speak && matches!(client::converse(&Message::Signal { number, address, is_write }), Order::Return(1)) {
            *libc::__errno_location() = errno;
            return;
        }
        super::flush_output();
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
}

#[cfg(target_arch = "x86_64")]
fn is_write(context: &libc::ucontext_t) -> bool {
    context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
}

/// Taking it for a read can miss a race, but invents none.
#[cfg(not(target_arch = "x86_64"))]
fn is_write(_: &libc::ucontext_t) -> bool {
    false
}
