//! What compiling one source file gives.

use super::sources::Main;
use crate::base::Error;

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
            let bare = Error::new(warning.kind, &warning.headline).notes(warning.notes.clone());
            *warning = snippets.into_iter().fold(bare, Error::snippet);
        }
        self
    }
}
