//! `trace`: answers about work that has run, in the source's own names and lines.
//!
//! A [`Trace`] holds only the work's steps and its inputs. For each question `replay` brings memory to where a launch
//! began, and the emulator runs that launch again, or just the blocks that matter.

mod accesses;
mod lines;
mod names;
mod ranges;
mod replay;
mod story;
mod variables;
mod why;

pub use accesses::Accesses;
#[cfg(feature = "plot")]
pub use accesses::Requested;
pub use lines::LineActivity;
pub use names::{Element, Line, Names};
pub use variables::{Datum, Held, Step};
pub use why::{Input, Subject, Why, Written};

pub use crate::emulator::trace::{Counted, WARP};

use crate::base::text::{count, listing};
use crate::base::{Dim3, Error, ErrorKind, Interrupt, Result};
use crate::device::{Action, Launch};
use crate::emulator::trace::Selection;
use crate::fail;
use crate::runtime::{Caller, Tape, TapedStep};
use parking_lot::Mutex;
use replay::Replay;
use std::sync::Arc;

/// The most rows in one answer.
pub const MOST_ROWS: usize = 1 << 20;

pub struct Trace {
    steps: Vec<Arc<TapedStep>>,
    launches: Vec<Launched>,
    replay: Mutex<Replay>,
}

/// A launch of one of the user's kernels.
#[derive(Clone)]
pub struct Launched {
    /// Among those, from 0.
    pub number: usize,
    /// Among all steps.
    position: usize,
    step: Arc<TapedStep>,
}

impl Launched {
    pub fn caller(&self) -> &Caller {
        self.step.caller.as_ref().expect("a user's launch has a caller")
    }

    pub fn kernel(&self) -> &str {
        &self.caller().kernel.name
    }

    pub fn launch(&self) -> &Launch {
        launch_of(&self.step).expect("a step with a caller is a launch")
    }
}

fn launch_of(step: &TapedStep) -> Option<&Launch> {
    if let Action::Launch(launch) = &step.action { Some(launch) } else { None }
}

/// Which launches a question is about.
#[derive(Clone, Default)]
pub enum Launches {
    #[default]
    All,
    Number(usize),
    OfKernel(String),
}

/// A block or a thread, as a user names it.
#[derive(Clone, Copy)]
pub enum Member {
    /// In the order in which x varies fastest.
    Number(u64),
    At(Dim3),
}

impl Member {
    /// `noun` is `block` or `thread`.
    fn number_in(self, size: Dim3, noun: &str, kernel: &str) -> Result<u64> {
        let [x, y, z] = size.0.map(u64::from);
        match self {
            Self::Number(number) if number < size.volume() => Ok(number),
            Self::At(Dim3(at)) if at.iter().zip(size.0).all(|(at, side)| *at < side) => {
                Ok(u64::from(at[0]) + x * (u64::from(at[1]) + y * u64::from(at[2])))
            }
            Self::Number(number) => {
                fail!(Index, "there is no {noun} {number}: {kernel} has {}", count(size.volume(), noun))
            }
            Self::At(at) => fail!(Index, "there is no {noun} {at}: {kernel} has {x} × {y} × {z} of them"),
        }
    }
}

/// A part of the work.
#[derive(Clone, Default)]
pub struct Filter {
    pub launches: Launches,
    pub line: Option<u32>,
    pub block: Option<Member>,
    pub warp: Option<usize>,
}

impl Trace {
    pub fn new(tape: Tape, interrupt: Interrupt) -> Result<Self> {
        let steps: Vec<_> = tape.steps.into_iter().map(Arc::new).collect();
        let users = steps.iter().enumerate().filter(|(_, step)| step.caller.is_some());
        let launches: Vec<_> = users
            .zip(0..)
            .map(|((position, step), number)| Launched { number, position, step: step.clone() })
            .collect();
        if launches.is_empty() {
            return Err(Error::new(ErrorKind::Argument, "the work launched no kernel, so there is nothing to trace")
                .note("put the launch inside the closure: trace(|| k<<<grid, block>>>(…))"));
        }
        Ok(Self { replay: Mutex::new(Replay::new(&steps, interrupt)?), steps, launches })
    }

    pub fn launches(&self) -> &[Launched] {
        &self.launches
    }

    /// At least one.
    fn chosen(&self, which: &Launches) -> Result<Vec<&Launched>> {
        let is_chosen = |launched: &&Launched| match which {
            Launches::All => true,
            Launches::Number(number) => launched.number == *number,
            Launches::OfKernel(name) => launched.kernel() == name || launched.kernel().split('<').next() == Some(name),
        };
        let chosen: Vec<_> = self.launches.iter().filter(is_chosen).collect();
        match which {
            Launches::Number(number) if chosen.is_empty() => {
                fail!(Index, "there is no launch {number}: they are numbered 0 to {}", self.launches.len() - 1)
            }
            Launches::OfKernel(name) if chosen.is_empty() => {
                let kernels = std::collections::BTreeSet::from_iter(self.launches.iter().map(Launched::kernel));
                fail!(Argument, "the work launched no kernel named {name}, only {}", listing(&Vec::from_iter(kernels)))
            }
            _ => Ok(chosen),
        }
    }

    /// The launches that have the filter's line, block and warp. It is an error if none has.
    fn select(&self, filter: &Filter) -> Result<Vec<(Arc<Names>, Selection)>> {
        let (mut selected, mut refusal) = (vec![], None);
        for launched in self.chosen(&filter.launches)? {
            let names = self.replay.lock().names(launched)?;
            match selection(&names, filter) {
                Ok(selection) => selected.push((names, selection)),
                Err(error) => refusal = refusal.or(Some(error)),
            }
        }
        refusal.filter(|_| selected.is_empty()).map_or(Ok(selected), Err)
    }
}

fn selection(names: &Names, &Filter { line, block, warp, .. }: &Filter) -> Result<Selection> {
    let (launch, kernel) = (names.launched.launch(), names.launched.kernel());
    if let Some(line) = line {
        names.find_line(line)?;
    }
    let warps = launch.block.volume().div_ceil(WARP as u64);
    if let Some(warp) = warp.filter(|warp| *warp as u64 >= warps) {
        fail!(Index, "there is no warp {warp}: a block of {kernel} has {}", count(warps, "warp"));
    }
    Ok(Selection { line, block: block.map(|block| block.number_in(launch.grid, "block", kernel)).transpose()?, warp })
}
