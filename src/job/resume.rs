//! Which earlier runs' results still hold: those of runs that read no file which has changed since.

use super::Job;
use super::folder::Folder;
use crate::base::{FileStamp, Result};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const FILES: &str = "files-";

/// A path, which need not be UTF-8, as it was when it was read.
type Reading = (OsString, Option<FileStamp>);

/// The files that this task's results depend on.
#[derive(Default)]
pub struct Dependencies {
    known: HashSet<PathBuf>,
    unpublished: Vec<Reading>,
}

impl Dependencies {
    fn note(&mut self, path: &Path) {
        if !self.known.contains(path) {
            self.known.insert(path.into());
            self.unpublished.push((path.into(), FileStamp::of(path)));
        }
    }

    /// Comes before each result, so that none is ever found without its files.
    pub fn publish(&mut self, folder: &Folder, task: usize) -> Result<()> {
        if self.unpublished.is_empty() {
            return Ok(());
        }
        folder.put(&format!("{FILES}{task}-{}", self.known.len()), &std::mem::take(&mut self.unpublished))
    }

    /// Returns the runs that can be taken up. Their files count as this one's.
    pub fn adopt_earlier_runs(&mut self, folder: &Folder) -> Vec<Folder> {
        let mut runs = folder.siblings();
        runs.retain(|run| {
            let lists = run.list(FILES).into_iter().map(|name| run.get::<Vec<Reading>>(&format!("{FILES}{name}")));
            let Some(lists) = lists.map(|list| list.ok().flatten()).collect::<Option<Vec<_>>>() else { return false };
            let holds = lists.iter().flatten().all(|(path, stamp)| FileStamp::of(path.as_ref()) == *stamp);
            lists.iter().flatten().filter(|_| holds).for_each(|(path, _)| self.note(path.as_ref()));
            holds
        });
        runs
    }
}

impl Job {
    /// The results from here on may depend on this file.
    pub fn note_read(&self, path: &Path) {
        self.dependencies.lock().note(path);
    }

    /// How many finished items each run that can be taken up has, at most.
    pub fn items_to_take_up(&self) -> usize {
        self.earlier.iter().map(super::ending::finished_items).max().unwrap_or(0)
    }
}
