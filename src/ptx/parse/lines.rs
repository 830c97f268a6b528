//! From `.file` and `.loc` directives to lines in the user's own files.

use super::tokens::Tokens;
use crate::base::{Result, SourceLine};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const LIBRARY_MARK: &str = " // library";

/// Marks the `.file` directives of files that are not the user's own, so that parsing follows lines out of them.
pub fn mark_library_files(ptx: &str, is_users: impl Fn(&str) -> bool) -> String {
    let mut marked = String::with_capacity(ptx.len() + 256);
    for line in ptx.lines() {
        let is_library = file_directive(line).is_some_and(|(_, name)| !is_users(&name));
        marked.extend([line, if is_library { LIBRARY_MARK } else { "" }, "\n"]);
    }
    marked
}

fn file_directive(line: &str) -> Option<(u32, String)> {
    let (number, rest) = line.trim_start().strip_prefix(".file")?.split_once('"')?;
    Some((number.trim().parse().ok()?, unescape(rest.rsplit_once('"')?.0)))
}

/// Undoes the C escapes in a file's name, where bytes outside ASCII are written in octal.
fn unescape(mut name: &str) -> String {
    let mut bytes = Vec::new();
    while let Some((plain, escaped)) = name.split_once('\\') {
        bytes.extend(plain.bytes());
        let (byte, length) = match (escaped.get(..3).map(|digits| u8::from_str_radix(digits, 8)), escaped.as_bytes()) {
            (Some(Ok(byte)), _) => (byte, 3),
            (_, [b't', ..]) => (b'\t', 1),
            (_, [byte @ (b'\\' | b'"'), ..]) => (*byte, 1),
            _ => (b'\\', 0),
        };
        bytes.push(byte);
        name = &escaped[length..];
    }
    bytes.extend(name.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A file's number, a line and a column.
type Position = [u32; 3];

pub struct Lines {
    pub files: BTreeMap<u32, String>,
    libraries: BTreeSet<u32>,
    /// The user's line that each place last stood for. In a library, that is the line that it was inlined into.
    known: FxHashMap<Position, Arc<SourceLine>>,
    current: Option<Arc<SourceLine>>,
    pub in_library: bool,
}

impl Lines {
    /// Reads the `.file` directives ahead of the rest, since they follow the code that uses them.
    pub fn new(ptx: &str) -> Self {
        let (mut files, mut libraries) = (BTreeMap::new(), BTreeSet::new());
        for (position, _) in ptx.match_indices(".file") {
            let line = ptx[position..].lines().next().unwrap_or("");
            if let Some((number, name)) = file_directive(line) {
                files.insert(number, name);
                libraries.extend(line.ends_with(LIBRARY_MARK).then_some(number));
            }
        }
        Self { files, libraries, known: FxHashMap::default(), current: None, in_library: false }
    }

    pub fn start_function(&mut self) {
        self.known.clear();
        (self.current, self.in_library) = (None, false);
    }

    /// Reads what follows `.loc`.
    pub fn read_directive(&mut self, tokens: &mut Tokens) -> Result<()> {
        let place =
            |tokens: &mut Tokens| -> Result<Position> { Ok([tokens.count()?, tokens.count()?, tokens.count()?]) };
        let here = place(tokens)?;
        let mut caller = None;
        while tokens.accept(",") {
            if tokens.take() == "inlined_at" {
                let call = place(tokens)?;
                caller = self.known.get(&call).cloned().or_else(|| self.users_line(call, None));
            } else {
                tokens.name()?;
                tokens.offset()?;
            }
        }
        self.in_library = self.libraries.contains(&here[0]);
        let line = match self.in_library {
            true => caller.or_else(|| self.known.get(&here).cloned()),
            false => self.users_line(here, caller),
        };
        self.known.extend(line.clone().map(|line| (here, line)));
        // Line 0 is code that the optimiser merged or moved. The line before is the best guess.
        self.current = line.filter(|line| line.line != 0).or(self.current.take());
        Ok(())
    }

    pub fn current(&self) -> Option<SourceLine> {
        self.current.as_deref().cloned()
    }

    fn users_line(&self, [file, line, column]: Position, caller: Option<Arc<SourceLine>>) -> Option<Arc<SourceLine>> {
        let name = self.files.get(&file).filter(|_| !self.libraries.contains(&file))?;
        let called_from = caller.filter(|caller| caller.line != 0);
        Some(Arc::new(SourceLine { file: name.clone(), line, column, called_from }))
    }
}
