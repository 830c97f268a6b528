//! Compiled code that outlives workers: it is loaded when first needed, in whichever variant is needed.

use super::command::Command;
use super::stream::Stream;
use super::{Buffer, Runtime, Use};
use crate::base::Result;
use crate::device::{self, Action, FunctionInfo, Image, Span};
use crate::fail;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// One way to load the same PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub guarded: bool,
    pub max_registers: Option<u32>,
}

impl Variant {
    pub const PLAIN: Self = Self { guarded: false, max_registers: None };
    pub const GUARDED: Self = Self { guarded: true, max_registers: None };
}

/// What has lost its last handle, for the stream to drop from the worker after its next wait.
#[derive(Default)]
pub struct Retired {
    pub modules: Mutex<Vec<u32>>,
    pub graphs: Mutex<Vec<u32>>,
}

pub struct Module {
    id: u32,
    ptx: Arc<str>,
    pub(super) variables: Vec<String>,
    pub(super) prints: bool,
    /// The emulator checks by itself, so one variant serves for all.
    has_variants: bool,
    variants: Mutex<Vec<(Variant, u32)>>,
    functions: Mutex<Vec<(u32, Arc<str>, u32)>>,
    /// Values from the script, to be set again in each new worker.
    assigned: Mutex<BTreeMap<String, Buffer>>,
    retired: Arc<Retired>,
}

/// A kernel in one variant of its module.
#[derive(Clone)]
pub struct Function(Arc<Entry>);

struct Entry {
    id: u32,
    name: Arc<str>,
    module: Arc<Module>,
    variant: (Variant, u32),
}

pub(super) fn new_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Module {
    pub(super) fn new(ptx: Arc<str>, variables: Vec<String>, has_variants: bool, retired: Arc<Retired>) -> Arc<Self> {
        Arc::new(Self {
            id: new_id(),
            prints: device::prints(&ptx),
            ptx,
            variables,
            has_variants,
            variants: Mutex::default(),
            functions: Mutex::default(),
            assigned: Mutex::default(),
            retired,
        })
    }

    fn variant(&self, variant: Variant) -> (Variant, u32) {
        let variant = if self.has_variants { variant } else { Variant::PLAIN };
        let mut variants = self.variants.lock();
        variants
            .iter()
            .copied()
            .find(|known| known.0 == variant)
            .unwrap_or_else(|| *variants.push_mut((variant, new_id())))
    }

    pub fn function(self: &Arc<Self>, entry: &str, variant: Variant) -> Function {
        let variant = self.variant(variant);
        let mut functions = self.functions.lock();
        let known = functions.iter().find(|(owner, name, _)| *owner == variant.1 && **name == *entry).cloned();
        let (_, name, id) = known.unwrap_or_else(|| functions.push_mut((variant.1, entry.into(), new_id())).clone());
        Function(Arc::new(Entry { id, name, module: self.clone(), variant }))
    }

    fn image(&self, Variant { guarded, max_registers }: Variant) -> Image {
        Image { ptx: self.ptx.clone(), guarded, max_registers }
    }

    /// The variables that the script has set, with their values.
    pub fn assigned(&self) -> BTreeMap<String, Buffer> {
        self.assigned.lock().clone()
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

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    pub(super) fn id(&self) -> u32 {
        self.0.id
    }

    pub(super) fn module(&self) -> &Arc<Module> {
        &self.0.module
    }

    pub(super) fn variant(&self) -> Variant {
        self.0.variant.0
    }

    /// Identifies its module if that has variables, of which each variant has its own.
    pub(super) fn variables_owner(&self) -> Option<u32> {
        (!self.0.module.variables.is_empty()).then_some(self.0.module.id)
    }
}

impl Stream {
    fn load(&mut self, module: &Module, (variant, id): (Variant, u32)) -> Result<()> {
        if self.worker.has_module(id) {
            return Ok(());
        }
        self.worker.load(id, module.image(variant))
    }

    pub(super) fn bind(&mut self, function: &Function) -> Result<FunctionInfo> {
        let Entry { id, name, module, variant } = &*function.0;
        if let Some(info) = self.worker.bound(*id) {
            return Ok(info);
        }
        self.load(module, *variant)?;
        self.worker.bind(variant.1, name, *id)
    }

    /// Makes `function` launchable, with the module's variables as the last launch left them.
    pub(super) fn prepare(&mut self, function: &Function) -> Result<()> {
        self.bind(function)?;
        self.activate(&function.0.module, function.0.variant)
    }

    /// Carries the module's variables over to `variant`.
    fn activate(&mut self, module: &Module, variant: (Variant, u32)) -> Result<()> {
        if module.variables.is_empty() || self.active_variants.get(&module.id) == Some(&variant.1) {
            return Ok(());
        }
        self.load(module, variant)?;
        if let Some(&previous) = self.active_variants.get(&module.id) {
            for name in &module.variables {
                let (to, from) = (self.worker.symbol(variant.1, name)?, self.worker.symbol(previous, name)?);
                self.run(Command::copy(to.address, from), &[])?;
            }
        } else {
            for (name, value) in module.assigned() {
                let to = self.worker.symbol(variant.1, &name)?;
                self.run(Command::copy(to.address, value.span()), &[])?;
            }
        }
        self.active_variants.insert(module.id, variant.1);
        Ok(())
    }

    /// Where the variable's current value is.
    pub(super) fn locate(&mut self, module: &Module, name: &str) -> Result<Span> {
        self.retrying(|stream| {
            if !stream.active_variants.contains_key(&module.id) {
                stream.activate(module, module.variant(Variant::GUARDED))?;
            }
            stream.worker.symbol(stream.active_variants[&module.id], name)
        })
    }
}

impl Runtime {
    /// Has the driver compile these modules side by side, with guards and without.
    pub fn preload(&self, modules: &[Arc<Module>]) -> Result<()> {
        let variants =
            modules.iter().flat_map(|module| [Variant::GUARDED, Variant::PLAIN].map(|it| (module, module.variant(it))));
        let images: Vec<_> = variants.map(|(module, (variant, id))| (id, module.image(variant))).collect();
        self.state.lock().stream.retrying(|stream| stream.worker.load_many(images.clone()))
    }

    /// Copies `value`, which nothing may change afterwards, to the start of a module's variable.
    pub fn set_symbol(&self, module: &Module, name: &str, value: Buffer) -> Result<()> {
        let mut state = self.state.lock();
        if state.recorder.as_ref().is_some_and(|recorder| !recorder.runs) {
            fail!(Argument, "a symbol cannot be set inside record: set it before, or between replays");
        }
        value.check_not_lost()?;
        state.mirror_variables(module)?;
        let to = state.stream.locate(module, name)?;
        let recorder = state.recorder.take();
        let issued = state.issue(Command::copy(to.address, value.span()), &[Use::whole(&value, super::Role::Read)]);
        state.recorder = recorder;
        if state.sandbox.is_none() {
            module.assigned.lock().insert(name.into(), value);
        }
        issued
    }

    /// A copy of a module's variable.
    pub fn symbol(&self, module: &Module, name: &str) -> Result<Buffer> {
        let mut state = self.state.lock();
        state.note_read_back()?;
        state.mirror_variables(module)?;
        let from = state.stream.locate(module, name)?;
        let copy = state.allocate(from.bytes)?;
        let action = Action::Copy { to: copy.address(), from: from.address, bytes: from.bytes };
        state.issue(Command::new(action), &[Use::whole(&copy, super::Role::Fresh)])?;
        Ok(copy)
    }
}
