//! Timing a piece of work: once for real, with its guards, and then again and again as it was recorded.

use super::probes::{Probes, WORD};
use super::samples::{Effort, Samples};
use super::turn::await_turn;
use crate::array::Backend;
use crate::base::{Error, Result, Table};
use crate::device::{Action, DeviceKind};
use crate::runtime::{Effect, Journal, Recording};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Instant;

/// What the user says of the work.
#[derive(Clone, Default)]
pub struct Workload {
    pub name: Option<String>,
    pub bytes: Option<f64>,
    pub flops: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timer {
    Gpu,
    /// The work involves the host, so all of it is timed, from call to result.
    Clock,
    /// The work gave the device nothing to do.
    HostOnly,
    Emulator,
}

/// Times are in seconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    pub timer: Timer,
    /// With the cache cold.
    pub median: f64,
    pub min: f64,
    pub hot: f64,
    pub noise: f64,
    pub samples: usize,
    pub bytes: Option<f64>,
    pub flops: Option<f64>,
    peak_bandwidth: Option<f64>,
}

/// A device set up for timing. Arrays that are older than it can be put back as they were.
pub struct Bench<'a> {
    backend: &'a Arc<Backend>,
    journal: Journal<'a>,
    /// For each of the cold and the hot sampling.
    effort: Effort,
    /// `None` on the emulator, which has no cache and no events.
    gpu: Option<GpuAids>,
    restore_host: &'a dyn Fn(),
}

struct GpuAids {
    eviction: Recording,
    /// What a pair of events adds to the time between them.
    event_cost: f64,
}

/// A kernel that does nothing lasts about this long, by the profiler. Events around it show more.
const EMPTY_KERNEL: f64 = 1.5e-6;

impl GpuAids {
    fn new(backend: &Backend, journal: &Journal) -> Result<Self> {
        let runtime = backend.runtime();
        let probes = Probes::new(runtime)?;
        let ballast = runtime.allocate((2 * runtime.info().l2_cache).next_multiple_of(WORD))?;
        runtime.fill(&ballast, 0, ballast.bytes(), 0, 4, false)?;
        let evict = || probes.launch("evict", &[(&ballast, Effect::Read)], &[ballast.bytes() / WORD]);
        let ((), eviction) = runtime.record(false, evict)?;
        let ((), empty) = runtime.record(false, || probes.launch("nothing", &[], &[]))?;
        let empty = Samples::gather(Effort::QUICK, |count| runtime.time(journal, None, &empty, count))?;
        Ok(Self { eviction, event_cost: (empty.median() - EMPTY_KERNEL).max(0.0) })
    }
}

impl<'a> Bench<'a> {
    pub fn new(backend: &'a Arc<Backend>, effort: Effort) -> Result<Self> {
        backend.compute_pending()?;
        backend.wait()?;
        let journal = backend.runtime().journal();
        let is_gpu = backend.runtime().info().kind == DeviceKind::Gpu;
        let gpu = is_gpu.then(|| GpuAids::new(backend, &journal)).transpose()?;
        Ok(Self { backend, journal, effort, gpu, restore_host: &|| () })
    }

    /// `restore_host` puts back what the work changes outside the device, such as a script's variables.
    pub fn with_host(self, restore_host: &'a dyn Fn()) -> Self {
        Self { restore_host, ..self }
    }

    pub fn restore(&self) -> Result<()> {
        (self.restore_host)();
        self.backend.compute_pending().and(self.journal.restore())
    }

    /// Runs `work` to its end. What it returns is kept until then, so that an array expression is computed.
    pub fn run<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<Recording, E> {
        let (_, recording) = self.backend.record(true, || self.start(work))?;
        self.backend.wait()?;
        Ok(recording)
    }

    fn start<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let result = work()?;
        self.backend.compute_pending()?;
        Ok(result)
    }

    /// Leaves the arrays as one run does. `again` repeats the work unchecked, where the recording is not all of it.
    pub fn time<T, E: From<Error>>(
        &self,
        recording: &Recording,
        workload: &Workload,
        mut again: impl FnMut() -> Result<T, E>,
    ) -> Result<Measurement, E> {
        let timer = match (&self.gpu, recording.timed_steps().next()) {
            (_, None) if !recording.involves_host() => Timer::HostOnly,
            (None, _) => Timer::Emulator,
            _ if recording.involves_host() => Timer::Clock,
            _ => Timer::Gpu,
        };
        let runtime = self.backend.runtime();
        let gpu = runtime.info().uuid.as_ref().filter(|_| timer != Timer::HostOnly);
        let _turn = gpu.map(|gpu| await_turn(gpu, &runtime.environment().interrupt)).transpose()?;
        let mut sample = |eviction: Option<&Recording>| {
            Samples::gather(self.effort, |count| match timer == Timer::HostOnly || recording.involves_host() {
                true => (0..count).map(|_| self.clock(eviction, &mut again)).collect(),
                false => Ok::<_, E>(self.replay(eviction, recording, count)?),
            })
        };
        let cold = sample(self.gpu.as_ref().map(|gpu| &gpu.eviction))?;
        let hot = if self.gpu.is_some() { sample(None)?.median() } else { cold.median() };
        Ok(Measurement {
            name: workload.name.clone().unwrap_or_else(|| name_of(recording)),
            timer,
            median: cold.median(),
            min: cold.min(),
            hot,
            noise: cold.noise(),
            samples: cold.len(),
            bytes: workload.bytes.or_else(|| bytes_of(recording)),
            flops: workload.flops.or_else(|| flops_of(recording)),
            peak_bandwidth: self.backend.runtime().info().peak_bandwidth,
        })
    }

    fn replay(&self, eviction: Option<&Recording>, recording: &Recording, count: u32) -> Result<Vec<f64>> {
        let runtime = self.backend.runtime();
        runtime.environment().interrupt.check()?;
        let overhead = self.gpu.as_ref().map_or(0.0, |gpu| gpu.event_cost * recording.timed_stretches() as f64);
        let times = runtime.time(&self.journal, eviction, recording, count)?;
        Ok(times.into_iter().map(|time| (time - overhead).max(time.min(EMPTY_KERNEL))).collect())
    }

    fn clock<T, E: From<Error>>(
        &self,
        eviction: Option<&Recording>,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<f64, E> {
        self.restore()?;
        eviction.map_or(Ok(()), |eviction| self.backend.runtime().replay(eviction, 1))?;
        self.backend.wait()?;
        // The first run has printed what there is to print.
        let (seconds, _) = self.backend.runtime().environment().console.capture(|| {
            let start = Instant::now();
            self.start(work)?;
            self.backend.wait()?;
            Ok(start.elapsed().as_secs_f64())
        });
        seconds
    }
}

