//! Running NVRTC: a job as plain data, the library, and the pool of processes that load it.

mod helper;
mod job;
mod library;
mod pool;

pub use helper::serve_if_requested;
pub use job::{HEADER_END, Job, Output};
pub use pool::Pool;
