//! For each piece of memory, the last accesses to it.

use super::stamp::Stamp;
use crate::emulator::lanes::{Lanes, Row, each, first, join};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The size of a page of shared memory, and of global memory where its history is short.
pub const LARGE_PAGE_BITS: u32 = 14;

/// So many pages stay unpacked at least, and one in so many at most.
const FEWEST_OPEN: usize = 512;
const MOST_OPEN_SHARE: usize = 16;

/// A page that keeps being needed again is packed no more, since that would take longer than the kernel.
const MOST_PACKINGS: u8 = 24;

/// The kinds of access that a cell remembers. A soft one is atomic or volatile, or part of a tolerated idiom.
///
/// Each `Other` plane has a second thread's access, so that one of the two is always another's than the next thread's.
#[derive(Clone, Copy, PartialEq)]
pub enum Plane {
    Write,
    SoftWrite,
    OtherSoftWrite,
    Read,
    OtherRead,
    SoftRead,
    OtherSoftRead,
}

impl Plane {
    /// The writes come first.
    pub const ALL: [Self; 7] = [
        Self::Write,
        Self::SoftWrite,
        Self::OtherSoftWrite,
        Self::Read,
        Self::OtherRead,
        Self::SoftRead,
        Self::OtherSoftRead,
    ];
}

/// A cell covers as many bytes as the narrowest access to its page did. A plane takes room once it is written.
pub struct Page {
    outline: Outline,
    is_recent: bool,
    planes: [Vec<Stamp>; Plane::ALL.len()],
}

/// What a page keeps as it is while it is packed.
#[derive(Clone, Copy)]
struct Outline {
    bits: u8,
    cell_bits: u8,
    packings: u8,
}

impl Outline {
    #[inline(always)]
    fn cell_count(self) -> usize {
        1 << (self.bits - self.cell_bits)
    }
}

impl Page {
    fn new(outline: Outline) -> Box<Self> {
        Box::new(Self { outline, is_recent: true, planes: Default::default() })
    }

    /// The cells of an access.
    #[inline(always)]
    pub fn cells(&self, address: u32, bytes: u32) -> std::ops::Range<usize> {
        let Outline { bits, cell_bits, .. } = self.outline;
        let start = (address & !(!0 << bits)) as usize;
        start >> cell_bits..(start + bytes as usize) >> cell_bits
    }

    /// Empty if nothing has been recorded in it.
    #[inline(always)]
    pub fn plane(&self, plane: Plane) -> &[Stamp] {
        &self.planes[plane as usize]
    }

    #[inline(always)]
    pub fn plane_mut(&mut self, plane: Plane) -> &mut [Stamp] {
        let cells = &mut self.planes[plane as usize];
        if cells.is_empty() {
            *cells = vec![0; self.outline.cell_count()];
        }
        cells
    }

    #[inline(always)]
    pub fn get(&self, plane: Plane, cell: usize) -> Stamp {
        self.plane(plane).get(cell).copied().unwrap_or(0)
    }

    #[cold]
    fn refine(&mut self, cell_bits: u8) {
        let parts = 1 << (self.outline.cell_bits - cell_bits);
        for cells in &mut self.planes {
            *cells = cells.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, parts)).collect();
        }
        self.outline.cell_bits = cell_bits;
    }

    /// Neighbouring cells mostly have neighbouring threads' stamps, so their differences compress well.
    fn pack(&self) -> Slot {
        let mut steps = self.planes.concat();
        (1..steps.len()).rev().for_each(|at| steps[at] = steps[at].wrapping_sub(steps[at - 1]));
        Slot::Packed {
            outline: Outline { packings: self.outline.packings + 1, ..self.outline },
            planes: self.planes.iter().rfold(0, |planes, stamps| planes << 1 | u8::from(!stamps.is_empty())),
            steps: lz4_flex::block::compress(bytemuck::cast_slice(&steps))[..].into(),
        }
    }

    fn unpack(outline: Outline, planes: u8, steps: &[u8]) -> Box<Self> {
        let mut stamps: Vec<Stamp> = vec![0; planes.count_ones() as usize * outline.cell_count()];
        lz4_flex::block::decompress_into(steps, bytemuck::cast_slice_mut(&mut stamps)).expect("`pack` made these");
        (1..stamps.len()).for_each(|at| stamps[at] = stamps[at].wrapping_add(stamps[at - 1]));
        let mut page = Self::new(outline);
        for (plane, stamps) in each(planes.into()).zip(stamps.chunks(outline.cell_count())) {
            page.planes[plane] = stamps.to_vec();
        }
        page
    }
}

enum Slot {
    Open(Box<Page>),
    /// `planes` has a bit for each that is there.
    Packed {
        outline: Outline,
        planes: u8,
        steps: Box<[u8]>,
    },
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
}

impl Shadow {
    /// A page of global memory has 2 to the `global_bits` bytes.
    pub fn new(global_bits: u32) -> Self {
        Self { global_bits, slots: vec![], places: FxHashMap::default(), open: VecDeque::new(), extra_room: 0 }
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
        let outline = Outline { bits: bits as u8, cell_bits: bytes.trailing_zeros() as u8, packings: 0 };
        while lanes != 0 {
            let number = low[first(lanes)] >> bits;
            let part = lanes & low.select(|address| address >> bits == number);
            visit(self.page(join(number, high), outline), part);
            lanes &= !part;
        }
    }

    /// A page, with cells no larger than those of `outline`.
    #[inline(always)]
    fn page(&mut self, number: u64, outline: Outline) -> &mut Page {
        let place = match self.places.get(&number) {
            Some(&place) if matches!(self.slots[place], Slot::Open(_)) => place,
            _ => self.open(number, outline),
        };
        let Slot::Open(page) = &mut self.slots[place] else { unreachable!("it has just been opened") };
        page.is_recent = true;
        if page.outline.cell_bits > outline.cell_bits {
            page.refine(outline.cell_bits);
        }
        page
    }

    #[inline(never)]
    fn open(&mut self, number: u64, outline: Outline) -> usize {
        self.make_room();
        let place = *self.places.entry(number).or_insert(self.slots.len());
        match self.slots.get(place) {
            Some(Slot::Packed { outline, planes, steps }) => {
                self.slots[place] = Slot::Open(Page::unpack(*outline, *planes, steps));
                self.extra_room = (self.extra_room + 1).min(self.slots.len() / MOST_OPEN_SHARE);
            }
            _ => self.slots.push(Slot::Open(Page::new(outline))),
        }
        self.open.push_back(place);
        place
    }

    fn make_room(&mut self) {
        while self.open.len() >= FEWEST_OPEN + self.extra_room
            && let Some(oldest) = self.open.pop_front()
            && let Slot::Open(page) = &mut self.slots[oldest]
        {
            if std::mem::take(&mut page.is_recent) {
                self.open.push_back(oldest);
            } else if page.outline.packings < MOST_PACKINGS {
                self.slots[oldest] = page.pack();
            }
        }
    }
}
