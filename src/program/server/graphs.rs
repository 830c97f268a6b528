//! Streams' handles, and graphs. A graph runs its tasks in the order of their calls, which its edges cannot go against.

use super::order::LEGACY;
use super::state::{Answer, Capture, Failure, Node, Object, Server, bad_handle, refuse};
use crate::program::protocol::Status;
use std::rc::Rc;

const PER_THREAD: u64 = 2;

/// The stream that a handle stands for.
pub fn stream(server: &mut Server, handle: u64) -> Answer<u64> {
    match handle {
        0 => Ok(LEGACY),
        PER_THREAD => {
            let own = PER_THREAD + u64::from(server.thread);
            server.order.add_stream(own, true);
            Ok(own)
        }
        _ if server.order.has_stream(handle) => Ok(handle),
        _ => bad_handle(&server.site, "a stream"),
    }
}

pub fn capture_of(server: &mut Server, handle: u64) -> Option<&mut Capture> {
    let stream = stream(server, handle).ok()?;
    server.captures.iter_mut().find(|capture| capture.streams.contains(&stream))
}

/// Runs `task` now, or adds it to the graph that the stream is capturing.
pub fn submit(server: &mut Server, handle: u64, task: impl Fn(&mut Server, u64) -> Answer + 'static) -> Answer {
    server.check_context()?;
    let stream = stream(server, handle)?;
    let Some(index) = server.captures.iter().position(|capture| capture.streams.contains(&stream)) else {
        return task(server, stream);
    };
    let node: Node = (Rc::new(task), server.site.function, server.line());
    server.captures[index].nodes.push(node);
    Ok(())
}

/// Refuses a call that waits for a stream which is capturing.
pub fn forbid_in_capture(server: &mut Server, handle: u64) -> Answer {
    let Some(capture) = capture_of(server, handle) else { return Ok(()) };
    capture.is_invalid = true;
    let headline = format!("{} was called on a stream that is capturing a graph", server.site.function);
    refuse(Status::CAPTURING, headline, "nothing runs during a capture: wait after cudaGraphLaunch")
}

pub fn begin_capture(server: &mut Server, handle: u64) -> Answer {
    let stream = stream(server, handle)?;
    if stream == LEGACY {
        return refuse(
            Status::CAPTURING,
            "the default stream cannot capture a graph".into(),
            "use one from cudaStreamCreate",
        );
    }
    if capture_of(server, handle).is_some() {
        return refuse(Status::ILLEGAL_STATE, "the stream is capturing already".into(), "end that capture first");
    }
    server.captures.push(Capture { streams: vec![stream], nodes: vec![], is_invalid: false });
    Ok(())
}

pub fn end_capture(server: &mut Server, handle: u64, out: u64) -> Answer {
    let stream = stream(server, handle)?;
    let ended = server.captures.extract_if(.., |capture| capture.streams[0] == stream).next();
    match ended {
        Some(Capture { is_invalid: true, .. }) => Err(Failure::Returns(Status::CAPTURE_INVALIDATED)),
        Some(Capture { nodes, .. }) => server.create(out, Object::Graph(nodes.into())),
        None => refuse(
            Status::ILLEGAL_STATE,
            "the stream began no capture".into(),
            "call cudaStreamBeginCapture on it first",
        ),
    }
}

pub fn is_capturing(server: &mut Server, handle: u64, out: u64) -> Answer {
    let status = capture_of(server, handle).map_or(0, |capture| 1 + i32::from(capture.is_invalid));
    server.put(out, status)
}

fn nodes(server: &Server, graph: u64) -> Answer<Rc<Vec<Node>>> {
    match server.objects.get(&graph) {
        Some(Object::Graph(nodes)) => Ok(nodes.clone()),
        _ => bad_handle(&server.site, "a graph"),
    }
}

pub fn create(server: &mut Server, out: u64) -> Answer {
    server.create(out, Object::Graph(Rc::default()))
}

/// Adds to `graph` what `issue` puts in the stream that it is given, and stores the node's handle at `out`.
pub fn add_node(server: &mut Server, out: u64, graph: u64, issue: impl FnOnce(&mut Server, u64) -> Answer) -> Answer {
    nodes(server, graph)?;
    let stream = server.new_handle();
    server.order.add_stream(stream, false);
    server.captures.push(Capture { streams: vec![stream], nodes: vec![], is_invalid: false });
    let issued = issue(server, stream);
    server.order.destroy_stream(stream);
    if let (Some(capture), Some(Object::Graph(nodes))) = (server.captures.pop(), server.objects.get_mut(&graph)) {
        Rc::make_mut(nodes).extend(capture.nodes);
    }
    issued.and_then(|()| server.put(out, stream))
}

/// An executable graph is a copy too.
pub fn copy(server: &mut Server, out: u64, graph: u64) -> Answer {
    server.create(out, Object::Graph(nodes(server, graph)?))
}

pub fn update(server: &mut Server, executable: u64, graph: u64, result: u64) -> Answer {
    nodes(server, executable)?;
    server.objects.insert(executable, Object::Graph(nodes(server, graph)?));
    server.put_if_wanted(result, [0u64; 3])
}

/// No call looks at a node's handle, so here each is its number.
pub fn list_nodes(server: &mut Server, graph: u64, list: u64, count: u64) -> Answer {
    let mut length = nodes(server, graph)?.len() as u64;
    if list != 0 {
        length = length.min(server.get(count)?);
        server.write(list, bytemuck::cast_slice(&Vec::from_iter(1..=length)))?;
    }
    server.put(count, length)
}

pub fn launch(server: &mut Server, graph: u64, handle: u64) -> Answer {
    let nodes = nodes(server, graph)?;
    submit(server, handle, move |server, stream| {
        nodes.iter().try_for_each(|(task, function, line)| {
            server.runtime().environment().interrupt.check()?;
            server.site.recall(function, line.clone());
            task(server, stream)
        })
    })
}
