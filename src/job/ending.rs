//! The end of a job. No task leaves before the one that closes it, since Slurm may kill the rest when one fails.

use super::Job;
use super::folder::Folder;
use super::heartbeat::{Loss, lock_name, node_name};
use super::items::{RESULT, ROUND};
use crate::base::{Error, ErrorKind, POLL_INTERVAL, Result};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long a task that was told to stop may take.
const GRACE: Duration = Duration::from_secs(5);

/// A run's folder that has not changed for this long belongs to no live job.
const STALE: Duration = Duration::from_secs(600);

const CLOSER: &str = "closer";
const KEPT: &str = "kept";

#[derive(Serialize, Deserialize)]
struct LastWords {
    node: String,
    failure: Option<String>,
}

/// What is left to say once this task's script has ended.
pub struct Aftermath {
    /// Whether it falls to this task to say it, and then to call [`Job::close`].
    pub closes: bool,
    /// It stands in for this task's own ending.
    pub loss: Option<Loss>,
    /// How other tasks failed, though this one did not.
    pub failures: Vec<Loss>,
}

fn end_name(task: usize) -> String {
    format!("end-{task}")
}

pub(super) fn finished_items(run: &Folder) -> usize {
    run.list(ROUND).iter().map(|round| run.within(&format!("{ROUND}{round}")).list(RESULT).len()).sum()
}

/// For whoever started the tasks, and sees one end before its time.
pub fn abandon(folder: &Path, loss: &Loss) {
    loss.announce(&Folder { path: folder.into() });
}

impl Job {
    fn last_words(&self, task: usize) -> Option<LastWords> {
        self.folder.get(&end_name(task)).ok().flatten()
    }

    /// Fails if a task that is awaited at `purpose` has ended.
    pub(super) fn check_still_running(&self, task: usize, purpose: &str) -> Result<()> {
        match self.last_words(task) {
            None => Ok(()),
            Some(LastWords { node, failure: None }) => {
                Err(super::parted(format!("task {task} on {node} ended without coming to {purpose}")))
            }
            Some(LastWords { node, failure: Some(failure) }) => {
                Err(Error::new(ErrorKind::Device, format!("task {task} on {node} failed: {failure}")))
            }
        }
    }

    /// Tells the others how this task's script ended, and waits for them as far as need be.
    pub fn end(&self, failure: Option<String>) -> Aftermath {
        let has_failed = failure.is_some();
        let mut loss = self.heartbeat.stopped_by.get().cloned().filter(|_| has_failed);
        // A task whose words are missing counts as dead once it has left.
        let _ = self.folder.put(&end_name(self.seat.task), &LastWords { node: node_name(), failure });
        if !self.seat.leads() {
            let closes = self.await_closing();
            let loss = Loss::announced(&self.folder).or(loss).map(|loss| self.explained(loss));
            return Aftermath { closes, loss, failures: vec![] };
        }
        let _ = self.folder.claim(CLOSER, self.seat.task);
        let mut failures = vec![];
        for task in (1..self.seat.tasks).take_while(|_| !has_failed) {
            // A task that waits at a meeting would wait for ever, now that this one has ended.
            let awaited = super::arrival_name(self.meetings.load(Relaxed), task);
            let look = || match self.folder.get::<(String, Vec<u8>)>(&awaited)? {
                Some((purpose, _)) => Err(super::parted(format!("task {task} came to {purpose}, and task 0 did not"))),
                None => Ok(self.last_words(task)),
            };
            match self.wait_for(look) {
                Ok(LastWords { node, failure }) => {
                    failures.extend(failure.map(|failure| Loss::of(task, &node, &format!("failed: {failure}"))));
                }
                Err(error) => {
                    let own = Loss { task, headline: error.headline.clone(), notes: error.notes.clone() };
                    loss = Some(self.heartbeat.stopped_by.get().cloned().unwrap_or(own));
                    break;
                }
            }
        }
        if has_failed || loss.is_some() {
            Loss::of(0, &node_name(), "has ended").announce(&self.folder);
            self.await_survivors();
        }
        Aftermath { closes: true, loss: loss.map(|loss| self.explained(loss)), failures }
    }

    fn explained(&self, mut loss: Loss) -> Loss {
        loss.notes.extend(self.unfinished_item_of(loss.task));
        loss.notes
            .extend(self.last_words(loss.task).and_then(|words| words.failure).filter(|_| loss.task != self.seat.task));
        loss
    }

    /// A task that came after the folder had gone would wait for the others in vain.
    fn await_survivors(&self) {
        let (start, lost) = (Instant::now(), Loss::announced(&self.folder).map(|loss| loss.task));
        for task in (0..self.seat.tasks).filter(|task| Some(*task) != lost) {
            while self.is_open() && !self.folder.has(&end_name(task)) && start.elapsed() < GRACE {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
    }

    fn is_open(&self) -> bool {
        self.folder.has(&lock_name(self.seat.task))
    }

    /// Returns whether this task must close the job in the leader's place.
    fn await_closing(&self) -> bool {
        let mut since_loss = None;
        while self.is_open() {
            if let Some(loss) = Loss::announced(&self.folder) {
                let waited = since_loss.get_or_insert_with(Instant::now).elapsed();
                if (loss.task == 0 || waited > 2 * GRACE) && self.folder.claim(CLOSER, self.seat.task).unwrap_or(false)
                {
                    self.await_survivors();
                    return true;
                }
                if waited > 4 * GRACE {
                    break;
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        false
    }

    pub fn finished_items(&self) -> usize {
        finished_items(&self.folder)
    }

    /// Lets the other tasks go. A job that was cut short `keeps` its folder, for a later run to take up.
    pub fn close(&self, keeps: bool) {
        // Renaming comes first, so that no task's pulse gets in the way of the removal.
        let closed = self.folder.path.with_extension(format!("{}.{KEPT}", std::process::id()));
        let _ = fs::rename(&self.folder.path, &closed);
        if keeps {
            return;
        }
        let is_over = |run: &Path| {
            let age = run.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            run.extension().is_some_and(|extension| extension == KEPT) || age.is_some_and(|age| age > STALE)
        };
        // What cannot be removed does no harm, and the last folder stays while another run uses it.
        self.folder
            .siblings()
            .iter()
            .filter(|run| is_over(&run.path))
            .for_each(|run| _ = fs::remove_dir_all(&run.path));
        let _ = fs::remove_dir(self.folder.path.with_file_name(""));
    }
}
