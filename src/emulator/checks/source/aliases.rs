//! Finds two names for the same memory, where the code takes them for separate.

use crate::base::{AccessKind, ErrorKind, Fault, Space};
use crate::device::{Launch, Region};
use crate::emulator::checks::places::Places;
use crate::emulator::checks::seat;
use crate::emulator::code::{Kernel, Origin};
use crate::emulator::lanes::each;
use crate::emulator::memory::addresses::overlap;
use crate::emulator::module::Module;
use crate::emulator::run::{Actor, Block, Request, Scene};
use crate::ptx::unoptimised::{Place, SourceVariable};
use rustc_hash::FxHashMap;

/// The most addresses whose use through parameters is remembered.
const MOST_ADDRESSES: usize = 1 << 20;

/// Each thread of a request, with its address.
fn accesses<'a>(request: &'a Request) -> impl Iterator<Item = (usize, u64)> + 'a {
    request.threads.parts().flat_map(|(warp, lanes)| {
        let part = request.part(warp, lanes);
        each(lanes).map(move |lane| (part.thread(lane), part.address(lane)))
    })
}

/// Memory that changes must be reached through its `__restrict__` pointer alone.
pub struct Restricted {
    /// Each pointer that overlaps another: its offset among the parameters, its name, and whether it is restricted.
    pointers: Vec<(u32, String, bool)>,
    /// By address, a bit for each of those that has accessed it, and whether any wrote.
    users: FxHashMap<u64, (u64, bool)>,
}

impl Restricted {
    /// `None` unless a restricted pointer's array overlaps another's.
    pub fn new(kernel: &Kernel, launch: &Launch, module: &Module) -> Option<Self> {
        let function = kernel.code.first()?.site.function;
        let is_declared = |variable: &&SourceVariable| variable.is_parameter && variable.scope == Some((function, 0));
        let declared = || module.source.iter().flat_map(|source| &source.variables).filter(is_declared);
        declared().find(|parameter| parameter.is_restrict)?;
        let overlaps = |offset: u32| {
            let (own, others): (Vec<&Region>, Vec<&Region>) =
                launch.regions.iter().partition(|it| it.param_offset == Some(offset));
            own.iter().any(|own| others.iter().any(|other| overlap(own.span, other.span)))
        };
        let placed =
            declared().zip(module.ptx.functions[function as usize].param_offsets()).filter(|it| overlaps(it.1));
        let pointers: Vec<_> = placed.map(|(it, offset)| (offset, it.name.clone(), it.is_restrict)).take(64).collect();
        pointers.iter().any(|pointer| pointer.2).then(|| Self { pointers, users: FxHashMap::default() })
    }

    pub fn request(&mut self, scene: &mut Scene, request: &Request) {
        let &[Origin::Param(offset)] = &request.op.origins[..] else { return };
        let Some(own) = self.pointers.iter().position(|pointer| pointer.0 == offset) else { return };
        for (thread, address) in accesses(request).take(MOST_ADDRESSES.saturating_sub(self.users.len())) {
            let (users, is_written) = self.users.entry(address).or_default();
            (*users, *is_written) = (*users | 1 << own, *is_written || request.op.kind != AccessKind::Load);
            let clashes = |other: &usize| {
                *other != own && *users >> other & 1 != 0 && (self.pointers[*other].2 || self.pointers[own].2)
            };
            if let Some(other) = (0..self.pointers.len()).find(clashes).filter(|_| *is_written) {
                let [first, second] = [own.min(other), own.max(other)].map(|index| &self.pointers[index].1);
                let detail = format!(
                    "changes memory that it reaches through both {first} and {second}, which __restrict__ rules out"
                );
                scene.warn(ErrorKind::Undefined, thread, |_, fault| Fault { detail, ..fault });
                return self.pointers.clear();
            }
        }
    }
}

/// A place in dynamic shared memory. Arrays go by their index among the kernel's variables.
#[derive(Clone, Copy, Default)]
struct Cell {
    /// The array through which it was written, while nothing has read it.
    unread: Option<usize>,
    /// An array whose value was overwritten unread, and the array and the thread that did so.
    lost: Option<(usize, usize, Actor)>,
}

/// All `extern __shared__` arrays are one. Taking turns at it is fine, but not reading back what another overwrote.
pub struct DynamicArrays {
    seats: Vec<FxHashMap<u64, Cell>>,
    names: Vec<String>,
}

impl DynamicArrays {
    /// `None` unless there are several.
    pub fn new(kernel: &Kernel, module: &Module) -> Option<Self> {
        kernel.variables.iter().filter(|variable| variable.bytes.is_none()).nth(1)?;
        let name = |symbol: &String| {
            let is_it = |it: &&SourceVariable| matches!(&it.places[..], [(_, Place::Memory(place))] if place == symbol);
            module.source.iter().flat_map(|source| &source.variables).find(is_it).map_or(symbol, |it| &it.name).clone()
        };
        Some(Self { seats: Vec::new(), names: kernel.variables.iter().map(|variable| name(&variable.name)).collect() })
    }

    pub fn block_starts(&mut self, block: &Block) {
        seat(&mut self.seats, block).clear();
    }

    pub fn request(&mut self, scene: &mut Scene, request: &Request, places: &Places) {
        if request.space != Space::Shared || request.span.end() <= scene.kernel.dynamic_shared.into() {
            return;
        }
        let array = if let &[Origin::Variable(index)] = &request.op.origins[..] { Some(index) } else { None };
        for (thread, address) in accesses(request) {
            let cell = self.seats[scene.block.seat].entry(address).or_default();
            if request.op.kind == AccessKind::Store {
                let lost = cell.unread.zip(array).map(|(old, new)| (old, new, scene.actor(thread))).or(cell.lost);
                *cell = Cell { unread: array, lost: lost.filter(|(old, ..)| array.is_some_and(|new| new != *old)) };
                continue;
            }
            cell.unread = None;
            if let Some((old, new, writer)) = cell.lost.filter(|(old, ..)| Some(*old) == array) {
                let (old, new) = (&self.names[old], &self.names[new]);
                let detail =
                    format!("uses {old} and {new} as separate arrays, but a store to {new} has overwritten {old}");
                return scene.report(ErrorKind::Undefined, thread, |scene, fault| {
                    let access = places.describe(scene, &request.op.origins, Space::Shared, request.span);
                    Fault { detail, other: Some(scene.witness(writer)), access: Some(access), ..fault }
                });
            }
        }
    }
}
