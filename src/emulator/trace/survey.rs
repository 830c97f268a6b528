//! Which block writes each piece of global memory. It says which blocks an answer needs.

use super::rerun::{Listener, Rerun};
use super::snapshot::Snapshot;
use crate::base::{AccessKind, Result, Space};
use crate::device::Span;
use crate::emulator::checks::Places;
use crate::emulator::code::Instruction;
use crate::emulator::lanes::Threads;
use crate::emulator::memory::addresses::{HEAP, overlap};
use crate::emulator::run::{Request, Scene};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Any other writer is a block's number plus one.
const NOBODY: u32 = 0;
const SEVERAL: u32 = u32::MAX;

/// One run of a launch's optimised build.
pub struct Survey {
    pub after: Snapshot,
    writers: Writers,
    /// Whether no block reads what another writes.
    pub(super) are_independent: bool,
}

/// For each span that may be written, the writer of each granule.
struct Writers {
    spans: Vec<(Span, Vec<AtomicU32>)>,
    /// The size of the kernel's smallest store.
    granule: u64,
}

impl Writers {
    #[inline(always)]
    fn of(&self, span: Span) -> &[AtomicU32] {
        let index = self.spans.partition_point(|(known, _)| known.end() <= span.address);
        let Some((known, writers)) = self.spans.get(index).filter(|(known, _)| overlap(*known, span)) else {
            return &[];
        };
        let start = span.address.saturating_sub(known.address) / self.granule;
        let end = (span.end().min(known.end()) - known.address).div_ceil(self.granule);
        &writers[start as usize..end as usize]
    }
}

impl Survey {
    pub fn is_written(&self, span: Span) -> bool {
        self.writers.of(span).iter().any(|writer| writer.load(Relaxed) != NOBODY)
    }

    /// The block that writes `span`, if just one does.
    pub(super) fn only_writer(&self, span: Span) -> Option<u64> {
        let mut writers = self.writers.of(span).iter().map(|it| it.load(Relaxed)).filter(|it| *it != NOBODY);
        let first = writers.next().filter(|first| *first != SEVERAL)?;
        writers.all(|other| other == first).then_some(u64::from(first) - 1)
    }

    pub(super) fn company(&self, block: u64) -> Option<Company<'_>> {
        (!self.are_independent).then_some(Company::Known(self, writer_of(block)))
    }
}

fn writer_of(block: u64) -> u32 {
    u32::try_from(block + 1).unwrap_or(SEVERAL)
}

/// What other blocks write, for a block that runs by itself.
pub(super) enum Company<'a> {
    /// Any of these spans.
    Unknown(Vec<Span>),
    Known(&'a Survey, u32),
}

impl Company<'_> {
    pub fn unknown(rerun: &Rerun) -> Self {
        Self::Unknown(rerun.writable())
    }

    pub fn is_needed_for(&self, request: &Request) -> bool {
        if request.space != Space::Global || request.op.kind == AccessKind::Store {
            return false;
        }
        let mut is_needed = request.span.address >= HEAP;
        match *self {
            Self::Unknown(ref spans) => is_needed |= spans.iter().any(|span| overlap(*span, request.span)),
            Self::Known(survey, own) => request.for_each_span(|span| {
                is_needed |=
                    survey.writers.of(span).iter().any(|writer| ![NOBODY, own].contains(&writer.load(Relaxed)));
            }),
        }
        is_needed
    }
}

impl<'a> Rerun<'a> {
    /// In order, and apart.
    fn writable(&self) -> Vec<Span> {
        let (kernel, module) = (&self.optimised.kernel, &self.optimised.module);
        let reach = Places::new(kernel, self.launch, module).reach(kernel);
        let all = self.launch.regions.iter().map(|region| region.span).chain(module.variables.iter().copied());
        Snapshot::mappings(reach.written.iter().copied().chain(all.filter(|_| !reach.is_complete)))
    }

    pub fn surveyed(&self) -> Result<&'a Survey> {
        if let Some(survey) = self.survey.get() {
            return Ok(survey);
        }
        let kernel = &self.optimised.kernel;
        let accesses = kernel.code.iter().filter_map(Instruction::memory);
        let stores =
            accesses.filter(|op| op.kind != AccessKind::Load && [Space::Global, Space::Generic].contains(&op.space));
        let granule = stores.map(|op| u64::from(op.bytes)).fold(4, u64::min);
        let blank = |span: Span| (span, (0..span.bytes / granule).map(|_| AtomicU32::new(NOBODY)).collect());
        let writers = Writers { spans: self.writable().into_iter().map(blank).collect(), granule };
        let mut after = self.before.duplicate();
        let make = || Surveyor { writers: &writers, latest: vec![None; kernel.accesses] };
        let are_independent =
            self.machine.run(self.optimised, self.launch, &mut after, None, None, &make)?.were_parallel
                && self.launch.cluster.volume() == 1;
        Ok(self.survey.get_or_init(|| Survey { after, writers, are_independent }))
    }
}

struct Surveyor<'a> {
    writers: &'a Writers,
    /// For each access, its last request with a pattern. A loop often stores to the same places again and again.
    latest: Vec<Option<(u64, Span, Threads)>>,
}

impl Listener for Surveyor<'_> {
    #[inline(always)]
    fn request(&mut self, scene: &Scene, request: &Request) {
        if request.space != Space::Global || request.op.kind == AccessKind::Load {
            return;
        }
        let this = request.pattern().map(|_| (scene.block.number, request.span, *request.threads));
        if std::mem::replace(&mut self.latest[request.op.number], this) == this && this.is_some() {
            return;
        }
        let own = writer_of(scene.block.number);
        request.for_each_span(|span| {
            for writer in self.writers.of(span) {
                let known = writer.load(Relaxed);
                if known != own && known != SEVERAL && writer.compare_exchange(NOBODY, own, Relaxed, Relaxed).is_err() {
                    writer.store(SEVERAL, Relaxed);
                }
            }
        });
    }
}
