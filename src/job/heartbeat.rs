//! Noticing that a task has died. Each task watches the next, so the work for one does not grow with their number.
//!
//! On one machine a lock tells at once. Between machines locks cannot be trusted, so there it takes a long silence.

use super::Seat;
use super::folder::Folder;
use crate::base::{Interrupt, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const PATIENCE_VARIABLE: &str = "RHAI_CUDA_JOB_PATIENCE";
const USUAL_PATIENCE: Duration = Duration::from_secs(60);
const SHORTEST_PATIENCE: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_PULSE: u64 = 4;

const LOSS: &str = "loss";

/// Why a job cannot go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub task: usize,
    pub headline: String,
    pub notes: Vec<String>,
}

impl Loss {
    pub fn of(task: usize, node: &str, what: &str) -> Self {
        Self { task, headline: format!("task {task} on {node} {what}"), notes: vec![] }
    }

    /// Stops all tasks. The first cause stays, since the others follow from it.
    pub(super) fn announce(&self, folder: &Folder) {
        if !folder.has(LOSS) {
            // Without the folder, each task stops by itself.
            let _ = folder.put(LOSS, self);
        }
    }

    pub(super) fn announced(folder: &Folder) -> Option<Self> {
        folder.get(LOSS).ok().flatten()
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Pulse {
    node: String,
    /// The boot id of the kernel that knows of the task's lock, if it holds one.
    lock_keeper: Option<String>,
    beat: u64,
}

pub struct Heartbeat {
    /// The loss over which this task was interrupted.
    pub stopped_by: Arc<OnceLock<Loss>>,
    _lock: File,
}

pub fn node_name() -> String {
    let of_kernel = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned();
    std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| of_kernel())
}

pub fn lock_name(task: usize) -> String {
    format!("lock-{task}")
}

fn pulse_name(task: usize) -> String {
    format!("pulse-{task}")
}

fn patience() -> Duration {
    let seconds = std::env::var(PATIENCE_VARIABLE).ok().and_then(|text| text.parse().ok());
    seconds.map_or(USUAL_PATIENCE, Duration::from_secs).max(SHORTEST_PATIENCE)
}

impl Heartbeat {
    pub fn start(seat: &Seat, folder: &Folder, interrupt: &Interrupt) -> Result<Self> {
        let lock = folder.check(File::create(folder.path.join(lock_name(seat.task))))?;
        let lock_keeper = lock.try_lock().ok().and(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
        let own = Pulse { node: node_name(), lock_keeper, beat: 0 };
        folder.put(&pulse_name(seat.task), &own)?;
        let mut watch = Watch { seat: seat.clone(), folder: folder.clone(), own, next: None, silence: Duration::ZERO };
        let stopped_by = Arc::new(OnceLock::new());
        let (cause, interrupt) = (stopped_by.clone(), interrupt.clone());
        let thread = std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
            let loss = watch.until_loss();
            // After Ctrl-C the other tasks' ends are no news.
            if !interrupt.flag().load(Relaxed) {
                cause.get_or_init(|| loss);
            }
            // Whoever recovers from an interrupt clears it.
            loop {
                interrupt.raise();
                std::thread::sleep(TICK);
            }
        });
        folder.check(thread).map(|_| Self { stopped_by, _lock: lock })
    }
}

struct Watch {
    seat: Seat,
    folder: Folder,
    own: Pulse,
    /// The last pulse of the next task.
    next: Option<Pulse>,
    /// Counted in ticks and not by the clock, so that a job which was suspended as a whole goes on.
    silence: Duration,
}

impl Watch {
    fn until_loss(&mut self) -> Loss {
        loop {
            std::thread::sleep(TICK);
            self.own.beat += 1;
            if !self.folder.has(&lock_name(self.seat.task)) {
                let what = format!("has lost the job's folder {}", self.folder.path.display());
                return Loss::of(self.seat.task, &self.own.node, &what);
            }
            if self.own.beat.is_multiple_of(TICKS_PER_PULSE) {
                // If this keeps failing, the task before this one says so.
                let _ = self.folder.put(&pulse_name(self.seat.task), &self.own);
            }
            self.look_at_next().iter().for_each(|loss| loss.announce(&self.folder));
            if let Some(loss) = Loss::announced(&self.folder) {
                return loss;
            }
        }
    }

    fn look_at_next(&mut self) -> Option<Loss> {
        let task = (self.seat.task + 1) % self.seat.tasks;
        match self.folder.get::<Pulse>(&pulse_name(task)) {
            Ok(pulse @ Some(_)) if pulse != self.next => (self.next, self.silence) = (pulse, Duration::ZERO),
            _ => self.silence += TICK,
        }
        let is_overdue = self.silence >= patience();
        let seconds = self.silence.as_secs();
        match &self.next {
            Some(next)
                if next.lock_keeper.is_some() && next.lock_keeper == self.own.lock_keeper && self.is_free(task) =>
            {
                Some(Loss::of(task, &next.node, "died"))
            }
            _ if !is_overdue => None,
            Some(next) => Some(Loss {
                notes: vec![format!("it has died or stalled; {PATIENCE_VARIABLE} sets how many seconds are allowed")],
                ..Loss::of(task, &next.node, &format!("has been silent for {seconds} s"))
            }),
            None => Some(Loss {
                task,
                headline: format!("task {task} has not come to {} within {seconds} s", self.folder.path.display()),
                notes: vec![
                    "all tasks must run one script with the same arguments; --jobs 1 runs each by itself".into(),
                    "all nodes must see that folder; RHAI_CUDA_JOB_FOLDER names another place".into(),
                ],
            }),
        }
    }

    fn is_free(&self, task: usize) -> bool {
        File::open(self.folder.path.join(lock_name(task))).is_ok_and(|lock| lock.try_lock_shared().is_ok())
    }
}
