//! Signals in host code: a touch of protected managed memory, which goes on, or a crash, which is named first.

use super::client;
use crate::base::AccessKind;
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
        let address = (*info).si_addr().addr() as u64;
        let access = if number == libc::SIGSEGV { access_of(&*context.cast()) } else { AccessKind::Load };
        // `SIGTERM` alone can come in the middle of a message.
        let can_speak = number != libc::SIGTERM || !client::is_busy();
        if can_speak && matches!(client::converse(&Message::Signal { number, address, access }), Order::Return(1)) {
            *libc::__errno_location() = errno;
            return;
        }
        super::flush_output();
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
}

#[cfg(target_arch = "x86_64")]
fn access_of(context: &libc::ucontext_t) -> AccessKind {
    const WRITE_FAULT: i64 = 2;
    const OPERAND_SIZE_PREFIX: u8 = 0x66;
    const LOCK_PREFIX: u8 = 0xF0;
    let registers = &context.uc_mcontext.gregs;
    if registers[libc::REG_ERR as usize] & WRITE_FAULT == 0 {
        return AccessKind::Load;
    }
    // SAFETY: the instruction was fetched and tried to write, so its code is mapped, and has two bytes or more.
    match unsafe { (registers[libc::REG_RIP as usize] as *const [u8; 2]).read() } {
        [LOCK_PREFIX, _] | [OPERAND_SIZE_PREFIX, LOCK_PREFIX] => AccessKind::Atomic,
        _ => AccessKind::Store,
    }
}

/// The kernel leaves the fault's syndrome in one of the records that follow the registers.
#[cfg(target_arch = "aarch64")]
fn access_of(context: &libc::ucontext_t) -> AccessKind {
    const RECORDS: usize = 288;
    const ESR_MAGIC: u32 = 0x4553_5201;
    const WRITE_NOT_READ: u32 = 1 << 6;
    // SAFETY: `mcontext_t` ends in 4096 bytes of records, which libc keeps private.
    let mut words: &[u32] = unsafe { &*(&raw const context.uc_mcontext).byte_add(RECORDS).cast::<[u32; 1024]>() };
    while let [magic, bytes @ (8..), syndrome, ..] = *words {
        if magic == ESR_MAGIC && syndrome & WRITE_NOT_READ != 0 {
            return AccessKind::Store;
        }
        words = words.get(bytes as usize / 4..).unwrap_or_default();
    }
    AccessKind::Load
}
