//! Results and output as a terminal or a pipe gets them.

use super::Ending;
use crate::base::{Console, Interrupt, POLL_INTERVAL, Result, Stream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};

/// What a shell reports for a program that SIGPIPE ended.
const BROKEN_PIPE_STATUS: i32 = 141;

/// Stdout and stderr. A script whose results can no longer be written ends there.
pub fn console() -> Console {
    Console::new(|stream, text| match stream {
        Stream::Out => write_out(text),
        Stream::Err => _ = std::io::stderr().write_all(text.as_bytes()),
    })
}

pub fn write_out(text: &str) {
    let mut out = std::io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(BROKEN_PIPE_STATUS),
        Err(error) => {
            print_error(format!("cannot write to stdout: {error}"));
            std::process::exit(1);
        }
    }
}

/// What has arrived on stdin, or nothing at its end.
pub fn read_input(interrupt: &Interrupt) -> Result<Vec<u8>> {
    let (stdin, mut bytes) = (std::io::stdin(), vec![0; 1 << 16]);
    let wait = Timespec::try_from(POLL_INTERVAL).unwrap_or_default();
    while !poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&wait)).is_ok_and(|ready| ready > 0) {
        interrupt.check()?;
    }
    let length = rustix::io::read(&stdin, &mut bytes[..]).unwrap_or(0);
    Ok(bytes[..length].into())
}

pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn print_error(message: impl Display) {
    let label = if wants_colour(&std::io::stderr()) { "\x1b[1;31merror:\x1b[0m" } else { "error:" };
    let _ = std::io::stderr().write_all(format!("{label} {message}\n").as_bytes());
}

pub fn print_ending(ending: &Ending) {
    match ending {
        Ending::Done(Some(shown)) => write_out(&format!("{}\n", shown.text.strip_suffix('\n').unwrap_or(&shown.text))),
        Ending::Failed(failure) => print_error(&failure.report),
        Ending::Done(None) | Ending::Exit(_) => {}
    }
}
