//! A set of elements as a few boxes of ranges: `a[9, 0..8]`, `x[0..64 by 2]`.

use std::fmt;

/// Evenly spaced positions on one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    pub start: usize,
    pub count: usize,
    pub step: usize,
    /// Of the axis.
    length: usize,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { start, count, step, length } = *self;
        let end = (start + count * step).min(length);
        match (count, step) {
            (1, _) => write!(f, "{start}"),
            (_, 1) => write!(f, "{start}..{end}"),
            _ => write!(f, "{start}..{end} by {step}"),
        }
    }
}

/// Boxes that together hold exactly these flat positions, which rise.
pub fn boxes(flat: &[usize], shape: &[usize]) -> Vec<Vec<Run>> {
    let Some((length, inner)) = shape.split_first() else { return vec![vec![]] };
    let stride = inner.iter().product::<usize>().max(1);
    // A vector has no boxes within its positions, which saves a list for each element.
    let within = |slice: &[usize]| if inner.is_empty() { vec![] } else { boxes(slice, inner) };
    let slices: Vec<(usize, Vec<Vec<Run>>)> = flat
        .chunk_by(|a, b| a / stride == b / stride)
        .map(|slice| (slice[0] / stride % length, within(slice)))
        .collect();
    let (mut found, mut rest) = (vec![], &slices[..]);
    while let [(start, contents), later @ ..] = rest {
        let step = later.first().map_or(1, |next| next.0 - start);
        let goes_on = |(index, slice): (usize, &(usize, _))| slice.0 == start + index * step && slice.1 == *contents;
        let mut count = rest.iter().enumerate().take_while(|&slice| goes_on(slice)).count();
        // The last may begin a range without gaps, and two far apart are no pattern.
        count -=
            usize::from(step > 1 && count > 1 && rest.get(count).is_some_and(|next| next.0 == rest[count - 1].0 + 1));
        let count = if step > 1 && count < 3 { 1 } else { count };
        let run = Run { start: *start, count, step: if count == 1 { 1 } else { step }, length: *length };
        match inner {
            [] => found.push(vec![run]),
            _ => found.extend(contents.iter().map(|inner| [&[run], &inner[..]].concat())),
        }
        rest = &rest[count..];
    }
    found
}

/// The first few boxes in words, and how many `noun`s the others hold.
pub fn spell(flat: &[usize], shape: &[usize], noun: &str, name: impl Fn(&[Run]) -> String) -> String {
    const MOST_SHOWN: usize = 6;
    let boxes = boxes(flat, shape);
    let (shown, others) = boxes.split_at(boxes.len().min(MOST_SHOWN));
    let more: usize = others.iter().map(|runs| runs.iter().map(|run| run.count).product::<usize>()).sum();
    let more = (more > 0).then(|| format!(" and {}", crate::base::text::count(more as u64, &format!("more {noun}"))));
    shown.iter().map(|runs| name(runs)).collect::<Vec<_>>().join(", ") + more.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn boxes_hold_each_position_once(positions in prop::collection::btree_set(0..84usize, 1..84), rank in 1..4usize) {
            let shape = [&[84][..], &[7, 12], &[3, 4, 7]][rank - 1];
            let flat = Vec::from_iter(positions);
            let expand = |runs: Vec<Run>| runs.iter().zip(shape).fold(vec![0], |outer, (run, length)| {
                outer.iter().flat_map(|at| (0..run.count).map(move |n| at * length + run.start + n * run.step)).collect()
            });
            let mut held: Vec<usize> = boxes(&flat, shape).into_iter().flat_map(expand).collect();
            held.sort_unstable();
            prop_assert_eq!(held, flat);
        }
    }
}
