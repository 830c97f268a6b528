//! The user's files, as the compiler needs them: UTF-8, with plain spaces and includes that Linux can follow.

use super::build::Build;
use super::flags::{Flags, absolute};
use super::plan::{C, CPP, CUDA};
use super::request::Input;
use super::stamp::Stamps;
use super::workspace::Workspace;
use crate::base::{Environment, Result, text::byte_size};
use crate::cpp::lexer::{Lexer, is_space, with_plain_spaces};
use crate::cpp::preprocess::is_system_folder;
use crate::cpp::source::{self, Excerpt, MAX_SOURCE_BYTES};
use crate::cpp::{SourceFile, library};
use serde::Serialize;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Language {
    Cuda,
    Cpp,
    C,
}

impl Language {
    /// The stem and the extension of its file in the plan.
    pub fn file(self) -> (&'static str, &'static str) {
        [(CUDA, "cu"), (CPP, "cpp"), (C, "c")][self as usize]
    }
}

/// The file that a translation unit begins with.
#[derive(Clone, Serialize)]
pub struct Main {
    /// Its place among the inputs.
    pub number: usize,
    pub language: Language,
    /// As PTX and DWARF have it.
    pub name: String,
    /// What `__FILE__` gives.
    pub spelling: String,
    pub folder: String,
    pub text: Arc<str>,
    /// What other entries of a session give it, to be read first.
    pub context: Vec<SourceFile>,
    /// No part of a cache key, so that a cell that is run again under another number is not built again.
    #[serde(skip)]
    pub display_name: Option<String>,
}

impl Main {
    pub fn read(number: usize, input: &Input, flags: &Flags, environment: &Environment) -> Result<Self> {
        let language = Language::Cuda;
        match input {
            Input::Text { text, .. } if text.len() > MAX_SOURCE_BYTES => {
                crate::fail!(Compile, "the source is over the limit of {}", byte_size(MAX_SOURCE_BYTES as u64))
            }
            Input::Text { name: display_name, text, folder } => {
                let spelling = if number == 0 { "source.cu".into() } else { format!("source{number}.cu") };
                let text = source::with_plain_line_ends(text.trim_start_matches('\u{feff}'));
                let (name, folder, display_name) = (format!("/{spelling}"), absolute(folder)?, display_name.clone());
                Ok(Self { number, language, name, spelling, folder, text, context: Vec::new(), display_name })
            }
            Input::Entry { context, own } => {
                let text = Input::Text { name: Some(own.name.clone()), text: own.code.clone(), folder: PathBuf::new() };
                let file = |(index, excerpt): (usize, &Excerpt)| SourceFile {
                    ptx_name: format!("/entry{index}.cu"),
                    display_name: Some(excerpt.name.clone()),
                    text: excerpt.code.clone(),
                };
                Ok(Self {
                    context: context.iter().enumerate().map(file).collect(),
                    ..Self::read(number, &text, flags, environment)?
                })
            }
            Input::File(path) => {
                let text = environment.allow_file(path).and_then(|()| source::read(path))?;
                let has_kernels = || Lexer::new(text.clone(), 0).any(|it| it.is("__global__") || it.is("<<<"));
                let language = match path.extension().and_then(|end| end.to_str()) {
                    Some("cpp" | "cc" | "cxx") if !flags.is_all_cuda && !has_kernels() => Language::Cpp,
                    Some("c") if !flags.is_all_cuda && !has_kernels() => Language::C,
                    _ => language,
                };
                let (name, spelling) = (absolute(path)?, path.display().to_string());
                let display_name = Some(path.strip_prefix(".").unwrap_or(path).display().to_string());
                Ok(Self {
                    number,
                    language,
                    folder: folder_of(&name),
                    name,
                    spelling,
                    text,
                    context: Vec::new(),
                    display_name,
                })
            }
        }
    }

    pub fn source_file(&self) -> SourceFile {
        SourceFile { ptx_name: self.name.clone(), display_name: self.display_name.clone(), text: self.text.clone() }
    }
}

fn folder_of(path: &str) -> String {
    path.rsplit_once('/').map_or("", |(folder, _)| folder).to_owned() + "/"
}

/// A header that was found where the user keeps files. Messages name it from the working folder.
pub fn header_file(path: &str) -> Option<SourceFile> {
    let (text, here) = (source::read(path.as_ref()).ok()?, std::env::current_dir().unwrap_or_default());
    let display_name = Some(Path::new(path).strip_prefix(here).unwrap_or(path.as_ref()).display().to_string());
    Some(SourceFile { ptx_name: path.into(), display_name, text })
}

/// A main file and all the user's headers that it may include, whatever the conditions around them.
pub struct Sources {
    files: Vec<Found>,
    /// Taken before the compiler reads anything, so that a file that is saved during the build counts as changed.
    pub stamps: Stamps,
    /// Whether the compiler cannot use the headers as they are.
    needs_copies: bool,
    /// Whether a header's name may have backslashes and the wrong case, as on Windows.
    takes_loose_names: bool,
}

struct Found {
    name: String,
    text: Arc<str>,
    /// The header names in its `#include` lines, and the files that they mean.
    includes: Vec<(Range<usize>, usize)>,
}

