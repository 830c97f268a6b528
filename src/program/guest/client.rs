//! The conversation with the session. Threads take turns, and each carries out the orders for its own call.

use super::{blocks, stack};
use crate::child::{self, Channel};
use crate::device::Span;
use crate::program::protocol::{Message, Order, Protection, Setup};
use parking_lot::{Mutex, ReentrantMutex};
use serde::Serialize;
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::without_provenance_mut as pointer;
use std::sync::OnceLock;

const MOST_FRAMES: usize = 64;

/// Reentrant, since a stream's callback runs within a call, and may touch managed memory.
static CHANNEL: OnceLock<ReentrantMutex<RefCell<Channel>>> = OnceLock::new();
static OBJECT_PATH: OnceLock<String> = OnceLock::new();

thread_local! {
    static THREAD: u32 = rustix::thread::gettid().as_raw_pid() as u32;
}

pub fn connect(mut channel: Channel) -> io::Result<Setup> {
    let setup = channel.receive(&mut || Ok(None)).map_err(io::Error::other)?;
    rustix::stdio::dup2_stdin(channel.receive_descriptor()?)?;
    CHANNEL.get_or_init(|| ReentrantMutex::new(channel.into()));
    Ok(setup)
}

pub fn note_object(path: &str) {
    OBJECT_PATH.get_or_init(|| path.into());
}

/// Whether some thread is in the middle of a call.
pub fn is_busy() -> bool {
    CHANNEL.get().is_none_or(ReentrantMutex::is_locked)
}

/// Has the session serve one function of the API.
pub fn call(function: u16, arguments: &impl Serialize) -> i32 {
    let arguments = postcard::to_extend(arguments, Default::default()).unwrap_or_default();
    match converse(&Message::Call { thread: THREAD.with(|id| *id), function, arguments }) {
        Order::Return(status) => status,
        _ => 0,
    }
}

/// Returns the order that ends the conversation.
pub fn converse(message: &Message) -> Order {
    let channel = CHANNEL.get().expect("nothing is loaded before the connection").lock();
    let exchange = |message: &Message| {
        let (mut channel, patience) = (channel.borrow_mut(), &mut || Ok(None));
        channel.send(message, patience).and_then(|()| channel.receive(patience)).unwrap_or_else(|_| {
            child::kill_this_process();
            Order::Return(0)
        })
    };
    let mut order = exchange(message);
    loop {
        let reply = match order {
            Order::Return(_) | Order::Input(_) => return order,
            Order::Locate => locate(),
            Order::IsPastStack(address) => vec![stack::guard().contains(address).into()],
            Order::Backtrace => backtrace(),
            Order::FindBlock(address) => find_block(address),
            Order::Map(span) => vec![channel.borrow().receive_descriptor().is_ok_and(|file| map(span, &file)).into()],
            order => carry_out(order),
        };
        order = exchange(&Message::Reply(reply));
    }
}

fn carry_out(order: Order) -> Vec<u64> {
    match order {
        Order::Protect(Span { address, bytes }, protection) => {
            let access = match protection {
                Protection::NoAccess => libc::PROT_NONE,
                Protection::ReadOnly => libc::PROT_READ,
                Protection::Open => libc::PROT_READ | libc::PROT_WRITE,
            };
            // SAFETY: the pages are the program's managed memory, to which we hold no reference.
            return vec![(unsafe { libc::mprotect(pointer(address as usize), bytes as usize, access) } == 0).into()];
        }
        // SAFETY: likewise.
        Order::Unmap(Span { address, bytes }) => _ = unsafe { libc::munmap(pointer(address as usize), bytes as usize) },
        Order::Print(text) => super::print(&text),
        Order::Flush => super::flush_output(),
        Order::CallBack { function, arguments: [first, second, third] } => {
            // SAFETY: the program gave it as a function of up to three integers or pointers.
            unsafe { std::mem::transmute::<u64, extern "C" fn(u64, u64, u64)>(function)(first, second, third) };
        }
        _ => {}
    }
    vec![]
}

fn map(Span { address, bytes }: Span, file: &impl AsRawFd) -> bool {
    let (wanted, access) = (pointer(address as usize), libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: it replaces no mapping.
    unsafe { libc::mmap(wanted, bytes as usize, access, flags, file.as_raw_fd(), 0) == wanted }
}

fn locate() -> Vec<u64> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a loaded object, and `found` is the vector below.
        unsafe {
            let info = &*info;
            if OBJECT_PATH.get().is_none_or(|path| CStr::from_ptr(info.dlpi_name).to_bytes() != path.as_bytes()) {
                return 0;
            }
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let bytes = segments.iter().map(|segment| segment.p_vaddr + segment.p_memsz).max().unwrap_or(0);
            *found.cast::<Vec<u64>>() = vec![info.dlpi_addr, info.dlpi_addr + bytes];
        }
        1
    }
    let mut found = Vec::<u64>::new();
    // SAFETY: the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

fn backtrace() -> Vec<u64> {
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            data: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIPInfo(context: *mut c_void, is_exact: *mut c_int) -> u64;
        fn _Unwind_GetCFA(context: *mut c_void) -> u64;
    }
    unsafe extern "C" fn visit(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its context, and `frames` is the vector below.
        unsafe {
            let (frames, mut is_exact) = (&mut *frames.cast::<Vec<u64>>(), 0);
            // A frame that a signal stopped has the address of its instruction, and not of the one after.
            let address = _Unwind_GetIPInfo(context, &mut is_exact);
            frames.extend([address + u64::from(is_exact != 0), _Unwind_GetCFA(context)]);
            c_int::from(frames.len() >= 2 * MOST_FRAMES)
        }
    }
    let mut frames = Vec::<u64>::with_capacity(32);
    // SAFETY: the vector outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

fn find_block(address: u64) -> Vec<u64> {
    // No stack is deeper than this, and the callers' frames lie above our own.
    const DEEPEST_STACK: u64 = 1 << 30;
    let here = (&raw const address).addr() as u64;
    match blocks::find(address) {
        Some(span) => vec![span.address, span.bytes],
        None if (here..here + DEEPEST_STACK).contains(&address) => vec![0],
        None => vec![],
    }
}

/// Fills the buffer of C's `stdin` with what the user types.
pub unsafe extern "C" fn read_input(_: *mut c_void, buffer: *mut c_char, room: usize) -> isize {
    static UNREAD: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    let mut unread = UNREAD.lock();
    if unread.is_empty() {
        super::flush_output();
        if let Order::Input(bytes) = converse(&Message::WantsInput) {
            *unread = bytes;
        }
    }
    let length = unread.len().min(room);
    // SAFETY: C passes `room` writable bytes.
    unsafe { buffer.cast::<u8>().copy_from(unread.as_ptr(), length) };
    unread.drain(..length);
    length as isize
}
