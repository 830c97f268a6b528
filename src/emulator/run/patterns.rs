//! How a linear address moves from thread to thread. An instruction usually keeps its pattern, so each is studied once.

use super::compute::LONGEST_STEP;
use super::registers::{origin, steps};
use crate::emulator::lanes::{Cube, Row, THREAD_BITS, WARP, each, has, truth};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::Rc;

const MOST_PATTERNS: usize = 1024;
const PATTERNS_PER_INSTRUCTION: usize = 12;

const CACHE_LINE: u32 = 64;
const MOST_PREFETCHED: usize = 64;

/// The accesses of a cube of threads, at addresses that rise by a fixed step for each bit of the thread's number.
pub struct Pattern {
    /// How far each lane of warp 0, and lane 0 of each warp, lies from the lowest address.
    pub by_lane: Row,
    pub by_warp: Row,
    /// How far the samples of an address with this pattern lie above the first, and all ones for those that count.
    distances: [u32; 16],
    counted: [u32; 16],
    /// 0 for the bits that are the same in all threads of the cube.
    pub steps: [u32; THREAD_BITS],
    pub cube: Cube,
    /// The size of one access.
    pub bytes: u32,
    /// From the lowest address to the highest.
    pub extent: u32,
    /// The distance between neighbours among the 16 lanes of half a warp, if that is even.
    pub lane_step: Option<u32>,
    /// Whether no two threads can reach the same byte.
    pub is_injective: bool,
    /// The accesses join into pieces of this length, which start at the sums of any of the rising `strides`.
    pub length: u32,
    strides: Vec<u32>,
    starts: OnceCell<Vec<u32>>,
    lines: OnceCell<Vec<u32>>,
}

impl Pattern {
    fn new(steps: [u32; THREAD_BITS], cube: Cube, bytes: u32) -> Self {
        let mut strides: Vec<u32> = each(cube.free).map(|bit| steps[bit]).collect();
        strides.sort_unstable();
        let (mut length, shares) = (bytes, strides.first() == Some(&0));
        strides.retain(|&stride| {
            let joins = stride == length;
            length <<= u32::from(joins);
            stride != 0 && !joins
        });
        let bit_of = |sample: usize| sample.checked_sub(1).filter(|bit| has(cube.free, *bit));
        let mut pattern = Self {
            by_lane: Row::of_steps(&steps),
            by_warp: Row::of_steps(&steps[5..]),
            distances: std::array::from_fn(|sample| bit_of(sample).map_or(0, |bit| steps[bit])),
            counted: std::array::from_fn(|sample| truth(bit_of(sample).is_some())),
            steps,
            cube,
            bytes,
            extent: steps.iter().sum(),
            lane_step: Some(steps[0]).filter(|step| (0..4).all(|bit| steps[bit] == step << bit)),
            is_injective: false,
            length,
            strides,
            starts: OnceCell::new(),
            lines: OnceCell::new(),
        };
        pattern.is_injective = !shares && pattern.keeps_apart(None);
        pattern
    }

    #[inline(always)]
    fn fits(&self, samples: &Row) -> bool {
        let mut differences = 0;
        for sample in 0..16 {
            differences |=
                samples[sample].wrapping_sub(origin(samples)) & self.counted[sample] ^ self.distances[sample];
        }
        differences == 0
    }

    /// One warp's addresses, given the lowest of all.
    #[inline(always)]
    pub fn row(&self, start: u32, warp: usize) -> Row {
        self.by_lane.plus(start + self.by_warp[warp % WARP])
    }

    /// True only if no two pieces overlap, nor any with a copy that lies `shift` further on.
    pub fn keeps_apart(&self, mut shift: Option<u32>) -> bool {
        let mut reach = u64::from(self.length);
        let mut clears = |stride: u32| {
            let is_clear = u64::from(stride) >= reach;
            reach += u64::from(stride);
            is_clear
        };
        let mut strides = self.strides.iter();
        strides.all(|&stride| shift.take_if(|shift| *shift < stride).is_none_or(&mut clears) && clears(stride))
            && shift.is_none_or(clears)
    }

    /// Where its pieces start.
    #[inline(always)]
    pub fn starts(&self) -> &[u32] {
        self.starts.get_or_init(|| {
            let double = |starts: Vec<u32>, stride: &u32| {
                [&starts[..], &starts.iter().map(|at| at + stride).collect::<Vec<_>>()].concat()
            };
            self.strides.iter().fold(vec![0], double)
        })
    }

    /// A place in each of its first cache lines.
    #[inline(always)]
    pub fn lines(&self) -> &[u32] {
        self.lines.get_or_init(|| {
            let pieces = self.starts().iter().map(|&start| start..start + self.length);
            let mut lines: Vec<u32> = pieces.flat_map(|piece| piece.step_by(CACHE_LINE as usize)).collect();
            lines.dedup_by_key(|at| *at / CACHE_LINE);
            lines.truncate(MOST_PREFETCHED);
            lines
        })
    }
}

/// What a memory instruction did when it last ran.
#[derive(Clone, Default)]
pub struct Habit {
    /// The latest first. A tree reduction goes through several in turn.
    patterns: Vec<Rc<Pattern>>,
    /// Indexes the mappings of global memory.
    pub mapping: usize,
    start: u32,
    advance: u32,
}

impl Habit {
    /// `None` if a step of the address is negative, very long or misaligned.
    #[inline(always)]
    pub fn pattern(&mut self, all: &mut Patterns, samples: &Row, cube: Cube, bytes: u32) -> Option<Rc<Pattern>> {
        for pattern in &self.patterns {
            if pattern.cube == cube && pattern.fits(samples) {
                return Some(pattern.clone());
            }
        }
        let pattern = all.find(samples, cube, bytes)?;
        self.patterns.truncate(PATTERNS_PER_INSTRUCTION - 1);
        self.patterns.insert(0, pattern.clone());
        Some(pattern)
    }

    /// Notes the lowest address of a request. Returns how far on the next will lie, if they move steadily through memory.
    #[inline(always)]
    pub fn predict(&mut self, start: u32) -> Option<u32> {
        let advance = start.wrapping_sub(std::mem::replace(&mut self.start, start));
        (std::mem::replace(&mut self.advance, advance) == advance && (CACHE_LINE / 2..LONGEST_STEP).contains(&advance))
            .then_some(advance)
    }
}

#[derive(Default)]
pub struct Patterns {
    known: FxHashMap<([u32; THREAD_BITS], Cube, u32), Rc<Pattern>>,
}

impl Patterns {
    #[inline(never)]
    fn find(&mut self, samples: &Row, cube: Cube, bytes: u32) -> Option<Rc<Pattern>> {
        let all = steps(samples);
        let steps: [u32; THREAD_BITS] = std::array::from_fn(|bit| all[bit] & truth(has(cube.free, bit)));
        let bits = steps.iter().fold(0, |bits, step| bits | step);
        if bits >= LONGEST_STEP || bits & (bytes - 1) != 0 {
            return None;
        }
        if self.known.len() == MOST_PATTERNS {
            self.known.clear();
        }
        Some(
            self.known.entry((steps, cube, bytes)).or_insert_with(|| Rc::new(Pattern::new(steps, cube, bytes))).clone(),
        )
    }
}
