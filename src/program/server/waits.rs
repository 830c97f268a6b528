//! Waiting: for the device, which we may do at any time, and as the program's own calls do, which orders its work.

use super::order::{Access, Clock};
use super::state::{Answer, Object, Server};
use super::{diagnosis, mirrors};
use crate::base::{Error, ErrorKind, Result};
use crate::device::Footprint;
use crate::program::protocol::Order;
use rustc_hash::FxHashMap;

/// Finishes the device's work and takes in what it found. The program learns nothing from this.
pub fn settle(server: &mut Server) -> Result<Vec<Footprint>> {
    server.has_launched = false;
    let collection = server.runtime().collect()?;
    for finding in collection.findings {
        if let (None, ErrorKind::Unwritten, Some(address)) = (&finding.launched_at, finding.error.kind, finding.address)
        {
            let warning = diagnosis::unwritten(server, address).filter(|_| !server.faults.has_cause());
            warning.into_iter().for_each(|warning| server.report(warning));
        // CUDA would not have run what came after a fault that ends the context.
        } else if server.sticky.is_none() {
            let (error, status) = diagnosis::of_launch(server, finding);
            server.faults.add(error);
            server.sticky = status;
        }
    }
    if !collection.marks.is_empty() {
        let marks: FxHashMap<u64, f64> = collection.marks.into_iter().collect();
        server.profile.take_times(&marks);
        for handle in server.awaited_events.drain(..) {
            if let Some(Object::Event(event)) = server.objects.get_mut(&handle)
                && let Some((mark, time @ None)) = &mut event.mark
            {
                *time = marks.get(mark).copied();
            }
        }
    }
    Ok(collection.footprints)
}

/// Has the host wait for `clock`, as a synchronising call does.
pub fn synchronize(server: &mut Server, clock: &Clock) -> Answer {
    if server.has_launched {
        settle(server)?;
    }
    server.order.join_host(clock);
    mirrors::release(server)?;
    flush_prints(server)?;
    server.check_context()
}

pub fn synchronize_device(server: &mut Server) -> Answer {
    synchronize(server, &server.order.everything())
}

/// Takes what kernels have printed from the console, which captures it during a run.
fn take_prints(server: &mut Server) {
    let text = server.runtime().environment().console.take_captured();
    server.printed.push_str(&text);
}

pub fn flush_prints(server: &mut Server) -> Result<()> {
    if server.printer.is_none() {
        return Ok(());
    }
    if server.has_launched {
        settle(server)?;
    }
    take_prints(server);
    server.printer = None;
    match std::mem::take(&mut server.printed) {
        text if text.is_empty() => Ok(()),
        text => server.guest.ask(&Order::Print(text)).map(drop),
    }
}

/// Puts work in a stream's order, and reports a race with another stream's.
pub fn add_work(server: &mut Server, stream: u64, access: Access) {
    let later = Access { what: access.what.clone(), ..Access::default() };
    if let Some(conflict) = server.order.add_work(stream, access).filter(|_| server.is_checked) {
        let error = diagnosis::race(server, conflict, Some(&later));
        server.faults.add(error);
    }
}

/// After the program has ended: finishes its work, and says what it left undone.
pub fn finish(server: &mut Server) -> Result<()> {
    server.site.recall("", None);
    settle(server)?;
    take_prints(server);
    if let (Some((kernel, line)), Some(first)) = (&server.printer, server.printed.lines().next()) {
        let error = Error::new(ErrorKind::Api, format!("the program ended before what {kernel} printed was shown"))
            .note(format!("it starts with {:?}", first.chars().take(60).collect::<String>()))
            .note("a kernel's printf appears only at a wait: call cudaDeviceSynchronize() before main returns");
        server.faults.add(server.site.show(error.warning(), line.as_ref(), ""));
    }
    let short: Vec<Error> = server.allocations.live().flat_map(|it| diagnosis::short_transfers(server, it)).collect();
    short.into_iter().for_each(|warning| server.faults.add(warning));
    server.allocations.mirrored().clone().into_iter().try_for_each(|start| mirrors::to_device(server, start))
}
