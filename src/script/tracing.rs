//! `trace`, and the questions that it answers.

use super::argument::{Options, borrowed, expected};
use super::arrays::convert::from_scalar;
use super::programs::Finished;
use super::trace_rows::{Answer, TraceRow};
use super::value::triple;
use super::{Call, FromScript, ScriptResult, Value, error, inspection};
use crate::array::{Array, HostArray};
use crate::base::text::count;
use crate::base::{Dim3, Error, Result, Scalar, Severity, Table};
use crate::device::Checks;
use crate::runtime::LastLaunch;
use crate::trace::{Counted, Filter, Held, Launches, Member, Subject, Trace, Why};
use rhai::{Dynamic, FnPtr, Map};
use std::sync::Arc;

#[derive(Clone)]
pub struct Traced {
    trace: Arc<Trace>,
    /// What the work returned, if that is a run.
    run: Option<Finished>,
    faults: Arc<[Error]>,
}

impl Value for Traced {
    const NAME: &'static str = "Trace";

    fn text(&self) -> Result<String> {
        Ok(self.table()?.unwrap_or_default().to_string())
    }

    fn summary(&self) -> String {
        format!("a trace of {}", count(self.trace.launches().len() as u64, "launch"))
    }

    fn table(&self) -> Result<Option<Table>> {
        const MOST_SHOWN: usize = 20;
        let row = |it: &crate::trace::Launched| {
            let launch = it.launch();
            vec![
                it.number.to_string(),
                it.kernel().into(),
                launch.grid.to_string(),
                launch.block.to_string(),
                it.caller().line.to_string(),
            ]
        };
        let rows = self.trace.launches().iter().take(MOST_SHOWN).map(row).collect();
        let faults = count(self.faults.len() as u64, "fault");
        let caption = format!("{}, with {faults}: ask why, steps, at, accesses, branches or lanes", self.summary());
        Ok(Some(Table { caption, ..Table::new(&["launch", "kernel", "grid", "block", "at"], rows) }))
    }
}

impl Value for Arc<Why> {
    const NAME: &'static str = "Why";

    fn text(&self) -> Result<String> {
        Ok(self.to_string())
    }
}

impl FromScript for Member {
    fn from_script(value: Dynamic) -> Result<Self> {
        let refusal = expected("a number, or a list such as [x, y]", &value);
        if !value.is_array() {
            return u64::from_script(value).map(Self::Number).map_err(|_| refusal);
        }
        let given =
            Vec::<u32>::from_script(value).ok().filter(|given| (1..=3).contains(&given.len())).ok_or(refusal)?;
        Ok(Self::At(Dim3(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(0)))))
    }
}

impl FromScript for Launches {
    fn from_script(value: Dynamic) -> Result<Self> {
        let refusal = expected("a launch's number or a kernel's name", &value);
        let named = || String::from_script(value.clone()).map(Self::OfKernel);
        usize::from_script(value.clone()).map(Self::Number).or_else(|_| named()).map_err(|_| refusal)
    }
}

impl FromScript for Subject {
    fn from_script(value: Dynamic) -> Result<Self> {
        let refusal = expected("an array, or the name of a kernel's parameter", &value);
        let named = || String::from_script(value.clone()).map(Self::Name);
        Array::from_script(value.clone()).map(Self::Array).or_else(|_| named()).map_err(|_| refusal)
    }
}

