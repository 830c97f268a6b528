//! Allocating and freeing, and asking about memory.

use super::allocations::{Allocation, History, Kind, page_bytes, pages};
use super::site::variable_in;
use super::state::{Answer, Failure, Server, refuse, unsupported};
use super::{diagnosis, graphs, mirrors, waits};
use crate::base::{Error, ErrorKind};
use crate::device::{Span, TEXTURE_ALIGNMENT};
use crate::program::protocol::{Order, Status};
use std::sync::Arc;

pub const PITCH: u64 = 512;

/// Behind each allocation, so that a pointer to its end is never another's start.
const GAP: u64 = 256;

/// Allocates, and stores the pointer at `out`.
pub fn allocate(server: &mut Server, out: u64, bytes: u64, kind: Kind) -> Answer {
    server.check_context()?;
    server.put(out, 0u64)?;
    if bytes == 0 {
        return Ok(());
    }
    let name = name_for(server, out)?;
    let address = create(server, name, bytes, kind)?;
    server.put(out, address)
}

/// Returns its address.
pub fn create(server: &mut Server, name: Arc<str>, bytes: u64, kind: Kind) -> Answer<u64> {
    let alignment = if kind == Kind::Device { TEXTURE_ALIGNMENT } else { page_bytes() };
    let padded = bytes.saturating_add(if kind == Kind::Device { alignment } else { 2 * alignment } + GAP);
    let buffer = loop {
        match server.runtime().allocate(padded) {
            Err(error) if error.kind == ErrorKind::OutOfMemory && server.allocations.release_oldest() => {}
            Err(error) if error.kind == ErrorKind::OutOfMemory => {
                let headline = format!("{} of {name} failed: {}", server.site.function, error.headline);
                let wrapped = (bytes as i64) < 0;
                let remedy = if wrapped { "the size is negative: does an int overflow?" } else { "use a smaller size" };
                let error = Error::new(error.kind, headline).notes(error.notes.first().cloned()).note(remedy);
                return Err(Failure::Refused(Status::NO_MEMORY, error));
            }
            result => break result?,
        }
    };
    let span = Span { address: buffer.address().next_multiple_of(alignment), bytes };
    let mirror = match (kind != Kind::Device).then(|| mirrors::create(server, span, kind == Kind::Managed)).transpose()
    {
        Err(error) if error.kind == ErrorKind::OutOfMemory => {
            let count = server.allocations.mirrored().len();
            let remedy = format!(
                "{count} such allocations are live, each with an open file and a mapping: cut small objects from a large one"
            );
            return Err(Failure::Refused(Status::NO_MEMORY, error.note(remedy)));
        }
        mirror => mirror?,
    };
    if mirror.is_none() {
        server.runtime().fill(&buffer, 0, buffer.bytes(), 0, 1, server.is_checked)?;
    }
    let (line, history) = (server.line(), History::default());
    server.allocations.insert(Allocation { span, buffer, kind, name, line, dtype: None, mirror, history, freed: None });
    Ok(span.address)
}

/// The name of the variable that is to hold the pointer.
pub fn name_for(server: &mut Server, out: u64) -> Answer<Arc<str>> {
    let (site, guest) = (&mut server.site, &mut server.guest);
    let variable = match site.static_variable(guest, out)? {
        None => site.stack_variable(guest, out)?,
        found => found,
    };
    let variable = variable.filter(|variable| variable.line.is_some());
    let name = match variable {
        Some(pointer) if pointer.bytes == 8 => Some(pointer.name),
        // Of an array or a struct, the source says which part.
        whole => {
            let part = site.arguments(guest).first().and_then(|argument| variable_in(argument));
            name_of_part(part, whole.map(|whole| (whole.name, out - whole.start)))
        }
    };
    Ok(name.unwrap_or_else(|| format!("line_{}", site.line(guest).map_or(0, |line| line.line))).into())
}

/// `whole` is the variable around a pointer, with the pointer's offset in it. That turns `rows[i]` into `rows[1]`.
fn name_of_part(written: Option<String>, whole: Option<(String, u64)>) -> Option<String> {
    let is_element = |text: &str| text.matches('[').count() == 1 && text.ends_with(']') && !text.contains('.');
    match (written, whole) {
        (Some(written), Some((array, offset))) if is_element(&written) => Some(format!("{array}[{}]", offset / 8)),
        (written, whole) => written.or(whole.map(|(name, _)| name)),
    }
}

pub fn allocate_pitched(server: &mut Server, out: u64, pitch: u64, width: u64, rows: u64) -> Answer {
    let padded = width.checked_next_multiple_of(PITCH).unwrap_or(u64::MAX);
    server.put(pitch, padded)?;
    allocate(server, out, padded.saturating_mul(rows), Kind::Device)
}

/// `out` is a `cudaPitchedPtr`.
pub fn allocate_3d(server: &mut Server, out: u64, [width, height, depth]: [u64; 3]) -> Answer {
    server.put(out, [0, 0, width, height])?;
    allocate_pitched(server, out, out + 8, width, height.saturating_mul(depth))
}

