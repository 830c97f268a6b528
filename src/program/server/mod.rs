//! The CUDA runtime API, served in the session on the runtime that scripts use.
//!
//! [`Server`] holds one run's state. Each other module serves a part of the API, as functions of that state.

pub mod blas;
pub mod copies;
pub mod graphs;
pub mod kernels;
pub mod launches;
pub mod memory;
pub mod properties;
pub mod signals;
pub mod streams;
pub mod tensor_maps;
pub mod textures;

mod allocations;
mod diagnosis;
mod faults;
mod mirrors;
mod order;
mod profile;
mod site;
mod state;
mod waits;

pub use allocations::Kind;
pub use diagnosis::status_of;
pub use profile::{CopyTotal, LaunchRecord};
pub use state::{Answer, Failure, Server};
pub use waits::{finish, settle, synchronize_device};
