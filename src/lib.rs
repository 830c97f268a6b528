//! CUDA kernels and GPU arrays for the Rhai scripting language.
//!
//! A host program registers a [`CudaPackage`] with its own engine:
//!
//! ```no_run
//! use rhai::{Engine, packages::Package};
//!
//! let cuda = rhai_cuda::CudaPackage::new();
//! let mut engine = Engine::new();
//! cuda.register_into_engine(&mut engine).configure(&mut engine);
//! let total: i64 = engine.eval("sum(arange(100))")?;
//! cuda.finish()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// A module imports only those listed before it.
#[doc(hidden)]
pub mod base;

#[doc(hidden)]
pub mod job;

#[doc(hidden)]
pub mod ptx;

#[doc(hidden)]
pub mod device;

mod child;

#[doc(hidden)]
pub mod emulator;

#[doc(hidden)]
pub mod cuda;

#[doc(hidden)]
pub mod worker;

#[doc(hidden)]
pub mod cpp;

#[doc(hidden)]
pub mod toolkit;

#[doc(hidden)]
pub mod compile;

#[doc(hidden)]
pub mod nvcc;

#[doc(hidden)]
pub mod runtime;

#[doc(hidden)]
pub mod kernel;

#[doc(hidden)]
pub mod array;

#[doc(hidden)]
pub mod launch;

#[doc(hidden)]
pub mod program;

#[doc(hidden)]
pub mod measure;

mod trace;

#[cfg(feature = "plot")]
mod plot;

#[doc(hidden)]
#[macro_use]
pub mod script;

#[doc(hidden)]
pub mod language;

#[doc(hidden)]
pub mod package;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod session;

#[cfg(feature = "cli")]
mod repl;

#[cfg(feature = "jupyter")]
mod jupyter;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use base::{Deadline, Error, ErrorKind, Interrupt, Stream};
pub use package::{Builder, CudaPackage, Element};
pub use script::DeviceChoice;
pub use script::error::explain;

/// Serves as a device's, the compiler's or a program's process and exits, if this process was started as one.
///
/// A program that names itself as the worker program calls this first in its `main`.
pub fn serve_worker_if_requested() {
    worker::serve_if_requested();
    compile::serve_if_requested();
    program::serve_if_requested();
}
