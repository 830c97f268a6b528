//! PTX as data: the parsed module, its line tables, and the pass that adds guards.

mod module;

pub use module::*;
