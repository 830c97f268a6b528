//! `rhai-cuda doctor`.

use crate::measure::doctor::{Check, DeviceReport, Report, Status, examine};
use crate::script::DeviceChoice;
use crate::session::terminal;
use anyhow::Result;
use clap::Args;

#[derive(Args)]
pub struct Doctor {
    /// Print only warnings and failures, so that a healthy machine prints nothing
    #[arg(long)]
    quiet: bool,

    /// Fail if there are fewer GPUs than this
    #[arg(long, value_name = "N")]
    expect: Option<usize>,
}

impl Doctor {
    /// Returns the exit status.
    pub fn run(self, device: DeviceChoice, json: bool) -> Result<u8> {
        let report = examine(&super::environment(terminal::console()), device, self.expect);
        let least = if self.quiet { Status::Warn } else { Status::Pass };
        if report.status >= least {
            let text = if json { serde_json::to_string_pretty(&report)? } else { describe(&report, least) };
            terminal::write_out(&format!("{text}\n"));
        }
        Ok(if report.status == Status::Fail { super::FAILED } else { 0 })
    }
}

fn describe(report: &Report, least: Status) -> String {
    let devices = report.devices.iter().map(|device| (title(device), &device.checks));
    let sections =
        std::iter::once(("this machine".into(), &report.checks)).chain(devices).filter_map(|(title, checks)| {
            let rows: Vec<_> = checks.iter().filter(|check| check.status >= least).map(row).collect();
            (!rows.is_empty()).then(|| format!("{title}\n{}", rows.join("\n")))
        });
    sections.collect::<Vec<_>>().join("\n\n")
}

fn title(device: &DeviceReport) -> String {
    let identity: Vec<&str> = [&device.uuid, &device.bus_id].into_iter().flatten().map(String::as_str).collect();
    match identity[..] {
        [] => device.name.clone(),
        _ => format!("GPU {}: {} ({})", device.index, device.name, identity.join(", ")),
    }
}

fn row(check: &Check) -> String {
    format!("  {:7}  {:16}  {}", format!("{:?}", check.status).to_lowercase(), check.name, check.detail)
}
