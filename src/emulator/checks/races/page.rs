//! The last accesses to each cell of one page of memory, and the smaller forms in which an idle page is kept.

use super::stamp::Stamp;
use crate::base::index_in;
use crate::emulator::lanes::{WARP, each};

/// A page that keeps being needed again is compressed no more, since that would take longer than the kernel.
const MOST_COMPRESSIONS: u8 = 24;

/// After so many, a summary is tried first.
const COMPRESSIONS_BEFORE_SUMMARY: u8 = 4;

/// With a stamp for at most one cell in so many, the stamps are listed.
const SPARSE: usize = 16;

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

/// What the codes of a summary stand for: a stamp for each plane. Code 0 is for a cell with none.
pub struct Palette(Vec<[Stamp; Plane::ALL.len()]>);

impl Default for Palette {
    fn default() -> Self {
        Self(vec![Default::default()])
    }
}

impl Palette {
    fn code(&mut self, stamps: [Stamp; Plane::ALL.len()]) -> Option<u8> {
        let code = index_in(&mut self.0, stamps);
        self.0.truncate(Summary::CODES);
        (code < Summary::CODES).then_some(code as u8)
    }
}

/// Empty, or a code of four bits for each cell whose stamps have been replaced by their stand-ins.
#[derive(Default)]
struct Summary(Box<[u8]>);

impl Summary {
    const CODES: usize = 16;

    fn new(cells: usize) -> Self {
        Self(vec![0; cells / 2].into())
    }

    #[inline(always)]
    fn get(&self, cell: usize) -> u8 {
        self.0[cell / 2] >> (cell % 2 * 4) & 15
    }

    #[inline(always)]
    fn set(&mut self, cell: usize, code: u8) {
        self.0[cell / 2] ^= (self.get(cell) ^ code) << (cell % 2 * 4);
    }
}

/// A cell covers as many bytes as the narrowest access to its page did. A plane takes room once it is written.
pub struct Page {
    pub outline: Outline,
    pub is_recent: bool,
    planes: [Vec<Stamp>; Plane::ALL.len()],
    summary: Summary,
}

/// What a page keeps as it is while it is packed.
#[derive(Clone, Copy)]
pub struct Outline {
    pub bits: u8,
    pub cell_bits: u8,
    pub compressions: u8,
}

impl Outline {
    #[inline(always)]
    fn cell_count(self) -> usize {
        1 << (self.bits - self.cell_bits)
    }
}

pub struct PackedPage {
    outline: Outline,
    summary: Summary,
    stamps: PackedStamps,
}

/// A stamp with its plane and its cell.
type Listed = (u8, u16, Stamp);

enum PackedStamps {
    Listed(Box<[Listed]>),
    /// `planes` has a bit for each that is there.
    Compressed {
        planes: u8,
        steps: Box<[u8]>,
    },
}

