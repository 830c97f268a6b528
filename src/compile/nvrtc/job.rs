//! One run of NVRTC as plain data, so that it can be sent to another process.

use crate::compile::cache::Key;
use serde::{Deserialize, Serialize};

/// What stands before this line of a source may be precompiled.
pub const HEADER_END: &str = "#pragma nv_hdrstop";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub source: String,
    /// Files that exist only in memory: their names and their texts.
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
    /// Kernel templates to instantiate.
    pub instances: Vec<String>,
    /// As in `sm_90`. A compiler that is older than this takes its newest.
    pub architecture: u32,
    /// Whether the source needs the `a` variant of the architecture.
    pub specific: bool,
    /// Whether to go on from PTX to machine code.
    pub assemble: bool,
    /// Jobs with the same value share a precompiled header.
    pub precompiled: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub succeeded: bool,
    pub log: String,
    pub ptx: String,
    pub cubin: Vec<u8>,
    /// The PTX name of each of [`Job::instances`].
    pub entries: Vec<String>,
}

impl Job {
    pub fn with_options(&self, options: &[&str]) -> Self {
        let mut job = self.clone();
        job.options.extend(options.iter().map(ToString::to_string));
        // A precompiled header serves only the options that it was made with.
        job.precompiled = job.precompiled.map(|header| Key::of(&(header, options)).short());
        job
    }
}
