//! Keeping commands, to run them again as a graph or to time them.

use super::buffer::next_serial;
use super::command::{Command, Entry};
use super::memory::Origin;
use super::module::{Function, Retired, Variant, new_id};
use super::stream::Stream;
use super::{Buffer, Journal, Role, Runtime, State, Use};
use crate::base::{Error, ErrorKind, Result};
use crate::device::{Action, Checks, Segment, Span, Step, Trial};
use crate::fail;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

const NOT_REPLAYED: &str = "it is a result of a recording that has not been replayed yet";

/// The memory of a recording's temporaries. It is reused within the recording, and by nothing else while that lives.
#[derive(Clone, Default)]
pub struct Lender(Arc<Mutex<Vec<Buffer>>>);

pub struct Loan {
    block: Buffer,
    lender: Lender,
}

impl Lender {
    pub fn lend(self, bytes: u64, allocate: impl FnOnce() -> Result<Buffer>) -> Result<Buffer> {
        let spare = self.0.lock().extract_if(.., |block| block.bytes() == bytes).next();
        let block = spare.map_or_else(allocate, Ok)?;
        Ok(Buffer::new(Span { address: block.address(), bytes }, Origin::Recording(Loan { block, lender: self })))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.lender.0.lock().push(self.block.clone());
    }
}

pub struct Recorder {
    /// Whether the commands run as well.
    pub runs: bool,
    pub is_timed: bool,
    /// Whether the work reads back, or uploads in earnest: then its commands are not all of it.
    pub involves_host: bool,
    first_new_serial: u64,
    lender: Lender,
    commands: Vec<Command>,
    timed: Vec<bool>,
    /// By serial number: the buffers that are not on loan, each with its role in the whole.
    held: BTreeMap<u64, Use>,
}

impl Recorder {
    pub fn lender(&self) -> Lender {
        self.lender.clone()
    }

    pub(super) fn add(&mut self, id: u64, command: &Command, uses: &[Use]) {
        for usage in uses.iter().filter(|usage| !usage.buffer.is_on_loan()) {
            let held = self.held.entry(usage.buffer.serial()).or_insert_with(|| Use::whole(&usage.buffer, usage.role));
            if held.role == Role::Read && usage.role != Role::Read {
                held.role = Role::Update;
            }
        }
        self.timed.push(self.is_timed && !matches!(command.action, Action::Fill { unwritten: true, .. }));
        self.commands.push(Command { entry: Entry { id, ..command.entry.clone() }, ..command.clone() });
    }
}

/// Commands with all the memory that they use.
pub struct Recording {
    graph: u32,
    commands: Arc<[Command]>,
    timed: Vec<bool>,
    /// One function of each module that has variables or prints, and one command that needs the matrix library.
    prerequisites: Vec<Command>,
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

impl Recording {
    fn new(recorder: Recorder, retired: Arc<Retired>) -> Self {
        let Recorder { mut commands, mut held, timed, lender, involves_host, first_new_serial, runs, .. } = recorder;
        let written =
            commands.iter().flat_map(|command| &command.entry.touches).filter(|touch| touch.role != Role::Read);
        for result in written.filter_map(|touch| touch.buffer.upgrade()) {
            if result.serial() >= first_new_serial && result.is_on_loan() {
                if !runs {
                    result.mark_lost(NOT_REPLAYED);
                }
                held.insert(result.serial(), Use::whole(&result, Role::Fresh));
            }
        }
        share_variables(&mut commands);
        let mut needs = BTreeMap::new();
        for command in &commands {
            let function = command.function.as_ref().filter(|f| f.variables_owner().is_some() || f.module().prints);
            if function.is_some() || command.library.is_some() {
                needs.entry(function.map(Function::id)).or_insert_with(|| command.clone());
            }
        }
        Self {
            graph: new_id(),
            commands: commands.into(),
            timed,
            prerequisites: needs.into_values().collect(),
            uses: held.into_values().collect(),
            involves_host,
            _lender: lender,
            retired,
        }
    }

    /// The steps that a benchmark times.
    pub fn timed_steps(&self) -> impl Iterator<Item = RecordedStep<'_>> {
        self.commands.iter().zip(&self.timed).filter(|(_, timed)| **timed).map(|(command, _)| command.summary())
    }

    /// How many runs of timed steps there are, with untimed ones between them.
    pub fn timed_stretches(&self) -> usize {
        self.timed.chunk_by(PartialEq::eq).filter(|run| run[0]).count()
    }

