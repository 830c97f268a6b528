//! Running work on an emulator of its own, on copies, whatever the device.
//!
//! The emulator stands in for the device's stream and maps the same addresses, so that nothing above the runtime can
//! tell. A buffer is copied over when it is first used.

use super::buffer::{Condition, WeakBuffer, next_serial};
use super::command::{Command, Entry, KernelLabel};
use super::module::Module;
use super::report;
use super::stream::Stream;
use super::{Buffer, Role, Runtime, State, Use};
use crate::base::{Error, Result};
use crate::device::{Action, Checks, Outcome, PAGE, Span, TrafficRow};
use crate::fail;
use crate::worker::{DeviceChoice, Proxy};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub struct Sandbox {
    /// The device's own stream, set aside.
    pub home: Stream,
    checks: Checks,
    first_new_serial: u64,
    mirrored: BTreeMap<u64, WeakBuffer>,
    pages: BTreeSet<u64>,
}

/// What the emulator saw.
#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Error>,
    pub traffic: Vec<TrafficLine>,
}

#[derive(Clone)]
pub struct TrafficLine {
    pub kernel: Arc<KernelLabel>,
    pub row: TrafficRow,
}

impl Findings {
    pub(super) fn add(&mut self, outcome: &Outcome, log: &[Entry]) {
        self.faults.extend(outcome.faults.iter().map(|fault| report::describe(fault, log, true)));
        for row in &outcome.traffic {
            if let Some(caller) = report::find_step(log, row.step).and_then(|entry| entry.caller.as_ref()) {
                self.traffic.push(TrafficLine { kernel: caller.kernel.clone(), row: row.clone() });
            }
        }
    }
}

impl Runtime {
    /// Runs `work` on the emulator, with `checks` for all users' kernels. Only buffers that it makes keep its writes.
    pub fn sandboxed<E: From<Error>>(
        &self,
        checks: Checks,
        work: impl FnOnce() -> Result<(), E>,
    ) -> Result<Findings, E> {
        self.enter_sandbox(checks)?;
        let result = work().and_then(|()| Ok(self.wait()?));
        let findings = self.state.lock().leave_sandbox(result.is_ok());
        result?;
        Ok(findings?)
    }

    fn enter_sandbox(&self, checks: Checks) -> Result<()> {
        let mut state = self.state.lock();
        if state.sandbox.is_some() || state.recorder.is_some() {
            fail!(Argument, "sanitize and traffic cannot be used inside each other, record or bench");
        }
        state.stream.wait()?;
        let mut worker = Proxy::start(&self.environment, DeviceChoice::Emulator)?;
        worker.identify()?;
        let mut guest = Stream::new(worker, self.environment.clone(), Arc::default());
        (guest.findings, guest.restarts) = (Some(Findings::default()), state.stream.restarts);
        let home = std::mem::replace(&mut state.stream, guest);
        let first_new_serial = next_serial();
        state.sandbox =
            Some(Sandbox { home, checks, first_new_serial, mirrored: BTreeMap::new(), pages: BTreeSet::new() });
        Ok(())
    }
}

impl State {
    fn leave_sandbox(&mut self, has_finished: bool) -> Result<Findings> {
        let Sandbox { home, first_new_serial, mirrored, .. } = self.sandbox.take().expect("it was entered");
        let mut guest = std::mem::replace(&mut self.stream, home);
        self.stream.restarts = self.stream.restarts.max(guest.restarts) + u64::from(!has_finished);
        let made: Vec<Buffer> = mirrored.range(first_new_serial..).filter_map(|(_, made)| made.upgrade()).collect();
        for buffer in made.iter().filter(|buffer| buffer.loss().is_none()) {
            if !has_finished || carry(buffer, &mut guest, &mut self.stream).is_err() {
                buffer.mark_lost("it was made by work on the emulator that did not finish");
            }
        }
        Ok(guest.findings.unwrap_or_default())
    }

    /// In a sandbox, gives the emulator all that `command` uses.
    pub(super) fn mirror(&mut self, command: &mut Command, uses: &[Use]) -> Result<()> {
        let Some(sandbox) = &self.sandbox else { return Ok(()) };
        if let (Action::Launch(launch), Some(_)) = (&mut command.action, &command.entry.caller) {
            launch.checks = sandbox.checks;
        }
        command.function.iter().try_for_each(|function| self.mirror_variables(function.module()))?;
        uses.iter().try_for_each(|usage| self.mirror_buffer(&usage.buffer))
    }

    pub(super) fn mirror_variables(&mut self, module: &Module) -> Result<()> {
        module.assigned().values().try_for_each(|value| self.mirror_buffer(value))
    }

    pub(super) fn mirror_buffer(&mut self, buffer: &Buffer) -> Result<()> {
        let Some(sandbox) = self.sandbox.as_mut().filter(|_| self.heap.holds(buffer.span())) else { return Ok(()) };
        if sandbox.mirrored.contains_key(&buffer.serial()) {
            return Ok(());
        }
        let pages = buffer.address() / PAGE..buffer.span().end().div_ceil(PAGE);
        let missing: Vec<u64> = pages.filter(|page| !sandbox.pages.contains(page)).collect();
        for run in missing.chunk_by(|a, b| a + 1 == *b) {
            let span = Span { address: run[0] * PAGE, bytes: run.len() as u64 * PAGE };
            self.stream.retrying(|guest| guest.worker.create_memory(span))?;
            sandbox.pages.extend(run);
        }
        if buffer.serial() < sandbox.first_new_serial && buffer.loss().is_none() {
            carry(buffer, &mut sandbox.home, &mut self.stream)?;
        }
        sandbox.mirrored.insert(buffer.serial(), buffer.downgrade());
        Ok(())
    }
}

/// Copies a buffer's contents to the same address behind another stream.
fn carry(buffer: &Buffer, from: &mut Stream, to: &mut Stream) -> Result<()> {
    let (target, condition) = (Use::whole(buffer, Role::Update), buffer.condition().clone());
    if let Condition::Blank(pattern, width) = condition {
        return to.run(Command::new(Action::Fill { span: target.span, pattern, width, unwritten: true }), &[]);
    }
    from.download(&Use::whole(buffer, Role::Read), false, &mut |at, chunk| {
        to.upload(&Use::new(buffer, at, chunk.len() as u64, Role::Update), &|within, piece| {
            piece.copy_from_slice(&chunk[within as usize..][..piece.len()]);
            Ok(())
        })
    })
}
