//! `rhai-cuda doctor`.

use super::arguments::{Doctor, Options};
use super::status::FAILED;
use super::tasks::{Membership, conclude_together};
use crate::job::{Job, node_name};
use crate::measure::doctor::{Check, DeviceReport, Report, Status, examine, visible_gpus};
use crate::session::{Ending, terminal};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

impl Doctor {
    /// Returns the exit status.
    pub fn run(self, options: Options) -> Result<u8> {
        if let Some(membership) = Membership::of(options, &["doctor"]) {
            return self.run_on_nodes(options, membership);
        }
        let report = examine(&super::options::environment(terminal::console()), options.device(), self.expect);
        let text = if options.json { serde_json::to_string_pretty(&report)? } else { describe(&report, self.least()) };
        Ok(self.print(report.status, &text))
    }

    fn least(&self) -> Status {
        if self.quiet { Status::Warn } else { Status::Pass }
    }

    fn print(&self, status: Status, text: &str) -> u8 {
        if status >= self.least() {
            terminal::write_out(&format!("{text}\n"));
        }
        if status == Status::Fail { FAILED } else { 0 }
    }

    /// Under `srun`, one report for all nodes.
    fn run_on_nodes(&self, options: Options, membership: Membership) -> Result<u8> {
        let environment = options.environment(membership.console())?;
        let job = Job::join(membership.seat, &membership.home, false, &environment.interrupt)?;
        // Of the tasks that see the same GPUs one examines them, since each would find them in use by the others.
        let examines = job.claim(&format!("{} {:?}", node_name(), visible_gpus(&environment)))?;
        let own = examines.then(|| examine(&environment, options.device(), self.expect)).map(|report| {
            let json = serde_json::to_string(&report)?;
            anyhow::Ok(NodeReport {
                node: node_name(),
                status: report.status,
                json,
                text: describe(&report, self.least()),
            })
        });
        let status = job.meet("doctor", own.transpose()?, |reports| {
            let reports: Vec<NodeReport> = reports.into_iter().flatten().collect();
            let status = reports.iter().map(|report| report.status).max().unwrap_or(Status::Pass);
            let shown = reports.iter().filter(|report| !report.text.is_empty());
            let text = match options.json {
                true => format!(
                    "{:#}",
                    json!({"status": status, "nodes": Vec::from_iter(reports.iter().map(NodeReport::to_json))})
                ),
                false => {
                    Vec::from_iter(shown.map(|report| format!("== {}\n{}", report.node, report.text))).join("\n\n")
                }
            };
            Ok(self.print(status, &text))
        });
        let ending = status.map_or_else(|error| Ending::Failed(error.into()), |status| Ending::Exit(Some(status)));
        Ok(conclude_together(&job, &ending))
    }
}

#[derive(Serialize, Deserialize)]
struct NodeReport {
    node: String,
    status: Status,
    json: String,
    text: String,
}

impl NodeReport {
    fn to_json(&self) -> serde_json::Value {
        let mut report: serde_json::Value = self.json.parse().unwrap_or_default();
        report["node"] = self.node.as_str().into();
        report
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