functions!(
    types(Traced, Arc<Why>, TraceRow);

    /// Runs `work` on the emulator, on copies of the arrays, and returns a trace that answers questions about it.
    ///
    /// The work may have many launches, or be a `run`. The trace keeps only the inputs, and answers by running again.
    /// Its questions take a block or a thread as a number or as `[x, y, z]`, and a `launch` as its number, from 0, or
    /// as its kernel's name.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* y, const int* x) { y[threadIdx.x] = x[3 - threadIdx.x]; }");
    /// let y = zeros(4, "i32");
    /// let t = trace(|| k<<<1, 4>>>(y, arange(4)));
    /// print(t.why(y, 1));
    /// ```
    fn trace(call: &Call, work: FnPtr) -> ScriptResult<Traced> {
        let (backend, environment) = (call.workspace.backend()?, call.workspace.environment());
        let mut run = None;
        let invoke = || call.invoke(&work, ()).inspect(|result| run = borrowed(result));
        let (findings, tape) = backend.runtime().taped(|| inspection::on_emulator_with(call, &work, Checks::On, invoke))?;
        if let Some(fault) = findings.faults.iter().find(|fault| fault.severity == Severity::Error) {
            environment.console.notice(format!("warning: the trace is of a faulty run: {fault}"));
        }
        let trace = Arc::new(Trace::new(tape, environment.interrupt.clone())?);
        Ok(Traced { trace, run, faults: findings.faults.into() })
    }

    /// The run that the work returned, with its `arrays`, or else `()`; and the faults and warnings, as `catch` gets them.
    #[script(".run", ".faults")]
    fn of_trace(call: &Call, trace: Traced) -> Result<Dynamic> {
        Ok(match call.name() {
            ".run" => trace.run.map_or(Dynamic::UNIT, Dynamic::from),
            _ => trace.faults.iter().map(error::to_map).collect(),
        })
    }

    /// The last write of an element, and the elements that its value was computed from. It prints them as ranges.
    ///
    /// `array` may be the name of a kernel's parameter, of a program's allocation or of a `__device__` variable. For an
    /// element that no kernel wrote, it names the nearest that were written. Options: `before`, a launch's number, for
    /// the element as that launch found it.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* y, const int* x) { *y = x[0] + x[1] + x[2]; }");
    /// let t = trace(|| k<<<1, 1>>>(zeros(1, "i32"), arange(4)));
    /// assert_eq(t.why("y", 0).reads.map(|read| read.index), [[0], [1], [2]]);
    /// ```
    fn why(_: &Call, trace: Traced, array: Subject, index: Dynamic, options: Options) -> Result<Arc<Why>> {
        let before = options.take("before")?;
        options.finish()?;
        let index = if index.is_array() { Vec::from_script(index)? } else { vec![i64::from_script(index)?] };
        trace.trace.why(&array, &index, before).map(Arc::new)
    }

    /// The parts of an answer of `why`. Where no kernel wrote the element, the write's are `()` and the lists empty.
    ///
    /// `reads` has the global and constant elements that the value was computed from, the indices of its loads among
    /// them. Each is there once, with its `array`, `index`, `line`, and `value` at the launch's start. `conditions` has
    /// the others that decided its branches or its address. `contributors` has a row for each atomic that updated it.
    #[script(".kernel", ".launch", ".line", ".source", ".thread_idx", ".block_idx", ".value", ".reads", ".conditions", ".contributors")]
    fn of_why(call: &Call, why: Arc<Why>) -> Result<Dynamic> {
        why_field(&why, &call.name()[1..])
    }

    /// A row for each line that a thread ran: its `line`, its `source`, and in `values` what it assigned.
    ///
    /// Elements and members go by such names as `"s[1][0]"` and `"p.x"`. Options: `launch`, the first by default.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* y) {\n int t = threadIdx.x;\n y[t] = 2 * t;\n}");
    /// let t = trace(|| k<<<1, 4>>>(zeros(4, "i32")));
    /// assert_eq(t.steps(0, 3)[-1].values, #{"y[3]": 6});
    /// ```
    fn steps(_: &Call, trace: Traced, block: Member, thread: Member, options: Options) -> Result<rhai::Array> {
        let launches = options.take("launch")?.unwrap_or_default();
        options.finish()?;
        Answer::Steps(trace.trace.steps(launches, block, thread)?).rows()
    }

    /// The variables before a line runs, by name: a local as an array over the block's threads, a shared one as declared.
    ///
    /// A struct is a map, and a pointer a text such as `"&a[3]"`. What nothing has set is unwritten, as are the locals of
    /// threads that do not come there. The options `block`, `visit` (from 0) and `launch` are the first by default.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* y) {\n int t = threadIdx.x;\n y[t] = 2 * t;\n}");
    /// assert_eq(trace(|| k<<<1, 4>>>(zeros(4, "i32"))).at(3).t, [0, 1, 2, 3]);
    /// ```
    fn at(call: &Call, trace: Traced, line: u32, options: Options) -> Result<Dynamic> {
        let (block, visit) = (options.take("block")?.unwrap_or(Member::Number(0)), options.take("visit")?.unwrap_or(0));
        let launches = options.take("launch")?.unwrap_or_default();
        options.finish()?;
        to_dynamic(call, Held::Fields(trace.trace.at(launches, line, block, visit)?))
    }

    /// A row for each lane's access to global, constant or shared memory. `plot` draws them with sectors or banks.
    ///
    /// A row has `thread_idx`, `block_idx`, `array`, `index`, `op` and `line`, and also `source`, `space`, `bytes`, `warp`,
    /// `lane`, `kernel` and `launch`. The options `line`, `block`, `warp` and `launch` narrow it.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(float* y) { y[2 * threadIdx.x] = 1; }");
    /// let rows = trace(|| k<<<1, 32>>>(zeros(64))).accesses();
    /// assert_eq(rows[5].index, [10]);
    /// ```
    fn accesses(_: &Call, trace: Traced, options: Options) -> Result<rhai::Array> {
        Answer::Accesses(trace.trace.accesses(&filter(options)?)?).rows()
    }

    /// For each line that branches: its `line`, its `executions` by warps, and how many of those were `divergent`.
    ///
    /// The options are those of `accesses`. `plot` draws the active lanes of all lines.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* y) { if (threadIdx.x < 40) y[threadIdx.x] = 1; }");
    /// let row = trace(|| k<<<1, 64>>>(zeros(40, "i32"))).branches[0];
    /// assert_eq([row.executions, row.divergent], [2, 1]);
    /// ```
    fn branches(_: &Call, trace: Traced, options: Options) -> Result<rhai::Array> {
        let filter = filter(options)?;
        Answer::Branches(trace.trace.activity(&filter, Counted::Branches)?, trace.trace, filter).rows()
    }

    #[script(".branches")]
    fn all_branches(call: &Call, trace: Traced) -> Result<rhai::Array> {
        branches(call, trace, Options::default())
    }

    /// As `branches`, for every line that ran, with the share of its lanes that were `active`, and each lane's in `lanes`.
    ///
    /// The options are those of `accesses`.
    ///
    /// ```rhai
    /// let k = kernel("__global__ void k(int* y) {\n if (threadIdx.x < 8)\n y[threadIdx.x] = 1;\n}");
    /// assert_eq(trace(|| k<<<1, 32>>>(zeros(8, "i32"))).lanes(#{line: 3})[0].active, 0.25);
    /// ```
    fn lanes(_: &Call, trace: Traced, options: Options) -> Result<rhai::Array> {
        Answer::Lanes(trace.trace.activity(&filter(options)?, Counted::Lanes)?).rows()
    }

    #[script(".lanes")]
    fn all_lanes(call: &Call, trace: Traced) -> Result<rhai::Array> {
        lanes(call, trace, Options::default())
    }

    #[script(
        ".kernel", ".launch", ".line", ".source", ".thread_idx", ".block_idx", ".value", ".values", ".depth", ".array",
        ".index", ".op", ".space", ".bytes", ".warp", ".lane", ".executions", ".divergent", ".active", ".lanes",
    )]
    fn of_row(call: &Call, row: TraceRow) -> Result<Dynamic> {
        row.field(&call.name()[1..])
    }
);

