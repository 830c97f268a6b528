//! What the two processes say to each other.

use crate::base::{Error, ErrorKind, Result};
use crate::cuda::Sharing;
use crate::device::{Action, DeviceId, DeviceInfo, Image, Limit, Span, Step, Trial};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, str::FromStr};

/// The first argument of a process that is to be a worker.
pub const WORKER_ARGUMENT: &str = "--rhai-cuda-worker";

/// Which device to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceChoice {
    /// GPU 0, or the emulator where there is no driver or no GPU.
    #[default]
    Auto,
    /// The GPU of this number.
    Gpu(u32),
    /// The emulator, even where there is a GPU.
    Emulator,
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.trim().to_lowercase().as_str() {
            "auto" | "" => Self::Auto,
            "gpu" => Self::Gpu(0),
            "emulator" => Self::Emulator,
            number => Self::Gpu(number.parse().map_err(|_| {
                Error::new(
                    ErrorKind::Argument,
                    format!("{text:?} is not a device: use auto, gpu, a number or emulator"),
                )
            })?),
        })
    }
}

impl From<DeviceId> for DeviceChoice {
    fn from(id: DeviceId) -> Self {
        match id {
            DeviceId::Gpu(ordinal) => Self::Gpu(ordinal),
            DeviceId::Emulator => Self::Emulator,
        }
    }
}

/// The first message to a worker.
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answered with a [`GpuList`], after which the worker ends.
    ListGpus,
    /// Answered at once with a [`Found`], and again when the device is open.
    Open(DeviceChoice),
}

/// Each GPU, or what is wrong with it; or why there is none.
pub type GpuList = std::result::Result<Vec<Result<DeviceInfo>>, String>;

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub info: DeviceInfo,
    /// Why `auto` took the emulator.
    pub no_gpu: Option<String>,
    pub sharing: Sharing,
}

/// Encodes as [`Request::Submit`] does, without moving the step.
#[derive(Serialize)]
pub enum Borrowed<'a> {
    Submit { id: u64, action: &'a Action },
}

/// A call of the `Device` trait. Those that return a value, and `Load` and `Record`, are answered.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "steps are the hot path, and boxing would allocate for each")]
pub enum Request {
    Submit(Step),
    Wait,
    Reserve {
        wanted: Option<u64>,
        bytes: u64,
    },
    /// The answer says whether a descriptor follows on the socket.
    CreateMemory(Span),
    /// With a descriptor on the socket.
    AdoptMemory(Span),
    ReleaseMemory(Span),
    FreeMemory,
    AttachBoard,
    /// With a descriptor on the socket.
    Attach,
    Load(u32, Image),
    LoadMany(Vec<(u32, Image)>),
    Unload(u32),
    Bind {
        module: u32,
        entry: String,
        function: u32,
    },
    Symbol {
        module: u32,
        name: String,
    },
    Record(u32, Vec<Step>),
    Time(Trial),
    LoadMatrixLibrary(PathBuf),
    Attributes,
    EncodeTensorMap(crate::device::TensorMap),
    RaiseLimit(Limit, u64),
}

pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("cannot reach the device's worker: {cause}"))
}
