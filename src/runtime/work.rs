//! A step for the device, together with what the host must remember of it.

use super::buffer::{Buffer, Condition, WeakBuffer, Writer};
use super::caller::Caller;
use super::module::{Function, Variant};
use crate::base::Dim3;
use crate::device::{Action, Checks, Launch, Region, Span, TextureArgument};
use smallvec::SmallVec;
use std::{path::PathBuf, sync::Arc};

/// What a step does to memory, which decides what is lost if it is cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Read,
    /// It changes values in place. Cut off, it leaves them partly changed.
    Update,
    /// It writes values that replace whatever was there. Cut off, it leaves none.
    Fresh,
}

#[derive(Clone, Debug)]
pub struct Use {
    pub buffer: Buffer,
    pub span: Span,
    pub effect: Effect,
    /// Where among a launch's parameters the pointer to it stands, if that is known.
    pub param_offset: Option<u32>,
}

impl Use {
    pub fn new(buffer: &Buffer, offset: u64, bytes: u64, effect: Effect) -> Self {
        debug_assert!(offset + bytes <= buffer.bytes());
        let span = Span { address: buffer.address() + offset, bytes };
        Self { buffer: buffer.clone(), span, effect, param_offset: None }
    }

    pub fn whole(buffer: &Buffer, effect: Effect) -> Self {
        Self::new(buffer, 0, buffer.bytes(), effect)
    }

    pub fn reading(buffer: &Buffer, offset: u64, bytes: u64) -> Self {
        Self::new(buffer, offset, bytes, Effect::Read)
    }

    pub fn overwriting(buffer: &Buffer, offset: u64, bytes: u64) -> Self {
        Self::new(buffer, offset, bytes, if bytes == buffer.bytes() { Effect::Fresh } else { Effect::Update })
    }
}

/// A launch, as raw parameters and addresses.
pub struct Dispatch {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    pub cluster: Dim3,
    pub dynamic_smem: u32,
    pub params: SmallVec<[u8; 128]>,
    /// All memory that the kernel may reach.
    pub uses: SmallVec<[Use; 4]>,
    /// Their memory is among the uses.
    pub textures: Vec<TextureArgument>,
    pub checks: Checks,
    /// Whether the device should report which bytes it touched.
    pub footprint: bool,
    /// `None` for a built-in kernel.
    pub caller: Option<Caller>,
}

#[derive(Clone)]
pub(super) struct Work {
    pub action: Action,
    pub function: Option<Function>,
    /// The matrix library that it needs.
    pub library: Option<PathBuf>,
    pub entry: Entry,
}

/// What the log keeps of a step until it has finished.
#[derive(Clone, Default)]
pub(super) struct Entry {
    pub id: u64,
    pub touches: SmallVec<[Touch; 4]>,
    pub caller: Option<Caller>,
    /// The steps that a replay runs.
    pub replayed: Option<Arc<[Work]>>,
}

/// A [`Use`] that does not keep its memory alive.
#[derive(Clone)]
pub(super) struct Touch {
    pub buffer: WeakBuffer,
    pub span: Span,
    pub effect: Effect,
}

fn touches(uses: &[Use]) -> SmallVec<[Touch; 4]> {
    uses.iter()
        .map(|usage| Touch { buffer: usage.buffer.downgrade(), span: usage.span, effect: usage.effect })
        .collect()
}

impl Work {
    pub fn new(action: Action, uses: &[Use]) -> Self {
        let entry = Entry { id: 0, touches: touches(uses), caller: None, replayed: None };
        Self { action, function: None, library: None, entry }
    }

    pub fn copy(to: u64, from: Span, uses: &[Use]) -> Self {
        Self::new(Action::Copy { to, from: from.address, bytes: from.bytes }, uses)
    }

