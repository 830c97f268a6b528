//! Runs a launch again, or one of its blocks, to answer a question about it. Nothing is kept between questions, since
//! runs repeat exactly.
//!
//! A [`Snapshot`] is the memory before a launch. A [`Rerun`] runs the launch on a copy of that, with a listener for
//! each kind of question.

mod activity;
mod control;
mod homes;
mod log;
mod requests;
mod rerun;
mod slice;
mod snapshot;
mod stepping;
mod survey;

pub use activity::{Activity, Counted};
pub use homes::Homes;
pub use requests::{Selection, WarpAccess};
pub use rerun::{Decoded, Machine, Rerun};
pub use slice::{Cause, Read, Write};
pub use snapshot::Snapshot;
pub use stepping::{Change, Contents, Stop};
pub use survey::Survey;

pub use super::code::{Pc, Variable};
pub use super::lanes::WARP;
pub use super::run::position;

use crate::base::Space;

/// The space that a generic address lies in, and the address there.
pub fn generic_space(generic: u64) -> (Space, u64) {
    let [low, high] = super::lanes::halves(generic);
    match super::memory::addresses::space_of(high) {
        Space::Global => (Space::Global, generic),
        space => (space, low.into()),
    }
}
