//! The one test suite. `RHAI_CUDA_DEVICE` selects the device that it runs on.

pub mod support;

mod arrays;
