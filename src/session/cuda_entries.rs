//! Entries of CUDA C++, whose kernels become variables.

use super::history::Repeat;
use super::mixed::Mixed;
use super::programs::ProgramOptions;
use super::saving::repeat_of;
use super::{Ending, Session, Shown, Typed, lexer};
use crate::base::text::listing;
use crate::base::{Error, ErrorKind, Result};
use crate::cpp::entries::{Author, Entries, Entry};
use crate::cpp::source::Excerpt;
use crate::cpp::{Options, Source};
use crate::kernel::Library;
use crate::nvcc::Input;
use rhai::Dynamic;
use std::sync::{Arc, Weak};
use std::time::Instant;

/// What the session's CUDA C++ has defined.
#[derive(Default)]
pub struct Definitions {
    pub entries: Entries,
    compiled: Vec<EntryKernels>,
}

/// A library, and its kernels by name.
type Kernels = (Arc<Library>, Vec<(String, Dynamic)>);

/// The kernels of one entry. They follow other entries for as long as a script holds one.
struct EntryKernels {
    entry: Arc<Entry>,
    library: Weak<Library>,
    kernels: Vec<String>,
}

impl Session {
    /// Defines the entry's CUDA C++, runs its `main` if it has one, and then its Rhai. `magic` is its `%%cuda` line.
    pub(super) fn run_cuda_entry(&mut self, typed: Typed, magic: &str, options: &ProgramOptions) -> Ending {
        let Mixed { cuda, rhai, .. } = self.split_mixed(typed.code);
        let (name, shown) = (typed.name.into(), typed.shown.into());
        let text = Excerpt { name, shown, code: cuda.as_str().into(), is_foreign: false };
        let (count, start) = (self.cuda.entries.count(), Instant::now());
        let ending = self.supervise(typed.name, |session| Ok(session.enter_cuda(text, typed.author, options)?));
        if self.cuda.entries.count() > count {
            self.history.add(&format!("{magic}\n{}", cuda.trim()), typed.author, repeat_of(&ending, start.elapsed()));
        }
        match ending {
            Ending::Done(_) if !lexer::code(&rhai).is_empty() => self.run_rhai(typed.name, &rhai),
            ending => ending,
        }
    }

