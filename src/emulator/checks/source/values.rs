//! Tests the values that an inspection is given: subscripts, divisors, shifts and sums.

use crate::base::{Access, AccessKind, ErrorKind, Fault, Owner, Space, Witness};
use crate::emulator::lanes::{Lanes, Row, Threads, WARP, each, first, join, lanes_where};
use crate::emulator::memory::addresses::space_of;
use crate::emulator::run::{Scene, SharedPointer};
use crate::ptx::unoptimised::{Length, Subscript};

/// So many pointers into dynamic shared memory are remembered of one launch.
const MOST_POINTERS: usize = 256;

/// The low or the high word of an input of the running inspection.
#[inline(always)]
fn word(scene: &Scene, input: usize, half: usize, warp: usize) -> Row {
    scene.row(scene.instruction().sources[2 * input + half], warp)
}

fn int(scene: &Scene, input: usize, thread: usize) -> i32 {
    word(scene, input, 0, thread / WARP)[thread % WARP] as i32
}

fn address(scene: &Scene, input: usize, thread: usize) -> u64 {
    let [low, high] = [0, 1].map(|half| word(scene, input, half, thread / WARP)[thread % WARP]);
    join(low, high)
}

/// The first of `threads` that is among the lanes which `select` gives for its warp.
#[inline(always)]
fn first_where(threads: &Threads, select: impl Fn(usize) -> Lanes) -> Option<usize> {
    threads
        .parts()
        .find_map(|(warp, lanes)| Some(lanes & select(warp)).filter(|it| *it != 0).map(|it| warp * WARP + first(it)))
}

/// As [`first_where`], but for warps that hold undefined values, which may be computed with and then dropped.
fn first_defined_where(scene: &Scene, threads: &Threads, select: impl Fn(usize) -> Lanes) -> Option<usize> {
    first_where(threads, |warp| if scene.block.traced >> warp & 1 == 0 { select(warp) } else { 0 })
}

#[inline(always)]
pub fn division(scene: &mut Scene, threads: &Threads) {
    let zeros =
        |warp| word(scene, 0, 0, warp).select(|low| low == 0) & word(scene, 0, 1, warp).select(|high| high == 0);
    if let Some(thread) = first_where(threads, zeros).filter(|_| !scene.findings.threads_ended) {
        scene.report(ErrorKind::DivisionByZero, thread, |_, fault| fault);
    }
}

pub fn shift(scene: &mut Scene, bits: u32, threads: &Threads) {
    let too_far = |warp| word(scene, 0, 0, warp).select(|distance| distance >= bits);
    if let Some(thread) = first_defined_where(scene, threads, too_far) {
        let detail = format!("shifts a value of {bits} bits by {}, which is undefined", int(scene, 0, thread));
        scene.warn(ErrorKind::Undefined, thread, |_, fault| Fault { detail, ..fault });
    }
}

pub fn overflow(scene: &mut Scene, operator: char, threads: &Threads) {
    let exact = |a: i32, b: i32| match operator {
        '+' => i64::from(a) + i64::from(b),
        '-' => i64::from(a) - i64::from(b),
        _ => i64::from(a) * i64::from(b),
    };
    let overflows = |warp| {
        let [a, b] = [0, 1].map(|input| word(scene, input, 0, warp));
        lanes_where(|lane| i32::try_from(exact(a[lane] as i32, b[lane] as i32)).is_err())
    };
    if let Some(thread) = first_defined_where(scene, threads, overflows) {
        let [a, b] = [0, 1].map(|input| int(scene, input, thread));
        let detail =
            format!("overflows an int in an index: {a} {operator} {b} is {}, which needs a long long", exact(a, b));
        scene.warn(ErrorKind::Undefined, thread, |_, fault| Fault { detail, ..fault });
    }
}

