//! What compiling one source file gives.

use super::host::Renumbering;
use super::parameters::Parameter;
use super::sources::Main;
use super::stamp::Stamps;
use crate::base::Error;
use crate::compile::DebugBuild;
use crate::compile::cache::Key;
use crate::cpp::SourceFile;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Default, Serialize, Deserialize)]
pub struct Unit {
    pub cuda_major: u32,
    /// The path of the assembler.
    pub ptxas: String,
    /// The user's own, the main one first.
    pub files: Vec<SourceFile>,
    pub ptx: Option<Arc<str>>,
    pub debug_build: Option<DebugBuild>,
    pub kernels: Vec<(String, Vec<Parameter>)>,
    pub warnings: Vec<Error>,
    pub renumbering: Renumbering,
    /// Of the object in the cache. `None` if device code refers to other files, and must be compiled as relocatable.
    pub object_key: Option<Key>,
    /// Empty in a unit that came from the cache.
    #[serde(skip)]
    pub object: Vec<u8>,
    pub stamps: Stamps,
}

impl Unit {
    pub fn name(&self) -> &str {
        self.files[0].display_name.as_deref().unwrap_or("the source")
    }

    /// A cached unit under its source's present name, since a cell gets a new one each time that it runs.
    pub fn named(mut self, main: &Main) -> Self {
        let old = std::mem::replace(&mut self.files[0], main.source_file()).display_name;
        for warning in &mut self.warnings {
            let mut snippets = warning.snippets.clone();
            snippets.iter_mut().filter(|it| it.file == old).for_each(|it| it.file = main.display_name.clone());
            *warning = Error::new(warning.kind, &warning.headline).notes(warning.notes.clone()).snippets(snippets);
        }
        self
    }
}
