//! Where the guard pass meets loading, launching and waiting.

use super::context::Context;
use super::memory::Allocation;
use crate::base::{ErrorKind, Fault, Result};
use crate::device::guarded::{self, Ranges, SCRATCH_BYTES, Setting};
use crate::device::{Board, Image, Launch, Limit, Observations, PRINTF_CALL_LIMIT, Span, Step};
use crate::ptx::guard::{self, Guarded, GuardedKernel, Record, State, Word};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

pub const UNCHECKED_HINT: &str = "this was a checked launch; #{check: false} runs the kernel without guards";

/// Guards make frames larger, so recursion that fits the driver's usual 1 KiB a thread needs more with them.
const RECURSION_STACK: usize = 4 << 10;

const NO_ARENA: Span = Span { address: 1 << 62, bytes: 0 };

/// Finished launches are dropped from the log each time that it has grown by this many.
const LOG_PRUNING: usize = 256;

#[derive(Default)]
pub struct Guards {
    board_address: u64,
    /// Where all arrays live.
    pub arena: Option<Span>,
    /// Made with the first guarded module.
    scratch: Option<Allocation>,
    modules: FxHashMap<u32, Rc<Guarded>>,
    kernels: FxHashMap<u32, Kernel>,
    /// Whether any kernel could have left a pointer to the driver's heap behind.
    heap_is_in_use: bool,
    /// The launches that a fault may yet name: queued ones, and those of no graph or of a dropped one.
    live: Vec<Logged>,
    loose: Vec<Logged>,
    graphs: FxHashMap<u32, Recording>,
    /// The last table too large for the parameters, since a loop passes the same one each time.
    table: Option<(Ranges, Rc<Allocation>)>,
    dropped_prints: u64,
    // Kept so that a launch allocates nothing.
    ranges: Ranges,
    params: Vec<u8>,
}

struct Kernel {
    module: Rc<Guarded>,
    layout: GuardedKernel,
    uses_table: bool,
}

struct Logged {
    step: u64,
    module: Rc<Guarded>,
    launch: Launch,
    _table: Option<Rc<Allocation>>,
}

struct Recording {
    launches: Vec<Logged>,
    last_replay: u64,
}

impl Guards {
    pub fn new(board_address: u64) -> Self {
        Self { board_address, ..Self::default() }
    }

    /// The PTX to hand to the driver.
    pub fn instrument(&mut self, context: &Context, module: u32, image: &Image) -> Result<Arc<str>> {
        self.heap_is_in_use |= image.facts.uses_heap;
        if !image.guarded {
            return Ok(image.ptx.clone());
        }
        if self.scratch.is_none() {
            self.scratch = Some(Allocation::holding(&[0; SCRATCH_BYTES as usize])?);
        }
        let (ptx, guarded) = guard::instrument(&image.ptx, image.kept.as_ref(), PRINTF_CALL_LIMIT)
            .map_err(|error| error.note(UNCHECKED_HINT))?;
        if guarded.may_recurse {
            context.raise_limit(Limit::Stack, RECURSION_STACK)?;
        }
        self.modules.insert(module, Rc::new(guarded));
        Ok(ptx.into())
    }

    pub fn bind(&mut self, module: u32, entry: &str, function: u32) {
        let kernel = self.modules.get(&module).and_then(|module| {
            let layout = module.kernels.get(entry)?.clone();
            Some(Kernel { module: module.clone(), uses_table: layout.words.contains(&Word::Inline(0)), layout })
        });
        self.kernels.extend(kernel.map(|kernel| (function, kernel)));
    }

    pub fn awaits_predecessor(&self, function: u32) -> bool {
        self.kernels.get(&function).is_some_and(|kernel| kernel.module.awaits_predecessor)
    }

    pub fn forget(&mut self, module: u32) {
        if let Some(module) = self.modules.remove(&module) {
            self.kernels.retain(|_, kernel| !Rc::ptr_eq(&kernel.module, &module));
        }
    }

