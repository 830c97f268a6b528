//! The checks that give a device work.

use super::{Check, Finding, Status, one_line};
use crate::array::Backend;
use crate::base::text::{byte_size, count};
use crate::base::{Environment, ErrorKind, Result};
use crate::compile::{Compiler, Target};
use crate::device::{DeviceInfo, DeviceKind};
use crate::measure::probes::{Probes, WORD};
use crate::measure::samples::Samples;
use crate::measure::{Bench, Effort, Workload, seconds};
use crate::runtime::{Buffer, Effect, Starting};
use std::sync::Arc;
use std::time::Instant;

const TRANSFER: u64 = 256 << 20;

/// Healthy GPUs reach about 0.9 of their memory's peak and 0.8 of their link's, in about 10 µs a launch.
const LOW_DEVICE_SHARE: f64 = 0.6;
const LOW_LINK_SHARE: f64 = 0.3;
const SLOW_LAUNCH: f64 = 200e-6;

struct Patient {
    backend: Arc<Backend>,
    probes: Probes,
    link_bandwidth: Option<f64>,
}

type Exercise = fn(&Patient) -> Result<Finding>;

/// Each with whether it means anything on the emulator.
const EXERCISES: [(&str, bool, Exercise); 5] = [
    ("kernel", true, verified_kernel),
    ("device bandwidth", false, device_bandwidth),
    ("host bandwidth", false, host_bandwidth),
    ("launch latency", false, launch_latency),
    // Last, since the driver is busy for a while with all the memory that it gets back.
    ("memory", true, memory_test),
];

pub fn compiler_check(compiler: &Compiler, target: Target) -> Check {
    let (major, minor) = match compiler.version(target) {
        Ok(version) => version,
        Err(error) => return Check::new("compiler", Status::Fail, one_line(&error)),
    };
    let Some(driver) = target.driver_version else {
        return Check::judged("compiler", format!("NVRTC {major}.{minor}"), None);
    };
    let trouble = ((major, minor) > driver).then_some((Status::Fail, "update the driver, or unset RHAI_CUDA_NVRTC"));
    Check::judged(
        "compiler",
        format!("NVRTC {major}.{minor}, with a driver for CUDA {}.{}", driver.0, driver.1),
        trouble,
    )
}

/// With an `obstacle`, all are skipped for that reason.
pub fn run(
    environment: &Environment,
    device: &DeviceInfo,
    mut obstacle: Option<String>,
    link_bandwidth: Option<f64>,
    report: &mut impl FnMut(Check),
) {
    let mut patient = None;
    for (name, _, exercise) in EXERCISES.into_iter().filter(|(_, always, _)| *always || device.kind == DeviceKind::Gpu)
    {
        if let Some(reason) = &obstacle {
            report(Check::new(name, Status::Skipped, reason));
            continue;
        }
        let patient = patient.get_or_insert_with(|| admit(environment, device, link_bandwidth));
        report(match patient.as_ref().map_err(Clone::clone).and_then(exercise) {
            Ok((seen, trouble)) => Check::judged(name, seen, trouble),
            Err(error) => {
                obstacle = Some(format!("the {name} check failed"));
                Check::new(name, Status::Fail, format!("{}; see dmesg for Xid errors", one_line(&error)))
            }
        });
    }
}

fn admit(environment: &Environment, device: &DeviceInfo, link_bandwidth: Option<f64>) -> Result<Patient> {
    let compiler = Arc::new(Compiler::new(environment.clone()));
    let runtime = Starting::new(environment, device.id().into())?.identify(compiler)?;
    Ok(Patient { probes: Probes::new(&runtime)?, backend: Backend::new(runtime), link_bandwidth })
}

fn verified_kernel(Patient { backend, probes, .. }: &Patient) -> Result<Finding> {
    const COUNT: usize = 100_000;
    let mut got = vec![0f32; COUNT];
    let squares = backend.runtime().allocate(size_of_val(&got[..]) as u64)?;
    probes.launch("squares", &[(&squares, Effect::Fresh)], &[COUNT as u64])?;
    backend.runtime().download(&squares, 0, bytemuck::cast_slice_mut(&mut got))?;
    let wrong = got.iter().enumerate().filter(|&(i, &square)| square != i as f32 * i as f32).count();
    let trouble = (wrong > 0).then_some((Status::Fail, "take this GPU out of use"));
    Ok((format!("{} of {COUNT} results right", COUNT - wrong), trouble))
}

