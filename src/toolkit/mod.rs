//! NVIDIA's compilers, headers and libraries: found among what is installed, or installed from Python packages.

mod find;
mod install;
mod setup;
mod target;

pub use find::{Library, Toolkit, find_cublas};
pub use install::{Part, run_to_end};
pub use setup::{Toolkits, required_headers};
pub use target::{Target, Version};
