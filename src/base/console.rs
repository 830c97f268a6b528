use parking_lot::Mutex;
use std::io::Write;
use std::sync::Arc;

/// Where a piece of text belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// What scripts and kernels print.
    Out,
    /// Warnings and notices.
    Err,
}

type Sink = dyn Fn(Stream, &str) + Send + Sync;

/// The one way out for text, so that front ends and `capture` see all of it in order.
#[derive(Clone)]
pub struct Console {
    sink: Arc<Sink>,
    captures: Arc<Mutex<Vec<String>>>,
}

impl Console {
    pub fn new(sink: impl Fn(Stream, &str) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), captures: Arc::default() }
    }

    /// Writes `text` as it is, with no line end added.
    pub fn write(&self, stream: Stream, text: &str) {
        if let (Stream::Out, Some(captured)) = (stream, self.captures.lock().last_mut()) {
            return captured.push_str(text);
        }
        (self.sink)(stream, text);
    }

    /// Writes one line to [`Stream::Err`].
    pub fn notice(&self, line: impl std::fmt::Display) {
        self.write(Stream::Err, &format!("{line}\n"));
    }

    /// Shows a fault that raises nothing.
    pub fn warn(&self, warning: &super::Error) {
        self.notice(format!("warning: {warning}"));
    }

    /// What the innermost capture has kept so far, which it then forgets.
    pub fn take_captured(&self) -> String {
        self.captures.lock().last_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Runs `work` and keeps back what it writes to [`Stream::Out`].
    pub fn capture<T>(&self, work: impl FnOnce() -> T) -> (T, String) {
        self.captures.lock().push(String::new());
        let _end = scopeguard::guard((), |()| drop(self.captures.lock().pop()));
        let result = work();
        (result, self.take_captured())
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
