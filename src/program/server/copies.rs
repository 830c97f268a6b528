//! Copies and fills, with their checks.

use super::allocations::{Kind, Transfer};
use super::graphs::submit;
use super::order::Access;
use super::state::{Answer, Failure, Server, refuse, unsupported};
use super::{kernels, mirrors, waits};
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::device::Span;
use crate::program::process::Remote;
use crate::program::protocol::{Order, Protection, Status};
use crate::runtime::Buffer;
use rayon::prelude::*;
use std::fs::File;
use std::num::Saturating;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

const HOST_TO_DEVICE: i32 = 1;
const DEVICE_TO_HOST: i32 = 2;
const DEVICE_TO_DEVICE: i32 = 3;
pub const ANY_DIRECTION: i32 = 4;
const DIRECTIONS: [&str; 5] = ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"];

/// What one thread moves at a time between the two processes.
const PIECE: usize = 1 << 20;

/// An upload of up to this size is searched for pointers to pinned memory.
const LARGEST_TABLE: u64 = 64 << 10;

/// A call that does not name a stream: it uses the default one, and returns when the host's side is done.
pub const BLOCKING: Option<u64> = None;

/// One end of a copy: rows `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: u64,
    pub pitch: u64,
    /// Which of the call's arguments gives it.
    pub argument: usize,
}

#[derive(Clone, Copy)]
pub struct Copying {
    pub to: Rows,
    pub from: Rows,
    /// In bytes.
    pub width: u64,
    pub height: u64,
    pub direction: i32,
}

enum End {
    Device { start: u64, buffer: Buffer },
    Mirror { start: u64, file: Arc<File> },
    Pageable(Remote),
}

impl Rows {
    pub fn new(address: u64, pitch: u64, argument: usize) -> Self {
        Self { address, pitch, argument }
    }

    fn extent(self, width: u64, height: u64) -> Span {
        Span { address: self.address, bytes: self.pitch.saturating_mul(height - 1).saturating_add(width) }
    }

    fn row(self, row: u64) -> u64 {
        self.address.saturating_add(row.saturating_mul(self.pitch))
    }

    fn spans(self, width: u64, height: u64) -> Vec<Span> {
        (0..height).map(|row| Span { address: self.row(row), bytes: width }).collect()
    }
}

fn unreachable_memory() -> Error {
    Error::new(ErrorKind::Index, "the host memory is not mapped")
}

impl End {
    fn allocation(&self) -> Option<u64> {
        match self {
            Self::Device { start, .. } | Self::Mirror { start, .. } => Some(*start),
            Self::Pageable(_) => None,
        }
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        let is_read = match self {
            Self::Mirror { start, file } => file.read_exact_at(into, address - start).is_ok(),
            Self::Pageable(memory) => memory.read(address, into),
            Self::Device { .. } => false,
        };
        is_read.then_some(()).ok_or_else(unreachable_memory)
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        let write = |(index, piece): (usize, &[u8])| {
            let address = address + (index * PIECE) as u64;
            match self {
                Self::Mirror { start, file } => file.write_all_at(piece, address - start).is_ok(),
                Self::Pageable(memory) => memory.write(address, piece),
                Self::Device { .. } => false,
            }
        };
        let is_written =
            if data.len() <= PIECE { write((0, data)) } else { data.par_chunks(PIECE).enumerate().all(write) };
        is_written.then_some(()).ok_or_else(unreachable_memory)
    }
}

pub fn copy(server: &mut Server, to: u64, from: u64, bytes: u64, direction: i32, stream: Option<u64>) -> Answer {
    let (to, from) = (Rows::new(to, bytes, 0), Rows::new(from, bytes, 1));
    copy_rows(server, Copying { to, from, width: bytes, height: 1, direction }, stream)
}

/// `symbol` is the variable's address on the host, and an offset into it.
pub fn copy_to_symbol(
    server: &mut Server,
    symbol: (u64, u64),
    from: u64,
    bytes: u64,
    direction: i32,
    stream: Option<u64>,
) -> Answer {
    let to = symbol_end(server, symbol, 0, direction, HOST_TO_DEVICE)?;
    copy(server, to, from, bytes, direction, stream)
}

pub fn copy_from_symbol(
    server: &mut Server,
    to: u64,
    symbol: (u64, u64),
    bytes: u64,
    direction: i32,
    stream: Option<u64>,
) -> Answer {
    let from = symbol_end(server, symbol, 1, direction, DEVICE_TO_HOST)?;
    copy(server, to, from, bytes, direction, stream)
}

