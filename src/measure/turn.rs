//! Processes that share a GPU take turns at timing, since each would slow the other's samples.

use crate::base::{Interrupt, Result};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

/// After this a process goes ahead anyway, so that one which is stuck holds nobody up.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const BETWEEN_TRIES: Duration = Duration::from_millis(2);

/// The turn lasts while the socket does. An abstract name needs no file, and is free once its process has died.
pub fn await_turn(gpu: &str, interrupt: &Interrupt) -> Result<Option<UnixDatagram>> {
    let start = Instant::now();
    loop {
        let name = SocketAddr::from_abstract_name(format!("rhai-cuda timing {gpu}"));
        match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && start.elapsed() < LONGEST_WAIT => {
                interrupt.check()?
            }
            bound => return Ok(bound.ok()),
        }
        std::thread::sleep(BETWEEN_TRIES);
    }
}
