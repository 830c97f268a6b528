//! What a driver supplies to kernels: their parameters, a clock, `printf`, `assert`, `malloc` and `free`.

use super::interpreter::Interpreter;
use super::printf;
use crate::base::{Access, ErrorKind, Fault, Owner, Space};
use crate::device::{Attachments, Checks, Launch, PRINTF_CALL_LIMIT, Span};
use crate::emulator::code::{Instruction, Service};
use crate::emulator::lanes::{Lanes, Row, each, halves, join};
use crate::emulator::memory::addresses::space_of;
use std::io::Write;

/// What all warps of a launch share, and observers do not see.
pub struct Services<'a> {
    pub attachments: &'a Attachments,
    /// The launch's parameters, as memory that a kernel can address.
    pub params: Vec<u8>,
    /// Backward jumps and calls so far: the measure of time.
    pub jumps: u64,
    /// What reading the clock has added to that.
    pub clock: u64,
    prints: u64,
}

impl<'a> Services<'a> {
    pub fn new(attachments: &'a Attachments, launch: &Launch) -> Self {
        Self { attachments, params: launch.params.to_vec(), jumps: 0, clock: 0, prints: 0 }
    }
}

/// One thread's view of memory, by generic address.
struct Reader<'i, 'a, 'launch> {
    interpreter: &'i mut Interpreter<'a, 'launch>,
    lane: usize,
}

impl printf::Source for Reader<'_, '_, '_> {
    fn read(&mut self, generic: u64, bytes: usize) -> Result<u64, u64> {
        let Interpreter { scene, observers, .. } = self.interpreter;
        let [low, high] = halves(generic);
        let space = space_of(high);
        let address = if space == Space::Global { generic } else { low.into() };
        let mut word = [0; 8];
        scene.peek(self.lane, space, address, &mut word[..bytes]).ok_or(generic)?;
        let span = Span { address, bytes: bytes as u64 };
        observers.iter_mut().for_each(|observer| observer.prints(scene, self.lane, space, span));
        Ok(u64::from_le_bytes(word))
    }
}

impl Interpreter<'_, '_> {
    pub fn serve(&mut self, service: Service, instruction: &Instruction, lanes: Lanes) {
        let rows: Vec<Row> = instruction.sources.iter().map(|&slot| *self.scene.row(slot)).collect();
        let mut results = [Row::default(); 2];
        let mut text = vec![];
        for lane in each(lanes) {
            let argument =
                |index: usize| rows.get(2 * index..2 * index + 2).map_or(0, |pair| join(pair[0][lane], pair[1][lane]));
            let result = match service {
                Service::Printf => self.print(lane, argument(0), argument(1), &mut text),
                Service::Assert => self.fail_assertion(lane, argument(0)),
                Service::Malloc => Ok(self.scene.memory.allocate(argument(0)).unwrap_or(0)),
                Service::Free => self.free(lane, argument(0)),
            };
            [results[0][lane], results[1][lane]] = halves(result.unwrap_or_else(|address| self.refuse(lane, address)));
        }
        // Nobody may be listening any more, which is no fault of the kernel's.
        let _ = (&self.services.attachments.output).write_all(&text);
        let mut registers = self.scene.registers(lanes);
        instruction.results.iter().zip(&results).for_each(|(&slot, row)| registers.set(slot, row));
    }

    /// Returns the number of arguments, as a GPU does.
    fn print(&mut self, lane: usize, format: u64, arguments: u64, text: &mut Vec<u8>) -> Result<u64, u64> {
        self.services.prints += 1;
        if self.services.prints > PRINTF_CALL_LIMIT {
            self.scene.findings.outcome.dropped_prints += 1;
            return Ok(0);
        }
        if format == 0 {
            return Ok(u64::MAX);
        }
        printf::format(&mut Reader { interpreter: self, lane }, format, arguments, text)
    }

    fn fail_assertion(&mut self, lane: usize, message: u64) -> Result<u64, u64> {
        let condition = printf::string(&mut Reader { interpreter: self, lane }, message, usize::MAX)?;
        self.fail(ErrorKind::DeviceAssert, 1 << lane, String::from_utf8_lossy(&condition).into_owned());
        Ok(0)
    }

    fn free(&mut self, lane: usize, address: u64) -> Result<u64, u64> {
        if address != 0 && !self.scene.memory.free(address) {
            let detail = format!("free was given {address:#x}, which is not from malloc or has been freed already");
            self.fail(ErrorKind::DeviceFault, 1 << lane, detail);
        }
        Ok(0)
    }

    /// Ends a thread whose string or arguments lie where no memory is.
    fn refuse(&mut self, lane: usize, address: u64) -> u64 {
        let kind =
            if self.scene.launch.checks == Checks::Off { ErrorKind::DeviceFault } else { ErrorKind::OutOfBounds };
        let access = Some(Access { space: Space::Generic, owner: Owner::Unknown, offset: address as i64, bytes: 1 });
        self.scene.report(kind, lane, |_, fault| Fault {
            access,
            detail: "an illegal address in printf".into(),
            ..fault
        });
        self.stop(1 << lane);
        0
    }
}
