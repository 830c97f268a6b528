//! What `trace` keeps of a sandbox's work, so that any part of it can run again: each step, and the bytes that came
//! from outside.

use super::buffer::Buffer;
use super::caller::Caller;
use super::command::{Command, Operation};
use super::module::{Function, Module};
use super::queue::Queue;
use super::transfer;
use super::work::{Effect, Use};
use crate::base::host_memory::{LIMIT, refusal};
use crate::base::text::byte_size;
use crate::base::{Error, ErrorKind, Result};
use crate::device::{Action, Span};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// For the memory that the work uses, and again for what it uploads.
const MOST_BYTES: u64 = 1 << 30;
const MOST_STEPS: usize = 100_000;

/// Where a module's variables lie, by their names in the PTX.
pub type VariablePlaces = Arc<[(Arc<str>, Span)]>;

#[derive(Default)]
pub struct Tape {
    pub steps: Vec<TapedStep>,
    /// By module.
    variables: FxHashMap<u32, VariablePlaces>,
    buffers: FxHashSet<(u64, u64)>,
    buffer_bytes: u64,
    uploaded_bytes: u64,
}

pub struct TapedStep {
    pub action: Action,
    /// It only puts in place what was there before the work.
    pub is_initial: bool,
    pub function: Option<Function>,
    pub caller: Option<Caller>,
    pub uses: Vec<TapedUse>,
    pub variables: VariablePlaces,
}

/// A [`Use`] that does not keep its memory.
#[derive(Clone, Copy)]
pub struct TapedUse {
    /// Of its buffer.
    pub serial: u64,
    pub span: Span,
    pub effect: Effect,
}

fn past_limit(what: String) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("trace takes work of up to {what}, and this has more"))
        .note("trace a smaller case, or only the launch in question")
}

impl Tape {
    /// Called before anything is copied for the command.
    pub(super) fn check_room(&mut self, command: &Command) -> Result<()> {
        for buffer in command.uses.iter().map(|usage| &usage.buffer) {
            if self.buffers.insert((buffer.address(), buffer.bytes())) {
                self.buffer_bytes += buffer.bytes();
            }
        }
        if let Operation::Upload(_) = command.operation {
            self.uploaded_bytes += command.uses[0].span.bytes;
        }
        match self.buffer_bytes.max(self.uploaded_bytes) {
            bytes if bytes > MOST_BYTES => Err(past_limit(format!("{} of arrays or uploads", byte_size(MOST_BYTES)))),
            bytes if bytes > *LIMIT => Err(refusal(format!("a trace of {} does not fit in", byte_size(bytes)))),
            _ if self.steps.len() >= MOST_STEPS => Err(past_limit(format!("{MOST_STEPS} launches and copies"))),
            _ => Ok(()),
        }
    }

    fn push(&mut self, action: Action, uses: &[Use]) -> &mut TapedStep {
        let kept = |usage: &Use| TapedUse { serial: usage.buffer.serial(), span: usage.span, effect: usage.effect };
        let (uses, (is_initial, function, caller, variables)) = (uses.iter().map(kept).collect(), Default::default());
        self.steps.push_mut(TapedStep { action, is_initial, function, caller, uses, variables })
    }

    /// Keeps what the sandbox has in a buffer that is older than the work.
    pub(super) fn add_initial(&mut self, buffer: &Buffer, queue: &mut Queue) -> Result<()> {
        let (usage, mut data) = (Use::whole(buffer, Effect::Read), vec![0; buffer.bytes() as usize]);
        transfer::download(queue, &usage, false, &mut transfer::into_slice(&mut data))?;
        self.push(Action::Write { to: buffer.address(), data }, &[usage]).is_initial = true;
        Ok(())
    }

    /// The first call for a module keeps its variables' values too.
    fn variables_of(&mut self, module: &Module, queue: &mut Queue) -> Result<VariablePlaces> {
        if let Some(known) = self.variables.get(&module.id()) {
            return Ok(known.clone());
        }
        let mut places = vec![];
        for variable in &module.variables {
            let span = queue.locate(module, &variable.name)?;
            self.add_initial(&Buffer::foreign(span), queue)?;
            places.push((variable.name.clone(), span));
        }
        Ok(self.variables.entry(module.id()).or_insert(places.into()).clone())
    }

    /// Called before the command runs.
    pub(super) fn add(&mut self, Command { operation, uses, .. }: &Command, queue: &mut Queue) -> Result<()> {
        match operation {
            Operation::Step(work) if !matches!(work.action, Action::Mark) => {
                let variables = work.function.as_ref().map(|it| self.variables_of(it.module(), queue)).transpose()?;
                let step = self.push(work.action.clone(), uses);
                (step.function, step.caller) = (work.function.clone(), work.entry.caller.clone());
                step.variables = variables.unwrap_or_default();
            }
            Operation::Upload(fill) => {
                let mut data = vec![0; uses[0].span.bytes as usize];
                fill(0, &mut data)?;
                self.push(Action::Write { to: uses[0].span.address, data }, uses);
            }
            Operation::SetVariable(module, name) | Operation::GetVariable(module, name) => {
                let places = self.variables_of(module, queue)?;
                let Some((_, variable)) = places.iter().find(|(known, _)| **known == **name) else { return Ok(()) };
                let (to, from) = match operation {
                    Operation::SetVariable(..) => (*variable, uses[0].span),
                    _ => (uses[0].span, *variable),
                };
                self.push(Action::Copy { to: to.address, from: from.address, bytes: from.bytes }, uses);
            }
            _ => {}
        }
        Ok(())
    }
}
