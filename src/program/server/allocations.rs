//! The memory that a program has got from CUDA, live and freed.

use crate::base::{DType, SourceLine};
use crate::device::Span;
use crate::program::protocol::Protection;
use crate::runtime::{Buffer, Effect, Use};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::sync::Arc;

/// Freed memory is held back from reuse up to this size and count. That keeps it for `arrays`, and keeps its addresses
/// from being handed out again, so that a use after the free is known for what it is.
const MOST_FREED_BYTES: u64 = 1 << 30;
const MOST_FREED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Device,
    Pinned,
    Managed,
    /// A `__device__` or `__constant__` variable.
    Symbol,
}

pub struct Allocation {
    /// It lies within `buffer`, with a gap behind it.
    pub span: Span,
    pub buffer: Buffer,
    pub kind: Kind,
    pub name: Arc<str>,
    pub line: Option<SourceLine>,
    /// As the first kernel to get it declared.
    pub dtype: Option<DType>,
    pub mirror: Option<Mirror>,
    pub history: History,
    /// The line that freed it.
    pub freed: Option<Option<SourceLine>>,
}

/// The host's copy of pinned or managed memory: pages at the same address in the program's process.
pub struct Mirror {
    pub file: Arc<File>,
    pub is_host_newer: bool,
    pub is_device_newer: bool,
    /// Of all its pages, or `None` if they differ.
    pub protection: Option<Protection>,
    /// Whether a kernel could come by its address other than as an argument.
    pub is_exposed: bool,
}

/// What has happened to an allocation, as evidence for hints.
#[derive(Default)]
pub struct History {
    pub last_launch: Option<Arc<LaunchSizes>>,
    pub last_writer: Option<Arc<LaunchSizes>>,
    /// The most blocks of several threads that a launch which may write it has had.
    pub most_blocks: u64,
    /// How often the host has filled it, and how often read it back, with the last of each.
    pub writes: (u32, Option<Transfer>),
    pub reads: (u32, Option<Transfer>),
}

/// A copy or a fill by the host.
#[derive(Clone)]
pub struct Transfer {
    pub function: &'static str,
    pub span: Span,
    pub line: Option<SourceLine>,
}

pub struct LaunchSizes {
    pub kernel: Arc<str>,
    pub blocks: u64,
    pub block_threads: u64,
    /// The values of its integer parameters, one of which is usually the count of elements.
    pub numbers: smallvec::SmallVec<[u64; 4]>,
}

impl LaunchSizes {
    pub fn threads(&self) -> u64 {
        self.blocks.saturating_mul(self.block_threads)
    }

    /// Whether it looks made for `count` elements.
    pub fn is_for(&self, count: u64) -> bool {
        self.numbers.contains(&count) || self.numbers.is_empty() && self.blocks == count.div_ceil(self.block_threads)
    }
}

impl Allocation {
    pub fn usage(&self, effect: Effect) -> Use {
        Use::new(&self.buffer, self.offset_of(self.span.address), self.span.bytes, effect)
    }

    /// From the start of its buffer.
    pub fn offset_of(&self, address: u64) -> u64 {
        address - self.buffer.address()
    }

    pub fn item_bytes(&self) -> u64 {
        self.dtype.map_or(1, |dtype| dtype.size() as u64)
    }

    /// `d[3]`, or `byte 12 of d` while its type is not known.
    pub fn element(&self, address: u64) -> String {
        let offset = address - self.span.address;
        match self.dtype {
            Some(_) => format!("{}[{}]", self.name, offset / self.item_bytes()),
            None => format!("byte {offset} of {}", self.name),
        }
    }
}

#[derive(Default)]
pub struct Allocations {
    by_address: BTreeMap<u64, Allocation>,
    /// The addresses of the freed ones, the oldest first.
    freed: VecDeque<u64>,
    freed_bytes: u64,
    /// The addresses of the live ones that have a mirror.
    mirrored: BTreeSet<u64>,
    /// Those of them that have protected pages.
    protected: BTreeSet<u64>,
}

impl Allocations {
    pub fn insert(&mut self, allocation: Allocation) {
        self.mirrored.extend(allocation.mirror.as_ref().map(|_| allocation.span.address));
        self.by_address.insert(allocation.span.address, allocation);
    }

    /// The one that `address` is in, or just past the end of. It may have been freed.
    pub fn at(&self, address: u64) -> Option<&Allocation> {
        self.by_address.range(..=address).next_back().map(|(_, found)| found).filter(|it| address <= it.span.end())
    }

    pub fn live_at(&self, address: u64) -> Option<&Allocation> {
        self.at(address).filter(|found| found.freed.is_none())
    }

    /// By its own first address.
    pub fn get(&mut self, start: u64) -> &mut Allocation {
        self.by_address.get_mut(&start).expect("callers pass the start of an allocation that they have just found")
    }

    pub fn all(&self) -> impl Iterator<Item = &Allocation> {
        self.by_address.values()
    }

    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.all().filter(|allocation| allocation.freed.is_none())
    }

    pub fn mirrored(&self) -> &BTreeSet<u64> {
        &self.mirrored
    }

    pub fn protected(&self) -> Vec<u64> {
        self.protected.iter().copied().collect()
    }

    /// Notes a mirror's protection, and returns whether that is a change.
    pub fn set_protection(&mut self, start: u64, protection: Option<Protection>) -> bool {
        match protection {
            Some(Protection::Open) => self.protected.remove(&start),
            _ => self.protected.insert(start),
        };
        self.get(start)
            .mirror
            .as_mut()
            .is_some_and(|it| std::mem::replace(&mut it.protection, protection) != protection)
    }

    /// The live mirrored one whose pages hold `address`.
    pub fn mirror_at(&self, address: u64) -> Option<&Allocation> {
        let (_, found) = self.by_address.range(..=address).next_back()?;
        (found.mirror.is_some() && pages(found.span).contains(address)).then_some(found)
    }

    /// Notes that kernels can reach the mirror at `address`. Returns whether there is one.
    pub fn expose(&mut self, address: u64) -> bool {
        let Some(start) = self.mirror_at(address).map(|found| found.span.address) else { return false };
        self.get(start).mirror.iter_mut().for_each(|mirror| mirror.is_exposed = true);
        true
    }

    pub fn free(&mut self, start: u64, line: Option<SourceLine>) {
        let allocation = self.get(start);
        (allocation.freed, allocation.mirror) = (Some(line), None);
        self.freed_bytes += allocation.span.bytes;
        self.freed.push_back(start);
        self.mirrored.remove(&start);
        self.protected.remove(&start);
        while self.freed_bytes > MOST_FREED_BYTES || self.freed.len() > MOST_FREED {
            self.release_oldest();
        }
    }

    /// Lets the memory that was freed first be used again. False if there is none.
    pub fn release_oldest(&mut self) -> bool {
        let oldest = self.freed.pop_front().and_then(|start| self.by_address.remove(&start));
        oldest.map(|allocation| self.freed_bytes -= allocation.span.bytes).is_some()
    }

    pub fn freed_bytes(&self) -> u64 {
        self.freed_bytes
    }
}

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// The whole pages of a span that starts on one.
pub fn pages(span: Span) -> Span {
    Span { bytes: span.bytes.next_multiple_of(page_bytes()), ..span }
}