fn name_of(recording: &Recording) -> String {
    let mut names: Vec<&str> = vec![];
    for step in recording.timed_steps() {
        if !names.contains(&step.name) {
            names.push(step.name);
        }
    }
    match names.len() {
        0 => "host code".into(),
        1..=3 => names.join(" + "),
        more => format!("{} + {} more", names[..2].join(" + "), more - 2),
    }
}

/// Our own kernels move each byte that they are given once. Of a user's kernel that is not known.
fn bytes_of(recording: &Recording) -> Option<f64> {
    let bytes = recording.timed_steps().map(|step| (!step.is_users).then_some(step.bytes)).sum::<Option<u64>>()?;
    (bytes > 0).then_some(bytes as f64)
}

fn flops_of(recording: &Recording) -> Option<f64> {
    let each = recording.timed_steps().map(|step| match step.action {
        Action::Matmul(gemm) => {
            Some(2.0 * [gemm.m, gemm.n, gemm.k, gemm.batches].map(|n| n as f64).iter().product::<f64>())
        }
        _ => None,
    });
    each.sum::<Option<f64>>().filter(|&flops| flops > 0.0)
}

impl Timer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Clock | Self::HostOnly => "clock",
            Self::Emulator => "emulator",
        }
    }

    /// What the reader must know about such a time.
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::Gpu => None,
            Self::Clock => Some("timed by the host's clock, since the work moves data to or from the host"),
            Self::HostOnly => {
                Some("timed by the host's clock: the device had no work (return the array to have it computed)")
            }
            Self::Emulator => Some("timed on the emulator, which says nothing about a GPU's speed"),
        }
    }
}

impl Measurement {
    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    pub fn gbps(&self) -> Option<f64> {
        self.bytes.map(|bytes| bytes / self.median / 1e9)
    }

    pub fn gflops(&self) -> Option<f64> {
        self.flops.map(|flops| flops / self.median / 1e9)
    }

    pub fn share_of_peak(&self) -> Option<f64> {
        Some(self.gbps()? * 1e9 / self.peak_bandwidth?)
    }
}

/// Three digits and a unit: `263 µs`.
pub fn seconds(time: f64) -> String {
    let (scale, unit) = time_unit(time);
    format!("{} {unit}", digits(time / scale))
}

/// The largest unit that a time fills once it is rounded, in seconds and by its name.
pub fn time_unit(time: f64) -> (f64, &'static str) {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    units.into_iter().find(|(scale, _)| time >= 0.9995 * scale).unwrap_or((1e-9, "ns"))
}

fn digits(number: f64) -> String {
    let decimals = if number < 9.995 { 2 } else { usize::from(number < 99.95) };
    format!("{number:.decimals$}")
}

type Cell<'a> = &'a dyn Fn(&Measurement) -> Option<String>;

/// One row for each measurement. Columns that none of them has are left out.
pub fn comparison(measurements: &[&Measurement]) -> Table {
    let first = measurements.first().filter(|_| measurements.len() > 1).map(|first| first.median);
    let columns: [(&str, Cell); 10] = [
        ("name", &|it| Some(it.name.clone())),
        ("median", &|it| Some(seconds(it.median))),
        ("min", &|it| Some(seconds(it.min))),
        ("hot", &|it| (it.timer != Timer::Emulator).then(|| seconds(it.hot))),
        ("noise", &|it| Some(format!("{:.1}%", 100.0 * it.noise))),
        ("samples", &|it| Some(it.samples.to_string())),
        ("GB/s", &|it| it.gbps().map(digits)),
        ("of peak", &|it| it.share_of_peak().map(|share| format!("{:.0}%", 100.0 * share))),
        ("GFLOP/s", &|it| it.gflops().map(digits)),
        ("speed-up", &|it| first.map(|first| format!("{}×", digits(first / it.median)))),
    ];
    let used: Vec<_> = columns.iter().filter(|(_, cell)| measurements.iter().any(|it| cell(it).is_some())).collect();
    let mut caveats: Vec<_> = measurements.iter().filter_map(|it| it.timer.caveat()).collect();
    caveats.sort_unstable();
    caveats.dedup();
    Table {
        header: used.iter().map(|(name, _)| name.to_string()).collect(),
        rows: measurements
            .iter()
            .map(|it| used.iter().map(|(_, cell)| cell(it).unwrap_or_default()).collect())
            .collect(),
        caption: caveats.join("; "),
    }
}
