//! The one test suite. `RHAI_CUDA_DEVICE` selects the device that it runs on.

mod commands;
mod embedding;
mod emulator;
mod entries;
mod files;
mod guards;
mod language;
mod limits;
#[cfg(feature = "plot")]
mod pictures;
mod program_entries;
mod prompt;
pub mod support;

mod arrays;
mod cuda_entries;
mod devices;
mod experiments;
mod faults;
mod hopper;
mod launching;
mod machines;
mod pointers;
mod programs;
mod recovery;
mod reference;
mod saving;
mod scripts;
mod sources;
mod textures;
mod tracing;
mod verdicts;
