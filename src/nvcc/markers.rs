//! The line markers in preprocessed text, such as `# 12 "a.cu" 1`.

use rustc_hash::FxHashSet;

pub struct Marker<'a> {
    pub line: u32,
    /// `None` for the same file as before.
    pub file: Option<&'a str>,
    flags: &'a str,
}

impl<'a> Marker<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let rest = line.strip_prefix("# ")?;
        let (number, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        let (file, flags) = rest.strip_prefix('"').and_then(|rest| rest.rsplit_once('"')).unzip();
        Some(Self { line: number.parse().ok()?, file, flags: flags.unwrap_or_default() })
    }
}

/// The files outside the workspace that a text was made from, and whether each is one of the system's headers.
pub fn files_read(preprocessed: &str) -> Vec<(&str, bool)> {
    let mut seen = FxHashSet::default();
    let files =
        preprocessed.lines().filter_map(Marker::parse).filter_map(|it| Some((it.file?, it.flags.contains('3'))));
    // Later markers have the flag wherever a system header's macro is expanded.
    files.filter(|(file, _)| file.starts_with('/') && !file.ends_with('/') && seen.insert(*file)).collect()
}

/// The text with spaces for the lines of all other files.
pub fn only_files(preprocessed: &str, is_wanted: impl Fn(&str) -> bool) -> String {
    let (mut text, mut is_kept) = (String::with_capacity(preprocessed.len()), false);
    for line in preprocessed.split_inclusive('\n') {
        is_kept = Marker::parse(line.trim_end()).and_then(|marker| marker.file).map_or(is_kept, &is_wanted);
        if is_kept { text += line } else { text.extend(std::iter::repeat_n(' ', line.len() - 1).chain(['\n'])) }
    }
    text
}
