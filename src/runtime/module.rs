//! Compiled code that outlives workers: it is loaded when first needed, in whichever variant is needed.

use super::buffer::Buffer;
use crate::base::{Error, ErrorKind, Result, Space, index_in};
use crate::compile::{DebugBuild, variable_name};
use crate::device::Image;
use crate::ptx::unoptimised::Unoptimised;
use crate::ptx::{self, Effects, Facts, guard::Kept};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// One way to load the same PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub guarded: bool,
    /// From [`Module::keeping`], where it has only some of the guards.
    pub kept: Option<usize>,
    pub max_registers: Option<u32>,
}

impl Variant {
    pub const PLAIN: Self = Self { guarded: false, kept: None, max_registers: None };
    pub const GUARDED: Self = Self { guarded: true, kept: None, max_registers: None };
}

/// What has lost its last handle, to be dropped from the worker after the next wait.
#[derive(Default)]
pub struct Retired {
    pub modules: Mutex<Vec<u32>>,
    pub graphs: Mutex<Vec<u32>>,
}

pub struct Module {
    id: u32,
    ptx: Arc<str>,
    /// `None` for PTX that our parser does not know, which a GPU may still run unchecked.
    parsed: Option<ptx::Module>,
    facts: Facts,
    unoptimised: OnceLock<Arc<Unoptimised>>,
    pub(super) variables: Vec<Variable>,
    /// The emulator checks by itself, so one variant serves for all.
    has_variants: bool,
    variants: Mutex<Vec<(Variant, u32)>>,
    kept: Mutex<Vec<Kept>>,
    loaded: Mutex<Vec<Variant>>,
    functions: Mutex<Vec<(u32, Arc<str>, u32)>>,
    /// The variables' values for each new worker: what the script set, or a copy of what kernels wrote.
    saved: Mutex<BTreeMap<String, Buffer>>,
    retired: Arc<Retired>,
}

/// A `__device__` or `__constant__` variable.
#[derive(Clone)]
pub(super) struct Variable {
    /// As in the PTX.
    pub name: Arc<str>,
    pub bytes: u64,
}

/// A kernel in one variant of its module.
#[derive(Clone)]
pub struct Function(Arc<Bound>);

struct Bound {
    id: u32,
    name: Arc<str>,
    module: Arc<Module>,
    variant: (Variant, u32),
    /// The variables that it may use, each with whether it may write it.
    variables: Vec<(Variable, bool)>,
}

pub(super) fn new_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Variable {
    pub fn source_name(&self) -> String {
        variable_name(&self.name)
    }
}

impl Module {
    pub(super) fn new(
        ptx: Arc<str>,
        is_users: impl Fn(&str) -> bool,
        has_variants: bool,
        retired: Arc<Retired>,
    ) -> Arc<Self> {
        let parsed = ptx::parse(&ptx).ok();
        let declared = parsed
            .iter()
            .flat_map(|module| &module.variables)
            .filter(|it| it.space != Space::Shared && is_users(&it.name));
        Arc::new(Self {
            id: new_id(),
            facts: parsed.as_ref().map_or_else(Facts::unknown, Facts::of),
            variables: declared
                .map(|it| Variable { name: it.name.as_str().into(), bytes: it.bytes.unwrap_or(0) })
                .collect(),
            ptx,
            parsed,
            unoptimised: OnceLock::new(),
            has_variants,
            variants: Mutex::default(),
            kept: Mutex::default(),
            loaded: Mutex::default(),
            functions: Mutex::default(),
            saved: Mutex::default(),
            retired,
        })
    }

    /// Gives it the `-G` build of its source, for emulators to check. It is not loaded yet.
    pub fn with_debug_build(self: Arc<Self>, build: Option<&DebugBuild>) -> Arc<Self> {
        build.inspect(|build| _ = self.unoptimised.set(build.code.clone()));
        self
    }

    pub fn unoptimised(&self) -> Option<Arc<Unoptimised>> {
        self.unoptimised.get().cloned()
    }

