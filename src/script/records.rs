//! Lists of maps, of benchmarks or of `traffic` rows, as the rows of a report or a plot.

use super::argument::expected;
use super::trace_rows::TraceRow;
use super::tuning::Tuning;
use super::{benchmarks, inspection, programs, tracing};
use crate::base::Result;
use crate::measure::Measurement;
use crate::runtime::TrafficLine;
use crate::trace::Why;
use rhai::{Dynamic, Map};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Those of a map, a benchmark, a row of `traffic` or of a trace, or a program's launch.
pub fn fields(value: &Dynamic) -> Option<Map> {
    let of_benchmark = || value.read_lock::<Measurement>().map(|result| benchmarks::fields(&result));
    let of_traffic = || value.read_lock::<TrafficLine>().map(|row| inspection::fields(&row));
    let of_launch = || value.read_lock::<programs::ProgramLaunch>().map(|launch| programs::fields(&launch));
    let of_trace = || value.read_lock::<TraceRow>().map(|row| row.fields());
    let of_map = value.as_map_ref().ok().map(|map| map.clone());
    of_map.or_else(of_benchmark).or_else(of_traffic).or_else(of_launch).or_else(of_trace)
}

/// One of our own results as the list or the map of its data.
pub fn plain(value: &Dynamic) -> Option<Dynamic> {
    if !value.is_variant() {
        return None;
    }
    let of_tuning = || value.read_lock::<Tuning>().map(|tuning| tuning.rows().into());
    let of_run = || value.read_lock::<programs::Finished>().map(|run| run.parts().into());
    let of_why = || value.read_lock::<Arc<Why>>().map(|why| tracing::why_fields(&why));
    fields(value).or_else(of_why).map(Dynamic::from_map).or_else(of_tuning).or_else(of_run)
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
