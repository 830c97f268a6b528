//! One device as everything above it sees it: memory, commands, waiting and recovery.
//!
//! Each operation of [`Runtime`] is a [`command::Command`], which passes these stages in turn:
//!
//! ```text
//! recorder ─► journals ─► sandbox ─► queue ─► link ─► worker
//! ```

mod blame;
mod buffer;
mod caller;
mod command;
mod findings;
mod handle;
mod heap;
mod hints;
mod home;
mod journal;
mod link;
mod module;
mod pool;
mod queue;
mod read_ahead;
mod recorder;
mod recording;
mod recovery;
mod report;
mod sandbox;
mod tape;
mod transfer;
mod warnings;
mod work;

pub use buffer::{Buffer, LastLaunch};
pub use caller::{Argument, Caller, Code, KernelLabel, Passed};
pub use findings::{Finding, Findings};
pub use handle::{Journal, Runtime, Starting, target_of};
pub use module::{Function, Module, Variant};
pub use queue::TrafficLine;
pub use recorder::is_refused_read_back;
pub use recording::Recording;
pub use report::snippet_at;
pub use tape::{Tape, TapedStep};
pub use transfer::Mailbox;
pub use work::{Dispatch, Effect, Use};
