//! The one device that a program sees, and its attributes by their `cudaDeviceAttr` numbers.

use super::state::{Answer, Server, refuse};
use crate::device::{DeviceInfo, Limit};
use crate::nvcc::REMOVED_PROPERTIES;
use crate::program::protocol::Status;

/// A Hopper GPU's attributes from number 1 on, which the emulator takes for its own.
#[rustfmt::skip]
const HOPPER: [i32; 126] = [
    1024, 1024, 1024, 64, i32::MAX, 65535, 65535, 49152, 65536, 32, i32::MAX, 65536, 1_980_000, 512, 1, 132, 0, 0, 1, 0,
    131_072, 131_072, 65536, 16384, 16384, 16384, 32768, 32768, 2048, 512, 1, 0, 0, 0, 0, 2_619_000, 5120, 50 << 20,
    2048, 3, 1, 32768, 2048, 1, 32768, 32768, 8192, 8192, 32768, 0, 32, 32768, 32768, 2046, 32768, 131_072, 65536, 16384,
    16384, 16384, 32768, 2048, 32768, 32768, 2048, 32768, 32768, 2046, 1 << 28, 131_072, 65000, 2_097_120, 32768, 32768,
    9, 0, 32768, 1, 1, 1, 233_472, 65536, 1, 0, 0, 0, 2, 0, 1, 1, 1, 0, 0, 0, 1, 1, 232_448, 0, 1, 0, 0, 0, 0, 0, 0, 32, 0,
    30 << 20, 128 << 20, 0, 1024, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 4,
];

const MULTIPROCESSORS: usize = 16;

/// Whatever the GPU could do, kernels here reach no pageable memory, and managed memory always works.
const OURS: [(usize, i32); 5] = [(83, 1), (88, 0), (89, 1), (100, 0), (101, 0)];

/// The fields of `cudaDeviceProp` after its size in memory.
enum Fields {
    Ints(&'static [usize]),
    Sizes(&'static [usize]),
    /// Ints that CUDA 13 dropped.
    Old(&'static [usize]),
}

use Fields::{Ints, Old, Sizes};

#[rustfmt::skip]
const LAYOUT: &[Fields] = &[
    Sizes(&[8]), Ints(&[12, 10]), Sizes(&[11]), Ints(&[1, 2, 3, 4, 5, 6, 7]), Old(&[13]), Sizes(&[9]), Ints(&[75, 76]),
    Sizes(&[14, 51]), Old(&[15]), Ints(&[16]), Old(&[17]), Ints(&[18, 19]), Old(&[20]), Ints(&[21, 77]), Old(&[69]),
    Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54]),
    Ints(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), Sizes(&[30]), Ints(&[31, 32, 33, 34, 50, 35, 40, 41]),
    Old(&[36]), Ints(&[37, 38, 108, 39, 78, 79, 80]), Sizes(&[81]), Ints(&[82, 83, 84, 85, 86]), Old(&[87]),
    Ints(&[88, 89, 90, 91, 95]), Old(&[96]), Sizes(&[97]), Ints(&[100, 101, 106, 109]), Sizes(&[111]),
    Ints(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
];

/// Stack, `printf` buffer, heap, sync depth, pending launches, L2 fetch size and persisting L2.
const USUAL_LIMITS: [u64; 7] = [1024, 8_650_752, 8 << 20, 0, 2048, 64, 0];

pub fn check_device(server: &Server, device: i32) -> Answer {
    if device == 0 {
        return Ok(());
    }
    let headline = format!("{} was given device {device}, but a program sees only device 0", server.site.function);
    refuse(Status::BAD_DEVICE, headline, "--device chooses which GPU that is")
}

/// Indexed by number.
fn attributes(server: &mut Server) -> Answer<&[i32]> {
    if server.attributes.is_none() {
        let mut values = server.runtime().attributes()?;
        if values.is_empty() {
            values = [0].into_iter().chain(HOPPER).collect();
            values[MULTIPROCESSORS] = server.runtime().info().sm_count as i32;
        }
        OURS.into_iter().for_each(|(number, value)| values[number] = value);
        server.attributes = Some(values);
    }
    Ok(server.attributes.as_deref().unwrap_or_default())
}

pub fn attribute(server: &mut Server, out: u64, number: u32, device: i32) -> Answer {
    check_device(server, device)?;
    let value = attributes(server)?.get(number as usize).copied().unwrap_or(0);
    server.put(out, value)
}

/// The name, the UUID, the LUID with its mask, and the size of the memory.
fn opening(info: &DeviceInfo) -> Vec<u8> {
    let digits: String = info.uuid.iter().flat_map(|uuid| uuid.chars().skip(4)).filter(|c| *c != '-').collect();
    let mut bytes: Vec<u8> = info.name.bytes().take(255).collect();
    bytes.resize(256, 0);
    bytes.extend(u128::from_str_radix(&digits, 16).unwrap_or(0).to_be_bytes());
    bytes.resize(288, 0);
    bytes.extend(info.total_memory.to_le_bytes());
    bytes
}

/// `out` is a `cudaDeviceProp`.
pub fn properties(server: &mut Server, out: u64, device: i32) -> Answer {
    check_device(server, device)?;
    let (mut bytes, is_old) = (opening(server.runtime().info()), server.built.cuda_major < 13);
    let values = attributes(server)?;
    let value = |number: usize| values.get(number).copied().unwrap_or(0);
    for fields in LAYOUT {
        match fields {
            Old(_) if !is_old => {}
            Ints(numbers) | Old(numbers) => bytes.extend(numbers.iter().flat_map(|it| value(*it).to_le_bytes())),
            Sizes(numbers) => {
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                bytes.extend(numbers.iter().flat_map(|it| i64::from(value(*it)).to_le_bytes()));
            }
        }
    }
    bytes.resize(if is_old { 1032 } else { 976 }, 0);
    if !is_old {
        bytes.extend(REMOVED_PROPERTIES.iter().flat_map(|(_, number)| value(*number as usize).to_le_bytes()));
    }
    server.write(out, &bytes)
}

pub fn runtime_version(server: &mut Server, out: u64) -> Answer {
    server.put(out, 1000 * server.built.cuda_major)
}

pub fn driver_version(server: &mut Server, out: u64) -> Answer {
    let (major, minor) = server.runtime().info().driver_version.unwrap_or((server.built.cuda_major, 0));
    server.put(out, 1000 * major + 10 * minor)
}

pub fn limit(server: &mut Server, out: u64, limit: i32) -> Answer {
    let usual = USUAL_LIMITS.get(limit as usize).copied().unwrap_or(0);
    server.put(out, server.limits.get(&limit).copied().unwrap_or(usual))
}

pub fn set_limit(server: &mut Server, limit: i32, value: u64) -> Answer {
    server.limits.insert(limit, value);
    match limit {
        0 => server.runtime().raise_limit(Limit::Stack, value)?,
        2 => server.runtime().raise_limit(Limit::Heap, value)?,
        _ => {}
    }
    Ok(())
}
