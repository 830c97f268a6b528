//! Launching the kernels of `kernels/builtin/probes.cu`.

use crate::base::{Dim3, Result};
use crate::device::Checks;
use crate::runtime::{Buffer, Dispatch, Effect, Module, Runtime, Use, Variant};
use std::sync::Arc;

const BLOCK: u32 = 256;

/// The size of the words that they stride over.
pub const WORD: u64 = 16;

pub struct Probes {
    runtime: Arc<Runtime>,
    module: Arc<Module>,
}

impl Probes {
    pub fn new(runtime: &Arc<Runtime>) -> Result<Self> {
        let ptx = runtime.compiler().builtin(include_str!("../../kernels/builtin/probes.cu"), runtime.target())?;
        Ok(Self { runtime: runtime.clone(), module: runtime.module(ptx, vec![]) })
    }

    /// Each kernel takes its buffers, then its numbers, of which the first is the count of words.
    pub fn launch(&self, name: &str, buffers: &[(&Buffer, Effect)], numbers: &[u64]) -> Result<()> {
        let words = buffers.iter().map(|(buffer, _)| buffer.address()).chain(numbers.iter().copied());
        let blocks = numbers.first().map_or(1, |count| count.div_ceil(BLOCK.into()));
        self.runtime.launch(Dispatch {
            function: self.module.function(name, Variant::PLAIN),
            grid: Dim3::linear(blocks.clamp(1, 1 << 22) as u32),
            block: Dim3::linear(if numbers.is_empty() { 1 } else { BLOCK }),
            cluster: Dim3::ONE,
            dynamic_smem: 0,
            params: words.flat_map(u64::to_le_bytes).collect(),
            uses: buffers.iter().map(|&(buffer, effect)| Use::whole(buffer, effect)).collect(),
            textures: Vec::new(),
            checks: Checks::Builtin,
            footprint: false,
            caller: None,
        })
    }
}
