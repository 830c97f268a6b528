//! The `rhai-cuda` command.

mod arguments;
mod devices;
mod doctor;
mod launcher;
mod options;
mod program;
mod script;
mod status;
mod tasks;
mod watch;

use crate::compile::Compiler;
use crate::package::CudaPackage;
use crate::script::DeviceChoice;
use crate::session::{STACK_BYTES, Style, terminal};
use anyhow::{Context, Result};
use arguments::{Command, CommandLine, Options, Program, ScriptCall};
use clap::{CommandFactory, Parser};
use options::{bad_usage, environment};
use status::FAILED;
use std::process::ExitCode;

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
