//! The front door: caches first, NVRTC only on a miss.

use super::build::Build;
use super::cache::{Cache, Key};
use super::install::Part;
use super::job::Job;
use super::memo::Memo;
use super::pool::Pool;
use super::program::Program;
use super::source::{Options, Source};
use super::target::{Target, Version};
use super::toolkit::{self, Toolkit};
use super::unit::Unit;
use crate::base::{Environment, Error, ErrorKind, Result, text};
use parking_lot::Mutex;
use std::path::PathBuf;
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
    toolkits: Mutex<Vec<(Target, Arc<Toolkit>)>>,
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
        self.compile_with(&toolkit, unit, instances, target)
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

    fn compile_with(
        &self,
        toolkit: &Toolkit,
        unit: &Unit,
        instances: &[String],
        target: Target,
    ) -> Result<Arc<Program>> {
        let Shared { environment, pool, cache, memo, .. } = &*self.0;
        let key = program_key(toolkit, unit, instances, target);
        memo.get_or_make(key, &environment.interrupt, || {
            let build = Build { unit, instances, target, toolkit, pool };
            cache.get(key).map_or_else(|| build.run().inspect(|program| cache.put(key, program)), Ok)
        })
    }

    /// Starts the compiler in the background, so that the first kernel need not wait for it. Installs nothing.
    pub fn warm_up(&self, target: Target) {
        let compiler = self.clone();
        thread::spawn(move || {
            let source = "__global__ void warm(float* x) { x[threadIdx.x] *= 2; }";
            let (toolkit, pool) = (&*compiler.installed_toolkit(target, &[]).ok()??, &compiler.0.pool);
            let unit = &compiler.prepare(Source::from_text(source, ""), Options::default()).ok()?;
            Build { unit, instances: &[], target, toolkit, pool }.run().ok()?;
            pool.run(&toolkit.library, &builtin_job(source, target)).ok()
        });
    }

    /// The version of the NVRTC that the target gets, which is installed if need be.
    pub fn version(&self, target: Target) -> Result<Version> {
        Ok(self.toolkit(target, &[])?.library.version)
    }

    /// The cuBLAS library, if it is installed.
    pub fn cublas(&self, target: Target) -> Option<PathBuf> {
        toolkit::find_cublas(target)
    }

    /// Installs NVRTC and the named extras where they are missing. Returns a line for each, saying where it is.
    pub fn setup(&self, extras: &[impl AsRef<str>], target: Target) -> Result<Vec<String>> {
        let extras = extras.iter().map(|name| part_named(name.as_ref()));
        let parts: Vec<_> = [Ok(Part::Nvrtc)].into_iter().chain(extras).collect::<Result<_>>()?;
        let describe = |part: Part| Ok(format!("{}: {}", part.name(), self.locate(part, target)?.display()));
        parts.into_iter().map(describe).collect()
    }

    /// Where a part is, after installing it if need be.
    pub(super) fn locate(&self, part: Part, target: Target) -> Result<PathBuf> {
        let find = match part {
            Part::Nvrtc => return Ok(self.toolkit(target, &USUAL_HEADERS)?.library.path.clone()),
            Part::Curand => {
                return self.toolkit(target, &[CURAND])?.header(CURAND).ok_or_else(|| incomplete(part, target));
            }
            Part::Cublas => toolkit::find_cublas,
            Part::Disassembler => toolkit::find_disassembler,
        };
        if find(target).is_none() {
            part.install(target, &self.0.environment)?;
        }
        find(target).ok_or_else(|| incomplete(part, target))
    }

    /// A toolkit with the given headers, installed if there is none.
    pub(super) fn toolkit(&self, target: Target, headers: &[&str]) -> Result<Arc<Toolkit>> {
        if let Some(toolkit) = self.installed_toolkit(target, headers)?.filter(|toolkit| toolkit.has_all(headers)) {
            return Ok(toolkit);
        }
        let general: Vec<_> = headers.iter().copied().filter(|header| *header != CURAND).collect();
        if self.installed_toolkit(target, &general)?.is_none() {
            Part::Nvrtc.install(target, &self.0.environment)?;
        }
        if let Some(toolkit) = self.installed_toolkit(target, &general)?.filter(|_| headers.contains(&CURAND)) {
            Part::Curand.install(target.with_driver(toolkit.library.version), &self.0.environment)?;
        }
        self.installed_toolkit(target, headers)?.ok_or_else(|| incomplete(Part::Nvrtc, target))
    }

    pub(super) fn installed_toolkit(&self, target: Target, headers: &[&str]) -> Result<Option<Arc<Toolkit>>> {
        let mut known = self.0.toolkits.lock();
        if let Some((_, toolkit)) = known.iter().find(|(suits, toolkit)| *suits == target && toolkit.has_all(headers)) {
            return Ok(Some(toolkit.clone()));
        }
        let found = Toolkit::find(target, headers)?.map(Arc::new);
        known.extend(found.iter().filter(|toolkit| toolkit.has_all(headers)).map(|toolkit| (target, toolkit.clone())));
        Ok(found)
    }
}

/// One from each package that is installed with NVRTC.
const USUAL_HEADERS: [&str; 3] = ["cuda_fp16.h", "cuda/std/type_traits", "crt/mma.h"];
const CURAND: &str = "curand_kernel.h";

/// A header for each package that the unit needs.
fn required_headers(unit: &Unit, instances: &[String]) -> Vec<&'static str> {
    let [runtime, cccl, crt] = USUAL_HEADERS;
    let package = |header: &str| match header {
        CURAND => vec![runtime, cccl, CURAND],
        "mma.h" => vec![runtime, cccl, crt],
        _ if header.contains('/') || header.starts_with("cooperative_groups") => vec![runtime, cccl],
        _ => vec![runtime],
    };
    unit.headers(instances).iter().flat_map(|header| package(header)).collect()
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
    let source = format!("#pragma nv_hdrstop\n{source}");
    let job = Job { name: "builtin.cu".into(), source, precompiled: Some(0), ..Job::default() };
    Job { architecture: target.architecture(), ..job }.with_options(&[
        "-std=c++17",
        "-fmad=false",
        "-minimal",
        "-default-device",
    ])
}

fn part_named(name: &str) -> Result<Part> {
    Part::ALL.into_iter().find(|part| part.name() == name).ok_or_else(|| {
        let extras: Vec<_> = Part::ALL[1..].iter().map(|part| part.name()).collect();
        Error::new(ErrorKind::Argument, format!("there is no extra named {name:?}"))
            .note(format!("the extras are {}", text::listing(&extras)))
    })
}

fn incomplete(part: Part, target: Target) -> Error {
    let folder = part.folder(target).unwrap_or_default();
    Error::new(ErrorKind::Device, format!("the installation in {} lacks some of its files", folder.display()))
        .note("remove that folder and run `rhai-cuda setup`")
}