impl Page {
    pub fn new(outline: Outline) -> Box<Self> {
        Box::new(Self { outline, is_recent: true, planes: Default::default(), summary: Summary::default() })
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
    pub fn refine(&mut self, cell_bits: u8) {
        let parts = 1 << (self.outline.cell_bits - cell_bits);
        for cells in &mut self.planes {
            *cells = cells.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, parts)).collect();
        }
        self.outline.cell_bits = cell_bits;
        if self.has_summary() {
            let coarse = std::mem::replace(&mut self.summary, Summary::new(self.outline.cell_count()));
            (0..self.outline.cell_count()).for_each(|cell| self.summary.set(cell, coarse.get(cell / parts)));
        }
    }

    #[inline(always)]
    pub fn has_summary(&self) -> bool {
        !self.summary.0.is_empty()
    }

    /// Moves what the summary has of these cells back into the planes.
    #[inline(never)]
    pub fn recall(&mut self, cells: std::ops::Range<usize>, palette: &Palette) {
        for cell in cells {
            let stamps = palette.0[usize::from(self.summary.get(cell))];
            self.summary.set(cell, 0);
            for (plane, stamp) in Plane::ALL.into_iter().zip(stamps).filter(|(_, stamp)| *stamp != 0) {
                self.plane_mut(plane)[cell] = stamp;
            }
        }
    }

    /// The stamps, if there are at most so many.
    #[inline(always)]
    fn list(&self, most: usize) -> Option<Vec<Listed>> {
        let mut all = vec![];
        for (plane, stamps) in self.planes.iter().enumerate() {
            for (number, row) in stamps.chunks(WARP).enumerate() {
                let is_empty = bytemuck::cast_slice::<_, u8>(row) == &[0; 4 * WARP][..4 * row.len()];
                let cells = row.iter().enumerate().take(if is_empty { 0 } else { WARP }).filter(|(_, it)| **it != 0);
                all.extend(cells.map(|(at, stamp)| (plane as u8, (number * WARP + at) as u16, *stamp)));
                if all.len() > most {
                    return None;
                }
            }
        }
        Some(all)
    }

    /// Moves each cell whose stamps all have stand-ins to the summary. Returns the other stamps.
    fn summarise(&mut self, palette: &mut Palette, mut stand_in: impl FnMut(Stamp) -> Option<Stamp>) -> Vec<Listed> {
        if !self.has_summary() {
            self.summary = Summary::new(self.outline.cell_count());
        }
        let mut replace = |mut stamps: [Stamp; Plane::ALL.len()]| {
            stamps.iter_mut().filter(|it| **it != 0).try_for_each(|it| stand_in(*it).map(|new| *it = new))?;
            palette.code(stamps)
        };
        let mut all = self.list(usize::MAX).unwrap_or_default();
        all.retain(|&(_, cell, _)| {
            let cell = usize::from(cell);
            if self.summary.get(cell) == 0
                && let Some(code) = replace(Plane::ALL.map(|plane| self.get(plane, cell)))
            {
                self.summary.set(cell, code);
                self.planes.iter_mut().filter_map(|stamps| stamps.get_mut(cell)).for_each(|stamp| *stamp = 0);
            }
            self.summary.get(cell) == 0
        });
        all
    }

    /// `None` if it had better stay open. With `stand_in`, a page that would outgrow its memory gets a summary.
    pub fn pack(
        &mut self,
        palette: &mut Palette,
        stand_in: Option<impl FnMut(Stamp) -> Option<Stamp>>,
    ) -> Option<PackedPage> {
        let most = self.outline.cell_count() / SPARSE;
        let exact = |page: &mut Self| page.list(most).map(PackedStamps::listed).or_else(|| page.compress());
        let may_be_exact = !self.has_summary() && self.outline.compressions < COMPRESSIONS_BEFORE_SUMMARY;
        let stamps = match stand_in {
            None => exact(self)?,
            Some(_)
                if may_be_exact && let Some(stamps) = exact(self).filter(|it| it.bytes() < 1 << self.outline.bits) =>
            {
                stamps
            }
            Some(stand_in) => match self.summarise(palette, stand_in) {
                rest if rest.len() <= most => PackedStamps::listed(rest),
                _ => self.compress()?,
            },
        };
        Some(PackedPage { outline: self.outline, summary: std::mem::take(&mut self.summary), stamps })
    }

    fn compress(&mut self) -> Option<PackedStamps> {
        self.outline.compressions = Some(self.outline.compressions + 1).filter(|count| *count <= MOST_COMPRESSIONS)?;
        // Neighbouring cells mostly have neighbouring threads' stamps, so their differences compress well.
        let mut steps = self.planes.concat();
        (1..steps.len()).rev().for_each(|at| steps[at] = steps[at].wrapping_sub(steps[at - 1]));
        Some(PackedStamps::Compressed {
            planes: self.planes.iter().rfold(0, |planes, stamps| planes << 1 | u8::from(!stamps.is_empty())),
            steps: lz4_flex::block::compress(bytemuck::cast_slice(&steps))[..].into(),
        })
    }
}

impl PackedStamps {
    fn listed(stamps: Vec<Listed>) -> Self {
        Self::Listed(stamps[..].into())
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Listed(stamps) => size_of_val(&**stamps),
            Self::Compressed { steps, .. } => steps.len(),
        }
    }
}

impl PackedPage {
    pub fn unpack(&mut self) -> Box<Page> {
        let (mut page, cells) = (Page::new(self.outline), self.outline.cell_count());
        page.summary = std::mem::take(&mut self.summary);
        match &self.stamps {
            PackedStamps::Listed(stamps) => {
                for &(plane, cell, stamp) in stamps {
                    page.plane_mut(Plane::ALL[usize::from(plane)])[usize::from(cell)] = stamp;
                }
            }
            PackedStamps::Compressed { planes, steps } => {
                let mut stamps: Vec<Stamp> = vec![0; planes.count_ones() as usize * cells];
                lz4_flex::block::decompress_into(steps, bytemuck::cast_slice_mut(&mut stamps))
                    .expect("`pack` made these");
                (1..stamps.len()).for_each(|at| stamps[at] = stamps[at].wrapping_add(stamps[at - 1]));
                for (plane, stamps) in each((*planes).into()).zip(stamps.chunks(cells)) {
                    page.planes[plane] = stamps.to_vec();
                }
            }
        }
        page
    }
}
