//! A shared object or an executable in memory, where no other build can evict it and no `noexec` mount can refuse it.

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

pub struct Image {
    file: File,
    bytes: Vec<u8>,
}

impl Image {
    pub(super) fn new(bytes: Vec<u8>) -> io::Result<Self> {
        let mut file = File::from(memfd_create("program", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.write_all(&bytes)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
        Ok(Self { file, bytes })
    }

    /// Child processes can load or execute this while the image lives.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsFd for Image {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
