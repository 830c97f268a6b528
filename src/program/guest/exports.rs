//! Gives the dynamic linker our functions under CUDA's names.
//!
//! They are not exported from the executable, where they would take the place of the real runtime's in a host program
//! that links it. Instead they are the absolute symbols of a shared object with no code, made in memory.

use super::Export;
use std::fs::File;
use std::io::{self, Write};

const HEADER_BYTES: usize = 64;
const SEGMENT_BYTES: usize = 56;
const SYMBOL_BYTES: usize = 24;
const DYNAMIC_BYTES: usize = 6 * 16;

const MACHINE: u16 = if cfg!(target_arch = "aarch64") { libc::EM_AARCH64 } else { libc::EM_X86_64 };
const GLOBAL_FUNCTION: u64 = 0x12;
const ABSOLUTE_SECTION: u64 = 0xFFF1;

pub fn shared_object(exports: &[Export]) -> io::Result<File> {
    let (mut names, mut symbols) = (vec![0u8], vec![0u64; 3]);
    for (name, address) in exports {
        symbols.extend([names.len() as u64 | GLOBAL_FUNCTION << 32 | ABSOLUTE_SECTION << 48, *address as u64, 0]);
        names.extend(name.bytes().chain([0]));
    }
    // A hash table of one bucket, whose chain runs from the last symbol down to none.
    let count = exports.len() as u32;
    let hash: Vec<u32> = [1, count + 1, count, 0].into_iter().chain(0..count).collect();

    let dynamic_at = (HEADER_BYTES + 3 * SEGMENT_BYTES) as u64;
    let symbols_at = dynamic_at + DYNAMIC_BYTES as u64;
    let hash_at = symbols_at + 8 * symbols.len() as u64;
    let names_at = hash_at + 4 * hash.len() as u64;
    let end = names_at + names.len() as u64;

    let read_write = u64::from(libc::PF_R | libc::PF_W) << 32;
    let segment = |kind: u32, at: u64, bytes: u64| [u64::from(kind) | read_write, at, at, at, bytes, bytes, 1 << 16];
    let segments = [
        segment(libc::PT_LOAD, 0, end),
        segment(libc::PT_DYNAMIC, dynamic_at, DYNAMIC_BYTES as u64),
        segment(libc::PT_GNU_STACK, 0, 0),
    ];
    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
    let dynamic = [4, hash_at, 5, names_at, 6, symbols_at, 10, names.len() as u64, 11, SYMBOL_BYTES as u64, 0, 0];

    let parts: [&[u8]; 9] = [
        b"\x7FELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        bytemuck::cast_slice(&[libc::ET_DYN, MACHINE, 1, 0]),
        bytemuck::cast_slice(&[0, HEADER_BYTES as u64, 0]),
        bytemuck::cast_slice(&[0, 0, HEADER_BYTES as u16, SEGMENT_BYTES as u16, 3, 0, 0, 0]),
        bytemuck::cast_slice(&segments),
        bytemuck::cast_slice(&dynamic),
        bytemuck::cast_slice(&symbols),
        bytemuck::cast_slice(&hash),
        &names,
    ];
    let mut file = File::from(rustix::fs::memfd_create("CUDA runtime", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(&parts.concat()).map(|()| file)
}
