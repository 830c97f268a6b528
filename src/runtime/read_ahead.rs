//! Reading elements one by one. A trip to a GPU takes about as long for kilobytes as for one element, so the second
//! small read of a buffer brings its neighbours too, and they serve further reads until any other step is queued.

use super::queue::Queue;
use super::transfer::{self, Drain};
use super::work::Use;
use crate::base::Result;

/// A window starts at a multiple of this within its buffer.
const WINDOW: u64 = 16 << 10;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// The serial number of the buffer that was read last, and the id of the last step by then.
    last: Option<(u64, u64)>,
    /// Where in that buffer `window` starts, if it is filled.
    start: Option<u64>,
    window: Vec<u8>,
}

impl ReadAhead {
    pub fn download(&mut self, queue: &mut Queue, source: &Use, drain: Drain) -> Result<()> {
        let Use { buffer, span, .. } = source;
        let offset = span.address - buffer.address();
        let (start, within) = (offset - offset % WINDOW, offset % WINDOW);
        let follows_last = self.last.take() == Some((buffer.serial(), queue.last_id()));
        if follows_last && span.bytes > 0 && within + span.bytes <= WINDOW {
            if self.start.take() != Some(start) {
                let window = Use::reading(buffer, start, WINDOW.min(buffer.bytes() - start));
                self.window.resize(window.span.bytes as usize, 0);
                transfer::download(queue, &window, false, &mut transfer::into_slice(&mut self.window))?;
            }
            self.start = Some(start);
            drain(0, &self.window[within as usize..][..span.bytes as usize])?;
        } else {
            self.start = None;
            transfer::download(queue, source, false, drain)?;
        }
        self.last = Some((buffer.serial(), queue.last_id()));
        Ok(())
    }
}
