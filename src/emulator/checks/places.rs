//! The arrays and variables that a launch may reach, and which of them an address belongs to.

use crate::base::{Access, AccessKind, Owner, Space};
use crate::device::{Launch, Span};
use crate::emulator::code::{Kernel, Op, Origin, Variable};
use crate::emulator::memory::addresses::overlap;
use crate::emulator::module::Module;
use crate::emulator::run::{Reach, Scene};
use crate::ptx::unoptimised::Local;
use smallvec::SmallVec;

/// A piece of memory with a name.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Never constant memory, which counts as global.
    pub space: Space,
    pub span: Span,
    name: Name,
}

#[derive(Clone, Copy)]
enum Name {
    Region(u32),
    /// Indexes the kernel's variables.
    Variable(usize),
    /// A variable of the module's that the kernel does not name, but may have a pointer to.
    Other,
}

pub struct Places {
    /// The launch's regions in their order, then the kernel's variables in theirs, then the others.
    all: Vec<Extent>,
    /// For each region, where its pointer stands in the parameters.
    params: SmallVec<[Option<u32>; 8]>,
}

impl Places {
    pub fn new(kernel: &Kernel, launch: &Launch, module: &Module) -> Self {
        let global = |span, name| Extent { space: Space::Global, span, name };
        let regions = launch.regions.iter().zip(0..).map(|(region, index)| global(region.span, Name::Region(index)));
        let variables = kernel.variables.iter().enumerate().map(|(index, variable)| Extent {
            space: if variable.space == Space::Const { Space::Global } else { variable.space },
            span: Span { address: variable.address, bytes: variable.bytes.unwrap_or(launch.dynamic_smem.into()) },
            name: Name::Variable(index),
        });
        let others = module.variables.iter().map(|span| global(*span, Name::Other));
        let params = launch.regions.iter().map(|region| region.param_offset).collect();
        Self { all: regions.chain(variables).chain(others).collect(), params }
    }

    /// `None` for a parameter that is no array. A local variable's span is within its frame.
    #[inline(always)]
    pub fn of(&self, origin: Origin) -> Option<&Extent> {
        match origin {
            Origin::Param(offset) => self.all.get(self.params.iter().position(|param| *param == Some(offset))?),
            Origin::Variable(index) => self.all.get(self.params.len() + index),
        }
    }

    /// Whether these origins say which places an access in `space` is meant for.
    #[inline(always)]
    pub fn are_known(&self, origins: &[Origin], space: Space) -> bool {
        origins.iter().all(|origin| self.of(*origin).is_some()) && self.meant(origins, space).next().is_some()
    }

    #[inline(always)]
    pub fn meant(&self, origins: &[Origin], space: Space) -> impl Iterator<Item = &Extent> {
        origins.iter().filter_map(|origin| self.of(*origin)).filter(move |place| place.space == space)
    }

    #[inline(always)]
    pub fn in_space(&self, space: Space) -> impl Iterator<Item = &Extent> {
        self.all.iter().filter(move |place| place.space == space)
    }

    /// What the origins of a kernel's accesses say about its use of global memory.
    pub fn reach(&self, kernel: &Kernel) -> Reach {
        // For what it reads or updates, and for what it writes or updates: the spans, and whether those are all.
        let mut sides = [(vec![], true), (vec![], true)];
        for instruction in &kernel.code {
            let Op::Memory(op) = &instruction.op else { continue };
            let is_known = |space| self.are_known(&op.origins, space);
            let is_elsewhere = || op.space == Space::Generic && (is_known(Space::Shared) || is_known(Space::Local));
            if !matches!(op.space, Space::Global | Space::Generic) || !is_known(Space::Global) && is_elsewhere() {
                continue;
            }
            let has_side = [op.kind != AccessKind::Store, op.kind != AccessKind::Load];
            for ((spans, is_complete), _) in sides.iter_mut().zip(has_side).filter(|side| side.1) {
                *is_complete &= is_known(Space::Global);
                for place in self.meant(&op.origins, Space::Global) {
                    spans.extend((!spans.contains(&place.span)).then_some(place.span));
                }
            }
        }
        let [(read, reads_are_known), (written, is_complete)] = sides;
        let reads_written = !reads_are_known || read.iter().any(|a| written.iter().any(|b| overlap(*a, *b)));
        Reach { written, is_complete, reads_written }
    }

    /// Describes an access: against the nearest place that it is meant for, or else the one that it lies in.
    pub fn describe(&self, scene: &Scene, origins: &[Origin], space: Space, span: Span) -> Access {
        let distance = |place: &&Extent| {
            let span_there = place.span_in(scene);
            span_there.address.saturating_sub(span.address)
                + span.address.saturating_add(1).saturating_sub(span_there.end())
        };
        let place = match self.are_known(origins, space) {
            true => self.meant(origins, space).min_by_key(distance),
            false => self.in_space(space).find(|place| space != Space::Local && distance(place) == 0),
        };
        let unknown = Access::at(space, span.address, span.bytes as u32);
        if space == Space::Local
            && place.is_none()
            && let Some((local, there)) = scene.local_near(span.address)
        {
            let owner = owner(&scene.kernel.variables[local.variable], there.bytes);
            return Access { owner, offset: span.address.wrapping_sub(there.address) as i64, ..unknown };
        }
        let Some(place) = place else { return unknown };
        let offset = span.address.wrapping_sub(place.span_in(scene).address);
        // Shared and local addresses have 32 bits, so one below the variable may have wrapped.
        let offset = if space == Space::Global { offset as i64 } else { (offset as i32).into() };
        match place.name {
            Name::Region(index) => Access { owner: Owner::Region(index), offset, ..unknown },
            Name::Variable(index) => {
                let variable = &scene.kernel.variables[index];
                Access { space: variable.space, owner: owner(variable, place.span.bytes), offset, ..unknown }
            }
            Name::Other => unknown,
        }
    }
}

impl Extent {
    /// Where it lies for the running function.
    #[inline(always)]
    pub fn span_in(&self, scene: &Scene) -> Span {
        let frame = if self.space == Space::Local { scene.group.frame.local.start } else { 0 };
        Span { address: self.span.address + u64::from(frame), ..self.span }
    }
}

pub fn owner(variable: &Variable, bytes: u64) -> Owner {
    let name = variable.name.clone();
    match variable {
        Variable { space: Space::Local, .. } if !Local::is_symbol(&name) => Owner::Frame { bytes },
        Variable { bytes: None, .. } => Owner::DynamicShared { name, bytes },
        _ => Owner::Variable { name, bytes },
    }
}
