//! The front door: caches first, NVRTC only on a miss.

use super::build::Build;
use super::cache::{Cache, Key};
use super::job::{HEADER_END, Job};
use super::memo::Memo;
use super::options::Options;
use super::pool::Pool;
use super::program::Program;
use super::setup::required_headers;
use super::source::Source;
use super::target::Target;
use super::toolkit::Toolkit;
use super::unit::Unit;
use crate::base::{Environment, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::thread;

/// Compiles CUDA C++. Clones share their warm processes and caches.
#[derive(Clone)]
pub struct Compiler(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub environment: Environment,
    pub pool: Pool,
    pub cache: Cache,
    memo: Memo,
    pub toolkits: Mutex<Vec<(Target, Arc<Toolkit>)>>,
}

impl Compiler {
    pub fn new(environment: Environment) -> Self {
        let (pool, cache) = (Pool::new(environment.clone()), Cache::in_user_folder());
        let (memo, toolkits) = Default::default();
        Self(Arc::new(Shared { environment, pool, cache, memo, toolkits }))
    }

    /// Compiles self-contained C++ of our own, without fusing multiplies and adds.
    pub fn builtin(&self, source: &str, target: Target) -> Result<Arc<str>> {
        let toolkit = self.toolkit(target, &[])?;
        let job = builtin_job(source, target);
        let key = Key::of(&(&toolkit.library, &job));
        if let Some(ptx) = self.0.cache.get(key) {
            return Ok(ptx);
        }
        let outcome = self.0.pool.run(&toolkit.library, &job)?;
        if !outcome.succeeded {
            crate::fail!(Compile, "a built-in kernel did not compile:\n{}", outcome.log.trim_end());
        }
        self.0.cache.put(key, &outcome.ptx);
        Ok(outcome.ptx.into())
    }

    /// Reads a source and the files that it includes. Nothing is compiled yet.
    pub fn prepare(&self, source: Source, options: Options) -> Result<Unit> {
        Unit::new(&source, options, &self.0.environment)
    }

    /// Compiles all the plain kernels, and the named instances of templates, such as `n::k<float, 4>`.
    pub fn compile(&self, unit: &Unit, instances: &[String], target: Target) -> Result<Arc<Program>> {
        check_instances(instances)?;
        let toolkit = self.toolkit(target, &required_headers(unit, instances))?;
        let Shared { environment, pool, cache, memo, .. } = &*self.0;
        let key = program_key(&toolkit, unit, instances, target);
        memo.get_or_make(key, &environment.interrupt, || {
            let build = Build { unit, instances, target, toolkit: &toolkit, pool };
            cache.get(key).map_or_else(|| build.run().inspect(|program| cache.put(key, program)), Ok)
        })
    }

    /// Whether [`Compiler::compile`] would return at once.
    pub fn is_cached(&self, unit: &Unit, instances: &[String], target: Target) -> bool {
        let toolkit = self.installed_toolkit(target, &required_headers(unit, instances)).ok().flatten();
        let key = toolkit.map(|toolkit| program_key(&toolkit, unit, instances, target));
        key.is_some_and(|key| self.0.memo.has(key) || self.0.cache.get::<Program>(key).is_some())
    }

    /// Starts compiling in the background, beside other such compiles. [`Compiler::compile`] gets the result.
    pub fn prefetch(&self, unit: &Unit, instances: &[String], target: Target) {
        let (compiler, unit, instances) = (self.clone(), unit.clone(), instances.to_vec());
        // Without the thread, the compile just happens later.
        let _ = thread::Builder::new().spawn(move || compiler.compile(&unit, &instances, target));
    }
}

fn program_key(toolkit: &Toolkit, unit: &Unit, instances: &[String], target: Target) -> Key {
    Key::of(&(toolkit, unit.key(instances, target)))
}

/// Each becomes one line of the source.
fn check_instances(instances: &[String]) -> Result<()> {
    match instances.iter().find(|name| name.contains(['\n', '\r', '\\', '#'])) {
        Some(name) => crate::fail!(Argument, "{name:?} is not the name of a kernel: write it as in \"k<float, 4>\""),
        None => Ok(()),
    }
}

fn builtin_job(source: &str, target: Target) -> Job {
    // What is precompiled is NVRTC's own header, an eighth of a small kernel's time.
    let source = format!("{HEADER_END}\n{source}");
    let job = Job { name: "builtin.cu".into(), source, precompiled: Some(0), ..Job::default() };
    Job { architecture: target.architecture(), ..job }.with_options(&[
        "-std=c++17",
        "-fmad=false",
        "-minimal",
        "-default-device",
    ])
}
