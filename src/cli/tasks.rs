//! A command as one of a job's tasks: finding its seat and its GPU, and ending together with the others.

use super::arguments::Options;
use super::status::{FAILED, conclude, status_of};
use crate::base::text::count;
use crate::base::{Console, Environment, Error, ErrorKind};
use crate::job::{Aftermath, Job, Loss, Seat};
use crate::script::DeviceChoice;
use crate::session::{Ending, Failure, terminal};
use crate::worker::list_gpus;
use std::path::PathBuf;

const FOLDER_VARIABLE: &str = "RHAI_CUDA_JOB_FOLDER";

/// Where a task belongs.
pub struct Membership {
    pub seat: Seat,
    /// It has the folders of all runs of this command.
    pub home: PathBuf,
}

impl Membership {
    /// `None` for a command that runs by itself. `identity` tells it from other commands.
    pub fn of(options: Options, identity: &[&str]) -> Option<Self> {
        let of_slurm = Seat::from_slurm().filter(|_| options.jobs.is_none());
        let tasks = usize::from(options.jobs.unwrap_or(1));
        let here = std::env::current_dir().unwrap_or_default();
        let mut key = blake3::Hasher::new();
        // Slurm's nodes share the working directory, and one machine's tasks need not write there.
        let place = match of_slurm {
            Some(_) => here,
            None if tasks == 1 && !options.resume => return None,
            None => {
                key.update(here.as_os_str().as_encoded_bytes());
                dirs::cache_dir().map_or(here, |cache| cache.join("rhai-cuda"))
            }
        };
        let settings = format!("{} {}", options.no_check, options.device() == DeviceChoice::Emulator);
        for part in [env!("RHAI_CUDA_SOURCE_HASH"), &settings].iter().chain(identity) {
            key.update(&part.len().to_le_bytes()).update(part.as_bytes());
        }
        let place = std::env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty()).map_or(place, PathBuf::from);
        let local = || {
            let (task, run) = options.task.map_or_else(|| (0, new_run()), |it| (it.number, it.run));
            Seat { task, tasks, local_task: task, run: Seat::local_run(run) }
        };
        Some(Self {
            seat: of_slurm.unwrap_or_else(local),
            home: place.join(format!(".rhai-cuda-job-{}", &key.finalize().to_hex()[..16])),
        })
    }

    /// Only the leader is heard.
    pub fn console(&self) -> Console {
        if self.seat.leads() { terminal::console() } else { Console::structured(|_| {}) }
    }

    /// The node's GPUs are dealt out in turn, unless one was named by its number.
    pub fn device(&self, options: Options, environment: &Environment) -> DeviceChoice {
        if self.seat.local_task == 0 || !options.leaves_gpu_open() {
            return options.device();
        }
        match list_gpus(environment) {
            Ok(Ok(gpus)) if !gpus.is_empty() => DeviceChoice::Gpu((self.seat.local_task % gpus.len()) as u32),
            _ => options.device(),
        }
    }
}

/// A number that no other run has.
pub fn new_run() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

/// Ends this task with the others, and returns its exit status. One of them says what there is to say.
pub fn conclude_together(job: &Job, ending: &Ending) -> u8 {
    let failure = match ending {
        Ending::Failed(failure) => Some(failure.report.clone()),
        Ending::Exit(Some(status @ 1..)) => Some(format!("it called exit({status})")),
        _ => None,
    };
    let Aftermath { closes, loss, failures } = job.end(failure);
    // A task that has stopped the job by its own error knows better why.
    let has_own_cause = matches!(ending, Ending::Failed(failure) if !failure.is_interrupt());
    let loss = loss.filter(|loss| loss.task != job.seat().task || !has_own_cause);
    if !closes {
        return if loss.is_some() { FAILED } else { status_of(ending) };
    }
    let was_cut_short = loss.is_some() || matches!(ending, Ending::Failed(failure) if failure.is_stop());
    let kept = if was_cut_short { job.finished_items().max(job.items_to_take_up()) } else { 0 };
    let advice = (kept > 0).then(|| format!("--resume takes up the {} so far", count(kept as u64, "finished item")));
    let status = match loss {
        Some(loss) => report(loss, advice),
        None => {
            let status = conclude(ending);
            advice.iter().for_each(|advice| terminal::console().notice(format!("note: {advice}")));
            let more = (failures.len() > 1).then(|| format!("{} failed in all", count(failures.len() as u64, "task")));
            failures.into_iter().next().map_or(status, |first| report(first, more))
        }
    };
    job.close(kept > 0);
    status
}

pub fn report(Loss { task, headline, notes }: Loss, more: Option<String>) -> u8 {
    let text = Error::new(ErrorKind::Lost, headline).notes(notes).notes(more).to_string();
    terminal::print_failure(&Failure::new("task", text, &[("task".into(), (task as i64).into())].into()));
    FAILED
}
