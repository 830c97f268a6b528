//! Undoing writes, so that an experiment can start again and again from the same arrays.

use super::buffer::{Condition, next_serial};
use super::command::Command;
use super::{Buffer, Role, Runtime, State, Use};
use crate::base::Result;
use std::collections::BTreeMap;

/// While it lives, each buffer that is older than it is copied before its first write.
pub struct Journal<'a> {
    runtime: &'a Runtime,
    depth: usize,
}

pub struct Snapshots {
    first_new_serial: u64,
    by_serial: BTreeMap<u64, Snapshot>,
}

#[derive(Clone)]
struct Snapshot {
    original: Buffer,
    copy: Buffer,
    condition: Condition,
}

impl Snapshot {
    fn restoration(&self) -> (Command, [Use; 2]) {
        let uses = [Use::whole(&self.original, Role::Fresh), Use::whole(&self.copy, Role::Read)];
        (Command::copy(self.original.address(), self.copy.span()), uses)
    }
}

impl Runtime {
    pub fn journal(&self) -> Journal<'_> {
        let journals = &mut self.state.lock().journals;
        journals.push(Snapshots { first_new_serial: next_serial(), by_serial: BTreeMap::new() });
        Journal { runtime: self, depth: journals.len() - 1 }
    }
}

impl Journal<'_> {
    /// Puts back all that was written since the journal began. Pending readers of it must have been run.
    pub fn restore(&self) -> Result<()> {
        let mut state = self.runtime.state.lock();
        let snapshots: Vec<Snapshot> = state.journals[self.depth].by_serial.values().cloned().collect();
        for snapshot in snapshots {
            let (command, uses) = snapshot.restoration();
            state.issue(command, &uses)?;
            if snapshot.copy.loss().is_none() {
                *snapshot.original.condition() = snapshot.condition;
            }
        }
        Ok(())
    }
}

impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.runtime.state.lock().journals.truncate(self.depth);
    }
}

impl State {
    pub(super) fn snapshot(&mut self, uses: &[Use]) -> Result<()> {
        // A sandbox works on copies anyway.
        let depth = if self.sandbox.is_some() { 0 } else { self.journals.len() };
        for depth in 0..depth {
            for Use { buffer, .. } in uses.iter().filter(|usage| usage.role != Role::Read && usage.span.bytes > 0) {
                let journal = &self.journals[depth];
                if buffer.serial() >= journal.first_new_serial || journal.by_serial.contains_key(&buffer.serial()) {
                    continue;
                }
                let copy = self.allocate(buffer.bytes())?;
                let uses = [Use::whole(&copy, Role::Fresh), Use::whole(buffer, Role::Read)];
                let mut command = Command::copy(copy.address(), buffer.span());
                if command.take_on(&uses)? {
                    self.stream.run(command, &uses)?;
                }
                let snapshot = Snapshot { original: buffer.clone(), copy, condition: buffer.condition().clone() };
                self.journals[depth].by_serial.insert(buffer.serial(), snapshot);
            }
        }
        Ok(())
    }
}
