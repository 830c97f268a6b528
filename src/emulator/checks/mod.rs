//! The checks. They observe the interpreter, which knows none of them.
//!
//! Each first tries to clear a whole block's request at once, and looks at single warps and lanes only if it cannot.

mod bounds;
mod divergence;
mod places;
mod proxies;
mod races;
mod source;
mod traffic;
mod undefined;

pub use bounds::Bounds;
pub use places::Places;
pub use races::{Treatment, Treatments};
pub use traffic::passes;

use super::code::{Kernel, Op, Queue, Scope};
use super::host::vectorized;
use super::lanes::{Lanes, Threads};
use super::module::Module;
use super::run::{Arrival, Block, Meeting, Observer, Reach, Request, Scene, WarpRequest, Watcher};
use crate::base::{AccessKind, Space};
use crate::device::{Checks, Launch, Span};
use crate::ptx::unoptimised::Inspection;
use divergence::Divergence;
use proxies::Proxies;
use races::Races;
use source::Source;
use std::sync::LazyLock;
use traffic::Traffic;
use undefined::{Undefined, Written};

/// Whether our own kernels are checked for races and divergence, as in the tests. It slows array operations.
static CHECKS_BUILTINS: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("RHAI_CUDA_CHECK_BUILTINS").is_some_and(|value| value == "1"));

/// How many more requests of one warp a check looks at lane by lane once it has an error, before it passes over the code
/// at fault. Such a look is tens of times slower than running, and by then would only repeat the error.
const LOOKS_AFTER_AN_ERROR: u32 = 1 << 14;

/// What the checks know of a launch before it runs.
pub struct Watch<'a> {
    kernel: &'a Kernel,
    treatments: &'a [Treatment],
    launch: &'a Launch,
    module: &'a Module,
    places: Places,
}

impl<'a> Watch<'a> {
    pub fn new(kernel: &'a Kernel, treatments: &'a [Treatment], launch: &'a Launch, module: &'a Module) -> Self {
        Self { kernel, treatments, launch, module, places: Places::new(kernel, launch, module) }
    }
}

impl Watcher for Watch<'_> {
    fn reach(&self) -> Option<Reach> {
        (self.launch.checks != Checks::Traffic).then(|| self.places.reach(self.kernel))
    }

    fn observer(&self, writable: Option<&[Span]>) -> Box<dyn Observer + '_> {
        let Self { kernel, treatments, launch, module, ref places } = *self;
        // Races and traffic are judged on the build that gives the values.
        let is_twin = module.source.is_some();
        let is_checked = launch.checks != Checks::Off;
        let is_suspect =
            !is_twin && (matches!(launch.checks, Checks::On | Checks::Traffic) || is_checked && *CHECKS_BUILTINS);
        let meets = kernel.code.iter().any(|instruction| matches!(instruction.op, Op::Barrier(_) | Op::Exchange(_)));
        Box::new(Observers {
            bounds: is_checked.then(|| Bounds::new(places, kernel)),
            races: is_suspect.then(|| Races::new(places, kernel, treatments, launch, writable)),
            proxies: is_suspect.then(|| Proxies::new(places, kernel)).flatten(),
            divergence: (is_suspect && meets).then(Divergence::default),
            undefined: is_checked.then(|| Undefined::new(places, kernel, launch.checks == Checks::BuiltinCopy)),
            written: (!is_checked).then(|| Written::new(kernel)),
            traffic: (launch.checks == Checks::Traffic && !is_twin).then(Traffic::default),
            source: is_twin.then(|| Source::new(places, kernel, launch, module)),
        })
    }
}

/// The checks that are on, for one core.
struct Observers<'a> {
    bounds: Option<Bounds<'a>>,
    races: Option<Races<'a>>,
    proxies: Option<Proxies<'a>>,
    divergence: Option<Divergence>,
    undefined: Option<Undefined<'a>>,
    /// Keeps global memory's marks true in a launch without checks.
    written: Option<Written>,
    traffic: Option<Traffic>,
    source: Option<Source<'a>>,
}