pub fn free(server: &mut Server, address: u64, is_host: bool) -> Answer {
    let waited = waits::synchronize_device(server);
    release(server, address, is_host).and(waited)
}

pub fn free_in_stream(server: &mut Server, address: u64, stream: u64) -> Answer {
    // A graph's memory is allocated once, at the capture, and serves all its launches.
    if graphs::capture_of(server, stream).is_some() { Ok(()) } else { release(server, address, false) }
}

pub fn release(server: &mut Server, address: u64, is_host: bool) -> Answer {
    let function = server.site.function;
    let Some(found) = server.allocations.at(address).filter(|found| found.kind != Kind::Symbol) else {
        if address == 0 {
            return Ok(());
        }
        let headline = format!("{function} was given {}, which CUDA did not allocate", server.argument(0, "a pointer"));
        return refuse(Status::INVALID_VALUE, headline, "memory from malloc goes to free, and from new to delete");
    };
    let (name, start) = (&found.name, found.span.address);
    if found.freed.is_some() {
        let error = Error::new(ErrorKind::Freed, format!("{function} was given {name}, which has been freed already"));
        return Err(Failure::Refused(Status::INVALID_VALUE, error.note(server.origin_of(found)).note("free it once")));
    }
    if address != start {
        let headline = format!("{function} was given the address of {}", found.element(address));
        return refuse(Status::INVALID_VALUE, headline, "pass the pointer as it was allocated");
    }
    if is_host != (found.kind == Kind::Pinned) {
        let (what, remedy) =
            if is_host { ("device", "free it with cudaFree") } else { ("pinned", "free it with cudaFreeHost") };
        return refuse(Status::INVALID_VALUE, format!("{function} was given {name}, which is {what} memory"), remedy);
    }
    retire(server, start)
}

/// Frees a live allocation, whose values stay for the run's `arrays`.
pub fn retire(server: &mut Server, start: u64) -> Answer {
    // Faults that are still to come must find it live.
    if server.has_launched {
        waits::settle(server)?;
    }
    let short = server.allocations.at(start).map(|found| diagnosis::short_transfers(server, found));
    short.into_iter().flatten().for_each(|warning| server.faults.add(warning));
    if let Allocation { mirror: Some(_), span, .. } = *server.allocations.get(start) {
        if server.profile.is_wanted {
            mirrors::to_device(server, start)?;
        }
        server.guest.ask(&Order::Unmap(pages(span)))?;
    }
    let line = server.line();
    server.allocations.free(start, line);
    Ok(())
}

pub fn register(server: &mut Server, address: u64, bytes: u64) -> Answer {
    if address.checked_add(bytes).is_none() {
        let headline = format!("cudaHostRegister was given {bytes} bytes, which no memory has");
        return refuse(Status::INVALID_VALUE, headline, "is the size negative, or unset?");
    }
    server.registered.push(Span { address, bytes });
    Ok(())
}

pub fn unregister(server: &mut Server, address: u64) -> Answer {
    if server.registered.extract_if(.., |span| span.address == address).count() > 0 {
        return Ok(());
    }
    refuse(
        Status::NOT_REGISTERED,
        "cudaHostUnregister was given memory that is not registered".into(),
        "register it first",
    )
}

pub fn device_pointer(server: &mut Server, out: u64, address: u64) -> Answer {
    if server.allocations.expose(address) {
        return server.put(out, address);
    }
    let remedy = "allocate it with cudaHostAlloc or cudaMallocHost";
    if server.is_registered(address) {
        return unsupported("kernels cannot use memory from cudaHostRegister here".into(), remedy);
    }
    refuse(Status::INVALID_VALUE, "cudaHostGetDevicePointer was given memory that is not pinned".into(), remedy)
}

/// `out` is a `cudaPointerAttributes`.
pub fn attributes(server: &mut Server, out: u64, address: u64) -> Answer {
    const NO_DEVICE: u64 = (-2i32 as u32 as u64) << 32;
    let words = match server.allocations.live_at(address).map(|found| found.kind) {
        Some(Kind::Device | Kind::Symbol) => [2, address, 0],
        Some(Kind::Pinned) => [1, address, address],
        Some(Kind::Managed) => [3, address, address],
        None if server.is_registered(address) => [1, address, address],
        None => [NO_DEVICE, 0, address],
    };
    server.put(out, words)
}

pub fn info(server: &mut Server, free: u64, total: u64) -> Answer {
    let info = server.runtime().memory_info()?;
    server.put_if_wanted(free, info.free + server.allocations.freed_bytes())?;
    server.put_if_wanted(total, info.total)
}

pub fn reset_device(server: &mut Server) -> Answer {
    if let Err(broken @ Failure::Broken(_)) = waits::synchronize_device(server) {
        return Err(broken);
    }
    server.sticky = None;
    let is_variable = |start: u64| server.managed_variables.iter().any(|(_, known)| *known == start);
    let freed = server.allocations.live().filter(|it| it.kind != Kind::Symbol && !is_variable(it.span.address));
    freed.map(|it| it.span.address).collect::<Vec<_>>().into_iter().try_for_each(|start| retire(server, start))
}
