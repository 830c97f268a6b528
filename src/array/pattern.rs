//! Where in an array its wrong elements lie, in words. The pattern often names the mistake: a dropped tile, a stride.

use super::layout::Shape;
use crate::base::text::{count, listing};
use std::ops::Range;

/// More ranges than this are no pattern.
const MOST_RANGES: usize = 4;

/// Gathers flat positions, which must come in rising order.
pub struct Pattern {
    shape: Shape,
    /// For each axis, how many elements there are at each of its positions.
    counts: Vec<Vec<usize>>,
    total: usize,
    flat: Range<usize>,
}

impl Pattern {
    pub fn new(shape: &[usize]) -> Self {
        let counts = shape.iter().map(|length| vec![0; *length]).collect();
        Self { shape: shape.into(), counts, total: 0, flat: 0..0 }
    }

    pub fn add(&mut self, flat: usize) {
        self.flat = if self.total == 0 { flat } else { self.flat.start }..flat + 1;
        self.total += 1;
        let mut rest = flat;
        for counts in self.counts.iter_mut().rev() {
            let length = counts.len();
            counts[rest % length] += 1;
            rest /= length;
        }
    }

    /// There is nothing to say of one element, of all of them, or of scattered ones.
    pub fn describe(&self) -> Option<String> {
        if self.total < 2 || self.total == self.size() {
            return None;
        }
        self.as_box().or_else(|| self.as_end()).or_else(|| self.as_edges()).or_else(|| self.as_bounds())
    }

    fn size(&self) -> usize {
        self.shape.iter().product()
    }

    fn touched(&self, axis: usize) -> usize {
        self.counts[axis].iter().filter(|count| **count > 0).count()
    }

    /// All combinations of some positions on each axis.
    fn as_box(&self) -> Option<String> {
        let axes = 0..self.shape.len();
        if axes.clone().map(|axis| self.touched(axis)).product::<usize>() != self.total {
            return None;
        }
        let partial = axes.filter(|axis| self.touched(*axis) < self.shape[*axis]);
        let parts: Vec<String> = partial.map(|axis| self.spell(axis, |count| count > 0)).collect::<Option<_>>()?;
        Some(format!("they are {}", parts.join(" of ")))
    }

    fn as_end(&self) -> Option<String> {
        let end = if self.flat.start == 0 { "first" } else { "last" };
        let is_end = self.flat.len() == self.total && (self.flat.start == 0 || self.flat.end == self.size());
        is_end.then(|| format!("they are the {end} {} in row order", count(self.total as u64, "element")))
    }

    /// Whole rows together with whole columns, as the last tiles of a matrix are.
    fn as_edges(&self) -> Option<String> {
        let (mut parts, mut outside) = (Vec::new(), 1);
        for (axis, length) in self.shape.iter().enumerate() {
            let is_whole = |count| count == self.size() / length;
            let whole = self.counts[axis].iter().filter(|count| is_whole(**count)).count();
            outside *= length - whole;
            if whole > 0 {
                parts.push(format!("all of {}", self.spell(axis, is_whole)?));
            }
        }
        (self.total == self.size() - outside).then(|| format!("they are {}", listing(&parts)))
    }

    /// Only where so many elements would not keep to that share of an axis by chance.
    fn as_bounds(&self) -> Option<String> {
        let bound = |axis: usize| {
            let (counts, length) = (&self.counts[axis], self.shape[axis]);
            let is_telling = |kept: usize| (kept as f64 / length as f64).powf(self.total as f64 - 2.0) < 1e-3;
            let span = counts.iter().position(|count| *count > 0)?..counts.iter().rposition(|count| *count > 0)? + 1;
            let exact = self.spell(axis, |count| count > 0).filter(|_| is_telling(self.touched(axis)));
            exact.or_else(|| is_telling(span.len()).then(|| self.name(axis, &[span])))
        };
        let parts: Vec<String> = (0..self.shape.len()).filter_map(bound).collect();
        (!parts.is_empty()).then(|| format!("they all lie in {}", parts.join(" of ")))
    }

    /// The positions of an axis whose counts are chosen, if they are a few ranges or repeat one.
    fn spell(&self, axis: usize, is_chosen: impl Fn(usize) -> bool) -> Option<String> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for (position, _) in self.counts[axis].iter().enumerate().filter(|(_, count)| is_chosen(**count)) {
            match ranges.last_mut() {
                Some(last) if last.end == position => last.end += 1,
                _ => ranges.push(position..position + 1),
            }
        }
        match period_of(&ranges, self.shape[axis]) {
            Some(period) => Some(format!("{}, repeated every {period}", self.name(axis, &ranges[..1]))),
            None => (ranges.len() <= MOST_RANGES).then(|| self.name(axis, &ranges)),
        }
    }

    fn name(&self, axis: usize, ranges: &[Range<usize>]) -> String {
        let length = self.shape[axis];
        let spell = |Range { start, end }: &Range<usize>| match end - start {
            1 => start.to_string(),
            _ => format!("{start}..{end}"),
        };
        let (noun, of_axis) = match (self.shape.len(), axis) {
            (1, _) => ("element", String::new()),
            (2, 0) => ("row", String::new()),
            (2, _) => ("column", String::new()),
            _ => ("position", format!(" on axis {axis}")),
        };
        let plural = if matches!(ranges, [only] if only.len() == 1) { "" } else { "s" };
        let tail = match ranges {
            [only] if only.end == length && only.len() == 1 => " (the last)".into(),
            [only] if only.end == length => format!(" (the last {})", only.len()),
            _ => String::new(),
        };
        format!("{noun}{plural} {}{of_axis}{tail}", listing(&ranges.iter().map(spell).collect::<Vec<_>>()))
    }
}

/// The distance at which the first range recurs, at least twice and up to the end of the axis.
fn period_of(ranges: &[Range<usize>], length: usize) -> Option<usize> {
    let [first, second, _, ..] = ranges else { return None };
    let period = second.start - first.start;
    let expected = (first.start..length).step_by(period).map(|start| start..(start + first.len()).min(length));
    expected.eq(ranges.iter().cloned()).then_some(period)
}
