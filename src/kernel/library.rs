//! One source with its options: all its kernels, which share its symbols and follow edits to its files.

use super::Compiled;
use super::idle::MOST_WATCHED;
use super::loader::Context;
use crate::base::text::{listing, near_names};
use crate::base::{Error, ErrorKind, Result};
use crate::compile::{Options, Program, Source, SymbolInfo, Target, Unit, is_mismatch};
use crate::cpp::lexer::tokenize;
use crate::runtime::{Buffer, Module, Runtime};
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

pub struct Library {
    this: Weak<Self>,
    context: Arc<Context>,
    options: Options,
    state: Mutex<State>,
}

struct State {
    source: Source,
    /// Whether `source` has changed since `unit` was read from it.
    is_outdated: bool,
    unit: Unit,
    /// The entry in which `unit` was last compared with its files.
    entry: u64,
    builds: Vec<Arc<Build>>,
    /// Names the plain kernels while their first build is still compiling for this device.
    draft: Option<(Arc<Runtime>, Arc<Program>)>,
    /// The instances that do not compile, so that a launch which falls back on another stays quick.
    refused: Vec<(String, Target, Error)>,
    warned: Vec<Error>,
    /// The builds that are compiling in the background, each by the instance that it is for.
    deferred: Vec<Option<String>>,
    /// The symbols that the script has set, by their names in the PTX. Every new build gets them.
    assigned: BTreeMap<String, Vec<u8>>,
}

/// The plain kernels and some template instances, compiled for one device.
pub(super) struct Build {
    runtime: Arc<Runtime>,
    instances: Vec<String>,
    module: Arc<Module>,
    pub program: Arc<Program>,
    pub kernels: Vec<Arc<Compiled>>,
}

/// A device, and the template instances to compile for it.
type Wanted = (Arc<Runtime>, Vec<String>);

