//! The state behind one engine: its devices, compiler and kernels.

use crate::base::{Environment, Error, Result};
use crate::fail;
use rhai::Dynamic;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Which device to start on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// GPU 0, or the emulator where there is no driver or no GPU.
    #[default]
    Auto,
    /// The GPU with this number.
    Gpu(usize),
    /// The PTX emulator, which needs no GPU.
    Emulator,
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.parse()) {
            ("auto", _) => Ok(Self::Auto),
            ("gpu", _) => Ok(Self::Gpu(0)),
            ("emulator", _) => Ok(Self::Emulator),
            (_, Ok(number)) => Ok(Self::Gpu(number)),
            _ => fail!(Argument, "there is no device {name:?}: choose auto, gpu, emulator or a GPU's number"),
        }
    }
}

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
