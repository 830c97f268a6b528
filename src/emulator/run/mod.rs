//! The interpreter.
//!
//! One thread of the host runs everything, in a fixed order, so runs repeat exactly. A block runs to its end unless it
//! waits for another; only then do further blocks start beside it.

mod barriers;
mod exchange;
mod findings;
mod interpreter;
mod observer;
mod printf;
mod requests;
mod services;
mod state;
mod textures;
mod transfer;

pub use findings::Findings;
pub use interpreter::STACK_BYTES;
pub use observer::{Actor, Meeting, Observer, Scene};
pub use requests::Request;
pub use state::{Arrival, Block, Group};

use super::code::Kernel;
use super::lanes::{Row, WARP};
use super::memory::addresses::GRID_WORKSPACE;
use super::memory::{Mapping, Memory};
use crate::device::{Attachments, Launch};
use interpreter::Interpreter;
use services::Services;
use state::{Frame, State, Warp};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

pub const MULTIPROCESSORS: u32 = 132;
pub const THREADS_PER_MULTIPROCESSOR: u32 = 2048;
pub const BLOCKS_PER_MULTIPROCESSOR: u32 = 32;

/// Jumps and calls that a block may make before the other blocks get a turn.
const JUMPS_PER_BLOCK_TURN: u64 = 1 << 20;

/// After a fault has ended a thread, the launch is given up once so many rounds pass in which no block ends.
const ROUNDS_AFTER_A_FAULT: u32 = 16;

/// Why a block or a warp stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    /// Each of its threads has exited or stands at a barrier.
    Over,
    /// It polls memory that only another can change.
    Spinning,
    /// Its time was up.
    Busy,
    /// The launch must end.
    Aborted,
}

struct Resident {
    block: Block,
    warps: Vec<Warp>,
}

struct Grid<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    constants: Vec<Row>,
    frame: Rc<Frame>,
    observers: Vec<Box<dyn Observer>>,
    memory: &'a mut Memory,
    findings: &'a mut Findings,
    services: Services<'a>,
}

pub fn launch(
    kernel: &Kernel,
    launch: &Launch,
    observers: Vec<Box<dyn Observer>>,
    memory: &mut Memory,
    findings: &mut Findings,
    attachments: &Attachments,
) {
    let has_workspace = kernel.uses_grid_workspace && memory.map(Mapping::private(GRID_WORKSPACE));
    let constants = kernel.constants.iter().map(|constant| constant.row(launch)).collect();
    let frame = Rc::new(Frame::of_kernel(&kernel.functions[0]));
    let services = Services::new(attachments, launch);
    let mut grid = Grid { kernel, launch, constants, frame, observers, memory, findings, services };
    grid.run();

    if has_workspace {
        memory.unmap(GRID_WORKSPACE.address);
    }
}

impl Grid<'_> {
    fn run(&mut self) {
        let warps = self.launch.block.volume().div_ceil(WARP as u64).max(1);
        let per_multiprocessor = u64::from(THREADS_PER_MULTIPROCESSOR) / (warps * WARP as u64);
        let seats =
            (per_multiprocessor.clamp(1, BLOCKS_PER_MULTIPROCESSOR.into()) * u64::from(MULTIPROCESSORS)) as usize;
        let mut waiting = 0..self.launch.grid.volume();
        let (mut running, mut vacant) = (Vec::<Box<Resident>>::new(), vec![]);
        let (mut wanted, mut fruitless) = (1, 0);
        while fruitless < ROUNDS_AFTER_A_FAULT {
            for number in waiting.by_ref().take(wanted.min(seats).saturating_sub(running.len())) {
                let mut resident = vacant.pop().unwrap_or_else(|| self.new_resident(running.len(), warps as usize));
                self.start(&mut resident, number);
                running.push(resident);
            }
            let before = running.len();
            let mut worst = Turn::Over;
            vacant.extend(running.extract_if(.., |resident| {
                let turn = if worst == Turn::Aborted { worst } else { self.run_block(resident) };
                worst = worst.max(turn);
                turn == Turn::Over
            }));
            if before == 0 || worst == Turn::Aborted {
                return;
            }
            let stalled = running.len() == before;
            fruitless = if stalled && self.findings.threads_ended { fruitless + 1 } else { 0 };
            wanted = match worst {
                _ if !stalled => 1,
                Turn::Spinning => 2 * before,
                _ => before + 1,
            };
        }
    }

    fn new_resident(&self, seat: usize, warps: usize) -> Box<Resident> {
        let mut warps: Vec<Warp> = (0..warps).map(|index| Warp::new(index, self.launch.block)).collect();
        warps.iter_mut().for_each(|warp| warp.make_room(&self.frame));
        Box::new(Resident { block: Block { seat, ..Block::default() }, warps })
    }

    fn start(&mut self, Resident { block, warps }: &mut Resident, number: u64) {
        block.start(number, self.kernel, self.launch);
        for (warp, lanes) in warps.iter_mut().zip(block.alive) {
            warp.traced = false;
            warp.groups.clear();
            warp.park(Group { frame: self.frame.clone(), pc: 0, lanes, state: State::Ready });
        }
        self.observers.iter_mut().for_each(|observer| observer.block_starts(block));
    }

    fn run_block(&mut self, Resident { block, warps }: &mut Resident) -> Turn {
        let deadline = self.services.jumps + JUMPS_PER_BLOCK_TURN;
        // A warp that spins may be released by a later one of its block, so one idle round proves nothing.
        let mut idle_rounds = 0;
        while block.threads_alive > 0 {
            let progress = block.progress;
            let mut worst = Turn::Over;
            for warp in warps.iter_mut().filter(|warp| !warp.groups.is_empty()) {
                worst = worst.max(self.interpreter(block, warp).take_turn());
                if worst == Turn::Aborted || self.services.attachments.abandoned.load(Relaxed) {
                    return Turn::Aborted;
                }
            }
            idle_rounds = if block.progress == progress && worst < Turn::Busy { idle_rounds + 1 } else { 0 };
            match worst {
                Turn::Over if idle_rounds > 0 => {
                    let stuck: Vec<_> = warps.iter().flat_map(|warp| barriers::waiters(block.number, warp)).collect();
                    self.interpreter(block, &mut warps[0]).report_deadlock(&stuck);
                    return if self.findings.outcome.fatal { Turn::Aborted } else { Turn::Over };
                }
                Turn::Spinning if idle_rounds > 1 => return worst,
                _ if self.services.jumps > deadline => return worst.max(Turn::Spinning),
                _ => {}
            }
        }
        Turn::Over
    }
}

impl<'a> Grid<'a> {
    fn interpreter<'b>(&'b mut self, block: &'b mut Block, warp: &'b mut Warp) -> Interpreter<'b, 'a> {
        let group = Group { frame: self.frame.clone(), pc: 0, lanes: 0, state: State::Ready };
        let Self { kernel, launch, constants, memory, findings, observers, services, .. } = self;
        Interpreter::new(Scene { kernel, launch, constants, memory, findings, block, warp, group }, observers, services)
    }
}
