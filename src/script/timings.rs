//! Benchmarks and tunings as the bars of a chart.

use super::tuning::Tuning;
use crate::measure::Measurement;
use rhai::Dynamic;

/// The name and the median of each: a list's in order, and a tuning's right ones from the fastest.
pub fn of(value: &Dynamic) -> Option<Vec<(String, f64)>> {
    let timing = |it: &Measurement| (it.name.clone(), it.median);
    if let Some(tuning) = value.read_lock::<Tuning>() {
        return Some(tuning.named_ranking().iter().map(timing).collect());
    }
    let one = |item: &Dynamic| item.read_lock::<Measurement>().map(|it| timing(&it));
    match value.as_array_ref() {
        Ok(list) if !list.is_empty() => list.iter().map(one).collect(),
        _ => one(value).map(|only| vec![only]),
    }
}
