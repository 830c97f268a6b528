//! Streams, events and host functions.

use super::graphs::{self, capture_of, forbid_in_capture, submit};
use super::order::{Clock, LEGACY};
use super::state::{Answer, Event, Object, Server, bad_handle, refuse};
use super::{kernels, signals, waits};
use crate::program::protocol::{Message, Order, Status};

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

pub fn create(server: &mut Server, out: u64, flags: u32) -> Answer {
    let handle = server.new_handle();
    server.order.add_stream(handle, flags & NON_BLOCKING == 0);
    server.put(out, handle)
}

pub fn destroy(server: &mut Server, handle: u64) -> Answer {
    if handle == LEGACY || !server.order.has_stream(handle) {
        return bad_handle(&server.site, "a stream");
    }
    server.order.destroy_stream(handle);
    Ok(())
}

/// It serves for a query too, which may well find all the work done.
pub fn synchronize(server: &mut Server, handle: u64) -> Answer {
    forbid_in_capture(server, handle)?;
    let stream = graphs::stream(server, handle)?;
    waits::synchronize(server, &server.order.clock(stream))
}

pub fn destroy_object(server: &mut Server, handle: u64, what: &str) -> Answer {
    server.objects.remove(&handle).map_or_else(|| bad_handle(&server.site, what), |_| Ok(()))
}

pub fn create_event(server: &mut Server, out: u64, flags: u32) -> Answer {
    server.create(out, Object::Event(Event { is_timed: flags & DISABLE_TIMING == 0, ..Event::default() }))
}

fn event(server: &mut Server, handle: u64) -> Answer<&mut Event> {
    match server.objects.get_mut(&handle) {
        Some(Object::Event(event)) => Ok(event),
        _ => bad_handle(&server.site, "an event"),
    }
}

pub fn record(server: &mut Server, handle: u64, stream: u64) -> Answer {
    let is_timed = event(server, handle)?.is_timed;
    let capture = capture_of(server, stream).map(|capture| capture.streams[0]);
    event(server, handle)?.capture = capture;
    if capture.is_some() {
        return Ok(());
    }
    submit(server, stream, move |server, stream| {
        // Otherwise the first launch would load its module within the timed stretch.
        let mark =
            is_timed.then(|| kernels::load_all(server).and_then(|()| Ok(server.runtime().mark()?))).transpose()?;
        let clock = server.order.wait(stream, &Clock::default());
        let event = event(server, handle)?;
        (event.clock, event.mark) = (clock, mark.map(|mark| (mark, None)));
        server.awaited_events.extend(mark.map(|_| handle));
        Ok(())
    })
}

pub fn wait_for_event(server: &mut Server, stream: u64, handle: u64) -> Answer {
    let stream = graphs::stream(server, stream)?;
    let Event { clock, capture, .. } = event(server, handle)?;
    let (clock, origin) = (clock.clone(), *capture);
    match server.captures.iter_mut().find(|capture| Some(capture.streams[0]) == origin) {
        Some(capture) if capture.streams.contains(&stream) => {}
        Some(capture) => capture.streams.push(stream),
        None => _ = server.order.wait(stream, &clock),
    }
    Ok(())
}

pub fn synchronize_event(server: &mut Server, handle: u64) -> Answer {
    let clock = event(server, handle)?.clock.clone();
    waits::synchronize(server, &clock)
}

pub fn elapsed(server: &mut Server, out: u64, start: u64, end: u64) -> Answer {
    waits::settle(server)?;
    server.check_context()?;
    let mut time_of = |handle, index| match *event(server, handle)? {
        Event { mark: Some((_, Some(seconds))), .. } => Ok(seconds),
        Event { is_timed, .. } => {
            let (why, remedy) = match is_timed {
                true => ("was never recorded", "call cudaEventRecord on both events first"),
                false => ("keeps no time", "create it without cudaEventDisableTiming"),
            };
            let headline =
                format!("cudaEventElapsedTime was given {}, which {why}", server.argument(index, "an event"));
            refuse(Status::BAD_HANDLE, headline, remedy)
        }
    };
    let seconds = -time_of(start, 1)? + time_of(end, 2)?;
    server.has_read_times = true;
    server.put(out, (seconds * 1e3) as f32)
}

/// Calls a host function once the stream's work so far is over, on the thread of the call.
pub fn call_back(server: &mut Server, stream: u64, function: u64, arguments: [u64; 3]) -> Answer {
    submit(server, stream, move |server, stream| {
        // The function may use what the stream has made, and it may signal any thread, so this counts as a wait.
        waits::synchronize(server, &server.order.clock(stream))?;
        server.guest.tell(&Order::CallBack { function, arguments })?;
        loop {
            let status = match server.guest.receive()? {
                Message::Reply(_) => return Ok(()),
                Message::Signal { number, address, access } => signals::handle(server, number, address, access)?.into(),
                _ => Status::NOT_PERMITTED.0,
            };
            server.guest.tell(&Order::Return(status))?;
        }
    })
}
