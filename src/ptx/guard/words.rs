//! The memory through which guards and the host talk: an added parameter, some device memory, and a record.

/// This many ranges of reachable memory fit in the parameters. More go in device memory.
pub const INLINE_RANGES: usize = 16;

/// One 64-bit word of the parameter that a guarded kernel gains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// The address of a zeroed [`State`] in device memory.
    State,
    /// The address of a [`Record`] in host memory.
    Record,
    /// The address of a word in host memory, which is set to 1 once the record is whole.
    Faulted,
    /// The address of a word that the kernel sets to `Step - 1` as it starts.
    Stamp,
    Step,
    /// The address of the sorted, disjoint `[start, end)` pairs that the launch may reach; 0 if they are inline.
    Table,
    /// How many pairs there are: at least one.
    TableLength,
    /// One of the inline table's words.
    Inline(usize),
    /// Where the array starts whose pointer is at this offset of the parameters.
    Start(u32),
    /// At how many byte offsets an access of this extent fits in that array.
    Places(u32, u64),
}

impl Word {
    /// Every kernel's words start with these, so that called functions find them.
    pub(super) const COMMON: [Self; 7] =
        [Self::State, Self::Record, Self::Faulted, Self::Stamp, Self::Step, Self::Table, Self::TableLength];
}

/// What the threads of all guarded kernels on a device share. Only its layout is used.
#[repr(C)]
pub struct State {
    /// The step and site of the first fault. Later ones may be mere consequences.
    pub first_fault: u64,
    /// The lowest thread that faulted there, inverted, so that reports do not vary from run to run.
    pub lowest_thread: u64,
    pub record_lock: u64,
    pub printf_calls: u64,
}

/// A fault as a guard writes it down.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Record {
    pub step: u64,
    /// Indexes [`super::Guarded::sites`].
    pub site: u32,
    /// `x | y << 10 | z << 20`.
    pub thread: u32,
    pub block: [u32; 4],
    /// How far the access is from the start of each of its site's bounds. For an assertion, its line.
    pub offsets: [i64; crate::ptx::MAX_ROOTS],
    /// A failed assertion, ending in a zero unless it was cut.
    pub text: [u8; 256],
}
