//! Users' kernels: found by name in their sources, compiled for a device, and launched on plain buffers.

mod compiled;
mod guarding;
mod handle;
mod idle;
mod launcher;
mod library;
mod limits;
mod loader;
mod occupancy;
mod presets;
mod textures;

pub use compiled::{Compiled, describe};
pub use guarding::load_guarded;
pub use handle::Kernel;
pub use launcher::{Launcher, Packed, Plan};
pub use library::Library;
pub use limits::{CLUSTER_OPTION, Geometry};
pub use loader::Loader;
pub use occupancy::Occupancy;
