//! Running an installer or a compiler, so that Ctrl-C stops it.

use crate::base::{Interrupt, POLL_INTERVAL};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{self, PipeReader, Read};
use std::process::{Command, ExitStatus, Stdio};

/// Returns what the command printed. If it leads a process group, an interrupt kills the whole group.
pub fn run_to_end(command: &mut Command, interrupt: &Interrupt) -> io::Result<(ExitStatus, String)> {
    let (reader, writer) = io::pipe()?;
    let child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn();
    // The command keeps its copies of the pipe, which would never end.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = child?;
    let log = read_to_end(reader, interrupt).inspect_err(|_| {
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.kill();
    });
    let status = child.wait()?;
    Ok((status, String::from_utf8_lossy(&log?).into_owned()))
}

fn read_to_end(mut pipe: PipeReader, interrupt: &Interrupt) -> io::Result<Vec<u8>> {
    let (mut log, mut chunk) = (Vec::new(), [0; 1 << 14]);
    let patience = Timespec::try_from(POLL_INTERVAL).map_err(io::Error::other)?;
    loop {
        let is_ready = poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&patience)).is_ok_and(|ready| ready > 0);
        // Ctrl-C may reach the child too, and its end must not read as a failure.
        interrupt.check().map_err(io::Error::other)?;
        match is_ready.then(|| pipe.read(&mut chunk)).transpose()? {
            Some(0) => return Ok(log),
            length => log.extend(&chunk[..length.unwrap_or(0)]),
        }
    }
}
