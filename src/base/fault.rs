//! What a device found wrong, as data. The runtime puts it into the user's names.

use super::{Dim3, ErrorKind, Severity};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The remedy for two `extern __shared__` arrays that are used as if they were separate.
pub const ONE_DYNAMIC_ARRAY: &str =
    "all extern __shared__ arrays start at one address: declare one, and point into it for the other, as in b = a + n";

/// The detail of a fault in which the driver ended a kernel for taking too long.
pub const WATCHDOG: &str = "it ran longer than the display's watchdog allows (CUDA_ERROR_LAUNCH_TIMEOUT)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: ErrorKind,
    pub severity: Severity,
    /// The `id` of the step that caused it.
    pub step: u64,
    /// `None` where no thread is known: a download, or a fault that the driver reports.
    pub witness: Option<Witness>,
    /// The earlier side of a race, or a thread that waits at another barrier.
    pub other: Option<Witness>,
    pub access: Option<Access>,
    /// The assertion, the missing instruction, the driver's words, what is wrong with a barrier, or how an unwritten
    /// value steered its thread.
    pub detail: String,
}

impl Fault {
    /// A fault of which only the step is known.
    pub fn of_step(kind: ErrorKind, step: u64, detail: String) -> Self {
        Self { kind, severity: Severity::Error, step, witness: None, other: None, access: None, detail }
    }
}

/// A thread at a place in the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub thread: Dim3,
    pub block: Dim3,
    /// All that is known of `thread` and `block` is that the block had ended.
    pub is_anonymous: bool,
    pub line: Option<SourceLine>,
    /// What it did to memory there, if anything.
    pub action: Option<AccessKind>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// As the PTX's `.file` directive names it.
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The call of the function that it stands in, where that is known.
    pub called_from: Option<Arc<SourceLine>>,
}

impl SourceLine {
    /// Itself, and then the calls that led there, innermost first.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |line| line.called_from.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub space: Space,
    pub owner: Owner,
    /// Bytes from the owner's start, or the address itself if the owner is unknown.
    pub offset: i64,
    pub bytes: u32,
}

impl Access {
    /// At an address whose owner is not known.
    pub fn at(space: Space, address: u64, bytes: u32) -> Self {
        Self { space, owner: Owner::Unknown, offset: address as i64, bytes }
    }
}

/// The memory that an access was meant for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Owner {
    /// An index into the launch's regions.
    Region(u32),
    /// A `__shared__`, `__device__` or `__constant__` variable, or a local one of the unoptimised build, by its name in the PTX.
    Variable {
        name: String,
        bytes: u64,
    },
    DynamicShared {
        name: String,
        bytes: u64,
    },
    /// Dynamic shared memory of so many `bytes`, from where a named pointer points on.
    Pointer {
        name: String,
        item_bytes: u32,
        start: u64,
        bytes: u64,
    },
    /// A row or a member of something larger, as the source spells it. The offset counts its elements.
    Part {
        name: String,
        length: u64,
    },
    /// A function's local arrays.
    Frame {
        bytes: u64,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Const,
    Param,
}
