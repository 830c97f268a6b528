//! How a GPU is shared between processes: by one at a time in exclusive mode, or through an MPS server.

use super::discovery::{attribute, handle};
use crate::base::{Error, ErrorKind};
use cudarc::driver::sys::{CUcomputemode, CUdevice_attribute::*};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

const MPS_CONTROL: &str = "nvidia-cuda-mps-control";

/// A control daemon that has not answered by then is not waited for.
const MPS_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sharing {
    /// Only one process can have a context.
    pub is_exclusive: bool,
    pub uses_mps: bool,
}

fn compute_mode(ordinal: u32) -> u32 {
    handle(ordinal).and_then(|device| attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)).unwrap_or(0)
}

impl Sharing {
    pub fn of(ordinal: u32) -> Self {
        // Drivers for the first releases of CUDA 12 lack the attribute. They join any daemon that listens here.
        let has_daemon = || {
            let folder = std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").unwrap_or("/tmp/nvidia-mps".into());
            PathBuf::from(folder).join("control").exists()
        };
        let enabled = handle(ordinal).and_then(|device| attribute(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED));
        Self {
            is_exclusive: compute_mode(ordinal) == CUcomputemode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS as u32,
            uses_mps: enabled.map_or_else(|_| has_daemon(), |enabled| enabled != 0),
        }
    }
}

/// Why the driver would give no context on a GPU that it calls unavailable.
pub(super) fn unavailable(ordinal: u32, cause: Error) -> Error {
    let error = |state| Error::new(ErrorKind::Device, format!("GPU {ordinal} {state}"));
    let explained = if Sharing::of(ordinal).is_exclusive {
        error("is held by another process, and its compute mode admits one at a time")
            .note("nvidia-smi lists that process; try again when it has ended")
    } else if compute_mode(ordinal) == CUcomputemode::CU_COMPUTEMODE_PROHIBITED as u32 {
        error("admits no process: its compute mode is \"prohibited\"")
    } else {
        cause
    };
    explained.note("--device chooses another GPU, or the emulator")
}

/// Has the MPS server end this process's work. A client that dies with work outstanding can hang or corrupt the others.
pub fn leave_mps() {
    let (done, finished) = std::sync::mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        for server in control_mps("get_server_list").unwrap_or_default().split_whitespace() {
            let _ = control_mps(&format!("terminate_client {server} {}", std::process::id()));
        }
        done.send(())
    });
    let _ = finished.recv_timeout(MPS_PATIENCE);
}

fn control_mps(command: &str) -> std::io::Result<String> {
    let mut control = Command::new(MPS_CONTROL).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    control.stdin.take().map(|mut input| writeln!(input, "{command}")).transpose()?;
    Ok(String::from_utf8_lossy(&control.wait_with_output()?.stdout).into())
}
