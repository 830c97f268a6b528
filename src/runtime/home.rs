//! The last stage: the device's own queue and memory. Here a command becomes steps.

use super::buffer::Buffer;
use super::command::{Command, Operation, Stage};
use super::heap::Heap;
use super::queue::Queue;
use super::read_ahead::ReadAhead;
use super::transfer;
use super::work::{Effect, Use, Work};
use crate::base::Result;

pub(super) struct Home {
    pub queue: Queue,
    pub heap: Heap,
    /// `None` on the emulator, which must see each read to know whether its bytes were written.
    pub read_ahead: Option<ReadAhead>,
}

impl Home {
    /// Queues copies of the module variables that kernels have written, for a new worker to start from.
    /// A variable for which there is no room stays unsaved, so that a restart marks it as lost.
    pub fn save_variables(&mut self) -> Result<()> {
        for (module, variable) in self.queue.unsaved_variables() {
            let Ok(copy) = self.allocate(variable.bytes) else { continue };
            self.issue(Operation::GetVariable(&module, &variable.name), &[Use::whole(&copy, Effect::Fresh)])?;
            self.queue.note_saved(&module, &variable.name, copy);
        }
        Ok(())
    }
}

impl Stage for Home {
    fn accept(&mut self, mut command: Command) -> Result<()> {
        if let (Operation::Download { drain, .. }, [source]) = (&mut command.operation, command.uses)
            && let Some(read_ahead) = &mut self.read_ahead
            && self.heap.holds(source.span)
            && source.buffer.loss().is_none()
        {
            return read_ahead.download(&mut self.queue, source, *drain);
        }
        if let (&Operation::SetVariable(module, name), uses) = (&command.operation, command.uses) {
            execute(&mut self.queue, command)?;
            self.queue.note_saved(module, name, uses[0].buffer.clone());
            return Ok(());
        }
        execute(&mut self.queue, command)
    }

    fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        self.heap.allocate(&mut self.queue, bytes)
    }

    fn queue(&mut self) -> &mut Queue {
        &mut self.queue
    }
}

pub(super) fn execute(queue: &mut Queue, Command { operation, uses, .. }: Command) -> Result<()> {
    match operation {
        Operation::Step(work) => queue.run(work, uses),
        Operation::Upload(fill) => transfer::upload(queue, &uses[0], fill),
        Operation::Download { .. } | Operation::SetVariable(..) if uses[0].buffer.loss().is_some() => Ok(()),
        Operation::Download { drain, is_checked } => transfer::download(queue, &uses[0], is_checked, drain),
        Operation::SetVariable(module, name) => {
            let variable = queue.locate(module, name)?;
            queue.run(&mut Work::copy(variable.address, uses[0].span, uses), uses)
        }
        Operation::GetVariable(module, name) => {
            if let Some(reason) = module.loss_of(name) {
                uses[0].buffer.mark_lost(reason);
                return Ok(());
            }
            let variable = queue.locate(module, name)?;
            queue.run(&mut Work::copy(uses[0].span.address, variable, uses), uses)
        }
        Operation::Replay(recording, times) => recording.replay(queue, times),
    }
}
