//! Reports an instruction's use against its rules, which the code before it has tested for.

use super::Actor;
use super::interpreter::Interpreter;
use crate::base::{ErrorKind, Fault};
use crate::device::Checks;
use crate::emulator::code::{Instruction, Misuse, Pc, Site};
use crate::emulator::lanes::{Threads, WARP};

impl Interpreter<'_, '_> {
    pub fn misuse(&mut self, misuse: Misuse, instruction: &Instruction, threads: &Threads) {
        let thread = threads.first();
        let word = instruction.sources.first().map_or(0, |&slot| self.scene.row(slot, thread / WARP)[thread % WARP]);
        let (kind, detail) = match misuse {
            Misuse::BulkSize => {
                (ErrorKind::Misaligned, format!("a bulk copy has {word} bytes, which is no multiple of 16"))
            }
            Misuse::ReducedType => {
                (ErrorKind::DeviceFault, "its tensor map's element type has no such reduction".into())
            }
            Misuse::PartialWarpgroup => {
                (ErrorKind::Barrier, format!("wgmma takes whole warpgroups of 128 threads, and the block has {word}"))
            }
            Misuse::EarlyAccumulator if self.scene.launch.checks == Checks::Off => return,
            Misuse::EarlyAccumulator => {
                let site = Site { at: word as usize, ..instruction.site };
                return self.scene.report(ErrorKind::Race, thread, |scene, fault| {
                    let pc = scene.kernel.code.iter().position(|other| other.site == site);
                    let other = pc.map(|pc| scene.witness(Actor { pc: pc as Pc, ..scene.actor(thread) }));
                    let detail = "it used the result of a wgmma that may still be running; a wgmma.commit_group and \
                                  then a wgmma.wait_group must come between";
                    Fault { other, detail: detail.into(), ..fault }
                });
            }
        };
        self.fail(kind, threads, detail);
    }
}
