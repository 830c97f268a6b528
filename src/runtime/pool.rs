//! Which addresses hold what. Small blocks are carved from growing slabs, and a large one has a slab to itself, since a
//! slab cannot be unmapped in part. Steps run in order, so a freed block can be handed out again at once.

use crate::device::{PAGE, Span};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

const LARGE: u64 = 16 << 20;
const LARGEST_SHARED_SLAB: u64 = 256 << 20;
const ALIGNMENT: u64 = 256;

#[derive(Default)]
pub struct Pool {
    /// By address.
    slabs: BTreeMap<u64, Slab>,
    /// The addresses of free blocks, by size.
    free: FxHashMap<u64, Vec<u64>>,
    /// What is left of the newest shared slab.
    uncarved: Span,
    /// The bytes that live blocks were asked for.
    used: u64,
}

struct Slab {
    bytes: u64,
    live_blocks: usize,
    is_shared: bool,
}

/// A pool that blocks return to from any thread.
pub struct Shared {
    pub pool: Mutex<Pool>,
    pub freed_large: SyncSender<()>,
}

/// Memory from a pool, which goes back when this is dropped.
pub struct Block {
    pub span: Span,
    pub shared: Arc<Shared>,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.shared.pool.lock().put_back(self.span);
        if is_large(self.span.bytes) {
            let _ = self.shared.freed_large.try_send(());
        }
    }
}

fn is_large(bytes: u64) -> bool {
    bytes >= LARGE
}

/// A small block ends in a gap, so that an overrun through a pointer of unknown origin does not land in a neighbour.
/// Its sizes come eight to a doubling, so that freed ones fit again.
fn block_size(bytes: u64) -> u64 {
    if is_large(bytes) {
        return bytes.next_multiple_of(PAGE);
    }
    let padded = bytes + ALIGNMENT;
    padded.next_multiple_of((padded.next_power_of_two() / 16).max(ALIGNMENT))
}

impl Pool {
    pub fn used(&self) -> u64 {
        self.used
    }

    pub fn mapped(&self) -> u64 {
        self.slabs.values().map(|slab| slab.bytes).sum()
    }

    /// The bytes in slabs that hold nothing.
    pub fn idle(&self) -> u64 {
        self.slabs.values().filter(|slab| slab.live_blocks == 0).map(|slab| slab.bytes).sum()
    }

    fn slab_at(&mut self, address: u64) -> &mut Slab {
        self.slabs.range_mut(..=address).next_back().expect("every block lies in a slab").1
    }

    pub fn take(&mut self, bytes: u64) -> Option<u64> {
        let size = block_size(bytes);
        let address = self.free.get_mut(&size).and_then(Vec::pop).or_else(|| {
            let rest = self.uncarved.bytes.checked_sub(size).filter(|_| !is_large(bytes))?;
            let address = self.uncarved.address;
            self.uncarved = Span { address: address + size, bytes: rest };
            Some(address)
        })?;
        self.slab_at(address).live_blocks += 1;
        self.used += bytes;
        Some(address)
    }

    pub fn put_back(&mut self, block: Span) {
        self.slab_at(block.address).live_blocks -= 1;
        self.used -= block.bytes;
        self.free.entry(block_size(block.bytes)).or_default().push(block.address);
    }

    /// Where a slab for a block of `bytes` could go, with an unmapped page on each side. A `snug` one holds little else.
    pub fn place_slab(&self, arena: Span, bytes: u64, snug: bool) -> Option<Span> {
        let least = block_size(bytes).next_multiple_of(PAGE);
        let shared: u64 = self.slabs.values().filter(|slab| slab.is_shared).map(|slab| slab.bytes).sum();
        let size = if snug || is_large(bytes) { least } else { least.max(shared.min(LARGEST_SHARED_SLAB)) };
        let mut address = arena.address + PAGE;
        for (&start, slab) in &self.slabs {
            if address + size + PAGE <= start {
                break;
            }
            address = start + slab.bytes + PAGE;
        }
        (address + size + PAGE <= arena.end()).then_some(Span { address, bytes: size })
    }

    /// Takes in the slab that was placed for a block of `bytes`.
    pub fn add_slab(&mut self, span: Span, bytes: u64) {
        let is_shared = !is_large(bytes);
        self.slabs.insert(span.address, Slab { bytes: span.bytes, live_blocks: 0, is_shared });
        if is_shared {
            self.uncarved = span;
        } else {
            self.free.entry(span.bytes).or_default().push(span.address);
        }
    }

    /// Forgets the slabs of at least `least` bytes that hold nothing, for the caller to unmap.
    pub fn remove_idle_slabs(&mut self, least: u64) -> Vec<Span> {
        let idle = self.slabs.extract_if(.., |_, slab| slab.live_blocks == 0 && slab.bytes >= least);
        let removed: Vec<Span> = idle.map(|(address, slab)| Span { address, bytes: slab.bytes }).collect();
        let is_removed = |address: u64| {
            let after = removed.partition_point(|span| span.address <= address);
            after > 0 && address < removed[after - 1].end()
        };
        self.free.retain(|_, blocks| {
            blocks.retain(|&address| !is_removed(address));
            !blocks.is_empty()
        });
        if is_removed(self.uncarved.address) {
            self.uncarved = Span::default();
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn live_blocks_never_touch_and_are_always_mapped(moves in prop::collection::vec((0..27u32, any::<u32>()), 1..80)) {
            let arena = Span { address: 1 << 40, bytes: 1 << 36 };
            let (mut pool, mut live, mut mapped) = (Pool::default(), Vec::<Span>::new(), Vec::<Span>::new());
            for (magnitude, random) in moves {
                if random % 3 == 0 && !live.is_empty() {
                    pool.put_back(live.swap_remove(random as usize % live.len()));
                    let removed = pool.remove_idle_slabs(if random % 2 == 0 { 0 } else { u64::MAX });
                    mapped.retain(|slab| !removed.contains(slab));
                    continue;
                }
                let bytes = 1 + u64::from(random) % (1 << magnitude);
                let address = pool.take(bytes).unwrap_or_else(|| {
                    mapped.push(pool.place_slab(arena, bytes, false).unwrap());
                    pool.add_slab(mapped[mapped.len() - 1], bytes);
                    pool.take(bytes).unwrap()
                });
                let block = Span { address, bytes };
                prop_assert_eq!(address % ALIGNMENT, 0);
                prop_assert!(live.iter().all(|other| other.end() < address || block.end() < other.address));
                live.push(block);
                let is_mapped = |block: &Span| mapped.iter().any(|s| s.address <= block.address && block.end() <= s.end());
                prop_assert!(live.iter().all(is_mapped));
                prop_assert_eq!(pool.used(), live.iter().map(|block| block.bytes).sum::<u64>());
            }
        }
    }
}
