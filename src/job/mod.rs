//! Several processes that run one script, and meet in a folder that all of them see.
//!
//! Task 0 leads: it alone prints, and writes the files that every task would write. Nothing here starts a task.

mod ending;
mod folder;
mod heartbeat;
mod items;
mod resume;
mod seat;

pub use ending::{Aftermath, abandon};
pub use heartbeat::{Loss, node_name};
pub use seat::Seat;

use crate::base::{Error, ErrorKind, Interrupt, Result};
use folder::Folder;
use heartbeat::Heartbeat;
use parking_lot::Mutex;
use resume::Dependencies;
use serde::{Serialize, de::DeserializeOwned};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(25);

/// This task's part in a job.
pub struct Job {
    seat: Seat,
    folder: Folder,
    interrupt: Interrupt,
    heartbeat: Heartbeat,
    /// The runs whose finished items this one takes up.
    earlier: Vec<Folder>,
    dependencies: Mutex<Dependencies>,
    meetings: AtomicU64,
    /// The folder of the latest items that were shared, and what for.
    round: Mutex<Option<(Folder, String)>>,
    /// Whether this task is at work on an item, in which the others have no part.
    is_in_item: AtomicBool,
}

impl Job {
    /// `home` has a folder for each run of one script with one list of arguments.
    pub fn join(seat: Seat, home: &Path, resumes: bool, interrupt: &Interrupt) -> Result<Self> {
        let folder = Folder::create(Self::folder_of(&seat, home))?;
        let mut dependencies = Dependencies::default();
        let earlier = if resumes { dependencies.adopt_earlier_runs(&folder) } else { vec![] };
        Ok(Self {
            heartbeat: Heartbeat::start(&seat, &folder, interrupt)?,
            interrupt: interrupt.clone(),
            dependencies: Mutex::new(dependencies),
            meetings: 0.into(),
            round: Mutex::default(),
            is_in_item: false.into(),
            seat,
            folder,
            earlier,
        })
    }

    /// It is there for as long as the job runs.
    pub fn folder_of(seat: &Seat, home: &Path) -> PathBuf {
        home.join(&seat.run)
    }

    /// Makes a run's folder before its tasks start.
    pub fn prepare(folder: &Path) -> Result<()> {
        Folder::create(folder.into()).map(drop)
    }

    pub fn seat(&self) -> &Seat {
        &self.seat
    }

    /// Whether every task comes by the code that is running now.
    pub fn is_in_step(&self) -> bool {
        !self.is_in_item.load(Relaxed)
    }

    /// True for the first task that asks with this name.
    pub fn claim(&self, name: &str) -> Result<bool> {
        self.folder.claim(&format!("claim-{}", blake3::hash(name.as_bytes())), self.seat.task)
    }

    /// Waits until all tasks are here. The leader then `decides` on what they have brought, and all get its answer.
    ///
    /// `purpose` names the call in messages, and must be the same for all.
    pub fn meet<B: Serialize + DeserializeOwned, A: Serialize + DeserializeOwned>(
        &self,
        purpose: &str,
        brought: B,
        decide: impl FnOnce(Vec<B>) -> Result<A>,
    ) -> Result<A> {
        let number = self.meetings.fetch_add(1, Relaxed);
        let (arrival, answer) = (|task| arrival_name(number, task), format!("answer-{number}"));
        if !self.seat.leads() {
            self.folder.put(&arrival(self.seat.task), &(purpose, folder::encode(&brought)))?;
            return self.wait_for(|| self.folder.get::<Result<A>>(&answer))?;
        }
        let of_task = |task| {
            let came = || match self.folder.get::<(String, Vec<u8>)>(&arrival(task))? {
                None => self.check_still_running(task, purpose).map(|()| None),
                came => Ok(came),
            };
            let (theirs, brought) = self.wait_for(came)?;
            self.folder.remove(&arrival(task));
            if theirs != purpose {
                return Err(parted(format!("task {task} came to {theirs} where task 0 came to {purpose}")));
            }
            self.folder.decode(&brought)
        };
        let others: Result<Vec<B>> = (1..self.seat.tasks).map(of_task).collect();
        let decided = others.and_then(|others| decide(std::iter::once(brought).chain(others).collect()));
        self.folder.put(&answer, &decided)?;
        decided
    }

    /// Looks again and again, until `look` finds something. A lost task interrupts it.
    fn wait_for<T>(&self, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let mut nap = SHORTEST_NAP;
        loop {
            self.interrupt.check()?;
            if let Some(found) = look()? {
                return Ok(found);
            }
            std::thread::sleep(nap);
            nap = LONGEST_NAP.min(nap + nap / 4);
        }
    }
}

fn arrival_name(meeting: u64, task: usize) -> String {
    format!("meeting-{meeting}-{task}")
}

/// The error for tasks that have taken different ways through the script.
pub fn parted(how: String) -> Error {
    Error::new(ErrorKind::Argument, how)
        .note("every task runs the whole script, so outside spread it must not depend on times or on the node")
}
