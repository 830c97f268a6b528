//! The checks that need the unoptimised build, in which the code still has the shape of the source.

mod aliases;
mod exits;
pub mod values;

use super::places::Places;
use crate::device::Launch;
use crate::emulator::code::Kernel;
use crate::emulator::lanes::Threads;
use crate::emulator::module::Module;
use crate::emulator::run::{Arrival, Block, Request, Scene};
use crate::ptx::unoptimised::Inspection;
use aliases::{DynamicArrays, Restricted};
use exits::Exits;

pub struct Source<'a> {
    places: &'a Places,
    exits: Exits,
    restricted: Option<Restricted>,
    dynamic_arrays: Option<DynamicArrays>,
}

impl<'a> Source<'a> {
    pub fn new(places: &'a Places, kernel: &Kernel, launch: &Launch, module: &Module) -> Self {
        let (restricted, dynamic_arrays) =
            (Restricted::new(kernel, launch, module), DynamicArrays::new(kernel, module));
        Self { places, exits: Exits::default(), restricted, dynamic_arrays }
    }

    pub fn block_starts(&mut self, block: &Block) {
        self.exits.block_starts(block);
        self.dynamic_arrays.iter_mut().for_each(|arrays| arrays.block_starts(block));
    }

    pub fn inspect(&mut self, scene: &mut Scene, inspection: &Inspection, threads: &Threads) {
        match inspection {
            Inspection::Subscripts { action, subscripts } => values::subscripts(scene, *action, subscripts, threads),
            Inspection::Pointer { name, item_bytes, action } => {
                values::pointer(scene, name, *item_bytes, *action, threads)
            }
            Inspection::Shift { bits } => values::shift(scene, *bits, threads),
            Inspection::Overflow { operator } => values::overflow(scene, *operator, threads),
            Inspection::Branch => self.exits.work(scene, threads),
            Inspection::Return => self.exits.returns(scene, threads),
            Inspection::Entry | Inspection::Declaration | Inspection::Division => {}
        }
    }

    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        if request.op.internal {
            return;
        }
        self.exits.request(scene, request);
        self.restricted.iter_mut().for_each(|restricted| restricted.request(scene, request));
        self.dynamic_arrays.iter_mut().for_each(|arrays| arrays.request(scene, request, self.places));
    }

    pub fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {
        self.exits.barrier_opens(scene, arrivals);
    }
}
