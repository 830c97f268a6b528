//! The emulator's global memory: mappings at device addresses, each with marks for the bytes that nothing wrote.

pub mod addresses;
mod marks;

pub use marks::{Marks, low_bits};

use super::host::{Bytes, zeroed};
use crate::device::{HostMemory, Span};
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

/// What `malloc` can hand out at once unless that is raised: a GPU's default.
const HEAP_BYTES: u64 = 8 << 20;

/// What memory holds before it is written, so that a wrong result never looks right.
pub const GARBAGE: u8 = 0xCD;

enum Storage {
    /// The bytes, then their marks if there is room. Another process can keep both alive.
    Shared(Arc<HostMemory>),
    Private(Box<[AtomicU8]>),
}

pub struct Mapping {
    pub span: Span,
    storage: Storage,
}

/// Part of a mapping.
#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// All bytes of the mapping.
    pub bytes: Bytes<'a>,
    pub marks: Marks<'a>,
    /// Where the part starts in both.
    pub at: usize,
}

#[derive(Default)]
pub struct Memory {
    /// In order of address.
    mappings: Vec<Mapping>,
    /// What the limit on `malloc` has been raised to.
    pub heap_limit: u64,
    heap_used: u64,
    /// Heap addresses are never used twice, so that a use after `free` is always caught.
    heap_next: u64,
}

impl Mapping {
    /// The size of the file behind device memory of this size.
    pub fn file_bytes(bytes: u64) -> u64 {
        bytes + Marks::size(bytes as usize) as u64
    }

    pub fn shared(span: Span, memory: Arc<HostMemory>) -> Self {
        Self { span, storage: Storage::Shared(memory) }
    }

    pub fn private(span: Span) -> Self {
        Self { span, storage: Storage::Private(zeroed(Self::file_bytes(span.bytes) as usize)) }
    }
}

impl Memory {
    /// Returns false, and maps nothing, if the addresses are taken.
    #[must_use]
    pub fn map(&mut self, mapping: Mapping) -> bool {
        let index = self.mappings.partition_point(|other| other.span.end() <= mapping.span.address);
        let free = self.mappings.get(index).is_none_or(|next| mapping.span.end() <= next.span.address);
        if free {
            self.mappings.insert(index, mapping);
        }
        free
    }

    /// A private copy of all of it.
    pub fn duplicate(&self) -> Self {
        let copy = |(index, mapping): (usize, &Mapping)| {
            let (from, bytes) = (self.view_in(index, mapping.span.address), mapping.span.bytes as usize);
            let storage = zeroed(bytes + from.marks.bits.len());
            Bytes::new(&storage[..bytes]).copy_from(from.bytes);
            Bytes::new(&storage[bytes..]).copy_from(from.marks.bits);
            Mapping { span: mapping.span, storage: Storage::Private(storage) }
        };
        Self { mappings: self.mappings.iter().enumerate().map(copy).collect(), ..*self }
    }

    /// Removes the mapping that starts at `address`, and returns its size.
    pub fn unmap(&mut self, address: u64) -> Option<u64> {
        let index = self.mappings.binary_search_by_key(&address, |mapping| mapping.span.address).ok()?;
        Some(self.mappings.remove(index).span.bytes)
    }

