//! From CUDA C++ to PTX and signatures.
//!
//! NVRTC compiles what the kernels reach twice, in other processes (`nvrtc`): once for the code, and once without
//! optimisation, for the types (`signature`) and the emulator's checks (`unoptimised`). The result is kept on disk (`cache`).

mod build;
pub mod cache;
mod compiler;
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
pub mod unoptimised;

pub use compiler::{Compiler, background_thread};
pub use machine_code::{Resources, refused_instruction, source_line_before};
pub use nvrtc::serve_if_requested;
pub use program::{CType, Field, Program, Signature, SymbolInfo};
pub use repair::is_mismatch;
pub use signature::mangling::{qualified_name, variable_name};
pub use unit::Unit;
pub use unoptimised::{DebugBuild, Declaration};

// The types that a caller of the compiler must name.
pub use crate::cpp::{ArgumentKind, Options, Source, SourceFile, Template};
pub use crate::toolkit::{Target, Version};
