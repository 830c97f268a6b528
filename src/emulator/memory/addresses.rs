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

/// Where a lane's local address lies in its warp's buffer. Lanes take turns every 16 bytes, the size of the largest
/// access, so that the buffer can grow with the stack.
#[inline(always)]
pub fn local_offset(lane: usize, address: u32) -> u32 {
    (address & !15).wrapping_mul(32) | (lane as u32) << 4 | address & 15
}
