//! The C++ front end: as much of a user's source as can be known without a compiler.
//!
//! A source is split into tokens (`lexer`), read with its includes and macros (`preprocess`), and split into
//! declarations (`outline`), from which the text for NVRTC is rendered. `entries` keeps the definitions that a
//! session's entries share.

pub mod brackets;
pub mod entries;
pub mod lexer;
pub mod library;
mod location;
mod options;
pub mod outline;
mod prelude;
pub mod preprocess;
pub mod source;
mod template;
#[cfg(test)]
mod tests;
pub mod words;

pub use location::Location;
pub use options::{Options, check_definition};
pub use prelude::Prelude;
pub use source::{Source, SourceFile};
pub use template::{ArgumentKind, Template};