    pub fn parsed(&self) -> Option<&ptx::Module> {
        self.parsed.as_ref()
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn has_variables(&self) -> bool {
        !self.variables.is_empty()
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub fn has_variants(&self) -> bool {
        self.has_variants
    }

    /// The variant with only these guards.
    pub fn keeping(&self, guards: Kept) -> Variant {
        Variant { kept: Some(index_in(&mut self.kept.lock(), guards)), ..Variant::GUARDED }
    }

    /// Whether a device has been given this variant.
    pub fn was_loaded(&self, variant: Variant) -> bool {
        self.loaded.lock().contains(&variant)
    }

    pub fn was_ever_loaded(&self) -> bool {
        !self.loaded.lock().is_empty()
    }

    /// The variant that serves for this one, with the id that it is loaded under.
    pub(super) fn variant(&self, variant: Variant) -> (Variant, u32) {
        let variant = if self.has_variants { variant } else { Variant::PLAIN };
        let mut variants = self.variants.lock();
        let known = variants.iter().copied().find(|known| known.0 == variant);
        known.unwrap_or_else(|| *variants.push_mut((variant, new_id())))
    }

    pub fn function(self: &Arc<Self>, entry: &str, variant: Variant) -> Function {
        let variant = self.variant(variant);
        let mut functions = self.functions.lock();
        let known = functions.iter().find(|(owner, name, _)| *owner == variant.1 && **name == *entry).cloned();
        let (_, name, id) = known.unwrap_or_else(|| functions.push_mut((variant.1, entry.into(), new_id())).clone());
        Function(Arc::new(Bound { id, name, module: self.clone(), variant, variables: self.variables_of(entry) }))
    }

    fn variables_of(&self, entry: &str) -> Vec<(Variable, bool)> {
        let parsed = self.parsed.as_ref().filter(|_| !self.variables.is_empty());
        let Some(effects) = parsed.and_then(|parsed| Some(Effects::of(parsed, parsed.kernel(entry)?))) else {
            return vec![];
        };
        let used = |variable: &Variable| Some((variable.clone(), effects.variables.get(&*variable.name)?.write));
        self.variables.iter().filter_map(used).collect()
    }

    pub(super) fn image(&self, variant @ Variant { guarded, kept, max_registers }: Variant) -> Image {
        index_in(&mut self.loaded.lock(), variant);
        let kept = kept.map(|index| self.kept.lock()[index].clone());
        Image { ptx: self.ptx.clone(), facts: self.facts.clone(), guarded, kept, max_registers, unoptimised: None }
    }

    pub(super) fn variable(&self, name: &str) -> Result<&Variable> {
        let missing = || Error::new(ErrorKind::Argument, format!("the module has no variable named {name}"));
        self.variables.iter().find(|variable| *variable.name == *name).ok_or_else(missing)
    }

    pub(super) fn save(&self, name: &str, value: Buffer) {
        self.saved.lock().insert(name.into(), value);
    }

    /// Whether the script or a kernel has given a variable a value.
    pub fn is_set(&self, name: &str) -> bool {
        self.saved.lock().contains_key(name)
    }

    pub(super) fn saved_values(&self) -> BTreeMap<String, Buffer> {
        self.saved.lock().clone()
    }

    /// Why a variable has no value, if it has none.
    pub(super) fn loss_of(&self, name: &str) -> Option<Arc<str>> {
        self.saved.lock().get(name)?.loss()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.retired.modules.lock().extend(self.variants.get_mut().iter().map(|(_, id)| *id));
    }
}

impl Function {
    pub fn in_variant(&self, variant: Variant) -> Self {
        self.0.module.function(&self.0.name, variant)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.0.module
    }

    pub(super) fn id(&self) -> u32 {
        self.0.id
    }

    /// Its variant, and the id that its module is loaded under.
    pub(super) fn loaded_as(&self) -> (Variant, u32) {
        self.0.variant
    }

    pub(super) fn written_variables(&self) -> impl Iterator<Item = &Variable> {
        self.0.variables.iter().filter(|(_, is_written)| *is_written).map(|(variable, _)| variable)
    }

    /// Refuses to run on a variable that a restart has lost.
    pub(super) fn check_variables(&self) -> Result<()> {
        let lost = self.0.variables.iter().find_map(|(it, _)| Some((it, self.0.module.loss_of(&it.name)?)));
        let Some((name, reason)) = lost.map(|(variable, reason)| (variable.source_name(), reason)) else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Lost, format!("the variable {name} has no value: {reason}"))
            .note(format!("give it one with set_symbol(\"{name}\", …), or load the kernel again")))
    }

    /// Identifies its module if that has variables, of which each variant has its own.
    pub(super) fn variables_owner(&self) -> Option<u32> {
        (!self.0.module.variables.is_empty()).then_some(self.0.module.id)
    }
}
