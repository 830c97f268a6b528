//! What the options that all commands share stand for: a device, a workspace, a session.

use super::arguments::{CommandLine, DEVICE_VARIABLE, Device, Options};
use crate::base::{Console, Environment};
use crate::script::{DeviceChoice, Workspace};
use crate::session::{Session, Style, terminal};
use anyhow::Result;
use clap::CommandFactory;
use clap::error::ErrorKind;
use std::io::IsTerminal;
use std::sync::Arc;

pub fn bad_usage(message: impl std::fmt::Display) -> ! {
    CommandLine::command().error(ErrorKind::ValueValidation, message).exit()
}

pub fn environment(console: Console) -> Environment {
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
    pub fn choose_format(self) {
        if self.json {
            terminal::speak_json();
        }
    }

    pub fn refuse_job(self) {
        if self.jobs.is_some_and(|tasks| tasks > 1) || self.resume {
            bad_usage("--jobs and --resume are for a script or for -e, without --watch");
        }
    }

    pub fn device(self) -> DeviceChoice {
        self.named_device().map(|device| device.choice).unwrap_or_default()
    }

    pub fn leaves_gpu_open(self) -> bool {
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
    pub fn environment(self, console: Console) -> Result<Environment> {
        let mut environment = environment(console);
        environment.shows_progress &= !self.json;
        signal_hook::flag::register(signal_hook::consts::SIGINT, environment.interrupt.flag())?;
        Ok(environment)
    }

    pub fn workspace(self, console: Console) -> Result<Arc<Workspace>> {
        Ok(self.workspace_on(self.environment(console)?, self.device()))
    }

    /// A workspace whose device is starting behind it.
    pub fn workspace_on(self, environment: Environment, device: DeviceChoice) -> Arc<Workspace> {
        let workspace = Arc::new(Workspace::new(environment, device, !self.no_check));
        workspace.start_device();
        workspace
    }

    /// It is never dropped: the worker ends with this process, and nothing waits for it to.
    pub fn session(self, console: Console, style: Style) -> Result<&'static mut Session> {
        Ok(Box::leak(Box::new(Session::new(self.workspace(console)?, style, self.timeout))))
    }
}
