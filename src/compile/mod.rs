//! From CUDA C++ to PTX and signatures.
//!
//! NVRTC compiles what the kernels reach twice, in other processes (`nvrtc`): once for the code, and once for the
//! types (`signature`). The result is kept on disk (`cache`).

mod build;
pub mod cache;
mod compiler;
mod declarations;
mod defaults;
pub mod diagnostic;
mod includer;
mod machine_code;
mod memo;
mod nvrtc;
mod program;
mod repair;
mod retouch;
mod signature;
#[cfg(test)]
mod tests;
mod unit;

pub use compiler::Compiler;
pub use declarations::Declaration;
pub use machine_code::Resources;
pub use nvrtc::serve_if_requested;
pub use program::{CType, Field, Program, Signature, SymbolInfo};
pub use signature::mangling::{qualified_name, variable_name};
pub use unit::Unit;

// The types that a caller of the compiler must name.
pub use crate::cpp::{ArgumentKind, Options, Source, SourceFile, Template};
pub use crate::toolkit::{Target, Version};
