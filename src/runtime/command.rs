//! What travels down the pipeline, and what each of its stages can do.

use super::buffer::{Buffer, lost};
use super::caller::Caller;
use super::module::Module;
use super::queue::Queue;
use super::recording::Recording;
use super::transfer::{Drain, Fill};
use super::work::{Effect, Entry, Use, Work};
use crate::base::Result;
use std::sync::Arc;

pub(super) struct Command<'a> {
    pub operation: Operation<'a>,
    /// All memory that it reads or writes. A transfer or a variable's copy has exactly one use.
    pub uses: &'a [Use],
    /// It keeps the product's own records, such as a constant, so it runs even where the user's work is only recorded.
    pub is_bookkeeping: bool,
}

pub(super) enum Operation<'a> {
    /// It is lent, since moving it from stage to stage would show in a launch's time. The queue takes its entry.
    Step(&'a mut Work),
    Upload(Fill<'a>),
    /// Where it is checked, the emulator reports unwritten bytes at the next wait.
    Download {
        drain: Drain<'a>,
        is_checked: bool,
    },
    SetVariable(&'a Arc<Module>, &'a str),
    GetVariable(&'a Arc<Module>, &'a str),
    Replay(&'a Recording, u64),
}

pub(super) trait Stage {
    /// Takes a command that has been admitted, and passes on whatever should run.
    fn accept(&mut self, command: Command) -> Result<()>;

    fn allocate(&mut self, bytes: u64) -> Result<Buffer>;

    /// The queue that commands end in for now.
    fn queue(&mut self) -> &mut Queue;

    fn issue<'a>(&mut self, operation: Operation<'a>, uses: &'a [Use]) -> Result<()> {
        self.admit(Command { operation, uses, is_bookkeeping: false })
    }

    /// With an input lost a command cannot run. Then what it would have made is lost too, unless it would have changed
    /// something in place, which is refused.
    fn admit(&mut self, command: Command) -> Result<()> {
        let mut inputs = command.uses.iter().enumerate().filter(|(_, usage)| usage.effect != Effect::Fresh);
        let Some((index, reason)) = inputs.find_map(|(index, usage)| Some((index, usage.buffer.loss()?))) else {
            return self.accept(command);
        };
        match &command.operation {
            // These pass the loss on themselves.
            Operation::Download { .. } | Operation::SetVariable(..) => self.accept(command),
            Operation::Step(Work { entry: Entry { caller: Some(Caller { kernel, arguments, .. }), .. }, .. }) => {
                Err(lost(&reason).note(format!("it was passed to {} as {}", kernel.name, arguments[index].name)))
            }
            _ if command.uses.iter().any(|usage| usage.effect == Effect::Update) => Err(lost(&reason)),
            _ => {
                let made = command.uses.iter().filter(|usage| usage.effect == Effect::Fresh);
                made.for_each(|made| made.buffer.mark_lost(reason.clone()));
                Ok(())
            }
        }
    }

    fn copy(&mut self, to: Use, from: Use) -> Result<()> {
        if to.span.bytes == 0 {
            return Ok(());
        }
        let uses = [to, from];
        self.issue(Operation::Step(&mut Work::copy(uses[0].span.address, uses[1].span, &uses)), &uses)
    }

    /// A replay step by step, for where a graph cannot go.
    fn reissue(&mut self, recording: &Recording, times: u64) -> Result<()> {
        for _ in 0..times {
            self.queue().environment().interrupt.check()?;
            for (work, uses) in recording.steps_with_uses() {
                self.issue(Operation::Step(&mut work.clone()), &uses)?;
            }
        }
        Ok(())
    }
}

impl Command<'_> {
    /// The modules whose variables it may read or write.
    pub fn modules(&self) -> impl Iterator<Item = &Arc<Module>> {
        let (works, named) = match &self.operation {
            Operation::Step(work) => (std::slice::from_ref(&**work), None),
            Operation::Replay(recording, _) => (recording.prerequisites(), None),
            Operation::SetVariable(module, _) | Operation::GetVariable(module, _) => (&[][..], Some(*module)),
            Operation::Upload(_) | Operation::Download { .. } => (&[][..], None),
        };
        let launched = works.iter().filter_map(|work| Some(work.function.as_ref()?.module()));
        launched.chain(named).filter(|module| !module.variables.is_empty())
    }
}
