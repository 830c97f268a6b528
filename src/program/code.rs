//! A program's source, as the reports of its kernels' faults need it.

use crate::base::{Interrupt, Result};
use crate::compile::{DebugBuild, Resources, SourceFile};
use crate::nvcc::Built;
use crate::runtime::Code;
use std::sync::Arc;

pub struct ProgramCode {
    pub built: Arc<Built>,
    pub interrupt: Interrupt,
}

impl Code for ProgramCode {
    fn files(&self) -> &[SourceFile] {
        &self.built.files
    }

    fn resources(&self, entry: &str) -> Result<Resources> {
        self.built.resources(entry, &self.interrupt)
    }

    fn debug_builds(&self) -> Vec<&DebugBuild> {
        self.built.debug_builds().collect()
    }

    fn allocator(&self) -> &'static str {
        "cudaMalloc"
    }

    fn advice_on_unwritten(&self) -> &'static str {
        "cudaMalloc leaves memory unwritten: copy values to it, or clear it with cudaMemset"
    }
}
