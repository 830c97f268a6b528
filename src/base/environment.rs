use super::{Console, Interrupt, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// What the program around us provides and allows. One per engine.
#[derive(Clone, Default)]
pub struct Environment {
    pub console: Console,
    pub interrupt: Interrupt,
    /// An executable that calls the worker's entry point first in its `main`. Without one, all runs in this process.
    pub worker_program: Option<PathBuf>,
    /// Whether a missing NVRTC may be installed.
    pub may_download: bool,
    /// Whether scripts are kept from reading and writing files.
    pub files_forbidden: bool,
    /// Whether scripts may build and run whole programs, which are native code.
    pub allows_programs: bool,
    /// Whether long work draws a progress bar on stderr.
    pub shows_progress: bool,
    /// Set while a candidate is judged, whose own comments must not excuse its races.
    pub ignores_race_marks: Arc<AtomicBool>,
}

impl Environment {
    /// Called before any path that a script named is opened.
    pub fn allow_file(&self, path: &Path) -> Result<()> {
        if self.files_forbidden {
            crate::fail!(File, "cannot use {}: the host program has turned file access off", path.display());
        }
        Ok(())
    }
}
