//! What the emulator needs of its host that safe Rust does not offer.
#![allow(unsafe_code)]

use super::arithmetic::Pass;
use super::lanes::Row;
use crate::device::HostMemory;
use bytemuck::Pod;
use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicU8;

/// Evaluates `$body` in a function that may use the widest vector instructions of this CPU, with `$argument` at hand.
macro_rules! with_widest_vectors {
    (<$($generic:ident),*>($argument:ident: $given:ty) -> $result:ty => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,fma,bmi1,bmi2,lzcnt,popcnt")]
            fn with_avx512<$($generic),*>($argument: $given) -> $result {
                $body
            }

            #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
            fn with_avx2<$($generic),*>($argument: $given) -> $result {
                $body
            }

            #[inline(never)]
            fn with_sse2<$($generic),*>($argument: $given) -> $result {
                $body
            }

            match *VECTOR_BITS {
                // A debug build makes no vector loops, so a third copy would only take time to compile.
                // SAFETY: the CPU has been seen to have these features.
                512 if const { !cfg!(debug_assertions) } => unsafe { with_avx512($argument) },
                // SAFETY: as above.
                256.. => unsafe { with_avx2($argument) },
                _ => with_sse2($argument),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        $body
    }};
}

/// Runs `work` with the widest vector instructions that this CPU has.
///
/// Only what is inlined into `work` gains from them, which is why the loops over lanes are `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    with_widest_vectors!(<T>(work: impl FnOnce() -> T) -> T => work())
}

pub type RowWork = Box<dyn Fn(&mut [Row], &Pass) + Send + Sync>;

/// As [`vectorized`], for work that runs many times: the choice is made once.
pub fn vectorize(work: impl Fn(&mut [Row], &Pass) + Send + Sync + 'static) -> RowWork {
    with_widest_vectors!(
        <>(work: impl Fn(&mut [Row], &Pass) + Send + Sync + 'static) -> RowWork =>
        Box::new(move |rows: &mut [Row], pass: &Pass| work(rows, pass))
    )
}

/// The width of the vectors to use. The variable can lower it, so that one machine tests them all.
#[cfg(target_arch = "x86_64")]
static VECTOR_BITS: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let most = std::env::var("RHAI_CUDA_EMULATOR_VECTOR_BITS").ok().and_then(|text| text.parse().ok()).unwrap_or(512);
    match most {
        _ if most < 256 || !has!("avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt") => 128,
        512.. if has!("avx512f", "avx512bw", "avx512dq", "avx512vl") => 512,
        _ => 256,
    }
});

/// For each lane, the word of `row` in the lane that `sources` names.
#[inline(always)]
pub fn permute(row: &Row, sources: &Row) -> Row {
    #[cfg(target_arch = "x86_64")]
    if *VECTOR_BITS == 512 {
        use std::arch::x86_64::{__m512i, _mm512_permutex2var_epi32 as pick};
        use std::mem::transmute;
        // SAFETY: the CPU has been seen to have AVX-512, and any bits are valid in both types.
        return unsafe {
            let [[low, high], [first, second]] = transmute::<[Row; 2], [[__m512i; 2]; 2]>([*row, *sources]);
            transmute::<[__m512i; 2], Row>([pick(low, first, high), pick(low, second, high)])
        };
    }
    Row::from_fn(|lane| row[sources[lane] as usize % row.len()])
}

/// The highest bit of each byte.
#[inline(always)]
pub fn high_bits(bytes: [u8; 32]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
        let [low, high]: [__m128i; 2] = bytemuck::cast(bytes);
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe { _mm_movemask_epi8(low) as u32 | (_mm_movemask_epi8(high) as u32) << 16 }
    }
    #[cfg(not(target_arch = "x86_64"))]
    bytes.iter().enumerate().fold(0, |bits, (index, byte)| bits | u32::from(byte >> 7) << index)
}

/// Memory that other threads and processes may use too, so no reference to its contents is ever made.
///
/// Its copies are not atomic. The host leaves memory to the steps that name it, as it must for a GPU. Blocks on different
/// threads reach the same bytes only if they share data, and all that they did is then undone.
#[derive(Clone, Copy, Default)]
pub struct Bytes<'a>(&'a [AtomicU8]);

/// Zeros, which take up room only where they are touched.
pub fn zeroed(bytes: usize) -> Box<[AtomicU8]> {
    // SAFETY: any bits are a valid atomic.
    unsafe { Box::new_zeroed_slice(bytes).assume_init() }
}

