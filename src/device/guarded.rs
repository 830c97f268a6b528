//! The host's side of guarded PTX: the words that a launch passes to the guards, and the faults that they record.

use super::{Board, Launch, Region, Span};
use crate::base::{Access, Dim3, ErrorKind, Fault, Owner, SourceLine, Space, Witness};
use crate::ptx::guard::{Bounds, GuardedKernel, INLINE_RANGES, RECORDS, Record, Report, Site, State, Touch, Word};
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// Device memory that the guards need, zeroed: their [`State`], then a word for stamps that nobody is to read.
pub const SCRATCH_BYTES: u64 = size_of::<State>() as u64 + 8;

// Guards write parts of a record 16 bytes at a time.
const _: () = assert!(offset_of!(Board, report).is_multiple_of(16));

/// Addresses below this come from null pointers.
const NULL_ZONE: u64 = 1 << 20;

/// The memory that a launch may reach: sorted, disjoint `[start, end)` pairs.
#[derive(Clone, Default, PartialEq)]
pub struct Ranges(Vec<[u64; 2]>);

impl Ranges {
    /// With an `arena`, which holds all arrays, everything outside it is taken for the driver's memory, and allowed.
    pub fn set(&mut self, regions: &[Region], arena: Option<Span>) {
        self.0.clear();
        self.0.push([0, 0]);
        self.0.extend(regions.iter().map(|region| [region.span.address, region.span.end()]));
        self.0.extend(arena.into_iter().flat_map(|arena| [[NULL_ZONE, arena.address], [arena.end(), 1 << 63]]));
        self.0.sort_unstable();
        self.0.dedup_by(|next, merged| {
            let touches = next[0] <= merged[1];
            if touches {
                merged[1] = merged[1].max(next[1]);
            }
            touches
        });
    }

    pub fn fit_in_parameters(&self) -> bool {
        self.0.len() <= INLINE_RANGES
    }

    pub fn words(&self) -> &[u64] {
        self.0.as_flattened()
    }
}

/// What a guarded launch needs to be told, beside its arrays.
pub struct Setting<'a> {
    pub step: u64,
    /// Whether it tells the board that the steps before it have finished, which one that is replayed must not.
    pub stamps: bool,
    /// The device's addresses of the [`Board`] and of [`SCRATCH_BYTES`].
    pub board: u64,
    pub scratch: u64,
    pub ranges: &'a Ranges,
    /// The address of a copy of `ranges`, or 0 if they fit in the parameters.
    pub table: u64,
}

/// Fills `params` with the launch's own parameters, followed by the guards' words.
pub fn pack(kernel: &GuardedKernel, launch: &Launch, setting: &Setting, params: &mut Vec<u8>) {
    let span = |offset| argument(launch, offset).map(|(_, span)| span);
    let is_aligned =
        |offset: u32, align| launch.params.get(offset as usize).is_none_or(|&low| u32::from(low) % align == 0);
    let value = |word: &Word| match *word {
        Word::State => setting.scratch,
        Word::Report => setting.board + offset_of!(Board, report) as u64,
        Word::Faulted => setting.board + offset_of!(Board, faulted) as u64,
        Word::Stamp if setting.stamps => setting.board + offset_of!(Board, finished) as u64,
        Word::Stamp => setting.scratch + size_of::<State>() as u64,
        Word::PreviousStep => setting.step.saturating_sub(1),
        Word::Step => setting.step,
        Word::Table => setting.table,
        Word::TableLength => setting.ranges.0.len() as u64,
        Word::Inline(index) => setting.ranges.words().get(index).copied().unwrap_or(0),
        // A pointer that came as an integer has no known bounds, so everything passes.
        Word::Start(offset) => span(offset).map_or(0, |span| span.address),
        Word::Places { param, align, .. } if !is_aligned(param, align) => 0,
        Word::Places { param, extent, .. } => {
            span(param).map_or(u64::MAX, |span| (span.bytes + 1).saturating_sub(extent))
        }
    };
    params.clear();
    params.extend_from_slice(&launch.params);
    params.resize(kernel.words_offset, 0);
    params.extend(kernel.words.iter().map(value).flat_map(u64::to_le_bytes));
}

fn argument(launch: &Launch, param_offset: u32) -> Option<(usize, Span)> {
    let index = launch.regions.iter().position(|region| region.param_offset == Some(param_offset))?;
    Some((index, launch.regions[index].span))
}

fn records(board: &Board) -> impl Iterator<Item = Record> {
    let (words, _) = board.report.as_chunks::<{ size_of::<Record>() / 8 }>();
    words.iter().take(RECORDS).map(|words| bytemuck::cast(words.each_ref().map(|word| word.load(Relaxed))))
}

/// The first fault since the last wait, which knows only the low half of its step.
pub fn first_fault(board: &Board) -> Option<Record> {
    (board.faulted.load(Acquire) != 0).then(|| records(board).next()).flatten().filter(|record| record.site != 0)
}

/// Makes room for the next fault. The guards' [`State`] must be zeroed too.
pub fn clear_report(board: &Board) {
    board.report.iter().for_each(|word| word.store(0, Relaxed));
}