fn symbol_end(
    server: &mut Server,
    (shadow, offset): (u64, u64),
    argument: usize,
    direction: i32,
    usual: i32,
) -> Answer<u64> {
    let variable = kernels::variable(server, shadow, argument)?;
    if ![usual, DEVICE_TO_DEVICE, ANY_DIRECTION].contains(&direction) {
        let headline = format!("{} cannot copy in that direction", server.site.function);
        return refuse(Status::BAD_DIRECTION, headline, "leave the last argument out");
    }
    if offset > variable.bytes {
        let headline = format!("the offset is {offset}, but the variable has {}", count(variable.bytes, "byte"));
        return refuse(Status::INVALID_VALUE, headline, "the offset counts bytes");
    }
    Ok(variable.address + offset)
}

pub fn copy_rows(server: &mut Server, mut copying: Copying, stream: Option<u64>) -> Answer {
    let Copying { to, from, width, height, direction } = copying;
    let function = server.site.function;
    if !(0..DIRECTIONS.len() as i32).contains(&direction) {
        return refuse(
            Status::BAD_DIRECTION,
            format!("{function} has no direction {direction}"),
            "use cudaMemcpyDefault",
        );
    }
    if width == 0 || height == 0 {
        return server.check_context();
    }
    if let Some(pitch) = [to.pitch, from.pitch].into_iter().find(|pitch| *pitch < width) {
        return refuse_pitch(server, Status::BAD_PITCH, width, pitch);
    }
    if to.pitch == width && from.pitch == width {
        let bytes = width.saturating_mul(height);
        (copying.width, copying.height, copying.to.pitch, copying.from.pitch) = (bytes, 1, bytes, bytes);
    }
    submit(server, stream.unwrap_or(0), move |server, on| run(server, copying, on, stream.is_some()))
}

fn refuse_pitch(server: &Server, status: Status, width: u64, pitch: u64) -> Answer {
    let headline = format!("{} has rows of {width} bytes, but a pitch of only {pitch}", server.site.function);
    refuse(status, headline, "both count bytes, and a pitch is the distance between rows")
}

fn run(server: &mut Server, mut copying: Copying, stream: u64, is_asynchronous: bool) -> Answer {
    check_direction(server, &copying)?;
    let Copying { to, from, width, height, .. } = copying;
    let (target, room) = find(server, to, to.extent(width, height), "to")?;
    let (source, supply) = find(server, from, from.extent(width, height), "from")?;
    // Of a copy that overruns a host block, the valid part is moved.
    for (rows, valid) in [(to, room), (from, supply)] {
        copying.width = copying.width.min(valid);
        copying.height = copying.height.min((valid - copying.width) / rows.pitch + 1);
    }
    let Copying { width, height, .. } = copying;
    let waits = match (&target, &source) {
        (End::Device { .. }, End::Device { .. }) => false,
        (End::Pageable(_), _) => true,
        _ => !is_asynchronous,
    };
    let mut access = Access { what: server.site.function.into(), ..Access::default() };
    for (end, rows, is_written) in [(&target, to, true), (&source, from, false)] {
        note_end(server, end, rows.extent(width, height), is_written, !waits, &mut access)?;
        if end.allocation().is_some() {
            *if is_written { &mut access.writes } else { &mut access.reads } = rows.spans(width, height);
        }
    }
    if server.profile.is_wanted && server.has_launched {
        waits::settle(server)?;
    }
    let started = Instant::now();
    for row in 0..height {
        let moved = move_bytes(server, (&target, to.row(row)), (&source, from.row(row)), width);
        if moved.as_ref().is_err_and(|error| *error == unreachable_memory()) {
            return Err(not_mapped(server, if target.allocation().is_none() { to } else { from }, width));
        }
        moved?;
    }
    let sides = [&source, &target].map(|end| usize::from(matches!(end, End::Device { .. })));
    let direction = ["host to host", "host to device", "device to host", "device to device"][2 * sides[0] + sides[1]];
    server.profile.add_copy(direction, width * height, started.elapsed());
    if sides == [1, 0] {
        // The download has waited, and what it found unwritten is this call's.
        waits::settle(server)?;
    }
    finish_work(server, stream, access, waits)
}

fn finish_work(server: &mut Server, stream: u64, mut access: Access, waits: bool) -> Answer {
    if server.order.has_several_streams() || !access.mirrors.is_empty() && !waits {
        access.line = server.line();
        waits::add_work(server, stream, access);
    }
    if waits { waits::synchronize(server, &server.order.clock(stream)) } else { Ok(()) }
}

