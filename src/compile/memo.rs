//! The programs of this session, so that a compile in the background is waited for and not repeated.

use super::cache::Key;
use super::program::Program;
use crate::base::{ErrorKind, Interrupt, POLL_INTERVAL, Result};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;

const MAX_PROGRAMS: usize = 256;

/// Locked while it is being filled.
type Slot = Arc<Mutex<Option<Result<Arc<Program>>>>>;

#[derive(Default)]
pub struct Memo {
    /// The oldest first.
    slots: Mutex<VecDeque<(Key, Slot)>>,
}

impl Memo {
    pub fn has(&self, key: Key) -> bool {
        self.slots.lock().iter().any(|(known, slot)| *known == key && slot.try_lock().is_some_and(|it| it.is_some()))
    }

    /// Errors in the source are remembered too; interrupts and other failures are not.
    pub fn get_or_make(
        &self,
        key: Key,
        interrupt: &Interrupt,
        make: impl FnOnce() -> Result<Program>,
    ) -> Result<Arc<Program>> {
        let slot = self.slot(key);
        let mut known = loop {
            match slot.try_lock_for(POLL_INTERVAL) {
                Some(known) => break known,
                None => interrupt.check()?,
            }
        };
        let result = known.clone().unwrap_or_else(|| make().map(Arc::new));
        let is_final = |error: &crate::base::Error| error.kind == ErrorKind::Compile && !error.snippets.is_empty();
        *known = result.as_ref().err().is_none_or(is_final).then(|| result.clone());
        result
    }

    fn slot(&self, key: Key) -> Slot {
        let mut slots = self.slots.lock();
        if let Some((_, slot)) = slots.iter().find(|(known, _)| *known == key) {
            return slot.clone();
        }
        if slots.len() >= MAX_PROGRAMS {
            slots.pop_front();
        }
        let slot = Slot::default();
        slots.push_back((key, slot.clone()));
        slot
    }
}
