//! For each piece of memory, the last accesses to it.

use super::stamp::Stamp;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

pub const PAGE_BITS: u32 = 14;

/// So many pages stay unpacked at least.
const FEWEST_OPEN: usize = 72;

/// A page is packed only if its stamps take more room than this.
const LARGEST_LOOSE: usize = 3 << PAGE_BITS >> 1;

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
#[derive(Default)]
pub struct Page {
    cell_bits: u32,
    planes: [Vec<Stamp>; Plane::ALL.len()],
    /// The planes, while the page is packed.
    packed: Vec<(Plane, Box<[u8]>)>,
    is_open: bool,
    is_recent: bool,
}

impl Page {
    /// The cells of an access.
    #[inline(always)]
    pub fn cells(&self, address: u32, bytes: u32) -> std::ops::Range<usize> {
        let start = (address % (1 << PAGE_BITS)) as usize;
        start >> self.cell_bits..(start + bytes as usize) >> self.cell_bits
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
            *cells = vec![0; 1 << (PAGE_BITS - self.cell_bits)];
        }
        cells
    }

    #[inline(always)]
    pub fn get(&self, plane: Plane, cell: usize) -> Stamp {
        self.plane(plane).get(cell).copied().unwrap_or(0)
    }

    #[cold]
    fn refine(&mut self, cell_bits: u32) {
        let parts = 1 << (self.cell_bits - cell_bits);
        for cells in &mut self.planes {
            *cells = cells.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, parts)).collect();
        }
        self.cell_bits = cell_bits;
    }

    /// Neighbouring cells mostly have neighbouring threads' stamps, so their differences compress well.
    fn pack(&mut self) {
        if self.planes.iter().map(|stamps| size_of_val(&stamps[..])).sum::<usize>() <= LARGEST_LOOSE {
            return;
        }
        for (plane, stamps) in Plane::ALL.into_iter().zip(std::mem::take(&mut self.planes)) {
            let Some(&first) = stamps.first() else { continue };
            let steps: Vec<Stamp> =
                [first].into_iter().chain(stamps.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]))).collect();
            self.packed.push((plane, lz4_flex::block::compress(bytemuck::cast_slice(&steps))[..].into()));
        }
    }

    fn unpack(&mut self) {
        for (plane, bytes) in std::mem::take(&mut self.packed) {
            let (stamps, mut sum) = (self.plane_mut(plane), 0u32);
            lz4_flex::block::decompress_into(&bytes, bytemuck::cast_slice_mut(stamps))
                .expect("`pack` made these bytes");
            for stamp in stamps {
                sum = sum.wrapping_add(*stamp);
                *stamp = sum;
            }
        }
    }
}

/// Pages that have not been used for a while are packed. They are chosen by the clock algorithm.
#[derive(Default)]
pub struct Shadow {
    pages: Vec<Page>,
    /// By a page's number, its place in `pages`.
    places: FxHashMap<u64, usize>,
    open: VecDeque<usize>,
    /// Each page that is unpacked makes room for more, so that a launch which keeps coming back to them settles.
    extra_room: usize,
}

impl Shadow {
    pub fn len(&self) -> usize {
        self.pages.len()
    }

    /// A page, with cells no larger than `bytes`.
    #[inline(always)]
    pub fn page(&mut self, number: u64, bytes: u32) -> &mut Page {
        let cell_bits = bytes.trailing_zeros();
        let place = *self.places.entry(number).or_insert_with(|| {
            self.pages.push(Page { cell_bits, ..Page::default() });
            self.pages.len() - 1
        });
        if !self.pages[place].is_open {
            self.open(place);
        }
        let page = &mut self.pages[place];
        page.is_recent = true;
        if page.cell_bits > cell_bits {
            page.refine(cell_bits);
        }
        page
    }

    #[cold]
    fn open(&mut self, place: usize) {
        self.extra_room += if self.pages[place].packed.is_empty() { 0 } else { 2 };
        while self.open.len() >= FEWEST_OPEN + self.extra_room
            && let Some(oldest) = self.open.pop_front()
        {
            let page = &mut self.pages[oldest];
            if std::mem::take(&mut page.is_recent) {
                self.open.push_back(oldest);
            } else {
                page.is_open = false;
                page.pack();
            }
        }
        self.pages[place].unpack();
        self.pages[place].is_open = true;
        self.open.push_back(place);
    }
}