/// Keeps the books of one end of a transfer. One that `outlasts` its call must not be touched until a wait.
fn note_end(
    server: &mut Server,
    end: &End,
    span: Span,
    is_written: bool,
    outlasts: bool,
    access: &mut Access,
) -> Answer {
    match *end {
        End::Device { start, .. } => {
            let allocation = server.allocations.get(start);
            // Only a part of an allocation can be too short, and only then is the line worth finding.
            let line =
                (2 * span.bytes <= allocation.span.bytes && span.address == start).then(|| server.line()).flatten();
            let history = &mut server.allocations.get(start).history;
            let (times, last) = if is_written { &mut history.writes } else { &mut history.reads };
            (*times, *last) = (times.saturating_add(1), Some(Transfer { function: server.site.function, span, line }));
        }
        End::Mirror { start, .. } => {
            if is_written {
                mirrors::note_host_write(server, start);
            }
            if outlasts {
                let protection = if is_written { Protection::NoAccess } else { Protection::ReadOnly };
                mirrors::protect_part(server, start, span, protection)?;
                access.mirrors.push(start);
            }
        }
        End::Pageable(_) => {}
    }
    Ok(())
}

fn move_bytes(server: &mut Server, (target, to): (&End, u64), (source, from): (&End, u64), bytes: u64) -> Result<()> {
    let runtime = server.runtime().clone();
    match (target, source) {
        (End::Device { buffer, .. }, End::Device { buffer: origin, .. }) => {
            let (to_offset, from_offset) = (to - buffer.address(), from - origin.address());
            if to.abs_diff(from) >= bytes {
                return runtime.copy(buffer, to_offset, origin, from_offset, bytes);
            }
            let between = runtime.allocate(bytes)?;
            runtime.copy(&between, 0, origin, from_offset, bytes)?;
            runtime.copy(buffer, to_offset, &between, 0, bytes)
        }
        (End::Device { buffer, .. }, _) if bytes <= LARGEST_TABLE => {
            let mut data = vec![0; bytes as usize];
            source.read(from, &mut data)?;
            expose_pointers(server, &data);
            runtime.upload(buffer, to - buffer.address(), &data)
        }
        (End::Device { buffer, .. }, _) => {
            runtime.upload_with(buffer, to - buffer.address(), bytes, &|at, piece| source.read(from + at, piece))
        }
        (_, End::Device { buffer, .. }) => {
            runtime.download_with(buffer, from - buffer.address(), bytes, &mut |at, chunk| target.write(to + at, chunk))
        }
        _ => (0..bytes).step_by(PIECE).try_for_each(|at| {
            let mut piece = vec![0; PIECE.min((bytes - at) as usize)];
            source.read(from + at, &mut piece).and_then(|()| target.write(to + at, &piece))
        }),
    }
}

/// Kernels can reach the pinned memory whose address goes to the device in `data`.
pub fn expose_pointers(server: &mut Server, data: &[u8]) {
    if server.allocations.mirrored().is_empty() {
        return;
    }
    for word in data.as_chunks().0 {
        server.allocations.expose(u64::from_le_bytes(*word));
    }
}

/// CUDA goes by the pointers, and refuses only a side that is said to be the device's and that it does not know.
fn check_direction(server: &mut Server, &Copying { to, from, direction, .. }: &Copying) -> Answer {
    let is_known = |server: &Server, rows: Rows| {
        server.allocations.at(rows.address).is_some() || server.is_registered(rows.address)
    };
    let sides = [(to, from, HOST_TO_DEVICE, "destination"), (from, to, DEVICE_TO_HOST, "source")];
    let is_wrong = |(rows, _, needs, _): &(Rows, Rows, i32, &str)| {
        [*needs, DEVICE_TO_DEVICE].contains(&direction) && rows.address != 0 && !is_known(server, *rows)
    };
    let Some((rows, other, needs, side)) = sides.into_iter().find(is_wrong) else { return Ok(()) };
    let (function, name) = (server.site.function, server.argument(rows.argument, "it"));
    let remedy = match server.symbols.get(&rows.address) {
        Some(_) => "it is a __device__ or __constant__ variable: use cudaMemcpyToSymbol or cudaMemcpyFromSymbol".into(),
        None if name.starts_with('&') && !name.contains('[') && !is_known(server, other) => {
            "pass the pointer itself, without the &".into()
        }
        None if is_known(server, other) => {
            format!(
                "the destination comes first: swap the pointers, or use cudaMemcpy{}",
                DIRECTIONS[3 - needs as usize]
            )
        }
        None => "neither pointer is from cudaMalloc".into(),
    };
    let direction = DIRECTIONS[direction as usize];
    let headline =
        format!("{function} with cudaMemcpy{direction} needs device memory as its {side}, but {name} is not");
    refuse(Status::INVALID_VALUE, headline, &remedy)
}

