//! `bench`.

use super::argument::Options;
use super::captured::Captured;
use super::{Call, ScriptResult, Value};
use crate::base::{Error, Result, Table};
use crate::fail;
use crate::measure::{Bench, Effort, Measurement, Workload, comparison};
use rhai::{Dynamic, FnPtr, Map};

impl Value for Measurement {
    const NAME: &'static str = "Measurement";

    fn text(&self) -> Result<String> {
        Ok(comparison(&[self]).to_string())
    }

    fn table(&self) -> Result<Option<Table>> {
        Ok(Some(comparison(&[self])))
    }

    fn list_table(items: &[Self]) -> Option<Table> {
        Some(comparison(&items.iter().collect::<Vec<_>>()))
    }
}

functions!(
    types(Measurement);

    /// Times launches or array work on the device, leaving out compiling, guards and packing.
    ///
    /// It calls `work` once, with its checks, and then repeats what that launched until the time settles, each time
    /// from the same inputs. Afterwards the arrays hold the result of one run. Work that reads back to the host is
    /// called for each sample and timed by the clock. The options are `name`, and the `bytes` moved and `flops` done
    /// by one run; for array expressions the bytes are worked out. A list of results prints as one table, and
    /// `save` and `plot` take it as rows.
    ///
    /// ```rhai
    /// let a = rand(1000);
    /// print([bench(|| a + a), bench(|| sqrt(a), #{name: "root"})]);
    /// ```
    fn bench(call: &Call, work: FnPtr, options: Options) -> ScriptResult<Measurement> {
        let workload = Workload { name: options.take("name")?, ..workload(&mut options)? };
        options.finish()?;
        let backend = call.workspace.backend()?;
        let before = Captured::by(call, &work);
        let restore = || before.restore();
        let bench = Bench::new(&backend, Effort::THOROUGH)?.with_host(&restore);
        let recording = bench.run(|| call.invoke(&work, ()))?;
        bench.time(&recording, &workload, || call.workspace.unchecked(|| call.invoke(&work, ())))
    }

    /// A benchmark's figures. `median` and `min` are seconds with the cache cold, and `hot` is the median with it warm.
    ///
    /// `noise` is the standard deviation as a share of the mean. `gbps` and `gflops` are `()` where they are not known.
    /// `timer` is `"gpu"`, `"clock"` or `"emulator"`.
    #[script(".median", ".min", ".hot", ".noise", ".samples", ".gbps", ".gflops", ".timer", ".name")]
    fn figure(call: &Call, result: Measurement) -> Result<Dynamic> {
        Ok(fields(&result).remove(&call.name()[1..]).unwrap_or_default())
    }
);

pub fn workload(options: &mut Options) -> Result<Workload> {
    let mut amount = |name| match options.take::<f64>(name)? {
        Some(amount) if !(0.0..f64::INFINITY).contains(&amount) => {
            fail!(Argument, "{name} must be 0 or more, not {amount}")
        }
        amount => Ok::<_, Error>(amount),
    };
    Ok(Workload { name: None, bytes: amount("bytes")?, flops: amount("flops")? })
}

pub fn fields(result: &Measurement) -> Map {
    figures(result).into_iter().chain([("name".into(), result.name.clone().into())]).collect()
}

pub fn figures(result: &Measurement) -> Map {
    let figures = [
        ("median", Some(result.median.into())),
        ("min", Some(result.min.into())),
        ("hot", Some(result.hot.into())),
        ("noise", Some(result.noise.into())),
        ("samples", Some((result.samples as i64).into())),
        ("gbps", result.gbps().map(Dynamic::from)),
        ("gflops", result.gflops().map(Dynamic::from)),
        ("timer", Some(result.timer.name().into())),
    ];
    figures.into_iter().filter_map(|(name, figure)| Some((name.into(), figure?))).collect()
}
