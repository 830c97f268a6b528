//! CUDA kernels and GPU arrays for the Rhai scripting language.

// A module imports only those listed before it.
#[doc(hidden)]
pub mod base;

#[doc(hidden)]
pub mod ptx;

#[doc(hidden)]
pub mod device;

#[doc(hidden)]
pub mod compile;

#[doc(hidden)]
pub mod script;
