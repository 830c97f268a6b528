//! The state behind one engine: its devices, compiler and kernels.

use crate::base::{Environment, Result};
use crate::fail;
use rhai::Dynamic;
use std::path::{Path, PathBuf};

pub use crate::worker::DeviceChoice;

pub struct Workspace {
    environment: Environment,
}

impl Workspace {
    pub fn new(environment: Environment, _device: DeviceChoice, _checked: bool) -> Self {
        Self { environment }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Starts the device in the background.
    pub fn start_device(&self) {}

    /// Waits for launched work. It starts no device.
    pub fn wait(&self) -> Result<()> {
        Ok(())
    }

    /// Computes the pending arrays, then waits.
    pub fn finish(&self) -> Result<()> {
        self.wait()
    }

    /// From here on, kernels follow the edits made to their files so far.
    pub fn begin_entry(&self) {}

    /// The kernels of pasted CUDA C++, by name.
    pub fn define_kernels(&self, _text: &str, _folder: &Path) -> Result<Vec<(String, Dynamic)>> {
        fail!(Compile, "there is no compiler yet")
    }

    /// The files that scripts have loaded.
    pub fn loaded_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Stops the device's work after an interrupt or a time-out, and says which arrays that cost.
    pub fn recover(&self) -> Vec<String> {
        Vec::new()
    }
}
