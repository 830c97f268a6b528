//! What a device posts behind the board while it runs, for a host that has to end it before it can answer.

use super::{Board, HostMemory};
use crate::base::Fault;
use parking_lot::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// In words.
const SHEET: usize = 2 << 10;
const BULLETIN: usize = 2 * SHEET + 1;

/// Each has a word that says which of its two sheets is whole, since the process may be killed while it writes one.
#[derive(Clone, Copy)]
pub enum Bulletin {
    /// The fault that the next wait would raise.
    Found,
    /// Where threads stand that have run for long.
    Whereabouts,
}

impl Bulletin {
    /// Where they lie in the board's memory.
    const START: usize = Board::LANDING.end;
    pub const END: usize = Self::START + 2 * 4 * BULLETIN;

    fn words(self, board: &HostMemory) -> Option<(&AtomicU32, &[AtomicU32])> {
        board.words().get(Self::START / 4 + self as usize * BULLETIN..)?.get(..BULLETIN)?.split_first()
    }

    pub fn clear(self, board: &HostMemory) {
        self.words(board).inspect(|(current, _)| current.store(0, Release));
    }

    pub fn post(self, board: &HostMemory, faults: &[Fault]) {
        static WRITER: Mutex<()> = Mutex::new(());
        let (Some((current, sheets)), Ok(mut bytes)) = (self.words(board), postcard::to_stdvec(faults)) else { return };
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        if bytes.len() <= 4 * SHEET {
            let _alone = WRITER.lock();
            let sheet = current.load(Relaxed) % 2;
            for (word, value) in sheets[sheet as usize * SHEET..].iter().zip(bytes.as_chunks().0) {
                word.store(u32::from_le_bytes(*value), Relaxed);
            }
            current.store(sheet + 1, Release);
        }
    }

    /// Takes down what is posted. The device has ended.
    pub fn take(self, board: &HostMemory) -> Vec<Fault> {
        let read = |(current, sheets): (&AtomicU32, &[AtomicU32])| {
            let sheet = sheets.chunks(SHEET).nth(current.swap(0, Acquire).checked_sub(1)? as usize)?;
            postcard::from_bytes(&sheet.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect::<Vec<_>>())
                .ok()
        };
        self.words(board).and_then(read).unwrap_or_default()
    }
}
