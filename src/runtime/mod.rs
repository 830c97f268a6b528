//! Per device: its memory, the log of unfinished work, waiting, recovery and recording.

mod buffer;
mod command;
mod journal;
mod memory;
mod module;
mod place;
mod pool;
mod recording;
mod recovery;
mod report;
mod sandbox;
mod stream;
mod transfer;

pub use buffer::Buffer;
pub use command::{Argument, Caller, Dispatch, KernelLabel, Role, Use};
pub use journal::Journal;
pub use memory::MemoryInfo;
pub use module::{Function, Module, Variant};
pub use recording::Recording;
pub use report::snippet_at;
pub use sandbox::{Findings, TrafficLine};
pub use transfer::Mailbox;

use crate::base::{Environment, Result};
use crate::compile::{Compiler, Target};
use crate::device::{Action, DeviceInfo, DeviceKind, FunctionInfo, Gemm};
use crate::worker::{DeviceChoice, Proxy};
use command::Command;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use stream::Stream;

pub struct Runtime {
    environment: Environment,
    compiler: Arc<Compiler>,
    info: DeviceInfo,
    matrix_library: OnceLock<Option<PathBuf>>,
    retired: Arc<module::Retired>,
    state: Arc<Mutex<State>>,
}

/// All that changes. A command passes the recorder, the journals and the sandbox on its way to the stream.
struct State {
    stream: Stream,
    heap: memory::Heap,
    recorder: Option<recording::Recorder>,
    journals: Vec<journal::Snapshots>,
    sandbox: Option<sandbox::Sandbox>,
}

/// A device that is starting in the background.
pub struct Starting {
    environment: Environment,
    worker: Proxy,
}

impl Starting {
    pub fn new(environment: &Environment, choice: DeviceChoice) -> Result<Self> {
        Ok(Self { worker: Proxy::start(environment, choice)?, environment: environment.clone() })
    }

    /// Returns once the device is known, which is well before it is ready, so that compiling overlaps the rest.
    pub fn identify(self, compiler: Arc<Compiler>) -> Result<Arc<Runtime>> {
        let Self { environment, mut worker } = self;
        let (info, no_gpu) = worker.identify()?;
        if let Some(reason) = no_gpu {
            environment.console.notice(format!("note: {reason}, so kernels run on the emulator"));
        }
        let retired = Arc::<module::Retired>::default();
        let state = Arc::new_cyclic(|state| {
            Mutex::new(State {
                stream: Stream::new(worker, environment.clone(), retired.clone()),
                heap: memory::Heap::new(&info, state.clone()),
                recorder: None,
                journals: vec![],
                sandbox: None,
            })
        });
        Ok(Arc::new(Runtime { environment, compiler, info, matrix_library: OnceLock::new(), retired, state }))
    }
}

impl Runtime {
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub fn compiler(&self) -> &Arc<Compiler> {
        &self.compiler
    }

    pub fn target(&self) -> Target {
        target_of(&self.info)
    }

    /// Compiles self-contained CUDA C++ of our own. It is loaded on first use, and again after a restart.
    pub fn builtin(&self, source: &str, entry: &str) -> Result<Function> {
        Ok(self.module(self.compiler.builtin(source, self.target())?, vec![]).function(entry, Variant::PLAIN))
    }

    /// `variables` names the module's `__device__` and `__constant__` variables.
    pub fn module(&self, ptx: Arc<str>, variables: Vec<String>) -> Arc<Module> {
        Module::new(ptx, variables, self.info.kind == DeviceKind::Gpu, self.retired.clone())
    }

    pub fn function_info(&self, function: &Function) -> Result<FunctionInfo> {
        self.state.lock().stream.retrying(|stream| stream.bind(function))
    }

    /// Queues a launch. What it does wrong is raised by the next wait.
    pub fn launch(&self, dispatch: Dispatch) -> Result<()> {
        let (command, uses) = Command::launch(dispatch);
        self.state.lock().issue(command, &uses)
    }

    /// The two ranges must not overlap.
    pub fn copy(&self, to: &Buffer, to_offset: u64, from: &Buffer, from_offset: u64, bytes: u64) -> Result<()> {
        self.state.lock().copy(Use::overwriting(to, to_offset, bytes), Use::reading(from, from_offset, bytes))
    }

    /// Repeats the low `width` (1, 2 or 4) bytes of `pattern`. With `unwritten`, the emulator reports any use of them.
    pub fn fill(&self, to: &Buffer, offset: u64, bytes: u64, pattern: u32, width: u8, unwritten: bool) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        let target = Use::overwriting(to, offset, bytes);
        let action = Action::Fill { span: target.span, pattern, width, unwritten };
        self.state.lock().issue(Command::new(action), &[target])
    }

    /// Whether [`Runtime::matmul`] can be used now.
    pub fn has_matmul(&self) -> bool {
        self.matrix_library().is_some() && self.state.lock().sandbox.is_none()
    }

    fn matrix_library(&self) -> Option<&PathBuf> {
        let find = || (self.info.kind == DeviceKind::Gpu).then(|| self.compiler.cublas(self.target())).flatten();
        self.matrix_library.get_or_init(find).as_ref()
    }

    pub fn matmul(&self, gemm: Gemm, uses: &[Use]) -> Result<()> {
        let command = Command { library: self.matrix_library().cloned(), ..Command::new(Action::Matmul(gemm)) };
        self.state.lock().issue(command, uses)
    }

    /// Finishes all queued work, passes on what it printed, and raises its first fault.
    pub fn wait(&self) -> Result<()> {
        self.state.lock().stream.wait()
    }

    /// Gives queued work a moment to end, and otherwise ends it. Says what that cost.
    pub fn stop(&self) -> Vec<String> {
        self.state.lock().stream.stop()
    }

    /// Replaces the device's context, once its work is done. Memory stays.
    pub fn reset(&self) -> Result<()> {
        let stream = &mut self.state.lock().stream;
        stream.wait()?;
        stream.replace_worker().map(drop)
    }

    /// Changes whenever a kernel may have been cut off.
    pub fn restarts(&self) -> u64 {
        self.state.lock().stream.restarts
    }
}

pub fn target_of(info: &DeviceInfo) -> Target {
    Target { compute_capability: info.compute_capability, driver_version: info.driver_version }
}

impl State {
    fn issue(&mut self, mut command: Command, uses: &[Use]) -> Result<()> {
        if !command.take_on(uses)? {
            return Ok(());
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.add(self.stream.next_id(), &command, uses);
            if !recorder.runs {
                return Ok(());
            }
        }
        self.mirror(&mut command, uses)?;
        self.snapshot(uses)?;
        self.snapshot_variables(&command)?;
        self.stream.run(command, uses)
    }

    fn copy(&mut self, to: Use, from: Use) -> Result<()> {
        if to.span.bytes == 0 {
            return Ok(());
        }
        self.issue(Command::copy(to.span.address, from.span), &[to, from])
    }
}
