//! Building whole programs with the real nvcc.
//!
//! nvcc lists its steps (`plan`), and we run them ourselves, a unit's device half beside its host half (`attempt`). The
//! host code becomes a shared object without the CUDA runtime (`link`), and the PTX stays outside it. Each stage is
//! cached with stamps of the files that it read (`stamp`).

mod attempt;
mod build;
mod built;
mod driver;
mod flags;
mod host;
mod image;
mod legacy;
mod link;
mod markers;
mod mend;
mod merge;
mod messages;
mod parameters;
mod plan;
mod prose;
mod request;
mod sources;
mod stamp;
#[cfg(test)]
mod tests;
mod unit;
mod workspace;

pub use built::{Built, Frame, HostVariable};
pub use driver::Nvcc;
pub use flags::split_flags;

pub use legacy::REMOVED_PROPERTIES;
pub use parameters::Parameter;
pub use request::{Input, Request};
