//! What users hand in: a file or a text, and options.

use super::lexer::is_identifier;
use crate::base::{Environment, Error, ErrorKind, Result, text::byte_size};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const MAX_SOURCE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    File(PathBuf),
    /// Its includes are looked for in `folder`.
    Text {
        text: Arc<str>,
        folder: PathBuf,
    },
}

impl Source {
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        Self::File(path.into())
    }

    pub fn from_text(text: impl Into<Arc<str>>, folder: impl Into<PathBuf>) -> Self {
        Self::Text { text: text.into(), folder: folder.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub define: Vec<(String, String)>,
    pub include: Vec<PathBuf>,
    pub fast_math: bool,
    pub debug: bool,
    /// For NVRTC, as nvcc takes them.
    pub flags: Vec<String>,
}

/// Flags of nvcc that concern the host compiler alone, or that say what NVRTC does anyway.
const IDLE_FLAGS: [&str; 11] = [
    "-O1",
    "-O2",
    "-O3",
    "-g",
    "-lineinfo",
    "--generate-line-info",
    "--expt-relaxed-constexpr",
    "-expt-relaxed-constexpr",
    "--expt-extended-lambda",
    "--extended-lambda",
    "-extended-lambda",
];

/// Flags that make NVRTC open a file, without their dashes.
const FILE_FLAGS: [&str; 7] = ["include", "pre-include", "time", "fdevice-time-trace", "create-pch", "use-pch", "pch"];

impl Options {
    /// What the flags choose, such as `c++17`.
    pub(super) fn standard(&self) -> Option<&str> {
        self.value_of("std=")
    }

    pub(super) fn register_limit(&self) -> Option<u32> {
        self.value_of("maxrregcount=")?.parse().ok()
    }

    fn value_of(&self, name: &str) -> Option<&str> {
        self.flags.iter().rev().find_map(|flag| flag.trim_start_matches('-').strip_prefix(name))
    }

    /// Checks the options, and moves flags that the preprocessor must know of to their fields.
    pub(super) fn normalised(mut self, environment: &Environment) -> Result<Self> {
        let flags = std::mem::take(&mut self.flags);
        let mut flags = flags.iter().map(|flag| flag.trim()).filter(|flag| !flag.is_empty());
        while let Some(flag) = flags.next() {
            let mut operand = |prefixes: [&str; 2]| {
                let joined = prefixes.iter().find_map(|prefix| flag.strip_prefix(prefix))?;
                let joined = joined.trim_start_matches(['=', ' ']);
                if joined.is_empty() { flags.next() } else { Some(joined) }
            };
            if let Some(definition) = operand(["-D", "--define-macro"]) {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                self.define.push((name.into(), value.into()));
            } else if let Some(folder) = operand(["-I", "--include-path"]) {
                self.include.push(folder.into());
            } else if let Some(standard) = operand(["-std", "--std"]) {
                self.flags.push(format!("-std={standard}"));
            } else if let Some(architecture) = operand(["-arch", "--gpu-architecture"]) {
                // Machine code is the driver's job: `sm_90a` means its PTX.
                self.flags.extend(
                    (architecture != "native").then(|| format!("-arch={}", architecture.replace("sm_", "compute_"))),
                );
            } else if matches!(flag, "-G" | "--device-debug") {
                self.debug = true;
            } else if !IDLE_FLAGS.contains(&flag) {
                if FILE_FLAGS.iter().any(|name| flag.trim_start_matches('-').starts_with(name)) {
                    environment.allow_file(Path::new(flag))?;
                }
                self.flags.push(flag.into());
            }
        }
        self.define.iter().try_for_each(|(name, value)| check_definition(name, value))?;
        Ok(self)
    }
}

/// Each becomes one `#define` line, and must not reach beyond it.
fn check_definition(name: &str, value: &str) -> Result<()> {
    if !is_identifier(name.split_once('(').map_or(name, |(name, _)| name)) {
        crate::fail!(Argument, "cannot define {name:?}: a macro's name has only letters, digits and underscores");
    }
    let line = format!("{name} {value}");
    let opens_comment = line.rsplit_once("/*").is_some_and(|(_, rest)| !rest.contains("*/"));
    if line.contains(['\n', '\r']) || line.trim_end().ends_with('\\') || opens_comment {
        crate::fail!(Argument, "cannot define {name} as {value:?}: the value must fit on one line");
    }
    Ok(())
}

/// Decodes UTF-8, or UTF-16 that has its byte-order mark.
pub fn read(path: &Path) -> Result<Arc<str>> {
    let bytes = read_bytes(path).map_err(|cause| {
        let reason = if cause.kind() == io::ErrorKind::NotFound { "no such file".into() } else { cause.to_string() };
        Error::new(ErrorKind::File, format!("cannot read {}: {reason}", path.display()))
    })?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    if text.contains('\0') {
        let error = Error::new(ErrorKind::File, format!("cannot read {}: it is not text", path.display()));
        return Err(error.note("if it is CUDA source, save it as UTF-8"));
    }
    Ok(with_plain_line_ends(&text))
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SOURCE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {}", byte_size(MAX_SOURCE_BYTES as u64))));
    }
    Ok(bytes)
}

pub fn with_plain_line_ends(text: &str) -> Arc<str> {
    text.replace("\r\n", "\n").replace('\r', "\n").into()
}
