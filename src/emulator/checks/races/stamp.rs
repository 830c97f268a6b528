//! The race check's measure of time. A core runs one request at a time, so their numbers serve as a clock.

/// One thread's access: the number of its request, above the bits of the thread's number. 0 for none.
pub type Stamp = u32;
