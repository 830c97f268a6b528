//! A program's process as the session sees it: its messages, its memory and its output.
#![allow(unsafe_code)]

use super::confinement::Confinement;
use super::protocol::{Message, Order, PROGRAM_ARGUMENT, Setup};
use crate::base::{Environment, Error, ErrorKind, Result, Stream};
use crate::child::{Channel, Process};
use rustix::fs::OFlags;
use rustix::process::{Pid, Signal};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

/// How often a wait looks at the pipes, at Ctrl-C and at whether the process has ended.
const POLL: Duration = Duration::from_millis(1);
const LOOKS_PER_LISTEN: u32 = 250;
const PIPE_BYTES: usize = 1 << 20;

/// The whole process group is killed when this is dropped.
pub struct Guest {
    channel: Channel,
    watch: Watch,
    pub memory: Remote,
}

struct Watch {
    process: Process,
    environment: Environment,
    /// Empty where the program writes to our own stdout and stderr.
    pipes: Vec<Pipe>,
}

struct Pipe {
    stream: Stream,
    reader: PipeReader,
    decoder: encoding_rs::Decoder,
    unread: String,
}

/// Another process's memory.
#[derive(Clone, Copy)]
pub struct Remote(Pid);

/// The error of any wait for a process that has ended.
pub fn ended() -> Error {
    Error::new(ErrorKind::Crash, "the program has ended")
}

impl Guest {
    pub fn start(
        environment: &Environment,
        worker: &Path,
        setup: &Setup,
        input: OwnedFd,
        pipes: bool,
        confinement: Option<&Confinement>,
    ) -> Result<Self> {
        let spawn = || {
            let (mut command, mut readers) = (Command::new(worker), vec![]);
            confinement.inspect(|confinement| confinement.apply_to(&mut command));
            if pipes {
                let [(out, to_out), (err, to_err)] = [Pipe::open(Stream::Out)?, Pipe::open(Stream::Err)?];
                command.stdout(to_out).stderr(to_err);
                readers = vec![out, err];
            }
            let (mut process, channel) = Process::spawn(&mut command, PROGRAM_ARGUMENT)?;
            channel.send_descriptor(input)?;
            let memory = Remote(process.id());
            Ok(Self { channel, watch: Watch { process, environment: environment.clone(), pipes: readers }, memory })
        };
        let failure = |cause: io::Error| Error::new(ErrorKind::Device, format!("cannot start the program: {cause}"));
        let mut guest = spawn().map_err(failure)?;
        guest.channel.send(setup, &mut || guest.watch.look()).map(|()| guest)
    }

    /// The next message, or `None` if output has come first or a while has passed.
    pub fn listen(&mut self) -> Result<Option<Message>> {
        let (mut looks, mut is_cut_short) = (0, false);
        // A message is published whole, so the wait never ends in the middle of one.
        let received = self.channel.receive(&mut || {
            let nap = self.watch.look()?;
            looks += 1;
            is_cut_short = looks > LOOKS_PER_LISTEN || self.watch.pipes.iter().any(|pipe| !pipe.unread.is_empty());
            if is_cut_short { Err(ended()) } else { Ok(nap) }
        });
        if is_cut_short { Ok(None) } else { received.map(Some) }
    }

    pub fn receive(&mut self) -> Result<Message> {
        self.channel.receive(&mut || self.watch.look())
    }

    pub fn tell(&mut self, order: &Order) -> Result<()> {
        self.channel.send(order, &mut || self.watch.look())
    }

    /// For an order that runs none of the program's own code.
    pub fn ask(&mut self, order: &Order) -> Result<Vec<u64>> {
        self.tell(order)?;
        match self.receive()? {
            Message::Reply(words) => Ok(words),
            // It crashed over the order, so it is told to go on dying.
            _ => self.tell(&Order::Return(0)).and(Err(ended())),
        }
    }

    pub fn send_descriptor(&self, file: impl AsFd) -> Result<()> {
        self.channel.send_descriptor(file).map_err(|_| ended())
    }