    pub fn involves_host(&self) -> bool {
        self.involves_host
    }

    pub fn steps(&self) -> usize {
        self.commands.len()
    }
}

impl Command {
    fn summary(&self) -> RecordedStep<'_> {
        let name = match (&self.entry.caller, &self.function, &self.action) {
            (Some(caller), ..) => &caller.kernel.name,
            (_, Some(function), _) => function.name(),
            (.., Action::Matmul(_)) => "matmul (cuBLAS)",
            (.., Action::Fill { .. }) => "fill",
            _ => "copy",
        };
        let bytes = self.bytes_covered(|role| role == Role::Read) + self.bytes_covered(|role| role != Role::Read);
        RecordedStep { action: &self.action, name, is_users: self.entry.caller.is_some(), bytes }
    }

    /// Views that overlap count once.
    fn bytes_covered(&self, is_counted: impl Fn(Role) -> bool) -> u64 {
        let mut spans: Vec<Span> =
            self.entry.touches.iter().filter(|it| is_counted(it.role)).map(|it| it.span).collect();
        spans.sort_by_key(|span| span.address);
        let add = |(bytes, reached): (u64, u64), span: &Span| {
            (bytes + span.end().saturating_sub(reached.max(span.address)), reached.max(span.end()))
        };
        spans.iter().fold((0, 0), add).0
    }

    fn switch_to(&mut self, variant: Variant, checks: impl Fn(Checks) -> Checks) {
        if let (Some(function), Action::Launch(launch)) = (&mut self.function, &mut self.action) {
            *function = function.in_variant(variant);
            (launch.function, launch.checks) = (function.id(), checks(launch.checks));
        }
    }

    /// The same launch as the compiler made it, with no guards and no checks.
    fn unchecked(&self) -> Self {
        let mut command = self.clone();
        command.switch_to(Variant::PLAIN, |_| Checks::Off);
        command
    }
}

/// A graph cannot stop to carry variables from one variant to another, so each module with variables keeps to one.
fn share_variables(commands: &mut [Command]) {
    let owner = |command: &Command| command.function.as_ref().and_then(Function::variables_owner);
    let mut chosen = BTreeMap::<u32, Variant>::new();
    for command in commands.iter() {
        if let (Some(owner), Some(variant)) = (owner(command), command.function.as_ref().map(Function::variant)) {
            let shared = chosen.entry(owner).or_insert(variant);
            shared.guarded |= variant.guarded;
            shared.max_registers = shared.max_registers.into_iter().chain(variant.max_registers).min();
        }
    }
    for command in commands {
        if let Some(variant) = owner(command).map(|owner| chosen[&owner]) {
            command.switch_to(variant, |checks| if variant.guarded { Checks::On } else { checks });
        }
    }
}

impl Stream {
    fn steps(&mut self, commands: &[Command]) -> Result<Vec<Step>> {
        commands.iter().try_for_each(|command| self.provide_for(command))?;
        Ok(commands.iter().map(|command| Step { id: command.entry.id, action: command.action.clone() }).collect())
    }
}

impl State {
    /// Called before the host looks at any result.
    pub(super) fn note_read_back(&mut self) -> Result<()> {
        match &mut self.recorder {
            Some(recorder) if recorder.runs => recorder.involves_host = true,
            Some(_) => {
                return Err(Error::new(ErrorKind::Argument, "work that reads back to the host cannot be recorded")
                    .note("recording runs nothing, so there are no values yet: read them after a replay")
                    .note("a reduction along an axis, such as sum(a, 0), stays on the device"));
            }
            None => {}
        }
        Ok(())
    }
}

