//! The data files that a script reads and writes, for a front end that runs it again when they change.

use super::Call;
use crate::array::files::disk::DataFile;
use crate::base::{FileStamp, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// It is kept only where it is the engine's tag.
#[derive(Clone, Default)]
pub struct FileLog(Arc<Mutex<Files>>);

#[derive(Default)]
pub struct Files {
    /// As each was first found.
    pub read: BTreeMap<PathBuf, Option<FileStamp>>,
    /// As each was last left, by its canonical path.
    pub written: BTreeMap<PathBuf, Option<FileStamp>>,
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
        self.workspace.note_read(data_file.path);
        if let Some(log) = self.file_log() {
            log.0.lock().read.entry(path.into()).or_insert_with(|| FileStamp::of(data_file.path));
        }
        Ok(data_file)
    }

    /// In a job the leader writes for all tasks, once none of them can still be reading the old file.
    pub(super) fn write_file(&self, path: &str, write: impl FnOnce(&DataFile) -> Result<()>) -> Result<()> {
        let data_file = DataFile::to_write(self.workspace.environment(), Path::new(path))?;
        match self.workspace.job_in_step() {
            Some(job) => self.workspace.wait().and(job.meet(&self.spelt(), (), |_| write(&data_file)))?,
            None => write(&data_file)?,
        }
        if let Some(log) = self.file_log()
            && let Ok(path) = Path::new(path).canonicalize()
        {
            log.0.lock().written.insert(path.clone(), FileStamp::of(&path));
        }
        Ok(())
    }
}
