//! How many of the host's cores this process keeps busy.

/// The tasks of a job on one machine each get their share through it.
pub const CORES_VARIABLE: &str = "RHAI_CUDA_CORES";

pub fn cores() -> usize {
    let wanted = std::env::var(CORES_VARIABLE).ok().and_then(|text| text.parse().ok()).filter(|cores| *cores > 0);
    wanted.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}
