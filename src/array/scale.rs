//! How large the values around an element are. `assert_close` allows each element a share of that, since the rounding
//! error of a sum follows the size of its terms, however small the sum is.
//!
//! Outliers, such as a mask of -1e9, must not count, even where they are most of the array. So the magnitudes are split
//! into tiers at every gap too wide to be chance, and an element is measured against its own tier alone.

use rustc_hash::FxHashMap;

/// Magnitudes are counted in classes: the sign-less bits of an `f64`, down to two of the fraction's.
pub const CLASS_SHIFT: u32 = 50;
pub const CLASSES: usize = 1 << (63 - CLASS_SHIFT);

/// No narrower gap starts a tier.
const NARROWEST_GAP: f64 = 8.0;
/// Where small values come from cancellation, the odds against `n` of them lying a factor `r` below the next are `rⁿ`.
const ODDS_AGAINST_CHANCE: f64 = 1e5;
/// This is a gap whatever the odds, so that one value shows beside a mask of -1e4.
const WIDE_GAP: f64 = 4e3;
/// Up to here, a peak among zeros is taken for that of an identity matrix or a spectrum, and not for a mask.
const HIGHEST_PEAK: f64 = 4096.0;
const MOST_ERROR_BESIDE_PEAK: f64 = 1.0 / 16.0;
/// This many values show how dense the magnitudes are near the low end.
const ENOUGH_VALUES: f64 = 32.0;
/// How many neighbours along an axis give a local scale, at most and at least.
const LONGEST_RUN: usize = 64;
const SHORTEST_RUN: usize = 8;

pub fn class_of(value: f64) -> usize {
    (value.abs().to_bits() >> CLASS_SHIFT) as usize
}

/// The lowest magnitude of a class, and how many elements it has.
type Class = (f64, f64);

#[derive(Clone, Copy)]
struct Tier {
    lowest: f64,
    highest: f64,
    scale: f64,
}

/// In rising order. There is at least one.
pub struct Tiers(Vec<Tier>);

impl Tiers {
    /// `counts` has the number of elements in each class. NaN and the infinities are left out.
    pub fn of(counts: &[u64], rtol: f64) -> Self {
        let magnitudes = (0..).map(|class: u64| f64::from_bits(class << CLASS_SHIFT));
        let classes = magnitudes.zip(counts).filter(|(magnitude, count)| **count > 0 && magnitude.is_finite());
        let classes: Vec<Class> = classes.map(|(magnitude, count)| (magnitude, *count as f64)).collect();
        let (mut tiers, mut start, mut below) = (Vec::new(), 0, 0.0);
        for (end, pair) in (1..).zip(classes.windows(2)) {
            below += pair[0].1;
            if is_gap(pair[0].0, pair[1].0, below, rtol) {
                tiers.push(Tier::of(&classes[start..end]));
                (start, below) = (end, 0.0);
            }
        }
        tiers.push(Tier::of(&classes[start..]));
        Self(tiers)
    }

    /// No element has a smaller scale.
    pub fn least_scale(&self) -> f64 {
        self.0.iter().map(|tier| tier.scale).fold(f64::INFINITY, f64::min)
    }

    fn number_of(&self, value: f64) -> usize {
        self.0.partition_point(|tier| tier.lowest <= value.abs()).saturating_sub(1)
    }
}

/// Values up to 1 are never outliers: probabilities and the tails of curves are right to within a share of 1.
fn is_gap(lower: f64, upper: f64, count_below: f64, rtol: f64) -> bool {
    let ratio = upper / lower.max(1.0);
    let is_peak = upper <= HIGHEST_PEAK && lower < rtol * upper && rtol * upper <= MOST_ERROR_BESIDE_PEAK;
    let is_unlikely = ratio >= NARROWEST_GAP && ratio.powf(count_below) >= ODDS_AGAINST_CHANCE;
    (is_unlikely || ratio >= WIDE_GAP) && !is_peak
}

