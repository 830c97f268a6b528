//! From a source to a library, without compiling the same one again and again.

use super::Library;
use super::idle::Idle;
use crate::base::Result;
use crate::compile::{Compiler, Options, Program, Source, Unit};
use crate::runtime::Runtime;
use parking_lot::Mutex;
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// Rhai's functions cannot see outer variables, so scripts often load the same kernel on every call.
const REMEMBERED: usize = 128;

pub struct Loader {
    context: Arc<Context>,
    recent: Mutex<VecDeque<Arc<Library>>>,
}

/// What the libraries of one engine share.
pub(super) struct Context {
    pub compiler: Arc<Compiler>,
    /// Counts entries. Each library looks for edits once in each.
    pub entry: AtomicU64,
    defers: AtomicBool,
    /// A library for each compile that was deferred.
    pub deferred: Mutex<Vec<Weak<Library>>>,
    paths: Mutex<BTreeSet<PathBuf>>,
    pub idle: Idle,
}

impl Loader {
    pub fn new(compiler: Arc<Compiler>) -> Self {
        let (entry, defers, deferred, paths, idle, recent) = Default::default();
        Self { context: Arc::new(Context { compiler, entry, defers, deferred, paths, idle }), recent }
    }

    /// `wanted` is the kernel that will be asked for, if that is known.
    pub fn load(
        &self,
        source: Source,
        options: Options,
        wanted: Option<&str>,
        runtime: &Arc<Runtime>,
    ) -> Result<Arc<Library>> {
        let mut recent = self.recent.lock();
        let known = recent.iter().position(|library| library.is_from(&source, &options));
        let library = match known.and_then(|index| recent.remove(index)).filter(|library| library.is_reusable()) {
            Some(library) => library,
            None => {
                let library = Library::new(self.context.clone(), source, options)?;
                wanted.map_or(Ok(()), |wanted| library.foresee(runtime, wanted)).map(|()| library)?
            }
        };
        let built = library.build(runtime, None);
        // One that is still compiling is kept too, for `catch_up`.
        if built.as_ref().is_ok_and(|build| build.program.symbols.is_empty()) || library.has_deferred() {
            recent.truncate(REMEMBERED - 1);
            recent.push_front(library.clone());
        }
        built.map(|_| library)
    }

    /// For an entry's own kernels. It may return before they are optimised, once they are known to compile.
    pub fn define(&self, source: Source, options: Options, runtime: &Arc<Runtime>) -> Result<Arc<Library>> {
        let library = Library::new(self.context.clone(), source, options)?;
        library.draft(runtime).map(|()| library)
    }

    /// Finishes the compiles that were deferred, and loads them on the device, all at once.
    pub fn catch_up(&self, runtime: &Arc<Runtime>) -> Result<()> {
        let libraries = std::mem::take(&mut *self.context.deferred.lock());
        let modules: Vec<_> = libraries.iter().filter_map(Weak::upgrade).flat_map(|it| it.catch_up(runtime)).collect();
        runtime.environment().interrupt.check()?;
        runtime.preload(&modules)
    }

    /// From here on, kernels follow the edits made to their files so far.
    pub fn begin_entry(&self) {
        self.end_pause();
        self.context.entry.fetch_add(1, Relaxed);
    }

    /// Until the next entry, the kernels that were used last are made ready for it.
    pub fn begin_pause(&self, checks_launches: bool) {
        Idle::begin(&self.context, checks_launches);
    }

    pub fn end_pause(&self) {
        self.context.idle.end();
    }

    /// Every file that was read, or was asked for.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.context.paths.lock().iter().cloned().collect()
    }

    /// Runs `work`. If it `defers`, a kernel that is not in the cache fails to load and starts compiling in the background.
    /// Says whether that happened.
    pub fn deferring<T>(&self, defers: bool, work: impl FnOnce() -> T) -> (T, bool) {
        let deferred = self.context.deferred.lock().len();
        self.context.defers.store(defers, Relaxed);
        let _end = scopeguard::guard((), |()| self.context.defers.store(false, Relaxed));
        let result = work();
        (result, self.context.deferred.lock().len() > deferred)
    }
}

impl Context {
    pub fn prepare(&self, source: &Source, options: &Options) -> Result<Unit> {
        if let Source::File(path) = source {
            self.paths.lock().insert(path.clone());
        }
        let unit = self.compiler.prepare(source.clone(), options.clone())?;
        self.paths.lock().extend(unit.paths());
        Ok(unit)
    }

    /// A unit that compiles only as part of the file that includes it is replaced by that.
    pub fn compile(&self, unit: &mut Unit, instances: &[String], runtime: &Runtime) -> Result<Arc<Program>> {
        let alone = self.compiler.compile(unit, instances, runtime.target());
        let whole = match &alone {
            Ok(program) => program.broken.iter().find_map(|(_, error)| self.compiler.with_includer(unit, error)),
            Err(error) => self.compiler.with_includer(unit, error),
        };
        let Some(whole) = whole else { return alone };
        self.paths.lock().extend(whole.paths());
        *unit = whole;
        self.compiler.compile(unit, instances, runtime.target())
    }

    /// Whether the compile is left to the background.
    pub fn defer_if_asked(&self, unit: &Unit, instances: &[String], runtime: &Runtime) -> bool {
        let defers = self.defers.load(Relaxed) && !self.compiler.is_cached(unit, instances, runtime.target());
        if defers {
            self.compiler.prefetch(unit, instances, runtime.target());
        }
        defers
    }
}
