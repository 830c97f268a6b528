//! From CUDA C++ to PTX and signatures.

mod cache;
mod compiler;
mod helper;
mod install;
mod job;
mod nvrtc;
mod pool;
mod program;
mod target;
mod toolkit;

pub use compiler::Compiler;
pub use helper::serve_if_requested;
pub use program::{CType, Field, Program, Signature, SourceFile, SymbolInfo};
pub use target::{Target, Version};
