//! Which of a job's tasks this process is.

/// Slurm numbers its own steps, such as the shell of `salloc`, from here up.
const FIRST_SPECIAL_STEP: u64 = 0xFFFF_FFF0;

#[derive(Clone, Debug)]
pub struct Seat {
    pub task: usize,
    pub tasks: usize,
    /// Its number among the tasks of its node.
    pub local_task: usize,
    /// The same for all tasks, and different for each run.
    pub run: String,
}

impl Seat {
    /// That which `srun` has given this process, if it started several.
    ///
    /// A batch script and a shell in an allocation have `SLURM_NTASKS` too, though they are alone.
    pub fn from_slurm() -> Option<Self> {
        let number = |name: &str| std::env::var(format!("SLURM_{name}")).ok()?.parse::<u64>().ok();
        let step = number("STEP_ID").filter(|step| *step < FIRST_SPECIAL_STEP && number("PTY_PORT").is_none())?;
        let tasks = number("STEP_NUM_TASKS").or_else(|| number("NTASKS")).filter(|tasks| *tasks > 1)?;
        let task = number("PROCID").filter(|task| *task < tasks)?;
        Some(Self {
            task: task as usize,
            tasks: tasks as usize,
            local_task: number("LOCALID").unwrap_or(task) as usize,
            // A job that is requeued keeps its number, and counts its steps from 0 again.
            run: format!("slurm-{}-{}-{step}", number("JOB_ID")?, number("RESTART_COUNT").unwrap_or(0)),
        })
    }

    /// The name of a run on one machine.
    pub fn local_run(number: u64) -> String {
        format!("local-{number:x}")
    }

    pub fn leads(&self) -> bool {
        self.task == 0
    }
}
