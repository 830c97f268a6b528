//! Runs the real binary, in a scratch folder, on the device that `RHAI_CUDA_DEVICE` selects.

pub mod processes;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A run that takes longer has hung.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs a script called `test.rhai`.
pub fn run(script: &str) -> Run {
    Folder::new().run(script)
}

/// Pipes entries to the prompt.
pub fn repl(entries: &str) -> Run {
    Folder::new().repl(entries)
}

/// `RHAI_CUDA_TEST_BINARY` lets a suite that was built on one machine run on another.
pub fn binary() -> PathBuf {
    let path = std::env::var_os("RHAI_CUDA_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_rhai-cuda").into());
    std::path::absolute(path).unwrap()
}

/// The absolute path of one of the project's files, such as `kernels/add.cu`.
pub fn project_path(relative: &str) -> String {
    std::path::absolute(relative).unwrap().to_str().unwrap().to_owned()
}

/// A working directory, and the environment of the runs in it.
pub struct Folder {
    directory: TempDir,
    variables: Vec<(String, String)>,
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

impl Folder {
    pub fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), variables: Vec::new() }.env("RHAI_CUDA_CHECK_BUILTINS", "1")
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn on_emulator(self) -> Self {
        self.env("RHAI_CUDA_DEVICE", "emulator")
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn run(&self, script: &str) -> Run {
        self.write("test.rhai", script);
        self.call(&["test.rhai"])
    }

    pub fn repl(&self, entries: &str) -> Run {
        let mut running = self.spawn(&["repl"]);
        running.send(entries);
        running.finish()
    }

    /// Runs the binary with these arguments and no input.
    pub fn call(&self, arguments: &[&str]) -> Run {
        self.spawn(arguments).finish()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(self.path()).envs(self.variables.iter().cloned());
        command
    }

    /// Starts the binary, to be talked to while it runs.
    pub fn spawn(&self, arguments: &[&str]) -> Running {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Running { child, stdout: Transcript::of(stdout), stderr: Transcript::of(stderr) }
    }
}

/// All that a stream has given so far.
pub struct Transcript {
    pieces: std::sync::mpsc::Receiver<Vec<u8>>,
    bytes: Vec<u8>,
    /// Where the last awaited text ended.
    seen: usize,
}

impl Transcript {
    pub fn of(mut stream: impl Read + Send + 'static) -> Self {
        let (sender, pieces) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        Self { pieces, bytes: Vec::new(), seen: 0 }
    }

    /// Waits for `text` to come after what was last awaited, and returns all up to its end.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let unseen = &self.bytes[self.seen..];
            if let Some(at) = unseen.windows(text.len()).position(|window| window == text.as_bytes()) {
                self.seen += at + text.len();
                return String::from_utf8_lossy(&unseen[..at + text.len()]).into();
            }
            match self.pieces.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(piece) => self.bytes.extend(piece),
                Err(_) => panic!("{text:?} never came; instead:\n{}", String::from_utf8_lossy(unseen)),
            }
        }
    }

    #[track_caller]
    fn rest(&mut self) -> String {
        let deadline = Instant::now() + PATIENCE;
        while let Ok(piece) = self.pieces.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            self.bytes.extend(piece);
        }
        let text = String::from_utf8_lossy(&self.bytes).into();
        assert!(Instant::now() < deadline, "the run did not end; it printed:\n{text}");
        text
    }
}

/// A process that is killed when this is dropped.
pub struct Running {
    pub child: Child,
    pub stdout: Transcript,
    pub stderr: Transcript,
}

impl Running {
    pub fn send(&mut self, text: &str) {
        // A prompt that has exited is for the test's assertions to find.
        let _ = self.child.stdin.as_mut().unwrap().write_all(text.as_bytes());
    }

    /// Sends SIGINT, as Ctrl-C does.
    pub fn interrupt(&self) {
        let process = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(process, rustix::process::Signal::INT).unwrap();
    }

    /// Closes the input and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Run {
        drop(self.child.stdin.take());
        let (stdout, stderr) = (self.stdout.rest(), self.stderr.rest());
        Run { stdout, stderr, status: self.child.wait().unwrap().code() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A finished run. Each check panics with all that it printed, and returns it for the next.
#[must_use]
pub struct Run {
    pub stdout: String,
    pub stderr: String,
    /// `None` if a signal ended it.
    pub status: Option<i32>,
}

impl Run {
    #[track_caller]
    fn check(&self, holds: bool, expectation: std::fmt::Arguments) -> &Self {
        let Self { stdout, stderr, status } = self;
        assert!(holds, "expected {expectation}\n--- status {status:?}\n--- stdout\n{stdout}--- stderr\n{stderr}");
        self
    }

    #[track_caller]
    pub fn exits_with(&self, status: i32) -> &Self {
        self.check(self.status == Some(status), format_args!("exit status {status}"))
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits_with(0)
    }

    /// Exit status 0, and exactly these lines on stdout.
    #[track_caller]
    pub fn prints(&self, lines: &[&str]) -> &Self {
        self.succeeds().stdout_is(lines)
    }

    /// Exit status 1, and each of these texts on stderr.
    #[track_caller]
    pub fn fails_with(&self, texts: &[&str]) -> &Self {
        self.exits_with(1).stderr_has(texts)
    }

    #[track_caller]
    pub fn stdout_is(&self, lines: &[&str]) -> &Self {
        self.check(self.stdout.lines().eq(lines.iter().copied()), format_args!("the lines {lines:#?}"))
    }

    #[track_caller]
    pub fn stdout_has(&self, texts: &[&str]) -> &Self {
        self.check(texts.iter().all(|text| self.stdout.contains(text)), format_args!("{texts:?} on stdout"))
    }

    #[track_caller]
    pub fn stderr_has(&self, texts: &[&str]) -> &Self {
        self.check(texts.iter().all(|text| self.stderr.contains(text)), format_args!("{texts:?} on stderr"))
    }
}
