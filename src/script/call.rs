//! What a script function knows about the call that it serves.

use super::catalog::Catalog;
use super::{Image, ScriptResult, Workspace, error};
use crate::base::{Error, ErrorKind, Result, ScriptLine};
use parking_lot::Mutex;
use rhai::{Dynamic, EvalAltResult, FnPtr, FuncArgs, NativeCallContext};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

type ImageViewer = Box<dyn Fn(Image, &str) + Send + Sync>;

/// Finds pieces of scripts' text, for a hint that can be pasted.
pub trait Quoter: Send + Sync {
    /// The launch on this line.
    fn launch(&self, line: &ScriptLine) -> Option<String>;

    /// The first argument of the call whose name starts at this column.
    fn first_argument(&self, line: &ScriptLine, column: usize) -> Option<String>;
}

/// What the functions of one package share.
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub catalog: Catalog,
    /// Where `print` sends a picture and its text, if the front end can show pictures.
    pub image_viewer: OnceLock<ImageViewer>,
    /// Set by a front end that keeps the scripts' texts.
    pub quoter: OnceLock<Box<dyn Quoter>>,
    deferred: Mutex<Option<Error>>,
    has_deferred: AtomicBool,
    /// Kept so that naming a launch's script does not allocate.
    last_source: Mutex<Arc<str>>,
}

impl Context {
    pub fn new(workspace: Arc<Workspace>, catalog: Catalog) -> Self {
        Self {
            workspace,
            catalog,
            image_viewer: OnceLock::new(),
            quoter: OnceLock::new(),
            deferred: Mutex::default(),
            has_deferred: AtomicBool::new(false),
            last_source: Mutex::default(),
        }
    }

    /// Keeps an error that plain Rhai would swallow, as it does within `${…}`, for the next function to raise.
    pub fn defer(&self, error: Error) {
        self.deferred.lock().get_or_insert(error);
        self.has_deferred.store(true, Relaxed);
    }

    pub fn raise_deferred(&self) -> Result<()> {
        if !self.has_deferred.load(Relaxed) {
            return Ok(());
        }
        self.has_deferred.store(false, Relaxed);
        self.deferred.lock().take().map_or(Ok(()), Err)
    }

    /// Ends a script or an entry: computes what is pending, waits, and raises what went wrong.
    pub fn finish(&self) -> Result<()> {
        self.raise_deferred()?;
        self.workspace.finish()
    }

    fn intern(&self, source: &str) -> Arc<str> {
        let mut last = self.last_source.lock();
        if **last != *source {
            *last = source.into();
        }
        last.clone()
    }
}

/// The first parameter of every script function.
pub struct Call<'a> {
    pub workspace: &'a Arc<Workspace>,
    pub context: &'a Context,
    pub rhai: NativeCallContext<'a>,
    name: &'static str,
}

impl<'a> Call<'a> {
    pub(super) fn new(context: &'a Context, name: &'static str, rhai: NativeCallContext<'a>) -> Self {
        Self { workspace: &context.workspace, context, rhai, name }
    }

    /// Which of the function's names was called.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn line(&self) -> ScriptLine {
        ScriptLine {
            source: self.rhai.call_source().map(|source| self.context.intern(source)),
            line: self.rhai.call_position().line().unwrap_or(0) as u32,
        }
    }

    /// The calling script's folder, which its kernels' paths start from. It is empty at the prompt.
    pub fn folder(&self) -> PathBuf {
        folder_of(self.rhai.call_source())
    }

    /// Calls a script's closure.
    pub fn invoke(&self, closure: &FnPtr, arguments: impl FuncArgs) -> ScriptResult<Dynamic> {
        closure.call_within_context(&self.rhai, arguments)
    }

    /// The same for a closure that may leave out its second parameter, as those of `map` may.
    pub fn invoke_flexibly(&self, closure: &FnPtr, mut first: Dynamic, second: Dynamic) -> ScriptResult<Dynamic> {
        let result = closure.call_raw_with_extra_args(self.name, &self.rhai, Some(&mut first), [], [second], Some(0));
        // Rhai wraps each error as this call's own, which would let a `catch` hold up an interrupt.
        result.map_err(|failure| match *failure {
            EvalAltResult::ErrorInFunctionCall(name, _, inner, _) if name == self.name => inner,
            other => other.into(),
        })
    }

    /// The call as a message names it: `spread at grade.rhai:7`.
    pub fn spelt(&self) -> String {
        format!("{} at {}", self.name, self.line())
    }

    /// Runs `work` under a time limit. No `catch` inside it sees that limit's error, and any outside it does.
    pub fn within<T>(&self, allowed: Duration, work: impl FnOnce() -> ScriptResult<T>) -> ScriptResult<T> {
        self.until(self.workspace.environment().interrupt.limit(allowed), work)
    }

    /// The same with limits that are in force already.
    pub fn until<T>(&self, deadlines: impl Sized, work: impl FnOnce() -> ScriptResult<T>) -> ScriptResult<T> {
        let interrupt = &self.workspace.environment().interrupt;
        let result = work();
        drop(deadlines);
        result.map_err(|stopped| match error::stop_reason(&stopped) {
            Some(reason) if reason.kind == ErrorKind::Timeout && interrupt.check().is_ok() => {
                error::catchable(&reason.notes(self.workspace.recover()))
            }
            _ => stopped,
        })
    }
}

pub fn folder_of(source: Option<&str>) -> PathBuf {
    source.and_then(|source| Path::new(source).parent()).map(Path::to_owned).unwrap_or_default()
}

/// A path from `glob` or from the command line starts from the working directory, so that is tried second.
pub fn beside_or_here(script_folder: &Path, path: &Path) -> PathBuf {
    let beside = script_folder.join(path);
    if !beside.exists() && path.exists() { path.into() } else { beside }
}
