//! PTX as data: the parsed module, its line tables, and the pass that adds guards.

mod effects;
mod facts;
pub mod guard;
mod module;
mod parse;
mod provenance;
mod texture;
pub mod unoptimised;

pub use effects::{Effects, MayAccess};
pub use facts::{Facts, Habits, MOST_PRINTF_ARGUMENTS};
pub use module::*;
pub use parse::{mark_library_files, parse};
pub use provenance::{MAX_ROOTS, Provenance, Root};
pub use texture::TextureRead;
