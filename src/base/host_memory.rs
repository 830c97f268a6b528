//! How much of the host's memory a script's strings, lists and maps may take.

use super::text::byte_size;
use super::{Error, ErrorKind, Result};
use rustix::process::{Resource, getrlimit};
use std::fs::read_to_string;
use std::sync::LazyLock;

const VARIABLE: &str = "RHAI_CUDA_HOST_GIB";

/// One operation can briefly take four times the size of its operand, as `text += text` does.
const SHARE_OF_MEMORY: u64 = 5;
/// `ulimit` also counts what the allocator has only reserved.
const SHARE_OF_ADDRESSES: u64 = 16;

/// How many bytes a script may hold.
pub static LIMIT: LazyLock<u64> = LazyLock::new(|| {
    let gibibytes = std::env::var(VARIABLE).ok().and_then(|text| text.parse::<f64>().ok()).filter(|size| *size > 0.0);
    gibibytes.map_or_else(default_limit, |size| (size * f64::from(1 << 30)) as u64)
});

/// The least that the machine, the container and `ulimit` allow.
fn default_limit() -> u64 {
    let machine = numbers_in("/proc/meminfo").first().map(|kibibytes| kibibytes << 10);
    let container = numbers_in("/sys/fs/cgroup/memory.max").pop();
    let memory = [machine, container].into_iter().flatten().map(|bytes| bytes / SHARE_OF_MEMORY);
    let addresses = [Resource::Data, Resource::As].into_iter().filter_map(|resource| getrlimit(resource).current);
    memory.chain(addresses.map(|bytes| bytes / SHARE_OF_ADDRESSES)).min().unwrap_or(u64::MAX)
}

/// Those among the words of a file in `/proc` or `/sys`.
pub fn numbers_in(path: &str) -> Vec<u64> {
    read_to_string(path).unwrap_or_default().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

/// Refuses one value that would be past the limit by itself.
pub fn check_size(what: &str, count: u64, each: usize) -> Result<()> {
    if count.saturating_mul(each as u64) <= *LIMIT {
        return Ok(());
    }
    Err(refusal(format!("{what} of length {count} does not fit in")).note("zeros(n) makes an array on the device"))
}

/// `subject` ends in words such as "does not fit in".
pub fn refusal(subject: String) -> Error {
    let headline = format!("{subject} the {} of host memory that a script may use", byte_size(*LIMIT));
    Error::new(ErrorKind::OutOfMemory, headline).note(format!("{VARIABLE} sets that limit"))
}