/// Whether `wanted` is `name`, with or without its namespaces.
pub(super) fn answers_to(name: &str, wanted: &str) -> bool {
    name.strip_suffix(wanted.trim_start_matches("::")).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

impl Library {
    pub(super) fn new(context: Arc<Context>, source: Source, options: Options) -> Result<Arc<Self>> {
        let (unit, entry) = (context.prepare(&source, &options)?, context.entry.load(Relaxed));
        let (is_outdated, builds, draft, refused, warned, deferred, assigned) = Default::default();
        let state = State { source, is_outdated, unit, entry, builds, draft, refused, warned, deferred, assigned };
        let library = Arc::new_cyclic(|this| Self { this: this.clone(), context, options, state: Mutex::new(state) });
        library.context.idle.watch(&library.this);
        Ok(library)
    }

    pub(super) fn is_from(&self, source: &Source, options: &Options) -> bool {
        self.options == *options && self.state.lock().source == *source
    }

    /// Has the kernels compiled from `source` at their next use, if its code differs. Returns whether it does.
    pub fn follow(&self, source: Source) -> bool {
        let mut state = self.state.lock();
        let code = |source: &Source| source.excerpts().flat_map(|it| tokenize(&it.code)).collect::<Vec<_>>();
        let differs = state.source != source
            && !code(&state.source).iter().map(|it| &**it).eq(code(&source).iter().map(|it| &**it));
        if differs {
            (state.source, state.is_outdated) = (source, true);
            self.context.idle.watch(&self.this);
        }
        differs
    }

    /// Whether loading it anew would give just the same. Symbols are state, so each load gets its own.
    pub(super) fn is_reusable(&self) -> bool {
        let state = self.state.lock();
        state.builds.iter().all(|build| build.program.symbols.is_empty()) && !state.unit.is_stale()
    }

    fn current(&self) -> Result<MutexGuard<'_, State>> {
        let (mut state, entry) = (self.state.lock(), self.context.entry.load(Relaxed));
        if state.is_outdated || (state.entry != entry && state.unit.is_stale()) {
            state.unit = self.context.prepare(&state.source, &self.options)?;
            (state.is_outdated, state.draft) = (false, None);
            state.builds.clear();
            state.refused.clear();
            state.warned.clear();
        }
        if std::mem::replace(&mut state.entry, entry) != entry {
            self.context.idle.watch(&self.this);
        }
        Ok(state)
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.state.lock().unit.paths()
    }

    /// What its next use will find in its files, and the device and instances of each of its latest builds.
    pub(super) fn forecast(&self) -> Result<(Unit, Vec<Wanted>)> {
        let state = self.state.lock();
        let built = state.builds.iter().rev().map(|build| (build.runtime.clone(), build.instances.clone()));
        let drafted = state.draft.iter().map(|(runtime, _)| (runtime.clone(), vec![]));
        let wanted = built.chain(drafted).take(MOST_WATCHED).collect();
        let is_current = !state.is_outdated && !state.unit.is_stale();
        Ok((if is_current { state.unit.clone() } else { self.context.prepare(&state.source, &self.options)? }, wanted))
    }

    pub(super) fn module_of(&self, runtime: &Arc<Runtime>, program: &Arc<Program>) -> Option<Arc<Module>> {
        let is_it = |build: &&Arc<Build>| Arc::ptr_eq(&build.runtime, runtime) && Arc::ptr_eq(&build.program, program);
        self.state.lock().builds.iter().find(is_it).map(|build| build.module.clone())
    }

    /// Starts the first build, and waits for all of it only if it has something to report.
    pub(super) fn draft(&self, runtime: &Arc<Runtime>) -> Result<()> {
        match self.context.compiler.draft(&self.unit()?, runtime.target()) {
            Some(draft) => self.state.lock().draft = Some((runtime.clone(), Arc::new(draft))),
            None => drop(self.build(runtime, None)?),
        }
        Ok(())
    }

    /// Has the signatures of the plain kernels, and those that are broken. Its code may be a draft's.
    pub(super) fn declarations(&self, runtime: &Arc<Runtime>) -> Result<Arc<Program>> {
        let draft = self.current()?.draft.clone();
        draft.map_or_else(|| self.program(runtime), |(_, draft)| Ok(draft))
    }

    pub(super) fn unit(&self) -> Result<Unit> {
        Ok(self.current()?.unit.clone())
    }

    /// A build for this device, which has `instance` if one is named.
    pub(super) fn build(&self, runtime: &Arc<Runtime>, instance: Option<&str>) -> Result<Arc<Build>> {
        let mut state = self.current()?;
        let mut for_device = state.builds.iter().filter(|build| Arc::ptr_eq(&build.runtime, runtime));
        let has_instance =
            |build: &&Arc<Build>| instance.is_none_or(|name| build.instances.iter().any(|it| it == name));
        if let Some(build) = for_device.clone().find(has_instance) {
            return Ok(build.clone());
        }
        let mut refusals = state.refused.iter();
        if let Some((.., why)) =
            refusals.find(|(name, target, _)| instance == Some(name) && *target == runtime.target())
        {
            return Err(why.clone());
        }
        // Kernels share symbols only within one module, so a build with any makes way for one with more instances.
        let outgrown = for_device.find(|build| !build.program.symbols.is_empty()).cloned();
        let earlier = outgrown.iter().flat_map(|build| build.instances.iter().cloned());
        let build = self.compile(&mut state, runtime, earlier.chain(instance.map(String::from)).collect());
        if let (Some(name), Err(why)) = (instance, &build)
            && (!why.snippets.is_empty() || is_mismatch(why))
        {
            state.refused.push((name.into(), runtime.target(), why.clone()));
        }
        let build = Arc::new(build?);
        for symbol in &build.program.symbols {
            let name = &symbol.ptx_name;
            let holder = outgrown.as_ref().filter(|old| old.program.symbols.iter().any(|it| it.ptx_name == *name));
            match (holder, state.assigned.get(name).filter(|value| value.len() as u64 == symbol.bytes)) {
                (Some(old), _) => runtime.set_symbol(&build.module, name, runtime.symbol(&old.module, name)?)?,
                (None, Some(value)) => build.assign(name, value)?,
                (None, None) => {}
            }
        }
        state.builds.retain(|kept| outgrown.as_ref().is_none_or(|old| !Arc::ptr_eq(old, kept)));
        state.builds.push(build.clone());
        Ok(build)
    }

    fn compile(&self, state: &mut State, runtime: &Arc<Runtime>, instances: Vec<String>) -> Result<Build> {
        if self.context.defer_if_asked(&state.unit, &instances, runtime) {
            state.deferred.push(instances.last().cloned());
            self.context.deferred.lock().push(self.this.clone());
            crate::fail!(Compile, "the kernel is still compiling");
        }
        let program = self.context.compile(&mut state.unit, &instances, runtime)?;
        for warning in &program.warnings {
            if !state.warned.contains(warning) {
                runtime.environment().console.warn(state.warned.push_mut(warning.clone()));
            }
        }
        let module = self.context.idle.module_for(runtime, &program);
        state.draft = None;
        let kernels = program.kernels.iter().map(|signature| Compiled::new(runtime, &program, &module, signature));
        let kernels = kernels.map(Arc::new).collect();
        Ok(Build { runtime: runtime.clone(), instances, module, program, kernels })
    }

    pub(super) fn has_deferred(&self) -> bool {
        !self.state.lock().deferred.is_empty()
    }

    /// The modules of the deferred builds. One that fails does so again when it is asked for.
    pub(super) fn catch_up(&self, runtime: &Arc<Runtime>) -> Vec<Arc<Module>> {
        let deferred = std::mem::take(&mut self.state.lock().deferred);
        let builds = deferred.iter().filter_map(|instance| self.build(runtime, instance.as_deref()).ok());
        builds.map(|build| build.module.clone()).collect()
    }

    /// Its plain kernels as they were compiled for this device.
    pub fn program(&self, runtime: &Arc<Runtime>) -> Result<Arc<Program>> {
        Ok(self.build(runtime, None)?.program.clone())
    }

    pub fn symbol_info(&self, runtime: &Arc<Runtime>, name: &str) -> Result<SymbolInfo> {
        let build = self.build(runtime, None)?;
        let symbols = &build.program.symbols;
        let exact = symbols.iter().find(|symbol| symbol.name == name);
        exact.or_else(|| symbols.iter().find(|symbol| answers_to(&symbol.name, name))).cloned().ok_or_else(|| {
            let names: Vec<&str> = symbols.iter().map(|symbol| symbol.name.as_str()).collect();
            not_among("__device__ or __constant__ variable", name, &names)
        })
    }

    /// A copy of the symbol's value.
    pub fn symbol(&self, runtime: &Arc<Runtime>, symbol: &SymbolInfo) -> Result<Buffer> {
        runtime.symbol(&self.build(runtime, None)?.module, &symbol.ptx_name)
    }

    /// Its bytes, for setting a part of it.
    pub fn peek_symbol(&self, runtime: &Arc<Runtime>, symbol: &SymbolInfo) -> Result<Vec<u8>> {
        runtime.peek_symbol(&self.build(runtime, None)?.module, &symbol.ptx_name)
    }

    pub fn set_symbol(&self, runtime: &Arc<Runtime>, symbol: &SymbolInfo, value: Vec<u8>) -> Result<()> {
        self.build(runtime, None)?.assign(&symbol.ptx_name, &value)?;
        self.state.lock().assigned.insert(symbol.ptx_name.clone(), value);
        Ok(())
    }
}

impl Build {
    fn assign(&self, ptx_name: &str, value: &[u8]) -> Result<()> {
        self.runtime.set_symbol(&self.module, ptx_name, self.runtime.constant(value)?)
    }
}

pub(super) fn not_among(what: &str, wanted: &str, names: &[&str]) -> Error {
    let near = near_names(wanted, names.iter().copied());
    Error::new(ErrorKind::Argument, format!("the source has no {what} named {wanted}"))
        .notes(near.first().map(|near| format!("did you mean {near}?")))
        .notes((!names.is_empty()).then(|| format!("it has {}", listing(names))))
}
