//! From CUDA C++ to PTX and signatures.

mod program;

pub use program::{CType, Field, Program, Signature, SourceFile, SymbolInfo};