/// How many items a thread's subscript may count, if that is known.
fn length_for(scene: &Scene, subscripts: &[Subscript], which: usize, thread: usize) -> Option<u32> {
    match subscripts[which].length {
        Length::Unchecked => None,
        Length::Declared(length) => Some(length),
        Length::OfRow { item_bytes } => {
            let row = address(scene, subscripts.len(), thread);
            let matrix = scene.launch.regions.iter().find(|it| it.row_bytes > 0 && it.span.contains(row))?;
            (row - matrix.span.address)
                .is_multiple_of(matrix.row_bytes.into())
                .then(|| matrix.row_bytes / item_bytes.max(1))
        }
    }
}

pub fn subscripts(scene: &mut Scene, action: Option<AccessKind>, subscripts: &[Subscript], threads: &Threads) {
    let has_rows = scene.launch.regions.iter().any(|region| region.row_bytes > 0);
    for (which, subscript) in subscripts.iter().enumerate() {
        let outside = |warp: usize| {
            let indices = word(scene, which, 0, warp);
            let is_outside =
                |lane| length_for(scene, subscripts, which, warp * WARP + lane).is_some_and(|it| indices[lane] >= it);
            match subscript.length {
                Length::Declared(length) => indices.select(|index| index >= length),
                Length::OfRow { .. } if has_rows => lanes_where(is_outside),
                _ => 0,
            }
        };
        let Some(thread) = first_where(threads, outside) else { continue };
        return scene.report(ErrorKind::OutOfBounds, thread, |scene, fault| {
            let outer = subscripts[..which]
                .iter()
                .enumerate()
                .map(|(at, it)| format!("{}[{}]", it.prefix, int(scene, at, thread)));
            let name = outer.collect::<String>() + subscript.prefix.as_str();
            let owner = Owner::Part { name, length: length_for(scene, subscripts, which, thread).unwrap_or(0).into() };
            let space = if matches!(subscript.length, Length::OfRow { .. }) { Space::Global } else { Space::Generic };
            let access = Access { owner, offset: int(scene, which, thread).into(), ..Access::at(space, 0, 1) };
            Fault { access: Some(access), witness: fault.witness.clone().map(|it| Witness { action, ..it }), ..fault }
        });
    }
}

/// Notes which dynamic shared memory a line reaches through a pointer, so that its faults can go by that name.
pub fn pointer(scene: &mut Scene, name: &str, item_bytes: u32, action: AccessKind, threads: &Threads) {
    let (pointer, dynamic) = (address(scene, 0, threads.first()), i64::from(scene.kernel.dynamic_shared));
    let start = i64::from(pointer as u32) - dynamic;
    let is_shared = space_of((pointer >> 32) as u32) == Space::Shared && start >= 0;
    let differs = |warp| word(scene, 0, 0, warp).select(|low| low != pointer as u32);
    let Some(line) = scene.instruction().line.as_ref().filter(|_| is_shared && first_where(threads, differs).is_none())
    else {
        return;
    };
    let offset = i64::from(int(scene, 2, threads.first())) - dynamic;
    let (mut lowest, mut highest) = (i32::MAX, i32::MIN);
    for (warp, lanes) in threads.parts() {
        let bases = word(scene, 1, 0, warp);
        for base in each(lanes).map(|lane| bases[lane] as i32) {
            (lowest, highest) = (lowest.min(base), highest.max(base));
        }
    }
    let reached = i64::from(lowest) + offset..i64::from(highest) + offset + i64::from(item_bytes);
    let known = &mut scene.findings.rehearsed.pointers;
    let has_room = known.len() < MOST_POINTERS;
    match known.iter_mut().find(|it| (it.line, it.action, it.start) == (line.line, action, start) && it.name == name) {
        Some(it) => it.reached = it.reached.start.min(reached.start)..it.reached.end.max(reached.end),
        None if has_room => {
            known.push(SharedPointer { name: name.into(), item_bytes, start, line: line.line, action, reached })
        }
        None => {}
    }
}