    #[inline(always)]
    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self.mappings.partition_point(|mapping| mapping.span.address <= address).checked_sub(1)?;
        (address < self.mappings[index].span.end()).then_some(index)
    }

    /// The whole mapping that holds `address`.
    #[inline(always)]
    pub fn span_at(&self, address: u64) -> Option<Span> {
        Some(self.mappings[self.index_of(address)?].span)
    }

    /// The mapping that holds `address`, from there on.
    #[inline(always)]
    pub fn view(&self, address: u64) -> Option<View<'_>> {
        Some(self.view_in(self.index_of(address)?, address))
    }

    /// The index of the mapping that holds all of `span`, which is often `guess`.
    #[inline(always)]
    pub fn holding(&self, span: Span, guess: usize) -> Option<usize> {
        let holds =
            |index: &usize| self.mappings.get(*index).is_some_and(|mapping| addresses::contains(mapping.span, span));
        if holds(&guess) { Some(guess) } else { self.index_of(span.address).filter(holds) }
    }

    /// As [`Self::view`], where the mapping's index is known.
    #[inline(always)]
    pub fn view_in(&self, index: usize, address: u64) -> View<'_> {
        let Mapping { span, storage } = &self.mappings[index];
        let all = match storage {
            Storage::Shared(memory) => Bytes::of_mapping(memory),
            Storage::Private(bytes) => Bytes::new(bytes),
        };
        let length = span.bytes as usize;
        let marks = Marks { bits: all.part(length, all.len() - length), is_contended: true };
        View { bytes: all.part(0, length), marks, at: (address - span.address) as usize }
    }

    /// Calls `visit` with each mapping's share of `span`, its length, and how far into `span` it starts.
    /// The error is the first address that is not mapped.
    fn visit(&self, span: Span, mut visit: impl FnMut(View, usize, usize)) -> Result<(), u64> {
        let mut done = 0;
        while done < span.bytes {
            let address = span.address.wrapping_add(done);
            let view = self.view(address).ok_or(address)?;
            let length = (span.bytes - done).min((view.bytes.len() - view.at) as u64);
            visit(view, length as usize, done as usize);
            done += length;
        }
        Ok(())
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), u64> {
        self.visit(Span { address, bytes: into.len() as u64 }, |view, length, done| {
            Bytes::of_slice(&mut into[done..][..length]).copy_from(view.bytes.part(view.at, length));
        })
    }

    pub fn write(&self, address: u64, data: &[u8]) -> Result<(), u64> {
        self.visit(Span { address, bytes: data.len() as u64 }, |view, length, done| {
            view.bytes.part(view.at, length).copy_from_slice(&data[done..]);
            view.marks.fill(view.at..view.at + length, false);
        })
    }

    /// Repeats `pattern`, whose length divides the span's address.
    pub fn fill(&self, span: Span, pattern: &[u8], unwritten: bool) -> Result<(), u64> {
        let run = pattern.repeat(span.bytes.min(1024) as usize);
        self.visit(span, |view, length, _| {
            for done in (0..length).step_by(run.len()) {
                view.bytes.part(view.at + done, run.len().min(length - done)).copy_from_slice(&run);
            }
            view.marks.fill(view.at..view.at + length, unwritten);
        })
    }

    pub fn first_unwritten(&self, span: Span) -> Result<Option<u64>, u64> {
        let mut found = None;
        self.visit(span, |view, length, done| {
            let address = |at: usize| span.address + (done + at - view.at) as u64;
            found = found.or_else(|| view.marks.first_in(view.at..view.at + length).map(address));
        })?;
        Ok(found)
    }

    /// Copies bytes with their marks.
    pub fn copy(&self, to: u64, from: Span) -> Result<(), u64> {
        const PIECE: u64 = 64 << 10;
        let mut buffer = vec![0; from.bytes.min(PIECE) as usize];
        for done in (0..from.bytes).step_by(PIECE as usize) {
            let piece = Span { address: from.address + done, bytes: PIECE.min(from.bytes - done) };
            let data = &mut buffer[..piece.bytes as usize];
            self.read(piece.address, data)?;
            self.write(to + done, data)?;
            if self.first_unwritten(piece)?.is_some() {
                self.copy_marks(to + done, piece, data)?;
            }
        }
        Ok(())
    }

    fn copy_marks(&self, to: u64, from: Span, scratch: &mut [u8]) -> Result<(), u64> {
        self.visit(from, |view, length, done| {
            (0..length).for_each(|byte| scratch[done + byte] = view.marks.get(view.at + byte, 1) as u8);
        })?;
        self.visit(Span { address: to, bytes: from.bytes }, |view, length, done| {
            let marks = Marks { is_contended: false, ..view.marks };
            (0..length).for_each(|byte| marks.put(view.at + byte, 1, scratch[done + byte].into()));
        })
    }

    /// A kernel's `malloc`. `None` if the heap is full.
    pub fn allocate(&mut self, bytes: u64) -> Option<u64> {
        let taken = heap_share(bytes).filter(|taken| *taken <= self.heap_limit.max(HEAP_BYTES) - self.heap_used)?;
        let span = Span { address: addresses::HEAP + self.heap_next, bytes: bytes.max(1) };
        self.mappings.push(Mapping::private(span));
        self.fill(span, &[GARBAGE], true).ok()?;
        self.heap_used += taken;
        // The gap keeps an overrun from landing in the next block.
        self.heap_next += 2 * taken + 256;
        Some(span.address)
    }

    /// A kernel's `free`. False if `address` is not a live block's.
    pub fn free(&mut self, address: u64) -> bool {
        let taken = (address >= addresses::HEAP).then(|| heap_share(self.unmap(address)?)).flatten();
        self.heap_used -= taken.unwrap_or(0);
        taken.is_some()
    }
}

fn heap_share(bytes: u64) -> Option<u64> {
    bytes.max(1).checked_next_multiple_of(16)
}
