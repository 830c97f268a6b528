//! What a child prints. It goes to a file in memory rather than a pipe, so that no flood can block the child.

use rustix::fs::{FallocateFlags, MemfdFlags, OFlags};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub struct Output {
    file: File,
    taken: u64,
}

impl Output {
    pub fn create() -> io::Result<Self> {
        let file = File::from(rustix::fs::memfd_create("rhai-cuda output", MemfdFlags::CLOEXEC)?);
        rustix::fs::fcntl_setfl(&file, OFlags::APPEND)?;
        Ok(Self { file, taken: 0 })
    }

    pub fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// What has come since the last call. While the child may still be writing, only its `whole_lines`.
    pub fn take(&mut self, whole_lines: bool) -> String {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = vec![0; length.saturating_sub(self.taken) as usize];
        if bytes.is_empty() || self.file.read_exact_at(&mut bytes, self.taken).is_err() {
            return String::new();
        }
        if whole_lines {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        }
        self.taken += bytes.len() as u64;
        let _ =
            rustix::fs::fallocate(&self.file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, self.taken);
        String::from_utf8_lossy(&bytes).into()
    }
}