/// Explains the `first` fault, given the step and the launch that made it, and its module's sites.
pub fn decode(board: &Board, first: &Record, step: u64, launch: &Launch, sites: &[Site]) -> Fault {
    let site = sites.get(first.site as usize - 1);
    // Faults elsewhere may be mere consequences. Of those here, the lowest thread's is the easiest to follow.
    let is_alike = |other: &Record| {
        let is_another_assertion = matches!(site, Some(Site::Assertion { .. })) && other.offsets[0] != first.offsets[0];
        (other.step, other.site) == (first.step, first.site) && !is_another_assertion
    };
    let rank = |record: &Record| [record.block, record.thread].map(|[x, y, z]| [z, y, x]);
    let record = &records(board).filter(is_alike).min_by_key(rank).unwrap_or(*first);
    let fault = |kind, line: Option<SourceLine>, detail: String| {
        let witness = Some(Witness {
            thread: Dim3(record.thread),
            block: Dim3(record.block),
            is_anonymous: false,
            line,
            action: None,
        });
        Fault { witness, ..Fault::of_step(kind, step, detail) }
    };
    match site {
        Some(Site::Access { space, align, bounds, touches }) => {
            let target = nearest_target(record, *space, bounds, &touches[0], launch);
            let outside = touches.iter().find(|touch| target.distance(touch).is_some_and(|distance| distance > 0));
            let is_misaligned = target.bytes.is_some() || target.offset % i64::from(*align) != 0;
            let kind = if outside.is_none() && is_misaligned { ErrorKind::Misaligned } else { ErrorKind::OutOfBounds };
            let touch = outside.unwrap_or(&touches[0]);
            let mut fault = fault(kind, touch.line.clone(), String::new());
            fault.witness.iter_mut().for_each(|witness| witness.action = Some(touch.kind));
            // An address of unknown origin has no owner, however near an array it is.
            let target =
                if *bounds == [Bounds::Reachable] { Target::unknown(target.space, record.offsets[0]) } else { target };
            let offset = target.offset.wrapping_add_unsigned(touch.offset);
            fault.access = Some(Access { space: target.space, owner: target.owner, offset, bytes: touch.bytes });
            fault
        }
        Some(Site::Assertion { line }) => {
            let mut line = line.clone();
            if let (Some(line), number @ 1..) = (&mut line, record.offsets[0] as u32) {
                (line.line, line.column) = (number, 0);
            }
            let words = &board.report[offset_of!(Report, text) / 8..];
            let text: Vec<u8> = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
            let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
            fault(ErrorKind::DeviceAssert, line, String::from_utf8_lossy(text).into_owned())
        }
        Some(Site::Trap { line }) => fault(ErrorKind::DeviceFault, line.clone(), "it executed a trap".to_owned()),
        None => fault(ErrorKind::DeviceFault, None, "it overwrote the record of its fault".to_owned()),
    }
}

/// Memory that an access may have been meant for, and where the access is from its start.
struct Target {
    owner: Owner,
    space: Space,
    offset: i64,
    bytes: Option<u64>,
}

impl Target {
    fn unknown(space: Space, address: i64) -> Self {
        Self { owner: Owner::Unknown, space, offset: address, bytes: None }
    }

    fn region(index: usize, span: Span, offset: i64) -> Self {
        Self { owner: Owner::Region(index as u32), space: Space::Global, offset, bytes: Some(span.bytes) }
    }

    /// By how many bytes a touch reaches outside it.
    fn distance(&self, touch: &Touch) -> Option<u64> {
        let start = i128::from(self.offset) + i128::from(touch.offset);
        let beyond = start + i128::from(touch.bytes) - i128::from(self.bytes?);
        Some(beyond.max(-start).max(0) as u64)
    }
}

fn nearest_target(record: &Record, space: Space, bounds: &[Bounds], first: &Touch, launch: &Launch) -> Target {
    let address = record.offsets[0];
    let targets: Vec<Target> = if bounds == [Bounds::Reachable] {
        let nearest = Span::nearest(launch.regions.iter().map(|region| region.span), address as u64);
        let region =
            |(index, span): (usize, Span)| Target::region(index, span, address.wrapping_sub_unsigned(span.address));
        nearest.map(region).into_iter().collect()
    } else {
        bounds.iter().zip(record.offsets).filter_map(|(bounds, offset)| target(bounds, offset, launch)).collect()
    };
    let space = if space == Space::Generic { Space::Global } else { space };
    targets.into_iter().min_by_key(|target| target.distance(first)).unwrap_or(Target::unknown(space, address))
}

fn target(bounds: &Bounds, offset: i64, launch: &Launch) -> Option<Target> {
    match bounds {
        Bounds::Argument(param) => argument(launch, *param).map(|(index, span)| Target::region(index, span, offset)),
        Bounds::Variable { name, space, bytes: declared } => {
            let (name, bytes) = (name.clone(), declared.unwrap_or(launch.dynamic_smem.into()));
            let owner = match (space, declared) {
                (Space::Local, _) => Owner::Frame { bytes },
                (_, None) => Owner::DynamicShared { name, bytes },
                _ => Owner::Variable { name, bytes },
            };
            Some(Target { owner, space: *space, offset, bytes: Some(bytes) })
        }
        Bounds::AllShared | Bounds::Reachable => None,
    }
}
