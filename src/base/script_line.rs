use std::{fmt, sync::Arc};

/// A place in a script, or in an entry at the prompt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptLine {
    /// A path, or a name such as `entry 4`.
    pub source: Option<Arc<str>>,
    pub line: u32,
}

impl ScriptLine {
    /// Whether a source is named `entry 4` or `cell [4]`, and so is no file.
    pub fn is_entry(name: &str) -> bool {
        let number = name.strip_prefix("entry ").or_else(|| name.strip_prefix("cell [")?.strip_suffix(']'));
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    }
}

impl fmt::Display for ScriptLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.source {
            Some(entry) if Self::is_entry(entry) => write!(f, "{entry}, line {}", self.line),
            Some(file) => write!(f, "{file}:{}", self.line),
            None => write!(f, "line {}", self.line),
        }
    }
}
