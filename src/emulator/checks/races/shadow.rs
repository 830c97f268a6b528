//! For each piece of memory, the last accesses to it.

use super::order::Stamp;
use rustc_hash::FxHashMap;

pub const PAGE_BITS: u32 = 14;

/// The kinds of access that a cell remembers.
#[derive(Clone, Copy, PartialEq)]
pub enum Plane {
    Write,
    /// The last atomic or volatile write.
    Strong,
    Read,
    /// A read by a second thread, so that one of the two is always another's than the next writer's.
    OtherRead,
}

/// A cell covers as many bytes as the narrowest access to its page did. A plane takes room once it is written.
pub struct Page {
    cell_bits: u32,
    planes: [Vec<Stamp>; 4],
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
}

#[derive(Default)]
pub struct Shadow {
    pages: FxHashMap<u64, Page>,
}

impl Shadow {
    pub fn len(&self) -> usize {
        self.pages.len()
    }

    /// A page, with cells no larger than `bytes`.
    #[inline(always)]
    pub fn page(&mut self, number: u64, bytes: u32) -> &mut Page {
        let cell_bits = bytes.trailing_zeros();
        let page = self.pages.entry(number).or_insert_with(|| Page { cell_bits, planes: Default::default() });
        if page.cell_bits > cell_bits {
            page.refine(cell_bits);
        }
        page
    }
}
