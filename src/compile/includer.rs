//! A header often takes names from the file that includes it. Such a one is read through that file.

use super::compiler::Compiler;
use super::diagnostic::Diagnostic;
use super::unit::Unit;
use crate::base::{Error, ErrorKind};
use crate::cpp::preprocess::{File, Preprocessed};
use crate::cpp::source::{self, Source};
use std::fs;
use std::path::{Path, PathBuf};

/// In the order in which they are tried.
const EXTENSIONS: [&str; 5] = ["cu", "cuh", "h", "hpp", "cpp"];
const MAX_CANDIDATES: usize = 1000;
const MAX_LEVELS: usize = 3;

impl Compiler {
    /// The same kernels as part of a file nearby that includes theirs and declares the name that `error` misses.
    pub fn with_includer(&self, unit: &Unit, error: &Error) -> Option<Unit> {
        let diagnostic = Diagnostic::error(error.headline.clone(), None);
        let name = diagnostic.missing_name().filter(|name| !unit.outline().declares(name))?;
        let files = &unit.outline().source.files;
        if files.iter().any(|file| file.is_context) {
            return None;
        }
        let header = real_path(&files[0])?;
        let own: Vec<_> = files.iter().filter_map(real_path).collect();
        candidates(&header, &unit.options().include).filter(|path| !own.contains(path)).find_map(|path| {
            let mut read = Preprocessed::new(&Source::from_file(&path), unit.options(), &self.0.environment).ok()?;
            read.files.iter().find(|file| real_path(file).as_ref() == Some(&header))?;
            for file in &mut read.files {
                file.is_context = real_path(file).is_none_or(|path| !own.contains(&path));
            }
            let news = format!("{} lacks {name}, so it is read as part of {}", header.display(), path.display());
            read.warnings.push(Error::new(ErrorKind::Compile, news));
            Unit::of(read, unit.options().clone()).ok().filter(|whole| whole.outline().declares(name))
        })
    }
}

fn real_path(file: &File) -> Option<PathBuf> {
    file.path.as_ref()?.canonicalize().ok()
}

/// The sources that mention the header, and then those that mention them: beside it, one folder up, or in an include
/// folder.
fn candidates<'a>(header: &'a Path, include: &'a [PathBuf]) -> impl Iterator<Item = PathBuf> {
    let folders = header.ancestors().skip(1).take(2).chain(include.iter().map(PathBuf::as_path));
    let sources_in = |folder: &Path| {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let rank = |path: &Path| EXTENSIONS.iter().position(|it| path.extension().is_some_and(|end| end == *it));
        let mut ranked: Vec<_> = paths.filter_map(|path| Some((rank(&path)?, path.canonicalize().ok()?))).collect();
        ranked.sort();
        ranked.into_iter().map(|(_, path)| path)
    };
    let mut unseen: Vec<_> = folders.flat_map(sources_in).take(MAX_CANDIDATES).collect();
    let next_level = move |included: &Vec<PathBuf>| {
        let names: Vec<_> = included.iter().filter_map(|path| path.file_name()?.to_str()).collect();
        let mentions = |text: &str| names.iter().any(|name| text.contains(name));
        Some(unseen.extract_if(.., |path| source::read(path).is_ok_and(|text| mentions(&text))).collect())
    };
    std::iter::successors(Some(vec![header.to_owned()]), next_level).skip(1).take(MAX_LEVELS).flatten()
}
