//! Child processes of our own executable: starting them, and talking to them through shared memory.
//!
//! The device's worker, the compilers and users' programs are all started and spoken to this way.

mod channel;
mod descriptors;
mod output;
mod process;
mod ring;
mod spin;

pub use channel::Channel;
pub use output::Output;
pub use process::{Process, channel_to_parent, kill_this_process};
pub use spin::spin_until;
