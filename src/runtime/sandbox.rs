//! The third stage: for `sanitize`, `traffic` and `trace`, it sends commands to an emulator of its own instead of the device.
//!
//! The emulator maps the same addresses, so that nothing above can tell. A buffer is copied over when it is first used.

use super::buffer::{Buffer, Condition, WeakBuffer, next_serial};
use super::command::{Command, Operation, Stage};
use super::home::{self, Home};
use super::link::Link;
use super::queue::Queue;
use super::tape::Tape;
use super::transfer;
use super::work::{Effect, Use, Work};
use crate::base::Result;
use crate::device::{Action, Checks, Limit, PAGE, Span};
use crate::worker::{DeviceChoice, Proxy};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) struct Sandbox {
    guest: Option<Guest>,
    pub home: Home,
    /// While there is one, it gets all that the guest runs.
    pub tape: Option<Tape>,
}

struct Guest {
    queue: Queue,
    checks: Checks,
    first_new_serial: u64,
    mirrored: BTreeMap<u64, WeakBuffer>,
    pages: BTreeSet<u64>,
}

impl Sandbox {
    pub fn new(home: Home) -> Self {
        Self { guest: None, home, tape: None }
    }

    pub fn is_active(&self) -> bool {
        self.guest.is_some()
    }

    /// From now on users' kernels run on the emulator, with `checks`. The device's own queue is empty.
    pub fn enter(&mut self, checks: Checks) -> Result<()> {
        let environment = self.home.queue.environment().clone();
        let mut worker = Proxy::start(&environment, DeviceChoice::Emulator)?;
        worker.identify()?;
        if checks == Checks::On && self.tape.is_none() {
            worker.raise_limit(Limit::Rehearsal, u64::MAX)?;
        }
        let mut queue = Queue::new(Link::new(worker, Arc::default()), environment);
        (queue.collects, queue.link.restarts) = (true, self.home.queue.link.restarts);
        let (mirrored, pages) = Default::default();
        self.guest = Some(Guest { queue, checks, first_new_serial: next_serial(), mirrored, pages });
        Ok(())
    }

    /// Brings back the buffers that were made inside, or marks them lost.
    pub fn leave(&mut self, has_finished: bool) {
        let Some(Guest { mut queue, first_new_serial, mirrored, .. }) = self.guest.take() else { return };
        let home = &mut self.home.queue;
        home.link.restarts = home.link.restarts.max(queue.link.restarts) + u64::from(!has_finished);
        let made: Vec<Buffer> = mirrored.range(first_new_serial..).filter_map(|(_, made)| made.upgrade()).collect();
        for buffer in made.iter().filter(|buffer| buffer.loss().is_none()) {
            if !has_finished || carry(buffer, &mut queue, home).is_err() {
                buffer.mark_lost("it was made by work on the emulator that did not finish");
            }
        }
    }
}

impl Stage for Sandbox {
    fn accept(&mut self, mut command: Command) -> Result<()> {
        let Some(guest) = &mut self.guest else { return self.home.accept(command) };
        match &mut command.operation {
            Operation::Replay(recording, times) => return self.reissue(recording, *times),
            Operation::Step(Work { action: Action::Launch(launch), entry, .. }) if entry.caller.is_some() => {
                launch.checks = guest.checks;
            }
            _ => {}
        }
        self.tape.as_mut().map_or(Ok(()), |tape| tape.check_room(&command))?;
        let values = command.modules().flat_map(|module| module.saved_values()).map(|(_, value)| value);
        for buffer in values.chain(command.uses.iter().map(|usage| usage.buffer.clone())) {
            guest.mirror(&buffer, &mut self.home, self.tape.as_mut())?;
        }
        self.tape.as_mut().map_or(Ok(()), |tape| tape.add(&command, &mut guest.queue))?;
        home::execute(&mut guest.queue, command)
    }

    fn allocate(&mut self, bytes: u64) -> Result<Buffer> {
        self.home.allocate(bytes)
    }

    fn queue(&mut self) -> &mut Queue {
        self.guest.as_mut().map_or(&mut self.home.queue, |guest| &mut guest.queue)
    }
}

impl Guest {
    fn mirror(&mut self, buffer: &Buffer, home: &mut Home, tape: Option<&mut Tape>) -> Result<()> {
        if !home.heap.holds(buffer.span()) || self.mirrored.contains_key(&buffer.serial()) {
            return Ok(());
        }
        let pages = buffer.address() / PAGE..buffer.span().end().div_ceil(PAGE);
        let missing: Vec<u64> = pages.filter(|page| !self.pages.contains(page)).collect();
        for run in missing.chunk_by(|a, b| a + 1 == *b) {
            let span = Span { address: run[0] * PAGE, bytes: run.len() as u64 * PAGE };
            self.queue.retrying(|queue| queue.link.worker.create_memory(span))?;
            self.pages.extend(run);
        }
        if buffer.serial() < self.first_new_serial && buffer.loss().is_none() {
            carry(buffer, &mut home.queue, &mut self.queue)?;
            tape.map_or(Ok(()), |tape| tape.add_initial(buffer, &mut self.queue))?;
        }
        self.mirrored.insert(buffer.serial(), buffer.downgrade());
        Ok(())
    }
}

/// Copies a buffer's contents to the same address behind another queue, with what is unwritten.
fn carry(buffer: &Buffer, from: &mut Queue, to: &mut Queue) -> Result<()> {
    let condition = buffer.condition().clone();
    if let Condition::Blank(pattern, width) = condition {
        return to.run(&mut Work::new(Action::Fill { span: buffer.span(), pattern, width, unwritten: true }, &[]), &[]);
    }
    // A GPU cannot tell, so there the gaps are the elements that still hold what `empty` filled in.
    let filler = match &condition {
        Condition::WrittenBy(writer) if !from.link.worker.is_emulator() => writer.telling_filler(),
        _ => None,
    };
    let mut gaps = Vec::new();
    transfer::download(from, &Use::whole(buffer, Effect::Read), false, &mut |at, chunk| {
        if let Some((filler, width)) = filler {
            let elements = chunk.chunks_exact(width).map(|element| element.iter().all(|byte| *byte == filler));
            transfer::add_gaps(&mut gaps, buffer.address() + at, width as u64, elements);
        }
        transfer::upload(to, &Use::new(buffer, at, chunk.len() as u64, Effect::Update), &|within, piece| {
            piece.copy_from_slice(&chunk[within as usize..][..piece.len()]);
            Ok(())
        })
    })?;
    if !to.link.worker.is_emulator() {
        return Ok(());
    }
    if from.link.worker.is_emulator() {
        gaps = transfer::find_gaps(from, buffer)?;
    }
    let fill = |span| Work::new(Action::Fill { span, pattern: u32::MAX, width: 1, unwritten: true }, &[]);
    gaps.into_iter().try_for_each(|span| to.run(&mut fill(span), &[]))
}
