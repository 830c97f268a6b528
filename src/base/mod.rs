//! Plain data that every other module shares.

mod c_stream;
mod console;
mod cores;
mod dim3;
mod dtype;
mod environment;
mod error;
mod fault;
mod file_stamp;
pub mod host_memory;
mod interrupt;
mod list;
mod progress;
mod replacement;
mod scalar;
mod script_line;
mod table;
pub mod text;

pub use c_stream::c_stream;
pub use console::{Console, Stream, Utterance};
pub use cores::{CORES_VARIABLE, cores};
pub use dim3::Dim3;
pub use dtype::DType;
pub use environment::Environment;
pub use error::{Error, ErrorKind, FaultOrigin, Result, Severity, Snippet};
pub use fault::{Access, AccessKind, Fault, ONE_DYNAMIC_ARRAY, Owner, SourceLine, Space, WATCHDOG, Witness};
pub use file_stamp::FileStamp;
pub use interrupt::{Deadline, Interrupt, POLL_INTERVAL};
pub use list::index_in;
pub use progress::Progress;
pub use replacement::Replacement;
pub use scalar::Scalar;
pub use script_line::ScriptLine;
pub use table::Table;
