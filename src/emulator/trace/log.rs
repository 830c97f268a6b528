//! What some blocks did, an instruction of a whole group at a time, to be read backwards.
//!
//! Only the newest pages are kept. For those before them, the blocks run again.

use super::rerun::{Listener, users_pc};
use crate::base::Space;
use crate::emulator::code::{Op, Pc};
use crate::emulator::lanes::{Lanes, Row, Threads, WARP, each, join};
use crate::emulator::run::{Block, Meeting, Request, Scene};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::hash::Hash;
use std::ops::Index;

pub const PAGE_BYTES: usize = 2 << 20;
const KEPT_PAGES: usize = 32;

/// Each window of kept pages costs a run, so the time grows with the square of the length.
pub const MOST_PAGES: usize = 32 * KEPT_PAGES;

/// Where a group runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub block: u64,
    /// The block whose shared memory it accesses, which may be another of its cluster.
    pub shared_owner: u64,
    /// Where its function's registers start.
    pub base: usize,
    /// In a library's function, the user's call that led there.
    pub call: Option<Pc>,
}

/// Numbers index the page's tables.
pub enum Event {
    BlockStarts(u64),
    /// For a branch, with all threads that reach it.
    Instruction {
        pc: Pc,
        context: u32,
        threads: u32,
    },
    Request {
        pc: Pc,
        context: u32,
        threads: u32,
        space: Space,
        start: u64,
        offsets: u32,
    },
    Exchange {
        context: u32,
        meeting: u32,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WarpMeeting {
    pub warp: usize,
    /// The instruction, the start of the registers and the lanes of each party.
    pub parties: Vec<(Pc, usize, Lanes)>,
    pub masks: Row,
    /// For a shuffle, the lane that each lane reads.
    pub sources: Option<Row>,
}

/// Holds each value once.
pub struct Interned<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, u32>,
    latest: u32,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { values: vec![], numbers: FxHashMap::default(), latest: 0 }
    }
}

impl<T: Clone + Eq + Hash> Interned<T> {
    /// Adds to `used` if the value is new, with what it holds on the heap.
    fn number(&mut self, value: &T, heap_bytes: usize, used: &mut usize) -> u32 {
        if self.values.get(self.latest as usize) != Some(value) {
            self.latest = self.numbers.get(value).copied().unwrap_or_else(|| {
                *used += 2 * (size_of::<T>() + heap_bytes);
                self.numbers.insert(value.clone(), self.values.len() as u32);
                self.values.push(value.clone());
                self.values.len() as u32 - 1
            });
        }
        self.latest
    }
}

impl<T> Index<u32> for Interned<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}

#[derive(Default)]
pub struct Page {
    pub events: Vec<Event>,
    pub contexts: Interned<Context>,
    pub threads: Interned<Threads>,
    /// From a request's start, by thread. Empty if all are zero.
    pub offsets: Interned<Vec<u32>>,
    pub meetings: Interned<WarpMeeting>,
    bytes: usize,
}

impl Page {
    fn context(&mut self, scene: &Scene) -> u32 {
        let call = scene.instruction().line.is_none().then(|| users_pc(scene));
        let context = Context {
            block: scene.block.number,
            shared_owner: scene.block.shared_owner().1,
            base: scene.group.frame.rows.start,
            call,
        };
        self.contexts.number(&context, 0, &mut self.bytes)
    }
}

pub struct Log {
    pub pages: VecDeque<Page>,
    /// How many pages came before the kept ones.
    pub dropped: usize,
    /// The run ends with this many pages.
    end: usize,
    is_done: bool,
    offsets: Vec<u32>,
}

impl Log {
    pub fn ending_at(end: usize) -> Self {
        Self { pages: [Page::default()].into(), dropped: 0, end, is_done: false, offsets: vec![] }
    }

    /// Whether the run went on past its end.
    pub fn is_cut_short(&self) -> bool {
        self.is_done
    }

    fn add(&mut self, event: impl FnOnce(&mut Page) -> Event) {
        let page = self.pages.back_mut().expect("a log has a page");
        let event = event(page);
        page.events.push(event);
        page.bytes += size_of::<Event>();
        if page.bytes < PAGE_BYTES {
            return;
        }
        self.is_done = self.dropped + self.pages.len() == self.end;
        if !self.is_done {
            self.pages.push_back(Page::default());
        }
        if self.pages.len() > KEPT_PAGES {
            self.pages.pop_front();
            self.dropped += 1;
        }
    }
}

impl Listener for Log {
    fn block_starts(&mut self, block: &Block) {
        self.add(|_| Event::BlockStarts(block.number));
    }

    fn follows(&self, _: &Block) -> bool {
        true
    }

    fn instruction(&mut self, scene: &Scene, active: Option<&Threads>) {
        let instruction = scene.instruction();
        let threads = match instruction.op {
            Op::JumpTable(_) => Some(&scene.group.threads),
            Op::Jump(_) | Op::Return | Op::Exit => instruction.guard.map(|_| &scene.group.threads),
            Op::Memory(_) | Op::Exchange(_) => None,
            _ => active.filter(|_| !instruction.results.is_empty()),
        };
        if let Some(threads) = threads {
            self.add(|page| {
                let (context, threads) = (page.context(scene), page.threads.number(threads, 0, &mut page.bytes));
                Event::Instruction { pc: scene.group.pc, context, threads }
            });
        }
    }

    fn request(&mut self, scene: &Scene, request: &Request) {
        let (mut offsets, start) = (std::mem::take(&mut self.offsets), request.span.address);
        offsets.clear();
        if request.span.bytes > request.op.bytes.into() {
            offsets.resize(scene.block.warps() * WARP, 0);
            for (warp, lanes) in request.threads.parts() {
                let low = request.low(warp);
                for lane in each(lanes) {
                    offsets[warp * WARP + lane] = (join(low[lane], request.high()) - start) as u32;
                }
            }
        }
        self.add(|page| Event::Request {
            pc: scene.group.pc,
            context: page.context(scene),
            threads: page.threads.number(request.threads, 0, &mut page.bytes),
            space: request.space,
            start,
            offsets: page.offsets.number(&offsets, size_of_val(&offsets[..]), &mut page.bytes),
        });
        self.offsets = offsets;
    }

    fn exchange(&mut self, scene: &Scene, meeting: &Meeting) {
        let parties = meeting.parties.iter().map(|party| (party.pc, party.frame.rows.start, party.lanes)).collect();
        let (masks, sources) = (*meeting.masks, meeting.sources.copied());
        let meeting = WarpMeeting { warp: meeting.warp, parties, masks, sources };
        self.add(|page| Event::Exchange {
            context: page.context(scene),
            meeting: page.meetings.number(&meeting, 0, &mut page.bytes),
        });
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}