impl Runtime {
    /// Collects the commands that `work` issues. They run now only if `runs`.
    pub fn record<T, E: From<Error>>(
        &self,
        runs: bool,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<(T, Recording), E> {
        {
            let recorder = &mut self.state.lock().recorder;
            if recorder.is_some() {
                fail!(Argument, "record, bench and tune cannot be used inside one another");
            }
            *recorder = Some(Recorder {
                runs,
                is_timed: true,
                involves_host: false,
                first_new_serial: next_serial(),
                lender: Lender::default(),
                commands: vec![],
                timed: vec![],
                held: BTreeMap::new(),
            });
        }
        let result = work();
        let recorder = self.state.lock().recorder.take().expect("only this call ends a recording");
        // Made even after a failure, since that marks the results which will now never be computed.
        let recording = Recording::new(recorder, self.retired.clone());
        Ok((result?, recording))
    }

    /// Whether commands are being kept and not run.
    pub fn is_recording(&self) -> bool {
        self.state.lock().recorder.as_ref().is_some_and(|recorder| !recorder.runs)
    }

    /// Whether commands are being kept, to be replayed or timed.
    pub fn keeps_commands(&self) -> bool {
        self.state.lock().recorder.is_some()
    }

    /// Runs `work` for real, and leaves it out of any recording: for set-up that must outlast the recording.
    pub fn unrecorded<T>(&self, work: impl FnOnce() -> T) -> T {
        let recorder = self.state.lock().recorder.take();
        let result = work();
        self.state.lock().recorder = recorder;
        result
    }

    /// Leaves what `work` issues out of a benchmark's time.
    pub fn untimed<T>(&self, work: impl FnOnce() -> T) -> T {
        let set = |timed| self.state.lock().recorder.as_mut().map(|it| std::mem::replace(&mut it.is_timed, timed));
        let before = set(false);
        let result = work();
        set(before.unwrap_or(true));
        result
    }

    /// Pending readers of what it writes must have been run.
    pub fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        let mut state = self.state.lock();
        if times == 0 || recording.commands.is_empty() {
            return Ok(());
        }
        if state.recorder.is_some() || state.sandbox.is_some() {
            return (0..times).try_for_each(|_| state.reissue(recording));
        }
        state.stream.retrying(|stream| {
            if !stream.worker.has_graph(recording.graph) {
                let steps = stream.steps(&recording.commands)?;
                stream.worker.record(recording.graph, steps)?;
            }
            recording.prerequisites.iter().try_for_each(|command| stream.provide_for(command))
        })?;
        let mut command = Command::new(Action::Replay { graph: recording.graph, times });
        command.entry.replayed = Some(recording.commands.clone());
        state.issue(command, &recording.uses)
    }

    /// The device's time for each of `samples` runs of `work`, without guards and without its output.
    /// Before each, `journal` is restored and `before` runs.
    pub fn time(
        &self,
        journal: &Journal,
        before: Option<&Recording>,
        work: &Recording,
        samples: u32,
    ) -> Result<Vec<f64>> {
        let state = &mut *self.state.lock();
        let plain = |commands: &[Command]| commands.iter().map(Command::unchecked).collect::<Vec<_>>();
        let mut segments = state.stream.retrying(|stream| {
            let mut steps = stream.steps(&plain(&work.commands))?.into_iter();
            // Only now do the variables live in the plain variants, where they are to be restored.
            let mut set_up = state.journals[journal.depth].restorations(stream)?;
            set_up.extend(before.map(|before| plain(&before.commands)).unwrap_or_default());
            let mut segments = vec![Segment { steps: stream.steps(&set_up)?, timed: false }];
            for run in work.timed.chunk_by(PartialEq::eq) {
                segments.push(Segment { steps: steps.by_ref().take(run.len()).collect(), timed: run[0] });
            }
            Ok(segments)
        })?;
        segments.retain(|segment| !segment.steps.is_empty());
        let stream = &mut state.stream;
        let mut replay = Command::new(Action::Replay { graph: work.graph, times: samples.into() });
        replay.entry.replayed = Some(work.commands.clone());
        replay.take_on(&work.uses)?;
        // The steps go by the id before the trial's own, so that the board never counts the trial as finished early.
        let id = stream.note(replay.entry);
        segments.iter_mut().flat_map(|segment| &mut segment.steps).for_each(|step| step.id = id - 1);
        let (seconds, _) = self.environment.console.capture(|| {
            let seconds = stream.worker.time(Trial { segments, samples }).map_err(|cause| stream.recover_from(cause));
            stream.wait().and(seconds)
        });
        seconds
    }
}

impl State {
    /// A replay command by command, for where a graph cannot go.
    fn reissue(&mut self, recording: &Recording) -> Result<()> {
        self.stream.environment.interrupt.check()?;
        recording.commands.iter().try_for_each(|command| {
            let uses = command.entry.touches.iter().map(|touch| {
                // A temporary's handle is gone, and its memory is the recording's.
                let buffer = touch.buffer.upgrade().unwrap_or_else(|| Buffer::new(touch.span, Origin::Elsewhere));
                Use { buffer, span: touch.span, role: touch.role, param_offset: None }
            });
            let uses: Vec<Use> = uses.collect();
            self.issue(command.clone(), &uses)
        })
    }
}
