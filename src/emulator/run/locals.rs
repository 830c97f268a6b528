//! The named local variables of the running thread's frames.

use super::{Frame, Scene};
use crate::device::Span;
use crate::emulator::code::{LOCAL_GAP, Local};

impl<'a> Scene<'a> {
    /// The variable that a local address lies in or just beside, and where that is.
    pub fn local_near(&self, address: u64) -> Option<(&'a Local, Span)> {
        let mut frames = std::iter::successors(Some(&self.group.frame), |frame| Some(&frame.caller.as_ref()?.0));
        let frame = frames.find(|frame| u64::from(frame.local.start) <= address)?;
        let placed =
            self.kernel.functions[frame.function].locals.iter().map(|local| (local, self.span_of(local, frame)));
        let gap = u64::from(LOCAL_GAP);
        placed.into_iter().find(|(_, span)| (span.address.saturating_sub(gap)..span.end() + gap).contains(&address))
    }

    pub fn span_of(&self, local: &Local, frame: &Frame) -> Span {
        let variable = &self.kernel.variables[local.variable];
        Span { address: variable.address + u64::from(frame.local.start), bytes: variable.bytes.unwrap_or(0) }
    }
}
