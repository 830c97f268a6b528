use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Differs after an edit or a replacement.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileStamp(u64, u64, i64, i64);

impl FileStamp {
    /// `None` unless it is a regular file.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self(file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
    }
}
