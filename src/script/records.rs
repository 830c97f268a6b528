//! Lists of maps, of benchmarks or of `traffic` rows, as the rows of a report or a plot.

use super::argument::expected;
use super::tuning::Tuning;
use super::{benchmarks, inspection, programs};
use crate::base::Result;
use crate::measure::Measurement;
use crate::runtime::TrafficLine;
use rhai::{Dynamic, Map};
use std::collections::BTreeSet;

/// Those of a map, a benchmark, a row of `traffic` or a program's launch.
pub fn fields(value: &Dynamic) -> Option<Map> {
    let of_benchmark = || value.read_lock::<Measurement>().map(|result| benchmarks::fields(&result));
    let of_traffic = || value.read_lock::<TrafficLine>().map(|row| inspection::fields(&row));
    let of_launch = || value.read_lock::<programs::ProgramLaunch>().map(|launch| programs::fields(&launch));
    value.as_map_ref().ok().map(|map| map.clone()).or_else(of_benchmark).or_else(of_traffic).or_else(of_launch)
}

/// One of our own results as the list or the map of its data.
pub fn plain(value: &Dynamic) -> Option<Dynamic> {
    if !value.is_variant() {
        return None;
    }
    let of_tuning = || value.read_lock::<Tuning>().map(|tuning| tuning.rows().into());
    let of_run = || value.read_lock::<programs::Finished>().map(|run| run.parts().into());
    fields(value).map(Dynamic::from_map).or_else(of_tuning).or_else(of_run)
}

/// The fields of each item, if `value` is a tuning or a list that starts with a record.
pub fn records(value: &Dynamic) -> Result<Option<Vec<Map>>> {
    if let Some(tuning) = value.read_lock::<Tuning>() {
        return records(&tuning.rows().into());
    }
    let Some(items) = value.as_array_ref().ok().filter(|items| items.first().and_then(fields).is_some()) else {
        return Ok(None);
    };
    let record = |item| fields(item).ok_or_else(|| expected("a map, as the first row is", item));
    items.iter().map(record).collect::<Result<_>>().map(Some)
}

/// The keys that any of them has.
pub fn keys(records: &[Map]) -> BTreeSet<&str> {
    let mut keys = BTreeSet::new();
    keys.extend(records.iter().flat_map(Map::keys).map(|key| key.as_str()));
    keys
}
