//! The `rhai-cuda` command.

mod arguments;
mod devices;
mod doctor;
mod launcher;
mod program;
mod script;
mod tasks;
mod watch;

use crate::base::{Console, Environment};
use crate::compile::Compiler;
use crate::package::CudaPackage;
use crate::script::{DeviceChoice, Workspace};
use crate::session::{STACK_BYTES, Session, Style, terminal};
use anyhow::{Context, Result};
use arguments::{Command, CommandLine, DEVICE_VARIABLE, Device, Options, Program, ScriptCall};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs on a thread of its own, whose stack has room for deep recursion in scripts.
pub fn main() -> ExitCode {
    let command_line = CommandLine::parse();
    let thread = std::thread::Builder::new().name("session".into()).stack_size(STACK_BYTES);
    let status = match thread.spawn(|| run(command_line)).context("cannot start the session's thread") {
        Ok(running) => running.join().unwrap_or(Ok(FAILED)),
        Err(error) => Err(error),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        terminal::print_error(format!("{error:#}"));
        FAILED
    }))
}

/// Returns the exit status.
fn run(CommandLine { eval, watch, options, command }: CommandLine) -> Result<u8> {
    options.choose_format();
    if watch && !matches!(command, Some(Command::Script(_) | Command::Run(_))) {
        bad_usage("--watch needs a script or a program: rhai-cuda --watch FILE");
    }
    if eval.is_none() && !matches!(command, Some(Command::Script(_))) {
        options.refuse_job();
    }
    if let Some(code) = eval {
        if command.is_some() {
            bad_usage("-e runs its CODE alone, without a script or a command");
        }
        return script::evaluate(&code, options);
    }
    match command.unwrap_or(Command::Repl) {
        Command::Repl => return crate::repl::run(options.session(terminal::console(), Style::Prompt)?),
        Command::Script(words) => {
            let call = ScriptCall::parse_from(words);
            let call = ScriptCall { watch: watch || call.watch, options: call.options.or(options), ..call };
            call.options.choose_format();
            if !program::is_program(&call.file) {
                return script::run(call);
            }
            let ScriptCall { file, watch, options, arguments } = call;
            options.refuse_job();
            return Program { files: vec![file], watch, arguments, ..Program::default() }.run(options);
        }
        Command::Run(program) => return Program { watch: watch || program.watch, ..program }.run(options),
        Command::Devices => devices::list(options.device(), options.json)?,
        Command::Doctor(doctor) => return doctor.run(options),
        Command::Setup { extras } => setup(options.device(), &extras)?,
        #[cfg(feature = "jupyter")]
        Command::Jupyter(command) => jupyter(command, options)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "rhai-cuda", &mut script);
            terminal::write_out(&String::from_utf8_lossy(&script));
        }
        Command::Reference => terminal::write_out(&CudaPackage::new().context.catalog.reference()),
    }
    Ok(0)
}

fn setup(device: DeviceChoice, extras: &[String]) -> Result<()> {
    let target = crate::runtime::target_of(&devices::selected(device)?);
    for line in Compiler::new(environment(terminal::console())).toolkits().setup(extras, target)? {
        terminal::write_out(&format!("{line}\n"));
    }
    Ok(())
}

#[cfg(feature = "jupyter")]
fn jupyter(command: arguments::JupyterCommand, options: Options) -> Result<()> {
    match command {
        arguments::JupyterCommand::Install { prefix } => {
            let folder = crate::jupyter::install(prefix.as_deref(), &options.spelt())?;
            terminal::write_out(&format!("installed the kernel rhai-cuda in {}\n", folder.display()));
            Ok(())
        }
        arguments::JupyterCommand::Kernel { connection_file } => {
            crate::jupyter::serve(&connection_file, |console| options.session(console, Style::Notebook))
        }
    }
}

fn bad_usage(message: impl std::fmt::Display) -> ! {
    CommandLine::command().error(ErrorKind::ValueValidation, message).exit()
}

fn environment(console: Console) -> Environment {
    Environment {
        console,
        // This path still names the running program after its file has been replaced.
        worker_program: Some("/proc/self/exe".into()),
        may_download: true,
        allows_programs: true,
        shows_progress: std::io::stderr().is_terminal(),
        ..Environment::default()
    }
}

impl Options {
    fn choose_format(self) {
        if self.json {
            terminal::speak_json();
        }
    }

    fn refuse_job(self) {
        if self.jobs.is_some_and(|tasks| tasks > 1) || self.resume {
            bad_usage("--jobs and --resume are for a script or for -e, without --watch");
        }
    }

    fn device(self) -> DeviceChoice {
        self.named_device().map(|device| device.choice).unwrap_or_default()
    }

    fn leaves_gpu_open(self) -> bool {
        self.named_device().is_none_or(|device| device.is_open)
    }

    fn named_device(self) -> Option<Device> {
        let from_environment = || {
            let name = std::env::var_os(DEVICE_VARIABLE).filter(|name| !name.is_empty())?;
            let parsed = name.to_string_lossy().parse();
            Some(parsed.unwrap_or_else(|error| bad_usage(format!("{DEVICE_VARIABLE}: {error}"))))
        };
        self.device.or_else(from_environment)
    }

    /// An environment that Ctrl-C interrupts.
    fn environment(self, console: Console) -> Result<Environment> {
        let mut environment = environment(console);
        environment.shows_progress &= !self.json;
        signal_hook::flag::register(signal_hook::consts::SIGINT, environment.interrupt.flag())?;
        Ok(environment)
    }

    fn workspace(self, console: Console) -> Result<Arc<Workspace>> {
        Ok(self.workspace_on(self.environment(console)?, self.device()))
    }

    /// A workspace whose device is starting behind it.
    fn workspace_on(self, environment: Environment, device: DeviceChoice) -> Arc<Workspace> {
        let workspace = Arc::new(Workspace::new(environment, device, !self.no_check));
        workspace.start_device();
        workspace
    }

    /// It is never dropped: the worker ends with this process, and nothing waits for it to.
    fn session(self, console: Console, style: Style) -> Result<&'static mut Session> {
        Ok(Box::leak(Box::new(Session::new(self.workspace(console)?, style, self.timeout))))
    }
}
