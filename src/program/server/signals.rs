//! Signals in the host code: touches of memory that the device has, and crashes.

use super::allocations::Kind;
use super::order::{Access, Conflict};
use super::state::Server;
use super::{diagnosis, mirrors};
use crate::base::{AccessKind, Error, ErrorKind, Result};
use crate::device::Span;
use crate::program::protocol::Order;
use std::os::unix::fs::FileExt;

/// Returns whether the thread can go on.
pub fn handle(server: &mut Server, number: i32, address: u64, kind: AccessKind) -> Result<bool> {
    server.site.enter("");
    let is_access = number == libc::SIGSEGV;
    if let Some(start) = server.allocations.mirror_at(address).filter(|_| is_access).map(|it| it.span.address) {
        return touch(server, start, address, kind).map(|()| true);
    }
    let deed = if kind == AccessKind::Load { "read" } else { "wrote" };
    let error = match server.allocations.at(address).filter(|_| is_access) {
        Some(found) if found.freed.is_some() && found.kind != Kind::Device => {
            Error::new(ErrorKind::Freed, format!("the host {deed} {}, which has been freed", found.element(address)))
                .note(server.origin_of(found))
                .note("free it only after its last use")
        }
        Some(found) => {
            let headline = format!("the host {deed} {}, which is device memory", found.element(address));
            Error::new(ErrorKind::DevicePointer, headline)
                .note(server.origin_of(found))
                .note("move it with cudaMemcpy, or allocate it with cudaMallocManaged, which both sides can use")
        }
        None if is_access && address < 1 << 16 => crash(number).note(format!("it {deed} through a null pointer")),
        None if is_access && server.guest.ask(&Order::IsPastStack(address))? == [1] => crash(number)
            .note("its stack overflowed: put large arrays on the heap, with malloc or std::vector, and look for endless recursion"),
        None if is_access => crash(number).note(format!("it {deed} address {address:#x}")),
        None => crash(number),
    };
    // A kernel's fault may be the cause, so it goes first.
    super::waits::settle(server)?;
    server.report(error);
    Ok(false)
}

pub fn crash(number: i32) -> Error {
    let signal = match number {
        libc::SIGSEGV => "SIGSEGV, a bad memory access",
        libc::SIGBUS => "SIGBUS, a bad memory access",
        libc::SIGFPE => "SIGFPE, such as an integer division by zero",
        libc::SIGILL => "SIGILL, such as the end of a function that must return a value",
        libc::SIGABRT => "SIGABRT, from abort, a failed assert or an uncaught exception",
        libc::SIGKILL => "SIGKILL, perhaps for lack of memory",
        other => &format!("signal {other}"),
    };
    Error::new(ErrorKind::Crash, format!("the host code died of {signal}"))
}

/// The host has touched pages that unfinished work may use.
fn touch(server: &mut Server, start: u64, address: u64, kind: AccessKind) -> Result<()> {
    let mut access = Access::default();
    match kind {
        AccessKind::Load => &mut access.reads,
        AccessKind::Store => &mut access.writes,
        AccessKind::Atomic => &mut access.atomics,
    }
    .push(Span { address, bytes: 1 });
    let conflict = match server.order.host_conflict(&access) {
        // The change may be an atomic's too.
        None if kind != AccessKind::Atomic && is_changed(server, start, address)? => {
            let writes = [true, kind == AccessKind::Store];
            server.order.user_of(start).map(|user| Conflict { earlier: user.clone(), address, writes })
        }
        conflict => conflict,
    };
    if conflict.is_some() && kind == AccessKind::Load && server.site.is_polling(&mut server.guest) {
        // The flag is the program's way of waiting, and the work has finished by now.
        server.order.join_host(&server.order.everything());
        return mirrors::release(server);
    }
    let answers_poll = |conflict: &Conflict| conflict.earlier.polls && !conflict.writes[0];
    match conflict.filter(|conflict| server.is_checked && !answers_poll(conflict)) {
        Some(conflict) => {
            let error = diagnosis::race(server, conflict, None);
            server.faults.add(error);
            mirrors::open(server, start)
        }
        None => mirrors::open_page(server, start, address),
    }
}

/// Whether a kernel has changed the element at `address`. A GPU does not say which bytes it wrote, but this proves one.
fn is_changed(server: &mut Server, start: u64, address: u64) -> Result<bool> {
    let allocation = server.allocations.get(start);
    let (item, Some(mirror)) = (allocation.item_bytes(), &allocation.mirror) else { return Ok(false) };
    let file = mirror.file.clone();
    let element = || {
        let mut bytes = vec![0; item as usize];
        file.read_exact_at(&mut bytes, (address - start) / item * item).map(|()| bytes).ok()
    };
    let before = element();
    mirrors::to_host(server, start)?;
    Ok(element() != before)
}
