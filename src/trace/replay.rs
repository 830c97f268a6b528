//! Brings memory to where a step began, by running the steps before it again.

use super::names::Names;
use super::{Launched, Trace, launch_of};
use crate::base::{Interrupt, Result};
use crate::device::Span;
use crate::emulator::trace::{Decoded, Machine, Rerun, Snapshot, Survey};
use crate::fail;
use crate::runtime::TapedStep;
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

pub(super) struct Replay {
    machine: Machine,
    spans: Vec<Span>,
    /// The memory before the step at `position`.
    memory: Snapshot,
    position: usize,
    /// Of that step.
    survey: OnceLock<Survey>,
    /// Both by the launch's function.
    optimised: FxHashMap<u32, Arc<Decoded>>,
    unoptimised: FxHashMap<u32, Option<Arc<Decoded>>>,
}

impl Replay {
    pub fn new(steps: &[Arc<TapedStep>], interrupt: Interrupt) -> Result<Self> {
        let spans = Snapshot::mappings(steps.iter().flat_map(|step| &step.uses).map(|usage| usage.span));
        let (machine, memory) = (Machine::new(interrupt)?, Snapshot::covering(&spans));
        let (survey, optimised, unoptimised) = Default::default();
        Ok(Self { machine, spans, memory, position: 0, survey, optimised, unoptimised })
    }

    /// The build that ran.
    pub fn optimised(&mut self, step: &TapedStep) -> Result<Arc<Decoded>> {
        let (function, launch) = step.function.as_ref().zip(launch_of(step)).expect("only launches are asked about");
        if let Some(known) = self.optimised.get(&launch.function) {
            return Ok(known.clone());
        }
        let place_of = |name: &str| step.variables.iter().find(|(known, _)| **known == *name).map(|found| found.1);
        let parsed = function.module().parsed().cloned();
        let Some(decoded) = parsed.and_then(|ptx| self.machine.decode(ptx, function.name(), place_of)) else {
            fail!(Unsupported, "the emulator cannot read the code of {}", function.name());
        };
        Ok(self.optimised.entry(launch.function).or_insert(Arc::new(decoded)).clone())
    }

    /// Of the unoptimised build, if there is one.
    pub fn names(&mut self, launched: &Launched) -> Result<Arc<Names>> {
        let optimised = self.optimised(&launched.step)?;
        let twin = || {
            let function = launched.step.function.as_ref()?;
            self.machine.decode_twin(&optimised, function.module().unoptimised()?, function.name()).map(Arc::new)
        };
        let code = self.unoptimised.entry(launched.launch().function).or_insert_with(twin).clone();
        Ok(Arc::new(Names::new(launched, code.unwrap_or(optimised))))
    }

    fn seek(&mut self, steps: &[Arc<TapedStep>], position: usize) -> Result<()> {
        if position < self.position {
            (self.memory, self.position, self.survey) = (Snapshot::covering(&self.spans), 0, OnceLock::new());
        }
        while self.position < position {
            // A step that is cut off leaves the memory unknown, so the next question starts again.
            let at = std::mem::replace(&mut self.position, usize::MAX);
            match (self.survey.take(), launch_of(&steps[at])) {
                (Some(survey), _) => self.memory = survey.after,
                (None, Some(launch)) => {
                    let code = self.optimised(&steps[at])?;
                    self.machine.attend(|| self.machine.advance(&code, launch, &mut self.memory))?;
                }
                (None, None) => self.memory.apply(&steps[at].action),
            }
            self.position = at + 1;
        }
        Ok(())
    }
}

impl Trace {
    /// Asks about the launch at `position`, in the build `code` or else the one that ran.
    pub(super) fn rerun<T>(
        &self,
        position: usize,
        code: Option<&Decoded>,
        ask: impl FnOnce(&Rerun) -> Result<T>,
    ) -> Result<T> {
        let (mut replay, step) = (self.replay.lock(), &self.steps[position]);
        replay.seek(&self.steps, position)?;
        let optimised = &*replay.optimised(step)?;
        let (Replay { machine, memory, survey, .. }, launch) = (&*replay, launch_of(step).expect("it has code"));
        machine.attend(|| {
            ask(&Rerun { machine, code: code.unwrap_or(optimised), optimised, launch, before: memory, survey })
        })
    }

    /// What memory held before the step at `position`.
    pub(super) fn read_before(&self, position: usize, span: Span) -> Result<Option<Vec<u8>>> {
        let mut replay = self.replay.lock();
        replay.seek(&self.steps, position)?;
        Ok(replay.memory.read(span))
    }
}
