//! The device that code is compiled for.

use serde::{Deserialize, Serialize};

/// A major and a minor number.
pub type Version = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub compute_capability: Version,
    /// The newest CUDA that the driver knows. `None` for the emulator.
    pub driver_version: Option<Version>,
}

impl Target {
    /// A driver refuses PTX from a newer compiler, and CUDA 13 dropped everything before Turing.
    pub fn accepts(self, nvrtc: Version) -> bool {
        nvrtc.0 >= 12
            && self.driver_version.is_none_or(|driver| nvrtc <= driver)
            && (nvrtc.0 == 12 || !self.is_before_turing())
    }

    pub fn is_before_turing(self) -> bool {
        self.compute_capability < (7, 5)
    }

    /// The first release that knows this GPU. An older one compiles for an older GPU, and the driver translates that.
    pub fn first_release(self) -> Version {
        match self.compute_capability {
            (..10, _) => (12, 0),
            (10, 0 | 1) | (12, 0) => (12, 8),
            (10 | 12, _) => (12, 9),
            _ => (13, 0),
        }
    }

    /// Extras must go with the compiler, which may be older than the driver: this is the target to get them for.
    pub fn with_driver(self, version: Version) -> Self {
        Self { driver_version: Some(version), ..self }
    }

    /// As in `sm_90`.
    pub fn architecture(self) -> u32 {
        self.compute_capability.0 * 10 + self.compute_capability.1
    }
}
