//! A user's launch in the user's words, kept for the report of its faults.

use crate::base::ScriptLine;
use crate::compile::{Declaration, SourceFile};
use smallvec::SmallVec;
use std::{num::NonZeroU32, sync::Arc};

#[derive(Clone)]
pub struct Caller {
    pub kernel: Arc<KernelLabel>,
    pub line: ScriptLine,
    /// One for each of the launch's uses.
    pub arguments: SmallVec<[Argument; 4]>,
    pub threads: u64,
}

pub struct KernelLabel {
    pub name: String,
    pub code: Arc<dyn Code>,
}

/// The source that a kernel was compiled from. It is asked only after a fault, and never under the runtime's lock.
pub trait Code: Send + Sync {
    fn files(&self) -> &[SourceFile];

    /// Of the variable that the PTX calls `symbol`. This may compile.
    fn declaration(&self, symbol: &str) -> Declaration;

    /// Where memory that nothing wrote comes from, and how to have it written.
    fn advice_on_unwritten(&self) -> &'static str {
        "`empty` leaves an array unwritten, and `zeros` does not"
    }
}

#[derive(Clone)]
pub struct Argument {
    pub name: Arc<str>,
    /// The size of what the kernel's pointer points to, or 0 if that is not known.
    pub item_bytes: u32,
    /// For a matrix that the kernel reaches through row pointers, the items in a row.
    pub row_length: Option<NonZeroU32>,
    pub passed: Passed,
}

/// How the memory that a kernel may reach relates to the array that it comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Passed {
    Whole,
    /// A dense view of a part of it.
    Part,
    /// A dense copy of a strided view.
    Packed,
    /// All of it, through a pointer to this item.
    Pointer {
        item: u64,
    },
}
