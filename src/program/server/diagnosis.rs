//! Faults that the device or the clocks found, in terms of the program's own allocations.

use super::allocations::{Allocation, Transfer};
use super::order::{Access, Conflict};
use super::state::Server;
use crate::base::text::count;
use crate::base::{Error, ErrorKind};
use crate::program::protocol::Status;
use crate::runtime::Finding;

/// A kernel's fault, and the status that it would leave a CUDA context with.
pub fn of_launch(server: &Server, finding: Finding) -> (Error, Option<Status>) {
    let Finding { error, address, meant, verb, element, launched_at } = finding;
    let error = error.at_host_line(launched_at.map(|at| at.line).filter(|line| *line != 0));
    let allocation = meant.or(address).and_then(|address| server.allocations.at(address));
    let (ErrorKind::OutOfBounds, Some(address)) = (error.kind, address) else {
        let unwritten = allocation.filter(|_| error.kind == ErrorKind::Unwritten);
        let notes = unwritten.and_then(|it| short_write(server, it, address));
        return (error.clone().notes(notes), status_of(error.kind));
    };
    let kernel = error.origin.as_ref().map_or(String::new(), |origin| origin.kernel.clone());
    let launch_note = error.notes.first().map(|note| note.split(';').next().unwrap_or_default().to_owned());
    match allocation {
        Some(freed) if freed.freed.is_some() => {
            // For a pointer of unknown origin, the headline names the nearest live array.
            let element = if meant.is_none() { freed.element(address) } else { element };
            let headline = format!("{kernel} {verb} {element}, but {} has been freed", freed.name);
            let error = error.recast(ErrorKind::Freed, headline);
            (error.notes(launch_note).note(server.origin_of(freed)).note("free it only after its last use"), None)
        }
        Some(found) => (error.note(server.origin_of(found)).notes(short_allocation(found)), None),
        None if server.guest.memory.is_readable(meant.unwrap_or(address)) => {
            let remedy = match meant {
                Some(_) => "pass memory from cudaMalloc, with the data copied over by cudaMemcpy",
                None => "a pointer that is copied to the device still points to the host: cudaMalloc what it points to",
            };
            let error =
                error.recast(ErrorKind::HostPointer, format!("{kernel} {verb} {element}, which is host memory"));
            (error.notes(launch_note).note(remedy), Some(Status::ILLEGAL_ADDRESS))
        }
        None => (error, Some(Status::ILLEGAL_ADDRESS)),
    }
}

/// The status that a fault of this kind leaves a CUDA context with.
pub fn status_of(kind: ErrorKind) -> Option<Status> {
    match kind {
        ErrorKind::DeviceAssert => Some(Status::ASSERTION),
        ErrorKind::Misaligned => Some(Status::MISALIGNED),
        ErrorKind::DeviceFault | ErrorKind::Lost => Some(Status::LAUNCH_FAILURE),
        ErrorKind::Unsupported => Some(Status::NOT_SUPPORTED),
        _ => None,
    }
}

/// The hint for an allocation whose size in bytes is the count of elements that its kernel was given.
fn short_allocation(allocation: &Allocation) -> Option<String> {
    let (bytes, launch) = (allocation.span.bytes, allocation.history.last_launch.as_ref()?);
    (allocation.item_bytes() > 1 && launch.is_for(bytes)).then(|| {
        format!("{} works on {bytes} elements, and cudaMalloc counts bytes: is a sizeof missing?", launch.kernel)
    })
}

/// The host's only transfer of this sort, if its size in bytes is the count of the allocation's elements, and a kernel
/// wants more: it looks made for them all, or has read the first byte that was left out.
fn short<'a>(
    allocation: &Allocation,
    (times, last): &'a (u32, Option<Transfer>),
    missed: Option<u64>,
) -> Option<&'a Transfer> {
    let (transfer, launch) = (last.as_ref().filter(|_| *times == 1)?, allocation.history.last_launch.as_ref()?);
    let wants_more = launch.is_for(transfer.span.bytes) || missed == Some(transfer.span.end());
    let is_short =
        allocation.item_bytes() > 1 && transfer.span.bytes * allocation.item_bytes() == allocation.span.bytes;
    (is_short && transfer.span.address == allocation.span.address && wants_more).then_some(transfer)
}

