//! Results and output as a terminal or a pipe gets them.

use super::{Ending, Failure};
use crate::base::{Console, Interrupt, POLL_INTERVAL, Result, Stream, Utterance};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a shell reports for a program that SIGPIPE ended.
pub const BROKEN_PIPE_STATUS: i32 = 141;

static SPEAKS_JSON: AtomicBool = AtomicBool::new(false);

/// From now on each error, warning and notice is one line of JSON.
pub fn speak_json() {
    SPEAKS_JSON.store(true, Relaxed);
}

/// Stdout and stderr. A script whose results can no longer be written ends there.
pub fn console() -> Console {
    Console::structured(|utterance| match utterance {
        Utterance::Report(fault) if SPEAKS_JSON.load(Relaxed) => write_failure_as_json(&fault.into()),
        Utterance::Notice(line) if SPEAKS_JSON.load(Relaxed) => {
            let (severity, message) = match line.split_once(": ") {
                Some((severity @ ("warning" | "note"), message)) => (severity, message),
                _ => ("note", line.as_str()),
            };
            write_err(&format!("{}\n", serde_json::json!({"severity": severity, "message": message})));
        }
        _ => match utterance.to_text() {
            (Stream::Out, text) => write_out(&text),
            (Stream::Err, text) => write_err(&text),
        },
    })
}

fn write_err(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn write_failure_as_json(Failure { kind, report, fields }: &Failure) {
    let mut fields = fields.clone();
    fields.entry("severity").or_insert("error".into());
    fields.extend([("kind".into(), kind.as_str().into()), ("message".into(), report.as_str().into())]);
    write_err(&format!("{}\n", serde_json::Value::from(fields)));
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

/// For a failure of the command itself, rather than of the user's code.
pub fn print_error(message: impl Display) {
    print_failure(&Failure::new("command", message.to_string(), &Default::default()));
}

pub fn print_failure(failure: &Failure) {
    if SPEAKS_JSON.load(Relaxed) {
        return write_failure_as_json(failure);
    }
    let label = if wants_colour(&std::io::stderr()) { "\x1b[1;31merror:\x1b[0m" } else { "error:" };
    write_err(&format!("{label} {}\n", failure.report));
}

pub fn print_ending(ending: &Ending) {
    match ending {
        Ending::Done(Some(shown)) => write_out(&format!("{}\n", shown.text.strip_suffix('\n').unwrap_or(&shown.text))),
        Ending::Failed(failure) => print_failure(failure),
        Ending::Done(None) | Ending::Exit(_) => {}
    }
}