/// For a failed assertion on a kernel's output: the call that explains one of its elements.
pub fn hint(call: &Call, got: &Array, index: &[usize]) -> Option<String> {
    let LastLaunch { line, parameter } = got.for_reading().ok()?.buffer.last_launch()?;
    let quoter = call.context.quoter.get();
    let is_program = line.source.as_deref().is_some_and(|name| name.ends_with(".cu") || name.ends_with(".cpp"));
    let work = quoter.and_then(|quoter| quoter.launch(&line)).unwrap_or(if is_program { "run(…)" } else { "…" }.into());
    let column = call.rhai.call_position().position().filter(|_| !is_program);
    // A list or a map is compared item by item, and then the argument is not this array.
    let argument = quoter.zip(column).and_then(|(quoter, column)| quoter.first_argument(&call.line(), column));
    let array = argument.filter(|text| !text.starts_with(['[', '#'])).unwrap_or_else(|| format!("{parameter:?}"));
    Some(format!("to see where it came from: print(trace(|| {work}).why({array}, {index:?}))"))
}

fn filter(mut options: Options) -> Result<Filter> {
    let (line, block, warp) = (options.take("line")?, options.take("block")?, options.take("warp")?);
    let launches = options.take("launch")?.unwrap_or_default();
    options.finish().map(|()| Filter { launches, line, block, warp })
}

