//! Running whole programs.

use super::argument::{Options, expected};
use super::arrays::convert::OneOrMore;
use super::sources;
use super::value::{map_of, triple};
use super::{Call, FromScript, Value, error};
use crate::base::text::{byte_size, count};
use crate::base::{Result, Table};
use crate::measure::seconds as duration;
use crate::nvcc::Input;
use crate::program::{Invocation, Run, Streams};
use rhai::{Dynamic, Map};
use std::sync::Arc;

/// What a program did.
#[derive(Clone)]
pub struct Finished(pub Arc<Run>);

/// One of a run's launches, by its number.
#[derive(Clone)]
pub struct ProgramLaunch(Arc<Run>, usize);

impl Finished {
    /// A list that prints as a profile.
    pub fn launches(&self) -> Dynamic {
        (0..self.0.launches.len()).map(|index| ProgramLaunch(self.0.clone(), index)).collect()
    }

    fn part(&self, name: &str) -> Dynamic {
        let run = &self.0;
        match name {
            "status" => i64::from(run.status).into(),
            "stdout" => run.stdout.as_str().into(),
            "stderr" => run.stderr.as_str().into(),
            "faults" => run.faults.iter().map(error::to_map).collect(),
            "launches" => self.launches(),
            "files" => run.files.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
            _ => Map::from_iter(run.arrays.iter().map(|(name, it)| (name.into(), Dynamic::from(it.clone())))).into(),
        }
    }

    /// Without `arrays`, which may be large or unwritten.
    pub fn parts(&self) -> Map {
        ["status", "stdout", "stderr", "faults", "launches"].map(|name| (name.into(), self.part(name))).into()
    }
}

impl Value for Finished {
    const NAME: &'static str = "Run";

    fn text(&self) -> Result<String> {
        let run = &self.0;
        let faults = run.faults.iter().map(|fault| format!("{}: {fault}", fault.severity.name()));
        let output = [&run.stdout, &run.stderr].map(|text| text.trim_end().to_owned());
        Ok(output
            .into_iter()
            .filter(|text| !text.is_empty())
            .chain(faults)
            .chain([self.summary()])
            .collect::<Vec<_>>()
            .join("\n"))
    }

    fn summary(&self) -> String {
        let run = &self.0;
        let launches = count(run.launches.len() as u64, "launch");
        let (faults, arrays) = (count(run.faults.len() as u64, "fault"), count(run.arrays.len() as u64, "array"));
        format!("a run with status {}: {launches}, {faults}, {arrays}", run.status)
    }
}

impl Value for ProgramLaunch {
    const NAME: &'static str = "Launch";

    fn text(&self) -> Result<String> {
        let launch = &self.0.launches[self.1];
        let line = launch.host_line.map(|line| format!(" at line {line}")).unwrap_or_default();
        let time = launch.seconds.map(|seconds| format!(", {}", duration(seconds))).unwrap_or_default();
        Ok(format!("{}<<<{}, {}, {}>>>{line}{time}", launch.kernel, launch.grid, launch.block, launch.smem))
    }

    /// A profile: the kernels and the copies, the longest first.
    fn list_table(items: &[Self]) -> Option<Table> {
        let mut totals: Vec<(String, u64, f64)> = vec![];
        for launch in items.iter().map(|item| &item.0.launches[item.1]) {
            let known = totals.iter().position(|total| *total.0 == *launch.kernel);
            let total = match known {
                Some(index) => &mut totals[index],
                None => totals.push_mut((launch.kernel.to_string(), 0, 0.0)),
            };
            (total.1, total.2) = (total.1 + 1, total.2 + launch.seconds.unwrap_or(0.0));
        }
        // The copies belong to the whole run, and not to a part of its list.
        let copies = items.first().filter(|first| first.0.launches.len() == items.len()).map(|first| &first.0.copies);
        totals.extend(copies.into_iter().flatten().map(|copy| {
            (format!("copy {}, {}", copy.direction, byte_size(copy.bytes)), copy.count, copy.time.as_secs_f64())
        }));
        totals.sort_by(|a, b| b.2.total_cmp(&a.2));
        let all = totals.iter().map(|total| total.2).sum::<f64>().max(f64::MIN_POSITIVE);
        let row = |(what, calls, seconds): (String, u64, f64)| {
            vec![
                what,
                calls.to_string(),
                duration(seconds),
                duration(seconds / calls as f64),
                format!("{:.0}%", 100.0 * seconds / all),
            ]
        };
        Some(Table::new(&["work", "calls", "total", "each", "share"], totals.into_iter().map(row).collect()))
    }
}