impl Sources {
    pub fn find(main: &Main, text: Arc<str>, build: &Build, takes_loose_names: bool) -> Result<Self> {
        let (flags, environment) = (&build.flags, build.environment());
        let first = Found { name: main.name.clone(), text: with_plain_spaces(&text), includes: Vec::new() };
        let mut sources =
            Self { files: vec![first], stamps: Stamps::default(), needs_copies: false, takes_loose_names };
        let mut real_paths = vec![fs::canonicalize(&main.name).unwrap_or_default()];
        let named: Vec<_> = flags.include.iter().filter(|folder| !is_system_folder(folder.as_ref())).cloned().collect();
        let mut next = 0;
        while let Some(file) = sources.files.get(next) {
            environment.interrupt.check()?;
            let (text, beside) =
                (file.text.clone(), if next == 0 { main.folder.clone() } else { folder_of(&file.name) });
            for (place, is_directive) in header_names(&text) {
                let quoted = [&beside, &main.folder].into_iter().filter(|_| text[place.clone()].starts_with('"'));
                let folders: Vec<_> = quoted.chain(&named).collect();
                let Some(path) = sources.resolve(&text[place.start + 1..place.end - 1], &folders) else { continue };
                environment.allow_file(path.as_ref())?;
                let real = fs::canonicalize(&path).unwrap_or_default();
                let known = real_paths.iter().position(|known| *known == real);
                let Some(index) = known.or_else(|| sources.add(path).inspect(|_| real_paths.push(real))) else {
                    continue;
                };
                sources.files[next].includes.extend(is_directive.then_some((place, index)));
            }
            next += 1;
        }
        Ok(sources)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| &*file.text)
    }

    fn resolve(&mut self, name: &str, folders: &[&String]) -> Option<String> {
        let join = |folder: &&String, name: &str| Path::new(folder).join(name).to_string_lossy().into_owned();
        let exact = folders.iter().map(|folder| join(folder, name)).find(|path| self.stamps.add_content(path));
        if exact.is_some() || !self.takes_loose_names || library::is_standard(name) || library::is_for_devices(name) {
            return exact;
        }
        let loose = folders.iter().find_map(|folder| find_ignoring_case(folder.as_ref(), name))?;
        self.needs_copies = true;
        loose.into_os_string().into_string().ok().filter(|path| self.stamps.add_content(path))
    }

    fn add(&mut self, name: String) -> Option<usize> {
        let text = source::read(name.as_ref()).ok()?;
        // A byte that is not UTF-8 decodes to U+FFFD. It is in a comment or a string, where the compiler takes it.
        let has_odd_space = text.chars().any(|it| is_space(it) && !it.is_ascii() && it != '\u{fffd}');
        self.needs_copies |= has_odd_space || fs::read(&name).is_ok_and(|bytes| bytes.contains(&0));
        self.files.push(Found { name, text: with_plain_spaces(&text), includes: Vec::new() });
        Some(self.files.len() - 1)
    }

    /// Each copy begins with a `#line` that gives it the original's name.
    pub fn write(&self, main_name: &str, context: &[SourceFile], workspace: &Workspace) -> Result<()> {
        let copy_name = |index| if index == 0 { main_name.into() } else { format!("__header{index}.h") };
        for (index, file) in self.files.iter().enumerate().take(if self.needs_copies { usize::MAX } else { 1 }) {
            let mut text = file.text.to_string();
            for (place, header) in file.includes.iter().rev().filter(|_| self.needs_copies) {
                text.replace_range(place.clone(), &format!("\"{}\"", copy_name(*header)));
            }
            let before = context.iter().filter(|_| index == 0).map(|it| (&it.ptx_name, &*it.text));
            let named =
                before.chain([(&file.name, &*text)]).map(|(name, text)| format!("#line 1 \"{name}\"\n{text}\n"));
            workspace.write(&copy_name(index), named.collect::<String>())?;
        }
        Ok(())
    }
}

/// Where `#include` and `__has_include` name a header, with its quotes or angle brackets, and whether it is the former.
fn header_names(text: &str) -> impl Iterator<Item = (Range<usize>, bool)> {
    text.match_indices("include").filter_map(|(at, word)| {
        let is_directive = text[..at].trim_end_matches([' ', '\t']).ends_with('#');
        let rest = text[at + word.len()..].trim_start_matches([' ', '\t', '(']);
        let length = rest.strip_prefix(['"', '<'])?.find(['"', '>', '\n'])? + 2;
        let start = text.len() - rest.len();
        (is_directive || text[..at].ends_with("__has_")).then_some((start..start + length, is_directive))
    })
}

fn find_ignoring_case(folder: &Path, name: &str) -> Option<PathBuf> {
    let step = |folder: PathBuf, part: &str| {
        let similar = || fs::read_dir(&folder).ok()?.flatten().find(|it| it.file_name().eq_ignore_ascii_case(part));
        Some(folder.join(part)).filter(|path| path.exists()).or_else(|| Some(similar()?.path()))
    };
    name.split(['/', '\\']).try_fold(folder.to_owned(), step).filter(|path| path.is_file())
}
