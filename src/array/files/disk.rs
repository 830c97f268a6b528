//! Opening, finding and replacing files, with errors that name them.

use crate::base::host_memory::{LIMIT, refusal};
use crate::base::text::{byte_size, listing};
use crate::base::{Environment, Error, ErrorKind, Interrupt, Replacement, Result};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

const LONGEST_TEXT: u64 = 4 << 30;

/// A path that a script named and may use.
pub struct DataFile<'a> {
    pub path: &'a Path,
    pub environment: &'a Environment,
    verb: &'static str,
}

/// A text file's contents.
pub struct Decoded {
    pub text: String,
    /// Whether some bytes were not of its encoding, and have become U+FFFD.
    pub is_lossy: bool,
}

impl Decoded {
    /// Names the first line that has lost something.
    pub fn loss(&self) -> Option<String> {
        let (before, _) = self.is_lossy.then(|| self.text.split_once(char::REPLACEMENT_CHARACTER))??;
        Some(format!("line {} is not UTF-8", before.matches('\n').count() + 1))
    }
}

impl<'a> DataFile<'a> {
    pub fn to_read(environment: &'a Environment, path: &'a Path) -> Result<Self> {
        environment.allow_file(path).map(|()| Self { path, environment, verb: "read" })
    }

    pub fn to_write(environment: &'a Environment, path: &'a Path) -> Result<Self> {
        environment.allow_file(path).map(|()| Self { path, environment, verb: "write" })
    }

    /// In lower case.
    pub fn extension(&self) -> String {
        self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::new(ErrorKind::File, format!("cannot {} {}: {cause}", self.verb, self.path.display()))
    }

    /// Names the file in a library's error.
    pub fn check<T>(&self, result: std::result::Result<T, impl Display>) -> Result<T> {
        result.map_err(|cause| self.error(cause))
    }

    /// For a file that is read, though not all of it as it stands.
    pub fn warn(&self, what: impl Display, advice: &str) {
        warn(self.environment, format!("{}: {what}", self.path.display()), advice);
    }

    /// Refuses contents of so many `bytes` that the script may not hold them.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        if bytes <= *LIMIT {
            Ok(())
        } else {
            Err(refusal(format!("the data of {} does not fit in", self.path.display())))
        }
    }

    /// Warns of the entries that arrays cannot hold. It is an error only if none was `loaded`.
    pub(super) fn pass_over(&self, reasons: &[String], loaded: usize, advice: &str) -> Result<()> {
        const MOST_NAMED: usize = 3;
        if reasons.is_empty() {
            return Ok(());
        }
        let more = reasons.len().saturating_sub(MOST_NAMED);
        let mut named = reasons[..reasons.len() - more].to_vec();
        named.extend((more > 0).then(|| format!("and {more} more")));
        if loaded == 0 {
            return Err(self.error(named.join("; ")).note(advice));
        }
        warn(self.environment, format!("part of {} is left out: {}", self.path.display(), named.join("; ")), advice);
        Ok(())
    }

    pub(super) fn progress(&self, bytes: u64) -> crate::base::Progress {
        crate::base::Progress::bytes(self.environment, &self.path.display().to_string(), bytes)
    }

    /// The file and its length.
    pub(super) fn open(&self) -> Result<(File, u64)> {
        let metadata = self.check(self.path.metadata())?;
        if !metadata.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        Ok((self.check(File::open(self.path))?, metadata.len()))
    }

    /// Reads UTF-8 or, after a byte-order mark, UTF-16.
    pub fn read_text(&self) -> Result<Decoded> {
        self.read_text_up_to("a text file", LONGEST_TEXT)
    }

    /// Refuses more than `limit` bytes of `what`, be they in a file or in an endless stream.
    pub fn read_text_up_to(&self, what: &str, limit: u64) -> Result<Decoded> {
        let file = self.check(File::open(self.path))?;
        let (length, mut bytes) = (self.check(file.metadata())?.len(), Vec::new());
        if length <= limit {
            self.check(bytes.try_reserve_exact(length as usize))?;
            self.check(file.take(limit + 1).read_to_end(&mut bytes))?;
        }
        if length.max(bytes.len() as u64) > limit {
            return Err(self.error(format!("{what} may have at most {}", byte_size(limit))));
        }
        let decoded = |bytes: &[u8]| {
            let (text, _, is_lossy) = encoding_rs::UTF_8.decode(bytes);
            Decoded { text: text.into_owned(), is_lossy }
        };
        // Plain UTF-8 needs no copy.
        Ok(match encoding_rs::Encoding::for_bom(&bytes) {
            Some(_) => decoded(&bytes),
            None => String::from_utf8(bytes)
                .map_or_else(|mixed| decoded(mixed.as_bytes()), |text| Decoded { text, is_lossy: false }),
        })
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.replace(|file| self.check(file.write_all(bytes)))
    }

    /// Writes beside the target and renames, so that a failure or Ctrl-C leaves the old file whole.
    pub(super) fn replace(&self, write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            write(&mut writer).and_then(|()| self.check(writer.flush()))
        };
        // A link keeps pointing at the file, which keeps its permissions.
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.to_owned());
        let old = target.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fill(&self.check(File::create(&target))?);
        }
        if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
            return Err(self.error("it is read-only"));
        }
        let folder = target.parent().unwrap_or(Path::new(""));
        let replacement = Replacement::new(folder).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => self.error(format!("there is no folder {}", folder.display())),
            kind => self.error(kind),
        })?;
        old.map_or(Ok(()), |old| self.check(replacement.file().set_permissions(old.permissions())))?;
        fill(replacement.file())?;
        self.check(replacement.finish(&target))
    }
}