functions!(
    types(Finished, ProgramLaunch);

    /// Builds a whole CUDA program and runs it, with checks. `source` is a path, a list of paths, or source text.
    ///
    /// It raises only if the program cannot be built or started. The options are `args`, `stdin` (a string), `timeout`
    /// (seconds, without the building), `define`, `include`, `libraries`, `flags` (for nvcc) and `check`. With
    /// `confine: true` it runs in an empty folder, and can write no other files and signal no other process.
    ///
    /// ```rhai
    /// let r = run(`__global__ void fill(int* x) { x[threadIdx.x] = 7; }
    ///     int main() { int* d; cudaMalloc(&d, 8); fill<<<1, 3>>>(d); }`);
    /// assert_eq(r.faults[0].kind, "out_of_bounds");
    /// assert_eq(r.arrays.d, [7, 7]);
    /// ```
    fn run(call: &Call, source: Dynamic, options: Options) -> Result<Finished> {
        let stdin = options.take("stdin")?.unwrap_or_default();
        let invocation = Invocation {
            inputs: inputs(call, source)?,
            arguments: options.take::<Vec<Dynamic>>("args")?.iter().flatten().map(Dynamic::to_string).collect(),
            timeout: options.take("timeout")?,
            define: sources::defines(&mut options)?,
            include: sources::include_folders(call, &mut options)?,
            libraries: sources::strings(&mut options, "libraries")?,
            flags: sources::strings(&mut options, "flags")?,
            is_unchecked: !options.take("check")?.unwrap_or(call.workspace.checks_launches()),
            is_confined: options.take("confine")?.unwrap_or(false),
            keeps_results: true,
        };
        options.finish()?;
        let run = call.workspace.run_program(&invocation, Streams::Kept(stdin))?;
        for file in &run.files {
            // This only tells `--watch` of it.
            let _ = call.file_to_read(&file.to_string_lossy());
        }
        Ok(Finished(Arc::new(run)))
    }

    /// What a run gave. `status` is the program's own, or 128 plus the signal that it died of.
    ///
    /// `faults` lists the errors and warnings in order, as `catch` gets them, each with its `severity` and the
    /// `host_line` of the call or launch. `launches` prints as a profile. `arrays` has each allocation as it was when it
    /// was freed or the program ended, by its variable's name, with the element type that kernels gave it. `files`
    /// has the paths of your own sources and headers.
    #[script(".status", ".stdout", ".stderr", ".faults", ".launches", ".arrays", ".files")]
    fn part(call: &Call, run: Finished) -> Result<Dynamic> {
        Ok(run.part(&call.name()[1..]))
    }

    /// One of a run's `launches`. `seconds` is its time on the device, with its checks.
    #[script(".kernel", ".grid", ".block", ".smem", ".host_line", ".seconds")]
    fn of_launch(call: &Call, launch: ProgramLaunch) -> Result<Dynamic> {
        Ok(fields(&launch).remove(&call.name()[1..]).unwrap_or_default())
    }
);

pub fn fields(ProgramLaunch(run, index): &ProgramLaunch) -> Map {
    let launch = &run.launches[*index];
    map_of([
        ("kernel", launch.kernel.as_ref().into()),
        ("grid", triple(launch.grid)),
        ("block", triple(launch.block)),
        ("smem", (launch.smem as i64).into()),
        ("host_line", launch.host_line.map_or(Dynamic::UNIT, |line| i64::from(line).into())),
        ("seconds", launch.seconds.map_or(Dynamic::UNIT, Dynamic::from)),
    ])
}

fn inputs(call: &Call, source: Dynamic) -> Result<Vec<Input>> {
    let given = OneOrMore::<String>::from_script(source.clone()).ok().filter(|given| !given.0.is_empty());
    let given = given.ok_or_else(|| expected("a path, a list of paths or source text", &source))?;
    let input = |source: String| match sources::path_of(call, &source) {
        Some(path) => {
            // Whether it can be read is for the build to say.
            let _ = call.file_to_read(&path.to_string_lossy());
            Input::File(path)
        }
        None => Input::Text { name: None, text: source.into(), folder: call.folder() },
    };
    Ok(given.0.into_iter().map(input).collect())
}
