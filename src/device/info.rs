//! What a device says about itself and about a loaded kernel.

use crate::base::Dim3;
use crate::ptx::ClusterBounds;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeviceId {
    Gpu(u32),
    Emulator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    Gpu,
    Emulator,
}

/// Sizes are in bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub index: u32,
    pub name: String,
    pub kind: DeviceKind,
    pub uuid: Option<String>,
    pub bus_id: Option<String>,
    /// The newest CUDA that the driver runs, as (major, minor).
    pub driver_version: Option<(u32, u32)>,
    pub compute_capability: (u32, u32),
    pub sm_count: u32,
    pub total_memory: u64,
    pub l2_cache: u64,
    /// Bytes a second, from the memory's clock and bus width.
    pub peak_bandwidth: Option<f64>,
    pub clock_hz: Option<f64>,
    pub warp_size: u32,
    pub max_threads_per_block: u32,
    pub max_block: Dim3,
    pub max_grid: Dim3,
    /// Static and dynamic shared memory that one block can ask for.
    pub max_smem: u32,
    pub smem_per_sm: u32,
    /// Shared memory that the system takes from each block.
    pub reserved_smem: u32,
    pub registers_per_sm: u32,
    pub max_threads_per_sm: u32,
    pub max_blocks_per_sm: u32,
}

impl DeviceInfo {
    /// The most blocks in a cluster.
    pub fn max_cluster(&self) -> u32 {
        match self.compute_capability.0 {
            ..9 => 1,
            9 | 10 => 16,
            _ => 8,
        }
    }

    pub fn id(&self) -> DeviceId {
        match self.kind {
            DeviceKind::Gpu => DeviceId::Gpu(self.index),
            DeviceKind::Emulator => DeviceId::Emulator,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FunctionInfo {
    /// `None` on the emulator, which allocates none.
    pub registers: Option<u32>,
    pub static_smem: u32,
    pub local_bytes: u32,
    pub max_threads: u32,
    /// It syncs its grid, so all its blocks must be resident at once.
    pub cooperative: bool,
    pub cluster: ClusterBounds,
}