impl Tier {
    /// The scale is the root mean square, with the largest values clipped (winsorised).
    fn of(classes: &[Class]) -> Self {
        let (lowest, highest) = (classes.first().map_or(0.0, |it| it.0), classes.last().map_or(0.0, |it| it.0));
        let limit = clipping_limit(classes).min(highest).max(f64::MIN_POSITIVE);
        let squares: f64 =
            classes.iter().map(|(magnitude, count)| (magnitude.min(limit) / limit).powi(2) * count).sum();
        Self { lowest, highest, scale: limit * (squares / total(classes).max(1.0)).sqrt() }
    }
}

fn total(classes: &[Class]) -> f64 {
    classes.iter().map(|(_, count)| count).sum()
}

/// Each class's magnitude, with the number of elements up to it.
fn cumulative(classes: &[Class]) -> impl Iterator<Item = Class> {
    classes.iter().scan(0.0, |so_far, (magnitude, count)| {
        *so_far += count;
        Some((*magnitude, *so_far))
    })
}

/// A long tail has no gap, and is clipped instead. Sums of random terms stay below both bounds.
fn clipping_limit(classes: &[Class]) -> f64 {
    let above = |least: f64| &classes[classes.partition_point(|(magnitude, _)| *magnitude <= least)..];
    let (nonzero, large) = (above(0.0), above(1.0));
    let (all_nonzero, all_large) = (total(nonzero), total(large));
    // If the magnitudes were spread as evenly as they are up to some point, they would end at half of this.
    let known = cumulative(large).filter(|(_, count)| *count >= ENOUGH_VALUES.min(all_large / 2.0));
    let by_density = known.map(|(magnitude, count)| 2.0 * magnitude * all_large / count);
    let ninth_decile = cumulative(nonzero).find(|(_, count)| *count >= 0.9 * all_nonzero);
    by_density
        .chain(ninth_decile.map(|(magnitude, _)| NARROWEST_GAP * magnitude.max(1.0)))
        .fold(f64::INFINITY, f64::min)
}

/// The scale of each element of one array.
pub struct Scales<'a> {
    tiers: &'a Tiers,
    shape: &'a [usize],
    element: &'a dyn Fn(usize) -> f64,
    /// By the first element, the stride and the tier of a run.
    runs: FxHashMap<[usize; 3], f64>,
}

impl<'a> Scales<'a> {
    /// `element` gives the value at a flat position.
    pub fn new(tiers: &'a Tiers, shape: &'a [usize], element: &'a dyn Fn(usize) -> f64) -> Self {
        Self { tiers, shape, element, runs: FxHashMap::default() }
    }

    /// Whether an element's scale is at least `needed`. It looks at the neighbours only if they could decide that.
    pub fn reaches(&mut self, flat: usize, needed: f64) -> bool {
        let tier = self.tiers.0[self.tiers.number_of((self.element)(flat))];
        needed <= tier.scale || (needed <= 2.0 * tier.highest && needed <= self.at(flat))
    }

    /// That of its tier or, if larger, of its row or its column. Attention's first rows are far larger than the rest.
    pub fn at(&mut self, flat: usize) -> f64 {
        let tier = self.tiers.number_of((self.element)(flat));
        let (mut scale, mut stride) = (self.tiers.0[tier].scale, 1);
        for &length in self.shape.iter().rev().take(2) {
            let (position, run) = (flat / stride % length, length.min(LONGEST_RUN));
            if run >= SHORTEST_RUN {
                let start = flat - (position - (position - position % run).min(length - run)) * stride;
                let Self { tiers, element, runs, .. } = self;
                let measure = || {
                    let values = (0..run).map(|step| element(start + step * stride));
                    typical(values.filter(|value| tiers.number_of(*value) == tier))
                };
                scale = scale.max(*runs.entry([start, stride, tier]).or_insert_with(measure));
            }
            stride *= length;
        }
        scale
    }
}

/// The standard deviation of normal values, from their median magnitude.
fn typical(values: impl Iterator<Item = f64>) -> f64 {
    const DEVIATIONS_PER_MEDIAN: f64 = 1.48;
    let mut magnitudes: Vec<f64> = values.filter(|value| value.is_finite()).map(f64::abs).collect();
    let Some(last) = magnitudes.len().checked_sub(1) else { return 0.0 };
    (DEVIATIONS_PER_MEDIAN * *magnitudes.select_nth_unstable_by(last / 2, f64::total_cmp).1).min(f64::MAX)
}
