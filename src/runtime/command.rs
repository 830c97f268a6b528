//! A step for the device, together with what the host must remember of it.

use super::buffer::{Buffer, Condition, WeakBuffer, Writer, lost};
use super::module::Function;
use crate::base::{Dim3, Result, ScriptLine};
use crate::compile::{Compiler, Declaration, Program, Target};
use crate::device::{Action, Checks, Launch, Region, Span, TextureArgument};
use smallvec::SmallVec;
use std::{num::NonZeroU32, path::PathBuf, sync::Arc};

/// What a step does to memory, which decides what is lost if it is cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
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
    pub role: Role,
    /// Where among a launch's parameters the pointer to it stands, if that is known.
    pub param_offset: Option<u32>,
}

impl Use {
    pub fn new(buffer: &Buffer, offset: u64, bytes: u64, role: Role) -> Self {
        debug_assert!(offset + bytes <= buffer.bytes());
        Self {
            buffer: buffer.clone(),
            span: Span { address: buffer.address() + offset, bytes },
            role,
            param_offset: None,
        }
    }

    pub fn whole(buffer: &Buffer, role: Role) -> Self {
        Self::new(buffer, 0, buffer.bytes(), role)
    }

    pub fn reading(buffer: &Buffer, offset: u64, bytes: u64) -> Self {
        Self::new(buffer, offset, bytes, Role::Read)
    }

    pub fn overwriting(buffer: &Buffer, offset: u64, bytes: u64) -> Self {
        Self::new(buffer, offset, bytes, if bytes == buffer.bytes() { Role::Fresh } else { Role::Update })
    }
}

/// A launch, as the runtime takes it.
pub struct Dispatch {
    pub function: Function,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_smem: u32,
    pub params: SmallVec<[u8; 128]>,
    /// All memory that the kernel may reach.
    pub uses: SmallVec<[Use; 4]>,
    /// Their memory is among the uses.
    pub textures: Vec<TextureArgument>,
    pub checks: Checks,
    /// `None` for a built-in kernel.
    pub caller: Option<Caller>,
}

/// A user's launch in the user's words.
#[derive(Clone)]
pub struct Caller {
    pub kernel: Arc<KernelLabel>,
    pub line: ScriptLine,
    /// One for each of the launch's uses.
    pub arguments: SmallVec<[Argument; 4]>,
    pub threads: u64,
}

pub struct KernelLabel {
    pub name: String,
    pub program: Arc<Program>,
    pub compiler: Arc<Compiler>,
    pub target: Target,
}

impl KernelLabel {
    pub(super) fn declaration(&self, symbol: &str) -> Declaration {
        self.compiler.declaration(&self.program, symbol, self.target)
    }
}

#[derive(Clone)]
pub struct Argument {
    pub name: Arc<str>,
    /// The size of what the kernel's pointer points to.
    pub item_bytes: u32,
    /// For a matrix that the kernel reaches through row pointers, the items in a row.
    pub row_length: Option<NonZeroU32>,
}

#[derive(Clone)]
pub(super) struct Command {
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
    pub replayed: Option<Arc<[Command]>>,
}

/// A [`Use`] that does not keep its memory alive.
#[derive(Clone)]
pub(super) struct Touch {
    pub buffer: WeakBuffer,
    pub span: Span,
    pub role: Role,
}

impl Command {
    pub fn new(action: Action) -> Self {
        Self { action, function: None, library: None, entry: Entry::default() }
    }

    pub fn copy(to: u64, from: Span) -> Self {
        Self::new(Action::Copy { to, from: from.address, bytes: from.bytes })
    }

    pub fn launch(dispatch: Dispatch) -> (Self, SmallVec<[Use; 4]>) {
        let Dispatch { function, grid, block, dynamic_smem, params, uses, textures, checks, caller } = dispatch;
        let regions = uses.iter().map(|usage| Region { span: usage.span, param_offset: usage.param_offset }).collect();
        let launch = Launch { function: function.id(), grid, block, dynamic_smem, params, regions, textures, checks };
        let entry = Entry { caller, ..Entry::default() };
        (Self { action: Action::Launch(launch), function: Some(function), library: None, entry }, uses)
    }

    /// Notes the memory that the command uses, and says whether it can run.
    ///
    /// With an input lost it cannot. Then what it would have made is lost too, unless it would have changed something in
    /// place, which is refused.
    pub fn take_on(&mut self, uses: &[Use]) -> Result<bool> {
        let mut inputs = uses.iter().enumerate().filter(|(_, usage)| usage.role != Role::Fresh);
        if let Some((index, reason)) = inputs.find_map(|(index, usage)| Some((index, usage.buffer.loss()?))) {
            if let Some(Caller { kernel, arguments, .. }) = &self.entry.caller {
                return Err(
                    lost(&reason).note(format!("it was passed to {} as {}", kernel.name, arguments[index].name))
                );
            }
            if uses.iter().any(|usage| usage.role == Role::Update) {
                return Err(lost(&reason));
            }
            uses.iter()
                .filter(|usage| usage.role == Role::Fresh)
                .for_each(|made| made.buffer.mark_lost(reason.clone()));
            return Ok(false);
        }
        let touch = |usage: &Use| Touch { buffer: usage.buffer.downgrade(), span: usage.span, role: usage.role };
        self.entry.touches = uses.iter().map(touch).collect();
        Ok(true)
    }

    /// Brings the condition of what the command writes up to date.
    pub fn note_writes(&self, uses: &[Use]) {
        for (index, usage) in uses.iter().enumerate().filter(|(_, usage)| usage.role != Role::Read) {
            let is_whole = usage.span == usage.buffer.span();
            let mut condition = usage.buffer.condition();
            *condition = match (&self.action, &self.entry.caller, &*condition) {
                (&Action::Fill { pattern, width, unwritten: true, .. }, ..) if is_whole => {
                    Condition::Blank(pattern, width)
                }
                (_, Some(caller), Condition::Blank(..)) => Condition::WrittenBy(Box::new(Writer {
                    caller: caller.clone(),
                    argument: caller.arguments[index].clone(),
                    span: usage.span,
                })),
                (_, _, Condition::Blank(..)) => Condition::Sound,
                _ if usage.role == Role::Fresh && is_whole => Condition::Sound,
                _ => continue,
            };
        }
    }
}
