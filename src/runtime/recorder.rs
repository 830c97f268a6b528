//! The first stage: it keeps commands for `record` and `bench`, and otherwise passes them on.

use super::buffer::Buffer;
use super::command::{Command, Operation, Stage};
use super::journal::Journals;
use super::queue::Queue;
use super::recording::Draft;
use super::transfer::SMALL;
use super::work::{Effect, Use};
use crate::base::{Error, ErrorKind, Result};
use crate::fail;

const NO_READ_BACK: &str = "work that reads back to the host cannot be recorded";

pub(super) struct Recorder {
    /// The recording that is being made.
    pub draft: Option<Draft>,
    pub next: Journals,
}

/// Whether a read was refused because the work is only being recorded, so that there are no values yet.
pub fn is_refused_read_back(error: &Error) -> bool {
    error.headline == NO_READ_BACK
}

impl Recorder {
    /// Called before the host looks at any result.
    pub fn allow_read_back(&mut self) -> Result<()> {
        match &mut self.draft {
            Some(draft) if draft.runs => draft.involves_host = true,
            Some(_) => {
                return Err(Error::new(ErrorKind::Argument, NO_READ_BACK)
                    .note("recording runs nothing, so there are no values yet: read them after a replay")
                    .note("a reduction along an axis, such as sum(a, 0), stays on the device"));
            }
            None => {}
        }
        Ok(())
    }
}

impl Stage for Recorder {
    fn accept(&mut self, command: Command) -> Result<()> {
        let Some(draft) = self.draft.as_mut().filter(|_| !command.is_bookkeeping) else {
            return self.next.accept(command);
        };
        match command.operation {
            Operation::Step(ref work) => {
                draft.add(self.next.queue().next_id(), work, command.uses);
                if !draft.runs {
                    return Ok(());
                }
            }
            // A recording cannot hold host memory, so it copies from a constant on the device.
            Operation::Upload(fill) => {
                let target = &command.uses[0];
                draft.involves_host |= target.span.bytes > SMALL && draft.is_timed;
                let constant = self.next.allocate(target.span.bytes)?;
                self.next.issue(Operation::Upload(fill), &[Use::whole(&constant, Effect::Fresh)])?;
                return self.copy(target.clone(), Use::whole(&constant, Effect::Read));
            }
            Operation::Download { .. } | Operation::GetVariable(..) => self.allow_read_back()?,
            Operation::SetVariable(..) if !draft.runs => {
                fail!(Argument, "a symbol cannot be set inside record: set it before, or between replays")
            }
            Operation::SetVariable(..) => {}
            Operation::Replay(recording, times) => return self.reissue(recording, times),
        }
        self.next.accept(command)
    }

    fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        match &self.draft {
            Some(draft) if bytes > 0 => draft.lender.lend(bytes, || self.next.allocate(bytes)),
            _ => self.next.allocate(bytes),
        }
    }

    fn queue(&mut self) -> &mut Queue {
        self.next.queue()
    }
}
