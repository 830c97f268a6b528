//! From CUDA C++ to PTX and signatures.
//!
//! A source is read with its includes (`preprocess`), and all that no kernel reaches is blanked (`blank`). NVRTC
//! compiles that twice, in other processes (`pool`): once for the code, and once for the types (`signature`).

mod blank;
mod build;
mod cache;
mod compiler;
mod declarations;
mod diagnostic;
mod helper;
mod includer;
mod install;
mod job;
mod lexer;
mod library;
mod machine_code;
mod memo;
mod nvrtc;
mod options;
mod place;
mod pool;
mod preprocess;
mod program;
mod repair;
mod retouch;
mod setup;
mod signature;
mod source;
mod target;
mod template;
#[cfg(test)]
mod tests;
mod toolkit;
mod unit;

pub use compiler::Compiler;
pub use declarations::Declaration;
pub use helper::serve_if_requested;
pub use machine_code::Resources;
pub use options::Options;
pub use program::{CType, Field, Program, Signature, SourceFile, SymbolInfo};
pub use source::Source;
pub use target::{Target, Version};
pub use template::{ArgumentKind, Template};
pub use unit::Unit;