    /// Reads the pipes now, which otherwise happens only during waits.
    pub fn read_pipes(&mut self) {
        self.watch.pipes.iter_mut().for_each(Pipe::read);
    }

    /// What has been read from the pipes since the last time.
    pub fn take_output(&mut self) -> impl Iterator<Item = (Stream, String)> {
        let pipes = self.watch.pipes.iter_mut().filter(|pipe| !pipe.unread.is_empty());
        pipes.map(|pipe| (pipe.stream, std::mem::take(&mut pipe.unread)))
    }

    /// Asks it to flush its output and die.
    pub fn terminate(&mut self) {
        let _ = rustix::process::kill_process(self.memory.0, Signal::TERM);
    }

    /// Kills whatever is left of it and of its children, and returns how it ended.
    pub fn end(&mut self) -> Option<ExitStatus> {
        let _ = rustix::process::kill_process_group(self.memory.0, Signal::KILL);
        self.watch.process.kill();
        self.watch.process.wait()
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.end();
    }
}

impl Watch {
    fn look(&mut self) -> Result<Option<Duration>> {
        self.pipes.iter_mut().for_each(Pipe::read);
        self.environment.interrupt.check()?;
        if self.process.status().is_some() { Err(ended()) } else { Ok(Some(POLL)) }
    }
}

impl Pipe {
    fn open(stream: Stream) -> io::Result<(Self, io::PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        // A smaller pipe only holds a flood up.
        let _ = rustix::pipe::fcntl_setpipe_size(&reader, PIPE_BYTES);
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Ok((Self { stream, reader, decoder, unread: String::new() }, writer))
    }

    fn read(&mut self) {
        let mut bytes = Vec::new();
        // It ends with an error once the pipe is empty, and keeps what it has read.
        let _ = (&self.reader).take(PIPE_BYTES as u64).read_to_end(&mut bytes);
        if !bytes.is_empty() {
            self.unread.reserve(3 * bytes.len() + 4);
            let _ = self.decoder.decode_to_string(&bytes, &mut self.unread, false);
        }
    }
}

impl Remote {
    /// Fills `into` from these pieces in turn. Says whether all of them could be read.
    pub fn gather(self, pieces: &[(u64, usize)], into: &mut [u8]) -> bool {
        let piece = |&(address, bytes): &(u64, usize)| libc::iovec { iov_base: address as _, iov_len: bytes };
        let remote: smallvec::SmallVec<[_; 8]> = pieces.iter().map(piece).collect();
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        // SAFETY: in this process only `into` is written.
        let read =
            unsafe { libc::process_vm_readv(self.0.as_raw_pid(), &local, 1, remote.as_ptr(), remote.len() as _, 0) };
        read == into.len() as isize
    }

    pub fn read(self, address: u64, into: &mut [u8]) -> bool {
        self.gather(&[(address, into.len())], into)
    }

    pub fn is_readable(self, address: u64) -> bool {
        self.read(address, &mut [0])
    }

    pub fn write(self, address: u64, data: &[u8]) -> bool {
        let local = libc::iovec { iov_base: data.as_ptr().cast_mut().cast(), iov_len: data.len() };
        let remote = libc::iovec { iov_base: address as _, iov_len: data.len() };
        // SAFETY: in this process `data` is only read.
        unsafe { libc::process_vm_writev(self.0.as_raw_pid(), &local, 1, &remote, 1, 0) == data.len() as isize }
    }

    /// The C string at `address`.
    pub fn text(self, address: u64) -> Option<String> {
        // No piece crosses into the next page, which may not be mapped.
        const PIECE: u64 = 256;
        let mut text = Vec::new();
        while !text.contains(&0) {
            let (start, at) = (text.len(), address + text.len() as u64);
            text.resize(start + (PIECE - at % PIECE) as usize, 0);
            self.read(at, &mut text[start..]).then_some(())?;
        }
        Some(std::ffi::CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into())
    }
}
