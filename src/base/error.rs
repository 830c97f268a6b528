use super::{Dim3, ScriptLine};
use serde::{Deserialize, Serialize};
use std::{fmt, ops::Deref};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Scripts see [`ErrorKind::name`] as `e.kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ErrorKind {
    Compile,
    Argument,
    Launch,
    Shape,
    DType,
    Index,
    File,
    Assert,
    Timeout,
    Interrupted,
    OutOfMemory,
    /// No usable device, driver or compiler.
    Device,
    OutOfBounds,
    Misaligned,
    DeviceAssert,
    DivisionByZero,
    DeviceFault,
    Lost,
    Race,
    Unwritten,
    Barrier,
    /// C++'s undefined behaviour that has no kind of its own.
    Undefined,
    Unsupported,
    /// A kernel used host memory.
    HostPointer,
    /// Host code used device memory.
    DevicePointer,
    Freed,
    /// A call that CUDA refuses.
    Api,
    /// A program's host code died of a signal.
    Crash,
}

/// An error can change the result. A warning is formally wrong, but usually tolerated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        if self == Self::Error { "error" } else { "warning" }
    }
}

impl ErrorKind {
    /// Whether the work was told to stop, rather than went wrong.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Interrupted | Self::Timeout)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Compile => "compile",
            Self::Argument => "argument",
            Self::Launch => "launch",
            Self::Shape => "shape",
            Self::DType => "dtype",
            Self::Index => "index",
            Self::File => "file",
            Self::Assert => "assert",
            Self::Timeout => "timeout",
            Self::Interrupted => "interrupted",
            Self::OutOfMemory => "out_of_memory",
            Self::Device => "device",
            Self::OutOfBounds => "out_of_bounds",
            Self::Misaligned => "misaligned",
            Self::DeviceAssert => "device_assert",
            Self::DivisionByZero => "division_by_zero",
            Self::DeviceFault => "device_fault",
            Self::Lost => "lost",
            Self::Race => "race",
            Self::Unwritten => "unwritten",
            Self::Barrier => "barrier",
            Self::Undefined => "undefined",
            Self::Unsupported => "unsupported",
            Self::HostPointer => "host_pointer",
            Self::DevicePointer => "device_pointer",
            Self::Freed => "freed",
            Self::Api => "api",
            Self::Crash => "crash",
        }
    }
}

/// A source line shown under a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snippet {
    /// `None` for text that was typed in.
    pub file: Option<String>,
    pub line: u32,
    /// Counted in characters from 1; 0 if unknown.
    pub column: u32,
    pub text: String,
    /// Printed under the column.
    pub label: String,
}

/// The thread that raised a fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultOrigin {
    pub kernel: String,
    pub line: Option<u32>,
    pub thread: Option<Dim3>,
    pub block: Option<Dim3>,
}

/// What happened, where, and what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub kind: ErrorKind,
    pub headline: String,
    pub snippets: Vec<Snippet>,
    pub notes: Vec<String>,
    pub origin: Option<FaultOrigin>,
    pub severity: Severity,
    /// In a whole program, the line of the call or the launch.
    pub host_line: Option<u32>,
}

impl Error {
    pub fn new(kind: ErrorKind, headline: impl Into<String>) -> Self {
        let (snippets, notes, origin, severity, host_line) = Default::default();
        Self(Box::new(Details { kind, headline: headline.into(), snippets, notes, origin, severity, host_line }))
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Puts a note before the others.
    pub fn first_note(mut self, note: String) -> Self {
        self.0.notes.insert(0, note);
        self
    }

    pub fn warning(mut self) -> Self {
        self.0.severity = Severity::Warning;
        self
    }

    pub fn at_host_line(mut self, line: Option<u32>) -> Self {
        self.0.host_line = line;
        self
    }

    /// The same place and thread, explained anew: its notes go.
    pub fn recast(mut self, kind: ErrorKind, headline: String) -> Self {
        (self.0.kind, self.0.headline, self.0.notes) = (kind, headline, vec![]);
        self
    }

    pub fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.0.notes.extend(notes);
        self
    }

    pub fn snippet(mut self, snippet: Snippet) -> Self {
        self.0.snippets.push(snippet);
        self
    }

    pub fn snippets(mut self, snippets: impl IntoIterator<Item = Snippet>) -> Self {
        self.0.snippets.extend(snippets);
        self
    }

    pub fn origin(mut self, origin: FaultOrigin) -> Self {
        self.0.origin = Some(origin);
        self
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.headline)?;
        let width = self.snippets.iter().map(|snippet| snippet.line.to_string().len()).max().unwrap_or(1);
        let margin = " ".repeat(width);
        for Snippet { file, line, column, text, label } in &self.snippets {
            if let Some(file) = file {
                write!(f, "\n{margin}--> {}", ScriptLine { source: Some(file.as_str().into()), line: *line })?;
            }
            write!(f, "\n{margin} |\n{line:width$} | {text}")?;
            if !label.is_empty() {
                // Tabs are kept, so that the label lines up however wide the terminal draws them.
                let before = text.chars().take(column.saturating_sub(1) as usize);
                let indent: String = before.map(|c| if c == '\t' { c } else { ' ' }).collect();
                write!(f, "\n{margin} | {indent}{label}")?;
            }
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{margin} = {note}"))
    }
}

/// Returns an [`Error`] of the named kind with a formatted headline.
#[macro_export]
#[doc(hidden)]
macro_rules! fail {
    ($kind:ident, $($headline:tt)+) => {
        return Err($crate::base::Error::new($crate::base::ErrorKind::$kind, format!($($headline)+)).into())
    };
}