/// Calls a hook of each of these checks that is on.
macro_rules! tell {
    ($observers:ident: $($check:ident),* => $hook:ident $arguments:tt) => {{
        $(if let Some(check) = &mut $observers.$check {
            check.$hook $arguments;
        })*
    }};
}

impl Observer for Observers<'_> {
    fn block_starts(&mut self, block: &Block) {
        tell!(self: races, proxies, divergence, undefined, source => block_starts(block));
    }

    fn admits(&mut self, scene: &Scene, request: &Request) -> bool {
        self.bounds.as_mut().is_none_or(|bounds| bounds.admits(scene, request))
    }

    fn screen(&mut self, scene: &mut Scene, request: &WarpRequest) -> Lanes {
        self.bounds.as_ref().map_or(0, |bounds| bounds.screen(scene, request))
    }

    fn request(&mut self, scene: &mut Scene, request: &Request) {
        if let Some(written) = &mut self.written {
            if request.space == Space::Global && request.op.kind != AccessKind::Load {
                written.add(scene, request);
            }
            return;
        }
        vectorized(
            #[inline(always)]
            || tell!(self: races, proxies, divergence, undefined, traffic, source => request(scene, request)),
        );
    }

    fn wants_probes(&self) -> bool {
        self.races.is_some()
    }

    fn probe(&mut self, scene: &mut Scene, request: &Request) {
        tell!(self: races => request(scene, request));
    }

    fn inspect(&mut self, scene: &mut Scene, inspection: &Inspection, threads: &Threads) {
        vectorized(
            #[inline(always)]
            || match inspection {
                Inspection::Division if self.bounds.is_some() => source::values::division(scene, threads),
                Inspection::Entry => tell!(self: undefined => enter(scene, threads)),
                Inspection::Declaration => tell!(self: undefined => declare(scene, threads)),
                _ => tell!(self: source => inspect(scene, inspection, threads)),
            },
        );
    }

    fn instruction(&mut self, scene: &mut Scene, warp: usize, lanes: Lanes) {
        tell!(self: undefined => instruction(scene, warp, lanes));
    }

    fn prints(&mut self, scene: &mut Scene, thread: usize, space: Space, span: Span) {
        tell!(self: undefined => prints(scene, thread, space, span));
    }

    fn warps_meet(&mut self, scene: &mut Scene, warps: Lanes) {
        tell!(self: races => warps_meet(scene, warps));
    }

    fn exchange(&mut self, scene: &mut Scene, meeting: &Meeting) {
        vectorized(
            #[inline(always)]
            || tell!(self: races, divergence, undefined => exchange(scene, meeting)),
        );
    }

    fn barrier_opens(&mut self, scene: &mut Scene, arrivals: &[Arrival]) {
        tell!(self: races, divergence, source => barrier_opens(scene, arrivals));
    }

    fn fence(&mut self, scene: &mut Scene, threads: &Threads, scope: Scope) {
        tell!(self: races => fence(scene, threads, scope));
    }

    fn commit(&mut self, scene: &mut Scene, threads: &Threads, queue: Queue) {
        tell!(self: races => commit(scene, threads, queue));
    }

    fn leaves_cluster(&mut self, scene: &mut Scene) {
        tell!(self: races => leaves_cluster(scene));
    }

    fn proxy_fence(&mut self, scene: &mut Scene, threads: &Threads) {
        tell!(self: proxies => proxy_fence(scene, threads));
    }

    fn swaps_shared(&mut self, seats: [usize; 2]) {
        tell!(self: undefined => swaps_shared(seats));
    }

    fn awaits(&mut self, scene: &mut Scene, threads: &Threads, queue: Queue, pending: u32) {
        tell!(self: races => awaits(scene, threads, queue, pending));
    }
}

/// A check's state for a block that starts, which an earlier block in its seat may have left.
fn seat<'a, T: Default>(seats: &'a mut Vec<T>, block: &Block) -> &'a mut T {
    seats.resize_with(seats.len().max(block.seat + 1), T::default);
    &mut seats[block.seat]
}