    /// The launch's parameters, followed by those of the guards.
    pub fn parameters<'a>(&'a mut self, board: &Board, step: u64, launch: &'a Launch, live: bool) -> Result<&'a [u8]> {
        let (Some(kernel), Some(scratch)) = (self.kernels.get(&launch.function), &self.scratch) else {
            return Ok(&launch.params);
        };
        let mut table = None;
        if kernel.uses_table {
            let allows_driver_memory = self.heap_is_in_use || kernel.module.uses_driver_memory;
            // There is no arena before the first array.
            self.ranges.set(&launch.regions, allows_driver_memory.then(|| self.arena.unwrap_or(NO_ARENA)));
            if !self.ranges.fit_in_parameters() {
                if self.table.as_ref().is_none_or(|(ranges, _)| *ranges != self.ranges) {
                    let copy = Allocation::holding(bytemuck::cast_slice(self.ranges.words()))?;
                    self.table = Some((self.ranges.clone(), Rc::new(copy)));
                }
                table = self.table.as_ref().map(|(_, copy)| copy.clone());
            }
        }
        let setting = Setting {
            step,
            stamps: live,
            board: self.board_address,
            scratch: scratch.address,
            ranges: &self.ranges,
            table: table.as_ref().map_or(0, |table| table.address),
        };
        guarded::pack(&kernel.layout, launch, &setting, &mut self.params);

        let logged = Logged { step, module: kernel.module.clone(), launch: launch.clone(), _table: table };
        if live { &mut self.live } else { &mut self.loose }.push(logged);
        if self.live.len() % LOG_PRUNING == LOG_PRUNING - 1 {
            // In this order: a step's fault is on the board before the step counts as finished.
            let finished = board.finished.load(Acquire);
            let faulty = guarded::first_fault(board).map(|record| record.step);
            self.live.retain(|logged| logged.step > finished || Some(logged.step as u32) == faulty);
        }
        Ok(&self.params)
    }

    /// Keeps the launches of these steps, which were just captured, until the graph is recorded anew or dropped.
    pub fn record(&mut self, graph: u32, steps: &[Step]) {
        let ids: FxHashSet<u64> = steps.iter().map(|step| step.id).collect();
        let launches = self.loose.extract_if(.., |logged| ids.contains(&logged.step)).collect();
        let dropped = match steps {
            [] => self.graphs.remove(&graph),
            _ => self.graphs.insert(graph, Recording { launches, last_replay: 0 }),
        };
        self.loose.extend(dropped.into_iter().flat_map(|recording| recording.launches));
    }

    pub fn note_replay(&mut self, graph: u32, step: u64) {
        self.graphs.entry(graph).and_modify(|recording| recording.last_replay = step);
    }

    /// The step whose fault is on the board; for a recorded one, the last replay of it.
    pub fn faulty_step(&self, board: &Board) -> Option<u64> {
        let step = self.logged(&guarded::first_fault(board)?)?.step;
        let holds_it = |recording: &&Recording| recording.launches.iter().any(|logged| logged.step == step);
        Some(self.graphs.values().filter(holds_it).map(|recording| recording.last_replay).fold(step, u64::max))
    }

    fn logged(&self, record: &Record) -> Option<&Logged> {
        let recorded = self.graphs.values().flat_map(|recording| &recording.launches);
        self.live.iter().chain(&self.loose).chain(recorded).find(|logged| logged.step as u32 == record.step)
    }

    /// Counts the `printf` calls that were skipped, and gives the next launch a full allowance. The stream is idle.
    pub fn count_prints(&mut self) -> Result<()> {
        let Some(scratch) = &self.scratch else { return Ok(()) };
        let offset = std::mem::offset_of!(State, printf_calls) as u64;
        let calls = scratch.read_word(offset)?;
        if calls > 0 {
            self.dropped_prints += calls.saturating_sub(PRINTF_CALL_LIMIT);
            scratch.write(offset, &[0; 8])?;
        }
        Ok(())
    }

    /// Takes the fault and the count of dropped prints.
    pub fn collect(&mut self, context: &Context, board: &Board) -> Observations {
        let fault = guarded::first_fault(board).map(|first| match self.logged(&first) {
            Some(Logged { step, launch, module, .. }) => guarded::decode(board, &first, *step, launch, &module.sites),
            None => {
                Fault::of_step(ErrorKind::DeviceFault, first.step.into(), "it overwrote the record of its fault".into())
            }
        });
        if let (Some(_), Some(scratch)) = (&fault, &self.scratch) {
            guarded::clear_report(board);
            // This fails only where the context is dead, which the wait reports.
            let _ = context.fill(Span { address: scratch.address, bytes: SCRATCH_BYTES }, 0, 1);
        }
        self.live.clear();
        self.loose.clear();
        let dropped_prints = std::mem::take(&mut self.dropped_prints);
        Observations { faults: fault.into_iter().collect(), dropped_prints, ..Observations::default() }
    }
}
