//! The front door: caches first, NVRTC only on a miss.

use super::build::Build;
use super::cache::{Cache, Key};
use super::memo::Memo;
use super::nvrtc::Pool;
use super::nvrtc::{HEADER_END, Job};
use super::program::Program;
use super::unit::Unit;
use crate::base::{Environment, Result};
use crate::cpp::Options;
use crate::cpp::source::Source;
use crate::toolkit::{self, Target, Toolkit, Toolkits, Version, required_headers};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;

/// Compiles CUDA C++. Clones share their warm processes and caches.
#[derive(Clone)]
pub struct Compiler(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub environment: Environment,
    pub pool: Pool,
    pub cache: Cache,
    memo: Memo,
    pub toolkits: Toolkits,
}

impl Compiler {
    pub fn new(environment: Environment) -> Self {
        let (pool, cache) = (Pool::new(environment.clone()), Cache::in_user_folder());
        let (memo, toolkits) = (Memo::default(), Toolkits::new(environment.clone()));
        Self(Arc::new(Shared { environment, pool, cache, memo, toolkits }))
    }

    pub fn toolkits(&self) -> &Toolkits {
        &self.0.toolkits
    }

    /// The version of the NVRTC that the target gets, which is installed if need be.
    pub fn version(&self, target: Target) -> Result<Version> {
        Ok(self.0.toolkits.get(target, &[])?.library.version)
    }

    /// The cuBLAS library, if it is installed.
    pub fn cublas(&self, target: Target) -> Option<PathBuf> {
        toolkit::find_cublas(target)
    }

    /// Compiles self-contained C++ of our own, without fusing multiplies and adds.
    pub fn builtin(&self, source: &str, target: Target) -> Result<Arc<str>> {
        let toolkit = self.0.toolkits.get(target, &[])?;
        let job = builtin_job(source, target);
        let key = builtin_key(&toolkit, &job);
        if let Some(ptx) = self.0.cache.get(key) {
            return Ok(ptx);
        }
        let output = self.0.pool.run(&toolkit.library, &job)?;
        if !output.succeeded {
            crate::fail!(Compile, "a built-in kernel did not compile:\n{}", output.log.trim_end());
        }
        self.0.cache.put(key, &output.ptx);
        Ok(output.ptx.into())
    }

    /// Whether [`Compiler::builtin`] would return at once.
    pub fn has_builtin(&self, source: &str, target: Target) -> bool {
        let key = self.installed_toolkit(target, &[]).map(|it| builtin_key(&it, &builtin_job(source, target)));
        key.is_some_and(|key| self.0.cache.get::<String>(key).is_some())
    }

    /// Reads a source and the files that it includes. Nothing is compiled yet.
    pub fn prepare(&self, source: Source, options: Options) -> Result<Unit> {
        Unit::new(&source, options, &self.0.environment)
    }

    /// Compiles all the plain kernels, and the named instances of templates, such as `n::k<float, 4>`.
    pub fn compile(&self, unit: &Unit, instances: &[String], target: Target) -> Result<Arc<Program>> {
        self.compile_with_draft(unit, instances, target, None)
    }

    fn compile_with_draft(
        &self,
        unit: &Unit,
        instances: &[String],
        target: Target,
        drafts: Option<Sender<Program>>,
    ) -> Result<Arc<Program>> {
        check_instances(instances)?;
        let toolkit = self.0.toolkits.get(target, &required_headers(&unit.headers(instances)))?;
        let Shared { environment, pool, cache, memo, .. } = &*self.0;
        let key = program_key(&toolkit, unit, instances, target);
        memo.get_or_make(key, &environment.interrupt, || {
            let build = Build { unit, instances, target, toolkit: &toolkit, pool, drafts };
            cache.get(key).map_or_else(|| build.run().inspect(|program| cache.put(key, program)), Ok)
        })
    }

    /// Starts to compile the plain kernels in the background. Returns what the debug compile, which ends far sooner,
    /// knows of them. `None` if that has anything to report, or if there was nothing to compile.
    pub fn draft(&self, unit: &Unit, target: Target) -> Option<Program> {
        let (compiler, unit, (drafts, draft)) = (self.clone(), unit.clone(), mpsc::channel());
        background_thread().spawn(move || compiler.compile_with_draft(&unit, &[], target, Some(drafts))).ok()?;
        draft.recv().ok()
    }

    fn installed_toolkit(&self, target: Target, headers: &[&'static str]) -> Option<Arc<Toolkit>> {
        self.0.toolkits.installed(target, headers).ok().flatten()
    }

    /// Whether [`Compiler::compile`] would have nothing to install.
    pub fn has_toolkit_for(&self, unit: &Unit, instances: &[String], target: Target) -> bool {
        let headers = required_headers(&unit.headers(instances));
        self.installed_toolkit(target, &headers).is_some_and(|toolkit| toolkit.has_all(&headers))
    }

    /// Whether [`Compiler::compile`] would return at once.
    pub fn is_cached(&self, unit: &Unit, instances: &[String], target: Target) -> bool {
        let toolkit = self.installed_toolkit(target, &required_headers(&unit.headers(instances)));
        let key = toolkit.map(|toolkit| program_key(&toolkit, unit, instances, target));
        key.is_some_and(|key| self.0.memo.has(key) || self.0.cache.get::<Program>(key).is_some())
    }

    /// Starts compiling in the background, beside other such compiles. [`Compiler::compile`] gets the result.
    pub fn prefetch(&self, unit: &Unit, instances: &[String], target: Target) {
        let (compiler, unit, instances) = (self.clone(), unit.clone(), instances.to_vec());
        // Without the thread, the compile just happens later.
        let _ = background_thread().spawn(move || compiler.compile(&unit, &instances, target));
    }
}

/// With the stack that reading a source within its limits needs.
pub fn background_thread() -> thread::Builder {
    thread::Builder::new().stack_size(8 << 20)
}

fn program_key(toolkit: &Toolkit, unit: &Unit, instances: &[String], target: Target) -> Key {
    Key::for_this_build(&(toolkit, unit.key(instances, target)))
}

/// Each becomes one line of the source.
fn check_instances(instances: &[String]) -> Result<()> {
    match instances.iter().find(|name| name.contains(['\n', '\r', '\\', '#'])) {
        Some(name) => crate::fail!(Argument, "{name:?} is not the name of a kernel: write it as in \"k<float, 4>\""),
        None => Ok(()),
    }
}

fn builtin_key(toolkit: &Toolkit, job: &Job) -> Key {
    Key::of(&(&toolkit.library, job))
}

fn builtin_job(source: &str, target: Target) -> Job {
    // What is precompiled is NVRTC's own header, an eighth of a small kernel's time.
    // An x86 host sees a GPU's writes in order, and is spared the fence that others need.
    let host = if cfg!(target_arch = "x86_64") { "" } else { "#define HOST_REORDERS\n" };
    let source = format!("{HEADER_END}\n{host}{source}");
    let job = Job { name: "builtin.cu".into(), source, precompiled: Some(0), ..Job::default() };
    Job { architecture: target.architecture(), ..job }.with_options(&[
        "-std=c++17",
        "-fmad=false",
        "-minimal",
        "-default-device",
    ])
}
