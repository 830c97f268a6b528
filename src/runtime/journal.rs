//! Undoing writes, so that an experiment can start again and again from the same arrays and module variables.

use super::buffer::{Condition, next_serial};
use super::command::Command;
use super::stream::Stream;
use super::{Buffer, Module, Role, Runtime, State, Use};
use crate::base::Result;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

/// While it lives, each buffer that is older than it is copied before its first write.
pub struct Journal<'a> {
    runtime: &'a Runtime,
    pub(super) depth: usize,
}

#[derive(Default)]
pub struct Snapshots {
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
    pub(super) fn restorations(&self, stream: &mut Stream) -> Result<Vec<Command>> {
        let buffers = self.by_serial.values().map(|it| Command::copy(it.original.address(), it.copy.span()));
        Ok(buffers.chain(self.variable_restorations(stream)?).collect())
    }

    fn variable_restorations(&self, stream: &mut Stream) -> Result<Vec<Command>> {
        let mut commands = vec![];
        for (module, copies) in self.modules.iter().filter_map(|(module, copies)| Some((module.upgrade()?, copies))) {
            for (name, copy) in module.variables.iter().zip(copies).filter(|(_, copy)| copy.loss().is_none()) {
                commands.push(Command::copy(stream.locate(&module, name)?.address, copy.span()));
            }
        }
        Ok(commands)
    }
}

impl Runtime {
    pub fn journal(&self) -> Journal<'_> {
        let journals = &mut self.state.lock().journals;
        journals.push(Snapshots { first_new_serial: next_serial(), ..Snapshots::default() });
        Journal { runtime: self, depth: journals.len() - 1 }
    }
}

impl Journal<'_> {
    /// Puts back all that was written since the journal began. Pending readers of it must have been run.
    pub fn restore(&self) -> Result<()> {
        let state = &mut *self.runtime.state.lock();
        let snapshots: Vec<Snapshot> = state.journals[self.depth].by_serial.values().cloned().collect();
        for Snapshot { original, copy, condition } in snapshots {
            state.copy(Use::whole(&original, Role::Fresh), Use::whole(&copy, Role::Read))?;
            if copy.loss().is_none() {
                *original.condition() = condition;
            }
        }
        let commands = state.journals[self.depth].variable_restorations(&mut state.stream)?;
        commands.into_iter().try_for_each(|command| state.stream.run(command, &[]))
    }
}

impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.runtime.state.lock().journals.truncate(self.depth);
    }
}

impl State {
    /// A sandbox works on copies anyway.
    fn open_journals(&self) -> std::ops::Range<usize> {
        0..if self.sandbox.is_some() { 0 } else { self.journals.len() }
    }

    fn duplicate(&mut self, source: crate::device::Span, reads: Option<&Buffer>) -> Result<Buffer> {
        let copy = self.allocate(source.bytes)?;
        let mut uses = vec![Use::whole(&copy, Role::Fresh)];
        uses.extend(reads.map(|buffer| Use::whole(buffer, Role::Read)));
        let mut command = Command::copy(copy.address(), source);
        if command.take_on(&uses)? {
            self.stream.run(command, &uses)?;
        }
        Ok(copy)
    }

    pub(super) fn snapshot(&mut self, uses: &[Use]) -> Result<()> {
        for depth in self.open_journals() {
            for Use { buffer, .. } in uses.iter().filter(|usage| usage.role != Role::Read && usage.span.bytes > 0) {
                let journal = &self.journals[depth];
                if buffer.serial() < journal.first_new_serial && !journal.by_serial.contains_key(&buffer.serial()) {
                    let copy = self.duplicate(buffer.span(), Some(buffer))?;
                    let snapshot = Snapshot { original: buffer.clone(), copy, condition: buffer.condition().clone() };
                    self.journals[depth].by_serial.insert(buffer.serial(), snapshot);
                }
            }
        }
        Ok(())
    }

    pub(super) fn snapshot_variables(&mut self, command: &Command) -> Result<()> {
        let Some(function) = command.function.as_ref().filter(|it| it.variables_owner().is_some()) else {
            return Ok(());
        };
        let (module, key) = (function.module(), Arc::downgrade(function.module()));
        for depth in self.open_journals() {
            if !self.journals[depth].modules.iter().any(|(known, _)| known.ptr_eq(&key)) {
                let copies = module.variables.iter().map(|name| {
                    let variable = self.stream.locate(module, name)?;
                    self.duplicate(variable, None)
                });
                let copies = copies.collect::<Result<_>>()?;
                self.journals[depth].modules.push((key.clone(), copies));
            }
        }
        Ok(())
    }
}
