//! The memory through which guards and the host talk: an added parameter, some device memory, and records.

/// This many ranges of reachable memory fit in the parameters. More go in device memory.
pub const INLINE_RANGES: usize = 16;

/// One 64-bit word of the parameter that a guarded kernel gains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The address of a zeroed [`State`] in device memory.
    State,
    /// The address of a zeroed [`Report`] in host memory.
    Report,
    /// The address of a word in host memory, which a fault sets to 1.
    Faulted,
    /// The address of a word that the kernel sets to `PreviousStep` as it starts.
    Stamp,
    PreviousStep,
    Step,
    /// The address of the sorted, disjoint `[start, end)` pairs that the launch may reach; 0 if they are inline.
    Table,
    /// How many pairs there are: at least one.
    TableLength,
    /// One of the inline table's words.
    Inline(usize),
    /// Where the array starts whose pointer is at this offset of the parameters.
    Start(u32),
    /// At how many byte offsets an access of this extent fits in that array: none unless its pointer is so aligned.
    Places {
        param: u32,
        extent: u64,
        align: u32,
    },
}

impl Word {
    /// Every kernel's words start with these, so that called functions find them.
    pub(super) const COMMON: [Self; 8] = [
        Self::State,
        Self::Report,
        Self::Faulted,
        Self::Stamp,
        Self::PreviousStep,
        Self::Step,
        Self::Table,
        Self::TableLength,
    ];
}

/// What the threads of all guarded kernels on a device share. Only its layout is used.
#[repr(C)]
pub struct State {
    /// How many threads have faulted.
    pub faults: u64,
    pub printf_calls: u64,
}

/// The first threads to fault. The host picks among them, since each instruction that guards spend on that would
/// slow down the loading of every kernel. Only its layout is used.
#[repr(C)]
pub struct Report {
    pub records: [Record; RECORDS],
    /// The first record's assertion, ending in a zero unless it was cut.
    pub text: [u8; 256],
}

/// Enough for two whole blocks.
pub const RECORDS: usize = 2048;

/// A fault as a guard writes it down.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Record {
    pub thread: [u32; 3],
    /// One more than its index in [`super::Guarded::sites`], so that 0 marks an unused record.
    pub site: u32,
    pub block: [u32; 3],
    /// The low half of the step.
    pub step: u32,
    /// How far the access is from the start of each of its site's bounds. For an assertion, its line.
    pub offsets: [i64; crate::ptx::MAX_ROOTS],
}