    /// If the kernels do not compile, the definitions stay as they were.
    fn enter_cuda(&mut self, text: Excerpt, author: &Author, options: &ProgramOptions) -> Result<Option<Shown>> {
        let mut entries = self.cuda.entries.clone();
        let mut for_kernels = Options { flags: options.kernel_flags(), ..Options::default() };
        let entry = entries.add(text, author.clone(), &for_kernels, self.workspace().environment())?;
        let source = entries.source_of(&entry);
        // For a program, nvcc gives the same warnings.
        for_kernels.flags.extend(entry.has_main.then(|| "-w".into()));
        let kernels =
            entry.has_kernels.then(|| self.workspace().define_kernels(source.clone(), for_kernels)).transpose();
        let kernels = kernels.map_err(|error| with_former_owner(error, &entries));
        let (Source::Entry { context, own }, true) = (source, entry.has_main) else {
            let lines = self.define(entries, entry, kernels?)?;
            return Ok((!lines.is_empty()).then(|| Shown::text(lines.join("\n"))));
        };

        let mut options = options.clone();
        options.inputs.insert(0, Input::Entry { context, own });
        match kernels {
            Ok(kernels) => {
                let names: Vec<_> = kernels.iter().flat_map(|(_, all)| all).map(|(name, _)| name.clone()).collect();
                self.define(entries, entry, kernels)?;
                let note = (!names.is_empty()).then(|| format!("a script can still launch {}", listing(&names)));
                let is_unbuilt = |error: &Error| matches!(error.kind, ErrorKind::Compile | ErrorKind::Device);
                self.run_program(&options)
                    .map_err(|error| if is_unbuilt(&error) { error.notes(note) } else { error })?;
            }
            Err(refusal) if refusal.kind == ErrorKind::Compile => {
                // nvcc takes some kernels that NVRTC does not.
                let ran = self.run_program(&options);
                if ran.as_ref().is_err_and(|error| matches!(error.kind, ErrorKind::Compile | ErrorKind::Device)) {
                    return Err(refusal);
                }
                entry.names().into_iter().for_each(|name| self.interpreter.remove_kernel(name));
                self.define(entries, entry, None)?;
                let news = format!("note: a script cannot launch this program's kernels: {}", refusal.headline);
                self.workspace().environment().console.notice(news);
                ran?;
            }
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Makes `entries`, whose newest is `entry`, the session's. Returns the lines that say what that has defined.
    fn define(&mut self, entries: Entries, entry: Arc<Entry>, kernels: Option<Kernels>) -> Result<Vec<String>> {
        self.cuda.entries = entries;
        let kept: Vec<_> = kernels.iter().flat_map(|(_, kernels)| kernels).map(|(name, _)| name.clone()).collect();
        self.drop_kernels_of(&entry.author, &kept);
        let followers = self.update_followers();
        let mut lines = Vec::new();
        if let Some((library, kernels)) = kernels {
            self.warn_of_copied_variables(&entry);
            lines.push(self.declare_kernels(kernels)?);
            self.cuda.compiled.push(EntryKernels { entry, library: Arc::downgrade(&library), kernels: kept });
        } else if !entry.names().is_empty() {
            lines.push(format!("kept {} for the kernels that follow", listing(&entry.names())));
        }
        lines.extend(followers);
        Ok(lines)
    }

    /// For a cell that held CUDA C++ and is now run without.
    pub(super) fn forget_cell(&mut self, author: &Author) {
        if self.cuda.entries.forget(author) {
            self.drop_kernels_of(author, &[]);
            self.update_followers().into_iter().for_each(|news| self.workspace().environment().console.notice(news));
            self.history.add("", author, Repeat::Succeeds);
        }
    }

    /// Removes the variables of the kernels that a cell no longer has, unless a later cell has taken the name.
    fn drop_kernels_of(&mut self, author: &Author, kept: &[String]) {
        let compiled = &self.cuda.compiled;
        let Some(last) =
            compiled.iter().rposition(|it| it.entry.author == *author && matches!(author, Author::Cell(Some(_))))
        else {
            return;
        };
        let is_taken =
            |name: &String| kept.contains(name) || compiled[last + 1..].iter().any(|it| it.kernels.contains(name));
        for name in compiled[last].kernels.iter().filter(|name| !is_taken(name)) {
            self.interpreter.remove_kernel(variable_for(name));
        }
    }

    /// Gives each entry's kernels the present versions of what they use. Says which of them that changes.
    fn update_followers(&mut self) -> Option<String> {
        let Definitions { entries, compiled } = &mut self.cuda;
        compiled.retain(|it| it.library.strong_count() > 0);
        let has_changed = |it: &&EntryKernels| {
            it.library.upgrade().is_some_and(|library| library.follow(entries.source_of(&it.entry)))
        };
        let changed = compiled.iter().filter(has_changed).filter(|it| entries.is_current(&it.entry));
        let names: Vec<_> = changed.flat_map(|it| &it.kernels).collect();
        (!names.is_empty()).then(|| format!("{} will be compiled again with this change", listing(&names)))
    }

    /// Each entry's kernels are one module on the device, with its own variables.
    fn warn_of_copied_variables(&self, entry: &Entry) {
        let Definitions { entries, compiled } = &self.cuda;
        for variable in entries.variables_of(entry).into_iter().filter(|_| !entry.has_main) {
            let mut others = compiled.iter().filter(|it| entries.is_current(&it.entry));
            if let Some(other) = others.find(|it| entries.variables_of(&it.entry).contains(&variable)) {
                self.workspace().environment().console.notice(format!(
                    "warning: these kernels have their own {}, and not that of {} from {}: enter them together to share it",
                    variable.0,
                    listing(&other.kernels),
                    other.entry.name()
                ));
            }
        }
    }

    /// Makes a variable of each kernel, and returns their signatures.
    pub(super) fn declare_kernels(&mut self, kernels: Vec<(String, Dynamic)>) -> Result<String> {
        let mut signatures = Vec::new();
        for (name, kernel) in kernels {
            signatures.push(self.printer().text(&kernel)?);
            if rhai::is_valid_identifier(variable_for(&name)) {
                self.interpreter.define_kernel(variable_for(&name), kernel);
            }
        }
        Ok(signatures.join("\n"))
    }
}

fn variable_for(kernel: &str) -> &str {
    kernel.rsplit("::").next().unwrap_or(kernel)
}

/// Says where a name that the compiler misses has gone.
fn with_former_owner(error: Error, entries: &Entries) -> Error {
    let missing = error.headline.strip_prefix("identifier \"").and_then(|rest| rest.strip_suffix("\" is undefined"));
    let note = missing.and_then(|name| {
        let owner = entries.former_owner(name)?.name();
        Some(format!("{name} was part of {owner}, and running that again replaces all of it: put {name} here, or in an entry of its own"))
    });
    error.notes(note)
}
