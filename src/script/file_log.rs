//! The data files that a script reads and writes, for a front end that runs it again when they change.

use super::Call;
use crate::array::files::disk::DataFile;
use crate::base::Result;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Differs after an edit or a replacement.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    /// `None` unless it is a regular file.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self(file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
    }
}

/// It is kept only where it is the engine's tag.
#[derive(Clone, Default)]
pub struct FileLog(Arc<Mutex<Files>>);

#[derive(Default)]
pub struct Files {
    /// As each was first found.
    pub read: BTreeMap<PathBuf, Option<Stamp>>,
    /// As each was last left, by its canonical path.
    pub written: BTreeMap<PathBuf, Option<Stamp>>,
}

impl FileLog {
    pub fn take(&self) -> Files {
        std::mem::take(&mut self.0.lock())
    }
}

impl Call<'_> {
    fn file_log(&self) -> Option<FileLog> {
        self.rhai.tag()?.read_lock::<FileLog>().map(|log| log.clone())
    }

    pub(super) fn file_to_read<'a>(&'a self, path: &'a str) -> Result<DataFile<'a>> {
        let data_file = DataFile::to_read(self.workspace.environment(), Path::new(path))?;
        if let Some(log) = self.file_log() {
            log.0.lock().read.entry(path.into()).or_insert_with(|| Stamp::of(data_file.path));
        }
        Ok(data_file)
    }

    pub(super) fn write_file(&self, path: &str, write: impl FnOnce(&DataFile) -> Result<()>) -> Result<()> {
        write(&DataFile::to_write(self.workspace.environment(), Path::new(path))?)?;
        if let Some(log) = self.file_log()
            && let Ok(path) = Path::new(path).canonicalize()
        {
            log.0.lock().written.insert(path.clone(), Stamp::of(&path));
        }
        Ok(())
    }
}
