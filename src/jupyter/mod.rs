//! The Jupyter kernel. The session runs on the calling thread, and the sockets on another.

mod input;
mod install;
mod outbox;
mod requests;
mod sockets;

pub use install::install;

use crate::base::Console;
use crate::session::Session;
use anyhow::{Context, Result, ensure};
use jupyter_protocol::{ConnectionInfo, Transport};
use outbox::Outbox;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

/// Serves until Jupyter shuts the kernel down. `start` makes a session that prints to the given console.
pub fn serve<'a>(connection_file: &Path, start: impl FnOnce(Console) -> Result<&'a mut Session>) -> Result<()> {
    let connection =
        read_connection(connection_file).with_context(|| format!("cannot use {}", connection_file.display()))?;
    let outbox = Arc::new(Outbox::default());
    let (printer, viewer) = (outbox.clone(), outbox.clone());
    let session = start(Console::new(move |stream, text| printer.print(stream, text)))?;
    session.view_images(move |image, text| viewer.display(requests::image_bundle(image, text)));
    std::thread::spawn(exit_with_jupyter);
    let interrupt = session.workspace().environment().interrupt.clone();
    let ((shell, stdin), asker) = (sockets::listen(connection, outbox.clone(), interrupt.clone())?, outbox.clone());
    session.give_input(move || input::ask(&stdin, &asker, &interrupt));
    requests::Kernel::new(session, outbox, shell).serve();
    Ok(())
}

fn read_connection(path: &Path) -> Result<ConnectionInfo> {
    let connection: ConnectionInfo = serde_json::from_slice(&std::fs::read(path)?)?;
    let is_loopback = connection.ip == "localhost" || connection.ip.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    ensure!(
        is_loopback || connection.transport == Transport::IPC,
        "the kernel listens on this machine only, and {} is no loopback address; forward its ports with ssh instead",
        connection.ip
    );
    let scheme = &connection.signature_scheme;
    ensure!(scheme == "hmac-sha256", "messages can be signed with hmac-sha256, but not with {scheme:?}");
    Ok(connection)
}

/// A kernel whose Jupyter was killed must not keep its GPU memory.
fn exit_with_jupyter() -> Option<()> {
    let jupyter = Pid::from_raw(std::env::var("JPY_PARENT_PID").ok()?.parse().ok().filter(|id| *id > 0)?)?;
    let process = pidfd_open(jupyter, PidfdFlags::empty()).ok()?;
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], None)).ok()?;
    std::process::exit(0)
}