/// Most of what is free, in pieces, so that a little less than was promised still does.
fn take_memory(backend: &Backend) -> Result<Vec<Buffer>> {
    let runtime = backend.runtime();
    let is_gpu = runtime.info().kind == DeviceKind::Gpu;
    let piece = (if is_gpu { runtime.memory_info()?.free / 10 } else { 1 << 18 }) / WORD * WORD;
    let pieces = (0..9).map(|_| runtime.allocate(piece)).enumerate();
    let granted =
        pieces.take_while(|(n, piece)| *n == 0 || !matches!(piece, Err(e) if e.kind == ErrorKind::OutOfMemory));
    granted.map(|(_, piece)| piece).collect()
}

fn memory_test(Patient { backend, probes, .. }: &Patient) -> Result<Finding> {
    let runtime = backend.runtime();
    let counter = runtime.allocate(8)?;
    runtime.fill(&counter, 0, 8, 0, 4, false)?;
    let pieces = take_memory(backend)?;
    for flip in [0, u32::MAX.into()] {
        for piece in &pieces {
            probes.launch("write_pattern", &[(piece, Effect::Fresh)], &[piece.bytes() / WORD, flip])?;
        }
        for piece in &pieces {
            probes.launch(
                "count_damage",
                &[(&counter, Effect::Update), (piece, Effect::Read)],
                &[piece.bytes() / WORD, flip],
            )?;
        }
    }
    let mut damaged = [0; 8];
    runtime.download(&counter, 0, &mut damaged)?;
    let (damaged, tested) = (u64::from_le_bytes(damaged), byte_size(pieces.iter().map(Buffer::bytes).sum()));
    let trouble = (damaged > 0).then_some((Status::Fail, "take this GPU out of use"));
    Ok((format!("{} in {tested}, with two patterns", count(damaged, "bad word")), trouble))
}

/// The rate in words, and whether it is under `low` of the peak.
fn against_peak(rate: f64, peak: Option<f64>, low: f64) -> (String, bool) {
    let share = peak.map(|peak| format!(", {:.0}% of the peak of {:.0}", 100.0 * rate / peak, peak / 1e9));
    (format!("{:.0} GB/s{}", rate / 1e9, share.unwrap_or_default()), peak.is_some_and(|peak| rate < low * peak))
}

fn device_bandwidth(Patient { backend, probes, .. }: &Patient) -> Result<Finding> {
    let runtime = backend.runtime();
    let bench = Bench::new(backend, Effort::QUICK)?;
    let (to, from) = (runtime.allocate(TRANSFER)?, runtime.allocate(TRANSFER)?);
    probes.launch("write_pattern", &[(&from, Effect::Fresh)], &[TRANSFER / WORD, 0])?;
    let copy = || probes.launch("copy", &[(&to, Effect::Fresh), (&from, Effect::Read)], &[TRANSFER / WORD]);
    let time = bench.time(&bench.run(copy)?, &Workload::default(), copy)?.median;
    let (seen, is_low) = against_peak(2.0 * TRANSFER as f64 / time, runtime.info().peak_bandwidth, LOW_DEVICE_SHARE);
    Ok((seen, is_low.then_some((Status::Warn, "look for throttling or a lowered memory clock in nvidia-smi -q"))))
}

fn by_clock(work: impl Fn() -> Result<()>) -> Result<f64> {
    let once = || {
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64())
    };
    Ok(Samples::gather(Effort::QUICK, |count| (0..count).map(|_| once()).collect::<Result<_>>())?.median())
}

fn host_bandwidth(Patient { backend, link_bandwidth, .. }: &Patient) -> Result<Finding> {
    let runtime = backend.runtime();
    let buffer = runtime.allocate(TRANSFER)?;
    let up = by_clock(|| runtime.upload_with(&buffer, 0, TRANSFER, &|_, _| Ok(())).and_then(|()| runtime.wait()))?;
    let down = by_clock(|| runtime.download_with(&buffer, 0, TRANSFER, &mut |_, _| Ok(())))?;
    let [(up, up_is_low), (down, down_is_low)] =
        [up, down].map(|time| against_peak(TRANSFER as f64 / time, *link_bandwidth, LOW_LINK_SHARE));
    // A poor link slows both ways, and a busy host only the way up.
    let advice = "compare the link's width and generation with their maximums in nvidia-smi -q, and reseat the card";
    Ok((format!("up {up}; down {down}"), (up_is_low && down_is_low).then_some((Status::Warn, advice))))
}

fn launch_latency(Patient { backend, probes, .. }: &Patient) -> Result<Finding> {
    let time = by_clock(|| probes.launch("nothing", &[], &[]).and_then(|()| backend.runtime().wait()))?;
    let trouble = (time > SLOW_LAUNCH).then_some((Status::Warn, "is the host overloaded, or the GPU shared?"));
    Ok((format!("{} from launch to end", seconds(time)), trouble))
}