    /// Takes all of `dispatch` but its uses.
    pub fn launch(dispatch: &mut Dispatch) -> Self {
        let Dispatch { ref function, grid, block, cluster, dynamic_smem, ref uses, checks, footprint, .. } = *dispatch;
        let region = |(index, usage): (usize, &Use)| {
            let argument = dispatch.caller.as_ref().and_then(|caller| caller.arguments.get(index));
            let row_bytes = argument.and_then(|it| it.row_length?.get().checked_mul(it.item_bytes)).unwrap_or(0);
            Region { span: usage.span, param_offset: usage.param_offset, row_bytes }
        };
        let regions = uses.iter().enumerate().map(region).collect();
        let (params, textures) = (std::mem::take(&mut dispatch.params), std::mem::take(&mut dispatch.textures));
        Self {
            action: Action::Launch(Launch {
                function: function.id(),
                grid,
                block,
                cluster,
                dynamic_smem,
                params,
                regions,
                textures,
                checks,
                footprint,
            }),
            function: Some(function.clone()),
            library: None,
            entry: Entry { id: 0, touches: touches(uses), caller: dispatch.caller.take(), replayed: None },
        }
    }

    /// Brings the condition of what the step writes up to date.
    pub fn note_writes(&self, uses: &[Use]) {
        let only_moves =
            matches!(self.action, Action::Copy { .. } | Action::Launch(Launch { checks: Checks::BuiltinCopy, .. }));
        let copied = uses.iter().filter(|usage| only_moves && usage.effect == Effect::Read).find_map(|usage| {
            let Condition::WrittenBy(writer) = &*usage.buffer.condition() else { return None };
            Some(Box::new(Writer { is_copied: true, ..(**writer).clone() }))
        });
        for (index, usage) in uses.iter().enumerate().filter(|(_, usage)| usage.effect != Effect::Read) {
            if let Some(caller) = &self.entry.caller {
                usage.buffer.note_launch(&caller.line, &caller.arguments[index].name);
            }
            let is_whole = usage.span == usage.buffer.span();
            let mut condition = usage.buffer.condition();
            *condition = match (&self.action, &self.entry.caller, &*condition) {
                (&Action::Fill { pattern, width, unwritten: true, .. }, ..) if is_whole => {
                    Condition::Blank(pattern, width)
                }
                (_, Some(caller), Condition::Blank(pattern, _)) => Condition::WrittenBy(Box::new(Writer {
                    caller: caller.clone(),
                    argument: caller.arguments[index].clone(),
                    span: usage.span,
                    filler: *pattern as u8,
                    is_copied: false,
                })),
                _ if let Some(writer) = copied.as_ref().filter(|_| usage.effect == Effect::Fresh) => {
                    Condition::WrittenBy(writer.clone())
                }
                (_, _, Condition::Blank(..)) => Condition::Sound,
                _ if usage.effect == Effect::Fresh && is_whole => Condition::Sound,
                _ => continue,
            };
        }
    }

    /// Views that overlap count once.
    pub fn bytes_covered(&self, is_counted: impl Fn(Effect) -> bool) -> u64 {
        let mut spans: Vec<Span> =
            self.entry.touches.iter().filter(|it| is_counted(it.effect)).map(|it| it.span).collect();
        spans.sort_by_key(|span| span.address);
        let add = |(bytes, reached): (u64, u64), span: &Span| {
            (bytes + span.end().saturating_sub(reached.max(span.address)), reached.max(span.end()))
        };
        spans.iter().fold((0, 0), add).0
    }

    pub fn switch_to(&mut self, variant: Variant, checks: impl Fn(Checks) -> Checks) {
        if let (Some(function), Action::Launch(launch)) = (&mut self.function, &mut self.action) {
            *function = function.in_variant(variant);
            (launch.function, launch.checks) = (function.id(), checks(launch.checks));
        }
    }

    /// The same launch as the compiler made it, with no guards and no checks.
    pub fn unchecked(&self) -> Self {
        let mut work = self.clone();
        work.switch_to(Variant::PLAIN, |_| Checks::Off);
        work
    }
}
