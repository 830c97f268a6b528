//! The launch of a built-in kernel, put together parameter by parameter.

use super::Backend;
use super::layout::Layout;
use crate::base::{DType, Dim3, Result};
use crate::device::Checks;
use crate::runtime::{Buffer, Dispatch, Effect, Function, Mailbox, Use};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub grid: [usize; 2],
    pub block: [usize; 2],
    /// Bytes of dynamic shared memory.
    pub shared: usize,
}

impl Geometry {
    pub fn flat(blocks: usize, threads: usize) -> Self {
        Self { grid: [blocks, 1], block: [threads, 1], shared: 0 }
    }
}

pub struct Invocation {
    function: Function,
    params: SmallVec<[u8; 128]>,
    pub uses: SmallVec<[Use; 4]>,
    pub checks: Checks,
}

impl Invocation {
    pub fn new(function: Function) -> Self {
        Self { function, params: SmallVec::new(), uses: SmallVec::new(), checks: Checks::Builtin }
    }

    /// Our kernels list their 8-byte parameters first, so there is never any padding.
    pub fn u64(&mut self, value: u64) {
        debug_assert!(self.params.len().is_multiple_of(8));
        self.params.extend_from_slice(&value.to_le_bytes());
    }

    pub fn u32(&mut self, value: usize) {
        self.params.extend_from_slice(&(value as u32).to_le_bytes());
    }

    pub fn structure(&mut self, value: &impl bytemuck::NoUninit) {
        self.params.extend_from_slice(bytemuck::bytes_of(value));
    }

    /// A pointer to a whole buffer, or null.
    pub fn buffer(&mut self, buffer: Option<&Buffer>, effect: Effect) {
        self.u64(buffer.map_or(0, Buffer::address));
        self.uses.extend(buffer.map(|buffer| Use::whole(buffer, effect)));
    }

    /// A pointer to a view's first element.
    pub fn view(&mut self, buffer: &Buffer, dtype: DType, layout: &Layout, effect: Effect) {
        self.u64(address_of(buffer, dtype, layout));
        self.uses.push(use_of(buffer, dtype, layout, effect));
    }

    pub fn mailbox(&mut self, mailbox: &Mailbox) {
        self.u64(mailbox.address);
        self.uses.push(mailbox.usage.clone());
    }

    pub fn run(self, backend: &Backend, Geometry { grid, block, shared }: Geometry) -> Result<()> {
        let Self { function, params, uses, checks } = self;
        let [grid, block] = [grid, block].map(|[x, y]| Dim3([x as u32, y as u32, 1]));
        backend.runtime().launch(Dispatch {
            function,
            grid,
            block,
            cluster: Dim3::ONE,
            dynamic_smem: shared as u32,
            params,
            uses,
            textures: Vec::new(),
            checks,
            footprint: false,
            caller: None,
        })
    }
}

/// Where a view's first element lies.
pub fn address_of(buffer: &Buffer, dtype: DType, layout: &Layout) -> u64 {
    buffer.address() + (layout.offset * dtype.size()) as u64
}

/// The bytes from a view's lowest element to its highest.
pub fn use_of(buffer: &Buffer, dtype: DType, layout: &Layout, effect: Effect) -> Use {
    let extent = layout.extent();
    Use::new(buffer, (extent.start * dtype.size()) as u64, (extent.len() * dtype.size()) as u64, effect)
}