fn why_field(why: &Arc<Why>, name: &str) -> Result<Dynamic> {
    Ok(match (name, why.written()) {
        ("value", _) => why.value.map_or(Dynamic::UNIT, from_scalar),
        ("reads", _) => Answer::Reads(why.clone()).rows()?.into(),
        ("conditions", _) => Answer::Conditions(why.clone()).rows()?.into(),
        ("contributors", _) => Answer::Contributors(why.clone()).rows()?.into(),
        (_, None) => Dynamic::UNIT,
        ("kernel", Some(written)) => written.names.launched.kernel().into(),
        ("launch", Some(written)) => (written.names.launched.number as i64).into(),
        ("line", Some(written)) => i64::from(written.names.line(written.write().pc).place.line).into(),
        ("source", Some(written)) => written.names.line(written.write().pc).source.into(),
        (_, Some(written)) => triple(written.place_of(written.write())[usize::from(name == "block_idx")]),
    })
}

/// With no list that is past the limit on rows.
pub fn why_fields(why: &Arc<Why>) -> Map {
    let names = [
        "kernel",
        "launch",
        "line",
        "source",
        "thread_idx",
        "block_idx",
        "value",
        "reads",
        "conditions",
        "contributors",
    ];
    names.into_iter().filter_map(|name| Some((name.into(), why_field(why, name).ok()?))).collect()
}

fn to_dynamic(call: &Call, held: Held) -> Result<Dynamic> {
    Ok(match held {
        Held::Fields(fields) => {
            let fields = fields.into_iter().map(|(name, held)| Ok((name.into(), to_dynamic(call, held)?)));
            fields.collect::<Result<Map>>()?.into()
        }
        Held::Pointers(mut all) => {
            all.truncate(if all.iter().all(|pointer| *pointer == all[0]) { 1 } else { usize::MAX });
            let mut all: rhai::Array = all.into_iter().map(|it| it.map_or(Dynamic::UNIT, Dynamic::from)).collect();
            if all.len() == 1 { all.remove(0) } else { all.into() }
        }
        Held::Numbers { dtype, shape, contents } => {
            let holes: Vec<bool> = contents.chunks(dtype.size()).map(|element| element.contains(&None)).collect();
            let bytes: Vec<u8> = contents.into_iter().map(Option::unwrap_or_default).collect();
            match (&shape[..], &holes[..]) {
                ([], [true]) => Dynamic::UNIT,
                ([], _) => from_scalar(Scalar::from_bytes(&bytes, dtype)),
                _ => Dynamic::from(
                    HostArray { dtype, shape: shape.into(), bytes }
                        .upload_except(&call.workspace.backend()?, &holes)?,
                ),
            }
        }
    })
}
