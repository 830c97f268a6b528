//! What NVML knows of a GPU. It is read before the GPU is given any work, so that our own does not count as a user's.

use super::{Check, DeviceReport, Finding, Status, gravest};
use crate::base::text::{byte_size, count, listing};
use crate::device::DeviceInfo;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError, TemperatureSensor, TemperatureThreshold};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

/// A container hides others' processes, so memory and load count as signs of use too. A desktop takes less.
const BUSY_MEMORY: u64 = 2 << 30;
const BUSY_PERCENT: u32 = 30;

const WARM_MARGIN: u32 = 5;

#[derive(Default)]
pub struct Health {
    /// The sign that someone is using it.
    pub busy: Option<String>,
    /// The PCIe link's bytes a second, one way.
    pub link_bandwidth: Option<f64>,
    pub checks: Vec<Check>,
}

type Reading = fn(&Device) -> Result<Finding, NvmlError>;

const READINGS: [(&str, Reading); 3] = [("temperature", temperature), ("ecc", ecc), ("throttling", throttling)];

pub fn read(gpu: &DeviceInfo) -> Health {
    let unread = |error: &NvmlError| Health {
        checks: READINGS.map(|(name, _)| failed(name, error)).into(),
        ..Health::default()
    };
    let nvml = match Nvml::init() {
        Ok(nvml) => nvml,
        Err(error) => return unread(&error),
    };
    let card = match nvml.device_by_pci_bus_id(gpu.bus_id.clone().unwrap_or_default()) {
        Ok(device) => {
            Health { busy: sign_of_use(&device), link_bandwidth: link_bandwidth(&device), checks: readings(&device) }
        }
        Err(error) => unread(&error),
    };
    let Some(instance) = gpu.uuid.as_deref().filter(|uuid| uuid.starts_with("MIG-")) else { return card };
    // A MIG instance has its own memory and users, but shares the card's sensors and counters.
    let labelled = |check: Check| Check { detail: format!("for the whole card, {}", check.detail), ..check };
    Health {
        busy: nvml.device_by_uuid(instance).ok().as_ref().and_then(sign_of_use),
        checks: card.checks.into_iter().map(labelled).collect(),
        ..card
    }
}

/// Each GPU as NVML alone sees it. One dead GPU can keep CUDA from starting, and this tells which.
pub fn of_all(report: impl Fn(DeviceReport)) {
    let Ok(nvml) = Nvml::init() else { return };
    for index in 0..nvml.device_count().unwrap_or(0) {
        let device = nvml.device_by_index(index);
        let checks = match &device {
            Ok(device) => readings(device),
            Err(error @ NvmlError::NoPermission) => vec![failed("nvml", error)],
            Err(error) => vec![Check::new("nvml", Status::Fail, format!("{error}; see dmesg for Xid errors"))],
        };
        let fact = |read: fn(&Device) -> Result<String, NvmlError>| read(device.as_ref().ok()?).ok();
        report(DeviceReport {
            name: fact(|it| it.name()).unwrap_or_else(|| format!("GPU {index}")),
            index,
            uuid: fact(|it| it.uuid()),
            bus_id: fact(|it| it.pci_info().map(|pci| pci.bus_id)),
            status: gravest(&checks),
            checks,
        });
    }
}

fn readings(device: &Device) -> Vec<Check> {
    let checks = READINGS.map(|(name, reading)| match reading(device) {
        Ok((seen, trouble)) => Check::judged(name, seen, trouble),
        Err(error) => failed(name, &error),
    });
    checks.into()
}

fn failed(name: &'static str, error: &NvmlError) -> Check {
    match error {
        NvmlError::GpuLost | NvmlError::ResetRequired => {
            Check::new(name, Status::Fail, format!("{error}: drain the node and reboot it"))
        }
        NvmlError::NotSupported => Check::new(name, Status::Skipped, "this GPU does not report it"),
        _ => Check::new(name, Status::Skipped, format!("NVML cannot tell: {error}")),
    }
}

fn sign_of_use(device: &Device) -> Option<String> {
    // The worker that listed the GPUs made no context, so it is not among these.
    let programs = device.running_compute_processes_count().ok().filter(|&programs| programs > 0);
    let memory = || device.memory_info().ok().map(|memory| memory.used).filter(|&used| used > BUSY_MEMORY);
    let load = || device.utilization_rates().ok().map(|rates| rates.gpu).filter(|&percent| percent > BUSY_PERCENT);
    programs
        .map(|programs| count(programs, "program"))
        .or_else(|| memory().map(|used| format!("{} of memory", byte_size(used))))
        .or_else(|| load().map(|percent| format!("{percent}% load")))
}

fn link_bandwidth(device: &Device) -> Option<f64> {
    // Each generation doubles the third's 0.985 GB/s a lane.
    let lane = 0.985e9 * 2f64.powi(device.max_pcie_link_gen().ok()? as i32 - 3);
    Some(lane * f64::from(device.max_pcie_link_width().ok()?))
}

fn temperature(device: &Device) -> Result<Finding, NvmlError> {
    let now = device.temperature(TemperatureSensor::Gpu)?;
    let Ok(limit) = device.temperature_threshold(TemperatureThreshold::Slowdown) else {
        return Ok((format!("{now} °C"), None));
    };
    let status = if now >= limit { Status::Fail } else { Status::Warn };
    let trouble = (now + WARM_MARGIN >= limit).then_some((status, "check the fans and the airflow"));
    Ok((format!("{now} °C, and it slows down at {limit}"), trouble))
}

fn ecc(device: &Device) -> Result<Finding, NvmlError> {
    let corrected = device.total_ecc_errors(MemoryError::Corrected, EccCounter::Volatile)?;
    let uncorrected = device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)?;
    let trouble = match (uncorrected, corrected) {
        (1.., _) => Some((Status::Fail, "results cannot be trusted until the GPU is reset; replace it if they return")),
        (_, 1..) => Some((Status::Warn, "no harm yet, but watch whether the count grows")),
        _ => None,
    };
    Ok((format!("{uncorrected} uncorrected and {corrected} corrected errors since the driver loaded"), trouble))
}

fn throttling(device: &Device) -> Result<Finding, NvmlError> {
    // An idle GPU, or a busy one at its power cap, is slowed by design.
    let causes = [
        (ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
        (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "the power brake"),
        (ThrottleReasons::HW_SLOWDOWN, "the hardware's protection"),
    ];
    let reasons = device.current_throttle_reasons()?;
    let present: Vec<_> =
        causes.into_iter().filter(|(bits, _)| reasons.intersects(*bits)).map(|(_, cause)| cause).collect();
    Ok(match present[..] {
        [] => ("none".into(), None),
        _ => {
            (format!("slowed by {}", listing(&present)), Some((Status::Warn, "check the cooling and the power supply")))
        }
    })
}
