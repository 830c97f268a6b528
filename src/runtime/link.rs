//! The connection to a device: its worker, the code that is loaded there, and the host memory that both can reach.

use super::buffer::{Buffer, WeakBuffer};
use super::module::{Function, Module, Retired, Variant};
use super::work::Work;
use crate::base::{Error, ErrorKind, Result};
use crate::device::{Board, FunctionInfo, HostMemory, Image, Span};
use crate::worker::Proxy;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

/// Large transfers alternate between two halves of pinned memory of this size.
pub const STAGING_HALF: u64 = 16 << 20;

pub(super) struct Link {
    pub worker: Proxy,
    pub restarts: u64,
    /// Whether this worker has loaded a kernel that may call `malloc`.
    pub has_heap_users: bool,
    retired: Arc<Retired>,
    /// By module: the variant that holds its variables' values in this worker.
    active_variants: FxHashMap<u32, u32>,
    /// The buffers that a restart would lose, on a device that cannot export its memory.
    perishable: Vec<WeakBuffer>,
    staging: Option<Arc<HostMemory>>,
    /// For each half of the staging memory, the last step that uses it.
    pub staging_users: [u64; 2],
    last_ticket: u32,
}

impl Link {
    pub fn new(worker: Proxy, retired: Arc<Retired>) -> Self {
        let (active_variants, perishable, staging, staging_users, has_heap_users) = Default::default();
        Self {
            worker,
            restarts: 0,
            retired,
            active_variants,
            perishable,
            staging,
            staging_users,
            has_heap_users,
            last_ticket: 0,
        }
    }

    pub fn board(&self) -> &Board {
        self.worker.board()
    }

    /// Every step up to this id has finished.
    pub fn finished(&self) -> u64 {
        self.board().finished.load(Acquire)
    }

    pub fn has_fault(&self) -> bool {
        self.board().faulted.load(Acquire) != 0
    }

    /// A number for the mailbox that differs from the last one, and from 0.
    pub fn next_ticket(&mut self) -> u32 {
        self.last_ticket = self.last_ticket.checked_add(1).unwrap_or(1);
        self.last_ticket
    }

    pub fn staging(&mut self) -> Result<Arc<HostMemory>> {
        if let Some(staging) = &self.staging {
            return Ok(staging.clone());
        }
        let memory = HostMemory::create(2 * STAGING_HALF)
            .map_err(|cause| Error::new(ErrorKind::OutOfMemory, format!("no host memory for a transfer: {cause}")))?;
        Ok(self.staging.insert(Arc::new(memory)).clone())
    }

    /// Notes a new buffer, in case a restart would lose it.
    pub fn track(&mut self, buffer: &Buffer) {
        if !self.worker.keeps_memory() {
            if self.perishable.len() == self.perishable.capacity() {
                self.perishable.retain(|buffer| buffer.upgrade().is_some());
            }
            self.perishable.push(buffer.downgrade());
        }
    }

    /// Replaces the worker, whose first step will follow `last_id`. Returns the id of the last step that had finished,
    /// the buffers that perished, and whether the new worker started.
    pub fn restart(&mut self, last_id: u64) -> (u64, Vec<WeakBuffer>, Result<()>) {
        let restarted = self.worker.restart();
        let finished = self.finished();
        self.board().reset(last_id);
        self.restarts += 1;
        self.has_heap_users = false;
        self.active_variants.clear();
        (finished, std::mem::take(&mut self.perishable), restarted)
    }

    fn load(&mut self, module: &Module, (variant, id): (Variant, u32)) -> Result<()> {
        if self.worker.has_module(id) {
            return Ok(());
        }
        let unoptimised = module.unoptimised().filter(|_| self.worker.is_emulator());
        self.worker.load(id, Image { unoptimised, ..module.image(variant) })
    }

    pub fn bind(&mut self, function: &Function) -> Result<FunctionInfo> {
        if let Some(info) = self.worker.bound(function.id()) {
            return Ok(info);
        }
        self.load(function.module(), function.loaded_as())?;
        self.has_heap_users |= function.module().facts().uses_heap;
        self.worker.bind(function.loaded_as().1, function.name(), function.id())
    }

    /// Makes `variant` the one that holds the module's variables, and returns the copies that bring their values there.
    pub fn activate(&mut self, module: &Module, variant: (Variant, u32)) -> Result<Vec<Work>> {
        if module.variables.is_empty() || self.active_variants.get(&module.id()) == Some(&variant.1) {
            return Ok(vec![]);
        }
        self.load(module, variant)?;
        let mut copies = vec![];
        if let Some(&previous) = self.active_variants.get(&module.id()) {
            for name in module.variables.iter().map(|variable| &variable.name) {
                let (to, from) = (self.worker.symbol(variant.1, name)?, self.worker.symbol(previous, name)?);
                copies.push(Work::copy(to.address, from, &[]));
            }
        } else {
            for (name, value) in module.saved_values().into_iter().filter(|(_, value)| value.loss().is_none()) {
                copies.push(Work::copy(self.worker.symbol(variant.1, &name)?.address, value.span(), &[]));
            }
        }
        self.active_variants.insert(module.id(), variant.1);
        Ok(copies)
    }

    /// Where a variable's current value is, if the module has been activated in this worker.
    pub fn variable(&mut self, module: &Module, name: &str) -> Option<Result<Span>> {
        Some(self.worker.symbol(*self.active_variants.get(&module.id())?, name))
    }

    /// Unloads what has lost its last handle. No step is queued.
    pub fn drop_retired(&mut self) -> Result<()> {
        let graphs = std::mem::take(&mut *self.retired.graphs.lock());
        graphs.into_iter().try_for_each(|graph| self.worker.drop_graph(graph))?;
        let modules = std::mem::take(&mut *self.retired.modules.lock());
        modules.into_iter().try_for_each(|module| {
            self.active_variants.retain(|_, active| *active != module);
            self.worker.unload(module)
        })
    }
}
