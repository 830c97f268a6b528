//! A run's launches and copies, with their times.

use crate::base::Dim3;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::Duration;

/// Later launches are run, but not listed.
const MOST_LAUNCHES: usize = 100_000;

#[derive(Clone, Debug)]
pub struct LaunchRecord {
    pub kernel: Arc<str>,
    pub grid: Dim3,
    pub block: Dim3,
    pub smem: u64,
    pub host_line: Option<u32>,
    /// On the device, with its checks. `None` if it did not finish.
    pub seconds: Option<f64>,
}

/// All copies in one direction.
#[derive(Clone, Debug)]
pub struct CopyTotal {
    pub direction: &'static str,
    pub count: u64,
    pub bytes: u64,
    /// How long the calls took, without waiting for kernels.
    pub time: Duration,
}

#[derive(Default)]
pub struct Profile {
    /// Whether launches are listed and timed.
    pub is_wanted: bool,
    pub launches: Vec<LaunchRecord>,
    pub copies: Vec<CopyTotal>,
    /// The launches whose times are still to come, with the marks before and after each.
    awaited: Vec<(usize, [u64; 2])>,
}

impl Profile {
    pub fn has_room(&self) -> bool {
        self.is_wanted && self.launches.len() < MOST_LAUNCHES
    }

    pub fn add_launch(&mut self, record: LaunchRecord, marks: [u64; 2]) {
        self.awaited.push((self.launches.len(), marks));
        self.launches.push(record);
    }

    pub fn add_copy(&mut self, direction: &'static str, bytes: u64, time: Duration) {
        let index = self.copies.iter().position(|total| total.direction == direction).unwrap_or_else(|| {
            self.copies.push(CopyTotal { direction, count: 0, bytes: 0, time: Duration::ZERO });
            self.copies.len() - 1
        });
        let total = &mut self.copies[index];
        (total.count, total.bytes, total.time) = (total.count + 1, total.bytes + bytes, total.time + time);
    }

    /// `marks` has the time of each mark since the last call.
    pub fn take_times(&mut self, marks: &FxHashMap<u64, f64>) {
        for (index, [before, after]) in self.awaited.drain(..) {
            self.launches[index].seconds = marks.get(&after).zip(marks.get(&before)).map(|(end, start)| end - start);
        }
    }
}
