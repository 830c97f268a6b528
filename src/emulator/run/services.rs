//! What a driver supplies to kernels: a clock, `printf`, `assert`, `malloc` and `free`.
//!
//! Their results depend on the order of the blocks, so none is available while blocks run in parallel.

use super::interpreter::Interpreter;
use super::{MemoryHandle, printf};
use crate::base::{Access, ErrorKind, Fault, Space};
use crate::device::{Checks, PRINTF_CALL_LIMIT, Span};
use crate::emulator::code::{Instruction, Service};
use crate::emulator::lanes::{Row, Threads, WARP, each, halves, join};
use crate::emulator::memory::Memory;
use crate::emulator::memory::addresses::space_of;
use std::io::Write;

/// One thread's view of memory, by generic address.
struct Reader<'i, 'a, 'launch> {
    interpreter: &'i mut Interpreter<'a, 'launch>,
    thread: usize,
}

impl printf::Source for Reader<'_, '_, '_> {
    fn read(&mut self, generic: u64, bytes: usize) -> Result<u64, u64> {
        let Interpreter { scene, core, .. } = self.interpreter;
        let [low, high] = halves(generic);
        let space = space_of(high);
        let address = if space == Space::Global { generic } else { low.into() };
        let mut word = [0; 8];
        scene.peek(self.thread, space, address, &mut word[..bytes]).ok_or(generic)?;
        let span = Span { address, bytes: bytes as u64 };
        core.observer.prints(scene, self.thread, space, span);
        Ok(u64::from_le_bytes(word))
    }
}

impl Interpreter<'_, '_> {
    /// `None` while blocks run in parallel.
    fn heap(&mut self) -> Option<&mut Memory> {
        match &mut self.scene.memory {
            MemoryHandle::Exclusive(memory) => Some(memory),
            MemoryHandle::Shared(_) => None,
        }
    }

    /// `None`, and the round is aborted, while blocks run in parallel.
    pub fn read_clock(&mut self, ticks: bool) -> Option<u64> {
        if self.core.speculation.is_some() {
            self.abort();
            return None;
        }
        // Large ticks keep a loop that waits for time to pass short.
        self.core.clock += if ticks { 1000 } else { 0 };
        self.core.changes += 1;
        Some(self.core.clock + self.core.jumps)
    }

    pub fn serve(&mut self, service: Service, instruction: &Instruction, threads: &Threads) {
        let is_rehearsal = self.core.rehearsal.is_some();
        if self.core.speculation.is_some() || is_rehearsal && matches!(service, Service::Malloc | Service::Free) {
            return self.abort();
        }
        self.core.charge(threads.count().into());
        self.core.changes += 1;
        let mut text = vec![];
        for (warp, lanes) in threads.parts() {
            let rows: Vec<Row> = instruction.sources.iter().map(|&slot| self.scene.row(slot, warp)).collect();
            let mut results = [Row::default(); 2];
            for lane in each(lanes) {
                let thread = warp * WARP + lane;
                let argument = |index: usize| {
                    rows.get(2 * index..2 * index + 2).map_or(0, |pair| join(pair[0][lane], pair[1][lane]))
                };
                let result = match service {
                    Service::Printf => self.print(thread, argument(0), argument(1), &mut text),
                    Service::Assert => self.fail_assertion(thread, argument(0)),
                    Service::Malloc => Ok(self.heap().and_then(|heap| heap.allocate(argument(0))).unwrap_or(0)),
                    Service::Free => self.free(thread, argument(0)),
                };
                let result = result.unwrap_or_else(|address| self.refuse(thread, address));
                [results[0][lane], results[1][lane]] = halves(result);
            }
            for (slot, row) in instruction.results.iter().zip(&results) {
                self.scene.block.registers.set_lanes(slot.register(self.base), warp, lanes, row);
            }
        }
        if !is_rehearsal {
            // Nobody may be listening any more, which is no fault of the kernel's.
            let _ = (&self.core.attachments.output).write_all(&text);
        }
    }

    /// Returns the number of arguments, as a GPU does.
    fn print(&mut self, thread: usize, format: u64, arguments: u64, text: &mut Vec<u8>) -> Result<u64, u64> {
        self.core.prints += 1;
        if self.core.prints > PRINTF_CALL_LIMIT {
            self.scene.findings.outcome.dropped_prints += u64::from(self.core.rehearsal.is_none());
            return Ok(0);
        }
        if format == 0 {
            return Ok(u64::MAX);
        }
        printf::format(&mut Reader { interpreter: self, thread }, format, arguments, text)
    }

    fn fail_assertion(&mut self, thread: usize, message: u64) -> Result<u64, u64> {
        let condition = printf::string(&mut Reader { interpreter: self, thread }, message, usize::MAX)?;
        self.fail(ErrorKind::DeviceAssert, &Threads::only(thread), String::from_utf8_lossy(&condition).into_owned());
        Ok(0)
    }

    fn free(&mut self, thread: usize, address: u64) -> Result<u64, u64> {
        if address != 0 && !self.heap().is_some_and(|heap| heap.free(address)) {
            let detail = format!("free was given {address:#x}, which is not from malloc or has been freed already");
            self.fail(ErrorKind::DeviceFault, &Threads::only(thread), detail);
        }
        Ok(0)
    }

    /// Ends a thread whose string or arguments lie where no memory is.
    fn refuse(&mut self, thread: usize, address: u64) -> u64 {
        let kind =
            if self.scene.launch.checks == Checks::Off { ErrorKind::DeviceFault } else { ErrorKind::OutOfBounds };
        let access = Some(Access::at(Space::Generic, address, 1));
        self.scene.report(kind, thread, |_, fault| Fault {
            access,
            detail: "an illegal address in printf".into(),
            ..fault
        });
        self.stop(&Threads::only(thread));
        0
    }
}