impl<'a> Bytes<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [AtomicU8]) -> Self {
        Self(bytes)
    }

    #[inline(always)]
    pub fn of_slice(bytes: &'a mut [u8]) -> Self {
        // SAFETY: an atomic byte has a byte's layout, and the borrow is exclusive.
        Self(unsafe { std::slice::from_raw_parts(bytes.as_mut_ptr().cast(), bytes.len()) })
    }

    #[inline(always)]
    pub fn of_mapping(memory: &'a HostMemory) -> Self {
        // SAFETY: the mapping lives as long as the borrow, and any bits are valid atomics.
        Self(unsafe { std::slice::from_raw_parts(memory.as_ptr().cast(), memory.bytes()) })
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn part(self, at: usize, bytes: usize) -> Self {
        Self(&self.0[at..][..bytes])
    }

    #[inline(always)]
    pub fn atomic(self, at: usize) -> &'a AtomicU8 {
        &self.0[at]
    }

    #[inline(always)]
    fn start(self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    #[inline(always)]
    pub fn read<T: Pod>(self, at: usize) -> T {
        // SAFETY: `part` checks the bounds, and any bits are a valid `T`.
        unsafe { self.part(at, size_of::<T>()).start().cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub fn write<T: Pod>(self, at: usize, value: T) {
        // SAFETY: `part` checks the bounds, and atomics may be written through a shared reference.
        unsafe { self.part(at, size_of::<T>()).start().cast::<T>().write_unaligned(value) }
    }

    /// A function that reads with no branch, for vector loops. Past the end it gives the last element.
    #[inline(always)]
    pub fn gatherer<T: Pod>(self) -> impl Fn(u32) -> T {
        let last = self.len().checked_sub(size_of::<T>()).expect("a request covers an element").min(u32::MAX as usize);
        // SAFETY: an element fits at `last` and at every place before it.
        move |at| unsafe { self.start().add(at.min(last as u32) as usize).cast::<T>().read_unaligned() }
    }

    /// Fills all of it with the first bytes of `from`.
    #[inline(always)]
    pub fn copy_from(self, from: Bytes) {
        // SAFETY: both have that many bytes, and atomics may be written through a shared reference.
        unsafe { self.start().copy_from(from.part(0, self.len()).start(), self.len()) }
    }

    #[inline(always)]
    pub fn copy_from_slice(self, from: &[u8]) {
        // SAFETY: as in `copy_from`.
        unsafe { self.start().copy_from(from[..self.len()].as_ptr(), self.len()) }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut copy = Vec::<u8>::with_capacity(self.len());
        // SAFETY: the vector has room for the bytes, which are all set before its length is.
        unsafe {
            copy.as_mut_ptr().copy_from(self.start(), self.len());
            copy.set_len(self.len());
        }
        copy
    }

    /// Asks the CPU to fetch a place into its cache. Past the end that does nothing.
    #[inline(always)]
    pub fn prefetch(self, at: usize) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has this instruction, which reads nothing and never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(self.start().wrapping_add(at).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = at;
    }

    #[inline(always)]
    pub fn fill(self, byte: u8) {
        // SAFETY: as in `copy_from`.
        unsafe { self.start().write_bytes(byte, self.len()) }
    }
}

/// The argument of one `printf` conversion.
pub enum CArgument<'a> {
    Int(c_int),
    Long(i64),
    Double(f64),
    Text(&'a CStr),
}

/// Formats one conversion as the C library does. `None` if `letter` does not take that kind of argument.
///
/// A negative `precision` stands for none, and `flags` other than C's are left out.
pub fn c_format(flags: &[u8], width: c_int, precision: c_int, letter: u8, argument: CArgument) -> Option<Vec<u8>> {
    let (length, letters): (&[u8], &[u8]) = match argument {
        CArgument::Int(_) => (b"", b"cdiouxX"),
        CArgument::Long(_) if letter == b'p' => (b"", b"p"),
        CArgument::Long(_) => (b"ll", b"diouxX"),
        CArgument::Double(_) => (b"", b"aAeEfFgG"),
        CArgument::Text(_) => (b"", b"s"),
    };
    if !letters.contains(&letter) {
        return None;
    }
    let flags: Vec<u8> = flags.iter().copied().filter(|flag| b"-+ #0".contains(flag)).collect();
    let format = [b"%", &flags[..], b"*.*", length, &[letter, 0]].concat();
    let print = |buffer: &mut [u8]| {
        let (to, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr().cast());
        // SAFETY: the format ends in a zero and holds one conversion, which takes a width, a precision and an argument
        // of the kind passed. `%p` prints its pointer without following it. At most `room` bytes are written.
        unsafe {
            match argument {
                CArgument::Int(value) => libc::snprintf(to, room, format, width, precision, value),
                CArgument::Long(value) => libc::snprintf(to, room, format, width, precision, value),
                CArgument::Double(value) => libc::snprintf(to, room, format, width, precision, value),
                CArgument::Text(text) => libc::snprintf(to, room, format, width, precision, text.as_ptr()),
            }
        }
    };
    let mut text = vec![0; usize::try_from(print(&mut [])).ok()? + 1];
    print(&mut text);
    text.pop();
    Some(text)
}
