//! `--jobs`: starting this command as several tasks on one machine, as `srun` does on many.

use super::arguments::Task;
use super::status::{FAILED, INTERRUPTED};
use super::tasks::{Membership, new_run, report};
use crate::base::{CORES_VARIABLE, POLL_INTERVAL, cores};
use crate::job::{Job, Loss, Seat, abandon, node_name};
use crate::session::terminal::BROKEN_PIPE_STATUS;
use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A task that is still there this long after the job was closed has stalled.
const GRACE: Duration = Duration::from_secs(2);

/// Returns the exit status.
pub fn launch(Membership { seat, home }: Membership) -> Result<u8> {
    let run = new_run();
    let folder = Job::folder_of(&Seat { run: Seat::local_run(run), ..seat }, &home);
    Job::prepare(&folder)?;
    let was_interrupted = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGINT, was_interrupted.clone())?;
    // The tasks end with this process, if it leaves early.
    let start = |number| spawn(Task { number, run }, seat.tasks).with_context(|| format!("cannot start task {number}"));
    let mut running: Vec<_> = (0..seat.tasks).map(|number| Ok((number, start(number)?))).collect::<Result<_>>()?;
    let (mut status, mut first_loss, mut closed, mut has_forwarded) = (FAILED, None, None::<Instant>, false);
    while !running.is_empty() {
        std::thread::sleep(POLL_INTERVAL);
        if was_interrupted.load(Relaxed) && !std::mem::replace(&mut has_forwarded, true) {
            running.iter().for_each(|(_, child)| _ = kill_process(Pid::from_child(child), Signal::INT));
        }
        running.retain_mut(|(number, child)| {
            let Ok(Some(ending)) = child.try_wait() else { return true };
            if *number == 0 {
                status = ending.code().map_or(FAILED, |code| code as u8);
            }
            if !folder.exists() {
                closed.get_or_insert_with(Instant::now);
            } else if !has_forwarded && ending.code() != Some(BROKEN_PIPE_STATUS) {
                abandon(
                    &folder,
                    first_loss.get_or_insert(Loss::of(*number, &node_name(), &format!("died ({ending})"))),
                );
            } else if *number == 0 {
                closed = Instant::now().checked_sub(GRACE);
            } else {
                abandon(&folder, &Loss::of(*number, &node_name(), "was interrupted"));
            }
            false
        });
        if closed.is_some_and(|since| since.elapsed() >= GRACE) {
            running.drain(..).for_each(|(_, mut child)| _ = child.kill().and_then(|()| child.wait()));
        }
    }
    // With the folder still there, no task was left to speak.
    Ok(match first_loss.filter(|_| folder.exists()) {
        Some(loss) => report(loss, None),
        None if has_forwarded && status != 0 => INTERRUPTED,
        None => status,
    })
}

fn spawn(task: Task, tasks: usize) -> std::io::Result<Child> {
    let mut words = std::env::args_os();
    let mut command = Command::new("/proc/self/exe");
    command.arg0(words.next().unwrap_or_default()).arg(format!("--task={task}")).args(words);
    if task.number > 0 {
        command.stdin(Stdio::null());
    }
    command.env(CORES_VARIABLE, cores().div_ceil(tasks).to_string());
    command.spawn()
}
