//! The command line.

use crate::script::DeviceChoice;
use clap::{Args, Parser, Subcommand, ValueHint};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub const DEVICE_VARIABLE: &str = "RHAI_CUDA_DEVICE";

const MOST_TASKS: i64 = 1024;

const USAGE: &str = "rhai-cuda [OPTIONS]                      the prompt
       rhai-cuda [OPTIONS] FILE.rhai [ARG]...   a script, with ARGS set
       rhai-cuda [OPTIONS] FILE.cu [ARG]...     a whole CUDA program, with checks
       rhai-cuda [OPTIONS] -e CODE              one piece of code
       rhai-cuda [OPTIONS] COMMAND";

const STATUSES: &str = "Exit status: 0; 1 for a failed script or check; 2 for bad usage; 130 for an interrupted script; or that of exit(n) or of the program.";

/// Try CUDA kernels from a prompt, a script or a notebook, with or without a GPU.
#[derive(Parser)]
#[command(name = "rhai-cuda", version, override_usage = USAGE, after_help = STATUSES)]
pub struct CommandLine {
    /// Run CODE and show its value
    #[arg(short, long = "eval", value_name = "CODE", allow_hyphen_values = true)]
    pub eval: Option<String>,

    /// Run the script again, on the warm device, whenever it or a file that it loaded changes
    #[arg(long)]
    pub watch: bool,

    #[command(flatten)]
    pub options: Options,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args, Clone, Copy)]
pub struct Options {
    /// auto, gpu, a GPU's number or emulator [default: $RHAI_CUDA_DEVICE, or auto]
    #[arg(long, global = true)]
    pub device: Option<Device>,

    /// Stop the script, the program or each entry, after this time
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub timeout: Option<Duration>,

    /// Launch kernels exactly as compiled, without checks
    #[arg(long, global = true)]
    pub no_check: bool,

    /// Write errors, warnings and faults to stderr as JSON lines; devices and doctor print JSON
    #[arg(long, global = true)]
    pub json: bool,

    /// Run the script as N tasks, which share the items of spread and tune [default: those of srun, or 1]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_TASKS))]
    pub jobs: Option<u16>,

    /// Take up the finished items of a job that was cut short
    #[arg(long, global = true)]
    pub resume: bool,

    /// What --jobs tells each task
    #[arg(long, global = true, hide = true)]
    pub task: Option<Task>,
}

#[derive(Clone, Copy)]
pub struct Device {
    pub choice: DeviceChoice,
    /// Whether any GPU will do.
    pub is_open: bool,
}

impl FromStr for Device {
    type Err = crate::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let choice = text.parse()?;
        Ok(Self { choice, is_open: choice == DeviceChoice::Auto || text.trim().eq_ignore_ascii_case("gpu") })
    }
}

#[derive(Clone, Copy)]
pub struct Task {
    pub number: usize,
    pub run: u64,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.run)
    }
}

impl FromStr for Task {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, run) = text.split_once('/').unwrap_or_default();
        Ok(Self { number: number.parse()?, run: run.parse()? })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Start the prompt, or run piped entries one after another
    Repl,
    /// Build a CUDA program of one or more files, and run it with checks
    Run(Program),
    /// List the devices and their limits
    Devices,
    /// Check every GPU, in a few seconds
    Doctor(Doctor),
    /// Install NVRTC now rather than on first need, and any extras named
    Setup {
        #[arg(value_parser = ["nvcc", "cublas", "curand", "cutlass", "disassembler", "nvtx"])]
        extras: Vec<String>,
    },
    /// Use rhai-cuda in notebooks
    #[cfg(feature = "jupyter")]
    #[command(subcommand)]
    Jupyter(JupyterCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the reference of all functions, as Markdown
    Reference,
    #[command(external_subcommand)]
    Script(Vec<OsString>),
}

#[cfg(feature = "jupyter")]
#[derive(Subcommand)]
pub enum JupyterCommand {
    /// Register the kernel, named rhai-cuda, with any --device, --timeout and --no-check given here
    Install {
        /// Install into PREFIX/share/jupyter, as for a virtual environment, and not for this user
        #[arg(long, value_hint = ValueHint::DirPath)]
        prefix: Option<PathBuf>,
    },
    /// Serve as a kernel; Jupyter runs this
    #[command(hide = true)]
    Kernel { connection_file: PathBuf },
}

#[derive(Args, Default)]
pub struct Program {
    /// Its .cu, .cpp and .c files
    #[arg(required = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,

    /// Look for headers in DIR
    #[arg(short = 'I', value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub include: Vec<PathBuf>,

    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    pub define: Vec<String>,

    /// Link a library
    #[arg(short = 'l', value_name = "LIB")]
    pub libraries: Vec<String>,

    /// Pass one word to nvcc
    #[arg(long = "flag", value_name = "FLAG", allow_hyphen_values = true)]
    pub flags: Vec<String>,

    /// Run it again whenever one of its files changes
    #[arg(long)]
    pub watch: bool,

    /// The program's own arguments
    #[arg(last = true, value_name = "ARG")]
    pub arguments: Vec<String>,
}

#[derive(Args)]
pub struct Doctor {
    /// Print only warnings and failures, so that a healthy machine prints nothing
    #[arg(long)]
    pub quiet: bool,

    /// Fail if there are fewer GPUs than this
    #[arg(long, value_name = "N")]
    pub expect: Option<usize>,
}

/// A script's path and what follows it. Our options may come before the first of its own arguments.
#[derive(Parser)]
#[command(name = "rhai-cuda", no_binary_name = true, disable_help_flag = true)]
pub struct ScriptCall {
    #[arg(value_hint = ValueHint::FilePath)]
    pub file: PathBuf,

    #[arg(long)]
    pub watch: bool,

    #[command(flatten)]
    pub options: Options,

    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<String>,
}

impl Options {
    /// Fills in from `earlier` whatever was not given here.
    pub fn or(self, earlier: Self) -> Self {
        Self {
            device: self.device.or(earlier.device),
            timeout: self.timeout.or(earlier.timeout),
            no_check: self.no_check || earlier.no_check,
            json: self.json || earlier.json,
            jobs: self.jobs.or(earlier.jobs),
            resume: self.resume || earlier.resume,
            task: self.task.or(earlier.task),
        }
    }

    /// The arguments that give these options.
    #[cfg(feature = "jupyter")]
    pub fn spelt(self) -> Vec<String> {
        let device = self.device.map(|device| match device.choice {
            DeviceChoice::Auto => "--device=auto".into(),
            DeviceChoice::Gpu(index) => format!("--device={index}"),
            DeviceChoice::Emulator => "--device=emulator".into(),
        });
        let timeout = self.timeout.map(|limit| format!("--timeout={}", limit.as_secs_f64()));
        [device, timeout, self.no_check.then(|| "--no-check".into())].into_iter().flatten().collect()
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds > 0.0);
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("give a number of seconds above 0")
}
