//! What a device saw, for those who want all of it and not only the first fault.

use super::queue::TrafficLine;
use crate::base::{Error, ScriptLine};
use crate::device::Footprint;

/// What the emulator saw in a sandbox.
#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Error>,
    pub traffic: Vec<TrafficLine>,
}

/// What has happened since the last collection.
pub struct Collection {
    pub findings: Vec<Finding>,
    pub footprints: Vec<Footprint>,
    /// The id of each mark, with the device's clock in seconds.
    pub marks: Vec<(u64, f64)>,
}

/// A fault, with the addresses that its words leave out.
pub struct Finding {
    pub error: Error,
    /// Where in global memory it happened.
    pub address: Option<u64>,
    /// The start of the memory that the access was meant for, if that is known.
    pub meant: Option<u64>,
    /// What the thread did there, such as "wrote", and the element outside its array, as the headline has them.
    pub verb: &'static str,
    pub element: String,
    /// `None` unless a user's launch caused it.
    pub launched_at: Option<ScriptLine>,
}
