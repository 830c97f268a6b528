//! Seeing a program through to its end: its messages, its input and output, and its time limit.

use super::api::FUNCTIONS;
use super::process::ended;
use super::protocol::{Message, Order, Status};
use super::server::{self, Answer, Failure, Server, signals};
use crate::base::text::byte_size;
use crate::base::{Console, Error, ErrorKind, Result, Stream};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

/// Of each of a program's two streams, `run` keeps this much.
const MOST_KEPT_OUTPUT: usize = 64 << 20;

/// Past this, kernels' text is passed on without waiting for the program to flush it.
const MOST_HELD_PRINTS: usize = 16 << 20;

/// A program that is stopped gets this long to say where it was and to flush its output.
const LAST_WORDS: Duration = Duration::from_millis(300);

/// A program that passed its time limit gave no status, and fails as a script does.
const TIMED_OUT: i32 = 1;

/// Where a program's input comes from and its output goes.
pub enum Streams<'a> {
    /// This process's own. Faults go to the console as they are found.
    Inherited,
    /// The console, with the faults. The function gives more input, or nothing at its end.
    Console(&'a mut dyn FnMut() -> Result<Vec<u8>>),
    /// This is all its input, and its output is kept for the result.
    Kept(String),
}

pub struct Supervisor<'a> {
    pub server: Server,
    pub streams: Streams<'a>,
    console: Console,
    /// Its stdout and stderr, where they are kept.
    pub kept: [String; 2],
    /// Whether it is waiting for the answer to a message.
    is_in_call: bool,
    has_named_signal: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(server: Server, streams: Streams<'a>) -> Self {
        let console = server.runtime().environment().console.clone();
        Self { server, streams, console, kept: Default::default(), is_in_call: false, has_named_signal: false }
    }

    /// Returns its exit status. It fails if the program cannot be started, or is stopped from outside.
    pub fn run(&mut self, timeout: Option<Duration>) -> Result<i32> {
        let interrupt = self.server.runtime().environment().interrupt.clone();
        let deadline = timeout.map(|allowed| interrupt.limit(allowed));
        let Err(cause) = self.serve();
        let finished = if cause == ended() { self.finish() } else { Err(cause) };
        drop(deadline);
        let status = finished.or_else(|cause| {
            let is_own_limit = cause.kind == ErrorKind::Timeout && interrupt.check().is_ok();
            let stopped = self.stop(cause);
            is_own_limit.then(|| self.server.faults.add(stopped.clone())).map(|()| TIMED_OUT).ok_or(stopped)
        });
        self.server.guest.read_pipes();
        self.pass_on(true);
        status
    }

    /// Ends with the error that stopped it, which is [`ended`] if the program did.
    fn serve(&mut self) -> Result<std::convert::Infallible> {
        loop {
            let message = self.server.guest.listen()?;
            self.is_in_call = message.is_some();
            let order = message.map(|message| self.answer(message)).transpose()?;
            self.pass_on(false);
            order.iter().try_for_each(|order| self.server.guest.tell(order))?;
            self.is_in_call = false;
        }
    }

    fn answer(&mut self, message: Message) -> Result<Order> {
        Ok(match message {
            Message::Call { thread, function, arguments } => {
                let function = FUNCTIONS.get(usize::from(function)).ok_or_else(ended)?;
                // A loop of calls never waits, and so would never meet the interrupt.
                self.server.runtime().environment().interrupt.check()?;
                self.server.thread = thread;
                self.server.site.enter(function.name);
                let answer = self.capturing(|server| (function.serve)(server, &arguments));
                Order::Return(self.status_of(function.name, answer)?)
            }
            Message::Signal { number, address, access } => {
                let goes_on = self.capturing(|server| signals::handle(server, number, address, access));
                let goes_on = goes_on.or_else(|cause| self.survive(cause).map(|_| true))?;
                self.has_named_signal |= !goes_on;
                Order::Return(goes_on.into())
            }
            Message::WantsInput => {
                self.server.guest.read_pipes();
                self.pass_on(false);
                Order::Input(if let Streams::Console(ask) = &mut self.streams { ask()? } else { vec![] })
            }
            Message::CannotStart(cause) => crate::fail!(Compile, "the program cannot be started: {cause}"),
            Message::Reply(_) => Order::Return(0),
        })
    }

    /// Keeps what kernels print meanwhile, for the program to flush.
    fn capturing<T>(&mut self, work: impl FnOnce(&mut Server) -> T) -> T {
        let (result, printed) = self.console.capture(|| work(&mut self.server));
        self.server.printed.push_str(&printed);
        if self.server.printed.len() > MOST_HELD_PRINTS {
            // A program that has ended is noticed at the next message.
            let _ = self.server.guest.ask(&Order::Print(std::mem::take(&mut self.server.printed)));
        }
        result
    }

    /// What the call returns.
    fn status_of(&mut self, function: &str, answer: Answer) -> Result<i32> {
        let status = match answer {
            Ok(()) => return Ok(0),
            Err(Failure::Tells(status)) => return Ok(status.0),
            Err(Failure::Returns(status)) => status,
            Err(Failure::Refused(status, error)) => {
                // What earlier launches did wrong comes first.
                if self.server.has_launched {
                    self.capturing(server::settle).map(drop).or_else(|cause| self.survive(cause).map(drop))?;
                }
                let error = self.server.here(error);
                match function.starts_with("cublas") {
                    true => self.server.faults.add(error),
                    false => self.server.faults.add_refusal(status, error),
                }
                status
            }
            Err(Failure::Broken(cause)) => self.survive(cause)?,
        };
        if function.starts_with("cublas") {
            return Ok(status.for_cublas());
        }
        self.server.last_errors.insert(self.server.thread, status);
        Ok(status.0)
    }

    /// Notes a failure of the device, which ends the program's context but not the program.
    fn survive(&mut self, cause: Error) -> Result<Status> {
        if cause.kind.is_stop() || cause == ended() {
            return Err(cause);
        }
        let status = server::status_of(cause.kind).unwrap_or(Status::LAUNCH_FAILURE);
        if self.server.sticky.replace(status).is_none() {
            self.server.report(cause);
        }
        Ok(status)
    }

    /// Shows or keeps what the program has printed, and then the faults that are ready.
    fn pass_on(&mut self, has_ended: bool) {
        let is_kept = matches!(self.streams, Streams::Kept(_));
        let faults = if is_kept { vec![] } else { self.server.faults.take_ready(has_ended) };
        if !faults.is_empty() && self.is_in_call && !has_ended {
            // What it has printed so far belongs before the fault.
            let _ = self.server.guest.ask(&Order::Flush);
            self.server.guest.read_pipes();
        }
        for (stream, text) in self.server.guest.take_output() {
            let kept = &mut self.kept[usize::from(stream == Stream::Err)];
            if !is_kept {
                self.console.write(stream, &text);
                continue;
            }
            let length = text.floor_char_boundary(MOST_KEPT_OUTPUT - kept.len());
            kept.push_str(&text[..length]);
            if length < text.len() {
                let headline =
                    format!("only the first {} of the program's output is kept", byte_size(MOST_KEPT_OUTPUT as u64));
                self.server.faults.add(Error::new(ErrorKind::OutOfMemory, headline).warning());
            }
        }
        faults.iter().for_each(|fault| self.console.report(fault));
    }

    /// After the process has ended.
    fn finish(&mut self) -> Result<i32> {
        self.is_in_call = false;
        let ending = self.server.guest.end().unwrap_or_default();
        self.server.guest.read_pipes();
        self.pass_on(false);
        self.capturing(server::finish).or_else(|cause| self.survive(cause).map(drop))?;
        // A reader such as `head` has seen enough.
        if let Some(number) = ending.signal().filter(|number| !self.has_named_signal && *number != libc::SIGPIPE) {
            self.server.faults.add(signals::crash(number));
        }
        Ok(ending.code().or(ending.signal().map(|number| 128 + number)).unwrap_or(0))
    }

    /// Ends the program and its kernels, and returns `cause` with the line that the host code had reached.
    fn stop(&mut self, cause: Error) -> Error {
        let runtime = self.server.runtime().clone();
        let (losses, _) = self.console.capture(|| runtime.stop());
        let is_waiting = std::mem::take(&mut self.is_in_call);
        let grace = runtime.environment().interrupt.limit(LAST_WORDS);
        if !is_waiting {
            self.server.guest.terminate();
            let message = self.server.guest.receive();
            self.server.site.recall("", None);
            message.iter().for_each(|_| self.server.site.enter(""));
        }
        // What the program's own memory has lost is of no interest.
        let notes = cause.notes.iter().chain(&losses).filter(|note| !note.starts_with("the device was restarted"));
        let stopped = Error::new(cause.kind, cause.headline.clone()).notes(notes.cloned().collect::<Vec<_>>());
        let stopped = self.server.here(stopped);
        let _ = self.server.guest.ask(&Order::Flush);
        drop(grace);
        self.server.guest.end();
        stopped
    }
}
