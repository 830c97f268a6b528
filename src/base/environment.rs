use super::{Console, Interrupt, Result};
use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc};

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
    /// Whether long work draws a progress bar on stderr.
    pub shows_progress: bool,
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

/// A place in a script, or in an entry at the prompt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptLine {
    /// A path, or a name such as `entry 4`.
    pub source: Option<Arc<str>>,
    pub line: u32,
}

impl ScriptLine {
    /// Sources named with this and a number are entries, not files.
    pub const ENTRY_PREFIX: &str = "entry ";
}

impl fmt::Display for ScriptLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_entry = |name: &str| name.strip_prefix(Self::ENTRY_PREFIX).is_some_and(|n| n.parse::<u64>().is_ok());
        match &self.source {
            Some(entry) if is_entry(entry) => write!(f, "{entry}, line {}", self.line),
            Some(file) => write!(f, "{file}:{}", self.line),
            None => write!(f, "line {}", self.line),
        }
    }
}
