//! Timing steps on the device.

use super::{Device, Step};
use crate::base::Result;
use serde::{Deserialize, Serialize};
use std::time::Instant;

/// Segments to run in order, `samples` times over. Each sample is the sum of its timed segments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub segments: Vec<Segment>,
    pub samples: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub steps: Vec<Step>,
    pub timed: bool,
}

impl Trial {
    /// For a device that finishes each step as it is submitted.
    pub(super) fn time_by_clock(&self, device: &mut (impl Device + ?Sized)) -> Result<Vec<f64>> {
        let mut sample = || {
            self.segments.iter().try_fold(0.0, |seconds, segment| {
                let start = Instant::now();
                segment.steps.iter().try_for_each(|step| device.submit(step))?;
                Ok(if segment.timed { seconds + start.elapsed().as_secs_f64() } else { seconds })
            })
        };
        (0..self.samples).map(|_| sample()).collect()
    }
}
