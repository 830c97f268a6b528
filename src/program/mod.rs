//! Running whole CUDA programs.
//!
//! ```text
//! nvcc ─► shared object ─► guest (its own process) ─► server (in the session) ─► runtime
//! ```
//!
//! `api` lists the functions that programs can call. The guest forwards each call, and the server answers it with the
//! runtime, the guards and the reports that scripts use.

mod api;
mod code;
mod confinement;
mod guest;
mod process;
mod protocol;
mod run;
mod server;
mod supervisor;

pub use run::{Invocation, Run, run};
pub use supervisor::Streams;

/// Runs a program and exits, if this process was started for one.
pub fn serve_if_requested() {
    guest::serve_if_requested(api::exports);
}
