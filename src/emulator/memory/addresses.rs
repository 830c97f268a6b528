//! The emulator's map of addresses. All but the arenas lie above those of any process or GPU.

use crate::base::Space;
use crate::device::Span;

pub const ARENAS: u64 = 0x1000_0000_0000;
pub const FUNCTIONS: u64 = 0x8800_0000_0000;
pub const VARIABLES: u64 = 0x9000_0000_0000;
pub const ATTACHED: u64 = 0xA000_0000_0000;
pub const HEAP: u64 = 0xB000_0000_0000;

/// What the driver gives a cooperative launch for its grid's barrier.
pub const GRID_WORKSPACE: Span = Span { address: 0x8C00_0000_0000, bytes: 16 };

/// As on a GPU, the first bytes of shared memory are the system's, and start as zeros.
pub const SHARED_START: u32 = 1024;

/// The part of those in which cooperative groups keep tiles larger than a warp.
pub const SHARED_SCRATCH: Span = Span { address: 512, bytes: 512 };

/// The part of those, in a cluster's first block, that holds a word for the even and for the odd phases of its barrier.
pub const CLUSTER_FLAGS: Span = Span { address: 256, bytes: 8 };

/// An address in another block's shared memory has that block's rank, plus one, from this bit up.
pub const RANK_SHIFT: u32 = 24;

const WINDOWS: [(Space, u32); 3] = [(Space::Shared, 0x8001), (Space::Local, 0x8003), (Space::Param, 0x8005)];

/// The high word of generic addresses in `space`. `None` where its own addresses are generic already.
pub fn window(space: Space) -> Option<u32> {
    WINDOWS.iter().find(|window| window.0 == space).map(|window| window.1)
}

/// The space of a generic address with this high word.
#[inline(always)]
pub fn space_of(high: u32) -> Space {
    WINDOWS.iter().find(|window| window.1 == high).map_or(Space::Global, |window| window.0)
}

/// Whether all of `inner` lies in `outer`.
#[inline(always)]
pub fn contains(outer: Span, inner: Span) -> bool {
    let offset = inner.address.wrapping_sub(outer.address);
    offset < outer.bytes && inner.bytes <= outer.bytes - offset
}

#[inline(always)]
pub fn overlap(a: Span, b: Span) -> bool {
    a.address < b.end() && b.address < a.end()
}

/// The smallest span around both.
#[inline(always)]
pub fn hull(a: Span, b: Span) -> Span {
    let address = a.address.min(b.address);
    Span { address, bytes: a.end().max(b.end()) - address }
}
