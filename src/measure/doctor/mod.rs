//! The quick check of every GPU. Each is examined on a thread and in a worker of its own, against a deadline, so that a
//! dead one holds up nothing.

mod exercise;
mod health;

use crate::base::text::count;
use crate::base::{Environment, Interrupt};
use crate::compile::Compiler;
use crate::device::{DeviceId, DeviceInfo};
use crate::worker::{DeviceChoice, list_gpus};
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(30);

/// In rising order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Skipped,
    Warn,
    Fail,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    /// What was seen and, unless it passed, what to do.
    pub detail: String,
}

#[derive(Debug, Serialize)]
pub struct DeviceReport {
    pub name: String,
    pub index: u32,
    pub uuid: Option<String>,
    pub bus_id: Option<String>,
    pub status: Status,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub status: Status,
    /// Of the machine as a whole.
    pub checks: Vec<Check>,
    pub devices: Vec<DeviceReport>,
}

/// What was seen, and any trouble with its advice.
type Finding = (String, Option<(Status, &'static str)>);

impl Check {
    fn new(name: &'static str, status: Status, detail: impl Into<String>) -> Self {
        Self { name, status, detail: detail.into() }
    }

    /// It passes unless there is trouble, which comes with advice.
    fn judged(name: &'static str, seen: String, trouble: Option<(Status, &str)>) -> Self {
        match trouble {
            Some((status, advice)) => Self::new(name, status, format!("{seen}: {advice}")),
            None => Self::new(name, Status::Pass, seen),
        }
    }
}

fn gravest<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Status {
    checks.into_iter().map(|check| check.status).max().unwrap_or(Status::Pass)
}

/// Fewer GPUs than `expected` is a failure, and so is none if `choice` names one.
pub fn examine(environment: &Environment, choice: DeviceChoice, expected: Option<usize>) -> Report {
    let (mut checks, devices) = survey(environment, choice, expected);
    let mut reports = vec![];
    if choice != DeviceChoice::Emulator && devices.iter().all(|device| device.id() == DeviceId::Emulator) {
        let (seen, silence) =
            collect(&in_background(|sender| health::of_all(|it| drop(sender.send(it)))), Instant::now());
        // GPUs that are merely hidden from CUDA are not this run's business.
        if devices.is_empty() || seen.iter().any(|report| report.status == Status::Fail) {
            reports = seen;
        }
        checks.extend(silence);
    }
    if let Some(first) = devices.first() {
        // Installing the compiler may take long, and is no device's fault.
        let compiler = Compiler::new(environment.clone());
        let target = crate::runtime::target_of(first);
        let version = exercise::compiler_check(&compiler, target);
        let can_compile = version.status != Status::Fail;
        checks.push(version);
        let start = Instant::now();
        let examinations: Vec<_> = devices.iter().map(|device| begin(environment, device, can_compile)).collect();
        let finished = devices.into_iter().zip(examinations).map(|(device, findings)| {
            let (mut checks, silence) = collect(&findings, start);
            checks.extend(silence);
            let DeviceInfo { name, index, uuid, bus_id, .. } = device;
            DeviceReport { name, index, uuid, bus_id, status: gravest(&checks), checks }
        });
        reports.extend(finished);
    }
    let status = gravest(checks.iter().chain(reports.iter().flat_map(|report| &report.checks)));
    Report { status, checks, devices: reports }
}

/// The UUIDs of the GPUs that answer.
pub fn visible_gpus(environment: &Environment) -> Vec<String> {
    let _deadline = environment.interrupt.limit(DEADLINE);
    list_gpus(environment).into_iter().flatten().flatten().filter_map(|gpu| gpu.ok()?.uuid).collect()
}

/// The devices to examine, and what is wrong with the list.
fn survey(environment: &Environment, choice: DeviceChoice, expected: Option<usize>) -> (Vec<Check>, Vec<DeviceInfo>) {
    let listed = match choice {
        DeviceChoice::Emulator => Ok(Err("the emulator was asked for".into())),
        _ => {
            let _deadline = environment.interrupt.limit(DEADLINE);
            list_gpus(environment)
        }
    };
    let needed =
        expected.unwrap_or(0).max(if let DeviceChoice::Gpu(number) = choice { number as usize + 1 } else { 0 });
    let listed = match listed {
        Ok(Ok(listed)) => listed,
        Ok(Err(reason)) if needed == 0 => {
            let detail = format!("{reason}, so the emulator is checked");
            return (vec![Check::new("gpus", Status::Skipped, detail)], vec![crate::emulator::info()]);
        }
        Ok(Err(reason)) => {
            let detail = format!("none of the {needed} expected: {reason}; see what nvidia-smi says");
            return (vec![Check::new("gpus", Status::Fail, detail)], vec![]);
        }
        Err(error) => return (vec![Check::new("driver", Status::Fail, one_line(&error))], vec![]),
    };
    let too_few = format!("{needed} were expected; see nvidia-smi, dmesg and CUDA_VISIBLE_DEVICES");
    let trouble = (listed.len() < needed).then_some((Status::Fail, too_few.as_str()));
    let mut checks = vec![Check::judged("gpus", count(listed.len() as u64, "GPU"), trouble)];
    let mut devices = vec![];
    for (number, gpu) in listed.into_iter().enumerate() {
        match gpu {
            _ if matches!(choice, DeviceChoice::Gpu(chosen) if chosen as usize != number && expected.is_none()) => {}
            Ok(info) => devices.push(info),
            Err(error) => {
                let detail = format!("GPU {number} does not answer: {}; see dmesg for Xid errors", one_line(&error));
                checks.push(Check::new("gpus", Status::Fail, detail));
            }
        }
    }
    (checks, devices)
}

fn one_line(error: &crate::base::Error) -> String {
    std::iter::once(&error.headline).chain(&error.notes).cloned().collect::<Vec<_>>().join("; ")
}

fn begin(environment: &Environment, device: &DeviceInfo, can_compile: bool) -> Receiver<Check> {
    let (environment, device) =
        (Environment { interrupt: Interrupt::default(), ..environment.clone() }, device.clone());
    in_background(move |findings| examine_one(&environment, &device, can_compile, findings))
}

fn in_background<T: Send + 'static>(work: impl FnOnce(&Sender<T>) + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || work(&sender));
    receiver
}

fn examine_one(environment: &Environment, device: &DeviceInfo, can_compile: bool, findings: &Sender<Check>) {
    let _deadline = environment.interrupt.limit(DEADLINE);
    let mut report = |check| drop(findings.send(check));
    let health = (device.id() != DeviceId::Emulator).then(|| health::read(device));
    let obstacle = match health.as_ref().and_then(|health| health.busy.clone()) {
        Some(sign) => Some(format!("the GPU is in use ({sign}), so it is left in peace")),
        None => (!can_compile).then(|| "there is no compiler".into()),
    };
    exercise::run(environment, device, obstacle, health.as_ref().and_then(|health| health.link_bandwidth), &mut report);
    health.into_iter().flat_map(|health| health.checks).for_each(report);
}

/// A driver call can hang beyond any interrupt, so the thread is not waited for past the deadline.
/// The check says so if it came to that.
fn collect<T>(findings: &Receiver<T>, start: Instant) -> (Vec<T>, Option<Check>) {
    const GRACE: Duration = Duration::from_secs(2);
    let mut found = vec![];
    loop {
        match findings.recv_timeout((DEADLINE + GRACE).saturating_sub(start.elapsed())) {
            Ok(finding) => found.push(finding),
            Err(RecvTimeoutError::Disconnected) => return (found, None),
            Err(RecvTimeoutError::Timeout) => {
                let detail = format!("no answer after {} s: see dmesg for Xid errors", start.elapsed().as_secs());
                return (found, Some(Check::new("deadline", Status::Fail, detail)));
            }
        }
    }
}