fn short_write(server: &Server, allocation: &Allocation, missed: Option<u64>) -> Option<String> {
    let Transfer { function, span, line } = short(allocation, &allocation.history.writes, missed)?;
    let at = server.site.script_line(line.as_ref());
    Some(format!("the {function} at {at} covers {} bytes, not as many elements: is a sizeof missing?", span.bytes))
}

/// Warnings for transfers that cover a fraction of an allocation. Only its end shows that no others followed.
pub fn short_transfers(server: &Server, allocation: &Allocation) -> Vec<Error> {
    let transfers = [&allocation.history.writes, &allocation.history.reads].map(|it| short(allocation, it, None));
    let warning = |Transfer { function, span, line }: &Transfer| {
        let (bytes, item, name) = (span.bytes, allocation.item_bytes(), &allocation.name);
        let headline = format!("{function} covers {bytes} bytes of {name}, which has {bytes} elements of {item} bytes");
        let error = Error::new(ErrorKind::Unwritten, headline).note("it counts bytes: is a sizeof missing?");
        server.site.show(error.warning(), line.as_ref(), "")
    };
    transfers.into_iter().flatten().map(warning).collect()
}

/// The warning for a call that read `address`, which nothing has written.
pub fn unwritten(server: &Server, address: u64) -> Option<Error> {
    let allocation = server.allocations.at(address)?;
    let (offset, item) = (address - allocation.span.address, allocation.item_bytes());
    // Within a struct, it may be padding.
    if allocation.dtype.is_none() && offset != 0 && allocation.history.last_writer.is_some() {
        return None;
    }
    let headline = format!("{} read {}, which nothing has written", server.site.function, allocation.element(address));
    let (index, length) = (offset / item, allocation.span.bytes / item);
    // A reduction leaves one result for each block, and programs often copy back the whole array around those.
    if index > 1 && index == allocation.history.most_blocks {
        return None;
    }
    let cause = match &allocation.history.last_writer {
        Some(launch) if launch.threads() < length && index >= launch.threads() => {
            let (blocks, each, threads) = (count(launch.blocks, "block"), launch.block_threads, launch.threads());
            let sum = format!("{} ran {blocks} × {each} = {threads} threads for {length} elements", launch.kernel);
            let rounds_down = launch.blocks == length / each;
            format!("{sum}{}", if rounds_down { format!(": (n + {}) / {each} rounds up", each - 1) } else { "".into() })
        }
        Some(launch) => format!("{} was the last to write to it", launch.kernel),
        None => "no kernel has written to it".into(),
    };
    Some(Error::new(ErrorKind::Unwritten, headline).note(cause).note(server.origin_of(allocation)).warning())
}

/// `later` is the work of another stream, or `None` for the host code itself.
pub fn race(server: &mut Server, conflict: Conflict, later: Option<&Access>) -> Error {
    let Conflict { earlier, address, writes } = conflict;
    let element = server.allocations.at(address).map_or("a variable".into(), |found| found.element(address));
    let [first, second] = writes.map(|is_write| if is_write { "writes" } else { "reads" });
    let (who, remedy) = match later {
        Some(later) => {
            (&*later.what, "they are in different streams: order them with cudaEventRecord and cudaStreamWaitEvent")
        }
        None => {
            ("the host", "launches and asynchronous copies return at once: wait first, with cudaDeviceSynchronize()")
        }
    };
    let headline = format!("{who} {second} {element}, which {} {first}, and nothing orders the two", earlier.what);
    let error = server.site.show(Error::new(ErrorKind::Race, headline).note(remedy), earlier.line.as_ref(), "");
    server.here(error)
}
