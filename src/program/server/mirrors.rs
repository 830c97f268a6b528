//! Pinned and managed memory: host pages and a device buffer at one address, copied at launches and waits.
//!
//! While work that the host has not waited for may use the pages, they are protected, so that a touch is a signal.

use super::allocations::{Allocation, Mirror, page_bytes, pages};
use super::state::{Answer, Server};
use crate::base::{Error, ErrorKind, Result};
use crate::device::Span;
use crate::program::protocol::{Order, Protection};
use rustix::fs::MemfdFlags;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

fn no_host_memory(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("no host memory for pinned or managed memory: {cause}"))
}

fn mirror(allocation: &mut Allocation) -> &mut Mirror {
    allocation.mirror.as_mut().expect("it is a live mirrored allocation")
}

/// Maps zeroed pages for `span` in the program's process.
pub fn create(server: &mut Server, span: Span, is_exposed: bool) -> Result<Mirror> {
    let file = File::from(rustix::fs::memfd_create("managed memory", MemfdFlags::CLOEXEC).map_err(no_host_memory)?);
    file.set_len(pages(span).bytes).map_err(no_host_memory)?;
    server.guest.send_descriptor(&file)?;
    if server.guest.ask(&Order::Map(pages(span)))? != [1] {
        return Err(no_host_memory("its addresses cannot be mapped"));
    }
    let protection = Some(Protection::Open);
    Ok(Mirror { file: Arc::new(file), is_host_newer: true, is_device_newer: false, protection, is_exposed })
}

/// Brings the host's copy up to date, and returns it.
pub fn to_host(server: &mut Server, start: u64) -> Result<Arc<File>> {
    let runtime = server.runtime().clone();
    let allocation = server.allocations.get(start);
    let file = mirror(allocation).file.clone();
    if std::mem::take(&mut mirror(allocation).is_device_newer) {
        let (offset, bytes) = (allocation.offset_of(start), allocation.span.bytes);
        let drain = &mut |at, chunk: &[u8]| file.write_all_at(chunk, at).map_err(no_host_memory);
        runtime.download_unchecked(&allocation.buffer, offset, bytes, drain)?;
    }
    Ok(file)
}

pub fn to_device(server: &mut Server, start: u64) -> Result<()> {
    let runtime = server.runtime().clone();
    let allocation = server.allocations.get(start);
    if std::mem::take(&mut mirror(allocation).is_host_newer) {
        let (file, offset) = (mirror(allocation).file.clone(), allocation.offset_of(start));
        let fill = &|at, piece: &mut [u8]| file.read_exact_at(piece, at).map_err(no_host_memory);
        runtime.upload_with(&allocation.buffer, offset, allocation.span.bytes, fill)?;
    }
    Ok(())
}

/// Hands it to a kernel.
pub fn lend(server: &mut Server, start: u64, is_written: bool) -> Result<()> {
    let is_stale = is_written || mirror(server.allocations.get(start)).is_device_newer;
    // In this order, so that another thread's last write is not left behind.
    protect(server, start, if is_stale { Protection::NoAccess } else { Protection::ReadOnly })?;
    to_device(server, start)?;
    mirror(server.allocations.get(start)).is_device_newer = is_stale;
    Ok(())
}

fn protect(server: &mut Server, start: u64, protection: Protection) -> Result<()> {
    if server.allocations.set_protection(start, Some(protection)) {
        server.guest.ask(&Order::Protect(pages(server.allocations.get(start).span), protection))?;
    }
    Ok(())
}

/// Protects the pages that hold nothing but `span`, which a copy is to use. The host's copy is up to date.
pub fn protect_part(server: &mut Server, start: u64, span: Span, protection: Protection) -> Result<()> {
    let allocation = server.allocations.get(start);
    let first = span.address.next_multiple_of(page_bytes());
    let end = if span.end() == allocation.span.end() { pages(allocation.span).end() } else { span.end() };
    let bytes = end.saturating_sub(first) / page_bytes() * page_bytes();
    if bytes > 0 && mirror(allocation).protection != Some(Protection::NoAccess) {
        server.allocations.set_protection(start, None);
        server.guest.ask(&Order::Protect(Span { address: first, bytes }, protection))?;
    }
    Ok(())
}

/// Lets the host use all of it.
pub fn open(server: &mut Server, start: u64) -> Result<()> {
    to_host(server, start)?;
    note_host_write(server, start);
    protect(server, start, Protection::Open)
}

/// Lets the host use the one page at `address`.
pub fn open_page(server: &mut Server, start: u64, address: u64) -> Result<()> {
    to_host(server, start)?;
    note_host_write(server, start);
    server.allocations.set_protection(start, None);
    let page = Span { address: address - address % page_bytes(), bytes: page_bytes() };
    // Each lone page is a mapping. Once Linux allows no more, the host would fault on this one for ever.
    if server.guest.ask(&Order::Protect(page, Protection::Open))? == [1] { Ok(()) } else { open(server, start) }
}

/// Opens whichever holds `address`, if any.
pub fn open_at(server: &mut Server, address: u64) -> Answer {
    let start = server.allocations.mirror_at(address).map(|found| found.span.address);
    Ok(start.map_or(Ok(()), |start| open(server, start))?)
}

pub fn note_host_write(server: &mut Server, start: u64) {
    mirror(server.allocations.get(start)).is_host_newer = true;
}

/// After a wait: opens those that no unfinished work may use.
pub fn release(server: &mut Server) -> Result<()> {
    for start in server.allocations.protected() {
        // The others are brought up to date too, so that any later change is known to be unfinished work's.
        to_host(server, start)?;
        if server.order.user_of(start).is_none() {
            open(server, start)?;
        }
    }
    Ok(())
}
