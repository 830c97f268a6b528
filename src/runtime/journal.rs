//! The second stage: it copies what a command is about to overwrite, so that an experiment can start again and again
//! from the same arrays and module variables.

use super::buffer::{Buffer, Condition, next_serial};
use super::command::{Command, Operation, Stage};
use super::module::Module;
use super::queue::Queue;
use super::sandbox::Sandbox;
use super::work::{Effect, Use, Work};
use crate::base::Result;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

pub(super) struct Journals {
    /// The innermost is last.
    open: Vec<Snapshots>,
    pub next: Sandbox,
}

#[derive(Default)]
struct Snapshots {
    first_new_serial: u64,
    by_serial: BTreeMap<u64, Snapshot>,
    /// A copy of each of a module's variables, from before its first launch.
    modules: Vec<(Weak<Module>, Vec<Buffer>)>,
}

#[derive(Clone)]
struct Snapshot {
    original: Buffer,
    copy: Buffer,
    condition: Condition,
}

impl Snapshots {
    fn take_buffer(&mut self, buffer: &Buffer, next: &mut Sandbox) -> Result<()> {
        if buffer.serial() < self.first_new_serial && !self.by_serial.contains_key(&buffer.serial()) {
            let copy = next.allocate(buffer.bytes())?;
            next.copy(Use::whole(&copy, Effect::Fresh), Use::whole(buffer, Effect::Read))?;
            let snapshot = Snapshot { original: buffer.clone(), copy, condition: buffer.condition().clone() };
            self.by_serial.insert(buffer.serial(), snapshot);
        }
        Ok(())
    }

    fn take_variables(&mut self, module: &Arc<Module>, next: &mut Sandbox) -> Result<()> {
        let key = Arc::downgrade(module);
        if !self.modules.iter().any(|(known, _)| known.ptr_eq(&key)) {
            let copies = module.variables.iter().map(|variable| {
                let copy = next.allocate(variable.bytes)?;
                next.issue(Operation::GetVariable(module, &variable.name), &[Use::whole(&copy, Effect::Fresh)])?;
                Ok(copy)
            });
            self.modules.push((key, copies.collect::<Result<_>>()?));
        }
        Ok(())
    }

    /// Each variable's module and name, with its copy.
    fn variables(&self) -> Vec<(Arc<Module>, Arc<str>, Buffer)> {
        let live = self.modules.iter().filter_map(|(module, copies)| Some((module.upgrade()?, copies)));
        let of_module = |(module, copies): (Arc<Module>, &Vec<Buffer>)| {
            let named = module.variables.iter().zip(copies);
            named.map(|(variable, copy)| (module.clone(), variable.name.clone(), copy.clone())).collect::<Vec<_>>()
        };
        live.flat_map(of_module).collect()
    }
}

impl Journals {
    pub fn new(next: Sandbox) -> Self {
        Self { open: vec![], next }
    }

    /// Opens a journal, and returns its depth.
    pub fn begin(&mut self) -> usize {
        self.open.push(Snapshots { first_new_serial: next_serial(), ..Snapshots::default() });
        self.open.len() - 1
    }

    pub fn end(&mut self, depth: usize) {
        self.open.truncate(depth);
    }

    pub fn has_changes(&self, depth: usize) -> bool {
        !self.open[depth].by_serial.is_empty()
    }

    /// Puts back all that was written since the journal began.
    pub fn restore(&mut self, depth: usize) -> Result<()> {
        let snapshots: Vec<Snapshot> = self.open[depth].by_serial.values().cloned().collect();
        for Snapshot { original, copy, condition } in snapshots {
            self.copy(Use::whole(&original, Effect::Fresh), Use::whole(&copy, Effect::Read))?;
            if copy.loss().is_none() {
                *original.condition() = condition;
            }
        }
        self.open[depth].variables().iter().try_for_each(|(module, name, copy)| {
            self.next.issue(Operation::SetVariable(module, name), &[Use::whole(copy, Effect::Read)])
        })
    }

    /// The same as bare steps, for a trial to run before each sample. They hold until a module changes its variant.
    pub fn restoring_steps(&mut self, depth: usize) -> Result<Vec<Work>> {
        let snapshots = &self.open[depth];
        let mut steps: Vec<Work> =
            snapshots.by_serial.values().map(|it| Work::copy(it.original.address(), it.copy.span(), &[])).collect();
        for (module, name, copy) in snapshots.variables().iter().filter(|(.., copy)| copy.loss().is_none()) {
            steps.push(Work::copy(self.next.queue().locate(module, name)?.address, copy.span(), &[]));
        }
        Ok(steps)
    }
}

impl Stage for Journals {
    fn accept(&mut self, command: Command) -> Result<()> {
        // A sandbox works on copies anyway.
        let open = if self.next.is_active() { &mut [] } else { &mut self.open[..] };
        for snapshots in open {
            for usage in command.uses.iter().filter(|usage| usage.effect != Effect::Read && usage.span.bytes > 0) {
                snapshots.take_buffer(&usage.buffer, &mut self.next)?;
            }
            if matches!(command.operation, Operation::Step(_) | Operation::Replay(..)) {
                command.modules().try_for_each(|module| snapshots.take_variables(module, &mut self.next))?;
            }
        }
        self.next.accept(command)
    }

    fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        self.next.allocate(bytes)
    }

    fn queue(&mut self) -> &mut Queue {
        self.next.queue()
    }
}
