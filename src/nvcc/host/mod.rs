//! The lines and variables of host code.

mod debug_info;
mod renumber;

pub use debug_info::{DebugInfo, Variable};
pub use renumber::{Renumbering, without_markers};
