//! The driver's functions for tensor maps.

use super::state::{Answer, Failure, Server, refuse, unsupported};
use crate::base::{Error, ErrorKind};
use crate::device::{MOST_TENSOR_AXES, TensorAxis, TensorFormat, TensorMap};
use crate::program::protocol::Status;

/// `lists` point to the lengths, the strides, the box and the steps. `modes` are the last four arguments.
pub fn encode(
    server: &mut Server,
    out: u64,
    [format, rank]: [u32; 2],
    address: u64,
    lists: [u64; 4],
    modes: [u32; 4],
) -> Answer {
    let function = server.site.function;
    let Some(format) = TensorFormat::numbered(format) else {
        let headline = format!("{function} was given the data type {format}, which cannot be supplied");
        return refuse(
            Status::INVALID_VALUE,
            headline,
            "types of less than a byte need --no-check, on a GPU that has them",
        );
    };
    if !(1..=MOST_TENSOR_AXES).contains(&(rank as usize)) {
        let headline = format!("{function} was given a rank of {rank}");
        return refuse(
            Status::INVALID_VALUE,
            headline,
            &format!("a tensor map has 1 to {MOST_TENSOR_AXES} dimensions"),
        );
    }
    let ([lengths, strides, box_lengths, steps], mut axes) = (lists, vec![]);
    for index in 0..u64::from(rank) {
        let stride = if index == 0 { format.dtype().size() as u64 } else { server.get(strides + 8 * (index - 1))? };
        let (length, box_length) = (server.get(lengths + 8 * index)?, server.get(box_lengths + 4 * index)?);
        axes.push(TensorAxis { length, stride, box_length, step: server.get(steps + 4 * index)? });
    }
    let [interleave, swizzle, l2_promotion] = TensorMap::sizes([modes[0], modes[1], modes[2]]);
    let map = TensorMap { address, format, axes, interleave, swizzle, l2_promotion, fills_with_nan: modes[3] != 0 };
    let encoded =
        map.check(|index| format!("dimension {index}")).and_then(|()| server.runtime().encode_tensor_map(&map));
    let descriptor = encoded.map_err(|error| match error.kind {
        ErrorKind::Argument => {
            let refusal = Error::new(ErrorKind::Api, format!("{function} made no tensor map: {}", error.headline));
            Failure::Refused(Status::INVALID_VALUE, refusal.notes(error.notes.iter().cloned()))
        }
        _ => error.into(),
    })?;
    check_memory(server, &map);
    server.put(out, descriptor)
}

/// CUDA takes any address, and no guard can stand before a copy through the map, so a doubt is voiced now.
fn check_memory(server: &mut Server, map: &TensorMap) {
    let Some(found) = server.allocations.live_at(map.address) else {
        if server.guest.memory.is_readable(map.address) && !server.is_registered(map.address) {
            let headline = format!("{} is host memory, which no kernel can copy", server.argument(3, "the tensor"));
            server.report(Error::new(ErrorKind::HostPointer, headline).note("describe memory from cudaMalloc"));
        }
        return;
    };
    let (name, room) = (found.name.clone(), found.span.end() - map.address);
    if map.extent() > room && !server.runtime().is_emulated() {
        let what = format!("a tensor map describes {} bytes of {name}, which has {room}", map.extent());
        server.runtime().environment().console.notice(format!("note: {what}; --device emulator checks each copy"));
    }
}

pub fn replace_address(server: &mut Server, map: u64, address: u64) -> Answer {
    if !address.is_multiple_of(16) {
        let headline = format!("the tensor starts {} bytes past a multiple of 16", address % 16);
        return refuse(Status::INVALID_VALUE, headline, "start it at such a multiple");
    }
    server.put(map, address)
}

/// Refuses to look up the function of the driver whose name is at `name`.
pub fn refuse_entry_point(server: &mut Server, name: u64) -> Answer {
    let name = server.guest.memory.text(name).unwrap_or_default();
    unsupported(format!("the program asks for {name}, which rhai-cuda does not supply"), "on a GPU, --no-check runs it")
}
