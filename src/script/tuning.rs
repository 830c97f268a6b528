//! `tune`.

use super::argument::{Options, expected, kind_of};
use super::benchmarks::{figures, workload};
use super::captured::Captured;
use super::{Call, ScriptResult, Value, error, spreading};
use crate::array::Backend;
use crate::base::{Error, ErrorKind, Result, Table};
use crate::device::DeviceKind;
use crate::fail;
use crate::measure::{self, Candidates, Measurement, Setback, Verdict, comparison};
use rhai::{Dynamic, EvalAltResult, FnPtr, Map, Variant};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

const MOST_CONFIGURATIONS: usize = 100_000;

/// A job's task takes up to so many configurations at once, so that their kernels compile side by side.
const LARGEST_BATCH: usize = 8;

/// For one configuration, or one trial of `verify`.
pub fn usual_time_limit(backend: &Backend) -> Duration {
    Duration::from_secs(if backend.runtime().info().kind == DeviceKind::Gpu { 10 } else { 60 })
}

/// A value of one parameter. A result cannot hold Rhai's own values, since it may cross threads.
#[derive(Clone, Serialize, Deserialize)]
enum Setting {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Setting>),
}

type Configuration = Vec<(String, Setting)>;

impl Setting {
    fn of(value: &Dynamic) -> Result<Self> {
        if let Ok(list) = value.as_array_ref() {
            return list.iter().map(Self::of).collect::<Result<_>>().map(Self::List);
        }
        let number = value.as_int().map(Self::Int).or_else(|_| value.as_float().map(Self::Float));
        let setting = number.or_else(|_| value.as_bool().map(Self::Bool));
        let setting = setting.or_else(|_| value.clone().into_string().map(Self::Text));
        setting.map_err(|_| {
            expected("a number, a string or a list as a setting", value)
                .note("to try kernels or arrays, list their names, and look each up in a map")
        })
    }

    fn to_dynamic(&self) -> Dynamic {
        match self {
            Self::Bool(value) => (*value).into(),
            Self::Int(value) => (*value).into(),
            Self::Float(value) => (*value).into(),
            Self::Text(value) => value.clone().into(),
            Self::List(items) => items.iter().map(Self::to_dynamic).collect(),
        }
    }
}

fn to_map(configuration: &Configuration) -> Map {
    configuration.iter().map(|(name, setting)| (name.into(), setting.to_dynamic())).collect()
}

/// A list, a range or one value. One more than can be tried is enough to be refused.
fn settings(choices: &Dynamic) -> Result<Vec<Setting>> {
    fn whole_numbers<R: Iterator<Item = i64> + Variant + Clone>(range: &Dynamic) -> Option<Vec<Setting>> {
        Some(range.clone().try_cast::<R>()?.take(MOST_CONFIGURATIONS + 1).map(Setting::Int).collect())
    }
    if let Some(range) = whole_numbers::<Range<i64>>(choices).or_else(|| whole_numbers::<RangeInclusive<i64>>(choices))
    {
        return Ok(range);
    }
    Ok(match Setting::of(choices)? {
        Setting::List(settings) => settings,
        single => vec![single],
    })
}

/// Every way to take one setting from each list.
fn combinations(space: &Map) -> Result<Vec<Configuration>> {
    let mut all = vec![vec![]];
    for (name, choices) in space {
        let settings = settings(choices)?;
        if settings.is_empty() || all.len() * settings.len() > MOST_CONFIGURATIONS {
            fail!(
                Argument,
                "tune takes 1 to {MOST_CONFIGURATIONS} configurations, but {name} brings them to {}",
                all.len() * settings.len()
            );
        }
        let extend =
            |base: &Configuration, setting: &Setting| [&base[..], &[(name.to_string(), setting.clone())]].concat();
        all = all.iter().flat_map(|base| settings.iter().map(move |setting| extend(base, setting))).collect();
    }
    Ok(all)
}

struct Closures<'a> {
    call: &'a Call<'a>,
    configurations: Vec<Configuration>,
    work: FnPtr,
    before: Captured<'a>,
    verify: Option<FnPtr>,
    /// An error that no `catch` may stop, such as that of `exit`.
    fatal: Cell<Option<Box<EvalAltResult>>>,
}

