//! Small files that tasks leave for each other. Only exclusive creation and renaming are asked of the file system.

use crate::base::{Error, ErrorKind, Replacement, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("tasks exchange plain data")
}

impl Folder {
    /// Other users can neither read results nor forge them.
    pub fn create(path: PathBuf) -> Result<Self> {
        let folder = Self { path };
        folder.check(DirBuilder::new().recursive(true).mode(0o700).create(&folder.path))?;
        Ok(folder)
    }

    /// It need not be there yet.
    pub fn within(&self, name: &str) -> Self {
        Self { path: self.path.join(name) }
    }

    pub fn check<T>(&self, result: std::result::Result<T, impl std::fmt::Display>) -> Result<T> {
        result.map_err(|cause| {
            Error::new(ErrorKind::File, format!("the job cannot use its folder {}: {cause}", self.path.display()))
                .note("RHAI_CUDA_JOB_FOLDER names another place, which all tasks must see")
        })
    }

    /// Readers see the file whole or not at all.
    pub fn put(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let write = || {
            let replacement = Replacement::new(&self.path)?;
            replacement.file().write_all(&encode(value))?;
            // NFS sends a file's bytes when it is closed.
            drop(replacement.file().try_clone()?);
            replacement.finish(&self.path.join(name))
        };
        self.check(write())
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        // NFS remembers that a name was missing, until its folder is opened again.
        drop(File::open(&self.path));
        match fs::read(self.path.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => self.decode(&self.check(bytes)?).map(Some),
        }
    }

    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        self.check(postcard::from_bytes(bytes))
    }

    /// True for the first task to ask, whose number the file then holds.
    pub fn claim(&self, name: &str, task: usize) -> Result<bool> {
        match File::create_new(self.path.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            created => self.check(created.and_then(|mut file| file.write_all(&encode(&task)))).map(|()| true),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    pub fn remove(&self, name: &str) {
        // The whole folder goes in the end.
        let _ = fs::remove_file(self.path.join(name));
    }

    /// The names that start with `prefix`, each without it.
    pub fn list(&self, prefix: &str) -> Vec<String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(entry.file_name().to_str()?.strip_prefix(prefix)?.into())).collect()
    }

    /// The folders beside this one.
    pub fn siblings(&self) -> Vec<Self> {
        let parent = Self { path: self.path.with_file_name("") };
        parent.list("").iter().map(|name| parent.within(name)).filter(|other| other.path != self.path).collect()
    }
}
