use super::Error;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

/// Where a piece of text belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// What scripts and kernels print.
    Out,
    /// Warnings and notices.
    Err,
}

/// One thing that goes to the console.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Utterance<'a> {
    Text(Stream, Cow<'a, str>),
    /// One line, without its end.
    Notice(String),
    /// A fault that raises nothing.
    Report(Error),
}

type Sink = dyn Fn(Utterance) + Send + Sync;

enum Capture {
    Printed(String),
    All(Vec<Utterance<'static>>),
}

/// The one way out for text, so that front ends and `capture` see all of it in order.
#[derive(Clone)]
pub struct Console {
    sink: Arc<Sink>,
    /// The innermost is last.
    captures: Arc<Mutex<Vec<Capture>>>,
}

impl Utterance<'_> {
    /// As a person reads it.
    pub fn to_text(&self) -> (Stream, Cow<'_, str>) {
        match self {
            Self::Text(stream, text) => (*stream, Cow::Borrowed(text)),
            Self::Notice(line) => (Stream::Err, format!("{line}\n").into()),
            Self::Report(fault) => (Stream::Err, format!("{}: {fault}\n", fault.severity.name()).into()),
        }
    }

    fn into_owned(self) -> Utterance<'static> {
        match self {
            Self::Text(stream, text) => Utterance::Text(stream, text.into_owned().into()),
            Self::Notice(line) => Utterance::Notice(line),
            Self::Report(fault) => Utterance::Report(fault),
        }
    }
}

impl Console {
    pub fn new(sink: impl Fn(Stream, &str) + Send + Sync + 'static) -> Self {
        Self::structured(move |utterance| {
            let (stream, text) = utterance.to_text();
            sink(stream, &text);
        })
    }

    /// For a sink that wants faults as data.
    pub fn structured(sink: impl Fn(Utterance) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), captures: Arc::default() }
    }

    pub fn utter(&self, utterance: Utterance) {
        for capture in self.captures.lock().iter_mut().rev() {
            match (capture, &utterance) {
                (Capture::Printed(kept), Utterance::Text(Stream::Out, text)) => return kept.push_str(text),
                (Capture::Printed(_), _) => {}
                (Capture::All(kept), _) => return kept.push(utterance.into_owned()),
            }
        }
        (self.sink)(utterance);
    }

    /// Writes `text` as it is, with no line end added.
    pub fn write(&self, stream: Stream, text: &str) {
        self.utter(Utterance::Text(stream, text.into()));
    }

    /// Writes one line to [`Stream::Err`].
    pub fn notice(&self, line: impl std::fmt::Display) {
        self.utter(Utterance::Notice(line.to_string()));
    }

    /// Shows a fault that raises nothing, with its own severity.
    pub fn report(&self, fault: &Error) {
        self.utter(Utterance::Report(fault.clone()));
    }

    pub fn warn(&self, warning: &Error) {
        self.utter(Utterance::Report(warning.clone().warning()));
    }

    /// What the innermost capture has kept so far, which it then forgets.
    pub fn take_captured(&self) -> String {
        match self.captures.lock().last_mut() {
            Some(Capture::Printed(kept)) => std::mem::take(kept),
            _ => String::new(),
        }
    }

    /// Runs `work` and keeps back what it writes to [`Stream::Out`].
    pub fn capture<T>(&self, work: impl FnOnce() -> T) -> (T, String) {
        let _end = self.begin(Capture::Printed(String::new()));
        let result = work();
        (result, self.take_captured())
    }

    /// Runs `work` and keeps back all that it says.
    pub fn capture_all<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Utterance<'static>>) {
        let _end = self.begin(Capture::All(vec![]));
        let result = work();
        match self.captures.lock().last_mut() {
            Some(Capture::All(kept)) => (result, std::mem::take(kept)),
            _ => (result, vec![]),
        }
    }

    fn begin(&self, capture: Capture) -> impl Drop + '_ {
        self.captures.lock().push(capture);
        scopeguard::guard((), |()| drop(self.captures.lock().pop()))
    }
}

impl Default for Console {
    /// The process's own stdout and stderr. A closed pipe is not an error of the script's.
    fn default() -> Self {
        Self::new(|stream, text| {
            let _ = match stream {
                Stream::Out => std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()),
                Stream::Err => std::io::stderr().write_all(text.as_bytes()),
            };
        })
    }
}
