//! Copies of the pages that an attempt writes, from before it did.

use crate::device::Span;
use crate::emulator::host::Bytes;
use crate::emulator::memory::Memory;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Every mapping that an attempt may write starts at a multiple of this.
const PAGE_BYTES: u64 = 1 << 14;

const SHARDS: usize = 16;

#[derive(Default)]
pub struct Journal {
    /// By page: its bytes and their marks.
    shards: [Mutex<FxHashMap<u64, [Vec<u8>; 2]>>; SHARDS],
}

/// Some of the pages that one core knows to be in the journal.
pub struct Saved([u64; 256]);

impl Default for Saved {
    fn default() -> Self {
        Self([u64::MAX; 256])
    }
}

fn contents(memory: &Memory, page: u64) -> [Bytes<'_>; 2] {
    let view = memory.view(page * PAGE_BYTES).unwrap_or_default();
    let length = (view.bytes.len() - view.at).min(PAGE_BYTES as usize);
    [view.bytes.part(view.at, length), view.marks.near(view.at..view.at + length)]
}

impl Journal {
    #[inline(always)]
    pub fn save(&self, memory: &Memory, span: Span, saved: &mut Saved) {
        for page in span.address / PAGE_BYTES..span.end().div_ceil(PAGE_BYTES) {
            if std::mem::replace(&mut saved.0[page as usize % 256], page) != page {
                self.save_page(memory, page);
            }
        }
    }

    /// Saves a span if that takes few pages, and says whether it did.
    #[inline(always)]
    pub fn save_if_small(&self, memory: &Memory, span: Span, saved: &mut Saved) -> bool {
        let is_small = span.bytes <= 8 * PAGE_BYTES;
        if is_small {
            self.save(memory, span, saved);
        }
        is_small
    }

    /// The lock keeps other cores from writing the page while it is copied.
    #[inline(never)]
    fn save_page(&self, memory: &Memory, page: u64) {
        self.shards[page as usize % SHARDS]
            .lock()
            .entry(page)
            .or_insert_with(|| contents(memory, page).map(Bytes::to_vec));
    }

    pub fn undo(self, memory: &Memory) {
        for (page, copies) in self.shards.into_iter().flat_map(Mutex::into_inner) {
            contents(memory, page).iter().zip(copies).for_each(|(bytes, copy)| bytes.copy_from_slice(&copy));
        }
    }
}
