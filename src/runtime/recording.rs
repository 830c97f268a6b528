//! Steps that were kept, to run them again as a graph or to time them.

use super::buffer::{Buffer, Lender, next_serial};
use super::module::{Function, Retired, Variant, new_id};
use super::queue::Queue;
use super::work::{Effect, Use, Work};
use crate::base::Result;
use crate::device::{Action, Checks, Segment, Step, Trial};
use std::collections::BTreeMap;
use std::sync::Arc;

const NOT_REPLAYED: &str = "it is a result of a recording that has not been replayed yet";

/// A recording that is still being made.
pub(super) struct Draft {
    /// Whether the steps run as well.
    pub runs: bool,
    pub is_timed: bool,
    /// Whether the work reads back, or makes a large upload: then its steps are not all of it.
    pub involves_host: bool,
    pub lender: Lender,
    first_new_serial: u64,
    steps: Vec<Work>,
    timed: Vec<bool>,
    /// By serial number: the buffers that are not on loan, each with the effect of the whole on it.
    held: BTreeMap<u64, Use>,
}

/// Steps with all the memory that they use.
pub struct Recording {
    graph: u32,
    steps: Arc<[Work]>,
    timed: Vec<bool>,
    /// One step for each function that has variables or prints, and one that needs the matrix library.
    prerequisites: Vec<Work>,
    /// What outlives the recorded work: the arrays from before it, and its results.
    uses: Vec<Use>,
    involves_host: bool,
    _lender: Lender,
    retired: Arc<Retired>,
}

pub struct RecordedStep<'a> {
    pub action: &'a Action,
    pub name: &'a str,
    pub is_users: bool,
    /// What it may read plus what it may write.
    pub bytes: u64,
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.retired.graphs.lock().push(self.graph);
    }
}

impl Draft {
    pub fn new(runs: bool) -> Self {
        let (lender, steps, timed, held) = Default::default();
        Self { runs, is_timed: true, involves_host: false, lender, first_new_serial: next_serial(), steps, timed, held }
    }

    pub fn add(&mut self, id: u64, work: &Work, uses: &[Use]) {
        for Use { buffer, effect, .. } in uses.iter().filter(|usage| !usage.buffer.is_on_loan()) {
            let held = self.held.entry(buffer.serial()).or_insert_with(|| Use::whole(buffer, *effect));
            if held.effect == Effect::Read && *effect != Effect::Read {
                held.effect = Effect::Update;
            }
        }
        self.timed.push(self.is_timed && !matches!(work.action, Action::Fill { unwritten: true, .. }));
        self.steps.push_mut(work.clone()).entry.id = id;
    }

    pub fn finish(self, retired: Arc<Retired>) -> Recording {
        let Self { mut steps, mut held, timed, lender, involves_host, first_new_serial, runs, .. } = self;
        let written = steps.iter().flat_map(|work| &work.entry.touches).filter(|touch| touch.effect != Effect::Read);
        for result in written.filter_map(|touch| touch.buffer.upgrade()) {
            if result.serial() >= first_new_serial && result.is_on_loan() {
                if !runs {
                    result.mark_lost(NOT_REPLAYED);
                }
                held.insert(result.serial(), Use::whole(&result, Effect::Fresh));
            }
        }
        share_variables(&mut steps);
        let mut needs = BTreeMap::new();
        for work in &steps {
            let function =
                work.function.as_ref().filter(|f| f.variables_owner().is_some() || f.module().facts().prints);
            if function.is_some() || work.library.is_some() {
                needs.entry(function.map(Function::id)).or_insert_with(|| work.clone());
            }
        }
        Recording {
            graph: new_id(),
            steps: steps.into(),
            timed,
            prerequisites: needs.into_values().collect(),
            uses: held.into_values().collect(),
            involves_host,
            _lender: lender,
            retired,
        }
    }
}

