//! What the two processes say to each other.

use super::ring::{Patience, Ring};
use crate::base::{Error, ErrorKind, Result};
use crate::device::{DeviceId, DeviceInfo, Image, Span, Step, Trial};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{os::unix::net::UnixStream, path::PathBuf, str::FromStr};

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
}

/// Messages go through the rings. The socket carries descriptors, and its closing ends the worker.
pub struct Channel {
    pub socket: UnixStream,
    outgoing: Ring,
    incoming: Ring,
    scratch: Vec<u8>,
}

pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("cannot reach the device's worker: {cause}"))
}

impl Channel {
    pub fn new(socket: UnixStream, outgoing: Ring, incoming: Ring) -> Self {
        Self { socket, outgoing, incoming, scratch: vec![] }
    }

    pub fn send(&mut self, message: &impl Serialize, patience: Patience) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.scratch);
        bytes.clear();
        bytes.extend([0; 8]);
        self.scratch = postcard::to_extend(message, bytes).map_err(broken)?;
        let length = self.scratch.len() - 8;
        self.scratch[..8].copy_from_slice(&(length as u64).to_le_bytes());
        self.outgoing.send(&self.scratch, patience)
    }

    pub fn spin_for_messages(&mut self, limit: std::time::Duration) {
        self.incoming.spin = limit;
    }

    pub fn has_message(&mut self) -> bool {
        self.incoming.has_bytes()
    }

    pub fn receive<T: DeserializeOwned>(&mut self, patience: Patience) -> Result<T> {
        let mut length = [0; 8];
        self.incoming.receive(&mut length, patience)?;
        self.scratch.resize(u64::from_le_bytes(length) as usize, 0);
        self.incoming.receive(&mut self.scratch, patience)?;
        postcard::from_bytes(&self.scratch).map_err(broken)
    }
}
