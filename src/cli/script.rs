//! Running a script, or code from the command line itself.

use super::arguments::{CommandLine, Options, ScriptCall};
use super::status::{BAD_USAGE, conclude};
use super::tasks::{Membership, conclude_together};
use crate::base::text::{count, near_names};
use crate::job::Job;
use crate::script::catalog::suggestion;
use crate::session::{Ending, Session, Style, read_script, terminal};
use anyhow::Result;
use clap::CommandFactory;
use rustix::process::Signal;

pub fn evaluate(code: &str, options: Options) -> Result<u8> {
    run_tasks(options, Style::Printed, &[code], |session| session.enter(code))
}

/// Runs `work` by itself, as one of a job's tasks, or by starting those. `identity` tells it from other work.
fn run_tasks(
    options: Options,
    style: Style,
    identity: &[&str],
    work: impl FnOnce(&mut Session) -> Ending,
) -> Result<u8> {
    let Some(membership) = Membership::of(options, identity) else {
        return Ok(conclude(&work(options.session(terminal::console(), style)?)));
    };
    match options.task {
        None if options.jobs.is_some_and(|tasks| tasks > 1) => return super::launcher::launch(membership),
        None => {}
        Some(_) => rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?,
    }
    let mut environment = options.environment(membership.console())?;
    environment.shows_progress &= membership.seat.tasks == 1;
    let job = Job::join(membership.seat.clone(), &membership.home, options.resume, &environment.interrupt)?;
    if options.resume {
        let items = count(job.items_to_take_up() as u64, "finished item");
        environment.console.notice(format!("note: earlier runs on the same script and files have left {items}"));
    }
    let device = membership.device(options, &environment);
    let workspace = options.workspace_on(environment, device);
    let job = workspace.join(job);
    // As in `Options::session`, it is never dropped.
    let session = Box::leak(Box::new(Session::new(workspace.clone(), style, options.timeout)));
    Ok(conclude_together(job, &work(session)))
}

pub fn run(call: ScriptCall) -> Result<u8> {
    let text = match read_script(&call.file) {
        Ok(text) => text,
        Err(error) => {
            let commands = CommandLine::command();
            let near = near_names(&call.file.to_string_lossy(), commands.get_subcommands().map(|c| c.get_name()));
            terminal::print_failure(&error.notes(suggestion(&near)).into());
            return Ok(BAD_USAGE);
        }
    };
    if call.watch {
        call.options.refuse_job();
        return Ok(super::watch::run(call.options.session(terminal::console(), Style::Silent)?, &call));
    }
    let name = call.file.to_string_lossy();
    let identity: Vec<&str> = [&*name, &text].into_iter().chain(call.arguments.iter().map(String::as_str)).collect();
    run_tasks(call.options, Style::Silent, &identity, |session| session.run_script(&name, &text, &call.arguments))
}
