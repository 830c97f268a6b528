//! What users hand in: a file or a text.

use crate::base::{Error, ErrorKind, Result, Snippet, SourceLine, text::byte_size};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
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
    /// An entry of a session, after what it takes from other entries. Includes start from the working directory.
    Entry {
        context: Vec<Excerpt>,
        own: Excerpt,
    },
}

/// Some of an entry's declarations, on the lines where the entry has them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Excerpt {
    /// Such as `cell [2]`.
    pub name: String,
    /// The whole entry, for messages.
    pub shown: Arc<str>,
    /// The same, with spaces for all that is not wanted.
    pub code: Arc<str>,
    /// Whether it is from another entry, whose kernels are left out.
    pub is_foreign: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    /// As the PTX's `.file` directive names it.
    pub ptx_name: String,
    /// For messages. `None` for text that was typed in.
    pub display_name: Option<String>,
    pub text: Arc<str>,
}

impl SourceFile {
    /// Its text at `line`, to show under a message.
    pub fn snippet(&self, line: &SourceLine, label: &str) -> Option<Snippet> {
        let text = self.text.lines().nth(line.line.checked_sub(1)? as usize)?.trim_end().into();
        Some(Snippet {
            file: self.display_name.clone(),
            line: line.line,
            column: line.column,
            text,
            label: label.into(),
        })
    }
}

impl Source {
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        Self::File(path.into())
    }

    pub fn from_text(text: impl Into<Arc<str>>, folder: impl Into<PathBuf>) -> Self {
        Self::Text { text: text.into(), folder: folder.into() }
    }

    /// An entry's excerpts in the order in which they are read. Other sources have none.
    pub fn excerpts(&self) -> impl Iterator<Item = &Excerpt> {
        let entry = if let Self::Entry { context, own } = self { Some(context.iter().chain([own])) } else { None };
        entry.into_iter().flatten()
    }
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

/// Puts spaces in place of these bytes, except for line ends.
pub fn blank(text: &mut String, bytes: Range<usize>) {
    let spaces: String = text[bytes.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
    text.replace_range(bytes, &spaces);
}