/// The memory at `span`, and how many bytes of the span are valid. `way` is "to" or "from".
fn find(server: &mut Server, rows: Rows, span: Span, way: &str) -> Answer<(End, u64)> {
    let function = server.site.function;
    let Some(found) = server.allocations.at(span.address) else {
        if span.address == 0 {
            let headline = format!("{function} got a null pointer as {}", server.argument(rows.argument, "one side"));
            return refuse(Status::INVALID_VALUE, headline, "allocate it first, and check that this succeeded");
        }
        return Ok((End::Pageable(server.guest.memory), check_host_block(server, rows, span, way)?));
    };
    let (name, start) = (&found.name, found.span.address);
    let deed = format!("{function} of {} {way} {name}", count(span.bytes, "byte"));
    if found.freed.is_some() {
        let error = Error::new(ErrorKind::Freed, format!("{deed}, which has been freed")).note(server.origin_of(found));
        return Err(Failure::Refused(Status::INVALID_VALUE, error.note("free it only after its last use")));
    }
    if span.bytes > found.span.end() - span.address {
        let error = overrun(&deed, span, found.span).first_note(server.origin_of(found));
        return Err(Failure::Refused(Status::INVALID_VALUE, error));
    }
    let end = match found.kind {
        Kind::Device | Kind::Symbol => End::Device { start, buffer: found.buffer.clone() },
        Kind::Pinned | Kind::Managed => End::Mirror { start, file: mirrors::to_host(server, start)? },
    };
    Ok((end, span.bytes))
}

fn overrun(deed: &str, span: Span, block: Span) -> Error {
    let (offset, size) = (span.address - block.address, count(block.bytes, "byte"));
    let start = if offset == 0 { String::new() } else { format!(", from byte {offset} on") };
    let factor =
        span.bytes.checked_div(block.bytes).filter(|it| [2, 4, 8].contains(it) && it * block.bytes == span.bytes);
    let remedy = match factor {
        Some(factor) if offset == 0 => {
            format!("that is {factor} times as much: is a sizeof missing in one, or of another type?")
        }
        _ => format!("at most {} fit", count(block.end() - span.address, "byte")),
    };
    Error::new(ErrorKind::OutOfBounds, format!("{deed} goes past its end: it has {size}{start}")).note(remedy)
}

/// Reports an overrun of a heap block or a variable, and returns how many bytes of `span` are valid.
fn check_host_block(server: &mut Server, rows: Rows, span: Span, way: &str) -> Answer<u64> {
    let (site, guest) = (&mut server.site, &mut server.guest);
    let (block, variable) = match site.static_variable(guest, span.address)? {
        None => match guest.ask(&Order::FindBlock(span.address))?[..] {
            [address, bytes] => (Some(Span { address, bytes }), None),
            [_] => (None, site.stack_variable(guest, span.address)?),
            _ => (None, None),
        },
        variable => (None, variable),
    };
    let block = block.or(variable.as_ref().map(|it| Span { address: it.start, bytes: it.bytes }));
    let Some(block) = block.filter(|block| span.bytes > block.end() - span.address) else { return Ok(span.bytes) };
    let spelt = server.argument(rows.argument, "a host block");
    let is_pointer_itself = spelt.contains('&') && block.bytes == 8;
    let name = variable.map_or(spelt, |variable| variable.name);
    let mut error =
        overrun(&format!("{} of {} {way} {name}", server.site.function, count(span.bytes, "byte")), span, block);
    if is_pointer_itself {
        error = Error::new(error.kind, error.headline.clone())
            .note(format!("if {name} is a pointer, pass it without the &"));
    }
    // What earlier launches did wrong comes first.
    waits::settle(server)?;
    server.report(error);
    Ok(block.end() - span.address)
}

fn not_mapped(server: &mut Server, rows: Rows, bytes: u64) -> Failure {
    let (function, name) = (server.site.function, server.argument(rows.argument, "its host pointer"));
    let error =
        Error::new(ErrorKind::OutOfBounds, format!("{function} cannot reach {} at {name}", count(bytes, "byte")));
    Failure::Refused(Status::INVALID_VALUE, error.note("is the pointer set, and the block that large?"))
}