impl Closures<'_> {
    fn invoke(&self, closure: &FnPtr, index: usize) -> Result<Dynamic, Setback> {
        self.call.invoke(closure, (to_map(&self.configurations[index]),)).map_err(|failure| {
            if let Some(stop) = error::stop_reason(&failure) {
                return Setback::Stopped(stop);
            }
            let (kind, message) = error::kind_and_message(&failure);
            if error::is_catchable(&failure) {
                return Setback::Failed { kind, message };
            }
            self.fatal.set(Some(failure));
            Setback::Stopped(Error::new(ErrorKind::Argument, message))
        })
    }
}

impl Candidates for Closures<'_> {
    type Output = Dynamic;

    fn restore(&self) {
        self.before.restore();
    }

    fn run(&self, index: usize, checked: bool) -> Result<Dynamic, Setback> {
        let run = || self.invoke(&self.work, index);
        if checked { run() } else { self.call.workspace.unchecked(run) }
    }

    fn verify(&self, index: usize) -> Result<(), Setback> {
        let answer = self.verify.as_ref().map(|verify| self.invoke(verify, index)).transpose()?;
        self.call.workspace.wait()?;
        let Some(answer) = answer.filter(|answer| !answer.is_unit()) else { return Ok(()) };
        match answer.as_bool() {
            Ok(true) => Ok(()),
            Ok(false) => fail!(Assert, "verify returned false"),
            Err(_) if answer.is::<crate::array::Array>() => {
                fail!(Argument, "verify returned an array: use assert_close(got, want), or all(got == want)")
            }
            Err(type_name) => fail!(Argument, "verify returned {}, not true or false", kind_of(type_name)),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tuning(Arc<[(Configuration, Verdict)]>);

impl Tuning {
    pub fn rows(&self) -> rhai::Array {
        self.0.iter().map(|(configuration, verdict)| row(configuration, verdict).into()).collect()
    }

    /// The right ones, the fastest first.
    fn ranking(&self) -> Vec<(&Configuration, &Measurement)> {
        let timed = self.0.iter().filter_map(|(configuration, verdict)| match verdict {
            Verdict::Timed(measurement) => Some((configuration, measurement)),
            Verdict::Failed { .. } => None,
        });
        let mut ranking: Vec<_> = timed.collect();
        ranking.sort_by(|a, b| a.1.median.total_cmp(&b.1.median));
        ranking
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(configuration, verdict)| match verdict {
            Verdict::Failed { kind, message } => {
                Some(format!("{}: {kind}: {}", spell(configuration), first_line(message)))
            }
            Verdict::Timed(_) => None,
        })
    }

    /// As [`Tuning::ranking`], each named by its settings.
    pub fn named_ranking(&self) -> Vec<Measurement> {
        self.ranking().into_iter().map(|(settings, it)| it.clone().named(spell(settings))).collect()
    }

    fn to_table(&self) -> Table {
        let table = comparison(&self.named_ranking().iter().collect::<Vec<_>>());
        let caption: Vec<String> =
            self.failures().chain(Some(table.caption.clone()).filter(|it| !it.is_empty())).collect();
        Table { caption: caption.join("\n"), ..table }
    }
}

fn first_line(message: &str) -> &str {
    message.lines().next().unwrap_or_default()
}

fn spell(configuration: &Configuration) -> String {
    let settings = configuration.iter().map(|(name, setting)| format!("{name}={}", setting.to_dynamic()));
    settings.collect::<Vec<_>>().join(" ")
}

/// The settings go in last, so that one named like a figure is not hidden by it.
fn row(configuration: &Configuration, verdict: &Verdict) -> Map {
    let (mut row, status, reason) = match verdict {
        Verdict::Timed(measurement) => (figures(measurement), "ok", ""),
        Verdict::Failed { kind, message } => {
            (Map::from([("median".into(), Dynamic::UNIT)]), &**kind, first_line(message))
        }
    };
    row.extend([("status".into(), status.into()), ("reason".into(), reason.into())]);
    row.extend(to_map(configuration));
    row
}

impl Value for Tuning {
    const NAME: &'static str = "Tuning";

    fn text(&self) -> Result<String> {
        Ok(self.to_table().to_string())
    }

    fn table(&self) -> Result<Option<Table>> {
        Ok(Some(self.to_table()))
    }
}

functions!(
    types(Tuning);

    /// Times `work(c)` for every combination `c` of the lists or ranges in `space`, and leaves its inputs as they were.
    ///
    /// Each configuration starts from the same arrays and variables, and runs once with its checks. One that does not
    /// compile, faults, hangs or fails `verify` is listed with the reason. Kernels compile in parallel: `work` is
    /// stopped at a `kernel` that is not compiled yet, and called again later. Ctrl-C ends the search and keeps the
    /// rows so far. The tasks of a job share the configurations, and each gets all rows.
    ///
    /// The options are `filter(c)`, which returns whether to try `c`; `verify(c)`, which returns `true` or nothing if
    /// the result is right; `timeout`, the seconds for each (10, or 60 on the emulator); and `bytes` and `flops`.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void one(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 1; }");
    /// let x = zeros(256);
    /// let t = tune(#{block: [32, 64, 128]}, |c| k<<<4, c.block>>>(x), #{verify: |c| assert_eq(x, ones(256))});
    /// assert_eq(t.best.block, 64);
    /// ```
    fn tune(call: &Call, space: Map, work: FnPtr, options: Options) -> ScriptResult<Tuning> {
        let backend = call.workspace.backend()?;
        let (filter, verify) = (options.take::<FnPtr>("filter")?, options.take("verify")?);
        let (time_limit, workload) = (options.take("timeout")?.unwrap_or(usual_time_limit(&backend)), workload(&mut options)?);
        options.finish()?;
        let mut configurations = vec![];
        for configuration in combinations(&space)? {
            let answer = filter.as_ref().map_or(Ok(Dynamic::TRUE), |filter| call.invoke(filter, (to_map(&configuration),)))?;
            if answer.as_bool().map_err(|_| expected("true or false from filter", &answer))? {
                configurations.push(configuration);
            }
        }
        let closures = Closures { call, configurations, before: Captured::by(call, &work), work, verify, fatal: Cell::new(None) };
        let count = closures.configurations.len();
        let search = |batch: Range<usize>| -> ScriptResult<_> {
            let verdicts = measure::tune(&backend, &call.workspace.loader, &closures, batch, &workload, time_limit);
            closures.fatal.take().map_or_else(|| Ok(verdicts?), Err)
        };
        let verdicts = match call.workspace.job_in_step() {
            None => search(0..count)?,
            Some(job) => {
                let size = (count / (2 * job.seat().tasks)).clamp(1, LARGEST_BATCH);
                let inputs: Vec<Dynamic> = closures.configurations.iter().map(|it| to_map(it).into()).chain([Dynamic::from(size as i64)]).collect();
                let on_batch = |batch: usize| {
                    let verdicts = search(batch * size..count.min((batch + 1) * size))?;
                    // One task cannot go on with the rows so far while the others wait for the rest.
                    if verdicts.iter().any(Option::is_none) {
                        call.workspace.environment().interrupt.raise();
                        call.workspace.environment().interrupt.check()?;
                    }
                    Ok(verdicts)
                };
                spreading::share(call, &inputs, count.div_ceil(size), on_batch)?.concat()
            }
        };
        let tried = closures.configurations.into_iter().zip(verdicts);
        Ok(Tuning(tried.filter_map(|(configuration, verdict)| Some((configuration, verdict?))).collect()))
    }

    /// The row of the fastest right configuration. It is an error if there is none.
    #[script(".best")]
    fn best(_: &Call, tuning: Tuning) -> Result<Map> {
        match tuning.ranking().first() {
            Some(&(configuration, measurement)) => Ok(row(configuration, &Verdict::Timed(measurement.clone()))),
            None => Err(Error::new(ErrorKind::Assert, format!("none of the {} configurations was right", tuning.0.len()))
                .notes(tuning.failures().take(5))),
        }
    }

    /// A map for each configuration that was tried: its settings, `status` (`"ok"` or an error's kind), `reason`, and
    /// the figures that `bench` gives. `save("rows.csv", t.rows)` keeps them.
    #[script(".rows")]
    fn rows(_: &Call, tuning: Tuning) -> Result<rhai::Array> {
        Ok(tuning.rows())
    }
);