impl Recording {
    /// The steps that a benchmark times.
    pub fn timed_steps(&self) -> impl Iterator<Item = RecordedStep<'_>> {
        self.steps.iter().zip(&self.timed).filter(|(_, timed)| **timed).map(|(work, _)| summary(work))
    }

    /// How many runs of timed steps there are, with untimed ones between them.
    pub fn timed_stretches(&self) -> usize {
        self.timed.chunk_by(PartialEq::eq).filter(|run| run[0]).count()
    }

    pub fn involves_host(&self) -> bool {
        self.involves_host
    }

    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    /// All memory that a replay reads or writes, beside its temporaries.
    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    pub(super) fn prerequisites(&self) -> &[Work] {
        &self.prerequisites
    }

    pub(super) fn steps_with_uses(&self) -> impl Iterator<Item = (&Work, Vec<Use>)> {
        self.steps.iter().map(|work| {
            let uses = work.entry.touches.iter().map(|touch| {
                // A temporary's handle is gone, and its memory is the recording's.
                let buffer = touch.buffer.upgrade().unwrap_or_else(|| Buffer::foreign(touch.span));
                Use { buffer, span: touch.span, effect: touch.effect, param_offset: None }
            });
            (work, uses.collect())
        })
    }

    fn as_one_step(&self, times: u64) -> Work {
        let mut work = Work::new(Action::Replay { graph: self.graph, times }, &self.uses);
        work.entry.replayed = Some(self.steps.clone());
        work
    }

    pub(super) fn replay(&self, queue: &mut Queue, times: u64) -> Result<()> {
        queue.retrying(|queue| {
            if !queue.link.worker.has_graph(self.graph) {
                let steps = loaded(queue, &self.steps)?;
                queue.link.worker.record(self.graph, steps)?;
            }
            self.prerequisites.iter().try_for_each(|work| queue.provide_for(work))
        })?;
        queue.run(&mut self.as_one_step(times), &self.uses)
    }

    /// Its steps without guards, in timed and untimed runs.
    pub(super) fn plain_segments(&self, queue: &mut Queue) -> Result<Vec<Segment>> {
        let plain: Vec<Work> = self.steps.iter().map(Work::unchecked).collect();
        let mut steps = queue.retrying(|queue| loaded(queue, &plain))?.into_iter();
        let segment = |run: &[bool]| Segment { steps: steps.by_ref().take(run.len()).collect(), timed: run[0] };
        Ok(self.timed.chunk_by(PartialEq::eq).map(segment).collect())
    }

    /// The seconds of each of `samples` runs of its `segments`, each after `set_up` and `before`.
    pub(super) fn time(
        &self,
        queue: &mut Queue,
        mut set_up: Vec<Work>,
        before: Option<&Self>,
        mut segments: Vec<Segment>,
        samples: u32,
    ) -> Result<Vec<f64>> {
        set_up.extend(before.iter().flat_map(|before| before.steps.iter().map(Work::unchecked)));
        segments.insert(0, Segment { steps: queue.retrying(|queue| loaded(queue, &set_up))?, timed: false });
        segments.retain(|segment| !segment.steps.is_empty());
        // The steps go by the id before the trial's own, so that the board never counts the trial as finished early.
        let id = queue.note(&mut self.as_one_step(samples.into()).entry);
        segments.iter_mut().flat_map(|segment| &mut segment.steps).for_each(|step| step.id = id - 1);
        queue.link.worker.time(Trial { segments, samples }).map_err(|cause| queue.recover_from(cause))
    }
}

/// The steps as the worker takes them, with all that they need loaded there.
fn loaded(queue: &mut Queue, steps: &[Work]) -> Result<Vec<Step>> {
    steps.iter().try_for_each(|work| queue.provide_for(work))?;
    Ok(steps.iter().map(|work| Step { id: work.entry.id, action: work.action.clone() }).collect())
}

fn summary(work: &Work) -> RecordedStep<'_> {
    let name = match (&work.entry.caller, &work.function, &work.action) {
        (Some(caller), ..) => &caller.kernel.name,
        (_, Some(function), _) => function.name(),
        (.., Action::Matmul(_)) => "matmul (cuBLAS)",
        (.., Action::Fill { .. }) => "fill",
        _ => "copy",
    };
    let bytes =
        work.bytes_covered(|effect| effect == Effect::Read) + work.bytes_covered(|effect| effect != Effect::Read);
    RecordedStep { action: &work.action, name, is_users: work.entry.caller.is_some(), bytes }
}

/// A graph cannot stop to carry variables from one variant to another, so each module with variables keeps to one.
fn share_variables(steps: &mut [Work]) {
    let owner = |work: &Work| work.function.as_ref().and_then(Function::variables_owner);
    let mut chosen = BTreeMap::<u32, Variant>::new();
    for work in steps.iter() {
        if let (Some(owner), Some(variant)) = (owner(work), work.function.as_ref().map(|it| it.loaded_as().0)) {
            let shared = chosen.entry(owner).or_insert(variant);
            shared.guarded |= variant.guarded;
            shared.max_registers = shared.max_registers.into_iter().chain(variant.max_registers).min();
        }
    }
    for work in steps {
        if let Some(variant) = owner(work).map(|owner| chosen[&owner]) {
            work.switch_to(variant, |checks| if variant.guarded { Checks::On } else { checks });
        }
    }
}