/// `at` has the address, the pitch, the width in bytes and the height.
pub fn fill(server: &mut Server, [address, pitch, width, height]: [u64; 4], value: i32, stream: Option<u64>) -> Answer {
    if width == 0 || height == 0 {
        return server.check_context();
    }
    if pitch < width && height > 1 {
        return refuse_pitch(server, Status::INVALID_VALUE, width, pitch);
    }
    let (width, height) = if pitch == width { (width.saturating_mul(height), 1) } else { (width, height) };
    let rows = Rows::new(address, pitch.max(width), 0);
    submit(server, stream.unwrap_or(0), move |server, on| {
        if server.allocations.at(address).is_none() {
            let (function, name) = (server.site.function, server.argument(0, "it"));
            let headline = format!("{function} needs device memory, but {name} is not");
            return refuse(Status::INVALID_VALUE, headline, "pass a pointer from cudaMalloc; memset fills host memory");
        }
        let (end, _) = find(server, rows, rows.extent(width, height), "to")?;
        let waits = stream.is_none() && matches!(end, End::Mirror { .. });
        let mut access =
            Access { what: server.site.function.into(), writes: rows.spans(width, height), ..Access::default() };
        note_end(server, &end, rows.extent(width, height), true, !waits, &mut access)?;
        for span in &access.writes {
            match &end {
                End::Device { buffer, .. } => server.runtime().fill(
                    buffer,
                    span.address - buffer.address(),
                    span.bytes,
                    value as u8 as u32,
                    1,
                    false,
                )?,
                _ => (0..span.bytes).step_by(PIECE).try_for_each(|at| {
                    end.write(span.address + at, &vec![value as u8; PIECE.min((span.bytes - at) as usize)])
                })?,
            }
        }
        finish_work(server, on, access, waits)
    })
}

/// Has `transfer` move each slice of `extent`, as one task. `rows` are those of a slice at each end.
fn for_each_slice(
    server: &mut Server,
    extent @ [.., depth]: [u64; 3],
    rows: &[u64],
    stream: Option<u64>,
    transfer: impl Fn(&mut Server, u64, Option<u64>) -> Answer + 'static,
) -> Answer {
    if extent.contains(&0) {
        return server.check_context();
    }
    if depth > 1 && rows.contains(&0) {
        let headline = format!("{} has {depth} slices, but a pitched pointer whose ysize is 0", server.site.function);
        return refuse(Status::INVALID_VALUE, headline, "ysize is the number of rows in a slice");
    }
    submit(server, stream.unwrap_or(0), move |server, on| {
        (0..depth).try_for_each(|z| {
            server.runtime().environment().interrupt.check()?;
            transfer(server, z, stream.map(|_| on))
        })
    })
}

/// `pitched` is a `cudaPitchedPtr`.
pub fn fill_3d(server: &mut Server, pitched: [u64; 4], value: i32, extent: [u64; 3], stream: Option<u64>) -> Answer {
    let ([address, pitch, _, rows], [width, height, _]) = (pitched, extent);
    for_each_slice(server, extent, &[rows], stream, move |server, z, stream| {
        let slice = Rows::new(address, pitch.max(width), 0).row(z.saturating_mul(rows));
        fill(server, [slice, pitch, width, height], value, stream)
    })
}

/// `parameters` points to a `cudaMemcpy3DParms` between pitched pointers.
pub fn copy_3d(server: &mut Server, parameters: u64, stream: Option<u64>) -> Answer {
    let words: [u64; 20] = server.get(parameters)?;
    let [width, height, depth, direction] = [words[16], words[17], words[18], words[19]];
    if words[0] != 0 || words[8] != 0 {
        return unsupported("cudaMemcpy3D cannot copy a CUDA array here".into(), "use cudaMemcpy2DToArray");
    }
    let slice = |side: &[u64], depth: u64| {
        let [x, y, z, address, pitch, rows] = [1, 2, 3, 4, 5, 7].map(|index| Saturating(side[index]));
        Rows::new((address + ((z + Saturating(depth)) * rows + y) * pitch + x).0, pitch.0, usize::MAX)
    };
    for_each_slice(server, [width, height, depth], &[words[7], words[15]], stream, move |server, z, stream| {
        let (from, to) = (slice(&words[..8], z), slice(&words[8..], z));
        copy_rows(server, Copying { to, from, width, height, direction: direction as i32 }, stream)
    })
}
