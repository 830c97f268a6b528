//! A user's launch in the user's words, kept for the report of its faults.

use crate::base::{DType, Dim3, Result, ScriptLine};
use crate::compile::{DebugBuild, Declaration, Resources, SourceFile};
use crate::ptx::Habits;
use smallvec::SmallVec;
use std::{num::NonZeroU32, sync::Arc};

#[derive(Clone)]
pub struct Caller {
    pub kernel: Arc<KernelLabel>,
    pub line: ScriptLine,
    /// One for each of the launch's uses.
    pub arguments: Vec<Argument>,
    pub threads: u64,
    pub grid: Dim3,
    pub block: Dim3,
    pub habits: Habits,
}

pub struct KernelLabel {
    pub name: String,
    pub code: Arc<dyn Code>,
}

/// The source that a kernel was compiled from.
pub trait Code: Send + Sync {
    fn files(&self) -> &[SourceFile];

    /// The `-G` build of each of its translation units that has one.
    fn debug_builds(&self) -> Vec<&DebugBuild>;

    /// Of the variable that the PTX calls `symbol`.
    fn declaration(&self, symbol: &str) -> Declaration {
        Declaration::of(symbol, self.debug_builds())
    }

    /// What the assembler says of the kernel that the PTX calls `entry`. This compiles.
    fn resources(&self, entry: &str) -> Result<Resources>;

    /// Refuses inline assembly that a GPU's driver would refuse, unless the build has done so. This may compile.
    fn check_inline_assembly(&self) -> Result<()> {
        Ok(())
    }

    /// What gives memory that nothing has written.
    fn allocator(&self) -> &'static str {
        "`empty`"
    }

    /// Where memory that nothing wrote comes from, and how to have it written.
    fn advice_on_unwritten(&self) -> &'static str {
        "`empty` leaves an array unwritten, and `zeros` does not"
    }
}

#[derive(Clone)]
pub struct Argument {
    pub name: Arc<str>,
    /// What a program's host code calls it.
    pub host_name: Option<Arc<str>>,
    /// Of the array's elements, which the kernel may see as other items.
    pub dtype: Option<DType>,
    /// The size of what the kernel's pointer points to, or 0 if that is not known.
    pub item_bytes: u32,
    /// For a matrix that the kernel reaches through row pointers, the items in a row.
    pub row_length: Option<NonZeroU32>,
    pub passed: Passed,
    /// Of an array of several axes. Otherwise empty.
    pub shape: SmallVec<[u64; 2]>,
}

impl Argument {
    pub fn new(name: Arc<str>, item_bytes: u32) -> Self {
        let (host_name, dtype, row_length, shape) = Default::default();
        Self { name, host_name, dtype, item_bytes, row_length, passed: Passed::Whole, shape }
    }

    /// Its shape if its elements are the kernel's items. Otherwise empty.
    pub(super) fn shape_of_items(&self) -> &[u64] {
        if self.dtype.is_some_and(|dtype| dtype.size() == self.item_bytes as usize) { &self.shape } else { &[] }
    }

    /// An item as a script would index it, if the array has several axes.
    pub(super) fn in_shape(&self, mut index: u64) -> Option<String> {
        let mut indices = Vec::new();
        for &length in self.shape_of_items().get(1..)?.iter().rev() {
            indices.insert(0, index.checked_rem(length)?.to_string());
            index /= length;
        }
        Some(format!("{}[{index}, {}]", self.name, indices.join(", ")))
    }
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
