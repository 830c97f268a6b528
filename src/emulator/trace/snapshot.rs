//! Global memory at one moment of the traced work.

use crate::device::{Action, Span};
use crate::emulator::memory::{Mapping, Memory};

pub struct Snapshot(pub(super) Memory);

impl Snapshot {
    /// Zeros behind spans from [`Self::mappings`].
    pub fn covering(spans: &[Span]) -> Self {
        let mut memory = Memory::default();
        for &span in spans {
            let _ = memory.map(Mapping::private(span));
        }
        Self(memory)
    }

    /// Spans in order and apart, which hold all of these.
    pub fn mappings(spans: impl Iterator<Item = Span>) -> Vec<Span> {
        const ALIGNMENT: u64 = 256;
        let aligned = |span: Span| (span.address / ALIGNMENT * ALIGNMENT, span.end().next_multiple_of(ALIGNMENT));
        let mut ranges: Vec<(u64, u64)> = spans.filter(|span| span.bytes > 0).map(aligned).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, last| {
            let touches = next.0 <= last.1;
            last.1 = if touches { last.1.max(next.1) } else { last.1 };
            touches
        });
        ranges.into_iter().map(|(address, end)| Span { address, bytes: end - address }).collect()
    }

    pub fn duplicate(&self) -> Self {
        Self(self.0.duplicate())
    }

    /// Does a copy, a write or a fill. What lies outside the snapshot is the host's, and is left out.
    pub fn apply(&mut self, action: &Action) {
        let _ = match *action {
            Action::Copy { to, from, bytes } => self.0.copy(to, Span { address: from, bytes }),
            Action::Write { to, ref data } => self.0.write(to, data),
            Action::Fill { span, pattern, width, .. } => {
                self.0.fill(span, &pattern.to_le_bytes()[..width.clamp(1, 4).into()], false)
            }
            _ => Ok(()),
        };
    }

    pub fn read(&self, span: Span) -> Option<Vec<u8>> {
        let mut bytes = vec![0; span.bytes as usize];
        self.0.read(span.address, &mut bytes).ok().map(|()| bytes)
    }
}
