//! `tex`.

use super::lowering::Lowering;
use crate::emulator::arithmetic::Type;
use crate::emulator::code::Op;
use crate::emulator::lanes::Slot;
use crate::ptx::Operand;

impl Lowering<'_, '_> {
    pub fn read_texture(&mut self) -> Option<()> {
        let read = self.instruction().texture_read()?;
        let (Operand::List(channels), Operand::List(address)) = (self.operand(0)?, self.operand(1)?) else {
            return None;
        };
        let [handle, Operand::List(coordinates)] = &address[..] else { return None };
        let mut sources = self.read(handle, Type::B64)?.to_vec();
        for coordinate in coordinates.get(..1 + usize::from(read.is_2d))? {
            sources.push(self.read(coordinate, Type::B32)?[0]);
        }
        let results = channels.iter().map(|channel| Some(self.target(channel)?[0]));
        let results: Vec<Slot> = results.collect::<Option<_>>()?;
        self.words.clear();
        self.emit(Op::Texture(read), &results, &sources);
        Some(())
    }
}
