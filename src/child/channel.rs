//! Messages between a parent and its child.

use super::descriptors;
use super::ring::{Patience, Ring};
use crate::base::{Error, ErrorKind, Result};
use crate::device::HostMemory;
use postcard::ser_flavors::Flavor;
use rustix::net::RecvFlags;
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// What a child first says on the socket. Messages have no stable form, so only the same version understands them.
const GREETING: &str = concat!("rhai-cuda ", env!("CARGO_PKG_VERSION"), "\n");

/// Messages go through two rings. The socket carries file descriptors, and its closing ends the child.
pub struct Channel {
    socket: UnixStream,
    outgoing: Ring,
    incoming: Ring,
    scratch: Vec<u8>,
    awaits_greeting: bool,
}

/// Most pieces of a message are numbers of a few bytes, for which a call of `memcpy` would take a tenth of a launch.
struct Appender<'a>(&'a mut Vec<u8>);

impl Flavor for Appender<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        const LONGEST_NUMBER: usize = 10;
        match bytes.len() {
            ..=LONGEST_NUMBER => bytes.iter().for_each(|byte| self.0.push(*byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

fn garbled(cause: postcard::Error) -> Error {
    Error::new(ErrorKind::Device, format!("a message between two processes was garbled: {cause}"))
}

impl Channel {
    /// The parent's end, and the socket from which [`Channel::accept`] makes the child's.
    pub fn open() -> io::Result<(Self, UnixStream)> {
        let (socket, far_end) = UnixStream::pair()?;
        let (outgoing, incoming) = (Ring::create()?, Ring::create()?);
        descriptors::send(&socket, &outgoing)?;
        descriptors::send(&socket, &incoming)?;
        Ok((Self { socket, outgoing, incoming, scratch: vec![], awaits_greeting: true }, far_end))
    }

    pub fn accept(mut socket: UnixStream) -> io::Result<Self> {
        socket.write_all(GREETING.as_bytes())?;
        let ring = || descriptors::receive(&socket).and_then(HostMemory::open).map(Ring::open);
        let (incoming, outgoing) = (ring()?, ring()?);
        Ok(Self { socket, outgoing, incoming, scratch: vec![], awaits_greeting: false })
    }

    pub fn send(&mut self, message: &impl Serialize, patience: Patience) -> Result<()> {
        self.scratch.clear();
        self.scratch.extend([0; 8]);
        postcard::serialize_with_flavor(message, Appender(&mut self.scratch)).map_err(garbled)?;
        let length = self.scratch.len() - 8;
        self.scratch[..8].copy_from_slice(&(length as u64).to_le_bytes());
        self.outgoing.send(&self.scratch, patience)
    }

    pub fn receive<T: DeserializeOwned>(&mut self, patience: Patience) -> Result<T> {
        let mut length = [0; 8];
        let received = self.incoming.receive(&mut length, patience);
        if self.awaits_greeting {
            self.check_greeting(received.is_ok())?;
        }
        received?;
        self.scratch.resize(u64::from_le_bytes(length) as usize, 0);
        self.incoming.receive(&mut self.scratch, patience)?;
        postcard::from_bytes(&self.scratch).map_err(garbled)
    }

    /// A child greets before it sends anything, so one that `has_answered` without a greeting is an older version.
    fn check_greeting(&mut self, has_answered: bool) -> Result<()> {
        let mut greeting = [0; GREETING.len()];
        let length = rustix::net::recv(&self.socket, &mut greeting, RecvFlags::DONTWAIT).map_or(0, |read| read.0);
        self.awaits_greeting = greeting != GREETING.as_bytes();
        if self.awaits_greeting && (has_answered || length > 0) {
            let headline = format!("the worker program is another version than {}", GREETING.trim_end());
            return Err(Error::new(ErrorKind::Device, headline).note("install the same version, or be your own worker"));
        }
        Ok(())
    }

    /// Ends the child, as dropping this does.
    pub fn close(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    pub fn send_descriptor(&self, descriptor: impl AsFd) -> io::Result<()> {
        descriptors::send(&self.socket, descriptor)
    }

    pub fn receive_descriptor(&self) -> io::Result<OwnedFd> {
        descriptors::receive(&self.socket)
    }

    /// How long a wait for a message spins before it sleeps.
    pub fn spin_for_messages(&mut self, limit: Duration) {
        self.incoming.spin = limit;
    }

    pub fn has_message(&mut self) -> bool {
        self.incoming.has_bytes()
    }
}