/// The paths that match a pattern such as `kernels/**/*.cu`, sorted. As in a shell, `*` leaves hidden files out.
pub fn glob(environment: &Environment, pattern: &str) -> Result<Vec<PathBuf>> {
    environment.allow_file(Path::new(pattern))?;
    let paths = glob::glob(pattern)
        .map_err(|cause| Error::new(ErrorKind::Argument, format!("{pattern:?} is not a pattern: {}", cause.msg)))?;
    if let unspeakable @ [_, ..] = &names_not_in_utf8(pattern, &environment.interrupt)[..] {
        warn(environment, format!("glob leaves out {}", listing(unspeakable)), "a name must be UTF-8: rename the file");
    }
    let found = paths.map(|path| {
        environment.interrupt.check()?;
        path.map_err(|cause| {
            Error::new(ErrorKind::File, format!("cannot list {}: {}", cause.path().display(), cause.error()))
        })
    });
    // The crate's own option for this also hides what a pattern such as `.config*` asks for.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let wants_hidden = is_hidden(Path::new(pattern));
    found.filter(|path| wants_hidden || !path.as_deref().is_ok_and(is_hidden)).collect()
}

fn warn(environment: &Environment, headline: String, advice: &str) {
    environment.console.warn(&Error::new(ErrorKind::File, headline).note(advice));
}

/// The files that the pattern's last part would match, but which the crate passes over and no script can name.
fn names_not_in_utf8(pattern: &str, interrupt: &Interrupt) -> Vec<String> {
    let (folders, name) = pattern.split_at(pattern.rfind('/').map_or(0, |slash| slash + 1));
    let Some(name) = glob::Pattern::new(name).ok().filter(|_| name.contains(['*', '?', '['])) else { return vec![] };
    // `a/**/` gives only the folders within `a`.
    let patterns =
        BTreeSet::from([folders, folders.trim_end_matches("**/")].map(|it| if it.is_empty() { "." } else { it }));
    let folders =
        patterns.into_iter().flat_map(glob::glob).flatten().flatten().take_while(|_| interrupt.check().is_ok());
    let files = folders.flat_map(std::fs::read_dir).flatten().flatten();
    let lost =
        files.filter(|file| file.file_name().to_str().is_none() && name.matches(&file.file_name().to_string_lossy()));
    lost.map(|file| format!("{:?}", file.path().components().collect::<PathBuf>())).collect()
}
