//! What a host program registers with its engine.

mod slices;

pub use slices::Element;

use crate::base::{Console, Environment, Interrupt, Result, Stream};
use crate::language;
use crate::script::call::Context;
use crate::script::catalog::Catalog;
use crate::script::{DeviceChoice, Registry, TOPICS, Workspace};
use rhai::module_resolvers::DummyModuleResolver;
use rhai::packages::Package;
use rhai::{AST, Engine, Module, OptimizationLevel, ParseError, Shared};
use std::path::PathBuf;
use std::sync::Arc;

/// CUDA kernels and GPU arrays for one Rhai [`Engine`].
///
/// Each package has its own devices, arrays and kernels. Its device starts when a script first needs it.
#[derive(Clone)]
pub struct CudaPackage {
    pub(crate) context: Arc<Context>,
    functions: Shared<Module>,
    /// The replacements for Rhai's own functions.
    language: Shared<Module>,
}

impl CudaPackage {
    /// A package with the defaults of [`CudaPackage::builder`].
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts from the defaults: GPU 0 or else the emulator, in this process, with checked launches, printing to
    /// stdout and stderr, with file access and without downloads.
    pub fn builder() -> Builder {
        Builder { environment: Environment::default(), device: DeviceChoice::Auto, checked: true }
    }

    pub(crate) fn on(workspace: Arc<Workspace>) -> Self {
        let functions = Registry::of(TOPICS);
        let language = language::functions(&functions.types);
        let context = Arc::new(Context::new(workspace, Catalog::of(&[&functions, &language])));
        Self { functions: functions.bind(&context).into(), language: language.bind(&context).into(), context }
    }

    /// Makes the engine's language that of `rhai-cuda`.
    ///
    /// It adds `k<<<grid, block>>>(…)`, exact and strict comparisons, a `print` and a `timestamp` that wait for the
    /// device, and loops that obey [`CudaPackage::interrupt`]. To do so it sets the engine's `on_parse_token`,
    /// `on_progress`, `on_print` and `on_debug` hooks, and turns its fast operators off.
    pub fn configure(&self, engine: &mut Engine) {
        let environment = self.context.workspace.environment();
        language::install(engine, &self.context.catalog);
        let interrupt = self.interrupt();
        language::make_stoppable(engine, Arc::default(), move |_| interrupt.check());
        engine.register_global_module(self.language.clone());
        let (out, err) = (environment.console.clone(), environment.console.clone());
        engine.on_print(move |line| out.write(Stream::Out, &format!("{line}\n")));
        engine.on_debug(move |line, _, _| err.notice(line));
        if environment.files_forbidden {
            engine.set_module_resolver(DummyModuleResolver::new());
        }
    }

    /// As [`Engine::compile`] for a configured engine, and a `switch` in the script treats arrays as `rhai-cuda` does.
    ///
    /// Rhai has no hook for `switch`, so in a script that is compiled otherwise an array takes the default case.
    pub fn compile(&self, engine: &Engine, script: &str) -> Result<AST, ParseError> {
        language::compile(engine, script)
    }

    /// Waits for all work, and returns the first fault that no script has seen. Call it when a script has ended.
    pub fn finish(&self) -> Result<()> {
        self.context.finish()
    }

    /// The handle that stops scripts and kernels, from any thread or after a time.
    pub fn interrupt(&self) -> Interrupt {
        self.context.workspace.environment().interrupt.clone()
    }

    /// Makes the package usable again after an interrupt or a time limit. Returns a note on each array that was lost.
    pub fn recover(&self) -> Vec<String> {
        self.interrupt().clear();
        let _stale = self.context.raise_deferred();
        self.context.workspace.recover()
    }
}

impl Default for CudaPackage {
    fn default() -> Self {
        Self::new()
    }
}

impl Package for CudaPackage {
    fn init(module: &mut Module) {
        module.combine(Shared::unwrap_or_clone(Self::new().functions));
    }

    /// Rhai's optimiser turns `x = x + y` into `x += y`, which would change an array that others share.
    fn init_engine(engine: &mut Engine) {
        engine.set_optimization_level(OptimizationLevel::None);
    }

    fn as_shared_module(&self) -> Shared<Module> {
        self.functions.clone()
    }
}

/// The choices behind a [`CudaPackage`].
#[must_use]
pub struct Builder {
    environment: Environment,
    device: DeviceChoice,
    checked: bool,
}

impl Builder {
    /// The device that scripts start on.
    pub fn device(mut self, device: DeviceChoice) -> Self {
        self.device = device;
        self
    }

    /// Runs the device in a child process, so that the host outlives a device fault or an endless kernel.
    ///
    /// `program` is `rhai-cuda` of the same version, or any executable whose `main` starts with
    /// [`serve_worker_if_requested`](crate::serve_worker_if_requested), such as the host's own.
    pub fn worker(mut self, program: impl Into<PathBuf>) -> Self {
        self.environment.worker_program = Some(program.into());
        self
    }

    /// Receives kernels' `printf` and our notices, and `print` too once the engine is configured.
    pub fn on_output(mut self, sink: impl Fn(Stream, &str) + Send + Sync + 'static) -> Self {
        self.environment.console = Console::new(sink);
        self
    }

    /// Whether scripts may read and write files: data, kernels' sources and includes, and, once the engine is
    /// configured, imports.
    pub fn allow_files(mut self, allowed: bool) -> Self {
        self.environment.files_forbidden = !allowed;
        self
    }

    /// Whether NVRTC, the CUDA compiler, is installed into the user's data folder if none is found.
    pub fn allow_download(mut self, allowed: bool) -> Self {
        self.environment.may_download = allowed;
        self
    }

    /// Whether scripts may `run` whole programs, which needs a [`Builder::worker`]. A program is native code with all
    /// the user's rights, whatever [`Builder::allow_files`] says.
    pub fn allow_programs(mut self, allowed: bool) -> Self {
        self.environment.allows_programs = allowed;
        self
    }

    /// Whether launches are checked unless a script says otherwise.
    pub fn check_launches(mut self, checked: bool) -> Self {
        self.checked = checked;
        self
    }

    /// Makes the package. No device starts yet.
    pub fn build(self) -> CudaPackage {
        CudaPackage::on(Arc::new(Workspace::new(self.environment, self.device, self.checked)))
    }
}
