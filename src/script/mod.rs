//! The functions that scripts call: a file per topic, which converts values and leaves the work to the modules above.
//!
//! A topic file wraps ordinary functions in [`functions!`] and is listed in [`TOPICS`].

#[macro_use]
pub mod registry;

pub mod argument;
pub mod arrays;
pub mod call;
pub mod catalog;
pub mod chevrons;
pub mod error;
pub mod file_log;
pub mod glossary;
pub mod json;
pub mod show;
pub mod value;
pub mod workspace;

mod output;

mod benchmarks;
mod captured;
mod devices;
mod files;
mod inspection;
mod kernels;
mod launching;
mod parcel;
#[cfg(feature = "plot")]
mod pictures;
pub mod programs;
mod recordings;
mod records;
mod sources;
mod spreading;
mod tensor_maps;
mod textures;
#[cfg(feature = "plot")]
mod timings;
mod trace_rows;
mod tracing;
mod tuning;
mod verification;
mod waiting;

pub use argument::FromScript;
pub use call::Call;
pub use error::ScriptResult;
pub use registry::Registry;
pub use value::{Image, Value};
pub use workspace::{DeviceChoice, Workspace};

/// Adds one file's functions and types to the package.
pub type Register = fn(&mut Registry);

/// The sections of the reference, in order. Several files may share a title.
pub const TOPICS: &[(&str, Register)] = &[
    ("Kernels", kernels::register),
    ("Launching", launching::register),
    ("Launching", textures::register),
    ("Launching", tensor_maps::register),
    ("Whole programs", programs::register),
    ("Making arrays", arrays::create::register),
    ("Looking at arrays", arrays::inspect::register),
    ("Arithmetic", arrays::operators::register),
    ("Arithmetic", arrays::math::register),
    ("Reducing, sorting and multiplying", arrays::reduce::register),
    ("Reference results", arrays::references::register),
    ("Indexing and views", arrays::index::register),
    ("Indexing and views", arrays::views::register),
    ("Files", files::register),
    ("Testing", arrays::assertions::register),
    ("Devices", devices::register),
    ("Waiting", waiting::register),
    ("Experiments", benchmarks::register),
    ("Experiments", tuning::register),
    ("Experiments", recordings::register),
    ("Experiments", inspection::register),
    ("Explaining", tracing::register),
    ("Verdicts and jobs", verification::register),
    ("Verdicts and jobs", spreading::register),
    #[cfg(feature = "plot")]
    ("Pictures", pictures::register),
    ("Printing", output::register),
];
