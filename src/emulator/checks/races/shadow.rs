//! For each piece of memory, the last accesses to it.

use super::page::{Outline, PackedPage, Page, Palette};
use super::stamp::Stamp;
use crate::emulator::lanes::{Lanes, Row, each, first, join};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The size of a page of shared memory, and of global memory where its history is short.
pub const LARGE_PAGE_BITS: u32 = 14;

/// So many pages stay unpacked at least, and one in so many at most.
const FEWEST_OPEN: usize = 512;
const MOST_OPEN_SHARE: usize = 16;

/// With fewer pages than this, the history always names both threads of a race.
const FEWEST_FOR_SUMMARIES: usize = 1 << 13;

enum Slot {
    Open(Box<Page>),
    Packed(PackedPage),
}

/// Pages that have not been used for a while are packed. They are chosen by the clock algorithm.
pub struct Shadow {
    global_bits: u32,
    slots: Vec<Slot>,
    /// By a page's number, its place in `slots`.
    places: FxHashMap<u64, usize>,
    /// The open pages that may be packed.
    open: VecDeque<usize>,
    /// Each page that is unpacked makes room for another, so that a launch which keeps coming back to them settles.
    extra_room: usize,
    palette: Palette,
}

impl Shadow {
    /// A page of global memory has 2 to the `global_bits` bytes.
    pub fn new(global_bits: u32) -> Self {
        let (slots, places, open, palette) = Default::default();
        Self { global_bits, slots, places, open, extra_room: 0, palette }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.global_bits);
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Calls `visit` with each page that `lanes` touch, and those of them that touch it. The `high` words of shared
    /// memory have their top bit set.
    #[inline(always)]
    pub fn for_each_page(
        &mut self,
        high: u32,
        low: &Row,
        mut lanes: Lanes,
        bytes: u32,
        mut visit: impl FnMut(&mut Page, Lanes),
    ) {
        let bits = if high >> 31 == 1 { LARGE_PAGE_BITS } else { self.global_bits };
        let outline = Outline { bits: bits as u8, cell_bits: bytes.trailing_zeros() as u8, compressions: 0 };
        while lanes != 0 {
            let number = low[first(lanes)] >> bits;
            let part = lanes & low.select(|address| address >> bits == number);
            let place = self.open_place(join(number, high), outline);
            let Slot::Open(page) = &mut self.slots[place] else { unreachable!("it has just been opened") };
            page.is_recent = true;
            if page.outline.cell_bits > outline.cell_bits {
                page.refine(outline.cell_bits);
            }
            if page.has_summary() {
                each(part).for_each(|lane| page.recall(page.cells(low[lane], bytes), &self.palette));
            }
            visit(page, part);
            lanes &= !part;
        }
    }

    #[inline(always)]
    fn open_place(&mut self, number: u64, outline: Outline) -> usize {
        match self.places.get(&number) {
            Some(&place) if matches!(self.slots[place], Slot::Open(_)) => place,
            _ => self.open(number, outline),
        }
    }

    #[inline(never)]
    fn open(&mut self, number: u64, outline: Outline) -> usize {
        let (count, place) = (self.slots.len(), *self.places.entry(number).or_insert(self.slots.len()));
        match self.slots.get_mut(place) {
            Some(Slot::Packed(page)) => {
                self.extra_room = (self.extra_room + 1).min(count / MOST_OPEN_SHARE);
                self.slots[place] = Slot::Open(page.unpack());
            }
            _ => self.slots.push(Slot::Open(Page::new(outline))),
        }
        self.open.push_back(place);
        place
    }

    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.open.len() >= FEWEST_OPEN + self.extra_room
    }

    /// Where a stamp is larger than its cell, a large history may keep its `stand_in` instead.
    #[inline(never)]
    pub fn make_room(&mut self, mut stand_in: impl FnMut(Stamp) -> Option<Stamp>) {
        let is_large = self.slots.len() >= FEWEST_FOR_SUMMARIES;
        while self.is_crowded()
            && let Some(oldest) = self.open.pop_front()
            && let Slot::Open(page) = &mut self.slots[oldest]
        {
            let Outline { bits, cell_bits, .. } = page.outline;
            let may_summarise = is_large && u32::from(bits) < LARGE_PAGE_BITS && 1 << cell_bits < size_of::<Stamp>();
            if std::mem::take(&mut page.is_recent) {
                self.open.push_back(oldest);
            } else if let Some(packed) = page.pack(&mut self.palette, may_summarise.then_some(&mut stand_in)) {
                self.slots[oldest] = Slot::Packed(packed);
            }
        }
    }
}
