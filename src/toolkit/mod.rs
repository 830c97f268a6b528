//! NVIDIA's compilers, headers and libraries: found among what is installed, or installed from Python packages.

mod find;
mod install;
mod setup;
mod target;
mod tool;

pub use find::{Library, Toolkit, find_cublas, find_library};
pub use install::Part;
pub use setup::{Toolkits, required_headers};
pub use target::{Target, Version};
pub use tool::run_to_end;
